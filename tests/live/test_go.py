"""Go programs, whose names, lines and unwind rules all come from the runtime's own table."""

import pytest
from harness import build_go, run
from stacks import Stacks

ROOT = r"^program;runtime\.goexit[^;]*;runtime\.main;main\.main;"

PLAIN = """package main

func square(i int) int { return i * i * i * i % 7 }

//go:noinline
func leaf(n int) (sum int) {
    for i := 0; i < n; i++ {
        sum += square(i)
    }
    return
}

//go:noinline
func middle() int { return leaf(100000000) + 1 }

func main() { println(middle()) }
"""

WITH_C = """package main

/*
#include <time.h>
__attribute__((noinline)) static void leaf(void) {
    __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
    for (volatile long i = 0; i < 2000000; i++);
}
__attribute__((noinline)) static void entry(void) { leaf(); __asm__ volatile(""); }
*/
import "C"

//go:noinline
func viaC() { C.entry() }
func main() { for C.clock() < 300000 { viaC() } }
"""

EXPORTED = """package main

import "C"

//export Work
//go:noinline
func Work() (sum int) {
    for i := 0; i < 200000000; i++ {
        sum += i * i % 7
    }
    return
}
func main() {}
"""

ALLOCATING = """package main

var kept []byte

//go:noinline
func allocate() { kept = make([]byte, 40000) }
func main() { for i := 0; i < 60000; i++ { allocate() } }
"""


@pytest.mark.parametrize("flags", [
    [],
    ["-ldflags=-s -w"],
    pytest.param(["-buildmode=pie", "-ldflags=-s -w"], marks=pytest.mark.slow),
    pytest.param(["-buildmode=pie", "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld"],
                 marks=pytest.mark.slow),
], ids=" ".join)
def test_a_leaf_has_its_caller_its_lines_and_its_inlined_call(record, tmp_path, flags):
    program = build_go(tmp_path, PLAIN, *flags)
    log = record("-F", 1999, "--", program).wait()
    program.unlink()
    Stacks.of(log).check(r";main\.square$", ROOT + r"main\.middle;main\.leaf;main\.square")
    row = next(row for row in log.json("top", "--by", "line") if row["function"] == "main.square")
    assert (row["file"], row["line"], row["inlined"]) == (str(tmp_path / "main.go"), 3, True)


def test_c_keeps_its_go_callers_even_if_stripped(record, tmp_path):
    program = build_go(tmp_path, WITH_C, "-buildmode=pie")
    run("strip", program)
    stacks = Stacks.of(record("-F", 1999, "--", program).wait())
    assert stacks.share(ROOT + r"main\.viaC;.*runtime\.asmcgocall[^;]*(;program\+0x\w+){2}") > 0.8


def test_go_keeps_its_c_callers(record, compile_c, tmp_path):
    library = build_go(tmp_path, EXPORTED, "-buildmode=c-archive").rename(tmp_path / "go.a")
    program = compile_c("long Work(void); int main(void) { return Work() == 1; }", "-O2", library)
    stacks = Stacks.of(record("-F", 1999, "--", program).wait())
    assert stacks.share(r"^program;_start;.*;main;Work;crosscall2;.*;main\.Work") > 0.8, stacks


def test_the_system_stack_leads_back_to_the_goroutine(record, tmp_path):
    stacks = Stacks.of(record("-F", 1999, "--", build_go(tmp_path, ALLOCATING)).wait())
    assert stacks.having(ROOT + r"main\.allocate;.*;runtime\.systemstack[^;]*;").total() > 5
    assert stacks.share(r"\[truncated\]") < 0.05, stacks.having("truncated")
