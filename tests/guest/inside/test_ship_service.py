"""mmapd-ship.service as it is shipped, beside mmapd.service."""

import pwd
from pathlib import Path

import unit
from harness import run, wait_until, workload
from harness.standins import Pyroscope


def show(name):
    return run("systemctl", "show", "--value", "-p", name, "mmapd-ship").stdout.strip()


def test_it_ships_as_a_user_who_cannot_write_the_log():
    run("ip", "link", "set", "lo", "up")
    unit.install()
    run("systemctl", "start", "mmapd")
    run(workload("service"), 1, 1000)
    unit.LOG.wait_past()

    server = Pyroscope()
    secret = Path("/etc/mmapd-ship.credentials")
    run("install", "-m", 640, "-g", "mmapd-ship", "/dev/stdin", secret, input="user:secret\n")
    Path("/usr/local/etc/mmapd-ship.env").write_text(
        f"SHIP_OPTIONS=--pyroscope {server.url} --credentials {secret} --interval 5s\n")
    run("systemctl", "start", "mmapd-ship")
    wait_until(lambda: any(b"render_page" in profile.pprof for profile in server.profiles),
               "a profile with names")

    assert Path("/proc", show("MainPID")).stat().st_uid == pwd.getpwnam("mmapd-ship").pw_uid
    assert list(Path("/var/lib/mmapd-ship").glob("*.position"))
    run("runuser", "-u", "mmapd-ship", "-G", "mmapd", "-g", "mmapd-ship", "--",
        "test", "-w", unit.LOG.directory, status=1)

    server.handle = lambda _: (401, b"")
    wait_until(lambda: show("ActiveState") == "failed", "the unit to give up")
    assert show("NRestarts") == "0"
