"""Names of generated code, from perf-PID.map. Each JIT has a /tmp of its own where it can."""

import os
from pathlib import Path

import pytest
from harness import SANITIZED, ask, at, inner_pid, now, wait_until, workload
from stacks import Stacks

# Through a descriptor, because the program may itself lie below /tmp.
PRIVATE_TMP = ("unshare", "-m", "sh", "-c",
               'exec 3<"$0"; mount -t tmpfs none /tmp && exec /proc/self/fd/3 "$@"')


class Generator:
    def __init__(self, spawn, kind="anonymous", wrapper=()):
        self.process = spawn(*wrapper, *PRIVATE_TMP, workload("generator"), kind)
        self.address = self.process.stdout.readline().strip()
        self.pid = self.process.pid
        if wrapper:
            self.pid = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())
        self.map = Path(f"/proc/{self.pid}/root/tmp/perf-{inner_pid(self.pid)}.map")

    def line(self, name):
        return f"{self.address} 10 {name}\n"

    def append(self, text):
        with self.map.open("a") as file:
            file.write(text)

    def run(self):
        """Returns the options that select this run."""
        began = now()
        ask(self.process)
        return "--pid", self.pid, "--since", at(began), "--until", at(now())


def names(log, *selection):
    """Of the generated code that was running."""
    return {row["function"] for row in log.json("top", *selection)
            if row["object"] in ("[jit]", "[anon]") and row["self"]}


def is_nameless(found):
    return found and all(name.startswith("[anon]+0x") for name in found)


def follow(record, *generators):
    return record("-F", 499, "--pid", ",".join(str(each.pid) for each in generators))


@pytest.mark.threaded
def test_a_name_holds_until_its_address_is_used_again(record, spawn):
    jit = Generator(spawn)
    recording = follow(record, jit)
    runs = {}
    for name, write in [("first", jit.append), ("appended", jit.append),
                        ("rewritten", jit.map.write_text)]:
        write(jit.line(name))
        wait_until(lambda: name in [event["name"] for event in recording.log.events("jit")],
                   "the name")
        recording.log.wait_past()
        runs[name] = jit.run()
        recording.log.wait_past()
    log = recording.stop()
    assert {name: names(log, *run) for name, run in runs.items()} == {name: {name} for name in runs}


def test_memfd_code_and_containers_have_names(record, spawn):
    jits = Generator(spawn, "memfd"), Generator(spawn, wrapper=("unshare", "-pf", "--kill-child"))
    for jit in jits:
        jit.append(jit.line("void Cart.total(int)"))
    recording = follow(record, *jits)
    runs = [jit.run() for jit in jits]
    log = recording.stop()
    assert [names(log, *run) for run in runs] == [{"void Cart.total(int)"}] * 2


def test_a_bad_map_costs_only_its_own_process(record, spawn):
    good, half, linked, foreign, pipe, left_over, vast = jits = [Generator(spawn) for _ in range(7)]
    good.append(good.line("good"))
    half.append(half.line("half_written")[:-5])
    linked.map.with_name("other").write_text(linked.line("linked"))
    linked.map.symlink_to("other")
    foreign.append(foreign.line("foreign"))
    os.chown(foreign.map, 65534, 65534)
    os.mkfifo(pipe.map)
    left_over.append(left_over.line("left_over"))
    os.utime(left_over.map, (1, 1))
    vast.append(vast.line("far_from_the_end"))
    os.truncate(vast.map, 1 << 40)

    recording = follow(record, *jits)
    runs = [jit.run() for jit in jits]
    log = recording.stop()
    assert names(log, *runs[0]) == {"good"}
    assert [bool(is_nameless(names(log, *run))) for run in runs[1:]] == [True] * 6


def test_a_huge_map_keeps_its_latest_names_in_bounded_memory(record, spawn):
    jit = Generator(spawn)
    jit.append(jit.line("overruled"))
    recording = follow(record, jit)
    wait_until(lambda: recording.log.events("jit"), "the first name")
    jit.append(jit.line("passed over") + "".join(
        f"{n << 8:x} 80 JS:*function_{n} /srv/app/module.js:1:1\n" for n in range(1, 400_000)))
    wait_until(lambda: "function_399999 " in recording.log.run("events", "--type", "jit").stdout,
               "the last line")
    recording.log.wait_past()
    run = jit.run()
    assert SANITIZED or recording.count("status", "VmHWM") < 64 << 10
    assert "overruled" not in names(recording.stop(), *run)


@pytest.fixture
def with_host_tmp(record):
    """Records a command that writes to the real /tmp, and tidies up after it."""
    pids = []

    def start(*command, **options):
        recording = record("-F", 499, "--runtimes", "none", "--", "sh", "-c", 'echo $$; exec "$@"',
                           "-", *command, **options)
        pids.append(int(recording.process.stdout.readline()))
        return recording.wait()

    yield start
    for pid in pids:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def test_node_names_its_functions(with_host_tmp, tmp_path):
    (tmp_path / "app.js").write_text("""
        function crunch() { let x = 0; for (let i = 0; i < 1e6; i++) x ^= i; return x; }
        while (process.cpuUsage().user < 400000) crunch();""")
    log = with_host_tmp("node", "--perf-basic-prof", "app.js", cwd=tmp_path)
    stacks = Stacks.of(log)
    assert log.json("top")[0]["certain"]
    assert stacks.having(r"crunch .*app\.js:2").total() >= 30
    assert stacks.share(r"\[anon\]\+0x\w+$") < 0.05


def test_a_jvm_names_its_methods_as_it_exits(with_host_tmp, tmp_path):
    (tmp_path / "App.java").write_text("""class App {
        static int crunch(int x) { for (int i = 0; i < 1000000; i++) x = x * 31 + i; return x; }
        public static void main(String[] a) { for (int i = 0; i < 300; i++) sum += crunch(i); }
        static int sum;
    }""")
    log = with_host_tmp("java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
                        "-XX:TieredStopAtLevel=1", "-Xshare:auto", "App.java", cwd=tmp_path)
    assert Stacks.of(log).having(r"int App\.crunch\(int\)$").total() >= 30
    # Other methods may have been at those addresses earlier.
    assert not log.json("top")[0]["certain"] and "one moment only" in log.run("top").stderr


def test_the_stack_of_a_mapping_names_generated_code_without_any_sample(record, compile_c):
    program = compile_c(r"""
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <sys/wait.h>
        #include <unistd.h>
        void *leak(void) {
            void *volatile kept = mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            return kept;
        }
        int main(void) {
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
            memcpy(code, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8); /* Calls its argument. */
            if (fork())
                return wait(NULL) < 0;
            sprintf(path, "/tmp/perf-%d.map", getpid());
            FILE *map = fopen(path, "w");
            fprintf(map, "%lx 8 generated_leaker\n", (long)code);
            fclose(map);
            ((void (*)(void *))code)(leak);
            printf("%d\n", getpid());
            fflush(stdout);
            getchar();
        }""", "-fno-omit-frame-pointer")
    recording = record("-F", 0, "--map-stacks", "--", *PRIVATE_TMP, program)
    worker = int(recording.process.stdout.readline())
    wait_until(lambda: recording.log.events("jit"), "the name")
    assert "generated_leaker" in recording.finish().json("growth", worker)[0]["stack"]


# PHASES MILLISECONDS FILLERS LAG. Each phase names one address anew, and takes that name as its
# comm. The map's time stamp lags by LAG ms, as it does when the CPU that keeps the time stalls.
REUSER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct timeval stamps[2], lag = {0, atoi(argv[4]) * 1000};
    char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), name[64];
    memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6);
    sprintf(name, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(name, "w");
    for (long phase = 0, n = 0; phase < atoi(argv[1]); phase++) {
        for (long i = 0; i < atol(argv[3]); i++, n++)
            fprintf(map, "%lx 10 filler_%0200ld\n", 0x200000000000 + n % 1000 * 16, n);
        sprintf(name, "phase%ld", phase);
        fprintf(map, "%lx 6 %s\n", (long)code, name);
        fflush(map);
        gettimeofday(&stamps[0], NULL);
        timersub(&stamps[0], &lag, &stamps[1]);
        if (lag.tv_usec && futimes(fileno(map), stamps) < 0)
            return 1;
        prctl(PR_SET_NAME, name);
        for (clock_t end = clock() + atoi(argv[2]) * 1000; clock() < end;)
            ((void (*)(long))code)(300000);
    }
}
"""


@pytest.mark.parametrize("phases, milliseconds, fillers, lag",
                         [(8, 200, 0, 0), (300, 3, 0, 0), (5, 300, 10000, 0), (300, 3, 0, 12)],
                         ids=["slow", "faster than it is read", "megabytes a second",
                              "time stamps that lag"])
def test_a_reused_address_never_lends_another_name(record, compile_c, phases, milliseconds,
                                                   fillers, lag):
    log = record("-F", 999, "--", *PRIVATE_TMP, compile_c(REUSER), phases, milliseconds,
                 fillers, lag).wait()
    named = Stacks.of(log).having(r";phase\d+$")
    assert named.having(r"^(phase\d+);(.*;)?\1$") == named
    assert milliseconds < 100 or named.total() > phases * milliseconds / 3
