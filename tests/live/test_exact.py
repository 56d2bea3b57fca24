"""`mmapctl maps --at` equals /proc/PID/maps at every moment tried, and is certain of it."""

import platform
import signal
import sys

import pytest

from harness import SOURCE, Oracle, ask, inner_pid, wait_until, workload

both_attachments = pytest.mark.parametrize("attach", ["task", "cpu"])
NO_BUDGET = "--budget=0"  # On a slow machine the default would turn tracing into polling.


def mix(seed, threads=4, operations=500):
    return workload("mix"), seed, threads, operations


def check_mix(recording, process, pid, oracle=None, most=12):
    oracle = oracle or Oracle()
    oracle.follow(process, pid, steps=12)
    # Copies that were made while the other threads were changing the original.
    children = [oracle.peek(child) for child in oracle.family(pid)[1:]]
    assert children
    log = recording.finish()
    oracle.check_exact(log, most)
    for look in children:
        look.check_exact(log)
    return log


@pytest.mark.guest
@pytest.mark.threaded
@both_attachments
@pytest.mark.parametrize("attached", [False, True], ids=["command", "pid"])
def test_random_mix(observe, attach, attached):
    log = check_mix(*observe(mix(1 + attached), f"--attach={attach}", attached=attached))
    assert {"munmap", "mremap", "brk", "shmdt"} <= {event["call"] for event in log.events("unmap")}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs gcc -m32")
def test_random_mix_in_32_bits(observe, compile_c):
    program = compile_c(SOURCE / "tests/workloads/mix.c", "-m32", "-pthread",
                        "-idirafter", "/usr/include/x86_64-linux-gnu")
    log = check_mix(*observe((program, *mix(3)[1:])))
    assert {"munmap", "mremap", "brk", "shmdt"} <= {event["call"] for event in log.events("unmap")}
    assert not log.gaps()


@pytest.mark.slow
@pytest.mark.parametrize("attach", ["task", pytest.param("cpu", marks=pytest.mark.alone)])
@pytest.mark.parametrize("seed", range(10, 20))
def test_random_mix_at_length(observe, attach, seed):
    check_mix(*observe(mix(seed, threads=2 + seed % 7, operations=8000), f"--attach={attach}"),
              most=100)


@pytest.mark.guest
@both_attachments
@pytest.mark.parametrize("pairs", [
    10000, pytest.param(300000, marks=[pytest.mark.slow, pytest.mark.alone])])
def test_storm(observe, attach, pairs):
    recording, process, pid = observe((workload("storm"), pairs, 6, 1), f"--attach={attach}")
    process.stdout.readline()
    oracle = Oracle()
    oracle.follow(process, pid, steps=1)
    log = recording.finish()
    oracle.check_exact(log, most=8 if pairs == 10000 else 40)
    assert not log.gaps()


PROGRAMS = {
    "cpython": (sys.executable, workload("churn.py")),
    "node": ("node", "--expose-gc", workload("churn.js")),
    "jvm": ("java", "-Xms8m", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
            workload("Churn.java")),
    "gcc": ("sh", "-c", 'while read -r _; do gcc -D_GNU_SOURCE -O1 -pipe -c -o /dev/null "$0"; '
            "echo; done", SOURCE / "tests/workloads/storm.c"),
}


@both_attachments
@pytest.mark.parametrize("program", PROGRAMS)
def test_real_program(observe, program, attach):
    recording, process, pid = observe(PROGRAMS[program], f"--attach={attach}")
    oracle = Oracle()
    oracle.follow(process, pid, steps=4, pause=0.03, children=True)
    oracle.check_exact(recording.finish(), most=15)


@pytest.mark.guest
def test_across_rotations_and_without_the_older_segments(observe):
    recording, process, pid = observe(mix(3))
    log, oracle = recording.log, Oracle()
    for segments in 2, 3, 4:
        oracle.follow(process, pid, steps=2)
        recording.signal(signal.SIGUSR1)
        oracle.follow(process, pid, steps=1)
        wait_until(lambda: log.status()["segments"] >= segments, "a rotation")
    latest = Oracle()
    latest.follow(process, pid, steps=2)
    recording.finish()
    oracle.check_exact(log, most=12)

    for segment in log.segments()[:-1]:
        segment.unlink()
    latest.check_exact(log, most=4)


def test_rotation_by_size(observe):
    log = check_mix(*observe(mix(4, operations=2000), "--rotate-size=64K"), most=6)
    assert log.status()["segments"] > 1


@pytest.mark.guest
def test_all_in_a_pid_namespace(record, pid_namespace, spawn):
    outsider = spawn(workload("crowd"))
    early = pid_namespace.spawn(*mix(5))
    ask(early)
    recording = record("-F", 0, NO_BUDGET, "--all", place=pid_namespace)
    ask(outsider, "forks 20")
    late = pid_namespace.spawn(*mix(6))
    oracle = Oracle(pid_namespace)
    oracle.follow(late, inner_pid(late.pid), steps=4)
    log = check_mix(recording, early, inner_pid(early.pid), oracle)

    names = {row["comm"] for row in log.json("ps")}
    assert {"cat", "mix"} <= names and "crowd" not in names
    assert not any("marker" in (event["path"] or "") for event in log.events("map"))


@pytest.mark.guest
def test_cgroup_with_its_subtree_and_newcomers(record, cgroup, spawn):
    outsider, newcomer = spawn(workload("crowd")), spawn(workload("crowd"))
    inside = cgroup.spawn(*mix(7))
    ask(inside)
    recording = record("-F", 0, NO_BUDGET, "--cgroup", cgroup.directory)
    ask(outsider, "pairs 10")
    ask(newcomer, "mappings 10")

    (cgroup.directory / "below").mkdir()
    (cgroup.directory / "below/cgroup.procs").write_text(str(newcomer.pid))
    ask(newcomer, "mappings 10")
    wait_until(lambda: newcomer.pid in {row["pid"] for row in recording.log.json("ps")},
               "the newcomer to be found")
    Oracle().wait_certain(recording.log, newcomer.pid)

    log = check_mix(recording, inside, inside.pid, most=6)
    assert outsider.pid not in {row["pid"] for row in log.json("ps")}


@pytest.mark.parametrize("attached", [False, True], ids=["command", "pid"])
def test_no_data_keeps_exactly_the_executable_mappings(observe, attached):
    recording, process, pid = observe(mix(8), "--no-data", attached=attached)
    oracle = Oracle()
    oracle.follow(process, pid, steps=6)
    log = recording.finish()
    assert {event["perms"][2] for event in log.events("map")} == {"x"}
    for look in oracle.sample(8):
        lines = look.maps.splitlines(keepends=True)
        look.maps = b"".join(line for line in lines if b"x" in line.split()[1])
        look.check_exact(log)


@pytest.mark.guest
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_restart_continues_through_a_gap(record, spawn, ending):
    process = spawn(*mix(9))
    before, between, after = Oracle(), Oracle(), Oracle()
    first = record("-F", 0, "--pid", process.pid)
    before.follow(process, process.pid, steps=3)
    first.log.wait_past()
    getattr(first, ending)()
    ask(process)
    between.stop_and_look(process.pid)
    ask(process)
    second = record("-F", 0, "--pid", process.pid)
    after.follow(process, process.pid, steps=3)
    log = second.stop()

    before.check_exact(log, most=4)
    assert not between.looks[0].is_certain(log)
    after.check_exact(log, most=4)
    assert "restart" in {gap["cause"] for gap in log.gaps()}
    assert [row["pid"] for row in log.json("ps")].count(process.pid) == 1


def check_polling(recording, process, pid, place):
    log, oracle = recording.log, Oracle(place)
    for _ in range(2):
        oracle.follow(process, pid, steps=3)
        oracle.wait_right(log, pid)
    recording.finish()
    for look in oracle.sample(8):
        look.check_honest(log)
    assert "poll" in recording.stderr
    assert any(not event["certain"] for event in log.events("unmap"))


@both_attachments
def test_polling_catches_up_and_admits_its_doubt(observe, here, attach):
    check_polling(*observe(mix(10), "--unmaps=poll", f"--attach={attach}", attached=True), here)


def test_without_privilege_removals_are_polled(observe, nobody, unprivileged_perf):
    check_polling(*observe(mix(11), attached=True, place=nobody), nobody)
