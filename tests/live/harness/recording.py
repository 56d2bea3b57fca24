"""One run of mmapd."""

import contextlib
import os
import select
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .build import MMAPD, check_no_sanitizer_report
from .log import Log
from .oracle import Oracle
from .places import HERE, Place
from .timing import TIMEOUT


class Recording:
    """Starts `WRAPPER… mmapd -D DIRECTORY ARGUMENTS…`, with the options of Place.spawn().

    A COMMAND shares mmapd's streams, so process.stdin and process.stdout lead to it.
    """

    def __init__(self, directory: Path, *arguments: object, place: Place = HERE,
                 wrapper: Sequence[object] = (), env: Mapping[str, str] = {},
                 **options: Any) -> None:
        self.log = Log(directory)
        self._has_command = "--" in arguments
        self.notifications: list[str] = []
        self._private = tempfile.TemporaryDirectory(prefix="mmapd-test-")
        private = Path(self._private.name)
        private.chmod(0o711)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(private / "notify"))
        (private / "notify").chmod(0o666)
        self._stderr = private / "stderr"
        with self._stderr.open("ab") as stderr:
            self.process = place.spawn(
                *wrapper, MMAPD, "-D", directory, *arguments, stderr=stderr,
                env={"NOTIFY_SOCKET": str(private / "notify"), **env}, **options)
        self.pid = self.process.pid
        self._receiving, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_receiving, daemon=True).start()

    @property
    def stderr(self) -> str:
        """What mmapd has said so far."""
        return self._stderr.read_text(errors="replace")

    def helpers(self, name: str) -> list[int]:
        """mmapd's descendants of that name. Any descendant may end while they are listed."""
        def has_name(pid: int) -> bool:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                return Path(f"/proc/{pid}/comm").read_bytes() == f"{name}\n".encode()
            return False

        return list(filter(has_name, Oracle().family(self.pid)))

    @property
    def pids(self) -> list[int]:
        """Of mmapd's own processes, without a COMMAND."""
        return [self.pid, *self.helpers("mmapd-broker")]

    def count(self, file: str, key: str) -> int:
        """A number from /proc/PID/status or the like, summed over mmapd's own processes."""
        return sum(int(line.split()[1]) for pid in self.pids
                   for line in Path(f"/proc/{pid}/{file}").read_text().splitlines()
                   if line.startswith(f"{key}:"))

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Nothing drains the rings meanwhile."""
        pids = self.pids
        Oracle().stop(*pids)
        try:
            yield
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)

    def _receive(self, timeout: float) -> None:
        with self._receiving:
            while not self._closed.is_set() and select.select([self._socket], [], [], timeout)[0]:
                self.notifications += self._socket.recv(65536).decode().splitlines()
                timeout = 0

    def _keep_receiving(self) -> None:
        """As systemd does. A few unread messages fill the socket, and the next must wait."""
        while not self._closed.wait(2):
            self._receive(0)

    def wait_notified(self, line: str, count: int = 1) -> None:
        """Waits until mmapd has sent this line to $NOTIFY_SOCKET so many times in all."""
        deadline = time.monotonic() + TIMEOUT
        while self.notifications.count(line) < count:
            ended = self.process.poll() is not None
            self._receive(0.05)
            assert self.notifications.count(line) >= count or not ended, \
                f"mmapd ended with {self.process.returncode} before {line}:\n{self.stderr}"
            assert time.monotonic() < deadline, f"mmapd did not send {line}:\n{self.stderr}"

    def is_ready(self) -> bool:
        assert self.process.poll() is None, f"mmapd has ended:\n{self.stderr}"
        self._receive(0)
        return "READY=1" in self.notifications

    def wait_ready(self) -> None:
        self.wait_notified("READY=1")

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def wait(self, status: int | None = 0, timeout: float = TIMEOUT) -> Log:
        """Waits for the end. Checks for a sanitizer's report, and the status unless it is None."""
        deadline = time.monotonic() + timeout
        while self.process.poll() is None:
            self._receive(0.01)
            assert time.monotonic() < deadline, f"mmapd did not end:\n{self.stderr}"
        check_no_sanitizer_report(self.stderr)
        assert status in (None, self.process.returncode), \
            f"mmapd ended with {self.process.returncode}, not {status}:\n{self.stderr}"
        return self.log

    def stop(self, status: int | None = 0) -> Log:
        self.signal(signal.SIGTERM)
        return self.wait(status)

    def finish(self) -> Log:
        """For a workload that ends with its input: closes that of a COMMAND, else stops mmapd."""
        assert self.process.stdin
        if not self._has_command:
            return self.stop()
        self.process.stdin.close()
        return self.wait()

    def kill(self) -> Log:
        self.signal(signal.SIGKILL)
        return self.wait(-signal.SIGKILL)

    def close(self) -> None:
        self._closed.set()
        with self._receiving:
            self._socket.close()
        self._private.cleanup()
