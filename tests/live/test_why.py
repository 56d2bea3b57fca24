"""`mmapctl why`, against what wait() and the cgroup's counters say."""

import os
import platform
import re
import resource
import signal
import sys

import pytest

from harness import BUILD, SANITIZED, SOURCE, ask, run, wait_until, workload

MIB = 1 << 20
DEATHS = workload("deaths")
# The aarch64 guest has no debug file of libc.
THREAD_ROOT = "_*clone3" if platform.machine() == "x86_64" else r"libc\.so\.6\+\w+"


@pytest.fixture
def die(record):
    """Runs the workload as a COMMAND. Returns the log, the row of `why`, and its text."""
    def run_until_end(*arguments, options=(), **how):
        recording = record("-F", 0, *options, "--", DEATHS, *arguments, ready=False, **how)
        pid = int(recording.process.stdout.readline())
        log = recording.wait(status=None)
        [row] = log.json("why", pid)
        [listed] = log.json("ps", "--pid", pid)
        status = recording.process.returncode
        expected = (status, None) if status < 128 else (None, signal.Signals(status - 128).name)
        assert (row["exit_code"], row["signal"]) == expected
        assert (listed["exit_code"], listed["signal"]) == expected
        return log, row, log.run("why", pid).stdout

    return run_until_end


@pytest.mark.guest
@pytest.mark.parametrize("way, code", [("exit_3", 3), ("thread_exit", 3), ("survives", 0)])
def test_an_exit_has_its_code_and_handled_faults_leave_no_trace(die, way, code):
    log, row, text = die(way)
    assert (row["cause"], row["exit_code"], row["stack"], row["certain"]) == ("exit", code, [],
                                                                              True)
    assert f"exited with code {code}" in text
    assert not log.events("signal") and not log.json("why")


@pytest.mark.guest
@pytest.mark.parametrize("way, callers, root", [
    ("write_to_null", ["main"], "_start"),
    ("deep", ["descend"] * 9 + ["deep", "main"], "_start"),
    ("thread_null", ["run_named"], THREAD_ROOT),
    ("reraised", ["reraised", "main"], "_start"),
    ("refaulted", ["refaulted", "main"], "_start"),
    ("aborted_by_handler", ["aborted_by_handler", "main"], "_start"),
    ("faulted_in_handler", ["faulted_in_handler", "main"], "_start"),
])
def test_a_null_pointer_has_its_first_address_and_whole_stack(die, way, callers, root):
    log, row, text = die(way)
    assert (row["cause"], row["reason"], row["address"]) == ("signal", "null-pointer", "0x18")
    assert row["stack"][:2 + len(callers)] == ["write_to", "write_to_null", *callers]
    assert re.fullmatch(root, row["stack"][-1]) and row["certain"]
    assert (row["tid"] != row["pid"]) == (way == "thread_null") == ("worker" in text)
    assert "null pointer" in text and log.json("why") == [row] and not log.gaps()


@pytest.mark.parametrize("way", [pytest.param("overflow", marks=pytest.mark.guest),
                                 "thread_overflow", "handled_overflow", "unstartable_handler"])
def test_a_stack_overflow_has_its_stack(die, way):
    _, row, text = die(way)
    assert row["cause"] == "stack-overflow" and row["stack"][:500] == ["recurse"] * 500
    assert re.search(r"stack +recurse\n +\.\.\. \d+ more times", text)


@pytest.mark.parametrize("way", ["give_up", "survives_and_aborts"])
def test_an_abort_is_not_put_down_to_an_earlier_fault(die, way):
    _, row, _ = die(way)
    assert (row["reason"], row["address"], row["fault_signal"]) == ("abort", None, None)
    assert re.search("abort give_up .*main", " ".join(row["stack"]))


def test_a_truncated_file_is_named(die):
    _, row, text = die("truncated")
    assert (row["signal"], row["reason"]) == ("SIGBUS", "truncated-file")
    assert "memfd:table" in row["address_path"] and "memfd:table (deleted)+0x2000" in text


def test_a_call_into_an_unloaded_library_names_it(die, compile_c):
    _, row, text = die("unloaded", compile_c("void on_timer(void) {}", "-shared", name="libp.so"))
    assert row["stack"][:3] == ["on_timer", "unloaded", "main"] and row["address_unmapped_at"]
    assert re.search(r"libp.so.*on_timer.* unmapped it .* earlier", text)


def test_a_small_ring_is_not_overflowed_by_a_crash(die):
    log, row, _ = die("thread_overflow", options=("--buffer-size", "64K"))
    assert row["cause"] == "stack-overflow" and not log.gaps()


@pytest.mark.guest
@pytest.mark.parametrize("way, name",
                         [("waits", "SIGKILL"), ("waits", "SIGTERM"), ("waits", "SIGSEGV"),
                          ("cleans_up", "SIGTERM"), ("cleans_up", "SIGABRT")])
def test_a_kill_names_its_sender(record, spawn, way, name):
    process = spawn(DEATHS, way)
    process.stdout.readline()
    assert way == "waits" or process.stdout.readline() == "ready\n"
    recording = record("-F", 0, "--pid", process.pid)
    process.send_signal(signal.SIGWINCH)
    process.send_signal(signal.Signals[name])
    assert process.wait() == -signal.Signals[name]

    [row] = recording.wait().json("why")
    assert (row["cause"], row["signal"], row["reason"]) == ("signal", name, "sent")
    assert (row["sender_pid"], row["address"], row["certain"]) == (os.getpid(), None, True)


def test_a_sender_outside_the_pid_namespace_has_no_pid(record, pid_namespace):
    process = pid_namespace.spawn(DEATHS, "waits")
    pid = int(process.stdout.readline())
    recording = record("-F", 0, "--all", place=pid_namespace)
    process.kill()
    process.wait()
    recording.log.wait_past()
    [row] = recording.stop().json("why", pid)
    assert (row["signal"], row["reason"], row["sender_pid"]) == ("SIGKILL", "sent", None)


@pytest.mark.guest
@pytest.mark.parametrize("way, size, limit", [("address_limit", 7 * MIB, "RLIMIT_AS"),
                                              ("data_limit", 7 * MIB, "RLIMIT_DATA"),
                                              ("too_large", 1 << 60, None)])
def test_a_refused_mapping_is_logged_once_with_its_limit(die, way, size, limit):
    log, row, text = die(way, options=["--map-stacks=1M"] * (limit is None))
    assert (row["refused_bytes"], row["refused_by"]) == (size, limit)
    assert not limit or row["memory_limit_bytes"] == 200 * MIB
    assert limit or re.search(r"asked by +(\w*mmap\w*\n +)+map\n +too_large", text)
    assert 1 <= len(log.events("refusal")) < 100 and log.json("why") == [row]
    if limit == "RLIMIT_AS":
        assert "of RLIMIT_AS's 200M; it was met" in log.run("usage", row["pid"]).stdout


@pytest.mark.guest
def test_a_granted_mapping_near_a_limit_is_no_refusal(die):
    assert die("not_refused")[1]["refused_bytes"] is None


def test_a_refusal_at_the_limit_of_mappings(record):
    script = "import mmap\nkept = []\nwhile True: kept.append(mmap.mmap(-1, 4096))"
    log = record("-F", 0, "--", sys.executable, "-c", script).wait(1)
    assert log.json("why")[0]["refused_by"] == "vm.max_map_count"


@pytest.mark.guest
def test_the_peak_is_the_kernels_and_not_that_of_an_earlier_program(record):
    script = f"import os; b'x' * {50 * MIB}; os.execv({str(DEATHS)!r}, ['deaths', 'spike'])"
    log = record("-F", 0, "--", sys.executable, "-c", script).wait()
    [process] = log.json("ps")
    for row in log.json("why", process["pid"])[0], log.json("usage", process["pid"])[-1]:
        assert 100 * MIB <= row["peak_resident_bytes"] < 104 * MIB

    log = record("-F", 0, "--", sys.executable, "-c", script.replace("spike", "exit_3")).wait(3)
    assert (log.json("why", log.json("ps")[-1]["pid"])[0]["peak_resident_bytes"] or 0) < 8 * MIB


@pytest.mark.parametrize("way, cause, peak", [("exit_3", "exit", 0), ("spike", "exit", 100 * MIB),
                                              ("write_to_null", "signal", 0)])
def test_without_bpf_the_commands_status_is_known_and_the_rest_is_not(die, nobody,
                                                                      unprivileged_perf, way, cause,
                                                                      peak):
    _, row, text = die(way, place=nobody)
    assert (row["cause"], row["stack"], row["certain"]) == (cause, [], cause == "exit")
    assert peak <= (row["peak_resident_bytes"] or 0) < peak + 4 * MIB
    assert cause == "exit" or "unknown" in text


def test_without_bpf_another_process_ends_in_an_unknown_way(record, spawn):
    process = spawn("sh", "-c", "read line; exit 3")
    recording = record("--unmaps=poll", "--pid", process.pid)
    process.communicate("\n")
    log = recording.wait()
    [row] = log.json("why", process.pid)
    assert (row["cause"], row["exit_code"], row["certain"]) == ("unknown", None, False)
    assert "how 1 more ended is unknown" in log.run("why").stderr


@pytest.mark.guest
def test_an_oom_kill_has_the_limit_the_peak_and_what_grew(record, limited):
    script = "print(flush=True); input(); kept = []\nwhile True: kept.append(bytearray(4000))"
    process = limited.spawn(sys.executable, "-c", script)
    process.stdout.readline()
    recording = record("--pid", process.pid)
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.wait() == -signal.SIGKILL and limited.oom_kills() == 1

    log = recording.wait()
    [row] = log.json("why")
    assert (row["cause"], row["signal"], row["sender_pid"]) == ("oom", "SIGKILL", None)
    assert (row["memory_limit_bytes"], row["certain"]) == (200 * MIB, True)
    huge_page = resource.getpagesize() ** 2 // 8  # The cgroup can be charged for an unused one.
    assert 197 * MIB - huge_page < row["peak_resident_bytes"] < 210 * MIB
    assert re.search(r"(?s)OOM killer.*limit of 200M.*\n *1[6-9]\dM .*pool +malloc",
                     log.run("why", process.pid).stdout)
    last = log.json("usage", process.pid)[-1]
    assert last["peak_resident_bytes"] == row["peak_resident_bytes"] and not last["memory_limit_at"]


@pytest.fixture
def hoard(tmp_path):
    run("javac", "-nowarn", "-d", tmp_path, SOURCE / "tests/workloads/Hoard.java")
    return "java", "-Xms1g", "-Xmx1g", "-Xmn16m", "-XX:+UseSerialGC", "-cp", tmp_path, "Hoard"


def test_a_jvm_that_fills_its_heap_shows_its_trend_and_then_its_death(record, limited, hoard):
    process = limited.spawn(*hoard)
    process.stdout.readline()
    recording = record("-F", 0, "--pid", process.pid)
    process.communicate("\n")
    log = recording.wait()
    [row] = log.json("why")
    assert (row["cause"], row["memory_limit_bytes"]) == ("oom", 200 * MIB)
    assert log.json("usage", process.pid)[-1]["resident_bytes_per_second"] == pytest.approx(25e6,
                                                                                            rel=0.4)


def test_a_jvms_crash_is_the_fault_and_not_the_abort_after_its_report(record, hoard, tmp_path):
    recording = record("--", "prlimit", "--core=0", *hoard, "crash", cwd=tmp_path)
    recording.process.communicate("\n")
    [row] = recording.wait(128 + signal.SIGABRT).json("why")
    assert (row["fault_signal"], row["reason"], row["address"]) == ("SIGSEGV", "null-pointer",
                                                                    "0x18")
    assert "Unsafe_PutLong" in row["stack"][0]


def test_pythons_fault_handler_keeps_the_first_address(record):
    log = record("--", sys.executable, "-X", "faulthandler", "-c",
                 "import ctypes; ctypes.string_at(24)").wait(139)
    [row] = log.json("why")
    assert row["reason"] == "null-pointer" and "strlen" in row["stack"][0]
    assert row["stack"][-1] == "_start"


def test_redis_reports_its_crash_and_is_killed_by_it(record, spawn, tmp_path):
    socket = tmp_path / "socket"
    server = spawn("prlimit", "--core=0", "redis-server", "--port", 0, "--unixsocket", socket,
                   "--enable-debug-command", "yes", "--logfile", tmp_path / "said", cwd=tmp_path)
    wait_until(socket.exists, "Redis to start")
    recording = record("--pid", server.pid)
    run("redis-cli", "-s", socket, "debug", "segfault", status=None)
    [row] = recording.wait().json("why", server.pid)
    assert (row["signal"], row["stack"][0], row["stack"][-1]) == ("SIGSEGV", "debugCommand",
                                                                  "_start")


def test_a_living_process_is_alive(record, spawn):
    process = spawn(workload("crowd"))
    ask(process, "mappings 1")
    [row] = record("--pid", process.pid).stop().json("why", process.pid)
    assert (row["cause"], row["exit_code"], row["signal"], row["certain"]) == ("alive", None, None,
                                                                               True)


def test_the_library_and_events_name_frames_and_endings(record, compile_c):
    log = record("-F", 0, "--", DEATHS, "write_to_null").wait(139)
    [event] = log.events("signal")
    assert event["leaf"]["function"] == "write_to"
    assert " in write_to " in log.run("events", "--type", "signal").stdout

    program = compile_c(r"""
        #include <mmapd.h>
        #include <stdio.h>
        int main(int argc, char **argv) {
            struct mmapd_log *log; struct mmapd_events *events; struct mmapd_endings *endings;
            const struct mmapd_event *event; const struct mmapd_frame *frame;
            const struct mmapd_ending *end;
            if (mmapd_log_open(argv[1], &log, 0) || mmapd_events_open(log, 0, &events, 0) ||
                mmapd_endings_open(log, 0, &endings, 0))
                return 1;
            while (mmapd_events_next(events, &event, 0) > 0) {
                while (mmapd_events_next_frame(events, &frame, 0) > 0)
                    printf("%s ", frame->function);
                if (event->ends_process)
                    printf("| %d %u | ", event->exit_code, event->signal);
            }
            while (mmapd_endings_next(endings, &end, 0) > 0)
                printf("%s %s %lu %s", end->cause, end->reason, end->address, end->stack[1]);
            mmapd_endings_close(endings); mmapd_events_close(events); mmapd_log_close(log);
        }
    """, f"-I{SOURCE}/include", f"-L{BUILD}/lib/public", f"-Wl,-rpath,{BUILD}/lib/public",
                        "-lmmapd", *["-fsanitize=address,undefined"] * SANITIZED)
    assert re.fullmatch(r"write_to write_to_null main .*_start \| -1 11 \| "
                        "signal null-pointer 24 write_to_null", run(program, log.directory).stdout)
