"""Names for addresses: every linker and language, debug files, and the store."""

import os
import re
import shutil
import struct

import pytest
from harness import MMAPCTL, SANITIZED, run, wait_until
from stacks import Stacks

# Says its pid, where its image starts, and the address of hidden(); then echoes its input.
PROGRAM = r"""
#include <stdio.h>
#include <unistd.h>
extern char __ehdr_start[];
int initialized[8] = { 1 }, zeroed[4096];
__attribute__((noinline)) static void hidden(void) {
    for (int c; (c = getchar()) != EOF; fflush(stdout)) putchar(c);
}
int main(void) {
    printf("%d %p %p\n", getpid(), (void *)__ehdr_start, (void *)hidden);
    fflush(stdout);
    hidden();
    return initialized[0] - 1 + zeroed[0];
}
"""


class Started:
    def __init__(self, process):
        self.process = process
        self.pid, self.image, self.hidden = (int(word, 0) for word in
                                             process.stdout.readline().split())

    def name(self, log, **options):
        return log.json("resolve", self.pid, hex(self.hidden), **options)[0]["symbol"]


@pytest.fixture
def recorded(record, spawn):
    """Starts programs, and returns a log of them all, and then each."""
    def start(*programs):
        started = [Started(spawn(program)) for program in programs]
        pids = ",".join(str(each.pid) for each in started)
        return record("-F", 0, "--pid", pids).stop(), *started

    return start


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def split_debug(program, debug):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("strip", program)
    return debug


def expected_by_binutils(program):
    """The names for the last byte of each sized symbol, and for each PLT entry that is called."""
    names = {}
    for line in run("nm", "-S", "--defined-only", program).stdout.splitlines():
        if match := re.match(r"(\w+) (\w+) [TtWiDdBb] (initialized|zeroed|[^@]+)", line):
            if line.split()[2] in "TtWi" or match[3] in ("initialized", "zeroed"):
                names.setdefault(int(match[1], 16) + int(match[2], 16) - 1, set()).add(match[3])
    code = run("objdump", "-d", "--disassemble=main", program).stdout
    for address, name in re.findall(r"call +(\w+) <(\w+)[@$]plt>", code):
        names[int(address, 16)] = {f"{name}@plt"}
    return names


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_names_agree_with_binutils(recorded, compile_c, linker):
    modes = {"pie": ["-pie"], "fixed": ["-no-pie"], "static": ["-static"],
             "now": ["-Wl,-z,now", "-fcf-protection"]}
    if linker == "bfd":
        modes |= {"ibt": ["-Wl,-z,ibtplt"], "static-pie": ["-static-pie"],
                  "gaps": ["-Wl,-z,max-page-size=0x200000"],
                  "32": ["-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"]}
    programs = [compile_c(PROGRAM, f"-fuse-ld={linker}", "-Wl,--build-id", *flags, name=name)
                for name, flags in modes.items()]
    log, *started = recorded(*programs)

    for program, each in zip(programs, started):
        expected = expected_by_binutils(program)
        if program.name == "32":
            expected = {at: names for at, names in expected.items() if "@" not in min(names)}
        elif not program.name.startswith("static"):
            assert {"getpid@plt"} in expected.values()
        first = int(re.search(r"LOAD +\w+ (\w+)", run("readelf", "-lW", program).stdout)[1], 16)
        rows = log.json("resolve", each.pid, *(hex(at - first + each.image) for at in expected))
        wrong = {hex(at): (row["symbol"], names) for (at, names), row in zip(expected.items(), rows)
                 if row["symbol"] not in names}
        assert len(rows) == len(expected) >= 4 and not wrong, program.name
        assert each.name(log) == "hidden"
        assert log.json("resolve", each.pid, hex(each.hidden))[0]["build_id"] == build_id(program)


def test_a_stripped_function_does_not_take_its_neighbours_name(recorded, compile_c):
    stripped, partly = compile_c(PROGRAM, "-rdynamic", "-s"), compile_c(PROGRAM, name="partly")
    run("strip", "--strip-symbol=hidden", partly)
    log, *started = recorded(stripped, partly)
    assert [each.name(log) for each in started] == [None, None]


def test_debug_files_are_found_by_link_and_only_if_they_match(recorded, compile_c, tmp_path):
    programs = []
    for ids in "sha1", "none":
        for place, matches in (".", True), (".debug", True), (".", False):
            name, flag = f"app{len(programs)}", f"-Wl,--build-id={ids}"
            programs.append(compile_c(PROGRAM, flag, name=name))
            debug = split_debug(programs[-1], tmp_path / place / f"{name}.debug")
            run("objcopy", f"--add-gnu-debuglink={debug}", programs[-1])
            if not matches:
                other = compile_c(PROGRAM, flag, "-Dhidden=wrong", name="other")
                split_debug(other, debug)
    log, *started = recorded(*programs)
    assert [each.name(log) for each in started] == ["hidden", "hidden", None] * 2


def test_the_distributions_debug_file_is_found_by_build_id(recorded, compile_c):
    log, started = recorded(compile_c(PROGRAM))
    libc = next(row for row in log.json("maps", started.pid) if "/libc.so" in (row["path"] or ""))
    number = build_id(libc["path"])
    symbols = run("nm", f"/usr/lib/debug/.build-id/{number[:2]}/{number[2:]}.debug").stdout
    address = int(libc["start"], 16) + int(re.search(r"(\w+) t _int_malloc\n", symbols)[1], 16)
    # The recorder must have stored it: this reader has no debug files.
    answer = run("unshare", "-m", "sh", "-c", 'mount -t tmpfs none /usr/lib/debug && exec "$@"',
                 "-", MMAPCTL, "-D", log.directory, "resolve", started.pid, hex(address))
    assert "_int_malloc" in answer.stdout


def test_minidebuginfo_is_unpacked(recorded, compile_c, tmp_path):
    program = compile_c(PROGRAM)
    run("xz", split_debug(program, tmp_path / "mini"))
    run("objcopy", "--add-section", f".gnu_debugdata={tmp_path}/mini.xz", program)
    log, started = recorded(program)
    assert started.name(log) == "hidden"


def test_debuginfod_serves_what_the_store_lacks(recorded, compile_c, spawn, tmp_path):
    program = compile_c(PROGRAM, "-g", "-fuse-ld=lld", "-Wl,--build-id")
    split_debug(program, tmp_path / "served/program.debug")
    shutil.copy(program, tmp_path / "served")
    log, started = recorded(program)
    assert started.name(log) is None

    # It listens on every address, so it gets a network of its own.
    server = spawn("unshare", "-n", "sh", "-c", 'ip link set lo up && echo && exec "$@" 2>&1', "-",
                   "debuginfod", "-p", 8002, "-d", ":memory:", "-F", tmp_path / "served")
    server.stdout.readline()
    caches = (tmp_path / f"cache{n}" for n in range(1 << 30))

    def resolve(port):
        return run("nsenter", f"--net=/proc/{server.pid}/ns/net", MMAPCTL, "-D", log.directory,
                   "resolve", started.pid, hex(started.hidden),
                   env={"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1",
                        "DEBUGINFOD_CACHE_PATH": str(next(caches))})

    wait_until(lambda: "(hidden" in resolve(8002).stdout, "a name from the debug file")
    shutil.rmtree(log.directory / "store")
    wait_until(lambda: "(hidden" in resolve(8002).stdout, "a name without the store")

    server.terminate()
    server.wait()
    server = spawn("unshare", "-n", "sh", "-c", "ip link set lo up && echo && exec cat")
    server.stdout.readline()
    refused = resolve(8002)
    assert "hidden" not in refused.stdout and "DEBUGINFOD_URLS" in refused.stderr


def test_cpp_is_demangled(recorded, tmp_path):
    source = PROGRAM.replace("__attribute__((noinline)) static void hidden(void)", """
        namespace app { template<class T> struct Echo { static void run(); }; }
        #define hidden app::Echo<int>::run
        template<class T> void app::Echo<T>::run()""")
    run("g++", "-xc++", "-", "-o", tmp_path / "program", input=source)
    log, started = recorded(tmp_path / "program")
    assert started.name(log) == "app::Echo<int>::run"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_is_demangled(recorded, tmp_path, flags):
    run("/usr/bin/rustc", "--crate-name=app", *flags, "-o", tmp_path / "program", "-", input="""
        mod echo { pub fn run() { std::io::stdin().read_line(&mut String::new()).unwrap(); } }
        fn main() { println!("{} 0 {:p}", std::process::id(), echo::run as fn()); echo::run(); }""")
    log, started = recorded(tmp_path / "program")
    assert started.name(log) == "app::echo::run"


def test_go_has_names_even_when_stripped(recorded, compile_c, tmp_path):
    (tmp_path / "main.go").write_text("""package main
        import ("syscall"; "unsafe")
        func wait() { syscall.Read(0, make([]byte, 1)) }
        func main() {
            f := wait
            syscall.Dup2(1, 2)
            println(syscall.Getpid(), 0, **(**uintptr)(unsafe.Pointer(&f)))
            f()
        }""")
    run("go", "build", "-o", "whole", "main.go", cwd=tmp_path,
        env={"GOCACHE": str(tmp_path / "cache"), "GOPROXY": "off"})
    run("strip", "-o", tmp_path / "stripped", tmp_path / "whole")

    # From Go 1.26 on, the start of the code is not in the table's header, but in .go.module.
    symbols = {line.split()[-1]: line.split()[0]
               for line in run("nm", tmp_path / "whole").stdout.splitlines()}
    table, text, wait = (int(symbols[name], 16)
                         for name in ("runtime.pclntab", "runtime.text", "main.wait"))
    image = bytearray((tmp_path / "stripped").read_bytes())
    header = re.search(b"[\xf0\xf1]\xff{3}\0\0.\x08.{16}" + re.escape(struct.pack("<Q", text)),
                       image, re.DOTALL)
    assert header
    struct.pack_into("<Q", image, header.end() - 8, 0)
    (tmp_path / "newer").write_bytes(image)
    (tmp_path / "module").write_bytes(struct.pack("<Q168xQ", table, text))
    run("objcopy", "--add-section", f".go.module={tmp_path}/module", tmp_path / "newer")
    # An older runtime refuses such a header, so another program maps the file.
    base, = struct.unpack_from("<Q", image, 64 + 16)  # PT_PHDR's address lies in the first page.
    mapper = compile_c(r"""
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            char *file = mmap(0, OFFSET + 1, PROT_EXEC, MAP_PRIVATE, open(PATH, O_RDONLY), 0);
            dprintf(1, "%d 0 %p\n", getpid(), file + OFFSET);
            return getchar() == 0;
        }""", f'-DPATH="{tmp_path}/newer"', f"-DOFFSET={wait - (base & ~0xfff)}")

    log, *started = recorded(tmp_path / "whole", tmp_path / "stripped", mapper)
    assert [each.name(log) for each in started] == ["main.wait"] * 3


def test_a_lying_or_cut_file_gives_no_symbol(recorded, compile_c, tmp_path):
    image = compile_c(PROGRAM).read_bytes()
    table, = struct.unpack_from("<Q", image, 0x28)
    symtab = next(at for at in range(table, len(image), 64) if image[at + 4] == 2)

    def patched(at, value):
        return image[:at] + value + image[at + len(value):]

    variants = [image[:table + 100], patched(0x28, b"\xff" * 8), patched(0x3c, b"\xff\xfe"),
                patched(symtab + 24, b"\xf0" * 8), patched(symtab + 32, b"\x00\x00\x00\x00\x18"),
                patched(symtab + 40, b"\xff\xff"), patched(symtab + 56, bytes(8)), image]
    programs = [tmp_path / f"variant{n}" for n in range(len(variants))]
    for program, content in zip(programs, variants):
        program.write_bytes(content)
        program.chmod(0o755)
    log, *started = recorded(*programs)
    assert [each.name(log) for each in started] == [None] * 7 + ["hidden"]
    log.run("verify")


def test_a_log_names_its_addresses_anywhere_and_a_damaged_store_heals(recorded, compile_c, record,
                                                                      tmp_path):
    program = compile_c(PROGRAM)
    log, started = recorded(program)
    entry, = log.directory.glob(f"store/*-{build_id(program)}.sym")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert started.name(log) is None
    checked = log.run("verify", status=1)
    assert entry.name in checked.stdout + checked.stderr

    record("-F", 0, "--pid", started.pid).stop().run("verify")
    program.unlink()
    log.directory = log.directory.rename(tmp_path / "elsewhere")
    assert started.name(log) == "hidden"


def test_the_store_keeps_to_half_of_the_log(record, compile_c, tmp_path):
    names = "".join(f"char v{os.urandom(24).hex()} = 1;\n" for _ in range(2000))
    image = compile_c(names + "int main(void) { return 0; }").read_bytes()
    programs = [tmp_path / f"copy{n}" for n in range(16)]
    for n, program in enumerate(programs):
        program.write_bytes(image + bytes([n]))
        program.chmod(0o755)
    log = record("-F", 0, "--max-size", "1M", "--", "sh", "-c", 'for p; do "$p"; done', "-",
                 *programs).wait()
    assert 400_000 < sum(entry.stat().st_size for entry in log.directory.glob("store/*")) <= 1 << 19


def with_many_symbols(program, count):
    """Moves the symbol table to the end of the file, with so many more in its largest section."""
    image = bytearray(program.read_bytes())
    table, = struct.unpack_from("<Q", image, 0x28)
    sections = [struct.unpack_from("<IIQQQQIIQQ", image, at) for at in range(table, len(image), 64)]
    symtab = next(n for n, section in enumerate(sections) if section[1] == 2)
    strtab, largest = sections[symtab][6], max(range(len(sections)), key=lambda n: sections[n][5])
    symbols, strings = (image[sections[n][4]:][:sections[n][5]] for n in (symtab, strtab))
    for n in range(count):
        address = sections[largest][3] + 65536 + n * 7919 % count * 8
        symbols += struct.pack("<IBBHQQ", len(strings), 0x12, 0, largest, address, 8)
        strings += b"function_%0100d\0" % n
    for n, content in (symtab, symbols), (strtab, strings):
        struct.pack_into("<QQ", image, table + 64 * n + 24, len(image), len(content))
        image += content
    program.write_bytes(image)


@pytest.mark.parametrize("count", [300_000, pytest.param(3_000_000, marks=pytest.mark.slow)])
def test_a_huge_executable_fits_in_memory(record, compile_c, count):
    program = compile_c(PROGRAM.replace("zeroed[4096]", "zeroed[1 << 23]"))
    with_many_symbols(program, count)
    os.truncate(program, 400 << 20)
    recording = record("-F", 0, "--", program)
    started = Started(recording.process)
    wait_until(lambda: list(recording.log.directory.glob(f"store/*-{build_id(program)}.sym")),
               "its entry")
    assert SANITIZED or recording.count("status", "VmHWM") < 32 << 10
    log = recording.finish()
    assert started.name(log) == "hidden" and not log.gaps()


def test_processes_that_live_for_milliseconds_have_names(record, compile_c):
    program = compile_c("""
        #include <time.h>
        static void brief(void) { for (volatile int i = 0; i < 9999; i++); }
        int main(void) { while (clock() < CLOCKS_PER_SEC / 500) brief(); }""", name="short")
    log = record("-F", 1999, "--", "sh", "-c", 'for i in $(seq 60); do "$0"; done', program).wait()
    stacks = Stacks.of(log, "--comm", "short")
    assert stacks.having(";main;brief").total() >= 20
    assert not stacks.having(r"short\+0x\w+;.*;main|main;short\+0x|\[truncated\].*brief")
