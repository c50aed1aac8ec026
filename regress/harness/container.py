"""A pod with a network of its own: a cgroup and a namespace, wired to the test's by a veth pair."""

import contextlib
import json
import pathlib
import shutil
import socket
import subprocess
import sys
import tempfile

from .kernel import BPFFS, Cgroup
from .network import CLONE_NEWNET, call_libc, entered
from .node import BUILD
from .wait import PATIENCE

ADDRESS, ADDRESS_V6 = "10.99.0.2", "fd99::2"
GATEWAY, GATEWAY_V6 = "10.99.0.1", "fd99::1"

# A socket stays in the cgroup and the namespace of its maker, whoever uses it.
MAKER = """if True:
    import socket
    channel = socket.socket(fileno=0)
    while request := channel.recv(3):
        with socket.socket(*request) as made:
            socket.send_fds(channel, [b"."], [made.fileno()])
"""


def runtime_policy(mode="enforce", name="p", **behaviors):
    """One that selects every pod. A behavior is a dictionary with lists to allow and deny."""
    return "---\n" + json.dumps({
        "apiVersion": "runtime.nirmata.io/v1alpha1", "kind": "RuntimePolicy",
        "metadata": {"name": name},
        "spec": {"mode": mode, "podSelector": {}, "behaviors": [
            {behavior: {side: {"values": values} for side, values in rules.items()}}
            for behavior, rules in behaviors.items()]}}) + "\n"


def only(*values):
    return {"deny": ["*"], **({"allow": values} if values else {})}


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Container(contextlib.ExitStack):
    """Its one route leads to the test's network, which has none. Both go when it is left.

    A process of its own makes the namespace, as in Docker, so the kernel's sockets are its too.
    """

    def __init__(self, network):
        super().__init__()
        self._network = network

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.cgroup = stack.enter_context(Cgroup())
            self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                maker = stack.enter_context(subprocess.Popen(
                    [sys.executable, "-ISc", MAKER], stdin=theirs, preexec_fn=self._begin))
            stack.enter_context(self._channel)
            self._namespace = stack.enter_context(open(f"/proc/{maker.pid}/ns/net"))
            self._wire(maker.pid)
            self.push(stack.pop_all())
        return self

    def _begin(self):
        self.cgroup.enter()
        call_libc("unshare", CLONE_NEWNET)

    def _wire(self, pid):
        # With no duplicate detection, link-local addresses serve at once.
        detection = pathlib.Path("/proc/sys/net/ipv6/conf/default/accept_dad")
        detection.write_text("0")
        with self.network():
            detection.write_text("0")
        self._network.ip(f"link add pod type veth peer name eth0 netns {pid}",
                         f"address add {GATEWAY}/24 dev pod",
                         f"address add {GATEWAY_V6}/64 dev pod nodad", "link set pod up")
        self.ip("link set lo up", f"address add {ADDRESS}/24 dev eth0",
                f"address add {ADDRESS_V6}/64 dev eth0 nodad", "link set eth0 up",
                f"route add default via {GATEWAY}", f"route add ::/0 via {GATEWAY_V6}")

    def _join(self):
        self.cgroup.enter()
        call_libc("setns", self._namespace.fileno(), CLONE_NEWNET)

    def network(self):
        """While it is entered, this thread is in the pod's namespace, but not in its cgroup."""
        return entered(self._namespace.fileno())

    def ip(self, *commands):
        self.run("ip", "-batch", "-", input="\n".join(commands), check=True)

    def run(self, *command, **options):
        return subprocess.run(list(map(str, command)), preexec_fn=self._join, **{
            "capture_output": True, "text": True, "timeout": PATIENCE, **options})

    @contextlib.contextmanager
    def running(self, *command):
        with subprocess.Popen(list(map(str, command)), preexec_fn=self._join,
                              stdin=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.kill()

    def new_socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM, protocol=0):
        self._channel.send(bytes([family, kind, protocol]))
        made = self.enter_context(socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0]))
        made.settimeout(PATIENCE)
        return made

    def udp(self, family=socket.AF_INET):
        return self.new_socket(family, socket.SOCK_DGRAM)

    def connect(self, address, port):
        made = self.new_socket(family_of(address))
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        made.connect((address, port))
        return made


class Filter(contextlib.ExitStack):
    """The egress filter on a container, with no node: see regress/wire/drive.c. Needs a bpffs."""

    def __init__(self, container):
        super().__init__()
        self.pins = BPFFS / container.cgroup.folder.name
        self.pins.mkdir(exist_ok=True)
        self.lost = 0
        self._driver = self.enter_context(subprocess.Popen(
            [BUILD / "wire/drive", container.cgroup.folder, self.pins], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def __exit__(self, *exception):
        super().__exit__(*exception)
        shutil.rmtree(self.pins, ignore_errors=True)
        if self._driver.returncode != 0:
            raise RuntimeError(f"the driver ended with {self._driver.returncode}")

    def ask(self, *words):
        print(*words, file=self._driver.stdin, flush=True)
        return json.loads(self._driver.stdout.readline())

    def apply(self, *policies, **behaviors):
        """Takes whole policies, or the arguments of one."""
        with tempfile.NamedTemporaryFile("w") as file:
            file.write("workloads: [{ name: x, tenant: t }]\n")
            file.writelines(policies or [runtime_policy(**behaviors)])
            file.flush()
            if fault := self.ask("apply", file.name):
                raise RuntimeError(fault)

    def told(self, *fields):
        """Those fields of each observation since the last call."""
        reply = self.ask("drain")
        self.lost = reply["lost"]
        return [tuple(each[field] for field in fields) for each in reply["seen"]]
