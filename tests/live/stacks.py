"""Folded stacks, for tests that look at their shape."""

import re
from collections import Counter

from harness import Log
from harness.clickhouse import Database

CALLTREE_FLAGS = ("-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread")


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
