"""`fleet why`, against what each host's `why` says."""

import signal
import sys

import pytest

from harness import MMAPCTL, SOURCE, at, now, run, wait_until, workload
from harness.fleet import ship

DEATHS = workload("deaths")
MIB = 1 << 20
SHARED_KEYS = ("cause exit_code signal address stack stack_lines sender_pid sender_comm reason pid"
               " process comm cgroup fault_signal peak_resident_bytes memory_limit_bytes"
               " refused_bytes refused_by certain").split()


@pytest.fixture
def db(any_db):
    return any_db


@pytest.fixture
def crash(record, tmp_path):
    """Records a program that ends once in each way, into the log of that name."""
    def record_crashes(name, program, *ways):
        script = 'for way; do "$0" $way; done; true'
        return record("-F", 0, "--", "sh", "-c", script, program, *ways,
                      directory=tmp_path / f"log-{name}").wait()

    return record_crashes


def assert_same(row, local):
    assert {key: row[key] for key in SHARED_KEYS} == {key: local[key] for key in SHARED_KEYS}
    assert row["last_seen"] == local["time"]


def test_crashes_are_grouped_across_hosts_and_builds(db, crash, compile_c, tmp_path):
    rebuilt = compile_c(SOURCE / "tests/workloads/deaths.c", "-O0", "-g", "-pthread", name="next")
    old = crash("old", DEATHS, "write_to_null", "give_up", "overflow", "write_to_null", "exit_3")
    between = now()
    new = crash("new", rebuilt, "write_to_null", "overflow", "deep")
    for repeat in range(2):
        for host, log, release in ("a", old, 1), ("b", old, 1), ("c", new, 2):
            ship(log, *db.options, "--host", host, "--label", f"release={release}",
                 "--state-dir", tmp_path / f"state-{repeat}")

    rows = null, overflow, abort, deep = db.json("why")
    assert [(row["count"], row["hosts"], row["builds"]) for row in rows] \
        == [(5, 3, 2), (3, 3, 2), (2, 2, 1), (1, 1, 1)]
    for row, local in zip((null, overflow, deep, abort), (*new.json("why"), old.json("why")[1])):
        assert_same(row, local)
    assert null["first_seen"] == old.json("why")[0]["time"]
    assert (null["host_names"], null["comms"]) == (["a", "b", "c"], ["deaths", "next"])
    assert deep["build_ids"][0] in run("readelf", "-n", rebuilt).stdout

    by_label = "--label", "release=2", "--baseline-label", "release=1"
    for options in by_label, ("--baseline", f"..{at(between)}"):
        assert [(row["signature"], row["count"], row["baseline_count"], row["new"])
                for row in db.json("why", *options)] \
            == [(deep["signature"], 1, 0, True), (overflow["signature"], 1, 2, False),
                (null["signature"], 1, 4, False)]
    table = db.fleet("why", *by_label, "-n", 1)
    assert " new " in table.stdout and "write_to < write_to_null < descend" in table.stdout
    assert "1 group of the baseline did not recur" in table.stderr

    for filters, total in ((("--host", "[ab]"), 8), (("--comm", "next"), 3), (("--comm", "sh"), 0),
                           (("--pid", deep["process"]), 1), (("--until", at(between)), 8)):
        assert sum(row["count"] for row in db.json("why", *filters)) == total, filters


def test_a_repeat_does_not_move_a_crash_to_the_next_release(db, crash):
    for release, way in (1, "give_up"), (2, "write_to_null"):
        ship(crash("host", DEATHS, way), *db.options, "--label", f"release={release}")
    rows = db.json("why", "--label", "release=2", "--baseline-label", "release=1")
    assert [(row["signal"], row["new"], row["labels"]) for row in rows] \
        == [("SIGSEGV", True, ["release=2"])]


def test_a_recursion_is_one_crash_wherever_it_ends_and_stripped_ones_stay_apart(db, crash,
                                                                                compile_c):
    source = """#include <alloca.h>
        #include <stdlib.h>
        void ping(void);
        void pong(void) { ping(); }
        void ping(void) { pong(); }
        void first(void) { abort(); }
        void second(void) { abort(); }
        int main(int argc, char **argv) {
            char way = *argv[1];
            *(volatile char *)alloca(16 * (way & 15)) = 0;
            way == 'x' ? first() : way == 'y' ? second() : ping();
        }"""
    log = crash("named", compile_c(source), *"1234567890" * 2)
    assert len({tuple(row["stack"][:3]) for row in log.json("why")}) > 1
    ship(log, *db.options)
    ship(crash("stripped", compile_c(source, "-s", name="stripped"), *"xyx"), *db.options)
    assert [(row["cause"], row["count"]) for row in db.json("why")] \
        == [("stack-overflow", 20), ("signal", 2), ("signal", 1)]


def test_an_oom_kill_comes_before_routine_kills(db, record, limited, spawn):
    script = "print(flush=True); input(); kept = []\nwhile True: kept.append(bytearray(4000))"
    hog, *others = limited.spawn(sys.executable, "-c", script), spawn("cat"), spawn("cat")
    hog.stdout.readline()
    recording = record("-F", 0, *(f"--pid={each.pid}" for each in (hog, *others)))
    for other in others:
        other.terminate()
        other.wait()
    print(file=hog.stdin, flush=True)
    assert hog.wait() == -signal.SIGKILL

    log = recording.wait()
    ship(log, *db.options)
    oom, terminated = db.json("why")
    assert (oom["cause"], oom["memory_limit_bytes"], terminated["count"]) == ("oom", 200 * MIB, 2)
    assert_same(oom, log.json("why")[2])
    assert_same(terminated, log.json("why")[1])


def test_a_crash_whose_exit_comes_after_a_checkpoint_counts_once(db, record, spawn, compile_c):
    """A tracer holds the process on its way out, as the writing of a core would."""
    process = spawn(compile_c("#include <stdio.h>\n"
                              "int main(void) { puts(\"\"); fflush(0); *(int *)8 = getchar(); }"))
    process.stdout.readline()
    recording = record("-F", 0, "--pid", process.pid)
    tracer = spawn(sys.executable, "-uc", "import ctypes; SEIZE = 0x4206\n"
                   f"print(ctypes.CDLL(None).ptrace(SEIZE, {process.pid}, None, None)); input()")
    assert tracer.stdout.readline() == "0\n"
    print(file=process.stdin, flush=True)
    wait_until(lambda: recording.log.events("signal"), "the signal", 10)
    recording.signal(signal.SIGUSR1)
    wait_until(lambda: len(recording.log.segments()) > 1, "the rotation")
    tracer.kill()

    log = recording.wait()
    ship(log, *db.options)
    [row], [local] = db.json("why"), log.json("why")
    assert db.number("SELECT count() FROM endings FINAL") == 2
    assert (row["count"], row["stack"][0], row["address"], row["peak_resident_bytes"]) \
        == (1, "main", "0x8", local["peak_resident_bytes"])


def test_ends_that_a_host_could_not_see_make_it_uncertain(db, crash, record, spawn):
    ship(crash("sound", DEATHS, "give_up"), *db.options, "--host", "sound")
    process = spawn("cat")
    recording = record("--unmaps=poll", "--pid", process.pid)
    process.kill()
    ship(recording.wait(), *db.options, "--host", "polled")
    assert "how 1 more ended is unknown" in db.fleet("why").stderr
    assert [row["certain"] for row in db.json("why")] == [False]
    assert [row["certain"] for row in db.json("why", "--host", "sound")] == [True]


def test_what_ended_just_before_a_new_label_keeps_the_old_one(db, record, spawn):
    service = spawn("sh", "-c", 'while read way; do "$0" $way; done 2>/dev/null', DEATHS)
    log = record("-F", 0, "--pid", service.pid).log
    shipper = spawn(MMAPCTL, "-D", log.directory, "ship", *db.options, "--label", "release=1")
    wait_until(lambda: db.number("SELECT count() FROM hosts"), "the first round")
    print("write_to_null", file=service.stdin, flush=True)
    wait_until(lambda: log.json("why", status=None), "the crash")
    shipper.terminate()
    assert shipper.wait() == 0

    ship(log, *db.options, "--label", "release=2")
    [row] = db.json("why", "--label", "release=1")
    assert row["count"] == 1 and "write_to_null" in row["stack"]
    assert not db.fleet("why", "--label", "release=2", "--json", status=None).stdout
    labels = db.sql("SELECT DISTINCT labels FROM growth FINAL WHERE comm = 'deaths'")
    assert labels.split() == ["['release=1']"]
