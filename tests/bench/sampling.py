"""CPU samples of Debian's CPython, which has no frame pointers."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench import PATIENCE, Bench, Ratio, Row, benchmark, bytes_in, measure
from harness import run, workload
from recorders import Mmapd, Perf, record

FREQUENCY = 499


@dataclass
class PerSample:
    cpu: float  # Microseconds.
    bytes: float
    truncated: float  # Percent.


@benchmark("cpython")
def cpython(bench: Bench) -> Iterator[Row]:
    "CPython at 499 Hz: whole stacks, and log bytes and CPU for each sample."
    command = ["/usr/bin/python3", workload("interpreter.py"), 3 * bench.scale]

    def with_mmapd() -> PerSample:
        recorded = record(bench, Mmapd, ["--frequency", FREQUENCY], command)
        lines = recorded.log.run("export", "--format", "folded").stdout.splitlines()
        counts = {line: int(line.rpartition(" ")[2]) for line in lines}
        samples = sum(counts.values())
        cut = sum(count for line, count in counts.items() if ";[truncated]" in line)
        size = recorded.bytes - bytes_in(recorded.path / "store")
        return PerSample(recorded.cpu * 1e6 / samples, size / samples, 100 * cut / samples)

    def with_perf() -> PerSample:
        options = ["--event=cpu-clock", "--freq", FREQUENCY, "--call-graph=dwarf", "-z"]
        recorded = record(bench, Perf, options, command)
        script = ["perf", "script", "--input", recorded.path, "--no-inline", "--fields=tid,ip,sym"]
        cpu = recorded.cpu + measure(*script).cpu
        chains = run(*script, timeout=PATIENCE).stdout.strip().split("\n\n")
        cut = sum(not chain.endswith((" _start", " _dl_start_user")) for chain in chains)
        return PerSample(cpu * 1e6 / len(chains), recorded.bytes / len(chains),
                         100 * cut / len(chains))

    ours, peer = bench.alternate(with_mmapd, with_perf)
    work = f"CPython at {FREQUENCY} Hz"
    yield Row(f"{work}: CPU a sample, unwinding included", "µs", [each.cpu for each in ours],
              [each.cpu for each in peer], must=Ratio(0.25), aim=Ratio(0.1))
    yield Row(f"{work}: log bytes a sample", "B", [each.bytes for each in ours],
              [each.bytes for each in peer], must=20.0)
    yield Row(f"{work}: stacks that miss their root", "%", [each.truncated for each in ours],
              [each.truncated for each in peer], must=1.0)
