"""JavaScript frames, from the Node.js on the PATH and from other versions."""

import json
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from harness import SANITIZED, SOURCE, ask, at, parse_time, run, status_of, wait_until, workload
from harness.conda import conda
from stacks import Stacks, answered

SCENES = workload("scenes.js")
LINES = {line.rpartition(" // ")[2]: number
         for number, line in enumerate(SCENES.read_text().splitlines(), 1)}
TSC = Path(shutil.which("tsc") or "tsc").resolve()
FLAWED = r"\[(anon|unknown|truncated|too deep)"
BUILTINS = r"(;Builtins_\w+)*"

NO_INLINING = "--no-turbo-inlining", "--no-maglev-inlining"
TIERS = {
    "ignition": ("--no-sparkplug", "--no-maglev", "--no-opt"),
    "sparkplug": ("--always-sparkplug", "--no-maglev", "--no-opt"),
    "maglev": ("--maglev", "--no-opt"),
    "turbofan": ("--no-maglev",),
}

ADDON = r"""
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int napi_create_function(void *, const char *, size_t, void *(*)(void), void *, void **);
int napi_set_named_property(void *, void *, const char *, void *);

void *volatile kept;

static void *spin(void)
{
    __asm__ volatile("mov $3000000, %%ebp; 1: dec %%ebp; jnz 1b" ::: "rbp");
    return NULL;
}

static void *map(void)
{
    kept = mmap(NULL, 30 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(kept, 30 << 20, MADV_NOHUGEPAGE);
    memset(kept, 1, 30 << 20);
    return NULL;
}

static void *allocate(void)
{
    for (int i = 0; i < 10000; i++)
        kept = malloc(4096);
    return NULL;
}

static void *crash(void)
{
    return *(void **)kept;
}

#define EXPORT(name) \
    napi_create_function(env, #name, -1, name, NULL, &function); \
    napi_set_named_property(env, exports, #name, function)

void *napi_register_module_v1(void *env, void *exports)
{
    void *function;

    EXPORT(spin); EXPORT(map); EXPORT(allocate); EXPORT(crash);
    return exports;
}
"""


@pytest.fixture(params=["20", *(pytest.param(version, marks=pytest.mark.slow)
                                for version in ("22", "24", "26"))])
def node(request):
    if run("node", "--version").stdout.startswith(f"v{request.param}."):
        return Path(shutil.which("node")).resolve()
    return conda(f"nodejs={request.param}") / "bin/node"


@pytest.fixture
def addon(compile_c):
    return compile_c(ADDON, "-shared", "-fPIC", "-O2", "-fomit-frame-pointer", name="addon.node")


@pytest.fixture
def start(spawn, node, tmp_path):
    def start_scenes(*flags, arguments=()):
        process = spawn(node, *flags, SCENES, *arguments, cwd=tmp_path)
        ask(process, "ready")
        return process

    return start_scenes


@pytest.fixture
def follow(record):
    """Records processes, and waits until mmapd has read all that it takes to name their stacks."""
    def start_recording(*processes, options=("-F", 499)):
        def is_named():
            for process in processes:
                ask(process, "warm")
            folded = recording.log.run("export", "--format", "folded", status=None).stdout
            return re.search("^[^;]+;_start;.*;warm;", folded, re.M)

        recording = record(*options, "--pid", ",".join(str(each.pid) for each in processes))
        wait_until(is_named, "a whole stack")
        return recording

    return start_recording


def perform(recording, scene, *processes):
    """Returns the log. The processes live until that is complete."""
    for process in processes:
        ask(process, scene)
    recording.log.wait_past()
    for process in processes:
        process.stdin.close()
        process.wait()
    return recording.wait()


@pytest.fixture
def play(start, follow):
    def play_scene(scene, *flags, arguments=(), **how):
        process = start(*flags, arguments=arguments)
        return perform(follow(process, **how), scene, process)

    return play_scene


@pytest.fixture
def play_in_tiers(start, follow, node):
    """Returns the log, and for each tier the options that select its process."""
    def play_scene(scene, tiers, *flags):
        has_maglev = run(node, "-p", "process.config.variables.v8_enable_maglev").stdout == "1\n"
        processes = {tier: start(*TIERS[tier], *flags)
                     for tier in tiers if has_maglev or tier != "maglev"}
        log = perform(follow(*processes.values()), scene, *processes.values())
        return log, {tier: ("--pid", process.pid) for tier, process in processes.items()}

    return play_scene


def with_positions(node, tiers):
    """The Maglev of Node.js 24 writes no tables of positions."""
    is_24 = run(node, "--version").stdout.startswith("v24.")
    return [tier for tier in tiers if tier != "maglev" or not is_24]


def rows_by_line(log, *selection):
    return [row for row in log.json("top", "--by", "line", *selection) if row["runtime"] == "node"]


def share_of_line(rows, function, comment):
    lines = Counter()
    for row in rows:
        if row["function"] == function:
            lines[row["line"]] += row["total"]
    return lines[LINES[comment]] / lines.total()


def test_every_tier_has_functions_and_lines(play_in_tiers, node):
    log, tiers = play_in_tiers("split", with_positions(node, TIERS))
    for tier, selection in tiers.items():
        stacks = answered(log, *selection).having(";split;")
        assert stacks.total() >= 150
        assert stacks.share(r"^[^;]+;_start;.*;split;repeat;") > 0.98, tier
        assert stacks.share(";split;heavy;burn") == pytest.approx(0.75, abs=0.12), tier
        assert stacks.share(";split;light;burn") == pytest.approx(0.25, abs=0.12), tier
        assert (stacks.share(r"burn;Builtins_\w+Handler") > 0.5) == (tier == "ignition")

        rows = rows_by_line(log, *selection)
        assert share_of_line(rows, "burn", "burn loops") > 0.95, tier
        assert [share_of_line(rows, "heavy", f"heavy calls {which}") for which in ("once", "again")
                ] == pytest.approx([1 / 3, 2 / 3], abs=0.15), tier
        assert {row["file"] for row in rows if row["function"] == "burn"} == {str(SCENES)}


def test_inlined_functions_have_frames_and_lines(play_in_tiers, node):
    log, tiers = play_in_tiers("nested", with_positions(node, ["maglev", "turbofan"]))
    for tier, selection in tiers.items():
        stacks = answered(log, *selection)
        stacks.check(";inner", r";nested;repeat;\(anonymous\);outer;middle;inner")
        rows = rows_by_line(log, *selection)
        assert share_of_line(rows, "inner", "inner loops") > 0.9, tier
        assert share_of_line(rows, "middle", "middle calls") > 0.9, tier
        called = answered(log, *selection, "--no-inlines").having(";outer;middle;inner")
        assert called.total() < stacks.having(";inner").total() / 2, tier


def test_a_leaf_without_a_frame_keeps_its_caller(play_in_tiers):
    log, tiers = play_in_tiers("calls", TIERS, *NO_INLINING)
    for tier, selection in tiers.items():
        stacks = answered(log, *selection)
        stacks.check(";leafOf", ";repeat;calls;(left;leafOfLeft|right;leafOfRight)", at_least=10)
        stacks.check(r";(left|right)\b", r";repeat;calls;(left|right)\b")
        calls = stacks.having(";calls;")
        # The function that is being entered is in no frame yet. That is up to 4% of this scene.
        entering = r";calls;((left|right);)?\[unknown\];Builtins_BaselineOutOfLinePrologue(;|$)"
        assert calls.share(entering) < 0.08, tier
        assert Stacks(calls - calls.having(entering)).share(FLAWED) < 0.02, tier
        assert stacks.having(r";calls;.*\[anon\]").total() <= 1, tier


def test_short_lived_closures_have_their_own_names(play):
    stacks = answered(play("closures", *NO_INLINING))
    stacks.check(";red;burn", ";closures;callRed;red;burn")
    stacks.check(";blue;burn", ";closures;callBlue;blue;burn")
    assert stacks.having(";closures;").share(FLAWED) < 0.02


def test_without_bpf_the_frames_stay_native(start, record):
    process = start()
    log = perform(record("-F", 499, "--unmaps=poll", "--pid", process.pid), "calls", process)
    assert [row["state"] for row in log.status()["runtimes"]] == ["no-bpf"]
    assert Stacks.of(log).having(r"Builtins_JSEntry;.*\[anon\]").total() >= 30
    assert not rows_by_line(log)


def test_a_freed_function_lends_no_name(play):
    log = play("lookAlikes", "--expose-gc")
    stacks = answered(log).having(r";caller\d;")
    assert stacks.total() >= 30 and stacks.share(r";caller\d;made") > 0.9
    named = re.findall(r";caller(\d);made(\d+)", "\n".join(stacks))
    assert all(int(caller) == int(serial) % 7 for caller, serial in named)
    assert all(row["file"] == row["function"] + ".js"
               for row in rows_by_line(log) if row["function"].startswith("made"))


def test_a_worker_that_has_ended_lends_no_name(record, node, tmp_path):
    """Each numbers its scripts as the last did, and may get the same addresses."""
    for i in range(10, 42):
        (tmp_path / f"job{i}.js").write_text(
            f"// {'x' * 37 * i}\n"
            f"(function work{i}() {{ for (const end = Date.now() + 60; Date.now() < end;); }})()")
    log = record("-F", 199, "--", node, "-e", """(async () => {
        for (let i = 10; i < 42; i++) {
            const worker = new worker_threads.Worker(`./job${i}.js`, { name: `job${i}` });
            await events.once(worker, "exit");
        }})()""", cwd=tmp_path).wait()

    times = {}
    for event in log.events("sample"):
        times.setdefault(event["tid"], []).append(parse_time(event["time"]))
    names = [set(re.findall(r";work\d+", "\n".join(
        Stacks.of(log, "--since", at(each[0]), "--until", at(each[-1])))))
        for each in times.values() if 5 < len(each) and each[-1] - each[0] < 500e6]
    named = [each for each in names if each]
    assert len(named) > 12 and {len(each) for each in named} == {1}
    assert len(set.union(*named)) == len(named)


def test_all_kinds_of_calls_are_followed(play):
    stacks = answered(play("variety"))
    for leaf, path in {
        "generate": f";drain{BUILTINS};generate;burn",
        "toJSON": r";stringify;.*v8::internal::Json.*;Builtins_JSEntry;.*;toJSON;burn",
        "compare": ";sort;Builtins_ArrayPrototypeSort.*;compare;burn",
        "größe": ";repeat;größe;burn",
        "計算𠮷": ";repeat;計算𠮷;burn",
        "holder.inferred": r";repeat;holder\.inferred;burn",
        "Shape": f";construct{BUILTINS};Shape;burn",
        "<instance_members_initializer>": ";Shape;<instance_members_initializer>;burn",
        "get area": ";construct;.*get area;burn",
        r"resumed;repeat;\(anonymous\)": ";Builtins_RunMicrotasks;.*;resumed;repeat;",
        "inWorker;repeat;light": r";node::worker::Worker::Run;.*;inWorker;",
    }.items():
        stacks.check(f";{leaf};burn", rf"^[^;]+;(_start|clone3?);.*{path}", at_least=10)
    stacks.check(r";repeat;.*\(regular expression\)", r";search;.*\(regular", at_least=10)
    assert stacks.having("(?<!;warm);repeat;").share(FLAWED) < 0.02


def test_scripts_have_paths_and_lines_but_no_text(play, tmp_path):
    log = play("sources")
    expected = {
        ("inModule", str(tmp_path / "a module.mjs"), 3),
        ("inUrl", "data:", 1),
        ("shifted", "page.html", 105),
        ("evaluated", None, 2),
        ("far", "bundle.js", 300001),
    }
    rows = rows_by_line(log)
    assert {(row["function"], row["file"] or None, row["line"]) for row in rows
            if row["line"] and row["function"] in {name for name, *_ in expected}} == expected
    assert any(row["file"] == "node:events" and row["line"] for row in rows)
    assert "secret" not in log.run("top", "--by", "line", "--json").stdout


def test_a_deep_stack_is_whole(play):
    log = play("deep", *TIERS["sparkplug"], options=("-F", 99))
    # On a busy host, the rate at which deep stacks are copied cuts some of them.
    answered(log).check(";_start;.*;burn", r";repeat;\(anonymous\)(;recurse){801};burn")


@pytest.mark.guest
def test_names_outlast_a_process_whose_leaf_uses_the_frame_pointer(start, follow, addon):
    parent = start(arguments=[addon])
    recording = follow(parent, options=("-F", 199, "--buffer-size=32M"))
    with recording.frozen():
        ask(parent, "inChild")
    stacks = Stacks.of(recording.stop()).having(";spin$")
    assert stacks.total() >= 15
    assert stacks.share(r";_start;.*;spin;repeat;callsSpin;.*;spin$") > 0.95


def test_mappings_faults_and_allocations_have_functions(play, addon):
    log = play("acquire", arguments=[addon],
               options=("-F", 99, "--map-stacks", "--faults=200", "--heap", "--heap-cost=none"))
    grown = {(row["kind"], function) for row in log.json("growth") if row["bytes"] > 20 << 20
             for function in row["stack"]}
    assert {("mapping", "callsMap"), ("allocations", "callsAllocate")} <= grown
    assert any("callsMap" in row["stack"] for row in log.json("faults", "--by", "stack")[:2])


@pytest.mark.guest
def test_a_crash_shows_the_function_that_led_to_it(start, follow, addon):
    process = start(arguments=[addon])
    recording = follow(process)
    print("crash", file=process.stdin, flush=True)
    process.wait()
    [row] = recording.wait().json("why")
    assert row["stack"][0] == "crash" and "[unknown]" not in row["stack"]
    assert {"callsCrash", "Readable.push", "_start"} <= set(row["stack"])
    assert re.search(r"callsCrash at \S+/scenes\.js", recording.log.run("why").stdout)


@pytest.mark.parametrize("major, state", [(99, "unknown-version"), (11, "unknown-build")])
def test_another_v8_is_not_guessed_at(record, spawn, compile_c, major, state):
    program = compile_c(f"""
        int _ZN2v88internal7Version6major_E = {major}, _ZN2v88internal7Version6minor_E = 3;
        int _ZN2v88internal7Version6build_E = 7, pause(void);
        void node_module_register(void) {{ __asm__(".skip 2 << 20"); }}
        int main(void) {{ return pause(); }}""", "-rdynamic")
    recording = record("--pid", spawn(program).pid)
    [event] = wait_until(lambda: recording.log.events("runtime"), "the runtime")
    assert (event["runtime"], event["version"]) == ("node", f"V8 {major}.3.7")
    assert event["state"] == state


def profile_shares(path, script):
    """From a .cpuprofile: how many samples have each of the script's functions on the stack."""
    profile = json.loads(path.read_text())
    hits, totals = Counter(profile["samples"]), Counter()
    nodes = {node["id"]: node for node in profile["nodes"]}
    pending = [(profile["nodes"][0], frozenset())]
    while pending:
        node, names = pending.pop()
        if node["callFrame"]["url"].endswith(script):
            names |= {node["callFrame"]["functionName"] or "(anonymous)"}
        totals.update(dict.fromkeys(names, hits[node["id"]]))
        pending += [(nodes[child], names) for child in node.get("children", [])]
    return totals


def test_the_shares_are_those_of_cpu_prof(play, tmp_path):
    # Its own profiler loses the functions that are inlined into a loop which is already running.
    log = play("split", *NO_INLINING, "--cpu-prof", "--cpu-prof-name=own.json")
    own = profile_shares(tmp_path / "own.json", "scenes.js")
    stacks = Stacks.of(log).having(";split;")
    for function in "heavy", "light", "burn":
        assert stacks.share(rf";{function}\b") == pytest.approx(own[function] / own["split"],
                                                                abs=0.12)


def function_lines(node, command, script, directory):
    """The lines of each function that the command calls, by V8's own account of its coverage."""
    run(node, *command, env={"NODE_V8_COVERAGE": str(directory)})
    [result] = [result for path in directory.iterdir()
                for result in json.loads(path.read_text())["result"]
                if result["url"] == script.as_uri()]
    text = script.read_bytes().decode()
    assert max(text) <= "\uffff"
    line_at = [number for number, line in enumerate(text.split("\n"), 1) for _ in line + "\n"]
    lines = defaultdict(set)
    for function in result["functions"]:
        whole = function["ranges"][0]
        lines[function["functionName"] or "(anonymous)"].update(
            range(line_at[whole["startOffset"]], line_at[whole["endOffset"]] + 1))
    return lines


def test_the_stacks_of_tsc_are_whole_and_named(record, node, tmp_path):
    command = TSC, "-p", SOURCE / "ctl/report/web/jsconfig.json"
    script = TSC.parent.parent / "lib/tsc.js"
    log = record("-F", 199, "--", node, *command).wait()
    stacks = Stacks.of(log).having(r"Builtins_|\[anon\]")
    assert stacks.total() >= 100
    # A sanitizer's mmapd recognizes the runtime late.
    assert stacks.share(FLAWED) < (0.25 if SANITIZED else 0.05), stacks.having(FLAWED)

    expected = function_lines(node, command, script, tmp_path / "coverage")
    found = {(row["function"], row["line"]) for row in rows_by_line(log)
             if row["file"] == str(script) and row["line"]}
    assert len(found) >= 300
    assert {(name, line) for name, line in found if line not in expected[name]} == set()


@pytest.mark.slow
def test_a_reader_stays_small(record, node):
    library = TSC.parent.parent / "lib"
    recording = record("-F", 1999, "--", node, TSC, "--watch", "--noEmit", "--allowJs", "--checkJs",
                       library / "typingsInstaller.js")
    assert any("Watching for file changes" in line for line in recording.process.stdout)
    recording.log.wait_past()
    [reader] = map(status_of, recording.helpers("mmapd-reader"))
    assert SANITIZED or int(reader["RssAnon"].split()[0]) < 4 << 10
