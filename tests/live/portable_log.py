"""A log with its answers, for another machine to read."""

import json
from pathlib import Path

from harness import MMAPD, Log, run, workload


def _answers(log: Log) -> dict[str, str]:
    pid = log.json("why")[0]["pid"]
    questions = [["ps", "--json"], ["events", "--json"], ["top", "--json", "--limit", "0"],
                 ["maps", str(pid), "--json"], ["why", "--json"], ["faults", "--json"],
                 ["growth", str(pid), "--json"], ["export", "--format", "folded"]]
    return {" ".join(question): log.run(*question).stdout for question in questions}


def write(directory: Path) -> None:
    directory.mkdir()
    run(MMAPD, "-D", directory / "log", "-F", 199, "--faults", 8, "--map-stacks", "--", "sh", "-c",
        '"$0" split 300; "$1" write_to_null; true', workload("calltree"), workload("deaths"))
    (directory / "answers").write_text(json.dumps(_answers(Log(directory / "log"))))


def check(directory: Path, machine: str) -> None:
    """This machine gives the answers that the other gave."""
    log = Log(directory / "log")
    assert log.status()["machine"] == machine
    answers = _answers(log)
    assert ";main;split;heavy;spin" in answers["export --format folded"]
    assert '"write_to_null"' in answers["why --json"]
    for question, expected in json.loads((directory / "answers").read_text()).items():
        assert answers[question].splitlines() == expected.splitlines(), question
