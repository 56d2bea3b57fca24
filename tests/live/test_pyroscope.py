"""Shipping to Pyroscope, against a stand-in that has its limits, and pprof itself."""

import os
import re
import shutil

import pytest

from harness import run, wait_until, workload
from harness.fleet import count_samples, ship, simulate
from harness.standins import Pyroscope


@pytest.fixture
def pyroscope():
    server = Pyroscope()
    yield server
    server.close()


def received(pyroscope):
    return sum(profile.samples for profile in pyroscope.profiles)


def test_pprof_reads_what_is_pushed(pyroscope, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=150, rate=10)
    (tmp_path / "token").write_text("Bearer s3cret\r\n")
    options = ("--pyroscope", pyroscope.url + "/", "--tenant", "team-a", "--label", "release=2",
               "--credentials", tmp_path / "token")
    ship(log, *options)
    assert "sent 0 samples" in ship(log, *options).stderr

    assert received(pyroscope) == 1500
    assert {request.headers["Authorization"] for request in pyroscope.requests} == {"Bearer s3cret"}
    assert {profile.tenant for profile in pyroscope.profiles} == {"team-a"}
    assert {"__name__": "process_cpu", "service_name": "service", "unit": "service.service",
            "host": "host-1", "release": "2"} in [profile.labels for profile in pyroscope.profiles]

    files = [tmp_path / f"{number}.pb" for number in range(len(pyroscope.profiles))]
    for file, profile in zip(files, pyroscope.profiles):
        file.write_bytes(profile.pprof)
    shown = run("go", "tool", "pprof", "-symbolize=none", "-sample_index=0", "-top", *files).stdout
    [local] = [row for row in log.json("top") if row["function"] == "render_page"]
    assert "of 1500 total" in shown
    assert re.search(rf"^ *{local['self']} .* render_page$", shown, re.MULTILINE)


def test_a_growing_log_with_odd_names_is_sent_once(pyroscope, record, tmp_path):
    program = shutil.copy(workload("service"), os.fsencode(tmp_path) + b"/\xff\"odd")
    recording = record("-F", 999, "--", "sh", "-c", '"$0" 1 50; read _; "$0" 1 50', program)
    options = "--pyroscope", pyroscope.url, "--label", b"note=\xfe", "--label", "host=mine"
    wait_until(lambda: ship(recording.log, *options) and received(pyroscope), "the first samples")
    recording.process.stdin.close()
    ship(recording.wait(), *options)
    assert received(pyroscope) == count_samples(recording.log)
    assert {("\ufffd\"odd", "\ufffd", "mine")} <= {
        (profile.labels["service_name"], profile.labels["note"], profile.labels["host"])
        for profile in pyroscope.profiles}


def test_a_large_profile_is_split(pyroscope, record, compile_c):
    """Twelve chains of fifty functions with names of 4 KB weigh more than one profile may."""
    def name(number):
        return f"f{number}_{'x' * 4000}"

    spin = ("for (clock_t end = clock() + 5000; clock() < end;)"
            " for (volatile int i = 0; i < 9999; i++)")
    program = compile_c(
        "#include <time.h>\n"
        + "".join(f"void {name(n)}(void) {{ {name(n - 1) + '()' if n % 50 else spin}; }}\n"
                  for n in range(600))
        + f"int main(void) {{ {'(); '.join(map(name, range(49, 600, 50)))}(); }}")
    log = record("-F", 1999, "--", program).wait()
    ship(log, "--pyroscope", pyroscope.url)
    assert sum(len(profile.pprof) for profile in pyroscope.profiles) > 2_000_000
    assert received(pyroscope) == count_samples(log)


def test_what_is_older_than_an_hour_is_skipped_and_counted(pyroscope, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=4000, rate=1)
    said = ship(log, "--pyroscope", pyroscope.url).stderr
    skipped = int(re.search(r"skipped (\d+) samples", said)[1])
    assert 400 <= skipped <= 600 and skipped + received(pyroscope) == 4000


@pytest.mark.parametrize("status", [408, 429, 503])
def test_a_busy_server_is_tried_again(pyroscope, real_log, status):
    pyroscope.handle = lambda request: \
        pyroscope.push(request) if len(pyroscope.requests) > 1 else (status, b"later")
    assert "trying again" in ship(real_log, "--pyroscope", pyroscope.url).stderr
    assert received(pyroscope) == count_samples(real_log)


def test_a_profile_outlasts_the_shippers_patience(pyroscope, real_log):
    pyroscope.handle = lambda _: (503, b"later")
    said = real_log.run("ship", "--pyroscope", pyroscope.url, "--retries", 1, status=1).stderr
    assert "later" in said and "will not be sent again" not in said
    pyroscope.handle = pyroscope.push
    ship(real_log, "--pyroscope", pyroscope.url)
    assert received(pyroscope) == count_samples(real_log) > 0


def test_failures_are_final_or_bounded(pyroscope, real_log):
    options = "--pyroscope", pyroscope.url
    for status, complaint in (401, "wants credentials"), (404, "not as Pyroscope"):
        pyroscope.handle = lambda _: (status, b"no")
        assert complaint in real_log.run("ship", *options, status=1).stderr
    pyroscope.handle = lambda _: (500, b"broken")
    assert "broken" in ship(real_log, *options, "--retries", 1, status=1).stderr
    assert len(pyroscope.requests) == 4

    pyroscope.handle = lambda _: (400, b"label value too long")
    said = ship(real_log, *options, status=1).stderr
    assert "label value too long" in said and f"did not take {count_samples(real_log)} " in said
    assert "sent 0 samples" in ship(real_log, *options).stderr
