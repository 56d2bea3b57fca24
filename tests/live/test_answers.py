"""What mmapctl makes of histories that are hard to live through: gaps, reboots, clock steps."""

import random
import re

import pytest

from harness import parse_time, run, wait_until
from story import MPROTECT, PAGE, RESTART, SHARE, SHED, THREAD, WALL, Story, ns, wall

A, B, C = 0x10000, 0x20000, 0x30000
ID = "ab" * 32


@pytest.fixture
def story(tmp_path):
    return Story(tmp_path / "log")


def seconds(text):
    return text and (parse_time(text) - WALL * 10**9) / 10**9


def starts(log, *arguments):
    return [int(row["start"], 16) for row in log.json("maps", *arguments)]


def is_certain(log, *arguments):
    """JSON and standard error have to agree."""
    result = log.run(*arguments, "--json")
    assert result.stdout
    certain = '"certain":false' not in result.stdout
    assert certain == ("uncertain" not in result.stderr), result.stderr
    return certain


def test_a_moment_includes_its_events_to_the_nanosecond(story):
    story.begin(10)
    story.start(10, 100)
    story.map(11, 100, A)
    story.rotate(12)
    story.map(12, 100, B)
    story.unmap(13, 100, A)
    story.exit(14, 100)
    log = story.end(20)

    assert starts(log, 100, "--at", f"@{WALL + 11}.999999999") == [A]
    assert starts(log, 100, "--at", wall(12)) == [A, B]
    assert starts(log, 100, "--at", "[   12.999999] app[100]: segfault") == [A, B]
    assert starts(log, 100, "--until", wall(11.5)) == [A]
    assert starts(log, 100) == starts(log, "--pid", 100) == [B]
    assert [seconds(row["mapped_at"]) for row in log.json("maps", 100, "-a", wall(12))] == [11, 12]
    assert [row["type"] for row in log.json("events", "-S", wall(12), "-U", wall(13))] == \
        ["map", "unmap"]


def test_what_the_log_cannot_answer(story):
    story.begin(10)
    story.start(12, 100)
    story.map(12, 100, A)
    story.exit(14, 100)
    log = story.end(20)

    for arguments, cause in [
        (("maps", 100, "--at", wall(11)), "not seen until"),
        (("maps", 100, "--at", wall(14.5)), "500 ms earlier; leave out --at"),
        (("maps", 100, "--at", wall(9)), "1 s before the log"),
        (("maps", 100, "--at", "[22]"), "runs from [10.000000] to [20.000000]"),
        (("ps", "--since", wall(21)), "1 s after the log"),
        (("usage", 101), "no process 101"),
        (("events", "--pid", 101), "no process 101"),
        (("resolve", 100, "1", "--comm", "other"), "meets the filters"),
        (("events", "--type", "sample"), "--frequency"),
        (("events", "--type", "fault"), "--faults"),
    ]:
        result = log.run(*arguments, status=3)
        assert cause in result.stderr and not result.stdout
    assert log.json("ps", "--comm", "other") == log.events("move") == []

    late = log.run("maps", 100, "--at", "[14.5]")
    assert late.stdout.startswith("00010000-") and "taking its last moment" in late.stderr
    assert "ended 500 ms after that stamp" in log.run("maps", 100, "--at", "[13.5]").stderr
    assert not log.run("maps", 100, "--at", "[12.5]").stderr


def test_the_stamp_of_a_crash_may_lie_behind_the_log(story):
    story.begin(10)
    for pid in 100, 200:
        story.start(10, pid)
        story.map(11, pid, A)
    story.exit(14, 100)
    log = story.end(14.001)

    assert starts(log, 100, "--at", "[14.2]") == [A]
    assert "after the log" in log.run("maps", 200, "--at", "[14.2]", status=3).stderr


def test_mappings_that_are_unknown_are_not_none(story):
    story.begin(10)
    story.start(10, 100)
    story.tell("exec", 11, 100, text="setuid")
    story.gap(11, 11, 11, pid=100)
    log = story.end(20)

    for command in ("maps", 100), ("resolve", 100, "1000"):
        assert "are not known" in log.run(*command, status=3).stderr


def test_a_number_means_its_holder(story):
    story.begin(10)
    story.start(10, 100)
    story.map(10, 100, A)
    story.fork(11, 100, 200, THREAD)
    story.fork(11, 100, 201, THREAD)
    story.exit(12, 100, 200)
    story.exit(12, 100, 201)
    story.rotate(13)
    for time, address in (14, B), (16, C):
        story.start(time, 200)
        story.map(time, 200, address)
        story.exit(time + 1, 200)
        story.rotate(time + 1.5)
    story.map(19, 100, C)
    log = story.end(20)

    assert [starts(log, 200, "--at", wall(time)) for time in (11, 14, 16)] == [[A], [B], [C]]
    assert starts(log, 200) == [C] and starts(log, 201) == [A, C]
    first, second = log.json("ps", "--pid", 200, "--since", wall(13))
    assert starts(log, first["process"]) == [B] and starts(log, second["process"]) == [C]
    assert [row["start"] for row in log.events("map", "--pid", first["process"])] == [hex(B)]
    assert len(log.events("map", "--pid", f"{first['process']}, 100")) == 3


def test_filters(story):
    story.begin(10)
    story.start(10, 100, "nginx", "/system.slice/nginx.service")
    story.start(10, 200, "a-very-long-nam", f"/system.slice/docker-{ID}.scope", inner_pid=1)
    story.map(10, 200, B)
    story.fork(11, 100, 101)
    story.tell("exec", 12, 101, text="helper")
    story.gap(13, 13, 13, cause=SHED)
    log = story.end(20)

    for option, value, pids in [
        ("--comm", "nginx", [100, 101]), ("--comm", "h*", [101]),
        ("--comm", "a-very-long-name", [200]), ("--unit", "nginx", [100, 101]),
        ("--cgroup", "/sys/fs/cgroup/system.slice/", [100, 200, 101]),
        ("--container", "abab", [200]),
    ]:
        assert [row["pid"] for row in log.json("ps", option, value)] == pids
    assert [row["type"] for row in log.json("events", "--comm", "helper")] == ["exec", "gap"]
    assert starts(log, 1, "--container", ID[:12]) == [B]
    [row] = log.json("ps", "--container", ID)
    assert (row["container"], row["unit"], row["exited"]) == (ID, f"docker-{ID}.scope", None)


def test_doubt_lasts_from_a_gap_to_the_next_exact_snapshot(story):
    story.begin(10)
    for pid in 100, 200:
        story.start(10, pid)
        story.map(10, pid, A)
    story.gap(11, 10.5, 11, cause=SHED)
    story.rotate(12.2)
    story.gap(13.5, 12, 12.5, pid=100)  # Noticed late.
    story.snapshot(14, 100, exact=False)
    story.rotate(15)
    story.snapshot(16, 100)
    log = story.end(20)

    for command in ("maps", 100), ("resolve", 100, hex(A)):
        assert [is_certain(log, *command, "--at", wall(time))
                for time in (10.7, 11.9, 12.1, 13, 13.7, 15.5, 16)] == \
            [True, True, False, False, False, False, True]
    assert is_certain(log, "maps", 200, "--at", wall(13)) and is_certain(log, "usage", 200)
    assert "overflow; 17 records lost" in log.run("maps", 100, "--at", wall(12.1)).stderr
    assert [seconds(row["time"]) for row in log.json("usage", 100, "--interval", "1s")
            if not row["certain"]] == [12, 13, 14, 15]
    assert [row["certain"] for row in log.json("ps")] == [False, True]
    said = log.run("events", "--follow", "--until", wall(19)).stderr
    assert "1 gap (overflow" in said and "1 gap in samples (shed" in said
    assert (log.status()["gaps"], log.status()["lost"], log.status()["certain"]) == (2, 34, False)


def test_a_gap_that_is_told_much_later_reaches_back(story):
    story.begin(10)
    for pid in 100, 200:
        story.start(10, pid)
        story.map(10, pid, A)
    for time in range(20, 900, 100):
        story.map(time, 200, B)
        story.rotate(time + 50)
    story.gap(900, 100, 900, pid=100)
    story.snapshot(900, 100)
    log = story.end(1000)

    assert [is_certain(log, "maps", 100, "--at", wall(time)) for time in (99, 101, 500, 901)] == \
        [True, False, False, True]
    for command in ("usage", 100), ("events", "--pid", 100), ("events", "--follow"), ("ps",):
        assert "uncertain" in log.run(*command, "--until", wall(200)).stderr
    assert is_certain(log, "maps", 200, "--at", wall(500))


def test_a_late_gap_touches_the_objects_that_ended_before_it_was_told(story):
    story.begin(10)
    story.start(10, 100)
    for time, path in (11, "/before"), (21, "/during"):
        story.map(time, 100, A, path)
        story.unmap(time + 1, 100, A)
    story.gap(50, 20, 50, pid=100)
    log = story.end(60)

    assert [(row["path"], row["certain"]) for row in log.json("objects")] == \
        [("/before", True), ("/during", False)]


@pytest.mark.parametrize("polls", [False, True], ids=["gap", "polling"])
def test_faults_by_mapping_say_when_the_mappings_are_in_doubt(story, polls):
    story.begin(10, polls=polls, faults=True)
    story.start(10, 100)
    story.map(10, 100, A)
    if not polls:
        story.gap(12, 11, 12)
    story.tell("fault", 15, 100, values=(A,))
    log = story.end(20)

    assert not is_certain(log, "faults", "--since", wall(14))
    assert is_certain(log, "faults", "--since", wall(14), "--by", "process")


def test_events_say_which_of_the_chosen_types_were_not_recorded(story):
    story.begin(10)
    story.start(10, 100)
    log = story.end(20)

    assert "--frequency" in log.run("events", "-t", "sample,fault", status=3).stderr
    assert "--faults" in log.run("events", "-t", "fork,fault").stderr
    assert "--faults" in log.run("events", "-t", "fault", "--follow", "--until", wall(15)).stderr
    assert not log.run("events").stderr


def test_a_restart_is_a_gap_however_long(story):
    story.begin(10)
    story.start(10, 100)
    story.map(10, 100, A)
    story.end(20)
    story.begin(5000)
    story.gap(5000, 20, 5000, cause=RESTART)
    story.snapshot(5001, 100)
    log = story.end(5010)

    assert [is_certain(log, "maps", 100, "--at", time)
            for time in (wall(19), wall(21), "[3000]", wall(5000.5), wall(5001))] == \
        [True, False, False, False, True]


def test_damage_touches_only_its_own_time(story):
    story.begin(10)
    story.start(10, 100)
    for index, address in enumerate((A, B, C)):
        story.map(11 + 10 * index, 100, address)
        story.rotate(20 + 10 * index)
    log = story.end(40)
    log.segments()[1].unlink()

    assert [is_certain(log, "maps", 100, "--at", wall(time)) for time in (15, 25, 35)] == \
        [True, False, True]
    assert starts(log, 100) == [A, B, C]
    for command in ("events",), ("ps",), ("usage", 100), ("resolve", 100, "5000"):
        assert not is_certain(log, *command) and "verify" in log.run(*command).stderr


def test_damage_lasts_until_the_next_checkpoint_whatever_snapshots_say(story):
    story.begin(10)
    story.start(10, 100)
    story.map(10, 100, A)
    story.tell("flush", 11)
    for seed in range(20):  # So that this block is most of the segment.
        story.map(12, 100, B, "/" + random.Random(seed).randbytes(100).hex())
    story.fork(12, 100, 200)
    story.tell("flush", 13)
    story.snapshot(14, 100)
    story.rotate(20)
    log = story.end(30)
    content = bytearray(log.segments()[0].read_bytes())
    content[len(content) // 2] ^= 1
    log.segments()[0].write_bytes(content)

    log.run("verify", status=1)
    assert [is_certain(log, "maps", 100, "--at", wall(time)) for time in (10.5, 15, 25)] == \
        [True, False, True]
    rows = log.json("usage", 100, "-S", wall(12), "-U", wall(19))
    assert {row["certain"] for row in rows} == {False}
    assert "damage" in log.run("maps", 200, "--at", wall(15), status=3).stderr
    assert "damage" in log.run("ps", "--since", wall(15), "--until", wall(16)).stderr
    assert starts(log, 200) == [A, B]


def test_polling_says_how_precise_it_is(story):
    story.begin(10, polls=True)
    story.start(10, 100)
    story.map(11, 100, A)
    story.snapshot(12, 100)
    story.unmap(14, 100, A, since=12)
    story.snapshot(14, 100)
    log = story.end(14.5)

    assert not is_certain(log, "maps", 100, "--at", wall(13))
    assert "up to 1.5 s" in log.run("maps", 100, "--at", wall(13.5)).stderr
    [row] = log.json("resolve", 100, hex(A))
    assert (seconds(row["unmapped_since"]), seconds(row["unmapped_at"])) == (12, 14)
    assert (row["unmapped_by"], row["certain"]) == (None, False)
    assert not is_certain(log, "events", "-t", "unmap") and is_certain(log, "ps")


def test_no_data_says_what_is_missing(story):
    story.begin(10, no_data=True)
    story.start(10, 100)
    story.map(11, 100, A, "/bin/app", perms="r-xp")
    log = story.end(20)

    assert "--no-data" in log.run("maps", 100).stderr
    assert log.json("resolve", 100, hex(A))[0]["certain"]
    assert not log.json("resolve", 100, hex(B), status=3)[0]["certain"]
    assert "without --no-data" in log.run("usage", 100, status=3).stderr


def test_boots_are_told_apart(story):
    for boot, address in (1, A), (2, B):
        story.begin(10, boot, shows=boot * 100)
        story.start(10, 100)
        story.start(10, 100 + boot)
        story.map(11, 100, address)
        story.map(11, 100 + boot, C)
        log = story.end(20 + 10 * (boot == 1))

    old, _, new, _ = log.json("ps")
    assert old["process"] != new["process"]
    assert (old["state"], new["state"]) == ("missed", "alive")
    assert starts(log, 100) == [B] and starts(log, old["process"]) == [A]
    assert starts(log, 100, "--at", wall(105)) == starts(log, 100, "--at", "[25]") == [A]
    assert seconds(log.json("maps", 101)[0]["time"]) == 120 and is_certain(log, "maps", 101)
    assert not is_certain(log, "maps", 100, "--at", wall(150))
    assert "(restart)" in log.run("ps", "--until", wall(205)).stderr
    assert starts(log, 100, "--at", "[15]") == [B]
    assert "2 boots" in log.run("maps", 100, "--at", "[15]").stderr
    assert [(seconds(row["time"]), row["monotonic"], row["boot"][:2])
            for row in log.events("map", "--pid", 100)] == \
        [(101, ns(11), "01"), (201, ns(11), "02")]
    assert log.status()["boots"] == 2 and log.json("usage", 101)[-1]["mappings"] == 1


def test_a_boot_whose_clock_is_behind(story):
    for boot, shows, address in (1, 500, A), (2, 100, B):
        story.begin(10, boot, shows=shows)
        story.start(10, 100)
        story.map(11, 100, address)
        log = story.end(20)

    assert [starts(log, 100, "--at", wall(time)) for time in (505, 105)] == [[A], [B]]
    assert starts(log, 100) == [B]
    assert len(log.events("map")) == 2 and len(log.events("map", "--until", wall(505))) == 1


def test_a_clock_that_was_set_back(story):
    story.begin(100)
    story.start(100, 100)
    story.map(101, 100, A)
    story.set_clock(120, 105)
    story.map(121, 100, B)
    story.start(122, 200)
    story.map(122, 200, C)
    story.unmap(123, 200, C)
    story.map(123, 200, A)
    story.exit(124, 200)
    log = story.end(150)

    first = log.run("maps", 100, "--at", wall(110))
    assert len(first.stdout.splitlines()) == 1 and "set back" in first.stderr
    assert starts(log, 100, "--at", "[125]") == starts(log, 100, "--at", wall(130)) == [A, B]
    assert [seconds(row["mapped_at"]) for row in log.json("maps", 100)] == [101, 106]
    # All of this life lies in the time that the clock showed twice.
    assert starts(log, 200) == [A] and log.json("usage", 200)[-1]["mappings"] == 1
    assert seconds(log.json("resolve", 200, hex(C))[0]["unmapped_at"]) == 108
    assert starts(log, 200, "--at", wall(107.5)) == [C]
    assert len(log.events("map", "--since", "[119]", "--until", "[121.5]")) == 1


def test_a_clock_that_was_set_forward(story):
    story.begin(10, shows=-10**9)
    story.start(10, 100)
    story.map(11, 100, A)
    story.set_clock(20, 1000)
    story.map(21, 100, B)
    log = story.end(30)

    skipped = log.run("maps", 100, "--at", wall(500))
    assert len(skipped.stdout.splitlines()) == 1 and "never showed" in skipped.stderr
    assert starts(log, 100, "--at", wall(1001)) == [A, B]
    assert len(log.json("usage", 100, "--interval", "1s")) == 20


def test_every_way_to_leave_an_address(story):
    story.begin(10)
    story.start(10, 100)
    story.fork(10, 100, 101, THREAD)
    story.map(11, 100, A, "/lib/a.so")
    story.map(11.5, 100, A, "/lib/a.so", perms="r--p", call=MPROTECT)
    story.unmap(12, 100, A, tid=101)
    story.rotate(12.5)
    story.rotate(13)
    story.map(14, 100, A)
    story.map(15, 100, A, "/lib/b.so", inode=8)
    story.tell("move", 16, 100, values=(A, A + PAGE, B))
    story.fork(17, 100, 102, SHARE)
    story.map(18, 102, A)
    story.exit(18.5, 102)
    story.tell("exec", 19, 100, text="next")
    log = story.end(20)

    assert [(row["path"], row["perms"], seconds(row["mapped_at"]), seconds(row["unmapped_at"]),
             row["unmapped_by"], row["unmap_call"])
            for row in log.json("resolve", 100, hex(A), "--history")] == [
        ("/lib/a.so", "r--p", 11, 12, 101, "munmap"), ("", "rw-p", 14, 15, 100, "mmap"),
        ("/lib/b.so", "rw-p", 15, 16, 100, "mremap"), ("", "rw-p", 18, 19, 100, "exec")]
    assert log.run("resolve", 100, f"{A + 8:X}", "--at", wall(13.5)).stdout.startswith(
        "0x10008: nothing: /lib/a.so+0x8 was here until thread 101 unmapped it 1.5 s earlier\n")
    here, moved, never, null = log.json("resolve", 100, hex(B), hex(A), hex(C), 0, "-a", wall(17))
    assert (here["mapped"], here["path"], here["unmapped_at"]) == (True, "/lib/b.so", None)
    assert (moved["mapped"], moved["path"]) == (False, "/lib/b.so")
    assert never["path"] is null["path"] is None and never.keys() == here.keys()
    assert "null pointer" in log.run("resolve", 100, 8).stdout


def test_usage_foresees_the_limit_in_spite_of_a_spike(story):
    story.begin(10)
    story.start(10, 100)
    story.map(10, 100, A, "[heap]", pages=2)
    story.map(10, 100, B, "/bin/app", perms="r-xp")
    for second in range(100):
        for index in range(10):
            story.map(10.5 + second, 100, C + (second * 10 + index) * 2 * PAGE)
        if second == 80:
            story.map(90.6, 100, 1 << 40, pages=1 << 20)
            story.tell("unmap", 90.7, 100, values=(1 << 40, 1 << 41))
    log = story.end(110)

    rows = log.json("usage", 100)
    assert rows[-1]["by_kind"] == {"heap": 2 * PAGE, "stack": 0, "anonymous": 1000 * PAGE,
                                   "file": 0, "shared": 0, "code": PAGE}
    assert all(row["mapped_bytes"] == sum(row["by_kind"].values()) < 1 << 30 for row in rows)
    assert max(row["peak_bytes"] for row in rows) > 1 << 32
    assert rows[-1]["mappings_per_second"] == 10
    assert seconds(rows[-1]["limit_at"]) == pytest.approx(110 + (65530 - 1002) / 10)
    assert "met in 1 h 47 min" in log.run("usage", 100).stdout
    assert seconds(log.json("usage", 100, "--since", wall(100), "-i", 1)[0]["time"]) == 101
    assert "more than 100000 points" in log.run("usage", 100, "-i", "1us", status=2).stderr


def test_a_process_whose_number_is_taken_has_ended(story, tmp_path):
    story.begin(10)
    story.start(10, 100)
    story.start(10, 200)
    story.fork(12, 200, 100, THREAD)
    story.map(13, 100, A)
    log = story.end(20)

    assert [(event["pid"], event["synthesized"]) for event in log.events("exit")] == [(100, True)]
    log.run("report", "-o", tmp_path / "page")


def test_a_window_has_the_kernels_names_though_they_were_stored_late(story, record, tmp_path):
    recording = record("-F", 499, "--", "dd", "if=/dev/zero", "of=/dev/null",
                       directory=tmp_path / "real")
    [stored] = wait_until(lambda: list(recording.log.directory.glob(f"store/{'?' * 32}.sym")),
                          "the kernel's symbols")
    with open("/proc/kallsyms") as symbols:
        address = next(int(line.split()[0], 16) for line in symbols if line.endswith(" schedule\n"))

    story.begin(1, frequency=100)
    story.start(1, 10)
    story.tell("sample", 2, 10, values=(address, 10**7))
    story.map(4, 10, 0x10000)
    story.tell("object", 30, text=bytes.fromhex(stored.stem))
    log = story.end(31)
    (log.directory / "store").symlink_to(stored.parent)
    assert [row["function"] for row in log.json("top", "--until", wall(3))] == ["schedule"]


def test_a_window_has_a_programs_names_though_they_were_stored_late(story, record, compile_c,
                                                                    tmp_path):
    program = compile_c("int main(void) { for (volatile int i = 0; i < 100000000;) i++; }")
    real = record("-F", 499, "--", program, directory=tmp_path / "real").wait()
    [build_id] = {row["build_id"] for row in real.events("object") if row["path"] == str(program)}
    [stored] = real.directory.glob(f"store/*-{build_id}.sym")
    # Its code lies in the file at the offset of its address.
    [offset] = re.findall(r"(\w+) T main", run("nm", program).stdout)

    story.begin(1, frequency=100)
    story.start(1, 10)
    story.tell("sample", 2, 10, values=(int(offset, 16), 10**7, True))
    story.map(4, 10, 0x10000)
    story.tell("object", 30, values=(0, 0, True), text=bytes.fromhex(stored.stem.replace("-", "")))
    log = story.end(31)
    (log.directory / "store").symlink_to(stored.parent)
    assert [row["function"] for row in log.json("top", "--until", wall(3))] == ["main"]
