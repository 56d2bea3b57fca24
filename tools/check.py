"""Runs the checks of ./dev test, and counts them.

Tests spend much of their time waiting, so there are two lanes: builds and tests in one, and the
static checks, at the lowest priority, in the other.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from threading import Lock

CORES = len(os.sched_getaffinity(0))
AS_ROOT = ["sudo"] if os.geteuid() else []
PRODUCT = ("ctl/", "daemon/", "lib/")
BPF_SUFFIX = ".bpf.c"

BUILDS: dict[str, list[str]] = {
    "build": [],
    "build-asan": ["-Db_sanitize=address,undefined", "-Doptimization=1", "-Db_lundef=false"],
    "build-tsan": ["-Db_sanitize=thread", "-Doptimization=1", "-Db_lundef=false"],
}
THREADED_LIVE_TESTS = "threaded"  # A pytest marker.
SANITIZER_OPTIONS = {
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1",
}


@dataclass
class Outcome:
    passed: int = 0
    failed: int = 0
    output: str = ""  # Of what failed.

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(self.passed + other.passed, self.failed + other.failed,
                       self.output + other.output)


Check = Callable[[], Outcome]


def capture(argv: Sequence[str], cwd: str = ".") -> tuple[bool, str]:
    try:
        result = subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, text=True, errors="replace")
    except OSError as error:
        return False, f"{error}\n"
    return result.returncode == 0, result.stdout


def command(*argv: str, cwd: str = ".") -> Outcome:
    succeeded, output = capture(argv, cwd)
    return Outcome(passed=1) if succeeded else Outcome(0, 1, output or f"{argv[0]} failed\n")


def as_one(commands: Iterable[Sequence[str]], cwd: str = ".") -> Outcome:
    """Runs commands side by side. Having none to run is a failure."""
    with ThreadPoolExecutor(CORES) as pool:
        total = sum(pool.map(lambda argv: command(*argv, cwd=cwd), commands), Outcome())
    if total.passed and not total.failed:
        return Outcome(passed=1)
    return Outcome(0, 1, total.output or "there was nothing to check\n")


@cache
def files(*patterns: str) -> list[str]:
    roots = (root for root in Path().iterdir() if not root.name.startswith(("build", ".git")))
    paths = (path for root in roots for path in (root, *root.rglob("*")) if path.is_file())
    return sorted(str(path) for path in paths
                  if any(map(path.match, patterns)) and "node_modules" not in path.parts)


def scripts(interpreter: bytes) -> list[str]:
    def first_line(path: str) -> bytes:
        with open(path, "rb") as file:
            return file.readline(80)

    return [path for path in files("*") if re.match(b"#!.*" + interpreter, first_line(path))]


build_lock = Lock()


@cache
def built(directory: str, *targets: str) -> Outcome:
    arguments = ["-Dwerror=true", *BUILDS[directory], "--", *targets]
    return command("tools/build", directory, *arguments)


def after_build(directory: str, check: Check, *targets: str) -> Outcome:
    if directory == "build":
        with build_lock:  # Both lanes need this one.
            outcome = built(directory, *targets)
    else:
        outcome = built(directory, *targets)
    return check() if outcome.passed else outcome


def host_headers() -> str:
    return "/usr/include/" + capture(["gcc", "-print-multiarch"])[1].strip()


def bpf_flags(architecture: str) -> list[str]:
    return ["-target", "bpf", "-mcpu=v3", "-O2", "-g", "-ffreestanding", "-Wall", "-Werror",
            f"-D__TARGET_ARCH_{architecture}", "-I../daemon", "-idirafter", host_headers()]


def compilations() -> dict[str, list[str]]:
    """The compiler's flags for each C file. One that is not built here takes its neighbour's."""
    found = {}
    for entry in json.loads(Path("build/compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        first = next(i for i, word in enumerate(words) if word.startswith("-"))
        path = os.path.normpath(f"build/{entry['file']}")
        # -m… tunes the host's gcc, and means nothing to clang-tidy or to another machine's.
        found[path] = found[os.path.dirname(path)] = [
            word for word in words[first:words.index("-MD")] if not word.startswith("-m")]
    found["tools"] = capture(["/usr/bin/python3-config", "--includes"])[1].replace(
        "-I", "-isystem").split()
    plain = ["-D_GNU_SOURCE", "-I../include"]
    return {path: bpf_flags("x86") if path.endswith(BPF_SUFFIX)
            else found.get(path, found.get(os.path.dirname(path), plain))
            for path in files("*.c")}


def for_aarch64(flags: list[str]) -> list[str]:
    """The libraries' headers are the host's, so the result cannot be linked."""
    host = host_headers()
    return [*(flag for flag in flags if flag != f"-I{host}"),
            "-idirafter", "/usr/include", "-idirafter", host]


def clang_tidy() -> Outcome:
    return as_one((["clang-tidy", "--quiet", f"../{path}", "--",
                    *(["--target=aarch64-linux-gnu", *for_aarch64(flags)] if "aarch64" in path
                      else flags)] for path, flags in compilations().items()), cwd="build")


def cross_compile() -> Outcome:
    def compiler(path: str, flags: list[str]) -> list[str]:
        if path.endswith(BPF_SUFFIX):
            return ["clang", *bpf_flags("arm64")]
        return ["aarch64-linux-gnu-gcc", *for_aarch64(flags), "-O0", "-g0"]

    return as_one(([*compiler(path, flags), "-c", "-o", os.devnull, f"../{path}"]
                   for path, flags in compilations().items()
                   if path.startswith(PRODUCT) and "x86" not in path), cwd="build")


def mypy() -> Outcome:
    """A run for each folder, since their modules' names may clash."""
    folders: dict[Path, list[str]] = {}
    for path in map(Path, files("*.py")):
        if not path.name.startswith(("test_", "conftest")):
            folders.setdefault(path.parent, []).append(str(path))
    return as_one(["mypy", f"--cache-dir=build/mypy/{folder}", *paths]
                  for folder, paths in folders.items())


def javascript() -> Outcome:
    eslint = ["env", "NODE_PATH=/usr/share/nodejs", "eslint"]  # For a Node.js not from Debian.
    return as_one([*(["tsc", "-p", path] for path in files("jsconfig.json")),
                   *([*eslint, "--format=unix", os.path.dirname(path)]
                     for path in files(".eslintrc.json"))])


def manuals() -> Outcome:
    pages = map(str, Path("build/man").glob("*.[1-8]"))
    return as_one(["mandoc", "-Tlint", "-Werror", page] for page in pages)


def steady_layout(directory: str) -> list[str]:
    """GCC 12's sanitizers cannot start where address randomisation has more than 28 bits."""
    _, bits = capture([*AS_ROOT, "cat", "/proc/sys/vm/mmap_rnd_bits"])
    return ["setarch", "-R"] if BUILDS[directory] and bits.strip() not in ("18", "28") else []


def meson_tests(directory: str, *selection: str) -> Outcome:
    log = Path(directory, "meson-logs/testlog.json")
    log.unlink(missing_ok=True)
    succeeded, output = capture([*steady_layout(directory), "meson", "test", "-C", directory,
                                 "--no-rebuild", "--print-errorlogs", *selection])
    total = Outcome()
    for test in map(json.loads, log.read_text().splitlines() if log.exists() else []):
        cases = re.search(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", test["stdout"])
        ran, failures, errors = map(int, cases.groups()) if cases else (1, 0, 0)
        failed = 0 if test["result"] == "OK" else max(failures + errors, 1)
        total += Outcome(max(ran - failed, 0), failed)
    if succeeded and total.passed and not total.failed:
        return total
    return Outcome(total.passed, max(total.failed, 1), output)


def threaded_unit_tests() -> list[str]:
    return [Path(path).stem.removeprefix("test-") for path in files("tests/unit/test-*.c")
            if re.search(r"pthread_create|\b(drain|objects)_(new|start)", Path(path).read_text())]


def pytest(directory: str, markers: str, path: str = "tests/live", alone: bool = False) -> Outcome:
    # A live test mostly waits, but a guest keeps a core busy.
    workers = 0 if alone else 2 * CORES if path == "tests/live" else CORES
    passed_on = ("CI", "PYTHONDONTWRITEBYTECODE", *SANITIZER_OPTIONS)
    # pytest's default place keeps only the last three runs, of whatever checkout.
    with tempfile.TemporaryDirectory(prefix="mmapd-check-") as scratch:
        succeeded, output = capture([
            *AS_ROOT, "env", f"MMAPD_BUILD={directory}",
            *(f"{name}={os.environ[name]}" for name in passed_on if name in os.environ),
            *steady_layout(directory), sys.executable, "-m", "pytest", "-q", "--tb=short",
            "--durations=15", f"--numprocesses={workers}",
            f"--basetemp={scratch}/tests", "-m", markers, path])
        capture([*AS_ROOT, "rm", "-rf", f"{scratch}/tests"])
    Path(directory, f"{'alone' if alone else Path(path).name}.log").write_text(output)
    counts = {word: int(count) for count, word
              in re.findall(r"(\d+) (passed|failed|error)", output.rstrip().rpartition("\n")[2])}
    if succeeded:
        return Outcome(counts.get("passed", 0))
    failed = counts.get("failed", 0) + counts.get("error", 0)
    return Outcome(counts.get("passed", 0), max(failed, 1), output)


def static_checks() -> dict[str, Check]:
    return {
        "format": lambda: command("clang-format", "--dry-run", "-Werror", *files("*.[ch]")),
        "shellcheck": lambda: command("shellcheck", "-x", *scripts(rb"\b(ba)?sh\b")),
        "flake8": lambda: command("flake8", *files("*.py"), *scripts(b"python")),
        "mypy": mypy,
        "layers": lambda: command(sys.executable, "tools/layers.py"),
        "javascript": javascript,
        "manuals": partial(after_build, "build", manuals),
        "aarch64": partial(after_build, "build", cross_compile),
        "clang-tidy": partial(after_build, "build", clang_tidy),
    }


def tests(everything: bool) -> dict[str, Check]:
    def on(directory: str, check: Callable[..., Outcome], *arguments: str) -> Check:
        return partial(after_build, directory, partial(check, directory, *arguments))

    def under_tsan() -> Outcome:
        names = threaded_unit_tests()
        return after_build(
            "build-tsan",
            lambda: (meson_tests("build-tsan", *names) if names else Outcome())
            + pytest("build-tsan", THREADED_LIVE_TESTS),
            "daemon/mmapd", "ctl/mmapctl", "workloads", *(f"tests/unit/test-{n}" for n in names))

    def live(directory: str) -> Outcome:
        return pytest(directory, markers) + pytest(directory, f"alone{if_quick}", alone=True)

    if_quick = "" if everything else " and not slow"
    markers = f"not alone{if_quick}"
    return {
        "build": partial(after_build, "build", lambda: Outcome(passed=1)),
        # Early, since it leaves a core to the static checks.
        "guest": on("build", pytest, markers, "tests/guest"),
        "unit": on("build", meson_tests),
        "live": on("build", live),
        "build-asan": partial(after_build, "build-asan", lambda: Outcome(passed=1)),
        "unit-asan": on("build-asan", meson_tests),
        "live-asan": on("build-asan", live),
        "tsan": under_tsan,
    }


def run_lane(checks: dict[str, Check], niceness: int) -> Outcome:
    os.nice(niceness)  # On Linux this holds for the thread, and for what it starts.
    total = Outcome()
    for name, check in checks.items():
        start = time.monotonic()
        outcome = check()
        verdict = f"FAILED {outcome.failed} of" if outcome.failed else "ok"
        print(f"{outcome.output}{name:12}{time.monotonic() - start:5.0f} s  {verdict} "
              f"{outcome.passed + outcome.failed}\n", end="", flush=True)
        total += Outcome(outcome.passed, outcome.failed, f" {name}" if outcome.failed else "")
    return total


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test", description="Runs linters and tests.")
    parser.add_argument("--all", action="store_true", help="include the slow tests")
    parser.add_argument("--list", action="store_true", help="name the checks")
    parser.add_argument("names", nargs="*", metavar="CHECK", help="run only these")
    options = parser.parse_args()

    lanes = [tests(options.all), static_checks()]
    known = [name for lane in lanes for name in lane]
    if options.list:
        print(*known, sep="\n")
        return 0
    for name in set(options.names) - set(known):
        parser.error(f"there is no check '{name}'; choose from {', '.join(known)}")

    os.environ.update(SANITIZER_OPTIONS)
    wanted = options.names or known
    chosen = [{name: lane[name] for name in lane if name in wanted} for lane in lanes]
    with ThreadPoolExecutor(len(lanes)) as pool:
        total = sum(pool.map(run_lane, chosen, (0, 19)), Outcome())
    if total.failed:
        print(f"failures in:{total.output}")
    print(f"{total.passed} passed, {total.failed} failed")
    return 1 if total.failed else 0


if __name__ == "__main__":
    sys.exit(main())
