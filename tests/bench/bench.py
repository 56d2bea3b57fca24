"""What a benchmark is made of. Every module in this folder may register some:

    @benchmark("read")
    def read(bench: Bench) -> Iterator[Row]:
        "What it measures, for --list."
        ours, peer = bench.alternate(lambda: measure(...), lambda: measure(...))
        yield Row("Reading: time", "s", [run.wall for run in ours], [run.wall for run in peer],
                  must=Ratio(0.5), aim=Ratio(0.2))
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from subprocess import DEVNULL
from typing import TypeVar

from harness import run

T = TypeVar("T")

MIB = 1 << 20
PATIENCE = 3600  # Seconds that anything may take.
RECORDER_CORE = min(os.sched_getaffinity(0))
WORKLOAD_CORE = max(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Ratio:
    """A bound on mmapd's median, as a multiple of the peer's."""
    times: float


Bound = Ratio | float  # A float is in the row's unit.


@dataclass
class Row:
    """A line of the table: one figure from each round. Less is better."""
    work: str
    unit: str
    ours: Sequence[float]
    peer: Sequence[float] = ()
    must: Bound | None = None
    aim: Bound | None = None
    peer_name: str = "perf"


@dataclass
class Bench:
    scale: float
    rounds: int
    soak: float  # Seconds.
    scratch: Path  # Removed after each benchmark.

    def size(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def alternate(self, *sides: Callable[[], T], rounds: int | None = None) -> list[list[T]]:
        """Runs each side once a round, with another going first, and returns each one's results."""
        results: list[list[T]] = [[] for _ in sides]
        for first in range(rounds or self.rounds):
            for turn in range(first, first + len(sides)):
                results[turn % len(sides)].append(sides[turn % len(sides)]())
        return results


Benchmark = Callable[[Bench], Iterator[Row]]
BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(name: str) -> Callable[[Benchmark], Benchmark]:
    return lambda function: BENCHMARKS.setdefault(name, function)


def on_core(core: int) -> list[object]:
    return ["taskset", "--cpu-list", core]


@dataclass
class Usage:
    wall: float  # Seconds, like cpu.
    cpu: float
    peak: int  # Resident bytes.


def measure(*argv: object) -> Usage:
    """Runs a command, which must succeed, and throws its output away."""
    def cpu_so_far() -> float:
        usage = getrusage(RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    # A direct child's peak would start from this interpreter's.
    with tempfile.NamedTemporaryFile("r") as peak:
        cpu, start = cpu_so_far(), time.monotonic()
        run("time", "-f", "%M", "-o", peak.name, *argv, stdout=DEVNULL, timeout=PATIENCE)
        return Usage(time.monotonic() - start, cpu_so_far() - cpu, int(peak.read()) * 1024)


def bytes_in(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
