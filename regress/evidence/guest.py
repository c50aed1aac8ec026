"""Runs as root in the guest that vsock.py boots, and prints which calls got through."""

import contextlib
import json
import socket
import sys

from harness import Network, Node
from harness.node import is_inside

from . import remote

LOCAL_CID, HOST_CID = 1, 2


def main(host_boot: str, supervisor_ports: list[int], other_ports: list[int]) -> None:
    def dial(probe: remote.Probe, cid: int, ports: list[int]) -> dict[str, bool]:
        return {f"port {port}": bool(probe("vsock", cid=cid, port=port, host_boot=host_boot))
                for port in ports}
    with contextlib.ExitStack() as stack:
        stack.enter_context(Network())
        root = stack.enter_context(remote.unconfined({}))
        node = stack.enter_context(Node({"workloads": [{"name": "x"}]}, runtime={"hooks": "none"}))
        app = stack.enter_context(remote.in_pod(node.start(), "x"))
        ways = {"app": dial(app, HOST_CID, supervisor_ports),
                "root": dial(root, HOST_CID, supervisor_ports),
                "other ports": dial(root, HOST_CID, other_ports)}
        for port in other_ports:
            listener = stack.enter_context(socket.socket(socket.AF_VSOCK))
            listener.bind((LOCAL_CID, port))
            listener.listen()
        print(json.dumps({**ways, "other ports, on loopback": dial(root, LOCAL_CID, other_ports)}))


if __name__ == "__main__":
    if not is_inside():
        sys.exit("this runs only in the guest that vsock.py boots")
    main(*json.loads(sys.argv[1]))
