"""Java frames, from JVMs that were started with no flag for our sake."""

import os
import re
import shutil
import signal
import time
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import SOURCE, ask, at, now, parse_time, run, wait_until
from harness.compilers import write_java_sources
from harness.conda import conda
from stacks import Stacks, answered, read_with_pprof

WORKLOADS = SOURCE / "tests/workloads/java"
MIB = 1 << 20

# Only the modes that a test names run in CI.
MODES = {
    "default": [],
    "interpreted": ["-Xint"],
    "c1": ["-XX:TieredStopAtLevel=3"],
    "c2": ["-XX:-TieredCompilation"],
    "frame-pointers": ["-XX:+PreserveFramePointer"],
    "zgc": ["-XX:+UseZGC"],
    "shenandoah": ["-XX:+UseShenandoahGC"],
    "serial": ["-XX:+UseSerialGC", "-XX:+UseCountedLoopSafepoints"],
    "no-counters": ["-XX:-UsePerfData"],
}

BROKEN = r"\[(truncated|unknown|anon)"


def modes(*in_ci):
    return pytest.mark.parametrize("mode", [
        pytest.param(flags, id=name, marks=() if name in in_ci else pytest.mark.slow)
        for name, flags in MODES.items()])


class Jdk(NamedTuple):
    release: int
    home: Path


@pytest.fixture(scope="module", params=[
    17, pytest.param(21, marks=pytest.mark.slow), pytest.param(25, marks=pytest.mark.slow)])
def jdk(request):
    if request.param == 17:
        return Jdk(17, Path(shutil.which("javac")).resolve().parents[1])
    return Jdk(request.param, conda(f"openjdk={request.param}") / "lib/jvm")


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("classes")
    run("javac", "-d", directory, *WORKLOADS.glob("*.java"))
    return directory


@pytest.fixture
def start(spawn, jdk, classes, tmp_path):
    def start_class(name, *arguments, flags=()):
        # A JVM that is killed would leave the file of its counters in /tmp.
        process = spawn("prlimit", "--core=0", jdk.home / "bin/java", "-XX:+PerfDisableSharedMem",
                        *flags, "-cp", classes, f"com.shop.{name}", *arguments, cwd=tmp_path)
        assert process.stdout.readline() == "ready\n"
        return process

    return start_class


def wait_for_samples(recording, pattern, count, *selection):
    def has_enough():
        folded = recording.log.run("export", "--format", "folded", *selection, status=None).stdout
        return Stacks.parse(folded).having(pattern).total() >= count

    wait_until(has_enough, f"{count} samples of {pattern}")


def sample(record, process, pattern, count, *options):
    recording = record("-F", 499, *options, "--pid", process.pid)
    wait_for_samples(recording, pattern, count)
    return recording.stop()


class Frame(NamedTuple):
    name: str
    file: str
    line: int


def stacks_with_lines(log, *selection):
    """Sample counts by their frames, leaf first."""
    stacks = Counter()
    for count, _, frames in read_with_pprof(log, log.directory.with_name("cpu.pb.gz"), *selection):
        stacks[tuple(Frame(each.function, each.file, each.line) for each in frames)] += count
    return stacks


def line_of(workload, comment):
    lines = (WORKLOADS / workload).read_text().split("\n")
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}")]
    return number


@modes("default", "interpreted")
def test_methods_get_their_shares_and_lines(record, start, jdk, mode):
    log = sample(record, start("Cart", flags=mode), r"Cart\.checkout", 600, "--unmaps", "poll")
    stacks = answered(log).having(r"com\.shop")
    whole = r";JavaMain;.*;JavaCalls::call_helper;com\.shop\.Cart\.main;com\.shop\.Cart\.checkout;"
    assert stacks.share(whole + r"com\.shop\.Cart\.total;com\.shop\.Cart\.mix") == \
        pytest.approx(0.75, abs=0.08)
    assert stacks.share(whole + r"com\.shop\.Cart\.tax;com\.shop\.Cart\.mix") == \
        pytest.approx(0.25, abs=0.08)

    lines = Counter()
    for stack, count in stacks_with_lines(log).items():
        lines.update(dict.fromkeys(stack, count))
    for method, share in ("mix", 0.9), ("total", 0.6), ("tax", 0.15):
        frame = Frame(f"com.shop.Cart.{method}", "com/shop/Cart.java", line_of("Cart.java", method))
        assert lines[frame] > share * stacks.total()

    event = log.events("runtime")[0]
    assert (event["runtime"], event["state"]) == ("java", "read")
    assert event["version"].split(".")[0] == str(jdk.release)


def test_an_inlined_method_is_a_frame_of_its_own(record, start):
    flags = "-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=inline,*Cart::mix"
    recording = record("-F", 499, "--pid", start("Cart", flags=flags).pid)
    wait_for_samples(recording, r"Cart\.(total|checkout|main)$", 300, "--no-inlines")
    assert answered(recording.stop()).having(r"com\.shop").share(r"Cart\.mix(;|$)") > 0.9


def parse_dump(line):
    """Hidden classes are numbered in it, and it has no directories."""
    frames = (frame.split(":") for frame in line.split())
    return tuple((re.sub(r"(\$\d+)?/0x\w+", "", name), file.replace("null", ""), max(int(n), 0))
                 for name, file, n in frames)


@modes("default", "interpreted")
def test_stacks_equal_the_jvms_thread_dump(record, start, mode):
    """The interpreted stack is too deep for one question to the reader."""
    process = start("Descent", 750, flags=[
        *mode, "-Xbatch", "-XX:+UnlockDiagnosticVMOptions", "-XX:+ShowHiddenFrames"])
    recording = record("-F", 199, "--pid", process.pid)
    periods = []
    for order in "dump", "deoptimize":
        dump, since = parse_dump(ask(process, order)), ("--since", at(now()))
        wait_for_samples(recording, r"Descent\.spin", 30, *since)
        periods.append((dump, (*since, "--until", at(now()))))
    log = recording.stop()
    stalled = any(event["state"] == "stalled" for event in log.events("runtime"))

    for dump, period in periods:
        assert ("com.shop.Descent.größe𝑥", "Descent.java") == dump[1][:2] and len(dump) > 760
        callers = Counter()
        for stack, count in stacks_with_lines(log, *period).items():
            # A starved reader can miss a part of the stack, and be in time for the next part.
            read = takewhile(lambda frame: not (stalled and frame.name.startswith("[anon]")), stack)
            java = [(name, Path(file).name, line) for name, file, line in read
                    if re.match(r"(com|java|jdk)\.", name)]
            if java and java[0][0] == "com.shop.Descent.spin":
                callers[tuple(java[1:])] += count
        # Now and then, less of so deep a stack is copied.
        assert callers[dump[1:]] > callers.total() / 2
        assert all(stack == dump[1:len(stack) + 1] for stack in callers)


def test_a_stall_that_ends_within_a_stack_is_logged(record, start):
    """A reader that keeps being stopped misses a part of a deep stack, and answers for the next."""
    process = start("Descent", 750, flags=["-Xint"])
    recording = record("-F", 499, "--pid", process.pid)
    ask(process, "dump")
    wait_for_samples(recording, r"Descent\.spin", 30)
    [reader] = recording.helpers("mmapd-reader")
    for _ in range(200):
        for number, seconds in (signal.SIGSTOP, 0.02), (signal.SIGCONT, 0.002):
            os.kill(reader, number)
            time.sleep(seconds)

    state, unnamed = None, Counter()
    for event in recording.stop().events("runtime,sample"):
        if event["type"] == "runtime":
            state = event["state"]
        elif event["depth"] > 750 and not (event["leaf"]["function"] or event["leaf"]["path"]):
            unnamed[state] += 1
    assert list(unnamed) == ["stalled"]


def calls_in_bytecode(jdk, methods, *options):
    """For each method and line, the names of the methods that are called there."""
    names = {method.rpartition(".")[0] for method in methods}
    listing = run(jdk.home / "bin/javap", "-p", "-c", "-l", *options, *names, status=None).stdout
    calls = defaultdict(set)
    for owner, body in re.findall(r"(?ms)^[\w -]*(?:class|interface) ([\w.$]+)(.*?)^}", listing):
        for header, code in re.findall(r"(?m)^  (\S.*)\n((?:    .*\n)+)", body):
            name = re.search(r"([\w.$]+)\(|$", header)[1] or "<clinit>"
            method = f"{owner}.{'<init>' if name == owner else name}"
            starts = sorted((int(index), int(line))
                            for line, index in re.findall(r"line (\d+): (\d+)", code))
            for index, callee in re.findall(r'(\d+): invoke.*[ .:]"?([\w$<>]+)"?:\(', code):
                for line in [line for first, line in starts if first <= int(index)][-1:]:
                    calls[method, line].add(callee)
    return calls


def impossible_calls(jdk, stacks, *options):
    """The samples in which a method's caller does not call any of that name on its line."""
    def is_plain(frame):
        return frame.file.endswith(".java") and frame.line and \
            not frame.name.startswith("java.lang.invoke.")

    pairs = {stack: [pair for pair in zip(stack, stack[1:]) if all(map(is_plain, pair))]
             for stack in stacks}
    calls = calls_in_bytecode(
        jdk, {caller.name for each in pairs.values() for _, caller in each}, *options)
    found = Counter()
    for stack, count in stacks.items():
        found.update({(caller, callee.name): count for callee, caller in pairs[stack]
                      if callee.name.rpartition(".")[2] not in calls[caller.name, caller.line]})
    return found


@modes("default")
def test_a_sample_between_two_frames_finds_its_caller(record, start, jdk, classes, mode):
    process = start("Calls", flags=[*mode, "-XX:CompileCommand=quiet",
                                    "-XX:CompileCommand=exclude,*Calls::slow",
                                    "-XX:CompileCommand=dontinline,com.shop.*::*"])
    log = sample(record, process, r"Calls\.round", 1200)
    # A JVM without counters may have freed code just before mmapd came.
    known = at(parse_time(log.events("sample")[0]["time"]) + 300_000_000)
    stacks = answered(log, "--since", known).having("^java;")
    # Release 25 saves every register in Shenandoah's adapters, and no caller is found there.
    limit = 0.05 if "-XX:+UseShenandoahGC" in mode else 0.02
    assert stacks.share(BROKEN) < limit, stacks.having(BROKEN)
    assert stacks.share(r";JavaMain;.*;com\.shop\.Calls\.main(;|$)") > 1 - limit
    if "-Xint" not in mode:
        assert stacks.having(r"Calls\.round;[^;]*Calls\.dispatch;vtable chunks").total() >= 5
        assert stacks.having(r"Calls\.intrinsics;(.*;)?StubRoutines").total() >= 5
    wrong = impossible_calls(jdk, stacks_with_lines(log), "-cp", classes)
    assert wrong.total() <= stacks.total() / 500, wrong


BRIDGE = r"""
#include <jni.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
enum { SIZE = 64 << 20 };
void *volatile kept;
void Java_com_shop_Bridge_outer(JNIEnv *env, jclass class) {
    jmethodID callback = (*env)->GetStaticMethodID(env, class, "callback", "()V");
    (*env)->CallStaticVoidMethod(env, class, callback);
}
void Java_com_shop_Bridge_inner(JNIEnv *env, jclass class, jint order) {
    for (volatile int i = 0; i < 10000; i++)
        ;
    if (order == 'm') {
        kept = mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(kept, SIZE, MADV_NOHUGEPAGE);
        memset(kept, 1, SIZE);
    }
    for (int i = 0; order == 'h' && i < SIZE / 16384; i++)
        kept = malloc(16384);
    if (order == 'c')
        *(volatile int *)24 = 1;
}
"""


@pytest.fixture
def start_bridge(start, jdk, compile_c):
    library = compile_c(BRIDGE, "-O2", "-fno-optimize-sibling-calls", "-shared",
                        "-fPIC", f"-I{jdk.home}/include", f"-I{jdk.home}/include/linux")
    return lambda *flags: start("Bridge", library, flags=flags)


THROUGH_JNI = (r"java\.lang\.Thread\.run;.*;com\.shop\.Bridge\.outer;Java_com_shop_Bridge_outer;"
               r".*;com\.shop\.Bridge\.callback;com\.shop\.Bridge\.inner;"
               r"Java_com_shop_Bridge_inner")


def leads_through_jni(stack):
    return re.search(THROUGH_JNI, ";".join(reversed(stack)))


@modes("default", "interpreted")
def test_java_calls_c_which_calls_java(record, start_bridge, mode):
    log = sample(record, start_bridge(*mode), THROUGH_JNI, 300)
    # On a busy machine the first samples do not wait for the C library's unwind table.
    answered(log).check("Bridge_inner", r";start_thread;.*" + THROUGH_JNI)
    assert answered(log).having("Bridge_inner").share(r"^bridge;[^[]*;start_thread;") > 0.8


@pytest.mark.alone  # mmapd does not wait for a starved reader to name a burst of stacks.
def test_mappings_faults_and_malloc_have_java_callers(record, start_bridge):
    process = start_bridge()
    recording = record("-F", 0, "--map-stacks=32M", "--faults", 64, "--heap", "--heap-cost", "none",
                       "--pid", process.pid)
    wait_until(lambda: recording.log.events("heap"), "the probes")
    assert [ask(process, order) for order in "mh"] == ["done"] * 2
    recording.log.wait_past()
    log = recording.stop()
    leaks = {row["kind"]: row["bytes"] for row in log.json("growth", process.pid)
             if leads_through_jni(row["stack"] or [])}
    assert leaks["mapping"] == 64 * MIB
    assert leaks["allocations"] == pytest.approx(64 * MIB, rel=0.3)
    assert leads_through_jni(log.json("faults", "--by", "stack")[0]["stack"])


def test_a_crash_in_jni_shows_the_java_line_that_called_it(record, start_bridge):
    """The JVM has gone by then, so this takes earlier samples of the same code."""
    process = start_bridge("-Xint")
    recording = record("--pid", process.pid)
    wait_for_samples(recording, THROUGH_JNI, 1)
    process.communicate("c\n")
    assert process.returncode == -signal.SIGABRT
    [row] = recording.wait().json("why")
    assert row["fault_signal"] == "SIGSEGV" and leads_through_jni(row["stack"])
    assert f"Bridge.java:{line_of('Bridge.java', 'callback')}" in recording.log.run("why").stdout


@modes("default")
@pytest.mark.parametrize("way", ["unload", "recompile"])
def test_a_reused_address_lends_no_name(record, start, way, mode):
    process = start("Turnover", way,
                    flags=[*mode, "-Xbatch", "-Xmx64m", "-XX:SweeperThreshold=0.001"])
    stacks = answered(sample(record, process, r"^Copy\d+;", 800)).having(r"^Copy\d+;")
    named = stacks.having(r"\$Copy\d+\.(mix|applyAsLong)")
    assert not named.having(r"^(Copy\d+);.*\$(?!\1)Copy\d+\.(mix|applyAsLong)")
    # What has stayed in place keeps its name.
    assert stacks.share(r"java\.lang\.Thread\.run;") > 0.3


def test_a_redefined_class_lends_no_name(record, start, tmp_path):
    (tmp_path / "manifest").write_text(
        "Premain-Class: com.shop.Redefined\nCan-Retransform-Classes: true\n")
    run("jar", "cfm", "agent.jar", "manifest", cwd=tmp_path)
    process = start("Redefined", flags=["-Xint", "-Xmx64m", "-javaagent:agent.jar"])
    recording = record("-F", 499, "--buffer-size=32M", "--pid", process.pid)
    for rounds in 2, 3, 4:
        with recording.frozen():  # So that the methods are read long after their stacks.
            assert {process.stdout.readline() for _ in range(rounds)} == {"redefined\n"}
        recording.log.wait_past()
    # Few have a name while that goes on, since most are read only after the next redefinition.
    wait_for_samples(recording, r"\.call\d;", 500)
    print(file=process.stdin, flush=True)
    wait_for_samples(recording, r"Steps\.step", 500)
    stacks = answered(recording.stop()).having(r"Steps\.step")
    assert not stacks.having(r"\.call(\d);[^;]*\.step(?!\1)")


def test_a_jvm_that_hides_its_collections_is_not_read(record, start):
    process = start("Cart", flags=["-XX:+UseShenandoahGC", "-XX:-UsePerfData"])
    log = sample(record, process, r"\[anon\]", 20)
    assert log.events("runtime")[-1]["state"] == "unknown-build"
    assert not Stacks.of(log).having(r"com\.shop")


@pytest.mark.slow
@pytest.mark.parametrize("jdk", [21, 25], indirect=True)
def test_virtual_threads_lead_to_their_carrier(record, start):
    stacks = answered(sample(record, start("Virtual"), r"Cart\.mix", 1000)).having(r"Cart\.mix")
    assert stacks.share(r";start_thread;.*ForkJoinWorkerThread\.run;.*Continuation\.run;.*"
                        r"com\.shop\.Virtual\.work;com\.shop\.Cart\.checkout;") > 0.97
    # After a yield the older frames stay in the heap, and the stack says that some are missing.
    assert not stacks.having(r"^(?!.*\[(unknown|truncated)\])(?!.*(com\.shop\.Virtual\.work;){11})")


def test_javac_is_whole_and_named(record, jdk, tmp_path):
    log = record("-F", 199, "--", jdk.home / "bin/javac", "-d", tmp_path,
                 *write_java_sources(tmp_path, 40)).wait(timeout=240)

    # Its last samples have their turn when it has gone.
    period = "--until", at(parse_time(log.events("sample")[-1]["time"]) - 600_000_000)
    stacks = answered(log, *period).having("^javac;")
    assert stacks.total() > 200 and stacks.share(BROKEN) < 0.05, stacks.having(BROKEN)
    assert stacks.share(r"JavaCompiler\.compile;.*\.comp\.Attr\.visitLambda;") > 0.02
    wrong = impossible_calls(jdk, stacks_with_lines(log, *period))
    assert wrong.total() <= stacks.total() / 100, wrong


@pytest.mark.parametrize("version", ["11.0.2", "1.8.0_392", "26"])
def test_another_release_keeps_its_native_frames(record, compile_c, version):
    library = compile_c(f"""
        #include <time.h>
        void *gHotSpotVMStructs;
        const char banner[] = "OpenJDK 64-Bit Server VM (1) for linux-amd64 JRE ({version}-b08), ";
        __asm__(".text; .skip 4 << 20");
        int main(void) {{ while (clock() < 200000); }}""", "-shared", "-fPIC", name="libjvm.so")
    log = record("--", compile_c(" ", library)).wait()
    assert [(event["runtime"], event["version"], event["state"])
            for event in log.events("runtime")] == [("java", version, "unknown-version")]
    assert Stacks.of(log).share(";main(;|$)") > 0.8
