"""Before Linux 6.14, mmapd hooks the semaphore's functions where it can, and not the tracepoint."""

from pathlib import Path

from harness import MMAPD, Oracle, ask, run, wait_until, workload

FUNCTION_TRACER = Path("/proc/sys/kernel/ftrace_enabled")
PREEMPTION = Path("/sys/kernel/debug/sched/preempt")


def unmaps_line():
    return next(line for line in run(MMAPD, "--check", cwd="/tmp").stdout.splitlines()
                if line.split()[1] == "unmaps")


def test_check_tells_where_the_slow_tracepoint_is_used():
    assert "release a semaphore" in unmaps_line()
    FUNCTION_TRACER.write_text("0")
    try:
        assert unmaps_line().startswith("limited") and "global lock" in unmaps_line()
    finally:
        FUNCTION_TRACER.write_text("1")


def test_a_skipped_run_is_a_gap_and_the_tracepoint_takes_over(observe):
    """A program that is preempted makes the kernel skip its next run on that CPU."""
    recording, process, pid = observe((workload("mix"), 1, 6, 1000), attached=True)
    during, after = Oracle(), Oracle()

    def losses():
        return [gap for gap in recording.log.gaps() if gap["lost"] and gap["cause"] == "untraced"]

    PREEMPTION.write_text("full")
    try:
        wait_until(lambda: during.follow(process, pid, steps=2) or losses(), "a skipped run")
        after.wait_certain(recording.log, pid)
        skips = len(losses())
        for _ in range(20):
            ask(process)
        after.follow(process, pid, steps=3)
    finally:
        PREEMPTION.write_text("voluntary")
    log = recording.stop()
    for look in during.sample(4):
        look.check_honest(log)
    after.check_exact(log, most=4)
    assert len(losses()) == skips
