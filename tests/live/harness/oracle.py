"""The kernel as the judge: looks at /proc/PID/maps now, and holds the log to that afterwards.

Exact means the same pages, permissions, sharing, file and offset. It does not cover where like
neighbours are split, which anonymous range is labelled [heap] or [stack], or [vsyscall].
"""

import contextlib
import difflib
import json
import os
import random
import select
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .log import Log
from .places import HERE, Place, Process
from .timing import TIMEOUT, at, now, wait_until

CANNOT_ANSWER = 3


class Range(NamedTuple):
    start: int
    end: int
    perms: str
    offset: int
    device: str
    inode: int
    path: str

    def continues(self, below: "Range") -> bool:
        offset = 0 if self.device == "00:00" else below.offset + below.end - below.start
        return self == below._replace(start=below.end, end=self.end, offset=offset)

    def __str__(self) -> str:
        return (f"{self.start:x}-{self.end:x} {self.perms} {self.offset:x} {self.device} "
                f"{self.inode} {self.path!r}")


def parse_maps(text: bytes) -> list[Range]:
    """Keeps what exactness covers, so that equal lists are equal address spaces."""
    ranges: list[Range] = []
    for line in text.split(b"\n")[:-1]:
        addresses, perms, offset, device, inode, *name = map(os.fsdecode, line.split(None, 5))
        start, end = (int(address, 16) for address in addresses.split("-"))
        path = "".join(name)
        if path == "[vsyscall]":
            continue
        if path in ("[heap]", "[stack]") or path.startswith("[anon:"):
            path = ""
        new = Range(start, end, perms, int(offset, 16), device, int(inode), path)
        if ranges and new.continues(ranges[-1]):
            new = ranges.pop()._replace(end=end)
        ranges.append(new)
    return ranges


@dataclass
class Look:
    pid: int
    moment: int
    maps: bytes

    @property
    def time(self) -> str:
        return at(self.moment)

    def difference(self, log: Log) -> str:
        """Empty if the log's answer is exact."""
        answer = log.run("maps", self.pid, "--at", self.time, text=False, status=None)
        if answer.returncode == CANNOT_ANSWER:
            return f"{self}: {os.fsdecode(answer.stderr)}"
        assert answer.returncode == 0, f"{self}: {answer.stderr!r}"
        kernel, logged = parse_maps(self.maps), parse_maps(answer.stdout)
        if kernel == logged:
            return ""
        lines = difflib.unified_diff([*map(str, kernel)], [*map(str, logged)],
                                     "/proc", str(self), n=1, lineterm="")
        return "\n".join([*lines][:40])

    def is_certain(self, log: Log) -> bool:
        answer = log.run("maps", self.pid, "--at", self.time, "--json", status=None)
        if answer.returncode == CANNOT_ANSWER and "gap" in answer.stderr:
            return False  # As just after an exec that took the process out of sight.
        assert answer.returncode == 0, f"{self}: {answer.stderr}"
        rows = [json.loads(line) for line in answer.stdout.split("\n")[:-1]]
        verdicts = {row["certain"] for row in rows}
        assert len(verdicts) == 1, f"{self} has {len(rows)} rows, with certain in {verdicts}"
        return verdicts.pop() is True

    def check_exact(self, log: Log) -> None:
        difference = self.difference(log)
        assert not difference, f"{difference}\ngaps: {log.gaps()}"
        assert self.is_certain(log), f"{self} is right, but not certain; gaps: {log.gaps()}"

    def check_honest(self, log: Log) -> bool:
        """The answer may be wrong only if it admits doubt. Returns whether it is certain."""
        certain = self.is_certain(log)
        difference = certain and self.difference(log)
        assert not difference, f"silently wrong:\n{difference}"
        return certain

    def __str__(self) -> str:
        return f"maps {self.pid} --at {self.time}"


class Oracle:
    """Takes pids as the processes of @place know them."""

    def __init__(self, place: Place = HERE, seed: int = 0) -> None:
        self.looks: list[Look] = []
        self._proc = place.proc
        self._random = random.Random(seed)

    def _of_threads(self, pid: int, name: str) -> Iterator[bytes]:
        for thread in (self._proc / f"{pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                yield Path(thread, name).read_bytes()

    def peek(self, pid: int) -> Look:
        """At a process that is waiting. A leader that has ended shows no maps; its threads do."""
        maps = next(filter(None, self._of_threads(pid, "maps")), None)
        if not maps:
            raise ProcessLookupError(f"process {pid} has ended")
        return Look(pid, now(), maps)

    def look(self, pid: int) -> Look:
        """The same, kept for check_exact()."""
        self.looks.append(self.peek(pid))
        return self.looks[-1]

    def is_still(self, pid: int) -> bool:
        states = (stat.rpartition(b") ")[2][:1] for stat in self._of_threads(pid, "stat"))
        return all(state in b"TZX" for state in states)

    def stop(self, *pids: int) -> None:
        """SIGSTOP takes effect some time after kill() returns, so this waits for it."""
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: all(map(self.is_still, pids)), f"{pids} to stop")

    def stop_and_look(self, pid: int) -> Look:
        """At a process that is running, wherever it happens to be."""
        directory = os.open(self._proc / str(pid), os.O_DIRECTORY)
        try:
            signal.pidfd_send_signal(directory, signal.SIGSTOP)
            # Twice, because the last thread to stop may have started one that was not listed.
            wait_until(lambda: self.is_still(pid) and self.is_still(pid), f"{pid} to stop")
            return self.look(pid)
        finally:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(directory, signal.SIGCONT)
            os.close(directory)

    def family(self, pid: int) -> list[int]:
        """The process and its descendants."""
        try:
            children = b" ".join(self._of_threads(pid, "children")).split()
        except (FileNotFoundError, ProcessLookupError):
            return []
        return [pid, *(member for child in children for member in self.family(int(child)))]

    def follow(self, process: Process, pid: int, steps: int, pause: float = 0.002,
               children: bool = False) -> None:
        """Interrupts a workload at random while it answers each line of input with a line."""
        assert process.stdin and process.stdout
        for _ in range(steps):
            deadline = time.monotonic() + TIMEOUT
            print(file=process.stdin, flush=True)
            answered = False
            while not answered:
                wait = self._random.uniform(0, pause)
                answered = bool(select.select([process.stdout], [], [], wait)[0])
                for member in self.family(pid) if children else [pid]:
                    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                        self.stop_and_look(member)
                assert time.monotonic() < deadline, "the workload does not answer"
            assert process.stdout.readline(), "the workload has ended"

    def sample(self, count: int) -> list[Look]:
        """Up to so many looks, evenly spread over those that saw something new."""
        news = [*{(look.pid, look.maps): look for look in self.looks}.values()]
        assert news, "nothing was looked at"
        count = min(count, len(news))
        return [news[(i + 1) * len(news) // count - 1] for i in range(count)]

    def check_exact(self, log: Log, most: int = 1000) -> None:
        for look in self.sample(most):
            look.check_exact(log)

    def _wait(self, log: Log, pid: int, until_certain: bool) -> Look:
        def settled() -> Look | None:
            look = self.peek(pid)
            log.wait_past(look.moment)
            certain = look.check_honest(log)
            return look if certain or not (until_certain or look.difference(log)) else None

        return wait_until(settled, f"the log to settle on process {pid}", TIMEOUT / 2)

    def wait_certain(self, log: Log, pid: int) -> Look:
        """Looks at a waiting process until the log is sure of it; no answer may mislead."""
        return self._wait(log, pid, until_certain=True)

    def wait_right(self, log: Log, pid: int) -> Look:
        """The same for a process that is polled, of which the log is right but never sure."""
        return self._wait(log, pid, until_certain=False)
