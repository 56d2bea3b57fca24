"""Pools in `growth`, and what --heap sees inside them."""

import os
import pty
import re
import signal
import sys
import termios
from pathlib import Path

import pytest

from harness import SOURCE, ask, run, wait_until, workload

MIB = 1 << 20
LEAKS = workload("leaks")
LEAKS_SOURCE = SOURCE / "tests/workloads/leaks.c"
PRELOADED = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
             "mimalloc": "libmimalloc.so.2"}


def blamed(rows, function):
    return sum(row["bytes"] for row in rows if function in row["stack"])


def check_leak(rows, function="leak"):
    first = rows[0]
    assert (first["kind"], first["stack"][0], first["certain"]) == ("allocations", function, True)
    assert blamed(rows, function) == pytest.approx(50 * MIB, rel=0.05)
    assert blamed(rows, "innocent") < MIB


@pytest.fixture
def leak_in(record, spawn):
    """Attaches to a process, and has it leak. Returns the recording and the process."""
    def start(argv, *options, **how):
        process = spawn(*argv, "wait", **how)
        assert process.stdout.readline() == "ready\n"
        recording = record("-F", 0, *options, "--pid", process.pid)
        assert ask(process) == "done"
        return recording, process

    return start


@pytest.mark.parametrize("options", [[], ["--map-stacks"]], ids=["default", "stacks"])
@pytest.mark.parametrize("way", ["malloc", "thread"])
def test_glibcs_heap_and_arenas_are_one_pool(leak_in, way, options):
    recording, process = leak_in([LEAKS, way, 4096], *options)
    log = recording.stop()
    [row] = log.json("growth", process.pid)
    assert (row["kind"], row["pool"], row["stack"], row["certain"]) == ("pool", "malloc", [], True)
    assert row["bytes"] == pytest.approx(50 * MIB, rel=0.02)
    assert "mmapd --heap" in log.run("growth", process.pid).stderr
    assert log.json("growth") == log.json("growth", "--comm", "leaks") == [row]


@pytest.mark.parametrize("pool", PRELOADED)
def test_other_allocators_blame_no_bystander(leak_in, pool):
    recording, process = leak_in([LEAKS, "malloc", 4096], "--map-stacks",
                                 env={"LD_PRELOAD": PRELOADED[pool]})
    [row] = recording.stop().json("growth", process.pid)
    assert (row["kind"], row["pool"]) == ("pool", pool) and row["bytes"] > 30 * MIB


RUNTIMES = {
    "pymalloc": [sys.executable, "-c",
                 "kept = [str(n) for n in range(1000000)]; import os; os._exit(0)"],
    "v8": ["node", "-e",
           "kept = Array.from({length: 1e6}, (_, n) => ({n})); process.reallyExit(0)"],
    "jvm": ["java", "-Xms100m", "-XX:+UseSerialGC", "-version"],
    "go": ["gofmt", "-l", "/usr/share/go/src/go/types/"],
}


@pytest.mark.parametrize("pool", RUNTIMES)
def test_a_runtimes_heap_is_a_pool(record, pool):
    rows = record("-F", 0, "--map-stacks", "--", *RUNTIMES[pool]).wait(None).json("growth")
    [row] = [row for row in rows if row["pool"] == pool]
    assert row["bytes"] > 4 * MIB and not row["stack"]


@pytest.mark.parametrize("way, size, function",
                         [("malloc", MIB, "leak"), ("mprotect", 0, "open_pages")])
def test_memory_for_one_caller_keeps_that_caller(leak_in, way, size, function):
    recording, process = leak_in([LEAKS, way, size], "--map-stacks")
    row = recording.stop().json("growth", process.pid)[0]
    assert row["kind"] == "mapping" and function in row["stack"]
    assert row["bytes"] == pytest.approx(50 * MIB, rel=0.01)


@pytest.mark.parametrize("way, size", [
    ("malloc", 512), ("malloc", 200000), ("malloc", MIB), ("calloc", 4096), ("aligned", 4096),
    ("thread", 4096),
    pytest.param("realloc", 32768, marks=pytest.mark.guest)])
def test_a_leak_is_found_also_after_a_kill(leak_in, way, size):
    recording, process = leak_in([LEAKS, way, size], "--heap", "--heap-cost=none",
                                 "--stack-size=1K")
    process.kill()
    log = recording.wait()
    rows = log.json("growth", process.pid)
    check_leak(rows)
    assert rows[0]["scaled"] == (size < MIB) and not log.gaps()
    assert rows[0]["count"] == pytest.approx(50 * MIB / size, rel=0.3)
    assert sum(row["bytes"] for row in rows) < 54 * MIB
    assert len(log.events("allocation")) < 50 * MIB / size * 65536 / (256 << 10) * 1.2 + 300
    assert re.search(r"(?s)takes about .* longer.*cost", recording.stderr)


@pytest.mark.parametrize("compiler, flags",
                         [("musl-gcc", ""), ("musl-gcc", "-static"), ("gcc", "-static"),
                          ("gcc", "-l:libjemalloc.a -lstdc++ -lm"),
                          ("gcc", "-l:libtcmalloc_minimal.so.4")])
def test_other_mallocs_are_followed_from_the_first_instruction(record, compile_c, compiler, flags):
    program = compile_c(LEAKS_SOURCE, "-O2", "-fno-builtin", "-fno-optimize-sibling-calls",
                        *flags.split(), compiler=compiler)
    check_leak(record("-F", 0, "--heap", "--", program, "calloc", 4096).wait().json("growth"))


@pytest.mark.guest
def test_a_forked_child_is_followed(record):
    recording = record("-F", 0, "--heap", "--heap-cost=none", "--", LEAKS, "fork", 32768, "wait")
    assert recording.process.stdout.readline() == "ready\n"
    wait_until(lambda: len(recording.log.events("heap")) == 2, "the child's probes")
    check_leak(recording.finish().json("growth"))


OPERATORS = r"""
#include <cstdio>
#include <new>
char *volatile sink;
extern "C" __attribute__((noipa)) void leak() { sink = new char[4096]; }
extern "C" __attribute__((noipa)) void innocent() { delete[] (sink = new char[65536]); }
int main() {
    for (int i = 0; i < 12800; i++) { innocent(); leak(); }
    try { sink = new char[1UL << 55]; } catch (std::bad_alloc &) { return 0; }
    return 1;
}
"""


@pytest.mark.parametrize("library", ["", *PRELOADED.values()][:3])
def test_operator_new_is_followed_and_can_still_throw(record, compile_c, tmp_path, library):
    (tmp_path / "operators.cc").write_text(OPERATORS)
    program = compile_c(tmp_path / "operators.cc", "-O1", compiler="g++")
    rows = record("-F", 0, "--heap", "--", "env", f"LD_PRELOAD={library}",
                  program).wait().json("growth")
    assert blamed(rows, "leak") == pytest.approx(50 * MIB, rel=0.05) and blamed(rows,
                                                                                "innocent") < MIB


def test_an_allocator_that_is_loaded_later_is_followed(record, spawn, compile_c):
    library = compile_c("""
        #include <sys/mman.h>
        __attribute__((noipa)) void *je_malloc(size_t size) {
            return mmap(0, size, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        }
        __attribute__((noipa)) void je_free(void *block) { munmap(block, 1 << 20); }
        void leak(void) {
            for (int i = 0; i < 50; i++) { je_free(je_malloc(1 << 20)); je_malloc(1 << 20); }
        }
    """, "-shared", "-fPIC", name="libown.so")
    process = spawn(sys.executable, "-uc",
                    "import ctypes; print(input()); own = ctypes.CDLL(input()); print();"
                    "input(); own.leak(); print(); input()")
    ask(process)
    recording = record("-F", 0, "--heap", "--pid", process.pid)
    ask(process, str(library))
    wait_until(lambda: len(recording.log.events("heap")) == 2, "the library's probes")
    ask(process)
    check_leak(recording.stop().json("growth", process.pid))


def has_breakpoints(pid):
    """Whether its copy of the C library's code differs from the file."""
    line = next(line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if "r-xp" in line and "libc.so" in line)
    start, end = (int(address, 16) for address in line[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, open(line[5], "rb") as file:
        return os.pread(memory.fileno(), end - start, start) != os.pread(file.fileno(), end - start,
                                                                         int(line[2], 16))


@pytest.mark.guest
def test_only_the_target_has_probes_and_none_outlive_mmapd(record, spawn):
    target, bystander = (spawn(LEAKS, "malloc", MIB, "wait") for _ in range(2))
    assert target.stdout.readline() == bystander.stdout.readline() == "ready\n"
    recording = record("-F", 0, "--heap", "--pid", target.pid)
    assert has_breakpoints(target.pid) and not has_breakpoints(bystander.pid)
    recording.kill()
    wait_until(lambda: not has_breakpoints(target.pid), "the probes to go")
    assert ask(target) == "done"


def test_a_reload_starts_and_stops_it(record, spawn, tmp_path):
    config = tmp_path / "mmapd.conf"
    config.write_text("")
    process = spawn(LEAKS, "malloc", 4096, "wait")
    process.stdout.readline()
    recording = record("-F", 0, "--config", config, "--pid", process.pid)

    def reload(text, state):
        config.write_text(f"[mmapd]\n{text}")
        recording.signal(signal.SIGHUP)
        wait_until(lambda: state in [event["state"] for event in recording.log.events("heap")],
                   state)

    reload("heap = 1M", "followed")
    ask(process)
    recording.signal(signal.SIGUSR1)
    recording.log.wait_past()
    check_leak(recording.log.json("growth", process.pid))
    reload("heap = no", "stopped")
    wait_until(lambda: not has_breakpoints(process.pid), "the probes to go")
    assert not recording.stop().json("growth", process.pid)[0]["certain"]


def test_it_stops_where_it_costs_too_much(record, spawn):
    process = spawn(LEAKS, "churn", 1, "wait")
    process.stdout.readline()
    recording = record("-F", 0, "--heap=256M", "--pid", process.pid)
    process.stdin.close()
    wait_until(lambda: not has_breakpoints(process.pid), "mmapd to give up")
    log = recording.stop()
    assert re.search(r"no longer following.* \d+% of its CPU time.*--heap-cost=none",
                     recording.stderr)
    assert [event["state"] for event in log.events("heap")] == ["followed", "too-costly"]
    assert "--heap-cost=none" in log.run("growth", process.pid).stderr


def test_it_is_refused_where_it_cannot_work(record, nobody, unprivileged_perf):
    recording = record("--heap", "--", "true", place=nobody, ready=False)
    recording.wait(125)
    assert "--heap needs BPF" in recording.stderr


def test_redis_shows_its_own_callers_within_the_terminal(record, spawn, tmp_path):
    socket = tmp_path / "socket"
    server = spawn("redis-server", "--port", 0, "--unixsocket", socket, "--enable-debug-command",
                   "yes", "--save", "", cwd=tmp_path)
    wait_until(socket.exists, "Redis to start")

    def used():
        return int(re.findall(r"used_memory:(\d+)",
                              run("redis-cli", "-s", socket, "info", "memory").stdout)[0])

    recording = record("--heap", "--heap-cost=none", "--pid", server.pid)
    before = used()
    run("redis-cli", "-s", socket, "debug", "populate", 20000, "key", 2500)
    grown = used() - before
    log = recording.stop()
    assert blamed(log.json("growth", "--comm", "redis-server"),
                  "debugCommand") == pytest.approx(grown, rel=0.2)

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    log.run("growth", server.pid, "-n", 1, stdout=theirs, stdin=theirs)
    _, line = os.read(ours, 65536).decode().splitlines()
    os.close(ours)
    os.close(theirs)
    assert 90 < len(line) <= 100 and "createStringObject" in line


@pytest.mark.slow
def test_a_postgresql_backend_grows_and_is_killed(record, nobody):
    programs, data = Path("/usr/lib/postgresql/15/bin"), nobody.home / "data"
    nobody.run(programs / "initdb", "--no-sync", data)
    server = nobody.spawn(programs / "postgres", "-D", data, "-k", nobody.home, "-h", "")
    psql = programs / "psql", "-h", nobody.home, "-qAt", "postgres"
    wait_until(lambda: nobody.run(*psql, "-c", "", status=None).returncode == 0, "the server")
    recording = record("--heap", "--heap-cost=none", "--pid", server.pid)
    client = nobody.spawn(*psql)
    backend = int(ask(client, "select pg_backend_pid();"))
    wait_until(lambda: recording.log.json("events", "-t", "heap", "-p", backend, status=None),
               "its probes")
    held = "select sum(total_bytes) from pg_backend_memory_contexts;"
    before = int(ask(client, held))
    for number in range(3000):
        print(f"prepare p{number} as select * from pg_tables;", file=client.stdin)
    grown = int(ask(client, held)) - before
    os.kill(backend, signal.SIGKILL)
    wait_until(lambda: recording.log.json("why", backend)[0]["cause"] == "signal", "its death")

    log = recording.stop()
    allocations = [row for row in log.json("growth", backend) if row["kind"] == "allocations"]
    assert sum(row["bytes"] for row in allocations) == pytest.approx(grown, rel=0.2)
    assert "PrepareQuery" in allocations[0]["stack"]
    assert log.json("why", backend)[0]["sender_pid"] == os.getpid()
