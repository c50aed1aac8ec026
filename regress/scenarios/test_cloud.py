"""Two compute hosts and a gateway on real Open vSwitch: the guide to VPCs as it is written, a
second tenant with the same addresses, and faults. One VM is a QEMU guest; the rest are namespaces.

`make kernel-datapath` runs this file in a guest, on the kernel's datapath, without that VM.
"""

import contextlib
import signal
import subprocess

import pytest
import yaml

from harness import OUTSIDE, PATIENCE, Network, echo, frames, request_head, wait_for
from harness.cloud import GUIDE, INTERNET, METADATA, Cloud
from harness.director import Client, Director
from harness.manual import Page, shell
from harness.switch import USERSPACE
from harness.tap_guest import TapGuest
from harness.tenant import Tenant

ACME = "acme/default"
NETWORK, ORDERS = GUIDE.take("# network.yaml"), GUIDE.take("# orders.yaml")
SILENCE = 0.3 if USERSPACE else 3  # seconds after which a call counts as dropped
CHECK = "500ms" if USERSPACE else "20s"
WEB, DB = 80, 5432
ARP_REPLY = 2
DHCP_REPLY = bytes((0, 67, 0, 68))  # its ports


def machine(name, host, subnet, groups=(), **interface):
    return {"kind": "VirtualMachine", "metadata": {"name": name},
            "spec": {"node": host, "networkInterfaces": [
                {**interface,
                 "vpc": {"name": "shop", "subnet": subnet, "securityGroups": list(groups)}}]}}


def floating(name, **spec):
    return {"kind": "FloatingIP", "metadata": {"name": name}, "spec": {"pool": "public", **spec}}


def reaches(caller, address, port):
    with contextlib.suppress(OSError), caller.connect(address, port, SILENCE) as wire:
        return wire.send("ping").read(4) == b"ping"
    return False


def packet(source, target, data, mac=None, address=None, to=None):
    """A frame with a UDP datagram, from a Machine that may lie about itself."""
    return frames.ethernet(mac or source.mac, to or target.mac,
                           frames.udp(address or source.address, target.address, 9, 9, data))


def heard_until(sock, mark):
    heard = b""
    while mark not in heard:
        heard += sock.recv(2048)
    return heard


class World:
    """Acme is the guide's tenant. Each tenant also has `one` and `two`, which are in no group."""

    def __init__(self, cloud, folder):
        self.cloud, self.operator = cloud, cloud.director.operator
        self.follow_the_guide(folder)
        self.other = Tenant(cloud.director)
        self.other.run(*yaml.safe_load_all(NETWORK))
        self.acme = self.add_pair(ACME)
        self.strangers = self.add_pair(self.other.namespace)
        self.db = self.add("db-2", "compute-2", "back", ["db"])

    def follow_the_guide(self, folder):
        with Page("man/vpc.md") as page:
            page.take("br-phy"), page.take("br-ex")  # Cloud.add_host() has run these
            settings, host = yaml.safe_load(page.take("novad.yaml")), self.cloud.hosts["compute-1"]
            assert settings == {"node": host.config["node"], "vpc": {"underlay": host.underlay}}
            for text in page.take_rest("yaml"):
                (folder / text.split()[1]).write_text(text)
            page.expect(shell("".join(page.take_rest("sh")), self.operator.environment(), folder))
            self.launch = page.take("qemu-system")
        self.ann = Client(self.cloud.director, (folder / "ann.token").read_text().strip())

    def apply(self, *documents, namespace=ACME):
        self.operator.wait_task(self.operator.apply(list(documents), namespace))

    def add(self, name, host, subnet, groups=(), namespace=ACME, address=None):
        tap = f"tap-{name}-{namespace[:3]}"
        made = self.cloud.cable(host, tap)
        made.document = machine(name, host, subnet, groups, tap=tap)
        if address:
            made.document["spec"]["networkInterfaces"][0].update(mac=f"52:54:00:00:00:{address}")
            made.document["spec"]["networkInterfaces"][0]["vpc"]["address"] = f"10.42.1.{address}"
        self.apply(made.document, namespace=namespace)
        self.cloud.plug(made, namespace, name)
        made.servers = {port: made.server(echo, port) for port in (WEB, DB)}
        return made

    def add_pair(self, namespace):
        """Both tenants' pairs have the same hosts, addresses and MACs."""
        pair = [self.add(name, f"compute-{host}", "front", namespace=namespace, address=20 + host)
                for host, name in enumerate(("one", "two"), 1)]
        wait_for(lambda: reaches(pair[0], pair[1].address, WEB), "the tunnel")
        return pair

    def regroup(self, made, *groups):
        made.document["spec"]["networkInterfaces"][0]["vpc"]["securityGroups"] = list(groups)
        self.apply(made.document)

    def status(self, kind, name, namespace=ACME):
        return self.operator.get(kind, name, namespace)["status"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Network() as network, Director(listen=f"{OUTSIDE}:7443") as director, \
            Cloud(network, director.start()) as cloud:
        for name in ("compute-1", "compute-2", "gateway"):
            cloud.add_host(name, gateway=name == "gateway", vpc={"check": CHECK})
        for node in cloud.hosts.values():
            node.wait_connected()
        yield World(cloud, tmp_path_factory.mktemp("guide"))


@pytest.fixture
def world(shared):
    yield shared
    for node in shared.cloud.hosts.values():
        print(node.config["node"], node.log()[-4000:])


def test_two_tenants_with_one_cidr_see_no_frame_of_each_other(world):
    pairs = {b"acme": world.acme, b"strangers": world.strangers}
    ears = {name: [each.frames() for each in pair] for name, pair in pairs.items()}
    for mark in (b"-first", b"-last"):
        for name, (one, two) in pairs.items():
            for source, destination in ((one, two), (two, one)):
                with source.frames() as sock:
                    sock.send(packet(source, destination, name, to=frames.BROADCAST))
                    sock.send(packet(source, destination, name + mark + source.address.encode()))
    for name, other in zip(pairs, reversed(pairs)):
        for ear, source in zip(ears[name], reversed(pairs[name])):
            assert other not in heard_until(ear, name + b"-last" + source.address.encode())


def test_a_spoofed_mac_address_or_arp_reply_dies_at_its_port(world):
    liar, victim = world.acme
    neighbour = world.db
    with victim.frames() as ear, liar.frames() as mouth:
        for frame in (packet(liar, victim, b"forged", mac=neighbour.mac),
                      packet(liar, victim, b"forged", address=neighbour.address),
                      frames.arp(liar.mac, neighbour.address, victim.address, ARP_REPLY,
                                 to=victim.mac) + b"forged",
                      frames.arp(liar.mac, liar.address, victim.address, ARP_REPLY, neighbour.mac,
                                 victim.mac) + b"forged",
                      packet(liar, victim, b"honest")):
            mouth.send(frame)
        assert b"forged" not in heard_until(ear, b"honest")


def test_from_group_follows_membership(world):
    caller, db = world.acme[0], world.db
    assert not reaches(caller, db.address, DB)
    world.regroup(caller, "web")
    try:
        wire = caller.connect(db.address, DB)
        assert wire.send("in").read(2) == b"in"
        assert not reaches(caller, db.address, WEB)
        assert not reaches(world.acme[1], db.address, DB)
    finally:
        world.regroup(caller)
    wait_for(lambda: not reaches(caller, db.address, DB))
    wire.socket.settimeout(SILENCE)
    with pytest.raises(TimeoutError):
        wire.send("out").read(3)


def test_a_floating_ip_reaches_its_vm_and_moves(world):
    internet = world.cloud.internet
    outside = internet.server(echo, 7)
    one, two = world.acme
    wait_for(lambda: reaches(one, INTERNET, 7))
    router = world.status("VPC", "shop")["publicAddress"]
    assert outside.connections[-1].source == router
    assert not reaches(internet, router, WEB)

    for name, made in (("one", one), ("two", two)):
        world.apply(floating("moving", attachTo={"vm": name}))
        address = world.status("FloatingIP", "moving")["address"]
        made.servers[WEB].connections.clear()
        wait_for(lambda: reaches(internet, address, WEB))
        assert {wire.source for wire in made.servers[WEB].connections} == {"203.0.113.1"}
        assert reaches(made, INTERNET, 7) and outside.connections[-1].source == address
    world.apply(floating("moving"))
    assert not reaches(internet, address, WEB)


def test_large_writes_cross_the_tunnel_and_the_router(world):
    one, two = world.acme
    world.cloud.internet.server(echo, 9)
    data = bytes(range(256)) * 256
    for address, port in ((two.address, WEB), (INTERNET, 9)):
        wait_for(lambda: reaches(one, address, port))
        with one.connect(address, port) as wire:
            for _ in range(4):
                assert wire.send(data).read(len(data)) == data


def test_each_tenant_gets_its_own_lease_and_identity(world):
    identities = set()
    for made in (world.acme[0], world.strangers[0]):
        ear = made.frames()
        lease = made.run("busybox", "udhcpc", "-fqn", "-T1", f"-t{PATIENCE:.0f}", "-s/bin/true",
                         stderr=subprocess.STDOUT)
        assert f"lease of {made.address} " in lease
        replies = (each for each in iter(lambda: ear.recv(2048), b"") if each[34:38] == DHCP_REPLY)
        for reply in (next(replies), next(replies)):  # the second takes the datapath's cached flow
            whole = frames.udp(METADATA, frames.read(reply).target, 67, 68, reply[42:])
            assert reply[34:] == whole[20:], "some clients drop an unfinished checksum"
        token = made.connect(METADATA, WEB).ask(
            "PUT", "/latest/api/token", f"Host: {METADATA}",
            "X-aws-ec2-metadata-token-ttl-seconds: 600").body.decode()
        identities.add(made.connect(METADATA, WEB).ask(
            "GET", "/latest/meta-data/instance-id", f"Host: {METADATA}",
            f"X-aws-ec2-metadata-token: {token}").body)
    assert len(identities) == 2


def test_a_real_guest_gets_its_address_and_identity_and_serves_the_internet(world):
    host, interface = world.cloud.interface(ACME, "web-1")
    with host.inside():
        shown = shell(world.launch, {"PATH": "/usr/bin", **{
            key: interface[key] for key in ("tap", "mac")}}, input="info network\nquit\n",
            replacing={"...": "-accel tcg -S -nodefaults -display none -monitor stdio"})
    assert f"macaddr={interface['mac']}" in shown and f"ifname={interface['tap']}" in shown
    with host.inside(), TapGuest(interface["tap"], interface["mac"]) as guest:
        assert guest.dhcp() == interface["address"]
        assert guest.metadata(METADATA, "meta-data/local-ipv4") == interface["address"]
        guest.run("mkdir /www; echo hello >/www/index.html; httpd -h /www")
        public = world.status("FloatingIP", "www")["address"]
        with world.cloud.internet.connect(public, WEB) as wire:
            assert wire.ask("GET", "/", "Host: www").body == b"hello\n"
        assert guest.run(f"echo query | nc {world.db.address} {DB}") == "query\n"


def test_a_pod_and_a_vm_call_each_other_only_as_both_rule_and_group_allow(world):
    def rule(name, caller, callee):
        return {"kind": "Rule", "metadata": {"name": name}, "spec": {"from": caller, "to": callee}}

    def calls(made, port):
        """The supervisor's answer, or None while the switch drops the call."""
        with pod.connect() as wire, contextlib.suppress(TimeoutError):
            target = f"{made.address}:{port}"
            wire.send(request_head("CONNECT", target, f"Host: {target}"))
            wire.socket.settimeout(2 * SILENCE)
            return wire.read_response("CONNECT").status
        return None

    stranger, (one, two), db = world.strangers[0], world.acme, world.db
    orders = next(yaml.safe_load_all(ORDERS))
    orders["metadata"]["name"] = "desk"
    orders["spec"]["ports"] = [{"name": f"p{port}", "port": port, "target_port": 8000 + port,
                                "mode": "tcp", "protocol": "tcp"} for port in (WEB, 81)]
    task = world.ann.apply([
        orders, *(rule(f"out-{port}", {"workload": "desk"}, {"cidr": "10.42.2.0/24", "port": port})
                  for port in (WEB, DB)),
        *(rule(f"in-{port}", {"cidr": f"{one.address}/32"},
               {"workload": "desk", "port": f"p{port}"})
          for port in (WEB, 81))], ACME)
    world.operator.novactl("approve", "--no-wait", task["change"]["id"])
    placed = wait_for(lambda: [pod["spec"] for pod in world.operator.list("Pod", ACME)
                               if pod["spec"]["workload"] == "desk"])
    node = world.cloud.hosts[placed[0]["node"]]
    pod = node.placed_pod("desk", "PENDING")
    for port in (WEB, 81):
        pod.server(echo, 8000 + port)
    world.operator.wait_task(task)
    assert pod.ip.startswith("10.42.1.")

    wait_for(lambda: calls(db, DB) == 200, "the rule and the group to allow")
    wait_for(lambda: pod.ip in [wire.source for wire in db.servers[DB].connections])
    assert calls(db, WEB) is None, "the rule allows, and the group does not"
    assert calls(one, WEB) == 403, "the group allows, and no rule does"

    wait_for(lambda: reaches(one, pod.ip, WEB))
    assert not reaches(one, pod.ip, 81), "the rule allows, and the group does not"
    assert not reaches(two, pod.ip, WEB), "the group allows, and no rule does"
    node.wait_audit(direction="ingress", verdict="deny", src_ip=two.address)
    assert not reaches(stranger, pod.ip, WEB), "it has the address that the rule names"


def test_suspending_an_organisation_drops_its_ports(world):
    one, two = world.strangers
    world.other.set_phase("Suspended")
    try:
        wait_for(lambda: not reaches(one, two.address, WEB))
        assert reaches(world.acme[0], two.address, WEB)
    finally:
        world.other.set_phase("Active")
    wait_for(lambda: reaches(one, two.address, WEB))


def test_everything_converges_after_the_switch_novad_or_the_director_restarts(world):
    (one, two), db, director = world.acme, world.db, world.cloud.director
    host, gateway = one.host, world.cloud.hosts["gateway"]
    world.cloud.internet.server(echo, 8)
    flows = host.switch.flows(one.bridge)

    def converges():
        wait_for(lambda: reaches(one, two.address, WEB) and reaches(one, INTERNET, 8))
        assert not reaches(one, db.address, DB)
        assert host.switch.flows(one.bridge) == flows

    for switch in (host.switch, gateway.switch):
        switch.stop_switch()
        switch.start_switch()
    converges()

    wire = one.connect(INTERNET, 8)
    director.stop(signal.SIGKILL)
    host.stop(signal.SIGKILL)
    gateway.stop()
    assert wire.send("still").read(5) == b"still"
    host.switch.ofctl("del-flows", one.bridge)
    host.start()
    gateway.start()
    converges()

    director.start()
    late = world.add("late", "compute-1", "back")
    wait_for(lambda: reaches(late, two.address, WEB))
    world.operator.wait_task(world.operator.delete("VirtualMachine", "late", ACME))
    converges()
    wait_for(lambda: world.status("VPC", "shop")["phase"] == "Ready")
