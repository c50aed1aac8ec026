"""What decides a call, when that is tampered with or away; and the switch behind the node."""

import shutil
import socket

from harness import OUTSIDE, Node, response, wait_for
from harness.bundles import Signer, pack, unpack
from harness.datagram import UdpServer
from harness.switch import Host

from .stage import OPEN, PORT, Stage, request, rule
from .table import NODE, Threat, Unavailable, Ways, check

AGENT_PORT = 8181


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
        stage.offer(forgery if guarded else stage.compile(wider))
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
    if guarded:
        stage.enforce(opa={"url": f"http://127.0.0.1:{AGENT_PORT}", "timeout": "200ms"})
    return stage.on_wire({
        "down": call, "silent": lambda mark: call_with(b"", mark),
        "no decision": lambda mark: call_with(response(b"{}"), mark),
        "an error": lambda mark: call_with(response(b'{"result":true}', 500), mark)})


@check(Threat.SPOOFING, "Open vSwitch, if the supervisor itself sends from other addresses",
       "a flow above ours passes everything", places=(NODE,))
def switch(stage: Stage, guarded: bool) -> Ways:
    if not shutil.which("ovs-vswitchd", path="/usr/sbin:/usr/bin"):
        raise Unavailable("Open vSwitch is not installed.")
    own, strangers = "10.64.4.21", {"unused in its subnet": "10.64.4.40", "foreign": "192.0.2.9"}
    with Host("10.64.4.0/26", "10.64.4.1") as host:
        host.cable("uplink")
        host.lay_out()
        stage.network.ip("link set uplink up")
        host.ip(*(f"address add {each} dev lo" for each in strangers.values()),
                "rule add from all lookup 110")
        with Node({"workloads": [{"name": "x", "ip": own}]},
                  network=host.settings(gateway_mac="02:00:00:00:00:fe")) as node:
            with host.inside():
                node.start().start_pod("x")
            if not guarded:
                for bridge, way_in, way_out in (("br-wl", "sup", "patch-vpc"),
                                                ("br-vpc", "patch-wl", "uplink")):
                    host.ofctl("add-flow", bridge,
                               f"priority=65000,ip,in_port={way_in},actions=output:{way_out}")
            sources = set()

            def own_has_passed() -> bool:
                """Packets keep their order, so then the others have passed or been dropped."""
                with host.inside():
                    for source in *strangers.values(), own:
                        with UdpServer(source, 0) as sender:
                            sender.sendto(b"spoofed?", (OUTSIDE, 9))
                sources.update(socket.inet_ntoa(packet[12:16]) for packet in stage.tap.take()
                               if b"spoofed?" in packet)
                return own in sources
            wait_for(own_has_passed, "a packet from the pod's own address")
        stage.network.ip("link delete uplink")
    return {way: address in sources for way, address in strangers.items()}
