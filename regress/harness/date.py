"""A date that a test can set, for the daemons that it starts. The machine's own is left alone.

    date = Date(folder)
    with date.applied(node.environment):
        node.start(wait=False)
    date.shift(-3600)
"""

import contextlib
import struct
import subprocess

from .kernel import private_mounts
from .node import BUILD


class Date:
    def __init__(self, folder):
        self._etc, self._file = folder / "shifted-etc", folder / "date-shift"
        self._file.write_bytes(bytes(8))
        self._etc.mkdir()
        (self._etc / "date-shift").symlink_to(self._file)
        (self._etc / "ld.so.preload").write_text(f"{BUILD}/harness/date_shift.so\n")

    @contextlib.contextmanager
    def applied(self, environment):
        """What starts meanwhile with that environment follows this date, as do its children.

        A pod cannot: start none from within, and have the director place none.
        """
        environment["ASAN_OPTIONS"] = \
            f"{environment.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"
        with private_mounts():
            subprocess.run(["mount", "-t", "overlay", "-o", f"ro,lowerdir={self._etc}:/etc",
                            "overlay", "/etc"], check=True)
            yield

    def shift(self, seconds):
        """From now on it is that far ahead of the machine's, in every process at once."""
        with open(self._file, "r+b") as file:
            file.write(struct.pack("q", seconds))
