"""Drives the built programs as a user would. conftest.py wraps this in fixtures."""

from .build import BUILD, MMAPCTL, MMAPD, SANITIZED, SOURCE, workload
from .compilers import build_go
from .log import Log, Row
from .oracle import Oracle, parse_maps
from .places import (
    HERE, Cgroup, MemoryCgroup, Nobody, PidNamespace, Place, ask, inner_pid, run, status_of)
from .recording import Recording
from .timing import TIMEOUT, at, now, parse_time, wait_until

__all__ = [
    "BUILD", "Cgroup", "HERE", "Log", "MMAPCTL", "MMAPD", "MemoryCgroup", "Nobody", "Oracle",
    "PidNamespace", "Place", "Recording", "Row", "SANITIZED", "SOURCE", "TIMEOUT", "ask", "at",
    "build_go", "inner_pid", "now", "parse_maps", "parse_time", "run", "status_of", "wait_until",
    "workload",
]
