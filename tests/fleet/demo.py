"""./dev fleet: records a service in two releases, ships it as four hosts, and asks the fleet."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

HOSTS = {"web-1": 1, "web-2": 1, "web-3": 2, "web-4": 2}


def show(mmapctl: Path, title: str, *arguments: str) -> None:
    print(f"\n# {title}\n$ mmapctl {shlex.join(arguments)}", flush=True)
    subprocess.run([mmapctl, *arguments], check=True)


def demonstrate(scratch: Path, stay: bool) -> None:
    from harness import MMAPCTL
    from harness.clickhouse import start_servers
    from harness.fleet import record_service, ship

    [server] = start_servers(scratch)
    at = "--clickhouse", server.url
    try:
        show(MMAPCTL, "Create the schema", "fleet", "init", *at)
        print(f"\n# Record each of {len(HOSTS)} hosts for a second, and ship its log")
        for host, release in HOSTS.items():
            options = *at, "--host", host, "--label", f"release={release}"
            print(f"$ mmapctl ship --once {shlex.join(options)}", flush=True)
            print(ship(record_service(scratch / host, release, 1000), *options).stderr, end="")

        show(MMAPCTL, "Who reports?", "fleet", "hosts", *at)
        show(MMAPCTL, "Which function costs the fleet most?", "fleet", "top", *at, "-n", "5")
        show(MMAPCTL, "What changed with release 2?", "fleet", "top", *at, "-n", "3",
             "--label", "release=2", "--baseline-label", "release=1")
        show(MMAPCTL, "Which hosts ran which build of libc?", "fleet", "objects", *at, "libc.so*")
        if stay:
            print(f"\nThe server stays at {server.url} until Ctrl-C.", flush=True)
            signal.pause()
    finally:
        server.close()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fleet", description=__doc__)
    parser.add_argument("build", help=argparse.SUPPRESS)
    parser.add_argument("--stay", action="store_true", help="keep the server for your own queries")
    options = parser.parse_args()

    # The harness reads this when it is imported.
    os.environ["MMAPD_BUILD"] = options.build
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "live"))
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="mmapd-fleet-") as scratch:
        demonstrate(Path(scratch), options.stay)


if __name__ == "__main__":
    main()
