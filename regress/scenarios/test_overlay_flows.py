"""nova-overlay on a real switch. The test plays the engine, and the far end of every port.

`make kernel-datapath` runs this file in a guest, where it takes the kernel's datapath.
"""

import contextlib
import errno
import ipaddress
import itertools
import re
import socket

import pytest

from harness import PATIENCE, frames, process, wait_for
from harness.frames import ACK, BROADCAST, SYN, arp, ethernet, icmp, tcp, udp
from harness.switch import DATAPATH, USERSPACE, Host
from monitor import overlay
from monitor.overlay import (
    BLOCKED, DHCP_CLIENT, EGRESS, INGRESS, METADATA, METADATA_MAC, PODS_MAC, ROUTER_MAC, UNDERLAY,
    address_set, mac_of, member, peer, port, port_range, rule, segment)

VNI, OTHER_VNI, BRIDGE = 10042, 10043, "br-vpc10042"
CIDR, GATEWAY, OUTSIDE = "10.42.0.0/16", "10.42.1.1", "192.0.2.80"
A, B, C = "10.42.1.2", "10.42.1.3", "10.42.2.2"
FAR, POD, POD2 = "10.42.1.7", "10.42.1.8", "10.42.1.9"
PEER, PEER_MAC, UNDERLAY_MAC = "10.62.0.2", "02:00:00:00:00:02", "02:00:00:00:00:01"
TAPS = {A: "tap-a", B: "tap-b", C: "tap-c", POD: "", POD2: ""}
DEVICES = {A: "tap-a", B: "tap-b", C: "tap-c", "pods": f"nvp{VNI}", "metadata": f"nvm{VNI}",
           "router": f"nvr{VNI}", "uplink": f"nvu{VNI}", "underlay": "eth1",
           "their a": "tap-x", "their b": "tap-y", "their metadata": f"nvm{OTHER_VNI}"}
SEGMENTS = [segment("10.42.1.0/24", GATEWAY), segment("10.42.2.0/24", "10.42.2.1")]
THEIRS = [overlay.network(OTHER_VNI, CIDR), member(A), member(B), *SEGMENTS,
          port(A, "tap-x"), port(B, "tap-y")]
fresh = itertools.count(20000)  # source ports, so that no test meets another's connections


def plan(ports=None, sets=(), gone=()):
    """`ports` maps an address to its flags, and then the records that follow its own."""
    records = [overlay.network(VNI, CIDR, UNDERLAY), peer(PEER), member(FAR, PEER),
               *(member(each) for each in TAPS if each not in gone), *SEGMENTS, *sets]
    for address, tap in TAPS.items():
        flags, *more = (ports or {}).get(address, [DHCP_CLIENT])
        records += [port(address, tap, flags), *more] * (address not in gone)
    return records + [overlay.router("203.0.113.3/24", "203.0.113.1")]


class Stage(Host):
    """A gateway with two tenants' VPCs on one range."""

    def _build(self):
        super()._build()
        self.run("sysctl", "-qw", "net.ipv6.conf.default.disable_ipv6=1")
        self.ends = {}
        self.wire(*DEVICES)
        self.vsctl(f"add-br br-ex -- set Bridge br-ex datapath_type={DATAPATH} -- add-br br-phy "
                   f"-- set Bridge br-phy datapath_type={DATAPATH} "
                   f"other_config:hwaddr={UNDERLAY_MAC} -- add-port br-phy eth1")
        self.ip(f"address add {UNDERLAY}/24 dev br-phy", "link set br-phy arp off up")
        self.helper = self.start_helper()
        self.apply(THEIRS)

    def wire(self, *names):
        self.ip(*(command for name in names for command in (
            f"link add {DEVICES[name]} up type veth peer name x{DEVICES[name]}",
            f"link set x{DEVICES[name]} up")))
        with self.inside():
            for name in names:
                end = self.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
                end.bind((f"x{DEVICES[name]}", 0x0003))
                self.ends[name] = end

    def start_helper(self, uplink="br-ex", role="engine", vpc=None):
        vpc = vpc or overlay.settings(self.folder, uplink, userspace=USERSPACE)
        with self.inside():
            return self.enter_context(overlay.Helper("overlay", self.folder, vpc, role))

    def apply(self, records):
        reply = self.helper.apply(records)
        assert reply.error == 0 and not any(each.error for each in reply.results.values()), reply
        if reply.added or reply.removed:
            self.run("ovs-appctl", "revalidator/purge")  # or else it takes a moment
        return reply

    def send(self, name, *sent):
        """Returns the frames that came out, by where. The last ARP answer follows them all."""
        for frame in sent:
            self.ends[name].send(frame)
        witness, heard = self.ends["their b"], {}
        witness.settimeout(PATIENCE)
        for _ in range(2 if USERSPACE else 6):
            witness.send(arp(mac_of(B), B, "10.42.2.1"))
            while frames.read(frame := witness.recv(2048)).source != "10.42.2.1":
                heard.setdefault("their b", []).append(frame)
        for where, end in self.ends.items():
            end.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while frame := end.recv(2048):
                    heard.setdefault(where, []).append(frame)
        return heard

    def hears(self, name, *sent):
        return {where: [frames.read(each) for each in found]
                for where, found in self.send(name, *sent).items()}

    def reaches(self, *packets):
        """Sends from the port that has their source address. Returns where they came out."""
        source = socket.inet_ntoa(packets[0][12:16])
        name, mac, to = {POD: ("pods", PODS_MAC, PODS_MAC), POD2: ("pods", PODS_MAC, PODS_MAC),
                         GATEWAY: ("router", ROUTER_MAC, mac_of(A)),
                         OUTSIDE: ("router", ROUTER_MAC, mac_of(A))}.get(
                             source, (source, mac_of(source), ROUTER_MAC))
        return [where for where, found in self.send(
            name, *(ethernet(mac, to, each) for each in packets)).items() for _ in found]

    def calls(self, source, target, number, protocol=tcp):
        return self.reaches(protocol(source, target, next(fresh), number)) != []

    def layout(self):
        return {bridge: self.vsctl(f"list-ports {bridge}").split()
                for bridge in self.vsctl("list-br").split()}


@pytest.fixture(scope="module")
def shared():
    with Stage(None, None) as made:
        yield made


@pytest.fixture
def stage(shared):
    shared.apply(plan())
    shared.send(A)
    return shared


def test_members_reach_each_other_and_never_the_other_tenant(stage):
    frame = ethernet(mac_of(A), mac_of(B), udp(A, B, next(fresh), 53))
    assert stage.send(A, frame) == {B: [frame]}
    assert stage.send("their a", frame) == {"their b": [frame]}
    assert stage.hears(A, ethernet(mac_of(A), ROUTER_MAC, icmp(A, C))) == {
        C: [(mac_of(A), mac_of(C), A, C)]}
    assert stage.send("their a", ethernet(mac_of(A), mac_of(C), icmp(A, C))) == {}
    assert stage.reaches(icmp(A, OUTSIDE)) == stage.reaches(icmp(A, GATEWAY)) == ["router"]


def test_arp_is_answered_at_the_asking_port(stage):
    for asked, mac in [(B, mac_of(B)), (FAR, mac_of(FAR)), (POD, mac_of(POD)),
                       (GATEWAY, ROUTER_MAC), (METADATA, METADATA_MAC)]:
        assert stage.hears(A, arp(mac_of(A), A, asked)) == {A: [(mac, mac_of(A), asked, A)]}
    assert stage.send(A, arp(mac_of(A), A, A), arp(mac_of(A), A, "10.42.1.99")) == {}
    assert stage.hears("router", arp(ROUTER_MAC, GATEWAY, A)) == {
        "router": [(mac_of(A), ROUTER_MAC, A, GATEWAY)]}


def test_spoofed_frames_die_at_their_port(stage):
    mine, victim = mac_of(A), mac_of(B)
    advertisement = (bytes.fromhex("6000000000103aff" "fe80" + "00" * 13 + "01" "ff02" + "00" * 13)
                     + b"\x01\x86" + bytes(15))
    spoofed = [
        ethernet(mac_of(C), victim, icmp(A, B)), ethernet(mine, victim, icmp(C, B)),
        ethernet(mac_of(C), victim, icmp(C, B)), ethernet(mine, victim, icmp(OUTSIDE, B)),
        arp(mine, GATEWAY, B, 2, to=victim), arp(mine, A, B, 2, to=victim), arp(mine, C, B),
        arp(mine, A, B, claimed_mac=mac_of(C)), arp(mac_of(C), A, B, claimed_mac=mine),
        ethernet(mine, victim, advertisement, 0x86dd),
        ethernet(mine, "33:33:00:00:00:01", advertisement, 0x86dd),
        ethernet(mine, METADATA_MAC, tcp(B, METADATA, next(fresh), 80)),
        ethernet(victim, BROADCAST, udp("0.0.0.0", "255.255.255.255", 68, 67))]
    number = stage.vsctl("get Interface tap-a ofport").strip()

    def refused():
        listing = stage.ofctl("dump-flows", BRIDGE, f"table=0,in_port={number}")
        return int(re.search(r"n_packets=(\d+).* priority=100,", listing)[1])
    before = refused()
    assert stage.send(A, *spoofed) == {}
    stage.run("ovs-appctl", "revalidator/purge")
    wait_for(lambda: refused() == before + len(spoofed), "the port's own count")


def test_nothing_is_flooded_or_tagged(stage):
    mine, victim = mac_of(A), mac_of(B)
    assert stage.send(
        A, ethernet(mine, BROADCAST, icmp(A, B)), ethernet(mine, victim, icmp(A, "224.0.0.1")),
        ethernet(mine, victim, icmp(A, "255.255.255.255")),
        ethernet(mine, victim, icmp(A, "10.42.1.255")),
        ethernet(mine, mac_of("10.42.1.99"), icmp(A, "10.42.1.99")),
        *(ethernet(mine, victim, tag + b"\x08\x00" + icmp(A, B), kind)
          for tag in (b"\0\0", b"\0\7") for kind in (0x8100, 0x88a8))) == {}


def test_rogue_dhcp_is_dropped_even_in_fragments(stage):
    def offers():
        return [stage.reaches(udp(A, B, 67, 68)), stage.reaches(udp(A, B, next(fresh), 68)),
                stage.reaches(*frames.fragments(udp(A, B, 67, 68, bytes(1500)), 1400, next(fresh)))]
    assert offers() == [[], [], []]
    assert stage.reaches(*frames.fragments(udp(A, B, 67, 68, bytes(99)), 8, next(fresh))) == []
    stage.apply(plan({A: [0]}))
    assert offers() == [[B], [B], [B, B]]


def test_metadata_service_knows_a_port_by_its_address(stage):
    arrived = {"metadata": [(mac_of(A), METADATA_MAC, A, METADATA)]}
    stage.apply(plan({A: [INGRESS | EGRESS | DHCP_CLIENT, port_range("10.42.0.0/16")]}))
    for to, packet in [(BROADCAST, udp("0.0.0.0", "255.255.255.255", 68, 67)),
                       (ROUTER_MAC, udp(B, METADATA, 68, 67)),
                       (ROUTER_MAC, tcp(A, METADATA, 1024, 80))]:
        assert stage.hears(A, ethernet(mac_of(A), to, packet)) == arrived
    assert stage.send(A, ethernet(mac_of(A), METADATA_MAC, tcp(B, METADATA, 1024, 80))) == {}
    assert not stage.calls(B, METADATA, 22) and not stage.calls(POD, METADATA, 80)

    def answer(packet):
        return stage.hears("metadata", ethernet(METADATA_MAC, METADATA_MAC, packet))
    assert answer(tcp(METADATA, A, 80, 1024, SYN | ACK)) == {
        A: [(METADATA_MAC, mac_of(A), METADATA, A)]}
    assert answer(udp(METADATA, A, 67, 68)) == {A: [(METADATA_MAC, mac_of(A), METADATA, A)]}
    assert answer(udp(METADATA, A, 67, 67)) == {
        A: [(METADATA_MAC, mac_of(A), METADATA, "255.255.255.255")]}
    for packet in [tcp(METADATA, POD, 80, 1024), tcp(METADATA, FAR, 80, 1024), tcp(B, A, 80, 1024),
                   tcp(METADATA, OUTSIDE, 80, 1024), tcp(METADATA, "0.0.0.1", 80, 1024),
                   udp(METADATA, A, 53, 53)]:
        assert answer(packet) == {}


def test_rules_allow_just_their_protocol_ports_and_range(stage):
    stage.apply(plan({
        A: [INGRESS, rule("tcp", "10.42.1.0/24", 8000, 8100), rule("udp", C, 53),
            rule("icmp", "0.0.0.0/0"), rule("tcp", "0.0.0.0/1", 0, 1), rule("udp", OUTSIDE)],
        C: [EGRESS, rule("any", A, egress=True), rule("tcp", B, 1, 65535, egress=True)]}))
    assert [each for each in (7999, 8000, 8063, 8064, 8100, 8101) if stage.calls(B, A, each)] == [
        8000, 8063, 8064, 8100]
    assert not stage.calls(C, A, 8000) and not stage.calls(B, A, 8000, udp)
    assert stage.calls(C, A, 53, udp) and not stage.calls(B, A, 53, udp)
    assert stage.reaches(icmp(OUTSIDE, A)) == [A] and stage.calls(OUTSIDE, A, 9, udp)
    assert stage.calls(C, B, 65535) and not stage.calls(C, B, 53, udp)
    assert not stage.calls(C, OUTSIDE, 80) and stage.calls(A, OUTSIDE, 80)
    for number, arrive in [(53, [A, A]), (54, [])]:
        packet = udp(C, A, next(fresh), number, bytes(2000))
        assert stage.reaches(*frames.fragments(packet, 1400, next(fresh))) == arrive


def test_fragments_that_the_tracker_held_never_reach_the_other_tenant(stage):
    """It hands back 32 at a time, and the rest with the next packet that it sees."""
    number = next(fresh)
    assert stage.reaches(udp(A, B, number, 53)) + stage.reaches(udp(B, A, 53, number)) == [B, A]
    stage.apply(plan({B: [INGRESS]}))
    packet = udp(A, B, number, 53, bytes(48000))
    assert stage.reaches(*frames.fragments(packet, 1200, next(fresh))) == []
    frame = ethernet(mac_of(A), mac_of(B), udp(A, B, next(fresh), 53))
    assert stage.send("their a", frame) == {"their b": [frame]}


def test_fragments_that_the_tracker_held_keep_their_sender(stage):
    number = next(fresh)
    assert stage.reaches(udp(A, B, number, 53)) + stage.reaches(udp(B, A, 53, number)) == [B, A]
    stage.apply(plan({A: [EGRESS]}))
    packet = udp(A, B, number, 53, bytes(48000))
    assert stage.reaches(*frames.fragments(packet, 1200, next(fresh))) == []
    assert stage.reaches(icmp(C, OUTSIDE)) == ["router"]
    stage.apply(plan())
    packet = udp(A, C, next(fresh), 53, bytes(2000))
    assert stage.reaches(*frames.fragments(packet, 1400, next(fresh))) == [C, C]


def test_answers_pass_until_the_rule_is_withdrawn(stage):
    closed = INGRESS | EGRESS
    caller, callee = [closed, rule("tcp", B, 22, egress=True)], [closed, rule("tcp", A, 22)]
    stage.apply(plan({A: caller, B: callee}))
    number = next(fresh)
    call = tcp(A, B, number, 22)
    onward, back = tcp(A, B, number, 22, ACK), tcp(B, A, 22, number, ACK)
    assert stage.reaches(tcp(B, A, 22, number, SYN | ACK)) == stage.reaches(back) == []
    assert stage.reaches(call) == [B] and stage.reaches(tcp(B, A, 22, number, SYN | ACK)) == [A]
    assert stage.reaches(icmp(B, A, 3, 4, call)) == [A]
    assert stage.reaches(icmp(B, A, 3, 4, tcp(A, B, next(fresh), 22))) == []
    for ports, passes in [({A: caller, B: [closed]}, False), ({A: [closed], B: callee}, False),
                          ({A: caller, B: callee}, True)]:
        stage.apply(plan(ports))
        assert stage.reaches(onward) + stage.reaches(back) == [B, A] * passes


def test_only_a_connections_own_ends_may_send_errors_about_it(stage):
    stage.apply(plan({A: [INGRESS], B: [INGRESS, rule("udp", A, 53)]}))
    number = next(fresh)
    call, answer = udp(A, B, number, 53), udp(B, A, 53, number)
    assert stage.reaches(call) + stage.reaches(answer) == [B, A]
    for source, target, quoted, arrives in [(C, A, call, []), (C, B, answer, []),
                                            (POD, A, call, []), (B, A, call, [A]),
                                            (A, B, answer, [B]), (OUTSIDE, A, call, [A]),
                                            (GATEWAY, B, answer, [B])]:
        assert stage.reaches(icmp(source, target, 3, 3, quoted)) == arrives
    assert stage.reaches(icmp(C, POD, 3, 3, udp(POD, FAR, number, 53))) == [], "unknown here"
    stage.apply(plan({B: [INGRESS, rule("udp", A, 54)]}))
    assert stage.reaches(icmp(A, B, 3, 3, answer)) == []


def test_answer_cannot_be_steered_to_another_port_by_its_mac(stage):
    stage.apply(plan({B: [INGRESS]}))
    number = next(fresh)
    answer = udp(A, OUTSIDE, 53, number)
    assert stage.reaches(udp(OUTSIDE, A, number, 53)) + stage.reaches(answer) == [A, "router"]
    assert stage.send(A, ethernet(mac_of(A), mac_of(B), answer)) == {}


def test_forgotten_connection_is_taken_up_by_its_caller_alone(stage):
    number = 20000 + next(fresh)  # one that a kernel would choose
    onward, back = tcp(A, B, number, 22, ACK), tcp(B, A, 22, number, ACK)
    stage.apply(plan({B: [INGRESS]}))
    assert stage.reaches(back) + stage.reaches(onward) == [A]
    stage.apply(plan({A: [INGRESS], B: [INGRESS, rule("tcp", A, 22)]}))
    assert stage.reaches(back) + stage.reaches(onward) + stage.reaches(back) == [B, A]


def test_next_holder_of_an_address_inherits_no_connection(stage):
    number = next(fresh)
    assert stage.reaches(udp(A, C, 53, number)) + stage.reaches(udp(B, C, 53, number)) == [C, C]
    stage.apply(plan(gone=[B]))
    stage.apply(plan({A: [INGRESS], B: [INGRESS]}))
    assert stage.reaches(udp(C, A, number, 53)) + stage.reaches(udp(C, B, number, 53)) == [A]


def test_full_connection_table_opens_nothing(stage):
    def limit(count):
        stage.run("ovs-appctl", "dpctl/ct-set-limits", f"zone={32768 + VNI},limit={count}")
    stage.apply(plan({A: [INGRESS], B: [INGRESS, rule("udp", A, 53)]}))
    limit(1)
    stage.calls(A, C, 80)
    number = next(fresh)
    stage.reaches(udp(A, B, number, 53))
    heard = stage.reaches(udp(B, A, 53, number)) + stage.reaches(udp(C, B, number, 53))
    limit(131072)
    assert heard == []


def test_first_group_ends_the_connections_made_before_it(stage):
    number = next(fresh)
    assert stage.reaches(udp(A, B, number, 53)) + stage.reaches(udp(B, A, 53, number)) == [B, A]
    stage.apply(plan({B: [INGRESS]}))
    assert stage.reaches(udp(B, A, 53, number)) + stage.reaches(udp(A, B, number, 53)) == []


def test_set_follows_its_members_at_one_flow_each(stage):
    many = range(0xffffffe0, 0xffffffff)
    ports = {A: [INGRESS | EGRESS, *(rule("tcp", each, 80) for each in many), rule("tcp", 7, 5432),
                 rule("udp", 7, egress=True)], C: [INGRESS, rule("any", 7)]}

    def with_members(*addresses):
        return stage.apply(plan(ports, [
            *address_set(7, addresses), *(r for each in many for r in address_set(each, [C]))]))
    with_members(B)
    assert stage.calls(B, A, 5432) and stage.calls(C, A, 80) and stage.calls(A, B, 53, udp)
    assert not any([stage.calls(B, A, 80), stage.calls(C, A, 5432), stage.calls(POD, A, 5432),
                    stage.calls(A, POD, 53, udp)])
    assert with_members(B, POD)[3:6] == (1, 0, 0)
    assert stage.calls(POD, A, 5432) and stage.calls(A, POD, 53, udp)
    assert with_members(POD)[3:6] == (0, 1, 0)
    assert not stage.calls(B, A, 5432) and not stage.calls(B, C, 5432)


def test_pods_are_known_by_address_on_their_one_link(stage):
    def from_pods(packet):
        return stage.hears("pods", ethernet(PODS_MAC, PODS_MAC, packet))
    assert from_pods(icmp(POD, A)) == {A: [(mac_of(POD), mac_of(A), POD, A)]}
    assert from_pods(icmp(POD, POD2)) == {"pods": [(mac_of(POD), PODS_MAC, POD, POD2)]}
    assert from_pods(icmp(POD, OUTSIDE)) == {"router": [(mac_of(POD), ROUTER_MAC, POD, OUTSIDE)]}
    assert from_pods(icmp(A, B)) == {} and stage.calls(POD, POD, 80)
    assert stage.send(A, ethernet(mac_of(A), mac_of(POD), icmp(A, OUTSIDE))) == {}
    stage.apply(plan({POD2: [INGRESS, rule("tcp", A, 80)]}))
    assert stage.calls(A, POD2, 80) and not stage.calls(POD, POD2, 80)


def test_appliance_forwards_for_its_ranges_alone(stage):
    stage.apply(plan({A: [0, *map(port_range, ["192.0.2.0/24", A, "192.0.2.0/24"])]}))
    assert list(stage.send(A, ethernet(mac_of(A), mac_of(B), icmp(OUTSIDE, B)))) == [B]
    assert list(stage.send(B, ethernet(mac_of(B), mac_of(A), icmp(B, OUTSIDE)))) == [A]
    assert stage.send(A, ethernet(mac_of(A), mac_of(B), icmp("192.0.3.1", B))) == {}
    assert stage.send(B, ethernet(mac_of(B), mac_of(A), icmp(B, "192.0.3.1"))) == {}
    call = udp(B, OUTSIDE, next(fresh), 53)
    assert list(stage.send(B, ethernet(mac_of(B), mac_of(A), call))) == [A]
    assert stage.reaches(icmp(A, B, 3, 4, call)) == [B]


def test_router_cannot_pass_for_a_member(stage):
    for source, arrives in [(OUTSIDE, [A]), (GATEWAY, [A]), (B, []), (METADATA, [])]:
        frame = ethernet(ROUTER_MAC, mac_of(A), icmp(source, A))
        assert list(stage.send("router", frame)) == arrives


def test_blocked_port_neither_sends_nor_hears(stage):
    stage.apply(plan({A: [BLOCKED], POD: [BLOCKED]}))
    for one, other in [(A, B), (B, A), (POD, B), (B, POD), (A, METADATA), (OUTSIDE, A)]:
        assert not stage.calls(one, other, 80)
    assert stage.send(A, arp(mac_of(A), A, B)) == {} and stage.calls(B, POD2, 80)


def test_tunnel_takes_frames_only_from_peers(stage):
    def through(source, vni, target=A):
        inner = ethernet(mac_of(FAR), mac_of(target), icmp(FAR, target))
        return stage.send("underlay", ethernet(
            PEER_MAC, UNDERLAY_MAC, frames.vxlan(source, UNDERLAY, vni, inner)))
    stage.ip(f"neighbour replace {PEER} lladdr {PEER_MAC} dev br-phy")
    stage.run("ovs-appctl", "tnl/neigh/set", "br-phy", PEER, PEER_MAC)
    assert list(through(PEER, VNI)) == [A]
    assert through("10.62.0.66", VNI) == through(PEER, OTHER_VNI) == through(PEER, VNI, FAR) == {}

    frame = ethernet(mac_of(A), mac_of(FAR), udp(A, FAR, next(fresh), 53))
    (where, (outer,)), = stage.send(A, frame).items()
    assert where == "underlay" and frames.read(outer)[2:] == (UNDERLAY, PEER)
    assert int.from_bytes(outer[46:49], "big") == VNI and outer[50:] == frame


def test_one_changed_port_rewrites_only_its_own_flows(stage):
    ports = {A: [INGRESS | EGRESS, port_range("0.0.0.0/0"), port_range("10.0.0.0/8"),
                 rule("tcp", "0.0.0.0/1", 0, 1023), rule("udp", 7, 1, 65534, egress=True),
                 rule("icmp", B), rule("any", "0.0.0.0/0", egress=True),
                 rule("tcp", "0.0.0.0", 22)]}
    records, before = plan(ports, address_set(7, [])), set(stage.flows(BRIDGE))
    reply = stage.apply(records)
    after, changed = set(stage.flows(BRIDGE)), reply.results[records.index(port(A, "tap-a", 12))]
    assert {line.split(",")[0] for line in before ^ after} == {f"cookie={changed.cookie:#x}"}
    assert reply[2:6] == (len(after), len(after - before), len(before - after), 0)
    assert len({each.cookie for each in reply.results.values()}) == len(TAPS)
    assert len(stage.flows(BRIDGE, f"cookie={changed.cookie:#x}/-1")) == changed.flows
    assert stage.apply(records)[3:6] == (0, 0, 0)


def test_drift_is_repaired(stage):
    before = stage.flows(BRIDGE), stage.layout()
    stage.ofctl("add-flow", BRIDGE, "priority=999,actions=NORMAL")
    stage.ofctl("del-flows", BRIDGE, "table=10,arp,arp_tpa=" + B)
    stage.ofctl("mod-flows", BRIDGE, f"table=30,ip,nw_dst={C},actions=drop")
    assert stage.apply(plan())[3:6] == (2, 2, 0)
    assert (stage.flows(BRIDGE), stage.layout()) == before

    stage.vsctl(f"del-port tap-b -- set Interface nvx{VNI} options:key={OTHER_VNI + 1} "
                f"-- set Bridge {BRIDGE} fail_mode=standalone -- del-port nvu{VNI}")
    stage.ip("link delete tap-a")
    stage.wire(A)
    stage.apply(plan())
    assert stage.layout() == before[1] and stage.calls(A, B, 80)
    assert stage.vsctl(f"get Interface nvx{VNI} options:key -- get-fail-mode {BRIDGE}").split() == [
        f'"{VNI}"', "secure"]


def test_restarted_switch_passes_nothing_until_its_flows_are_back(stage):
    before = stage.flows(BRIDGE)
    stage.stop_switch()
    reply = stage.helper.apply(plan())
    assert reply.error == errno.EIO and f"{BRIDGE}.mgmt" in reply.fault
    stage.start_switch()
    stage.vsctl("set Open_vSwitch . external_ids:restarted=yes")  # which waits for it
    stage.apply(THEIRS)
    assert not stage.calls(A, B, 80)
    assert stage.apply(plan()).repaired == 0 and stage.flows(BRIDGE) == before
    assert stage.calls(A, B, 80)
    assert f"zone={32768 + VNI},limit=131072" in stage.run("ovs-appctl", "dpctl/ct-get-limits")


def test_port_that_cannot_be_had_holds_up_no_other(stage):
    taps = {"10.42.1.20": "tap-missing", "10.42.1.21": "tap-x"}
    records = plan()
    records[2:2] = map(member, taps)
    records[-1:-1] = itertools.starmap(port, taps.items())
    before = stage.layout()
    assert [(each.error, each.why) for each in stage.helper.apply(records).results.values()
            if each.error] == [(errno.ENODEV, "there is no device tap-missing"),
                               (errno.EBUSY, f"tap-x is already a port of br-vpc{OTHER_VNI}")]
    assert stage.layout() == before and stage.calls(A, B, 80)
    reply = stage.start_helper("br-none").apply(plan())
    assert "no bridge br-none" in reply.results[len(plan()) - 1].why


def test_only_our_own_leftovers_are_pruned(stage):
    before = stage.layout()
    others = {"br-vpc10050": 'note="a,\\"b\\nc"', "br-vpc9999": "nova-vni=9999"}
    stage.vsctl(" ".join(f"-- add-br {name} -- set Bridge {name} datapath_type={DATAPATH} "
                         f"external_ids:{mark}" for name, mark in others.items()))
    reply = stage.helper.apply([overlay.network(10050, CIDR)])
    assert reply.error == errno.EEXIST and "br-vpc10050 is another's" in reply.fault
    stage.apply(plan(gone=[B]))
    assert set(before[BRIDGE]) - set(stage.layout()[BRIDGE]) == {"tap-b"}
    assert not [line for line in stage.flows(BRIDGE) if B in line or mac_of(B) in line]

    number = next(fresh)
    assert stage.reaches(udp(A, C, number, 53)) == [C]
    assert stage.helper.keep(OTHER_VNI) == 0
    del before[BRIDGE]
    assert stage.layout() == {**before, "br-ex": [], **dict.fromkeys(others, [])}
    stage.apply(plan({A: [INGRESS]}))
    assert stage.reaches(udp(C, A, 53, number)) == [], "the VNI's last connections were kept"


def test_thousand_ports_in_one_group_cost_the_same_each(stage):
    def crowd(count):
        addresses = [str(ipaddress.ip_address("10.42.16.0") + each) for each in range(count)]
        return [overlay.network(10044, CIDR), *map(member, addresses), *address_set(1, addresses),
                *(record for each in addresses
                  for record in (port(each, flags=INGRESS), rule("tcp", 1, 443)))]
    stage.ip("link add nvp10044 type veth")
    assert stage.apply(crowd(1000)).flows < 11_100
    assert stage.apply(crowd(1001))[3:6] == (11 if USERSPACE else 9, 0, 0)
    assert stage.helper.keep(VNI, OTHER_VNI) == 0


def test_requests_beyond_the_bounds_change_nothing(stage):
    before, start = (stage.flows(BRIDGE), stage.layout()), plan()[:8]
    for records in [[], [overlay.network(9999, CIDR)], [*start, port(A, "eth1")],
                    [*start, port(A, "tap -- del-br")], [*start, b"\0"]]:
        assert stage.start_helper().apply(records) is None
    assert stage.start_helper().apply(plan(), sealed=False) is None
    assert stage.start_helper("").apply(plan()) is None
    assert stage.start_helper(role="dialer").keep() is None
    assert stage.start_helper(vpc=bytes(2048)).keep() is None
    assert stage.start_helper().keep("br-ex") is None
    assert stage.start_helper().channel.call("OVERLAY_APPLY") is None
    assert (stage.flows(BRIDGE), stage.layout()) == before
    status = process.status(stage.helper.process.pid)
    assert {int(status[kind], 16) for kind in ("CapPrm", "CapBnd")} == {0}
