"""Source lines and inlined calls."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, build_go, run, wait_until
from stacks import Stacks

SOURCE = """#include <stdio.h>
#include <time.h>
static volatile long sink;
static inline __attribute__((always_inline)) void innermost(void) {
    for (int i = 0; i < 1000000; i++) sink += i;
}
static inline __attribute__((always_inline)) void between(void) {
    innermost();
}
__attribute__((noinline)) void holder(void) {
    between();
}
int main(int argc, char **argv) {
    while (clock() < 200000)
        holder();
    return argc > 1 && getchar() == 0;
}
"""
CHAIN = ";main;holder;between;innermost"


@pytest.fixture
def program(tmp_path):
    (tmp_path / "lines.c").write_text(SOURCE)
    run("gcc", "-O2", "-g", "lines.c", "-o", "program", cwd=tmp_path)
    return tmp_path / "program"


def split(program, *options):
    debug = Path(f"{program}.debug")
    run("objcopy", "--only-keep-debug", *options, program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    return debug


def test_inlined_calls_are_frames_and_outlast_the_file(record, program):
    log = record("-F", 1999, "--", program).wait()
    program.unlink()
    assert Stacks.of(log).share(CHAIN) > 0.8
    assert Stacks.of(log, "--no-inlines").share(";main;holder$") > 0.8

    # A sample at a function's entry gives it a second line.
    by_total = sorted(log.json("top", "--by", "line", "--limit", 0), key=lambda row: row["total"])
    rows = {row["function"]: row for row in by_total}
    assert [(rows[name]["line"], rows[name]["inlined"])
            for name in ("innermost", "between", "holder")] == [(5, True), (8, True), (11, False)]
    assert rows["holder"]["file"] == str(program.with_name("lines.c"))
    assert re.search(r"lines\.c:5 +innermost", log.run("top", "--by", "line").stdout)
    assert log.json("top", "--no-inlines")[0]["function"] == "holder"


def test_lines_are_kept_when_a_running_program_is_replaced(record, program):
    recording = record("-F", 1999, "--", program, "waits")
    wait_until(lambda: recording.log.events("sample"), "a sample")
    program.unlink()
    shutil.copy("/bin/true", program)
    wait_until(lambda: len(list((recording.log.directory / "store").glob("*.lines"))), "lines")
    recording.process.stdin.close()
    assert Stacks.of(recording.wait()).share(CHAIN) > 0.8


@pytest.mark.parametrize("form", ["split", "compressed", "dwz"])
def test_lines_come_from_a_separate_debug_file(record, program, tmp_path, form):
    if form == "dwz":
        run("dwz", "-m", tmp_path / "common.debug", program, shutil.copy(program, tmp_path / "b"))
    split(program, *["--compress-debug-sections"] * (form == "compressed"))
    log = record("-F", 1999, "--", program).wait()
    for path in program, *tmp_path.glob("*.debug"):
        path.unlink()
    assert Stacks.of(log).share(CHAIN) > 0.8


def test_a_debug_file_that_comes_later_serves_too(record, program, tmp_path):
    debug = split(program)
    hidden = debug.rename(tmp_path / "hidden")
    log = record("-F", 1999, "--", program).wait()
    assert not Stacks.of(log).having("innermost")
    hidden.rename(debug)
    assert Stacks.of(log).share(";between;innermost") > 0.8


def test_another_builds_lines_are_not_borrowed(record, program, tmp_path):
    run("strip", "--strip-debug", program)
    log = record("-F", 1999, "--", program).wait()
    (tmp_path / "lines.c").write_text("\n" + SOURCE.replace("200000", "200001"))
    run("gcc", "-O2", "-g", "lines.c", "-o", "program", cwd=tmp_path)
    assert Stacks.of(log).share(";main;holder$") > 0.8


def test_damaged_dwarf_costs_only_the_lines(record, program):
    header = re.search(r"\.debug_info +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", program).stdout)
    with program.open("r+b") as file:
        file.seek(int(header[1], 16) + 12)
        file.write(random.Random(1).randbytes(int(header[2], 16) - 12))
    assert Stacks.of(record("-F", 1999, "--", program).wait()).share(";main;holder$") > 0.8


def test_pprof_lists_the_source_and_names_the_program(record, program, tmp_path):
    log = record("-F", 1999, "--", program).wait()
    log.run("export", "--format", "pprof", "-o", tmp_path / "cpu.pb.gz")
    pprof = "env", f"HOME={tmp_path}", "go", "tool", "pprof", "-symbolize=none"
    assert re.search(r"\d+ms +[\d.]+ms +5: +for \(int i",
                     run(*pprof, "-list=innermost", tmp_path / "cpu.pb.gz").stdout)
    assert run(*pprof, "-top", tmp_path / "cpu.pb.gz").stdout.startswith("File: program\n")


CPP = """#include <map>
#include <regex>
#include <string>
int main(int argc, char **argv) {
    std::map<std::string, int> seen;
    return seen[argv[0]] += std::regex_match(argv[0], std::regex(argv[argc - 1]));
}"""

RUST = """use std::collections::BTreeMap;
fn main() {
    let seen: BTreeMap<_, _> = std::env::args().map(|word| (word.len(), word)).collect();
    println!("{:?}", seen);
}"""


def build(compiler, directory):
    if compiler == "go":
        return build_go(directory, 'package main\nimport "fmt"\nfunc main() { fmt.Println(1.5) }')
    source = directory / ("main.rs" if compiler == "rustc" else "main.cc")
    source.write_text(RUST if compiler == "rustc" else CPP)
    run(compiler, "-O", "-g", source, "-o", directory / "program", timeout=300)
    return directory / "program"


@pytest.mark.parametrize("compiler", [
    "g++", "go",
    pytest.param("clang++", marks=pytest.mark.slow),
    pytest.param("rustc", marks=pytest.mark.slow),
])
def test_lines_agree_with_llvm_symbolizer(tmp_path, compiler):
    program = build(compiler, tmp_path)
    listing = run("objdump", "-d", "-j", ".text", "--no-show-raw-insn", program).stdout
    instructions = re.findall(r"^ +(\w+):\t(?!int3|nop|cs nop|xchg|data16)", listing, re.M)
    addresses = sorted(int(each, 16) for each in random.Random(1).sample(instructions, 3000))
    text = "".join(f"{address:#x}\n" for address in addresses)
    ours = run(BUILD / "tests/synthetic/source-lines", program, input=text).stdout.split("\0")
    theirs = run("llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={program}",
                 input=text).stdout.splitlines()

    differences, inlined = [], 0
    for address, our, their in zip(addresses, ours, theirs):
        frames = json.loads(their)["Symbol"]
        rows = [row.split("\t") for row in our.splitlines()]
        # Without a line, llvm-symbolizer takes a file from the symbol table.
        expected = [(frame["Line"], Path(frame["FileName"]).name, frame["FunctionName"])
                    for frame in frames if len(frames) > 1 or frame["Line"]]
        found = [(int(line), Path(file).name, function or frames[-1]["FunctionName"])
                 for line, file, function in rows if len(rows) > 1 or int(line)]
        inlined += len(frames) > 1
        if found != expected:
            differences.append((hex(address), found, expected))
    assert inlined > 300
    # Go's own table has a few calls that its DWARF lacks.
    assert len(differences) <= (5 if compiler == "go" else 0), differences[:3]
