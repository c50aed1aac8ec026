"""What the scenarios for pods by cgroup, and for the evaluation of runtime policies, share."""

import json

import pytest

WORKLOADS = """
workloads:
  - { name: x, tenant: t, labels: { app: x } }
  - { name: y, tenant: t, labels: { app: y } }
rules:
  - { id: out, from: { workload: x }, to: { cidr: 198.51.100.0/24, port: 80 } }
"""
FIRST, SECOND = "192.0.2.11", "192.0.2.12"


def document(name, *behaviors, mode="enforce", app="x", **spec):
    """A RuntimePolicy, to add to WORKLOADS."""
    return "---\n" + json.dumps({
        "apiVersion": "runtime.nirmata.io/v1alpha1", "kind": "RuntimePolicy",
        "metadata": {"name": name},
        "spec": {"mode": mode, "podSelector": {"matchLabels": {"app": app}},
                 "behaviors": behaviors, **spec}}) + "\n"


def deny(behavior, *values, **rule):
    return {behavior: {"deny": rule or {"values": values}}}


def declare(node, cgroup, name="box", workload="x", check=True, **fields):
    """The cgroup is a Cgroup, or any text."""
    entry = {"pod_uid": name, "workload_id": workload, "cgroup": getattr(cgroup, "path", cgroup)}
    return node.novactl("endpoint", "apply", "-", input=json.dumps({**entry, **fields}),
                        check=check)


@pytest.fixture(name="dead_end")
def dead_end_fixture(network):
    """A link to FIRST and SECOND, on which nobody listens."""
    network.ip("link add near type veth peer name far", "link set far up", "link set near up",
               "address add 192.0.2.1/24 dev near")


def may_send(cgroup, address):
    """Whether the kernel lets a process in the cgroup send a datagram there."""
    result = cgroup.run("bash", "-c", f"echo hello >/dev/udp/{address}/9")
    assert result.returncode == 0 or "not permitted" in result.stderr, result.stderr
    return result.returncode == 0
