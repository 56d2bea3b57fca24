"""Stacks of real programs, beside those of perf record --call-graph dwarf.

A stack of mmapd's is whole unless it is marked as truncated. perf has no such mark, so one of its
stacks counts as whole if it has a function with which a thread starts. A stack is named if every
frame is.
"""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import PATIENCE, Bench, Row, benchmark
from harness import run
from recorders import Mmapd, Perf, record

FREQUENCY = 99
ROOTS = re.compile(r" (_start|__libc_start_main|start_thread|_*clone3?\b|"
                   r"runtime\.(goexit|mstart|mcall|morestack))")
POSTGRESQL = Path("/usr/lib/postgresql/15/bin")
AS_POSTGRES = "setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"

RUST = """use std::collections::*;
macro_rules! sort { ($($name:ident)*) => { fn main() { $(
    #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)] struct $name(usize, String);
    let set: HashSet<_> = std::env::args().map(|word| $name(word.len(), word)).collect();
    println!("{:?}", set.into_iter().collect::<BTreeSet<_>>());
)* } } }
sort!(A B C D E F G H I J K L);"""

CPP = """#include <bits/stdc++.h>
int main(int, char **words) { return std::regex_match(words[0], std::regex(words[1])); }"""

SQL = ("SELECT count(*) FROM (SELECT md5(i::text) AS digest FROM generate_series(1, 1500000) i "
       "GROUP BY 1 ORDER BY 1) digests;")


def commands(place: Path) -> dict[str, Callable[[], list[object]]]:
    def source(name: str, text: str) -> Path:
        (place / name).write_text(text)
        return place / name

    def postgresql() -> list[object]:
        data = tempfile.mkdtemp(dir=place)
        shutil.chown(data, "postgres")
        run(*AS_POSTGRES, POSTGRESQL / "initdb", "--no-sync", data, cwd=place, timeout=PATIENCE)
        return [*AS_POSTGRES, "sh", "-c", 'echo "$0" | "$@" 2>&1', SQL,
                POSTGRESQL / "postgres", "--single", "-D", data, "postgres"]

    return {
        "rustc": lambda: ["rustc", "-O", source("main.rs", RUST), "-o", place / "out"],
        "clang": lambda: ["clang++", "-O2", "-c", source("main.cc", CPP), "-o", place / "out"],
        "PostgreSQL": postgresql,
        "Go": lambda: ["env", f"GOCACHE={tempfile.mkdtemp(dir=place)}", "go", "build", "-a", "fmt"],
    }


def percentages(stacks: list[tuple[bool, bool]]) -> tuple[float, float]:
    return (100 * sum(is_truncated for is_truncated, _ in stacks) / len(stacks),
            100 * sum(lacks_name for _, lacks_name in stacks) / len(stacks))


def with_mmapd(bench: Bench, command: list[object]) -> tuple[float, float]:
    log = record(bench, Mmapd, ["--frequency", FREQUENCY], command).log
    lines = log.run("export", "--format", "folded", timeout=PATIENCE).stdout.splitlines()
    return percentages([(";[truncated]" in line, "+0x" in line)
                        for line in lines for _ in range(int(line.rpartition(" ")[2]))])


def with_perf(bench: Bench, command: list[object]) -> tuple[float, float]:
    options = ["--event=cpu-clock", "--freq", FREQUENCY, "--call-graph=dwarf"]
    chains = run("perf", "script", "--input", record(bench, Perf, options, command).path,
                 "--no-inline", "--fields=tid,ip,sym", timeout=PATIENCE).stdout
    return percentages([(not ROOTS.search(chain), "[unknown]" in chain)
                        for chain in chains.strip().split("\n\n")])


@benchmark("programs")
def programs(bench: Bench) -> Iterator[Row]:
    "Compilers and a database: the stacks that are not whole, or not fully named."
    with tempfile.TemporaryDirectory() as place:
        Path(place).chmod(0o755)
        for name, command in commands(Path(place)).items():
            ours, peer = bench.alternate(lambda: with_mmapd(bench, command()),
                                         lambda: with_perf(bench, command()), rounds=1)
            yield Row(f"{name}: stacks that miss their root", "%", [ours[0][0]], [peer[0][0]],
                      must=5.0)
            yield Row(f"{name}: stacks with a nameless frame", "%", [ours[0][1]], [peer[0][1]])
