"""A profile's total, against the CPU time that the kernel counted."""

import pytest

from harness import status_of, wait_until, workload
from stacks import Stacks

BURNER = workload("burner")

# Each is run by bash, whose `times` then tells the kernel's count.
WORKS = {
    "steady": (BURNER, "user", 1, 1500),
    "in the kernel": (BURNER, "kernel", 1, 1500),
    "forking server": (BURNER, "user", 400, 4),
    "build": ("sh", "-c", 'for i in $(seq 12); do gcc -O2 -c -o /dev/null -xc "$0"; done',
              "SOURCE"),
}


@pytest.fixture
def measure(record, here, nobody, unprivileged_perf):
    """Returns the log, and the seconds that the kernel counted."""
    def run(work, *options, privileged):
        place = here if privileged else nobody
        argv = WORKS[work]
        if work == "build":
            (nobody.home / "source.c").write_text("#include <stdio.h>\n" + "".join(
                f"int f{n}(int x) {{ while (x % {n + 2}) x += printf(\"%d\", x); return x; }}\n"
                for n in range(60)))
            argv = *argv[:-1], nobody.home / "source.c"
        recording = record(*options, "--", "bash", "-c", '"$@"; times', "bash", *argv, place=place)
        spans = (span[:-1].split("m") for span in recording.process.stdout.read().split())
        return recording.wait(), sum(60 * int(minutes) + float(rest) for minutes, rest in spans)

    return run


def seconds(log):
    return sum(sample["weight"] for sample in log.events("sample")) / 1e9


# The period, of 5 ms, is longer than a short child's life.
@pytest.mark.parametrize("work", WORKS)
def test_without_privilege_the_rest_is_unsampled(measure, work):
    log, counted = measure(work, "-F", 199, privileged=False)
    assert seconds(log) == pytest.approx(counted, rel=0.05)

    stacks = Stacks.of(log)
    if work == "steady":
        assert stacks.share(r"\[unsampled\]$") < 0.2
    if work == "in the kernel":
        assert stacks.share(r"\[unsampled\]$") > 0.5
    if work == "forking server":
        assert stacks.share(r";\[exited children\];\[unsampled\]$") > 0.3
        assert all(row["certain"] for row in log.json("top"))


def test_a_profile_of_exited_children_alone_is_uncertain(measure):
    log, _ = measure("build", "-F", 199, privileged=False)
    assert not any(row["certain"] for row in log.json("top", "--comm", "cc1"))


def test_a_living_process_keeps_its_own_unsampled_time(record, nobody, unprivileged_perf):
    busy, idle = nobody.spawn(BURNER, "kernel", 0, 600000), nobody.spawn("sleep", 600)
    wait_until(lambda: all(status_of(each.pid)["Name"] in ("burner", "sleep")
                           for each in (busy, idle)),
               "both to start")
    recording = record("--pid", f"{idle.pid},{busy.pid}", place=nobody)
    wait_until(lambda: Stacks.of(recording.log).having("unsampled").total() > 50, "unsampled time")
    assert Stacks.of(recording.stop()).having("unsampled").share("^burner;") == 1


# A sample on each CPU is a matter of chance, and at this rate there are some 3,000.
@pytest.mark.parametrize("work", ["steady", "forking server", "build"])
def test_with_privilege_all_of_it_is_sampled(measure, work):
    log, counted = measure(work, "-F", 1999, privileged=True)
    assert seconds(log) == pytest.approx(counted, rel=0.05)
    assert not Stacks.of(log).having("unsampled")


@pytest.mark.parametrize("unmaps", ["trace", "poll"])
def test_with_privilege_children_shorter_than_a_period_have_their_share(measure, unmaps):
    log, counted = measure("forking server", "-F", 199, f"--unmaps={unmaps}", privileged=True)
    assert seconds(log) == pytest.approx(counted, rel=0.2)  # There are only about 320 samples.
    assert {row["comm"] for row in log.json("ps")} == {"bash", "burner"}
