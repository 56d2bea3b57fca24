"""Versions of programs that Debian 12 does not have."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def conda(package: str) -> Path:
    """The prefix of a package such as "python=3.13" from conda-forge, installed the first time."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "mmapd-conda"
    prefix = cache / package.replace("=", "-")
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"{package} comes from conda-forge, which takes micromamba; "
                            "install that, and put it on the PATH")
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "--override-channels",
                            "-c", "conda-forge", package], check=True)
            (prefix / "installed").touch()
    return prefix
