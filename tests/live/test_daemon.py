"""mmapd as a program: its calls, statuses, signals, sandbox, reload, budget and metrics."""

import contextlib
import os
import re
import resource
import select
import shutil
import signal
import socket
import stat
from pathlib import Path

import pytest

from harness import (MMAPD, SANITIZED, SOURCE, TIMEOUT, Nobody, Oracle, ask, at, now, run,
                     status_of, wait_until, workload)

CROWD = workload("crowd")
POLL = ("-F", 0, "--unmaps=poll")  # The quickest to start: it loads no BPF.


def broker_of(recording):
    return recording.helpers("mmapd-broker")[0]


def wait_said(recording, text):
    wait_until(lambda: text in recording.stderr, f"mmapd to say {text!r}")


def metric(path, name):
    return float(re.search(rf"^mmapd_{re.escape(name)} (.*)", path.read_text(), re.M)[1])


def test_help_and_version():
    assert "Examples:" in run(MMAPD, "--help").stdout
    assert re.fullmatch(r"mmapd \d+\.\d+\.\d+\n", run(MMAPD, "--version").stdout)


def test_manuals_have_every_option():
    options = set(re.findall(r" --([a-z][a-z-]+)", run(MMAPD, "--help").stdout))
    manual, keys = ((SOURCE / f"man/mmapd.{page}.scd").read_text() for page in ("8", "conf.5"))
    assert {"pid", "unmaps"} <= options
    assert [name for name in options if f"*--{name}*" not in manual or name not in keys] == []


@pytest.mark.parametrize("arguments, status, cause", [
    ((), 2, "nothing to record"),
    (("--max-size", "big", "--", "true"), 2, '"big" is not a size'),
    (("--\x1b[2J",), 2, r"unknown option --\x1b[2J"),
    (("--pid", 2**22), 1, "there is no process 4194304"),
    (("--cgroup", "/no/such.slice"), 1, "cannot open the cgroup /no/such.slice"),
    (("--metrics-file", "/no/such/file", "--", "touch", "ran"), 125, "cannot write the metrics"),
    (("--metrics-file", ".", "--", "touch", "ran"), 125, "not a regular file"),
    (("-D", "/dev/null/log", "--", "touch", "ran"), 125, "cannot write the log in /dev/null/log"),
])
def test_a_refusal_names_its_cause_and_leaves_nothing(tmp_path, arguments, status, cause):
    result = run(MMAPD, *arguments, status=status, cwd=tmp_path)
    assert cause in result.stderr and not result.stdout
    assert not os.listdir(tmp_path)


def test_a_zombie_is_refused(spawn, tmp_path):
    zombie = spawn("true")
    wait_until(lambda: status_of(zombie.pid)["State"].startswith("Z"), "a zombie")
    said = run(MMAPD, "-D", tmp_path, "--pid", zombie.pid, status=1).stderr
    assert f"zombie until its parent {os.getpid()}" in said


def test_a_thread_stands_for_its_process(record, spawn):
    process = spawn(CROWD)
    ask(process, "threads 1")
    tids = ",".join(os.listdir(f"/proc/{process.pid}/task"))
    assert [row["pid"] for row in record(*POLL, "-p", tids).stop().json("ps")] == [process.pid]


@pytest.mark.parametrize("command, status", [
    (("sh", "-c", "exit 7"), 7),
    (("sh", "-c", "kill -USR2 $$"), 128 + signal.SIGUSR2),
    (("/etc/passwd",), 126),
    (("no-such-program",), 127),
])
def test_the_status_is_the_commands(record, command, status):
    record(*POLL, "--", *command).wait(status)


def test_a_command_starts_as_it_would_without_mmapd(tmp_path):
    def unusual():
        resource.setrlimit(resource.RLIMIT_NOFILE, (500, 1000))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.umask(0o071)

    def seen(*wrapper):
        patterns = "^(Umask|Sig(Blk|Ign)|Cap|NoNewPrivs|Seccomp|[UG]id|Max|input)"
        files = ("/proc/self/status", "/proc/self/limits", "-")
        return [run(*wrapper, *command, preexec_fn=unusual, input="input\n").stdout
                for command in (("grep", "-hE", patterns, *files), ("ls", "/proc/self/fd"))]

    assert seen(MMAPD, "-D", tmp_path, *POLL, "--") == seen()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_closes_the_log_and_spares_the_process(record, spawn, number):
    process = spawn(CROWD)
    recording = record("-F", 0, "--pid", process.pid)
    broker = broker_of(recording)
    ask(process, "mappings 5")
    look = Oracle().look(process.pid)
    os.killpg(recording.pid, number)
    look.check_exact(recording.wait())
    recording.log.run("verify")
    assert ask(process) and not Path(f"/proc/{broker}").exists()
    assert "tracing unmaps with BPF" in recording.stderr


def test_a_command_that_outlives_the_signal_is_waited_for(record):
    recording = record(*POLL, "--", "sh", "-c", "trap '' TERM; echo; read -r _; exit 5")
    recording.process.stdout.readline()
    recording.signal(signal.SIGTERM)
    wait_said(recording, "no longer recording")
    recording.log.run("verify")
    recording.process.stdin.close()
    recording.wait(5)


def test_duration(record, spawn):
    process = spawn(CROWD)
    record(*POLL, "--duration", "200ms", "--pid", process.pid).wait()
    assert ask(process)
    record(*POLL, "--duration", "200ms", "--", "cat").wait(128 + signal.SIGTERM)


def test_a_dead_broker_is_a_failure_that_spares_the_command(record):
    recording = record(*POLL, "--", CROWD)
    os.kill(broker_of(recording), signal.SIGKILL)
    wait_said(recording, "the broker has died")
    assert ask(recording.process)
    recording.process.stdin.close()
    recording.wait(125).run("verify")


def test_the_broker_goes_with_a_killed_recorder(record, spawn):
    recording = record(*POLL, "--pid", spawn(CROWD).pid)
    with open(os.pidfd_open(broker_of(recording))) as broker:
        recording.kill()
        wait_until(lambda: select.select([broker], [], [], 0)[0], "the broker to end")


def test_every_thread_is_in_its_sandbox(record):
    recording = record("--", CROWD)
    ask(recording.process, "spin 50")
    allowed = sum(1 << bit for bit in (2, 19, 34, 38, 40))
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        allowed |= 1 << 21
    for pid, most in (recording.pid, 0), (broker_of(recording), allowed):
        statuses = [*map(status_of, os.listdir(f"/proc/{pid}/task"))]
        assert len(statuses) > 2
        for status in statuses:
            assert int(status["CapPrm"], 16) & ~most == int(status["CapBnd"], 16) & ~most == 0
            assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    log = recording.finish()
    assert log.segments()
    assert not any(path.stat().st_mode & stat.S_IRWXO
                   for path in (log.directory, *log.directory.rglob("*")))


def test_seccomp_refuses_nothing_that_is_used(record, tmp_path):
    config, trace = tmp_path / "conf", tmp_path / "trace"
    config.write_text(f"metrics-file = {tmp_path}/prom\nmap-stacks = yes\nfaults = 9\n")
    recording = record("--config", config, "--", "sh", "-c", f"kill -HUP $PPID; exec {CROWD}",
                       wrapper=("strace", "-f", "--failed-only", "-o", trace),
                       env={"ASAN_OPTIONS": "detect_leaks=0"})  # That takes ptrace for itself.
    ask(recording.process, "spin 50")
    ask(recording.process, "execs 1")
    recording.finish()
    assert set(re.findall(r"(\w+)(?:\(| resumed).* ENOSYS", trace.read_text())) == {"clone3"}


def test_root_becomes_the_owner_of_the_directory(record, nobody):
    recording = record(*POLL, "--", "cat", directory=nobody.home,
                       env={"ASAN_OPTIONS": "detect_leaks=0"})  # It cannot trace mixed user ids.
    assert status_of(recording.pid)["Uid"].split()[1] == str(Nobody.ID)
    log = recording.stop(128 + signal.SIGTERM)
    assert {path.stat().st_uid for path in log.directory.rglob("*")} == {Nobody.ID}


@pytest.mark.usefixtures("unprivileged_perf")
def test_a_user_records_only_their_own(record, nobody, spawn, tmp_path):
    own = nobody.spawn(CROWD)
    ask(own)
    recording = record("--pid", own.pid, place=nobody)
    ask(own, "mappings 3")
    look = Oracle().look(own.pid)
    assert not look.difference(recording.stop())
    assert "polling /proc for unmaps" in recording.stderr

    assert "CAP_" in nobody.run(MMAPD, "--pid", spawn(CROWD).pid, status=1).stderr
    assert "Permission denied; choose" in nobody.run(
        MMAPD, "-D", tmp_path, "--pid", own.pid, status=1).stderr


@pytest.mark.usefixtures("unprivileged_perf")
def test_check(nobody, tmp_path):
    report = run(MMAPD, "--check", "--", "touch", "ran", cwd=tmp_path).stdout
    assert re.search("^ok +unmaps +traced", report, re.M) and not os.listdir(tmp_path)
    report = nobody.run(MMAPD, "--check").stdout
    for topic, remedy in ("BPF", "run as root"), ("locked memory", "ulimit -l"):
        assert re.search(f"^limited +{topic} .*{remedy}", report, re.M)
    report = nobody.run(MMAPD, "--check", "-D", "/log", status=1).stdout
    assert re.search("^FAILED +log .*-D", report, re.M)


def test_proc_of_another_pid_namespace_is_not_believed(record):
    log = record(*POLL, "--all", "--duration=1s", wrapper=("unshare", "--pid", "--fork")).wait()
    assert {row["pid"]: row["comm"] for row in log.json("ps")} == {
        1: "mmapd", 2: "mmapd-broker", 3: "mmapd-launcher"}


def test_the_watchdog_is_fed_only_while_the_broker_answers(record, spawn):
    recording = record(*POLL, "--pid", spawn(CROWD).pid, env={"WATCHDOG_USEC": "200000"})
    recording.wait_notified("WATCHDOG=1", 2)
    assert any(line.startswith("STATUS=Recording 1 process") for line in recording.notifications)
    broker = broker_of(recording)
    os.kill(broker, signal.SIGSTOP)
    wait_until(lambda: "unix" in Path(f"/proc/{recording.pid}/stack").read_text(), "the question")
    os.kill(broker, signal.SIGCONT)
    recording.wait_notified("WATCHDOG=1", recording.notifications.count("WATCHDOG=1") + 2)
    recording.stop()


@pytest.fixture
def full_socket():
    """A service manager's socket that takes no more until it is read, and mmapd's way to it."""
    name = f"mmapd-test-{os.getpid()}"
    with (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
          contextlib.ExitStack() as senders):
        manager.bind(f"\0{name}")
        with pytest.raises(BlockingIOError):
            while True:
                sender = senders.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
                sender.sendto(b"FULL=1", socket.MSG_DONTWAIT, f"\0{name}")
        manager.settimeout(TIMEOUT)
        yield manager, {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "40000"}


def wait_recording_moves(recording):
    wait_until(recording.log.segments, "the log")
    for _ in range(2):
        recording.log.wait_past()


@pytest.mark.threaded
def test_a_full_notify_socket_delays_messages_in_order_and_nothing_else(record, spawn, tmp_path,
                                                                        full_socket):
    def keys_until(last):
        keys = []
        while last not in keys:
            keys.append(manager.recv(4096).decode().partition("=")[0])
        return keys

    manager, env = full_socket
    config = tmp_path / "conf"
    config.touch()
    recording = record(*POLL, "--config", config, "--pid", spawn(CROWD).pid, ready=False, env=env)
    wait_recording_moves(recording)
    for count in range(1, 6):
        recording.signal(signal.SIGHUP)
        wait_until(lambda: recording.stderr.count("reloaded") == count, "the reload")
    recording.log.wait_past()

    backlog = keys_until("RELOADING")
    assert backlog.count("WATCHDOG") <= 2 and backlog.count("STATUS") <= 1
    recording.signal(signal.SIGTERM)
    states = [key for key in backlog + keys_until("STOPPING")
              if key not in ("FULL", "WATCHDOG", "STATUS")]
    assert states == ["READY", "RELOADING", "READY", "STOPPING"]
    recording.wait()


@pytest.mark.threaded
def test_a_notify_socket_that_stays_full_does_not_hang_the_exit(record, spawn, full_socket):
    recording = record(*POLL, "--pid", spawn(CROWD).pid, ready=False, env=full_socket[1])
    wait_recording_moves(recording)
    recording.stop().run("verify")


def test_the_briefest_recording_still_reports_ready(record):
    recording = record(*POLL, "--", "true", ready=False)
    recording.wait()
    recording.wait_notified("READY=1")


@pytest.mark.threaded
def test_reload_leaves_no_gap_and_a_bad_one_changes_nothing(record, spawn, tmp_path):
    config, metrics = tmp_path / "conf", tmp_path / "prom"
    config.write_text("frequency = 0\n")
    process = spawn(workload("mix"), 3, 2, 100)
    # Under TSan, the stacks that the reload turns on can overflow the usual rings.
    recording = record("--config", config, "--metrics-file", metrics, "--buffer-size=32M",
                       "--pid", process.pid)
    oracle = Oracle()

    def reload(text, count):
        config.write_text(text)
        recording.signal(signal.SIGHUP)
        oracle.follow(process, process.pid, steps=3)
        recording.wait_notified("READY=1", count)

    reload("frequency = 499\nmap-stacks = yes\nfaults = 5\nno-data = yes\n", 2)
    assert 'the new value of "no-data" takes a restart' in recording.stderr
    reload("frequency = 3\nmax-sise = 1G\n", 3)
    assert f'keeping the old settings: {config}:2: unknown key "max-sise"' in recording.stderr
    assert metric(metrics, "sample_frequency_hertz") == 499
    recording.log.wait_past()
    wait_until(lambda: ask(process) and recording.log.events("sample"), "samples")
    log = recording.stop()
    oracle.check_exact(log, most=8)
    assert not [gap for gap in log.gaps() if gap["cause"] != "throttled"]


def test_over_budget_it_samples_less_then_polls_and_recovers(record, spawn, tmp_path):
    process, metrics, config = spawn(CROWD), tmp_path / "prom", tmp_path / "conf"
    config.write_text("budget = 0.0001%\n")
    recording = record("--config", config, "--metrics-file", metrics, "-F", 4, "-p", process.pid)
    wait_said(recording, "polling for unmaps")
    assert re.findall("over the budget.*now (.*)", recording.stderr) == [
        "sampling at 1 Hz", "sampling at 1 Hz, polling for unmaps"]
    wait_until(lambda: metric(metrics, "unmaps_traced") == 0, "the metrics")
    ask(process, "pairs 3")

    config.write_text("budget = off\n")
    recording.signal(signal.SIGHUP)
    recording.wait_notified("READY=1", 2)
    Oracle().wait_certain(recording.log, process.pid)
    assert metric(metrics, "sample_frequency_hertz") == 4
    recording.stop()


@pytest.mark.slow
@pytest.mark.alone
def test_it_recovers_by_itself_after_a_storm(record, spawn):
    process = spawn(CROWD)
    recording = record("--budget", 2 / os.cpu_count(), "-F", 0, "--pid", process.pid)
    wait_until(lambda: ask(process, "pairs 400000") and "over the budget" in recording.stderr,
               "the budget to be exceeded")
    wait_said(recording, "within the budget again")
    Oracle().wait_certain(recording.log, process.pid)
    start = now()
    ask(process, "pairs 3")
    assert len(recording.stop().events("unmap", "--since", at(start))) == 3


def test_metrics(record, spawn, tmp_path):
    metrics, program = tmp_path / "mmapd.prom", tmp_path / 'a"b\\c\n}'
    program.symlink_to(CROWD)
    small, large = spawn(CROWD), spawn(program)
    ask(small)
    ask(large, "mappings 500")
    recording = record(*POLL, "--metrics-file", metrics, "--pid", f"{small.pid},{large.pid}")
    lines = len(Path(f"/proc/{large.pid}/maps").read_text().splitlines())
    log = recording.stop()

    promtool = shutil.which("promtool") or (
        run(SOURCE / "tools/unpack", "prometheus").stdout.strip() + "/usr/bin/promtool")
    run(promtool, "check", "metrics", input=metrics.read_text())
    pid, count = re.search(r'^mmapd_process_mappings{pid="(\d+)".* (\d+)$', metrics.read_text(),
                           re.M).groups()
    assert (int(pid), int(count)) == (large.pid, lines)
    assert metric(metrics, 'events_total{type="map"}') == len(log.events("map"))
    assert metric(metrics, "log_bytes") == log.status()["bytes"]
    assert metric(metrics, "resident_bytes") > 2**20 and metric(metrics, "cpu_seconds_total") > 0
    assert metrics.stat().st_mode & stat.S_IROTH and not [*tmp_path.glob(".*")]

    alerts = SOURCE / "units/alerts.yml"
    run(promtool, "check", "rules", alerts)
    used = set(re.findall(r"\bmmapd_\w+", alerts.read_text()))
    assert used and used <= set(re.findall(r"# TYPE (\w+) ", metrics.read_text()))


def test_roots_recorder_can_reach_only_its_own_directories(record, cgroup, tmp_path):
    (tmp_path / "metrics").mkdir()
    recording = record("--cgroup", cgroup.path, "--metrics-file", tmp_path / "metrics/mmapd.prom")
    own = Path(f"/proc/{recording.pid}")
    assert {*os.listdir(own / "root"),
            *os.listdir(own / "cwd")} == {"notify"} | ({"proc"} if SANITIZED else set())

    tops = set()
    for descriptor in (own / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            tops.add(os.stat(f"{descriptor}/../../../..").st_ino)
    assert tops == {path.stat().st_ino
                    for path in (recording.log.directory, tmp_path / "metrics", cgroup.directory)}
    assert all(segment.stat().st_uid == 0 for segment in recording.stop().segments())
