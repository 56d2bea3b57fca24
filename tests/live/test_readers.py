"""The processes that read a JVM's memory: what they hold, and what it costs when one fails."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import SANITIZED, Oracle, ask, at, now, run, status_of, wait_until
from stacks import Stacks

SPINNER = """
public class Spinner {
    static volatile long sum;
    static String secret = System.getenv("SECRET");
    static void spin() {
        var threads = java.lang.management.ManagementFactory.getThreadMXBean();
        for (long end = threads.getCurrentThreadCpuTime() + 300_000_000;
             threads.getCurrentThreadCpuTime() < end;)
            for (int i = 0; i < 100_000; i++) sum += i;
    }
    public static void main(String[] words) throws Exception {
        do { spin(); System.out.println(); } while (System.in.read() >= 0);
    }
}"""


@pytest.fixture
def start_jvm(nobody):
    (nobody.home / "Spinner.java").write_text(SPINNER)
    run("javac", nobody.home / "Spinner.java")

    def start(place, **options):
        jvm = place.spawn("java", "-XX:+PerfDisableSharedMem", "-XX:TieredStopAtLevel=1", "-cp",
                          nobody.home, "Spinner", **options)
        jvm.stdout.readline()
        return jvm

    return start


def descriptors(pid):
    return sorted(os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()
                  if not (SANITIZED and path.name == "2"))


def reader_of(recording, jvm):
    def find():
        return [pid for pid in recording.helpers("mmapd-reader")
                if any(re.search(rf"/{jvm.pid}/mem$", path) for path in descriptors(pid))]

    ask(jvm)
    wait_until(find, "the reader")
    return find()[0]


def spin(jvm):
    """Returns the options that select that run."""
    began = now()
    ask(jvm)
    return "--pid", jvm.pid, "--since", at(began), "--until", at(now())


def named_share(log, selection):
    return Stacks.of(log, *selection).share(r";Spinner\.main;Spinner\.spin")


def test_each_process_has_a_reader_that_holds_nothing_else(record, start_jvm, here, nobody):
    secret = os.urandom(16).hex()
    jvms = start_jvm(here, env={"SECRET": secret}), start_jvm(nobody)
    recording = record("-F", 199, "--pid", ",".join(str(jvm.pid) for jvm in jvms))
    readers = [reader_of(recording, jvm) for jvm in jvms]
    [launcher] = recording.helpers("mmapd-launcher")

    assert len(set(readers)) == 2
    for pid in readers:
        assert [path[:7] for path in descriptors(pid) if not path.endswith("/mem")] == ["socket:"]
        assert len(descriptors(pid)) == 2
        for info in Path(f"/proc/{pid}/fdinfo").iterdir():
            if os.readlink(f"/proc/{pid}/fd/{info.name}").endswith("/mem"):
                assert int(re.search(r"flags:\s*(\d+)", info.read_text())[1], 8) & os.O_ACCMODE == 0
    for pid in launcher, *readers:
        status = status_of(pid)
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
        assert int(status["Seccomp_filters"]) - int(status_of("self")["Seccomp_filters"]) == (
            1 if pid == launcher else 2)
    for pid in launcher, *recording.pids:
        assert not [path for path in descriptors(pid) if path.endswith("/mem")]

    jvms[1].stdin.close()
    wait_until(lambda: not os.path.exists(f"/proc/{readers[1]}"), "its reader to end with it")
    log = recording.stop()
    wait_until(lambda: all(not os.path.exists(f"/proc/{pid}") or "Z" in status_of(pid)["State"]
                           for pid in (launcher, *readers)), "the rest to end with mmapd")
    assert secret not in log.run("events", "--json").stdout + "".join(Stacks.of(log))


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL], ids=["stalled", "dead"])
def test_a_failing_reader_costs_only_its_own_frames(record, start_jvm, here, number):
    """A reader that is stopped is, to the recorder, one that waits for a page."""
    victim, bystander = start_jvm(here), start_jvm(here)
    recording = record("-F", 199, "--pid", f"{victim.pid},{bystander.pid}")
    reader = reader_of(recording, victim)
    recording.log.wait_past()
    os.kill(reader, number)
    try:
        runs = spin(victim), spin(bystander)
        recording.log.wait_past()
    finally:
        if number == signal.SIGSTOP:
            os.kill(reader, signal.SIGCONT)
    if number == signal.SIGSTOP:
        recovered = spin(victim)
        recording.log.wait_past()
        assert named_share(recording.log, recovered) > 0.7

    log = recording.stop()
    assert named_share(log, runs[0]) == 0 and Stacks.of(log, *runs[0]).total() > 30
    assert named_share(log, runs[1]) > 0.7 and not log.gaps()
    assert "took too long, or failed" in log.run("top", *runs[0]).stderr
    assert "not read" not in log.run("top", *runs[1]).stderr
    assert "stalled" in {row["state"] for row in log.status()["runtimes"]}


def test_a_child_that_runs_another_program_gets_no_reader_for_it(record):
    """Node.js forks before it runs a program, and may be sampled in between."""
    recording = record("-F", 1999, "--", "node", "-e", """
        const children = [];
        for (let i = 0; i < 40; i++)
            children.push(require("child_process").spawn("/usr/bin/python3", ["-Sc", "input()"]));
        console.log();
        process.stdin.on("data", () => {}).on("end", () => process.exit());""")
    recording.process.stdout.readline()
    recording.log.wait_past()
    log = recording.finish()
    states = {row["state"] for row in log.status()["runtimes"] if row["runtime"] == "node"}
    assert "read" in states and "unknown-build" not in states


def test_nobody_reads_memory_unless_a_runtime_needs_it(record, start_jvm, here):
    jvm = start_jvm(here)
    recording = record("-F", 199, "--runtimes", " Python, ", "--pid", jvm.pid)
    selection = spin(jvm)
    recording.log.wait_past()
    assert Oracle().family(recording.pid) == recording.pids
    assert named_share(recording.stop(), selection) == 0
    assert [row["state"] for row in recording.log.status()["runtimes"]] == ["turned-off"]
