"""Since Linux 7.0 a tracepoint's program can be preempted, and the kernel then skips it."""

import os
import re
from pathlib import Path

from harness import Oracle, ask, wait_until, workload

PREEMPTION = Path("/sys/kernel/debug/sched/preempt")


def skips_of(recording):
    """By program, as the kernel counts them."""
    broker = recording.pids[1]
    return [int(count) for file in Path(f"/proc/{broker}/fdinfo").iterdir()
            for count in re.findall(r"recursion_misses:\s*(\d+)", file.read_text())]


def test_what_a_preempted_program_misses_is_recorded_once(record, spawn):
    """A real-time process takes the CPU from an outsider, wherever that is."""
    os.sched_setaffinity(0, {0})
    urgent = spawn("taskset", "-c", 1, "chrt", "--fifo", 1, workload("crowd"))
    ask(urgent)
    recording = record("-F", 0, "--pid", urgent.pid)
    spawn("taskset", "-c", 1, workload("storm"), 10**9)
    oracle, rounds = Oracle(), []

    def has_met_skips():
        for _ in range(20):
            rounds.append(ask(urgent, "pairs 3"))
            ask(urgent, "mappings 1")
        oracle.look(urgent.pid)
        return sum(skips_of(recording)) >= 25

    PREEMPTION.write_text("full")
    try:
        wait_until(has_met_skips, "skipped runs")
    finally:
        PREEMPTION.write_text("lazy")
    log = recording.stop()

    assert not log.gaps()
    oracle.check_exact(log, most=4)
    assert len(log.events("unmap")) == 3 * len(rounds)
