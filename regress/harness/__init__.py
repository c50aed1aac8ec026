"""Runs the real programs in a private network namespace, among mocks, and watches from outside.

The scenarios, the demo and the benchmark share this package. It needs root, and not pytest.
NOVA_BUILD names the tree to run: a build folder or an installed prefix.

    with Network() as network, Node(POLICY) as node:
        node.start()
        service_a = node.serve("service-a")
        assert node.curl("x", "http://service-a/v1/orders/42").status == 200
        assert service_a.requests[0].headers["x-nova-peer"].endswith("/w/x")

    network.py   the namespace, its addresses, and mocks outside the node
    node.py      novad, novactl, the audit log and the metrics
    director.py  nova-director, and clients of its API
    postgres.py  a PostgreSQL server
    fleet.py     nodes under a director, each in a namespace of its own
    cloud.py     the same with VPCs: switches, an underlay, a gateway and stand-ins for VMs
    load.py      allowed and forbidden calls side by side, while a node is disturbed
    pod.py       a running pod, and sockets made inside it
    servers.py   a recording HTTP server, a scripted one, and their base
    wire.py      one connection, byte by byte or message by message, with or without TLS
    datagram.py  the datagram channel, and mocks for UDP and echo
    rings.py     a vsock driver on shared memory, and nova-vsock behind it
    outer.py     a guest for what may not be done on this machine
    container.py a cgroup with a network of its own, and the egress filter on it
    dns.py       a name server
    switch.py    a host with an Open vSwitch of its own
    pki.py       certificate authorities
    bundles.py   signing keys, policy bundles, and a server for them
    shim.py      a sandbox with no novad, and a stand-in for its syscall supervisor
    process.py   what /proc says of a process
    vmm.py       a stand-in for someone else's VMM
    vm.py        pods in microVMs
    tap_guest.py an ordinary VM on a TAP
    wait.py      waiting on a condition
"""

from .dns import DnsServer
from .network import OUTSIDE, OUTSIDE_V6, Network
from .node import BUILD, Node
from .pki import Authority, client_context
from .pod import Pod
from .servers import HttpServer, ScriptedServer, Server, echo, response
from .wait import PATIENCE, wait_for
from .wire import Closed, Wire, connect, request_head

__all__ = [
    "Authority", "BUILD", "Closed", "DnsServer", "HttpServer", "Network", "Node", "OUTSIDE",
    "OUTSIDE_V6", "PATIENCE", "Pod", "ScriptedServer", "Server", "Wire", "client_context",
    "connect", "echo", "request_head", "response", "wait_for",
]
