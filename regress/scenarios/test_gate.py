"""novactl policy diff, as a reviewer and a pipeline use it."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import Authority
from harness.commands import policy

LIVE = """\
workloads:
  - { name: x, tenant: t, labels: { team: shop } }
  - { name: y, tenant: t, labels: { team: data } }
  - { name: z, tenant: u }
  - name: service-a
    tenant: t
    ports:
      - { name: https, port: 443, target_port: 8080 }
      - { name: public, port: 8443, mode: tls }
      - { name: db, port: 5432, mode: tcp }
credentials:
  - { name: stripe-live, tenant: t, env: STRIPE_API_KEY }
authorities:
  - { name: partner, file: partner.crt, crl: partner.crl }
  - { name: branch, file: branch.crt }
rules:
  - id: shop-to-a
    from: { labels: { team: shop } }
    to: { workload: service-a, port: https }
    http: { methods: [GET], paths: ["/v1/orders/**"] }
  - id: x-to-stripe
    from: { workload: x }
    to: { external: api.stripe.com, port: 443 }
    http: { methods: [POST], paths: ["/v1/charges"] }
    credential: stripe-live
  - id: no-export
    deny: true
    from: { labels: { team: shop } }
    to: { workload: service-a, port: https }
    http: { paths: ["/v1/orders/export"] }
  - id: partner-to-a
    from: { external_ca: partner, cn: billing }
    to: { workload: service-a, port: https }
    http: { methods: [GET], paths: [/status] }
  - { id: no-branch, deny: true, from: { external_ca: branch }, to: { workload: service-a } }
"""


class Change:
    """Two folders that start with the same policy."""

    def __init__(self, folder):
        self.root = Authority(folder, "Partner Root")
        self.revoked = self.root.issue(cn="billing")
        branch = Authority(folder, "Branch", self.root)
        self.old, self.new = folder / "old", folder / "new"
        for side in self.old, self.new:
            side.mkdir()
            (side / "policy.yaml").write_text(LIVE)
            (side / "partner.crt").write_text(self.root.pem)
            (side / "branch.crt").write_text(branch.pem)
            (side / "partner.crl").write_bytes(self.root.crl(self.revoked))

    def edit(self, before, after):
        assert before in LIVE
        (self.new / "policy.yaml").write_text(LIVE.replace(before, after, 1))

    def report(self):
        result = policy("diff", "--json", self.old, self.new)
        report = json.loads(result.stdout)
        assert result.returncode == (3 if report["held"] else 0)
        return report["widenings"]

    def explain(self, side, widenings):
        lines = "".join(json.dumps(widening["example"]) + "\n" for widening in widenings)
        result = policy("explain", "-p", side, stdin=lines)
        assert result.returncode == 0, result.stderr
        return [json.loads(line)["verdict"] for line in result.stdout.splitlines()]


@pytest.fixture
def change(tmp_path):
    return Change(tmp_path)


def rule(source, to, rest=""):
    return "rules:\n", f"rules:\n  - {{ id: new, from: {{ {source} }}, to: {{ {to} }}, {rest} }}\n"


READ = "http: { methods: [GET], paths: [/status] }"
JWT = "jwt: { issuer: 'https://id.test', audience: a, jwks: 'https://id.test/keys', " \
    "claims: { scope: 'read:*', org.unit: ops } }"
EDITS = [
    (("[/status]", '[/status, "/caf\\u00e9 \\"x\\""]'), set()),
    (rule("workload: y", "workload: service-a, port: https", READ), set()),
    (rule("workload: z.u", "workload: service-a, port: https", "tenant: t, " + READ), set()),
    (rule("workload: y", "external: b.test", "credential: stripe-live, " + READ), {"credential"}),
    (rule("workload: y", "external: '*.b.test'", READ), {"wildcard"}),
    (rule("workload: y", "cidr: '2001:db8::/32', protocol: icmp"), {"wildcard"}),
    (rule("workload: y", "workload: service-a, port: db"), {"tcp_peer"}),
    (rule("workload: y", "external: ntp.test, port: 123, protocol: udp"), {"udp_peer"}),
    (rule("cidr: 10.64.0.0/16", "workload: service-a, port: public", READ), {"wildcard"}),
    (rule(JWT, "workload: service-a, port: public", READ), {"wildcard", "trust"}),
    (("[GET], paths: [/status]", "[GET, DELETE], paths: [/status]"), {"write_method"}),
    (("orders/export", "orders/export/all"), {"deny_lifted"}),
    (("external_ca: branch", "external_ca: branch, ou: old"), {"deny_lifted"}),
    (("team: data", "team: shop"), {"relabel", "wildcard"}),
    (("- id: shop-to-a", "- audit: true\n    id: shop-to-a"), {"audit"}),
    (("name: y,", "name: y, learn: true,"), {"learn"}),
    (("com, port: 443", "com, allow_ips: [10.0.0.0/8]"), {"address_guard"}),
]


def test_each_example_was_denied_and_now_passes(change):
    for edit, reasons in EDITS:
        change.edit(*edit)
        widenings = change.report()
        assert {reason for each in widenings for reason in each["reasons"]} == reasons, edit
        assert set(change.explain(change.old, widenings)) == {"deny"}, edit
        assert change.explain(change.new, widenings) == \
            [each["after"]["verdict"] for each in widenings]
        assert "deny" not in [each["after"]["verdict"] for each in widenings]


def test_a_reviewer_reads_what_was_gained_and_why_it_is_held(change):
    change.edit('[POST], paths: ["/v1/charges"]', '[POST], paths: ["/v1/charges", "/v1/\\e[2J"]')
    result = policy("diff", change.old, change.new / "policy.yaml")
    assert result.returncode == 3 and "\x1b" not in result.stdout
    assert """\
held: x.t -> api.stripe.com:443, by rule x-to-stripe
  because  a credential goes where it did not
  because  a new write method
  pattern  /v1/%1B[2J
  methods  POST
  example  POST api.stripe.com:443/v1/%1B[2J
  before   deny: no rule allows this path
  now      allow: allowed by rule (x-to-stripe), with the credential stripe-live
""" in result.stdout
    assert result.stdout.endswith("held for approval: 2 of 2 widenings\n")
    result = policy("diff", change.new, change.old)
    assert (result.returncode, result.stdout) == (0, "may publish: nothing is widened\n")


def test_rules_that_replace_learning_show_only_against_a_policy_that_enforces(change):
    change.edit(*rule("workload: y", "external: b.test", "http: { paths: ['/**'] }"))
    live = change.old / "policy.yaml"
    live.write_text(LIVE.replace("name: y,", "name: y, learn: true,"))
    assert change.report() == []
    live.write_text(live.read_text().replace("learn: true", "learn: false"))
    assert [each["reasons"] for each in change.report()] == [["wildcard", "write_method"]]


def test_authorities_are_compared_by_their_roots_and_what_they_revoke(change, tmp_path):
    crl, roots = change.new / "partner.crl", change.new / "partner.crt"
    crl.write_bytes(change.root.crl(change.revoked, change.root.issue()))
    assert change.report() == []
    crl.write_bytes(change.root.crl())
    assert [each["reasons"] for each in change.report()] == [["trust"]]
    crl.write_bytes(change.root.crl(change.revoked))
    roots.write_text(Authority(tmp_path, "Stranger").pem + change.root.pem)
    assert [(each["reasons"], each["rule"]) for each in change.report()] == \
        [(["trust"], "partner-to-a")]


def test_the_live_bundle_can_be_the_old_policy(change, tmp_path):
    key, bundle = tmp_path / "key.pem", tmp_path / "live.tar.gz"
    key.write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption()))
    assert policy("compile", "-p", change.old, "--key", key, "-o", bundle).returncode == 0
    change.old = bundle
    assert change.report() == []
    change.edit("deny: true", "deny: true\n    audit: true")
    assert [each["before"]["rule"] for each in change.report()] == ["no-export"]


def test_bad_input_is_never_taken_for_a_pass(change):
    change.edit("port: https", "port: htps")
    result = policy("diff", change.old / "missing.yaml", change.new)
    assert (result.returncode, result.stdout) == (1, "")
    assert "missing.yaml: cannot read it" in result.stderr
    assert 'policy.yaml:19:38: rule "shop-to-a": service-a has no port "htps"' in result.stderr
    assert [policy("diff", *words).returncode for words in ([], ["a"], ["-", "-"], ["--help"])] == \
        [2, 2, 2, 0]
