"""Programs that know of no proxy: they resolve, connect, send datagrams and ping as anywhere."""

import contextlib
import errno
import ipaddress
import json
import os
import socket
import struct
import threading

import pytest

from harness import OUTSIDE, OUTSIDE_V6, PATIENCE, echo, process, wait_for

POLICY = """
workloads:
  - { name: x, tenant: t }
  - name: service-a
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
rules:
  - { id: a, from: { workload: x }, to: { workload: service-a, port: https } }
  - { id: wild, from: { workload: x }, to: { external: "*.wild.test", port: 7000 } }
  - { id: but, deny: true, from: { workload: x }, to: { external: no.wild.test } }
  - { id: fixed, from: { workload: x }, to: { external: fixed.test, port: 7000 } }
  - { id: four, from: { workload: x }, to: { cidr: 198.51.100.10/32, port: 7000 } }
  - { id: six, from: { workload: x }, to: { cidr: "2001:db8::1/128", port: 7000 } }
  - { id: u, from: { workload: x }, to: { external: "*.wild.test", port: 8125, protocol: udp } }
  - { id: uf, from: { workload: x }, to: { external: fixed.test, port: 8125, protocol: udp } }
  - { id: u4, from: { workload: x }, to: { cidr: 198.51.100.10/32, port: 8125, protocol: udp } }
  - { id: u6, from: { workload: x }, to: { cidr: "2001:db8::1/128", port: 8125, protocol: udp } }
  - { id: p, from: { workload: x }, to: { external: "*.wild.test", protocol: icmp } }
  - { id: p4, from: { workload: x }, to: { cidr: 198.51.100.10/32, protocol: icmp } }
  - { id: p6, from: { workload: x }, to: { cidr: "2001:db8::1/128", protocol: icmp } }
"""
NODE = {"policy": POLICY, "dns": {"servers": ["203.0.113.53"]}}
RESOLVER = ("198.18.0.1", 53)
LENT = ipaddress.ip_network("198.18.0.0/15")
UNLISTED, UNLISTED_V6 = "198.51.100.11", "2001:db8::2"
NO_ERROR, FORMAT_ERROR, SERVER_FAILURE, NO_SUCH_NAME = range(4)


@pytest.fixture(autouse=True)
def dns(network):
    return network.dns_server(dict.fromkeys(
        ("a.wild.test", "b.c.wild.test", "fixed.test", "new.test"), [OUTSIDE]))


def direct(node, script, **options):
    """Runs a shell in a pod that has lost its proxy variables."""
    unset = "unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy"
    return node.run("x", "sh", "-c", f"{unset}\n{script}", **options)


def python(node, script):
    """What the script prints, as JSON."""
    return json.loads(node.run("x", "/usr/bin/python3", "-c", script, check=True).stdout)


def greet(wire):
    wire.send("hello\n").finish()
    wire.read_to_end()


def udp_socket(address):
    made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    made.settimeout(PATIENCE)
    return made


def udp_server(network, address=OUTSIDE):
    server = network.enter_context(udp_socket(address))
    server.bind((address, 8125))
    return server


def udp_client(pod, address, port=8125):
    with pod.inside():
        client = udp_socket(address)
    client.connect((address, port))
    return client


def query(name, number=1):
    """For an A record. The name is text, or a list of labels."""
    labels = name.encode().split(b".") if isinstance(name, str) else name
    return struct.pack("!6H", number, 0x100, 1, 0, 0, 0) + \
        b"".join(bytes([len(label)]) + label for label in labels) + b"\0\0\1\0\1"


def ask(pod, message):
    with udp_client(pod, *RESOLVER) as client:
        client.send(message)
        return client.recv(512)


def code(reply):
    return reply[3] & 0xf


def resolve(pod, name):
    reply = ask(pod, query(name))
    assert code(reply) == NO_ERROR
    return socket.inet_ntoa(reply[-4:])


def relay_of(pod):
    return next(pid for pid in process.descendants(pod.process.pid)
                if process.arguments(pid) == ["nova-relay"])


# TCP.

def test_names_and_addresses_that_rules_allow_are_reached(node, network):
    for address in OUTSIDE, OUTSIDE_V6:
        network.server(greet, address, 7000)
    targets = ("TCP4:a.wild.test", "TCP4:B.c.Wild.TEST.", "TCP4:fixed.test", f"TCP4:{OUTSIDE}",
               f"TCP6:[{OUTSIDE_V6}]", f"TCP6:[::ffff:{OUTSIDE}]", "TCP6:a.wild.test")
    result = direct(node, "\n".join(f"socat -u {target}:7000 -" for target in targets))
    assert (result.stdout, result.stderr) == ("hello\n" * len(targets), "")
    node.wait_audit(3, rule="wild")
    assert {line["dest"] for line in node.audit(rule="wild")} == \
        {"a.wild.test:7000", "b.c.wild.test:7000"}


def test_denied_or_dead_destination_fails_in_connect(node, network, x):
    servers = [network.server(greet, UNLISTED, 7000), network.server(greet, OUTSIDE, 7001)]
    for address, port, verdict, dest in (
            (UNLISTED, 7000, "deny", UNLISTED), (UNLISTED_V6, 7000, "deny", f"[{UNLISTED_V6}]"),
            (resolve(x, "a.wild.test"), 7001, "deny", "a.wild.test"),
            ("198.19.1.1", 7000, "deny", "198.19.1.1"), (OUTSIDE, 7000, "allow", OUTSIDE)):
        with pytest.raises(ConnectionRefusedError):
            x.connect(address, port)
        node.wait_audit(verdict=verdict, dest=f"{dest}:{port}")
    assert [server.connections for server in servers] == [[], []]


def test_rule_added_by_reload_serves_a_running_pod(node, network, x):
    network.server(greet, OUTSIDE, 7001)
    assert code(ask(x, query("new.test"))) == NO_SUCH_NAME
    node.reload(POLICY + "".join(
        f"  - {{ id: {name}, from: {{ workload: x }}, to: {{ external: {name}, port: 7001 }} }}\n"
        for name in ("new.test", "fixed.test")))
    hosts = process.read(relay_of(x), "root/etc/hosts").split()
    addresses = resolve(x, "new.test"), hosts[hosts.index("fixed.test") - 1]
    for address in addresses:
        assert x.connect(address, 7001).read_to_end() == b"hello\n"
    node.reload(POLICY)
    assert code(ask(x, query("new.test"))) == NO_SUCH_NAME
    for address in addresses:
        with pytest.raises(ConnectionRefusedError):
            x.connect(address, 7001)


def test_workload_is_reached_by_its_address(node, service_a):
    reply = node.curl("x", "--noproxy", "*", f"http://{service_a.pod.ip}:443/")
    assert reply.status == 200
    assert service_a.requests[0].headers["x-nova-peer"].endswith("/w/x")


def test_apps_own_addresses_stay_its_own_and_no_other_can_be_bound(node):
    assert python(node, f"""if True:
        import os, socket
        own = ("127.0.0.1", "127.0.0.53", "127.9.9.9", "::1", os.environ["NOVA_WORKLOAD_IP"])
        for address in own:
            family = socket.getaddrinfo(address, 53)[0][0]
            with socket.create_server((address, 53), family=family):
                socket.create_connection((address, 53)).close()
            with socket.socket(family, socket.SOCK_DGRAM) as both:
                both.bind((address, 53))
                both.sendto(b"mine", (address, 53))
                assert both.recv(9) == b"mine"
        errors = []
        for family, address in (socket.AF_INET, "{OUTSIDE}"), (socket.AF_INET6, "{OUTSIDE_V6}"):
            try:
                socket.socket(family).bind((address, 0))
            except OSError as failure:
                errors.append(failure.errno)
        probe = socket.socket(type=socket.SOCK_DGRAM)
        probe.connect(("{OUTSIDE}", 9))
        assert probe.getsockname()[0] == own[-1]
        print(errors)""") == [errno.EADDRNOTAVAIL] * 2
    assert node.audit() == []


def test_many_connections_carry_their_own_bytes_and_leave_nothing(network, x):
    network.server(echo, OUTSIDE, 7000)
    before = process.descriptor_count(relay_of(x))
    wires = [x.connect(OUTSIDE, 7000).send(f"{number:3}") for number in range(200)]
    assert [int(wire.read(3)) for wire in wires] == list(range(200))
    data = os.urandom(8 << 20)
    threading.Thread(target=lambda: wires[0].send(data).finish(), daemon=True).start()
    assert wires[0].read_to_end() == data
    for wire in wires:
        wire.close()
    wait_for(lambda: process.descriptor_count(relay_of(x)) == before)


# Names.

def test_no_question_leaves_the_node_until_an_allowed_name_is_called(node, network, dns):
    network.server(greet, OUTSIDE, 7000)
    denied = ("secret.evil.test", "wild.test", "no.wild.test", "a.wild.test.evil.test")
    result = direct(node, f"""for name in {" ".join(denied)}; do
            getent hosts $name; echo $?
            for how in A AAAA TXT +tcp; do dig $name $how | grep -c 'status: NXDOMAIN'; done
        done
        dig +tries=1 @{dns.address} direct.evil.test | grep -c -m1 refused
        getent hosts unused.wild.test | wc -l""")
    assert result.stdout.split() == ["2", "1", "1", "1", "1"] * len(denied) + ["1", "1"]
    assert dns.queries == []
    wait_for(lambda: any(denied[0] in line["dest"] for line in node.audit(verdict="deny")))
    assert direct(node, "socat -u TCP:a.wild.test:7000 -").stdout == "hello\n"
    assert set(dns.queries) == {"a.wild.test"}


def test_dig(node):
    lines = direct(node, """set -e
        for how in +notcp +tcp +noedns +dnssec; do dig +short $how a.wild.test; done
        dig +short -x $(dig +short a.wild.test)
        dig +short -x $(dig +short a.wild.test AAAA)
        dig +noall +answer A.wIlD.test | cut -f1
        dig a.wild.test MX | grep -oE 'status: [A-Z]+|ANSWER: .'
        dig +edns=1 +noednsnegotiation a.wild.test | grep -o 'status: [A-Z]*'
        dig +short app.localhost
        dig -x 192.0.2.1 | grep -o 'status: [A-Z]*'""", check=True).stdout.splitlines()
    assert ipaddress.ip_address(lines[0]) in LENT
    assert lines == [lines[0]] * 4 + ["a.wild.test."] * 2 + [
        "A.wIlD.test.", "status: NOERROR", "ANSWER: 0", "status: BADVERS", "127.0.0.1",
        "status: NXDOMAIN"]
    assert node.audit() == []


def test_glibc_node_and_go_find_their_way(node, network):
    web = network.http_server(OUTSIDE, 7000)
    result = direct(node, """set -e
        LOCALDOMAIN='corp.test wild.test' curl -sS http://a:7000/search
        RES_OPTIONS=use-vc curl -sS http://a.wild.test:7000/tcp
        curl -sS -6 http://a.wild.test:7000/six
        GODEBUG=netdns=go hey -n 1 -c 1 http://b.c.wild.test:7000/go > /dev/null
        node -e '
            const dns = require("dns").promises, http = require("http");
            http.get("http://a.wild.test:7000/node", reply => reply.resume());
            dns.resolve4("a.wild.test").then(([address]) => dns.reverse(address))
                .then(names => console.log("", ...names))
                .then(() => dns.resolve4("evil.test")).catch(error => console.log(error.code))'
        """)
    assert (result.stdout, result.stderr) == ("okokok a.wild.test\nENOTFOUND\n", "")
    assert [request.line.split()[1] for request in web.requests] == \
        ["/search", "/tcp", "/six", "/go", "/node"]


def test_name_that_no_host_can_have_goes_no_further(node, x):
    for first in b"a b", b"a\r\nX: y", b"a.b", b"a\0", b"*", b"\xc3\xa9":
        assert code(ask(x, query([first, b"wild", b"test"]))) == NO_SUCH_NAME
    assert code(ask(x, query(OUTSIDE))) == NO_SUCH_NAME
    assert code(ask(x, query("a.wild.test")[:-3])) == FORMAT_ERROR
    assert node.audit() == []


def test_queries_on_tcp_may_be_split_and_pipelined(x):
    names = ("a.wild.test", "evil.test", "localhost", "b.wild.test")
    framed = b"".join(struct.pack("!H", len(message)) + message
                      for message in map(query, names, range(4)))
    wire = x.connect(*RESOLVER).send(framed[:1]).send(framed[1:20]).send(framed[20:])
    wire.finish()
    replies = [wire.read(int.from_bytes(wire.read(2), "big")) for _ in names]
    assert [(reply[1], code(reply)) for reply in replies] == \
        [(0, NO_ERROR), (1, NO_SUCH_NAME), (2, NO_ERROR), (3, NO_ERROR)]
    assert wire.read_to_end() == b""
    assert x.connect(*RESOLVER).send(b"\xff\xff").read_to_end() == b""


def test_resolver_fails_while_novad_is_down_and_then_recovers(node, network, x):
    network.server(greet, OUTSIDE, 7000)
    address = resolve(x, "a.wild.test")
    node.stop()
    assert code(ask(x, query("a.wild.test"))) == SERVER_FAILURE
    with pytest.raises(ConnectionRefusedError):
        x.connect(address, 7000)
    node.start()
    wait_for(lambda: code(ask(x, query("a.wild.test"))) == NO_ERROR)
    assert x.connect(address, 7000).read_to_end() == b"hello\n"


# UDP.

def test_statsd_datagram_arrives_though_the_app_exits_at_once(node, network):
    server = udp_server(network)
    for host in "a.wild.test", "fixed.test", OUTSIDE:
        node.run("x", "bash", "-c", f"printf 'hits:1|c' > /dev/udp/{host}/8125", check=True)
        assert server.recv(99) == b"hits:1|c"


@pytest.mark.parametrize("host", ["a.wild.test", OUTSIDE, OUTSIDE_V6])
def test_replies_come_from_the_address_that_was_called(network, x, host):
    server = udp_server(network, OUTSIDE_V6 if host == OUTSIDE_V6 else OUTSIDE)
    address = resolve(x, host) if host.endswith("test") else host
    with udp_client(x, address) as one, udp_client(x, address) as other:
        for size in 0, 1, 1473, 9000:
            for client in one, other:
                data = os.urandom(size)
                client.send(data)
                received, source = server.recvfrom(1 << 16)
                server.sendto(received[::-1], source)
                reply, sender = client.recvfrom(1 << 16)
                assert (reply[::-1], sender[:2]) == (data, (address, 8125))


def test_largest_datagrams_pass(network, x):
    for address, sent, received in (OUTSIDE, 65503, 65507), (OUTSIDE_V6, 65483, 65487):
        server = udp_server(network, address)
        with udp_client(x, address) as client:
            client.send(bytes(sent))
            data, source = server.recvfrom(1 << 16)
            server.sendto(bytes(received), source)
            assert (len(data), len(client.recv(1 << 16))) == (sent, received)


def test_batch_of_datagrams_arrives_as_datagrams(network, x):
    udp_segment = 103
    server = udp_server(network)
    with udp_client(x, OUTSIDE) as client:
        client.setsockopt(socket.SOL_UDP, udp_segment, 4)
        client.send(b"one.two.end")
        assert [server.recv(99) for _ in range(3)] == [b"one.", b"two.", b"end"]


def test_denied_datagram_and_closed_port_show_as_errors(node, network, x):
    server = udp_server(network, UNLISTED)
    for address in UNLISTED, UNLISTED_V6, OUTSIDE:
        with udp_client(x, address) as client, pytest.raises(ConnectionRefusedError):
            client.send(b"anyone?")
            client.recv(9)
    node.wait_audit(verdict="deny", dest=f"{UNLISTED}:8125")
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.recv(9)


def test_socket_outlives_its_flow(node, network, x):
    server = udp_server(network)
    server.settimeout(0.1)

    def arrives(text):
        client.send(text)
        with contextlib.suppress(TimeoutError):
            return server.recv(9) == text

    with udp_client(x, OUTSIDE) as client:
        wait_for(lambda: arrives(b"before"))
        node.kill_child(node.children("worker")[0])
        wait_for(lambda: arrives(b"after"))


# Ping.

@pytest.mark.parametrize("target", [OUTSIDE, OUTSIDE_V6, "a.wild.test", "-6 a.wild.test"])
def test_ping_gets_its_own_payload_back_and_the_host_never_sees_it(node, network, target):
    kind = (socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) if target == OUTSIDE_V6 \
        else (socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    with socket.socket(*kind) as witness:
        witness.settimeout(PATIENCE)
        result = direct(node, f"ping -c 2 -i 0.2 -s 2001 -p {b'secret'.hex()} {target}")
        assert b"secret" not in witness.recv(1 << 16)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count("2009 bytes from") == 2
    assert not any(word in result.stdout for word in ("wrong", "BAD", "DUP", "DIFFERENT"))


def test_denied_ping_says_so(node):
    for target, words in ((UNLISTED, "Packet filtered"), ("fixed.test", "Packet filtered"),
                          (UNLISTED_V6, "Administratively prohibited")):
        result = direct(node, f"ping -c 1 {target}")
        assert (result.returncode, words in result.stdout) == (1, True)
    node.wait_audit(3, verdict="deny", protocol="icmp")
    assert direct(node, "ping -c 1 localhost && ping -c 1 $NOVA_WORKLOAD_IP").returncode == 0
