"""Checks that the source's layers are true.

A folder includes only the folders before it, and no module includes itself by way of others. A
module is a source file together with its header. No two places define one struct, union or enum
tag, so that a name means one thing.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# Each program's folders, lowest first. All of them may use lib, and files at the top may use all.
LAYERS = {
    "lib": "base event model log symbols time replay profile answers public".split(),
    "daemon": "util sandbox bpf broker drain decode order attach snapshot files unwind runtimes "
              "heap track recorder service".split(),
    "ctl": "cli output export report fleet commands".split(),
}
# These repeat the kernel's own names, which is how BPF finds its fields.
FOREIGN_TAGS = Path("daemon/bpf/kernel.h")


def sources(root: str) -> list[Path]:
    return sorted(Path(root).rglob("*.[ch]"))


def includes(path: Path) -> Iterator[Path]:
    """Those in the tree. The rest are generated."""
    for name in re.findall(r'^#include "(.*)"', path.read_text(), re.M):
        places = (place / name for place in (path.parent, Path(path.parts[0]), Path("lib")))
        if found := next(filter(Path.is_file, places), None):
            yield found.resolve().relative_to(Path.cwd())


def rank(path: Path) -> tuple[bool, int]:
    root, *below = path.parts
    layers = LAYERS[root]
    return root != "lib", layers.index(below[0]) if len(below) > 1 else len(layers)


def check_order() -> Iterator[str]:
    graph: dict[Path, set[Path]] = defaultdict(set)
    paths = [path for root in LAYERS for path in sources(root)]
    strays = {path.parent for path in paths
              if len(path.parts) > 2 and path.parts[1] not in LAYERS[path.parts[0]]}
    if strays:
        yield from (f"{folder}: give it a place in LAYERS, in {__file__}" for folder in strays)
        return
    for path in paths:
        for included in includes(path):
            if rank(included) > rank(path):
                yield f"{path}: includes {included}, of a later layer"
            elif included.with_suffix("") != path.with_suffix(""):
                graph[path.with_suffix("")].add(included.with_suffix(""))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a cycle: " + " includes ".join(map(str, reversed(error.args[1])))


def check_tags() -> Iterator[str]:
    places: dict[str, list[Path]] = defaultdict(list)
    for path in (path for root in (*LAYERS, "include") for path in sources(root)):
        if path != FOREIGN_TAGS:
            for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", path.read_text()):
                places[tag].append(path)
    for tag, paths in sorted(places.items()):
        if len(paths) > 1:
            yield f"{tag} is defined in {' and '.join(map(str, paths))}"


def main() -> int:
    faults = [*check_order(), *check_tags()]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
