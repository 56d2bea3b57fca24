"""Logs of invented histories, through the real writer. Times are seconds since the boot."""

import os
from pathlib import Path

from harness import BUILD, Log, at, run

WALL = 1_767_225_600  # What the clock shows at a boot by default: 2026-01-01 00:00:00 UTC.
PAGE = 4096
THREAD, COPY, SHARE, FOUND = range(4)
OVERFLOW, SHED, RESTART = 0, 2, 4
MMAP, MPROTECT = 1, 3


def ns(seconds: float) -> int:
    return round(seconds * 10**6) * 1000


def wall(seconds: float) -> str:
    """The TIME so many seconds after WALL."""
    return at(WALL * 10**9 + ns(seconds))


class Story:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._lines: list[str] = []

    def tell(self, verb: str, time: float, pid: int = 0, tid: int = 0,
             values: tuple[int, ...] = (), text: str | bytes = "") -> None:
        numbers = (ns(time), pid, tid or pid, *map(int, values), *[0] * (6 - len(values)))
        self._lines.append(f"{verb} {' '.join(map(str, numbers))} x{os.fsencode(text).hex()}\n")

    def begin(self, time: float, boot: int = 1, shows: float | None = None, polls: bool = False,
              no_data: bool = False, faults: bool = False, frequency: int = 0) -> None:
        shows = time if shows is None else shows
        self.tell("recording", time,
                  values=(boot, WALL * 10**9 + ns(shows), polls, no_data, faults, frequency))
        self.set_clock(time, shows)

    def set_clock(self, time: float, shows: float) -> None:
        self.tell("clock", time, values=(WALL * 10**9 + ns(shows),))

    def start(self, time: float, pid: int, comm: str | bytes = "app", cgroup: str = "/",
              inner_pid: int = 0) -> None:
        self.tell("fork", time, pid, values=(FOUND, 1))
        self.tell("comm", time, pid, text=comm)
        self.tell("cgroup", time, pid, values=(inner_pid,), text=cgroup)
        self.snapshot(time, pid)

    def fork(self, time: float, parent: int, child: int, kind: int = COPY) -> None:
        self.tell("fork", time, parent if kind == THREAD else child, child, (kind, parent))

    def exit(self, time: float, pid: int, tid: int = 0) -> None:
        self.tell("exit", time, pid, tid)

    def map(self, time: float, pid: int, start: int, path: str | bytes = "", pages: int = 1,
            perms: str = "rw-p", tid: int = 0, call: int = MMAP, inode: int = 7) -> None:
        bits = sum(1 << i for i, letter in enumerate(perms) if letter not in "-p")
        is_file = os.fsencode(path).startswith(b"/")
        self.tell("map", time, pid, tid,
                  (start, start + pages * PAGE, bits, call, 0, inode if is_file else 0), path)

    def unmap(self, time: float, pid: int, start: int, tid: int = 0, since: float = 0) -> None:
        self.tell("unmap", time, pid, tid, (start, start + PAGE, ns(since)))

    def gap(self, time: float, since: float, until: float, pid: int = 0,
            cause: int = OVERFLOW) -> None:
        self.tell("gap", time, pid, values=(ns(since), ns(until), 17, cause, cause == SHED))

    def snapshot(self, time: float, pid: int, exact: bool = True) -> None:
        self.tell("snapshot", time, pid, values=(exact,))

    def rotate(self, time: float) -> None:
        self.tell("rotate", time)

    def end(self, time: float) -> Log:
        """Stops as the daemon does. What is told after it continues the log."""
        self.rotate(time)
        run(BUILD / "tests/synthetic/narrate", self._directory, input="".join(self._lines))
        self._lines.clear()
        return Log(self._directory)
