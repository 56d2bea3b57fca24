"""Reading a long log of a synthetic host: the report, and the answers that stream."""

from collections.abc import Iterator
from pathlib import Path

from bench import MIB, PATIENCE, Bench, Row, benchmark, measure
from harness import BUILD, MMAPCTL, run

BUSIEST_PID = 1000


def synthesized(bench: Bench, events: int) -> Path:
    directory = bench.directory()
    run(BUILD / "tests/synthetic/synthesize", directory, events, timeout=PATIENCE)
    return directory


@benchmark("report")
def report(bench: Bench) -> Iterator[Row]:
    """A report on ten million events; growth and faults on those, and on a tenth."""
    events = bench.size(10_000_000)
    long, short = synthesized(bench, events), synthesized(bench, events // 10)
    page = bench.scratch / "page.html"

    usage = measure(MMAPCTL, "-D", long, "report", "-o", page)
    yield Row(f"Report on {events:,} events: time", "s", [usage.wall],
              must=5.0 * max(bench.scale, 1))
    yield Row("The same: memory", "MiB", [usage.peak / MIB], must=256.0)
    yield Row("The same: size of the page", "MB", [page.stat().st_size / 1e6], must=10.0)

    for question in ("growth", BUSIEST_PID), ("faults",):
        peaks = [measure(MMAPCTL, "-D", log, *question).peak / MIB for log in (long, short)]
        yield Row(f"{question[0]} on them: memory", "MiB", peaks[:1], peaks[1:],
                  peer_name="on a tenth")
