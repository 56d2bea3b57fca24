"""Debian's ClickHouse server, on loopback, with a configuration of its own."""

import functools
import json
import socket
import subprocess
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from .build import MMAPCTL, SOURCE
from .log import Row
from .places import Place, Process, Result, run
from .timing import TIMEOUT, wait_until

USER, PASSWORD = "shipper", "it's:a secret"

_CONFIGURATION = """<yandex>
  <logger><level>warning</level><console>1</console></logger>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{http_port}</http_port><tcp_port>{tcp_port}</tcp_port>
  <keep_alive_timeout>1</keep_alive_timeout>
  <path>{directory}/data/</path><mark_cache_size>5368709120</mark_cache_size>
  <background_pool_size>2</background_pool_size>
  <profiles><default/><reader><readonly>1</readonly></reader></profiles>
  <quotas><default/></quotas>
  <users>
    <default><password/>{access}<profile>default</profile></default>
    <reader><password/>{access}<profile>reader</profile></reader>
    <{user}><password>{password}</password>{access}<profile>default</profile></{user}>
  </users>
  <remote_servers><fleet>{shards}</fleet></remote_servers>
</yandex>
"""
_ACCESS = "<networks><ip>127.0.0.1</ip></networks><quota>default</quota>"
_SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"

# A proxy in the environment is not for loopback.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@functools.cache
def server_command() -> list[object]:
    """Installing the package would start a server without a password, now and at every boot."""
    server, common = (Path(run(SOURCE / "tools/unpack", package, timeout=600).stdout.strip())
                      for package in ("clickhouse-server", "clickhouse-common"))
    libraries = {str(file.parent) for root in (server, common) for file in root.rglob("*.so*")}
    return ["env", "LD_LIBRARY_PATH=" + ":".join(libraries), server / "usr/sbin/clickhouse-server"]


def reserve_port() -> socket.socket:
    """While this is open, nobody is given its port; but a server that asks for it may listen."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Database:
    """A server as mmapctl sees it, and a database in it."""

    def __init__(self, url: str, name: str = "mmapd") -> None:
        self.url, self.name = url, name
        self.options = ("--clickhouse", url, "--database", name)

    def sql(self, statement: str) -> str:
        request = f"{self.url}/?database={self.name}"
        try:
            with DIRECT.open(request, statement.encode(), 10 * TIMEOUT) as reply:
                return str(reply.read().decode(errors="surrogateescape"))
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{statement}\n{error.read().decode()}") from None

    def number(self, query: str) -> int:
        return int(self.sql(query))

    def fleet(self, command: str, *arguments: object, status: int | None = 0,
              text: bool = True) -> Result:
        return run(MMAPCTL, "fleet", command, *self.options, *arguments, status=status, text=text)

    def json(self, command: str, *arguments: object) -> list[Row]:
        output = self.fleet(command, "--json", *arguments, text=False).stdout
        return [json.loads(line.decode()) for line in output.splitlines()]


class Server:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._ports = reserve_port(), reserve_port()
        self.http_port, self.tcp_port = (port.getsockname()[1] for port in self._ports)
        self.url = f"http://127.0.0.1:{self.http_port}"
        self._place = Place()
        self.process: Process | None = None

    def configure(self, cluster: Sequence["Server"]) -> None:
        """The servers become the shards of the cluster `fleet`."""
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / "config.xml").write_text(_CONFIGURATION.format(
            http_port=self.http_port, tcp_port=self.tcp_port, directory=self.directory,
            user=USER, password=PASSWORD, access=_ACCESS,
            shards="".join(_SHARD.format(server.tcp_port) for server in cluster)))

    def _answers(self) -> bool:
        assert self.process and self.process.poll() is None, (self.directory / "log").read_text()
        try:
            DIRECT.open(f"{self.url}/ping", timeout=TIMEOUT).close()
        except OSError:
            return False
        return True

    def start(self) -> None:
        with (self.directory / "log").open("a") as log:
            self.process = self._place.spawn(
                *server_command(), f"--config-file={self.directory}/config.xml",
                stdout=log, stderr=subprocess.STDOUT, cwd=self.directory)
        wait_until(self._answers, "ClickHouse to start")

    def kill(self) -> None:
        self._place.close()

    def close(self) -> None:
        self.kill()
        for port in self._ports:
            port.close()


def start_servers(directory: Path, count: int = 1) -> list[Server]:
    servers = [Server(directory / f"clickhouse-{number}") for number in range(count)]
    for server in servers:
        server.configure(servers)
        server.start()
    return servers
