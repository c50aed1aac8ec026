"""A workload that learns, the rules that its log suggests, and tests of a policy."""

import json
import subprocess

import pytest
import yaml

from harness import OUTSIDE, PATIENCE, wait_for
from harness.commands import policy
from harness.datagram import Channel, UdpServer
from harness.servers import echo

POLICY = """
workloads:
  - { name: x, tenant: t, learn: true }
  - { name: y, tenant: t }
  - name: service-a
    tenant: t
    ports:
      - { name: https, port: 443, target_port: 8080 }
      - { name: public, port: 8443, target_port: 8080, mode: tls }
  - { name: b, tenant: u, ports: [{ name: https, port: 443, target_port: 8080 }] }
credentials:
  - { name: key, env: KEY }
rules:
  - id: pay
    from: { workload: x }
    to: { external: pay.test }
    http: { methods: [POST], paths: ["/v1/charges"] }
    credential: key
  - id: no-export
    deny: true
    from: { workload: x }
    to: { workload: service-a }
    http: { paths: ["/v1/orders/export"] }
"""
ENFORCING = POLICY.replace(", learn: true", "")
HOSTS = {name: OUTSIDE for name in ("api.test", "pay.test", "db.test", "new.test")}
NODE = {"policy": POLICY, "secrets": {"t/key": "sk_live_0123456789"},
        "dns": {"hosts": {**HOSTS, "inward.test": "127.0.0.1"}, "servers": ["203.0.113.53"]}}

APP = """
import os, socket, sys, urllib.error, urllib.request

def call(method, url):
    request = urllib.request.Request(url, method=method,
                                     headers={"Authorization": "Bearer " + os.environ["KEY"]})
    try:
        print(urllib.request.urlopen(request).status)
    except urllib.error.HTTPError as error:
        print(error.code)

number = int(sys.argv[1])
call("GET", f"http://service-a/v1/orders/{number}")
call("DELETE", f"http://service-a/v1/orders/{number}/note")
call("GET", f"https://api.test/users/{number:08x}-7a1b-4c2d-8e3f-0123456789ab?token=hush")
call("GET", "http://api.test/health")
call("POST", "http://pay.test/v1/refunds")
with socket.create_connection(("db.test", 5432)) as database:
    database.sendall(b"200")
    print(database.recv(3).decode())
"""

SUGGESTED = """\
- id: x-to-service-a-get
  tenant: t
  from: { workload: x }
  to: { workload: service-a, port: https }
  http: { methods: [GET], paths: ["/v1/orders/*"] }

- id: x-to-service-a-delete
  tenant: t
  from: { workload: x }
  to: { workload: service-a, port: https }
  http: { methods: [DELETE], paths: ["/v1/orders/*/note"] }

# These requests leave in plaintext. With port 443, TLS would be added.
- id: x-to-api.test-80-get
  tenant: t
  from: { workload: x }
  to: { external: api.test, port: 80 }
  http: { methods: [GET], paths: ["/health"] }

- id: x-to-api.test-get
  tenant: t
  from: { workload: x }
  to: { external: api.test, port: 443 }
  http: { methods: [GET], paths: ["/users/*"] }

# The log has no request, so this allows any that is sent.
- id: x-to-db.test-5432
  tenant: t
  from: { workload: x }
  to: { external: db.test, port: 5432 }

- id: x-to-pay.test-post
  tenant: t
  from: { workload: x }
  to: { external: pay.test, port: 443 }
  http: { methods: [POST], paths: ["/v1/refunds"] }
"""


def suggest(node):
    return policy("suggest", "-p", node.policy_file, node.audit_log)


@pytest.fixture
def site(network, public_ca):
    return network.http_server(port=443, tls=public_ca.server_context(*HOSTS))


@pytest.fixture
def policy_file(tmp_path):
    (tmp_path / "keys.json").write_text('{"keys": [{"kty": "OKP"}]}')
    (tmp_path / "policy.yaml").write_text(ENFORCING + """
  - { id: x-to-a, from: { workload: x }, to: { workload: service-a, port: https } }
  - { id: one-sided, tenant: t, from: { workload: x }, to: { workload: b.u } }
  - { id: ops, from: { external_ca: node, cn: ops }, to: { workload: service-a, port: https } }
  - { id: balancer, from: { cidr: 10.64.0.0/16 }, to: { workload: service-a, port: public } }
  - id: clerks
    from: { jwt: { issuer: login, audience: orders, jwks: keys.json, claims: { scope: read } } }
    to: { workload: service-a, port: public }
  - { id: trial, audit: true, from: { workload: y }, to: { external: api.test },
      http: { methods: [GET] } }
""")
    return tmp_path / "policy.yaml"


def test_an_app_is_run_once_and_then_held_to_what_it_needed(node, service_a, site, network):
    network.http_server(port=80)
    network.server(echo, port=5432)
    assert node.run("x", "python3", "-c", APP, 41, check=True).stdout.split() == ["200"] * 6
    node.wait_audit(dest="db.test:5432", verdict="would_deny")
    assert not any("sk_live" in request.headers["authorization"] for request in site.requests)
    result = suggest(node)
    assert (result.returncode, result.stdout) == (0, SUGGESTED)
    listed = node.novactl("log", "--denied", "--json").stdout
    assert node.novactl("policy", "suggest", "-", input=listed).stdout == SUGGESTED

    node.reload(f"{ENFORCING}---\n{SUGGESTED}")
    assert "LEARNING" not in node.novactl("status").stdout
    assert suggest(node).stdout == "[]\n"
    assert node.run("x", "python3", "-c", APP, 977, check=True).stdout.split() == ["200"] * 6
    x = node.start_pod("x")
    for method, url in [("DELETE", "http://service-a/v1/orders/1"), ("GET", "http://new.test/"),
                        ("GET", "http://service-a/v1/orders/1/note")]:
        assert x.ask(method, url).status == 403


def test_denied_calls_then_reach_the_servers_that_they_named(node, service_a, site, network):
    plain, other = network.http_server(port=80), network.http_server(port=8080)

    def statuses(*urls):
        return node.run("y", "curl", "-s", "-w", "%{stderr}%{http_code} ", *urls).stderr.split()

    urls = ["http://api.test/plain/1", "https://api.test/tunnel", "http://new.test:8080/other",
            "http://new.test:443/added", "http://pay.test/known", "https://service-a/a"]
    assert "200" not in statuses(*urls)
    wait_for(lambda: len(node.audit(direction="egress", verdict="deny")) == len(urls))
    node.reload(f"{ENFORCING}---\n{suggest(node).stdout}")
    assert statuses(*urls) == ["200"] * len(urls)
    assert [[request.target for request in server.requests] for server in (plain, other, site)] == [
        ["/plain/1"], ["/other"], ["/tunnel", "/added", "/known"]]
    assert statuses("http://api.test/plain/1/more", "http://new.test:8080/added",
                    "http://new.test/other", "http://pay.test/v1/charges") == ["403"] * 4


def test_a_learner_is_granted_no_credential_even_by_a_rule(node, site):
    def pay():
        node.run("x", "sh", "-c", 'curl -fs -d "" -H "Authorization: Bearer $KEY" '
                 "http://pay.test/v1/charges", check=True)
        return site.requests[-1].headers["authorization"]

    assert "granted no credential" in policy("check", node.policy_file).stderr
    assert "sk_live" not in pay()
    node.wait_audit(rule="pay", verdict="allow")
    node.reload(ENFORCING)
    assert pay() == "Bearer sk_live_0123456789"


def test_learning_is_loud_and_lifts_only_the_default_deny(node, service_a):
    assert "LEARNING      x.t.nova" in node.novactl("status").stdout
    assert json.loads(node.novactl("status", "--json").stdout)["learners"] == ["x.t.nova"]
    assert 'workload "x": it is learning' in node.log()
    assert 'workload "x": it is learning' in policy("check", node.policy_file).stderr

    x, y, b = node.start_pod("x"), node.start_pod("y"), node.serve("b")
    for url in ("http://service-a/v1/orders/export", "http://inward.test:9000/",
                "http://127.0.0.1:9000/", "http://service-a:81/", "http://b.u.nova/"):
        assert x.ask("GET", url).status == 403
    assert y.ask("GET", "http://service-a/").status == 403
    assert service_a.requests == b.requests == []
    assert x.ask("GET", "http://service-a/*/x").status == 200
    assert "learning" in node.wait_audit(direction="ingress", verdict="would_deny")["reason"]
    node.wait_audit(direction="egress", verdict="would_deny")

    result = suggest(node)
    assert [(rule["tenant"], rule["id"]) for rule in yaml.safe_load(result.stdout)] == [
        ("t", "x-to-b.u-get"), ("t", "y-to-service-a-get"), ("u", "x.t-to-b-get")]
    for cause in ("denied by rule no-export", "inward.test:9000: address guard",
                  "127.0.0.1:9000: address guard", "no such tcp port", "the path has a star"):
        assert cause in result.stderr
    node.reload(f"{ENFORCING}---\n{result.stdout}")
    assert x.ask("GET", "http://b.u.nova/").status == 200


def test_a_learner_s_datagrams_pass_and_get_a_rule(node, network):
    server = network.enter_context(UdpServer(OUTSIDE, 8125))
    x = node.start_pod("x")
    Channel(x).open(1, "api.test", 8125, b"hello")
    assert server.take()[0] == b"hello"
    x.disconnect()
    node.wait_audit(protocol="udp", verdict="would_deny")
    assert [rule["to"] for rule in yaml.safe_load(suggest(node).stdout)] == [
        {"external": "api.test", "port": 8125, "protocol": "udp"}]


def test_callers_from_outside_get_rules_by_certificate_and_address(node, service_a, tmp_path):
    node.novactl("ca", "issue", "-o", tmp_path / "ops", "ops")

    def call(port, *flags):
        return subprocess.run(
            ["curl", "-sf", "--cacert", node.trust_bundle(), *flags, "--resolve",
             f"service-a.t.nova:{port}:{service_a.pod.ip}", f"https://service-a.t.nova:{port}/"],
            capture_output=True, timeout=PATIENCE).returncode == 0

    def calls():
        return [call(443, "--cert", tmp_path / "ops.crt", "--key", tmp_path / "ops.key"),
                call(8443, "--interface", "198.51.100.7"), call(443),
                call(8443, "--interface", "198.51.100.8")]

    assert calls() == [False] * 4
    wait_for(lambda: len(node.audit(verdict="deny")) == 4)
    rules = suggest(node).stdout
    assert [rule["from"] for rule in yaml.safe_load(rules)] == [
        {"cidr": ["198.51.100.7/32", "198.51.100.8/32"]},
        {"external_ca": "node", "uri": "spiffe://nova.internal/external/ops"}]
    node.reload(f"{ENFORCING}---\n{rules}")
    assert calls() == [True, True, False, True]


def test_suggest_reads_torn_and_long_logs_and_refuses_other_files(policy_file, tmp_path):
    def line(number):
        return json.dumps({"direction": "egress", "tenant": "t", "workload": "y", "method": "GET",
                           "dest": "new.test:443", "path": f"/a/{number}", "verdict": "deny"})

    log = "\r\n".join(["\ufeff" + line(0), line(1)[:50], "x" * (2 << 20), "",
                       *map(line, range(5000)), line(2)[:-1]])
    result = policy("suggest", "--json", "-p", policy_file, "-", stdin=log)
    assert [each["rule"]["http"] for each in json.loads(result.stdout)] == [
        {"methods": ["GET"], "paths": ["/a/*"]}]
    assert "stdin:2:1: warning: not a whole audit record" in result.stderr
    assert "1 rule for 5001 denials; 0 allowed by now, 0 left out, 3 damaged" in result.stderr

    assert policy("suggest", "-p", policy_file, "-").stdout == "[]\n"
    for wrong in (policy_file, tmp_path, tmp_path / "absent"):
        result = policy("suggest", "-p", policy_file, wrong)
        assert (result.returncode, result.stdout) == (1, "")
    assert policy("suggest", "-p", policy_file).returncode == 2


def test_a_node_s_bundle_answers_only_for_its_own_workloads(policy_file, tmp_path):
    key, bundle = tmp_path / "key.pem", tmp_path / "x.tar.gz"
    subprocess.run(["openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key],
                   check=True)
    assert policy("compile", "-p", policy_file, "--key", key, "--workload", "x",
                  "-o", bundle).returncode == 0
    line = json.dumps({"direction": "egress", "tenant": "t", "workload": "x", "verdict": "deny",
                       "dest": "service-a:443", "method": "GET", "path": "/"})
    assert policy("suggest", "-p", bundle, "-", stdin=line).stdout == "[]\n"
    result = policy("test", "-p", bundle, "-", stdin="- { from: x, call: service-a, expect: deny }")
    assert result.returncode == 1 and "in another node's bundle" in result.stdout


PASSING = """\
- { from: x, call: GET http://service-a/v1/orders/42, expect: allow, rule: x-to-a }
- { from: x, call: post https://pay.test/v1/charges, expect: allow, credentials: [key] }
- { from: x, call: POST pay.test/v1/charges, resolves_to: 10.0.0.1, expect: deny }
- { from: y, call: PUT http://api.test/, expect: would_deny, credentials: [] }
- { from: x, call: "CONNECT pay.test:443", expect: allow }
- name: nothing else
  from: x.t
  call: [http://service-a/v1/orders/EXPORT, "db.test:5432", "udp://db.test:53", icmp://service-a]
  expect: deny
---
tests:
  - { from: { external_ca: node, cn: ops }, call: GET https://service-a/, expect: allow }
  - { from: { external_ca: node, cn: dev }, call: GET https://service-a/, expect: deny }
  - { from: { ip: 10.64.1.1 }, call: "service-a:public", expect: allow, rule: balancer }
  - from: { claims: { iss: login, aud: orders, scope: write read } }
    call: GET https://service-a:8443/
    expect: allow
    rule: clerks
"""

FAILING = [
    ("from: x, call: http://b.u.nova/, expect: allow", "but ingress gave deny"),
    ("from: x, call: http://service-a/, expect: deny", "egress gave allow: allowed by rule x-to-a"),
    ("from: x, call: http://service-a/, expect: allow, rule: pay", "expected allow by rule pay"),
    ("from: x, call: POST pay.test/v1/charges, expect: allow, credentials: []", "but got [key]"),
    ("from: x, call: service-a, expect: allow, credentials: key", "[key], but got []"),
    ("from: y, call: PUT http://api.test/, expect: allow", "gave would_deny"),
    ("from: xx, call: http://service-a/, expect: deny", 'no workload "xx"'),
    ("from: x, call: http://c.u.nova/, expect: deny", 'no workload "c.u.nova"'),
    ("from: x, call: udp://db.test, expect: deny", "is not an http or https URL"),
    ("from: { ip: 10.0.0.1 }, call: http://service-a/, expect: deny", "has no port 80"),
    ("from: { external_ca: nod }, call: https://service-a/, expect: deny", 'no authority "nod"'),
]


def test_expected_verdicts_are_checked_and_each_failure_has_its_line(policy_file):
    for text in (PASSING, "\ufeff" + PASSING.replace("\n", " \r\n")):
        result = policy("test", "-p", policy_file, "-", stdin=text)
        assert (result.returncode, result.stdout, result.stderr) == (
            0, "ok: 13 passed, 0 failed\n", "")

    text = "".join(f"- {{ {case} }}\n" for case, _ in FAILING)
    text += "- { from: x, call: http://servce-a/, expect: deny }\n"
    result = policy("test", "-p", policy_file, "-", stdin=text)
    *lines, summary = result.stdout.splitlines()
    assert (result.returncode, summary) == (1, f"FAILED: 1 passed, {len(FAILING)} failed")
    for number, (line, (_, cause)) in enumerate(zip(lines, FAILING), 1):
        assert line.startswith(f"stdin:{number}:") and cause in line
    assert 'did you mean "service-a"?' in result.stderr
    results = json.loads(policy("test", "--json", "-p", policy_file, "-", stdin=text).stdout)
    assert [each["passed"] for each in results] == [False] * len(FAILING) + [True]

    result = policy("test", "-p", policy_file, "-", stdin="# none yet\n")
    assert (result.returncode, result.stdout, result.stderr) == (1, "", "stdin: it has no tests\n")
