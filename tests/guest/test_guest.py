"""Boots Debian's kernels and systemd in QEMU, and runs the tests of inside/ and ../live there."""

import re
import shlex
import shutil

import pytest

import portable_log
from harness import BUILD, SOURCE, run
from harness.conda import conda
from harness.images import save_images

KERNELS = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}
# 6.12.43's MMAP2 records and its /proc name a file on overlayfs differently.
OTHER_KERNELS = {"6.12.43": "linux-image-6.12.43+deb12-amd64", "newest": "linux-image-amd64"}
SUITES = {"newest": "trixie-backports"}
ARM_KERNELS = {"6.1": ("bookworm", "linux-image-arm64", 4096),
               "6.12": ("trixie", "linux-image-arm64-16k", 16384)}
ARM_LIVE_TESTS = [f"tests/live/{test}" for test in (
    "test_exact.py::test_random_mix[command-task]",
    "test_daemon.py::test_every_thread_is_in_its_sandbox",
    "test_why.py::test_a_stack_overflow_has_its_stack[handled_overflow]",
    "test_why.py::test_an_abort_is_not_put_down_to_an_earlier_fault[survives_and_aborts]",
    "test_why.py::test_an_oom_kill_has_the_limit_the_peak_and_what_grew",
    "test_python.py::test_why_shows_the_line_that_called_a_crash[static-with a handler]",
    "test_python.py::test_shares_lines_and_the_order_through_c[static]",
    "test_python.py::test_allocations_and_faults_have_python_frames",
    "test_memory_answers.py::test_growth_names_the_leaking_stack_to_the_byte",
    "test_memory_answers.py::test_faults_are_told_apart_in_forked_workers[synthesized]",
    "test_memory_answers.py::test_a_write_over_the_zero_page_is_a_first_touch[True-True]",
    "test_heap.py::test_a_leak_is_found_also_after_a_kill[realloc-32768]",
)]
INSIDE = "tests/guest/inside"
on_each_kernel = pytest.mark.parametrize("kernel", KERNELS)


def pytest_in_guest(build, out, arguments, settings, setup=""):
    script = f"""
        set -e
        {setup}
        cd /source
        export MMAPD_BUILD=/build MMAPD_TEST_TIMEOUT=180 PYTHONDONTWRITEBYTECODE=1
        export PYTHONPATH=tests/live PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 CI=true
        /usr/bin/python3 -m pytest -c tests/live/pytest.ini --noconftest -p conftest \\
            -q --tb=short --durations=0 {arguments}"""
    result = run(SOURCE / "tests/guest/boot", build, out, script, status=None, timeout=3700,
                 env={"GUEST_TIMEOUT": "3600", **settings})
    print(result.stdout, result.stderr)
    if result.returncode and (out / "journal.log").exists():
        print(*re.findall(".*mmapd.*", (out / "journal.log").read_text()), sep="\n")
    assert result.returncode == 0


@pytest.fixture
def boot(tmp_path):
    """Runs pytest in a new guest. The boots of one test share /out."""
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "stage")

    def start(kernel, arguments, preemption="voluntary", memory=1024):
        pytest_in_guest(BUILD, tmp_path, arguments,
                        {"GUEST_KERNEL": (KERNELS | OTHER_KERNELS)[kernel],
                         "GUEST_SUITE": SUITES.get(kernel, ""),
                         "GUEST_MEM": str(memory), "GUEST_APPEND": f"preempt={preemption}"},
                        "mount -t tmpfs local /usr/local; cp -r /out/stage/usr/local /usr")

    return start


def test_service_and_exactness(boot):
    boot("6.1", f"-m 'not slow' {INSIDE}/test_service.py "
                "'tests/live/test_exact.py::test_random_mix[command-task]'")


@pytest.mark.slow
@on_each_kernel
def test_service_at_length(boot, kernel):
    boot(kernel, f"{INSIDE}/test_service.py")


@pytest.mark.slow
@on_each_kernel
@pytest.mark.parametrize("preemption", ["voluntary", "full"])
def test_live_tests(boot, kernel, preemption):
    boot(kernel, "-m 'guest and not slow' tests/live", preemption)


@pytest.mark.slow
@on_each_kernel
def test_lock_hooks(boot, kernel):
    boot(kernel, f"{INSIDE}/test_lock_hooks.py")


@pytest.mark.slow
def test_overlayfs_where_the_kernel_disagrees_with_itself(boot):
    boot("6.12.43", "-m guest tests/live/test_layers.py")


@pytest.mark.slow
def test_newest_kernel(boot):
    boot("newest", f"-m 'not slow' {INSIDE}/test_service.py {INSIDE}/test_spares.py")
    boot("newest", "-m 'guest and not slow' tests/live")


def pytest_on_arm(out, kernel, tests, kernel_arguments=""):
    suite, package, page_size = ARM_KERNELS[kernel]
    build, builder = SOURCE / "build-aarch64", SOURCE / "tools/build-aarch64"
    run("flock", builder, builder, build, "--", "daemon/mmapd", "ctl/mmapctl", "workloads",
        timeout=1800)
    settings = {"GUEST_SUITE": suite, "GUEST_KERNEL": package, "GUEST_APPEND": kernel_arguments}
    pytest_in_guest(build, out, shlex.join(tests), settings, f"export PAGE_SIZE={page_size}")


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ARM_KERNELS)
def test_aarch64(tmp_path, kernel):
    portable_log.write(tmp_path / "x86_64")
    # Emulated, these make each start of mmapd several times slower. The next test has them.
    pytest_on_arm(tmp_path, kernel, [f"{INSIDE}/test_arm.py", *ARM_LIVE_TESTS],
                  "arm64.nopauth arm64.nobti sysctl.kernel.ftrace_enabled=0")
    portable_log.check(tmp_path / "aarch64", "aarch64")


@pytest.mark.slow
def test_aarch64_with_pointer_authentication_and_fentry(tmp_path):
    pytest_on_arm(tmp_path, "6.12", [f"{INSIDE}/test_arm.py::test_the_machine_is_as_asked_for",
                                     f"{INSIDE}/test_arm.py::test_stacks_are_whole",
                                     ARM_LIVE_TESTS[0]])


@pytest.mark.slow
def test_shipping_service(boot):
    boot("6.1", f"{INSIDE}/test_ship_service.py")


@pytest.mark.slow
def test_one_log_spans_a_power_cut_and_a_new_kernel(boot):
    boot("6.1", f"{INSIDE}/test_reboot.py::test_first_boot")
    boot("6.12", f"{INSIDE}/test_reboot.py::test_second_boot")


@pytest.mark.slow
def test_debian_packages(boot, tmp_path):
    debs = tmp_path / "debs"
    current, released = debs / "current/source", debs / "released/source"
    shutil.copytree(SOURCE, current, ignore=lambda directory, names: [
        name for name in names if directory == str(SOURCE) and name.startswith(("build", ".git"))])
    run("git", "-C", SOURCE, "archive", "-o", tmp_path / "released.tar", "731f624")
    shutil.unpack_archive(tmp_path / "released.tar", released)
    for source in current, released:
        run("dpkg-buildpackage", "-us", "-uc", "-b", cwd=source, timeout=1800,
            env={"DEB_BUILD_OPTIONS": "noautodbgsym"})
    assert not run("lintian", *current.parent.glob("*.changes"), timeout=600).stdout

    # The guest has this machine's /usr, and so its packages.
    shutil.copy("/var/lib/dpkg/status", debs)
    boot("6.1", f"{INSIDE}/test_packages.py")


@pytest.fixture(scope="module")
def node_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("node")
    run("gcc", "-static", "-O1", "-o", directory / "pod", SOURCE / INSIDE / "pod.c")
    save_images(directory, directory / "pod")
    shutil.copy(conda("kubernetes-node=1.34") / "bin/kubelet", directory)
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
def test_kubernetes(boot, tmp_path, node_files, driver):
    for file in node_files.iterdir():
        (tmp_path / file.name).hardlink_to(file)
    boot("6.1", f"'{INSIDE}/test_kubernetes.py::test_node[{driver}]'", memory=3072)
