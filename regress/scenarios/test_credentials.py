"""A placeholder becomes a secret only where a rule says so, and the secret goes nowhere else."""

import base64
import json
import urllib.parse

import pytest

from harness import OUTSIDE, request_head, response, wait_for
from harness.http2 import Http2

SECRET = "sk_live/4eC39+Hq&Lyj=W"
NAMES = ("api.test", "other.test")

NODE = {
    "dns": {"hosts": dict.fromkeys(NAMES, OUTSIDE)},
    "secrets": {"t/key": SECRET, "u/key": "the other tenant's"},
    "policy": """
workloads:
  - { name: x, tenant: t, credentials: [key] }
  - { name: y, tenant: t }
credentials:
  - { name: key, tenant: t, env: API_KEY, headers: [X-Api-Key], query: [api_key] }
rules:
  - id: charge
    from: { workload: x }
    to: { external: api.test, port: 443 }
    http: { paths: ["/charges"] }
    credential: key
  - id: browse
    audit: true
    from: { workload: x }
    to: { external: api.test, port: 443 }
    http: { paths: ["/public"] }
  - id: legacy
    from: { workload: x }
    to: { external: api.test, port: 8080, tls: false }
    credential: key
  - { id: odd-port, from: { workload: x }, to: { external: api.test, port: 8081 }, credential: key }
  - { id: other, from: { workload: x }, to: { external: other.test, port: 443 } }
  - { id: y-to-api, from: { workload: y }, to: { external: api.test, port: 443 } }
""",
}


def holder(node):
    """A pod of x, with the value of its variable in `key`."""
    pod = node.start_pod("x", "sh", "-c", 'echo "$API_KEY"; exec sleep infinity')
    pod.key = wait_for(pod.stdout, "the placeholder").strip()
    pod.bearer = f"Authorization: Bearer {pod.key}"
    return pod


@pytest.fixture
def x(node):
    return holder(node)


@pytest.fixture
def api(network, public_ca):
    return network.http_server(port=443, tls=public_ca.server_context(*NAMES))


def test_server_gets_a_secret_that_the_app_never_held(node, api):
    result = node.run("x", "sh", "-c", 'env; curl -sv -H "Authorization: Bearer $API_KEY" -d a=1 '
                      "http://api.test/charges", check=True)
    request, = api.requests
    assert request.headers["authorization"] == f"Bearer {SECRET}"
    assert (request.headers["content-length"], request.body) == ("3", b"a=1")
    assert SECRET not in result.stdout + result.stderr


def test_basic_authentication_is_decoded_and_encoded_again(node, api):
    node.run("x", "sh", "-c", 'curl -s -u "user:$API_KEY" http://api.test/charges && '
             'curl -s -u "$API_KEY:" http://api.test/charges', check=True)
    assert [request.headers["authorization"] for request in api.requests] == [
        "Basic " + base64.b64encode(pair.encode()).decode()
        for pair in (f"user:{SECRET}", f"{SECRET}:")]


def test_only_the_places_that_the_credential_names_are_swapped(api, x):
    x.ask("POST", f"http://api.test/charges?note={x.key}&api_key={x.key}", f"x-api-key: {x.key}",
          f"User-Agent: {x.key}", f"Cookie: api_key={x.key}", body=f"api_key={x.key}".encode())
    request, = api.requests
    assert urllib.parse.parse_qs(request.target.partition("?")[2]) == \
        {"note": [x.key], "api_key": [SECRET]}
    assert request.headers["x-api-key"] == SECRET
    assert request.headers["user-agent"] == x.key
    assert request.headers["cookie"] == request.body.decode() == f"api_key={x.key}"


def test_only_the_rule_that_carries_the_credential_swaps_it(api, x):
    client = x.connect()
    for url in "api.test/charges", "api.test/public", "api.test/audited", "other.test/charges":
        assert client.ask("GET", f"http://{url}", x.bearer).status == 200
    assert [request.headers["authorization"].split()[1] for request in api.requests] == \
        [SECRET, x.key, x.key, x.key]


def test_placeholder_is_worthless_to_another_pod(node, api, x):
    for thief in node.start_pod("y"), holder(node):
        assert thief.ask("GET", "http://api.test/charges", x.bearer).status == 200
    assert SECRET not in repr(api.requests)


def test_secret_is_not_added_to_a_request_without_the_placeholder(api, x):
    x.ask("GET", "http://api.test/charges")
    x.ask("GET", "http://api.test/charges", "Authorization: Bearer my-own")
    assert [request.headers.get("authorization") for request in api.requests] == \
        [None, "Bearer my-own"]


def test_secret_is_swapped_in_a_tunnel_only_for_the_tunnels_host(api, x):
    for host, status in ("other.test", 403), ("api.test", 200):
        client = x.connect()
        assert client.tunnel("api.test:443").status == 200
        assert client.ask("GET", "/charges", f"Host: {host}", x.bearer).status == status
    request, = api.requests
    assert (request.headers["host"], request.headers["authorization"]) == \
        ("api.test", f"Bearer {SECRET}")


def test_secret_leaves_in_plaintext_only_where_the_rule_says_so(network, x):
    legacy, odd = network.http_server(port=8080), network.scripted_server(port=8081)
    assert x.ask("GET", "http://api.test:8080/", x.bearer).status == 200
    assert legacy.requests[0].headers["authorization"] == f"Bearer {SECRET}"

    client = x.connect().send(request_head("GET", "http://api.test:8081/", x.bearer))
    with odd.accept() as upstream:
        assert upstream.read(1) == b"\x16", "not a TLS handshake"
    assert client.read_response().status == 502


def test_secret_is_not_sent_to_a_server_that_fails_verification(network, public_ca, x):
    impostor = network.http_server(port=443, tls=public_ca.server_context("other.test"))
    assert x.ask("GET", "http://api.test/charges", x.bearer).status == 502
    assert impostor.requests == []


def test_trace_cannot_reflect_the_secret(api, x):
    x.ask("TRACE", "http://api.test/charges", x.bearer)
    assert SECRET not in repr(api.requests)


def test_reload_brings_a_new_secret_or_the_lack_of_one(node, api, x):
    node.write_secret("t/key", "rotated")
    node.reload()
    assert x.ask("GET", "http://api.test/charges", x.bearer).status == 200
    (node.secrets_dir / "t/key").unlink()
    node.reload()
    assert x.ask("GET", "http://api.test/charges", x.bearer).status == 502
    assert [request.headers["authorization"] for request in api.requests] == ["Bearer rotated"]


def test_secret_cannot_add_a_header(node, api, x):
    node.write_secret("t/key", "one\r\nX-Added: two")
    node.reload()
    assert x.ask("GET", "http://api.test/charges", x.bearer).status == 502
    assert api.requests == []


def test_secret_is_in_no_log_metric_or_error(make_node, api):
    node = make_node(**NODE, start=False).start("-v")
    x = holder(node)
    replies = [x.ask("GET", f"http://api.test{port}/charges?api_key={x.key}", x.bearer)
               for port in ("", ":8080", ":9")]
    assert [reply.status for reply in replies] == [200, 502, 403]
    node.wait_audit(3, path="/charges")
    for text in (node.log(), node.audit_log.read_text(), repr(node.metrics()), repr(replies),
                 repr(node.endpoints())):
        assert "4eC39" not in text
    assert x.key not in node.audit_log.read_text()


def test_placeholder_is_swapped_in_an_intercepted_call(node, api):
    api.respond = lambda request: response(request.headers["authorization"].encode())
    result = node.run("x", "sh", "-c", 'curl -s -H "Authorization: Bearer $API_KEY" '
                      'https://api.test/charges -: -u "me:$API_KEY" https://api.test/charges',
                      check=True)
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert [request.headers["authorization"] for request in api.requests] == \
        [f"Bearer {SECRET}", f"Basic {basic}"]
    assert result.stdout == f"Bearer {'*' * len(SECRET)}Basic bWU6{'*' * 29}{basic[-3:]}"


@pytest.mark.parametrize("setting, name, value", [
    ("{ header: X-Api-Key }", "x-api-key", SECRET),
    ('{ prefix: "token " }', "authorization", f"token {SECRET}"),
    ("{ user: git }", "authorization",
     "Basic " + base64.b64encode(f"git:{SECRET}".encode()).decode()),
], ids=["header", "prefix", "user"])
def test_header_that_is_set_replaces_the_apps(make_node, api, setting, name, value):
    policy = NODE["policy"].replace("headers: [X-Api-Key]", f"set: {setting}")
    node = make_node(**{**NODE, "policy": policy})
    x = node.start_pod("x")
    for fields in (), (f"{name}: one", f"{name.upper()}: two"), (f"Connection: {name}",):
        assert x.ask("GET", "http://api.test/charges", *fields).status == 200
    x.ask("GET", "http://api.test/public", f"{name}: mine")
    for faulty in "one\r\nX-Added: two", "":
        node.write_secret("t/key", faulty)
        node.reload()
        if faulty == "" or "user" not in setting:
            assert x.ask("GET", "http://api.test/charges").status == 502
    assert [request.headers.all(name) for request in api.requests] == [[value]] * 3 + [["mine"]]


def test_credentials_go_by_name_whatever_the_order_of_their_rules(make_node, api):
    names = "abcdefghij"
    declared = json.dumps({
        "workloads": [{"name": "x", "tenant": "t", "credentials": list(names)}],
        "credentials": [{"name": name, "set": {"header": "X-A" if name < "c" else f"X-{name}"}}
                        for name in names]})
    node = make_node(**{**NODE, "policy": declared,
                        "secrets": {f"t/{name}": f"secret-{name}" for name in names}})
    x = node.start_pod("x")
    for order in names, names[::-1], "ejbhcaigdf":
        node.reload(declared + "\n---\n" + json.dumps([
            {"id": f"rule-{i}", "from": {"workload": "x"}, "credential": name,
             "to": {"external": "api.test", "port": 443}} for i, name in enumerate(order)]))
        assert x.ask("GET", "http://api.test/").status == 200
        sent = [value for name in names for value in api.requests[-1].headers.all(f"x-{name}")]
        assert sent == [f"secret-{name}" for name in "bcdefgh"]


def test_changed_secret_takes_effect_with_no_reload(node, api, x):
    client = x.connect()
    node.write_secret("t/key", "rotated")

    def sent():
        client.ask("GET", "http://api.test/charges", x.bearer)
        return api.requests[-1].headers["authorization"]
    wait_for(lambda: sent() == "Bearer rotated", "the new secret")


def test_blanks_around_a_secret_stay_out_of_an_http2_field(node, network, public_ca, x):
    context = public_ca.server_context("api.test")
    context.set_alpn_protocols(["h2"])
    outside = network.scripted_server(port=443, tls=context)
    node.write_secret("t/key", f"{SECRET} \r")
    node.reload()
    client = x.connect().send(request_head("GET", "http://api.test/charges", x.bearer))
    server = Http2(outside.accept(), server=True)
    request = server.accept()
    server.respond(request)
    assert request.headers["authorization"] == f"Bearer {SECRET}"
    assert client.read_response().status == 200


def test_query_is_masked_in_a_url_that_is_encoded_again(api, x):
    api.respond = lambda request: response(
        b"", 302, ["Location: /login?next=" + urllib.parse.quote(request.target, safe="")])
    location = x.ask("GET", f"http://api.test/charges?api_key={x.key}").headers["location"]
    assert location.rstrip("*") == "/login?next=%2Fcharges%3Fapi_key%3D"
