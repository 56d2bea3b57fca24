"""Where and as whom a process runs. Closing a place ends what was started in it."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .build import BUILD, SOURCE, check_no_sanitizer_report
from .timing import TIMEOUT, wait_until

Process = subprocess.Popen[Any]
Result = subprocess.CompletedProcess[Any]

# Settings of the caller's that would change what the programs do.
_UNWANTED = ("DEBUGINFOD_URLS", "JOURNAL_STREAM", "LOGS_DIRECTORY", "NOTIFY_SOCKET")


class Place:
    """This host, as this user."""

    def __init__(self) -> None:
        self.proc = Path("/proc")  # As its processes see it.
        self._processes: list[Process] = []

    def command(self, argv: tuple[object, ...]) -> list[str]:
        return [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in argv]

    def spawn(self, *argv: object, env: Mapping[str, str] = {}, **options: Any) -> Process:
        """Like Popen, with text pipes for stdin and stdout; env adds to the environment."""
        inherited = {name: value for name, value in os.environ.items() if name not in _UNWANTED}
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
        if options["text"]:
            options["errors"] = "surrogateescape"
        process = subprocess.Popen(
            self.command(argv), start_new_session=True,
            env={"UBSAN_OPTIONS": "print_stacktrace=1", **inherited, **env}, **options)
        self._processes.append(process)
        return process

    def run(self, *argv: object, status: int | None = 0, input: str | bytes | None = None,
            timeout: float = TIMEOUT, **options: Any) -> Result:
        """Runs to the end. Checks for a sanitizer's report, and the status unless it is None."""
        options.setdefault("stderr", subprocess.PIPE)
        process = self.spawn(*argv, **options)
        try:
            stdout, stderr = process.communicate(input, timeout)
        finally:
            self._processes.remove(process)
            _end(process)
        said = os.fsdecode(stderr or "")
        check_no_sanitizer_report(said)
        assert status in (None, process.returncode), \
            f"{process.args!r} ended with {process.returncode}, not {status}:\n{said}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def close(self) -> None:
        while self._processes:
            _end(self._processes.pop())


def _end(process: Process) -> None:
    # Until it is reaped, its number cannot have gone to another group.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    for stream in process.stdin, process.stdout, process.stderr:
        if stream:
            with contextlib.suppress(BrokenPipeError):
                stream.close()


HERE = Place()
run = HERE.run


class Nobody(Place):
    """As a user without privilege, who owns the directory `home`."""

    ID = 65534

    def __init__(self, uid: int = ID) -> None:
        super().__init__()
        self.uid = uid
        self.home = Path(tempfile.mkdtemp(prefix="mmapd-nobody-"))
        os.chown(self.home, self.uid, self.uid)

    def reachable(self, word: object) -> object:
        """The checkout may be closed to this user, so its files are replaced by copies."""
        if not (isinstance(word, Path) and word.is_file() and {BUILD, SOURCE} & {*word.parents}):
            return word
        copy = self.home / word.name
        if not copy.exists():
            shutil.copy(word, copy)
            copy.chmod(0o755)
        return copy

    def command(self, argv: tuple[object, ...]) -> list[str]:
        return super().command((
            "setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups",
            "env", f"--chdir={self.home}", f"HOME={self.home}", *map(self.reachable, argv)))

    def close(self) -> None:
        super().close()
        shutil.rmtree(self.home)


@contextlib.contextmanager
def _children_born_in(namespace: str) -> Iterator[None]:
    def enter(path: str) -> None:
        with open(path) as file:
            if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0) != 0:
                raise OSError(ctypes.get_errno(), f"cannot enter {path}")

    enter(namespace)
    try:
        yield
    finally:
        enter("/proc/self/ns/pid")


class PidNamespace(Place):
    """With PIDs, mounts and a /proc of its own, so that --all sees only what was started here.

    A spawned process's `pid` is the number outside, for signals. The log has inner_pid() of it.
    """

    def __init__(self) -> None:
        super().__init__()
        # With SIGCHLD ignored, cat is an init that leaves no zombies.
        self._init = subprocess.Popen(
            ["unshare", "--pid", "--fork", "--mount-proc", "env", "--ignore-signal=CHLD", "cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert self._init.stdin and self._init.stdout
        self._init.stdin.write(b"\n")
        assert self._init.stdout.read(1), "cannot make a PID namespace"
        self.proc = Path(f"/proc/{self._init.pid}/root/proc")

    def spawn(self, *argv: object, env: Mapping[str, str] = {}, **options: Any) -> Process:
        namespaces = f"/proc/{self._init.pid}/ns"
        directory = options.pop("cwd", None) or os.getcwd()
        with _children_born_in(f"{namespaces}/pid_for_children"):
            return super().spawn("nsenter", f"--mount={namespaces}/mnt",
                                 "env", f"--chdir={directory}", *argv, env=env, **options)

    def close(self) -> None:
        super().close()
        self._init.communicate(timeout=TIMEOUT)


def ask(process: Process, line: str = "") -> str:
    """Sends a line to a spawned process, and returns the line that it answers with."""
    assert process.stdin and process.stdout
    print(line, file=process.stdin, flush=True)
    answer: str = process.stdout.readline()
    assert answer, f"{process.args!r} ended instead of answering {line!r}"
    return answer.strip()


def status_of(task: int | str) -> dict[str, str]:
    """The fields of /proc/TASK/status."""
    lines = Path(f"/proc/{task}/status").read_text(errors="replace").split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def inner_pid(pid: int) -> int:
    """The number that a living process has in its own PID namespace."""
    return int(status_of(pid)["NSpid"].split()[-1])


class MemoryCgroup(Place):
    """In a new cgroup with a limit on its memory and no swap, in whichever version has that."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        own = re.search(r":memory:(.*)", Path("/proc/self/cgroup").read_text())
        self._is_v1 = bool(own)
        if not own:
            Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+memory")
        self.directory = Path(tempfile.mkdtemp(
            prefix="mmapd-test-", dir=f"/sys/fs/cgroup/memory{own[1]}"
            if own else "/sys/fs/cgroup"))
        self._write("memory.limit_in_bytes" if own else "memory.max", limit)
        self._write("memory.swappiness" if own else "memory.swap.max", 0)
        # The limit is a level above the processes.
        (self.directory / "inner").mkdir()

    def _write(self, name: str, number: int) -> None:
        (self.directory / name).write_text(str(number))

    def oom_kills(self) -> int:
        name = "inner/memory.oom_control" if self._is_v1 else "memory.events"
        return int(re.findall(r"oom_kill (\d+)", (self.directory / name).read_text())[0])

    def command(self, argv: tuple[object, ...]) -> list[str]:
        return super().command(
            ("sh", "-c", 'echo $$ >"$0/inner/cgroup.procs" && exec "$@"', self.directory, *argv))

    def close(self) -> None:
        super().close()
        wait_until(lambda: not (self.directory / "inner/cgroup.procs").read_text(),
                   "the cgroup to empty")
        (self.directory / "inner").rmdir()
        self.directory.rmdir()


class Cgroup(Place):
    """In a new cgroup v2 below the caller's: `directory` in the file system, `path` in /proc."""

    def __init__(self) -> None:
        super().__init__()
        mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
        root = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
        own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
        self.directory = Path(tempfile.mkdtemp(prefix="mmapd-test-", dir=root + own))
        self.directory.chmod(0o755)
        self.path = str(Path(own, self.directory.name))

    def command(self, argv: tuple[object, ...]) -> list[str]:
        return super().command(
            ("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.directory, *argv))

    def close(self) -> None:
        super().close()
        (self.directory / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (self.directory / "cgroup.events").read_text(),
                   "the cgroup to empty")
        for directory, _, _ in os.walk(self.directory, topdown=False):
            os.rmdir(directory)
