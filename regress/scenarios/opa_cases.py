"""What must hold of a node that asks an OPA agent, be that the real one or a stand-in.

The module that imports these gives the `agent` fixture, with serve(policy file) and stop().
"""

import time

import jwt
import pytest

from harness import OUTSIDE, Authority, client_context, connect, echo, wait_for
from harness.datagram import CLOSE, DENIED, DONE, PING, Channel, UdpServer
from test_jwt import KEYS, jwks

PORT = 8181
DECLARED = """
workloads:
  - { name: x, tenant: t }
  - { name: x, tenant: u }
  - name: service-a
    tenant: t
    ports:
      - { name: https, port: 443, target_port: 8080 }
      - { name: public, port: 8443, target_port: 8080, mode: tls }
authorities: [{ name: partner, file: partner.crt }]
rules:
"""
RULES = """
  - id: x-to-a
    from: { workload: x }
    to: { workload: service-a, port: https }
    http: { paths: [%(path)s] }
  - { id: raw, tenant: t, from: { workload: x }, to: { external: raw.test, port: [%(ports)s] } }
  - id: udp
    tenant: t
    from: { workload: x }
    to: { external: raw.test, port: [%(ports)s], protocol: udp }
  - { id: ping, tenant: t, from: { workload: x }, to: { external: "%(host)s", protocol: icmp } }
  - id: partner
    from: { external_ca: partner, ou: %(unit)s }
    to: { workload: service-a, port: https }
  - id: token
    from:
      jwt: { issuer: idp, audience: a, jwks: keys.json, claims: { realm.roles: %(unit)s } }
    to: { workload: service-a, port: public }
"""
WIDE = DECLARED + RULES % dict(path="/v1/**", ports="7, 9", host="*.test", unit="[sales, staff]")
NARROW = DECLARED + RULES % dict(
    path="/v1/orders/*, /other", ports="7", host="raw.test", unit="sales")
REFUSED = "denied by the OPA agent"


@pytest.fixture
def partner(tmp_path):
    return Authority(tmp_path, "Partner")


@pytest.fixture
def node(make_node, agent, partner):
    """Its own rules are wide, and its agent's are narrow."""
    made = make_node(
        WIDE, opa={"url": f"http://localhost:{PORT}", "timeout": "20s"},
        dns={"hosts": {"raw.test": OUTSIDE, "other.test": OUTSIDE}},
        files={"partner.crt": partner.file.read_text(), "keys.json": jwks(), "agent.yaml": NARROW})
    agent.serve(made.policy_file.with_name("agent.yaml"))
    return made


def test_a_request_passes_only_if_the_agent_and_the_node_allow_it(node, service_a):
    x = node.start_pod("x.t")
    assert x.ask("POST", "http://service-a/v1/orders/42", body=b"one").status == 200
    refused = x.ask("GET", "http://service-a/v1/export")
    assert (refused.status, refused.json()["reason"]) == (403, REFUSED)
    assert x.ask("GET", "http://service-a/other").json()["reason"] == "no rule allows this path"
    assert [(each.target, each.body) for each in service_a.requests] == [("/v1/orders/42", b"one")]
    assert node.wait_audit(path="/v1/export")["verdict"] == "deny"
    assert node.wait_audit(path="/v1/orders/42", direction="ingress")["rule"] == "x-to-a"


def test_the_agent_decides_tunnels_flows_and_pings(node, network):
    network.server(echo, port=7)
    closed = network.server(echo, port=9)
    x = node.start_pod("x.t")
    wire = x.connect()
    assert wire.tunnel("raw.test:7").status == 200 and wire.send("hello").read(5) == b"hello"
    assert x.connect().tunnel("raw.test:9").status == 403 and closed.connections == []

    channel = Channel(x)
    with UdpServer(OUTSIDE, 7) as heard, UdpServer(OUTSIDE, 9) as unheard:
        assert channel.open(1, "raw.test", 9, b"no").read()[:3] == (CLOSE, 1, DENIED)
        channel.open(2, "raw.test", 7, b"yes")
        assert heard.take()[0] == b"yes" and unheard.untouched()
    assert (channel.ask(PING, "raw.test"), channel.ask(PING, "other.test")) == (DONE, DENIED)
    node.wait_audit(3, reason=REFUSED, verdict="deny")


@pytest.mark.parametrize("unit, status", [("sales", 200), ("staff", 403)])
def test_the_agent_sees_certificates_and_claims(node, service_a, partner, unit, status):
    with connect(service_a.pod.ip, 443) as wire:
        identity = partner.issue("spiffe://partner/one", ou=unit)
        wire.start_tls(client_context(node.trust_bundle(), identity, check_name=False))
        assert wire.ask("GET", "/", "Host: a").status == status
    claims = {"iss": "idp", "aud": "a", "exp": time.time() + 600, "realm": {"roles": ["b", unit]}}
    with connect(service_a.pod.ip, 8443) as wire:
        wire.start_tls(client_context(node.trust_bundle(), check_name=False))
        bearer = jwt.encode(claims, KEYS["ES256"], "ES256")
        assert wire.ask("GET", "/", "Host: a", f"Authorization: Bearer {bearer}").status == status
    assert len(service_a.requests) == (2 if status == 200 else 0)


def test_calls_are_refused_while_the_agent_is_away(node, service_a, agent):
    x = node.start_pod("x.t")
    assert x.ask("GET", "http://service-a/v1/orders/1").status == 200
    agent.stop()
    refused = x.ask("GET", "http://service-a/v1/orders/2")
    assert refused.status == 503 and "the OPA agent: cannot connect" in refused.json()["error"]
    assert node.wait_audit(path="/v1/orders/2")["verdict"] == "deny"
    agent.serve(node.policy_file)
    assert x.ask("GET", "http://service-a/v1/export").status == 200
    assert [each.target for each in service_a.requests] == ["/v1/orders/1", "/v1/export"]
    wait_for(lambda: "answers again" in node.log())
    assert node.log().count("calls are refused until it answers") == 1
