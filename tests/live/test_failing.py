"""The nth allocation or system call fails: a clear error or a gap; no crash, leak or corrupt log.

CI tries a few n, evenly spread. The slow variants try every allocation that failing.c counts, and
of each system call up to CALLS_OF_A_KIND.
"""

import collections
import os
import re
from concurrent.futures import ThreadPoolExecutor
from subprocess import TimeoutExpired

import pytest

from harness import BUILD, MMAPCTL, MMAPD, SANITIZED, Log, Oracle, ask, run, workload
from harness.oracle import parse_maps

SYNTHESIZE = BUILD / "tests/synthetic/synthesize"
ASAN_OPTIONS = os.environ.get("ASAN_OPTIONS", "")

# They cannot fail, or only the dynamic loader and libc's start make them.
SPARED = set("""execve exit exit_group arch_prctl set_tid_address set_robust_list rseq brk futex
    getpid getppid gettid getuid geteuid getgid getegid umask uname clock_gettime sched_yield
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall madvise munmap
    close wait4""".split())
# A fault in one of a sanitizer's own calls ends the program.
NOT_A_SANITIZERS = set("""pread64 write newfstatat renameat unlinkat mkdirat flock fdatasync fcntl
    perf_event_open sendmsg recvmsg sendto recvfrom eventfd2 epoll_ctl""".split())
ERRORS = {"mmap": "ENOMEM", "mremap": "ENOMEM", "mprotect": "ENOMEM", "clone": "EAGAIN",
          "clone3": "EAGAIN", "openat": "ENFILE", "write": "ENOSPC"}

CALLS_OF_A_KIND = 24

Fault = collections.namedtuple("Fault", "name wrapper trace", defaults=[None])


def failing_allocation(n):
    return Fault(f"allocation {n}", (
        "env", f"FAILING_ALLOCATION={n}", f"LD_PRELOAD={workload('failing.so')}",
        f"ASAN_OPTIONS={ASAN_OPTIONS}:verify_asan_link_order=0"))


def traced(output, *options):
    # The leak checker needs ptrace for itself.
    return ("env", f"ASAN_OPTIONS={ASAN_OPTIONS}:detect_leaks=0", "strace", "-f", "-qq",
            "--detach-on=execve", "-o", output, *options)


def failing_call(name, n, tmp_path):
    inject = f"--inject={name}:error={ERRORS.get(name, 'EIO')}:when={n}"
    trace = tmp_path / f"trace-{name}-{n}"
    return Fault(f"{name} {n}", traced(trace, f"--trace={name}", inject), trace)


def was_injected(fault, result):
    if fault.trace:
        return b"(INJECTED)" in fault.trace.read_bytes()
    return "(an allocation fails" in result.stderr


def spread(faults, most):
    return faults[::-(-len(faults) // most)] if most and faults else faults


def without_fault(attempt, harmless):
    """Else a program that always fails with a message would pass every sweep."""
    result = attempt(harmless)
    assert result.returncode == 0, result.stderr
    return result


def allocations(attempt, _):
    said = without_fault(attempt, failing_allocation(0)).stderr
    count = max(map(int, re.findall(r"\((\d+) allocations\)", said)))
    return [failing_allocation(n) for n in range(1, count + 1)]


def system_calls(attempt, tmp_path):
    """strace counts each call of each thread by itself. main() starts after the last library."""
    without_fault(attempt, Fault("none", traced(tmp_path / "trace")))
    calls = re.findall(r"^(\d+) +(\w+)\((.*)", (tmp_path / "trace").read_text(), re.M)
    start = next(i for i, call in enumerate(calls) if call[1] == "munmap")
    counts, found = collections.Counter(), {}
    for i, (thread, name, _) in enumerate(calls):
        counts[thread, name] += 1
        if name in NOT_A_SANITIZERS if SANITIZED else name not in SPARED:
            found.setdefault((name, counts[thread, name]), i > start)
    by_name = collections.defaultdict(list, flock=[], pread64=[])  # A fatal one comes first.
    for (name, n), in_main in found.items():
        by_name[name] += [failing_call(name, n, tmp_path)] * in_main
    return [fault for faults in by_name.values() for fault in spread(faults, CALLS_OF_A_KIND)]


def sweep(kind, attempt, tmp_path, most):
    """Calls attempt(fault), which checks the outcome and returns the program's result."""
    def outcome(fault):
        try:
            result = attempt(fault)
        except AssertionError as failure:
            return f"{fault.name}: {failure}"
        except TimeoutExpired as hang:
            return f"{fault.name}: it hangs, after {os.fsdecode(hang.stderr or '')}"
        # In the broker, the note of a failed allocation does not reach stderr.
        return bool(result.returncode) or was_injected(fault, result)

    faults = spread(kind(attempt, tmp_path), most)
    with ThreadPoolExecutor(4) as pool:
        outcomes = [*pool.map(outcome, faults)]
    failures = [outcome[:1500] for outcome in outcomes if isinstance(outcome, str)]
    assert not failures, f"{len(failures)} of {len(faults)}:\n" + "\n".join(failures[:25])
    # Threads make the counts vary, so a late fault may never be reached.
    missed = [fault.name for fault, injected in zip(faults, outcomes) if not injected]
    assert faults and len(missed) <= len(faults) // 2, f"these were never injected: {missed}"


def amounts(few):
    return pytest.mark.parametrize("most", [few, pytest.param(None, marks=pytest.mark.slow)])


kinds = pytest.mark.parametrize("kind", [allocations, system_calls])


def check_clear_error(result, status=1):
    assert result.returncode == status, f"ended with {result.returncode}: {result.stderr}"
    said = re.sub(r"\(an allocation fails in.*?that stack\)", "", result.stderr, flags=re.S)
    # If it is the message that cannot be written, the status has to do.
    assert said.strip() or "--trace=write" in result.args, "no word of why it failed"


def check_not_corrupt(log):
    """Returns whether there is a log."""
    if log.segments():
        log.run("verify")
    return bool(log.segments())


@kinds
@amounts(40)
def test_the_writer(kind, most, tmp_path):
    def attempt(fault):
        log = Log(tmp_path / fault.name)
        result = run(*fault.wrapper, SYNTHESIZE, log.directory, 150, 100, 1, status=None)
        check_not_corrupt(log)
        if result.returncode:
            check_clear_error(result)
        else:
            assert log.status()["events"] >= 150
        return result

    sweep(kind, attempt, tmp_path, most)


COMMANDS = [
    ("status",), ("verify",), ("ps",), ("events",), ("maps", 1000), ("usage", 1000),
    ("growth", 1000), ("objects",), ("faults",), ("top",), ("export", "--format=folded"),
    ("export", "--format=pprof"), ("export", "--format=perf"), ("report", "-o", "/dev/stdout"),
    ("resolve", 1000, "ADDRESS", "--history"),
]


@kinds
@amounts(6)
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: "".join(map(str, command[:2])))
def test_mmapctl_answers_rightly_or_not_at_all(command, kind, most, tmp_path):
    log = Log(tmp_path / "log")
    run(SYNTHESIZE, log.directory, 100, 100, 1)
    command = [log.json("maps", 1000)[-1]["start"] if word == "ADDRESS" else word
               for word in command]
    right = log.run(*command).stdout.split()  # libsmartcols may fall back to less padding.

    def attempt(fault):
        result = run(*fault.wrapper, MMAPCTL, "-D", log.directory, *command, status=None)
        if result.returncode:
            check_clear_error(result)
        else:
            assert result.stdout.split() == right, f"another answer; it said: {result.stderr}"
        return result

    sweep(kind, attempt, tmp_path, most)


def check_recording(log, result, maps, ran_on=False):
    """The one recorded process had these maps in the end. With ran_on, the log may end sooner."""
    rows = check_not_corrupt(log) and log.json("ps")
    answer = rows and log.run("maps", rows[0]["pid"], text=False, status=None)
    if answer and answer.stdout:
        certain = all(row["certain"] for row in log.json("maps", rows[0]["pid"]))
        assert not certain or ran_on or parse_maps(answer.stdout) == parse_maps(maps), \
            f"silently wrong: {result.stderr}"
    else:
        admits_it = answer and "are not known" in os.fsdecode(answer.stderr)
        assert admits_it or result.returncode or log.gaps(), f"silently empty: {result.stderr}"


@kinds
@amounts(4)
def test_the_daemon_attaching(kind, most, spawn, tmp_path):
    process = spawn("cat")
    ask(process, "ready")
    maps = Oracle().peek(process.pid).maps

    def attempt(fault):
        log = Log(tmp_path / fault.name)
        result = run(*fault.wrapper, MMAPD, "-D", log.directory, "--duration=50ms",
                     "--buffer-size=64K", "--pid", process.pid, status=None)
        if result.returncode:
            check_clear_error(result)
        check_recording(log, result, maps)
        return result

    sweep(kind, attempt, tmp_path, most)


@kinds
@amounts(4)
def test_the_daemon_running_a_command(kind, most, tmp_path):
    def attempt(fault):
        log = Log(tmp_path / fault.name)
        result = run(*fault.wrapper, MMAPD, "-D", log.directory, "--map-stacks", "--faults=10",
                     "--", "head", "-c", 100000, "/proc/self/maps", status=None)
        if result.returncode:
            # Before it has read its arguments, mmapd cannot know that there is a command.
            check_clear_error(result, 1 if result.returncode == 1 else 125)
        check_recording(log, result, os.fsencode(result.stdout), ran_on=bool(result.returncode))
        return result

    sweep(kind, attempt, tmp_path, most)
