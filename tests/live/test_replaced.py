"""Files that are replaced, deleted or out of plain reach while they are mapped."""

import os
import shutil
import signal

import pytest
from harness import TIMEOUT, ask, now, run, wait_until
from harness.stalls import stalled

# Says its pid and the address of a function of its own, and ends with its input.
PROGRAM = r"""
#include <stdio.h>
#include <unistd.h>
void NAME(void) {}
int main(void) {
    printf("%d %p\n", getpid(), (void *)NAME);
    fflush(stdout);
#ifdef BRIEF
    usleep(30000);
#else
    while (getchar() != EOF);
#endif
}
"""


@pytest.fixture
def build(compile_c):
    def named(function, *flags):
        return compile_c(PROGRAM, f"-DNAME={function}", *flags, name=function)

    return named


def greeting(process):
    return process.stdout.readline().split()


def name(log, pid, address):
    return log.json("resolve", pid, address)[0]["symbol"]


def stale(log, *arguments):
    return {row["path"] for row in log.json("objects", "--stale", *arguments)}


def replace(path, source):
    os.rename(shutil.copy(source, f"{path}.new"), path)


def await_object(recording, path):
    wait_until(lambda: any(row["build_id"] for row in recording.log.json("objects", path)),
               f"{path} to be read")


@pytest.mark.parametrize("privileged", [True, False])
def test_names_come_from_the_file_that_was_mapped(record, build, here, nobody, unprivileged_perf,
                                                  privileged):
    place = here if privileged else nobody
    paths = [shutil.copy(build("old"), nobody.home / kind) for kind in ("replaced", "deleted")]
    started = [greeting(place.spawn(path)) for path in paths]
    replace(paths[0], build("new"))
    os.unlink(paths[1])
    log = record("-F", 0, "--pid", ",".join(pid for pid, _ in started), place=place).stop()
    assert [name(log, *each) for each in started] == ["old", "old"]
    assert {path.removesuffix(" (deleted)") for path in stale(log)} == {str(paths[0])}


@pytest.mark.threaded
def test_a_replacement_is_noticed_and_an_identical_reinstall_is_not(record, build, spawn, tmp_path):
    old, new, path = build("old"), build("new"), tmp_path / "app"
    shutil.copy(old, path)
    pid, address = greeting(spawn(path))
    recording = record("-F", 0, "--pid", pid)
    await_object(recording, path)

    replace(path, old)
    os.unlink(path)
    shutil.copy(old, path)
    recording.log.wait_past(now() + 5 * 10**8)
    assert not stale(recording.log)

    shutil.copy(new, path)
    wait_until(lambda: stale(recording.log) == {str(path)}, "the replacement")
    assert name(recording.log, pid, address) == "old"
    replace(path, old)
    wait_until(lambda: not stale(recording.log), "the roll-back")


def test_a_renamed_directory_is_noticed(record, build, spawn, tmp_path):
    for release, function in ("current", "old"), ("next", "new"):
        (tmp_path / release).mkdir()
        shutil.copy(build(function), tmp_path / release / "app")
    pid, _ = greeting(spawn(tmp_path / "current/app"))
    recording = record("-F", 0, "--pid", pid)
    await_object(recording, tmp_path / "current/app")
    (tmp_path / "current").rename(tmp_path / "previous")
    (tmp_path / "next").rename(tmp_path / "current")
    assert stale(recording.stop()) == {str(tmp_path / "current/app")}


def test_an_upgrade_under_a_new_file_name_is_a_replacement(record, build, compile_c, spawn,
                                                           tmp_path):
    def install(version):
        library = compile_c(f"int version = {version}; void f(void) {{}}", "-shared", "-fPIC",
                            "-Wl,-soname,libfoo.so.1", name=f"libfoo.so.1.{version}")
        run("ln", "-sf", library.name, tmp_path / "libfoo.so.1")
        return library

    old = install(1)
    pid, _ = greeting(spawn(build("app", "-Wl,--no-as-needed", old, f"-Wl,-rpath,{tmp_path}")))
    recording = record("-F", 0, "--pid", pid)
    await_object(recording, old)
    install(2)
    old.unlink()
    wait_until(lambda: stale(recording.log) == {str(old)}, "the upgrade")


def test_who_ran_the_old_build_is_known_after_they_have_gone(record, build, tmp_path):
    path, new = shutil.copy(build("old"), tmp_path / "app"), build("new")
    recording = record("-F", 0, "--", "sh", "-c", '"$0" </dev/null; cat', path)
    pid, _ = greeting(recording.process)
    await_object(recording, path)
    replace(path, new)
    rows = recording.finish().json("objects", "--stale", "--since", "-1h")
    assert {(row["pid"], row["path"]) for row in rows} == {(int(pid), str(path))}


def test_a_file_rewritten_between_quick_runs_never_lends_its_names(record, build, tmp_path):
    builds = build("first"), build("other")
    script = 'for i in $(seq 15); do for b; do cp -p "$b" "$0"; "$0" </dev/null; done; done'
    recording = record("-F", 0, "--", "sh", "-c", f'{script}; "$0"', tmp_path / "app", *builds)
    started = [greeting(recording.process) for _ in range(31)]
    await_object(recording, tmp_path / "app")
    recording.log.wait_past()
    log = recording.finish()
    names = [name(log, *each) for each in started]
    assert {*names[:30:2]} <= {"first", None} and {*names[1::2]} <= {"other", None}
    assert names[30] == "other"


def test_a_program_that_ran_as_soon_as_it_was_written_has_names(record, build, tmp_path):
    recording = record("-F", 0, "--", "sh", "-c",
                       'echo; read _; cp "$1" "$0"; "$0"; echo; cat', tmp_path / "app",
                       build("fresh", "-DBRIEF"))
    recording.process.stdout.readline()
    with recording.frozen():
        started = ask(recording.process).split()
        recording.process.stdout.readline()
    assert name(recording.finish(), *started) == "fresh"


def test_names_outlast_the_segment_in_which_the_file_was_read(record, build, spawn):
    pid, address = greeting(spawn(path := build("lasting")))
    recording = record("-F", 0, "--pid", pid)
    await_object(recording, path)
    path.unlink()
    recording.signal(signal.SIGUSR1)
    wait_until(lambda: len(recording.log.segments()) > 1, "the next segment")
    log = recording.stop()
    log.segments()[0].unlink()
    assert name(log, pid, address) == "lasting"


@pytest.mark.slow
def test_more_files_than_are_remembered_all_get_their_build_id(record, compile_c, tmp_path):
    image = compile_c("int main(void) { return 0; }").read_bytes()
    (tmp_path / "many").mkdir()
    for n in range(4500):
        (tmp_path / f"many/{n}").write_bytes(image)
        (tmp_path / f"many/{n}").chmod(0o755)
    log = record("-F", 0, "--", "sh", "-c", "sleep 0.1; for p in many/*; do $p; done",
                 cwd=tmp_path).wait(timeout=5 * TIMEOUT)
    rows = [row for row in log.json("objects") if "/many/" in row["path"] and row["build_id"]]
    assert len({row["path"] for row in rows}) == 4500


MOUNTS = {
    "tmpfs": "mount -t tmpfs none root && cp inside root/app",
    "overlay": "mount -t tmpfs none lower && cp inside lower/app && "
               "mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work,xino=off root",
}


@pytest.mark.parametrize("kind", MOUNTS)
def test_a_containers_file_is_not_confused_with_the_hosts(record, build, tmp_path, kind):
    for directory in "root", "lower", "upper", "work":
        (tmp_path / directory).mkdir()
    shutil.copy(build("outside"), tmp_path / "root/app")
    build("inside"), build("patched")
    recording = record("-F", 0, "--", "unshare", "-m", "sh", "-c", f"""{MOUNTS[kind]} &&
        echo && read _ && root/app </dev/null && exec root/app""", cwd=tmp_path)
    recording.process.stdout.readline()
    recording.log.wait_past()
    brief = ask(recording.process).split()
    lasting = greeting(recording.process)
    await_object(recording, tmp_path / "root/app")
    recording.log.wait_past()
    assert not stale(recording.log)

    replace(f"/proc/{lasting[0]}/root{tmp_path}/root/app", tmp_path / "patched")
    wait_until(lambda: stale(recording.log) == {str(tmp_path / "root/app")}, "the replacement")
    log = recording.finish()
    assert [name(log, *brief), name(log, *lasting)] == ["inside", "inside"]


def test_btrfs_snapshots_with_one_inode_number_keep_their_own_names(record, build, tmp_path):
    with open(tmp_path / "image", "wb") as image:
        image.truncate(128 << 20)
    run("mkfs.btrfs", "-q", tmp_path / "image")
    (tmp_path / "volume").mkdir()
    build("first", "-static"), build("other", "-static")
    # Inside their roots, both have the same path, device and inode.
    recording = record("-F", 0, "--", "unshare", "-m", "sh", "-ec", """
        mount -o loop image volume; cd volume
        btrfs -q subvolume create a; cp ../first a/app
        btrfs -q subvolume snapshot a b; cp ../other b/app
        exec 3<&0; chroot a /app <&3 &
        chroot b /app; wait""", cwd=tmp_path)
    started = [greeting(recording.process) for _ in range(2)]
    expected = ["first" if os.readlink(f"/proc/{pid}/root").endswith("/a") else "other"
                for pid, _ in started]
    recording.log.wait_past()
    log = recording.finish()
    assert [name(log, *each) for each in started] == expected and len({*expected}) == 2


def test_a_stalled_file_holds_up_neither_events_nor_other_files(record, build, spawn, tmp_path):
    (tmp_path / "slow").mkdir()
    build("stuck")
    stuck = spawn("unshare", "-m", "sh", "-c",
                  "mount -t tmpfs none slow && cp stuck slow && exec slow/stuck", cwd=tmp_path)
    started = [greeting(stuck), greeting(spawn(build("free")))]
    with stalled(f"/proc/{stuck.pid}/root{tmp_path}/slow/stuck"):
        recording = record("-F", 0, "--pid", ",".join(pid for pid, _ in started))
        recording.log.wait_past()
        log = recording.stop()
    assert [name(log, *each) for each in started] == [None, "free"]
    assert not log.gaps()
