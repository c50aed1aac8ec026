"""What bounds an HTTP/2 connection: windows, streams, resets, heads and time."""

import hpack
import pytest

from harness import process, response, wait_for
from harness.http2 import CANCEL, ENHANCE_YOUR_CALM, REFUSED_STREAM, Http2, frame
from routes import KINDS, SHORT_TIMEOUTS
from routes_http2 import GRPC

HEADERS, CONTINUATION = 1, 9
END_STREAM = 1
PIECE = bytes(range(256)) * 64
BOUND = 16 << 20  # two hops, each with a stream's largest window


def fill(sender, stream, elsewhere):
    """Sends until the window stays shut while `elsewhere` makes calls. Returns how much it sent."""
    count = quiet = 0
    while quiet < 3:
        before = count
        while sender.room(stream):
            piece = PIECE[:sender.room(stream)]
            sender.send(stream, piece)
            count += len(piece)
            assert count < BOUND
        elsewhere()
        quiet = quiet + 1 if count == before else 0
    return count


@pytest.mark.parametrize("kind", KINDS)
def test_a_stalled_stream_holds_its_sender_back_and_no_other(make_route, kind):
    route = make_route(kind)
    client, sent, server, request = route.open("POST", end=False)
    sent.stalled = request.stalled = True
    server.head(request, (":status", "200"))

    def elsewhere():
        other = client.request()
        server.respond(server.accept(), PIECE)
        assert client.finish(other).body == PIECE

    for sender, source, reader, sink in (server, request, client, sent), \
            (client, sent, server, request):
        count = fill(sender, source, elsewhere)
        assert len(sink.body) == 65535 < count
        sender.head(source, ("x-last", "1"), end=True)
        reader.unstall(sink)
        assert len(reader.finish(sink).body) == count


def test_stalled_streams_take_bounded_memory(make_route, network):
    route = make_route("outside", server_http2=False)
    route.server.stop()

    def converse(wire):
        while wire.read_request().method == "HEAD":
            wire.send(response(b""))
        wire.send(f"HTTP/1.1 200 OK\r\nContent-Length: {1 << 40}\r\n\r\n")
        while True:
            wire.send(PIECE)

    network.server(converse, port=443, tls=route.server.tls)
    worker, = route.node.children("worker")
    client = route.client()
    assert client.ask("HEAD").status == 200
    before = process.resident_bytes(worker)
    streams = [client.request() for _ in range(8)]
    for stream in streams:
        stream.stalled = True
    client.until(lambda: all(len(stream.body) == 65535 for stream in streams))
    for _ in range(200):
        assert client.ask("HEAD").status == 200
    assert process.resident_bytes(worker) - before < 32 << 20  # most of it for a sanitizer


def test_streams_past_the_limit_are_refused(make_route):
    route = make_route("outside", limits={"http2_streams": 2})
    client = route.client()
    sent = [client.request(flush=False) for _ in range(3)]
    client.flush()
    assert client.finish(sent[2]).reset == REFUSED_STREAM
    assert client.h2.remote_settings.max_concurrent_streams == 2
    server = route.accept()
    for request in server.accept(), server.accept():
        server.respond(request)
    assert [client.finish(each).status for each in sent[:2]] == [200, 200]


def test_a_caller_that_keeps_cancelling_is_dismissed(make_route):
    route = make_route("outside")
    client, kept, server, request = route.open()
    for _ in range(100):
        for _ in range(100):
            client.h2.reset_stream(client.request(flush=False).id, CANCEL)
        client.ping()
        if client.goaways:
            break
    (code, last), = client.goaways
    assert code == ENHANCE_YOUR_CALM and last > 2 * 1000
    server.respond(request)
    assert client.finish(kept).body == b"ok"
    client.read_to_end()


def test_heads_have_limits(make_route):
    route = make_route("outside")
    client, _, server, _ = route.open()
    large = [(f"x-{number}", "~" * 1000) for number in range(60)]
    sent = client.request("GET", "/", *large)
    request = server.accept()
    assert request.fields[4:] == large
    server.head(request, (":status", "200"), *large, end=True)
    assert client.finish(sent).fields[1:] == large

    assert client.ask("GET", "/", *large, *large[:10]).status == 431
    assert client.ask("GET", "/", *[("x", "y")] * 1025).status == 431
    assert client.ask("POST", "/", *GRPC, *large, *large[:10]).headers["grpc-status"] == "8"
    assert client.ask("GET", "/", *[("x", "y" * 3000)] * 1000).reset == ENHANCE_YOUR_CALM
    sent = client.request()
    server.head(server.accept(), (":status", "200"), *large, *large[:10], end=True)
    assert client.finish(sent).status == 502

    client = route.client()
    client.wire.send(frame(HEADERS, END_STREAM, 1, hpack.Encoder().encode([(":method", "GET")])) +
                     frame(CONTINUATION, 0, 1) * 17)
    client.read_to_end()
    assert [code for code, _ in client.goaways] == [ENHANCE_YOUR_CALM]


def test_every_wait_ends(make_route):
    route = make_route("outside", timeouts=SHORT_TIMEOUTS)
    client, unanswered, server, _ = route.open()
    call = client.request("POST", "/", *GRPC)
    server.accept()
    unread = client.request()
    unread.stalled = True
    server.respond(server.accept(), bytes(70_000))
    denied = client.request("DELETE", end=False)
    idle, unfinished = route.client(), route.client()
    unfinished.wire.send(frame(HEADERS, END_STREAM, 1, b"\x82"))

    assert client.finish(unanswered).status == 504
    assert client.finish(call).headers["grpc-status"] == "4"
    assert client.finish(unread).reset == CANCEL
    client.until(lambda: denied.reset == 0)
    idle.read_to_end()
    assert idle.goaways == [(0, 0)]
    # To read any sooner would acknowledge the settings, in the middle of a head.
    route.wait_audit(reason="the request's head did not arrive in time")
    unfinished.read_to_end()
    server.read_to_end()
    assert server.goaways == [(0, 0)]


def test_a_server_that_does_not_speak_http2_is_named_as_such(make_route):
    route = make_route("ingress")
    client = route.client()
    sent = client.request()
    route.server.accept().send(response(b"", 400))
    assert client.finish(sent).status == 502
    assert b"does not speak HTTP/2" in sent.body


def test_a_caller_that_agreed_to_http2_may_speak_nothing_else(make_route):
    route = make_route("ingress")
    wire = route.connect_by_alpn()
    wire.send(route.head())
    client = Http2(wire)
    client.read_to_end()
    assert [code for code, _ in client.goaways] == [1]
    assert route.server.untouched()


def test_a_server_gets_no_body_until_it_shows_that_it_speaks_http2(make_route):
    route = make_route("ingress", server_http2=False)
    client = route.client()
    sent = client.request("POST", "/", *GRPC, end=False)
    client.send(sent, b"\r\n\r\nDELETE /forbidden HTTP/1.1\r\nHost: a\r\n\r\n", end=True)
    server = route.server.accept()
    assert server.read_head().method == "PRI"
    route.wait_audit(open=True)
    server.send(response(b"", 400))
    assert client.finish(sent).headers["grpc-status"] == "14"
    assert b"DELETE" not in server.read_to_end()


LARGE = [("x", "~" * 3000)] * 20  # 60 kB, in a few bytes of HPACK once it has been sent


def test_interim_responses_are_bounded_in_size(make_route):
    client, sent, server, request = make_route("outside").open()
    for _ in range(20):
        server.head(request, (":status", "103"), *LARGE)
    server.respond(request)
    assert (client.finish(sent).body, len(sent.interims)) == (b"ok", 1)


def test_heads_do_not_pile_up_for_a_caller_that_reads_nothing(make_route, network):
    route = make_route("outside", server_http2=False, limits={"http2_streams": 8})
    route.server.stop()

    def respond(request):
        return response(b"", headers=["X: " + "~" * 60000] * (request.method == "GET"))

    server = network.http_server(port=443, tls=route.server.tls, respond=respond)
    deaf, other = route.client(), route.client()
    for _ in range(400):
        sent = deaf.request()
        for _ in range(2):
            assert other.ask("HEAD").status == 200
        deaf.reset(sent)
    assert sum(request.method == "GET" for request in server.requests) < 200
    deaf.ping()
    wait_for(lambda: deaf.ask("HEAD").reset is None, "streams to be taken again")
