"""Hosts for VPCs: each has a real novad and Open vSwitch, set up as man/vpc.md says.

    with Network() as network, Director(listen=f"{OUTSIDE}:7443") as director, \\
            Cloud(network, director.start()) as cloud:
        cloud.add_host("compute-1")
        cloud.add_host("gateway", gateway=True)
        web = cloud.cable("compute-1", "tap-web")
        ...  # apply a VPC, a Subnet, and a VirtualMachine with that node and tap
        cloud.plug(web, "acme/default", "web-1")

A host has three cables: eth0 to the director, eth1 to the underlay, and on a gateway eth2 to
`internet`, which has the address INTERNET and is the next hop of the pool 203.0.113.0/24.
"""

import contextlib
import ipaddress
import socket
import subprocess

from . import kernel
from .fleet import Fleet
from .manual import Page
from .network import OWN_NAMESPACE, entered
from .servers import HttpServer, Server, listen
from .switch import DATAPATH, USERSPACE, Host
from .wait import PATIENCE
from .wire import Wire

GUIDE = Page("man/vpc.md")
INTERNET = "192.0.2.80"
METADATA = "169.254.77.7"
EVERY_PROTOCOL = 0x0003


class Machine(contextlib.ExitStack):
    """A network namespace with one cable, eth0. It stands in for a VM, or for the internet."""

    def __init__(self):
        super().__init__()
        with entered():
            self.namespace = self.enter_context(open(OWN_NAMESPACE))
        self.path = f"/proc/self/fd/{self.namespace.fileno()}"

    def inside(self):
        return entered(self.namespace.fileno())

    def run(self, *arguments, **options):
        with self.inside():
            return subprocess.run(arguments, text=True, check=True, stdout=subprocess.PIPE,
                                  timeout=PATIENCE, **options).stdout

    def ip(self, *commands):
        return self.run("ip", "-batch", "-", input="\n".join(commands))

    def suit_datapath(self):
        """The userspace datapath needs finished checksums. The kernel's gets every offload."""
        if USERSPACE:
            self.run("ethtool", "-K", "eth0", "tx", "off")

    def server(self, handler, port):
        with self.inside():
            return self.enter_context(Server(listen("0.0.0.0", port), handler))

    def http_server(self, port=80, **options):
        with self.inside():
            return self.enter_context(HttpServer(listen("0.0.0.0", port), **options))

    def connect(self, address, port, timeout=PATIENCE):
        with self.inside():
            sock = socket.create_connection((address, port), timeout)
        sock.settimeout(PATIENCE)
        return self.enter_context(Wire(sock))

    def frames(self):
        """A socket for whole frames on eth0."""
        with self.inside():
            sock = self.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
            sock.bind(("eth0", EVERY_PROTOCOL))
        sock.settimeout(PATIENCE)
        return sock


class Cloud(Fleet):
    """Its thread has a mount namespace of its own, so that VPCs' namespaces end with it."""

    def __init__(self, network, director):
        super().__init__(network)
        self.director = director
        self.hosts = {}

    def __enter__(self):
        super().__enter__()
        if not USERSPACE:
            subprocess.run(["modprobe", "tun"], check=True)  # a guest has no udev
        self.enter_context(kernel.private_mounts())
        self.network.ip("link add underlay type bridge", "link set underlay up")
        self.callback(self.network.ip, "link delete underlay")
        self.internet = self.enter_context(Machine())
        self.internet.ip("link add eth0 type bridge", "address add 203.0.113.1/24 dev eth0",
                         f"address add {INTERNET} dev lo", "link set lo up", "link set eth0 up")
        self.internet.suit_datapath()
        return self

    def add_host(self, name, gateway=False, vpc=None, **config):
        """Returns the FleetNode, started. Its `switch` is a Host."""
        number = len(self.hosts) + 1
        underlay = f"10.62.0.{number}"
        switch = self.enter_context(Host(None, None))
        switch.cable(f"under{number}", "eth1")
        self.network.ip(f"link set under{number} master underlay up")
        script = "echo 1 >/proc/sys/net/ipv4/conf/eth1/rp_filter\n" + (
            GUIDE.take("br-phy") if USERSPACE else "ip address add $underlay/24 dev eth1\n"
            "ip link set eth1 up\n")
        if gateway:
            with self.internet.inside():
                switch.cable(f"public{number}", "eth2")
            self.internet.ip(f"link set public{number} master eth0 up")
            script += GUIDE.take("br-ex")
        switch.run("sh", "-e", input=f"datapath={DATAPATH} underlay={underlay}\n{script}")
        settings = {"underlay": underlay, "datapath": DATAPATH, "run_dir": str(switch.folder),
                    "metadata": METADATA, **({"uplink_bridge": "br-ex"} if gateway else {}),
                    **(vpc or {})}
        node = self.hosts[name] = self.add_node(
            self.director, self.director.operator.create_token(f"node:{name}"), name,
            namespace=switch.namespace, vpc=settings, **config)
        node.switch, node.underlay = switch, underlay
        return node

    def interface(self, namespace, name):
        """A VirtualMachine's host, and the status of its first interface."""
        machine = self.director.operator.get("VirtualMachine", name, namespace)
        return self.hosts[machine["spec"]["node"]], machine["status"]["interfaces"][0]

    def cable(self, host, tap):
        """A Machine on a veth with that name. Register a VM with this `tap`, and call plug()."""
        machine = self.enter_context(Machine())
        self.hosts[host].switch.run(
            "ip", "link", "add", tap, "type", "veth", "peer", "name", "eth0", "netns", machine.path,
            pass_fds=[machine.namespace.fileno()])
        machine.suit_datapath()
        return machine

    def plug(self, machine, namespace, name):
        """Gives the Machine that VM's addresses, as `address` and `mac`. Returns it."""
        machine.host, interface = self.interface(namespace, name)
        machine.address, machine.mac, machine.bridge = (
            interface[key] for key in ("address", "mac", "bridge"))
        subnet = self.director.operator.get("Subnet", interface["subnet"], namespace)["spec"]
        subnet = ipaddress.ip_network(subnet["cidr"])
        machine.ip(f"link set eth0 address {machine.mac} mtu 1450 up", "link set lo up",
                   f"address add {machine.address}/{subnet.prefixlen} dev eth0",
                   f"route add default via {subnet[1]}")
        return machine
