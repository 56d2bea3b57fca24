"""mmapctl as a program: its command line, its output, and logs that are not as they should be."""

import contextlib
import ctypes
import json
import os
import pty
import random
import re
import struct

import pytest

from harness import MMAPCTL, SOURCE, Log, run
from story import Story

COMMANDS = [("ps",), ("events",), ("maps", 100), ("resolve", 100, "10000"), ("usage", 100),
            ("status",), ("verify",)]
ODD = b'\x1b]0;x\x07 "\\\n\xff\xc2\x9b\xe2\x80\xae\xc3\xa9'


@pytest.fixture
def log(tmp_path):
    story = Story(tmp_path / "log")
    story.begin(10)
    story.start(10, 100, ODD[:13], "/" + os.fsdecode(ODD) + ".service")
    story.map(11, 100, 0x10000, b"/" + ODD)
    story.rotate(15)
    story.map(16, 100, 0x7f0000000000, pages=100)
    story.map(16, 100, 0x7ffc00000000, "[stack]")
    return story.end(20)


def on_terminal(log, *arguments, status=0):
    ours, theirs = pty.openpty()
    log.run(*arguments, stdout=theirs, stderr=theirs, status=status, env={"LC_ALL": "C.UTF-8"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(65536):
            shown += chunk
    return shown.decode().replace("\r\n", "\n")


def test_help_and_the_manual_have_every_command_and_option():
    manual = (SOURCE / "man/mmapctl.1.scd").read_text()
    overview = run(MMAPCTL, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = re.findall(r"(?m)^  ([a-z]+(?: [a-z]+)?)", overview)
    assert {command[0] for command in COMMANDS} <= set(commands)
    for command in commands:
        text = run(MMAPCTL, *command.split(), "--help").stdout
        assert f"mmapctl {command}" in text.split("Examples:")[1] and f"## {command}" in manual
        options = re.findall(r"(?m)^ +(?:-., )?(--[a-z-]+)", text)
        assert options and [name for name in options if name not in manual] == []
    assert run(MMAPCTL, "help", "maps").stdout == run(MMAPCTL, "maps", "-h").stdout
    assert re.fullmatch(r"mmapctl \d+\.\d+\.\d+\n", run(MMAPCTL, "--version").stdout)


def test_wrong_calls(log):
    for arguments, cause in [
        ((), "a command is missing"),
        (("mpas", 100), "did you mean 'maps'?"),
        (("Resolv",), "did you mean 'resolve'?"),
        (("frobnicate",), "no command 'frobnicate'\n"),
        (("maps",), "a PID is missing"),
        (("maps", "nginx"), "ps --comm NAME"),
        (("maps", "1,2"), "one PID"),
        (("maps", 0), "not a pid"),
        (("maps", 2**32 + 100), "not a pid"),
        (("maps", 100, 101), "too many"),
        (("maps", 100, "--at"), "--at needs a value"),
        (("maps", 100, "--at", "01/03/2026"), "the day or the month"),
        (("maps", 100, "--at", "[12]", "--since", "[13]"), "outside --since"),
        (("resolve", 100), "an argument is missing"),
        (("resolve", 100, "main"), "not an address"),
        (("resolve", 100, "1" * 17), "not an address"),
        (("events", "--type", "map,nap"), "'nap' is not map, unmap"),
        (("events", "--type", ""), "'' is not map"),
        (("events", "--json=yes"), "takes no value"),
        (("events", "--un", "x"), "could be --unit or --until"),
        (("events", "-z"), "no option -z"),
        (("ps", "--since", "14:05", "--until", "14:00"), "later than"),
        (("ps", "--comm", "a", "--comm", "b"), "only once"),
        (("usage", 100, "--interval", "soon"), "not a span"),
        (("--pid", 100, "status"), "no option --pid"),
    ]:
        result = log.run(*arguments, status=2)
        assert cause in result.stderr and "--help" in result.stderr and not result.stdout


def test_options_stand_anywhere_and_the_local_log_is_the_default(log, tmp_path):
    expected = log.run("maps", 100, "--json").stdout
    assert run(MMAPCTL, "--json", "maps", "--log-dir", log.directory, "--", 100).stdout == expected
    log.directory.rename(tmp_path / "mmapd.data")
    assert run(MMAPCTL, "maps", "-j", "100", cwd=tmp_path).stdout == expected


def test_maps_has_the_kernels_bytes(log):
    assert log.run("maps", 100, text=False).stdout.split(b"\n") == [
        b"00010000-00011000 rw-p 00000000 08:00 7".ljust(73) + b"/" + ODD.replace(b"\n", b"\\012"),
        b"7f0000000000-7f0000064000 rw-p 00000000 00:00 0 ",
        b"7ffc00000000-7ffc00001000 rw-p 00000000 00:00 0".ljust(73) + b"[stack]", b""]


def test_odd_bytes_stay_text(log):
    for command in *COMMANDS[:4], ("resolve", 100, "10000", "--history"):
        shown = on_terminal(log, *command)
        assert "\\x1b]0;x\\x07" in shown and all(line.isprintable() for line in shown.split("\n"))
    assert "\\x1b" in on_terminal(log, "maps", b"\x1b[2J", status=2)
    assert "é" in on_terminal(log, "maps", 100)

    for row in log.json("maps", 100)[0], log.events("map")[0], log.json("resolve", 100, "10000")[0]:
        assert bytes.fromhex(row["path_bytes"]) == b"/" + ODD
        assert row["path"] == "/" + ODD.decode(errors="replace")
    assert log.json("ps")[0]["comm"] == ODD[:13].decode(errors="replace")


def test_a_table_is_the_same_in_a_locale_that_knows_only_ascii(log):
    for command in ("ps",), ("resolve", 100, "10000", "--history"), ("growth", 100):
        shown = [log.run(*command, env={"LC_ALL": locale}, timeout=20).stdout
                 for locale in ("C", "C.UTF-8")]
        assert shown[0] == shown[1]
    assert "é" in log.run("ps", env={"LC_ALL": "C"}).stdout


def test_a_sparkline_is_for_terminals(log):
    assert re.search(r"mapped +▁+█+  peak 408K", on_terminal(log, "usage", 100))
    assert "mapped    peak 408K" in log.run("usage", 100).stdout


def test_a_failed_write_is_a_failure(log):
    with open("/dev/full", "w") as full:
        for command in *COMMANDS, ("ps", "--json"), ("--help",), ("events", "--follow"):
            assert log.run(*command, stdout=full, status=1).stderr == \
                "mmapctl: cannot write to standard output: No space left on device\n"


def test_following_ends_with_its_reader(log, spawn):
    follower = spawn(MMAPCTL, "-D", log.directory, "events", "-f", "-t", "recording")
    assert "recording" in follower.stdout.readline()
    follower.stdout.close()
    assert follower.wait(60) == 0


def test_what_is_no_log(log, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign" / log.segments()[0].name).write_bytes(random.Random(1).randbytes(5000))
    for name in "missing", "empty", "file", "foreign":
        for command in COMMANDS:
            result = Log(tmp_path / name).run(*command, status=1)
            assert name in result.stderr


def test_a_newer_log(log):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    for segment in log.segments():
        content = segment.read_bytes()
        header = content[:8] + struct.pack("<I", 99) + content[12:36]
        checksum = xxh3(header, ctypes.c_size_t(len(header))) % 2**32
        segment.write_bytes(header + struct.pack("<I", checksum) + content[40:])
    for command in COMMANDS:
        assert "upgrade" in log.run(*command, status=1).stderr


def test_a_log_that_is_closed_to_the_user(log, nobody):
    log.directory.chmod(0o700)
    assert "denied" in nobody.run(MMAPCTL, "-D", log.directory, "ps", status=1).stderr


@pytest.mark.parametrize("index", [0, 1])
def test_a_cut_or_garbled_segment_is_never_silently_wrong(log, index):
    segment = log.segments()[index]
    whole, truth = segment.read_bytes(), log.json("maps", 100, "--at", "[14]")
    assert {row["certain"] for row in truth} == {True}
    for place in range(1, len(whole), len(whole) // 12):
        garbled = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1:]
        for content in whole[:place], garbled:
            segment.write_bytes(content)
            result = log.run("maps", 100, "--at", "[14]", "--json", status=None)
            rows = [json.loads(line) for line in result.stdout.split("\n")[:-1]]
            if result.returncode:
                assert result.returncode in (1, 3) and result.stderr and not rows
            elif rows != truth:
                assert {row["certain"] for row in rows} == {False} and "uncertain" in result.stderr
        *damage, summary = log.json("verify", status=1)
        assert damage[0]["file"] == segment.name and summary["damaged"] == len(damage)
