"""Real nodes under a director, each in a network namespace of its own.

    with Network() as network, Fleet(network) as fleet:
        node = fleet.add_node(director, token, "node-1")

The namespace in which the fleet is made routes between them. A director must listen there, on an
address that is not loopback, such as OUTSIDE.
"""

import contextlib
import itertools
import json
import os
import pathlib
import shutil
import signal
import subprocess
import urllib.parse

from . import process
from .network import OWN_NAMESPACE, entered
from .node import Node
from .pod import Pod
from .wait import wait_for

_numbers = itertools.count()  # a director refuses a subnet that another of its nodes has had


def _ip(*commands, **options):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True,
                   **options)


class _Warden:
    """What a Pod asks of its process."""

    returncode = None

    def __init__(self, pid):
        self.pid = pid

    def poll(self):
        return None if process.alive(self.pid) else "unseen"


class PlacedPod(Pod):
    """A pod that the director has placed. It is reached as any other is, but not stopped."""

    def __init__(self, node, name):
        self.node, self.name = node, name
        self._stack = contextlib.ExitStack()
        self._namespace = None
        self._output = self._errors = node.folder / f"{name}.out"
        self._output.touch()
        self.process = _Warden(wait_for(lambda: node.wardens().get(name), f"{name}'s warden"))

    def stop(self):
        self.disconnect()


class FleetNode(Node):
    """`director` adds to that key of novad.yaml. Placed pods get namespaces and the host image."""

    def __init__(self, namespace, directors, token, director=None, **config):
        super().__init__(secrets={"director/token": token} if token else None, **config)
        self._namespace = namespace
        self.images = self.config_file.parent / "images"
        self.images.mkdir()
        self.ca_file = shutil.copy(directors[0].ca_file, self.config_file.parent / "director.crt")
        self.configure(policy=None, director={
            "url": [each.url for each in directors], "ca": self.ca_file.name, "retry": "100ms",
            "sandbox": "namespace", "host_image": True, "cpus": 64, "memory": "64g",
            **(director or {})})

    def inside(self):
        """A context in which this thread's new sockets and processes are on the node's network."""
        return entered(self._namespace.fileno())

    def start(self, *flags, **options):
        with self.inside():
            return super().start(*flags, **options)

    def get(self, path):
        with self.inside():
            return super().get(path)

    def status(self):
        return json.loads(self.novactl("status", "--json", check=False).stdout or "{}")

    def wait_connected(self, connected=True):
        """Returns the status's part about the director."""
        def reached():
            found = self.status().get("director")
            return found if found and found["connected"] == connected else None
        return wait_for(reached, f"the node to be connected: {connected}")

    def _route_directors(self, verb, kind):
        hosts = {urllib.parse.urlsplit(url).hostname for url in self.config["director"]["url"]}
        with self.inside():
            _ip(*(f"route {verb} {kind} {host}" for host in sorted(hosts)))

    def cut_off(self):
        """Its session falls silent, and no other can be made. It still reaches other nodes."""
        self._route_directors("add", "unreachable")

    def reconnect(self):
        self._route_directors("delete", "unreachable")

    def wardens(self):
        """The process ids of its placed pods' wardens, by the pods' names."""
        found = {}
        for path in self.run_dir.glob("placed/*"):
            with contextlib.suppress(FileNotFoundError, ValueError):
                pid = int(path.read_text())
                if process.arguments(pid)[-1:] == [path.name]:
                    found[path.name] = pid
        return found

    def placed_pod(self, workload, state="READY"):
        """Waits for a pod of that workload to be here, and in that state."""
        def find():
            return next((row["pod_uid"] for row in self.endpoints()
                         if (row["workload_id"], row["state"]) == (workload, state)), None)
        self.pods.append(PlacedPod(self, wait_for(find, f"a {state} pod of {workload}")))
        return self.pods[-1].wait_state(state)

    def _unmount_spaces(self):
        """VPCs' namespaces outlive novad, and a helper that is still at work would remake them."""
        def is_helper(pid):
            return (process.read(pid, "comm") in ("nova-links\n", "nova-overlay\n")
                    and str(self._log) in process.descriptors(pid).values())
        wait_for(lambda: not any(map(is_helper, filter(str.isdigit, os.listdir("/proc")))),
                 "the VPCs' helpers to end")
        for path in self.run_dir.glob("netns/*[0-9]"):
            subprocess.run(["umount", "--lazy", "--quiet", path])

    def _stop_all(self):
        """Wardens outlive novad, and go after it so that it starts no others."""
        yield from super()._stop_all()
        if "vpc" in self.config:
            self._unmount_spaces()
        wardens = self.wardens()
        for pid in wardens.values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        for name, pid in wardens.items():
            try:
                wait_for(lambda: not process.alive(pid))
            except TimeoutError:
                os.kill(pid, signal.SIGKILL)
                yield f"the warden of {name} did not stop"


class Fleet(contextlib.ExitStack):
    """Leaving it stops each node, and checks it as a Node's context does."""

    def __init__(self, network):
        super().__init__()
        self.network = network
        self.nodes = []

    def __enter__(self):
        super().__enter__()
        self.network.ip()  # raises unless this thread is in the private namespace
        pathlib.Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        return self

    def _cable(self, number, namespace):
        """Routes 10.64.NUMBER.0/24 to that namespace, or to a new one, and returns it."""
        if namespace is None:
            with entered():
                namespace = self.enter_context(open(OWN_NAMESPACE))
        name, router, far = f"node{number}", f"10.63.{number}.1", f"10.63.{number}.2"
        _ip(f"link add {name} type veth peer name eth0 netns /proc/self/fd/{namespace.fileno()}",
            pass_fds=[namespace.fileno()])
        self.callback(self.network.ip, f"link delete {name}")
        self.network.ip(f"address add {router}/30 dev {name}", f"link set {name} up",
                        f"route add 10.64.{number}.0/24 via {far}")
        with entered(namespace.fileno()):
            _ip("link set lo up", f"address add {far}/30 dev eth0", "link set eth0 up",
                f"route add default via {router}")
        return namespace

    def add_node(self, directors, token, name, start=True, namespace=None, **config):
        """Takes one director or a list, and a Node's keywords. A token of None leaves it out."""
        number = next(_numbers) % 250 + 1
        directors = directors if isinstance(directors, (list, tuple)) else [directors]
        node = self.enter_context(FleetNode(self._cable(number, namespace), directors, token, **{
            "node": name, "network": {"subnet": f"10.64.{number}.0/24"}, **config}))
        self.callback(lambda: print(node.log(), end=""))  # shown if a test fails
        self.nodes.append(node)
        return node.start() if start else node
