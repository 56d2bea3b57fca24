"""Maps memory from many places in real code, and prints the stack that Python itself saw at each.

The sizes differ, so they tell the places apart.
"""

import argparse
import ast
import asyncio
import ctypes
import difflib
import inspect
import itertools
import json
import mmap
import os
import sys
import threading
from collections.abc import Iterator

PR_SET_THP_DISABLE = 41

kept = []
pages = iter(range(256, 1 << 20))
calls = itertools.count()


def frames_of_thread() -> Iterator[tuple[str, str, int]]:
    frame = sys._current_frames()[threading.get_ident()].f_back
    while frame:
        code = frame.f_code
        yield getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno
        frame = frame.f_back


def testify() -> None:
    size = next(pages) * mmap.PAGESIZE
    memory, frames = mmap.mmap(-1, size), list(frames_of_thread())
    kept.append(memory)
    print(json.dumps([size, frames]), flush=True)


def take_call(*_: object) -> None:
    if next(calls) % 97 == 0:
        testify()


class Käufer:
    def __init__(self) -> None:
        testify()

    def 買う(self) -> Iterator[int]:
        yield len(sorted([1], key=lambda _: bool(Käufer())))


def dive(depth: int) -> None:
    return dive(depth - 1) if depth else testify()


async def serve() -> None:
    await asyncio.sleep(0)
    testify()


async def gather() -> None:
    await asyncio.gather(serve(), serve())


def use_the_library() -> None:
    source = inspect.getsource(difflib.SequenceMatcher)
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", help="how large " * 20)
    parser.format_help()
    lines = ast.unparse(ast.parse(source)).splitlines()
    list(difflib.ndiff(lines[:30], lines[5:40]))


def main() -> None:
    # BPF cannot read pages while khugepaged gathers them, so a stack would end with [unknown].
    assert ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    for _ in range(20):  # Until the interpreter has specialized the calls.
        list(Käufer().買う())
    dive(600)
    asyncio.run(gather())
    exec(compile("\n" * 70_000 + "testify()", "/srv/día/🐍.py", "exec"))
    thread = threading.Thread(target=testify)
    thread.start()
    thread.join()
    sys.setprofile(take_call)
    use_the_library()
    sys.setprofile(None)
    if os.fork() == 0:
        testify()
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    os.wait()


main()
