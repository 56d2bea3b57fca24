"""Whom --pid and a COMMAND record, and whether each gets its true share of the samples."""

import pytest

from harness import Oracle, ask, wait_until

# Prints the pids of a child and a grandchild, and then that of a new child for each line of input.
FAMILY = """
sleep 600 & echo $!
sh -c 'sleep 600 & echo $!; wait' &
while read _; do sleep 600 & echo $!; done
"""

# Starts so many children of so many milliseconds, and prints the kernel's count of all CPU time.
FORKER = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
static double seconds(int whose) {
    struct rusage used;
    getrusage(whose, &used);
    return used.ru_utime.tv_sec + used.ru_stime.tv_sec +
           (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}
int main(int argc, char **argv) {
    for (int i = 0; i < atoi(argv[1]); i++) {
        if (fork() == 0) {
            while (clock() < atoi(argv[2]) * 1000)
                for (volatile int spin = 0; spin < 20000; spin++) {}
            _exit(0);
        }
        wait(NULL);
    }
    printf("%f\\n", seconds(RUSAGE_SELF) + seconds(RUSAGE_CHILDREN));
}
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


@pytest.mark.parametrize("unmaps", ["trace", "poll"])
@pytest.mark.parametrize("children, milliseconds", [(400, 4), (1, 1600)], ids=["short", "steady"])
def test_a_profile_has_the_time_that_the_kernel_counted(record, compile_c, unmaps, children,
                                                        milliseconds):
    # The period is longer than a short child's life.
    recording = record("-F", 199, f"--unmaps={unmaps}", "--", compile_c(FORKER), children,
                       milliseconds)
    counted = float(recording.process.stdout.readline())
    log = recording.wait()
    sampled = sum(sample["weight"] for sample in log.events("sample")) / 1e9
    # On a loaded machine each sample is a matter of chance, and there are about 320.
    assert sampled == pytest.approx(counted, rel=0.2)
    assert {row["comm"] for row in log.json("ps")} == {"program"}
