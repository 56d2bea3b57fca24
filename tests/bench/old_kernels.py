"""What the two ways of hooking the mmap lock cost on Debian's kernels, in instructions.

QEMU counts them: its clock advances by a nanosecond for each.
"""

from collections.abc import Iterator

from bench import PATIENCE, Bench, Row, benchmark
from harness import BUILD, SOURCE, run

KERNELS = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}
WORKS = {
    "faults": "a page fault",
    "pairs": "an mmap and its munmap",
    "writes": "a write to a file",
    "calls": "getppid()",
}

# Without the function tracer, mmapd falls back to the tracepoint.
SCRIPT = """
set -e
coproc tests/workloads/crowd
measure() {
    for work in %(works)s; do
        read -r before _ </proc/$COPROC_PID/schedstat
        echo $work %(count)d >&${COPROC[1]}; read -r _ <&${COPROC[0]}
        read -r after _ </proc/$COPROC_PID/schedstat
        echo $1 $work $((after - before))
    done
}
record() {
    daemon/mmapd -D /tmp/$1 -F 0 --budget=0 --all 2>/tmp/$1.said &
    until ctl/mmapctl -D /tmp/$1 maps $COPROC_PID >/dev/null 2>&1; do sleep 1; done
    grep -q tracing /tmp/$1.said
    measure $1
    kill $!; wait $!
}
measure warm; measure bare; record fentry
echo 0 >/proc/sys/kernel/ftrace_enabled
record tracepoint
"""


@benchmark("old-kernels")
def old_kernels(bench: Bench) -> Iterator[Row]:
    """Instructions that --all adds on Linux 6.1 and 6.12, with fentry and with the tracepoint."""
    count = bench.size(5000)
    for name, package in KERNELS.items():
        output = run(SOURCE / "tests/guest/boot", BUILD, bench.directory(),
                     SCRIPT % {"works": " ".join(WORKS), "count": count}, timeout=PATIENCE,
                     env={"GUEST_KERNEL": package, "GUEST_CPUS": "1", "GUEST_ICOUNT": "yes"}).stdout
        cost = {(side, work): int(total) / count
                for side, work, total in map(str.split, output.splitlines())}
        for work, what in WORKS.items():
            bare = cost["bare", work]
            yield Row(f"Linux {name}: instructions added to {what}, on {bare:,.0f}", "",
                      [cost["fentry", work] - bare], [cost["tracepoint", work] - bare],
                      peer_name="tracepoint")
