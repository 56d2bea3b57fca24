"""More than the rings hold, and more processes than usual."""

import time

import pytest

from harness import SANITIZED, Oracle, ask, now, parse_time, wait_until, workload

CROWD = workload("crowd")
SECOND = 10**9
MEMORY_LIMIT_KIB = 64 * 1024


def overflow(recording, process, pid):
    """Returns a look from inside the gap, and the time by which all must be well again."""
    with recording.frozen():
        for _ in range(8):
            ask(process)
        inside = Oracle().stop_and_look(pid)
        ask(process)
    return inside, now() + 2 * SECOND


@pytest.mark.parametrize("attach", ["task", "cpu"])
@pytest.mark.parametrize("in_time", [
    pytest.param(False, marks=[pytest.mark.guest, pytest.mark.threaded], id="at all"),
    pytest.param(True, marks=[pytest.mark.slow, pytest.mark.alone], id="within two seconds")])
def test_overflow_is_counted_and_healed(observe, attach, in_time):
    recording, process, pid = observe((workload("mix"), 20, 4, 1000), f"--attach={attach}",
                                      "--buffer-size=256K", attached=True)
    before = Oracle().stop_and_look(pid)
    recording.log.wait_past()
    inside, deadline = overflow(recording, process, pid)
    recording.log.wait_past(deadline)
    oracle = Oracle()
    family = oracle.family(pid)
    wait_until(lambda: {*family} <= {row["pid"] for row in recording.log.json("ps")},
               "the children of the gap to be found")
    after = [oracle.wait_certain(recording.log, member) for member in family]
    log = recording.stop()

    before.check_honest(log)
    assert not inside.is_certain(log)
    assert "gap" in log.run("maps", pid, "--at", inside.time).stderr
    for look in after:
        if in_time:
            look.moment = deadline  # Nothing has changed since the overflow.
        look.check_exact(log)
    lost = sum(gap["lost"] for gap in log.gaps() if gap["cause"] == "overflow")
    assert 1000 < lost <= log.status()["lost"]


@pytest.mark.parametrize("attach", ["task", "cpu"])
def test_overflow_is_healed_while_the_workload_goes_on(observe, attach):
    recording, process, pid = observe((workload("mix"), 21, 4, 100), f"--attach={attach}",
                                      attached=True)
    with recording.frozen():
        for _ in range(1200):
            ask(process)
    deadline = now() + 2 * SECOND
    healing, healed = Oracle(), Oracle()
    while now() < deadline:
        healing.follow(process, pid, steps=1)
        time.sleep(0.02)
    healed.follow(process, pid, steps=3)
    log = recording.stop()
    assert any(gap["cause"] == "overflow" and parse_time(gap["until"]) < deadline
               for gap in log.gaps())
    for look in healing.sample(3):
        look.check_honest(log)
    healed.check_exact(log, most=2)


@pytest.mark.threaded
def test_samples_are_shed_before_mappings(record, spawn):
    process = spawn(CROWD)
    ask(process)
    recording = record("-F", 4000, "--stack-size=32K", "--attach=task", "--pid", process.pid)
    oracle = Oracle()
    with recording.frozen():
        for _ in range(4):
            ask(process, "spin 150")
            ask(process, "mappings 20")
            ask(process, "pairs 20")
            oracle.look(process.pid)
    log = recording.stop()
    oracle.check_exact(log)
    assert sum(gap["lost"] for gap in log.gaps()) > 0
    assert len(log.events("unmap")) == 80


def check_memory(recording):
    assert SANITIZED or recording.count("status", "VmHWM") < MEMORY_LIMIT_KIB


@pytest.mark.parametrize("forks", [2000, pytest.param(50000, marks=pytest.mark.slow)])
def test_fork_storm(record, pid_namespace, forks):
    recording = record("--all", "--budget=100", place=pid_namespace)
    storm, bystander = pid_namespace.spawn(CROWD), pid_namespace.spawn(CROWD)
    pid = int(ask(storm))
    print(f"forks {forks}", file=storm.stdin, flush=True)
    oracle = Oracle(pid_namespace)
    oracle.look(int(ask(bystander, "mappings 50")))
    storm.stdout.readline()
    recording.log.wait_past()
    check_memory(recording)
    log = recording.stop()

    oracle.check_exact(log)
    children = [row for row in log.json("ps") if row["ppid"] == pid]
    assert len(children) == forks and all(row["exited"] for row in children)
    assert sum("marker" in (event["path"] or "") for event in log.events("map")) == forks


def test_five_thousand_processes(record, pid_namespace):
    crowd = pid_namespace.spawn(CROWD)
    pid = int(ask(crowd, "processes 5000"))
    recording = record("--all", "--budget=100", place=pid_namespace)
    ask(crowd, "mappings 10")
    oracle = Oracle(pid_namespace)
    for member in oracle.family(pid)[::2500]:
        oracle.look(member)
    check_memory(recording)
    log = recording.stop()
    oracle.check_exact(log)
    assert sum(row["ppid"] == pid for row in log.json("ps")) == 5000
