"""From findings to a RuntimePolicy that enforces, with no daemon."""

import json
import subprocess

import pytest
import yaml

from harness import BUILD

POLICY = """
workloads: [{ name: x, tenant: t }]
---
apiVersion: runtime.nirmata.io/v1alpha1
kind: RuntimePolicy
metadata: { name: watch }
spec:
  evaluationInterval: 30s
  variables:
    - name: tools
      expression: |
        ["/usr/bin/env",
         "/usr/bin/id"]
  monitorFilter: { expressions: [{ name: all, expression: "true" }] }
  behaviors:
    - open: { deny: { values: ["*", /etc/ssh/] } }
    - exec: { deny: { values: ["*"] }, allow: { expression: variables.tools } }
    - network: { deny: { values: [203.0.113.0/24] } }
    - dns: { deny: { values: ["*"] } }
"""


def finding(behavior, target, **fields):
    return {"policy": "watch", "behavior": behavior, "target": target, "tenant": "t",
            "workload": "x", "pod": "x-1", "count": 1, "enforced": False,
            "first_time": "2026-01-01T00:00:00.000Z", "last_time": "2026-01-01T00:00:00.000Z",
            **fields}


@pytest.fixture
def novactl(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    return lambda *arguments, **options: subprocess.run(
        [BUILD / "sbin/novactl", "policy", *arguments], cwd=tmp_path, text=True,
        capture_output=True, **options)


@pytest.fixture
def suggest(novactl):
    return lambda *findings: novactl("suggest", "-p", "policy.yaml", "-", check=True,
                                     input="".join(json.dumps(each) + "\n" for each in findings))


def allowed(result):
    return {kind: sides.get("allow", {}).get("values", [])
            for item in yaml.safe_load(result.stdout)["spec"]["behaviors"]
            for kind, sides in item.items()}


def test_the_copy_enforces_keeps_its_expressions_and_loads_beside_the_original(novactl, suggest):
    found = [finding("open", f"/srv/file {i}: é") for i in range(30)]
    found += [finding("exec", "/tmp/built"), finding("dns", "a.test"), finding("open", "/tmp/a"),
              finding("open", "/tmp/b"), finding("open", "/proc/7/maps"),
              finding("open", "/proc/cpuinfo")]
    result = suggest(*found)
    assert suggest(*found[::-1], *found).stdout == result.stdout
    spec, original = yaml.safe_load(result.stdout)["spec"], yaml.safe_load(POLICY.split("---")[1])
    assert (spec["mode"], spec["podSelector"], "monitorFilter" in spec) == ("enforce", {}, False)
    assert spec["variables"] == original["spec"]["variables"]
    assert allowed(result) == {
        "open": ["/proc/", "/proc/cpuinfo", *sorted(each["target"] for each in found[:30]),
                 "/tmp/"],
        "exec": ["/tmp/built"], "network": []}
    assert novactl("check", "policy.yaml", "-", input=result.stdout).returncode == 0


@pytest.mark.parametrize("refused, why", [
    *((finding("open", path), "no value can name") for path in (
        "/", "/srv/*", "/srv/**", "*", "/srv/a ", "/srv/../etc/shadow")),
    (finding("open", "/srv/REDACTED", inexact=True), "no value can name"),
    (finding("exec", "sh"), "no value can name"),
    (finding("open", "/etc/ssh/key"), "denies it by name"),
    (finding("network", "203.0.113.9"), "denies it by name")])
def test_a_pod_cannot_choose_a_target_that_widens_the_policy(suggest, refused, why):
    result = suggest(refused, finding("open", "/srv/a"))
    assert allowed(result) == {"open": ["/srv/a"], "exec": [], "network": []}
    assert why in result.stderr and "It denies 1 of" in result.stdout


def test_what_another_policy_denied_is_not_allowed(suggest):
    result = suggest(finding("exec", "/bin/nc"),
                     finding("exec", "/bin/nc", policy="hard", enforced=True))
    assert allowed(result)["exec"] == [] and "a policy that enforces denied it" in result.stderr


@pytest.mark.parametrize("name, opens", [
    ("hard", ["/srv/a", "/tmp/a"]), ("watch-enforce", ["/srv/a", "/srv/b", "/tmp/"])])
def test_one_pods_acts_do_not_lift_the_star_of_another(suggest, tmp_path, name, opens):
    """An earlier copy is about to be replaced, so it does not count."""
    (tmp_path / "policy.yaml").write_text(POLICY + f"""---
workloads: [{{ name: y, tenant: t, labels: {{ tier: locked }} }}]
---
kind: RuntimePolicy
metadata: {{ name: {name} }}
spec:
  mode: enforce
  podSelector: {{ matchLabels: {{ tier: locked }} }}
  behaviors: [open: {{ deny: {{ values: "*" }}, allow: {{ values: [/srv/a, /tmp/a] }} }}]
""")
    result = suggest(*(finding("open", path) for path in ("/srv/a", "/srv/b", "/tmp/a", "/tmp/b")))
    assert allowed(result)["open"] == opens
    assert result.stderr.count('would lift the "*" of hard') == (2 if name == "hard" else 0)


def test_a_single_behavior_needs_no_list(suggest, tmp_path):
    (tmp_path / "policy.yaml").write_text(
        POLICY.split("  behaviors:")[0] + '  behaviors: { exec: { deny: { values: "*" } } }')
    assert allowed(suggest(finding("exec", "/bin/id"))) == {"exec": ["/bin/id"]}


def test_findings_of_a_policy_that_has_since_been_emptied_give_no_policy(suggest, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY.split("spec:")[0])
    result = suggest(finding("exec", "/bin/id"))
    assert result.stdout == "[]\n" and "watch has nothing to enforce" in result.stderr


def test_findings_of_an_unknown_policy_or_a_torn_file_give_no_policy(novactl, suggest):
    result = suggest(finding("exec", "/bin/nc", policy="gone"))
    assert result.stdout == "[]\n" and 'no RuntimePolicy "gone" monitors' in result.stderr
    torn = novactl("suggest", "-p", "policy.yaml", "-",
                   input=json.dumps(finding("exec", "/bin/nc"))[:-9])
    assert (torn.returncode, torn.stdout) == (1, "") and torn.stderr.startswith("stdin:")
