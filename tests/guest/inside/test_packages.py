"""The life of the Debian packages in /out/debs, on a /usr that an overlay makes writable."""

from pathlib import Path

from harness import Log, run, status_of

DEBS = Path("/out/debs")
CONFIG = Path("/etc/mmapd.conf")
LOG = Log(Path("/var/log/mmapd"))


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

    dpkg("--install", *DEBS.glob("first/*.deb"))
    first = main_pid()
    assert status_of(first)["Seccomp"] == "2" and "0" not in status_of(first)["Uid"].split()
    assert "[stack]" in run("/usr/bin/mmapctl", "maps", 1).stdout
    states = run("systemctl", "is-enabled", "mmapd", "mmapd-ship").stdout
    assert states.split() == ["enabled", "disabled"]

    CONFIG.write_text(CONFIG.read_text() + "frequency = 3\nbudget = off\n")
    dpkg("--install", DEBS / "upgrade.deb")
    assert main_pid() not in (0, first)
    assert "at 3 Hz" in run("systemctl", "show", "-p", "StatusText", "mmapd").stdout

    dpkg("--remove", "mmapd", "libmmapd-dev", "libmmapd0")
    assert main_pid() == 0 and not Path("/usr/sbin/mmapd").exists() and CONFIG.exists()
    LOG.run("verify")
    assert [gap["cause"] for gap in LOG.gaps()].count("restart") == 1

    dpkg("--purge", "mmapd")
    assert not LOG.directory.exists() and not CONFIG.exists()
