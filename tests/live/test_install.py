"""What meson install puts in place, used away from the checkout."""

import re

import pytest

from harness import BUILD, MMAPCTL, MMAPD, SOURCE, run


def install(stage):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)


@pytest.fixture
def installed(tmp_path):
    install(tmp_path / "stage")
    return lambda pattern: next((tmp_path / "stage").rglob(pattern))


def test_it_records_and_answers_and_keeps_an_edited_configuration(installed, tmp_path):
    config = installed("etc/mmapd.conf")
    edited = re.sub(r"(?m)^#(?!cgroup|metrics)([a-z-]+ = )", r"\1", config.read_text())
    config.write_text(edited)
    install(tmp_path / "stage")
    assert config.read_text() == edited and "\nmax-age = 14d" in edited

    run(installed("*bin/mmapd"), "--config", config, "--", "true", cwd=tmp_path)
    events = run(installed("bin/mmapctl"), "events", "--type", "map", cwd=tmp_path).stdout
    assert "/usr/bin/true" in events


def test_the_unit_is_hardened(installed):
    unit = installed("mmapd.service")
    result = run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)
    assert "Overall exposure level" in result.stdout and unit.name not in result.stderr


@pytest.mark.parametrize("program, words, offered", [
    (MMAPD, ["--max-"], ["--max-age", "--max-size"]),
    (MMAPD, ["--unmaps", "t"], ["trace"]),
    (MMAPD, ["--duration", ""], []),
    (MMAPCTL, ["-D", "dir", "res"], ["resolve"]),
    (MMAPCTL, ["events", "--fol"], ["--follow"]),
    (MMAPCTL, ["fleet", "ho"], ["hosts"]),
], ids=lambda value: getattr(value, "name", None))
def test_completion(program, words, offered):
    script = """
        . /usr/share/bash-completion/bash_completion && . "$0" || exit
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=$*
        COMP_POINT=${#COMP_LINE}
        "_${1##*/}" "$1"
        echo "${COMPREPLY[@]}"
    """
    output = run("bash", "-c", script, SOURCE / "units/completion.bash", program, *words).stdout
    assert sorted(output.split()) == offered
