"""What --all costs programs that hardly map anything, in enough short rounds to show 1%."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

from bench import WORKLOAD_CORE, Bench, Ratio, Row, benchmark, on_core
from harness import PidNamespace, wait_until
from host import host, is_at_rest, record_all

NGINX_CONFIGURATION = """
daemon off; master_process off; pid {directory}/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    server {{ listen 127.0.0.1:{port}; root {directory}; }}
}}
"""

# Each returns the time that a unit of its work takes.
Work = Callable[[], float]


def timed(namespace: PidNamespace, *argv: object) -> float:
    """Milliseconds, without the way into the namespace."""
    script = 'a=$EPOCHREALTIME; "$@" >/dev/null 2>&1; echo $a $EPOCHREALTIME'
    start, end = namespace.run(*on_core(WORKLOAD_CORE), "bash", "-c", script, "bash",
                               *argv).stdout.split()
    return (float(end) - float(start)) * 1e3


def each_request(namespace: PidNamespace, pattern: str, *argv: object) -> float:
    """Microseconds, from the rate that a load generator prints."""
    output = namespace.run(*on_core(WORKLOAD_CORE), *argv, status=None).stdout
    rate = re.search(pattern, output)
    assert rate and "Non-2xx" not in output, output
    return 1e6 / float(rate[1])


def start_redis(namespace: PidNamespace, directory: Path, requests: int) -> Work:
    socket = directory / "redis"
    namespace.spawn(*on_core(WORKLOAD_CORE), "redis-server", "--port", 0, "--unixsocket", socket,
                    "--save", "", stdout=DEVNULL)
    wait_until(socket.exists, "Redis")
    return partial(each_request, namespace, r'"GET","([\d.]+)"', "redis-benchmark", "-s", socket,
                   "-t", "get", "-c", 10, "-n", requests, "--csv")


def start_nginx(namespace: PidNamespace, directory: Path, seconds: float) -> Work:
    port = 20000 + os.getpid() % 10000
    (directory / "index.html").write_text("x" * 600)
    configuration = NGINX_CONFIGURATION.format(directory=directory, port=port)
    (directory / "nginx.conf").write_text(configuration)
    namespace.spawn(*on_core(WORKLOAD_CORE), "/usr/sbin/nginx", "-c", directory / "nginx.conf")
    wait_until((directory / "nginx.pid").exists, "nginx")
    # wrk takes whole seconds only, but sums up when it is interrupted.
    return partial(each_request, namespace, r"Requests/sec:\s+([\d.]+)", "timeout", "-s", "INT",
                   seconds, "wrk", "-t1", "-c10", "-d1000", f"http://127.0.0.1:{port}/")


@benchmark("bystanders")
def bystanders(bench: Bench) -> Iterator[Row]:
    """How much slower dd, find, Redis and nginx run under --all."""
    directory = bench.directory()

    def run_each(recorded: bool) -> list[float]:
        with contextlib.ExitStack() as stack:
            if recorded:
                recorder = record_all(bench, namespace, directory / "data")
                stack.callback(recorder.finish)
            # A service has long since read the kernel's symbols, as its first sample makes it do.
            timed(namespace, *copying)
            if recorded:
                recorder.recording.log.wait_past()
                wait_until(partial(is_at_rest, recorder), "the recorder to settle")
            else:
                time.sleep(0.12)  # Only the other side would have paused.
            timed(namespace, *copying[:-1], "count=10000")  # For the CPU to wake up.
            times = [work() for _, work in works.values()]
        return times

    with host() as namespace:
        copying = ["dd", "if=/dev/zero", "of=/dev/null", "bs=512", f"count={bench.size(60_000)}"]
        works: dict[str, tuple[str, Work]] = {
            "dd bs=512": ("ms", partial(timed, namespace, *copying)),
            "find over /usr/lib": ("ms", partial(timed, namespace, "find", "/usr/lib")),
            "A Redis GET": ("µs", start_redis(namespace, directory, bench.size(4000))),
            "An nginx request": ("µs", start_nginx(namespace, directory, 0.08 * bench.scale)),
        }
        run_each(True)  # The caches fill, and the symbols are stored.
        ours, bare = bench.alternate(partial(run_each, True), partial(run_each, False),
                                     rounds=30 * bench.rounds)
    for i, (name, (unit, _)) in enumerate(works.items()):
        yield Row(f"{name} under --all: time", unit, [each[i] for each in ours],
                  [each[i] for each in bare], Ratio(1.02), Ratio(1.005), "bare")
