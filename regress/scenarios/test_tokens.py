"""OAuth2 client credentials: the node buys tokens, and only the token server sees the secret."""

import base64
import json
import queue
import time
import urllib.parse

import pytest

from harness import OUTSIDE, PATIENCE, response, wait_for
from harness.process import memory_holds
from test_install import unit_confinement

SECRET = "s3cr:t +&=%/" + "0123456789abcdef" * 4


def policy(**oauth2):
    return {
        "workloads": [{"name": "x", "tenant": "t", "credentials": ["api"]}],
        "credentials": [{"name": "api", "oauth2": {
            "token_url": "https://idp.test/token", "client_id": "shop:eu", **oauth2}}],
        "rules": [{"id": "api", "from": {"workload": "x"}, "credential": "api",
                   "to": {"external": "api.test", "port": 443}}]}


NODE = {"policy": policy(), "secrets": {"t/api": SECRET},
        "dns": {"hosts": {"idp.test": "198.51.100.11", "api.test": OUTSIDE}}}


@pytest.fixture(autouse=True)
def idp(network, public_ca):
    """Gives token-1, token-2 and so on. `expiries` says when each ends."""
    def grant(request):
        token = f"token-{len(server.expiries) + 1}"
        server.expiries[token] = time.monotonic() + server.lifetime
        return response(json.dumps({"access_token": token, "token_type": "Bearer",
                                    "expires_in": server.lifetime}).encode())
    server = network.http_server("198.51.100.11", 443, respond=grant,
                                 tls=public_ca.server_context("idp.test"))
    server.grant, server.expiries, server.lifetime = grant, {}, 3600
    return server


@pytest.fixture(autouse=True)
def api(network, public_ca):
    return network.http_server(port=443, tls=public_ca.server_context("api.test"))


def call(pod):
    return pod.ask("GET", "http://api.test/")


def token_used(pod, api):
    """The token that the API gets with a call now, or None if the call does not arrive."""
    before = len(api.requests)
    call(pod)
    if len(api.requests) > before:
        return api.requests[-1].headers["authorization"].removeprefix("Bearer ")


def client_of(request):
    pair = base64.b64decode(request.headers["authorization"].removeprefix("Basic ")).decode()
    return tuple(map(urllib.parse.unquote_plus, pair.split(":")))


def form_of(request):
    assert request.headers["content-type"] == "application/x-www-form-urlencoded"
    return dict(urllib.parse.parse_qsl(request.body.decode(), strict_parsing=True))


def test_pods_that_come_and_go_share_one_token(node, idp, api):
    assert idp.requests == []
    assert [node.curl("x", "http://api.test/").status for _ in range(3)] == [200] * 3
    assert [request.headers["authorization"] for request in api.requests] == ["Bearer token-1"] * 3
    request, = idp.requests
    assert request.line == "POST /token HTTP/1.1"
    assert client_of(request) == ("shop:eu", SECRET)
    assert form_of(request) == {"grant_type": "client_credentials"}
    assert node.metric("nova_fetches_total", kind="token", result="ok") == 1


@pytest.mark.node(policy=policy(client_auth="body", scope="read write", audience="https://a/?b&c"))
def test_secret_may_go_in_the_body(node, idp, api):
    assert token_used(node.start_pod("x"), api) == "token-1"
    request, = idp.requests
    assert "authorization" not in request.headers
    assert form_of(request) == {
        "grant_type": "client_credentials", "client_id": "shop:eu", "client_secret": SECRET,
        "scope": "read write", "audience": "https://a/?b&c"}


@pytest.mark.parametrize("client_auth", ["basic", "body"])
def test_no_process_keeps_the_secret(make_node, idp, api, client_auth):
    node = make_node(**{**NODE, "policy": policy(client_auth=client_auth)})
    assert token_used(node.start_pod("x"), api) == "token-1"
    forms = [SECRET[-32:].encode()]
    if client_auth == "basic":
        forms.append(idp.requests[0].headers["authorization"][-40:].encode())
    for role in "worker", "engine", "dialer", "keeper", "fetcher":
        wait_for(lambda: not memory_holds(*node.children(role), *forms), f"the {role} to forget")


def test_token_is_replaced_before_it_expires(node, idp, api):
    idp.lifetime = 8
    pod = node.start_pod("x")
    assert token_used(pod, api) == "token-1"
    wait_for(lambda: token_used(pod, api) == "token-2", "the new token")
    assert idp.expiries["token-2"] - idp.lifetime < idp.expiries["token-1"]
    assert {line["status"] for line in node.audit(open=None)} == {200}


def test_expired_token_is_not_sent_and_failures_back_off(node, idp, api):
    idp.lifetime = 2
    pod = node.start_pod("x")
    assert token_used(pod, api) in idp.expiries
    idp.respond = lambda request: response(b"", 503)
    began, before = time.monotonic(), len(idp.requests)
    wait_for(lambda: call(pod).status == 502, "the token to expire")
    expired = set(idp.expiries)
    assert b"the server answered 503" in call(pod).body
    assert len(idp.requests) - before <= 1 + (time.monotonic() - began) / 0.375
    idp.respond, idp.lifetime = idp.grant, 3600
    assert wait_for(lambda: token_used(pod, api), "a new token") not in expired
    assert node.log().count("cannot get a token: the server answered 503") == 1


@pytest.mark.parametrize("reply, cause", [
    (response(json.dumps({"error": "invalid_client", "error_description": SECRET}).encode(), 401),
     "the server answered 401 (invalid_client)"),
    (response(json.dumps({"error": SECRET}).encode(), 400), "the server answered 400"),
    (response(b"", 307, ["Location: https://api.test/"]), "redirects are not followed"),
    (response(b'{"access_token": "a\\r\\nX-Admin: 1"}'), "not printable ASCII"),
], ids=["refusal", "echo", "redirect", "header"])
def test_failure_is_explained_without_the_secret(node, idp, api, reply, cause):
    idp.respond = lambda request: reply
    refusal = call(node.start_pod("x"))
    assert refusal.status == 502 and cause.encode() in refusal.body
    assert cause in node.wait_audit(open=None)["error"] and cause in node.log()
    assert SECRET[-16:] not in node.log() + node.audit_log.read_text() + refusal.body.decode()
    assert api.requests == []


def test_refused_token_is_replaced_but_refusals_cause_no_flood(node, idp, api):
    pod = node.start_pod("x")
    api.respond = lambda request: response(b"", 401)
    began = time.monotonic()
    wait_for(lambda: token_used(pod, api) == "token-2", "a new token")
    assert [call(pod).status for _ in range(100)] == [401] * 100
    wait_for(lambda: token_used(pod, api) not in ("token-1", "token-2"), "one more")
    assert len(idp.requests) <= 2 + (time.monotonic() - began)


def test_changed_secret_buys_a_new_token_and_a_removed_one_ends_it(node, idp, api):
    pod = node.start_pod("x")
    assert token_used(pod, api) == "token-1"
    node.write_secret("t/api.next", "rotated")
    (node.secrets_dir / "t/api.next").rename(node.secrets_dir / "t/api")
    wait_for(lambda: token_used(pod, api) == "token-2", "a new token")
    assert client_of(idp.requests[1]) == ("shop:eu", "rotated")
    (node.secrets_dir / "t/api").unlink()
    node.reload()
    assert b"its client secret cannot be read" in call(pod).body
    assert len(idp.requests) == 2


def test_reload_keeps_a_token_unless_its_terms_change(node, idp, api):
    pod = node.start_pod("x")
    assert token_used(pod, api) == "token-1"
    node.reload()
    assert token_used(pod, api) == "token-1"
    node.reload(policy(scope="read"))
    assert token_used(pod, api) == "token-2"
    assert form_of(idp.requests[1])["scope"] == "read"


def test_credential_may_become_oauth2_on_a_running_node(make_node, idp, api):
    plain = {**policy(), "credentials": [
        {"name": "api", "set": {"header": "Authorization", "prefix": "Bearer "}}]}
    node = make_node(**{**NODE, "policy": plain})
    pod = node.start_pod("x")
    assert token_used(pod, api) == SECRET
    node.reload(policy())
    assert token_used(pod, api) == "token-1"


@pytest.mark.parametrize("role", ["fetcher", "keeper", "dialer", "engine", "worker"])
def test_death_during_a_fetch_is_overcome(node, idp, api, role):
    gate = queue.SimpleQueue()
    idp.respond = lambda request: gate.get(timeout=PATIENCE) and idp.grant(request)
    pod = node.start_pod("x")
    wait_for(lambda: idp.requests, "the fetch")
    idp.respond = idp.grant
    node.kill_child(*node.children(role))
    gate.put(True)
    wait_for(lambda: node.metric("nova_child_restarts_total", role=role) == 1)
    node.wait_ready()
    assert wait_for(lambda: token_used(pod, api), "a token") in idp.expiries


def test_tokens_are_fetched_within_the_service_units_limits(make_node, api):
    node = make_node(start=False, **NODE)
    node.environment.update(ASAN_OPTIONS="detect_leaks=0")  # the unit forbids its ptrace(2)
    with unit_confinement() as confine:
        node.start(preexec_fn=confine)
    assert token_used(node.start_pod("x"), api) == "token-1"


def test_token_outlives_the_fetcher(node, idp, api):
    pod = node.start_pod("x")
    assert token_used(pod, api) == "token-1"
    node.kill_child(*node.children("fetcher"))
    assert token_used(pod, api) == "token-1"
    node.reload()
    assert (token_used(pod, api), len(idp.requests)) == ("token-1", 1)
