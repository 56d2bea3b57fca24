"""CPU samples of Debian's CPython, which has no frame pointers.

Both recorders spend a fixed time on symbol tables, mostly the kernel's. A short run beside the
long one tells that apart from the cost of a sample.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench import PATIENCE, Bench, Ratio, Row, benchmark, bytes_in, measure
from harness import run, workload
from recorders import Mmapd, Perf, record

FREQUENCY = 499
SHORT, LONG = 0.3, 10  # Seconds.


@dataclass
class Run:
    samples: int
    truncated: int
    cpu: float
    bytes: int


def command(seconds: float) -> list[object]:
    return ["/usr/bin/python3", workload("interpreter.py"), seconds]


def with_mmapd(bench: Bench, seconds: float) -> Run:
    recorded = record(bench, Mmapd, ["--frequency", FREQUENCY], command(seconds))
    lines = recorded.log.run("export", "--format", "folded").stdout.splitlines()
    counts = {line: int(line.rpartition(" ")[2]) for line in lines}
    truncated = sum(count for line, count in counts.items() if ";[truncated]" in line)
    return Run(sum(counts.values()), truncated, recorded.cpu,
               recorded.bytes - bytes_in(recorded.path / "store"))


def with_perf(bench: Bench, seconds: float) -> Run:
    options = ["--event=cpu-clock", "--freq", FREQUENCY, "--call-graph=dwarf", "-z"]
    recorded = record(bench, Perf, options, command(seconds))
    script = ["perf", "script", "--input", recorded.path, "--no-inline", "--fields=tid,ip,sym"]
    chains = run(*script, timeout=PATIENCE).stdout.strip().split("\n\n")
    # In a forked child perf stops in libc, just short of _start. That is not held against it.
    truncated = sum("Py_BytesMain" not in chain and "_start" not in chain for chain in chains)
    return Run(len(chains), truncated, recorded.cpu + measure(*script).cpu, recorded.bytes)


@benchmark("cpython")
def cpython(bench: Bench) -> Iterator[Row]:
    "CPython at 499 Hz: whole stacks, and log bytes and CPU for each sample."
    seconds = SHORT + LONG * bench.scale
    sides = bench.alternate(lambda: (with_mmapd(bench, SHORT), with_mmapd(bench, seconds)),
                            lambda: (with_perf(bench, SHORT), with_perf(bench, seconds)))

    def row(work: str, unit: str, figure: Callable[[Run, Run], float],
            must: Ratio | float | None = None, aim: Ratio | None = None) -> Row:
        ours, peer = ([figure(*runs) for runs in side] for side in sides)
        return Row(f"CPython at {FREQUENCY} Hz: {work}", unit, ours, peer, must, aim)

    yield row("CPU for each further sample", "µs",
              lambda short, long: 1e6 * (long.cpu - short.cpu) / (long.samples - short.samples),
              must=Ratio(0.25), aim=Ratio(0.1))
    yield row(f"CPU a sample over {seconds:g} s, with start-up", "µs",
              lambda _, long: 1e6 * long.cpu / long.samples)
    yield row("log bytes a sample", "B", lambda _, long: long.bytes / long.samples, must=20.0)
    yield row("stacks that miss their root", "%",
              lambda _, long: 100 * long.truncated / long.samples, must=1.0)
