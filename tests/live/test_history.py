"""Changes that the kernel reports oddly or not at all. tests/workloads/scenes.c acts them out."""

import os
import shutil
from dataclasses import dataclass

import pytest

from harness import SOURCE, Oracle, at, parse_time, workload
from harness.oracle import Look

SCENES = workload("scenes")
PAGE = os.sysconf("SC_PAGESIZE")

both_attachments = pytest.mark.parametrize("attach", ["task", "cpu"])


@dataclass
class Sight:
    look: Look
    address: int
    tid: int


@pytest.fixture
def play(observe, here):
    """Looks wherever the scene pauses. With `settles`, doubt is allowed there if it passes."""
    def run_scene(*scene, attach="auto", settles=None, place=here):
        recording, process, _ = observe((SCENES, *scene), f"--attach={attach}", place=place)
        oracle, sights = Oracle(place), []
        while (line := process.stdout.readline()) != "end\n":
            assert line, f"the scene ended early:\n{recording.stderr}"
            pid, address, tid = (int(word, 0) for word in line.split())
            sights.append(Sight(oracle.look(pid), address, tid))
            if settles:
                settles(oracle, recording.log, pid)
            print(file=process.stdin, flush=True)
        log = recording.finish()
        assert sights
        for sight in sights:
            (sight.look.check_honest if settles else sight.look.check_exact)(log)
        return log, sights

    return run_scene


@pytest.mark.guest
@both_attachments
@pytest.mark.parametrize("scene", [
    "fork", "vfork", "spawn", "clone-vm", "exec-from-thread", "failed-exec", "huge-argv",
    "failed-mprotect", "stacks-grow", "silent-splits", "remapped-pages", "dontfork",
    "failed-fixed", "failed-move", "aio", "odd-moves", "fixed-over-alike",
])
def test_exact_at_once(play, scene, attach):
    log, _ = play(scene, attach=attach)
    assert not log.gaps()


def test_map_fixed_is_a_new_mapping_even_where_it_looks_the_same(play):
    log, [sight] = play("fixed-over-alike")
    calls = [(*((int(event[key], 16) - sight.address) // PAGE for key in ("start", "end")),
              event["call"]) for event in log.events("map")]
    fixed = [call for call in calls if 0 < call[0] < 16]
    assert fixed[:2] == [(1, 2, "mmap"), (3, 4, "mmap")] and fixed[-1] == (6, 9, "mmap")


HUGE_ALIGNMENT = "-Wl,-z,max-page-size=0x200000"
LINKINGS = {
    "loader-holes": ["-pie", "-fPIE", HUGE_ALIGNMENT],
    "no-pie-with-holes": ["-no-pie", HUGE_ALIGNMENT],
    "static-pie": ["-static-pie", "-fPIE"],
    "static-pie-with-holes": ["-static-pie", "-fPIE", HUGE_ALIGNMENT],
    "executable-stack": ["-Wl,-z,execstack"],
}


@pytest.mark.parametrize("linking", LINKINGS)
def test_exec_of_an_unusual_program(play, compile_c, linking):
    program = compile_c(SOURCE / "tests/workloads/scenes.c", *LINKINGS[linking])
    log, _ = play("exec", program, "plain")
    assert not log.gaps() and "exec" not in {event["call"] for event in log.events("unmap")}


@pytest.mark.guest
@both_attachments
def test_setuid_exec_is_not_an_exit(play, tmp_path, attach):
    program = shutil.copy(SCENES, tmp_path)
    os.chown(program, 65534, 65534)
    os.chmod(program, 0o4755)
    log, sights = play("exec", program, "plain", attach=attach, settles=Oracle.wait_certain)
    [process] = log.json("ps", "--pid", sights[0].look.pid)
    assert process["exited"] is None or parse_time(process["exited"]) > sights[-1].look.moment


@pytest.mark.guest
@both_attachments
def test_process_outlives_its_main_thread(play, attach):
    log, sights = play("leader-exits", attach=attach)
    last = sights[-1]
    [process] = log.json("ps", "--pid", last.look.pid)
    assert parse_time(process["exited"]) > last.look.moment
    removal = [event for event in log.events("unmap")
               if int(event["start"], 16) == last.address + 2 * PAGE][-1]
    assert (removal["pid"], removal["tid"]) == (last.look.pid, last.tid) != (last.tid, last.tid)


@pytest.mark.guest
@both_attachments
def test_reused_id_means_its_holder_at_the_time(play, pid_namespace, attach):
    log, (thread, first, second) = play("reused-id", attach=attach, place=pid_namespace)
    number = thread.tid
    assert thread.look.pid != number == first.look.pid == second.look.pid
    Look(number, thread.look.moment, thread.look.maps).check_exact(log)

    holders = [row["process"] for row in log.json("ps") if row["pid"] == number]
    assert len(set(holders)) == 2
    removals = [event for event in log.events("unmap") if event["tid"] == number]
    for sight in thread, first, second:
        [event] = [event for event in removals
                   if int(event["start"], 16) == sight.address + 2 * PAGE]
        assert event["pid"] == sight.look.pid


def test_unmap_counts_only_what_was_mapped(play):
    log, sights = play("huge-munmaps")
    moments = [sight.look.moment for sight in sights]
    removals = [[event["bytes"] for event in log.events("unmap", "--since", at(since),
                                                        "--until", at(until))]
                for since, until in zip(moments, moments[1:])]
    assert removals == [[], [3 * PAGE], []]


def test_reopened_library_has_two_lives(play, compile_c):
    library = compile_c("int function(void) { return 1; }", "-shared", "-fPIC", name="libtwice.so")
    log, sights = play("libraries", library, library)
    [address] = {sight.address for sight in sights}
    answers = [log.json("resolve", sight.look.pid, hex(address), "--at", at(sight.look.moment))[0]
               for sight in sights]
    assert [answer["mapped"] for answer in answers] == [True, False, True, False]
    assert {answer["path"] for answer in answers} == {str(library)}
    assert answers[0]["mapped_at"] < answers[1]["unmapped_at"] < answers[2]["mapped_at"]
    assert answers[1]["unmapped_by"] == sights[1].tid
