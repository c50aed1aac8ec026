"""Calls to hosts outside: names, the address guard, and the TLS that the node adds."""

import itertools

import pytest

from harness import OUTSIDE, OUTSIDE_V6, Authority, request_head

PRIVATE = "10.1.2.3"
LINK_LOCAL = "169.254.7.7"


def allow(*destinations, **keys):
    return {"workloads": [{"name": "x", "tenant": "t"}],
            "rules": [{"id": f"rule-{number}", "from": {"workload": "x"}, "to": to, **keys}
                      for number, to in enumerate(destinations)]}


def host(name="api.test", port=80, **keys):
    return {"external": name, "port": port, **keys}


@pytest.fixture
def dns(network):
    return network.dns_server({"api.test": [OUTSIDE]})


@pytest.fixture
def node(make_node, dns):
    return make_node(allow(host()), dns={"servers": [dns.address]})


def test_name_is_resolved_only_after_a_rule_allows_it(network, dns, x):
    network.http_server()
    assert x.ask("GET", "http://stolen-data.other.test/").status == 403
    assert x.connect().socks("stolen-data.other.test", 80) == 2
    assert x.ask("GET", "http://api.test/").status == 200
    assert set(dns.queries) == {"api.test"}


def test_wildcard_covers_subdomains_and_not_the_apex(node, network, dns, x):
    network.http_server()
    expected = {"a.api.test": 200, "a.b.api.test": 200, "A.API.test.": 200, "api.test": 403,
                "notapi.test": 403, "a.api.test.other.test": 403}
    dns.records = dict.fromkeys(expected, [OUTSIDE])
    node.reload(allow(host("*.api.test")))
    assert {name: x.ask("GET", f"http://{name}/").status for name in expected} == expected


def test_host_that_cannot_be_reached_gets_502(node, x):
    node.reload(allow(host(), host("gone.test")))
    for name in "api.test", "gone.test":
        reply = x.ask("GET", f"http://{name}/")
        assert reply.status == 502 and reply.json()["error"]


def test_next_address_is_tried_when_one_refuses(network, dns, x):
    dns.records["api.test"] = [OUTSIDE_V6, "198.51.100.11", OUTSIDE]
    network.http_server()
    assert x.ask("GET", "http://api.test/").status == 200


def test_server_is_told_the_host_that_was_decided(network, x):
    server = network.http_server()
    reply = x.ask("GET", "http://api.test/", "Host: other.test")
    assert [request.headers["host"] for request in server.requests] == \
        (["api.test"] if reply.status == 200 else [])


def test_ipv6_destinations_work_by_name_and_by_address(node, network, dns, public_ca, x):
    server = network.http_server(OUTSIDE_V6, 443,
                                 tls=public_ca.server_context("api.test", OUTSIDE_V6))
    dns.records["api.test"] = [OUTSIDE_V6]
    node.reload(allow(host(port=443), {"cidr": "2001:db8::/64", "port": 443}))
    for authority in "api.test", f"[{OUTSIDE_V6}]:443":
        assert x.ask("GET", f"http://{authority}/").status == 200
    assert server.requests[1].headers["host"] in (f"[{OUTSIDE_V6}]", f"[{OUTSIDE_V6}]:443")
    assert server.tls.server_names == ["api.test", None]
    node.wait_audit(dest=f"[{OUTSIDE_V6}]:443")


def test_guard_refuses_names_that_resolve_inward(node, network, dns, x):
    inward = [PRIVATE, "172.16.0.9", "192.168.0.9", "100.64.0.9", "fd00::9", LINK_LOCAL]
    servers = [network.http_server(address, 80) for address in
               [*map(network.add_address, inward), "127.0.0.1", "::1"]]
    disguised = [f"::ffff:{PRIVATE}", f"64:ff9b::{PRIVATE}", "2002:a01:203::1"]
    for address in *inward, *disguised, "127.0.0.1", "::1", "0.0.0.0", "::", "224.0.0.9", x.ip:
        dns.records["api.test"] = [address]
        assert x.ask("GET", "http://api.test/").status == 403, address
        assert x.connect().tunnel("api.test:80").status == 403, address
    assert x.connect().socks("api.test", 80) == 2
    assert not any(server.connections for server in servers)
    assert node.wait_audit(method="GET")["verdict"] == "deny"


def test_allow_ips_admits_just_that_range(node, network, dns):
    for address in PRIVATE, "10.1.3.3":
        network.http_server(network.add_address(address))
    dns.records.update({"in.api.test": [PRIVATE], "out.api.test": ["10.1.3.3"]})
    node.reload(allow(host("*.api.test", allow_ips=["10.1.2.0/24"])))
    # By the sandbox's own variables, so a private host must not be exempt from the proxy.
    assert node.curl("x", "http://in.api.test/").status == 200
    assert node.curl("x", "http://out.api.test/").status == 403


def test_cidr_rule_admits_a_private_address_through_the_proxy(node, network):
    network.http_server(network.add_address(PRIVATE))
    node.reload(allow({"cidr": "10.1.2.0/24", "port": 80}))
    assert node.curl("x", f"http://{PRIVATE}/").status == 200


def test_nothing_admits_a_link_local_address(node, network, dns, x):
    server = network.http_server(network.add_address(LINK_LOCAL))
    dns.records["api.test"] = [LINK_LOCAL]
    node.reload(allow(host(allow_ips=["0.0.0.0/0"]), {"cidr": "0.0.0.0/0", "port": 80}, audit=True))
    for name in "api.test", LINK_LOCAL, f"[::ffff:{LINK_LOCAL}]":
        assert x.ask("GET", f"http://{name}/").status == 403, name
    assert server.connections == []


def test_audit_mode_does_not_lift_the_guard(node, network, dns, x):
    server = network.http_server(network.add_address(PRIVATE))
    dns.records["api.test"] = [PRIVATE]
    node.reload(allow(host(), audit=True, http={"methods": ["GET"]}))
    assert x.ask("POST", "http://api.test/").status == 403
    assert server.connections == []


def test_ipv4_address_is_judged_as_itself_in_any_disguise(node, network, x):
    server = network.http_server(network.add_address(PRIVATE))
    node.reload(allow({"cidr": "::/0", "port": 80}))
    for name in f"[::ffff:{PRIVATE}]", "[::ffff:a01:203]", f"[64:ff9b::{PRIVATE}]":
        assert x.connect().tunnel(f"{name}:80").status == 403, name
    for name in "167838211", "0xa.1.2.3", "012.1.2.3", "10.1.515":
        assert x.ask("GET", f"http://{name}/").status == 400, name
    assert server.connections == []


def test_checked_address_is_the_one_dialled(network, dns, x):
    public, private = network.http_server(), network.http_server(network.add_address(PRIVATE))
    answers = itertools.chain([OUTSIDE], itertools.repeat(PRIVATE))
    dns.records["api.test"] = lambda version: [next(answers)] if version == 4 else []
    assert x.ask("GET", "http://api.test/").status == 200
    assert x.connect().tunnel("api.test:80").status == 403
    assert (len(public.requests), private.connections) == (1, [])


def test_forbidden_address_among_allowed_ones_is_never_dialled(network, dns, x):
    private = network.http_server(network.add_address(PRIVATE))
    dns.records["api.test"] = [PRIVATE, OUTSIDE]
    assert x.ask("GET", "http://api.test/").status in (403, 502)
    assert private.connections == []


def test_default_port_stands_for_443_until_a_rule_names_80(node, network, public_ca, x):
    plain = network.http_server()
    secure = network.http_server(port=443, tls=public_ca.server_context("api.test"))
    node.reload(allow(host(port=443)))
    for url in "http://api.test/", "http://api.test:443/", "https://api.test/":
        assert x.ask("GET", url).status == 200
    assert (len(plain.requests), len(secure.requests)) == (0, 3)
    assert secure.tls.server_names[0] == "api.test"
    node.reload(allow(host(port=443), host(port=80)))
    assert x.ask("GET", "http://api.test/").status == 200
    assert (len(plain.requests), len(secure.requests)) == (1, 3)


def test_https_url_never_leaves_in_plaintext(node, network, x):
    server = network.scripted_server(port=8080)
    node.reload(allow(host(port=8080)))
    x.connect().send(request_head("GET", "https://api.test:8080/"))
    assert server.accept().read(1) == b"\x16", "not a TLS handshake"


def test_upstream_certificate_is_verified(node, network, public_ca, tmp_path, x):
    identities = {
        "another name": (public_ca.issue("other.test"), 502),
        "the name only as its subject": (public_ca.issue("other.test", cn="api.test"), 502),
        "its address": (public_ca.issue(OUTSIDE), 502),
        "expired": (public_ca.issue("api.test", expired=True), 502),
        "an unknown authority": (Authority(tmp_path, "Public CA").issue("api.test"), 502),
        "an intermediate": (Authority(tmp_path, "Issuing CA", public_ca).issue("api.test"), 200),
    }
    ports = range(8443, 8443 + len(identities))
    node.reload(allow(*(host(port=port, tls=True) for port in ports)))
    for port, (case, (identity, status)) in zip(ports, identities.items()):
        server = network.http_server(port=port, tls=identity.server_context())
        assert x.ask("GET", f"http://api.test:{port}/").status == status, case
        assert bool(server.requests) == (status == 200), case


def test_connection_verified_for_one_name_is_not_used_for_another(node, network, dns, public_ca, x):
    server = network.http_server(port=443, tls=public_ca.server_context("api.test"))
    dns.records["other.test"] = [OUTSIDE]
    node.reload(allow(host(port=443), host("other.test", 443)))
    client = x.connect()
    assert client.ask("GET", "http://api.test/").status == 200
    assert client.ask("GET", "http://other.test/").status == 502
    assert len(server.requests) == 1


def test_pods_never_share_a_connection(node, network, x):
    server = network.http_server()
    for pod in x, node.start_pod("x"), x:
        assert pod.ask("GET", "http://api.test/").status == 200
    first, second, third = (request.wire for request in server.requests)
    assert first is third is not second


def test_host_outside_learns_nothing_of_the_caller(network, x):
    server = network.http_server()
    x.connect_egress().send(request_head("GET", "http://api.test/")).read_response()
    assert server.requests[0].headers.fields == [("Host", "api.test")]
    assert server.requests[0].wire.source != x.ip


def test_proxy_variables_suit_every_client(node):
    variables = dict(line.split("=", 1) for line in node.run("x", "env").stdout.splitlines())
    for spell in str.lower, str.upper:
        assert variables[spell("http_proxy")] == variables[spell("https_proxy")] == \
            "http://127.0.0.1:3128"
        assert set(variables[spell("no_proxy")].split(",")) <= {"localhost", "127.0.0.1", "::1"}
    assert variables.get("ALL_PROXY", "http://").startswith("http://")
