"""The log under a running daemon: a full disk, kills, damage, slow readers and retention."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import (MMAPCTL, SANITIZED, Log, Oracle, ask, at, now, parse_time, run, wait_until,
                     workload)

SECOND = 10**9


@pytest.fixture
def mix(spawn):
    process = spawn(workload("mix"), 5, 2, 200)
    ask(process)
    return process


@pytest.fixture
def small_disk(spawn, tmp_path):
    """A tmpfs that is mounted in a namespace of its own, and reached through its process."""
    (tmp_path / "disk").mkdir()
    holder = spawn("unshare", "--mount", "sh", "-c",
                   'mount -t tmpfs -o size=8m disk "$0" && exec cat', tmp_path / "disk")
    ask(holder, "mounted")
    return Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


def causes(log):
    return {gap["cause"] for gap in log.gaps()}


def size_of(directory):
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.stat(Path(parent, name)).st_size
    return total


def survive_failing_disk(recording, process, failing, words):
    oracle = Oracle()
    before = oracle.stop_and_look(process.pid)
    recording.log.wait_past()
    with failing:
        wait_until(lambda: ask(process) is not None and words in recording.stderr, "a warning")
        inside = oracle.stop_and_look(process.pid)
        memory = recording.count("status", "RssAnon")
        for _ in range(300):
            ask(process)
        # This load takes 10 MiB on a sound disk too: up to 16 MiB of records may be queued.
        assert SANITIZED or recording.count("status", "RssAnon") < memory + 24 * 1024
    after = oracle.wait_certain(recording.log, process.pid)
    log = recording.stop()

    before.check_honest(log)
    assert not inside.is_certain(log)
    after.check_exact(log)
    assert any(gap["cause"] == "disk" and gap["lost"] > 0 for gap in log.gaps())
    log.run("verify")


@pytest.mark.threaded
def test_a_full_disk_costs_a_gap(record, mix, small_disk):
    @contextlib.contextmanager
    def full():
        with open(small_disk / "filler", "wb", buffering=0) as filler, pytest.raises(OSError):
            while True:
                filler.write(bytes(65536))
        yield
        (small_disk / "filler").unlink()

    recording = record("-F", 0, "--pid", mix.pid, directory=small_disk / "log")
    survive_failing_disk(recording, mix, full(), "No space left")


def test_write_errors_cost_a_gap(record, mix):
    @contextlib.contextmanager
    def limited():
        # Above what its messages take, and below a checkpoint.
        for pid in recording.pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (1024, resource.RLIM_INFINITY))
        yield
        for pid in recording.pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    recording = record("-F", 0, "--pid", mix.pid)
    survive_failing_disk(recording, mix, limited(), "File too large")


@pytest.mark.parametrize("kills", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_the_log_goes_on_after_each_kill(record, mix, kills):
    chance, oracle = random.Random(kills), Oracle()
    for kill in range(kills):
        # The first gets ready, so that the log has to answer for every look.
        recording = record("-F", 0, "--rotate-size=16K", "--pid", mix.pid,
                           ready=chance.random() < 0.8 or kill == 0)
        end = time.monotonic() + chance.uniform(0, 0.8)
        while time.monotonic() < end:
            ask(mix)
            oracle.stop_and_look(mix.pid)
            time.sleep(0.02)
        log = recording.kill()
        if log.segments():
            log.run("verify")
    recording = record("-F", 0, "--pid", mix.pid)
    oracle.wait_certain(log, mix.pid).check_exact(log)
    recording.stop()

    log.run("verify")
    assert "restart" in causes(log) and "damage" not in causes(log)
    for look in oracle.sample(3 * kills):
        look.check_honest(log)


def test_what_was_readable_survives_a_kill(record, mix):
    recording = record("-F", 0, "--pid", mix.pid)
    ask(mix)
    look = Oracle().stop_and_look(mix.pid)
    recording.log.wait_past(look.moment)
    look.check_exact(recording.kill())


@pytest.fixture
def three_segments(record, mix):
    """Returns the log, and a look that falls in each segment."""
    recording, oracle = record("-F", 0, "--pid", mix.pid), Oracle()
    for count in 1, 2, 3:
        ask(mix)
        recording.log.wait_past(oracle.stop_and_look(mix.pid).moment)
        if count < 3:
            recording.signal(signal.SIGUSR1)
            wait_until(lambda: len(recording.log.segments()) > count, "the next segment")
    return recording.stop(), oracle.looks


def changes(log):
    """What is not a name, since names from a lost block become unknown."""
    result = log.run("events", "--json")
    rows = map(json.loads, result.stdout.splitlines())
    return result, [(row["monotonic"], row["type"], row.get("start"), row.get("end"))
                    for row in rows if row["type"] not in ("gap", "clock")]


@pytest.mark.parametrize("flips", [12, pytest.param(100, marks=pytest.mark.slow)])
def test_a_flipped_bit_changes_no_answer_silently(three_segments, flips):
    log, looks = three_segments
    chance = random.Random(flips)
    sound, events = changes(log)
    for _ in range(flips):
        path = chance.choice(log.segments())
        content = path.read_bytes()
        flipped = bytearray(content)
        flipped[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        path.write_bytes(flipped)

        verdict = log.run("verify", status=1)
        assert path.name in verdict.stdout + verdict.stderr
        result, left = changes(log)
        assert result.stdout == sound.stdout or "damage" in result.stderr
        assert set(left) <= set(events) and len(left) > len(events) // 3
        for look in looks:
            answer = log.run("maps", look.pid, "--at", look.time, status=None)
            if answer.returncode == 0 and answer.stdout:
                look.check_honest(log)
            else:
                assert "damage" in answer.stderr
        path.write_bytes(content)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 100)],
                         ids=["deleted", "cut"])
def test_a_lost_segment_costs_only_its_own_events(three_segments, harm):
    log, (first, second, third) = three_segments
    victim = log.segments()[1]
    harm(victim)

    verdict = log.run("verify", status=1)
    assert victim.name in verdict.stdout + verdict.stderr
    assert "damage" in causes(log)
    first.check_exact(log)
    third.check_exact(log)
    answer = log.run("maps", second.pid, "--at", second.time, status=None)
    assert "damage" in answer.stderr and (answer.returncode or not second.is_certain(log))


def test_a_renamed_segment_is_called_that(record):
    log = record("-F", 0, "--", "true").wait()
    [segment] = log.segments()
    segment.rename(segment.with_name("0000000007.mmapd"))
    assert "mmapctl verify" in log.run("ps", status=1).stderr
    assert "written under another name" in log.run("verify", status=1).stdout


def test_retention_keeps_the_size_and_other_files_and_tells_a_slow_reader(
        record, spawn, mix, tmp_path):
    log = Log(tmp_path / "log")
    log.directory.mkdir()
    (log.directory / "notes.txt").write_text("mine")
    recording = record("-F", 0, "--max-size=1M", "--rotate-size=64K", "--pid", mix.pid)
    for _ in range(20):
        ask(mix)
    log.wait_past()

    # It stalls on its pipe.
    reader = spawn(MMAPCTL, "-D", log.directory, "events", "--json",
                   stderr=open(tmp_path / "said", "w"))
    assert reader.stdout.readline()
    newest = int(log.segments()[-1].stem)

    def vacuumed():
        for _ in range(20):
            ask(mix)
        assert size_of(log.directory) <= 2**20
        return int(log.segments()[0].stem) > newest + 2

    wait_until(vacuumed, "retention")
    look = Oracle().wait_certain(log, mix.pid)
    recording.stop()

    rows = [json.loads(line) for line in reader.stdout]
    assert reader.wait() == 0
    assert "vacuumed" in [row["cause"] for row in rows if row["type"] == "gap"]
    assert "vacuumed" in (tmp_path / "said").read_text()
    look.check_exact(log)
    assert (log.directory / "notes.txt").read_text() == "mine"
    log.run("verify")


def test_rotates_by_interval_and_expires_by_age(record, mix):
    started = now()
    recording = record("-F", 0, "--rotate-interval=500ms", "--max-age=1s", "--pid", mix.pid)
    wait_until(lambda: int(recording.log.segments()[0].stem) > 1, "the first segment to expire")
    assert now() - started > SECOND
    Oracle().wait_certain(recording.log, mix.pid).check_exact(recording.stop())


def test_a_log_has_one_writer_and_is_closed_to_others(record, mix):
    first = record("-F", 0, "--pid", mix.pid, wrapper=("sh", "-c", 'umask 0; exec "$@"', "sh"))
    second = record("-F", 0, "--pid", mix.pid, ready=False)
    second.wait(1)
    assert "another mmapd" in second.stderr

    log = first.stop()
    log.run("verify")
    assert not log.gaps()
    assert run("find", log.directory, "-perm", "/o=rwx,g=w").stdout == ""


def test_an_answer_past_the_end_of_a_stalled_or_killed_log_says_so(record, spawn):
    process = spawn("sleep", 600)
    recording = record("--pid", process.pid)
    log, began = recording.log, at(now())
    log.wait_past()
    assert log.json("maps", process.pid)[0]["certain"]

    def warns(*question):
        return "log stops early" in log.run(*question).stderr

    open_ended = [("maps", process.pid), ("resolve", process.pid, "10000"), ("ps",),
                  ("usage", process.pid), ("growth", process.pid), ("events",)]
    with recording.frozen():
        wait_until(lambda: warns("ps"), "the log to fall behind")
        assert all(warns(*question) for question in open_ended)
        assert not log.json("maps", process.pid)[0]["certain"]
        assert not warns("maps", process.pid, "--at", began)
    log.wait_past()
    assert not warns("ps")

    recording.kill()
    assert warns("ps", "--since", began) and warns("growth", process.pid, "--until", "now")
    assert not warns("maps", process.pid)

    record("--pid", process.pid).stop()
    assert not warns("ps", "--since", began, "--until", "now")


def test_a_removed_log_directory_ends_the_recording(record, spawn):
    recording = record("-F", 0, "--pid", spawn("sleep", 600).pid)

    def remove():
        shutil.rmtree(recording.log.directory, ignore_errors=True)
        return not recording.log.directory.exists()

    wait_until(remove, "the directory to go")
    recording.wait(1)
    assert "was removed" in recording.stderr


def test_shifted_clocks_are_refused_for_mmapd_and_fine_for_its_target(record):
    shifted = "unshare", "--time", "--monotonic=86400", "--boottime=86400"
    refused = record("--", "true", wrapper=shifted, ready=False)
    refused.wait(125)
    assert "time namespace" in refused.stderr

    began = now()
    log = record("--", *shifted, "--fork", "true").wait()
    assert began < parse_time(log.events("exec")[-1]["time"]) < now() and not log.gaps()
