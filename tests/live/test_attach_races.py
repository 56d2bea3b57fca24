"""What a process is in the middle of when mmapd attaches."""

import signal

import pytest

from harness import Oracle, ask, inner_pid, now, parse_time, status_of, wait_until, workload
from stacks import Stacks

# Its clone() stalls on a page, after the child has been given its parent's events. The first line
# of input lets it go on. The child maps a page for each further line, and answers with its pid.
SLOW_CLONE = r"""
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
static int faults;
static char stack[65536];
static void *release(void *page) {
    struct uffd_msg message;
    char byte;
    if (read(faults, &message, sizeof(message)) < 0 || write(1, "stalled\n", 8) < 0 ||
        read(0, &byte, 1) < 0)
        _exit(1);
    ioctl(faults, UFFDIO_ZEROPAGE, &(struct uffdio_zeropage){ { (long)page, 4096 } });
    return NULL;
}
static int child(void *unused) {
    char byte;
    do {
        char *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        mprotect(page, 4096, PROT_NONE);
        dprintf(1, "%d\n", getpid());
    } while (read(0, &byte, 1) == 1);
    return 0;
}
int main(void) {
    int *page = mmap(NULL, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    faults = syscall(SYS_userfaultfd, 0);
    ioctl(faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API });
    ioctl(faults, UFFDIO_REGISTER,
          &(struct uffdio_register){ { (long)page, 4096 }, UFFDIO_REGISTER_MODE_MISSING });
    pthread_create(&thread, NULL, release, page);
    if (clone(child, stack + sizeof(stack), FLAGS | CLONE_PIDFD, NULL, page) < 0)
        return dprintf(1, "unsupported\n");
    pause();
}
"""


@pytest.mark.parametrize("flags", ["SIGCHLD", "CLONE_VM | CLONE_SIGHAND | CLONE_THREAD"],
                         ids=["process", "thread"])
def test_a_task_whose_creation_outlasts_the_attach_gets_its_events(record, spawn, compile_c, flags):
    parent = spawn(compile_c(SLOW_CLONE, f"-DFLAGS={flags}", "-pthread"))
    if parent.stdout.readline() != "stalled\n":
        pytest.skip("needs userfaultfd, and for a thread Linux 6.9")
    recording = record("-F", 0, "--attach=task", "--pid", parent.pid)
    recording.log.wait_past()

    pid = int(ask(parent))
    Oracle().wait_certain(recording.log, pid)
    since = now()
    ask(parent)
    log = recording.stop()
    assert [event["call"] for event in log.events("map", "--pid", pid)
            if parse_time(event["time"]) > since and not event["synthesized"]] == ["mmap",
                                                                                   "mprotect"]


def test_the_first_child_of_a_thread_that_slept_or_spun_costs_no_gap(record, spawn):
    asleep = spawn("sh", "-c", "echo; read _; /bin/echo; read _")
    spinning = spawn("sh", "-c", "trap '/bin/echo; read _' USR1; echo; while :; do :; done")
    asleep.stdout.readline(), spinning.stdout.readline()
    recording = record("--attach=task", "--pid", f"{asleep.pid},{spinning.pid}")
    wait_until(lambda: len(recording.log.events("sample")) > 100, "a second of user time")
    ask(asleep)
    spinning.send_signal(signal.SIGUSR1)
    spinning.stdout.readline()
    assert not recording.stop().gaps()


def test_a_process_that_moves_its_break_during_the_attach_keeps_its_parent_and_start(
        record, pid_namespace, compile_c):
    program = compile_c("""
        #include <unistd.h>
        int main(void) {
            for (int i = 0; i < 20 && fork(); i++);
            for (write(1, "\\n", 1);; usleep(200))
                sbrk(8192), sbrk(-8192);
        }""")
    parent = pid_namespace.spawn(program)
    for _ in range(21):
        parent.stdout.readline()
    started = now()
    log = record("-F", 0, "--all", place=pid_namespace).stop()

    children = [row for row in log.json("ps", "--comm", "program")
                if row["pid"] != inner_pid(parent.pid)]
    assert [row["ppid"] for row in children] == [inner_pid(parent.pid)] * 20
    assert all(parse_time(row["started"]) < started for row in children)


@pytest.mark.parametrize("attach", ["auto", "task"])
def test_the_first_samples_are_in_their_files(record, spawn, attach):
    busy = spawn(workload("burner"), "user", 0, 600000)
    wait_until(lambda: status_of(busy.pid)["Name"] == "burner", "it to start")
    recording = record("-F", 4999, f"--attach={attach}", "--pid", busy.pid)
    wait_until(lambda: len(recording.log.events("sample")) > 100, "samples")
    assert not Stacks.of(recording.stop()).having(r"\[anon\]")
