"""mmapd.service as it is shipped, at Debian's perf_event_paranoid=3, under each fault in turn."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import unit
from harness import (MMAPCTL, MMAPD, Oracle, ask, at, now, parse_time, run, status_of,
                     wait_until, workload)
from unit import LOG

PARANOIA = Path("/proc/sys/kernel/perf_event_paranoid")
SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534")
DAC_READ_SEARCH, SYS_PTRACE, SYS_ADMIN, SYSLOG, PERFMON, CHECKPOINT_RESTORE = (
    1 << bit for bit in (2, 19, 21, 34, 38, 40))
ALWAYS_NEEDED = DAC_READ_SEARCH | SYS_PTRACE | SYSLOG | PERFMON | CHECKPOINT_RESTORE


@pytest.fixture(scope="module", autouse=True)
def service():
    unit.install()
    run("systemctl", "start", "mmapd")
    yield
    run("systemctl", "stop", "mmapd")
    assert unit.show("Result") == "success"
    LOG.run("verify")


@pytest.fixture
def target(spawn):
    """Another user's process, which has unmapped things already."""
    process = spawn(*AS_NOBODY, "--clear-groups", workload("crowd"))
    ask(process, "pairs 3")
    return process


def check_exact(process):
    look = Oracle().look(process.pid)
    LOG.wait_past(look.moment)
    look.check_exact(LOG)


def check_followed(process):
    """The log is sure of it, and gets its changes from events and not from /proc."""
    Oracle().wait_certain(LOG, process.pid)
    start = now()
    ask(process, "pairs 5")
    ask(process, "mappings 4")
    check_exact(process)
    unmaps = LOG.events("unmap", "--pid", process.pid, "--since", at(start))
    assert [event["call"] for event in unmaps] == 5 * ["munmap"]


def test_privilege_stays_in_the_broker():
    assert PARANOIA.read_text() == "3\n"
    recorder, broker = map(status_of, unit.pids())
    for status in recorder, broker:
        assert "0" not in status["Uid"].split()
        assert status["NoNewPrivs"] == "1"
    for capabilities in "CapPrm", "CapEff", "CapAmb":
        assert int(recorder[capabilities], 16) == 0
    assert int(broker["CapPrm"], 16) == ALWAYS_NEEDED | SYS_ADMIN
    assert "Recording" in unit.show("StatusText")
    assert "tracing unmaps" in unit.journal("-p", "info..info")
    metrics = run(*AS_NOBODY, "--clear-groups", "cat", unit.METRICS).stdout
    assert "mmapd_unmaps_traced 1\n" in metrics


@pytest.mark.slow
def test_only_the_group_reads_the_log():
    status = (MMAPCTL, "status")
    assert "denied" in run(*AS_NOBODY, "--clear-groups", *status, status=1).stderr
    run(*AS_NOBODY, "--groups=mmapd", *status)


def test_a_user_learns_why_debian_refuses():
    for arguments, code in (("--check",), 1), (("-D", "/tmp/refused", "--", "true"), 125):
        result = run(*AS_NOBODY, "--clear-groups", MMAPD, *arguments, status=code, cwd="/tmp")
        assert "perf_event_paranoid" in result.stdout + result.stderr


def test_another_users_process_is_exact_and_has_names(target):
    check_exact(target)

    def names():
        # It works on, since any one stretch may pass without a sample.
        ask(target, "spin 200")
        ask(target, "calls 1000000")
        return {row["function"] for row in LOG.json("top", "--pid", target.pid) if row["total"]}

    wait_until(lambda: {"spin", "do_syscall_64"} <= names(), "the program's and the kernel's names")
    wait_until(lambda: list(LOG.directory.glob("store/*.lines")), "source lines")


def test_reload(target):
    start, pids = now(), unit.pids()
    unit.configure("frequenzy = 7\n")
    run("systemctl", "reload", "mmapd", status=1)
    wait_until(lambda: 'the nearest is "frequency"' in unit.journal("-p", "err"), "the reason")

    unit.configure("frequency = 7\n")
    run("systemctl", "reload", "mmapd")
    wait_until(lambda: "at 7 Hz" in unit.show("StatusText"), "the new frequency")
    ask(target, "pairs 3")
    check_exact(target)
    assert unit.pids() == pids and not unit.gaps_since(start)


def test_cpu_goes_and_returns(target):
    start, pids = now(), unit.pids()
    SECOND_CPU.write_text("0")
    ask(target, "mappings 3")
    SECOND_CPU.write_text("1")
    os.sched_setaffinity(target.pid, {1})
    ask(target, "mappings 3")
    wait_until(lambda: "hotplug" in [gap["cause"] for gap in unit.gaps_since(start)], "the gap")
    check_followed(target)
    assert unit.pids() == pids


@pytest.mark.parametrize("step", [3600, pytest.param(-1800, marks=pytest.mark.slow)])
def test_clock_steps(target, step):
    earlier = now()
    ask(target, "mmaps 1")
    later = now()
    LOG.wait_past()
    time.clock_settime_ns(time.CLOCK_REALTIME, now() + step * 10**9)
    time.sleep(0.05)  # Far less than the pause between two of mmapd's steps.
    start = now()
    ask(target, "mmaps 1")
    end = now()

    def times():
        maps = LOG.events("map", "--pid", target.pid)
        return [parse_time(event["time"]) for event in maps if event["perms"] == "r--p"][-2:]

    wait_until(lambda: times()[1] > later or times()[1] < earlier, "the second mapping")
    before, after = times()
    slack = 10**7
    assert earlier - slack <= before <= later + slack and start - slack <= after <= end + slack
    # Or later tests would ask about times that the log has twice.
    time.clock_settime_ns(time.CLOCK_REALTIME, now() + 2 * abs(step) * 10**9)


@pytest.mark.slow
def test_mapped_file_on_a_stalled_file_system(spawn, target, tmp_path):
    for name in "real", "slow":
        (tmp_path / name).mkdir()
    run("cp", "/usr/bin/cat", tmp_path / "real")
    server = spawn("bindfs", "-f", tmp_path / "real", tmp_path / "slow")
    wait_until((tmp_path / "slow/cat").exists, "the mount")
    recorder, broker = pids = unit.pids()

    def broker_stacks():
        return "\n".join(path.read_text() for path in Path(f"/proc/{broker}/task").glob("*/stack"))

    # The program is mapped while mmapd cannot look, and then its file system stops answering.
    Oracle().stop(recorder)
    stuck = spawn(tmp_path / "slow/cat")
    ask(stuck, "running")
    # Once the server has taken a request, not even SIGKILL ends the wait for its answer.
    Oracle().stop(server.pid)
    os.kill(recorder, signal.SIGCONT)
    try:
        wait_until(lambda: "fuse" in broker_stacks(), "the broker to stall")
        check_followed(target)
        check_exact(stuck)
        assert unit.pids() == pids
        run("systemctl", "stop", "mmapd")
        assert unit.show("Result") == "success", broker_stacks()
    finally:
        server.kill()
        run("umount", "--lazy", tmp_path / "slow", stderr=subprocess.DEVNULL)
        run("systemctl", "start", "mmapd")


@pytest.mark.slow
def test_cpu_offline_at_the_start_and_no_admin_at_level_2(target):
    PARANOIA.write_text("2")
    SECOND_CPU.write_text("0")
    try:
        run("systemctl", "restart", "mmapd")
    finally:
        SECOND_CPU.write_text("1")
    start = now()
    assert int(status_of(unit.pids()[1])["CapPrm"], 16) == ALWAYS_NEEDED
    os.sched_setaffinity(target.pid, {1})
    wait_until(lambda: "hotplug" in [gap["cause"] for gap in unit.gaps_since(start)], "the gap")
    check_followed(target)
    PARANOIA.write_text("3")


@pytest.mark.parametrize("victim, how", [
    pytest.param("broker", signal.SIGKILL, marks=pytest.mark.slow),
    pytest.param("recorder", signal.SIGKILL, marks=pytest.mark.slow),
    ("broker", signal.SIGSTOP),
    pytest.param("recorder", signal.SIGSTOP, marks=pytest.mark.slow),
], ids=lambda value: getattr(value, "name", value))
def test_systemd_restarts_it_and_the_pause_is_a_gap(target, victim, how):
    if how == signal.SIGSTOP:
        unit.override("WatchdogSec=8")
        run("systemctl", "restart", "mmapd")
        unit.override("")
    recorder, broker = unit.pids()
    start = now()
    os.kill(broker if victim == "broker" else recorder, how)
    ask(target, "mappings 3")
    unit.wait_restarted(recorder)
    assert any(gap["cause"] == "restart" and parse_time(gap["until"]) > start
               for gap in unit.gaps_since(start))
    assert ("Watchdog timeout" in unit.journal("--since", f"@{start // 10**9}")) == (
        how == signal.SIGSTOP)
    check_followed(target)
