"""The fleet's growth, resident memory and runtimes, against what each host says."""

import gzip
import re
import signal
import sys
from collections import Counter

import pytest

from harness import ask, at, now, wait_until, workload
from harness.fleet import count_samples, ship
from stacks import Stacks
from story import WALL, Story

MIB = 1 << 20
GROWTH = "--profile", "growth"

# For each line, it maps 3 MiB for good and replaces a buffer of 8 MiB. "f" frees 3 MiB instead.
GROWER = """#include <stdio.h>
    #include <sys/mman.h>
    #define MAP(size) mmap(0, size << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0)
    void *kept[9], *buffer;
    int n;
    void leak(void) { kept[n++] = MAP(3); }
    void churn(void) { if (buffer) munmap(buffer, 8 << 20); buffer = MAP(8); }
    int main(void) {
        for (char line[9]; puts("") && !fflush(0) && fgets(line, 9, stdin); churn())
            *line == 'f' ? (void)munmap(kept[--n], 3 << 20) : leak();
    }"""


@pytest.fixture
def db(any_db):
    return any_db


@pytest.fixture
def grow(record, spawn, compile_c):
    """Runs GROWER's steps, each in a chunk of its own. Returns the log and when each began."""
    def run_steps(steps, after_each=lambda log: None, source=GROWER):
        process = spawn(compile_c(source, name="grower"))
        process.stdout.readline()
        recording = record("-F", 0, "--map-stacks", "--pid", process.pid)
        starts = []
        for step in steps:
            starts.append(now())
            ask(process, step)
            count = len(recording.log.segments())
            recording.log.wait_past()
            after_each(recording.log)
            recording.signal(signal.SIGUSR1)
            wait_until(lambda: len(recording.log.segments()) > count, "the rotation")
        return recording.stop(), starts

    return run_steps


def mebibytes(stacks):
    return {name: stacks.having(f";main;{name};").total() / MIB for name in ("leak", "churn")}


def test_growth_adds_up_over_chunks_and_hosts_and_a_repeat_adds_nothing(db, grow, tmp_path):
    log, starts = grow("llfl", lambda log: ship(log, *db.options, "--host", "a"))
    ship(log, *db.options, "--host", "a")
    whole = Stacks.of_fleet(db, *GROWTH)
    assert whole == Stacks.of(log, *GROWTH) and mebibytes(whole) == dict(leak=6, churn=8)

    for host in "ab":
        ship(log, *db.options, "--host", host, "--state-dir", tmp_path / "state")
    assert Stacks.of_fleet(db, *GROWTH) == whole + whole
    for window, expected in ((("--since", at(starts[1])), dict(leak=3, churn=0)),
                             (("--until", at(starts[2] - 1)), dict(leak=6, churn=8))):
        assert mebibytes(Stacks.of_fleet(db, *GROWTH, "--host", "b", *window)) == expected
    assert not Stacks.of_fleet(db, *GROWTH, "--comm", "other")
    assert "cpu" in db.fleet("export", "-f", "folded", "--profile", "faults", status=2).stderr


@pytest.mark.parametrize("processes, is_cut", [(1000, False), (1100, True)])
def test_growth_says_when_it_leaves_out_small_processes(db, tmp_path, processes, is_cut):
    story = Story(tmp_path / "log")
    story.begin(1, shows=now() / 10**9 - WALL - 600)
    story.start(1, 10)
    for pid in range(100, 100 + processes):
        story.fork(2 + pid / 1000, 10, pid)
        story.map(2 + pid / 1000, pid, 1 << 30)
        story.exit(2 + pid / 1000, pid)
    log = story.end(5)
    ship(log, *db.options)

    for result in log.run("export", "-f", "folded", *GROWTH), db.fleet("export", "-f", "folded",
                                                                       *GROWTH):
        assert ("less than 1M are left out" in result.stderr) == is_cut, result.stderr
    db.fleet("report", "-o", tmp_path / "page.html")


@pytest.mark.parametrize("options", [[], ["--heap", "--heap-cost=none"]], ids=["pool", "heap"])
def test_the_growth_of_a_whole_life_is_that_of_its_host(db, record, options):
    recording = record("-F", 0, *options, "--", workload("leaks"), "malloc", 4000, "wait")
    recording.process.stdout.readline()
    if options:
        wait_until(lambda: recording.log.events("heap"), "the probes")
    recording.process.stdin.close()
    log = recording.wait()
    ship(log, *db.options)
    stacks = Stacks.of_fleet(db, *GROWTH)
    assert stacks == Stacks.of(log, *GROWTH)
    assert stacks.having(";leak" if options else r"\[malloc pool]").total() > 30 * MIB


@pytest.mark.parametrize("steps", ["lll", "lllf"])
def test_an_arena_that_fills_stays_a_pool(db, grow, steps):
    log, _ = grow(steps, source="""#include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        void *kept[40000];
        int n;
        void *work(void *unused) {
            for (char line[9]; puts("") && !fflush(0) && fgets(line, 9, stdin);) {
                for (int i = 0; *line == 'l' && i < 12000; i++) kept[n++] = malloc(4000);
                while (*line == 'f' && n) free(kept[--n]);
            }
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, work, 0), pthread_join(thread, 0);
        }""")
    ship(log, *db.options)
    stacks = Stacks.of_fleet(db, *GROWTH)
    assert stacks == stacks.having(r"\[malloc pool]") == Stacks.of(log, *GROWTH)
    assert stacks.total() / MIB == pytest.approx(64 if "f" in steps else 137, abs=2)


def test_a_host_that_polled_for_a_while_is_a_doubt(db, record, spawn, tmp_path):
    config, process = tmp_path / "mmapd.conf", spawn(workload("crowd"))
    config.write_text("")
    recording = record("-F", 0, "--config", config, "--pid", process.pid)
    ask(process, "mappings 5")
    recording.log.wait_past()
    ship(recording.log, *db.options, "--host", "traced")
    for count, unmaps in (2, "poll"), (3, "auto"):
        config.write_text(f"unmaps = {unmaps}\n")
        recording.signal(signal.SIGHUP)
        recording.wait_notified("READY=1", count)
        ask(process, "mappings 5")
    ship(recording.stop(), *db.options, "--host", "polled")

    for host in "traced", "polled":
        said = db.fleet("export", "-f", "folded", *GROWTH, "--host", host).stderr
        assert ("polled for unmaps on 1 host" in said) == (host == "polled")


def test_an_old_mapping_that_turns_out_to_be_a_pool_is_no_growth(db, record, spawn, compile_c):
    program = compile_c("""#include <stdio.h>
        #include <sys/mman.h>
        char *next;
        void *malloc(size_t size) {
            next = next ?: mmap(0, 200 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            return (next += size) - size;
        }
        void free(void *block) {}
        int main(void) {
            puts(""), fflush(0), getchar();
            for (int i = 0; i < 20; i++) malloc(1 << 20);
        }""", "-fno-builtin")
    process = spawn(program)
    process.stdout.readline()
    recording = record("-F", 0, "--heap", "--heap-cost=none", "--pid", process.pid)
    wait_until(lambda: recording.log.events("heap"), "the probes")
    process.communicate("\n")
    log = recording.wait()
    ship(log, *db.options)
    assert Stacks.of_fleet(db, *GROWTH) == Stacks.of(log, *GROWTH)
    assert 10 * MIB < Stacks.of_fleet(db, *GROWTH).total() < 30 * MIB


def test_resident_memory_is_kept_by_kind(db, record, spawn):
    process = spawn("cat")
    ask(process)
    recording = record("-F", 0, "--pid", process.pid)
    wait_until(lambda: recording.log.events("usage"), "a reading")
    log = recording.stop()
    ship(log, *db.options)
    keys = ("resident_bytes resident_anon_bytes resident_file_bytes resident_shared_bytes"
            " swap_bytes peak_resident_bytes").split()
    readings = [[event[key] for key in keys] for event in log.events("usage")]
    row = db.sql(f"SELECT {', '.join(keys)} FROM usage FINAL ORDER BY seen_at DESC LIMIT 1")
    shipped = list(map(int, row.split()))
    assert shipped in readings and shipped[1] > 0 and shipped[2] > 0


def test_runtimes_are_named_and_unread_ones_are_told(db, record, tmp_path):
    (tmp_path / "app.py").write_text("import time\ndef spin():\n"
                                     "    while time.process_time() < 0.2: sum(range(999))\nspin()")
    logs = {}
    for host, runtimes in ("read", "python"), ("unread", "none"):
        logs[host] = record("-F", 499, "--runtimes", runtimes, "--", sys.executable,
                            tmp_path / "app.py", directory=tmp_path / host).wait()
        ship(logs[host], *db.options, "--host", host)

    def by_runtime(rows):
        return Counter((row["runtime"], row["function"])
                       for row in rows for _ in range(row["total"]))

    rows = db.json("top", "--host", "read")
    assert by_runtime(rows) == by_runtime(logs["read"].json("top"))
    assert [(row["runtime"], row["object"]) for row in rows if row["function"] == "spin"] \
        == [("python", "[python] app.py")]
    assert Stacks.of_fleet(db, "--host", "read") == Stacks.of(logs["read"])
    db.fleet("export", "-f", "pprof", "-o", tmp_path / "cpu.pb.gz")
    assert b"[python] app.py" in gzip.decompress((tmp_path / "cpu.pb.gz").read_bytes())

    [warning] = re.findall(".*were not read.*", logs["unread"].run("top").stderr)
    for command in ("top",), ("export", "-f", "folded"):
        assert warning in db.fleet(*command, "--host", "unread").stderr
        assert "not read" not in db.fleet(*command, "--host", "read").stderr


def test_namesakes_in_one_stack_count_once_in_a_rollup(db, record, tmp_path):
    spin = "import time\nwhile time.process_time() < 0.2: sum(range(999))"
    for package, text in ("outer", "import inner"), ("inner", spin):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text(text)
    log = record("-F", 499, "--", sys.executable, "-c", "import outer", cwd=tmp_path).wait()
    ship(log, *db.options)

    def totals(*filters):
        return [row["total"] for row in db.json("top", *filters)
                if (row["function"], row["object"]) == ("<module>", "[python] __init__.py")]

    [total] = totals()
    assert [total] == totals("--pid", log.json("ps")[0]["pid"])
    assert count_samples(log) / 2 < total <= count_samples(log)


def test_time_that_may_stand_under_a_parent_is_a_doubt(db, record, nobody, unprivileged_perf):
    log = record("-F", 199, "--", "bash", "-c", 'for i in $(seq 150); do "$0" user 1 3; done; true',
                 workload("burner"), place=nobody).wait()
    ship(log, *db.options)
    for filters, doubted in ((), False), (("--comm", "burner"), True), (("--comm", "b*"), False):
        for said in log.run("top", *filters).stderr, db.fleet("top", *filters).stderr:
            assert ("under their parent" in said) == doubted, filters


def test_the_page_has_growth_and_resident_memory_by_kind(db, grow, record, browser, tmp_path):
    log, _ = grow("llf")
    ship(log, *db.options, "--host", "grower")
    ship(record("-F", 0, "--", workload("leaks"), "malloc", 4000, directory=tmp_path / "b").wait(),
         *db.options, "--host", "leaker")
    # The same steps, a minute apart.
    parts = db.sql("SELECT part FROM growth FINAL WHERE host = 'grower' ORDER BY since DESC")
    for age, part in enumerate(parts.split()):
        stack = "`stack.id`, `stack.kind`, `stack.name`, `stack.count`, `stack.bytes`"
        db.sql(f"INSERT INTO growth (day, host, minute, part, since, until, {stack})"
               f" SELECT day, 'slow', minute - {60 * age}, part, since - {60 * age * 10**9},"
               f" until, {stack} FROM growth WHERE part = {part}")
    db.fleet("report", "-o", tmp_path / "fleet.html")

    browser.open(tmp_path / "fleet.html")
    pool = Stacks.of_fleet(db, *GROWTH).having("^leaks;.malloc pool").total()
    shown = browser.each("#top-growth .ranked data", "Number(e.value)")
    assert shown[0] == pool and shown.count(8 * MIB) == shown.count(3 * MIB) == 2
    assert re.search(r"(?s)malloc pool.*leaker.*churn.*leak", browser.text("#top-growth"))
    browser.follow("#view=memory")
    assert {"anonymous", "file"} <= set(browser.text("#resident .legend").split())
    browser.follow("#view=mapped")
    assert "What each stack gained" in browser.text("main") and "Peak" not in browser.text("main")
