"""`mmapctl usage` and the metrics, against /proc and the cgroup's own files."""

import re
import sys
from pathlib import Path

import pytest

from harness import ask, parse_time, status_of, wait_until

MIB = 1 << 20

# It keeps so many MiB more each second, by the clock.
GROWER = """
import resource, sys, time
if len(sys.argv) > 2:
    resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[2]),) * 2)
print("ready", flush=True)
kept, start = [], time.monotonic()
while True:
    while len(kept) < (time.monotonic() - start) * int(sys.argv[1]) * 4:
        kept.append(b"x" * (1 << 18))
    time.sleep(0.02)
"""


def grower(place, *arguments):
    process = place.spawn(sys.executable, "-c", GROWER, *arguments)
    assert process.stdout.readline() == "ready\n"
    return process


def wait_for_readings(log, pid, count):
    wait_until(lambda: len(log.events("usage", "--pid", pid)) >= count, "readings")


def test_the_parts_and_the_peak_are_those_of_proc(record, spawn):
    script = """
import mmap
print(input(), flush=True)
own, shared = b"x" * (30 << 20), mmap.mmap(-1, 20 << 20)
shared.write(own[:20 << 20])
b"y" * (60 << 20)
print(input(), flush=True)
input()
"""
    process = spawn(sys.executable, "-c", script)
    recording = record("-F", 0, "--pid", process.pid)
    ask(process, "1")
    ask(process, "2")
    keys = {"resident_bytes": "VmRSS", "resident_anon_bytes": "RssAnon",
            "resident_file_bytes": "RssFile",
            "resident_shared_bytes": "RssShmem", "swap_bytes": "VmSwap",
            "peak_resident_bytes": "VmHWM"}

    def agrees():
        status = Path(f"/proc/{process.pid}/status").read_text()
        last = recording.log.json("usage", process.pid)[-1]
        return all(last[key] == int(re.findall(rf"{name}:\s*(\d+)", status)[0]) * 1024 for key,
                   name in keys.items()) and last

    last = wait_until(agrees, "a reading of its last state")
    assert last["resident_shared_bytes"] == 20 * MIB and last["peak_resident_bytes"] > 110 * MIB


@pytest.mark.guest
def test_the_cgroups_limit_is_foreseen_with_what_others_in_it_hold(record, limited):
    neighbour = limited.spawn(sys.executable, "-c",
                              "kept = b'x' * (60 << 20); print(flush=True); input()")
    neighbour.stdout.readline()
    process = grower(limited, 2)
    recording = record("-F", 0, "--pid", process.pid)
    wait_for_readings(recording.log, process.pid, 4)
    log = recording.stop()

    last = log.json("usage", process.pid)[-1]
    assert (last["memory_limit"], last["memory_limit_bytes"]) == ("cgroup", 200 * MIB)
    assert last["resident_bytes_per_second"] == pytest.approx(2 * MIB, rel=0.25)
    others = int(status_of(neighbour.pid)["RssAnon"].split()[0]) * 1024
    room = 200 * MIB - last["resident_anon_bytes"] - others
    left = (parse_time(last["memory_limit_at"]) - parse_time(last["time"])) / 1e9
    assert left * last["resident_bytes_per_second"] == pytest.approx(room, rel=0.1)
    assert re.search(r"of the cgroup's 200M; at this rate it is met in",
                     log.run("usage", process.pid).stdout)


def test_a_neighbour_that_grows_too_brings_the_limit_nearer(record, limited):
    neighbour, process = grower(limited, 4), grower(limited, 1)
    recording = record("-F", 0, "--pid", process.pid)
    wait_for_readings(recording.log, process.pid, 8)
    log = recording.stop()
    neighbour.kill()

    last = log.json("usage", process.pid)[-1]
    room = 200 * MIB - last["resident_anon_bytes"] - log.events("limits")[-1]["others_bytes"]
    left = (parse_time(last["memory_limit_at"]) - parse_time(last["time"])) / 1e9
    assert room / left == pytest.approx(5 * MIB, rel=0.5)
    assert "the cgroup's other processes, it is met in" in log.run("usage", process.pid).stdout


def test_processes_are_ranked_and_the_leaders_exported(record, here, tmp_path):
    idle, fast, slow = grower(here, 0), grower(here, 8, 900 * MIB), grower(here, 2)
    metrics = tmp_path / "metrics.prom"
    recording = record("-F", 0, "--metrics-file", metrics, "--pid",
                       f"{idle.pid},{fast.pid},{slow.pid}")
    wait_until(lambda: f'limit_seconds{{pid="{fast.pid}"' in metrics.read_text(), "the forecast")
    rates = re.findall(r'growth_bytes_per_second{pid="(\d+)".* (.*)', metrics.read_text())
    assert [(int(pid), float(rate)) for pid, rate in rates[:2]] == [
        (fast.pid, pytest.approx(8 * MIB, rel=0.25)), (slow.pid, pytest.approx(2 * MIB, rel=0.25))]
    slow.kill()
    slow.wait()
    log = recording.stop()

    rows = log.json("usage")
    assert [row["pid"] for row in rows] == [fast.pid, slow.pid, idle.pid]
    assert (rows[0]["memory_limit"], rows[0]["memory_limit_bytes"]) == ("RLIMIT_AS", 900 * MIB)
    left = (parse_time(rows[0]["memory_limit_at"]) - parse_time(rows[0]["time"])) / 1e9
    assert left == pytest.approx((900 * MIB - rows[0]["mapped_bytes"]) / (8 * MIB), rel=0.25)
    assert rows[1]["ended"] and not rows[1]["memory_limit_at"] and not rows[1]["limit_at"]
    assert log.json("usage", "--comm", "python*") == rows and not log.json("usage", "--comm", "no")
    assert "at this rate" not in log.run("usage", slow.pid).stdout
