"""A node that asks an agent. Here "novactl policy explain" stands in for OPA, or the test does."""

import json
import subprocess

import pytest

from harness import BUILD, Closed, request_head, response
from harness.commands import check_config
from opa_cases import *  # noqa: F401, F403
from opa_cases import PORT

ORDER = "http://service-a/v1/orders/1"
YES = response(b'{"result":true}')


class Explainer:
    def __init__(self, network):
        self.network = network

    def serve(self, policy):
        def respond(request):
            assert request.line == "POST /v1/data/nova/authz/allow HTTP/1.1"
            answer = subprocess.check_output([BUILD / "sbin/novactl", "policy", "explain", "-p",
                                              policy], input=json.dumps(request.json()["input"]),
                                             text=True)
            return response(b'{"result":%s}' % json.dumps(
                json.loads(answer)["verdict"] != "deny").encode())
        self.stop = self.network.http_server("127.0.0.1", PORT, respond=respond).stop


@pytest.fixture
def agent(network):
    return Explainer(network)


@pytest.fixture
def scripted(network, make_node):
    """The test plays the agent of a node with the usual policy."""
    server = network.scripted_server("127.0.0.1", PORT)
    server.node = make_node(opa={"url": f"http://127.0.0.1:{PORT}/v1/data/own", "timeout": "60s"})
    server.callee, server.x = server.node.serve("service-a"), server.node.start_pod("x")
    return server


def call(agent, url=ORDER):
    return agent.x.connect().send(request_head("GET", url, "Host: service-a"))


def asked(agent):
    wire = agent.accept()
    wire.request = wire.read_request()
    return wire


def test_any_answer_but_true_refuses(scripted):
    for reply, cause in [
            (response(b"{}"), "undefined"), (response(b'{"result":"true"}'), "neither true"),
            (response(b'{"result":true}', 500), "answered 500"), (b"SSH-2.0\r\n\r\n", "not HTTP"),
            (YES[:-1], "closed the connection"), (response(b" " * 20000), "larger than 16 KiB")]:
        caller = call(scripted)
        asked(scripted).send(reply).close()
        refused = caller.read_response()
        assert refused.status == 503 and cause in refused.json()["error"]
    assert scripted.callee.requests == []


def test_a_slow_answer_holds_up_no_other_call(scripted):
    waiting, slow = call(scripted, ORDER + "?secret=1"), asked(scripted)
    assert slow.request.target == "/v1/data/own" and slow.request.json() == {"input": {
        "direction": "egress", "tenant": "t", "source": "x", "dest_host": "service-a.t.nova",
        "dest_port": 443, "protocol": "tcp", "method": "GET", "path": "/v1/orders/1"}}
    other, quick = call(scripted), asked(scripted)
    ingress = quick.send(YES).read_request().json()["input"]
    assert (ingress["peer"], ingress["port"]) == ("spiffe://nova.internal/t/t/w/x", "https")
    quick.send(YES)
    assert other.read_response().status == 200 and not waiting.readable()

    scripted.node.reload(opa={"url": f"http://127.0.0.1:{PORT}", "timeout": "10ms"})
    assert "no answer within opa.timeout" in waiting.read_response().json()["error"]
    with pytest.raises((Closed, ConnectionError)):
        slow.read(1)


def test_a_rule_that_goes_while_the_agent_is_asked_allows_nothing(scripted):
    caller, line = call(scripted), asked(scripted)
    scripted.node.reload(scripted.node.policy_file.read_text().replace("GET, ", ""))
    line.send(YES)
    assert caller.read_response().status == 403 and scripted.callee.requests == []


def test_a_question_is_put_again_if_a_kept_connection_closes(scripted):
    first, line = call(scripted), asked(scripted)
    line.send(response(b'{"result":false}'))
    assert first.read_response().status == 403
    second = call(scripted)
    line.read_request()
    line.close()
    asked(scripted).send(response(b'{"result":false}'))
    assert second.read_response().status == 403


def test_without_its_agent_the_node_decides_alone(scripted):
    caller = call(scripted)
    asked(scripted)
    scripted.node.reload(opa=None)
    assert caller.read_response().status == 200


@pytest.mark.parametrize("opa, error", [
    ({"url": "http://198.51.100.1:8181"}, "must be on loopback"),
    ({"url": "http://127.0.0.1:8181/v1/policies/x"}, "that of a decision"),
    ({"timeout": "1s"}, "url"), ("http://127.0.0.1:8181", "needs a mapping")], ids=range(4))
def test_a_bad_agent_is_named(make_node, opa, error):
    checked = check_config(make_node(opa=opa, start=False))
    assert checked.returncode == 1 and error in checked.stderr and "novad.yaml:" in checked.stderr
