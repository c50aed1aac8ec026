"""A real director compiles VPCs for simulated nodes, which run nothing and only answer."""

import json

import pytest

from harness.simulated import Simulation
from harness.simulated_session import Kind, Refused
from harness.wait import wait_for

NAMESPACE = "default/default"
NETWORK = """
kind: VPC
metadata: { name: net }
spec: { cidr: 10.42.0.0/16 }
---
kind: Subnet
metadata: { name: web }
spec: { vpc: net, cidr: 10.42.0.0/20 }
---
kind: SecurityGroup
metadata: { name: peers }
spec: { ingress: [{ proto: any, fromGroup: peers }] }
"""


@pytest.fixture
def simulation():
    with Simulation() as made:
        yield made


def join(simulation, director, name, underlay, **more):
    return simulation.join(director, director.operator.create_token(f"node:{name}"),
                           capabilities=["nova.io/cap.vpc"], vpc={"underlay": underlay, **more})


def machine(name, node):
    return {"kind": "VirtualMachine", "metadata": {"name": name}, "spec": {
        "node": node, "networkInterfaces": [{"vpc": {"name": "net", "securityGroups": ["peers"]}}]}}


def specs(node, kind):
    directive = node.directives.get((Kind.NETWORK, "vpc-10000"))
    objects = json.loads(directive.body.partition(b"\n")[2])["objects"] if directive else []
    return [each["spec"] for each in objects if each["kind"] == kind]


def test_a_vpc_reaches_its_hosts_shows_their_answers_and_outlives_the_controller(
        make_director, database, simulation):
    director = make_director(database=database)
    operator = director.operator
    one, two = (join(simulation, director, f"n{n}", f"192.0.2.{n}") for n in (1, 2))
    gateway = join(simulation, director, "gw", "192.0.2.9", gateway=True)

    def apply(documents, state="SUCCEEDED"):
        return operator.wait_task(operator.apply(documents, NAMESPACE), state)

    def status():
        return operator.get("VPC", "net", NAMESPACE)["status"]

    apply(NETWORK)
    apply([machine(f"m{n}", f"n{1 + n % 2}") for n in range(200)])
    assert len(specs(one, "PortSecurity")) == len(specs(two, "DHCPLease")) == 100
    assert len(specs(one, "AddressSet")[0]["addresses"]) == 200
    assert status()["phase"] == "Ready" and "routerNode" not in status()

    operator.wait_task(operator.apply({"kind": "IPAMPool", "metadata": {"name": "public"},
                                       "spec": {"kind": "public", "cidr": "203.0.113.0/24"}}))
    assert specs(gateway, "VPCRouter") == [{"address": "203.0.113.2/24", "nextHop": "203.0.113.1"}]

    received = [each.received for each in (one, two, gateway)]
    director.restart_child("controller")
    apply(NETWORK)
    assert [each.received for each in (one, two, gateway)] == received

    two.failure = "PortSecurity vm-1-nic0: no such device"
    refusal = f"host n2 refused {two.failure}"
    assert refusal in apply(machine("last", "n2"), "FAILED")["message"]
    assert (status()["phase"], status()["message"]) == ("Degraded", refusal)
    two.failure = None
    two.connect(director)
    wait_for(lambda: status()["phase"] == "Ready", "the VPC to be Ready again")

    operator.wait_task(operator.apply({"kind": "Organization", "metadata": {"name": "default"},
                                       "status": {"phase": "Suspended"}}))
    assert [port["blocked"] for port in specs(one, "PortSecurity")] == [True] * 100


def test_a_reload_steers_new_vpcs_and_leaves_the_old_alone(make_director, simulation):
    director = make_director()
    operator = director.operator
    join(simulation, director, "a", "192.0.2.1", gateway=True)
    join(simulation, director, "b", "192.0.2.2", gateway=True)
    operator.apply([
        {"kind": "Node", "metadata": {"name": "b", "labels": {"edge": "yes"}}},
        {"kind": "IPAMPool", "metadata": {"name": "one"}, "spec": {"cidr": "203.0.113.0/24"}},
        {"kind": "IPAMPool", "metadata": {"name": "two"}, "spec": {"cidr": "198.51.100.0/24"}},
        {"kind": "Project", "metadata": {"name": "later", "namespace": "default"}}])

    def routed(namespace):
        operator.apply(NETWORK, namespace)
        operator.wait_task(operator.apply(machine("m", "a"), namespace))
        status = operator.get("VPC", "net", namespace)["status"]
        return status["vni"], status["routerNode"], status["publicAddress"]

    assert routed(NAMESPACE) == (10000, "a", "203.0.113.2")
    assert not director.reload(vpc={"vni_start": 9, "vni_end": 8})
    assert director.reload(vpc={"vni_start": 20000, "gateway_label": "edge", "public_pool": "two"})
    assert routed("default/later") == (20000, "b", "198.51.100.2")
    assert routed(NAMESPACE) == (10000, "a", "203.0.113.2")


def test_an_underlay_address_is_unicast_and_one_nodes_only(make_director, simulation):
    director = make_director()
    join(simulation, director, "first", "192.0.2.1", later="a key of a later version")
    assert director.operator.get("Node", "first")["status"]["vpc"] == {
        "underlay": "192.0.2.1", "gateway": False}
    with pytest.raises(Refused, match="192.0.2.1 is that of first"):
        join(simulation, director, "second", "192.0.2.1")
    for underlay in ("::ffff:192.0.2.1", "224.0.0.1", "255.255.255.255", "0.0.0.0", "fd00::1", 7):
        with pytest.raises(Refused, match="unicast IPv4"):
            join(simulation, director, "second", underlay)
    director.operator.delete("Node", "first")
    join(simulation, director, "second", "192.0.2.1")
