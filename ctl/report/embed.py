#!/usr/bin/env python3
"""Usage: embed.py OUTPUT.h PAGE.html FILE...

Puts the style sheets and scripts into the page, and writes it as two C strings, between which
the data goes. The scripts are modules, given in the order of their imports; they become one.
"""
import base64
import hashlib
import re
import sys
from pathlib import Path

IMPORT = re.compile(r'^import \{[^}]*\} from "[^"]*";\n', re.MULTILINE)


def joined(paths: list[Path], suffix: str) -> str:
    return "\n".join(path.read_text("utf-8") for path in paths if path.suffix == suffix)


def digest(text: str) -> str:
    """What the page's Content-Security-Policy allows, so that nothing else can run in it."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def c_string(name: str, text: str) -> str:
    def literal(line: bytes) -> str:
        return "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
                       for byte in line)

    lines = (f'\t"{literal(line)}"' for line in text.encode().splitlines(keepends=True))
    return f"static const char {name}[] =\n" + "\n".join(lines) + ";\n"


def main() -> None:
    output, template, *sources = map(Path, sys.argv[1:])
    style, script = joined(sources, ".css"), IMPORT.sub("", joined(sources, ".js"))
    parts = {"STYLE_DIGEST": digest(style), "SCRIPT_DIGEST": digest(script),
             "STYLE": style, "SCRIPT": script, "DATA": "\0"}
    page = re.sub(r"@([A-Z_]+)@", lambda match: parts[match[1]], template.read_text("utf-8"))
    head, tail = page.split("\0")
    output.write_text(c_string("page_head", head) + c_string("page_tail", tail))


if __name__ == "__main__":
    main()
