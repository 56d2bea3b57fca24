"""A file system that has stopped answering."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import pytest


@contextmanager
def stalled(path: str) -> Iterator[None]:
    """Makes every further open of this one file or directory wait, as a hung file server would."""
    class_content, cloexec, mark_add, open_perm, on_directory = 4, 1, 1, 0x10000, 0x40000000
    libc = ctypes.CDLL(None)
    fd = libc.fanotify_init(class_content | cloexec, os.O_RDONLY)
    if fd < 0:
        pytest.skip("needs fanotify's permission events")
    try:
        assert libc.fanotify_mark(fd, mark_add, ctypes.c_uint64(open_perm | on_directory), -1,
                                  path.encode()) == 0
        yield
    finally:
        os.close(fd)
