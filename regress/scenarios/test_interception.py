"""TLS that a rule needs read ends at the supervisor, under a CA that one pod alone trusts."""

import base64
import hashlib
import os
import pathlib
import re
import signal
import ssl
import subprocess

import pytest
from cryptography import x509

from harness import (OUTSIDE, OUTSIDE_V6, Authority, client_context, request_head, response,
                     wait_for)
from harness.pod import BUNDLE

SECRET = "sk-live-4f9a0c"
LONG_NAME = f"{'a' * 60}.{'b' * 60}.many.test"
NAMES = ("api.test", "open.test", "other.test", LONG_NAME)
POLICY = """
workloads:
  - { name: x, tenant: t, credentials: [key] }
  - name: service-a
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
credentials:
  - { name: key, env: API_KEY }
rules:
  - id: api
    from: { workload: x }
    to: { external: api.test, port: 443 }
    http: { methods: [GET, PUT] }
    credential: key
  - id: odd-port
    from: { workload: x }
    to: { external: api.test, port: 8443, tls: false }
    http: { methods: [GET] }
  - { id: many, from: { workload: x }, to: { external: "*.many.test" }, http: { methods: [GET] } }
  - id: v4
    from: { workload: x }
    to: { cidr: 198.51.100.0/24, port: 443 }
    http: { methods: [GET] }
  - id: v6
    from: { workload: x }
    to: { cidr: "2001:db8::/64", port: 443 }
    http: { methods: [GET] }
  - { id: a, from: { workload: x }, to: { workload: service-a }, http: { methods: [GET] } }
  - { id: open, from: { workload: x }, to: { external: open.test, port: 443 } }
"""
NODE = {"policy": POLICY, "secrets": {"t/key": SECRET},
        "dns": {"hosts": dict.fromkeys(NAMES, OUTSIDE)}}


@pytest.fixture
def web(network, public_ca):
    return network.http_server(port=443, tls=public_ca.server_context(*NAMES, OUTSIDE))


def tunnel(pod, host="api.test", port=443):
    wire = pod.connect()
    assert wire.tunnel(f"[{host}]:{port}" if ":" in host else f"{host}:{port}").status == 200
    return wire


def secure(pod, host="api.test", port=443):
    return tunnel(pod, host, port).start_tls(client_context(pod.authority()), host)


def leaf_of(wire):
    return x509.load_der_x509_certificate(wire.tls.getpeercert(binary_form=True))


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
            ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


@pytest.mark.parametrize("way", ["", "--proxy socks5h://127.0.0.1:3128", "--noproxy '*'",
                                 "--tls-max 1.2"])
def test_curl_sends_its_placeholder_and_the_server_gets_the_secret(node, web, way):
    result = node.run("x", "sh", "-c", f"""
        curl -sS {way} -H "Authorization: Bearer $API_KEY" https://api.test/a &&
        curl -sS {way} -u "me:$API_KEY" https://api.test/b &&
        curl -sS {way} -d a https://api.test/c""", check=True)
    assert result.stdout.startswith('okok{"verdict":"deny"')
    assert [request.headers["authorization"] for request in web.requests] == \
        [f"Bearer {SECRET}", "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()]
    assert node.wait_audit(path="/c")["status"] == 403
    assert [(line["dest"], line["rule"]) for line in node.audit(verdict="allow", open=None)] == \
        [("api.test:443", "api")] * 2


NODE_CLIENT = "require('https').get(process.argv[1], reply => reply.pipe(process.stdout))"
CLIENTS = {
    "curl with no variables": ["env", "-i", "curl", "-sS"],
    "wget": ["wget", "-qO-"],
    "ssl": ["python3", "-c", "import sys, urllib.request;"
            "print(urllib.request.urlopen(sys.argv[1]).read().decode())"],
    "requests": ["/usr/bin/python3", "-c", "import requests, sys;"
                 "print(requests.get(sys.argv[1]).text)"],
    "certifi": ["/usr/bin/python3", "-c", "import certifi, requests, sys;"
                "print(requests.get(sys.argv[1], verify=certifi.where()).text)"],
    "node": ["node", "-e", NODE_CLIENT],
}


@pytest.mark.parametrize("client", CLIENTS)
def test_client_trusts_read_and_unread_hosts_with_no_setup(node, web, client):
    result = node.run("x", "sh", "-c", '"$@" https://api.test/a && "$@" https://open.test/b', "-",
                      *CLIENTS[client], check=True)
    assert "".join(result.stdout.split()) == "okok"
    assert node.wait_audit(dest="api.test:443")["path"] == "/a"
    assert node.wait_audit(dest="open.test:443")["path"] == ""


def test_pods_ca_is_found_in_the_folder_too(node, web):
    result = node.run("x", "curl", "-sS", "--cacert", "/etc/ssl/certs/ISRG_Root_X1.pem",
                      "--capath", "/etc/ssl/certs", "https://api.test/", check=True)
    assert result.stdout == "ok"


def test_git_and_apt_trust_it_with_no_setup(node, web):
    web.respond = lambda request: response(
        b"a" * 40 + b"\trefs/heads/main\n" if "info/refs" in request.line else b"ok")
    result = node.run("x", "sh", "-c", """
        git ls-remote https://api.test/r.git &&
        /usr/lib/apt/apt-helper download-file https://api.test/a.deb /tmp/a && cat /tmp/a""",
                      check=True)
    assert "refs/heads/main" in result.stdout and result.stdout.endswith("ok")
    node.wait_audit(path="/a.deb", verdict="allow")


def test_grpc_trusts_it_with_no_setup(node):
    result = node.run("x", "/usr/bin/python3", "-c", """import grpc
channel = grpc.secure_channel("api.test:443", grpc.ssl_channel_credentials())
print(channel.unary_unary("/shop.Orders/Get").future(b"").code())""", check=True)
    assert result.stdout == "StatusCode.PERMISSION_DENIED\n"
    node.wait_audit(path="/shop.Orders/Get", verdict="deny")


def test_workload_is_called_by_https_under_each_of_its_names(service_a, x):
    for host in "service-a", "service-a.t.nova", service_a.pod.ip:
        client = secure(x, host)
        assert [client.ask(method, "/", f"Host: {host}").status for method in ("GET", "PUT")] == \
            [200, 403]
    assert [request.headers["x-nova-peer"] for request in service_a.requests] == \
        ["spiffe://nova.internal/t/t/w/x"] * 3


def test_unread_tunnel_shows_the_servers_own_certificate(web, public_ca, x):
    wire = tunnel(x, "open.test").start_tls(client_context(public_ca.file), "open.test")
    assert leaf_of(wire).issuer.rfc4514_string() == "CN=Public CA"


def test_bundle_has_each_root_once_and_no_key(make_node, public_ca, tmp_path):
    def certificates(text):
        return ["".join(body.split())
                for body in re.findall("BEGIN CERTIFICATE-----([^-]+)", text)]
    system = pathlib.Path(BUNDLE).read_text()
    own = public_ca.issue("a.test").file.read_text() + public_ca.pem * 2
    roots = tmp_path / "roots.pem"
    damaged = "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n"
    roots.write_bytes(f"\ufeff{own}{damaged}{system}".replace("\n", " \r\n").encode())
    bundle = make_node(**NODE, upstream_ca=roots).run("x", "cat", BUNDLE, check=True).stdout
    assert "KEY-----" not in bundle
    assert sorted(certificates(bundle)[1:]) == sorted(set(certificates(system + own)))
    assert pathlib.Path(BUNDLE).read_text() == system


def test_leaves_pass_strict_verification(x, tmp_path):
    for host in "api.test", LONG_NAME, OUTSIDE, OUTSIDE_V6:
        leaf = tmp_path / "leaf.pem"
        leaf.write_text(ssl.DER_cert_to_PEM_cert(secure(x, host).tls.getpeercert(True)))
        subprocess.run(["openssl", "verify", "-x509_strict", "-check_ss_sig", "-purpose",
                        "sslserver", "-verify_hostname" if host in NAMES else "-verify_ip", host,
                        "-CAfile", x.authority(), leaf], check=True)
    subprocess.run(["openssl", "verify", "-x509_strict", "-CAfile", x.authority(), x.authority()],
                   check=True)


def test_no_other_pod_and_no_node_ca_stands_behind_a_leaf(node, x):
    other = node.start_pod("x")
    keys = {x509.load_pem_x509_certificate(pod.authority().read_bytes()).public_key()
            .public_numbers() for pod in (x, other)}
    assert len(keys) == 2
    for trusted in other.authority(), node.trust_bundle():
        with pytest.raises(ssl.SSLCertVerificationError):
            tunnel(x).start_tls(client_context(trusted), "api.test")
    assert leaf_of(secure(x)) != leaf_of(secure(other))


def test_server_name_must_be_the_tunnels_host(node, web, x):
    context = client_context(x.authority(), check_name=False)
    cases = ("api.test", "other.test"), ("api.test", None), (OUTSIDE, "api.test"), \
        ("a.many.test", "b.many.test")
    for count, (host, name) in enumerate(cases, 1):
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            tunnel(x, host).start_tls(context, name)
        assert "server name" in node.wait_audit(count, verdict="deny")["reason"]
    assert tunnel(x).start_tls(context, "API.Test.").ask("GET", "/", "Host: api.test").status == 200


def test_each_request_must_name_the_tunnels_host(web, x):
    for target, host in (("/", "open.test"), ("/", "api.test:8443"),
                         ("https://open.test/", "api.test")):
        assert secure(x).ask("GET", target, f"Host: {host}").status == 403
    assert secure(x).tunnel("open.test:443").status in (400, 403)
    assert secure(x).send(client_hello("open.test") + b"\r\n\r\n").read_response().status == 400
    assert web.connections == []


def test_pipelined_requests_are_each_decided(web, x):
    client = secure(x).send(request_head("GET", "/", "Host: api.test:443") +
                            request_head("POST", "/", "Host: api.test", "Content-Length: 0"))
    assert [client.read_response().status for _ in range(2)] == [200, 403]
    assert [(each.method, each.headers["host"]) for each in web.requests] == \
        [("GET", "api.test:443")]


def test_https_stays_tls_and_the_server_is_verified(network, public_ca, x, tmp_path):
    server = network.http_server(port=8443, tls=public_ca.server_context("api.test"))
    for context, status in ((Authority(tmp_path).server_context("api.test"), 502),
                            (public_ca.server_context("other.test"), 502),
                            (server.tls, 200)):
        server.tls = context
        client = secure(x, port=8443)
        assert client.ask("GET", "http://api.test/", "Host: api.test").status == status
    assert len(server.requests) == 1


def test_port_that_stands_for_443_is_not_intercepted(node, x):
    with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
        secure(x, "open.test", 80)
    assert "port 80" in node.wait_audit(verdict="deny")["reason"]


def test_hello_may_come_ahead_of_the_answer_or_byte_by_byte(x):
    hello = client_hello("api.test")
    client = x.connect().send(request_head("CONNECT", "api.test:443", "Host: api.test") + hello)
    assert (client.read_response("CONNECT").status, client.read(3)) == (200, b"\x16\3\3")
    client = tunnel(x)
    for byte in hello:
        client.send(bytes([byte]))
    assert client.read(3) == b"\x16\3\3"


@pytest.mark.node(timeouts={"handshake": "1s"})
def test_handshake_that_goes_nowhere_is_ended_and_logged(node, x):
    hello = client_hello("api.test")
    cases = {"was never finished": hello[:40], "timed out": hello,
             "cannot be read": b"\x16\3\1\0\4\x63\0\0\0"}
    for client in [tunnel(x).send(data) for data in cases.values()]:
        client.read_to_end()
    node.wait_audit(3, verdict="deny", dest="api.test:443")
    reasons = "".join(line["reason"] for line in node.audit())
    assert [cause for cause in cases if cause not in reasons] == []
    wait_for(lambda: node.metric("nova_handshake_failures_total") > 0)


@pytest.mark.node(timeouts={"handshake": "2s", "keepalive": "2s"})
def test_connection_that_never_asks_is_closed_quietly(node, x):
    client = secure(x)
    assert (client.read_to_end(), client.clean, node.audit()) == (b"", True, [])


def test_large_bodies_and_a_half_close_pass_intact(web, x):
    body = os.urandom(6 << 20)
    web.respond = lambda request: response(request.body)
    client = secure(x).send(
        request_head("PUT", "/", "Host: api.test", f"Content-Length: {len(body)}") + body)
    client.finish()
    assert hashlib.sha256(client.read_response().body).digest() == hashlib.sha256(body).digest()


@pytest.mark.parametrize("command", [
    "curl --cacert /etc/ssl/certs/ISRG_Root_X1.pem --capath /tmp",
    "curl --tls-max 1.2 --cacert /etc/ssl/certs/ISRG_Root_X1.pem --capath /tmp",
    "curl --pinnedpubkey sha256//AAAA",
    "node -e \"require('https').get(process.argv[1], {ca: 'none'})\"",
])
def test_client_that_refuses_the_certificate_is_logged(node, web, command):
    assert node.run("x", "sh", "-c", f"{command} https://api.test/").returncode != 0
    line = node.wait_audit(dest="api.test:443")
    assert "refused the supervisor's certificate" in line["reason"] + line.get("error", "")
    assert web.connections == []


def test_reload_starts_and_stops_interception_for_a_running_pod(make_node, web, public_ca):
    def policy(**keys):
        return {"workloads": [{"name": "x", "tenant": "t"}], "rules": [
            {"id": "r", "from": {"workload": "x"}, "to": {"external": "api.test"}, **keys}]}
    node = make_node(policy(), dns=NODE["dns"])
    x = node.start_pod("x")
    node.reload(policy(http={"methods": ["GET"]}))
    assert secure(x).ask("POST", "/", "Host: api.test").status == 403
    node.reload(policy())
    client = tunnel(x).start_tls(client_context(public_ca.file), "api.test")
    assert client.ask("POST", "/").body == b"ok"


def test_reload_closes_a_revoked_connection_that_has_yet_to_ask(node, x):
    client = secure(x)
    node.reload("workloads: [{ name: x, tenant: t }]")
    assert client.read_to_end() == b""
    node.wait_audit(dest="api.test:443", verdict="deny")


def test_pod_keeps_its_ca_across_restarts(node, web, x):
    before = secure(x)
    # With the monitor stopped, the next keeper cannot start: the handshake has to wait for it.
    node.process.send_signal(signal.SIGSTOP)
    try:
        node.kill_child(node.children("keeper")[0])
        waiting = tunnel(x, "a.many.test").send(client_hello("a.many.test"))
        assert before.ask("GET", "/", "Host: api.test").status == 200
    finally:
        node.process.send_signal(signal.SIGCONT)
    assert waiting.read(3) == b"\x16\3\3"
    assert leaf_of(secure(x)) != leaf_of(before)
    x.disconnect()
    assert node.stop() == 0
    node.start()
    x.wait_state("READY")
    assert secure(x).ask("GET", "/", "Host: api.test").status == 200


@pytest.mark.node(certificate_lifetime="3s")
def test_leaf_is_reused_and_then_renewed_before_it_expires(x):
    seen = []

    def renewed_twice():
        with secure(x) as client:
            seen.append(leaf_of(client))
        return len(set(seen)) == 3
    wait_for(renewed_twice)
    assert len(seen) > 3


def test_cache_of_leaves_is_bounded_and_keeps_those_in_use(x):
    context = client_context(x.authority())

    def leaf(host):
        with tunnel(x, host).start_tls(context, host) as client:
            return client.tls.getpeercert(True)
    unused, used = leaf("unused.many.test"), leaf("used.many.test")
    for number in range(1024):
        leaf(f"h{number}.many.test")
        assert number % 500 != 0 or leaf("used.many.test") == used
    assert leaf("used.many.test") == used and leaf("unused.many.test") != unused
