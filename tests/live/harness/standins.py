"""Servers on loopback that stand in for Pyroscope, and for what lies between host and server."""

import re
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .clickhouse import DIRECT
from .timing import TIMEOUT


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes


# A status, a body and perhaps headers. None hangs up.
Reply = tuple[int, bytes] | tuple[int, bytes, dict[str, str]] | None
Handler = Callable[[Request], Reply]


class StandIn:
    """Answers each POST with `handle`, which a test may replace at any time."""

    def __init__(self, handle: Handler, tls: ssl.SSLContext | None = None) -> None:
        self.handle = handle
        self.requests: list[Request] = []
        stand_in = self

        class Connection(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                size = int(self.headers["Content-Length"])
                request = Request(self.path, self.headers, self.rfile.read(size))
                if len(request.body) < size:
                    return
                stand_in.requests.append(request)
                if reply := stand_in.handle(request):
                    self.send_response(reply[0])
                    self.send_header("Content-Length", str(len(reply[1])))
                    headers: dict[str, str] = dict(*reply[2:])
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(reply[1])

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Connection)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def forward(request: Request, url: str) -> Reply:
    headers = {name: value for name, value in request.headers.items()
               if name in ("Content-Encoding", "Authorization")}
    try:
        with DIRECT.open(urllib.request.Request(url + request.path, request.body, headers),
                         timeout=TIMEOUT) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(message: bytes) -> dict[int, list[Any]]:
    """The values of a protocol buffer, by field number: integers and bytes."""
    found: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        value, at = _varint(message, at)
        assert key & 7 in (0, 2), "unexpected wire type"
        if key & 7 == 2:
            assert at + value <= len(message), "cut short"
            found[key >> 3].append(message[at:at + value])
            at += value
        else:
            found[key >> 3].append(value)
    return found


@dataclass
class Pushed:
    tenant: str | None
    labels: dict[str, str]
    pprof: bytes
    stacks: int
    samples: int


class Pyroscope(StandIn):
    """Refuses what Pyroscope refuses under its default limits. It is not Pyroscope."""

    def __init__(self) -> None:
        super().__init__(self.push)
        self.profiles: list[Pushed] = []

    def push(self, request: Request) -> Reply:
        if request.path != "/push.v1.PusherService/Push":
            return 404, b"404 page not found\n"
        if request.headers["Content-Type"] != "application/proto":
            return 415, b""
        try:
            self.profiles.append(self._check(request))
        except (AssertionError, IndexError, ValueError) as error:
            return 400, f'{{"code":"invalid_argument","message":"{error!r}"}}'.encode()
        return 200, b""

    @staticmethod
    def _check(request: Request) -> Pushed:
        [series] = map(fields, fields(request.body)[1])
        pairs = [(label[1][0].decode(), label[2][0].decode()) for label in map(fields, series[1])]
        labels = dict(pairs)
        assert len(labels) == len(pairs) <= 30, "too many labels, or one twice"
        assert all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in labels), "label name"
        assert all(len(value.encode()) <= 2048 for value in labels.values()), "label too long"
        assert labels.get("__name__") == "process_cpu" and labels.get("service_name"), "labels"

        [sample] = map(fields, series[2])
        [pprof] = sample[1]
        profile = fields(pprof)
        assert len(pprof) <= 2_000_000, "profile too large"
        assert len(profile[2]) <= 16_000, "too many samples"
        assert profile[9][0] > time.time_ns() - 3600 * 10**9, "profile too old"
        for text in profile[6]:
            text.decode()
        for table in 3, 4, 5:  # Mappings, locations, functions.
            ids = [fields(item)[1][0] for item in profile[table]]
            assert ids == list(range(1, len(ids) + 1)), "ids out of sequence"
        counts = [_varint(fields(stack)[2][0], 0)[0] for stack in profile[2]]
        return Pushed(request.headers["X-Scope-OrgID"], labels, pprof, len(counts), sum(counts))
