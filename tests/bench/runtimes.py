"""mypy, javac and tsc, with the frames of their runtimes.

A stack is whole and named if it reaches its root and has no [unknown] or anonymous frame. Stacks
without any frame of the runtime's code, such as a compiler thread's, are left out.
"""

import contextlib
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import MIB, PATIENCE, Bench, Ratio, Row, benchmark
from harness import SOURCE, PidNamespace, Place, wait_until, workload
from harness.compilers import write_java_sources
from recorders import Mmapd, Recorded, record
from stacks import Stacks

USUAL_FREQUENCY, HIGH_FREQUENCY = 19, 999
FLAWED = r"\[(truncated|unknown|anon)\]"
PYTHONS, JVMS = 50, 10


@dataclass
class Application:
    command: list[object]
    own_code: str  # Matches a stack that is in the runtime's code, whether or not that is named.
    flawed_max: float


def applications(bench: Bench) -> dict[str, Application]:
    place = bench.directory()
    return {
        "mypy": Application(
            ["/usr/bin/python3", "-m", "mypy", "--cache-dir=/dev/null", "--config-file",
             SOURCE / "setup.cfg", SOURCE / "tests/live/harness"], "Py_RunMain", 2),
        "javac": Application(
            ["javac", "-d", place, *write_java_sources(place, bench.size(100))],
            r"JavaCalls::call|\[anon\]|;com\.sun\.|;java\.", 5),
        "tsc": Application(
            ["tsc", "-p", SOURCE / "ctl/report/web/jsconfig.json"], r"Builtins_|\[anon\]", 5),
    }


def steady_share(bench: Bench, command: list[object]) -> float:
    """The recorder's part of a core under --all, once it has met the program."""
    with contextlib.closing(PidNamespace()) as namespace:
        recorder = Mmapd(bench, "--all", place=namespace, pinned=False)
        namespace.run(*command, timeout=PATIENCE)
        recorder.recording.log.wait_past()
        before, start = recorder.cpu(), time.monotonic()
        namespace.run(*command, timeout=PATIENCE)
        share = (recorder.cpu() - before) / (time.monotonic() - start)
        recorder.finish()
    return 100 * share


def measure_application(bench: Bench, name: str, application: Application) -> Iterator[Row]:
    def at(frequency: int) -> Callable[[], Recorded]:
        return partial(record, bench, Mmapd if frequency else None, ["-F", frequency],
                       application.command)

    bare, usual, high = bench.alternate(at(0), at(USUAL_FREQUENCY), at(HIGH_FREQUENCY))
    counts = [[Stacks.of(run.log).total() for run in runs] for runs in (usual, high)]
    further = [many - few for few, many in zip(*counts)]

    stacks = Stacks.of(record(bench, Mmapd, [], application.command).log)
    yield Row(f"{name}: stacks that are not whole and named", "%",
              [100 * stacks.having(application.own_code).share(FLAWED)],
              must=application.flawed_max)
    yield Row(f"{name}: the recorder's CPU for each further sample", "µs",
              [1e6 * (b.cpu - a.cpu) / n for a, b, n in zip(usual, high, further)])
    yield Row(f"{name}: the program's delay for each further sample", "µs",
              [1e6 * (b.wall - a.wall) / n for a, b, n in zip(usual, high, further)])
    yield Row(f"{name} at {USUAL_FREQUENCY} Hz: time", "s", [run.wall for run in usual],
              [run.wall for run in bare], Ratio(1.01), peer_name="bare")
    yield Row(f"{name} under --all: the recorder's share of one core", "%",
              [steady_share(bench, application.command)], must=1.0)


def start_servers(place: Place, pythons: int, jvms: int, nodes: int = 0) -> None:
    """Each works for a moment every few seconds."""
    commands = (*[("/usr/bin/python3", workload("churn.py"))] * pythons,
                *[("java", "-XX:+PerfDisableSharedMem", "-Xmx128m", "-XX:+UseSerialGC",
                   workload("Churn.java"))] * jvms,
                *[("node", "--expose-gc", workload("churn.js"))] * nodes)
    for command in commands:
        server = place.spawn("sh", "-c", 'while echo; do sleep 5; done | "$@" | '
                             '{ head -n 1; cat >/dev/null; }', "-", *command)
        assert server.stdout and server.stdout.readline()


def count_readers(namespace: PidNamespace) -> int:
    def name_of(path: Path) -> str:
        with contextlib.suppress(OSError):
            return path.read_text()
        return ""

    return [*map(name_of, namespace.proc.glob("[0-9]*/comm"))].count("mmapd-reader\n")


def measure_crowd(bench: Bench) -> Iterator[Row]:
    with contextlib.closing(PidNamespace()) as namespace:
        recorder = Mmapd(bench, "--all", place=namespace, pinned=False)
        start_servers(namespace, PYTHONS, JVMS)
        wait_until(lambda: count_readers(namespace) == JVMS, "a reader for each JVM")
        time.sleep(bench.soak)
        peak = recorder.memory() / MIB
        status = recorder.recording.log.run("status").stdout
        recorder.finish()
    assert len(re.findall(r"Runtime .*: read", status)) == 2, status
    yield Row(f"{PYTHONS} Python and {JVMS} JVM processes: peak memory of all of mmapd", "MiB",
              [peak], must=96)


@benchmark("runtimes")
def runtimes(bench: Bench) -> Iterator[Row]:
    "mypy, javac and tsc: whole stacks, the cost of a sample, and memory for many processes."
    for name, application in applications(bench).items():
        yield from measure_application(bench, name, application)
    yield from measure_crowd(bench)
