"""`fleet init` on a database of the first release, whose hosts go on shipping to it."""

import re
import subprocess

import pytest

from harness import MMAPCTL, Log, run, wait_until, workload
from harness.clickhouse import Database
from harness.fleet import count_samples, local_sums, ship, sums
from harness.released import GOLDEN_LOG, build_release, replay, saved_position
from harness.standins import StandIn, forward

GOLDEN = Log(GOLDEN_LOG)
TABLES = "functions", "stacks", "profiles", "rollups", "objects", "usage", "gaps", "hosts"


def columns_of(db):
    return db.sql(f"SELECT table, name, type FROM system.columns WHERE database = '{db.name}'")


def dumper(db):
    """Returns a function that reads every row, in the columns that the tables have now."""
    names = {table: [line.split("\t")[0] for line in db.sql(f"DESCRIBE {table}").splitlines()]
             for table in TABLES}
    return lambda: {
        table: sorted(db.sql(f"SELECT `{'`, `'.join(columns)}` FROM {table} FINAL").split("\n"))
        for table, columns in names.items()}


def samples_by_host(db):
    rows = db.sql("SELECT host, sum(samples) FROM profiles FINAL GROUP BY host").splitlines()
    return {host: int(count) for host, count in map(str.split, rows)}


def test_nothing_is_lost_and_old_hosts_go_on(any_empty_db, record):
    db = any_empty_db
    replay("init", db)
    schema = replay("ship early", db)[0]
    dump = dumper(db)
    rows = dump()
    assert len(rows["profiles"]) > 1 and len(rows["usage"]) > 1
    assert "earlier release; run `mmapctl fleet init`" in db.fleet("why", status=1).stderr

    assert "was migrated" in db.fleet("init").stderr
    assert dump() == rows
    # A shipper takes another answer for a newer schema, or for a database that was made anew.
    assert replay("ship late", db)[0] == schema
    assert samples_by_host(db) == dict.fromkeys(("early", "late"), count_samples(GOLDEN))

    replay("init", db)
    assert "has schema version 1, revision 1, and keeps 3650 days" in db.fleet("init").stderr
    ship(record("--", workload("deaths"), "give_up").wait(None), *db.options, "--host", "new")
    [crash] = db.json("why")
    assert (crash["host"], crash["signal"], crash["certain"]) == ("new", "SIGABRT", False)
    assert "lacks the crashes of 2 hosts" in db.fleet("why").stderr
    assert "lacks the growth of 2 hosts" in db.fleet(
        "export", "-f", "folded", "--profile", "growth", text=False).stderr.decode()
    assert db.json("why", "--host", "new")[0]["certain"]
    assert "lacks the pods of 2 hosts" in db.fleet("top", "--namespace", "shop", status=None).stderr
    assert "pods" not in db.fleet("top").stderr


def test_an_upgraded_host_waits_for_the_database_and_keeps_its_position(empty_db, spawn, tmp_path):
    replay("init", empty_db)
    replay("ship early", empty_db)
    options = *empty_db.options, "--host", "early", "--state-dir", tmp_path / "state"
    assert "fleet init" in ship(GOLDEN, *options, status=1).stderr
    [position] = (tmp_path / "state").iterdir()

    shipper = spawn(MMAPCTL, "-D", GOLDEN_LOG, "ship", *options, stderr=subprocess.PIPE)
    assert "trying again" in shipper.stderr.readline()
    empty_db.fleet("init")
    wait_until(position.read_bytes, "the shipment")
    shipper.kill()
    shipper.wait()

    position.write_bytes(saved_position())
    said = ship(GOLDEN, *options).stderr
    assert "sent " in said and not re.search("damaged; shipping|made anew|no longer the one", said)
    assert samples_by_host(empty_db) == {"early": count_samples(GOLDEN)}
    assert "lacks the crashes of 1 host" in empty_db.fleet("why").stderr


@pytest.mark.parametrize("nodes, stride", [
    (1, 5), (2, 27), pytest.param(1, 1, marks=pytest.mark.slow),
    pytest.param(2, 1, marks=pytest.mark.slow)])
def test_it_can_be_interrupted_while_hosts_ship(start_clickhouse, real_log, nodes, stride):
    """Each run gets further than the last. Old hosts ship through every node in between."""
    servers = start_clickhouse(nodes)
    dbs = [Database(server.url) for server in servers]
    cluster = ("--cluster", "fleet") if nodes > 1 else ()
    for db in dbs:
        replay("init cluster" if cluster else "init", db)
    schema = replay("ship early", dbs[0])[0]
    changes, allowed = set(), stride

    def relay_to(server):
        def interrupt(request):
            change = server.url, request.body
            if not request.body.startswith((b"SELECT", b"CREATE DATABASE", b"DROP")):
                if change not in changes and len(changes) == allowed:
                    return None
                changes.add(change)
            return forward(request, server.url)

        return StandIn(interrupt)

    relays = [relay_to(server) for server in servers]
    init = MMAPCTL, "fleet", "init", *cluster, *(f"--clickhouse={each.url}" for each in relays)
    while run(*init, status=None).returncode:
        assert len(changes) == allowed, "it failed of itself"
        for db in dbs:
            assert replay("ship late", db)[0] == schema
        allowed += stride
    for relay in relays:
        relay.close()
    assert allowed > 3 * stride

    fresh = [Database(server.url, "fresh") for server in servers]
    fresh[0].fleet("init", *cluster, *(f"--clickhouse={db.url}" for db in fresh[1:]))
    for db, expected in zip(dbs, fresh):
        assert columns_of(db) == columns_of(expected)
        replay("ship early", db)
        ship(real_log, *db.options, "--host", "new")
    assert samples_by_host(dbs[0]) == {"early": count_samples(GOLDEN),
                                       "late": count_samples(GOLDEN),
                                       "new": count_samples(real_log)}
    assert sums(dbs[-1].json("top", "--host", "new")) == local_sums(real_log)


def test_no_node_is_migrated_ahead_of_the_others(start_clickhouse, record):
    first, second = dbs = [Database(server.url) for server in start_clickhouse(2)]
    for db in dbs:
        replay("init cluster", db)
    assert "once for each node" in first.fleet("init", "--cluster", "fleet", status=1).stderr
    for db in dbs:
        replay("ship early", db)
    second.fleet("init", "--cluster", "fleet")
    assert "for all its nodes" in first.fleet("why", status=1).stderr
    first.fleet("init", "--cluster", "fleet")

    log = record("--", workload("deaths"), "give_up").wait(None)
    for db in dbs:
        for host in "abcd":
            ship(log, *db.options, "--host", host)
    assert all(db.number("SELECT count() FROM endings_local") for db in dbs)
    assert [(row["count"], row["hosts"]) for row in second.json("why")] == [(4, 4)]
    assert "deaths;" in second.fleet("export", "-f", "folded", "--profile", "growth",
                                     "--comm", "deaths").stdout


@pytest.mark.slow
@pytest.mark.parametrize("nodes", [1, 2])
def test_with_the_programs_of_the_release(start_clickhouse, spawn, record, tmp_path, nodes):
    build = build_release()
    servers = start_clickhouse(nodes)
    db, log = Database(servers[0].url), Log(tmp_path / "log")
    cluster = ["--cluster", "fleet", "--clickhouse", servers[-1].url] if nodes > 1 else []

    def old(*arguments):
        return run(build / "ctl/mmapctl", *arguments, *db.options)

    def record_and_await():
        run(build / "daemon/mmapd", "-D", log.directory, "-F", 999,
            "--", workload("service"), 1, 50)
        wait_until(lambda: sum(samples_by_host(db).values()) == count_samples(log), "the samples")

    old("fleet", "init", *cluster)
    shipper = spawn(build / "ctl/mmapctl", "-D", log.directory, "ship", "--interval", "50ms",
                    *db.options)
    record_and_await()
    before = old("fleet", "top", "--json").stdout
    db.fleet("init", *cluster)
    assert old("fleet", "top", "--json").stdout == before
    old("fleet", "init", *cluster)
    record_and_await()
    shipper.terminate()
    assert shipper.wait() == 0
    assert "anew" not in old("ship", "--once", "-D", log.directory).stderr

    # Only a longer log has a position that is beyond its start.
    long = Log(tmp_path / "long")
    run(build / "tests/fleet/simulate", log.directory, long.directory, "seconds=2000", "rate=1")
    old("ship", "--once", "-D", long.directory)
    assert int(ship(long, *db.options).stderr.split("sent ")[1].split()[0]) < 1000
    assert samples_by_host(db)["host-1"] == 2000

    record("-F", 0, "--", workload("deaths"), "give_up", directory=log.directory).wait(None)
    ship(log, *db.options)
    assert sum(samples_by_host(db).values()) == 2000 + count_samples(log)
    assert [row["signal"] for row in db.json("why")] == ["SIGABRT"]
