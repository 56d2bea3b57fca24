"""A current ClickHouse engine (npm's chdb) behind an imitation of the HTTP interface.

It checks schema, rows and queries, and says nothing about a current server's HTTP exchange.
"""

import base64
import fcntl
import gzip
import json
import os
import re
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from .build import SOURCE
from .places import Place, ask, run
from .standins import Reply, Request, StandIn

PACKAGE = "chdb@3.4.0"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mmapd-unpacked")


def _install() -> Path:
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / "chdb.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (TOOLS / PACKAGE / "done").exists():
            run("npm", "install", "--ignore-scripts", "--prefix", TOOLS / PACKAGE, PACKAGE,
                timeout=900)
            (TOOLS / PACKAGE / "done").touch()
    return TOOLS / PACKAGE / "node_modules/chdb"


class CurrentEngine(StandIn):
    def __init__(self, directory: Path) -> None:
        directory.mkdir()
        self._batch = directory / "batch"
        self._place = Place()
        self._engine = self._place.spawn(
            "node", SOURCE / "tests/fleet/engine.js", _install(), directory / "data")
        self._turn = threading.Lock()
        super().__init__(self._answer)

    def _run(self, *statements: str) -> dict[str, str]:
        return dict(json.loads(ask(self._engine, json.dumps(statements))))

    def _insert(self, query: str, body: bytes) -> str:
        """The library takes rows from a file only, and has to be told their types."""
        match = re.fullmatch(r"INSERT INTO (\w+) \((.*)\) FORMAT RowBinary", query)
        assert match, query
        described = base64.b64decode(self._run(f"DESCRIBE {match[1]}")["rows"]).decode()
        types = dict(line.split("\t")[:2] for line in described.splitlines())
        structure = ", ".join(f"{name} {types[name.strip('`')]}" for name in match[2].split(", "))
        self._batch.write_bytes(gzip.decompress(body))
        return (f"INSERT INTO {match[1]} ({match[2]})"
                f" SELECT * FROM file('{self._batch}', RowBinary, '{structure}')")

    def _answer(self, request: Request) -> Reply:
        parameters = parse_qs(urlsplit(request.path).query)
        with self._turn:
            result = self._run(f"USE `{parameters.get('database', ['default'])[0]}`")
            if "error" not in result:
                result = self._run(self._insert(parameters["query"][0], request.body)
                                   if "query" in parameters else request.body.decode())
        if "error" in result:
            return 500, result["error"].encode()
        return 200, base64.b64decode(result["rows"])

    def close(self) -> None:
        super().close()
        self._place.close()
