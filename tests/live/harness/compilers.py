"""Builds the programs that are not in C."""

from pathlib import Path

from .places import run


def build_go(directory: Path, source: str, *flags: str) -> Path:
    (directory / "main.go").write_text(source)
    run("go", "build", *flags, "-o", "program", "main.go", cwd=directory, timeout=300,
        env={"GOCACHE": str(directory / "cache"), "GOFLAGS": "", "GOPROXY": "off"})
    return directory / "program"
