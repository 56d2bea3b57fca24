"""Runs the commands of docs/recipes.md, each recipe against its incident."""

import re
import shlex
import shutil
import sys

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
    "An address from a core dump or the kernel log": ("unload",
                                                      [r"nothing: .*on_timer.* unmapped it"]),
    "A page for the ticket": ("leak", ["^$"]),
}


def follow(title, record, pid, place, tmp_path):
    """Starts the recipe's recording. Returns it, and functions that ask its questions."""
    recorder, *questions = (shlex.split(line.replace("4711", str(pid))) for line in RECIPES[title])
    assert recorder[0] == "mmapd" and {question[0] for question in questions} == {"mmapctl"}
    recording = record(*recorder[1:], place=place, directory=tmp_path / "mmapd.data")
    return recording, *(lambda words=words: recording.log.run(*words[1:]).stdout
                        for words in questions)


def test_it_died(record, pid_namespace, compile_c, tmp_path):
    library = compile_c("void on_timer(void) {}", "-shared", name="libplugin.so")
    process = pid_namespace.spawn("sh", "-c", 'echo $$; read -r _; exec "$@"', "sh",
                                  workload("deaths"), "unloaded", library)
    recording, why = follow("It died", record, int(process.stdout.readline()), pid_namespace,
                            tmp_path)
    process.communicate("\n")
    recording.stop()
    assert re.search(r"(?s)crashed with SIGSEGV.*libplugin.* unmapped it .*stack +on_timer", why())


def test_it_was_oom_killed(record, here, limited, tmp_path):
    process = limited.spawn(sys.executable, "-c", """if 1:
        import select, sys
        kept = []
        while True:
            kept.append(bytearray(50000))
            select.select([sys.stdin], [], [], 0.02)""")
    recording, usage, why = follow("It was OOM-killed, or soon will be", record, process.pid, here,
                                   tmp_path)
    wait_until(lambda: re.search(r"\+\S+/s .* cgroup +\d.* python", usage()), "a forecast")
    process.communicate("\n")
    recording.wait()
    assert re.search(r"(?s)OOM killer.* limit of 200M.*pool +malloc", why())


def test_it_leaks_through_malloc(record, here, tmp_path):
    process = here.spawn(workload("leaks"), "malloc", 4096, "wait")
    process.stdout.readline()
    recording, growth = follow("It leaks through malloc", record, process.pid, here, tmp_path)
    ask(process)
    recording.stop()
    assert re.search(r"STACK\n.* allocations +- +leak < work < main", growth())


@pytest.mark.parametrize("title", list(RECIPES)[3:])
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
