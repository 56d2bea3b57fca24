"""mmapd and perf behind one interface, so that both are measured in the same way."""

import os
import select
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

from bench import PATIENCE, RECORDER_CORE, WORKLOAD_CORE, Bench, bytes_in, on_core
from harness import HERE, Cgroup, Log, Place, Recording

# perf finds tracepoints in tracefs, which the host need not have mounted.
PERF = ["unshare", "--mount", "sh", "-c",
        'mountpoint -q "$0" || mount -t tracefs tracefs "$0"; exec perf "$@"',
        "/sys/kernel/tracing"]


class Recorder:
    """Live once constructed. A cgroup of its own counts all its processes and threads."""

    def __init__(self, bench: Bench, pinned: bool) -> None:
        self.path = bench.directory() / "data"
        self._cgroup = Cgroup()
        self._wrapper = self._cgroup.command(tuple(on_core(RECORDER_CORE) if pinned else ()))

    def cpu(self) -> float:
        """Seconds so far."""
        return int((self._cgroup.directory / "cpu.stat").read_text().split()[1]) / 1e6

    def memory(self, field: str = "VmHWM") -> int:
        """A field of /proc/PID/status, summed over its processes, in bytes."""
        lines = []
        for pid in (self._cgroup.directory / "cgroup.procs").read_text().split():
            with suppress(FileNotFoundError, ProcessLookupError):  # A helper has ended.
                lines += Path(f"/proc/{pid}/status").read_text().splitlines()
        return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))

    def _stop(self) -> None:
        raise NotImplementedError

    def finish(self) -> float:
        """Ends the recording, and returns the CPU seconds that all of it took."""
        try:
            self._stop()
            return self.cpu()
        finally:
            self._cgroup.close()


class Mmapd(Recorder):
    def __init__(self, bench: Bench, *options: object, place: Place = HERE,
                 pinned: bool = True, path: Path | None = None) -> None:
        super().__init__(bench, pinned)
        self.path = path or self.path
        self.recording = Recording(self.path, *options, place=place, wrapper=self._wrapper)
        self.recording.wait_ready()

    def _stop(self) -> None:
        self.recording.signal(signal.SIGTERM)
        self.recording.wait(timeout=PATIENCE)
        self.recording.close()


class Perf(Recorder):
    def __init__(self, bench: Bench, *options: object, place: Place = HERE,
                 pinned: bool = True) -> None:
        super().__init__(bench, pinned)
        self._errors = self.path.with_name("stderr")
        commands, self._control = os.pipe()
        self._replies, acknowledgements = os.pipe()
        with self._errors.open("w") as errors:
            self._process = place.spawn(
                *self._wrapper, *PERF, "record", "--no-buildid-cache", "--no-bpf-event",
                f"--control=fd:{commands},{acknowledgements}", "-o", self.path, *options,
                pass_fds=(commands, acknowledgements), stdout=DEVNULL, stderr=errors)
        os.close(commands)
        os.close(acknowledgements)
        os.write(self._control, b"ping\n")
        assert select.select([self._replies], [], [], PATIENCE)[0] and os.read(self._replies, 16), \
            f"perf did not start:\n{self._errors.read_text()}"

    def _stop(self) -> None:
        self._process.send_signal(signal.SIGINT)
        status = self._process.wait(PATIENCE)
        os.close(self._control)
        os.close(self._replies)
        assert status in (0, -signal.SIGINT), f"perf failed:\n{self._errors.read_text()}"


@dataclass
class Recorded:
    output: str  # The workload's, like wall.
    wall: float
    cpu: float = 0  # The recorder's, from its start to its end.
    peak: int = 0
    bytes: int = 0
    path: Path = Path()  # The log directory, or perf's file.

    @property
    def log(self) -> Log:
        return Log(self.path)


def record(bench: Bench, kind: type[Mmapd] | type[Perf] | None, options: Sequence[object],
           workload: Sequence[object]) -> Recorded:
    """Runs a workload on one core, with a recorder (or none) attached by --pid from another."""
    held = HERE.spawn(*on_core(WORKLOAD_CORE), "sh", "-c",
                      'echo; read -r _; "$@" </dev/null || exit; echo; echo end; read -r _; true',
                      "sh", *workload)
    assert held.stdin and held.stdout
    held.stdout.readline()
    recorder = kind(bench, *options, "--pid", held.pid) if kind else None

    start = time.monotonic()
    print(file=held.stdin, flush=True)
    lines = []
    while (line := held.stdout.readline()) != "end\n":
        assert line, f"{workload} failed"
        lines.append(line)
    result = Recorded("".join(lines).strip(), time.monotonic() - start)

    if recorder:
        result.peak = recorder.memory()
        result.cpu = recorder.finish()
        result.path, result.bytes = recorder.path, bytes_in(recorder.path)
    held.communicate()
    return result
