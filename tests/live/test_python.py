"""Python's frames, from real interpreters that were started with no flags."""

import json
import platform
import re
import shutil
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from harness import SOURCE, ask, run, workload
from harness.conda import conda
from stacks import Stacks, stacks_with_lines

DEBIAN = "/usr/bin/python3"
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]

SPIN = """
import time

def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        for i in range(3000):
            pass
    return 0
"""


def conda_python(version):
    return conda(f"python={version}") / "bin/python"


@pytest.fixture(params=["static", "shared",
                        *(pytest.param(each, marks=pytest.mark.slow) for each in VERSIONS)])
def python(request, compile_c):
    if request.param != "shared":
        return DEBIAN if request.param == "static" else conda_python(request.param)
    return compile_c("int Py_BytesMain(int, char **);"
                     "int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }",
                     *run(f"{DEBIAN}-config", "--embed", "--libs").stdout.split(), name="python3")


@pytest.fixture
def script(tmp_path):
    def write(text, name="app.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n") + SPIN + "main()\n")
        return path

    return write


@pytest.fixture
def after_another(record):
    """Records a command whose interpreter has run before, as it has on any host that uses it."""
    def start(python, command, *options):
        recording = record(*options, "--", "sh", "-c", '"$0" -c "print(); input()"; exec "$@"',
                           python, *command)
        recording.process.stdout.readline()
        recording.log.wait_past()
        print(file=recording.process.stdin, flush=True)
        return recording

    return start


@pytest.mark.guest
def test_every_frame_is_as_python_itself_sees_it(after_another, python, tmp_path):
    recording = after_another(python, [python, SOURCE / "tests/workloads/witness.py"],
                              "-F", 0, "--map-stacks=1M", "--buffer-size=8M")
    told, found = Counter(), Counter()
    for size, frames in map(json.loads, iter(recording.process.stdout.readline, "\n")):
        told[tuple(map(tuple, frames))] += size
    recording.log.wait_past()
    for size, frames in stacks_with_lines(recording.log, tmp_path / "growth.pb.gz",
                                          "--profile", "growth"):
        found[tuple(frame[1:] for frame in frames if frame.object == "[python]")] += size
    assert len(told) > 100 and not recording.finish().gaps()
    for frames, size in told.items():
        assert found[frames] == size, f"{frames} is not among {found.keys() - told.keys()}"


def test_shares_lines_and_the_order_through_c(record, python, script):
    app = script(f"""
        import ctypes
        class Cart:
            def total(self):
                return spin(0.6)
        def main():
            callback = ctypes.CFUNCTYPE(ctypes.c_long)(Cart().total)
            ctypes.PyDLL({str(workload("extension.so"))!r}).call_back(callback)
            spin(0.2)
        """)
    # Under QEMU a sample of a deep stack outlasts a short period, and the timer skips the next.
    log = record("-F", 99 if platform.node() == "guest" else 999, "--", python, app).wait()
    stacks = Stacks.of(log).having(";spin(;|$)")
    assert stacks.share(";call_back;") == pytest.approx(0.75, abs=0.05)
    stacks.check(";call_back;", r"^[^;]*;_start;.*;<module>;([^<]*;)?main;.*ffi.*;call_back;"
                                r".*ffi.*;(Cart\.)?total;([^<]*;)?spin")
    assert stacks.share("_PyEval_EvalFrameDefault;.*spin") == 0

    rows = {row["line"]: row for row in log.json("top", "--by", "line", "--limit", 0)
            if row["function"] == "main" and row["runtime"] == "python"}
    assert rows[7]["file"] == str(app)
    assert rows[7]["total"] / (rows[7]["total"] + rows[8]["total"]) == pytest.approx(0.75, abs=0.08)
    assert [(row["runtime"], row["state"]) for row in log.status()["runtimes"]] == [
        ("python", "read")]


def test_a_freed_code_object_lends_nothing(record, python, script):
    """Look-alikes come and go at the same addresses. The thread's name says which one runs."""
    app = script("""
        import ctypes
        def main():
            for n in range(100, 400):
                scope = {"spin": spin}
                source = "\\n" * (n % 7) + f"def f{n}(): spin(0.002)"
                exec(compile(source, f"m{n}.py", "exec"), scope)
                ctypes.CDLL(None).prctl(15, f"f{n}".encode())
                scope.pop(f"f{n}")()
        """)
    log = record("-F", 999, "--", python, app).wait()
    Stacks.of(log).check(r";f\d+;", r"^(f\d+);.*;\1;", at_least=300)
    for row in log.json("top", "--by", "line", "--limit", 0):
        if number := re.fullmatch(r"f(\d+)", row["function"]):
            assert (row["file"], row["line"]) == (f"m{number[1]}.py", 1 + int(number[1]) % 7)


def test_a_second_copy_of_the_interpreter_is_left_aside(record, python, script):
    """An extension that is linked with libpython brings one."""
    library = min(Path("/usr/lib").glob("*/libpython3.*.so.1.0"))
    app = script(f"""
        import ctypes
        def main():
            ctypes.CDLL({str(library)!r})
            spin(0.6)
        """)
    log = record("-F", 499, "--", python, app).wait()
    stacks = Stacks.of(log)
    assert stacks.share(r"Py_RunMain;.*;<module>;([^<]*;)?main;([^<]*;)?spin") > 0.7
    assert len(log.status()["runtimes"]) == 1


def test_a_native_thread_gets_a_new_state_for_each_call(after_another, python, script, compile_c):
    """Between the calls, malloc lends the former state's memory to data that spares its id."""
    library = compile_c("""#include <pthread.h>
        #include <stdlib.h>
        #include <string.h>
        void (*callback)(void);
        char *state;
        void note(void *its) { state = its; }
        void *work(void *unused) {
            long self = pthread_self();
            for (int round = 0; round < 20; round++) {
                callback();
                for (int size = 200; size < 5000; size += 16) {
                    long *block = malloc(size);
                    for (int i = 0; (char *)block == state && i < size / 8; i++)
                        block[i] = block[i] == self ? self : (long)&size;
                }
            }
        }
        void call(void *function) {
            pthread_t thread;
            callback = function, pthread_create(&thread, 0, work, 0), pthread_join(thread, 0);
        }""", "-shared", "-fPIC", name="caller.so")
    app = script(f"""
        import ctypes
        library = ctypes.CDLL({str(library)!r})
        ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
        def called():
            library.note(ctypes.c_void_p(ctypes.pythonapi.PyThreadState_Get()))
            spin(0.03)
        def main():
            library.call(ctypes.CFUNCTYPE(None)(called))
        """)
    stacks = Stacks.of(after_another(python, [python, app], "-F", 499).wait())
    assert stacks.having(";work;").share(";called;") > 0.9


def test_processes_that_live_for_50_ms(after_another, python, script):
    app = script("def main(): spin(0.04)")
    loop = "sh", "-c", 'for i in 1 2 3 4 5 6 7 8; do "$@"; done', "-", python, "-S", app
    stacks = Stacks.of(after_another(python, loop, "-F", 499).wait())
    assert stacks.having(";main;(.*;)?spin").total() > 0.8 * 8 * 0.04 * 499


@pytest.mark.alone
def test_the_first_process_of_an_interpreter_is_read_too(record, script):
    """It starts while mmapd sleeps, and is over before mmapd would wake by itself."""
    recording = record("-F", 499, "--", "sh", "-c", 'read go; exec "$@"', "-", DEBIAN,
                       script("def main(): spin(0.04)"))
    recording.log.wait_past()
    assert Stacks.of(recording.finish()).having(";main;spin").total() > 0.6 * 0.04 * 499


def test_a_running_server_with_threads_and_forked_workers(record, spawn, python, script):
    server = spawn(python, script("""
        import os, threading
        def in_thread(): spin(0.2)
        def in_worker(): spin(0.2)
        def main():
            idle = [threading.Thread(target=time.sleep, args=[99], daemon=True) for _ in range(50)]
            [thread.start() for thread in idle]
            print(flush=True)
            input()
            thread = threading.Thread(target=in_thread)
            thread.start(), thread.join()
            os.wait() if os.fork() else (in_worker(), os._exit(0))
        """), stderr=-3)
    server.stdout.readline()
    recording = record("-F", 499, "--pid", server.pid)
    print(file=server.stdin, flush=True)
    stacks = Stacks.of(recording.wait())
    stacks.check("in_thread", r"start_thread;.*_bootstrap;.*run;(.*;)?in_thread", at_least=80)
    stacks.check("in_worker", r"_start;.*<module>;(.*;)?main;(.*;)?in_worker", at_least=80)


@pytest.mark.guest
def test_an_interpreter_that_only_a_container_has(record, script, tmp_path):
    """It lies on an overlay, in other namespaces, and has another name."""
    (tmp_path / "layer").mkdir()
    shutil.copy(DEBIAN, tmp_path / "layer/server")
    log = record("-F", 499, "--", "unshare", "-mpf", "sh", "-c",
                 f'mount -t overlay none -o lowerdir={tmp_path}/layer:/usr/bin /usr/bin; "$@"', "-",
                 "/usr/bin/server", script("def main(): spin(1.5)")).wait()
    assert Stacks.of(log).having("^server;_start;.*;<module>;main;spin").total() > 300


@pytest.mark.guest
@pytest.mark.parametrize("flags", [(), ("-X", "faulthandler")], ids=["plain", "with a handler"])
def test_why_shows_the_line_that_called_a_crash(after_another, python, script, flags):
    app = script(f"""
        import ctypes
        def checkout():
            ctypes.CDLL({str(workload("extension.so"))!r}).crash(None)
        def main():
            checkout()
        """)
    log = after_another(python, [python, *flags, app], "-F", 0).wait(128 + 11)
    [row] = log.json("why")
    assert row["stack"][0] == "crash" and "_PyEval_EvalFrameDefault" not in row["stack"]
    assert [line for line in row["stack_lines"] if str(app) in line][:2] == [
        f"checkout at {app}:3", f"main at {app}:5"]
    assert f"checkout at {app}:3\n" in log.run("why").stdout


@pytest.mark.guest
def test_allocations_and_faults_have_python_frames(after_another, script):
    app = script(f"""
        import ctypes
        def hoard():
            for _ in range(2000):
                library.leak(8192)
        def touch():
            return bytes(range(256)) * 65536
        def main():
            global library
            library = ctypes.CDLL({str(workload("extension.so"))!r})
            hoard(), touch(), print(flush=True), input()
        """)
    recording = after_another(DEBIAN, [DEBIAN, app], "-F", 0, "--heap", "--heap-cost=none",
                              "--faults", 16)
    recording.process.stdout.readline()
    log = recording.log
    log.wait_past()
    leaks = Stacks.of(log, "--profile", "growth").having(";<module>;main;hoard;.*;leak$")
    assert leaks.total() == pytest.approx(2000 * 8192, rel=0.1)
    assert "< hoard < main < <module>" in log.run("growth").stdout
    faults = Stacks.of(log, "--profile", "faults")
    assert faults.total() == sum(row["count"] for row in log.json("faults", "--limit", 0))
    assert faults.having("^first-touch;.*;<module>;main;touch").total() >= 8


def test_namesakes_stay_apart_and_follow_a_deploy(record, script, tmp_path):
    for release in "old", "new":
        for package, seconds in ("shop", 0.3), ("blog", 0.1):
            script(f"def main(): spin({seconds})", f"{release}/{package}/views.py")
    recording = record("-F", 499, "--", "sh", "-c", f"""while read release; do
        for app in {tmp_path}/$release/*/views.py; do {DEBIAN} $app; done; date -Ins; done""")
    deploy = ask(recording.process, "old").replace(",", ".")
    ask(recording.process, "new")
    log = recording.finish()
    rows = {Path(row["file"]).relative_to(tmp_path).parts[:2]: row
            for row in log.json("top", "--limit", 0, "--baseline", f"-1h..{deploy}")
            if row["function"] == "main" and "views" in (row["file"] or "")}
    assert set(rows) == {("new", "shop"), ("new", "blog")}
    for row in rows.values():
        assert row["baseline_total"] == pytest.approx(row["total"], rel=0.4)
    assert "[python] views.py" in log.run("top").stdout


def test_perf_names_python_functions_in_an_export(record, script, tmp_path):
    log = record("-F", 499, "--", DEBIAN, script("def main(): spin(0.3)")).wait()
    log.run("export", "--format", "perf", "-o", tmp_path / "perf.data")
    shown = run("perf", "script", "-i", tmp_path / "perf.data", "-F", "ip,sym,dso",
                env={"HOME": str(tmp_path)}).stdout
    assert shown.count(f" spin ({tmp_path}/perf.data.python)") == Stacks.of(log).having(
        ";spin").total() > 50
    assert "with -o" in log.run("export", "--format", "perf", text=False).stderr.decode()


def forge_version(path, number):
    """Makes a copy of Debian's interpreter that exports another number."""
    address = re.search(r"(\w+) R Py_Version", run("nm", "-D", DEBIAN).stdout)[1]
    image = bytearray(Path(DEBIAN).read_bytes())
    offset = int(address, 16) - 0x400000
    assert image[offset + 2:offset + 4] == bytes([11, 3])
    image[offset:offset + 4] = number.to_bytes(4, "little")
    path.write_bytes(image)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("options, number, state, reason", [
    (["--unmaps=poll"], None, "no-bpf", "that takes BPF"),
    (["--runtimes=java,node"], None, "turned-off", "--runtimes leaves it out"),
    ([], 0x036300f0, "unknown-version", "this version is unknown"),
    ([], 0x030c00f0, "unknown-build", "this kind of build is unknown"),
], ids=lambda value: value if isinstance(value, str) and " " not in value else "")
def test_what_is_not_read_keeps_its_native_frames_and_says_why(
        record, script, tmp_path, options, number, state, reason):
    program = forge_version(tmp_path / "python3", number) if number else DEBIAN
    log = record("-F", 499, *options, "--", program, script("def main(): spin(0.4)")).wait()
    stacks = Stacks.of(log)
    assert stacks.share("_start;.*_PyEval_EvalFrameDefault") > 0.8 and not stacks.having(";spin")
    assert [row["state"] for row in log.status()["runtimes"]] == [state]
    assert re.search(f"Runtime +python 3.* not read, since {reason}", log.run("status").stdout)
    assert re.search(f"frames of python 3.* were not read .*: {reason}", log.run("top").stderr)


def test_mypy_has_whole_and_named_stacks(record, tmp_path):
    log = record("-F", 199, "--", DEBIAN, "-m", "mypy", "--cache-dir", tmp_path / "cache",
                 "-c", "import json").wait()
    stacks = Stacks.of(log).having("pymain_run|Py_RunMain").having("_run_module_as_main")
    assert stacks.total() > 0.7 * Stacks.of(log).total()
    assert stacks.share(r"\[(truncated|unknown)\]") < 0.02


def test_a_real_application_has_whole_and_named_stacks(record, python):
    log = record("-F", 999, "--", python, "-c", """if True:
        import ast, difflib, inspect, pydoc, typing
        def main():
            for module in ast, difflib, inspect, pydoc, typing:
                ast.unparse(ast.parse(inspect.getsource(module))), pydoc.render_doc(module)
        main()""").wait()
    stacks = Stacks.of(log).having("PyEval_EvalCode")
    assert stacks.total() > 200
    assert stacks.share(r"^[^;]*;_start;.*;(<module>|_find_and_load)(;|$)") >= 0.98
    assert stacks.share(r"\[unknown\]|_PyEval_EvalFrameDefault;.*;(<module>|main);") <= 0.02


def rows_of(table):
    return {row.split(",")[0]: row.split() for row in table.split("\n{ ")[1:]}


@pytest.mark.parametrize("versions", [[], pytest.param(VERSIONS, marks=pytest.mark.slow)],
                         ids=["Debian's", "all"])
def test_the_table_of_offsets_is_what_the_generator_prints(versions):
    made = run(SOURCE / "tools/python-offsets", *(map(conda_python, versions) if versions
                                                  else [DEBIAN])).stdout
    kept = rows_of((SOURCE / "daemon/runtimes/python-offsets.def").read_text())
    assert rows_of(made) == (kept if versions else {"11": kept["11"]})
