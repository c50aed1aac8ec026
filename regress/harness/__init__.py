"""Runs the real programs in a private network namespace, among mocks, and watches from outside.

The scenarios, the demo and the benchmark share this package. It needs root, and not pytest.
NOVA_BUILD names the tree to run: a build folder or an installed prefix.

    with Network() as network, Node(POLICY) as node:
        node.start()
        service_a = node.serve("service-a")
        assert node.curl("x", "http://service-a/v1/orders/42").status == 200
        assert service_a.requests[0].headers["x-nova-peer"].endswith("/w/x")

Each module's first line says what it is for. By subject:

    a node        network, node, pod, commands, load, findings
    a fleet       director, postgres, tenant, fleet, simulated, simulated_session, scripted_director
    VPCs          cloud, switch, frames, tap_guest
    sandboxes     vm, vmm, rings, shim, container, crun, images
    the kernel    process, kernel, outer (a guest for what may not be done on this machine)
    protocols     wire, http2, websocket, datagram, reference
    mocks         servers, sites, dns, pki, bundles, spire, vault
    the rest      wait, daemon, program, manual, date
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
