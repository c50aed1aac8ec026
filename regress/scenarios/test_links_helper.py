"""nova-links, with the test as its engine, and Linux bridges in the place of the switch."""

import contextlib
import errno
import fcntl
import json
import os
import select
import shutil
import socket
import struct
import subprocess
import time

import pytest

from harness import BUILD, PATIENCE, kernel, process, wait_for
from harness.cloud import INTERNET, Machine
from harness.network import entered
from harness.servers import echo
from monitor import overlay
from monitor.overlay import METADATA

SETTINGS = overlay.settings("/nonexistent", "br-ex")
VNI = 10042
A, B, GATEWAY = "10.42.1.7", "10.42.2.8", "10.42.1.1"
PUBLIC, FLOATING, NEXT_HOP = "203.0.113.3", "203.0.113.9", "203.0.113.1"
MAC = "52:54:00:00:00:07"
TUNSETIFF, TAP_FLAGS = 0x400454ca, 0x1002
CHILD_CAPABILITIES, OWN_CAPABILITIES = 0x1c0, 0x2031c0


def plan(taps=(), pod=False, externals=None, vni=VNI, mtu=1450, public=f"{PUBLIC}/24"):
    """It has a router if it has `externals`, which maps outside addresses to inside ones."""
    ports = [(f"10.42.{1 + index // 200}.{10 + index % 200}", tap)
             for index, tap in enumerate([*taps, *[""] * pod])]
    return [overlay.network(vni, "10.42.0.0/16", overlay.UNDERLAY, mtu),
            *(overlay.member(address) for address, _ in ports),
            overlay.segment("10.42.1.0/24", GATEWAY), overlay.segment("10.42.2.0/24", "10.42.2.1"),
            *(overlay.port(*each) for each in ports),
            *([] if externals is None else [overlay.router(public, NEXT_HOP)]),
            *(overlay.external(*each) for each in (externals or {}).items())]


def run(script):
    return subprocess.run(["sh", "-ec", script], text=True, check=True,
                          stdout=subprocess.PIPE).stdout


def devices():
    return {each["ifname"]: each for each in json.loads(run("ip -j -d link"))
            if each["ifname"] != "lo" and each["link_type"] == "ether"}


class Host(contextlib.ExitStack):
    """The test's own network namespace."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.enter_context(kernel.private_mounts())
        self.links = self.helper()

    def helper(self, vpc=SETTINGS, **options):
        return self.enter_context(overlay.Helper("links", self.folder, vpc, **options))

    def apply(self, **contents):
        """Returns how much had to be changed."""
        outcome = self.links.apply(plan(**contents))
        assert (outcome.fault, outcome.results) == ("", {})
        return outcome.repaired

    def refusals(self, **contents):
        return [each.why for each in self.links.apply(plan(**contents)).results.values()]

    def spaces(self):
        return {each.name for each in (self.folder / "netns").iterdir() if each.suffix == ""}

    @contextlib.contextmanager
    def inside(self, kind, vni=VNI):
        with open(self.folder / f"netns/{kind}-{vni}") as space, entered(space.fileno()):
            yield

    def machine(self, cable, bridge, *commands):
        machine = self.enter_context(Machine())
        subprocess.run(["ip", "-batch", "-"], text=True, check=True,
                       input=f"link add name {cable} up master {bridge} type veth peer name eth0 "
                             f"netns {machine.path}", pass_fds=[machine.namespace.fileno()])
        machine.ip("link set lo up", "link set eth0 up", *commands)
        return machine

    def open_tap(self, name):
        """As a guest's VMM does."""
        tap = self.enter_context(open("/dev/net/tun", "r+b", buffering=0))
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_FLAGS))
        return tap


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path) as made:
        yield made


@pytest.fixture
def routed(host, network):
    """A router with the members `a` and `b` on one side, and `internet` on the other."""
    host.apply(externals={FLOATING: A})
    network.ip("link add vpc up type bridge", f"link set nvr{VNI} master vpc",
               "link add public up arp off type bridge", f"link set nvu{VNI} master public")
    host.a = host.machine("a", "vpc", f"address add {A}/24 dev eth0",
                          f"route add default via {GATEWAY}")
    host.b = host.machine("b", "vpc", f"address add {B}/24 dev eth0",
                          "route add default via 10.42.2.1")
    host.internet = host.machine("internet", "public", f"address add {NEXT_HOP}/24 dev eth0",
                                 f"address add {INTERNET} dev lo")
    return host


def udp(machine, address="0.0.0.0", port=0):
    with machine.inside():
        sock = machine.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    sock.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)
    sock.bind((address, port))
    sock.settimeout(PATIENCE)
    return sock


def source_seen(caller, address, server):
    wire = caller.connect(address, server.port)
    wire.send(b"?")
    assert wire.read(1) == b"?"
    return server.connections[-1].source


def test_router_translates_each_way_and_hairpins(routed):
    outside, inside = routed.internet.server(echo, 80), routed.a.server(echo, 80)
    assert source_seen(routed.b, INTERNET, outside) == PUBLIC
    assert source_seen(routed.a, INTERNET, outside) == FLOATING
    assert source_seen(routed.internet, FLOATING, inside) == NEXT_HOP
    assert source_seen(routed.b, FLOATING, inside) == PUBLIC
    assert source_seen(routed.a, FLOATING, inside) == FLOATING

    # The outside's MTU is the larger, and the router says so.
    routed.a.ip("link set eth0 mtu 1450")
    routed.internet.run("ping", "-c1", "-s1400", FLOATING)
    with pytest.raises(subprocess.CalledProcessError) as refused:
        routed.internet.run("ping", "-c1", "-s1472", "-Mdo", FLOATING)
    assert "mtu = 1450" in refused.value.stdout
    for machine, address in (routed.b, "10.42.2.1"), (routed.internet, PUBLIC):
        machine.run("ping", "-c1", address)


def test_router_passes_nothing_unsolicited_private_or_forged(routed):
    private = ["10.9.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "169.254.77.9", METADATA]
    routed.internet.ip(*(f"address add {each} dev lo" for each in private),
                       f"route add 10.42.0.0/16 via {PUBLIC}")
    outside, inside, member = (udp(each, port=9) for each in (routed.internet, routed.a, routed.b))
    os.sched_setaffinity(0, [min(cores := os.sched_getaffinity(0))])  # so that none overtakes
    routed.callback(os.sched_setaffinity, 0, cores)

    for address in private:
        member.sendto(b"private", (address, 9))
    udp(routed.b, "198.51.100.77").sendto(b"forged", (INTERNET, 9))
    member.sendto(b"allowed", (NEXT_HOP, 9))
    assert outside.recv(99) == b"allowed"

    for address in A, B:
        outside.sendto(b"unsolicited", (address, 9))
    udp(routed.internet, INTERNET).sendto(b"unsolicited", (PUBLIC, 9))
    for source in B, METADATA:
        udp(routed.internet, source).sendto(b"forged", (FLOATING, 9))
    outside.sendto(b"allowed", (FLOATING, 9))
    assert inside.recv(99) == b"allowed"
    outside.sendto(b"reply", (PUBLIC, 9))
    assert member.recv(99) == b"reply"

    # The operator's network gets no answer about a tenant's gateway.
    routed.internet.ip(f"route add {GATEWAY} dev eth0", "neighbour flush all")
    for address in GATEWAY, FLOATING:
        outside.sendto(b"allowed", (address, 9))
    assert inside.recv(99) == b"allowed"
    assert "lladdr" not in routed.internet.ip(f"neighbour show {GATEWAY}")


def test_moved_address_leaves_its_old_connections_and_no_others(routed):
    other = "203.0.113.10"
    routed.apply(externals={FLOATING: A})
    old, new, outside = udp(routed.a, port=9), udp(routed.b, port=9), udp(routed.internet)
    outside.sendto(b"first", (FLOATING, 9))
    old.sendto(b"answer", old.recvfrom(99)[1])
    assert outside.recv(99) == b"answer"
    routed.internet.server(echo, 80)
    call = routed.a.connect(INTERNET, 80)

    routed.apply(externals={other: A, FLOATING: A})
    call.send(b"still")
    assert call.read(5) == b"still"

    routed.apply(externals={FLOATING: B})
    outside.sendto(b"second", (FLOATING, 9))
    assert new.recv(99) == b"second"
    old.sendto(b"late", (NEXT_HOP, outside.getsockname()[1]))
    assert outside.recvfrom(99)[1][0] == PUBLIC
    with routed.inside("router"):
        assert other not in run("ip address; nft list ruleset")


def test_address_that_moves_to_another_router_is_announced(routed, network):
    def known_as():
        return routed.internet.ip(f"neighbour show {FLOATING}").split()[4]
    routed.internet.run("ping", "-c1", FLOATING)
    assert known_as() == "02:6e:cb:00:71:03"

    moved = {"vni": VNI + 1, "public": "203.0.113.4/24", "externals": {FLOATING: A}}
    routed.apply(externals={})
    routed.apply(**moved)
    network.ip(f"link set nvu{VNI + 1} master public")
    assert routed.apply(**moved) == 0
    wait_for(lambda: known_as() == "02:6e:cb:00:71:04")

    for _ in range(2):
        routed.apply(**moved)
    sent = f"ip -j -s link show nvu{VNI + 1}"
    before = json.loads(run(sent))[0]["stats64"]["rx"]
    routed.apply(**moved)
    assert json.loads(run(sent))[0]["stats64"]["rx"] == before


def test_unworkable_addresses_are_refused_singly(host):
    assert host.refusals(externals={}, public="10.42.9.3/24", pod=True) == [
        "the public pool overlaps the VPC's own range"]
    assert host.spaces() == {f"pods-{VNI}"}
    many = {f"198.18.{index >> 8}.{index & 255}": A for index in range(1025)}
    full = {PUBLIC: A, NEXT_HOP: A, B: A, **many}
    assert host.refusals(externals=full) == [
        *["the address is the router's, or its next hop's"] * 2,
        "the address is in the VPC's own range", "a router takes 1024 external addresses"]
    assert host.links.apply(plan(externals=full)).repaired == 0
    with host.inside("router"):
        assert run("ip address").count(" 198.18.") == 1024


def test_nothing_is_joined_or_forwarded_without_its_rules(host):
    def forwards():
        with host.inside("router"):
            return run("cat /proc/sys/net/ipv4/ip_forward") == "1\n"
    seal, router = (host.folder / f"netns/{each}.rules" for each in ("host", f"router-{VNI}"))
    seal.mkdir(parents=True)
    assert host.links.apply(plan(taps=["tap-a"])).error == errno.EISDIR and devices() == {}
    seal.rmdir()
    host.apply(externals={FLOATING: A})
    router.unlink()
    router.mkdir()
    why, = host.refusals(externals={FLOATING: B})
    assert why.endswith("Is a directory") and not forwards()
    router.rmdir()
    host.apply(externals={FLOATING: B})
    assert forwards()


def frame(destination, source, to, text):
    """UDP to port 9."""
    header = struct.pack("!BBH4xBBH4s4s", 0x45, 0, 28 + len(text), 64, socket.IPPROTO_UDP, 0,
                         socket.inet_aton(source), socket.inet_aton(to))
    checksum = -sum(struct.unpack("!10H", header)) % 0xffff
    return (bytes.fromhex((destination + MAC + "0800").replace(":", "")) + header[:10] +
            struct.pack("!H8s4H", checksum, header[12:], 9, 9, 8 + len(text), 0) + text)


def test_host_never_hears_a_guest(host, network):
    network.ip("tuntap add tap-found mode tap", "link set tap-found up",
               "tuntap add stranger mode tap", "link set stranger up")
    run("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter")
    host.apply(taps=["tap-made", "tap-found"])
    who_has = bytes.fromhex(f"ffffffffffff {MAC} 0806 0001 0800 0604 0001 {MAC} 0a2a0107"
                            "000000000000 c6336401".replace(":", ""))
    with socket.socket(type=socket.SOCK_DGRAM) as service:
        service.bind(("0.0.0.0", 9))
        service.settimeout(PATIENCE)
        taps = {name: host.open_tap(name) for name in ("tap-made", "tap-found", "stranger")}
        for name, tap in taps.items():
            tap.write(who_has)
            tap.write(frame(devices()[name]["address"], A, "198.51.100.1", name.encode()))
        assert service.recv(99) == b"stranger"
    wait_for(lambda: select.select([taps["stranger"]], [], [], 0)[0])
    assert select.select([taps["tap-made"]], [], [], 0)[0] == []
    assert {each["dev"] for each in json.loads(run("ip -j -4 neighbour"))} <= {"stranger"}
    assert "inet6" not in run("ip address show tap-made; ip address show tap-found")
    assert devices()["tap-made"]["linkinfo"]["info_data"]["user"] == "root"


def test_pods_bind_any_address_and_reach_each_other_only_through_the_switch(host):
    host.apply(pod=True)
    wait_for(lambda: devices()[f"nvp{VNI}"]["operstate"] == "UP")
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        switch.bind((f"nvp{VNI}", 0x0800))
        switch.settimeout(PATIENCE)
        with host.inside("pods"):
            one, other = (host.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in "ab")
            socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP).close()
        one.bind((A, 9))
        other.bind((B, 9))
        one.sendto(b"hello", (B, 9))
        sent = switch.recv(1500)
        assert sent.endswith(b"hello") and select.select([other], [], [], 0)[0] == []
        switch.send(sent)
        other.settimeout(PATIENCE)
        assert other.recvfrom(99) == (b"hello", (A, 9))


def test_a_port_that_floods_the_metadata_service_leaves_room_in_its_queues(host, network):
    def knock(source):
        with guests.inside(), socket.socket() as sock:
            sock.bind((source, 0))
            sock.setblocking(False)
            sock.connect_ex((METADATA, 80))
            return bool(select.select([], [sock], [], 0)[1])

    host.apply(taps=["tap-a"])
    network.ip("link add vpc up type bridge ageing_time 0", f"link set nvm{VNI} master vpc")
    with host.inside("metadata"):
        dhcp = host.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        dhcp.bind((METADATA, 67))
        dhcp.settimeout(PATIENCE)
        host.enter_context(socket.create_server((METADATA, 80), backlog=4096))
        mac = devices()["vpc0"]["address"]
    guests = host.machine("guests", "vpc", f"link set eth0 address {mac}",
                          f"address add {A} dev eth0", f"address add {B} dev eth0",
                          f"route add {METADATA} dev eth0",
                          f"neighbour add {METADATA} lladdr {mac} dev eth0")
    wait_for(lambda: knock(B))

    # Nothing reads the sockets meanwhile.
    began, flooder = time.monotonic(), udp(guests, A)
    for _ in range(1000):
        flooder.sendto(bytes(1400), (METADATA, 67))
    udp(guests, B).sendto(bytes(1400), (METADATA, 67))
    while dhcp.recvfrom(1500)[1][0] != B:
        pass
    assert sum(knock(A) for _ in range(1500)) <= 601 + 200 * (time.monotonic() - began)
    wait_for(lambda: knock(B))


DRIFT = [
    (None, "nft flush ruleset"),
    (None, "nft insert rule inet nova-vpc seal accept"),
    (None, "nft add table inet nova-vpc '{ flags dormant; }'"),
    (None, "ip link set tap-a down mtu 1000 arp on group default"),
    (None, "echo 0 >/proc/sys/net/ipv6/conf/tap-a/disable_ipv6"),
    (None, "ip link delete tap-a"),
    (None, f"ip link set nvr{VNI} alias other; ethtool -K nvp{VNI} tx on >/dev/null"),
    (None, f"ip link set nvm{VNI} down name renamed"),
    (None, f"ip link delete nvu{VNI}"),
    (None, f"umount $folder/netns/pods-{VNI}"),
    (None, f"mount --bind /proc/self/ns/net $folder/netns/router-{VNI}"),
    ("router", "nft flush chain ip nova-vpc forward"),
    ("router", "nft add table inet other; echo 0 >/proc/sys/net/ipv4/ip_forward"),
    ("router", f"ip address delete {FLOATING}/32 dev uplink0; ip address add 10.9.9.9/8 dev vpc0"),
    ("router", "ip route replace default via 203.0.113.66; ip route add blackhole 8.0.0.0/8"),
    ("router", "ip link set uplink0 address 02:00:00:00:00:01; ip rule add blackhole"),
    ("pods", "ip rule add pref 0 lookup local; ip route flush table local"),
    ("pods", "ip link set vpc0 down name other; ip link set lo down"),
    ("metadata", "ip address flush dev vpc0; ip link set vpc0 arp on"),
    ("metadata", "nft flush chain ip nova-vpc input"),
]


def test_drift_is_repaired_and_an_idle_check_changes_nothing(host):
    def look():
        seen = {}
        for kind in None, "router", "pods", "metadata":
            with host.inside(kind) if kind else contextlib.nullcontext():
                seen[kind] = sorted(run(
                    "ip -4 -br address | sed 's/@[a-z0-9]*//; s/[A-Z]//g; s/  */ /g'; ip rule;"
                    "ip -4 route show table all | sed 's/ linkdown//'; nft list ruleset;"
                    "grep . /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/*/disable_ipv6"
                ).splitlines()), {
                    name: [each["mtu"], each["group"], "NOARP" in each["flags"],
                           "UP" in each["flags"], each["address" if kind else "ifalias"]]
                    for name, each in devices().items()}
        return seen
    whole = {"taps": ["tap-a"], "pod": True, "externals": {FLOATING: A}}
    assert host.apply(**whole) > 0
    before = look()
    for kind, script in DRIFT:
        with host.inside(kind) if kind else contextlib.nullcontext():
            run(f"folder={host.folder}; {script}")
        assert host.apply(**whole) > 0, script
        assert host.apply(**whole) == 0, script
    assert look() == before
    assert "tx-checksumming: off" in run(f"ethtool -k nvp{VNI}")

    run("nft add table inet firewall; nft add chain inet firewall input")
    host.links = host.helper()
    assert host.apply(**whole) == 0
    host.apply(**whole, mtu=1000)
    assert {name for name, each in devices().items() if each["mtu"] != 1000} == {f"nvu{VNI}"}


def test_pruning_takes_what_is_ours_and_nothing_else(host, network):
    network.ip("tuntap add tap-found mode tap", "tuntap add tap-stranger mode tap",
               f"link add nvr{VNI + 2} type bridge")
    run("nft add table inet firewall")
    neighbour = host.helper(overlay.settings("/nonexistent", vnis=(20000, 20999)))
    neighbour.apply(plan(vni=20000, taps=["tap-theirs"]))
    others = set(devices())
    host.apply(vni=VNI + 1, pod=True)
    host.apply(taps=["tap-found", "tap-idle", "tap-busy"], pod=True, externals={})
    guest = host.open_tap("tap-busy")

    host.apply(pod=True)
    assert set(devices()) - others == {f"nvp{VNI}", f"nvp{VNI + 1}", "tap-busy"}
    assert host.spaces() == {f"pods-{VNI}", f"pods-{VNI + 1}", "metadata-20000"}
    found, busy = devices()["tap-found"], devices()["tap-busy"]
    assert "UP" not in found["flags"] + busy["flags"]
    assert found["group"] == "default" and "ifalias" not in found

    # A running guest can go to another VPC, and its TAP is removed once it has let go.
    host.apply(vni=VNI + 1, taps=["tap-busy"])
    assert devices()["tap-busy"]["ifindex"] == busy["ifindex"]
    assert host.links.keep(VNI) == 0
    assert set(devices()) - others == {f"nvp{VNI}", "tap-busy"}
    guest.close()
    assert host.links.keep() == 0
    assert set(devices()) == others and host.spaces() == {"metadata-20000"}
    assert "nova-vpc" in run("nft list tables")
    assert neighbour.keep() == 0
    assert run("nft list tables") == "table inet firewall\n"
    assert list((host.folder / "netns").iterdir()) == []


def test_device_that_is_in_other_use_is_refused_and_left_alone(host, network):
    def marks():
        return {name: (each["group"], each.get("ifalias"), each["mtu"], "UP" in each["flags"])
                for name, each in devices().items()}
    network.ip("link add tap-bridge type bridge", "tuntap add tap-tun mode tun",
               "tuntap add tap-port mode tap", "link set tap-port master tap-bridge",
               "tuntap add tap-vpn mode tap", "address add 10.8.0.1/24 dev tap-vpn",
               f"link add nvp{VNI} type bridge")
    host.apply(vni=VNI + 1, taps=["tap-taken"])
    before = marks()
    taps = ["tap-bridge", "tap-tun", "tap-port", "tap-vpn", "tap-taken", "tapfree"]
    assert host.refusals(taps=taps, pod=True) == [
        f"the host has a device nvp{VNI} that is not ours",
        "the host's device tap-bridge is not a TAP", "the host's device tap-tun is not a TAP",
        "tap-port is a port of another bridge", "tap-vpn has an address, so the host is using it",
        "tap-taken belongs to another VPC"]
    assert "tapfree" in devices()
    host.apply()
    assert marks() == before


def test_requests_beyond_the_bounds_change_nothing(host):
    for records in (plan(vni=9999), plan(vni=11000), plan(taps=["eth0"]), plan(taps=["tap/../x"]),
                    plan(taps=["tap%d"]), plan(mtu=1), plan(pod=True)[1:], [b"short"],
                    plan(externals={FLOATING: "10.43.0.1"})):
        assert host.helper().apply(records) is None, records
    assert host.helper(overlay.settings("/nonexistent")).apply(plan(externals={})) is None
    assert host.helper(role="dialer").apply(plan(pod=True)) is None
    for role, *request in [
            ("engine", "OVERLAY_APPLY"), ("engine", "OVERLAY_KEEP", VNI, 9999),
            ("engine", "OVERLAY_KEEP", "all"), ("engine", "OVERLAY_METADATA", 11000),
            ("engine", "OVERLAY_OUTLET", VNI), ("dialer", "OVERLAY_METADATA", VNI),
            ("dialer", "OVERLAY_KEEP"), ("dialer", "OVERLAY_OUTLET")]:
        assert host.helper(role=role).channel.call(*request) is None, request
    assert host.helper().apply(plan(pod=True), sealed=False) is None
    assert host.helper(bytes(len(SETTINGS))).process.wait(PATIENCE) == 1
    assert devices() == {} and run("nft list ruleset") == "" and not any(host.folder.iterdir())

    assert host.links.keep() == 0
    status = process.status(host.links.process.pid)
    assert {int(status[kind], 16) for kind in ("CapPrm", "CapBnd")} == {OWN_CAPABILITIES}


@pytest.mark.parametrize("role, kind, name, uid", [
    ("engine", "metadata", "metadata", 0x6e000000 + 2 * VNI),
    ("dialer", "pods", "outlet", 0x6e000001 + 2 * VNI)])
def test_child_starts_in_its_namespace_with_only_its_channel(host, role, kind, name, uid):
    """A script stands in for it."""
    script = host.folder / f"nova-{name}"
    script.write_text('#!/bin/sh\necho $$ "$@" >&3\nexec cat <&3\n')
    script.chmod(0o700)
    shutil.copy(BUILD / "libexec/nova/nova-links", host.folder)
    helper = host.helper(role=role, folder=host.folder)
    request = f"OVERLAY_{name.upper()}", VNI
    assert helper.channel.call(*request) == errno.ENOENT

    host.apply(taps=["tap-a"], pod=True)
    assert [helper.channel.call(*request) for _ in range(33)] == [0] * 32 + [errno.EBUSY]
    with socket.socket(fileno=helper.channel.descriptors.pop()) as channel:
        pid, *arguments = channel.recv(99).decode().split()
        assert arguments == [str(uid), str(VNI), "-v"]
        assert os.path.samefile(f"/proc/{pid}/ns/net", host.folder / f"netns/{kind}-{VNI}")
        assert int(process.status(pid)["CapPrm"], 16) == CHILD_CAPABILITIES
        wait_for(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == list("01234"))
    wait_for(lambda: helper.channel.call(*request) == 0)
