"""The oracle forgives what exactness leaves open, and nothing else."""

import pytest

from harness import parse_maps

MAPS = b"""\
1000-3000 r-xp 00001000 08:01 12                         /bin/a b
3000-5000 rw-p 00000000 00:00 0                          [heap]
7000-8000 r-xp 00000000 00:00 0                          [vdso]
"""


@pytest.mark.parametrize("old, new", [
    (b"1000-3000 r-xp 00001000", b"1000-2000 r-xp 00001000 08:01 12 /bin/a b\n2000-3000 r-xp 2000"),
    (b"3000-5000", b"3000-4000 rw-p 00000000 00:00 0 \n4000-5000"),
    (b"[heap]", b""),
    (b"[vdso]\n", b"[vdso]\nffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]\n"),
])
def test_forgiven(old, new):
    assert old in MAPS and parse_maps(MAPS.replace(old, new)) == parse_maps(MAPS)


@pytest.mark.parametrize("old, new", [
    (b"1000-3000 r-xp 00001000", b"1000-2000 r-xp 00001000 08:01 12 /bin/a b\n2000-3000 r-xp 1000"),
    (b"-5000", b"-6000"), (b"rw-p", b"r--p"), (b"rw-p", b"rw-s"), (b"00001000", b"00002000"),
    (b"08:01", b"08:02"), (b" 12 ", b" 13 "), (b"a b", b"a b "), (b"[vdso]", b""),
])
def test_noticed(old, new):
    assert parse_maps(MAPS.replace(old, new)) != parse_maps(MAPS)
