"""A log in format 1 gives the answers that the release which wrote it gave."""

import json

from harness import SOURCE, Log

GOLDEN = SOURCE / "tests/golden"


def released_answers():
    """The file has a line for each command, and then the rows that commit 731f624 printed."""
    with open(GOLDEN / "v1-answers.jsonl") as lines:
        for line in lines:
            question = json.loads(line)
            yield question["command"], [json.loads(next(lines)) for _ in range(question["rows"])]


def keys_of(old, new):
    """A later release may add keys."""
    return {key: keys_of(old[key], new[key]) for key in old} if isinstance(old, dict) else new


def test_format_1_gives_the_same_answers():
    answers = list(released_answers())
    assert len(answers) == 11
    for command, expected in answers:
        rows = Log(GOLDEN / "v1").json(*command)
        assert len(rows) == len(expected), command
        assert list(map(keys_of, expected, rows)) == expected
