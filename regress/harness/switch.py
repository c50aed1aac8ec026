"""A host: a network namespace with an Open vSwitch of its own.

It takes the userspace datapath, but the kernel's in the guest of `make kernel-datapath`.
"""

import contextlib
import pathlib
import re
import subprocess
import tempfile

from .network import OWN_NAMESPACE, entered
from .node import is_inside
from .wait import PATIENCE, wait_for

USERSPACE = not is_inside()
DATAPATH = "netdev" if USERSPACE else "system"
# A guest's /tmp is read-only, and ovsdb-server will use no other.
OWN_TMP = () if USERSPACE else (
    "unshare", "-m", "sh", "-c", 'mount -t tmpfs tmp /tmp && exec "$@"', "sh")
OURS = "cookie=0x6e6f766100000000/0xffffffff00000000"
MANUAL = pathlib.Path(__file__).resolve().parents[2] / "man/nova-network.7"


def example(word):
    """The one display in nova-network(7) that holds this text."""
    displays = re.findall(r"^\.Bd [^\n]*\n(.*?)^\.Ed", MANUAL.read_text(), re.DOTALL | re.MULTILINE)
    found, = (each for each in displays if word in each)
    return found.replace("\\e", "\\")


class Host(contextlib.ExitStack):
    """Its switch is empty until cable() and lay_out() have been called."""

    def __init__(self, subnet, gateway):
        super().__init__()
        self.subnet, self.gateway = subnet, gateway
        self.vswitchd = None

    def __enter__(self):
        super().__enter__()
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self._build()
            undo.pop_all()
        return self

    def _build(self):
        self.folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ovs-")))
        self._environment = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "OVS_SYSLOG_METHOD": "null",
            **{f"OVS_{kind}DIR": str(self.folder) for kind in ("RUN", "DB", "LOG", "SYSCONF")}}
        with entered():
            self.namespace = self.enter_context(open(OWN_NAMESPACE))
        self.run("ovsdb-tool", "create", self.folder / "conf.db")
        self.database = self._daemon("ovsdb-server", self.folder / "conf.db",
                                     f"--remote=punix:{self.folder}/db.sock")
        wait_for((self.folder / "db.sock").exists, "ovsdb-server")
        self.ip("link set lo up")
        self.vsctl("--retry --no-wait init")  # the socket has its name before it listens
        self.start_switch()

    def lay_out(self, uplink="uplink"):
        """Makes the bridges, ports and routes, with the manual's own commands."""
        self.run("sh", "-e", input=f"subnet={self.subnet} gateway={self.gateway} uplink={uplink} "
                 f"datapath=netdev\n{example('add-br')}{example('br-vpc $uplink')}")

    def inside(self):
        return entered(self.namespace.fileno())

    def _daemon(self, *arguments):
        with self.inside():
            daemon = subprocess.Popen([*OWN_TMP, *arguments, "-vconsole:off"],
                                      env=self._environment, stdin=subprocess.DEVNULL)
        self.callback(daemon.wait)
        self.callback(daemon.kill)
        return daemon

    def start_switch(self):
        self.vswitchd = self._daemon("ovs-vswitchd", "--pidfile",
                                     *(["--disable-system"] if USERSPACE else []))

    def stop_switch(self):
        self.vswitchd.kill()
        self.vswitchd.wait()

    def run(self, *arguments, **options):
        with self.inside():
            return subprocess.run(arguments, env=self._environment, text=True, check=True,
                                  stdout=subprocess.PIPE, timeout=PATIENCE, **options).stdout

    def ip(self, *commands):
        return self.run("ip", "-batch", "-", input="\n".join(commands))

    def vsctl(self, words):
        return self.run("ovs-vsctl", *words.split())

    def ofctl(self, *arguments):
        return self.run("ovs-ofctl", "-OOpenFlow14", "--names", *arguments)

    def cable(self, name, uplink="uplink"):
        """Makes the uplink, whose other end has this name in the thread's present namespace."""
        namespace = self.namespace.fileno()
        subprocess.run(["ip", "link", "add", name, "type", "veth", "peer", "name", uplink,
                        "netns", f"/proc/self/fd/{namespace}"], check=True, pass_fds=[namespace])

    def settings(self, **ovs):
        """The value of novad.yaml's `network`."""
        return {"subnet": self.subnet,
                "ovs": {"run_dir": str(self.folder), "interface": "nova0", **ovs}}

    def flows(self, bridge="br-wl", *filters):
        """A line for each flow, with no counters."""
        listing = self.ofctl("--no-stats", "dump-flows", bridge, *filters)
        return sorted(line.strip().replace('"', "") for line in listing.splitlines())

    def count(self, bridge, match):
        """The packets that have met the one flow whose line holds this text."""
        listing = self.ofctl("dump-flows", bridge).replace('"', "")
        line, = (line for line in listing.splitlines() if match in line)
        return int(re.search(r"n_packets=(\d+)", line)[1])

    def routes(self):
        """The local addresses in the subnet."""
        listing = self.run("ip", "route", "show", "table", "local", "root", self.subnet)
        return {line.split()[1] for line in listing.splitlines()}
