"""Drives the built programs as a user would. conftest.py wraps this in fixtures."""

from .build import BUILD, MMAPCTL, MMAPD, SANITIZED, SOURCE, workload
from .log import Log, Row
from .places import HERE, Cgroup, Nobody, PidNamespace, Place, inner_pid, run
from .recording import Recording
from .timing import TIMEOUT, at, now, parse_time, wait_until

__all__ = [
    "BUILD", "Cgroup", "HERE", "Log", "MMAPCTL", "MMAPD", "Nobody", "PidNamespace", "Place",
    "Recording", "Row", "SANITIZED", "SOURCE", "TIMEOUT", "at", "inner_pid", "now", "parse_time",
    "run", "wait_until", "workload",
]
