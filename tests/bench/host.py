"""--all with its defaults, on a host that is a PID namespace of the benchmark's own."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

from bench import MIB, PATIENCE, Bench, Ratio, Row, benchmark
from harness import SOURCE, Log, PidNamespace, ask, wait_until, workload
from recorders import Mmapd
from runtimes import start_servers

PROCESSES = 1000


@contextlib.contextmanager
def host(command: str = "") -> Iterator[PidNamespace]:
    with contextlib.closing(PidNamespace()) as namespace:
        ask(namespace.spawn(workload("crowd")), command)
        yield namespace


def record_all(bench: Bench, namespace: PidNamespace, path: Path | None = None) -> Mmapd:
    return Mmapd(bench, "--all", place=namespace, pinned=False, path=path)


def is_at_rest(recorder: Mmapd) -> bool:
    before = recorder.cpu()
    time.sleep(0.12)
    return recorder.cpu() - before < 0.003


@benchmark("overhead")
def overhead(bench: Bench) -> Iterator[Row]:
    """How much slower real programs run, sharing all cores with the recorder."""
    sources = sorted(SOURCE.glob("lib/model/*.c")) + sorted(SOURCE.glob("lib/base/*.c"))
    # By its path, so that no compiler cache stands in for it.
    compiler = ["/usr/bin/gcc", "-D_GNU_SOURCE", f"-I{SOURCE}/lib", f"-I{SOURCE}/include", "-O2",
                "-pipe", "-c", "-o", os.devnull]
    programs: dict[str, tuple[Sequence[object], list[object]]] = {
        "A parallel C build": (["xargs", "-d\n", "-n1", f"-P{os.cpu_count()}", *compiler],
                               [*sources] * bench.size(1)),
        "CPython": ([sys.executable, workload("churn.py")], [""] * bench.size(30)),
        "Node.js": (["node", "--expose-gc", workload("churn.js")], [""] * bench.size(30)),
    }
    log = bench.directory() / "data"

    def run(argv: Sequence[object], lines: list[object]) -> float:
        start = time.monotonic()
        namespace.run(*argv, input="".join(f"{line}\n" for line in lines), stdout=DEVNULL,
                      timeout=PATIENCE)
        return time.monotonic() - start

    def warm_up() -> None:
        for argv, lines in programs.values():
            run(argv, lines[:2])

    def run_each(recorded: bool) -> list[tuple[float, float]]:
        """Each program's time, and the recorder's CPU time as a share of that."""
        recorder = record_all(bench, namespace, log) if recorded else None
        cpu: Callable[[], float] = recorder.cpu if recorder else lambda: 0.0
        results = []
        # A service has met these programs before, and has read their symbols and the kernel's.
        warm_up()
        if recorder:
            wait_until(partial(is_at_rest, recorder), "the symbols to be stored")
            warm_up()  # Only this side has just paused.
        for argv, lines in programs.values():
            before, wall = cpu(), run(argv, lines)
            results.append((wall, (cpu() - before) / wall))
        if recorder:
            recorder.finish()
        return results

    with host() as namespace:
        # The difference is far smaller than the noise of one round.
        ours, bare = bench.alternate(partial(run_each, True), partial(run_each, False),
                                     rounds=12 * bench.rounds)
    for i, name in enumerate(programs):
        yield Row(f"{name} under --all: time", "s", [each[i][0] for each in ours],
                  [each[i][0] for each in bare], Ratio(1.02), Ratio(1.01), "bare")
        yield Row(f"{name} under --all: the recorder's share of one core", "%",
                  [100 * each[i][1] for each in ours])


@benchmark("startup")
def startup(bench: Bench) -> Iterator[Row]:
    """Starting on a host, and on one with ten times the processes."""
    def start_among(count: int) -> list[tuple[float, float]]:
        def start() -> tuple[float, float]:
            begun = time.monotonic()
            recorder = record_all(bench, namespace)
            result = time.monotonic() - begun, recorder.memory() / MIB
            recorder.finish()
            return result

        with host(f"processes {count}") as namespace:
            return bench.alternate(start, rounds=min(bench.rounds, 3))[0]

    # The usual kernel.pid_max leaves no room for ten times as many again.
    few = min(bench.size(PROCESSES), 2500)
    small, large = start_among(few), start_among(10 * few)
    for i, (what, unit) in enumerate((("time", "s"), ("memory", "MiB"))):
        yield Row(f"Start-up among {10 * few:,} processes: {what}", unit, [run[i] for run in large],
                  [run[i] for run in small], Ratio(10), peer_name=f"among {few:,}")


@benchmark("idle")
def idle(bench: Bench) -> Iterator[Row]:
    """The recorder's CPU time while every process sleeps, over a third of --soak."""
    with host(f"processes {PROCESSES}") as namespace:
        recorder = record_all(bench, namespace)
        recorder.recording.log.wait_past()
        time.sleep(5)  # For the symbols that it fetches after the start, and for it to doze off.
        before, start = recorder.cpu(), time.monotonic()
        time.sleep(bench.soak / 3)
        share = (recorder.cpu() - before) / (time.monotonic() - start)
        recorder.finish()
    yield Row(f"Idle host of {PROCESSES:,} processes: share of one core", "%", [100 * share],
              must=0.1)


@benchmark("soak")
def soak(bench: Bench) -> Iterator[Row]:
    """The recorder's memory while processes come and go, for --soak seconds."""
    with host(f"churn {PROCESSES}") as namespace:
        wait_until(lambda: len([*namespace.proc.glob("[0-9]*")]) > PROCESSES, "the processes")
        start_servers(namespace, pythons=2, jvms=2, nodes=2)
        recorder = record_all(bench, namespace)
        start, resident = time.monotonic(), []
        for _ in range(40):
            time.sleep(bench.soak / 40)
            resident.append(recorder.memory("VmRSS") / MIB)
        peak = recorder.memory() / MIB
        share = recorder.finish() / (time.monotonic() - start)
    work = f"Soak of {bench.soak:g} s, {PROCESSES:,} processes"
    yield Row(f"{work}: peak memory", "MiB", [peak], must=64)
    yield Row("Soak: memory in the last quarter", "MiB", resident[30:], resident[10:20],
              Ratio(1.1), peer_name="in the second")
    yield Row("Soak: share of one core", "%", [100 * share])
    yield Row("Soak: records lost", "", [Log(recorder.path).status()["lost"]], must=0)
