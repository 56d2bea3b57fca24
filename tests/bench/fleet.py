"""Simulated hosts, shipped to a real ClickHouse. --scale 100 gives 1,000 hosts and a whole day.

Up to ten hosts go through the shipper. The server copies their rows to make the others.
"""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import MIB, PATIENCE, Bench, Row, benchmark, measure
from harness import MMAPCTL, SOURCE, Log, Recording, wait_until
from harness.clickhouse import Database, Server, start_servers
from harness.fleet import ship, simulate
from harness.standins import StandIn, forward

SAMPLES_A_HOST = 50_000
SHIPPED_HOSTS_MAX = 10
# Four busy cores at 19 Hz, in four processes of each program, beside 200 idle ones.
HOST = {"rate": 76, "busy": 4, "idle": 200}
TABLES = "functions", "stacks", "profiles", "rollups", "objects", "usage", "gaps", "hosts"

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


def cpu_time(server: Server) -> float:
    assert server.process
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def time_questions(bench: Bench, server: Server, db: Database, hosts: int) -> Iterator[Row]:
    samples = db.number("SELECT sum(samples) FROM profiles FINAL")
    size = f"{hosts:,} hosts, {samples / 1e6:.3g} M samples"
    wait_until(lambda: db.number("SELECT count() FROM system.merges") == 0, "merges", PATIENCE)

    def ask(what: str, *arguments: object, aim: float | None = None) -> Iterator[Row]:
        walls, cpus = [], []
        for _ in range(bench.rounds):
            before = cpu_time(server)
            usage = measure(MMAPCTL, "fleet", *arguments, *db.options)
            walls.append(usage.wall)
            cpus.append(usage.cpu + cpu_time(server) - before)
        yield Row(f"Fleet: {what}, {size}", "s", walls, aim=aim)
        yield Row("    its CPU time, server and client", "s", cpus)

    yield from ask("top", "top", aim=2.0)
    yield from ask("top of one unit", "top", "--unit", "node", aim=2.0)
    yield from ask("objects", "objects", "libc.so.6")
    yield from ask("export", "export", "--format", "folded")


def copy_hosts(db: Database, shipped: int, first: int, end: int) -> None:
    """Each number gives a copy of every shipped host."""
    for table in "profiles", "rollups", "objects", "usage", "hosts":
        columns = [line.split("\t")[0] for line in db.sql(f"DESCRIBE {table}").splitlines()]
        for number in range(first // shipped, end // shipped):
            values = (f"concat(host, '.{number}')" if name == "host" else f"`{name}`"
                      for name in columns)
            db.sql(f"INSERT INTO {table} SELECT {', '.join(values)} FROM shipped.{table}")


def measure_fleet(bench: Bench, server: Server, source: Log) -> Iterator[Row]:
    hosts = max(10, bench.size(10)) // 10 * 10
    shipped = math.gcd(hosts // 10, SHIPPED_HOSTS_MAX)
    originals, db = Database(server.url, "shipped"), Database(server.url, "fleet")
    originals.fleet("init")
    db.fleet("init")
    for host in range(shipped):
        log = simulate(source, bench.directory(), seed=host,
                       seconds=SAMPLES_A_HOST // HOST["rate"] + 1, **HOST)
        ship(log, *originals.options, timeout=PATIENCE)
    for table in "functions", "stacks":
        db.sql(f"INSERT INTO {table} SELECT * FROM shipped.{table}")

    for first, end in (0, hosts // 10), (hosts // 10, hosts):
        copy_hosts(db, shipped, first, end)
        yield from time_questions(bench, server, db, end)


def measure_backlog(bench: Bench, server: Server, source: Log) -> Iterator[Row]:
    seconds = min(86400, bench.size(1800))
    log = simulate(source, bench.directory(), seconds=seconds, **HOST)
    db = Database(server.url, "backlog")
    relay = StandIn(lambda request: forward(request, server.url))
    db.fleet("init")
    try:
        usage = measure(MMAPCTL, "-D", log.directory, "ship", "--once",
                        *Database(relay.url, db.name).options)
    finally:
        relay.close()

    # The server alone: the same requests again, from memory.
    start = cpu_time(server)
    for request in relay.requests:
        forward(request, server.url)
    server_time = cpu_time(server) - start
    for table in TABLES:
        db.sql(f"OPTIMIZE TABLE {table} FINAL")
    rows = count_rows(db)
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
    yield Row("Fleet: server's CPU time to insert a host's day", "s", [server_time / days])
    yield Row("    rows in a second of that (more is better)", "", [rows / server_time])


@benchmark("fleet")
def fleet(bench: Bench) -> Iterator[Row]:
    """Shipping to ClickHouse, and the fleet's queries."""
    source = record_programs(bench)
    [server] = start_servers(bench.directory())
    try:
        yield from measure_fleet(bench, server, source)
        yield from measure_backlog(bench, server, source)
    finally:
        server.close()
