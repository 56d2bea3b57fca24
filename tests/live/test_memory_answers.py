"""growth, usage, faults and objects, each on the incident that it is for."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import ask, at, inner_pid, now, parse_time, run, wait_until, workload

LIBRARY = "int on_timer(void) { return %d; }"


@pytest.fixture
def incident(record, here):
    """Attaches to a workload that has got ready. Returns the recording and the process."""
    def start(*argv, options=(), place=here):
        process = place.spawn(workload("incidents"), *argv)
        assert process.stdout.readline() == "ready\n"
        return record("-F", 0, *options, "--pid", process.pid), process

    return start


def made_by(rows, function):
    return [row for row in rows if function in row["stack"]]


def test_growth_names_the_leaking_stack_to_the_byte(incident):
    recording, process = incident("leak", options=["--map-stacks"])
    first = int(ask(process))
    middle = now()
    second = int(ask(process))
    log = recording.stop()

    rows = log.json("growth", process.pid)
    assert [row["bytes"] for row in rows] == [first + second]
    assert made_by(rows, "open_session") and "main" in rows[0]["stack"]
    assert rows[0]["stack"].index("open_session") < rows[0]["stack"].index("main")
    assert rows[0]["count"] == 2 * 5 * (2 + 3 + 1)
    assert rows[0]["certain"] and rows[0]["pid"] == process.pid
    assert log.json("growth", process.pid, "--since", at(middle))[0]["bytes"] == second
    assert log.json("growth", process.pid, "--until", at(middle))[0]["bytes"] == first
    assert "open_session" in log.run("growth", process.pid).stdout.splitlines()[1]


def test_growth_of_a_command_that_has_ended(record):
    recording = record("-F", 0, "--map-stacks=128K", "--", workload("incidents"), "leak")
    assert recording.process.stdout.readline() == "ready\n"
    leaked = int(ask(recording.process))
    log = recording.finish()
    pid = log.json("ps")[0]["pid"]

    rows = log.json("growth", pid)
    assert [row["bytes"] for row in made_by(rows, "open_session")] == [leaked]
    assert [row["stack"] for row in rows if row["path"].endswith("/incidents")] == [[]]
    assert [row["bytes"] for row in rows] == sorted((row["bytes"] for row in rows), reverse=True)
    assert sum(row["bytes"] for row in rows) == log.json("usage", pid)[-1]["mapped_bytes"]
    assert "below 128K" in log.run("growth", pid).stderr


def test_usage_and_growth_explain_a_rising_number_of_mappings(incident):
    recording, process = incident("crowd", options=["--map-stacks"])
    maps = Path(f"/proc/{process.pid}/maps")
    before, start = len(maps.read_text().splitlines()), now()
    count = int(ask(process))
    after, end = len(maps.read_text().splitlines()), now()
    log = recording.stop()

    last = log.json("usage", process.pid, "--since", at(start), "--until", at(end))[-1]
    assert parse_time(last["limit_at"]) > end
    assert made_by(log.json("growth", process.pid)[:1], "open_session")
    cause, splits, _ = rows = log.json("growth", process.pid, "--sort", "count")
    assert "start_coroutine" in cause["stack"] and cause["count"] == count
    assert (splits["split"], splits["bytes"], splits["count"]) == (True, 0, 100)
    assert sum(row["lines"] for row in rows) == pytest.approx(after - before, abs=2)


@pytest.mark.parametrize("synthesized", [False, True], ids=["live", "synthesized"])
def test_faults_are_told_apart_in_forked_workers(incident, record, tmp_path, synthesized):
    table = tmp_path / "table"
    # In the usual queue, this burst of stacks would cut short the wait for a stalled virtual CPU.
    options = "--faults", 1, "--buffer-size=32M"
    if synthesized:
        recording, process = incident("prefork", table, options=options)
    else:
        recording = record("-F", 0, *options, "--", workload("incidents"), "prefork", table)
        process = recording.process
        assert process.stdout.readline() == "ready\n"
    cache, scratch, board, readable, patched = ask(process).split()
    log = recording.finish()
    parent = log.json("ps")[0]["pid"]

    rows = log.json("faults", "--pid", parent)
    assert {(row["certain"], row["scaled"]) for row in rows} == {(True, False)}

    def kinds(start):
        return {row["kind"]: row["count"] for row in rows if row["start"] == start}

    assert kinds(cache) == {"copy-on-write": 400, **({} if synthesized else {"first-touch": 200})}
    assert kinds(scratch) == {"first-touch": 240}
    assert kinds(board) == {"shared-write": 60}
    assert kinds(patched) == {"copy-on-write": 40}
    assert list(kinds(readable)) == ["file-read"]  # How many depends on the kernel's fault-around.
    assert {row["path"] for row in rows if row["start"] == patched} == {str(table)}

    copiers = log.json("faults", "--pid", parent, "--by", "function", "--kind", "copy-on-write")
    assert [(row["function"], row["count"]) for row in copiers[:2]] == [
        ("count_references", 400), ("patch_table", 40)]
    first = log.json("faults", "--pid", parent, "--by", "stack")[0]
    assert first["stack"][0] == "count_references" and "main" in first["stack"]

    workers = log.json("faults", "--by", "process", "--kind", "shared-write")
    assert [row["count"] for row in workers] == [30, 30]
    alone = log.json("faults", "--pid", workers[0]["pid"])[0]
    assert (alone["start"], alone["count"], alone["pid"]) == (cache, 200, workers[0]["pid"])


def test_copying_a_samples_stack_is_no_fault_of_the_process(record):
    log = record("-F", 999, "--faults", 1, "--", "sh", "-c",
                 "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done").wait()

    assert sum(row["self"] for row in log.json("top")) >= 20
    kinds = {row["kind"]: row["count"] for row in log.json("faults", "--by", "process")}
    assert kinds["first-touch"] > 0 and kinds.get("other", 0) < 10


def test_sampled_faults_are_scaled_and_say_so(incident, tmp_path):
    recording, process = incident("prefork", tmp_path / "table", options=["--faults", 7])
    cache = ask(process).split()[0]
    log = recording.stop()

    first = log.json("faults")[0]
    assert (first["start"], first["kind"], first["scaled"]) == (cache, "copy-on-write", True)
    assert first["count"] % 7 == 0 and first["count"] == pytest.approx(400, rel=0.2)
    assert "one fault in 7" in log.run("faults").stderr


def test_a_reload_switches_on_what_was_missing(incident, tmp_path):
    config = tmp_path / "mmapd.conf"
    config.write_text("")
    recording, process = incident("leak", options=["--config", config])
    unexplained = int(ask(process))
    log, before = recording.log, ("--until", at(now()))

    refusal = log.run("faults", *before, status=3)
    assert "--faults" in refusal.stderr and not refusal.stdout
    assert "--map-stacks" in log.run("growth", process.pid, *before).stderr
    config.write_text("map-stacks = yes\nfaults = 1\n")
    recording.signal(signal.SIGHUP)
    recording.wait_notified("READY=1", 2)
    explained = int(ask(process))
    recording.stop()

    rows = log.json("growth", process.pid)
    assert [row["bytes"] for row in made_by(rows, "open_session")] == [explained]
    assert [(row["path"], row["bytes"]) for row in rows if not row["stack"]] == [("", unexplained)]
    assert "--map-stacks" in log.run("growth", process.pid).stderr
    assert "--faults" in log.run("faults").stderr
    first = log.json("faults", "--by", "function")[0]
    assert (first["function"], first["kind"], first["count"]) == ("open_session", "first-touch", 20)
    assert not [gap for gap in log.gaps() if not gap["samples_only"]]


def test_stale_names_who_runs_and_who_ran_a_replaced_library(
        record, compile_c, pid_namespace, cgroup, tmp_path):
    def install(name, content):
        shutil.copy(content, tmp_path / "new")
        (tmp_path / "new").rename(tmp_path / name)

    def start(name):
        process = pid_namespace.spawn(workload("incidents"), "unload", tmp_path / name)
        assert process.stdout.readline() == "ready\n"
        return process, inner_pid(process.pid)

    old, new = (compile_c(LIBRARY % n, "-shared", "-fPIC", name=f"v{n}") for n in (1, 2))
    install("libssl.so.3", old)
    install("libz.so.1", old)
    (tmp_path / "libssl.so").symlink_to("libssl.so.3")
    (cgroup.directory / "web.service").mkdir()
    running, running_pid = start("libssl.so.3")
    (cgroup.directory / "web.service/cgroup.procs").write_text(str(running.pid))
    _, reinstalled_pid = start("libz.so.1")
    recording = record("-F", 0, "--all", place=pid_namespace)
    log, monday = recording.log, now()
    ended, ended_pid = start("libssl.so.3")
    ended.communicate()
    tuesday = now()
    log.wait_past(tuesday)
    assert log.json("objects", "--stale") == []

    install("libz.so.1", old)
    install("libssl.so.3", new)
    _, fresh_pid = start("libssl.so.3")
    wait_until(lambda: log.json("objects", "--stale"), "the update to be noticed")
    recording.stop()

    (row,) = log.json("objects", "--stale")
    assert (row["pid"], row["unit"], row["perms"]) == (running_pid, "web.service", "r-xp")
    assert row["path"] == str(tmp_path / "libssl.so.3") and row["stale"] and not row["unmapped_at"]
    assert row["build_id"] in run("readelf", "-n", old).stdout

    def pids(*arguments):
        return sorted(each["pid"] for each in log.json("objects", *arguments))

    for window in [], ["--until", at(tuesday)]:
        assert pids("--stale", "--since", at(monday), *window) == [running_pid, ended_pid]
    assert pids("--stale", "--since", at(tuesday)) == [running_pid]
    assert pids("--stale", "--unit", "other") == []
    assert pids(row["build_id"][:8].upper()) == [running_pid, reinstalled_pid, ended_pid]
    for name in tmp_path / "libssl.so", "libssl.so.3", "libssl.*":
        assert pids(name) == [running_pid, ended_pid, fresh_pid]
    assert [each["stale"] for each in log.json("objects", "libz.so.1")] == [False]


def test_objects_tells_who_shares_memory_and_who_can_write(incident, tmp_path):
    recording, process = incident("share", tmp_path / "ring")
    segment, reader, visitor = map(int, ask(process).split())
    log = recording.stop()

    def holders(name):
        return {(row["pid"], row["perms"], "over" if row["unmapped_at"] else "lasts")
                for row in log.json("objects", name)}

    lasting = {(process.pid, "rw-s", "lasts"), (reader, "r--s", "lasts")}
    assert holders(tmp_path / "ring") == lasting
    assert holders("memfd:frames") == holders("/memfd:frames (deleted)") == {
        *lasting, (visitor, "rw-s", "over"), (visitor, "r--s", "over")}
    assert holders(f"sysv:{segment}") == holders("0x00000000") == {
        *lasting, (reader, "rw-s", "over"), (visitor, "rw-s", "over")}
    assert holders(f"sysv:{segment + 1}") == set()
    assert "no process had nothing mapped" in log.run("objects", "nothing").stderr
    for command in ["objects"], ["growth"], ["report", "-o", tmp_path / "page.html"]:
        assert "4194300" in log.run(*command, "--pid", 4194300, status=3).stderr


def test_a_file_that_was_not_recorded_is_not_called_unmapped(incident, tmp_path):
    recording, process = incident("share", tmp_path / "ring", options=["--no-data"])
    ask(process)
    log = recording.stop()

    assert "--no-data" in log.run("objects", tmp_path / "ring", status=3).stderr
    assert "--no-data" in log.run("growth", process.pid, status=3).stderr
    assert log.json("objects", "incidents")


# Debian's kernels, which the guest runs, let no user without privilege record.
@pytest.mark.parametrize("forks, privileged", [pytest.param(False, True, marks=pytest.mark.guest),
                                               pytest.param(True, True, marks=pytest.mark.guest),
                                               (False, False)])
def test_a_write_over_the_zero_page_is_a_first_touch(record, compile_c, here, nobody, request,
                                                     forks, privileged):
    if not privileged:
        request.getfixturevalue("unprivileged_perf")
    program = compile_c(r"""
        #include <sys/mman.h>
        #include <sys/wait.h>
        #include <unistd.h>
        #define EACH(pages) for (volatile char *at = pages; at < pages + 100 * PAGE; at += PAGE)
        void write_fresh(char *pages) { EACH(pages) *at = 1; }
        void write_shared(char *pages) { EACH(pages) *at = 2; }
        int main(void) {
            char *fresh = mmap(0, 200 * PAGE, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            char *shared = fresh + 100 * PAGE;
            EACH(shared) *at = 0;
            if (FORKS && fork())
                return wait(0) < 0;
            EACH(fresh) (void)*at;
            write_fresh(fresh);
            write_shared(shared);
        }""", f"-DFORKS={int(forks)}", f"-DPAGE={os.sysconf('SC_PAGESIZE')}")
    # A user's rings are too small for a burst of whole stacks.
    log = record("-F", 0, "--faults", 1, "--stack-size", 256, "--",
                 shutil.copy(program, nobody.home), place=here if privileged else nobody).wait()
    assert {(row["function"], row["kind"]): row["count"]
            for row in log.json("faults", "--by", "function")
            if row["function"].startswith("write_") and row["count"] > 2} \
        == {("write_fresh", "first-touch"): 100} | ({("write_shared", "copy-on-write"): 100}
                                                    if forks else {})
