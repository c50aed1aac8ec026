"""What http.get may fetch, and how a fetch fails. test_evaluation.py has what follows from it."""

import json

from cgroup_pods import WORKLOADS, deny, document
from harness import Authority, response, wait_for

FEED, OTHER = "203.0.113.80", "203.0.113.81"
HOST = "feed.example.com"
BODY_MAX, AT_ONCE = 4 << 20, 8
NODE = {"policy": WORKLOADS, "dns": {"hosts": {HOST: FEED}}, "runtime": {"fetch": [HOST, FEED]}}
LISTING = b'["192.0.2.1"]'


def fetching(*urls):
    return WORKLOADS + "".join(
        document(f"p{number}", deny("network", expression=f"http.get({json.dumps(url)}).body"
                                    ".map(x, string(x))")) for number, url in enumerate(urls))


def outcome(node, url, **changes):
    """The policy's condition, once a reload has fetched the URL."""
    node.reload(fetching(url), **changes)
    return node.condition("p0", "TargetsValid")


def listing(request):
    return response(LISTING)


def test_https_is_verified_against_the_upstream_roots(node, network, public_ca, tmp_path):
    server = network.http_server(FEED, 443, respond=listing, tls=public_ca.server_context(HOST))
    assert outcome(node, f"https://{HOST.upper()}/list?page=2").startswith("True")
    assert server.requests[0].line == "GET /list?page=2 HTTP/1.1"
    server.stop()
    for tls in Authority(tmp_path).server_context(HOST), public_ca.server_context("other.test"):
        with network.http_server(FEED, 443, respond=listing, tls=tls) as impostor:
            assert "certificate" in outcome(node, f"https://{HOST}/list")
            assert impostor.requests == []


def test_only_the_servers_in_the_config_are_called(node, network):
    others = [network.http_server(OTHER), network.http_server(FEED, 8080)]
    network.http_server(FEED, respond=lambda request: response(
        status=302, headers=[f"Location: http://{OTHER}/"]))
    for url, words in [(f"http://{OTHER}/", f"{OTHER}:80 is not in runtime.fetch"),
                       (f"http://{HOST}:8080/", f"{HOST}:8080 is not in runtime.fetch"),
                       (f"http://{FEED}:hush@{OTHER}/", "password"),
                       ("file:///nowhere", "http"),
                       (f"http://{FEED}/a\r\nX-Smuggled: 1", "space"),
                       (f"http://{FEED}/moved", "302")]:
        condition = outcome(node, url)
        assert condition.startswith("False EvaluationFailed") and words in condition
    assert [server.connections for server in others] == [[], []]
    assert "hush" not in node.log()


def test_a_listed_name_cannot_lead_to_a_link_local_address(node, network):
    server = network.http_server(network.add_address("169.254.7.7"), respond=listing)
    assert "link-local" in outcome(node, f"http://{HOST}/", dns={"hosts": {HOST: server.address}})
    assert server.connections == []


def test_a_reply_counts_only_if_it_is_whole_and_within_the_limits(node, network):
    replies = {
        "/full": response(LISTING.ljust(BODY_MAX)),
        "/over": response(LISTING.ljust(BODY_MAX + 1)),
        "/endless": b"HTTP/1.1 200 OK\r\n\r\n" + LISTING.ljust(2 * BODY_MAX),
        "/cut": response(LISTING + b"  ")[:-1],
    }

    def answer(wire):
        path = wire.read_head().line.split()[1]
        if path in replies:
            wire.send(replies[path])
        else:
            wire.read_some()

    network.server(answer, FEED)
    assert outcome(node, f"http://{FEED}/full").startswith("True")
    for path in "over", "endless", "cut":
        assert outcome(node, f"http://{FEED}/{path}").startswith("False EvaluationFailed")
    assert "time" in outcome(node, f"http://{FEED}/silent", timeouts={"request_head": "200ms"})


def test_downloads_take_turns_and_outlive_the_fetcher(node, network):
    server = network.scripted_server(FEED)
    node.write_policy(fetching(*(f"http://{FEED}/{number}" for number in range(AT_ONCE + 2))))
    node.spawn("reload")
    for _ in range(AT_ONCE):
        server.accept()
    assert node.condition("p0").startswith("Unknown") and server.untouched()

    node.kill_child(*node.children("fetcher"))
    asked = set()
    for _ in range(AT_ONCE + 2):
        wire = server.accept()
        asked.add(wire.read_head().line)
        wire.send(response(LISTING, headers=["Connection: close"]))
    assert len(asked) == AT_ONCE + 2
    wait_for(lambda: node.metric("nova_runtime_evaluations_total", result="ok") == len(asked))


def test_a_reload_cancels_the_download_that_it_no_longer_needs(node, network):
    server = network.scripted_server(FEED)
    node.write_policy(fetching(f"http://{FEED}/"))
    node.spawn("reload")
    wire = server.accept()
    wire.read_head()
    node.reload(WORKLOADS)
    assert wire.read_some() == b""
