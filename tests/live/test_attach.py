"""Joining processes in mid-life."""

import contextlib
import mmap
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import MMAPD, Oracle, ask, parse_time, wait_until, workload
from harness.oracle import parse_maps

CROWD, SCENES = workload("crowd"), workload("scenes")

both_attachments = pytest.mark.parametrize("attach", ["task", "cpu"])


@pytest.mark.guest
def test_parent_and_child_keep_their_own_mappings(record, spawn):
    parent = spawn(SCENES, "fork")
    child = int(parent.stdout.readline().split()[0])
    ask(parent)
    recording = record("-F", 0, "--pid", f"{parent.pid},{child}")
    oracle = Oracle()
    assert oracle.look(parent.pid).maps != oracle.look(child).maps
    log = recording.stop()
    oracle.check_exact(log)
    assert {row["pid"]: row["ppid"] for row in log.json("ps")} == {
        parent.pid: os.getpid(), child: parent.pid}
    assert {event["synthesized"] for event in log.events("map")} == {True}


def test_snapshot_is_byte_for_byte(record, spawn):
    process = spawn(workload("mix"), 1, 3, 3000)
    ask(process)
    recording = record("-F", 0, "--pid", process.pid)
    look = Oracle().peek(process.pid)
    assert recording.stop().run("maps", process.pid, text=False).stdout == look.maps


@pytest.mark.guest
@both_attachments
def test_main_thread_had_already_ended(record, spawn, attach):
    process = spawn(SCENES, "leader-exits")
    process.stdout.readline()
    recording = record("-F", 0, f"--attach={attach}", "--pid", process.pid)
    oracle = Oracle()
    oracle.look(process.pid)
    ask(process)
    last = oracle.look(process.pid)
    process.stdin.close()
    log = recording.wait()
    oracle.check_exact(log)
    assert parse_time(log.json("ps")[0]["exited"]) > last.moment


@pytest.mark.parametrize("attach, descriptors", [
    ("auto", 64 + 32 * os.cpu_count()), ("task", None), ("cpu", None)])
def test_every_thread_is_covered_once(record, spawn, attach, descriptors):
    threads = 300 if descriptors or attach == "cpu" else 120
    process = spawn(CROWD)
    ask(process, f"threads {threads}")
    tasks = Path(f"/proc/{process.pid}/task")
    wait_until(lambda: len([*tasks.iterdir()]) > 30, "threads to start")
    recording = record("-F", 0, f"--attach={attach}", "--pid", process.pid,
                       wrapper=["prlimit", f"--nofile={descriptors}"] if descriptors else [])
    ask(process, "mark")
    workers = {int(task.name) for task in tasks.iterdir()} - {process.pid}
    assert len(workers) == threads
    look = Oracle().wait_certain(recording.log, process.pid)
    log = recording.stop()
    look.check_exact(log)
    marks = [event for event in log.events("map") if "marker" in (event["path"] or "")]
    assert Counter(event["tid"] for event in marks) == dict.fromkeys(workers, 1)


def count_events(recording):
    def is_event(link):
        with contextlib.suppress(FileNotFoundError):
            return "perf_event" in os.readlink(link)
        return False

    return sum(map(is_event, Path(f"/proc/{recording.pid}/fd").iterdir()))


@pytest.mark.parametrize("microseconds", [20, 3000])
def test_threads_that_outrun_the_attach_leave_doubt_until_caught(record, spawn, microseconds):
    """Threads of the first kind end before they can be attached to; of the second, soon after."""
    process = spawn("nice", "-n", -20, CROWD)
    ask(process)
    recording = record("-F", 0, "--attach=task", "--pid", process.pid)
    for_one_thread = count_events(recording)
    recording.stop()

    ask(process, f"relay {microseconds}")
    recording = record("-F", 0, "--attach=task", "--pid", process.pid)
    for _ in range(3):
        recording.log.wait_past()
        assert count_events(recording) <= 12 * for_one_thread
    ask(process, "halt")
    oracle = Oracle()
    oracle.wait_certain(recording.log, process.pid)
    assert count_events(recording) <= 3 * for_one_thread

    [runner] = {int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir()} - {
        process.pid}
    ask(process, "mark")
    look = oracle.peek(process.pid)
    log = recording.stop()
    look.check_exact(log)
    assert [(event["tid"], event["synthesized"]) for event in log.events("map")
            if "marker" in (event["path"] or "")] == [(runner, False)]


def test_children_of_threads_that_outran_the_attach_are_found(record, spawn):
    process = spawn("nice", "-n", -20, CROWD)
    ask(process, "relay 20")
    recording = record("-F", 0, "--attach=task", "--pid", process.pid)
    ask(process, "bear 4")
    ask(process, "halt")
    oracle = Oracle()
    oracle.wait_certain(recording.log, process.pid)
    children = set(oracle.family(process.pid)[1:])
    assert len(children) == 4
    wait_until(lambda: children < {row["pid"] for row in recording.log.json("ps")}, "the children")

    for child in children:
        before = oracle.wait_certain(recording.log, child)
        os.kill(child, signal.SIGCONT)
        wait_until(lambda: oracle.peek(child).maps != before.maps, "the child to unmap")
        oracle.look(child)
    oracle.check_exact(recording.stop())


def test_doubt_ends_although_threads_keep_coming(record, spawn):
    process = spawn(CROWD)
    ask(process, "requests 200")
    recording = record("-F", 0, "--attach=task", "--pid", process.pid)

    def is_certain():
        look = Oracle().stop_and_look(process.pid)
        recording.log.wait_past(look.moment)
        return look.check_honest(recording.log)

    wait_until(is_certain, "the doubt to end")


@pytest.mark.guest
@both_attachments
def test_changes_during_the_snapshot_mislead_no_answer(record, spawn, attach):
    process = spawn(workload("mix"), 12, 3, 100)
    recording = record("-F", 0, f"--attach={attach}", "--pid", process.pid, ready=False)
    while not recording.is_ready():
        ask(process)
        time.sleep(0.001)
    oracle = Oracle()
    oracle.follow(process, process.pid, steps=4)
    last = oracle.wait_certain(recording.log, process.pid)
    log = recording.stop()
    for look in oracle.sample(4):
        look.check_honest(log)
    last.check_exact(log)


@both_attachments
def test_nothing_is_lost_or_doubled_during_the_snapshot(record, spawn, attach):
    """Each round adds two pages for good, so each page must be mapped by exactly one event."""
    def pages(ranges):
        return Counter(page for start, end in ranges for page in range(start, end, mmap.PAGESIZE))

    process = spawn(CROWD)
    ask(process)
    before = pages(line[:2] for line in parse_maps(Oracle().peek(process.pid).maps))
    recording = record("-F", 0, f"--attach={attach}", "--pid", process.pid, ready=False)
    rounds = 0
    while rounds < 10000 and not (recording.is_ready() and rounds):
        ask(process, "mappings 2")
        rounds += 1
    recording.wait_ready()
    look = Oracle().wait_certain(recording.log, process.pid)
    log = recording.stop()

    added = pages(line[:2] for line in parse_maps(look.maps)) - before
    logged = pages((int(event["start"], 16), int(event["end"], 16)) for event in log.events("map"))
    assert len(added) == 2 * rounds
    assert {logged[page] for page in added} == {1}
    assert not log.events("unmap")


ODD_NAMES = [b"two  spaces ", b"new\nline", b"not-utf8-\xff\xfe", b"really (deleted)",
             b"back\\slash", b"no\\012line", b"both\n\\012", "ünï€ode".encode()]


@pytest.mark.parametrize("attached", [False, True], ids=["live", "synthesized"])
def test_odd_paths_are_kept_whole(observe, spawn, record, tmp_path, attached):
    paths = [bytes(tmp_path) + b"/" + name for name in ODD_NAMES]
    for path in paths:
        Path(os.fsdecode(path)).write_text("content")
    if attached:
        process = spawn(SCENES, "files", *paths)
        process.stdout.readline()
        recording, pid = record("-F", 0, "--pid", process.pid), process.pid
    else:
        recording, process, pid = observe((SCENES, "files", *paths))
        process.stdout.readline()
    look = Oracle().peek(pid)
    log = recording.finish()
    look.check_exact(log)
    logged = {bytes.fromhex(event["path_bytes"]) if "path_bytes" in event
              else (event["path"] or "").encode() for event in log.events("map")}
    assert set(paths) <= logged


def test_huge_maps_file_is_not_read_over_and_over(record, spawn):
    process = spawn(CROWD)
    ask(process, "mappings 60000")
    recording = record("-F", 0, "--pid", process.pid)
    for _ in range(3):
        ask(process, "pairs 10")
        recording.log.wait_past()
    look = Oracle().peek(process.pid)
    assert look.maps.count(b"\n") > 60000
    # Besides, it reads the symbols of the program and its libraries.
    assert recording.count("io", "rchar") < 3 * len(look.maps) + (16 << 20)
    assert not look.difference(recording.stop())


def test_rings_shrink_to_the_locked_memory_allowance(record, loner):
    process = loner.spawn(CROWD)
    ask(process)
    recording = record("--pid", process.pid, place=loner, wrapper=["prlimit", "--memlock=0"])
    ask(process, "mappings 5")
    log = recording.stop()
    assert sum(not event["synthesized"] for event in log.events("map")) == 5


def test_no_locked_memory_at_all_names_the_limit(loner):
    process = loner.spawn("prlimit", "--memlock=0", CROWD)
    ask(process, "rings 4096")
    said = loner.run("prlimit", "--memlock=0", MMAPD, "--pid", process.pid, status=1).stderr
    assert re.search("MEMLOCK|ulimit -l|perf_event_mlock_kb", said), said
