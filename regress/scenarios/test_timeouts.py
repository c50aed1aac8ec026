"""Every wait has a deadline. Each test shortens only the one that it is about."""

import contextlib
import socket

import pytest

from harness import OUTSIDE, Closed, connect, request_head, response, wait_for
from routes import replace_pod_socket

NODE = {
    "dns": {"hosts": {"api.test": OUTSIDE}},
    "policy": """
workloads:
  - { name: x, tenant: t }
  - name: service-a
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
rules:
  - { id: x-to-a, from: { workload: x }, to: { workload: service-a, port: https } }
  - { id: x-to-api, from: { workload: x }, to: { external: api.test, port: 443 } }
""",
}


def shorten(*names, to="500ms"):
    return pytest.mark.node(timeouts={"health_interval": "1h", **dict.fromkeys(names, to)})


@shorten("request_head")
def test_head_that_trickles_gets_408(route):
    client = route.connect().send(route.head()[:-2] + b"X-Slow: ")
    wait_for(lambda: client.readable() or not client.send("a"), "an answer")
    assert client.read_response().status == 408
    assert client.read_to_end() == b""


@shorten("keepalive", "handshake", to="1s")
def test_idle_connections_are_closed_quietly(route):
    silent = route.connect()
    client, upstream, _ = route.begin()
    upstream.send(response())
    assert client.read_response().status == 200
    assert (client.read_to_end(), client.clean) == (b"", True)
    assert upstream.read_to_end() == silent.read_to_end() == b""


@pytest.mark.node(timeouts={"request_head": "500ms", "keepalive": "1s"})
def test_empty_line_after_a_body_is_no_request(route):
    client, upstream, _ = route.begin("POST", "/", "Content-Length: 1", body=b"a\r\n")
    upstream.send(response())
    assert client.read_response().status == 200
    assert client.read_to_end() == b""


@shorten("idle", to="1s")
def test_stalled_exchanges_are_ended(route):
    unanswered, mute, _ = route.begin()
    uploading, _, _ = route.begin("PUT", "/", "Content-Length: 10", body=b"abc")
    downloading, stalled, _ = route.begin()
    stalled.send(response(b"abc")[:-1])

    assert unanswered.read_response().status == 504
    assert mute.read_to_end() == b""
    late = uploading.read_response()
    assert (late.status, late.headers["connection"]) == (408, "close")
    with pytest.raises(Closed):
        downloading.read_response()


@shorten("tunnel_idle", to="1s")
def test_idle_stream_is_closed(stream):
    client, upstream = stream.begin()
    assert client.read_to_end() == upstream.read_to_end() == b""


@shorten("idle", to="1s")
def test_half_closed_stream_has_the_shorter_deadline(stream):
    quiet, quiet_upstream = stream.begin()
    client, _ = stream.begin()
    client.finish()
    assert client.read_to_end() == b""
    quiet.send("still here")
    assert quiet_upstream.read(10) == b"still here"


@shorten("tunnel_lifetime", to="1s")
def test_busy_stream_ends_at_its_lifetime(stream):
    client, upstream = stream.begin()
    with pytest.raises(ConnectionError):
        wait_for(lambda: client.send("a") and not upstream.read(1), "the stream to end")


@shorten("connect")
def test_host_that_never_accepts_gets_504(node):
    # Once its queue is full, a listener drops every SYN.
    with socket.create_server((OUTSIDE, 443), backlog=0), connect(OUTSIDE, 443):
        x = node.start_pod("x")
        assert x.ask("GET", "http://api.test/").status == 504
        assert x.connect().tunnel("api.test:443").status == 504


@shorten("handshake")
def test_host_that_never_shakes_hands_gets_504(node, network):
    network.scripted_server(port=443)
    assert node.start_pod("x").ask("GET", "http://api.test/").status == 504


@shorten("handshake")
def test_unfinished_handshakes_are_closed(node, network, service_a):
    api = network.scripted_server(port=443)
    x = node.start_pod("x")
    socks = x.connect().send(b"\5")
    hello = x.connect()
    assert hello.tunnel("api.test:443").status == 200
    hello.send(b"\x16\3\1\2\0\1")
    with connect(service_a.pod.ip, 443) as caller:
        assert caller.read_to_end() == socks.read_to_end() == hello.read_to_end() == b""
    assert api.untouched()


@shorten("connect", to="1s")
def test_pod_socket_that_never_answers_gets_504(node, service_a):
    with replace_pod_socket(service_a.pod, lambda wire: wire.read_to_end()):
        assert node.start_pod("x").ask("GET", "http://service-a/").status == 504


@shorten()
def test_pod_socket_that_closes_under_a_write_gets_502(node, service_a):
    def die(wire):
        wire.read_until(b"\n")
        wire.send("OK 1\n").read(1)

    with replace_pod_socket(service_a.pod, die):
        client = node.start_pod("x").connect()
        with contextlib.suppress(ConnectionError):
            client.send(request_head("PUT", "http://service-a/", "Content-Length: 1000000"))
            client.send(bytes(1000000))
        assert client.read_response().status == 502
