"""Simulated hosts, shipped to a real ClickHouse. --scale 100 gives 1,000 hosts and a whole day."""

import shutil
import sys
import time
from collections.abc import Iterator

from bench import MIB, PATIENCE, Bench, Row, benchmark, measure
from harness import MMAPCTL, SOURCE, Log, Recording
from harness.clickhouse import Database, start_servers
from harness.fleet import simulate
from harness.standins import StandIn, forward

SAMPLES_A_HOST = 50_000
# Four busy cores at 19 Hz, in four processes of each program, beside 200 idle ones.
HOST = {"rate": 76, "busy": 4, "idle": 200}
TABLES = "functions", "stacks", "profiles", "objects", "usage", "gaps", "hosts"

PROGRAMS = f"""
{sys.executable} -c 'import ast, json, pathlib
for path in sorted(pathlib.Path(ast.__file__).parent.glob("[a-f]*.py")):
    json.loads(json.dumps(ast.dump(ast.parse(path.read_bytes()))))'
node -e 'for (let i = 0; i < 150; i++)
    JSON.parse(JSON.stringify(Array.from({{length: 5000}}, (_, n) => ({{n, s: "x" + n}})))).sort()'
for file in {SOURCE}/lib/model/*.c; do
    /usr/bin/gcc -O2 -D_GNU_SOURCE -I{SOURCE}/lib -I{SOURCE}/include -S -o /dev/null "$file"
done
"""


def record_programs(bench: Bench) -> Log:
    recording = Recording(bench.directory() / "log", "-F", 4999, "--", "sh", "-ec", PROGRAMS)
    try:
        return recording.wait(timeout=PATIENCE)
    finally:
        recording.close()


def count_rows(db: Database) -> int:
    return sum(db.number(f"SELECT count() FROM {table}") for table in TABLES)


def time_questions(bench: Bench, db: Database, hosts: int) -> Iterator[Row]:
    samples = db.number("SELECT sum(samples) FROM profiles FINAL")
    size = f"{hosts:,} hosts, {samples / 1e6:.3g} M samples"

    def times(*arguments: object) -> list[float]:
        return [measure(MMAPCTL, "fleet", *arguments, *db.options).wall
                for _ in range(bench.rounds)]

    yield Row(f"Fleet: top, {size}", "s", times("top"), aim=2.0)
    yield Row(f"Fleet: top of one unit, {size}", "s", times("top", "--unit", "node"), aim=2.0)
    yield Row(f"Fleet: objects, {size}", "s", times("objects", "libc.so.6"))
    yield Row(f"Fleet: export, {size}", "s", times("export", "--format", "folded"))


def measure_fleet(bench: Bench, db: Database, source: Log) -> Iterator[Row]:
    hosts, wall = bench.size(10), 0.0
    for host in range(1, hosts + 1):
        log = simulate(source, bench.scratch / "host", seed=host,
                       seconds=SAMPLES_A_HOST // HOST["rate"] + 1, **HOST)
        wall += measure(MMAPCTL, "-D", log.directory, "ship", "--once", *db.options).wall
        shutil.rmtree(log.directory)
        if host == hosts // 10 or host == hosts:
            yield from time_questions(bench, db, host)
    samples = db.number("SELECT sum(samples) FROM profiles FINAL")
    yield Row("Fleet: shipping, one host at a time, for a million samples", "s",
              [wall / samples * 1e6])


def measure_backlog(bench: Bench, url: str, source: Log) -> Iterator[Row]:
    seconds = min(86400, bench.size(1800))
    log = simulate(source, bench.directory(), seconds=seconds, **HOST)
    db, relay = Database(url, "backlog"), StandIn(lambda request: forward(request, url))
    db.fleet("init")
    try:
        usage = measure(MMAPCTL, "-D", log.directory, "ship", "--once",
                        *Database(relay.url, db.name).options)
    finally:
        relay.close()

    # The server alone: the same requests again, from memory.
    rows, start = count_rows(db), time.monotonic()
    for request in relay.requests:
        forward(request, url)
    server_time = time.monotonic() - start
    for table in TABLES:
        db.sql(f"OPTIMIZE TABLE {table} FINAL")
    stored = db.number("SELECT sum(bytes_on_disk) FROM system.parts"
                       f" WHERE active AND database = '{db.name}'")

    days, span = seconds / 86400, f"{seconds / 3600:.3g} h"
    yield Row(f"Fleet: shipper's peak memory, backlog of {span}", "MiB", [usage.peak / MIB],
              must=32.0)
    yield Row("Fleet: shipper's CPU time for a host's day", "s", [usage.cpu / days])
    yield Row("Fleet: sent for a host's day", "MiB",
              [sum(len(request.body) for request in relay.requests) / MIB / days])
    yield Row("Fleet: stored for a host's day", "MiB", [stored / MIB / days])
    yield Row("Fleet: rows for a host's day", "", [rows / days])
    yield Row("Fleet: rows that the server takes in a second (more is better)", "",
              [rows / server_time])


@benchmark("fleet")
def fleet(bench: Bench) -> Iterator[Row]:
    """Shipping to ClickHouse, and the fleet's queries."""
    source = record_programs(bench)
    [server] = start_servers(bench.directory())
    try:
        db = Database(server.url)
        db.fleet("init")
        yield from measure_backlog(bench, server.url, source)
        yield from measure_fleet(bench, db, source)
    finally:
        server.close()
