"""Programs on overlayfs and btrfs, where a device and an inode do not simply name a file."""

import contextlib
import os

import pytest

from harness import ask, run, wait_until
from stacks import Stacks

# For each line of input, it spins in its library for a while, loading that first.
PROGRAM = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void) {
    do {
        printf("%d\n", getpid());
        fflush(stdout);
        if (getchar() == EOF)
            return 0;
        char *work = dlsym(dlopen("/plugin.so", RTLD_NOW), "work");
        ((void (*)(void))work)();
        for (int rights = 7; rights >= 5; rights -= 2)
            mprotect(work - (long)work % 4096, 4096, rights);
    } while (1);
}
"""
PLUGIN = """
#include <time.h>
void work(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;)
        for (volatile int i = 0; i < 1000000; i++);
}
"""

# The layers are on two file systems.
CONTAINER = """
mkdir top root; mount -t tmpfs top top; mkdir top/upper top/work
mount -t overlay layers -o lowerdir=image,upperdir=top/upper,workdir=top/work,xino=off root
cd root; mkdir old; pivot_root . old; exec /program
"""


@pytest.fixture
def container(compile_c, tmp_path):
    """The command for a container as runc would start it, from tmp_path."""
    (tmp_path / "image").mkdir()
    program = compile_c(PROGRAM, name="image/program")
    compile_c(PLUGIN, "-shared", "-fPIC", name="image/plugin.so")
    libraries = [word for word in run("ldd", program).stdout.split() if word.startswith("/")]
    run("cp", "--parents", *libraries, tmp_path / "image")
    return "unshare", "-m", "sh", "-ec", CONTAINER


def check_named(log):
    """Under emulation, most samples can fall in an interrupt on top of work()."""
    Stacks.of(log).check(r"^program;.*(;work|plugin\.so\+0x\w+)(;|$)", r";main;work(;|$)")


@pytest.mark.guest
@pytest.mark.parametrize("unmaps", ["trace", "poll"])
@pytest.mark.parametrize("attached", [False, True], ids=["live", "synthesized"])
def test_a_container_has_names_and_no_false_change(record, spawn, container, tmp_path, attached,
                                                   unmaps):
    options = "-F", 199, f"--unmaps={unmaps}"
    if attached:
        process = spawn(*container, cwd=tmp_path)
        process.stdout.readline()
        pid = int(ask(process))
        recording = record(*options, "--pid", pid)
    else:
        recording = record(*options, "--", *container, cwd=tmp_path)
        process = recording.process
        pid = int(process.stdout.readline())
    ask(process)
    # Polling, and the end of the recording under it, compare the records with /proc.
    recording.log.wait_past()
    ask(process)
    log = recording.stop(status=None)

    check_named(log)
    assert not log.gaps()
    plugin = [event for event in log.events("map", "--pid", pid) if event["path"] == "/plugin.so"]
    assert len({event["device"] for event in plugin}) == 1
    assert [event["call"] for event in plugin if event["perms"] == "rwxp"] == ["mprotect"] * 2


@pytest.mark.guest
@pytest.mark.parametrize("in_time", [True, False], ids=["after it was read", "before"])
def test_a_copy_up_keeps_the_names(record, container, tmp_path, in_time):
    recording = record("-F", 199, "--", "sh", "-c", 'read _; exec "$@"', "sh", *container,
                       cwd=tmp_path)
    with contextlib.nullcontext() if in_time else recording.frozen():
        pid = int(ask(recording.process))
        if in_time:
            wait_until(lambda: recording.log.json("objects", "/program"), "the program")
            recording.log.wait_past()
        os.chmod(f"/proc/{pid}/root/program", 0o700)
    ask(recording.process)
    recording.log.wait_past()  # The container's files go with it.
    check_named(recording.finish())


def test_a_program_that_ran_in_a_btrfs_snapshot_does_not_get_the_hosts_names(record, compile_c,
                                                                             tmp_path):
    """Both programs have gone before it looks."""
    with open(tmp_path / "image", "wb") as image:
        image.truncate(128 << 20)
    run("mkfs.btrfs", "-q", tmp_path / "image")
    for name in "on_host", "in_snapshot":
        compile_c(f"""#include <stdio.h>
            #include <unistd.h>
            void {name}(void) {{}}
            int main(void) {{ printf("%d %p\\n", getpid(), {name}); }}""", "-static", name=name)
    # Inside their roots, both have the same path, device and inode.
    volume = tmp_path / "volume"
    setup = f"""
        mkdir volume; mount -o loop image volume; cd volume
        btrfs -q subvolume create a; cp ../on_host a/app
        mkdir -p root{volume}; btrfs -q subvolume snapshot a root{volume}/a
        cp ../in_snapshot root{volume}/a/app; sleep 0.1; exec "$@" """
    recording = record("-F", 0, "--", "sh", "-c",
                       f"read _; {volume}/a/app; chroot root {volume}/a/app; echo; read _; true",
                       wrapper=("unshare", "-m", "sh", "-ec", setup, "sh"), cwd=tmp_path)
    with recording.frozen():
        runs = ask(recording.process).split(), recording.process.stdout.readline().split()
        recording.process.stdout.readline()
    log = recording.finish()
    assert [log.json("resolve", *each)[0]["symbol"] for each in runs] == ["on_host", None]
