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


def test_a_stack_beyond_a_given_size_is_marked_and_explained(record):
    log = record("-F", 1999, "--stack-size", "16K", "--", workload("calltree"), "deep").wait()
    Stacks.of(log).check(r";spin\b", r"^calltree;\[truncated\](;descend){10,16};spin")
    assert "truncated, mostly for being deeper than what was copied" in log.run("top").stderr


@pytest.mark.parametrize("privileged", [True, False])
def test_a_deep_stack_is_whole_without_an_option(record, here, loner, privileged):
    log = record("-F", 499, "--", shutil.copy(workload("calltree"), loner.home), "deep", 300,
                 place=here if privileged else loner).wait()
    assert Stacks.of(log).having(r";spin\b").share(ROOT + "deep(;descend){50};spin") > 0.9


HUGE_FRAME = """
#include <pthread.h>
#include <string.h>
#include <time.h>
#define KEEP __attribute__((noinline))
KEEP void spin(void) { while (clock() < 400000) for (volatile int i = 0; i < 100000; i++); }
KEEP int descend(int n) { volatile char room[2000]; n ? descend(n - 1) : spin(); return *room; }
KEEP void *huge(void *none) {
    char room[1 << 20];
    asm volatile("" :: "r"(memset(room, 1, sizeof room)) : "memory");
    return none + descend(40);
}
int main(int argc, char **argv) {
    pthread_t thread;
    return argc > 1 ? pthread_create(&thread, 0, huge, 0) || pthread_join(thread, 0) : !huge(argv);
}"""


@pytest.mark.parametrize("arguments", [[], ["in a thread"]])
def test_a_huge_frame_is_passed_over(record, compile_c, arguments):
    program = compile_c(HUGE_FRAME, *CALLTREE_FLAGS)
    stacks = Stacks.of(record("-F", 99, "--", program, *arguments).wait()).having(r";spin\b")
    assert stacks.total() > 20
    assert stacks.share(r"^program;[^[]+;huge(;descend){41};spin") > 0.9


def test_frame_pointers_go_on_where_the_copy_ends(profile, compile_c):
    program = compile_c(SOURCE_FILE, *CALLTREE_FLAGS, "-fno-omit-frame-pointer")
    stacks = profile(program, "deep", options=["--stack-size", "16K"]).having(";spin$")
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


@pytest.mark.parametrize("scene, among, expected", [
    ("split", r";spin\b", "split;(heavy|light);spin"),
    ("signalled", r";spin\b", "signalled;.+;handler;spin"),
    ("kernel", ";syscall;.", r"kernel;syscall;\[vdso\]"),
    ("plt", "sched_getcpu@plt", "plt;sched_getcpu@plt"),
])
def test_a_32_bit_stack_is_whole(profile, compile_c, scene, among, expected):
    program = compile_c(SOURCE_FILE, *CALLTREE_FLAGS, "-m32",
                        "-idirafter", "/usr/include/x86_64-linux-gnu")
    # A PLT entry is one instruction, and gets few of the samples.
    stacks = profile(program, scene, 1000 if scene == "plt" else 100).having(among)
    assert stacks.total() > 0 and stacks.share(ROOT + expected) > 0.9, stacks


@pytest.mark.parametrize("is_split", [False, True])
def test_debug_frame_serves_where_there_is_no_eh_frame(profile, compile_c, is_split):
    program = compile_c(SOURCE_FILE, *CALLTREE_FLAGS, "-g", "-gz",
                        "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    if is_split:
        run("objcopy", "--only-keep-debug", program, f"{program}.debug")
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program)
    profile(program, "split").check(r";spin\b", ROOT + "split;(heavy|light);spin")


ASSEMBLY = r"""
#include <time.h>
#define KEEP __attribute__((noinline))
asm(".text; .globl bare; .type bare, @function; bare:" PROLOGUE
    "; mov $3000000, %ecx; 1: imul %rax, %rax; rol $7, %rax; dec %ecx; jnz 1b;" EPILOGUE
    "; ret; .fill 32, 1, 0x90");
void bare(void);
KEEP void inner(void) { bare(); }
KEEP void outer(void) { inner(); }
int main(void) { while (clock() < 150000) outer(); }"""


@pytest.mark.parametrize("prologue, epilogue, expected", [
    ("", "", ROOT + "outer;inner;bare"),
    ("push %rbx; mov %rdi, %rbx; push %rbp; push %r12; sub $200, %rsp; xor %ebp, %ebp",
     "add $200, %rsp; pop %r12; pop %rbp; pop %rbx", ROOT + "outer;inner;bare"),
    ("push %rbp; mov %rsp, %rbp; push 8(%rbp)", "leave", ROOT + "outer;inner;bare"),
    ("jmp 2f; 2: push $0", "pop %rax", r"^program;\[truncated\];bare"),
], ids=["no frame", "pushes", "frame pointer", "not understood"])
def test_assembly_without_a_rule_or_a_size(profile, compile_c, prologue, epilogue, expected):
    program = compile_c(ASSEMBLY, *CALLTREE_FLAGS, "-fno-omit-frame-pointer",
                        f'-DPROLOGUE="{prologue}"', f'-DEPILOGUE="{epilogue}"')
    assert profile(program).share(expected) > 0.9


STUBS = r"""
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#define KEEP __attribute__((noinline))
/* sub $8, %rsp; call *%rdi; add $8, %rsp; ret: what CPython's -X perf generates. */
static const char code[] = "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3";
static void (*stub)(void (*)(void));
KEEP void spin(void) { while (clock() < 150000) for (volatile int i = 0; i < 100000; i++); }
KEEP void middle(void) { stub(spin); }
int main(void) {
    stub = memcpy(mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), code, sizeof code);
    mprotect(stub, 4096, PROT_READ | PROT_EXEC);
    stub(middle);
}"""


def test_an_interpreters_stubs_are_passed(profile, compile_c):
    stub = r"\[anon\]\+\w+;"
    profile(compile_c(STUBS, *CALLTREE_FLAGS)).check(r";spin\b", f"{ROOT}{stub}middle;{stub}spin")


GENERATED_LEAF = r"""
#include <string.h>
#include <sys/mman.h>
#include <time.h>
/* Between the two: 1: dec %rdi; jnz 1b */
static const char code[] = PROLOGUE "\x48\xff\xcf\x75\xfb" EPILOGUE "\xc3";
static void (*leaf)(long);
__attribute__((noinline)) void caller(void) { leaf(1000000); }
int main(void) {
    leaf = memcpy(mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), code, sizeof code);
    while (clock() < 150000)
        caller();
}"""


@pytest.mark.parametrize("prologue, epilogue, below_main", [
    ("", "", r"\[unknown\]"),
    (r"\x6a\x00", r"\x58", r"\[unknown\]"),
    (r"\x55\x48\x89\xe5", r"\x5d", "caller"),
], ids=["no frame", "pushes", "frame pointer"])
def test_a_generated_leaf_does_not_lose_its_caller_silently(profile, compile_c, prologue, epilogue,
                                                            below_main):
    program = compile_c(GENERATED_LEAF, *CALLTREE_FLAGS, "-fno-omit-frame-pointer",
                        f'-DPROLOGUE="{prologue}"', f'-DEPILOGUE="{epilogue}"')
    stacks = profile(program)
    assert stacks.share(rf"{ROOT}{below_main};\[anon\]") > 0.9
    assert not stacks.having(r";main;\[anon\]")


def test_damaged_tables_give_no_wrong_callers(profile, tmp_path):
    damaged = Path(shutil.copy(workload("calltree"), tmp_path / "damaged"))
    header = re.search(r"\.eh_frame +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", damaged).stdout)
    with damaged.open("r+b") as file:
        file.seek(int(header[1], 16) + 24)
        file.write(random.Random(1).randbytes(int(header[2], 16) - 24))
    stacks = profile("sh", "-c", '"$0" split; "$1" split', damaged, workload("calltree"))
    stacks.check(r"^damaged;.*\bspin\b",
                 rf"(^damaged;\[truncated\];|{ROOT})(split;)?((heavy|light);)?spin")
    stacks.check(r"^calltree;.*\bspin\b", ROOT + "split;")


def test_cpython_stacks_reach_their_root(profile):
    stacks = profile("/usr/bin/python3", workload("interpreter.py"), 0.7)
    assert stacks.total() > 500
    assert stacks.share(r"\[truncated\]") <= 0.01, stacks.having("truncated")
    stacks.having(";_start;").check(";<module>", "^python3;_start;.*;Py_BytesMain;")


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
