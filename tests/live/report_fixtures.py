"""Fixtures for the tests of the HTML report."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import Log
from harness.browser import Browser


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    """A browser is slow to start, so the tests of one file share it."""
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def show(browser: Browser, tmp_path: Path) -> Callable[..., Path]:
    """Writes a report with these arguments, and opens it with the options of Browser.open()."""
    numbers = itertools.count()

    def write_and_open(log: Log, *arguments: object, **options: Any) -> Path:
        page = tmp_path / f"report-{next(numbers)}.html"
        log.run("report", "-o", page, *arguments)
        browser.open(page, **options)
        return page

    return write_and_open
