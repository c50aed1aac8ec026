"""Runtime policy for pods with no NIC: only the supervisor sees their calls."""

import contextlib
import struct

import pytest
import yaml

from harness import OUTSIDE, OUTSIDE_V6, client_context, echo, wait_for
from harness.datagram import CLOSE, DENIED, DONE, NAME, PING, Channel, UdpServer, frame
from harness.findings import findings, wait_finding
from harness.process import stopped

OTHER = "198.51.100.77"
RULES = """
workloads:
  - { name: x, tenant: t, labels: { app: x } }
  - { name: free, tenant: t, labels: { app: free } }
  - name: service-a
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
rules:
  - { id: a, from: { workload: x }, to: { workload: service-a, port: https } }
  - { id: names, from: { workload: x }, to: { external: "*.open.test", port: "*" } }
  - { id: free, from: { workload: free }, to: { external: "*.open.test", port: "*" } }
  - { id: v4, from: { workload: x }, to: { cidr: 198.51.100.0/24, port: 7 } }
  - { id: v6, from: { workload: x }, to: { cidr: "2001:db8::/32", port: 7 } }
  - { id: udp, from: { workload: x }, to: { cidr: 198.51.100.0/24, port: 53, protocol: udp } }
  - { id: ping, from: { workload: x }, to: { cidr: 198.51.100.0/24, protocol: icmp } }
  - id: read
    from: { workload: x }
    to: { external: read.test, port: 443 }
    http: { methods: [GET] }
"""
HOSTS = {"a.open.test": OUTSIDE, "b.open.test": OUTSIDE, "c.open.test": OTHER, "read.test": OUTSIDE}
NODE = {"policy": RULES, "dns": {"hosts": HOSTS}}
QUESTION = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + b"\x05Asked\x04test\0\0\x01\0\x01"


def runtime_policy(name="guard", mode="enforce", **behaviors):
    """Each behavior is a mapping from allow or deny to values."""
    return "---\n" + yaml.safe_dump({
        "apiVersion": "runtime.nirmata.io/v1alpha1", "kind": "RuntimePolicy",
        "metadata": {"name": name},
        "spec": {"mode": mode, "podSelector": {"matchLabels": {"app": "x"}}, "behaviors": [
            {kind: {side: {"values": values} for side, values in sides.items()}}
            for kind, sides in behaviors.items()]}})


def under(*policies, **config):
    return pytest.mark.node(policy=RULES + "".join(policies), **config)


def only(*values):
    return {"deny": ["*"], "allow": list(values)}


@pytest.fixture
def web(network):
    network.http_server(network.add_address(OTHER))
    return network.http_server()


def opened(pod, authority):
    wire = pod.connect()
    assert wire.tunnel(authority).status == 200
    return wire


def is_cut(wire):
    with contextlib.suppress(ConnectionError):
        return wire.read_to_end() == b""
    return True


@under(runtime_policy(network={"deny": ["B.Open.Test", OTHER]}))
def test_a_denied_name_or_address_is_refused_though_a_rule_allows_it(node, x, web):
    assert x.ask("GET", "http://a.open.test/").status == 200
    for host in ("b.open.test", "c.open.test"):
        reply = x.ask("GET", f"http://{host}/")
        assert (reply.status, reply.json()["rule"]) == (403, "guard")
        assert "RuntimePolicy" in node.wait_audit(dest=f"{host}:80", verdict="deny")["reason"]
    assert len(web.requests) == 1
    assert node.start_pod("free").ask("GET", "http://b.open.test/").status == 200


@under(runtime_policy(network=only("a.open.test")),
       runtime_policy("more", network={"allow": [f"{OTHER}/31", "unruled.test"]}))
def test_allows_add_up_across_policies_and_never_stand_for_a_rule(x, web):
    statuses = [x.ask("GET", f"http://{host}/").status
                for host in ("a.open.test", "b.open.test", "c.open.test", "unruled.test")]
    assert statuses == [200, 403, 200, 403]


@under(runtime_policy(network={"deny": ["2000::/3", "198.0.0.0/7"], "allow": [OUTSIDE]}))
def test_a_wide_deny_beats_an_allow_in_either_family_and_on_every_transport(x, network):
    udp = network.enter_context(UdpServer(OUTSIDE, 53))
    for host in (OUTSIDE, f"[{OUTSIDE_V6}]", f"[::ffff:{OUTSIDE}]"):
        assert x.connect().tunnel(f"{host}:7").status == 403
    assert x.connect().socks(OUTSIDE, 7) == 2
    channel = Channel(x)
    assert channel.ask(PING, OUTSIDE) == DENIED
    assert channel.open(1, OUTSIDE, 53, QUESTION).read()[:3] == (CLOSE, 1, DENIED)
    assert udp.untouched()


@under(runtime_policy(network=only("service-a.t.svc.cluster.local")))
def test_a_services_name_stands_for_the_workload(node, x, service_a, web):
    assert x.ask("GET", "http://service-a/").status == 200
    assert x.ask("GET", "http://a.open.test/").status == 403
    node.reload(RULES + runtime_policy(network={"deny": ["service-a.t.nova"]}))
    address = node.endpoints()[0]["workload_ip"], node.endpoints()[1]["workload_ip"]
    assert {x.ask("GET", f"http://{host}/").status for host in ("service-a", *address)} == {403}
    assert len(service_a.requests) == 1


@under(runtime_policy(network=only(OUTSIDE)))
def test_an_address_is_not_allowed_by_the_one_that_it_carries(x):
    for host in (f"64:ff9b::{OUTSIDE}", "2002:c633:640a::1"):
        assert x.connect().tunnel(f"[{host}]:7").status == 403


def test_a_denied_replica_is_passed_over(node, x):
    denied, allowed = node.serve("service-a"), node.serve("service-a")
    node.reload(RULES + runtime_policy(network={"deny": [node.pods[1].ip]}))
    assert [x.ask("GET", "http://service-a/").status for _ in range(4)] == [200] * 4
    assert (len(denied.requests), len(allowed.requests)) == (0, 4)


@under(runtime_policy(network={"allow": ["a.open.test"], "deny": ["*", "10.0.0.0/8"]}),
       runtime_policy("watch", "monitor", network=only("a.open.test", OTHER)))
def test_a_name_that_no_address_could_allow_is_denied_unresolved(x):
    assert x.ask("GET", "http://unknown.open.test/").json().get("rule") == "guard"


@under(runtime_policy(network=only("a.open.test")),
       upstream_proxy={"url": "http://203.0.113.8:3128", "resolve": "proxy"})
def test_a_name_that_only_a_proxy_resolves_must_itself_be_allowed(node, x, network):
    proxy = network.scripted_server("203.0.113.8", 3128)
    node.reload(RULES + runtime_policy(network=only("a.open.test", "198.51.100.0/24")))
    assert x.connect().tunnel("b.open.test:7").status == 403
    assert proxy.untouched()


@under(runtime_policy(protocol=only("ssh", "dns")))
def test_a_flow_is_judged_by_its_first_bytes_whatever_its_port(node, x, network, web):
    server = network.scripted_server(port=7)
    slow = opened(x, f"{OUTSIDE}:7").send("SS")
    slow.send("H-2.0-test\r\n")
    assert server.accept().read_until(b"\n").startswith(b"SSH-2.0")
    for first in ("GET / HTTP/1.1\r\n\r\n", "\0\1 a protocol of its own"):
        assert is_cut(opened(x, f"{OUTSIDE}:7").send(first)) and server.untouched()
    assert x.ask("GET", "http://a.open.test/").status == 403
    assert "protocol http/1.1" in node.wait_audit(dest="a.open.test:80")["reason"]

    udp = network.enter_context(UdpServer(OUTSIDE, 53))
    channel = Channel(x)
    assert channel.open(1, OUTSIDE, 53, b"no question").read()[:3] == (CLOSE, 1, DENIED)
    channel.open(2, OUTSIDE, 53, QUESTION)
    assert udp.take()[0] == QUESTION


@under(runtime_policy(protocol=only("ssh")), timeouts={"handshake": "200ms"})
def test_first_bytes_that_never_show_a_protocol_are_not_passed_on(node, x, network):
    server = network.scripted_server(port=7)
    assert is_cut(opened(x, f"{OUTSIDE}:7").send("SS")) and server.untouched()
    assert "never showed their protocol" in node.wait_audit(verdict="deny")["reason"]


@under(runtime_policy(protocol=only("tls/http/1.1")))
@pytest.mark.parametrize("host", ["a.open.test", "read.test"])
def test_tls_is_judged_by_its_first_alpn_name_whether_read_or_not(x, network, public_ca, host):
    server = network.http_server(port=443, tls=public_ca.server_context(host))

    def status(*offered):
        context = client_context(public_ca.file, check_name=False)
        context.load_verify_locations(x.authority())
        context.set_alpn_protocols(offered)
        with contextlib.suppress(OSError):
            return opened(x, f"{host}:443").start_tls(context, host).ask(
                "GET", "/", f"Host: {host}").status

    assert status("acme-tls/1", "http/1.1") != 200
    assert status("http/1.1") == 200
    assert len(server.requests) == 1


def test_a_new_policy_closes_just_the_open_calls_that_it_denies(node, x, network, web):
    network.server(echo, port=7)
    network.server(echo, OTHER, 7)
    kept, by_address, by_protocol = (opened(x, f"{host}.open.test:7") for host in "aca")
    for wire, first in ((kept, b"hello"), (by_address, b"hello"), (by_protocol, b"SSH-2.0-x\r\n")):
        assert wire.send(first).read(len(first)) == first
    assert x.ask("GET", "http://c.open.test/").status == 200
    node.reload(RULES + runtime_policy(network={"deny": [OTHER]}, protocol={"deny": ["ssh"]}))
    assert is_cut(by_address) and is_cut(by_protocol)
    assert kept.send("more").read(4) == b"more"
    assert x.ask("GET", "http://c.open.test/").status == 403
    node.wait_audit(2, rule="guard", error="revoked by a reload")


@under(runtime_policy(network=only("a.open.test")))
def test_a_denial_is_a_finding_even_where_no_rule_allows_the_call_either(node, x, web):
    for host in ("a.open.test", "b.open.test", "b.open.test", "unruled.test"):
        x.ask("GET", f"http://{host}/")
    wait_finding(node, target="b.open.test", count=2, verdict="deny", policy="guard", port=80)
    wait_finding(node, target="unruled.test", verdict="deny")
    assert len(findings(node)) == 2
    assert "lost" not in node.novactl("status").stdout


@under(runtime_policy(network=only(OUTSIDE), protocol={"deny": ["http/1.1"]}))
def test_a_call_that_is_denied_before_it_has_an_address_is_not_blamed_for_one(node, x, web):
    assert x.ask("GET", "http://a.open.test/").status == 403
    wait_finding(node, behavior="protocol")
    assert len(findings(node)) == 1


@under(runtime_policy("watch", "monitor", network=only(OUTSIDE)))
def test_a_call_that_fails_is_reported_by_the_address_that_it_tried(node, x, network):
    network.add_address(OTHER)
    assert [x.ask("GET", f"http://{host}.open.test/").status for host in "ac"] == [502, 502]
    assert wait_finding(node, target="c.open.test").get("address") == OTHER
    assert len(findings(node)) == 1


@under(runtime_policy("watch", "monitor", protocol=only("dns"), dns={"deny": ["*"]}))
def test_monitoring_holds_nothing_back_and_still_sees_each_protocol(node, x, network):
    network.server(echo, port=7)
    slow = opened(x, f"{OUTSIDE}:7")
    for piece in (b"S", b"S", b"H-2.0-test\r\n"):
        assert slow.send(piece).read(len(piece)) == piece
    wait_finding(node, target="ssh")

    udp = network.enter_context(UdpServer(OUTSIDE, 53))
    root = QUESTION[:12] + b"\0\0\x02\0\x01"
    Channel(x).open(1, OUTSIDE, 53, b"no question", root, QUESTION)
    assert [udp.take()[0] for _ in range(3)] == [b"no question", root, QUESTION]
    wait_finding(node, target="asked.test")
    assert {each["target"] for each in findings(node)} == {"ssh", "unclassified", "asked.test"}
    node.reload(RULES + runtime_policy(protocol={"deny": ["ssh"]}))
    assert is_cut(slow)


@under(runtime_policy("watch", "monitor", network=only("a.open.test"), protocol=only("dns"),
                      dns={"allow": ["*.open.test"]}))
def test_monitoring_reports_what_it_would_deny_and_lets_it_pass(node, x, network, web):
    udp = network.enter_context(UdpServer(OUTSIDE, 53))
    assert [x.ask("GET", f"http://{host}.open.test/").status for host in "ab"] == [200, 200]
    channel = Channel(x)
    assert (channel.ask(NAME, "a.open.test"), channel.ask(NAME, "odd.test")) == (DONE, DENIED)
    channel.open(1, OUTSIDE, 53, QUESTION)
    assert udp.take()[0] == QUESTION
    assert wait_finding(node, target=OUTSIDE)["transport"] == "udp"
    assert wait_finding(node, target="b.open.test")["address"] == OUTSIDE
    wait_finding(node, target="asked.test")
    assert {(each["behavior"], each["target"], each["verdict"]) for each in findings(node)} == {
        ("network", "b.open.test", "would_deny"), ("network", OUTSIDE, "would_deny"),
        ("protocol", "http/1.1", "would_deny"),
        ("dns", "odd.test", "unexpected"), ("dns", "asked.test", "unexpected")}


@under(runtime_policy("watch", "monitor", dns={"deny": ["*"]}))
def test_one_pods_flood_leaves_room_for_anothers_findings(node, x):
    flood, other = Channel(x), Channel(node.start_pod("x"))
    other.ask(NAME, "first.test")
    wait_finding(node, target="first.test")
    with stopped(*node.children("observer")):
        for batch in range(100):
            flood.send(*(frame(NAME, i, f"n{batch}-{i}.test") for i in range(100)))
            assert all(flood.read().result == DENIED for _ in range(100))
        other.ask(NAME, "second.test")
    wait_finding(node, target="second.test")
    wait_for(lambda: node.metric("nova_events_dropped_total", reason="queue_full") > 0)


@under(runtime_policy("watch", "monitor", network={"deny": ["*", OTHER]}, protocol={"deny": ["*"]},
                      dns={"deny": ["*"]}))
def test_a_monitored_run_is_promoted_to_a_policy_that_allows_just_that_run(node, x, network, web):
    assert x.ask("GET", "http://a.open.test/").status == 200
    wait_finding(node, behavior="protocol")
    seen = node.novactl("findings", "--json").stdout
    promoted = node.novactl("policy", "suggest", "-", input=seen).stdout
    node.reload(RULES + promoted)
    assert x.ask("GET", "http://a.open.test/").status == 200
    assert x.ask("GET", "http://b.open.test/").json()["rule"] == "watch-enforce"
    server = network.scripted_server(port=7)
    assert is_cut(opened(x, "a.open.test:7").send("SSH-2.0-x\r\n")) and server.untouched()
