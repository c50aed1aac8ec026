"""novactl policy check and explain, as operators and their scripts use them."""

import json
import re

import pytest

from harness import Authority
from harness.bundles import Signer
from harness.commands import novad, policy
from harness.node import ROOT

SAMPLES = ROOT / "conf/samples"

DECLARATIONS = """
workloads:
  - { name: x, tenant: t, labels: { team: shop } }
  - name: service-a
    tenant: t
    ports:
      - { name: https, port: 443, target_port: 8080 }
      - { name: health, port: 8081, mode: tcp }
credentials:
  - { name: stripe-live, env: STRIPE_API_KEY }
authorities:
  - { name: partner-ca, file: partner-ca.crt }
"""

RULES = """\
- id: x-to-a
  from: { workload: x }
  to: { workload: service-a, port: https }
  http: { methods: [GET, POST], paths: ["/v1/orders/**"] }
- id: x-to-stripe
  from: { workload: x }
  to: { external: api.stripe.com, port: 443 }
  http: { methods: [POST], paths: ["/v1/charges"] }
  credential: stripe-live
- id: partner-to-a
  from: { external_ca: partner-ca, uri: "spiffe://partner/*" }
  to: { workload: service-a, port: https }
- id: balancer-to-a
  from: { cidr: 10.64.0.0/16 }
  to: { workload: service-a, port: health }
"""

EGRESS = {"direction": "egress", "source": "x", "dest_host": "service-a.t.nova", "dest_port": 443,
          "method": "GET", "path": "/v1/orders/42"}
INGRESS = {"direction": "ingress", "target": "service-a", "port": "https", "src_ip": "10.64.3.21",
           "peer": "spiffe://nova.internal/t/t/w/x", "method": "GET", "path": "/v1/orders/42"}
STRIPE = {**EGRESS, "dest_host": "API.Stripe.com.", "method": "POST", "path": "/v1/charges?a=1"}


def as_lines(questions):
    return "".join(json.dumps(question) + "\n" for question in questions)


def answers(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def explain(folder, *questions):
    result = policy("explain", "-p", folder, stdin=as_lines(questions))
    assert result.returncode == 0, result.stderr
    return answers(result)


@pytest.fixture
def folder(tmp_path, public_ca):
    (tmp_path / "partner-ca.crt").write_text(public_ca.pem)
    (tmp_path / "rules.yml").write_text(RULES)
    (tmp_path / "workloads.yaml").write_text(DECLARATIONS)
    (tmp_path / ".hidden.yaml").write_text("{")
    return tmp_path


def test_files_and_folders_are_checked_as_one_policy(folder):
    for paths in ([folder], [folder / "rules.yml", folder / "workloads.yaml"]):
        result = policy("check", *paths)
        assert (result.returncode, result.stdout, result.stderr) == (
            0, "ok: 2 workloads, 4 rules\n", "")


def test_every_error_is_shown_at_once_and_in_order(folder):
    rules = folder / "rules.yml"
    rules.write_text(RULES.replace("port: https", "port: htps", 1)
                     .replace("credential:", "credentail:").replace("balancer-to-a", "x-to-a"))
    result = policy("check", folder)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.replace(str(rules), "FILE").splitlines() == [
        'FILE:3:36: rule "x-to-a": service-a has no port "htps" (did you mean "https"?)',
        'FILE:9:3: rule "x-to-stripe": unknown key "credentail" (did you mean "credential"?)',
        'FILE:13:7: rule "x-to-a": duplicate id; the first is at FILE:1']


def test_failures_and_wrong_usage_have_their_own_statuses(tmp_path):
    missing = policy("check", tmp_path / "none.yaml")
    assert missing.returncode == 1 and "none.yaml: cannot read it" in missing.stderr
    offline = policy("explain")
    assert offline.returncode == 1 and "-p FILE" in offline.stderr
    for arguments in ([], ["check"], ["chek", "a"], ["explain", "x"], ["explain", "--nope"]):
        assert policy(*arguments).returncode == 2


def test_the_examples_in_the_sample_policy_are_valid():
    text = (SAMPLES / "policy.yaml").read_text()
    assert policy("check", "-", stdin=text).stdout == "ok: 2 workloads, 1 rule\n"
    result = policy("check", "-", stdin=re.sub(r"(?m)^#(?=\w| +- | {4})", "", text))
    assert (result.stdout, result.stderr) == ("ok: 2 workloads, 10 rules\n", "")


def test_the_examples_in_the_sample_config_are_valid(tmp_path):
    text = (SAMPLES / "novad.yaml").read_text()
    (tmp_path / "novad.yaml").write_text(re.sub(r"(?m)^#(?=\w|  \w)", "", text))
    (tmp_path / "policy.yaml").write_text((SAMPLES / "policy.yaml").read_text())
    (tmp_path / "secrets").mkdir(mode=0o700)
    (tmp_path / "profiles").mkdir()
    Signer(tmp_path, "owner")
    ca, push = Authority(tmp_path, "Collector"), tmp_path / "secrets/push_auth"
    push.mkdir(mode=0o700)
    identity = ca.issue(cn="node-1").file.read_text()
    for name, text in ("ca.crt", ca.pem), ("tls.crt", identity), ("tls.key", identity):
        (push / name).touch(mode=0o600)
        (push / name).write_text(text)
    result = novad("-n", "-f", tmp_path / "novad.yaml")
    assert result.returncode == 0, result.stderr


def test_each_line_gets_a_verdict_and_its_rule(folder):
    cases = [
        (EGRESS, "allow", "x-to-a"),
        ({**EGRESS, "source": "x.t", "dest_host": "service-a", "dest_port": "https"},
         "allow", "x-to-a"),
        ({**EGRESS, "method": None, "path": None}, "allow", "x-to-a"),
        ({**EGRESS, "method": "DELETE"}, "deny", ""),
        ({**EGRESS, "path": "/v1/orders/../private"}, "deny", ""),
        ({**EGRESS, "tenant": "u"}, "deny", ""),
        ({**EGRESS, "source": "ghost"}, "deny", ""),
        (STRIPE, "allow", "x-to-stripe"),
        ({**STRIPE, "dest_ip": "10.0.0.1"}, "deny", ""),
        (INGRESS, "allow", "x-to-a"),
        ({**INGRESS, "port": 443}, "allow", "x-to-a"),
        ({**INGRESS, "peer": "spiffe://nova.internal/t/u/w/x"}, "deny", ""),
        ({**INGRESS, "peer": "spiffe://elsewhere/t/t/w/x"}, "deny", ""),
        ({**INGRESS, "peer": "spiffe://\u2026/t/t/w/x"}, "allow", "x-to-a"),
        ({**INGRESS, "peer": "spiffe://partner/billing"}, "allow", "partner-to-a"),
        ({**INGRESS, "peer": "spiffe://partner/billing", "external_ca": "node"}, "deny", ""),
        ({**INGRESS, "peer": ""}, "deny", ""),
        ({**INGRESS, "peer": "", "port": "health"}, "allow", "balancer-to-a"),
    ]
    got = explain(folder, *(question for question, _, _ in cases))
    assert [(answer["verdict"], answer["rule"]) for answer in got] == [case[1:] for case in cases]
    assert all(answer["reason"] for answer in got)


def test_an_allowed_call_shows_how_it_would_leave(folder):
    [answer] = explain(folder, {**STRIPE, "dest_port": 80})
    assert (answer["port"], answer["tls"], answer["credentials"]) == (443, True, ["stripe-live"])


@pytest.mark.parametrize("change", [
    {"method": "DELETE"}, {"dest_port": 80, "path": '/a"b;c%2Fd'}, {"dest_port": 8081},
    {"dest_host": "example.com", "dest_port": 80}, {"dest_host": "[fd00::1]"}])
def test_the_hinted_rule_allows_the_call(folder, change):
    [denial] = explain(folder, {**EGRESS, **change})
    rule = re.fullmatch(r"add a rule with (.*\})(; .*)?", denial["hint"])[1]
    (folder / "more.yaml").write_text(f"- {{ id: hinted, {rule} }}")
    assert explain(folder, {**EGRESS, **change})[0]["rule"] == "hinted"


def test_a_bad_line_is_denied_and_the_rest_are_answered(folder):
    bad = ["{", "[]", "{}", json.dumps({**EGRESS, "direction": "up"}),
           json.dumps({**EGRESS, "path": 1}), json.dumps({**EGRESS, "dest_port": 65536 + 443}),
           '{"source": "y", ' + json.dumps(EGRESS)[1:], " " * (2 << 20) + json.dumps(EGRESS)]
    result = policy("explain", "-p", folder, stdin="\r\n".join([*bad, "", json.dumps(EGRESS)]))
    *refused, last = answers(result)
    assert result.returncode == 1
    assert [(answer["verdict"], "error" in answer) for answer in refused] == [
        ("deny", True)] * len(bad)
    assert last["verdict"] == "allow"


def test_one_call_is_explained_for_people(folder):
    assert policy("explain", "-p", folder, "x", "http://service-a/v1/orders/1").stdout == (
        "egress   allow: allowed by rule (x-to-a), to port 443 with TLS added\n"
        "ingress  allow: allowed by rule (x-to-a)\n")
    denied = policy("explain", "-p", folder, "x", "PUT", "http://service-a/").stdout.splitlines()
    assert denied[0] == "egress   deny: no rule allows this method"
    assert denied[1].startswith("hint     add a rule")
    unknown = policy("explain", "-p", folder, "servicea", "example.com:22")
    assert unknown.returncode == 1 and 'did you mean "service-a"' in unknown.stderr


def test_one_call_needs_no_scheme_and_can_be_answered_in_json(folder):
    got = answers(policy("explain", "--json", "-p", folder, "x", "service-a/v1/orders/1"))
    assert [(answer["direction"], answer["rule"]) for answer in got] == [
        ("egress", "x-to-a"), ("ingress", "x-to-a")]
    assert answers(policy("check", "--json", folder)) == [{"workloads": 2, "rules": 4}]


def test_another_trust_domain_can_be_named(folder):
    lines = as_lines([INGRESS, {**INGRESS, "peer": "spiffe://corp/t/t/w/x"}])
    got = answers(policy("explain", "-p", folder, "--trust-domain", "corp", stdin=lines))
    assert [answer["verdict"] for answer in got] == ["deny", "allow"]


def test_a_running_pods_address_is_explained_as_its_workload(node, service_a):
    lines = as_lines([{**EGRESS, "dest_host": host} for host in (service_a.pod.ip, "127.77.9.9")])
    got = answers(node.novactl("policy", "explain", input=lines))
    assert [answer["rule"] for answer in got] == ["x-to-a", ""]


def test_with_no_file_the_daemons_policy_and_trust_domain_decide(node):
    node.write_policy("")
    lines = as_lines([INGRESS, {**INGRESS, "peer": "spiffe://elsewhere/t/t/w/x"}])
    got = answers(node.novactl("policy", "explain", input=lines))
    assert [answer["verdict"] for answer in got] == ["allow", "deny"]


def test_explain_knows_udp_and_ping():
    rules = """
workloads: [{ name: x }]
rules:
  - { id: stats, from: { workload: x }, to: { external: s.test, port: 8125, protocol: udp } }
  - { id: ping, from: { workload: x }, to: { cidr: 192.0.2.0/24, protocol: icmp } }
"""

    def explain(call):
        return policy("explain", "-p", "-", "x", call, stdin=rules).stdout

    assert "allow: allowed by rule (stats)" in explain("udp://s.test:8125")
    assert "allow: allowed by rule (ping)" in explain("icmp://192.0.2.1")
    assert "egress   deny" in explain("s.test:8125")
    assert "to: { external: s.test, port: 53, protocol: udp }" in explain("udp://s.test:53")
    assert "to: { external: s.test, protocol: icmp }" in explain("icmp://s.test")
