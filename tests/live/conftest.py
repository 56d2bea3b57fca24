"""Fixtures for the live tests, which run as root against the build in $MMAPD_BUILD (./build).

    def test_a_mapping_is_recorded(record):
        log = record("-F", 0, "--", "true").wait()
        assert any(event["path"] == "/usr/bin/true" for event in log.events("map"))
"""

import os
import signal
import threading
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import (  # noqa: E402
    TIMEOUT, Cgroup, MemoryCgroup, Nobody, PidNamespace, Place, Recording, run)
from harness.build import check_no_sanitizer_report  # noqa: E402

pytest_plugins = ["fleet_fixtures", "report_fixtures"]


@pytest.fixture(autouse=True)
def watchdog(request):
    """A test that hangs fails, and one that is terminated still ends what it started."""
    def give_up(*_):
        pytest.fail("the test hangs")

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGALRM, give_up)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        signal.alarm(int(TIMEOUT * (60 if request.node.get_closest_marker("slow") else 5)))
    yield
    signal.alarm(0)


def closing(place):
    yield place
    place.close()


@pytest.fixture
def here():
    yield from closing(Place())


@pytest.fixture
def pid_namespace():
    yield from closing(PidNamespace())


@pytest.fixture
def nobody():
    yield from closing(Nobody())


@pytest.fixture
def unprivileged_perf():
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("kernel.perf_event_paranoid keeps users without privilege from recording")


@pytest.fixture
def loner(unprivileged_perf):
    """The allowance of locked memory is a user's, so this one is shared with no other test."""
    yield from closing(Nobody(uid=60000 + os.getpid() % 5000))


@pytest.fixture
def cgroup():
    yield from closing(Cgroup())


@pytest.fixture
def limited():
    """A place whose processes together may have 200 MiB."""
    yield from closing(MemoryCgroup(200 << 20))


@pytest.fixture
def spawn(here):
    """Starts a process, whose group is killed after the test."""
    return here.spawn


@pytest.fixture
def record(here, tmp_path):
    """Starts mmapd and waits for READY=1. Calls in one test share a log unless told otherwise."""
    recordings = []

    def start(*arguments, place=here, directory=None, ready=True, **options):
        directory = directory or (place.home if isinstance(place, Nobody) else tmp_path) / "log"
        recordings.append(Recording(directory, *arguments, place=place, **options))
        if ready:
            recordings[-1].wait_ready()
        return recordings[-1]

    yield start
    said = "".join(recording.stderr for recording in recordings)
    print(said, end="")
    for recording in recordings:
        recording.close()
    check_no_sanitizer_report(said)


@pytest.fixture
def observe(record, here):
    """Records a workload that talks through its streams: as a COMMAND, or attached to by --pid.

    Returns the recording, the process whose streams lead to the workload, and the workload's pid.
    """
    def start(argv, *options, attached=False, place=here):
        announced = ("sh", "-c", 'echo $$; exec "$@"', "sh", *argv)
        if attached:
            process = place.spawn(*announced)
            pid = int(process.stdout.readline())
            return record("-F", 0, *options, "--pid", pid, place=place), process, pid
        recording = record("-F", 0, *options, "--", *announced, place=place)
        # Byte by byte, so that select() still sees whatever the workload has said since.
        line = b"".join(iter(lambda: os.read(recording.process.stdout.fileno(), 1) or b"\n", b"\n"))
        return recording, recording.process, int(line)

    return start


@pytest.fixture
def compile_c(tmp_path):
    """Builds a program or library from a Path or from source text, and returns its path."""
    def build(source, *flags, name="program", compiler="gcc"):
        text = source if isinstance(source, str) else None
        inputs = ["-xc", "-", "-xnone"] if text else [source]
        run(compiler, "-D_GNU_SOURCE", "-o", tmp_path / name, *inputs, *flags, input=text)
        return tmp_path / name

    return build


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    fail_skip_in_ci(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_skip_in_ci((yield).get_result())


def fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
        vars(report).pop("wasxfail", None)
