"""A real root helper without a node, with the test in the place of its caller."""

import contextlib
import fcntl
import os
import socket
import subprocess

from harness import BUILD, PATIENCE
from harness.node import SANITIZER_REPORT

from .protocol import Channel, number


def sealed(contents):
    file = open(os.memfd_create("plan", os.MFD_ALLOW_SEALING), "wb", buffering=0)
    file.write(contents)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS,
                fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE)
    return file


class RootHelper(contextlib.ExitStack):
    """The last two are for bounds.c."""

    def __init__(self, program, role, *arguments, vpc=None):
        super().__init__()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.channel = Channel(ours)
        self._log = self.enter_context(open(os.memfd_create("log"), "w+"))
        with theirs, open(os.memfd_create("bounds"), "wb") as bounds:
            subprocess.run([BUILD / "monitor/bounds", *arguments], input=vpc, stdout=bounds,
                           check=True)
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", 'exec "$@" 3<&0 4<&1 </dev/null >/dev/null', "sh",
                 program, str(number(f"ROLE_{role.upper()}")), "-v"],
                stdin=theirs, stdout=bounds, stderr=self._log)
        self.callback(self._check)
        self.enter_context(self.channel)

    def _check(self):
        self.process.wait(PATIENCE)
        assert not SANITIZER_REPORT.search(self.log()), self.log()

    def log(self):
        self._log.seek(0)
        return self._log.read()
