"""Secrets from Vault, on a mock: the cases that make interop repeats, and servers gone wrong."""

import json

import pytest

from cgroup_pods import deny, document
from harness import Authority, response, wait_for
from harness.process import memory_holds
from harness.vault import PORT, MockVault
from vault_cases import *  # noqa: F401, F403
from vault_cases import BEARER, FIRST, SECOND, policy, sent, wait_refusal


@pytest.fixture
def vault(network, public_ca):
    return MockVault(network, public_ca.server_context("vault.test"))


def test_answer_that_is_not_vaults_withdraws_nothing(vault_node, vault, api):
    vault.put("nova/t/api", value=FIRST)
    node = vault_node()
    pod = node.start_pod("x")
    assert sent(pod, api) == FIRST
    for answer, cause in [
            (response(b"no backend", 404), "answered 404"),
            (response(b"<html>", 403), "answered 403"),
            (response(b"<html>" + FIRST.encode()), "the reply is not Vault's"),
            (response(b"", 307, ["Location: https://api.test/"]), "redirects are not followed"),
            (response(b" " * 70000), "larger than 64 KiB")]:
        vault.server.respond = lambda request, answer=answer: answer
        wait_for(lambda: cause in node.log(), cause)
        assert sent(pod, api) == FIRST
    assert not any("x-vault-token" in request.headers for request in api.requests)


def test_own_ca_replaces_the_public_roots(vault_node, vault, api, tmp_path):
    private = Authority(tmp_path, "Vault's CA")
    vault.put("nova/t/api", value=FIRST)
    node = vault_node(ca="vault.crt", files={"vault.crt": private.pem}, namespace="team/a/")
    pod = node.start_pod("x")
    wait_refusal(pod, "the server's certificate is refused")
    assert vault.server.requests == []
    vault.server.tls = private.server_context("vault.test")
    wait_for(lambda: sent(pod, api) == FIRST, "the value")
    assert {request.headers["x-vault-namespace"] for request in vault.server.requests} == {"team/a"}
    refused = node.reload(vault={**node.config["vault"], "ca": "policy.yaml"}, check=False)
    assert refused.returncode == 1 and "Vault's ca must be certificates" in refused.stderr


def test_another_server_starts_afresh_and_may_be_plain_on_loopback(vault_node, vault, api, network):
    vault.put("nova/t/api", value=FIRST)
    node = vault_node()
    pod = node.start_pod("x")
    assert sent(pod, api) == FIRST
    agent = MockVault(network, None, "127.0.0.1")
    node.reload(vault={**node.config["vault"], "url": f"http://localhost:{PORT}"})
    wait_refusal(pod, "permission denied")
    agent.put("nova/t/api", value="from-the-agent")
    node.write_secret("vault_auth/token", agent.token())
    node.reload()
    wait_for(lambda: sent(pod, api) == "from-the-agent", "the other server's value")


def test_only_the_secrets_of_pods_here_are_read_and_only_the_keeper_has_the_token(
        vault_node, vault, api):
    vault.put("nova/t/api", value=FIRST)
    node = vault_node(refresh="1h")
    wait_for(lambda: vault.server.requests, "the token to be looked up")
    assert [request.target for request in vault.server.requests] == ["/v1/auth/token/lookup-self"]
    assert sent(node.start_pod("x"), api) == FIRST
    token = vault.issued[0][-32:].encode()
    for role in "worker", "engine", "dialer", "fetcher":
        wait_for(lambda: not memory_holds(*node.children(role), token), f"the {role} to forget")
    node.kill_child(*node.children("keeper"))
    wait_for(lambda: len(vault.server.requests) == 4, "the new keeper to read it again")
    assert sent(node.pods[0], api) == FIRST


def test_a_reload_reads_secrets_again_and_a_runtime_policys_new_values_do_not(
        vault_node, vault, api, network):
    def next_list(request):
        return response(json.dumps([f"192.0.2.{len(feed.requests) % 200}"]).encode())

    feed = network.http_server("203.0.113.80", respond=next_list)
    fetched = deny("network", expression='http.get("http://203.0.113.80/").body.map(x, string(x))')
    vault.put("nova/t/api", value=FIRST)
    node = vault_node(refresh="1h")
    node.reload(json.dumps(policy(**BEARER)) + "\n" + document(
        "feed", fetched, evaluationInterval="1s"), runtime={"fetch": ["203.0.113.80"]})
    pod = node.start_pod("x")
    assert sent(pod, api) == FIRST
    vault.put("nova/t/api", value=SECOND)
    asked = len(feed.requests)
    wait_for(lambda: len(feed.requests) > asked + 1)
    assert sent(pod, api) == FIRST
    node.reload()
    wait_for(lambda: sent(pod, api) == SECOND, "the new value")


@pytest.mark.parametrize("path", ["../u/api", "a/../../u/api", "/nova/u/api", "%2e%2e/u", "a?b"])
def test_path_cannot_leave_its_tenant(make_node, path):
    node = make_node(policy(**BEARER, vault={"path": path}), start=False)
    result = node.novactl("policy", "check", node.policy_file, check=False)
    assert result.returncode == 1 and "path lies beneath the tenant's own" in result.stderr
