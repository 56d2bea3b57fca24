"""Who is recorded, and in which cgroup: the kernel says so at each fork and each move."""

import contextlib
import os
import signal

import pytest

from harness import Oracle, ask, wait_until, workload

LINEAGE = workload("lineage")
pytestmark = pytest.mark.guest


def send_usr1(place, pid):
    directory = os.open(place.proc / str(pid), os.O_DIRECTORY)
    signal.pidfd_send_signal(directory, signal.SIGUSR1)
    os.close(directory)


def wait_mapped(place, pid, name):
    wait_until(lambda: f"memfd:{name}" in (place.proc / f"{pid}/maps").read_text(), "the mapping")


def markers(log, name):
    return [event for event in log.events("map") if f"memfd:{name} " in (event["path"] or "")]


@contextlib.contextmanager
def in_a_gap(recording, *processes):
    """What these processes do meanwhile finds their ring full."""
    with recording.frozen():
        for process in processes:
            ask(process, "flood")
        yield
    recording.log.wait_past()
    assert "overflow" in {gap["cause"] for gap in recording.log.gaps()}


@pytest.mark.parametrize("attach", ["task", pytest.param("cpu", marks=pytest.mark.alone)])
def test_a_daemon_that_was_started_in_a_gap_is_recorded(observe, pid_namespace, attach):
    recording, process, pid = observe([LINEAGE], f"--attach={attach}", "--buffer-size=64K",
                                      attached=True, place=pid_namespace)
    with in_a_gap(recording, process):
        daemon = int(ask(process, "daemon orphan"))
    Oracle(pid_namespace).wait_certain(recording.log, daemon)
    send_usr1(pid_namespace, daemon)
    wait_mapped(pid_namespace, daemon, "orphan")
    look = Oracle(pid_namespace).look(daemon)
    log = recording.stop()

    look.check_exact(log)
    assert [(event["pid"], event["call"]) for event in markers(log, "orphan")] == [(daemon, "mmap")]
    parents = {row["pid"]: row["ppid"] for row in log.json("ps")}
    assert parents[parents[daemon]] == pid


@pytest.mark.alone  # Other tests' records would overflow its small per-CPU rings.
@pytest.mark.parametrize("heir", ["outsider", "descendant"])
def test_a_gap_does_not_hide_that_a_pid_has_a_new_holder(observe, pid_namespace, heir):
    recording, process, _ = observe([LINEAGE], "--attach=cpu", "--buffer-size=64K",
                                    attached=True, place=pid_namespace)
    starter = process if heir == "descendant" else pid_namespace.spawn(LINEAGE)
    ask(process, "as 500")
    recording.log.wait_past()
    with in_a_gap(recording, process, starter):
        ask(process, "end 500")
        ask(starter, "as 500")
        # Its ring is another one, if there is another, so this mapping is not lost.
        with open(f"/proc/{starter.pid}/task/{starter.pid}/children") as children:
            outer = max(map(int, children.read().split()))
        os.sched_setaffinity(outer, os.sched_getaffinity(0) - os.sched_getaffinity(process.pid)
                             - os.sched_getaffinity(starter.pid) or os.sched_getaffinity(0))
        send_usr1(pid_namespace, 500)
        wait_mapped(pid_namespace, 500, "500")
    if heir == "descendant":
        Oracle(pid_namespace).wait_certain(recording.log, 500)
    log = recording.stop()

    first, *later = [row for row in log.json("ps") if row["pid"] == 500]
    assert first["exited"] and len(later) == (heir == "descendant")
    assert {event["process"] for event in markers(log, "500")} == {row["process"] for row in later}


@pytest.mark.parametrize("ranges", [1, 300])
def test_dontfork_from_before_the_attach(record, spawn, ranges):
    process = spawn(LINEAGE)
    ask(process, f"dontfork {ranges}")
    recording = record("-F", 0, "--pid", process.pid)
    child = int(ask(process, "daemon child"))
    look = Oracle().look(child)
    log = recording.stop()
    look.check_exact(log)
    assert not log.gaps()
    assert len([event for event in log.events("unmap") if event["call"] == "fork"]) == ranges


@pytest.fixture
def below(cgroup):
    directory = cgroup.directory / "a b" / "c"
    directory.mkdir(parents=True)
    return directory, f"{cgroup.path}/a b/c"


def cgroups_of(log, pid):
    return [event["cgroup"] for event in log.events("cgroup", "--pid", pid)]


@pytest.mark.parametrize("target", ["command", "all"])
def test_a_short_process_has_its_cgroup_from_birth(record, observe, pid_namespace, below, target):
    directory, path = below
    if target == "command":
        recording, process, _ = observe([LINEAGE], place=pid_namespace)
    else:
        recording = record("-F", 0, "--budget=0", "--all", place=pid_namespace)
        process = pid_namespace.spawn(LINEAGE)
    jobs = {int(ask(process, f"in {directory}")) for _ in range(50)}
    mover = int(ask(process, f"move {directory}"))
    log = recording.finish()

    assert {row["pid"] for row in log.json("ps", "--cgroup", path)} == jobs | {mover}
    [before], [after] = markers(log, "before"), markers(log, "after")
    move = log.events("cgroup", "--pid", mover)[-1]
    assert move["cgroup"] == path and before["monotonic"] < move["monotonic"] < after["monotonic"]


def test_paths_are_those_of_the_cgroup_namespace(record, cgroup, below):
    directory, _ = below
    (cgroup.directory / "beside").mkdir()
    inside = ("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec unshare --cgroup "$@"',
              directory.parent)
    recording = record("-F", 0, "--", LINEAGE, wrapper=inside)
    daemon = ask(recording.process, "daemon mover")
    for target in directory, cgroup.directory / "beside":
        (target / "cgroup.procs").write_text(daemon)
    log = recording.finish()
    assert "tracing unmaps" in recording.stderr
    assert cgroups_of(log, daemon)[-2:] == ["/c", "/../beside"]


def test_a_cgroup_is_entered_and_left_at_the_instant(record, cgroup, below, spawn):
    directory, path = below
    outsider, insider = spawn(LINEAGE), spawn(LINEAGE)
    (directory / "cgroup.procs").write_text(str(insider.pid))
    recording = record("-F", 0, "--budget=0", "--cgroup", directory)
    born = int(ask(outsider, f"in {directory}"))
    entered = int(ask(outsider, f"move {directory}"))
    left = int(ask(insider, f"move {cgroup.directory}"))
    log = recording.stop()

    assert {row["pid"]: row["cgroup"] for row in log.json("ps")} == dict.fromkeys(
        (insider.pid, born, entered, left), path)
    assert [event["pid"] for event in markers(log, "before")] == [left]
    assert [event["pid"] for event in markers(log, "after")] == [entered]
    assert not log.gaps()
