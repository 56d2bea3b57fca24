"""Delivery to ClickHouse: whatever goes wrong, the fleet's totals are the sum of the hosts'."""

import random
import shutil
import signal
import ssl
import subprocess
import threading
import time

import pytest

from harness import MMAPCTL, SANITIZED, Log, run, wait_until, workload
from harness.clickhouse import PASSWORD, USER, Database
from harness.fleet import count_samples, local_sums, ship, simulate, sums
from harness.standins import Pyroscope, StandIn, forward
from stacks import Stacks


def assert_counted_once(db, *logs):
    assert sums(db.json("top")) == local_sums(*logs)


def through(relay, db):
    return Database(relay.url, db.name).options


def is_insert(request, table=""):
    return f"INSERT+INTO+{table}" in request.path


def follow(spawn, log, *arguments):
    return spawn(MMAPCTL, "-D", log.directory, "ship", "--interval", "50ms", *arguments,
                 stderr=subprocess.PIPE)


def shipped_samples(db):
    return db.number("SELECT sum(samples) FROM profiles FINAL")


def lose_position(log):
    [position] = log.directory.glob("*.position")
    position.unlink()


@pytest.mark.parametrize("settings", [
    dict(seconds=400, rate=20, rotate=70, boots=3),
    dict(seconds=400, rate=20, steps=100),
    dict(seconds=10, rate=500, splice=6),
], ids=["boots", "clock-steps", "windows-cut-by-size"])
def test_a_lost_position_or_a_second_copy_changes_no_total(db, specimen, tmp_path, settings):
    log = simulate(specimen, tmp_path / "log", **settings)
    ship(log, *db.options)
    assert shipped_samples(db) == settings["seconds"] * settings["rate"]
    assert db.number("SELECT count() FROM profiles") > 8

    ship(log, *db.options)
    lose_position(log)
    ship(log, *db.options)
    copy = Log(shutil.copytree(log.directory, tmp_path / "copy", symlinks=True))
    ship(copy, *db.options, "--state-dir", tmp_path / "state")
    assert_counted_once(db, log)
    assert db.number("SELECT sum(samples) FROM rollups FINAL") == shipped_samples(db)
    assert Stacks.of_fleet(db) == Stacks.of(log)


def test_what_was_shipped_is_not_sent_again(db, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=2000, rate=1)
    assert "sent 2000 samples" in ship(log, *db.options).stderr
    stacks = db.number("SELECT count() FROM stacks")
    assert stacks == db.number("SELECT uniqExact(day, id) FROM stacks")
    again = int(ship(log, *db.options).stderr.split("sent ")[1].split()[0])
    assert 0 < again <= 600 + 140, "only the last roll-up's, and the windows after it"


def test_a_follower_keeps_the_rollups_whole(db, specimen, tmp_path, spawn):
    """The log grows a block at a time, as it did when it was written."""
    log = simulate(specimen, tmp_path / "log", seconds=1500, rate=2)
    [segment] = log.segments()
    whole = segment.read_bytes()
    segment.write_bytes(whole[:len(whole) // 6])
    follow(spawn, log, *db.options)
    for sixth in range(1, 7):
        with segment.open("ab") as file:
            file.write(whole[file.tell():len(whole) * sixth // 6])
        expected = count_samples(log)
        wait_until(lambda: db.number("SELECT sum(samples) FROM rollups FINAL") == expected,
                   "the roll-ups to catch up")
        assert shipped_samples(db) == expected
    assert_counted_once(db, log)


def test_a_repeat_keeps_the_labels_of_the_first_shipment(db, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=600, rate=10)
    ship(log, *db.options, "--label", "release=1")
    first = db.number("SELECT toUInt32(now())")
    wait_until(lambda: db.number("SELECT toUInt32(now())") > first, "the next second")
    lose_position(log)
    ship(log, *db.options, "--label", "release=2")
    assert sum(row["self"] for row in db.json("top", "--label", "release=1")) >= 5200
    assert_counted_once(db, log)


def test_a_growing_log_is_counted_once_and_an_older_copy_takes_nothing_away(db, record, tmp_path):
    log = record("-F", 999, "--", workload("service"), 1, 50).wait()
    older = Log(shutil.copytree(log.directory, tmp_path / "older"))
    ship(log, *db.options)
    record("-F", 999, "--", workload("service"), 2, 50).wait()
    ship(log, *db.options)
    ship(older, *db.options)
    assert_counted_once(db, log)


def test_it_follows_a_log_that_rotates_under_it(db, record, spawn):
    recording = record("-F", 499, "--", "sh", "-c",
                       f"while read _; do {workload('service')} 1 30; echo; done")
    shipper = follow(spawn, recording.log, *db.options)
    for round in range(4):
        before = shipped_samples(db)
        print(file=recording.process.stdin, flush=True)
        recording.process.stdout.readline()
        if round % 2:
            recording.signal(signal.SIGUSR1)
        wait_until(lambda: shipped_samples(db) > before, "more samples")
    recording.process.stdin.close()
    log = recording.wait()

    assert len(log.segments()) >= 2
    expected = local_sums(log)
    wait_until(lambda: sums(db.json("top")) == expected, "the totals to agree")
    shipper.terminate()
    assert (shipper.wait(), shipper.stderr.read()) == (0, "")


@pytest.mark.slow
def test_at_its_usual_pace_it_ships_settled_minutes_and_the_rest_at_the_end(db, record, spawn):
    recording = record("-F", 499, "--", "sh", "-c",
                       f"while :; do {workload('service')} 1 20; sleep 1; done",
                       ready=False, env={"NOTIFY_SOCKET": ""})  # Nothing would read it meanwhile.
    pyroscope = Pyroscope()
    for server in db.options, ("--pyroscope", pyroscope.url):
        spawn(MMAPCTL, "-D", recording.log.directory, "ship", *server)

    def count_settled_minutes():
        time.sleep(1)
        return db.number("SELECT uniq(minute) FROM profiles WHERE bitTest(fullness, 32)")

    wait_until(lambda: count_settled_minutes() >= 2, "two minutes to settle", 300)
    assert db.number("SELECT count() FROM rollups WHERE NOT bitTest(fullness, 32)") <= 6
    samples = count_samples(recording.stop(128 + signal.SIGTERM))
    wait_until(lambda: db.number("SELECT sum(samples) FROM rollups FINAL") == samples
               == sum(profile.samples for profile in pyroscope.profiles), "the rest", 30)
    pyroscope.close()
    assert shipped_samples(db) == samples
    assert_counted_once(db, recording.log)


def test_it_waits_for_a_server_that_is_down(start_clickhouse, real_log, spawn):
    [server] = start_clickhouse(1)
    db = Database(server.url)
    db.fleet("init")
    server.kill()

    assert "cannot reach" in ship(real_log, *db.options, "--retries", 0, status=1).stderr
    shipper = follow(spawn, real_log, *db.options)
    assert "trying again" in shipper.stderr.readline()
    server.start()
    wait_until(lambda: db.number("SELECT count() FROM hosts"), "the shipment")
    assert_counted_once(db, real_log)


def test_a_time_out_after_the_commit_changes_no_total(db, relay, real_log):
    retried = threading.Event()

    def answer_late(request):
        reply = forward(request, db.url)
        if not is_insert(request, "profiles"):
            return reply
        if sum(is_insert(seen, "profiles") for seen in relay.requests) > 1:
            retried.set()
            return reply
        retried.wait(60)

    relay.handle = answer_late
    said = ship(real_log, *through(relay, db), "--timeout", "500ms", "--retries", 20).stderr
    assert "timed out" in said and retried.is_set()
    assert_counted_once(db, real_log)


@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_at_random_moments_change_no_total(db, relay, specimen, tmp_path, spawn, kills):
    log = simulate(specimen, tmp_path / "log", seconds=75 * kills, rate=15, splice=4, idle=500,
                   rotate=200)
    chance = random.Random(kills)
    for _ in range(kills):
        fatal = len(relay.requests) + chance.randrange(2, 10)
        arrives = chance.random() < 0.7
        delay = chance.choice([0, chance.random() / 50])

        def kill_near(request):
            doomed = len(relay.requests) == fatal
            reply = forward(request, db.url) if arrives or not doomed else None
            if doomed:
                threading.Timer(delay, shipper.kill).start()
            return reply

        relay.handle = kill_near
        shipper = follow(spawn, log, *through(relay, db))
        assert shipper.wait() == -signal.SIGKILL

    relay.handle = lambda request: forward(request, db.url)
    ship(log, *through(relay, db))
    assert_counted_once(db, log)
    assert db.number("SELECT sum(samples) FROM rollups FINAL") == shipped_samples(db)
    assert "[missing from the database]" not in db.fleet("export", "--format", "folded").stdout


@pytest.mark.parametrize("position", ["kept", "lost"])
def test_what_was_vacuumed_unshipped_is_a_gap(db, specimen, tmp_path, position):
    log = simulate(specimen, tmp_path / "log", seconds=250, rate=10, rotate=50)
    parts = log.segments()
    for part in parts[2:]:
        part.rename(tmp_path / part.name)
    ship(log, *db.options)
    assert db.json("hosts")[0]["gaps"] == 0

    for part in parts[:2]:
        part.unlink()
    for part in parts[3:]:
        (tmp_path / part.name).rename(part)
    if position == "lost":
        lose_position(log)
    assert "vacuumed before it was shipped" in ship(log, *db.options).stderr
    assert "vacuumed" not in ship(log, *db.options).stderr

    assert shipped_samples(db) == 2000
    [host] = db.json("hosts")
    assert (host["gaps"], host["causes"]) == (1, ["vacuumed"])
    assert db.number("SELECT intDiv(until - since + 500000000, 1000000000) FROM gaps") == 50
    assert {row["certain"] for row in db.json("top")} == {False}


def test_vacuuming_what_was_shipped_loses_nothing(db, specimen, tmp_path):
    """Segments end within minutes here, so one minute's samples go at different times."""
    log = simulate(specimen, tmp_path / "log", seconds=100, rate=10, rotate=25)
    parts = log.segments()
    for part in parts[1:]:
        part.rename(tmp_path / part.name)
    for part, following in zip(parts, parts[1:]):
        ship(log, *db.options)
        (tmp_path / following.name).rename(following)
        part.unlink()
    ship(log, *db.options)
    assert shipped_samples(db) == 1000
    assert db.json("hosts")[0]["gaps"] == 0


@pytest.mark.parametrize("number, part", [(1, 0.5), (0, 0)], ids=["middle", "start"])
def test_damage_is_a_gap_and_the_rest_arrives(db, specimen, tmp_path, number, part):
    log = simulate(specimen, tmp_path / "log", seconds=300, rate=10, rotate=100)
    with log.segments()[number].open("r+b") as segment:
        segment.seek(int(segment.seek(0, 2) * part) + 100)
        segment.write(b"\xff" * 64)
    assert "is damaged" in ship(log, *db.options).stderr
    lose_position(log)
    ship(log, *db.options)
    assert 2000 <= shipped_samples(db) < 3000
    assert_counted_once(db, log)
    [host] = db.json("hosts")
    assert (host["gaps"], host["causes"]) == (1, ["damage"])


def test_a_position_that_no_longer_fits_starts_afresh(db, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=300, rate=10)
    options = *db.options, "--state-dir", tmp_path / "state"
    ship(log, *options)

    [position] = (tmp_path / "state").iterdir()
    position.write_bytes(position.read_bytes()[:-8] + bytes(8))
    assert "is damaged" in ship(log, *options).stderr

    db.sql(f"DROP DATABASE {db.name}")
    db.fleet("init")
    assert "made anew" in ship(log, *options).stderr
    assert shipped_samples(db) == 3000

    shutil.rmtree(log.directory)
    simulate(specimen, log.directory, seconds=300, rate=10, seed=2)
    assert "no longer the one" in ship(log, *options).stderr
    assert shipped_samples(db) == 6000


def test_two_shippers_do_not_share_a_position(db, real_log, spawn):
    follow(spawn, real_log, *db.options)
    wait_until(lambda: db.number("SELECT count() FROM hosts"), "the shipment")
    assert "another mmapctl is shipping" in ship(real_log, *db.options, status=1).stderr


def test_it_needs_only_to_read_the_log(db, real_log, nobody):
    log = shutil.copytree(real_log.directory, nobody.home / "log")
    run("chgrp", "-R", nobody.ID, log)
    command = MMAPCTL, "-D", log, "ship", "--once", *db.options
    assert "--state-dir" in nobody.run(*command, status=1).stderr
    nobody.run(*command, env={"STATE_DIRECTORY": str(nobody.home)})
    assert_counted_once(db, real_log)


def fails_for_good(log, *arguments):
    """Without --once, so that a retry would never end."""
    said = log.run("ship", *arguments, status=1).stderr
    assert "trying again" not in said
    return said


def test_credentials_come_from_a_file_and_are_never_shown(db, real_log, tmp_path):
    file = tmp_path / "credentials"
    options = *db.options, "--credentials", file
    for wrong in f"{USER}:hunter2", "hunter2:x":
        file.write_text(wrong)
        said = fails_for_good(real_log, *options)
        assert "refuses these credentials" in said and "hunter2" not in said
    file.write_text("hunter2\n")
    said = fails_for_good(real_log, *options)
    assert "USER:PASSWORD" in said and "hunter2" not in said
    said = ship(real_log, "--clickhouse", db.url.replace("//", "//u:hunter2@"), status=2).stderr
    assert "--credentials" in said and "hunter2" not in said

    for right in f"{USER}:{PASSWORD}", f"\ufeff# fleet\r\n\r\n {USER}:{PASSWORD} \r\n":
        file.write_text(right)
        ship(real_log, *options)
    file.write_text("reader:\n")
    assert "rejected a batch" in fails_for_good(real_log, *options)
    assert sums(db.json("top", "--credentials", file)) == local_sums(real_log)


def test_certificates_are_verified(db, real_log, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out",
        certificate, "-subj", "/CN=fleet", "-addext", "subjectAltName=IP:127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    front = StandIn(lambda request: forward(request, db.url), tls)
    try:
        assert "--ca-file" in fails_for_good(real_log, *through(front, db))
        assert "cannot trust the certificate" in fails_for_good(
            real_log, "--clickhouse", front.url.replace("127.0.0.1", "localhost"),
            "--ca-file", certificate)
        assert not front.requests
        ship(real_log, *through(front, db), "--ca-file", certificate)
    finally:
        front.close()
    assert_counted_once(db, real_log)


def test_a_proxy_is_taken_from_the_environment(db, relay, real_log):
    def proxy(request):
        request.path = request.path.removeprefix(db.url)
        return forward(request, db.url)

    relay.handle = proxy
    ship(real_log, *db.options, env={"http_proxy": relay.url, "no_proxy": "", "NO_PROXY": ""})
    assert any(map(is_insert, relay.requests))


def test_a_missing_or_newer_schema_is_named(empty_db, real_log):
    assert "mmapctl fleet init" in fails_for_good(real_log, *empty_db.options)
    assert "mmapctl fleet init" in empty_db.fleet("top", status=1).stderr
    empty_db.fleet("init")
    empty_db.sql("INSERT INTO versions (day, applied_at, version) VALUES (today(), 1, 2)")
    assert "upgrade mmapd" in fails_for_good(real_log, *empty_db.options)
    for command in "init", "hosts":
        assert "upgrade mmapd" in empty_db.fleet(command, status=1).stderr


def test_a_rejected_batch_is_kept_until_the_cause_is_gone(db, real_log):
    db.sql("ALTER TABLE profiles DROP COLUMN cpu")
    said = fails_for_good(real_log, *db.options)
    assert "rejected a batch" in said and "cpu" in said
    db.sql("ALTER TABLE profiles ADD COLUMN cpu UInt64")
    ship(real_log, *db.options)
    assert_counted_once(db, real_log)


def test_the_code_in_the_body_decides_on_a_retry(db, relay, real_log):
    def cut_short(request):
        if is_insert(request, "profiles"):
            request.body = run("gzip", input=b"\0\0\5abc", text=False).stdout
        return forward(request, db.url)

    relay.handle = cut_short
    assert "rejected a batch: Code: 33" in fails_for_good(real_log, *through(relay, db))

    # The last code is none that ClickHouse has yet.
    for status, code in (500, 252), (503, 439), (503, 76), (503, 745), (500, 499), (500, 9876):
        relay.requests.clear()
        relay.handle = lambda _: (status, b"Code: %d. DB::Exception: For now" % code)
        assert "For now" in ship(real_log, *through(relay, db), "--retries", 1, status=1).stderr
        assert len(relay.requests) == 2

    for reply in (200, b"<html>Welcome</html>"), (404, b"nothing here"):
        relay.handle = lambda _: reply
        assert "ClickHouse's HTTP interface" in fails_for_good(real_log, *through(relay, db))


@pytest.mark.parametrize("arguments, complaint", [
    ((), "either --clickhouse"),
    (("--clickhouse", "db:8123"), "http://HOST:PORT"),
    (("--clickhouse", "URL", "--label", "release"), "KEY=VALUE"),
    (("--clickhouse", "URL", "--label", "a=1", "--label", "a=2"), "twice"),
    (("--clickhouse", "URL", "--database", "a`b"), "letters"),
    (("--clickhouse", "URL", "--tenant", "a\r\nb"), "letters"),
])
def test_a_wrong_call_sends_nothing(relay, specimen, arguments, complaint):
    arguments = [relay.url if word == "URL" else word for word in arguments]
    assert complaint in ship(specimen, *arguments, status=2).stderr
    assert not relay.requests


@pytest.mark.slow
@pytest.mark.parametrize("settings", [dict(seconds=86400, idle=200),
                                      dict(seconds=180, rate=2432, splice=5)],
                         ids=["a-day", "128-busy-cores"])
def test_a_backlog_takes_under_32_mib(db, specimen, tmp_path, settings):
    log = simulate(specimen, tmp_path / "log", **settings)
    run("time", "-f", "%M", "-o", tmp_path / "peak",
        MMAPCTL, "-D", log.directory, "ship", "--once", *db.options, timeout=900)
    assert shipped_samples(db) == count_samples(log)
    assert SANITIZED or int((tmp_path / "peak").read_text()) < 32 * 1024
