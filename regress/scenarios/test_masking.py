"""A secret that a server echoes never reaches the workload, and nothing else is touched."""

import asyncio
import base64
import gzip
import json
import random
import socket
import subprocess
import urllib.parse

import pytest
import websockets

from harness import OUTSIDE, Closed, request_head, response

PYTHON = "/usr/bin/python3"
SECRET = "sk_live/4eC39+Hq&Lyj=W?>~"
STARS = "*" * len(SECRET)
CHUNKED = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

NODE = {
    "dns": {"hosts": {"api.test": OUTSIDE}},
    "secrets": {"t/key": SECRET, "t/bare": SECRET},
    "policy": """
workloads:
  - { name: x, tenant: t }
credentials:
  - { name: key, set: { header: Authorization, prefix: "Bearer " } }
  - { name: bare, set: { header: X-Api-Key }, mask: false }
rules:
  - id: masked
    from: { workload: x }
    to: { external: api.test, port: 443 }
    http: { paths: ["/", "/t.Echo/*"] }
    credential: key
  - id: unmasked
    from: { workload: x }
    to: { external: api.test, port: 443 }
    http: { paths: ["/bare"] }
    credential: bare
""",
}


@pytest.fixture
def api(network, public_ca):
    return network.http_server(port=443, tls=public_ca.server_context("api.test"))


@pytest.fixture
def call(network, public_ca, x):
    """Sends a request, and returns the caller's wire and the request as the server has it."""
    server = network.scripted_server(port=443, tls=public_ca.server_context("api.test"))

    def start(*fields):
        client = x.connect().send(request_head("GET", "http://api.test/", *fields))
        return client, server.accept().read_request()
    return start


def chunk(text):
    return f"{len(text):x}\r\n{text}\r\n"


def read_chunks(client, length):
    text = ""
    while len(text) < length:
        text += client.read_chunk().decode()
    return text


def frame(first, payload):
    length = len(payload)
    size = bytes([length]) if length < 126 else b"\x7e" + length.to_bytes(2, "big")
    return bytes([first]) + size + payload.encode()


def test_echo_is_masked_in_every_part_of_a_response(call):
    client, request = call("TE: trailers")
    assert request.headers["authorization"] == f"Bearer {SECRET}"
    request.wire.send(f"HTTP/1.1 103 Early Hints\r\nLink: <{SECRET}>\r\n\r\n"
                      f"HTTP/1.1 401 Not {SECRET}\r\nX-Got: Bearer {SECRET}\r\n"
                      f"Transfer-Encoding: chunked\r\n\r\n{chunk(f'bad key {SECRET}')}"
                      f"0\r\nX-Late: {SECRET}!\r\n\r\n")
    assert client.read_response().headers["link"] == f"<{STARS}>"
    reply = client.read_response()
    assert (reply.line, reply.headers["x-got"], reply.body.decode(), reply.trailers["x-late"]) == \
        (f"HTTP/1.1 401 Not {STARS}", f"Bearer {STARS}", f"bad key {STARS}", f"{STARS}!")


def test_encoded_echoes_are_masked(api, x):
    quoted = json.dumps(SECRET)[1:-1]
    whole = [urllib.parse.quote(SECRET), urllib.parse.quote(SECRET, safe=""),
             quoted.replace("/", "\\/"), quoted.replace("&", "\\u0026").replace("+", "\\u002B")]
    wrapped = [encode(f"{user}:{SECRET}!".encode()).decode() for user in ("a", "ab", "abc")
               for encode in (base64.b64encode, base64.urlsafe_b64encode)]
    wrapped += [urllib.parse.quote(text, safe="") for text in wrapped]
    api.respond = lambda request: response("\n".join(whole + wrapped).encode())
    lines = x.ask("GET", "http://api.test/").body.decode().split("\n")
    assert lines[:len(whole)] == ["*" * len(text) for text in whole]
    for sent, got in zip(wrapped, lines[len(whole):], strict=True):
        assert len(got) == len(sent) and got[:2] == sent[:2]
        assert got.count("*") >= len(SECRET) * 4 // 3 - 1


def test_secret_is_masked_wherever_the_stream_is_cut(call):
    client, request = call()
    request.wire.send(CHUNKED)
    client.read_head()
    for cut in range(1, len(SECRET)):
        request.wire.send(chunk("< " + SECRET[:cut]))
        # The rest follows only once the supervisor has dealt with the start.
        early = SECRET[:cut] if cut <= 3 else ""
        assert read_chunks(client, 2 + len(early)) == "< " + early
        request.wire.send(chunk(SECRET[cut:] + " >"))
        assert read_chunks(client, len(SECRET) + 2 - len(early)) == STARS[len(early):] + " >"


def test_events_are_not_held_back(call):
    client, request = call()
    request.wire.send(CHUNKED)
    client.read_head()
    for event in "data: one\n\n", f"data: {SECRET[:-1]}\n\n", f"data: {SECRET}\n\n", "yes", "100%":
        request.wire.send(chunk(event))
        assert read_chunks(client, len(event)) == event.replace(SECRET, STARS)
    request.wire.send(chunk(SECRET[:9]) + chunk(""))
    assert (client.read_chunk().decode(), client.read_chunk()) == (SECRET[:9], b"")


def test_large_body_is_changed_only_where_the_secret_is(api, x):
    noise = random.Random(1)
    body = SECRET.encode().join(noise.randbytes(noise.randrange(40000)) for _ in range(400))
    api.respond = lambda request: response(body)
    reply = x.ask("GET", "http://api.test/")
    assert reply.headers["content-length"] == str(len(body))
    assert reply.body == body.replace(SECRET.encode(), STARS.encode())


def test_old_value_is_masked_for_as_long_as_its_exchange_lasts(node, call):
    old_client, old = call()
    node.write_secret("t/key", "the-next-value")
    node.reload()
    new_client, new = call()
    assert new.headers["authorization"] == "Bearer the-next-value"
    for client, request in (old_client, old), (new_client, new):
        value = request.headers["authorization"]
        request.wire.send(response(value.encode()))
        assert client.read_response().body.decode() == "Bearer ".ljust(len(value), "*")


def test_compressed_response_passes_only_without_masking(node, api, x):
    packed = gzip.compress(SECRET.encode())
    api.respond = lambda request: response(packed, headers=["Content-Encoding: identity, GZIP"])
    refused = x.ask("GET", "http://api.test/", "Accept-Encoding: gzip, br")
    assert refused.status == 502
    assert "compressed" in refused.json()["error"] and "mask: false" in refused.json()["error"]
    assert x.ask("HEAD", "http://api.test/").status == 200
    assert x.ask("GET", "http://api.test/bare", "Accept-Encoding: gzip, br").body == packed
    assert [request.headers["accept-encoding"] for request in api.requests] == \
        ["identity", "identity", "gzip, br"]
    node.wait_audit(status=502)


def test_secret_cannot_be_read_in_ranges(api, x):
    api.respond = lambda request: response(headers=["Accept-Ranges: bytes"])
    reply = x.ask("GET", "http://api.test/", "Range: BYTES=0-4", 'If-Range: "v1"')
    assert "accept-ranges" not in reply.headers
    x.ask("GET", "http://api.test/", "Range: items=0-4")
    x.ask("GET", "http://api.test/bare", "Range: bytes=0-4")
    assert [(request.headers.get("range"), request.headers.get("if-range"))
            for request in api.requests] == [(None, None), ("items=0-4", None), ("bytes=0-4", None)]

    api.respond = lambda request: response(b"sk_li", 206, ["Content-Range: bytes 0-4/25"])
    assert x.ask("GET", "http://api.test/", "X-Ms-Range: bytes=0-4").status == 502


UPGRADE = ("Connection: Upgrade", "Upgrade: websocket")
SWITCH = "HTTP/1.1 101 Switching Protocols\r\n" + "".join(f"{line}\r\n" for line in UPGRADE)


def test_websocket_messages_are_masked_across_fragments(call):
    client, request = call(*UPGRADE, "Sec-WebSocket-Extensions: permessage-deflate")
    assert "sec-websocket-extensions" not in request.headers
    request.wire.send(SWITCH + "\r\n")
    assert client.read_head().status == 101

    def frames(text):
        return (frame(0x01, "x" * 200 + text[:9]) + frame(0x89, text) + frame(0x00, text[9:12])
                + frame(0x80, text[12:]) + frame(0x81, SECRET[:9]))
    request.wire.send(frames(SECRET))
    assert client.read(len(frames(STARS))) == frames(STARS)
    client.send(SECRET)
    assert request.wire.read(len(SECRET)).decode() == SECRET

    request.wire.send(frame(0xc1, "deflated"))
    assert client.read_to_end() == b""


def test_real_websocket_peers_agree_to_no_compression(node, public_ca):
    async def reflect(peer):
        value = peer.request_headers["Authorization"]
        await peer.send([value[:15], value[15:]])
        async for message in peer:
            await peer.send(message)

    async def converse():
        tls = public_ca.server_context("api.test")
        async with websockets.serve(reflect, OUTSIDE, 443, ssl=tls):
            return await asyncio.to_thread(node.run, "x", PYTHON, "-c", """if True:
                import asyncio, os, websockets
                async def main():
                    async with websockets.connect("wss://api.test/") as peer:
                        print(await peer.recv())
                        for message in "sk_live", os.urandom(500000):
                            await peer.send(message)
                            print(await peer.recv() == message)
                asyncio.run(main())
            """, check=True)
    assert asyncio.run(converse()).stdout.split() == ["Bearer", STARS, "True", "True"]


def test_websocket_extension_that_was_not_offered_is_refused(call):
    client, request = call(*UPGRADE)
    request.wire.send(SWITCH + "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n")
    assert client.read_response().status == 502


GRPC_SERVER = """
import concurrent.futures, grpc, sys
def chat(requests, context):
    value = dict(context.invocation_metadata())["authorization"]
    for request in requests:
        yield request.replace(b"?", value.encode())
    context.abort(grpc.StatusCode.UNAUTHENTICATED, f"no {value}")
def packed(request, context):
    context.set_compression(grpc.Compression.Gzip)
    return repr(context.invocation_metadata()).encode() * 10
methods = {"Chat": grpc.stream_stream_rpc_method_handler(chat),
           "Packed": grpc.unary_unary_rpc_method_handler(packed)}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1),
                     [grpc.method_handlers_generic_handler("t.Echo", methods)])
pem = open(sys.argv[2], "rb").read()
server.add_secure_port(sys.argv[1], grpc.ssl_server_credentials([(pem, pem)]))
server.start()
print("ready", flush=True)
sys.stdin.read()
"""

GRPC_CLIENT = """
import grpc, queue
channel = grpc.secure_channel("api.test", grpc.ssl_channel_credentials())
requests = queue.SimpleQueue()
replies = channel.stream_stream("/t.Echo/Chat")(iter(requests.get, None))
for request in b"sk_live", b"?" * 5000:
    requests.put(request)
    print(next(replies).decode())
requests.put(None)
print(replies.details())
print(channel.unary_unary("/t.Echo/Packed").future(b"").details())
"""


def test_grpc_messages_and_status_are_masked_or_refused(node, public_ca):
    command = [PYTHON, "-c", GRPC_SERVER, f"{OUTSIDE}:443", public_ca.issue("api.test").file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        *lines, refusal = node.run("x", PYTHON, "-c", GRPC_CLIENT, check=True).stdout.splitlines()
    assert "a gRPC message is compressed" in refusal
    assert lines == ["sk_live", f"Bearer {STARS}" * 5000, f"no Bearer {STARS}"]


def test_start_of_a_secret_is_dropped_when_the_response_breaks_off(call):
    client, request = call()
    request.wire.send(f"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nkey {SECRET[:-1]}")
    client.read_head()
    assert client.read(4) == b"key "
    request.wire.socket.shutdown(socket.SHUT_RDWR)
    with pytest.raises(Closed):
        client.read(1)
