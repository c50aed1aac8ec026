"""The kernel's verdict on a cgroup's packets, and each record that it writes of them."""

import concurrent.futures
import contextlib
import fcntl
import ipaddress
import itertools
import json
import socket
import ssl
import struct
import subprocess
import time

import pytest

from harness import BUILD, OUTSIDE, OUTSIDE_V6, PATIENCE, echo, wait_for
from harness.container import (ADDRESS, ADDRESS_V6, GATEWAY, GATEWAY_V6, Container, Filter,
                               family_of, only, runtime_policy)
from harness.network import call_libc
from harness.outer import Outer

OTHER, THIRD, RESOLVER = "198.51.100.20", "198.51.100.30", "203.0.113.53"
SIOCOUTQ, SIOCOUTQNSD = 0x5411, 0x894B
GET, SSH = b"GET / HTTP/1.1\r\n\r\n", b"SSH-2.0-test\r\n"
QUIC = b"\xc3\0\0\0\1\x08" + bytes(1194)
A, CNAME, AAAA = 1, 5, 28


@pytest.fixture
def pod(bpffs, network):
    with Container(network) as made:
        yield made


@pytest.fixture
def wire(pod):
    with Filter(pod) as made:
        yield made


@pytest.fixture
def bound():
    """Makes UDP sockets outside the pod."""
    with contextlib.ExitStack() as stack:
        def bind(address, port):
            made = stack.enter_context(socket.socket(family_of(address), socket.SOCK_DGRAM))
            made.settimeout(PATIENCE)
            made.bind((address, port))
            return made
        yield bind


def sends(sock, data, address, port=9):
    try:
        return sock.sendto(data, (address, port)) == len(data)
    except PermissionError:
        return False


def reaches(pod, address):
    with pod.udp(family_of(address)) as sock:
        return sends(sock, b"?", address)


def passes(stream, data):
    """TCP keeps a segment that the filter drops among those that it has yet to send."""
    stream.sendall(data)
    return fcntl.ioctl(stream, SIOCOUTQNSD, bytes(4)) == bytes(4)


def hello(*names):
    context, output = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    if names:
        context.set_alpn_protocols(names)
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname="a.test").do_handshake()
    return output.read()


def in_records(message, size):
    body = message[5:]
    parts = (body[at:at + size] for at in range(0, len(body), size))
    return b"".join(message[:3] + struct.pack("!H", len(part)) + part for part in parts)


def labels(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def question(name, number=1):
    return struct.pack("!6H", number, 0x100, 1, 0, 0, 0) + labels(name) + b"\0\1\0\1"


def answer(name, *records, number=1):
    """A record is an address of the name, or an owner with its address or its alias."""
    message = struct.pack("!6H", number, 0x8180, 1, len(records), 0, 0) + question(name)[12:]
    for record in records:
        owner, value = record if isinstance(record, tuple) else (name, record)
        try:
            data = ipaddress.ip_address(value).packed
            kind = A if len(data) == 4 else AAAA
        except ValueError:
            kind, data = CNAME, labels(value)
        at = message.find(labels(owner), 12)
        message += struct.pack("!H", 0xC000 | at) if at >= 0 else labels(owner)
        message += struct.pack("!HHIH", kind, 1, 30, len(data)) + data
    return message


def exchange(pod, server, query, reply, replier=None):
    with pod.udp(server.family) as client:
        client.sendto(query, server.getsockname())
        (replier or server).sendto(reply, server.recvfrom(512)[1])
        assert client.recv(4096) == reply


def resolve(pod, server, name, *records):
    exchange(pod, server, question(name), answer(name, *records))


def test_prefixes_of_any_width_are_judged_as_the_supervisor_judges_them(pod, wire):
    verdicts = {
        "198.51.100.10": True, "198.51.100.129": False, "198.51.100.130": False, "192.0.2.1": True,
        "10.0.0.1": False, "2001:db8::1": True, "2001:db8:bad::1": False, "fd00::1": False,
        "64:ff9b::198.51.100.10": True, "64:ff9b::198.51.100.129": False,
        "2002:c633:6481::1": False, "2002:c633:640a::1": True, "2001:0:1::39cc:9b7e": False,
        "64:ff9b:1:c633:64:8100::": False, "64:ff9b:1::198.51.100.129": False,
        "::198.51.100.129": False, "::ffff:0:198.51.100.129": False}
    denied = ["198.51.100.128/25", "2001:db8:bad::/48"]
    wire.apply(runtime_policy(network=only("128.0.0.0/1", "::/1", "198.51.100.130")),
               runtime_policy(name="q", network={"deny": denied}))
    assert {address: reaches(pod, address) for address in verdicts} == verdicts
    assert {address: not wire.ask("denies", address) for address in verdicts} == verdicts
    assert [ipaddress.ip_address(address) for address, in wire.told("address")] == [
        ipaddress.ip_address(address) for address in verdicts if not verdicts[address]]


def test_a_denied_connect_fails_at_once_and_names_its_caller(network, pod, wire):
    servers = [network.http_server(address) for address in (OUTSIDE, OTHER, OUTSIDE_V6)]
    wire.apply(network=only(OUTSIDE))
    assert pod.run("curl", "-s", f"http://{OUTSIDE}/").stdout == "ok"
    for host in OTHER, f"[{OUTSIDE_V6}]", f"[::ffff:{OTHER}]":
        assert pod.run("curl", "-s", f"http://{host}/").returncode == 7
    assert [len(server.connections) for server in servers] == [1, 0, 0]
    assert wire.told("behavior", "address", "port", "transport", "denied", "command") == [
        ("network", address, 80, 6, True, "curl") for address in (OTHER, OUTSIDE_V6, OTHER)]


def test_monitoring_stops_nothing_and_tells_of_each_flow_once(network, pod, wire):
    network.server(echo, OUTSIDE), network.server(echo, OTHER)
    wire.apply(mode="monitor", network=only(OUTSIDE), protocol=only("http/1.1"))
    for address, data in (OUTSIDE, GET), (OTHER, SSH):
        stream = pod.connect(address, 80)
        for _ in range(3):
            stream.sendall(data)
            assert stream.recv(100) == data
    sock = pod.udp()
    assert all(sends(sock, QUIC, OTHER) for _ in range(3))
    assert wire.told("behavior", "address", "protocol", "denied") == [
        ("network", OTHER, "unclassified", False), ("protocol", OTHER, "ssh", False),
        ("network", OTHER, "unclassified", False), ("protocol", OTHER, "quic", False)]


def test_a_closed_pod_still_finds_neighbours_answers_callers_and_has_loopback(pod, wire, bound):
    listener, server = pod.new_socket(socket.AF_INET6), pod.udp(socket.AF_INET6)
    listener.bind(("::", 80)), server.bind(("::", 80)), listener.listen()
    early = socket.create_connection((ADDRESS, 80), PATIENCE), listener.accept()[0]
    wire.apply(network=only(), protocol=only())
    calls = [early]
    for address, gateway in (ADDRESS, GATEWAY), (ADDRESS_V6, GATEWAY_V6):
        calls.append((socket.create_connection((address, 80), PATIENCE), listener.accept()[0]))
        caller = bound(gateway, 9)
        caller.sendto(b"?", (address, 80))
        server.sendto(b"!", server.recvfrom(1)[1])
        assert caller.recv(1) == b"!"
        subprocess.run(["ping", "-c1", address], check=True, capture_output=True)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((address, 81), PATIENCE)
    calls += [(pod.connect(address, 80), listener.accept()[0]) for address in ("127.0.0.1", "::1")]
    for caller, callee in calls:
        with caller, callee:
            caller.sendall(b"?"), callee.sendall(b"!")
            assert (callee.recv(1), caller.recv(1)) == (b"?", b"!")
    assert wire.told("address") == []
    assert not sends(server, b"unasked", GATEWAY_V6, 10)
    assert pod.run("ping", "-c1", "-W0.01", GATEWAY).returncode != 0
    assert wire.told("address", "transport") == [(GATEWAY_V6, 17), (GATEWAY, 1)]


def test_a_call_older_than_the_plan_does_not_become_a_reply(pod, wire, bound):
    server, sock = bound(OUTSIDE, 9), pod.udp()
    sock.connect((OUTSIDE, 9))
    wire.apply(network=only())
    server.sendto(b"!", sock.getsockname())
    assert sock.recv(1) == b"!" and not sends(sock, b"?", OUTSIDE)


def test_a_value_reaches_loopback(pod, wire):
    wire.apply(network={"deny": ["127.0.0.2"]}, protocol={"deny": ["quic"]})
    assert reaches(pod, "127.0.0.1") and not reaches(pod, "127.0.0.2")
    assert not sends(pod.udp(), QUIC, "127.0.0.1")


def test_an_accepted_socket_that_calls_out_is_judged_afresh(network, pod, wire):
    network.server(echo)
    wire.apply(protocol=only())
    listener = pod.new_socket()
    listener.bind(("", 80)), listener.listen()
    with socket.create_connection((ADDRESS, 80), PATIENCE), listener.accept()[0] as accepted:
        assert passes(accepted, SSH)
        call_libc("connect", accepted.fileno(), bytes(16), 16)  # AF_UNSPEC
        accepted.connect((OUTSIDE, 80))
        assert not passes(accepted, SSH)


def test_a_new_plan_decides_open_flows_again(network, pod, wire):
    network.server(echo, OUTSIDE), network.server(echo, OTHER)
    older = pod.connect(OUTSIDE, 80)
    wire.apply(network=only(OUTSIDE, OTHER))
    web, shell, far = (pod.connect(each, 80) for each in (OUTSIDE, OUTSIDE, OTHER))
    sock = pod.udp()
    assert passes(web, GET) and passes(shell, SSH) and passes(far, GET) and sends(sock, QUIC, OTHER)
    wire.apply(network=only(OUTSIDE), protocol=only("http/1.1", "quic", "tls"))
    assert passes(web, b"more") and passes(older, b"\x17\3\3\0\1.")
    assert not (passes(shell, b"more") or passes(far, b"more") or sends(sock, b"more", OTHER))
    wire.apply(protocol=only("ssh", "quic"))
    assert sends(sock, b"more", OTHER)
    assert shell.recv(len(SSH), socket.MSG_WAITALL) == SSH and shell.recv(4) == b"more"


def test_a_newly_denied_protocol_gets_no_acknowledgements_but_may_reset(pod, wire):
    wire.apply(protocol=only("http/1.1"))
    with socket.create_server((OUTSIDE, 80)) as listener:
        stream = pod.connect(OUTSIDE, 80)
        with listener.accept()[0] as server:
            server.settimeout(PATIENCE)
            assert passes(stream, GET) and server.recv(100) == GET
            wire.apply(protocol=only("ssh"))
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            server.sendall(b"download")
            assert stream.recv(1) == b"d"
            assert wait_for(lambda: wire.told("protocol", "denied")) == [("http/1.1", True)]
            assert fcntl.ioctl(server, SIOCOUTQ, bytes(4)) != bytes(4)
            stream.close()
            with pytest.raises(ConnectionResetError):
                server.recv(1)


def test_no_packet_meets_half_a_plan_and_no_plan_leaves_a_trace(pod, wire):
    plans = [{"deny": [OUTSIDE, "192.0.2.0/24", "192.0.2.0/25"]}, only(OTHER),
             {"deny": ["0.0.0.0/0"]}]
    wire.apply(network=plans[0])
    sock, ports, leaks = pod.udp(), itertools.cycle(range(1, 65536)), 0
    with concurrent.futures.ThreadPoolExecutor() as pool:
        changes = pool.submit(lambda: [wire.apply(network=plan) for plan in plans * 30])
        while not changes.done():
            leaks += sends(sock, b"", OUTSIDE, next(ports))
    assert changes.result() and leaks == 0
    for _ in range(2):
        wire.apply(network={"deny": [OTHER]})
        assert [reaches(pod, each) for each in (OUTSIDE, "192.0.2.1", OTHER)] == [1, 1, 0]


def test_new_programs_take_over_a_pods_flows_and_names(network, pod, wire, bound):
    network.server(echo)
    rules = {"network": only(RESOLVER, "api.test"), "protocol": only("dns", "ssh")}
    wire.apply(**rules)
    resolve(pod, bound(RESOLVER, 53), "api.test", OUTSIDE)
    stream = pod.connect(OUTSIDE, 80)
    assert passes(stream, SSH)
    with Filter(pod) as successor:  # it has another ring, and so loads its own
        successor.apply(**rules)
        assert passes(stream, b"more") and passes(pod.connect(OUTSIDE, 80), SSH)
        assert not reaches(pod, OTHER)
        assert (wire.told("address"), successor.told("address")) == ([], [(OTHER,)])


def test_extension_headers_and_fragments_hide_nothing(pod, wire, bound):
    server, sock = bound(OUTSIDE_V6, 9), pod.udp(socket.AF_INET6)
    wire.apply(network=only(OUTSIDE_V6), protocol=only("quic"))
    for option in socket.IPV6_HOPOPTS, socket.IPV6_DSTOPTS:
        sock.setsockopt(socket.IPPROTO_IPV6, option, b"\0\0\1\4\0\0\0\0")
    assert not sends(sock, b"plain", OUTSIDE_V6)
    assert sends(sock, QUIC * 20, OUTSIDE_V6) and server.recv(65536) == QUIC * 20
    assert wire.told("behavior", "port") == [("protocol", 9)]

    # A segment routing header, whose first hop is allowed.
    route = b"\0\4\4\1\1\0\0\0" + bytes(16) + ipaddress.ip_address(OUTSIDE_V6).packed
    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RTHDR, route)
    assert not sends(sock, QUIC, "2001:db8::2")
    assert wire.told("behavior", "address", "port") == [("network", OUTSIDE_V6, 9)]


def test_the_kernel_classifies_as_the_supervisor_does(network, pod, wire):
    network.server(lambda peer: list(iter(peer.read_some, b"")))
    wire.apply(mode="monitor", protocol=only())
    streams = [
        (SSH, "ssh", ""), (GET, "http/1.1", ""), (b"CONNECT a:1 HTTP/1.1\r\n", "http/1.1", ""),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "http/2", ""), (hello(), "tls", ""),
        (hello("h2", "http/1.1"), "tls", "h2"), (in_records(hello("dot"), 3), "tls", "dot"),
        (hello("x" * 32), "tls", "x" * 32), (hello("x" * 33), "tls", ""),
        (b"\0\30" + question("a.test"), "dns", ""), (b"EHLO a.test\r\n", "unclassified", ""),
        (b"\x16\3\1\0\1\2", "unclassified", "")]
    for data, *expected in streams:
        assert wire.ask("stream", data.hex()) == expected
        for size in len(data), 100, 1:
            with pod.connect(OUTSIDE, 80) as stream:
                for at in range(0, len(data), size):
                    stream.send(data[at:at + size], socket.MSG_EOR)
                assert wait_for(lambda: wire.told("protocol", "target")) == [tuple(expected)]
    for data, expected in [
            (QUIC, "quic"), (QUIC[:6], "quic"), (b"\x43" + QUIC[1:], "unclassified"),
            (question("a.test"), "dns"), (question("a.test")[:-1], "unclassified"),
            (question("a.test")[:12] + b"\xc0\2\0\1\0\1", "unclassified"),
            (question("a" * 64), "unclassified"), (answer("a.test"), "unclassified")]:
        assert wire.ask("datagram", data.hex()) == [expected, ""]
        assert sends(pod.udp(), data, OUTSIDE) and wire.told("protocol") == [(expected,)]


def test_a_hello_in_pieces_is_stopped_before_its_alpn_name_is_whole(network, pod, wire):
    network.server(echo)
    wire.apply(protocol=only("tls/h2"))
    for name, allowed in ("h2", True), ("http/1.1", False):
        stream, message = pod.connect(OUTSIDE, 80), hello(name)
        assert passes(stream, message[:100]) and passes(stream, message[100:]) == allowed
    assert wire.told("protocol", "target", "denied") == [("tls", "http/1.1", True)]
    wire.apply(protocol=only("ssh"))
    assert not passes(pod.connect(OUTSIDE, 80), hello("h2")[:100])


def test_a_question_does_not_open_the_way_for_other_datagrams(pod, wire):
    wire.apply(protocol=only("dns"))
    sock = pod.udp()
    assert sends(sock, question("a.test"), OUTSIDE) and not sends(sock, b"other", OUTSIDE)
    assert sends(sock, question("b.test"), OUTSIDE)


@pytest.mark.parametrize("resolver", [RESOLVER, OUTSIDE_V6])
def test_a_name_allows_the_addresses_that_its_aliases_lead_to(pod, wire, bound, resolver):
    server, far = bound(resolver, 53), "2001:db8::2"
    wire.apply(network=only(resolver, "api.test"))
    assert not reaches(pod, OUTSIDE)
    resolve(pod, server, "API.Test", ("API.Test", "edge.cdn.test"), ("stray.test", OTHER),
            ("edge.cdn.test", "cdn.test"), ("cdn.test", OUTSIDE), ("cdn.test", far))
    resolve(pod, server, "other.test", THIRD)
    assert [reaches(pod, each) for each in (OUTSIDE, far, OTHER, THIRD)] == [1, 1, 0, 0]
    assert wire.told("address", "target") == [(OUTSIDE, ""), (OTHER, ""), (THIRD, "other.test")]
    wire.apply(network=only(resolver, "other.test"))
    assert reaches(pod, THIRD) and not reaches(pod, OUTSIDE)


def test_a_shared_address_keeps_the_names_that_matter_and_a_deny_wins(pod, wire, bound):
    server = bound(RESOLVER, 53)
    wire.apply(network={"allow": [RESOLVER, "good.test"], "deny": ["*", "bad.test"]})
    for name in "good.test", *(f"n{number}.test" for number in range(8)):
        resolve(pod, server, name, OUTSIDE)
    assert reaches(pod, OUTSIDE)
    for name in "bad.test", "good.test":
        resolve(pod, server, name, OUTSIDE)
    assert not reaches(pod, OUTSIDE) and wire.told("target") == [("bad.test",)]


def test_a_name_expires_but_not_for_a_flow_that_is_open(network, pod, wire, bound):
    network.server(echo)
    wire.apply(network=only(RESOLVER, "api.test"))
    resolve(pod, bound(RESOLVER, 53), "api.test", OUTSIDE)
    stream, table = pod.connect(OUTSIDE, 80), ["pinned", str(*wire.pins.glob("addresses-*"))]
    entry, = json.loads(subprocess.check_output(["bpftool", "-j", "map", "dump", *table]))
    until = entry["formatted"]["value"]["until"][0]
    assert 3600 + 30 - PATIENCE < until - time.monotonic() <= 3600 + 30
    subprocess.run(["bpftool", "map", "update", *table, "key", *entry["key"], "value",
                    *entry["value"][:32], *["0"] * 16], check=True)
    wire.apply(network=only("api.test"))
    assert passes(stream, GET) and not reaches(pod, OUTSIDE)
    wire.apply(network={"deny": ["api.test"]})
    assert not passes(stream, b"more") and reaches(pod, OUTSIDE)


def test_only_a_believed_answer_to_an_open_question_teaches(pod, wire, bound):
    server, asked, told = bound(RESOLVER, 53), question("api.test"), answer("api.test", OTHER)
    wire.apply(network=only(RESOLVER, THIRD, "api.test", "site.test"))
    resolve(pod, server, "site.test", OUTSIDE)
    exchange(pod, server, asked, answer("api.test", OTHER, number=2))
    exchange(pod, server, question("other.test"), told)
    exchange(pod, server, asked, told, replier=bound(THIRD, 53))
    exchange(pod, server, asked, told[:-1])
    exchange(pod, server, asked, told.replace(b"\xc0\x0c", bytes([0xC0, len(asked)])))
    exchange(pod, bound(RESOLVER, 5353), asked, told)
    exchange(pod, bound(OUTSIDE, 53), asked, told)  # allowed, but only by a name
    own = pod.udp()
    own.bind(("127.0.0.1", 53))
    exchange(pod, own, asked, told)
    assert not reaches(pod, OTHER)
    exchange(pod, server, asked, told)
    assert reaches(pod, OTHER)


def test_a_resolver_that_is_not_the_pods_may_be_on_its_loopback(pod, wire, bound):
    with pod.network():
        server = bound("127.0.0.11", 53)
    wire.apply(network=only("api.test"))
    resolve(pod, server, "api.test", OUTSIDE)
    assert reaches(pod, OUTSIDE)


def test_names_are_seen_and_learnt_over_tcp(network, pod, wire):
    def serve(peer):
        query = peer.read_some()
        reply = answer("api.test", OUTSIDE, number=int.from_bytes(query[2:4], "big"))
        peer.send(struct.pack("!H", len(reply)) + reply)
    network.server(serve, RESOLVER, 53)
    wire.apply(runtime_policy(network=only(RESOLVER, "api.test"), protocol={"deny": ["ssh"]}),
               runtime_policy("monitor", "q", dns=only()))
    assert pod.run("dig", "+tcp", "+short", f"@{RESOLVER}", "api.test").stdout == OUTSIDE + "\n"
    assert reaches(pod, OUTSIDE) and wire.told("behavior", "target") == [("dns", "api.test")]


def test_unexpected_questions_are_told_and_unreadable_ones_counted(pod, wire):
    longest = ".".join(["a" * 63] * 3 + ["b" * 61])
    wire.apply(mode="monitor", dns={"allow": ["api.test", "*.cloud.test"],
                                    "deny": ["*.bad.cloud.test"]})
    expected = ["API.test", "a.cloud.test", "a.b.cloud.test", "bad.cloud.test"]
    surprises = ["cloud.test", "evilcloud.test", "x.api.test", "a.bad.cloud.test", longest]
    dotted = question("api-test").replace(b"-", b".")
    sock = pod.udp()
    for query in *map(question, expected + surprises), dotted, b"no question":
        assert sends(sock, query, RESOLVER, 53)
    assert wire.told("target") == [(name,) for name in (*surprises, "api?test")]
    assert wire.lost == 1


def test_a_flood_of_findings_is_counted_and_weakens_nothing(pod, wire):
    wire.apply(network=only())
    sock, count = pod.udp(), 20000
    assert not any(sends(sock, b"", OUTSIDE, 1000 + port) for port in range(count))
    assert len(wire.told()) + wire.lost == count and wire.lost > 0


@pytest.mark.parametrize("room", ["max", "0"])
def test_the_proof_is_a_dry_run_only_where_no_cgroup_can_be_made(capfd, pod, room):
    (pod.cgroup.folder / "cgroup.max.descendants").write_text(room)
    with Filter(pod) as wire:
        wire.apply(network=only())
        assert not reaches(pod, OUTSIDE) and wire.told("address") == [(OUTSIDE,)]
    assert ("dry run" in capfd.readouterr().err) == (room == "0")
    assert not any(entry.is_dir() for entry in pod.cgroup.folder.iterdir())


def test_the_verifier_of_debians_kernel_takes_the_programs():
    with Outer("mount -t bpf bpf /sys/fs/bpf && "
               f"bpftool prog loadall {BUILD}/generated/wire.bpf.o /sys/fs/bpf/wire") as outer:
        assert outer.wait() == 0, outer.output()
