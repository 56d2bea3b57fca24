"""What many mappings cost in memory."""

import signal

import pytest

from harness import MMAPCTL, SANITIZED, Oracle, ask, run, wait_until, workload


@pytest.mark.alone  # Its 70 MB of records would overflow other tests' per-CPU rings.
def test_a_long_path_is_held_once(record, spawn, compile_c, tmp_path):
    process = spawn(compile_c("""
        #include <fcntl.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <sys/stat.h>
        #include <unistd.h>
        int main(void) {
            char name[201] = "";
            memset(name, 'd', 200);
            for (int i = 0; i < 18; i++)
                mkdir(name, 0755), chdir(name);
            int files[] = { creat("a", 0644), open("a", 0), creat("b", 0644), open("b", 0) };
            for (int i = 0; i < 20000; i++)
                mmap(0, 4096, PROT_READ, MAP_PRIVATE, files[1 + i % 2 * 2], 0);
            write(1, "\\n", 1);
            pause();
        }"""), cwd=tmp_path)
    process.stdout.readline()
    recording = record("-F", 0, "--pid", process.pid)
    wait_until(lambda: recording.log.events("snapshot"), "the snapshot")
    assert SANITIZED or recording.count("status", "VmHWM") < 32 << 10
    assert recording.stop().json("usage", process.pid)[-1]["mappings"] > 20000


def test_children_share_their_parents_mappings_after_a_rotation_and_a_restart(record, spawn):
    parent = spawn(workload("crowd"))
    ask(parent, "mappings 1")
    recording = record("-F", 0, "--pid", parent.pid)
    ask(parent, "mappings 10000")
    ask(parent, "processes 60")
    ask(parent, "mappings 5")
    recording.log.wait_past()
    recording.signal(signal.SIGUSR1)
    wait_until(lambda: len(recording.log.segments()) > 1, "the rotation")
    oracle = Oracle()
    looks = [oracle.look(pid) for pid in (parent.pid, *oracle.family(parent.pid)[-2:])]
    log = recording.stop()

    for look in looks:
        look.check_exact(log)
    peak = run("/usr/bin/time", "-f%M", MMAPCTL, "-D", log.directory, "maps", parent.pid).stderr
    restarted = record("-F", 0, "--pid", parent.pid)
    assert SANITIZED or (int(peak) < 24 << 10 and restarted.count("status", "VmHWM") < 40 << 10)
