"""Fixtures for the live tests, which run as root against the build in $MMAPD_BUILD (./build).

    def test_a_mapping_is_recorded(record):
        log = record("-F", 0, "--", "true").wait()
        assert any(event["path"] == "/usr/bin/true" for event in log.events("map"))
"""

import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import Cgroup, Nobody, PidNamespace, Place, Recording, run  # noqa: E402
from harness.build import check_no_sanitizer_report  # noqa: E402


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
def cgroup():
    yield from closing(Cgroup())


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
