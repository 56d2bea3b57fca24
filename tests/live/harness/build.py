"""Where the programs under test are, and how a sanitizer's report shows."""

import json
import os
import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent.parent.parent
BUILD = Path(os.environ.get("MMAPD_BUILD", SOURCE / "build")).resolve()
MMAPD = BUILD / "daemon/mmapd"
MMAPCTL = BUILD / "ctl/mmapctl"


def _is_sanitized() -> bool:
    options = BUILD / "meson-info/intro-buildoptions.json"
    return options.exists() and any(
        option["name"] == "b_sanitize" and option["value"] not in ("none", [])
        for option in json.loads(options.read_text()))


# A sanitizer multiplies memory use, so tests of that ask here first.
SANITIZED = _is_sanitized()

_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")


def check_no_sanitizer_report(stderr: str) -> None:
    assert not _REPORT.search(stderr), stderr


def workload(name: str) -> Path:
    """The program built from tests/workloads/NAME.c, or the script called NAME there."""
    for root in BUILD, SOURCE:
        path = root / "tests/workloads" / name
        if path.exists():
            return path
    raise FileNotFoundError(f"no workload {name}: list it in tests/workloads/meson.build and build")
