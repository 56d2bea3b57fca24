"""Names for code that no ordinary symbol table covers."""

import re
import zipfile
from pathlib import Path

import pytest
from harness import ask, run, wait_until
from stacks import Stacks

LIBRARY = """
__attribute__((noinline)) static void LEAF(void) { for (volatile long i = 0; i < 2000000; i++); }
void entry(void) { LEAF(); asm volatile(""); }"""

CALLER = """#include <time.h>
void entry(void);
int main(void) { while (clock() < 200000) entry(); }"""

LOADER = """#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
static void (*load(int fd, long at))(void) {
    char *base = mmap(0, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Elf64_Ehdr e;
    Elf64_Phdr p;
    pread(fd, &e, sizeof e, at);
    for (int i = 0; i < e.e_phnum; i++)
        if (pread(fd, &p, sizeof p, at + e.e_phoff + i * sizeof p) > 0 && p.p_flags & PF_X)
            mmap(base + p.p_vaddr, p.p_filesz, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd,
                 at + p.p_offset);
    return (void *)(base + e.e_entry);
}
int main(int argc, char **argv) {
    int fd = open(argv[1], O_RDONLY);
    void (*a)(void) = load(fd, atol(argv[2])), (*b)(void) = load(fd, atol(argv[3]));
    while (clock() < 200000)
        a(), b();
    return read(0, &fd, 1);
}"""


def pack_in_zip(path, libraries):
    with zipfile.ZipFile(path, "w") as archive:
        for library in libraries:
            member = zipfile.ZipInfo(library.name)
            member.extra = bytes(-(archive.fp.tell() + 30 + len(library.name)) % 4096)
            archive.writestr(member, library.read_bytes())


def append_to_a_program(path, libraries):
    parts = [each.read_bytes() for each in (Path("/bin/true"), *libraries)]
    path.write_bytes(b"".join(part + bytes(-len(part) % 4096) for part in parts))


@pytest.mark.parametrize("pack", [pack_in_zip, append_to_a_program])
def test_libraries_inside_another_file(record, compile_c, tmp_path, pack):
    libraries = [compile_c(LIBRARY, "-O2", "-shared", "-fPIC", "-nostdlib", f"-DLEAF={name}",
                           f"-Wl,-e,entry,-soname,lib{name}.so", name=name)
                 for name in ("first", "second")]
    pack(tmp_path / "app", libraries)
    offsets = [(tmp_path / "app").read_bytes().index(each.read_bytes()) for each in libraries]
    recording = record("-F", 1999, "--", compile_c(LOADER), tmp_path / "app", *offsets)
    wait_until(lambda: len(recording.log.events("sample")) > 300, "samples")
    recording.process.stdin.close()
    log = recording.wait()
    for name in "first", "second":
        assert Stacks.of(log).share(f"^program;_start;.*;main;entry;{name}") > 0.3
        assert {row["object"] for row in log.json("top") if row["function"] == name} == {
            f"lib{name}.so"}


def test_a_library_without_section_headers(record, compile_c, tmp_path):
    library = compile_c(LIBRARY, "-O2", "-shared", "-fPIC", name="libbare.so")
    program = compile_c(CALLER, library, f"-Wl,-rpath,{tmp_path}")
    with library.open("r+b") as file:
        for position, size in (40, 8), (60, 4):  # e_shoff; e_shnum and e_shstrndx.
            file.seek(position)
            file.write(bytes(size))
    stacks = Stacks.of(record("-F", 1999, "--", program).wait())
    assert stacks.share(r"^program;_start;.*;main;entry;libbare\.so\+0x\w+") > 0.8


def test_stripped_code_is_one_row_for_each_function(record, compile_c):
    program = compile_c(LIBRARY + "\n" + CALLER, "-O2")
    start = int(re.search(r"^(\w+) t LEAF", run("nm", program).stdout, re.M)[1], 16)
    run("strip", program)
    first = record("-F", 1999, "--", program).wait().json("top")[0]
    assert first["function"] == f"program+{start:#x}" and first["self_share"] > 0.8


PRECOMPILED = r"""#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
static const char code[] = "\x55\x48\x89\xe5\xb9\0\0\x40\0\xff\xc9\x75\xfc\x5d\xc3";
int main(int argc, char **argv) {
    int fd = open(argv[1], O_RDWR | O_CREAT, 0644);
    char path[64];
    pwrite(fd, code, sizeof code, 4096);
    void (*method)(void) = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 4096);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    dprintf(open(path, O_WRONLY | O_CREAT, 0644), "%lx %zx Method\n", (long)method, sizeof code);
    while (clock() < 200000)
        method();
    getchar();
    return unlink(path);
}"""


def test_a_perf_map_names_code_in_a_file_that_is_not_elf(record, compile_c, tmp_path):
    recording = record("-F", 1999, "--", compile_c(PRECOMPILED), tmp_path / "image.dll")
    wait_until(lambda: len(recording.log.events("sample")) > 300, "samples")
    recording.process.stdin.close()
    assert Stacks.of(recording.wait()).share(";main;Method") > 0.8


# Its filter is attached to nothing. It runs only when this process asks the kernel to test it.
BPF_USER = """#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int main(void) {
    static struct bpf_insn code[2000] = { { BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1 } };
    static char packet[64];
    for (int i = 1; i < 1999; i++)
        code[i] = (struct bpf_insn){ BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3 };
    code[1999].code = BPF_JMP | BPF_EXIT;
    static union bpf_attr load, test;
    load = (union bpf_attr){ .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 2000,
        .insns = (long)code, .license = (long)"MIT", .prog_name = "multiplies" };
    test.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    test.test.data_in = (long)packet;
    test.test.data_size_in = sizeof packet;
    test.test.repeat = 1000;
    dprintf(1, "loaded\\n");
    for (getchar(); clock() < 600000;)
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &test, sizeof test) < 0)
            return 1;
    dprintf(1, "done\\n");
    while (getchar() != EOF);
}"""


@pytest.mark.guest
@pytest.mark.parametrize("is_older", [False, True])
def test_a_bpf_program_has_its_name(record, spawn, compile_c, is_older):
    program = compile_c(BPF_USER)
    recording = None if is_older else record("-F", 199, "--", program)
    process = spawn(program) if is_older else recording.process
    process.stdout.readline()
    recording = recording or record("-F", 199, "--pid", process.pid)
    assert ask(process) == "done"
    recording.log.wait_past()
    process.stdin.close()
    rows = recording.wait().json("top")
    [named] = (row for row in rows if re.fullmatch(r"bpf_prog_\w{16}_multiplies", row["function"]))
    assert (named["object"], named["runtime"]) == ("[kernel]", "kernel") and named["self"] > 10
    # Other tests' programs run on tracepoints here, and may be gone before they are named.
    nameless = sum(row["self"] for row in rows if row["function"].startswith("[kernel]+"))
    assert nameless < named["self"] / 10
