"""Changes of the host while mmapd runs, and the host's other clocks."""

import os
import re
import secrets
from pathlib import Path

import pytest

from harness import Oracle, ask, at, now, wait_until, workload


@pytest.mark.parametrize("attach", ["auto", "task", "cpu"])
def test_a_cpu_that_is_added_is_recorded(record, spawn, tmp_path, attach):
    """sysfs is made to hide all CPUs but one at first. The rest is the real kernel's doing."""
    first, *_, added = sorted(os.sched_getaffinity(0))
    present = tmp_path / "present"
    present.write_text(f"{first}\n")
    script = 'mount --bind "$0" /sys/devices/system/cpu/present && exec "$@"'
    hiding = "unshare", "-m", "sh", "-c", script, present
    target = spawn("taskset", "-c", first, workload("crowd"))
    ask(target, "mappings 1")
    recording = record(f"--attach={attach}", "--pid", target.pid,
                       wrapper=(*hiding, "taskset", "-c", first))

    with present.open("r+") as file:
        file.write(f"{first},{added}\n")
    os.sched_setaffinity(target.pid, {added})
    ask(target, "mappings 3")
    wait_until(lambda: "hotplug" in [gap["cause"] for gap in recording.log.gaps()], "the gap")
    oracle = Oracle()
    oracle.wait_certain(recording.log, target.pid)

    since = now()
    ask(target, "mappings 4")
    look = oracle.look(target.pid)
    log = recording.stop()
    look.check_exact(log)
    assert [event["synthesized"]
            for event in log.events("map", "--since", at(since))] == [False] * 4


@pytest.mark.guest
def test_a_stamp_of_the_kernels_log_is_the_moment_of_its_message(record, compile_c):
    """The message is of a real crash, 20 ms after one mapping and 20 ms before another."""
    program = compile_c("""
        #include <stdio.h>
        #include <sys/mman.h>
        #include <sys/prctl.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            mmap(0, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            usleep(20000);
            if (!fork())
                return prctl(PR_SET_DUMPABLE, 0), *(volatile int *)8;
            wait(0);
            printf("%d\\n", getpid());
            usleep(20000);
            mmap(0, 4096, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        }""")
    if not int(Path("/proc/sys/debug/exception-trace").read_text()):
        pytest.skip("the kernel does not log segmentation faults; see debug.exception-trace")

    # The kernel logs the outermost pid, which a test in a PID namespace does not know.
    program = program.rename(program.with_name(secrets.token_hex(7)))

    def crash():
        with open("/dev/kmsg", "rb", buffering=0) as messages:
            os.set_blocking(messages.fileno(), False)
            messages.seek(0, os.SEEK_END)
            recording = record("-F", 0, "--", program)
            parent = recording.process.stdout.readline().strip()
            log = recording.wait()
            for message in iter(lambda: messages.read(8192), None):
                if re.search(rf"{program.name}\[\d+\]: segfault".encode(), message):
                    return log, parent, int(message.split(b",")[2])

    log, parent, stamp = wait_until(crash, "a crash that the kernel's rate limit lets into its log")
    rows = log.json("maps", parent, "--at", f"[{stamp / 1e6:.6f}]")
    assert [row["perms"] for row in rows if row["perms"].endswith("s")] == ["r--s"]
