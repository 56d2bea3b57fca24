"""A log directory, as mmapctl shows it."""

import json
from pathlib import Path
from typing import Any

from .build import MMAPCTL
from .places import Result, run
from .timing import now, parse_time, wait_until

Row = dict[str, Any]


class Log:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def run(self, *arguments: object, **options: Any) -> Result:
        """Runs mmapctl, with the options of Place.run()."""
        return run(MMAPCTL, "-D", self.directory, *arguments, **options)

    def json(self, *arguments: object, **options: Any) -> list[Row]:
        output = self.run(*arguments, "--json", text=False, **options).stdout
        return [json.loads(line.decode()) for line in output.splitlines()]

    def segments(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.directory.glob("*.mmapd"))

    def status(self) -> Row:
        return self.json("status")[0]

    def events(self, kind: str, *arguments: object) -> list[Row]:
        return self.json("events", "--type", kind, *arguments)

    def gaps(self) -> list[Row]:
        return self.events("gap")

    def wait_past(self, moment: int | None = None) -> None:
        """Waits until the log is complete up to the moment, by default the present one."""
        goal = moment or now()
        wait_until(lambda: parse_time(self.status()["until"]) >= goal, "the log to catch up")
