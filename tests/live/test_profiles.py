"""top, and the exports as their real readers see them."""

import os
import pty
import re
import shutil
from collections import Counter

import pytest
from harness import MMAPCTL, SOURCE, Recording, ask, at, now, run, workload
from stacks import CALLTREE_FLAGS, Stacks


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Three processes, one with a thread of an odd name, and one mostly in the kernel."""
    recording = Recording(tmp_path_factory.mktemp("profiles") / "log", "-F", 1999, "--", "sh", "-c",
                          '"$0" split 200; "$0" thread 50; "$0" kernel 50', workload("calltree"))
    yield recording.wait()
    recording.close()


@pytest.fixture(scope="module")
def samples(log):
    return log.events("sample")


def by_function(rows):
    return {row["function"]: row for row in rows}


def perf(*arguments, **options):
    return run("perf", *arguments, env={"PERF_CONFIG": os.devnull}, **options)


def test_top_counts_each_sample_once(log, samples):
    rows = log.json("top")
    top = by_function(rows)
    assert sum(row["self"] for row in rows) == len(samples) == Stacks.of(log).total()
    assert rows[0]["function"] == "spin" and rows[0]["object"] == "calltree" and rows[0]["certain"]
    assert top["split"]["total"] == Stacks.of(log).having(";split(;|$)").total()
    assert top["split"]["self"] < 5
    assert log.json("top", "--sort", "total", "-n", 1)[0]["total"] >= top["main"]["total"]


def test_top_is_a_table_for_people(log, samples):
    result = log.run("top", "-n", 3)
    heading, _, titles, *rows = result.stdout.splitlines()
    assert heading.startswith(f"{len(samples)} samples")
    assert titles.split() == ["SELF%", "SELF", "TOTAL%", "TOTAL", "OBJECT", "FUNCTION"]
    assert len(rows) == 3 and rows[0].split()[-1] == "spin"
    assert "--limit 0" in result.stderr


def test_rows_can_be_objects_processes_or_threads(log, samples):
    for by, key in ("process", "pid"), ("thread", "tid"):
        counts = Counter()
        for row in log.json("top", "--by", by):
            counts[row[key]] += row["self"]
        assert counts == Counter(sample[key] for sample in samples)

    objects = Counter()
    for row in log.json("top"):
        objects[row["object"] or row["function"]] += row["self"]
    assert {row["object"]: row["self"] for row in log.json("top", "--by", "object")} == objects
    assert "function, line, object" in log.run("top", "--by", "file", status=2).stderr


def test_perf_does_not_miss_a_kernel_that_was_not_recorded(record, nobody, tmp_path):
    program = shutil.copy(workload("calltree"), nobody.home)
    log = record("-F", 499, "--", program, "split", place=nobody).wait()
    log.run("export", "--format", "perf", "-o", tmp_path / "perf.data")
    report = perf("report", "-i", tmp_path / "perf.data", "--stdio")
    assert "spin" in report.stdout and "restricted" not in report.stdout + report.stderr


def test_filters_choose_samples(log, samples):
    pid, count = Counter(sample["pid"] for sample in samples).most_common(1)[0]
    assert Stacks.of(log, "--pid", pid).total() == count
    assert "worker" not in by_function(log.json("top", "--pid", pid))
    window = "--since", samples[10]["time"], "--until", samples[29]["time"]
    assert sum(row["self"] for row in log.json("top", *window)) == 20


def test_an_unknown_process_is_not_an_idle_one(log):
    for question in ["top"], ["export", "-f", "folded"], ["export", "-f", "perf"]:
        assert "no process 1" in log.run(*question, "--pid", 1, status=3).stderr
    assert "no samples" in log.run("top", "--comm", "nothing").stderr


def test_a_baseline_shows_what_changed(record):
    recording = record("-F", 1999, "--", workload("calltree"), "serve")
    recording.process.stdout.readline()
    assert ask(recording.process, "l") == "done"
    deploy = now()
    assert ask(recording.process, "h") == "done"
    recording.process.stdin.close()
    rows = recording.wait().json("top", "--sort", "total", "--baseline", f"..{at(deploy)}")
    top = by_function(rows)
    assert {row["function"] for row in rows[:2]} == {"heavy", "light"}
    assert top["heavy"]["change"] > 0.8 and top["heavy"]["baseline_total"] == 0
    assert top["light"]["change"] < -0.6 and top["light"]["total"] == 0


def test_samples_that_were_not_recorded_cannot_be_asked_for(record, tmp_path):
    log = record("-F", 0, "--", "true").wait()
    kept = tmp_path / "kept"
    kept.write_text("older")
    for question in ["top"], ["export", "-f", "folded"], ["export", "-f", "pprof", "-o", kept]:
        assert "--frequency" in log.run(*question, status=3).stderr
    assert kept.read_text() == "older"

    assert "--frequency" in log.run("export", "-f", "perf", "-o", kept).stderr
    assert "/usr/bin/true" in perf("script", "-i", kept, "--show-mmap-events").stdout


def test_wrong_calls_and_failed_writes_are_explained(log, tmp_path):
    assert "--format" in log.run("export", status=2).stderr
    assert "pprof" in log.run("export", "--format", "svg", status=2).stderr
    assert "No such file" in log.run("export", "-f", "perf", "-o", tmp_path / "a/b",
                                     status=1).stderr
    for kind in "folded", "pprof", "perf":
        with open("/dev/full", "w") as full:
            assert "No space" in log.run("export", "-f", kind, stdout=full, status=1).stderr

    primary, terminal = pty.openpty()
    assert "-o" in log.run("export", "-f", "pprof", stdout=terminal, status=2).stderr
    os.close(primary)
    os.close(terminal)


def test_pprof_counts_the_same(log, samples, tmp_path):
    path = tmp_path / "cpu.pb.gz"
    log.run("export", "--format", "pprof", "-o", path)
    table = run("go", "tool", "pprof", "-sample_index=0", "-nodefraction=0", "-top", path,
                env={"HOME": str(tmp_path)})
    assert f"of {len(samples)} total" in table.stdout and not table.stderr
    top = by_function(log.json("top"))
    for name in "spin", "heavy", "main":
        columns = re.search(rf"^.* {name}$", table.stdout, re.MULTILINE)[0].split()
        assert (int(columns[0]), int(columns[3])) == (top[name]["self"], top[name]["total"])

    raw = run("go", "tool", "pprof", "-raw", path, env={"HOME": str(tmp_path)}).stdout
    assert "samples/count cpu/nanoseconds" in raw and "comm:[a;b \n\033[1m\ufffd]" in raw


def chains(script):
    """From `perf script -F ip,sym`, root first."""
    samples = (re.findall(r"\t *\w+ (.+)", sample) for sample in script.split("\n\n"))
    return Stacks(";".join(reversed(names)) for names in samples if names)


def test_perf_counts_and_names_the_same(log, samples, tmp_path):
    path = tmp_path / "perf.data"
    log.run("export", "--format", "perf", "-o", path)
    ours = Stacks.of(log)

    report = perf("report", "-i", path, "--stdio", "--no-children", "-g", "none", "-n", "-s", "sym")
    counts = dict(re.findall(r"% +(\d+) +\[.\] (spin) *$", report.stdout, re.MULTILINE))
    assert counts == {str(ours.having(";spin$").total()): "spin"} and not report.stderr

    theirs = chains(perf("script", "-i", path, "-F", "ip,sym").stdout)
    for pattern in "", "main;split;heavy;spin$", "worker;spin$", "kernel;syscall;.*do_syscall_64":
        assert theirs.having(pattern).total() == ours.having(pattern).total() > 0

    assert perf("buildid-list", "-k").stdout.strip() in perf("buildid-list", "-i", path).stdout

    tasks = perf("script", "-i", path, "-F", "pid,tid").stdout.split()
    assert Counter(tasks) == Counter(f"{sample['pid']}/{sample['tid']}" for sample in samples)


def test_perf_reads_a_window_of_one_process_from_a_pipe(log, samples):
    middle = [sample for sample in samples if sample["pid"] == samples[200]["pid"]][100:150]
    script = run("sh", "-c", '"$@" | perf script -i - -F ip,sym', "sh",
                 MMAPCTL, "-D", log.directory, "export", "-f", "perf", "--pid", middle[0]["pid"],
                 "--since", middle[0]["time"], "--until", middle[-1]["time"]).stdout
    assert chains(script).having("main;split;heavy").total() == 50


@pytest.mark.slow
def test_hotspot_counts_the_same(log, samples, tmp_path):
    parser = shutil.which("hotspot-perfparser", path="/usr/lib/x86_64-linux-gnu/libexec")
    if not parser:
        pytest.skip("hotspot is not installed")
    log.run("export", "--format", "perf", "-o", tmp_path / "perf.data")
    statistics = run(parser, "--input", tmp_path / "perf.data", "--print-stats").stdout
    assert f"samples: {len(samples)}\n" in statistics
    assert "samples time violations: 0\n" in statistics


def test_a_redeployed_binary_keeps_the_names_of_each_build(record, compile_c, tmp_path):
    source = SOURCE / "tests/workloads/calltree.c"
    program = shutil.copy(workload("calltree"), tmp_path / "service")
    update = compile_c(source, *CALLTREE_FLAGS, "-DHEAVY=rewritten")
    log = record("-F", 1999, "--", "sh", "-c",
                 '"$0" split; mv "$1" "$0"; "$0" split', program, update).wait()
    stacks = Stacks.of(log)
    stacks.check(r";spin\b", ";main;split;(heavy|rewritten|light);spin")
    assert stacks.share(";heavy;") == pytest.approx(stacks.share(";rewritten;"), abs=0.15)

    # perf has only the new build, and must not lend its names to the old one.
    log.run("export", "--format", "perf", "-o", tmp_path / "perf.data")
    theirs = chains(perf("script", "-i", tmp_path / "perf.data", "-F", "ip,sym").stdout)
    assert theirs.having("rewritten").total() == stacks.having("rewritten").total()
    assert theirs.having("light").total() < stacks.having("light").total()

    os.unlink(program)
    assert Stacks.of(log) == stacks
