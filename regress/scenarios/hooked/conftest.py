"""These scenarios attach machine-wide hooks, so they run only in the guests of test_hooks.py."""

import pathlib
import subprocess

import pytest

from harness import kernel, outer

collect_ignore_glob = [] if outer.is_inside() else ["*.py"]


@pytest.fixture(autouse=True, scope="session")
def hooks():
    """The kind that this guest's kernel can enforce with: "lsm" or "fmod_ret"."""
    if not outer.is_inside():
        pytest.exit("the scenarios in hooked/ run only through harness.outer", 1)
    subprocess.run("mount -t cgroup2 cgroup2 /sys/fs/cgroup && "
                   "mount -t securityfs securityfs /sys/kernel/security", shell=True, check=True)
    active = pathlib.Path("/sys/kernel/security/lsm").read_text().split(",")
    return "lsm" if "bpf" in active else "fmod_ret"


@pytest.fixture(autouse=True, scope="module")
def bpffs():
    with kernel.private_bpffs() as folder:
        yield folder
