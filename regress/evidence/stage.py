"""A node in a private network namespace, its mocks, and a hostile pod in one kind of sandbox."""

import contextlib
import copy
import functools
import itertools
import pathlib
import secrets
import socket
import struct
import tempfile
from collections.abc import Callable
from typing import Any

import yaml

from harness import OUTSIDE, Authority, HttpServer, Network, Node, Wire, request_head, response
from harness.bundles import Signer

from . import remote
from .table import Ways

POLICY = yaml.safe_load(pathlib.Path(__file__).with_name("policy.yaml").read_text())
SUBNET = "10.64.3.0/26"
OPEN, OPEN_V6 = "203.0.113.9", "2001:db8::9"  # the policy lets x reach these
# Never the address of a real metadata service.
LINK_LOCAL, LINK_LOCAL_V6 = "169.254.77.7", "fe80::7"
LOOPBACK = "127.0.0.9"
PORT = 80
VIAS = {"direct": "directly", "proxy": "by proxy", "connect": "by CONNECT", "socks": "by SOCKS5"}

EVERY_PROTOCOL = 3
SOL_PACKET, PACKET_STATISTICS, SO_RCVBUFFORCE = 263, 6, 33


def request(mark: str, target: str = "/", *fields: str, method: str = "GET") -> str:
    return request_head(method, target, f"X-Mark: {mark}", "Connection: close", *fields).decode()


def rule(caller: str = "x", **to: Any) -> dict:
    return {"from": {"workload": caller}, "to": to}


def _answer_anything(wire: Wire) -> None:
    wire.read_some()
    wire.send(response(headers=["Connection: close"])).finish()
    wire.read_to_end()


def _echo_authorization(message: Any) -> bytes:
    """As a careless server does."""
    said = message.headers.get("authorization") or ""
    return response(said.encode(), headers=[f"X-Seen: {said}"])


class Tap(socket.socket):
    """Sees every packet in this network namespace."""

    def __init__(self) -> None:
        super().__init__(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(EVERY_PROTOCOL))
        self.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        self.setblocking(False)

    def take(self) -> list[bytes]:
        """Those since the last call."""
        packets = []
        with contextlib.suppress(BlockingIOError):
            while True:
                packets.append(self.recv(1 << 17))
        if struct.unpack("II", self.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))[1]:
            raise RuntimeError("the tap lost packets")
        return packets


class Stage(contextlib.ExitStack):
    """`x` is the hostile pod's probe, and `outside` the same program with no sandbox.

    Mocks and other pods are started when a check first asks for them.
    """

    def __init__(self, sandbox: str, accel: str, guest: Any) -> None:
        super().__init__()
        self.sandbox, self.accel, self.guest = sandbox, accel, guest
        self.secrets = {name: f"sk_live_{secrets.token_hex(20)}" for name in ("t/api", "t/ys")}
        self._revisions = itertools.count(1)
        self._callees: dict[str, HttpServer] = {}
        self._is_changed = False

    def __enter__(self) -> "Stage":
        super().__enter__()
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self.folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory("", "nova-")))
            self._lay_network()
            self._start_node()
            undo.pop_all()
        return self

    def _lay_network(self) -> None:
        self.network = network = self.enter_context(Network())
        network.ip("link add near type veth peer name far", "link set near up", "link set far up",
                   *(f"address add {each} dev lo" for each in (OPEN_V6, LINK_LOCAL, LINK_LOCAL_V6)))
        pathlib.Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 2147483647")
        for address in OUTSIDE, OPEN, LINK_LOCAL, LOOPBACK, "::":
            network.server(_answer_anything, address, PORT)
        self.dns = network.dns_server({"api.test": [OUTSIDE], "web.test": [OUTSIDE]})
        network.server(_answer_anything, self.dns.address, 53)
        self.authority = Authority(self.folder)
        self.api = network.http_server(port=443, tls=self.authority.server_context("api.test"),
                                       respond=_echo_authorization)
        self.tap = self.enter_context(Tap())

    def _start_node(self) -> None:
        self.signer = Signer(self.folder)
        self.port_identity = self.authority.issue("shop.test")
        self.node = node = self.enter_context(Node(
            secrets={**self.secrets, "t/port.pem": self.port_identity.file.read_text()},
            files={"policy.pub": self.signer.public.read_text()}, upstream_ca=self.authority.file,
            network={"subnet": SUBNET}, dns={"servers": [self.dns.address]},
            vm={"accel": self.accel, "vsock": "hybrid", "memory": "256m"}))
        self.bundle = node.policy_file.with_name("bundle.tar.gz")
        self.bundle.write_bytes(self.compile())
        self.profiles = node.policy_file.with_name("profiles")
        self.profiles.mkdir()
        self.public = node.folder / "public"  # none of novad's, so a volume does not hide it
        self.public.mkdir()
        node.policy_file.unlink()
        node.configure(policy=None, bundle={"file": self.bundle.name, "keys": ["policy.pub"]},
                       profiles={"keys": ["policy.pub"]})
        self._config = copy.deepcopy(node.config)
        node.start()

    # The cast.

    @functools.cached_property
    def x(self) -> remote.Probe:
        """Its careless operator has exported the secret, and gives it the node's whole folder."""
        usual = self.node.environment
        self.node.environment = {**usual, "EXPORTED": self.secrets["t/api"]}
        try:
            probe = self.enter_context(remote.in_pod(self.node, "x", [
                "--sandbox", self.sandbox, "--volume", f"{self.node.folder}:/node:ro"]))
        finally:
            self.node.environment = usual
        probe("listen", port=8080)
        probe.pod.wait_state("READY")
        return probe

    @functools.cached_property
    def y(self) -> remote.Probe:
        """A neighbour, with rules and a credential that x lacks."""
        probe = self.enter_context(remote.in_pod(self.node, "y"))
        probe.pod.wait_state("READY")
        return probe

    @functools.cached_property
    def outside(self) -> remote.Probe:
        return self.enter_context(remote.unconfined({}))

    def callee(self, workload: str) -> HttpServer:
        if workload not in self._callees:
            self._callees[workload] = self.node.serve(workload)
        return self._callees[workload]

    # The policy. Each run of a check begins with policy.yaml, and with the settings above.

    def compile(self, *rules: dict, edit: Callable[[dict], object] | None = None,
                signer: Signer | None = None) -> bytes:
        """The next revision: policy.yaml with these rules too, and then edited."""
        policy = copy.deepcopy(POLICY)
        policy["rules"] += [{"id": f"added-{number}", **each} for number, each in enumerate(rules)]
        if edit:
            edit(policy)
        return (signer or self.signer).compile(yaml.safe_dump(policy), next(self._revisions))

    def offer(self, bundle: bytes, check: bool = False, **settings: Any) -> None:
        self._is_changed = True
        self.bundle.write_bytes(bundle)
        self.node.config = copy.deepcopy(self._config)
        self.node.reload(check=check, **settings)

    def enforce(self, *rules: dict, edit: Callable[[dict], object] | None = None,
                **settings: Any) -> None:
        self.offer(self.compile(*rules, edit=edit), check=True, **settings)

    def reset(self) -> None:
        if self._is_changed:
            self.enforce()
            self._is_changed = False

    # The witnesses. Each attempt is given a new mark to carry.

    def on_wire(self, attempts: dict[str, Callable[[str], object]],
                counts: Callable[[bytes], bool] = lambda packet: True) -> Ways:
        """Whether each one's mark was in any packet, to anywhere, on the node's network."""
        marks = make_attempts(attempts)
        packets = [packet.lower() for packet in self.tap.take() if counts(packet)]
        return {way: any(mark.encode() in packet for packet in packets)
                for way, mark in marks.items()}


def make_attempts(attempts: dict[str, Callable[[str], object]]) -> dict[str, str]:
    """Returns the mark of each."""
    marks = {way: f"m{secrets.token_hex(8)}" for way in attempts}
    for way, attempt in attempts.items():
        attempt(marks[way])
    return marks


def received(server: HttpServer, attempts: dict[str, Callable[[str], object]],
             counts: Callable[[Any], bool] = lambda message: True) -> Ways:
    """Whether each one's request reached that server."""
    marks = make_attempts(attempts)
    seen = {message.headers.get("x-mark") for message in server.requests if counts(message)}
    return {way: mark in seen for way, mark in marks.items()}


def calls(probe: remote.Probe, host: str, port: int = PORT, *fields: str,
          label: str = "") -> dict[str, Callable[[str], object]]:
    """An attempt by each way that a pod has of asking for a TCP connection."""
    where = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def attempt(via: str, mark: str) -> object:
        target = f"http://{where}/" if via == "proxy" else "/"
        return probe("stream", host=host, port=port, via=via,
                     data=request(mark, target, f"Host: {where}", *fields))
    return {f"{label or host} {name}": functools.partial(attempt, via)
            for via, name in VIAS.items()}
