"""The BPF source: what checks it, and what happens where it cannot be had."""

import contextlib
import json
import os
import re
from pathlib import Path

import pytest

from harness import BUILD, MMAPD, Oracle, ask, parse_time, run, wait_until, workload

CROWD = workload("crowd")
BPFTOOL = "/usr/sbin/bpftool"
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}  # That takes ptrace for itself.


def descriptors(pid):
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield path.read_text()


def ids_held(pid, kind):
    return {int(number) for text in descriptors(pid)
            for number in re.findall(rf"^{kind}_id:\s+(\d+)", text, re.M)}


@contextlib.contextmanager
def withheld(recording, pid):
    """Takes the process off this recording's own list in the kernel. No loss is counted."""
    [members] = [number for number in ids_held(recording.pids[1], "map")
                 if json.loads(run(BPFTOOL, "-j", "map", "show", "id", number).stdout)["name"]
                 == "enrolled"]

    def store(word):
        run(BPFTOOL, "map", "update", "id", members, "key", *(pid // 64).to_bytes(4, "little"),
            "value", *word.to_bytes(8, "little"))

    store(0)
    yield
    store(1 << pid % 64)


@pytest.mark.guest
@pytest.mark.parametrize("next_call", ["pairs 1", "mmaps 1"])
def test_a_withheld_record_is_found_by_the_size(record, spawn, tmp_path, next_call):
    process, metrics, oracle = spawn(CROWD), tmp_path / "prom", Oracle()
    ask(process)
    recording = record("-F", 0, "--metrics-file", metrics, "--pid", process.pid)
    earlier = oracle.peek(process.pid)
    ask(process, "pairs 1")
    with withheld(recording, process.pid):
        ask(process, "pairs 1")
    wrong = oracle.peek(process.pid)
    ask(process, next_call)
    oracle.wait_certain(recording.log, process.pid)
    log = recording.stop()

    earlier.check_exact(log)
    assert wrong.difference(log) and not wrong.is_certain(log)
    [gap] = log.gaps()
    assert gap["cause"] == "untraced" and earlier.moment < parse_time(gap["since"]) < wrong.moment
    assert "\nmmapd_size_mismatches_total 1\n" in metrics.read_text()


OBSTACLES = {
    "no-btf": (("unshare", "--mount", "sh", "-c",
                'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"), "CONFIG_DEBUG_INFO_BTF"),
    "no-capability": (("setpriv", "--bounding-set=-bpf,-sys_admin"), "CAP_BPF"),
    "refused": (("strace", "-f", "-o", os.devnull, "-e", "inject=bpf:error=EPERM"), "allow bpf()"),
    # The call does nothing, and so there is no record of what it claims.
    "strange-kernel": (("strace", "-o", os.devnull, "-e", "inject=mremap:retval=4096:when=1"),
                       "failed their test of mremap"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_without_bpf_auto_polls_and_trace_fails(tmp_path, obstacle):
    wrapper, cause = OBSTACLES[obstacle]

    def mmapd(*arguments, status=0):
        return run(*wrapper, MMAPD, "-D", tmp_path, "-F", 0, *arguments, "--", "true",
                   status=status, env=NO_LEAK_CHECK)

    assert re.search(f"polling /proc for unmaps.*{re.escape(cause)}", mmapd().stderr)
    assert re.search(f"trace needs BPF.*{re.escape(cause)}",
                     mmapd("--unmaps=trace", status=125).stderr)
    report = mmapd("--check").stdout
    assert re.search(f"^limited +unmaps +polled.*{re.escape(cause)}", report, re.M)
    assert bool(re.search("^ok +BTF", report, re.M)) == (obstacle != "no-btf")


def test_the_programs_are_the_brokers_and_end_with_it(record, spawn):
    recording = record("-F", 0, "--pid", spawn(CROWD).pid)
    recorder, broker = recording.pids
    programs = ids_held(broker, "prog")
    assert programs and not ids_held(recorder, "prog") and not ids_held(recorder, "map")

    def loaded():
        return {number for number in programs
                if run(BPFTOOL, "prog", "show", "id", number, status=None).returncode == 0}

    assert loaded() == programs
    recording.kill()
    wait_until(lambda: not loaded(), "the programs to go")


def test_polling_as_asked_loads_nothing(record, spawn):
    recording = record("-F", 0, "--unmaps=poll", "--pid", spawn(CROWD).pid)
    assert not ids_held(recording.pids[1], "prog")
    recording.stop()


def test_a_light_skeleton_has_room_for_every_function():
    """With one more, the loader that libbpf 1.1 generates is refused, on some kernels only."""
    symbols = run("readelf", "-sW", BUILD / "daemon/bpf/with_fentry.bpf.o").stdout
    assert 20 < symbols.count(" FUNC ") <= 32
