"""Shipping, simulated hosts, and the sums that host and fleet have to agree on."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .build import BUILD, workload
from .log import Log, Row
from .places import Result, run
from .recording import Recording


def record_service(directory: Path, release: int = 1, milliseconds: int = 100) -> Log:
    recording = Recording(directory, "-F", 1999, "--", workload("service"), release, milliseconds)
    try:
        return recording.wait()
    finally:
        recording.close()


def simulate(source: Log, directory: Path, **settings: int) -> Log:
    """The log of host-SEED, with the stacks of `source`. simulate.c lists the settings."""
    run(BUILD / "tests/fleet/simulate", source.directory, directory,
        *(f"{name}={value}" for name, value in settings.items()), timeout=3600)
    (directory / "store").symlink_to(source.directory / "store")
    return Log(directory)


def ship(log: Log, *arguments: object, **options: Any) -> Result:
    return log.run("ship", "--once", *arguments, **options)


def count_samples(log: Log) -> int:
    return sum(row["self"] for row in log.json("top"))


def sums(rows: Iterable[Row]) -> Counter[tuple[str, str, str]]:
    """Of rows from top --json."""
    total: Counter[tuple[str, str, str]] = Counter()
    for row in rows:
        for key in "self", "total":
            total[row["function"], row["object"], key] += row[key]
    return +total


def local_sums(*logs: Log, filters: Iterable[object] = ()) -> Counter[tuple[str, str, str]]:
    total = sums(row for log in logs for row in log.json("top", *filters))
    assert total, "the logs have no samples"
    return total
