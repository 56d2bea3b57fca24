"""What only aarch64 has. test_guest.py has left a log of x86-64 in /out, and reads ours."""

import os
import re
from pathlib import Path

import portable_log
from harness import run, status_of, workload
from stacks import Stacks

CPU = Path("/proc/cpuinfo").read_text().split()
JAVA = "/usr/lib/jvm/java-17-openjdk-arm64/bin/java"
ROOT = r"^\w+;_start;[^;]+;[^;]+;main;"
COMPILED = {
    "split": (r";spin\b", ROOT + "split;(heavy|light);spin"),
    "signalled": (r";spin\b", ROOT + "signalled;.+;__kernel_rt_sigreturn;handler;spin"),
    "vdso": (r";__kernel_clock|\[vdso\]", ROOT + "vdso;(.*cpu_milliseconds;)?clock_gettime;"),
    "plt": ("sched_getcpu", ROOT + "plt;"),
    "kernel": (";syscall;.", ROOT + "kernel;syscall;el0t"),
    "thread": (r";spin\b", r"^[^;]+;[^;[]+;[^;]+;worker;spin"),
    "deep": (r";spin\b", ROOT + "deep(;descend){50};spin"),
}
HANDWRITTEN = {
    "leaf": "leaf",
    "pushes": "pushes",
    "calls_without_record": "calls_without_record(;leaf)?",
    "shrink_wrapped": "shrink_wrapped(;leaf)?",
    "realigns": "realigns(;leaf)?",
    "nameless": r"(nameless|aarch64\+\w+)",
    "generated_leaf": r"\[anon\]\+\w+",
    "generated_frame": r"\[anon\]\+\w+",
}


def test_the_machine_is_as_asked_for():
    assert os.sysconf("SC_PAGESIZE") == int(os.environ["PAGE_SIZE"])
    assert ("paca" in CPU) == ("arm64.nopauth" not in Path("/proc/cmdline").read_text())


def test_stacks_are_whole(record):
    """In one recording, since the emulated kernel takes long to verify the BPF programs."""
    recording = record("-F", 499, "--", "sh")

    def stacks_of(program, *arguments):
        print(f"sh -c 'echo $$; exec {workload(program)}", *arguments, "'; echo end",
              file=recording.process.stdin, flush=True)
        pid, *said = iter(recording.process.stdout.readline, "end\n")
        assert said in ([], ["signed\n" if "paca" in CPU else "plain\n"])
        return lambda: Stacks.of(recording.log, "--pid", int(pid))

    # Here, reading the unwind tables can take longer than a sample waits.
    stacks_of("aarch64", "leaf"), stacks_of("calltree", "vdso")
    recording.log.wait_past()
    handwritten = {scene: stacks_of("aarch64", scene) for scene in HANDWRITTEN}
    compiled = {scene: stacks_of("calltree", scene, 500) for scene in COMPILED}
    print(workload("deaths"), "deep >/dev/null; true", file=recording.process.stdin, flush=True)
    deaths = recording.finish().json("why")

    for scene, frames in HANDWRITTEN.items():
        # An interrupt's frames may follow.
        handwritten[scene]().check(rf";({scene}|inner;(?!el0t)|leaf|\[anon|aarch64\+)",
                                   f"{ROOT}outer;inner;{frames}(;el0t|$)")
    for scene, (among, expected) in COMPILED.items():
        compiled[scene]().check(among, expected, at_least=10)
    assert [row["comm"] for row in deaths] == ["deaths"], deaths
    [row] = deaths
    assert row["stack"][:13] == ["write_to", "write_to_null", *["descend"] * 9, "deep", "main"]
    assert row["stack"][-1] == "_start"


def test_a_log_of_x86_64_reads_here():
    portable_log.check(Path("/out/x86_64"), "x86_64")


def test_a_log_is_left_for_x86_64(tmp_path):
    portable_log.write(tmp_path / "aarch64")
    run("cp", "-r", tmp_path / "aarch64", "/out")


def test_java_and_node_are_refused_and_the_launcher_is_confined(record):
    recording = record("-F", 19, "--", "sh", "-c",
                       f"{JAVA} -Xint -version 2>/dev/null; node --version; read line; true")
    recording.process.stdout.readline()
    launcher = status_of(recording.helpers("mmapd-launcher")[0])
    assert int(launcher["CapPrm"], 16) == 0
    assert (launcher["NoNewPrivs"], launcher["Seccomp"]) == ("1", "2")

    log = recording.finish()
    assert {(row["runtime"], row["state"]) for row in log.status()["runtimes"]} == {
        ("java", "other-architecture"), ("node", "other-architecture")}
    assert len(re.findall("not read, since .* on x86-64 only", log.run("status").stdout)) == 2
