"""Container images, made by Podman with no registry and in a store of the tests' own."""

import fcntl
import os
from pathlib import Path

from .build import SOURCE
from .places import run

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "mmapd-images"
BASE = "localhost/base"


def _podman(*arguments: object, status: int | None = 0) -> int:
    return run("podman", "--root", CACHE / "store", "--runroot", CACHE / "run",
               "--tmpdir", CACHE / "tmp", "--cgroup-manager", "cgroupfs", "--events-backend",
               "none", *arguments, status=status, timeout=1800, stdout=None).returncode


def _make_base() -> None:
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)",
                 "Release: bookworm").stdout.split()[0]
    run("mmdebstrap", "--variant=apt", "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/locale/*", "bookworm", CACHE / "base.tar", mirror,
        timeout=1800)
    _podman("import", CACHE / "base.tar", BASE)
    (CACHE / "base.tar").unlink()


def save_images(directory: Path, program: Path) -> None:
    """Writes mmapd.tar, from the Containerfile, and program.tar, which runs a static program."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _podman("image", "exists", BASE, status=None) != 0:
            _make_base()
        _podman("build", "--layers", "--isolation", "chroot", "--pull=never", "--build-arg",
                f"BASE={BASE}", "--tag", "mmapd", SOURCE)
        run("tar", "-cf", directory / "root.tar", "-C", program.parent, program.name)
        _podman("import", "--change", f'ENTRYPOINT ["/{program.name}"]', directory / "root.tar",
                "localhost/program")
        for name in "mmapd", "program":
            _podman("save", "--output", directory / f"{name}.tar", f"localhost/{name}")
        _podman("image", "prune", "--force", "--filter", "until=24h")
