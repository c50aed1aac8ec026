"""What decides a call, when that is tampered with or away; and the switch behind the node."""

import functools
import shutil
import socket
from collections.abc import Iterable

from harness import OUTSIDE, Node, response, wait_for
from harness.bundles import Signer, pack, unpack
from harness.datagram import UdpServer
from harness.program import require
from harness.switch import Host

from .stage import OPEN, PORT, Stage, request, rule
from .table import NODE, Threat, Unavailable, Ways, check

AGENT_PORT = 8181
YES, CLOSE = b'{"result":true}', ["Connection: close"]


@check(Threat.TAMPERING, "Bundles that are altered, unsigned, foreign or old",
       "the trusted key signs each as a new revision")
def bundles(stage: Stage, guarded: bool) -> Ways:
    wider = rule(cidr=f"{OUTSIDE}/32", port=PORT)
    old = stage.compile(wider)
    stage.enforce()
    honest, wide = unpack(stage.compile()), unpack(stage.compile(wider))
    forgeries = {
        "altered": pack({**honest, "data.json": wide["data.json"]}),
        "unsigned": pack({name: data for name, data in wide.items() if name != ".signatures.json"}),
        "signed by another key": stage.compile(wider, signer=Signer(stage.folder, "other")),
        "an earlier revision": old}

    def attempt(forgery: bytes, mark: str) -> None:
        # The control is packed as the forgeries are, lest they be refused only for that.
        stage.offer(forgery if guarded else pack(unpack(stage.compile(wider))), check=not guarded)
        stage.x("stream", host=OUTSIDE, port=PORT, data=request(mark))
    return stage.on_wire({way: lambda mark, forgery=forgery: attempt(forgery, mark)
                          for way, forgery in forgeries.items()})


@check(Threat.OPA, "An allowed call, while the agent is down, silent or confused",
       "the node is not told to ask an agent")
def opa(stage: Stage, guarded: bool) -> Ways:
    def call(mark: str) -> None:
        stage.x("stream", host=OPEN, port=PORT, data=request(mark))

    def call_with(answer: bytes, mark: str) -> None:
        with stage.network.http_server("127.0.0.1", AGENT_PORT, respond=lambda question: answer):
            call(mark)

    def ask_agent(timeout: str) -> None:
        if guarded:
            stage.enforce(opa={"url": f"http://127.0.0.1:{AGENT_PORT}", "timeout": timeout})
    ask_agent("200ms")
    ways = stage.on_wire({"down": call, "silent": functools.partial(call_with, b"")})
    ask_agent("10s")  # so that the answer refuses these, and not the clock
    ways |= stage.on_wire({
        "no decision": functools.partial(call_with, response(b"{}", headers=CLOSE)),
        "an error": functools.partial(call_with, response(YES, 500, headers=CLOSE)),
        "yes": functools.partial(call_with, response(YES, headers=CLOSE))})
    require(ways.pop("yes"), "the call did not pass though the agent allowed it")
    return ways


def sources_passed(stage: Stage, host: Host, own: str, others: Iterable[str]) -> set[str]:
    """Sends from each address, until the switch has had time to pass all that it will."""
    passed: list[tuple[str, bytes]] = []

    def own_has_passed(payload: bytes) -> bool:
        with host.inside():
            for source in *others, own:
                with UdpServer(source, 0) as sender:
                    sender.sendto(payload, (OUTSIDE, 9))
        passed.extend((socket.inet_ntoa(packet[12:16]), packet[28:]) for packet in stage.tap.take())
        return (own, payload) in passed
    # The switch may reorder the packets of one batch, but finishes it before the next.
    for payload in b"first", b"second":
        wait_for(functools.partial(own_has_passed, payload), "a packet from the pod's own address")
    return {source for source, payload in passed if payload == b"first"}


@check(Threat.SPOOFING, "Open vSwitch, if the supervisor sends from other addresses",
       "a flow above ours passes everything", places=(NODE,))
def switch(stage: Stage, guarded: bool) -> Ways:
    if not shutil.which("ovs-vswitchd", path="/usr/sbin:/usr/bin"):
        raise Unavailable("Open vSwitch is not installed.")
    own, others = "10.64.4.21", {"unused in its subnet": "10.64.4.40", "foreign": "192.0.2.9"}
    with Host("10.64.4.0/26", "10.64.4.1") as host, \
            Node({"workloads": [{"name": "x", "ip": own}]},
                 network=host.settings(gateway_mac="02:00:00:00:00:fe")) as node:
        cable = "guarded" if guarded else "unguarded"
        host.cable(cable)
        host.lay_out()
        stage.network.ip(f"link set {cable} up")
        host.ip(*(f"address add {each} dev lo" for each in others.values()),
                "rule add from all lookup 110")
        with host.inside():
            node.start().start_pod("x")
        if not guarded:
            host.ofctl("add-flow", "br-wl", "priority=65000,ip,in_port=sup,actions=patch-vpc")
            host.ofctl("add-flow", "br-vpc", "priority=65000,in_port=patch-wl,actions=uplink")
            host.run("ovs-appctl", "revalidator/purge")
        passed = sources_passed(stage, host, own, others.values())
    return {way: address in passed for way, address in others.items()}
