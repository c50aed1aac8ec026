"""The supervisor's end of names, echo and UDP. The test takes the relay's place."""

import os
import pathlib
import signal
import time

import pytest

from harness import OUTSIDE, OUTSIDE_V6, process, wait_for
from harness.datagram import (
    ANSWER, CLOSE, DATA, DENIED, DONE, DROPPED, HEADER, NAME, OPEN, PING, PREFACE, UNREACHABLE,
    Channel, EchoWatcher, UdpServer, frame)

POLICY = """
workloads:
  - { name: x, tenant: t }
  - { name: y, tenant: t }
  - name: service-a
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
rules:
  - { id: web, from: { workload: x }, to: { external: "*.web.test", port: 443 } }
  - { id: never, deny: true, from: { workload: x }, to: { external: bad.web.test } }
  - id: statsd
    from: { workload: x }
    to: { external: "*.udp.test", port: 8125, protocol: udp }
  - { id: v4, from: { workload: x }, to: { cidr: 198.51.100.0/24, port: 7, protocol: udp } }
  - { id: v6, from: { workload: x }, to: { cidr: "2001:db8::/32", port: 7, protocol: udp } }
  - id: ping-v4
    from: { workload: x }
    to: { cidr: 198.51.100.0/24, protocol: icmp }
    icmp: { types: [echo], rate_per_s: 1000 }
  - { id: ping-v6, from: { workload: x }, to: { cidr: "2001:db8::/32", protocol: icmp } }
  - { id: ping-name, from: { workload: x }, to: { external: "*.udp.test", protocol: icmp } }
  - { id: ping-a, from: { workload: x }, to: { workload: service-a, protocol: icmp } }
  - id: slow
    from: { workload: y }
    to: { cidr: 198.51.100.0/24, protocol: icmp }
    icmp: { rate_per_s: 3 }
"""
HOSTS = {"stats.udp.test": OUTSIDE, "inward.udp.test": "127.0.0.1"}
NODE = {"policy": POLICY, "dns": {"hosts": HOSTS, "servers": ["203.0.113.53"]}}


@pytest.fixture
def channel(x):
    return Channel(x)


@pytest.fixture
def udp(network):
    return lambda address=OUTSIDE, port=7: network.enter_context(UdpServer(address, port))


@pytest.fixture
def watcher(network):
    return network.enter_context(EchoWatcher())


def established(channel, server, number=1):
    """Opens a flow, and returns the address from which the server hears it."""
    channel.open(number, *server.getsockname()[:2], b"hello")
    data, source = server.take()
    assert data == b"hello"
    return source


def test_names_are_answered_from_the_rules_and_never_resolved(node, channel, network):
    dns = network.dns_server({})
    for name in ("a.web.test", "A.Web.Test.", "stats.udp.test", "service-a", "service-a.t.nova"):
        assert channel.ask(NAME, name) == DONE, name
    for name in ("web.test", "bad.web.test", "y", "secret.elsewhere.test"):
        assert channel.ask(NAME, name) == DENIED, name
    line = node.wait_audit(dest="secret.elsewhere.test")
    assert (line["protocol"], line["verdict"], line["workload"]) == ("dns", "deny", "x")
    assert "add a rule" in line["hint"]
    assert node.audit(dest="bad.web.test")[0]["rule"] == "never"
    assert len(node.audit()) == 4 and dns.queries == []


def test_malformed_hosts_are_denied_and_stay_out_of_the_log(node, channel):
    hosts = (b"", b'a"\n.web.test', b"a\0.web.test", b"a" * 60000 + b".web.test", b"0x7f.1")
    for host in hosts:
        assert (channel.ask(NAME, host), channel.ask(PING, host)) == (DENIED, DENIED)
        assert channel.open(1, host, 7).read()[:3] == (CLOSE, 1, DENIED)
    assert channel.open(1, OUTSIDE, 0).read()[:3] == (CLOSE, 1, DENIED)
    node.wait_audit(3 * len(hosts) + 1, dest="", reason="malformed host or port")


def test_a_flood_of_denials_is_counted_in_full_and_logged_in_part(node, channel):
    channel.send(*(frame(NAME, i, f"{i}.elsewhere.test") for i in range(3000)))
    assert [channel.read()[:3] for _ in range(3000)] == [(ANSWER, i, DENIED) for i in range(3000)]
    wait_for(lambda: sum(line.get("omitted", 1) for line in node.audit()) == 3000)
    assert 200 < len(node.audit()) < 1000
    assert node.metric("nova_requests_total", verdict="deny") == 3000
    assert " omitted: too many denials" in node.novactl("log").stdout


@pytest.mark.parametrize("data", [
    b"\0nd2", PREFACE + frame(0, 1), PREFACE + frame(9, 1), PREFACE + frame(ANSWER, 1),
    PREFACE + HEADER.pack(DATA, 0, 0, 1, 65535)], ids=range(5))
def test_a_malformed_channel_is_closed_and_logged(node, x, data):
    assert x.connect_egress().send(data).read_to_end() == b""
    assert "datagram channel" in node.wait_audit(verdict="deny")["reason"]
    assert Channel(x).ask(NAME, "a.web.test") == DONE


@pytest.mark.node(timeouts={"handshake": "300ms"})
def test_channels_are_bounded_in_number_and_in_their_greeting(node, x):
    assert x.connect_egress().send(PREFACE[:2]).read_to_end() == b""
    node.reload(timeouts=None)
    channels = [Channel(x) for _ in range(8)]
    assert [each.ask(NAME, "a.web.test") for each in channels] == [DONE] * 8
    assert Channel(x).wire.read_to_end() == b""
    node.wait_audit(reason="the pod has too many datagram channels open")
    channels[0].wire.finish()
    channels[0].wire.read_to_end()
    assert Channel(x).ask(NAME, "a.web.test") == DONE


@pytest.mark.parametrize("host, address, port, dest", [
    ("stats.udp.test", OUTSIDE, 8125, "stats.udp.test:8125"),
    (OUTSIDE_V6, OUTSIDE_V6, 7, f"[{OUTSIDE_V6}]:7"),
    (f"::ffff:{OUTSIDE}", OUTSIDE, 7, f"{OUTSIDE}:7")])
def test_a_flow_carries_whole_datagrams_both_ways(node, channel, udp, host, address, port, dest):
    server, datagrams = udp(address, port), (b"a:1|c", b"", os.urandom(65507))
    channel.open(5, host, port, *datagrams)
    for datagram in datagrams:
        data, source = server.take()
        assert data == datagram
        server.sendto(data[::-1], source)
        assert channel.read() == (DATA, 5, 0, data[::-1])
    channel.send(frame(CLOSE, 5))
    line = node.wait_audit(protocol="udp", open=None)
    assert (line["dest"], line["verdict"]) == (dest, "allow")
    assert line["bytes_in"] == line["bytes_out"] == 65512


def test_frames_may_arrive_a_byte_at_a_time(x, udp):
    server, wire = udp(), x.connect_egress()
    for byte in PREFACE + frame(OPEN, 1, OUTSIDE, 7) + frame(DATA, 1, b"slow"):
        wire.send(bytes([byte]))
        time.sleep(0.001)
    assert server.take()[0] == b"slow"


def test_only_the_flows_peer_can_answer(channel, udp):
    server = udp()
    source = established(channel, server)
    udp(port=8).sendto(b"from another port", source)
    udp("198.51.100.11").sendto(b"from another host", source)
    server.sendto(b"genuine", source)
    assert channel.read().payload == b"genuine"


def test_udp_without_a_rule_is_denied_with_a_hint(node, channel, udp, network):
    dns, server = network.dns_server({"a.web.test": [OUTSIDE]}), udp(port=443)
    assert channel.open(1, "a.web.test", 443, b"quic").read()[:3] == (CLOSE, 1, DENIED)
    assert channel.open(2, OUTSIDE, 443, b"quic").read()[:3] == (CLOSE, 2, DENIED)
    line = node.wait_audit(dest="a.web.test:443", protocol="udp", verdict="deny")
    assert "external: a.web.test, port: 443, protocol: udp" in line["hint"]
    assert "-> a.web.test:443 udp " in node.novactl("log", "--denied").stdout
    assert line["hint"] in node.novactl("log").stdout
    assert server.untouched() and dns.queries == []


def test_a_udp_rule_opens_no_stream(x, network):
    server = network.scripted_server(OUTSIDE, 7)
    assert x.connect().tunnel(f"{OUTSIDE}:7").status == 403
    assert server.connections == []


def test_the_guard_holds_for_udp_and_echo(node, channel, udp, watcher):
    server = udp("127.0.0.1", 8125)
    assert channel.open(1, "inward.udp.test", 8125, b"x").read()[:3] == (CLOSE, 1, DENIED)
    assert channel.ask(PING, "inward.udp.test") == DENIED
    for protocol in ("udp", "icmp"):
        assert "allow_ips" in node.wait_audit(protocol=protocol, verdict="deny")["hint"]
    assert server.untouched() and watcher.requests() == []


def test_a_flow_stays_on_the_address_that_was_checked(channel, udp, network):
    dns = network.dns_server({"moving.udp.test": [OUTSIDE]})
    allowed, forbidden = udp(port=8125), udp("127.0.0.1", 8125)
    channel.open(1, "moving.udp.test", 8125, b"one")
    assert allowed.take()[0] == b"one"
    dns.records["moving.udp.test"] = ["127.0.0.1"]
    channel.send(frame(DATA, 1, b"two"))
    assert allowed.take()[0] == b"two"
    assert channel.open(2, "moving.udp.test", 8125, b"three").read()[:3] == (CLOSE, 2, DENIED)
    assert forbidden.untouched()


def test_a_closed_port_and_an_unknown_name_are_unreachable(node, channel, network):
    network.dns_server({})
    assert channel.open(1, OUTSIDE, 7, b"x").read()[:3] == (CLOSE, 1, UNREACHABLE)
    assert channel.open(2, "none.udp.test", 8125, b"x").read()[:3] == (CLOSE, 2, UNREACHABLE)
    assert channel.ask(PING, "none.udp.test") == UNREACHABLE
    node.wait_audit(verdict="allow", error="Connection refused")
    node.wait_audit(2, verdict="allow", error="the name has no address")


@pytest.mark.node(timeouts={"udp_idle": "1500ms"})
def test_an_idle_flow_ends_and_traffic_either_way_keeps_one(node, channel, udp):
    server, worker = udp(), node.children("worker")[0]
    channel.ask(NAME, "a.web.test")
    before = process.descriptor_count(worker)
    established(channel, server, 1)
    source = established(channel, server, 2)
    established(channel, server, 3)
    closed = []
    while not closed:
        channel.send(frame(DATA, 3, b"out"))
        server.sendto(b"in", source)
        while (answer := channel.read()).kind == CLOSE:
            closed.append(answer[:3])
        time.sleep(0.05)
    assert closed == [(CLOSE, 1, DONE)]
    assert sorted(channel.read()[:3] for _ in range(2)) == [(CLOSE, 2, DONE), (CLOSE, 3, DONE)]
    node.wait_audit(3, open=True)
    node.wait_audit(3, open=None, error=None)
    assert process.descriptor_count(worker) == before


@pytest.mark.node(limits={"udp_flows": 3})
def test_flows_are_capped_for_each_pod(node, x, channel, udp):
    server = udp()
    for number in range(3):
        established(channel, server, number)
    for each in (channel, Channel(x)):
        assert each.open(9, OUTSIDE, 7, b"over").read()[:3] == (CLOSE, 9, DROPPED)
    assert "limits.udp_flows" in node.wait_audit(verdict="deny")["hint"]
    established(Channel(node.start_pod("x")), server)
    established(channel, server, 0)  # in place of the flow that had that id
    established(channel.send(frame(CLOSE, 1)), server, 9)


def test_a_reload_ends_only_the_flows_that_it_forbids(node, channel, udp):
    v4, v6 = udp(), udp(OUTSIDE_V6)
    established(channel, v4, 1)
    established(channel, v6, 2)
    node.reload(POLICY.replace("/24, port: 7,", "/24, port: 9,"))
    assert channel.read()[:3] == (CLOSE, 1, DENIED)
    channel.send(frame(DATA, 1, b"late"), frame(DATA, 2, b"still"))
    assert v6.take()[0] == b"still" and v4.untouched()
    node.wait_audit(verdict="deny", error="revoked by a reload", dest=f"{OUTSIDE}:7")


def test_a_reload_guards_the_address_of_an_open_flow(node, channel, udp):
    server = udp(port=8125)
    channel.open(1, "stats.udp.test", 8125, b"one")
    server.take()
    node.reload(POLICY + f"  - {{ id: off, deny: true, from: {{ workload: x }}, "
                         f"to: {{ cidr: {OUTSIDE}/32 }} }}\n")
    assert channel.read()[:3] == (CLOSE, 1, DENIED)
    node.wait_audit(verdict="deny", rule="off")


def test_audit_mode_lets_a_flow_pass_and_says_so(node, channel, udp):
    node.reload(POLICY + "  - { id: watch, audit: true, deny: true, from: { workload: x }, "
                         "to: { cidr: 198.51.100.0/24, protocol: udp } }\n")
    established(channel, udp())
    channel.send(frame(CLOSE, 1))
    node.wait_audit(verdict="would_deny", rule="watch")


@pytest.mark.parametrize("ending", ["half-close", "close", "exit"])
def test_datagrams_sent_just_before_the_end_still_leave(node, x, channel, udp, ending):
    server, dialer = udp(), node.children("dialer")[0]
    channel.ask(NAME, "a.web.test")
    os.kill(dialer, signal.SIGSTOP)
    try:
        channel.open(1, OUTSIDE, 7, b"one", b"two").send(frame(CLOSE, 1)).ask(NAME, "a.web.test")
        if ending == "exit":
            x.process.terminate()
            wait_for(lambda: x.endpoint()["state"] == "DRAINING")
        else:
            channel.wire.finish() if ending == "half-close" else channel.wire.close()
    finally:
        os.kill(dialer, signal.SIGCONT)
    assert [server.take()[0], server.take()[0]] == [b"one", b"two"]
    if ending != "close":
        assert channel.wire.read_to_end() == b""


def test_datagrams_that_wait_for_a_socket_are_bounded(node, channel, udp):
    server, dialer = udp(), node.children("dialer")[0]
    channel.ask(NAME, "a.web.test")
    os.kill(dialer, signal.SIGSTOP)
    try:
        channel.open(1, OUTSIDE, 7, *[bytes(60000)] * 50).ask(NAME, "a.web.test")
    finally:
        os.kill(dialer, signal.SIGCONT)
    server.take()
    channel.send(frame(CLOSE, 1))
    line = node.wait_audit(open=None)
    assert (line["bytes_out"], line["dropped"]) == (4 * 60000, 46)


def test_a_relay_that_does_not_read_loses_datagrams_and_costs_no_memory(node, x, channel, udp):
    server, other = udp(), Channel(x)
    source = established(channel, server)
    for _ in range(500):
        server.sendto(bytes(60000), source)
        assert other.ask(NAME, "a.web.test") == DONE
    channel.send(frame(CLOSE, 1))
    line = node.wait_audit(open=None)
    assert line["bytes_in"] < 1 << 20 and line["dropped"] > 400
    assert {channel.read()[1:] for _ in range(line["bytes_in"] // 60000)} == {(1, 0, bytes(60000))}
    assert channel.ask(NAME, "a.web.test") == DONE


def test_flows_outlive_the_dialer(node, channel, udp):
    server = udp()
    established(channel, server)
    assert channel.ask(PING, OUTSIDE) == DONE
    node.kill_child(node.children("dialer")[0])
    channel.send(frame(DATA, 1, b"still"))
    assert server.take()[0] == b"still"
    established(channel, server, 2)
    assert channel.ask(PING, OUTSIDE) == DONE


def test_echo_is_sent_with_the_supervisors_own_payload(node, channel, watcher):
    for host in (OUTSIDE, "stats.udp.test", OUTSIDE_V6):
        assert channel.ask(PING, host) == DONE
        assert node.wait_audit(dest=host, protocol="icmp", open=None)["verdict"] == "allow"
    one, two = watcher.requests()
    assert one[1] == two[1] == OUTSIDE
    assert one[2][16:] == two[2][16:] == bytes(40) and one[2] != two[2]


def test_echo_without_a_rule_is_denied_with_a_hint(node, channel, watcher):
    assert channel.ask(PING, "203.0.113.9") == channel.ask(PING, "a.web.test") == DENIED
    line = node.wait_audit(dest="203.0.113.9", protocol="icmp", verdict="deny")
    assert 'cidr: "203.0.113.9/32", protocol: icmp' in line["hint"]
    assert watcher.requests() == []


@pytest.mark.node(timeouts={"connect": "500ms"})
def test_a_silent_host_and_one_with_no_route_give_no_echo(node, channel):
    # This file is the test's own namespace's.
    pathlib.Path("/proc/sys/net/ipv4/icmp_echo_ignore_all").write_text("1")
    assert channel.ask(PING, OUTSIDE) == DROPPED
    assert "no echo" in node.wait_audit(dest=OUTSIDE, open=None)["error"]
    assert channel.ask(PING, "2001:db8:5::5") == UNREACHABLE


@pytest.mark.node(workers=2)
def test_the_rate_of_echo_is_for_the_pod_whichever_worker_asks(node, watcher):
    y = node.start_pod("y")
    channels, began = [Channel(y), Channel(y)], time.monotonic()
    for each in channels:
        each.send(*(frame(PING, i, OUTSIDE) for i in range(20)))
    results = [each.read().result for each in channels for _ in range(20)]
    passed = results.count(DONE)
    assert 3 <= passed <= 3.5 + 3 * (time.monotonic() - began)
    assert results.count(DROPPED) == 40 - passed and len(watcher.requests()) == passed
    assert "rate_per_s" in node.wait_audit(40 - passed, verdict="deny", rule="slow")["hint"]
    assert Channel(node.start_pod("y")).ask(PING, OUTSIDE) == DONE
    wait_for(lambda: channels[0].ask(PING, OUTSIDE) == DONE, "the allowance to return")


def test_a_workload_answers_echo_only_while_it_is_ready(node, x, channel, watcher, network):
    network.dns_server({})
    pod = node.start_pod("service-a", state="PENDING")
    assert channel.ask(PING, "service-a") == channel.ask(PING, pod.ip) == UNREACHABLE
    pod.http_server()
    pod.wait_state("READY")
    assert channel.ask(PING, "service-a") == channel.ask(PING, pod.ip) == DONE
    assert [each[:2] for each in watcher.requests()] == [(x.ip, pod.ip)] * 2
    node.wait_audit(4, peer="spiffe://nova.internal/t/t/w/service-a", open=None)
    assert channel.ask(PING, node.start_pod("y").ip) == DENIED


@pytest.mark.node(network={"subnet": "10.64.3.0/26"})
def test_with_a_network_datagrams_leave_from_the_workloads_address(x, channel, udp, watcher):
    assert established(channel, udp())[0] == x.ip
    assert channel.ask(PING, OUTSIDE) == DONE
    assert watcher.requests()[0][0] == x.ip
