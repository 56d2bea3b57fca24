"""What --heap adds to a malloc and its free, and what the watch on signals adds to a fault."""

from collections.abc import Iterator
from functools import partial

from bench import Bench, Row, benchmark
from harness import workload
from recorders import Mmapd, record

PAIRS = 500_000
HANDLED_FAULTS = 200_000
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


@benchmark("heap")
def heap(bench: Bench) -> Iterator[Row]:
    """malloc and free of 64 bytes, flat out."""
    for name, library in ALLOCATORS.items():
        program = ["env", f"LD_PRELOAD={library}", workload("leaks"), "pairs", PAIRS]
        bare, followed = bench.alternate(
            partial(record, bench, None, [], program),
            partial(record, bench, Mmapd, ["-F", 0, "--heap", "--heap-cost=none"], program))
        added = [(int(ours.output) - int(usual.output)) / PAIRS / 1e3
                 for ours, usual in zip(followed, bare)]
        yield Row(f"--heap: time added to a malloc and its free, {name}", "µs", added, must=4.5,
                  aim=2.5)


@benchmark("signals")
def signals(bench: Bench) -> Iterator[Row]:
    """A program that handles its own faults, as a JVM does."""
    program = [workload("deaths"), "survives", HANDLED_FAULTS]
    bare, recorded = bench.alternate(partial(record, bench, None, [], program),
                                     partial(record, bench, Mmapd, ["-F", 0], program))
    yield Row("A handled SIGSEGV: time", "µs",
              [run.wall / HANDLED_FAULTS * 1e6 for run in recorded],
              [run.wall / HANDLED_FAULTS * 1e6 for run in bare], peer_name="bare")
