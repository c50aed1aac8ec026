"""Debian's PostgreSQL, in a temporary folder. Its Unix socket is reached from any namespace."""

import contextlib
import itertools
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile

from .network import call_libc, entered
from .wait import PATIENCE, wait_for

PROGRAMS = pathlib.Path("/usr/lib/postgresql/15/bin")
ACCOUNT = {"user": "postgres", "group": "postgres", "extra_groups": [], "cwd": "/"}
# A killed process loses nothing without fsync; only the machine's own crash would.
SETTINGS = {"fsync": "off", "shared_buffers": "32MB", "max_connections": 60,
            "dynamic_shared_memory_type": "mmap", "listen_addresses": ""}
PR_SET_PDEATHSIG = 1


def scratch_folder():
    """Memory, if there is room: a disk takes seconds to remove a server's many small files."""
    return "/dev/shm" if shutil.disk_usage("/dev/shm").free > 1 << 30 else None


class Postgres:
    """Started when entered. Keywords are settings of the server.

    With `listen_addresses` it also takes TCP, in the namespace of the thread that starts it, and
    with an `identity` TLS.
    """

    def __init__(self, identity=None, on_disk=False, **settings):
        self.folder = pathlib.Path(
            tempfile.mkdtemp(prefix="nova-pg-", dir=None if on_disk else scratch_folder()))
        self.data = self.folder / "data"
        self.settings = {**SETTINGS, "unix_socket_directories": self.folder, **settings}
        if identity:
            pem = shutil.copy(identity.file, self.folder)
            shutil.chown(pem, "postgres")
            self.settings.update(ssl="on", ssl_cert_file=pem, ssl_key_file=pem)
        self.process = None
        self._log = self.folder / "log"
        self._numbers = itertools.count(1)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.push(self)
            shutil.chown(self.folder, "postgres", "postgres")
            self.folder.chmod(0o755)
            # A collation that is not bytewise, as most installations have.
            subprocess.run([PROGRAMS / "initdb", "-D", self.data, "-A", "trust", "-E", "UTF8", "-N",
                            "--locale=C", "--locale-provider=icu", "--icu-locale=en-u-ka-shifted"],
                           check=True, stdout=subprocess.DEVNULL, **ACCOUNT)
            self.start()
            stack.pop_all()
        return self

    def __exit__(self, *exception):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        def ready():
            if self.process.poll() is not None:
                raise RuntimeError(f"PostgreSQL exited:\n{self._log.read_text()}")
            return subprocess.run([PROGRAMS / "pg_isready", "-q", "-h", self.folder, "-U",
                                   "postgres"]).returncode == 0

        place = contextlib.nullcontext() if self.settings["listen_addresses"] else entered()
        with place, open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                [PROGRAMS / "postgres", "-D", self.data,
                 *(f"--{name}={value}" for name, value in self.settings.items())],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, **ACCOUNT,
                preexec_fn=lambda: call_libc("prctl", PR_SET_PDEATHSIG, signal.SIGQUIT, 0, 0, 0))
        wait_for(ready, "PostgreSQL to be ready")

    def stop(self):
        """At once, as in a crash."""
        server, self.process = self.process, None
        server.send_signal(signal.SIGQUIT)
        server.wait(PATIENCE)

    def url(self, name="postgres"):
        return f"postgresql://postgres@/{name}?host={self.folder}"

    def database(self):
        """Makes an empty database, and returns its URL."""
        name = f"nova_{next(self._numbers)}"
        self.sql(self.url(), f"CREATE DATABASE {name} STRATEGY file_copy")
        return self.url(name)

    @staticmethod
    def sql(url, text):
        """The rows of a statement, each a list of texts."""
        result = subprocess.run([PROGRAMS / "psql", "-XqAt", "-F", "\t", "-d", url, "-c", text],
                                check=True, stdout=subprocess.PIPE, text=True, timeout=PATIENCE,
                                env={"PATH": os.defpath})
        return [line.split("\t") for line in result.stdout.splitlines()]
