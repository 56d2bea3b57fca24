"""Whom --pid and a COMMAND record."""

import pytest

from harness import Oracle, ask, wait_until

# Prints the pids of a child and a grandchild, and then that of a new child for each line of input.
FAMILY = """
sleep 600 & echo $!
sh -c 'sleep 600 & echo $!; wait' &
while read _; do sleep 600 & echo $!; done
"""

ways = pytest.mark.parametrize("options", [(), ("--attach=cpu",), ("--unmaps=poll",),
                                           ("--attach=cpu", "--unmaps=poll")], ids=" ".join)


@pytest.fixture
def family(spawn):
    root = spawn("sh", "-c", FAMILY)
    assert int(root.stdout.readline()) != int(root.stdout.readline())
    return root


def recorded(log):
    return {row["pid"] for row in log.json("ps")}


@ways
def test_pid_takes_running_and_later_descendants(record, family, spawn, options):
    spawn("sleep", 600)
    running = {family.pid, *Oracle().family(family.pid)}
    recording = record(*options, "--pid", family.pid)
    later = int(ask(family))
    wait_until(lambda: later in recorded(recording.log), "the new child")
    log = recording.stop()

    assert len(running) == 4 and recorded(log) == running | {later}
    for pid in running:
        assert any(row["path"] == "[stack]" for row in log.json("maps", pid))


@ways
def test_no_children_takes_no_other_process(record, family, options):
    recording = record(*options, "--no-children", "--pid", family.pid)
    ask(family)
    recording.log.wait_past()
    assert recorded(recording.stop()) == {family.pid}


def test_no_children_of_a_command(record):
    log = record("--no-children", "--", "sh", "-c", "ls; ls; true").wait()
    assert [row["comm"] for row in log.json("ps")] == ["sh"] and not log.gaps()


def test_mmapd_leaves_itself_out(record):
    wrapper = "sh", "-c", '"$@" --pid $$; true', "sh"
    log = record("--duration", "200ms", wrapper=wrapper).wait()
    assert [row["comm"] for row in log.json("ps")] == ["sh"]
