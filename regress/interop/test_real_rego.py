"""Real OPA against novactl, on the same bundles and calls.

NOVA_OPA names a 1.x program and NOVA_OLD_OPA a 0.x one. NOVA_SEED moves to other policies.
"""

import collections
import itertools
import json
import os
import re
import subprocess

import pytest

from harness import BUILD, PATIENCE, Authority
from harness.bundles import Signer, unpack
from harness.node import ROOT
from network_cases import NETWORK_CALLS, NETWORKS
from random_policies import ADDRESSES, FORMS, NODES, NOT_ADDRESSES, Sample

SEED = int(os.environ.get("NOVA_SEED", 0)) * 10_000
SHARDS, POLICIES, CALLS = 4, 64, 40
PROGRAMS = ["NOVA_OPA", "NOVA_OLD_OPA"]
DENIED = {"verdict": "deny", "rule": ""}

# One run of OPA takes many policies, each in the place that its own bundle gives it.
DRIVER = """
package driver

import rego.v1

answer(case, call) := [decision, allow] if {
    [decision, allow] := [data.nova.authz.decision, data.nova.authz.allow]
        with input as call with data.nova.policy as case.policy
}

answers := [[answer(case, call) | some call in case.calls] | some case in input]

disagrees if {
    some case in input
    some i, call in case.calls
    answer(case, call)[0].verdict != case.wanted[i].verdict
}
"""


def run(*command, check=True, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=20 * PATIENCE, **options)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


class Bench:
    """A folder with a signing key, in which policies become bundles."""

    def __init__(self, folder):
        self.folder = folder
        self.signer = Signer(folder)
        self.rego = None
        (folder / "ca.crt").write_bytes(Authority(folder).file.read_bytes())
        (folder / "driver.rego").write_text(DRIVER)

    def policy(self, *words, **options):
        return run(BUILD / "sbin/novactl", "policy", *words, cwd=self.folder, **options)

    def compile(self, *options):
        """Makes out.tar.gz of policy.yaml, and returns its data.nova.policy."""
        self.policy("compile", "-p", "policy.yaml", "--key", self.signer.private,
                    "-o", "out.tar.gz", *options)
        files = unpack((self.folder / "out.tar.gz").read_bytes())
        [self.rego] = [text.decode() for name, text in files.items() if name.endswith(".rego")]
        [data] = [text for name, text in files.items() if name.endswith("data.json")]
        return json.loads(data)["nova"]["policy"]

    def explain(self, source, calls):
        done = self.policy("explain", "-p", source, check=False,
                           input="".join(json.dumps(call) + "\n" for call in calls))
        answers = [json.loads(line) for line in done.stdout.split("\n")[:-1]]
        assert len(answers) == len(calls), done.stderr
        return answers

    def sample(self, seed):
        """Leaves a valid policy in policy.yaml."""
        sample, file = Sample(seed), self.folder / "policy.yaml"
        file.write_text(sample.text())
        faults = self.policy("check", file.name, check=False).stderr
        lines = set(re.findall(r"^policy.yaml:(\d+):\d+: rule ", faults, re.MULTILINE))
        sample.rules = [rule for i, rule in enumerate(sample.rules) if str(i + 2) not in lines]
        file.write_text(sample.text())
        return sample

    def ask(self, name, calls):
        """A case for OPA, with what novactl says of policy.yaml itself."""
        return {"name": name, "policy": self.compile(), "calls": calls,
                "wanted": self.explain("policy.yaml", calls)}

    def case(self, seed):
        sample = self.sample(seed)
        return self.ask(f"seed {seed}", [sample.call() for _ in range(CALLS)])

    def evaluate(self, query, cases, rego=None, program="NOVA_OPA"):
        (self.folder / "authz.rego").write_text(rego or self.rego)
        done = run(os.environ[program], "eval", "--strict-builtin-errors", "-d", "authz.rego",
                   "-d", "driver.rego", "-I", f"data.driver.{query}", cwd=self.folder,
                   input=json.dumps(cases), env={**os.environ, "GOGC": "800"})
        result = json.loads(done.stdout).get("result")
        return result and result[0]["expressions"][0]["value"]

    def assert_agreement(self, cases, program="NOVA_OPA"):
        faults = []
        for case, answers in zip(cases, self.evaluate("answers", cases, program=program),
                                 strict=True):
            for call, wanted, got in zip(case["calls"], case["wanted"], answers, strict=True):
                if got != [decision_of(wanted), wanted["verdict"] != "deny"]:
                    faults.append(f"{case['name']}: {call!r:.400}: {wanted} but OPA {got}")
        assert not faults, f"{len(faults)} disagree:\n" + "\n".join(faults[:10])


def decision_of(answer):
    return {key: answer[key] for key in DENIED}


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_opa_gives_the_same_verdict_and_rule(bench, shard):
    assert SHARDS * POLICIES * CALLS >= 10_000
    cases = [bench.case(SEED + shard * POLICIES + i) for i in range(POLICIES)]
    bench.assert_agreement(cases)
    seen = collections.Counter(("target" in call, answer["verdict"]) for case in cases
                               for call, answer in zip(case["calls"], case["wanted"]))
    for inward in [False, True]:
        for verdict, share in [("allow", 0.06), ("deny", 0.15), ("would_deny", 0.005)]:
            assert seen[inward, verdict] > share * POLICIES * CALLS, seen


# Part of authz.rego, a slip in its place, and a sign of the calls that might show it.
MUTANTS = [
    ("weighed.denials; not rule.audit", "weighed.denials", "denied by rule"),
    ('fold(method) == "head"', "false", "HEAD.*denied by rule"),
    ("dest_port := 443 if", "dest_port := 80 if", '"dest_port": 80,.*allowed by rule'),
    ('"10.0.0.0/8", ', "", "private or loopback"),
    ("set() in by_reading", "set() in by_reading; false", "another reading"),
    ("some text in plain_paths", "some text in distinct_paths", "denied by rule"),
    ("claim.name == wanted.name", "claim.name != wanted.name", "claims.*allowed by rule"),
]


def test_the_random_calls_catch_a_slip_in_the_rego(bench):
    cases = [bench.case(seed) for seed in range(POLICIES)]
    for right, wrong, sign in MUTANTS:
        assert bench.rego.count(right) == 1, right
        narrowed = []
        for case in cases:
            pairs = [pair for pair in zip(case["calls"], case["wanted"])
                     if re.search(sign, json.dumps(pair))]
            narrowed.append({**case, "calls": [call for call, _ in pairs],
                             "wanted": [wanted for _, wanted in pairs]})
        assert bench.evaluate("disagrees", narrowed, bench.rego.replace(right, wrong)), wrong


def is_about(call, workloads):
    return any(call.get("tenant") == each["tenant"]
               and call.get("source", call.get("target")) in [form.format(**each) for form in FORMS]
               for each in workloads)


def is_beyond(sample, part, whole):
    """The question names a caller that the bundle need not know, since its rule asks for none."""
    return re.search("has no (workload|authority)", part["reason"]) and any(
        rule["id"] == whole["rule"] and "tenant" not in rule["from"] for rule in sample.rules)


def test_a_nodes_bundle_decides_as_the_whole_policy(bench):
    cases, compared = [], collections.Counter()
    for seed in range(SEED, SEED + POLICIES):
        sample, node = bench.sample(seed), NODES[seed % 2]
        placed = [each for each in sample.workloads if node in each["nodes"]]
        calls = [sample.call() for _ in range(4 * CALLS)]
        data = bench.compile("--node", node)
        parts = bench.explain("out.tar.gz", calls)
        for call, part, whole in zip(calls, parts, bench.explain("policy.yaml", calls)):
            if is_about(call, placed) and not is_beyond(sample, part, whole):
                assert part["verdict"] == whole["verdict"], (seed, call)
                assert part["verdict"] == "deny" or part == whole, (seed, call)
                compared[whole["verdict"]] += 1
        cases.append({"name": seed, "policy": data, "calls": calls[:4], "wanted": parts[:4]})
    assert min(compared.values()) > 50 and len(compared) == 3, compared
    bench.assert_agreement(cases)


EDGES = """
workloads:
  - { name: x, tenant: t }
  - { name: pupil, tenant: t, learn: true }
  - { name: service-a, tenant: t, ports: [{ name: https, port: 443, target_port: 8080 }] }
rules:
  - id: x-to-a
    from: { workload: x }
    to: { workload: service-a, port: https }
    http: { methods: [GET, POST], paths: ["/v1/orders/**"] }
  - id: one
    from: { workload: x }
    to: { external: a.test }
    http: { paths: ["/a/**"] }
  - { id: two, from: { workload: x }, to: { external: a.test }, http: { paths: [/b, /] } }
  - id: none
    deny: true
    from: { workload: x }
    to: { external: a.test }
    http: { paths: [/a/a, /a/\u00e9] }
  - { id: any, from: { workload: x }, to: { external: "*", port: 22 } }
"""
EGRESS = {"direction": "egress", "source": "x", "dest_host": "service-a.t.nova", "dest_port": 443,
          "method": "GET", "path": "/v1/orders/42"}
INGRESS = {"direction": "ingress", "target": "service-a", "port": "https",
           "peer": "spiffe://\u2026/t/t/w/x", "src_ip": "10.64.3.21", "method": "GET",
           "path": "/v1/orders/42"}
PAGE = {**EGRESS, "dest_host": "a.test"}
KNOWN = [
    (EGRESS, "allow", "x-to-a"),
    (INGRESS, "allow", "x-to-a"),
    ({**INGRESS, "port": 443, "peer": "spiffe://nova.internal/t/t/w/x"}, "allow", "x-to-a"),
    ({**INGRESS, "peer": "spiffe://other.test/t/t/w/x"}, "deny", ""),
    ({**EGRESS, "method": "DELETE"}, "deny", ""),
    ({**EGRESS, "source": "pupil", "dest_port": 80}, "would_deny", ""),
    ({**EGRESS, "source": "pupil", "dest_port": 80, "protocol": "udp"}, "deny", ""),
    ({**PAGE, "path": "/a/../b"}, "allow", "one"),
    ({**PAGE, "path": "/a/../c"}, "deny", ""),
    ({**PAGE, "path": "/a/%C3%a9/"}, "deny", "none"),
    ({**PAGE, "path": "/a/\u00c9"}, "allow", "one"),
    ({**PAGE, "path": "/a" + "/x" * 500 + "/.." * 500 + "/a"}, "deny", "none"),
    ({**PAGE, "path": "/a/" + "x" * 65533}, "allow", "one"),
    ({**PAGE, "path": "/a/" + "\u00e9" * 32767}, "deny", ""),
    *((call, "deny", "") for call in [{}, [], "x", 1, None, [EGRESS], {**EGRESS, "path": ["/"]}]),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_known_calls_and_odd_addresses(bench, program):
    (bench.folder / "policy.yaml").write_text(EDGES)
    known = bench.ask("known", [call for call, _, _ in KNOWN])
    assert [decision_of(each) for each in known["wanted"]] == [
        {"verdict": verdict, "rule": rule} for _, verdict, rule in KNOWN]
    addresses = bench.ask("addresses", [{**PAGE, "dest_port": 22, "dest_ip": address}
                                        for address in ADDRESSES + NOT_ADDRESSES])
    bench.assert_agreement([known, addresses, bench.case(SEED + 1), bench.case(SEED + 2)], program)


@pytest.mark.parametrize("program", PROGRAMS)
def test_networks_are_kept_apart_alike(bench, program):
    (bench.folder / "policy.yaml").write_text(NETWORKS)
    case = bench.ask("networks", [call for call, _ in NETWORK_CALLS])
    assert [each["rule"] for each in case["wanted"]] == [rule for _, rule in NETWORK_CALLS]
    bench.assert_agreement([case], program)


def test_every_short_path_is_read_alike(bench):
    (bench.folder / "policy.yaml").write_text(EDGES)
    pieces = ["/", "..", "%2e", "%2f", ";", "A"]
    bench.assert_agreement([bench.ask("paths", [
        {**PAGE, "path": "/a/" + "".join(chosen)} for chosen in itertools.product(pieces, repeat=3)
    ])])


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_rego_is_strict_and_formatted(bench, program):
    (bench.folder / "policy.yaml").write_text(EDGES)
    bench.compile()
    (bench.folder / "authz.rego").write_text(bench.rego)
    run(os.environ[program], "check", "--strict", "authz.rego", cwd=bench.folder)
    assert run(os.environ[program], "fmt", "authz.rego", cwd=bench.folder).stdout == bench.rego
    run(os.environ[program], "check", "--strict", ROOT / "conf/bundle/rego")
    for text, wanted in [(json.dumps(INGRESS), "true"), ("{}", "false")]:
        assert run(os.environ[program], "eval", "-f", "raw", "-b", "out.tar.gz", "-I",
                   "data.nova.authz.allow", cwd=bench.folder, input=text).stdout.strip() == wanted
