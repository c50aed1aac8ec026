"""Calls to hosts outside go by a company's proxy: Debian's tinyproxy, or the test itself."""

import base64
import contextlib
import subprocess

import pytest

from harness import OUTSIDE, OUTSIDE_V6, connect, echo, request_head, response, wait_for
from harness.datagram import DONE, PING, Channel, UdpServer

PROXY = "203.0.113.8"
URL = f"http://{PROXY}:3128"
PASSWORD = "s3cret-word"
POLICY = """
workloads:
  - { name: x, tenant: t, credentials: [key] }
  - name: service-a
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
credentials: [{ name: key, env: KEY }]
rules:
  - { id: a, from: { workload: x }, to: { workload: service-a, port: https } }
  - { id: names, from: { workload: x }, to: { external: "*.corp.test", port: 7 } }
  - { id: web, from: { workload: x }, to: { external: localhost, port: 443,
                                            allow_ips: [127.0.0.1/32] } }
  - { id: v4, from: { workload: x }, to: { cidr: 198.51.100.0/24, port: "*" } }
  - { id: v6, from: { workload: x }, to: { cidr: "2001:db8::/64", port: 7 } }
  - { id: own, from: { workload: x }, to: { cidr: 127.0.0.9/32, port: 7 } }
  - { id: udp, from: { workload: x }, to: { cidr: 198.51.100.0/24, port: 7, protocol: udp } }
  - { id: ping, from: { workload: x }, to: { cidr: 198.51.100.0/24, protocol: icmp } }
  - { id: open, from: { workload: x }, to: { external: open.test, port: 443 } }
  - id: api
    from: { workload: x }
    to: { external: api.test, port: 443 }
    http: { methods: [GET] }
    credential: key
"""
RECORDS = {
    "a.corp.test": [OUTSIDE], "sub.a.corp.test": [OUTSIDE], "nota.corp.test": [OUTSIDE],
    "two.corp.test": ["198.51.100.11", "198.51.100.12"], "inward.corp.test": ["10.0.0.1"],
    "mixed.corp.test": [OUTSIDE, "10.0.0.1"], "silent.corp.test": None, "proxy.test": [PROXY],
}
NODE = {"policy": POLICY, "secrets": {"t/key": "real-key", "upstream_proxy": PASSWORD},
        "upstream_proxy": {"url": URL, "user": "alice"},
        "dns": {"servers": ["203.0.113.53"], "hosts": {"api.test": OUTSIDE, "open.test": OUTSIDE}}}
ESTABLISHED = "HTTP/1.1 200 Connection established\r\n\r\n"


def settings(**changes):
    return pytest.mark.node(upstream_proxy={**NODE["upstream_proxy"], **changes})


def basic(password):
    return "Basic " + base64.b64encode(f"alice:{password}".encode()).decode()


@pytest.fixture(autouse=True)
def dns(network):
    return network.dns_server(RECORDS)


@pytest.fixture
def proxy(network):
    return network.scripted_server(PROXY, 3128)


@pytest.fixture
def tinyproxy(tmp_path):
    """Gives a function that returns its log. Its own calls leave from its own address."""
    config, log = tmp_path / "tinyproxy.conf", tmp_path / "tinyproxy.log"
    config.write_text(f'Listen {PROXY}\nPort 3128\nBind {PROXY}\nBasicAuth alice {PASSWORD}\n'
                      f'ConnectPort 443\nConnectPort 7\nLogLevel Connect\nLogFile "{log}"\n')

    def listening():
        with contextlib.suppress(ConnectionRefusedError), connect(PROXY, 3128):
            return True

    with subprocess.Popen(["tinyproxy", "-d", "-c", config]) as server:
        try:
            wait_for(listening, "tinyproxy to listen")
            yield log.read_text
        finally:
            server.kill()


def begin(x, proxy, authority):
    """Asks for a tunnel. Returns the app's wire, the proxy's wire and what the proxy was asked."""
    client = x.connect().send(request_head("CONNECT", authority, f"Host: {authority}"))
    upstream = proxy.accept()
    return client, upstream, upstream.read_head()


def asked_for(x, proxy, authority):
    client, upstream, request = begin(x, proxy, authority)
    upstream.send(ESTABLISHED)
    assert client.read_response("CONNECT").status == 200
    assert request.method == "CONNECT" and request.headers["host"] == request.target
    return request.target


def echoes(x, authority):
    wire = x.connect()
    return wire.tunnel(authority).status == 200 and wire.send("hello").read(5) == b"hello"


@settings(resolve="node")
def test_curl_goes_through_tinyproxy(node, tinyproxy, network, public_ca):
    web = network.http_server(port=443, tls=public_ca.server_context("api.test", "open.test"))
    result = node.run(
        "x", "sh", "-c", 'curl -sSf -H "Authorization: Bearer $KEY" http://api.test/read && '
        'curl -sSf --cacert /dev/fd/3 https://open.test/unread 3<<END\n' + public_ca.pem + "END")
    assert (result.returncode, result.stdout) == (0, "okok"), result.stderr
    assert [each.target for each in web.requests] == ["/read", "/unread"]
    assert web.requests[0].headers["authorization"] == "Bearer real-key"
    assert not any("proxy-authorization" in each.headers for each in web.requests)
    assert [wire.source for wire in web.connections] == [PROXY, PROXY]
    assert tinyproxy().count(f"CONNECT {OUTSIDE}:443 HTTP/1.1") == 2


@settings(resolve="node")
def test_tokens_are_fetched_through_tinyproxy(tinyproxy, node, network, public_ca):
    token = response(b'{"access_token": "bought", "token_type": "Bearer", "expires_in": 600}')
    web = network.http_server(port=443, tls=public_ca.server_context("api.test", "open.test"),
                              respond=lambda request: token)
    node.reload(POLICY.replace(
        "env: KEY", "oauth2: { token_url: 'https://open.test/token', client_id: c }"))
    assert node.curl("x", "http://api.test/").status == 200
    assert [each.target for each in web.requests] == ["/token", "/"]
    assert web.requests[1].headers["authorization"] == "Bearer bought"
    assert [wire.source for wire in web.connections] == [PROXY, PROXY]


def test_tinyproxys_refusals_are_explained_and_a_new_password_needs_no_reload(
        node, x, tinyproxy, network):
    network.server(echo, OUTSIDE, 7)
    assert echoes(x, f"{OUTSIDE}:7")
    assert b"refused the tunnel (403)" in x.connect().tunnel(f"{OUTSIDE}:22").body
    assert b"could not connect (500)" in x.connect().tunnel("198.51.100.11:7").body
    node.write_secret("upstream_proxy", "stale-word")
    wait_for(lambda: b"refused the user and password" in x.connect().tunnel(f"{OUTSIDE}:7").body,
             "the new password to be read")
    node.write_secret("upstream_proxy", PASSWORD)
    assert echoes(x, f"{OUTSIDE}:7")
    node.reload(upstream_proxy={"url": URL})
    assert b"upstream_proxy has no user (407)" in x.connect().tunnel(f"{OUTSIDE}:7").body


@pytest.mark.parametrize("answer", [
    ESTABLISHED, "HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 Fine\r\nVia: " + "a" * 9000 + "\r\n\r\n"],
    ids=["plain", "length", "chunked", "interim"])
def test_bytes_that_follow_the_proxys_answer_reach_the_app(x, proxy, answer):
    for pieces in ([answer + "SSH-2.0\r\n\r\n"], [answer[:-1], "\nSSH-2.0\r\n\r\n"]):
        client, upstream, request = begin(x, proxy, "a.corp.test:7")
        assert request.headers["proxy-authorization"] == basic(PASSWORD)
        for piece in pieces:
            upstream.send(piece)
        assert client.read_response("CONNECT").status == 200
        assert client.read(11) == b"SSH-2.0\r\n\r\n"
        client.send("bye").finish()
        assert upstream.read_to_end() == b"bye"


@pytest.mark.parametrize("answer, status, words", [
    (response(basic(PASSWORD).encode(), 407, ["Proxy-Authenticate: NTLM, basic realm=x"]), 502,
     "refused the user and password (407)"),
    (response(b"", 407, ["Proxy-Authenticate: Negotiate"]), 502, "does not offer Basic"),
    (f"HTTP/1.1 403 no {PASSWORD}\r\n\r\n", 502, "refused the tunnel (403)"),
    (response(b"", 302, ["Location: http://portal.test/"]), 502, "refused the tunnel (302)"),
    (response(b"", 504), 504, "could not connect (504)"),
    ("HTTP/1.1 100 Continue\r\n\r\n" * 9, 502, "refused the tunnel (100)"),
    ("HTTP/1.1 200 OK\r\nVia: " + "a" * 70000, 502, "exceed 64 KiB"),
    (f"\x15\x03{PASSWORD}", 502, "not HTTP"),
    ("HTTP/1.1 200 O", 502, "it closed the connection")], ids=range(9))
def test_a_failure_at_the_proxy_has_a_reason_that_never_holds_the_password(
        node, x, proxy, answer, status, words):
    client, upstream, _ = begin(x, proxy, "a.corp.test:7")
    upstream.send(answer).finish()
    reply = client.read_response("CONNECT")
    assert reply.status == status and words in reply.body.decode()
    assert words in node.wait_audit(status=status)["error"]
    said = reply.body.decode() + node.audit_log.read_text() + node.log()
    assert PASSWORD not in said and basic(PASSWORD)[6:] not in said


def test_a_proxy_that_is_down_or_silent_is_never_gone_round(node, x, network):
    server = network.server(echo, OUTSIDE, 7)
    assert b"no connection to the upstream proxy" in x.connect().tunnel("a.corp.test:7").body
    assert "no connection to the upstream proxy: Connection refused" in node.log()
    network.scripted_server(PROXY, 3128)
    node.reload(timeouts={"connect": "500ms"})
    reply = x.connect().tunnel("a.corp.test:7")
    assert reply.status == 504 and b"the upstream proxy did not answer" in reply.body
    reply = x.connect().tunnel("silent.corp.test:7")
    assert reply.status == 504 and b"resolve: proxy" in reply.body
    node.reload(upstream_proxy={"url": "http://nowhere.test:3128"}, timeouts=None)
    assert b"proxy's name has no address" in x.connect().tunnel("a.corp.test:7").body
    assert server.connections == []
    node.reload(upstream_proxy=None)
    assert echoes(x, "a.corp.test:7")


def test_the_password_file_is_read_as_people_save_it(node, x, proxy):
    path = node.secrets_dir / "upstream_proxy"
    for contents, password in ((b"\xef\xbb\xbfa b:c \r\n\r\n", "a b:c"), (b"x" * 4096, "x" * 4096)):
        path.write_bytes(contents)
        node.reload()
        assert begin(x, proxy, "a.corp.test:7")[2].headers["proxy-authorization"] == basic(password)
    for contents, words in ((b"\n", b"is empty"), (b"x" * 4097, b"longer than"),
                            (b"alice\nword\n", b"more than one line"), (None, b"No such file")):
        path.unlink() if contents is None else path.write_bytes(contents)
        node.reload()
        reply = x.connect().tunnel("a.corp.test:7")
        assert reply.status == 502 and b"password file" in reply.body and words in reply.body
    assert proxy.untouched()


def test_by_default_the_proxy_gets_the_name_and_every_known_address_is_guarded(x, proxy):
    for authority in ("a.corp.test:7", "unknown.corp.test:7", f"{OUTSIDE}:7", f"[{OUTSIDE_V6}]:7"):
        assert asked_for(x, proxy, authority) == authority
    for authority in ("inward.corp.test:7", "mixed.corp.test:7", "10.0.0.1:7", "other.test:7"):
        assert x.connect().tunnel(authority).status == 403
    assert proxy.untouched()


@settings(resolve="node")
def test_resolve_node_gives_the_proxy_only_checked_addresses(x, proxy):
    assert asked_for(x, proxy, "mixed.corp.test:7") == f"{OUTSIDE}:7"
    assert x.connect().tunnel("inward.corp.test:7").status == 403
    assert b"the name has no address" in x.connect().tunnel("unknown.corp.test:7").body
    client, upstream, first = begin(x, proxy, "two.corp.test:7")
    upstream.send(response(b"", 503))
    upstream = proxy.accept()
    assert (first.target, upstream.read_head().target) == ("198.51.100.11:7", "198.51.100.12:7")
    upstream.send(ESTABLISHED)
    assert client.read_response("CONNECT").status == 200


@settings(resolve="proxy", url="http://proxy.test:3128")
def test_resolve_proxy_asks_no_name_server_and_still_applies_the_rules(x, proxy, dns):
    for authority in ("silent.corp.test:7", "inward.corp.test:7"):
        assert asked_for(x, proxy, authority) == authority
    for authority in ("10.0.0.1:7", "other.test:7", "a.corp.test:8"):
        assert x.connect().tunnel(authority).status == 403
    assert set(dns.queries) == {"proxy.test"} and proxy.untouched()


@settings(bypass=["A.Corp.Test", "inward.corp.test", "198.51.100.12/31"])
def test_bypassed_hosts_are_dialled_directly_and_guarded(x, proxy, network):
    for address in (OUTSIDE, "198.51.100.12"):
        network.server(echo, address, 7)
    for host in ("a.corp.test", "sub.a.corp.test", "198.51.100.12", "two.corp.test"):
        assert echoes(x, f"{host}:7"), host
    assert x.connect().tunnel("inward.corp.test:7").status == 403
    assert proxy.connections == []
    for authority in ("nota.corp.test:7", f"{OUTSIDE}:7"):
        assert asked_for(x, proxy, authority) == authority


def test_workloads_loopback_and_datagrams_never_go_by_the_proxy(node, x, proxy, network):
    node.serve("service-a")
    network.server(echo, "127.0.0.9", 7)
    network.server(echo, "127.0.0.1", 443)
    server = network.enter_context(UdpServer(OUTSIDE, 7))
    assert x.ask("GET", "http://service-a/").status == 200
    assert echoes(x, "127.0.0.9:7") and echoes(x, "localhost:443")
    assert Channel(x).open(1, OUTSIDE, 7, b"hello").ask(PING, OUTSIDE) == DONE
    assert server.take()[0] == b"hello" and proxy.connections == []


@pytest.mark.node(upstream_proxy={"url": "http://localhost:3129"})
def test_a_proxy_on_this_host_needs_no_rule_and_is_not_open_to_the_app(x, network):
    proxy = network.scripted_server("127.0.0.1", 3129)
    assert x.connect().tunnel("127.0.0.1:3129").status == 403
    assert "proxy-authorization" not in begin(x, proxy, "a.corp.test:7")[2].headers


def test_a_reload_revokes_a_tunnel_through_the_proxy(node, x, proxy):
    client, upstream, _ = begin(x, proxy, "unknown.corp.test:7")
    upstream.send(ESTABLISHED)
    assert client.read_response("CONNECT").status == 200
    node.reload()
    client.send("still")
    assert upstream.read(5) == b"still"
    node.reload(POLICY.replace("*.corp.test", "a.corp.test"))
    assert upstream.read_to_end() == b""
    node.wait_audit(verdict="deny", error="revoked by a reload")
