"""Runs the commands of docs/recipes.md, each recipe against its incident."""

import re
import shlex
import shutil

import pytest
from harness import MMAPCTL, SOURCE, ask, inner_pid, wait_until, workload

RECIPES = {
    section.partition("\n")[0]: re.findall(r"^\$ sudo (.*)", section, re.MULTILINE)
    for section in (SOURCE / "docs/recipes.md").read_text().split("\n## ")[1:]
}

# The workload, and what each question must answer.
INCIDENTS = {
    "The address space grows": ("leak", [r"\n.*open_session"]),
    "It nears vm.max_map_count": ("crowd", ["vm.max_map_count", r"STACK\n.*start_coroutine"]),
    "Forked workers stop sharing memory": (
        "prefork", [r"PATH\n.*copy-on-write +several", r"OBJECT\n.*count_references"]),
    "Who still runs the old library?": ("unload", [r"r-xp .*/libssl\.so\.3"] * 2),
    "Who shares this memory, and who can write to it?": ("share", [r"(?s)rw-s.*r--s.*frames"]),
    "A crash after dlclose": ("unload", [r"nothing: .*on_timer.* unmapped it"]),
    "A page for the ticket": ("leak", ["^$"]),
}


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(title, record, pid_namespace, compile_c, tmp_path):
    name, answers = INCIDENTS[title]
    path = tmp_path / "libssl.so.3"
    if name == "unload":
        compile_c("void on_timer(void) {}", "-shared", "-fPIC", name=path.name)
    process = pid_namespace.spawn(workload("incidents"), name, path)
    assert process.stdout.readline() == "ready\n"
    recorder, *questions = (shlex.split(line.replace("4711", str(inner_pid(process.pid))))
                            for line in RECIPES[title])

    assert recorder[0] == "mmapd"
    recording = record(*recorder[1:], place=pid_namespace, directory=tmp_path / "mmapd.data")
    if "old library" in title:
        wait_until(lambda: recording.log.json("objects", path)[0]["build_id"], "it to be read")
        path.unlink()
        shutil.copy("/bin/true", path)
        wait_until(lambda: recording.log.json("objects", "--stale"), "the update to be noticed")
        said = ""
    else:
        said = ask(process)
    recording.stop()

    for (program, *arguments), answer in zip(questions, answers, strict=True):
        assert program == "mmapctl"
        arguments = [said if word == "7f3a1c2b4119" else word for word in arguments]
        assert re.search(answer, pid_namespace.run(MMAPCTL, *arguments, cwd=tmp_path).stdout)
    if "ticket" in title:
        assert "open_session" in (tmp_path / "incident.html").read_text()
