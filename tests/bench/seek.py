"""Whether a question about one moment costs more in a longer log."""

from collections.abc import Iterator
from functools import partial

from bench import PATIENCE, Bench, Ratio, Row, benchmark, measure
from harness import BUILD, MMAPCTL, Log, at, run

BUSIEST_PID = 1000  # In every synthetic log.
MOMENTS = 15


class SyntheticLog(Log):
    def __init__(self, bench: Bench, events: int) -> None:
        super().__init__(bench.directory())
        span = run(BUILD / "tests/synthetic/synthesize", self.directory, events, timeout=PATIENCE)
        first, last = map(float, span.stdout.split())
        self.moments = [at(round((first + (last - first) * (i + 0.5) / MOMENTS) * 1e9))
                        for i in range(MOMENTS)]

    def time(self, command: str) -> list[float]:
        times = []
        for moment in self.moments:
            rows = self.json("maps", BUSIEST_PID, "--at", moment)
            address = [rows[len(rows) // 2]["start"]] if command == "resolve" else []
            times.append(measure(MMAPCTL, "-D", self.directory, command, BUSIEST_PID, *address,
                                 "--at", moment).wall)
        return times


@benchmark("seek")
def seek(bench: Bench) -> Iterator[Row]:
    """maps --at and resolve in a generated log, and in one ten times as long."""
    # It has its own factor of ten, and another would take 6 GB.
    events = min(bench.size(10_000_000), 10_000_000)
    logs = SyntheticLog(bench, events), SyntheticLog(bench, 10 * events)
    for command in "maps", "resolve":
        [short], [long] = bench.alternate(*(partial(log.time, command) for log in logs), rounds=1)
        yield Row(f"{command} --at, in {events:,} events", "s", short, must=0.3)
        yield Row(f"{command} --at, in {10 * events:,} events", "s", long, short, Ratio(2),
                  peer_name="a tenth")
