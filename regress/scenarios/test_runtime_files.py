"""RuntimePolicies in novactl policy check, compile and diff."""

import json
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE
from harness.bundles import Signer, unpack
from harness.node import ROOT

WORKLOADS = {"workloads": [
    {"name": "x", "tenant": "t", "labels": {"team": "shop"}, "nodes": ["one"]},
    {"name": "y", "tenant": "u", "labels": {"team": "lab"}, "nodes": ["two"]}]}
FEED = 'http.get("http://feed.test/").body.map(x, string(x))'
LISTED = 'resource.get("v1", "configmaps", "default", "list").data["ips"].split(",")'


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def novactl_policy(*arguments):
    return subprocess.run([BUILD / "sbin/novactl", "policy", *arguments], capture_output=True,
                          text=True, timeout=PATIENCE)


def write(name, *documents):
    Path(name).write_text("\n---\n".join(json.dumps(each) for each in (WORKLOADS, *documents)))
    return name


def network(name="p", mode="enforce", team="shop", **sides):
    """Each side is a list of values, or an expression."""
    rules = {side: {"values" if isinstance(given, list) else "expression": given}
             for side, given in sides.items()}
    return {"kind": "RuntimePolicy", "metadata": {"name": name}, "spec": {
        "mode": mode, "podSelector": {"matchLabels": {"team": team}},
        "behaviors": [{"network": rules}]}}


def every(interval, policy):
    return {**policy, "spec": {**policy["spec"], "evaluationInterval": interval}}


def listing(ips):
    return {"kind": "ConfigMap", "metadata": {"name": "list"}, "data": {"ips": ips}}


def test_the_sample_is_valid_however_it_was_saved():
    samples = ROOT / "conf/samples"
    text = (samples / "runtimepolicy.yaml").read_text()
    Path("saved.yaml").write_text("\ufeff" + text.replace("\n", " \r\n"))
    result = novactl_policy("check", samples / "policy.yaml", "saved.yaml")
    assert (result.stdout, result.stderr) == ("ok: 2 workloads, 1 rule, 2 runtime policies\n", "")


def test_the_faults_of_rules_and_of_objects_are_shown_at_once():
    result = novactl_policy("check", write("p.yaml", [{"id": "r"}], network(deny=["*.a.test"]),
                                           network("q", allow="[")))
    assert result.returncode == 1
    assert 'rule "r"' in result.stderr
    assert 'RuntimePolicy "p": spec.behaviors[0].network.deny.values[0]: ' in result.stderr
    assert 'RuntimePolicy "q": spec.behaviors[0].network.allow.expression: ' in result.stderr


def test_a_check_warns_of_what_a_node_would_report():
    result = novactl_policy("check", "--json", write(
        "p.yaml", network(deny=LISTED, allow=["db.t.svc.cluster.local"]), listing("10.0.0.1,ten"),
        network("q", team="shpo", deny=FEED)))
    assert json.loads(result.stdout) == {"workloads": 2, "rules": 0, "runtime_policies": 2}
    assert result.stderr.count("warning: ") == 3
    for warning in '"ten" is a single label', "leads to no Service", '"q": it selects no workload':
        assert warning in result.stderr


@pytest.mark.parametrize("policy, warning", [
    (network(deny=LISTED), "network is denied by default"),
    (network(deny=["y.u"]), '"y.u" is taken for a host outside; write y.u.nova'),
    ({**network(deny=["*"]), "metadata": {"name": "p", "namespace": "t"}}, "namespaceSelector")])
def test_a_check_warns_of_a_policy_that_does_other_than_it_seems(policy, warning):
    result = novactl_policy("check", write("p.yaml", policy))
    assert result.returncode == 0 and warning in result.stderr


def test_a_bundle_carries_the_objects_that_its_node_needs():
    Signer(Path.cwd())
    write("p.yaml", network(deny=LISTED), network("q", team="lab", deny=["10.0.0.2"]),
          listing("10.0.0.1"))
    for node, names, workloads in (("one", ["p", "list"], 2), ("two", ["q"], 1)):
        assert novactl_policy("compile", "-p", "p.yaml", "--key", "policy.key", "--node", node,
                              "-o", node).returncode == 0
        data = json.loads(unpack(Path(node).read_bytes())["data.json"])["nova"]["policy"]
        assert [each["metadata"]["name"] for each in data["objects"]] == names
        assert len(data["workloads"]) == workloads
        assert novactl_policy("diff", node, "p.yaml").returncode == 0
    held = novactl_policy("diff", "one", write("none.yaml"))
    assert held.returncode == 3 and "10.0.0.1 is no longer denied" in held.stdout


@pytest.mark.parametrize("old, new, note", [
    ([network(deny=["10.0.0.0/8"])], [network(deny=["10.0.0.0/9"])], "10.0.0.0/8 is no longer"),
    ([network(deny=["a.test"])], [network(deny=["a.test"], mode="monitor")], "a.test is no"),
    ([network(deny=["a.test"])], [network(deny=["a.test"], team="lab")], "a.test is no"),
    ([network(deny=["*"])], [], "no longer denied by default"),
    ([network(deny=["*"])], [network(deny=["*"], allow=["*"])], "no longer denied by default"),
    ([network(deny=["*"])], [network(deny=["*"]), network("q", allow=["a.test"])],
     "a.test is now allowed by policy q"),
    ([network(deny=LISTED), listing("a.test,b.test")], [network(deny=LISTED), listing("a.test")],
     "b.test is no longer"),
    ([network(deny=FEED)], [network(deny=FEED.replace("feed", "other"))], "not known here"),
    ([network(deny=["*"])], [network(deny=["*"], allow=FEED)], "not known here"),
    ([network(deny=f"{LISTED}.map(u, string(http.get(u).body))"), listing("http://a.test")],
     [network(deny=f"{LISTED}.map(u, string(http.get(u).body))"), listing("http://b.test")],
     "not known here"),
    ([every("1m", network(deny=FEED))], [network(deny=FEED)], "not known here"),
    ([every("1m", network(deny=["*"], allow=FEED))],
     [every("1h", network(deny=["*"], allow=FEED))], "not known here"),
    ([every("1h", network(deny=FEED))], [every("1m", network(deny=FEED))], None),
    ([], [network(deny=["*"], allow=["a.test"])], None),
    ([network(deny=["10.0.0.0/9"])], [network("renamed", deny=["10.0.0.0/8"])], None),
    ([network(deny=["*"], allow=["10.0.0.0/8"])], [network(deny=["*"], allow=["10.1.1.1"])], None),
    ([network(deny=["a.test"])], [network(deny=["a.test"], allow=["b.test"])], None),
    ([network(deny=FEED)], [network(deny=FEED), listing("a.test")], None),
    ([network(deny=["*"], mode="monitor")], [], None),
])
def test_the_gate_holds_a_loosening_and_nothing_else(old, new, note):
    result = novactl_policy("diff", "--json", write("old.yaml", *old), write("new.yaml", *new))
    widenings = json.loads(result.stdout)["widenings"]
    assert result.returncode == (3 if note else 0)
    assert [(each["from"], each["to"], each["reasons"], note in each["note"])
            for each in widenings] == ([("x.t", "network", ["runtime"], True)] if note else [])
