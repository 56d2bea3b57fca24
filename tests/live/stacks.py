"""Folded stacks, for tests that look at their shape."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from harness import Log, run
from harness.clickhouse import Database

CALLTREE_FLAGS = ("-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread")


class Frame(NamedTuple):
    object: str
    function: str
    file: str
    line: int


class Stacks(Counter[str]):
    """Sample counts by `comm;root;…;leaf`."""

    @classmethod
    def parse(cls, folded: str) -> "Stacks":
        lines = (line.rpartition(" ") for line in folded.split("\n")[:-1])
        return cls({stack: int(count) for stack, _, count in lines})

    @classmethod
    def of(cls, log: Log, *filters: object) -> "Stacks":
        return cls.parse(log.run("export", "--format", "folded", *filters).stdout)

    @classmethod
    def of_fleet(cls, db: Database, *filters: object) -> "Stacks":
        return cls.parse(db.fleet("export", "--format", "folded", *filters).stdout)

    def having(self, pattern: str) -> "Stacks":
        return Stacks({stack: n for stack, n in self.items() if re.search(pattern, stack)})

    def share(self, pattern: str) -> float:
        return self.having(pattern).total() / self.total()

    def check(self, among: str, expected: str, at_least: int = 20) -> None:
        """Enough samples match the first pattern, and each of them the second."""
        chosen = self.having(among)
        assert chosen.total() >= at_least, f"too few samples match {among}: {self}"
        assert chosen.having(expected) == chosen, chosen - chosen.having(expected)


def answered(log: Log, *filters: object) -> Stacks:
    """On an overloaded machine, mmapd does not wait for a reader each time. It says so."""
    stacks = Stacks.of(log, *filters)
    if any(event["state"] == "stalled" for event in log.events("runtime")):
        unread = r"\[anon\]|;Builtins_JSEntryTrampoline;Builtins_InterpreterEntryTrampoline"
        return Stacks(stacks - stacks.having(unread))
    return stacks


def read_with_pprof(log: Log, path: Path, *options: object) -> list[tuple[int, int, list[Frame]]]:
    """Each stack's count, weight and frames, leaf first, as pprof reads an export to the path."""
    log.run("export", "--format", "pprof", "-o", path, *options)
    raw = run("go", "tool", "pprof", "-symbolize=none", "-raw", path,
              env={"HOME": str(path.parent)}).stdout
    samples, _, rest = raw.partition("\nLocations\n")
    locations, _, mappings = rest.partition("\nMappings\n")
    objects = dict(re.findall(r"^(\d+): \S+ (\S+)", mappings, re.M))
    frames = {
        number: Frame(objects.get(mapping, ""), name, file, int(line))
        for number, mapping, name, file, line in re.findall(
            r"^ *(\d+): 0x0 (?:M=(\d+) )?(.*?) (<[^>]*>|\S*):(\d+) s=0", locations, re.M)}
    return [(int(count), int(weight), [frames[number] for number in numbers.split()])
            for count, weight, numbers in re.findall(r"^ *(\d+) +(\d+): ([\d ]+)$", samples, re.M)]


def stacks_with_lines(log: Log, path: Path, *options: object) -> list[tuple[int, list[Frame]]]:
    return [(weight, frames) for _, weight, frames in read_with_pprof(log, path, *options)]
