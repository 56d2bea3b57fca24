"""mmapctl and libmmapd on what the daemon really recorded."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from harness import BUILD, MMAPCTL, SANITIZED, SOURCE, ask, at, now, parse_time, run

PLUGIN = """
    int counter = 1;
    char zeroes[100000];
    int NAME(void) { return counter + zeroes[0]; }
"""

# Unloads one plugin, loads another in its place, unloads that too, and calls it from a thread.
HOST = r"""
    #include <dlfcn.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <sys/prctl.h>
    #include <unistd.h>

    static void *call(void *function)
    {
        printf("%d\n", gettid());
        fflush(stdout);
        prctl(PR_SET_DUMPABLE, 0);
        ((int (*)(void))function)();
        return NULL;
    }

    int main(int argc, char **argv)
    {
        void *function = NULL;
        pthread_t thread;

        for (int i = 1; i < argc; i += 2) {
            void *plugin = dlopen(argv[i], RTLD_NOW);
            function = dlsym(plugin, argv[i + 1]);
            getchar();
            printf("%d %p %p %p\n", getpid(), function, dlsym(plugin, "counter"),
                   (char *)dlsym(plugin, "zeroes") + 90000);
            fflush(stdout);
            getchar();
            dlclose(plugin);
        }
        pthread_attr_t attributes;
        static char stack[1 << 18];
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stack, sizeof(stack));
        pthread_create(&thread, &attributes, call, function);
        pthread_join(thread, NULL);
    }
"""


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def install_and_compile(compile_c, stage):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
    package = next(stage.rglob("libmmapd.pc")).parent
    flags = run("pkg-config", "--cflags", "--libs", "libmmapd",
                env={"PKG_CONFIG_PATH": str(package), "PKG_CONFIG_SYSROOT_DIR": str(stage),
                     "PKG_CONFIG_ALLOW_SYSTEM_CFLAGS": "1", "PKG_CONFIG_ALLOW_SYSTEM_LIBS": "1"})
    sanitizers = ["-fsanitize=address,undefined"] if SANITIZED else []
    return compile_c(next(stage.rglob("crash.c")), "-std=c99", "-pedantic", "-Wall", "-Werror",
                     *flags.stdout.split(), f"-Wl,-rpath,{package.parent}", *sanitizers,
                     name="crash")


def test_a_crash_in_an_unloaded_library(record, compile_c, tmp_path):
    plugins = {name: compile_c(PLUGIN, "-shared", "-fPIC", f"-DNAME={name}", name=f"lib{name}.so")
               for name in ("first", "other")}
    ids = {name: build_id(path) for name, path in plugins.items()}
    recording = record("-F", 0, "--", compile_c(HOST, "-pthread"),
                       *(word for name, path in plugins.items() for word in (path, name)))
    sights = {}
    for name in plugins:
        pid, *addresses = ask(recording.process).split()
        sights[name] = now(), addresses
        recording.log.wait_past()
        print(file=recording.process.stdin, flush=True)
    tid = recording.process.stdout.readline().strip()
    log = recording.wait(128 + signal.SIGSEGV)
    for path in plugins.values():
        path.unlink()

    assert sights["first"][1] == sights["other"][1]
    for name, (moment, addresses) in sights.items():
        code, data, bss = log.json("resolve", pid, *addresses, "--at", at(moment))
        assert (code["path"], code["build_id"]) == (str(plugins[name]), ids[name])
        assert [(row["symbol"], int(row["symbol_offset"], 16)) for row in (code, data, bss)] == \
            [(name, 0), ("counter", 0), ("zeroes", 90000)]
        assert data["build_id"] == ids[name] and code["mapped"] and code["certain"]

    function = addresses[0]
    assert re.match(rf"{function}: nothing: \S+/libother.so\+0x\w+ \(other\+0x0\) was here until "
                    rf"thread {pid} unmapped it [\d.]+ .?s earlier\n",
                    log.run("resolve", tid, function.removeprefix("0x")).stdout)
    assert [row["symbol"] for row in log.json("resolve", pid, function, "--history")][-2:] == \
        ["first", "other"]

    example = install_and_compile(compile_c, tmp_path / "stage")
    assert re.fullmatch(rf"\S+/libother.so\+0x\w+ in other, removed by thread {pid}\n",
                        run(example, log.directory, tid, function).stdout)


def test_the_library_exports_its_header_and_nothing_else():
    declared = set(re.findall(r"\b(mmapd_\w+)\(", (SOURCE / "include/mmapd.h").read_text()))
    exported = run("nm", "-D", "--defined-only", BUILD / "lib/public/libmmapd.so").stdout
    assert set(re.findall(r" [^A] (\S+)", exported)) == {
        f"{name}@@LIBMMAPD_0.{2 if re.search('endings|frame', name) else 1}" for name in declared}


def test_a_running_process_as_it_is_now(record, spawn, tmp_path):
    odd = tmp_path / os.fsdecode(b"a b\n\xff\x1b[2J")
    odd.write_bytes(bytes(4096))
    script = """if 1:
        import mmap, sys
        print(input(), flush=True)
        file = open(sys.argv[1], "r+b")
        views = mmap.mmap(file.fileno(), 0), mmap.mmap(-1, 1 << 24)
        print(input(), flush=True)
        input()
    """
    process = spawn(sys.executable, "-c", script, odd)
    recording = record("-F", 0, "--pid", process.pid)
    for _ in range(2):
        ask(process, "go")
    log, proc = recording.log, Path(f"/proc/{process.pid}")

    lines = (proc / "maps").read_bytes().splitlines(keepends=True)
    answer = log.run("maps", process.pid, "--at", "now", text=False).stdout
    named = [line for line in lines if b" /" in line or b"[vdso]" in line]
    assert [line for line in answer.splitlines(keepends=True) if line in named] == named
    assert any(b"a b\\012\xff" in line for line in named)

    last = log.json("usage", process.pid)[-1]
    spans = [[int(word, 16) for word in line.split()[0].split(b"-")] for line in lines
             if b"[vsyscall]" not in line]
    assert last["mapped_bytes"] == pytest.approx(sum(end - start for start, end in spans), abs=4096)
    assert last["by_kind"]["shared"] >= (1 << 24) + 4096

    [row] = log.json("ps")
    assert (row["pid"], row["ppid"], row["exited"]) == (process.pid, os.getpid(), None)
    assert row["comm"] + "\n" == (proc / "comm").read_text()
    assert parse_time(row["started"]) <= parse_time(row["first_seen"])

    recording.stop()
    status, [summary] = log.status(), log.json("verify")
    assert status["events"] == summary["events"] == len(log.json("events"))
    assert status["bytes"] == sum(path.stat().st_size for path in log.directory.rglob("*")
                                  if path.is_file())
    entry = next(path for path in log.directory.glob("*/*") if path.is_file())
    entry.write_bytes(entry.read_bytes()[:-1])
    assert log.json("verify", status=1)[0]["file"] == str(entry.relative_to(log.directory))


def test_follow_goes_through_rotation_and_restart(record, spawn):
    shell = spawn("sh", "-c", 'while read name; do /bin/$name; echo done; done')
    recording = record("-F", 0, "--pid", shell.pid)
    ask(shell, "true")
    follower = spawn(MMAPCTL, "-D", recording.log.directory, "events", "--follow", "--json",
                     "--type", "exec,gap", "--since", at(now()))

    def next_event():
        return json.loads(follower.stdout.readline())

    ask(shell, "false")
    assert next_event()["comm"] == "false"
    recording.signal(signal.SIGUSR1)
    ask(shell, "true")
    assert next_event()["comm"] == "true"
    recording.stop()
    recording = record("-F", 0, "--pid", shell.pid)
    ask(shell, "false")
    assert (next_event()["cause"], next_event()["comm"]) == ("restart", "false")

    bounded = recording.log.json("events", "--follow", "--type", "exec", "--until", "now")
    assert [row["comm"] for row in bounded] == ["true", "false", "true", "false"]


def test_a_container_is_found_by_its_cgroup_and_inner_pid(record, cgroup):
    container = "c0ffee00" * 8
    scope = cgroup.directory / f"docker-{container}.scope"
    scope.mkdir()
    process = cgroup.spawn("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec unshare -pf cat', scope)
    ask(process, "ready")
    log = record("-F", 0, "--no-data", "--cgroup", cgroup.directory).stop()

    [row] = log.json("ps", "--container", container[:12], "--pid", 1)
    assert (row["comm"], row["ppid"], row["unit"]) == ("cat", process.pid, scope.name)
    assert len(log.json("ps", "--unit", "docker-*", "--cgroup", cgroup.directory)) == 2
    code = [line for line in Path(f"/proc/{row['pid']}/maps").read_text().splitlines()
            if "x" in line.split()[1]]
    answer = log.run("maps", 1, "--container", container)
    assert answer.stdout.splitlines() == code and "--no-data" in answer.stderr
