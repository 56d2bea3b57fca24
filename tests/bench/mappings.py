"""What it costs to record changes to address spaces, and to read them back."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from bench import (MIB, RECORDER_CORE, WORKLOAD_CORE, Bench, Ratio, Row, benchmark, measure,
                   on_core)
from harness import HERE, MMAPCTL, ask, workload
from recorders import PERF, Mmapd, Perf, Recorded, record

# Neither side takes CPU samples. perf's rings are enlarged, so that it loses nothing either.
TRACING = ["-F", 0, "--unmaps=trace"]
POLLING = ["-F", 0, "--unmaps=poll"]
PERF_PLAIN = ["-e", "dummy", "-d", "-z", "-m", "8M"]

# What it takes perf to place each unmap exactly, as far as a storm sets it off.
PERF_TRACING = [
    *PERF_PLAIN,
    "-e", "mmap_lock:mmap_lock_acquire_returned", "--filter", "write == 1 && success == 1",
    "-e", "syscalls:sys_enter_munmap",
    "-e", "syscalls:sys_exit_munmap", "--filter", "ret != 0",
    "-e", "syscalls:sys_enter_mmap", "--filter", "flags & 16",
]


def crowd(command: str, count: int) -> list[object]:
    return ["sh", "-c", f'echo {command} {count} | "$0"', workload("crowd")]


def losses(work: str, runs: Sequence[Recorded], least_events: int) -> Row:
    """By the log's own count or by what is missing from it, whichever is worse."""
    statuses = [run.log.status() for run in runs]
    worst = max(max(status["lost"], least_events - status["events"]) for status in statuses)
    return Row(f"{work}: records lost in the worst round", "", [worst], must=0)


@benchmark("storm")
def storm(bench: Bench) -> Iterator[Row]:
    """mmap and munmap pairs flat out, of varied sizes and lifetimes."""
    pairs = bench.size(300_000)
    program = [workload("storm"), pairs]
    bare, tracing, perf_tracing, polling, perf_plain = bench.alternate(
        partial(record, bench, None, [], program),
        partial(record, bench, Mmapd, TRACING, program),
        partial(record, bench, Perf, PERF_TRACING, program),
        partial(record, bench, Mmapd, POLLING, program),
        partial(record, bench, Perf, PERF_PLAIN, program),
        rounds=3 * bench.rounds)

    def size(runs: list[Recorded]) -> list[float]:
        return [run.bytes / pairs for run in runs]

    def cpu(runs: list[Recorded]) -> list[float]:
        return [run.cpu / pairs * 1e6 for run in runs]

    def pace(runs: list[Recorded]) -> list[float]:
        return [int(run.output) / pairs / 1e3 for run in runs]

    def added(runs: list[Recorded]) -> list[float]:
        return [time - usual for time, usual in zip(pace(runs), pace(bare))]

    yield Row(f"Storm of {pairs:,} pairs: log bytes a pair", "B", size(tracing), size(perf_plain),
              Ratio(1), Ratio(0.5), "perf, no unmaps")
    yield Row("Storm: recorder CPU a pair", "µs", cpu(tracing), cpu(perf_tracing),
              Ratio(0.6), Ratio(0.35))
    yield Row("Storm: time added to a pair, tracing", "µs", added(tracing), added(perf_tracing),
              Ratio(0.6), Ratio(0.4))
    yield Row("Storm: workload's time a pair, polling", "µs", pace(polling), pace(perf_plain),
              Ratio(1))
    yield Row("Storm: the same, tracing, against no recorder", "µs", pace(tracing), pace(bare),
              peer_name="bare")
    yield losses("Storm", tracing, 2 * pairs)


@benchmark("mmaps")
def mmaps(bench: Bench) -> Iterator[Row]:
    """mmap calls alone, flat out."""
    calls = bench.size(300_000)
    [runs] = bench.alternate(partial(record, bench, Mmapd, TRACING, crowd("mmaps", calls)))
    yield losses(f"{calls:,} mmap calls", runs, calls)


@benchmark("neighbours")
def neighbours(bench: Bench) -> Iterator[Row]:
    """What tracing one process costs the system calls of another."""
    calls = bench.size(2_000_000)
    watched = HERE.spawn(workload("crowd"))
    neighbour = HERE.spawn(*on_core(WORKLOAD_CORE), workload("crowd"))

    def call(*options: object) -> float:
        recorder = Mmapd(bench, *options, "--pid", watched.pid) if options else None
        start = time.monotonic()
        ask(neighbour, f"calls {calls}")
        elapsed = time.monotonic() - start
        if recorder:
            recorder.finish()
        return elapsed / calls * 1e9

    bare, by_task, by_cpu = bench.alternate(
        call, partial(call, *TRACING, "--attach=task"), partial(call, *TRACING, "--attach=cpu"))
    yield Row("A neighbour's getppid(), --attach=task", "ns", by_task, bare, peer_name="bare")
    yield Row("A neighbour's getppid(), --attach=cpu", "ns", by_cpu, bare, peer_name="bare")


@benchmark("attach")
def attach(bench: Bench) -> Iterator[Row]:
    """Joining processes that hold 60,000 mappings each; vm.max_map_count allows few more."""
    holders = [HERE.spawn(workload("crowd")) for _ in range(bench.size(1))]
    pids = ",".join(ask(holder, "mappings 60000") for holder in holders)

    def join(kind: type[Mmapd] | type[Perf], *options: object) -> tuple[float, float]:
        start = time.monotonic()
        recorder = kind(bench, *options, "--pid", pids)
        result = time.monotonic() - start, recorder.memory() / MIB
        recorder.finish()
        return result

    ours, peer = bench.alternate(
        partial(join, Mmapd, *TRACING),
        partial(join, Perf, "-e", "dummy", "-d", "-z", "--proc-map-timeout=60000"))
    work = f"Attaching to {60000 * len(holders):,} mappings"
    yield Row(f"{work}: time", "s", [run[0] for run in ours], [run[0] for run in peer], Ratio(1))
    yield Row(f"{work}: memory", "MiB", [run[1] for run in ours], [run[1] for run in peer],
              Ratio(1), Ratio(0.7))


@benchmark("execs")
def execs(bench: Bench) -> Iterator[Row]:
    """Many short runs of ls."""
    count = bench.size(2000)
    ours, peer = bench.alternate(partial(record, bench, Mmapd, TRACING, crowd("execs", count)),
                                 partial(record, bench, Perf, PERF_PLAIN, crowd("execs", count)),
                                 rounds=min(bench.rounds, 3))
    yield Row(f"{count:,} execs of ls: log bytes each", "B", [run.bytes / count for run in ours],
              [run.bytes / count for run in peer], Ratio(0.5), Ratio(0.25))
    yield losses("Execs", ours, 20 * count)


@benchmark("read")
def read(bench: Bench) -> Iterator[Row]:
    """Printing a storm's maps and unmaps as text."""
    events = bench.size(1_000_000)
    program = [workload("storm"), events // 2]
    log = record(bench, Mmapd, TRACING, program)
    data = record(bench, Perf, [*PERF_PLAIN, "-e", "syscalls:sys_enter_munmap"], program)
    assert log.log.status()["events"] >= events, "part of the storm was lost"
    pinned = on_core(RECORDER_CORE)
    ours, peer = bench.alternate(
        partial(measure, *pinned, MMAPCTL, "-D", log.path, "events"),
        partial(measure, *pinned, *PERF, "script", "--show-mmap-events", "-i", data.path),
        rounds=min(bench.rounds, 3))
    work = f"Reading {events:,} events"
    yield Row(f"{work}: time", "s", [run.wall for run in ours], [run.wall for run in peer],
              Ratio(0.5), Ratio(0.2))
    yield Row(f"{work}: memory", "MiB", [run.peak / MIB for run in ours],
              [run.peak / MIB for run in peer], Ratio(0.25))
