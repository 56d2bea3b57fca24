"""Each test has a boot of its own. The first leaves an unsealed log behind, as a power cut does."""

import json
import os
from pathlib import Path

import unit
from harness import Oracle, ask, at, parse_time, run, workload
from harness.oracle import Look
from unit import LOG

KEPT, LOOK = Path("/out/kept"), Path("/out/look.json")


def record_one_process(spawn):
    run("systemctl", "start", "mmapd")
    process = spawn(workload("crowd"))
    ask(process, "mappings 5")
    look = Oracle().look(process.pid)
    LOG.wait_past(look.moment)
    look.check_exact(LOG)
    return look


def test_first_boot(spawn):
    unit.install()
    look = record_one_process(spawn)
    run("systemctl", "kill", "--signal=STOP", "mmapd")
    run("cp", "-r", LOG.directory, KEPT)
    LOOK.write_text(json.dumps([look.pid, look.moment, os.fsdecode(look.maps)]))


def test_second_boot(spawn):
    unit.install()
    run("cp", "-r", KEPT, LOG.directory)
    pid, moment, maps = json.loads(LOOK.read_text())
    latest = record_one_process(spawn)

    Look(pid, moment, os.fsencode(maps)).check_exact(LOG)
    assert len({row["process"] for row in LOG.json("ps", "--pid", 1)}) == 2
    starts = LOG.events("recording")
    assert len({event["boot"] for event in starts}) == 2
    assert parse_time(starts[0]["time"]) < moment < parse_time(starts[-1]["time"]) < latest.moment
    assert any(gap["cause"] == "restart" for gap in LOG.events("gap", "--since", at(moment)))
    LOG.run("verify")
