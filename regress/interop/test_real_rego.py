"""Real OPA against novactl, on the same bundles and calls.

NOVA_OPA names a 1.x program and NOVA_OLD_OPA a 0.x one. NOVA_SEED moves to other policies.
"""

import collections
import json
import os
import re
import subprocess

import pytest

from harness import BUILD, PATIENCE, Authority
from harness.bundles import Signer, unpack
from random_policies import NODES, Sample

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
