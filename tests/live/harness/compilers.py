"""Builds the programs that are not in C."""

from collections.abc import Iterator
from pathlib import Path

from .places import run


def build_go(directory: Path, source: str, *flags: str) -> Path:
    (directory / "main.go").write_text(source)
    run("go", "build", *flags, "-o", "program", "main.go", cwd=directory, timeout=300,
        env={"GOCACHE": str(directory / "cache"), "GOFLAGS": "", "GOPROXY": "off"})
    return directory / "program"


def write_java_sources(directory: Path, count: int) -> Iterator[Path]:
    """Work for javac: lambdas and generics, whose types take it long to infer."""
    for n in range(count):
        methods = "".join(f"""
            Map<String, List<Integer>> group{m}(List<? extends CharSequence> words) {{
                return words.stream().filter(word -> word.length() > {m}).map(Object::toString)
                    .collect(Collectors.groupingBy(word -> word + {n},
                        Collectors.mapping(String::length, Collectors.toList())));
            }}""" for m in range(20))
        path = directory / f"Part{n}.java"
        path.write_text("import java.util.*; import java.util.stream.*;"
                        f"class Part{n} {{{methods}}}")
        yield path
