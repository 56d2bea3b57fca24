"""The installed mmapd.service, under the guest's systemd."""

import os
import socket
from pathlib import Path

from harness import Log, Row, at, parse_time, run, wait_until

# These tests change sysctls, CPUs and the clock.
assert socket.gethostname() == "guest" and Path("/etc/guest-command").exists(), \
    "for the guest only: run pytest tests/guest"

CONFIG = Path("/usr/local/etc/mmapd.conf")
METRICS = Path("/run/mmapd/mmapd.prom")
LOG = Log(Path("/var/log/mmapd"))

SHIPPED = CONFIG.read_text()
# Emulation alone would exceed the budget.
FOR_TESTS = f"budget = off\nmetrics-file = {METRICS}\n"


def configure(more: str = "") -> None:
    CONFIG.write_text(SHIPPED + FOR_TESTS + more)


def override(settings: str) -> None:
    directory = Path("/run/systemd/system/mmapd.service.d")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "test.conf").write_text(f"[Service]\nRestartSec=0\n{settings}\n")
    run("systemctl", "daemon-reload")


def install() -> None:
    run("systemd-sysusers", "/usr/local/lib/sysusers.d/mmapd.conf")
    configure()
    override("")


def show(name: str) -> str:
    return str(run("systemctl", "show", "--value", "-p", name, "mmapd").stdout).strip()


def journal(*arguments: str) -> str:
    return str(run("journalctl", "-u", "mmapd", "-o", "cat", *arguments).stdout)


def pids() -> tuple[int, int]:
    """The recorder's and the broker's."""
    recorder = int(show("MainPID"))
    return recorder, int(run("pgrep", "--parent", recorder, "--exact", "mmapd-broker").stdout)


def wait_restarted(old_recorder: int) -> None:
    wait_until(lambda: not os.path.exists(f"/proc/{old_recorder}"), "the old recorder to go")
    wait_until(lambda: show("SubState") == "running", "the service to be back")


def gaps_since(moment: int) -> list[Row]:
    """Those in mappings. An emulated CPU stalls so often that samples are throttled."""
    # A gap's event stands at its beginning, which can be a check or two before its cause.
    return [gap for gap in LOG.events("gap", "--since", at(moment - 5 * 10**9))
            if gap["cause"] not in ("throttled", "shed") and parse_time(gap["until"]) >= moment]
