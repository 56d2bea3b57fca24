"""For each line of input: imports, allocates on several threads, and prints a line."""

import importlib
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor

MODULES = ["decimal", "hashlib", "ctypes", "json", "lzma", "sqlite3", "ssl", "bz2"]


def allocate(seed: int) -> int:
    grown = bytearray()
    for _ in range(8):
        grown += bytes(150_000 + 4096 * seed)  # realloc() takes mremap at this size.
    with mmap.mmap(-1, 4096 * (1 + seed)) as shared:
        shared.resize(4096 * (20 + seed))
    return len({str(number): [number] for number in range(8000)})


for step, _ in enumerate(sys.stdin):
    importlib.import_module(MODULES[step % len(MODULES)])
    with ThreadPoolExecutor(3) as pool:
        print(sum(pool.map(allocate, range(step % 8, step % 8 + 4))), flush=True)
