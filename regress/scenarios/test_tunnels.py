"""CONNECT, SOCKS5 and fixed dependencies: bytes pass unread only where no rule needs them read."""

import contextlib
import ssl

import pytest

from harness import OUTSIDE, OUTSIDE_V6, client_context, echo, request_head

NODE = {
    "dns": {"hosts": dict.fromkeys(("open.test", "read.test", "mixed.test", "db.test"), OUTSIDE)},
    "policy": """
workloads:
  - { name: x, tenant: t }
  - name: service-a
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
rules:
  - id: x-to-a
    from: { workload: x }
    to: { workload: service-a, port: https }
    http: { methods: [GET] }
  - { id: open, from: { workload: x }, to: { external: open.test, port: 443 } }
  - { id: db, from: { workload: x }, to: { external: db.test, port: 5432 } }
  - { id: wrapped, from: { workload: x }, to: { external: db.test, port: 6380, tls: true } }
  - { id: v4, from: { workload: x }, to: { cidr: 198.51.100.0/24, port: 7 } }
  - { id: v6, from: { workload: x }, to: { cidr: "2001:db8::/64", port: 7 } }
  - id: read
    from: { workload: x }
    to: { external: read.test, port: 443 }
    http: { methods: [GET] }
  - { id: mixed, from: { workload: x }, to: { external: mixed.test, port: 443 } }
  - id: mixed-admin
    deny: true
    from: { workload: x }
    to: { external: mixed.test, port: 443 }
    http: { paths: ["/admin"] }
""",
}


@pytest.fixture
def web(network, public_ca):
    return network.http_server(port=443, tls=public_ca.server_context(
        "open.test", "read.test", "mixed.test", "other.test"))


@pytest.fixture(params=["connect", "socks"])
def tunnel(request, x):
    """Opens a tunnel. Gives None for a denial, which must be in the protocol's own words."""
    def open_tunnel(host, port):
        wire = x.connect()
        if request.param == "socks":
            return {0: wire, 2: None}[wire.socks(host, port)]
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        return {200: wire, 403: None}[wire.tunnel(authority).status]
    return open_tunnel


def shakes_hands(wire, public_ca, name):
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        return wire and wire.start_tls(client_context(public_ca.file, check_name=False), name)
    return None


def test_tunnel_reaches_names_and_addresses_that_rules_allow(network, tunnel):
    for host, address, port in (("db.test", OUTSIDE, 5432), (OUTSIDE, OUTSIDE, 7),
                                (OUTSIDE_V6, OUTSIDE_V6, 7)):
        network.server(echo, address, port)
        assert tunnel(host, port).send(b"\0\xff").read(2) == b"\0\xff"


def test_tunnel_with_no_rule_is_denied_and_never_dialled(node, network, tunnel):
    servers = [network.server(echo, port=port) for port in (5432, 5433)]
    for host, port in ("db.test", 5433), ("open.test", 5432), (OUTSIDE, 5432):
        assert tunnel(host, port) is None
        assert node.wait_audit(dest=f"{host}:{port}")["verdict"] == "deny"
    assert [server.connections for server in servers] == [[], []]


def test_server_may_speak_first(network, tunnel):
    network.server(lambda wire: echo(wire.send("220 ready\r\n")), port=5432)
    assert tunnel("db.test", 5432).read_until(b"\n") == b"220 ready\r\n"


def test_refused_tunnel_is_never_reported_open(x):
    assert x.connect().tunnel("db.test:5432").status == 502
    assert x.connect().socks("db.test", 5432) in (1, 4, 5)


def test_bytes_sent_ahead_of_the_answer_are_kept(network, x):
    network.server(echo, port=5432)
    client = x.connect().send(request_head("CONNECT", "db.test:5432", "Host: db.test") + b"early")
    assert (client.read_response("CONNECT").status, client.read(5)) == (200, b"early")
    client = x.connect().send(b"\5\1\0" b"\5\1\0\3\7db.test\x15\x38" b"early")
    assert client.read_until(b"early").startswith(b"\5\0" b"\5\0")


def test_malformed_tunnel_requests_are_refused(x):
    for authority in "db.test", "db.test:0", "db.test:65536", "user@db.test:5432", "[::1:5432":
        assert x.connect().tunnel(authority).status == 400, authority
    assert [x.connect().socks("db.test", 5432, command) for command in (2, 3)] == [7, 7]
    assert x.connect().socks("db.test\0.other.test", 5432) != 0
    assert x.connect().send(b"\5\1\1").read_to_end() == b"\5\xff"


def test_rule_may_add_tls_to_a_tunnel(network, public_ca, tunnel):
    server = network.server(echo, port=6380, tls=public_ca.server_context("db.test"))
    assert tunnel("db.test", 6380).send("PING").read(4) == b"PING"
    assert server.tls.server_names == ["db.test"]


def test_tls_in_a_tunnel_must_carry_the_tunnels_name(node, web, public_ca, tunnel):
    for count, name in enumerate(("other.test", "open.test.other.test", None), 1):
        assert not shakes_hands(tunnel("open.test", 443), public_ca, name)
        node.wait_audit(count, dest="open.test:443", verdict="deny")
    assert web.tls.server_names == []
    assert shakes_hands(tunnel("open.test", 443), public_ca, "OPEN.test").ask("POST", "/").body == \
        b"ok"


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
            ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def in_small_records(hello):
    header, body = hello[:3], hello[5:]
    pieces = (body[at:at + 16] for at in range(0, len(body), 16))
    return b"".join(header + len(piece).to_bytes(2, "big") + piece for piece in pieces)


def test_name_is_checked_however_the_hello_is_split(network, tunnel):
    network.server(echo, port=443)
    good, bad = (in_small_records(client_hello(name)) for name in ("open.test", "other.test"))
    client = tunnel("open.test", 443)
    for byte in good:
        client.send(bytes([byte]))
    assert client.read(len(good)) == good
    assert bad[:21] not in tunnel("open.test", 443).send(bad).read_to_end()


def test_hello_cannot_hide_behind_another_record(network, tunnel):
    network.server(echo, port=443)
    hello = client_hello("other.test")
    for record in b"\x15\3\1\0\2\1\x5a", b"\x14\3\1\0\1\1", b"\x16\3\1\0\0":
        client = tunnel("open.test", 443).send(record + hello)
        assert client.read_some() == b"", record


def test_name_is_checked_even_after_the_server_has_spoken(network, tunnel):
    network.server(lambda wire: echo(wire.send("hi")), port=443)
    client, hello = tunnel("open.test", 443), client_hello("other.test")
    assert client.read(2) == b"hi"
    assert hello[:21] not in client.send(hello).read_to_end()


def test_tls_that_a_rule_needs_read_never_passes(node, web, service_a, public_ca, tunnel):
    for host in "read.test", "mixed.test", "service-a":
        assert not shakes_hands(tunnel(host, 443), public_ca, host)
    node.wait_audit(3, verdict="deny")
    assert web.tls.server_names == service_a.requests == []


def test_requests_in_a_tunnel_are_each_decided(web, service_a, tunnel):
    for host, server in ("read.test", web), ("service-a", service_a):
        client = tunnel(host, 443)
        assert [client.ask(method, "/", f"Host: {host}").status for method in ("GET", "POST")] == \
            [200, 403]
        assert [request.method for request in server.requests] == ["GET"]


def test_request_in_a_tunnel_must_name_the_tunnels_host(web, tunnel):
    for target, host in (("/", "mixed.test"), ("/", "read.test:8443"),
                         ("http://mixed.test/", "read.test")):
        assert tunnel("read.test", 443).ask("GET", target, f"Host: {host}").status == 403
    assert tunnel("read.test", 443).tunnel("open.test:443").status in (400, 403)
    assert web.requests == []


def test_other_protocols_do_not_pass_where_requests_must_be_read(web, tunnel):
    for opening in "GET / HTTP/3.0\r\n\r\n", "SSH-2.0-x\r\n\r\n":
        assert tunnel("read.test", 443).send(opening).read_response().status >= 400
    assert web.tls.server_names == []


def test_method_rule_holds_under_either_scheme(node, web, x):
    for scheme in "http", "https":
        assert x.ask("POST", f"{scheme}://read.test/", body=b"a").status == 403
    assert node.curl("x", "--http1.1", "-d", "a", "https://read.test/").status == 403
    assert web.requests == []


def test_curl_uses_both_kinds_of_tunnel(node, web, public_ca):
    for proxy in [], ["--proxy", "socks5h://127.0.0.1:3128"]:
        reply = node.curl("x", "-k", *proxy, "https://open.test/")
        assert (reply.exit_status, reply.body) == (0, b"ok")
    assert web.tls.server_names == ["open.test"] * 2


def test_app_that_ignores_the_proxy_reaches_its_fixed_dependencies(node, network, web, service_a):
    def curl(*arguments):
        return node.curl("x", "--noproxy", "*", *arguments)
    network.server(echo, port=5432)
    assert curl("http://service-a:443/").status == curl("http://service-a/").status == 200
    assert curl("-X", "POST", "http://service-a.t.nova:443/").status == 403
    assert curl("-k", "https://open.test/").body == b"ok"
    assert node.run("x", "socat", "-t30", "-", "TCP:db.test:5432", input="ping").stdout == "ping"
    assert len(service_a.requests) == 2
