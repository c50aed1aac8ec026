"""How a host keeps its VPCs, on a real Open vSwitch. A scripted director gives the objects."""

import json
import socket

import pytest

from harness import PATIENCE, kernel, wait_for
from harness.bundles import Signer
from harness.cloud import METADATA
from harness.fleet import Fleet
from harness.scripted_director import Script, ScriptedDirector
from harness.simulated_session import Kind, Outcome
from harness.switch import Host

UNDERLAY = "10.62.0.1"
APPLIED, REMOVED = (Outcome.APPLIED, ""), (Outcome.REMOVED, "")


def objects(vni, *taps, **port):
    ports = [(tap, f"10.42.1.{number}", f"02:00:00:00:00:{number:02x}")
             for number, tap in enumerate(taps, 2)]
    return [
        {"kind": "OverlayNetwork", "name": f"vpc-{vni}", "spec": {
            "vni": vni, "cidr": "10.42.0.0/16", "mtu": 1450, "local": UNDERLAY, "peers": [],
            "members": [{"address": address, "mac": mac, "host": UNDERLAY}
                        for _, address, mac in ports]}},
        {"kind": "NetworkSegment", "name": f"vpc-{vni}-front",
         "spec": {"cidr": "10.42.1.0/24", "gateway": "10.42.1.1", "dhcp": True}},
        *({"kind": "PortSecurity", "name": f"vm-{tap}", "spec": {
            "tap": tap, "address": address, "allowedMac": mac, "defaultIngress": "allow",
            "defaultEgress": "allow", **port}} for tap, address, mac in ports)]


class VpcScript(Script):
    def sign(self, vni, listed, signer=None, start="nova-network 1\n", **changes):
        body = {"version": 1, "node": "node-1", "vni": vni, "revision": self.revision + 1,
                "objects": listed, **changes}
        return (signer or self.signer).token((start + json.dumps(body)).encode())

    def give(self, vni, statement):
        """Returns the outcome. A statement of None withdraws the VPC."""
        self.put(Kind.NETWORK, f"vpc-{vni}", statement)
        return self.outcome(Kind.NETWORK, f"vpc-{vni}")

    def apply(self, vni, *taps, **port):
        return self.give(vni, self.sign(vni, objects(vni, *taps, **port)))


@pytest.fixture
def script(tmp_path):
    made = VpcScript(tmp_path)
    made.publish("workloads: []")
    return made


@pytest.fixture
def node(network, script):
    with kernel.private_mounts(), Host(None, None) as switch, Fleet(network) as fleet:
        made = fleet.add_node(
            network.enter_context(ScriptedDirector(script)), "token-1", "node-1",
            namespace=switch.namespace,
            vpc={"underlay": UNDERLAY, "datapath": "netdev", "run_dir": str(switch.folder),
                 "metadata": METADATA, "vni_end": 10099, "check": "100ms"})
        made.switch = switch
        made.wait_connected()
        yield made


def networks(node, *names):
    return json.loads(node.novactl("networks", "--json", *names).stdout)


def bridges(node):
    return node.switch.vsctl("list-br").split()


def is_open(node, tap):
    number = node.switch.vsctl(f"get Interface {tap} ofport").strip()
    return len(node.switch.flows("br-vpc10001", f"in_port={number}")) > 1


def test_a_host_takes_only_what_is_signed_for_it_and_refuses_object_by_object(
        node, script, tmp_path):
    assert script.description["vpc"] == {"underlay": UNDERLAY, "gateway": False}
    assert "nova.io/cap.vpc" in script.description["capabilities"]
    stale = script.sign(10001, objects(10001, "tap-old"))
    assert script.apply(10001, "tap-a") == script.apply(10001, "tap-a", "tap-b") == APPLIED
    flows, report = node.switch.flows("br-vpc10001"), script.reports["vpc-10001"]
    assert (report["flows"], report["refused"]) == (len(flows), [])
    port = report["ports"]["vm-tap-b"]
    assert 0 < port["flows"] == len(node.switch.flows("br-vpc10001", f"cookie={port['cookie']}/-1"))

    other = objects(10001, "tap-c")
    for statement, cause in [
            (stale, "is older than"),
            (script.sign(10001, other, Signer(tmp_path, "stranger")), "are not believed"),
            (script.sign(10001, other, start="nova-pod 1\n"), "a statement of another kind"),
            (script.sign(10001, other, node="node-2"), "on the node node-2"),
            (script.sign(10002, objects(10002, "tap-c")), "those of VNI 10002"),
            (script.sign(10001, other, version=2), "reads only version 1")]:
        result, why = script.give(10001, statement)
        assert result == Outcome.FAILED and why.startswith("OverlayNetwork vpc-10001: ")
        assert cause in why
    assert "outside this host's vpc.vni_start" in script.apply(10100, "tap-c")[1]
    assert (bridges(node), node.switch.flows("br-vpc10001")) == (["br-vpc10001"], flows)
    assert script.give(10100, None) == REMOVED
    assert "no such directive" in script.give("010001", script.sign(10001, other))[1]

    # The port that cannot stand does not keep the other from being shut.
    why = ('PortSecurity vm-eth0: tap "eth0" does not start with this host\'s vpc.tap_prefix, '
           '"tap"')
    assert script.apply(10001, "tap-a", "eth0", blocked=True) == (Outcome.FAILED, why)
    assert {"tap-b", "eth0"}.isdisjoint(node.switch.vsctl("list-ports br-vpc10001").split())
    assert [each["name"] for each in script.reports["vpc-10001"]["refused"]] == ["vm-eth0"]
    vpc, = networks(node, "10001")
    assert [(each["phase"], each.get("blocked")) for each in vpc["objects"][2:]] == [
        ("Ready", True), ("Degraded", None)]
    assert why in node.novactl("networks").stdout
    assert node.status()["vpcs"] == {"Pending": 0, "Ready": 0, "Degraded": 1, "failure": why}
    assert node.metric("nova_vpcs", phase="Degraded") == 1
    assert "no VPC \"7\"" in node.novactl("networks", "7", check=False).stderr

    # Nor does a list from a later director keep a suspension out. Only the signer can do that.
    assert script.apply(10001, "tap-a") == APPLIED
    later = [*objects(10001, "tap-a", blocked=True), {"kind": "Mirror", "name": "m", "spec": {}}]
    for changes in {"node": "node-2"}, {"revision": 1}, {}:
        assert is_open(node, "tap-a") and networks(node)[0]["objects"][2]["blocked"] is False
        assert "no kind" in script.give(10001, script.sign(10001, later, **changes))[1]
    wait_for(lambda: not is_open(node, "tap-a"), "the port to be shut")
    assert b"vpc-10001" not in (node.state_dir / "directives").read_bytes()
    last = script.sign(10001, objects(10001, "tap-a"))
    assert script.give(10001, last) == APPLIED and is_open(node, "tap-a")

    assert script.give(10001, None) == REMOVED
    assert "is older than" in script.give(10001, last)[1]
    assert bridges(node) == [] and "tap-a" not in node.switch.ip("link show")


def test_a_host_repairs_by_itself_and_prunes_only_on_a_directors_word(node, script):
    switch = node.switch
    assert script.apply(10001, "tap-a") == script.apply(10002, "tap-b") == APPLIED
    flows = switch.flows("br-vpc10001")
    switch.ofctl("add-flow", "br-vpc10001", "priority=65535,actions=normal")
    wait_for(lambda: script.reports["vpc-10001"]["removed"] == 1, "a report of the drift")
    assert switch.flows("br-vpc10001") == flows and node.metric("nova_vpc_repairs_total") >= 1

    # While a helper waits for the switch, the engine goes on.
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(switch.folder / "silent"))
        silent.listen()
        silent.settimeout(PATIENCE)
        (switch.folder / "silent").rename(switch.folder / "br-vpc10001.mgmt")
        with silent.accept()[0]:
            script.publish("workloads: [{ name: web }]")
            assert script.outcome() == APPLIED
    wait_for(lambda: script.outcome(Kind.NETWORK, "vpc-10001")[0] == Outcome.FAILED, "the fault")
    assert script.apply(10002, "tap-b", "tap-c") == APPLIED

    switch.stop_switch()
    switch.start_switch()
    wait_for(lambda: script.outcome(Kind.NETWORK, "vpc-10001") == APPLIED, "the repair")
    assert switch.flows("br-vpc10001") == flows

    # Cut off, it has what it kept.
    node.cut_off()
    node.stop()
    assert switch.flows("br-vpc10001") == flows
    switch.vsctl("del-br br-vpc10001")
    node.start(wait=False)
    wait_for(lambda: "br-vpc10001" in bridges(node) and switch.flows("br-vpc10001") == flows,
             "the bridge to be back")

    # With nothing kept, it touches nothing until a snapshot says which VPCs are gone.
    node.stop()
    (node.state_dir / "directives").unlink()
    del script.directives[Kind.NETWORK, "vpc-10002"]
    node.start(wait=False)
    wait_for(lambda: node.status().get("director", {}).get("failure"), "a call that fails")
    assert node.metric("nova_vpc_rounds_total") == 0 and len(bridges(node)) == 2
    node.reconnect()
    wait_for(lambda: bridges(node) == ["br-vpc10001"], "the leftover to go")
    wait_for(lambda: [each["phase"] for each in networks(node)] == ["Ready"], "the VPC")

    node.novactl("upgrade")
    wait_for(lambda: [each["phase"] for each in networks(node)] == ["Ready"], "the VPC")
    assert switch.flows("br-vpc10001") == flows and node.metric("nova_vpc_flows_added_total") == 0
