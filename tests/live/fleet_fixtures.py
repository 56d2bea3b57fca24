"""Fixtures for the fleet's tests. They share one server, and each has a database of its own."""

import itertools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import Log
from harness.chdb import CurrentEngine
from harness.clickhouse import Database, Server, start_servers
from harness.fleet import record_service
from harness.standins import StandIn, forward

_numbers = itertools.count()


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    [server] = start_servers(tmp_path_factory.mktemp("server"))
    yield server
    server.close()


@pytest.fixture
def empty_db(clickhouse: Server) -> Database:
    return Database(clickhouse.url, f"test_{next(_numbers)}")


@pytest.fixture
def db(empty_db: Database) -> Database:
    empty_db.fleet("init")
    return empty_db


@pytest.fixture(params=["one node", pytest.param("current engine", marks=pytest.mark.slow)])
def any_empty_db(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Database]:
    """On Debian's server, and on a current engine."""
    if request.param == "one node":
        yield request.getfixturevalue("empty_db")
        return
    engine = CurrentEngine(tmp_path / "engine")
    yield Database(engine.url)
    engine.close()


@pytest.fixture
def any_db(any_empty_db: Database) -> Database:
    any_empty_db.fleet("init")
    return any_empty_db


@pytest.fixture
def start_clickhouse(tmp_path: Path) -> Iterator[Callable[[int], list[Server]]]:
    """For a test that needs servers of its own."""
    servers: list[Server] = []

    def start(count: int) -> list[Server]:
        servers.extend(start_servers(tmp_path, count))
        return servers

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def relay(clickhouse: Server) -> Iterator[StandIn]:
    """Passes requests on to the server, until a test makes it do otherwise."""
    stand_in = StandIn(lambda request: forward(request, clickhouse.url))
    yield stand_in
    stand_in.close()


@pytest.fixture(scope="session")
def specimen(tmp_path_factory: pytest.TempPathFactory) -> Log:
    """A real recording, which no test may change."""
    return record_service(tmp_path_factory.mktemp("specimen") / "log")


@pytest.fixture
def real_log(specimen: Log, tmp_path: Path) -> Log:
    return Log(shutil.copytree(specimen.directory, tmp_path / "real"))
