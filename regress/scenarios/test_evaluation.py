"""When the node evaluates runtime policies, and what it says of them."""

import json
import re

import pytest

from cgroup_pods import WORKLOADS, deny, document
from harness import OUTSIDE, response, wait_for
from harness.commands import check_config

FEED, OTHER = "203.0.113.80", "198.51.100.77"
FETCHED = deny("network",
               expression=f'http.get("http://{FEED}/list?key=hush").body.map(x, string(x))')
CURL_REFUSED = 22
NODE = {"policy": WORKLOADS, "runtime": {"fetch": [FEED]}}


def listing(*values):
    return response(body=json.dumps(values).encode(), headers=["Content-Type: application/json"])


@pytest.fixture
def feed(network):
    """Its `reply` may be changed."""
    network.http_server(OUTSIDE)
    network.http_server(OTHER)
    server = network.http_server(FEED, respond=lambda request: server.reply)
    server.reply = listing(OUTSIDE)
    return server


def reached(node):
    """Which of the two servers a new pod of x can call."""
    script = f"for to in {OUTSIDE} {OTHER}; do curl -sfo /dev/null http://$to/ && echo $to; done"
    return node.run("x", "sh", "-c", script).stdout.split()


def test_what_does_not_compile_is_refused_and_changes_nothing(node, feed):
    node.reload(WORKLOADS + document("guard", deny("network", OUTSIDE)))
    refused = node.reload(WORKLOADS + document("guard", deny("network", expression="1 +")),
                          check=False)
    for result in refused, check_config(node):
        assert result.returncode == 1
        assert len(re.findall(r"policy.yaml:\d+:\d+: .*network.deny.expression",
                              result.stderr)) == 1
    assert reached(node) == [OTHER]
    node.stop()
    node.expected_deaths += 1
    assert node.start(wait=False).stop(None) == 1


def test_a_computed_value_that_cannot_be_enforced_is_reported_and_the_rest_hold(node, feed):
    computed = deny("network", expression=f'["{OUTSIDE}", "not a" + " host"]')
    paths = deny("open", expression='["etc/" + "shadow"]')
    result = node.reload(WORKLOADS + document("guard", computed)
                         + document("paths", paths, mode="monitor", app="none"))
    for text in result.stderr, check_config(node).stderr:
        assert text.count("not a host") == 1 and "etc/shadow" in text
    assert reached(node) == [OTHER]
    assert re.match("False UnsupportedTargets: spec.behaviors.0..network.deny.*not a host",
                    node.condition("guard", "TargetsValid"))
    assert node.condition("guard", "OpenRulesValid") == "True NoPaths"
    assert node.condition("paths", "OpenRulesValid").startswith("False UnsupportedPaths")
    assert node.condition("paths") == "False NoMatchingPods: its selectors match no workload"

    node.start_pod("x")
    node.wait_condition("guard", "EventSourcesAvailable", "True")
    text = node.novactl("status").stdout
    assert re.search(r"^RuntimePolicy guard: enforce, 1 pod, evaluated 2\S+Z\n"
                     r"  Applied +True +Enforcing\n  TargetsValid +False +Unsupp", text, re.M)
    assert re.search(r"^  supervisor +available +\d+ event", text, re.M)
    assert node.metric("nova_runtime_policy_pods", policy="guard") == 1
    assert node.metric("nova_runtime_policy_condition", policy="guard", type="TargetsValid") == 0


def test_a_feed_is_in_force_at_once_and_followed_at_its_interval(make_node, feed):
    node = make_node(**{**NODE, "policy": WORKLOADS + document(
        "guard", FETCHED, evaluationInterval="1s")})
    assert reached(node) == [OTHER]
    feed.reply = listing(OTHER)
    wait_for(lambda: reached(node) == [OUTSIDE])

    # Its last values outlast an outage, a reload and the engine.
    feed.reply = response(status=503)
    node.wait_condition("guard", "TargetsValid", "False EvaluationFailed")
    assert "guard" in node.reload().stderr
    node.kill_child(*node.children("engine"))
    node.wait_ready()
    assert reached(node) == [OUTSIDE]
    feed.reply = listing()
    node.wait_condition("guard", "TargetsValid", "True")
    wait_for(lambda: reached(node) == [OUTSIDE, OTHER])
    assert "hush" not in node.log()


def test_a_deny_list_that_never_came_denies_all_until_a_retry_brings_it(node, feed):
    feed.reply = response(status=503)
    assert "network.deny.expression" in node.reload(WORKLOADS + document("guard", FETCHED)).stderr
    assert node.condition("guard").startswith("False EvaluationFailed: network is denied by def")
    assert reached(node) == []
    feed.reply = listing(OUTSIDE)
    wait_for(lambda: reached(node) == [OTHER])
    assert node.metric("nova_runtime_evaluations_total", result="ok") == 1

    asked = len(feed.requests)
    assert f"{FEED}:80 is not in runtime.fetch" in node.reload(runtime={}).stderr
    assert len(feed.requests) == asked


def test_a_slow_feed_holds_up_the_reload_and_new_pods_but_cuts_nothing_off(node, network):
    network.http_server(OUTSIDE)
    network.http_server(OTHER)
    server = network.scripted_server(FEED)
    tunnel = node.start_pod("x").connect()
    assert tunnel.tunnel(f"{OTHER}:80").status == 200
    node.write_policy(WORKLOADS + document("guard", FETCHED))
    reload = node.spawn("reload")
    wire = server.accept()
    assert node.condition("guard").startswith("Unknown Evaluating")
    new = node.spawn("run", "x", "--", "curl", "-sf", f"http://{OUTSIDE}/")
    wait_for(lambda: len(node.endpoints()) == 2)
    assert node.run("y", "true").returncode == 0
    assert reload.poll() is None and new.poll() is None
    wire.read_head()
    wire.send(listing(OUTSIDE))
    assert reload.wait() == 0 and new.wait() == CURL_REFUSED
    assert tunnel.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").read_response().status == 200


def test_a_feed_that_stays_silent_is_not_waited_for_long_and_then_denies_all(node, network):
    network.http_server(OTHER)
    network.scripted_server(FEED)
    result = node.reload(WORKLOADS + document("guard", FETCHED))
    assert '"guard" is still waiting for http.get' in result.stderr
    assert reached(node) == []


def test_a_declared_vm_is_held_back_by_what_cannot_be_enforced_in_it(node):
    node.reload(WORKLOADS + document("guard", deny("exec", "sh")))
    entry = json.dumps({"workload_id": "x", "pod_uid": "vm", "vsock_path": "vm/v.sock"})
    result = node.novactl("endpoint", "apply", "-", input=entry, check=False)
    assert result.returncode == 1 and "someone else's VM" in result.stderr
    assert node.endpoints()[0]["state"] == "PENDING"
    assert node.condition("guard").startswith("False EnforcementUnavailable: pod vm: open and")
    node.reload(WORKLOADS + document("guard", deny("exec", "sh"), mode="monitor"))
    wait_for(lambda: node.endpoints()[0]["state"] == "READY")
