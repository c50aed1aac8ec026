"""How long a VPC's ports take to stand on real Open vSwitch, and what one changed port rewrites.

Two compute hosts share the ports, each a TAP with no VM on it. Every port is in one group that
admits its own members, which is the costly case. A change ends when its task does: both hosts have
then answered.
"""

import io
import re
import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from bench.fleet import PATIENCE, Document, finish
from bench.growth_table import Row, print_rows
from harness import OUTSIDE, Network, wait_for
from harness.cloud import Cloud
from harness.director import Director

HOSTS = ("a", "b")
BRIDGE = "br-vpc10000"
NETWORK = """
kind: VPC
metadata: { name: net }
spec: { cidr: 10.42.0.0/16 }
---
kind: Subnet
metadata: { name: all }
spec: { vpc: net, cidr: 10.42.0.0/20 }
---
kind: SecurityGroup
metadata: { name: peers }
spec:
  ingress:
    - { proto: tcp, ports: [22, 80, 443], from: [0.0.0.0/0] }
    - { proto: tcp, ports: [5432], fromGroup: peers }
"""


@dataclass(frozen=True)
class Change:
    milliseconds: float
    rewritten: int  # flows, on both hosts


def machine(number: int, groups: list[str]) -> Document:
    return {"kind": "VirtualMachine", "metadata": {"name": f"vm{number}"},
            "spec": {"node": HOSTS[number % len(HOSTS)],
                     "networkInterfaces": [{"vpc": {"name": "net", "securityGroups": groups}}]}}


def ages(node: Any) -> dict[str, float]:
    """Each flow, and the seconds since it was written."""
    found = {}
    for line in node.switch.ofctl("dump-flows", BRIDGE).splitlines():
        if age := re.search(r"duration=([\d.]+)s", line):
            found[re.sub(r"(duration|n_packets|n_bytes)=\S+", "", line)] = float(age[1])
    return found


def change(cloud: Cloud, request: Callable[[], Document]) -> Change:
    """Counts by the switch's own ages, so a flow that is written again unchanged counts too."""
    before = [ages(node) for node in cloud.hosts.values()]
    time.sleep(1)
    start = time.monotonic()
    finish(cloud.director, request())
    seconds = time.monotonic() - start
    rewritten = 0
    for old, node in zip(before, cloud.hosts.values()):
        new = ages(node)
        rewritten += len(old.keys() - new.keys())
        rewritten += sum(flow not in old or age < old[flow] + 1 for flow, age in new.items())
    return Change(seconds * 1000, rewritten)


def recover(node: Any) -> float:
    flows = len(ages(node))
    node.switch.stop_switch()
    start = time.monotonic()
    node.switch.start_switch()
    wait_for(lambda: f"flow_count={flows}" in node.switch.run(
        "sh", "-c", f"ovs-ofctl -OOpenFlow14 dump-aggregate {BRIDGE} 2>&1; sleep 0.1"),
        "the flows", PATIENCE)
    return time.monotonic() - start


def run(size: int, rounds: int) -> dict[str, float]:
    # A fleet prints its nodes' logs as it ends.
    with redirect_stdout(io.StringIO()), Network() as network, \
            Director(listen=f"{OUTSIDE}:7443") as director, \
            Cloud(network, director.start()) as cloud:
        operator = director.operator
        for name in HOSTS:
            cloud.add_host(name).wait_connected()
        finish(director, operator.apply(NETWORK))
        start = time.monotonic()
        finish(director, operator.apply([machine(i, ["peers"]) for i in range(size)]))
        figures = {"All ports, from nothing, s": time.monotonic() - start,
                   "Flows on each host": len(ages(cloud.hosts["a"]))}
        for title, numbers, groups in (("A port joins", range(size, size + rounds), ["peers"]),
                                       ("A port leaves its group", range(rounds), [])):
            changes = [change(cloud, lambda: operator.apply(machine(i, groups))) for i in numbers]
            figures[f"{title}, ms"] = statistics.median(each.milliseconds for each in changes)
            figures[f"{title}: flows rewritten"] = max(each.rewritten for each in changes)
        figures["After the switch restarts, s"] = recover(cloud.hosts["a"])
        return figures


def convergence(options: Namespace) -> None:
    sizes = (max(options.ports // 10, options.rounds, len(HOSTS)), options.ports)
    usual, large = (run(size, options.rounds) for size in sizes)
    print_rows("a VPC's ports", sizes, [
        Row(title, [usual[title], large[title]], 1 if title.endswith(", s") else 0,
            growth=1 if title.endswith("rewritten") else None) for title in usual])


MEASURES = {"vpc": convergence}


def measure(chosen: list[str], options: Namespace) -> None:
    for key in chosen:
        MEASURES[key](options)
