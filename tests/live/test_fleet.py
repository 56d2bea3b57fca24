"""The fleet's answers, against those that each host gives for itself."""

import functools
import os
import random
import re
import shutil
import time
from collections import Counter

import pytest

from harness import at, now, parse_time, run, wait_until, workload
from harness.clickhouse import Database
from harness.fleet import local_sums, record_service, ship, simulate, sums
from harness.standins import forward
from stacks import Stacks

MINUTE = 60 * 10**9
HOSTILE = b"a'b\\\"c\xff\xfe`%s;--"


@pytest.fixture
def db(any_db):
    return any_db


def ship_hosts(db, specimen, tmp_path, count, **settings):
    logs = [simulate(specimen, tmp_path / f"log-{seed}", seed=seed, rate=5, **settings)
            for seed in range(count)]
    for seed, log in enumerate(logs):
        ship(log, *db.options, "--label", f"side={'ab'[seed % 2]}")
    return logs


def check_every_answer(db, logs, tmp_path):
    assert sums(db.json("top")) == local_sums(*logs)
    assert f"{len(logs)} of {len(logs)} hosts answered" in db.fleet("top").stderr
    assert [row["host"] for row in db.json("hosts")] == [f"host-{n}" for n in range(len(logs))]
    assert Stacks.of_fleet(db) == sum(map(Stacks.of, logs), Counter())
    assert [(row["host"], row["running"]) for row in db.json("objects", "service")] \
        == [(f"host-{n}", 4) for n in range(len(logs))]
    assert sums(db.json("top", "--host", "host-[01]", "--unit", "service")) \
        == local_sums(*logs[:2], filters=("--unit", "service"))

    db.fleet("report", "-o", tmp_path / "fleet.html", "--label", "side=a",
             "--baseline-label", "side=b")
    assert (tmp_path / "fleet.html").stat().st_size > 1000


def test_the_fleet_is_the_sum_of_its_hosts(db, specimen, tmp_path):
    logs = ship_hosts(db, specimen, tmp_path, 3, seconds=200)
    check_every_answer(db, logs, tmp_path)

    db.fleet("export", "--format", "pprof", "-o", tmp_path / "cpu.pb.gz")
    shown = run("go", "tool", "pprof", "-symbolize=none", "-sample_index=0", "-top",
                tmp_path / "cpu.pb.gz").stdout
    assert "of 3000 total" in shown and "render_page" in shown


def test_two_shards_answer_as_one_node(start_clickhouse, specimen, tmp_path):
    first, second = (Database(server.url) for server in start_clickhouse(2))
    assert "knows no cluster" in first.fleet("init", "--cluster", "other", status=1).stderr
    assert "not ready" in first.fleet("init", "--cluster", "fleet").stderr
    assert "every node" in first.fleet("top", status=1).stderr
    assert "not ready" not in first.fleet(
        "init", "--cluster", "fleet", "--clickhouse", second.url).stderr
    assert "add --cluster fleet" in first.fleet("init", status=1).stderr

    logs = ship_hosts(first, specimen, tmp_path, 4, seconds=100)
    ship(logs[0], *second.options, "--cluster", "fleet", "--label", "side=a")
    assert all(node.number(f"SELECT count() FROM {table}_local")
               for node in (first, second) for table in ("profiles", "stacks"))
    check_every_answer(second, logs, tmp_path)


@pytest.mark.slow
def test_the_page_shows_the_fleet(db, specimen, browser, tmp_path):
    ship_hosts(db, specimen, tmp_path, 2, seconds=190, boots=2)
    db.fleet("report", "-o", tmp_path / "fleet.html")
    hottest = db.json("top")[0]["function"]
    browser.open(tmp_path / "fleet.html")
    shown = browser.text("body")
    assert hottest in shown
    assert "2 of 2 answered" in shown and "restart" in shown and "Resident" in shown


def test_the_page_tells_of_silent_hosts_gaps_and_doubts(db, specimen, browser, tmp_path):
    # The steps leave this host's clock more than ten minutes behind.
    hosts = {"silent": dict(steps=10), "rebooted": dict(boots=2), "sound": {},
             "jvm": dict(dumped=1)}
    for seed, (kind, settings) in enumerate(hosts.items()):
        log = simulate(specimen, tmp_path / kind, seed=seed, seconds=100, rate=1, **settings)
        ship(log, *db.options, "--label", f"kind={kind}")

    def remarks(kind, baseline):
        db.fleet("report", "-o", tmp_path / "fleet.html", "--label", f"kind={kind}",
                 "--baseline-label", f"kind={baseline}")
        browser.open(tmp_path / "fleet.html")
        return browser.text("#notes, #doubts")

    assert remarks("sound", "sound") == ""
    assert "1 host fell silent more than 10 min before the end" in remarks("silent", "sound")
    assert remarks("sound", "rebooted") \
        == "Uncertain. A gap touches the baseline, so it lacks samples."
    assert "The recorder missed events" in remarks("rebooted", "sound")
    for doubts in remarks("jvm", "sound"), remarks("sound", "jvm"):
        assert re.fullmatch(r"Uncertain. A JVM's perf map names its code [^.]*\.", doubts)
    assert not db.json("top", "--label", "kind=jvm")[0]["certain"]


def test_any_host_can_be_chosen_and_is_compared_fairly(db, specimen, browser, tmp_path):
    ship_hosts(db, specimen, tmp_path, 3, seconds=100)
    idle = simulate(specimen, tmp_path / "idle", seed=9, seconds=100, rate=0)
    ship(idle, *db.options, "--host", "idle", "--label", "side=a")
    sides = "--label", "side=a", "--baseline-label", "side=b"
    db.fleet("report", "-o", tmp_path / "fleet.html", *sides)

    browser.open(tmp_path / "fleet.html")
    change = browser.each("#top-cpu .ranked small data", "Number(e.value)")[0]
    assert abs(change) == pytest.approx(abs(db.json("top", *sides)[0]["change"]), abs=1e-5)
    browser.press("p", *"host-2", "Enter")
    assert "No baseline" in browser.text("#top-cpu")
    assert "on the baseline" not in browser.text("main")
    browser.press("p", *"idle", "Enter")
    assert "host=idle" in browser.evaluate("location.hash")
    assert "no sample" in browser.text("#top-cpu")
    assert re.search(r"Mapped, at most\s+[\d.]+ [MG]iB", browser.text("#tiles"))


def without_sources(rows):
    return [{key: value for key, value in row.items() if key not in ("file", "line", "inlined")}
            for row in rows]


def test_filters_mean_what_they_do_on_a_host(db, specimen, tmp_path):
    [log] = ship_hosts(db, specimen, tmp_path, 1, seconds=400)
    edge = (now() - 4 * MINUTE) // MINUTE * MINUTE
    process = log.json("ps", "--comm", "service")[1]
    for filters in (("--since", at(edge)), ("--since", at(edge), "--until", at(edge + MINUTE - 1)),
                    ("--until", "2200-01-01"), ("--comm", "s[a-e]rv*"),
                    ("--unit", "system.slice"),
                    ("--cgroup", "/sys/fs/cgroup/system.slice/service.service"),
                    ("--pid", f"{process['pid']},7"), ("--pid", process["process"])):
        assert sums(db.json("top", *filters)) == local_sums(log, filters=filters), filters

    for order in "self", "total":
        options = "--sort", order, "-n", 3
        assert db.json("top", *options) == without_sources(log.json("top", *options))
        options += "--baseline", f"..{at(edge - 1)}"
        assert db.json("top", *options) == without_sources(log.json("top", *options))

    assert "by the minute" in db.fleet("top", "--since", at(edge + MINUTE // 2)).stderr
    for filters in ("--comm", "other"), ("--container", "abc"), ("--cgroup", "/system"):
        result = db.fleet("top", *filters)
        assert result.stdout == "" and "no samples" in result.stderr
    for filters in ("--host", "host"), ("--label", "side=b"), ("--until", "yesterday"):
        assert "no host" in db.fleet("top", *filters, status=3).stderr


def test_a_rollup_is_used_only_where_it_fits(db, specimen, tmp_path):
    logs = ship_hosts(db, specimen, tmp_path, 2, seconds=700)
    db.sql("INSERT INTO rollups (day, host, minute, part, samples, `func.id`, `func.self`,"
           " `func.total`, `func.self_cpu`, `func.total_cpu`) SELECT day, host, minute, 1, 7,"
           " [1], [7], [7], [7], [7] FROM rollups WHERE host = 'host-1' LIMIT 1")
    assert sums(db.json("top")) == local_sums(*logs)

    db.sql("TRUNCATE TABLE stacks")
    assert sums(db.json("top", "--host", "host-0")) == local_sums(logs[0])
    db.sql("TRUNCATE TABLE rollups")
    assert [row["function"] for row in db.json("top")] == ["[missing from the database]"]


def test_it_finds_what_a_release_changed(db, tmp_path):
    for release in 1, 2:
        ship(record_service(tmp_path / f"log-{release}", release, 300), *db.options,
             "--host", f"web-{release}", "--label", f"release={release}", "--label", "role=web")
    rows = db.json("top", "--label", "role=web", "--label", "release=2", "--sort", "total",
                   "--baseline-label", "release=1")
    change = next(row for row in rows if row["change"] > 0)
    assert change["function"] == "parse_request" and not change["change_is_noise"]
    assert "random_below" in [row["function"] for row in rows], "an inlined call is missing"


def test_names_and_filters_stay_data(db, record, tmp_path):
    program = shutil.copy(workload("service"), os.fsencode(tmp_path) + b"/" + HOSTILE)
    run("objcopy", "--redefine-sym", b"render_page=" + HOSTILE, program)
    log = record("-F", 999, "--", program, 1, 50).wait()
    ship(log, *db.options, "--host", HOSTILE, "--label", b"note=" + HOSTILE)

    filters = "--host", HOSTILE, "--label", b"note=" + HOSTILE, "--comm", HOSTILE
    assert sums(db.json("top", *filters)) == local_sums(log, filters=filters[-2:])
    assert Stacks.of_fleet(db, *filters) == Stacks.of(log, *filters[-2:])
    assert db.number(f"SELECT count() FROM functions WHERE name = unhex('{HOSTILE.hex()}')") == 1
    [row] = db.json("objects", HOSTILE, *filters)
    assert bytes.fromhex(row["path_bytes"]) == program
    db.fleet("report", "-o", tmp_path / "page.html", *filters)
    for command in "hosts", "top", "objects":
        db.fleet(command, text=False).stdout.decode()

    for text in "' OR 1=1 --", "\\", "\\' OR ''='":
        assert db.json("top", "--comm", text) == db.json("top", "--unit", text) == []
        assert db.json("objects", text) == db.json("hosts", "--label", f"note={text}") == []
        assert db.json("hosts", "--host", text) == []


def test_it_knows_who_runs_a_build_and_whose_is_stale(db, record, compile_c, tmp_path):
    source = "#include <stdio.h>\nint main(void) { puts(\"%s\"); fflush(0); return getchar(); }"
    program = compile_c(source % "old", name="daemon")
    recording = record("-F", 0, "--", program)
    recording.process.stdout.readline()
    log = recording.log

    def shipped(*arguments):
        ship(log, *db.options, "--host", "web-1")
        return db.json("objects", *arguments)

    [row] = wait_until(lambda: [row for row in shipped(program) if row["build_id"]], "the object")
    build_id = run("readelf", "-n", program).stdout.split("Build ID: ")[1].split()[0]
    assert (row["host"], row["build_id"], row["running"], row["unmapped_at"], row["stale"]) \
        == ("web-1", build_id, 1, None, False)
    for name in build_id, build_id[:8].upper(), "daemon", "*/dae[m]o?":
        assert db.json("objects", name) == [row]
    assert db.json("objects", "aemon") == db.json("objects", "--stale") == []
    assert "--frequency" in db.fleet("top", status=3).stderr

    compile_c(source % "new", name="next").rename(program)
    [stale] = wait_until(lambda: shipped("--stale"), "the replacement to be noticed")
    assert (stale["build_id"], stale["running"]) == (build_id, 1)

    recording.process.stdin.close()
    recording.wait(255)  # EOF.
    [ended] = shipped(build_id)
    [local] = log.json("objects", build_id)
    assert (ended["running"], ended["unmapped_at"]) == (0, local["unmapped_at"])
    assert db.json("objects", "--stale") == []
    assert db.json("objects", build_id, "--since", ended["unmapped_at"]) == [ended]
    assert db.json("objects", build_id, "--since", at(parse_time(ended["unmapped_at"]) + 1)) == []


def test_a_reboot_ends_what_was_running(db, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=200, rate=1, boots=2)
    last = log.segments()[-1]
    last.rename(tmp_path / "aside")
    ship(log, *db.options)
    (tmp_path / "aside").rename(last)
    ship(log, *db.options)
    [row] = db.json("objects", "service")
    assert (row["processes"], row["running"]) == (8, 4)


def test_what_ended_in_a_vacuumed_stretch_is_not_called_running(db, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=300, rate=1, boots=3)
    first, second, third = log.segments()
    second.unlink()
    third.rename(tmp_path / "aside")
    ship(log, *db.options)
    first.unlink()
    (tmp_path / "aside").rename(third)
    ship(log, *db.options)
    [row] = db.json("objects", "service")
    assert (row["running"], row["lapsed"], row["certain"]) == (4, 4, False)


def test_hosts_shows_the_last_report_and_who_is_silent(db, real_log):
    started = now()
    ship(real_log, *db.options, "--label", "rack=7")
    [host] = db.json("hosts")
    assert (host["host"], host["kernel"]) == (os.uname().nodename, os.uname().release)
    assert host["version"] in real_log.run("--version").stdout
    assert host["until"] == real_log.status()["until"] and parse_time(host["reported_at"]) > started
    assert host["labels"] == ["rack=7"]
    assert db.json("hosts", "--silent", "--silent-after", "1d") == []
    assert db.json("hosts", "--silent", "--silent-after", "1ms")[0]["silent"]

    ship(real_log, *db.options, "--label", "rack=8")
    assert db.json("hosts", "--label", "rack=7") == []
    assert len(db.json("hosts", "--label", "rack=8")) == 1


def test_memory_usage_is_kept_by_the_minute(db, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=300, rate=1)
    ship(log, *db.options)
    local = log.json("usage", 1000)[-1]
    rows = db.sql("SELECT mappings, anonymous_bytes + code_bytes, resident_bytes > 0"
                  " FROM usage FINAL WHERE pid = 1000").splitlines()
    assert len(rows) in (5, 6)
    assert set(rows) == {f"{local['mappings']}\t{local['mapped_bytes']}\t1"}


def test_init_can_be_repeated_and_applies_the_retention(db):
    today = int(time.time()) // 86400
    db.sql(f"INSERT INTO stacks (day, id) VALUES ({today - 20}, 1), ({today - 3}, 2)")
    assert "keeps 30 days" in db.fleet("init").stderr
    assert db.number("SELECT count() FROM stacks") == 2
    db.fleet("init", "--retention", "1 week")
    assert "keeps 7 days" in db.fleet("init").stderr
    assert db.sql("SELECT id FROM stacks") == "2\n"
    assert db.number("SELECT count() FROM versions") == 2
    if db.number("SELECT toUInt32(splitByChar('.', version())[1])") > 18:
        assert "TTL day + toIntervalDay(8)" in db.sql("SHOW CREATE TABLE stacks")
    assert "one node" in db.fleet("init", "--cluster", "fleet", status=1).stderr


@pytest.mark.parametrize("rounds", [3, pytest.param(60, marks=pytest.mark.slow)])
def test_a_garbled_answer_never_crashes_it(empty_db, relay, specimen, record, tmp_path, rounds):
    empty_db.fleet("init")
    ship_hosts(empty_db, specimen, tmp_path, 1, seconds=100, boots=2)
    ship(record("--", workload("deaths"), "give_up").wait(None), *empty_db.options)
    chance = random.Random(rounds)
    relay.handle = functools.partial(garble, empty_db.url, chance, {})
    for arguments in rounds * [("hosts",), ("top", "--comm", "s*"), ("objects",),
                               ("report", "-o", "-"), ("why",),
                               ("export", "-f", "folded", "--profile", "growth")]:
        result = Database(relay.url, empty_db.name).fleet(*arguments, status=None, text=False)
        assert result.returncode in (0, 1, 3), result.stderr
        assert result.stderr or not result.returncode, f"{arguments} failed without a word"


def garble(url, chance, known, request):
    if request.body not in known:
        known[request.body] = forward(request, url)
    status, body = known[request.body]
    if body and chance.random() < 0.25:
        place = chance.randrange(len(body))
        body = body[:place] + chance.choice([b"", chance.randbytes(1) + body[place + 1:]])
    return status, body


def test_tenants_are_kept_apart(clickhouse, real_log):
    def options(tenant):
        return "--clickhouse", clickhouse.url, "--tenant", tenant

    for tenant in "red", "blue":
        real_log.run("fleet", "init", *options(tenant))
    ship(real_log, *options("red"))
    assert [len(real_log.json("fleet", "hosts", *options(name))) for name in ("red", "blue")] \
        == [1, 0]


def test_the_manuals_queries_run(db, specimen, tmp_path, pytestconfig):
    ship_hosts(db, specimen, tmp_path, 1, seconds=100)
    manual = (pytestconfig.rootpath / "../../docs/fleet.md").read_text()
    queries = [part.split("```")[0] for part in manual.split("```sql\n")[1:]]
    assert len(queries) >= 3
    for query in queries:
        assert db.sql(query), query


@pytest.mark.parametrize("has_history", [True, False], ids=["this release", "schema 1 as released"])
def test_a_new_shard_counts_nothing_twice(start_clickhouse, specimen, tmp_path, has_history):
    *old, new = servers = start_clickhouse(3)
    db = Database(old[0].url)

    def become_cluster(members):
        for server in members:
            server.kill()
            server.configure(members)
            server.start()
        return db.fleet("init", "--cluster", "fleet",
                        *(f"--clickhouse={each.url}" for each in members[1:]))

    become_cluster(old)
    for node in [] if has_history else [Database(server.url) for server in old]:
        node.sql("DROP TABLE shards_local")
        for table in "profiles", "rollups":
            node.sql(f"DROP TABLE {table}")
            node.sql(f"CREATE TABLE {table} AS {table}_local"
                     f" ENGINE = Distributed('fleet', 'mmapd', '{table}_local', cityHash64(host))")
    logs = ship_hosts(db, specimen, tmp_path, 4, seconds=100)

    assert "the cluster has grown" in become_cluster(servers).stderr
    assert "grown" not in db.fleet("init", "--cluster", "fleet").stderr
    for number, log in enumerate(logs):
        (tmp_path / f"state-{number}").mkdir()
        ship(log, *Database(new.url).options, "--state-dir", tmp_path / f"state-{number}")
    assert sums(db.json("top")) == local_sums(*logs)

    db.sql("INSERT INTO gaps (day, host) SELECT today() + 3, toString(number) FROM numbers(30)")
    wait_until(lambda: Database(new.url).number("SELECT count() FROM gaps_local"), "later rows")
