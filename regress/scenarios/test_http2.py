"""HTTP/2 on either leg, and its translation to and from HTTP/1.1."""

import concurrent.futures
import json

import hpack
import pytest

from harness import OUTSIDE, Closed, client_context, response, wait_for
from harness.http2 import CANCEL, REFUSED_STREAM, Http2
from routes import KINDS
from routes_http2 import GRPC
from test_aws import NODE as AWS_NODE, holder
from test_jwt import ISSUER, jwks, token
from test_proxy_protocol import read_identity

PROTOCOL_ERROR, INTERNAL_ERROR, HTTP_1_1_REQUIRED = 1, 2, 13
every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
def test_streams_are_decided_alone_and_share_one_connection(make_route, kind):
    route = make_route(kind)
    client = route.client()
    allowed = [client.request("GET", f"/{number}?q", ("x-nova-peer", "forged"), flush=False)
               for number in range(20)]
    denied = client.finish(client.request("DELETE", "/0"))
    assert (denied.status, json.loads(denied.body)["verdict"]) == (403, "deny")
    server = route.accept()
    for request in reversed([server.accept() for _ in allowed]):
        assert request.ended and request.headers[":authority"] == route.host
        assert request.headers.get("x-nova-peer") == \
            ("spiffe://nova.internal/t/t/w/x" if kind == "workload" else None)
        server.respond(request, request.headers[":path"].encode())
    assert [client.finish(each).body for each in allowed] == \
        [f"/{number}?q".encode() for number in range(20)]
    assert route.server.untouched()
    assert route.wait_audit(method="DELETE")["verdict"] == "deny"
    assert route.wait_audit(path="/19", open=None)["status"] == 200


@every_kind
def test_http2_caller_reaches_an_http1_server(make_route, kind):
    route = make_route(kind, server_http2=False)
    client = route.client()

    sent = client.request("POST", "/a?b", ("cookie", "a=1"), ("x", "y"), ("cookie", "b=2"),
                          ("content-length", "3"), end=False)
    client.send(sent, b"abc", end=True)
    server = route.server.accept()
    request = server.read_request()
    assert (request.line, request.body) == ("POST /a?b HTTP/1.1", b"abc")
    assert request.headers.all("cookie") == ["a=1; b=2"]
    assert (request.headers["host"], request.headers["content-length"]) == (route.host, "3")
    server.send("HTTP/1.1 200 OK\r\nConnection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\n"
                "Set-Cookie: a\r\nSet-Cookie: b\r\nTransfer-Encoding: chunked\r\n\r\n"
                "2\r\nok\r\n0\r\nX-Sum: 7\r\n\r\n")
    assert client.finish(sent).fields == [(":status", "200"), ("set-cookie", "a"),
                                          ("set-cookie", "b")]
    assert (sent.body, sent.trailers) == (b"ok", {"x-sum": "7"})

    sent = client.request("PUT", "/", ("expect", "100-continue"), end=False)
    request = server.read_head()
    server.send("HTTP/1.1 100 Continue\r\n\r\n")
    client.until(lambda: sent.interims == [{":status": "100"}])
    client.send(sent, b"body")
    client.head(sent, ("x-sum", "8"), ("x-nova-peer", "forged"), end=True)
    assert server.read_body(request).body == b"body"
    assert request.trailers.fields == [("x-sum", "8")]
    server.send("HTTP/1.1 204 No Content\r\n\r\n")
    assert client.finish(sent).status == 204

    sent = client.request("HEAD")
    assert "content-length" not in server.read_request().headers
    server.send("HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\n")
    assert (client.finish(sent).headers["content-length"], sent.body) == ("12", b"")

    sent = client.request("POST")
    assert server.read_request().headers["content-length"] == "0"
    server.send("HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\nshort").close()
    assert (client.finish(sent).body, sent.reset, sent.ended) == (b"short", INTERNAL_ERROR, False)


@every_kind
def test_http1_caller_reaches_an_http2_server(make_route, kind):
    route = make_route(kind)
    client = route.connect()

    client.send(route.head("POST", "/a?b", "Connection: X-Hop", "X-Hop: 1", "X-Case: Kept",
                           "Content-Length: 3") + b"abc")
    server = route.accept()
    request = server.finish(server.accept())
    assert (request.headers[":path"], request.body) == ("/a?b", b"abc")
    assert request.headers[":scheme"] == ("https" if kind == "outside" else "http")
    assert (request.headers["x-case"], request.headers["content-length"]) == ("Kept", "3")
    assert not {"host", "connection", "x-hop"} & set(request.headers)
    server.head(request, (":status", "103"), ("link", "</a>"))
    server.head(request, (":status", "200"), ("x-padded", " value "))
    server.send(request, b"ok")
    server.head(request, ("x-sum", "7"), end=True)
    assert client.read_response().status == 103
    reply = client.read_response()
    assert (reply.line, reply.body, reply.trailers["x-sum"]) == ("HTTP/1.1 200 OK", b"ok", "7")
    assert reply.headers["x-padded"] == "value"

    client.send(route.head("PUT", "/", "Transfer-Encoding: chunked") +
                b"1\r\na\r\n0\r\nX-Sum: 8\r\n\r\n")
    request = server.finish(server.accept())
    assert (request.body, request.trailers) == (b"a", {"x-sum": "8"})
    server.head(request, (":status", "404"), end=True)
    assert client.read_response().headers["content-length"] == "0"

    client.send(route.head("PUT", "/", "Expect: 100-continue", "Content-Length: 1"))
    request = server.accept()
    assert (request.headers["expect"], client.read_response().status) == ("100-continue", 100)
    server.head(request, (":status", "100"))  # late, so the supervisor has said it already
    client.send(b"a")
    server.respond(server.finish(request))
    assert client.read_response().status == 200

    client.send(route.head("HEAD"))
    server.head(server.accept(), (":status", "200"), ("content-length", "12"), end=True)
    assert client.read_response("HEAD").headers["content-length"] == "12"

    client.send(route.head())
    server.head(server.accept(), (":status", "200"), ("x-split", "a\r\nb: c"), end=True)
    assert client.read_response().status == 502

    client.send(route.head())
    request = server.accept()
    server.head(request, (":status", "200"))
    server.send(request, b"part")
    server.reset(request, INTERNAL_ERROR)
    client.read_head()
    assert client.read_chunk() == b"part"
    with pytest.raises(Closed):
        client.read_chunk()


def test_what_http1_would_read_differently_never_reaches_the_server(make_route):
    route = make_route("outside", server_http2=False)
    client = route.client()
    good = {":method": "POST", ":scheme": "http", ":authority": route.host, ":path": "/"}
    changes = [
        {":path": "/ HTTP/1.1\r\nHost: b\r\n\r\nDELETE /"}, {":path": "/a b"}, {":path": "/#a"},
        {":path": "http://b.test/"}, {":path": "*"}, {":method": "GET /x"}, {":scheme": "ftp"},
        {":authority": "user@api.test"}, {"host": "b.test"}, {"x": "a\r\nb: c"}, {"x": "a\0"},
        {"x: y\r\nz": "a"}, {"Upper": "a"}, {"transfer-encoding": "chunked"}, {"te": "gzip"},
        {"connection": "close"}, {"upgrade": "websocket"}, {"content-length": "1"},
        {"content-length": "+0"}, {":protocol": "websocket"},
    ]
    for change in changes:
        sent = client.finish(client.open(list({**good, **change}.items())))
        assert sent.reset == PROTOCOL_ERROR or sent.status == 400, change
    route.wait_audit(len(changes), verdict="deny", status=400)
    sent = client.finish(client.open([(":method", "CONNECT"), (":authority", "api.test:443")],
                                     end=False))
    assert sent.status == 501
    assert route.server.connections == []

    sent = client.request("POST", "/", ("content-length", "3"), end=False)
    client.send(sent, b"a")
    server = route.server.accept()
    server.read_head()
    assert server.read(1) == b"a"
    client.send(sent, b"bcDELETE / HTTP/1.1\r\nHost: api.test\r\n\r\n", end=True)
    assert client.finish(sent).reset == PROTOCOL_ERROR
    assert server.read_to_end() == b""


@pytest.mark.parametrize("way", ["connect", "socks"])
def test_streams_in_a_tunnel_are_read_and_held_to_its_host(make_route, way):
    route = make_route("outside")
    wire = route.dial()
    assert wire.tunnel("api.test:443").status == 200 if way == "connect" \
        else wire.socks("api.test", 443) == 0
    client = Http2(wire, authority="b.test")
    assert client.ask().status == 403
    client.authority = "api.test"
    assert client.ask("DELETE").status == 403
    sent = client.request("GET", "/last")
    server = route.accept()
    request = server.accept()
    assert request.headers[":path"] == "/last"
    server.respond(request)
    assert client.finish(sent).body == b"ok"


def test_an_upgrade_is_never_offered_http2(make_route):
    route = make_route("outside")
    _, _, server, request = route.open()
    server.respond(request)
    _, upstream, head = route.begin("GET", "/", "Connection: Upgrade", "Upgrade: websocket")
    assert upstream.tls.selected_alpn_protocol() != "h2"
    assert head.headers["upgrade"] == "websocket"


def test_callers_never_share_a_connection_to_the_app(make_route):
    route = make_route("workload")
    policy = route.policy(route.rule(), {**route.rule("other"), "from": {"workload": "y"}})
    policy["workloads"].append({"name": "y", "tenant": "t"})
    route.node.reload(policy)
    _, _, _, first = route.open()
    route.caller = route.node.start_pod("y")
    _, _, _, second = route.open()
    assert [each.headers["x-nova-peer"][-4:] for each in (first, second)] == ["/w/x", "/w/y"]


def test_refused_requests_are_sent_again_and_others_are_not(make_route):
    route = make_route("outside")
    client, first, server, held = route.open()

    def post():
        sent = client.request("POST", end=False)
        client.send(sent, b"once", end=True)
        return sent

    sent = post()
    server.reset(server.finish(server.accept()), REFUSED_STREAM)
    request = server.finish(server.accept())
    server.respond(request, request.body)
    assert client.finish(sent).body == b"once"

    sent = post()
    for _ in range(9):
        server.reset(server.finish(server.accept()), REFUSED_STREAM)
    assert client.finish(sent).status == 503

    sent = client.request("POST", end=False)
    request = server.accept()
    client.send(sent, bytes(60_000))
    server.until(lambda: len(request.body) == 60_000)
    client.send(sent, bytes(10_000), end=True)
    server.reset(server.finish(request), REFUSED_STREAM)
    assert client.finish(sent).reset == REFUSED_STREAM

    sent = post()
    server.reset(server.finish(server.accept()), HTTP_1_1_REQUIRED)
    older = route.server.accept()
    older.send(response(older.read_request().body))
    assert client.finish(sent).body == b"once"

    sent = post()
    server.finish(server.accept())
    server.go_away(held.id)
    second = route.accept()
    request = second.finish(second.accept())
    second.respond(request, request.body)
    assert client.finish(sent).body == b"once"
    server.respond(held, b"finished")
    assert client.finish(first).body == b"finished"
    server.read_to_end()

    sent, repeatable = post(), client.request("GET", "/again")
    second.accept(), second.accept()
    second.wire.abort()
    assert client.finish(sent).status == 502
    third = route.accept()
    request = third.accept()
    third.respond(request, request.headers[":path"].encode())
    assert client.finish(repeatable).body == b"/again"


def test_a_full_connection_is_joined_by_another(make_route):
    route = make_route("outside")
    client = route.client()
    sent = [client.request(flush=False) for _ in range(6)]
    client.flush()
    servers = [route.accept(max_concurrent_streams=2) for _ in range(3)]
    for server in servers:
        for request in server.accept(), server.accept():
            server.respond(request)
    assert [client.finish(each).status for each in sent] == [200] * 6
    assert route.server.untouched()


@every_kind
def test_resets_and_early_answers_cross_the_node(make_route, kind):
    route = make_route(kind)
    client, sent, server, request = route.open("POST", end=False)
    client.reset(sent)
    assert server.finish(request).reset == CANCEL
    assert route.wait_audit(open=None)["error"] == "the caller cancelled it"

    sent = client.request("POST", end=False)
    request = server.accept()
    server.respond(request, b"enough", 413)
    server.reset(request, 0)
    client.send(sent, bytes(200_000), end=True)
    client.finish(sent)
    assert (sent.status, sent.body, sent.ended, sent.reset) == (413, b"enough", True, None)

    # A POST takes a new connection if the idle one has frames unread, such as our credit for the
    # data that came before the first answer.
    server.ping()
    server.ping()
    sent = client.request("POST", "/", *GRPC)
    server.reset(server.accept(), CANCEL)
    assert client.finish(sent).reset == CANCEL

    client.request()
    request = server.accept()
    client.wire.close()
    server.until(lambda: request.reset == CANCEL)


@every_kind
def test_a_caller_that_half_closes_gets_its_answer(make_route, kind):
    route = make_route(kind)
    client, sent, server, request = route.open()
    client.ping()
    client.wire.finish()
    client.flush = lambda: None
    client.step()  # the PING with which the supervisor asks if it is still there
    server.respond(request, b"late")
    assert client.finish(sent).body == b"late"
    client.read_to_end()


def test_the_end_arrives_though_the_window_is_used_up(make_route):
    route = make_route("workload")
    client = route.client()
    server = None
    for size in 65534, 65535:
        for trailers in {"grpc-status": "0"}, None:
            sent = client.request("POST", "/", *GRPC)
            sent.stalled = True
            server = server or route.accept()
            request = server.accept()
            server.head(request, (":status", "200"))
            server.send(request, bytes(size))
            client.until(lambda: len(sent.body) == size)
            if trailers:
                server.head(request, *trailers.items(), end=True)
            else:
                server.send(request, b"", end=True)
            assert (client.finish(sent).ended, sent.trailers or None) == (True, trailers)

    sent = client.request("POST", end=False)
    request = server.accept()
    request.stalled = True
    client.send(sent, bytes(65535))
    server.until(lambda: len(request.body) == 65535)
    client.send(sent, b"", end=True)
    client.request()
    server.accept()
    server.unstall(request)
    assert (server.finish(request).ended, request.trailers) == (True, None)


def test_a_reload_ends_only_the_streams_that_it_forbids(make_route):
    for kind in "outside", "ingress":
        route = make_route(kind)
        client, kept, server, kept_request = route.open()
        plain, call, waiting = (client.request("POST", "/", *fields) for fields in ((), GRPC, ()))
        requests = [server.accept() for _ in range(3)]
        for request in requests[:2]:
            server.head(request, (":status", "200"))
        client.until(lambda: plain.fields and call.fields)
        route.enforce(route.rule(http={"methods": ["GET"]}))
        assert client.finish(plain).reset == CANCEL
        assert client.finish(call).trailers["grpc-status"] == "7"
        assert client.finish(waiting).status == 403
        server.until(lambda: all(request.reset == CANCEL for request in requests))
        server.respond(kept_request)
        assert client.finish(kept).body == b"ok"
        if kind == "ingress":
            last = client.request()
            server.accept()
            route.enforce()
            client.read_to_end()
            assert (last.status, client.goaways) == (403, [(0, last.id)])
        route.server.stop()


def test_a_drain_says_goaway_and_lets_streams_finish(make_route):
    route = make_route("ingress")
    client, sent, server, request = route.open()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        drain = threads.submit(route.node.novactl, "endpoint", "drain", route.callee.name)
        client.until(lambda: len(client.goaways) == 2)
        assert client.goaways == [(0, 2 ** 31 - 1), (0, sent.id)] and not drain.done()
        server.respond(request, b"finished")
        client.read_to_end()
    assert drain.result().returncode == 0
    assert (sent.body, sent.ended, client.wire.clean) == (b"finished", True, True)


@pytest.mark.node(
    policy={"workloads": [{"name": "x", "tenant": "t", "credentials": ["key"]}],
            "credentials": [{"name": "key", "env": "KEY", "headers": ["X-Key"]}],
            "rules": [{"id": "api", "from": {"workload": "x"}, "credential": "key",
                       "to": {"external": "api.test", "port": 443},
                       "http": {"methods": ["GET"]}}]},
    secrets={"t/key": "sk-the-real-secret"}, dns={"hosts": {"api.test": OUTSIDE}})
def test_an_intercepted_client_may_offer_only_h2(node, network, public_ca):
    context = public_ca.server_context("api.test")
    context.set_alpn_protocols(["h2"])
    outside = network.scripted_server(port=443, tls=context)
    pod = node.start_pod("x", "sh", "-c", 'echo "$KEY"; exec sleep infinity')
    placeholder = wait_for(pod.stdout).strip()
    context = client_context(pod.authority())
    context.set_alpn_protocols(["h2"])
    wire = pod.connect()
    assert wire.tunnel("api.test:443").status == 200
    assert wire.start_tls(context, "api.test").tls.selected_alpn_protocol() == "h2"

    client = Http2(wire, authority="api.test")
    assert client.ask("POST", "/", ("x-key", placeholder)).status == 403
    sent = client.request("GET", "/", ("x-key", placeholder))
    server = Http2(outside.accept(), server=True)
    request = server.accept()
    assert (request.headers[":method"], request.headers["x-key"]) == ("GET", "sk-the-real-secret")
    assert isinstance(next(field for field in request.fields if field[0] == "x-key"),
                      hpack.NeverIndexedHeaderTuple)
    server.head(request, (":status", "200"), ("x-echo", "sk-the-real-secret"))
    server.send(request, b"<sk-the-r")
    server.send(request, b"eal-secret>")
    server.head(request, ("x-echo", "sk-the-real-secret"), end=True)
    client.finish(sent)
    for text in sent.headers["x-echo"], sent.body.decode()[1:-1], sent.trailers["x-echo"]:
        assert len(text) == len("sk-the-real-secret") and "real" not in text
    client.authority = "b.test"
    assert client.ask("GET", "/", ("x-key", placeholder)).status == 403


def test_each_bearer_on_a_connection_gets_its_own_to_the_app(make_route):
    route = make_route("ingress", files={"keys.json": jwks()})
    issuer = {"jwt": {"issuer": ISSUER, "audience": "orders", "jwks": "keys.json"}}
    policy = route.policy({**route.rule(), "from": issuer})
    policy["workloads"][1]["ports"][0]["proxy_protocol"] = True
    route.node.reload(policy)
    client = route.client()
    assert client.ask().status == 403
    for subject in "alice", "bob":
        bearer = ("authorization", f"Bearer {token(sub=subject)}")
        sent = [client.request("GET", "/", bearer) for _ in range(2)]
        wire = route.server.accept()
        identity = read_identity(wire)
        server = Http2(wire, server=True)
        for request in server.accept(), server.accept():
            assert request.headers["x-nova-peer"] == identity == f"jwt:{ISSUER}#{subject}"
            server.respond(request)
        assert [client.finish(each).status for each in sent] == [200, 200]


def test_a_body_that_is_held_for_signing_survives_a_refusal(make_node, network, public_ca):
    context = public_ca.server_context("aws.test")
    context.set_alpn_protocols(["h2"])
    outside = network.scripted_server(port=443, tls=context)
    pod = holder(make_node(**AWS_NODE))
    client = Http2(pod.connect(), authority="aws.test")
    body = bytes(range(256)) * 1000
    signed = pod.signed("eu-west-1/dynamodb").removeprefix("Authorization: ")
    sent = client.request("POST", "/", ("authorization", signed), end=False)
    client.send(sent, body, end=True)
    server = Http2(outside.accept(), server=True)
    server.reset(server.accept(), REFUSED_STREAM)
    request = server.finish(server.accept())
    assert request.body == body and pod.key not in request.headers["authorization"]
    server.respond(request)
    assert client.finish(sent).body == b"ok"


@every_kind
def test_an_answer_outlives_its_server(make_route, kind):
    route = make_route(kind)
    client, sent, server, request = route.open()
    call = client.request("POST", "/", *GRPC)
    broken = server.accept()
    sent.stalled = True
    server.head(broken, (":status", "200"))
    server.send(broken, b"part")
    server.respond(request, bytes(120_000))
    server.ping()
    server.wire.close()
    assert (client.finish(call).body, call.trailers["grpc-status"]) == (b"part", "14")
    client.unstall(sent)
    assert (len(client.finish(sent).body), sent.ended) == (120_000, True)
