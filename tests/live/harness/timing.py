"""Moments, as nanoseconds since the epoch, and waiting for conditions."""

import os
import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

# Only a failing test waits this long. An emulated guest needs more.
TIMEOUT = float(os.environ.get("MMAPD_TEST_TIMEOUT", 60))

T = TypeVar("T")


def now() -> int:
    return time.time_ns()


def at(moment: int) -> str:
    """As --at, --since and --until take it."""
    return f"@{moment // 10**9}.{moment % 10**9:09}"


def parse_time(text: str) -> int:
    """From a time in mmapctl's JSON."""
    seconds, fraction = text.removesuffix("Z").split(".")
    return int(datetime.fromisoformat(seconds + "+00:00").timestamp()) * 10**9 + int(fraction)


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout:g} s for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.15)
    return value
