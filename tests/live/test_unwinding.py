"""Stacks of real processes, against call trees that are known."""

import os
import random
import re
import shutil
from pathlib import Path

import pytest
from harness import SOURCE, run, wait_until, workload
from stacks import CALLTREE_FLAGS, Stacks

SOURCE_FILE = SOURCE / "tests/workloads/calltree.c"
# libc's frames have names only where its debug file is installed.
ROOT = r"^[^;]+;_start;[^;]+;[^;]+;main;"
ZSTD_MAGIC = re.escape(b"\x28\xb5\x2f\xfd")


@pytest.fixture
def profile(record):
    def take(*command, options=(), **keywords):
        return Stacks.of(record("-F", 1999, *options, "--", *command, **keywords).wait())

    return take


def test_time_is_split_as_it_was_spent(profile):
    stacks = profile(workload("calltree"), "split", 300)
    stacks.check(r";spin\b", ROOT + "split;(heavy|light);spin")
    assert stacks.share(";heavy;") == pytest.approx(0.75, abs=0.1)
    assert stacks.share(";light;") == pytest.approx(0.25, abs=0.1)


def test_a_handler_leads_back_to_what_it_interrupted(profile):
    profile(workload("calltree"), "signalled").check(
        r";spin\b", ROOT + "signalled;.+;handler;spin")


def test_the_vdso_is_unwound(record):
    log = record("-F", 1999, "--", workload("calltree"), "vdso").wait()
    assert sum(row["self"] for row in log.json("top") if row["object"] == "[vdso]") >= 10
    Stacks.of(log).check(r"clock_gettime|\[vdso\]", ROOT + "vdso;")


def test_kernel_frames_lie_above_their_system_call(profile):
    profile(workload("calltree"), "kernel").check(";syscall;.", ROOT + "kernel;syscall;[a-z_]")


def test_a_thread_has_a_root_and_a_name_of_its_own(profile):
    profile(workload("calltree"), "thread").check(
        r";spin\b", "^" + re.escape(r"a:b \x0a\x1b[1m\xff;") + r"[^;[]+;[^;]+;worker;spin")


@pytest.mark.parametrize("flags", [
    ["-fuse-ld=lld"],
    ["-static"],
    pytest.param(["-fuse-ld=bfd", "-no-pie"], marks=pytest.mark.slow),
    pytest.param(["-fuse-ld=gold"], marks=pytest.mark.slow),
    pytest.param(["-fuse-ld=mold"], marks=pytest.mark.slow),
], ids=" ".join)
def test_a_plt_has_its_caller(profile, compile_c, flags):
    stacks = profile(compile_c(SOURCE_FILE, *CALLTREE_FLAGS, *flags), "plt")
    stacks.check("sched_getcpu", ROOT + "plt;")


def test_a_stack_beyond_the_copy_is_marked_and_a_larger_copy_has_it(profile, tmp_path):
    command = workload("calltree"), "deep"
    profile(*command).check(r";spin\b", r"^calltree;\[truncated\](;descend){10,16};spin")
    whole = profile(*command, options=["--stack-size", "63K"], directory=tmp_path / "2")
    whole.check(r";spin\b", ROOT + "deep(;descend){50};spin")


def test_frame_pointers_go_on_where_the_copy_ends(profile, compile_c):
    program = compile_c(SOURCE_FILE, *CALLTREE_FLAGS, "-fno-omit-frame-pointer")
    stacks = profile(program, "deep").having(";spin$")
    assert stacks.share(";main;deep(;descend){50};spin") > 0.95


def test_frame_pointers_serve_where_there_are_no_tables(profile, compile_c):
    program = compile_c(SOURCE_FILE, *CALLTREE_FLAGS, "-fno-omit-frame-pointer",
                        "-fno-asynchronous-unwind-tables")
    assert profile(program, "split").having(";spin$").share(ROOT + r"split;\w+;spin") > 0.95


@pytest.mark.parametrize("flags", [[], ["-fuse-ld=lld", "-no-pie"]], ids=" ".join)
def test_code_copied_to_anonymous_memory_keeps_its_names(profile, compile_c, flags):
    program = compile_c(SOURCE_FILE, *CALLTREE_FLAGS, *flags) if flags else workload("calltree")
    profile(program, "copied").check(
        r";spin\b", r"^\w+;_start \[inferred\];.*;main \[inferred\];copied \[inferred\];spin \[inf")


def test_code_that_was_copied_before_the_recording_keeps_its_names(record, spawn):
    pid = spawn(workload("calltree"), "copied", 60000).pid
    maps = Path(f"/proc/{pid}/maps")
    wait_until(lambda: re.search(r"r-xp 0+ 00:00 0 \n.*/calltree", maps.read_text()), "a copy")
    recording = record("-F", 1999, "--pid", pid)
    wait_until(lambda: len(recording.log.events("sample")) > 50, "samples")
    assert Stacks.of(recording.stop()).share(r";main \[inferred\];copied \[inferred\];") > 0.5


def test_a_mapping_and_a_fault_have_the_stack_of_their_cause(record):
    recording = record("-F", 0, "--map-stacks", "--faults", 1, "--",
                       workload("calltree"), "generated", 1)
    pid = recording.process.stdout.readline().split()[0]
    recording.log.wait_past()
    for question in ["growth", pid], ["faults", "--by", "stack"]:
        stacks = [";".join(reversed(row["stack"] or [])) for row in recording.log.json(*question)]
        assert any(re.match("_start;.*;main;generated", stack) for stack in stacks), stacks


def test_generated_code_has_its_callers_and_a_name_that_came_later(record):
    recording = record("-F", 1999, "--", workload("calltree"), "generated")
    pid, start, size = recording.process.stdout.readline().split()
    recording.log.wait_past()
    names = Path(f"/tmp/perf-{pid}.map")
    try:
        names.write_text(f"{start} {size} count;down\n")
        recording.process.stdin.close()
        stacks = Stacks.of(recording.wait())
    finally:
        names.unlink()
    assert stacks.share(ROOT + "generated;count:down") > 0.8


def test_a_looping_stack_is_cut_short(profile):
    stacks = profile(workload("calltree"), "looping").having(r"\[anon\]\+\w+$")
    assert stacks.total() > 20
    assert stacks.share(r"^calltree;\[truncated\](;\[anon\]\+\w+){2}$") > 0.95


def test_a_32_bit_process_gets_no_invented_callers(profile, compile_c):
    program = compile_c(SOURCE_FILE, *CALLTREE_FLAGS, "-m32",
                        "-idirafter", "/usr/include/x86_64-linux-gnu")
    profile(program, "split").check(r";spin\b", r"^program;\[truncated\];spin")


def test_damaged_tables_cost_only_that_programs_callers(profile, tmp_path):
    damaged = Path(shutil.copy(workload("calltree"), tmp_path / "damaged"))
    header = re.search(r"\.eh_frame +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", damaged).stdout)
    with damaged.open("r+b") as file:
        file.seek(int(header[1], 16) + 24)
        file.write(random.Random(1).randbytes(int(header[2], 16) - 24))
    stacks = profile("sh", "-c", '"$0" split; "$1" split', damaged, workload("calltree"))
    stacks.check(r"^damaged;.*\bspin\b", r"^damaged;\[truncated\];")
    stacks.check(r"^calltree;.*\bspin\b", ROOT + "split;")


def test_cpython_stacks_reach_their_root(profile):
    stacks = profile("/usr/bin/python3", workload("interpreter.py"), 0.7)
    assert stacks.total() > 500
    assert stacks.share(r"\[truncated\]") <= 0.01, stacks.having("truncated")
    stacks.having(";_start;").check("_PyEval_EvalFrameDefault", "^python3;_start;.*;Py_BytesMain;")


GO = """package main

//go:noinline
func leaf(n int) (sum int) {
    for i := 0; i < n; i++ {
        sum += i * i % 7
    }
    return
}

//go:noinline
func middle() int { return leaf(60000000) + 1 }

func main() { println(middle()) }
"""


@pytest.mark.parametrize("mode", ["exe", pytest.param("pie", marks=pytest.mark.slow)])
def test_a_go_leaf_without_a_frame_has_its_caller(profile, tmp_path, mode):
    (tmp_path / "main.go").write_text(GO)
    run("go", "build", f"-buildmode={mode}", "-o", "program", "main.go", cwd=tmp_path,
        env={"GOCACHE": str(tmp_path / "cache"), "GOFLAGS": "", "GOPROXY": "off"})
    profile(tmp_path / "program").check(
        r";main\.leaf$", r"^program;runtime\.goexit[^;]*;runtime\.main;main\.main;main\.middle;")


def test_no_secret_on_the_stack_reaches_the_log(record):
    secret = os.urandom(16).hex()
    recording = record("-F", 1999, "--map-stacks", "--faults", 1, "--",
                       workload("calltree"), "secret")
    print(secret, file=recording.process.stdin, flush=True)
    log = recording.wait()
    Stacks.of(log).check(r";spin\b", ROOT + "secret;spin")

    contents = [path.read_bytes() for path in log.directory.rglob("*") if path.is_file()]
    unpacked = b"".join(
        run("zstd", "-dc", input=content[frame.start():], text=False, status=None).stdout
        for content in contents for frame in re.finditer(ZSTD_MAGIC, content))
    assert bytes(workload("calltree")) in unpacked, "the blocks were not unpacked"
    for start in range(len(secret) - 7):
        assert secret[start:start + 8].encode() not in b"".join([unpacked, *contents])
