"""The life of the Debian packages in /out/debs, on a /usr that an overlay makes writable.

The first release is installed, and today's packages are put over it while it records.
"""

from pathlib import Path

from harness import Log, at, now, run, status_of, wait_until

DEBS = Path("/out/debs")
CONFIG = Path("/etc/mmapd.conf")
LOG = Log(Path("/var/log/mmapd"))
CRASH = "import ctypes, os; print(os.getpid(), flush=True); ctypes.string_at(8)"


def mmapctl(*arguments, **options):
    return run("/usr/bin/mmapctl", *arguments, **options).stdout


def main_pid():
    return int(run("systemctl", "show", "--value", "-p", "MainPID", "mmapd").stdout)


def dpkg(*arguments):
    run("dpkg", *arguments, timeout=600, env={"PATH": "/usr/sbin:/usr/bin"})


def test_install_upgrade_remove_purge():
    assert Path("/etc/guest-command").exists(), "for the guest only: run pytest tests/guest"
    for name in "run/upper", "run/work", "var/lib/dpkg/info", "var/lib/dpkg/updates":
        Path("/", name).mkdir(parents=True)
    run("mount", "-t", "overlay", "-o", "lowerdir=/usr,upperdir=/run/upper,workdir=/run/work",
        "usr", "/usr")
    run("cp", DEBS / "status", "/var/lib/dpkg")
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)  # Stock Debian has none; containers do.

    dpkg("--install", *DEBS.glob("released/*.deb"))
    first = main_pid()
    moment = at(now())
    wait_until(lambda: "[stack]" in mmapctl("maps", 1, "--at", moment, status=None), "the log")
    before = mmapctl("maps", 1, "--at", moment)

    CONFIG.write_text(CONFIG.read_text() + "frequency = 3\nbudget = off\n")
    dpkg("--force-confold", "--install", *DEBS.glob("current/*.deb"))
    second = main_pid()
    assert second not in (0, first)
    assert status_of(second)["Seccomp"] == "2" and "0" not in status_of(second)["Uid"].split()
    assert "at 3 Hz" in run("systemctl", "show", "-p", "StatusText", "mmapd").stdout
    states = run("systemctl", "is-enabled", "mmapd", "mmapd-ship").stdout
    assert states.split() == ["enabled", "disabled"]
    assert mmapctl("maps", 1, "--at", moment) == before

    crashed = run("/usr/bin/python3", "-c", CRASH, status=None).stdout.strip()
    wait_until(lambda: "string_at" in mmapctl("why", crashed, status=None), "the crash's stack")

    dpkg("--remove", "mmapd", "libmmapd-dev", "libmmapd0")
    assert main_pid() == 0 and not Path("/usr/sbin/mmapd").exists() and CONFIG.exists()
    LOG.run("verify")
    assert [gap["cause"] for gap in LOG.gaps()].count("restart") == 1

    dpkg("--purge", "mmapd")
    assert not LOG.directory.exists() and not CONFIG.exists()
