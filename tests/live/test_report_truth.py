"""The report's figures, and which of them are uncertain, against the commands' own."""

import random
import re
import shlex
import sys
from collections import Counter
from urllib.parse import urlencode

import pytest

from harness import ask, at, now, parse_time, wait_until, workload
from story import MPROTECT, PAGE, Story, wall

MIB = 1 << 20
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def seconds(moment):
    return at(moment)[1:-3]


def bytes_in(text):
    number, unit = re.search(r"([\d.]+) (B|[KMG]iB)", text).groups()
    return float(number) * UNITS[unit]


def tiles_of(browser):
    """By name, each one's figure and whether it is certain."""
    return {name: (int(value), certain) for name, value, certain in browser.each(
        ".tile", "[e.firstChild.innerText, e.querySelector('data').value, "
                 "!e.querySelector('.uncertain')]")}


def rows_of(browser, card):
    return browser.each(f"{card} .ranked", "[e.firstChild.innerText, e.dataset.kind, "
                        "...[...e.querySelectorAll('data')].map(d => Number(d.value))]")


def is_marked(browser, card):
    return bool(browser.each(f"{card} h2 .uncertain"))


def compare_growth(browser, log, command):
    rows = [row for row in log.json(*command, "--limit", 0) if row["bytes"]]
    shown = rows_of(browser, "#top-growth")
    assert [size for _, _, size, _ in shown] == [row["bytes"] for row in rows[:6]]

    def is_like(row, name, kind, size, count):
        names = [*(row["stack"] or []), row["path"] or "[anon]", f"the {row['pool']} pool"]
        return (row["kind"], row["bytes"], row["count"]) == (kind, size, count) and name in names

    assert all(any(is_like(row, *each) for row in rows) for each in shown), (shown, rows[:6])
    if rows:
        # Of the rows that tie for the last place, any may be shown.
        ties = [row for row in rows if row["bytes"] == rows[:6][-1]["bytes"]]
        if len({row["certain"] for row in ties}) == 1:
            assert is_marked(browser, "#top-growth") != all(row["certain"] for row in rows[:6])
    return rows


def compare_usage(browser, log, command):
    tiles = tiles_of(browser)
    certain = "uncertain" not in log.run(*command).stderr
    assert tiles["Mapped, at most"][1] == certain
    if "--pid" not in command:
        return
    rows = log.json(*command)
    assert certain <= all(row["certain"] for row in rows)
    assert tiles["Mapped, at most"][0] == max(row["peak_bytes"] for row in rows)
    assert tiles["Mappings, at most"][0] == max(row["peak_mappings"] for row in rows)
    least, most = (max(row[key] or 0 for row in rows)
                   for key in ("resident_bytes", "peak_resident_bytes"))
    assert least <= tiles.get("Resident, at most", [0])[0] <= max(least, most)


def compare_top(browser, log, command):
    rows = [row for row in log.json(*command, "--limit", 0) if row["self"]]
    shown = rows_of(browser, "#top-cpu")
    shares = [pytest.approx(row["self_share"], rel=1e-4) for row in rows]
    assert [share for _, _, share, _ in shown] == shares[:6]
    named = [(row["function"], share) for row, share in zip(rows, shares)]
    assert all((name, share) in named for name, _, share, _ in shown)
    if rows:
        assert is_marked(browser, "#top-cpu") != rows[0]["certain"], log.run(*command).stderr
        assert f"in {sum(row['self'] for row in rows):,} sample" in browser.text(".about-cpu")
    return rows


def work(processes, line):
    for process in processes:
        print(line, file=process.stdin, flush=True)
    assert all(process.stdout.readline() == "done\n" for process in processes)


def record_restless(record, spawn, options):
    """Three processes and their children, with an overflow, an exit and a restart.

    Returns the log, their pids, and a moment from which on nothing is in doubt.
    """
    processes = [spawn(workload("restless"), seed) for seed in range(3)]
    assert all(process.stdout.readline() == "ready\n" for process in processes)
    pids = [process.pid for process in processes]

    recording = record(*options, "-F", 199, "--buffer-size", "64K", "--pid", "%d,%d,%d" % (*pids,))
    work(processes, "200 2000")
    with recording.frozen():
        work(processes[:1], "3000 0")
    work(processes, "300 2000")
    processes[2].communicate()
    work(processes[:2], "100 2000")
    recording.stop()
    work(processes[:2], "20 0")
    recording = record(*options, "-F", 499, "--pid", f"{pids[0]},{pids[1]}")
    work(processes[:2], "150 2000")
    calm = now()
    work(processes[:2], "150 2000")
    return recording.stop(), pids, calm


@pytest.mark.parametrize("options, rounds", [
    (["--map-stacks"], 20), (["--map-stacks", "--heap=64K"], 16), (["--unmaps=poll"], 5),
    pytest.param(["--map-stacks", "--heap=64K"], 400, marks=pytest.mark.slow),
    pytest.param([], 400, marks=pytest.mark.slow)])
def test_any_range_of_any_process_has_the_commands_answers(record, spawn, show, browser, options,
                                                           rounds):
    log, pids, calm = record_restless(record, spawn, options)
    assert {"overflow", "restart"} <= {gap["cause"] for gap in log.gaps()}
    assert not ({event["time"] for event in log.events("heap") if event["state"] == "stopped"}
                & {event["time"] for event in log.events("exit")
                   if event["kind"] == "exited" and event["last"]})
    since, until = (parse_time(log.status()[end]) for end in ("since", "until"))
    show(log)
    browser.press("p")
    singles = {int(pid) for pid in re.findall(r"pid (\d+)", "\n".join(
        browser.each("#subjects [role=option] > span")))}
    browser.press("Escape")
    processes = [row for row in log.json("ps") if row["pid"] in singles]
    assert "minor" not in browser.text("#about") and len(processes) > 10

    chance, seen = random.Random(rounds), Counter()
    for turn in range(rounds):
        length = (until - since) // chance.choice([1, 2, 4, 10, 10, 30, 30])
        start = since + int(chance.random() * (until - since - length))
        if turn < 2:
            start = (calm, since)[turn]
            length = until - start
        pool = processes if turn % 4 == 0 else [row for row in processes if row["pid"] in pids]
        process = pool[int(chance.random() * len(pool))]["process"] if turn % 3 else ""
        browser.follow("#" + urlencode({"process": process, "since": seconds(start),
                                        "until": seconds(start + length)}))
        growth, usage, top = (shlex.split(line)[1:] for line in browser.each("#commands code"))
        assert (process in usage) == bool(process)
        assert abs(float(usage[-3][1:]) * 1e9 - start) < (until - since) / 500
        print(*growth)
        if log.run(*usage, status=None).returncode == 3:
            assert not rows_of(browser, "#top-growth") and not rows_of(browser, "#top-cpu")
            continue

        compare_usage(browser, log, usage)
        seen["samples"] += bool(compare_top(browser, log, top))
        rows = compare_growth(browser, log, growth)
        seen.update({row["kind"] for row in rows} | {row["certain"] for row in rows})
        assert is_marked(browser, "#top-growth") <= ("Uncertain" in browser.text("#doubts"))
        browser.follow(browser.evaluate("location.hash") + "&view=mapped&mapped.mode=Growth")
        assert bytes_in(browser.text("main h2")) == pytest.approx(sum(row["bytes"] for row in rows),
                                                                  rel=0.005)
    assert seen["samples"] and seen["pool"] and seen[False]
    assert "--unmaps=poll" in options or seen[True]
    assert "--heap=64K" not in options or seen["allocations"]


def test_pages_that_are_moved_keep_their_past(tmp_path, show, browser):
    story = Story(tmp_path / "log")
    story.begin(1)
    story.start(1, 10)
    old, opened, reopened, visited = (n << 20 for n in range(1, 5))

    def protect(time, start, pages, perms):
        story.map(time, 10, start, pages=pages, perms=perms, call=MPROTECT)

    def move(time, start, pages, to):
        story.tell("move", time, 10, values=(start, start + pages * PAGE, to))

    story.map(2, 10, old)
    story.map(2, 10, opened, pages=2, perms="---p")
    story.map(2, 10, reopened, pages=4)
    # Where other pages were opened in the window, an old one is still old.
    story.map(11, 10, visited, perms="---p")
    protect(12, visited, 1, "rw-p")
    move(13, old, 1, visited)
    protect(14, opened, 2, "rw-p")
    move(15, opened, 2, 5 << 20)
    move(16, reopened, 4, 6 << 20)
    protect(17, 6 << 20, 4, "---p")
    protect(18, 6 << 20, 4, "rw-p")
    story.snapshot(19, 10)
    log = story.end(20)

    show(log)
    browser.follow("#" + urlencode({"since": wall(10)[1:], "until": wall(19)[1:]}))
    growth = shlex.split(browser.each("#commands code")[0])[1:]
    assert [row["bytes"] for row in compare_growth(browser, log, growth)] == [2 * PAGE]


def test_every_view_is_uncertain_until_the_next_exact_snapshot(record, spawn, show, browser):
    process = spawn(workload("restless"), 1)
    process.stdout.readline()
    recording = record("-F", 0, "--buffer-size", "64K", "--pid", process.pid)
    with recording.frozen():
        ask(process, "3000 0")
    log = recording.log

    def last_gap_and_snapshot():
        return [(parse_time(max(gap["time"], gap["until"])), parse_time(row["time"]))
                for gap in log.gaps()[-1:]
                for row in log.events("snapshot", "--since", gap["time"], "--pid", process.pid)
                if row["exact"]]

    wait_until(last_gap_and_snapshot, "an exact snapshot")
    ask(process, "20 0")
    recording.stop()
    gap, snapshot = last_gap_and_snapshot()[0]

    def doubts(*window):
        """Of each view that is about mappings."""
        show(log, "--pid", process.pid, *window)
        assert tiles_of(browser)["Gaps"][0] == 0
        said = []
        for view in "overview", "memory", "addresses", "mapped":
            browser.click(f"#tab-{view}")
            said.append(bool(browser.each("main .uncertain")) and browser.text("#doubts"))
        return said

    assert all("no exact snapshot" in text for text in doubts("--since", at((gap + snapshot) // 2)))
    assert not any(doubts("--since", at(snapshot + 1000)))


def test_a_polled_unmap_is_an_interval(observe, compile_c, show, browser):
    library = compile_c("void on_timer(void) {}", "-shared", "-fPIC", name="libplugin.so")
    recording, process, pid = observe([workload("incidents"), "unload", library], "--unmaps=poll")
    assert process.stdout.readline() == "ready\n"
    address = ask(process)
    wait_until(lambda: [row for row in recording.log.json("resolve", pid, address, status=None)
                        if row.get("unmapped_at")], "a poll")
    log = recording.finish()
    times = re.search(r"between \S+ (\S+)\d{3} and \S+ (\S+)\d{3}",
                      log.run("resolve", pid, address).stdout).groups()

    show(log)
    assert "polling" in browser.text("#doubts") and browser.point("#doubts")[1] < 300
    assert "--unmaps=trace" in browser.text("#top-growth")
    assert "--map-stacks" not in browser.text("body")
    browser.press("3", "/", *address)
    details = browser.text("#mapping")
    assert "libplugin.so" in details and "uncertain" in details and "--map-stacks" not in details
    assert "between {} and {}".format(*times) in details


LEAKER = """
    #include <sys/mman.h>
    __attribute__((noipa)) void *take_arena(void)
    { return mmap(0, 256 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
    int main(void) { for (int i = 0; i < 16; i++) take_arena(); return 0; }"""
# It is busier than the leaker, and all its runs together map more.
COMPILER = """
    #include <sys/mman.h>
    int main(void)
    { for (int i = 0; i < 64; i++) mmap(0, 1 << 20, i % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }"""


def test_a_brief_leak_leads_among_many_processes(record, pid_namespace, compile_c, show, browser):
    leaker, compiler = compile_c(LEAKER, name="leaker"), compile_c(COMPILER, name="compiler")
    # With the stacks of the compiler's 30,000 mappings, a busy machine could lose the leaker's.
    recording = record("-F", 0, "--all", "--map-stacks=2M", "--buffer-size=32M",
                       place=pid_namespace)
    pid_namespace.run("sh", "-c", 'for i in $(seq 460); do "$0"; [ $i != 99 ] || "$1"; done',
                      compiler, leaker)
    log = recording.stop()
    first = log.json("growth")[0]
    assert (first["comm"], first["bytes"]) == ("leaker", 4096 * MIB)

    show(log, "--comm", "[!m]*")  # A sanitizer maps terabytes in mmapd itself.
    assert rows_of(browser, "#top-growth")[0] == ["take_arena", "mapping", 4096 * MIB, 16]
    assert f"4 GiB in leaker ({first['pid']})" in browser.text("#summary")
    assert "minor processes" in browser.text("#top-growth")

    # What is live can be compared with the peak, which no sum over ended processes could.
    peak = tiles_of(browser)["Mapped, at most"][0]
    browser.press("5")
    for mode in "Peak", "End":
        browser.click("button[aria-pressed]", mode)
        assert bytes_in(browser.text("main h2")) <= peak * 1.005 < 5000 * MIB
    browser.click("button[aria-pressed]", "Growth")
    assert "not all was there at once" in browser.text(".caption")

    browser.press("p")
    assert re.search(r"compiler\d+ runs, and minor ones", browser.text("#subjects"))
    singles = set(map(int, re.findall(r"pid (\d+)", browser.text("#subjects"))))
    minor = next(row["pid"] for row in log.json("ps", "--comm", "compiler")
                 if row["pid"] not in singles)
    browser.press(*str(minor))
    assert f"--pid {minor} shows it alone" in browser.text("#picker-remark")
    assert re.match(r"compiler\d+ minor processes", browser.text("#subjects"))
    browser.press("Escape", "p", *"99999")
    assert "No process had pid 99999" in browser.text("#picker-remark")
    browser.press("Escape", "p", *str(first["pid"]))
    assert re.match(r"leakerpid \d+\n\d\d:\d\d:\d\d\n[\d.]+ .?s\nsh \(\d+\)\n4 GiB",
                    browser.text("#subjects"))
    browser.press("Enter", "1")
    assert rows_of(browser, "#top-growth")[0][2] == 4096 * MIB


def test_deaths_come_first_and_open_what_why_says(record, compile_c, show, browser):
    library = compile_c("void on_timer(void) {}", "-shared", "-fPIC", name="libplugin.so")
    log = record("--", "sh", "-c", '"$0" write_to_null; sleep 0.1; "$0" unloaded "$1"; sleep 0.1',
                 workload("deaths"), library).wait()
    null, unloaded = log.json("why")

    show(log)
    assert re.search(rf"deaths \({null['pid']}\) crashed with SIGSEGV in write_to at \S+ a null "
                     "pointer", browser.text("#summary"))
    for death in null, unloaded:
        browser.click(f".death[title*='({death['pid']})']")
        assert browser.text("#why pre") == log.run("why", death["pid"]).stdout.rstrip()
        assert death["process"] in browser.evaluate("location.hash")
        browser.press("Escape")
        assert browser.each("#why", "e.open") == [False]
    browser.click("#summary a", f"({null['pid']})")
    browser.click("#why a", "Its address space")
    assert f"pid {null['pid']}" in browser.text("main h2")


def test_a_crash_before_its_exit_has_its_signal(record, show, browser):
    log = record("--", workload("deaths"), "write_to_null").wait(None)
    [signal] = log.events("signal")
    show(log, "--until", at(parse_time(signal["time"]) + 2000))
    assert "crashed with SIGSEGV in write_to" in browser.text("#summary")


def test_a_process_that_is_recorded_again_is_one(record, spawn, show, browser, tmp_path):
    process, other = spawn(workload("crowd")), spawn(workload("crowd"))
    for each in process, other, process:
        recording = record("--pid", each.pid, directory=tmp_path / "stays")
        ask(each, "faults 5000")
        ask(each, "mappings 3000")
        log = recording.stop()
    show(log)
    browser.click("#picker-button")
    assert browser.text("#subjects").count(f"pid {process.pid}") == 1
    browser.click("#subjects [role=option]", f"pid {process.pid}")
    assert tiles_of(browser)["Mapped, at most"][0] == max(
        row["peak_bytes"] for row in log.json("usage", process.pid))


def test_top_cpu_is_right_when_the_flame_graph_is_cut(record, compile_c, show, browser):
    program = compile_c("""#include <stdlib.h>
        #include <time.h>
        void hot(void) { for (volatile int i = 0; i < 60000; i++); }
        void warm(void) { for (volatile int i = 0; i < 20000; i++); }
        void go(int depth);
        void left(int depth) { go(depth); }
        void right(int depth) { go(depth); }
        void go(int depth) { depth ? (rand() % 2 ? left : right)(depth - 1) : (hot(), warm()); }
        int main(void) { while (clock() < 600000) go(60); }""")
    log = record("-F", 999, "--", program).wait()
    show(log)
    assert "[other]" in browser.text("#notes")
    assert compare_top(browser, log, ["top"])[0]["function"] == "hot"


def test_a_growing_process_is_shown_against_its_limit(record, limited, show, browser):
    script = ("kept = []\nwhile not input(): kept.append(b'x' * 2000000); print('.', flush=True)\n"
              "while True: kept.append(b'x' * 500000)")
    process = limited.spawn(sys.executable, "-c", script)
    ask(process)
    recording = record("-F", 0, "--pid", process.pid)
    midway = wait_until(lambda: ask(process) and recording.log.events("usage")[2:],
                        "readings")[0]["time"]
    process.communicate("go\n")
    log = recording.wait()

    show(log, "--until", midway)
    last = log.json("usage", process.pid, "--until", midway)[-1]
    assert last["memory_limit_at"] and last["memory_limit_bytes"] == 200 * MIB
    [rate] = browser.each(".about-trend data", "Number(e.value)")
    assert rate == pytest.approx(last["resident_bytes_per_second"], rel=1e-4)
    met = re.search(r"(?m)it is met in .*, at \S+ (\S+)$",
                    log.run("usage", process.pid, "--until", midway).stdout)[1]
    assert re.search(rf"meets its cgroup's limit of 200 MiB in .*{met}", browser.text("#summary"))
    browser.click(".about-trend a")
    browser.hover(browser.point("#resident canvas", x=0.999))
    shown = dict(re.findall(r"(.+)\n(.*iB)", browser.text("#tooltip")))
    for name, key in (("anonymous", "resident_anon_bytes"), ("file", "resident_file_bytes"),
                      ("cgroup's limit", "memory_limit_bytes")):
        assert bytes_in(shown[name]) == pytest.approx(last[key], rel=0.005)

    show(log)
    assert "out of memory, at its cgroup's limit of 200M" in browser.each("#summary li")[0]


def test_heap_stacks_and_pools(record, spawn, show, browser, tmp_path):
    for options, kind in ((), "pool"), (("--heap",), "allocations"):
        process = spawn(workload("leaks"), "malloc", 1000, "wait")
        assert process.stdout.readline() == "ready\n"
        recording = record(*options, "--map-stacks", "--pid", process.pid,
                           directory=tmp_path / kind)
        wait_until(lambda: not options or recording.log.events("heap"), "the probes")
        assert ask(process) == "done"
        log = recording.stop()
        show(log)
        rows = compare_growth(browser, log, ["growth"])
        assert rows[0]["kind"] == kind
        assert ("record with mmapd --heap" in browser.text("#top-growth")) == (kind == "pool")

    browser.press("2")
    assert bytes_in(browser.text("#heap h2")) == pytest.approx(50 * MIB, rel=0.3)
    assert {"main", rows[0]["stack"][0]} <= set(browser.each("#heap .frames div"))


def test_the_doubts_of_a_profile_are_shown(record, nobody, unprivileged_perf, show, browser):
    """Without privilege, the time of brief children is known only as a sum."""
    script = "i=0; while [ $i -lt 300 ]; do /bin/true; i=$((i + 1)); done; sleep 1.5"
    log = record("--", "sh", "-c", script, place=nobody).wait()
    [doubt] = re.findall(r"uncertain: (time that .*)", log.run("top", "--comm", "true").stderr)

    show(log, "--comm", "true", link="#view=cpu")
    assert doubt[1:] in browser.text("#doubts") and is_marked(browser, "#cpu")
    show(log, link="#view=cpu")
    assert log.json("top")[0]["certain"] and not is_marked(browser, "#cpu")
    browser.press("p", *"true", "Enter")
    assert doubt[1:] in browser.text("#doubts")


def test_flame_graphs_tell_runtimes_apart_and_say_which_were_not_read(record, show, browser,
                                                                      tmp_path):
    script = tmp_path / "app.py"
    script.write_text("import time\ndef crunch():\n"
                      "    while time.process_time() < 0.5: sum(range(9999))\ncrunch()\n")
    show(record("-F", 199, "--", sys.executable, script).wait(), link="#view=cpu")
    assert {"python", "native"} <= set(browser.each(".legend .key"))
    colors = dict(browser.each(".frames div",
                               "[e.textContent, getComputedStyle(e).backgroundColor]"))
    assert colors["crunch"] == colors["<module>"] != colors["Py_BytesMain"]
    browser.hover(browser.point(".frames div", "crunch"))
    assert "app.py:3 · python" in browser.text("#tooltip")

    log = record("-F", 199, "--runtimes", "none", "--", sys.executable, script,
                 directory=tmp_path / "unread").wait()
    [remark] = re.findall(r"the frames of python .*", log.run("top").stderr)
    show(log)
    assert remark in browser.text("#top-cpu")
