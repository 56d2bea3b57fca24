"""The first release: its programs, and the requests that they sent to ClickHouse.

To save the requests again: cd tests/live && python3 -m harness.released
"""

import base64
import fcntl
import json
import re
import tempfile
from email.message import Message
from pathlib import Path

from .build import SOURCE
from .chdb import TOOLS
from .clickhouse import Database, start_servers
from .places import run
from .standins import Reply, Request, StandIn, forward

COMMIT = "731f624"
GOLDEN_LOG = SOURCE / "tests/golden/v1"
SAVED = SOURCE / "tests/golden/v1-requests.json"
DATABASE = "released"

# Earlier than any run of the tests, and within the retention.
CREATED = b"VALUES (20454, 1767225600000000000,"


def build_release() -> Path:
    """Returns the build directory. It takes the project's history."""
    tree = TOOLS / f"mmapd-{COMMIT}"
    tree.mkdir(parents=True, exist_ok=True)
    with (tree / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (tree / "build/build.ninja").exists():
            run("git", "-C", SOURCE, "archive", "-o", tree / "source.tar", COMMIT)
            run("tar", "-C", tree, "-xf", tree / "source.tar")
            run("meson", "setup", "--buildtype=plain", tree / "build", tree, timeout=600)
        run("ninja", "-C", tree / "build", "ctl/mmapctl", "daemon/mmapd", "tests/fleet/simulate",
            timeout=900)
    return tree / "build"


def replay(command: str, db: Database) -> list[bytes]:
    """Sends what the release sent for a command, all of which must succeed. Returns the replies."""
    replies = []
    for path, text in json.loads(SAVED.read_text())[command]:
        headers = Message()
        if "query=INSERT" in path:
            headers["Content-Encoding"], body = "gzip", base64.b64decode(text)
        else:
            body = text.replace(DATABASE, db.name).encode()
        reply = forward(Request(path.replace(DATABASE, db.name), headers, body), db.url)
        assert reply and reply[0] == 200, (path, reply)
        replies.append(reply[1])
    return replies


def saved_position() -> bytes:
    """What the release's shipper kept after "ship early"."""
    return base64.b64decode(json.loads(SAVED.read_text())["position"])


def _save(scratch: Path) -> None:
    mmapctl = build_release() / "ctl/mmapctl"
    saved: dict[str, object] = {}
    single, clustered = servers = [start_servers(scratch / name)[0] for name in "ab"]

    def record(name: str, url: str, *arguments: object) -> None:
        def backdate(request: Request) -> Reply:
            if request.body.startswith(b"INSERT"):
                request.body = re.sub(rb"VALUES \(\d+, \d+,", CREATED, request.body)
            return forward(request, url)

        relay = StandIn(backdate)
        run(mmapctl, *arguments, *Database(relay.url, DATABASE).options)
        relay.close()
        saved[name] = [
            (request.path, (base64.b64encode(request.body) if "query=INSERT" in request.path
                            else request.body).decode())
            for request in relay.requests if name != "init" and name != "init cluster"
            or not request.body.startswith(b"SELECT")]

    try:
        init = "fleet", "init", "--retention", "3650d"
        record("init", single.url, *init)
        record("init cluster", clustered.url, *init, "--cluster", "fleet")
        for host in "early", "late":
            record(f"ship {host}", single.url, "ship", "--once", "-D", GOLDEN_LOG,
                   "--host", host, "--state-dir", scratch / host)
    finally:
        for server in servers:
            server.close()
    [position] = (scratch / "early").iterdir()
    saved["position"] = base64.b64encode(position.read_bytes()).decode()
    SAVED.write_text(json.dumps(saved, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        _save(Path(directory))
