"""What a test lends nova-bpf: a bpffs that nobody else sees, and cgroups of the test's own."""

import contextlib
import itertools
import os
import pathlib
import subprocess

from .network import call_libc
from .wait import wait_for

CLONE_FS, CLONE_NEWNS = 0x200, 0x20000
BPFFS = pathlib.Path("/sys/fs/bpf")

_numbers = itertools.count()


@contextlib.contextmanager
def private_mounts():
    """Moves this thread to a new mount namespace.

    Start novad within it. What it mounts goes with the last process that was started there.
    """
    with open("/proc/thread-self/ns/mnt") as previous:
        folder = os.getcwd()
        call_libc("unshare", CLONE_NEWNS)
        try:
            subprocess.run(["mount", "--make-rslave", "/"], check=True)
            yield
        finally:
            call_libc("unshare", CLONE_FS)
            call_libc("setns", previous.fileno(), CLONE_NEWNS)
            os.chdir(folder)


@contextlib.contextmanager
def private_bpffs():
    """The same, with an empty bpffs in the usual place."""
    with private_mounts():
        subprocess.run(["mount", "-t", "bpf", "-o", "mode=700", "bpf", BPFFS], check=True)
        yield BPFFS


def hierarchy():
    """Where cgroup2 is mounted."""
    for line in pathlib.Path("/proc/thread-self/mountinfo").read_text().splitlines():
        if " - cgroup2 " in line:
            return pathlib.Path(line.split()[4])
    raise RuntimeError("cgroup2 is not mounted")


class Cgroup:
    """A new cgroup. Leaving the context kills what is in it or beneath it, and removes them."""

    def __init__(self, parent=None):
        name = f"nova-test-{os.getpid()}-{next(_numbers)}"
        self.folder = (parent.folder if parent else hierarchy()) / name
        self.path = f"/{self.folder.relative_to(hierarchy())}"
        self.folder.mkdir()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.remove()

    def enter(self):
        """For `preexec_fn`."""
        (self.folder / "cgroup.procs").write_text("0")

    def run(self, *command, **options):
        return subprocess.run(list(map(str, command)), preexec_fn=self.enter, **{
            "capture_output": True, "text": True, "cwd": "/", **options})

    def remove(self):
        if not self.folder.exists():
            return
        (self.folder / "cgroup.kill").write_text("1")
        wait_for(lambda: "populated 0" in (self.folder / "cgroup.events").read_text(),
                 f"{self.path} to empty")
        for folder, _, _ in os.walk(self.folder, topdown=False):
            os.rmdir(folder)
