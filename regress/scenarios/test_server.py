"""The director's port: TLS, HTTP, GraphQL over a WebSocket, and the limits on each."""

import concurrent.futures
import contextlib
import http.client
import itertools
import json
import select
import socket
import ssl
import subprocess
import urllib.parse

import pytest

from harness import Network
from harness.director import Director
from harness.wait import PATIENCE, wait_for
from harness.websocket import Subscriber, WebSocket

VIEWER = json.dumps({"query": "{ viewer { subject } }"})
CHANGES = 'subscription($id: ID!) { workloadChanged(projectId: $id) { name } }'
_numbers = itertools.count()


@pytest.fixture(scope="module")
def shared():
    with Network():
        made = Director()
    with made:
        yield made.start("-v")


@pytest.fixture
def server(shared):
    """Nothing here depends on the database. A test's settings go with it."""
    with shared.inside():
        yield shared
    if shared.config.get("server") or shared.config.get("timeouts"):
        assert shared.reload(server=None, timeouts=None)


@pytest.fixture
def user(server):
    """Has the project `namespace`, and an account that nothing has been charged to."""
    name = f"u{next(_numbers)}"
    client = server.client(name)
    client.namespace = f"{name}/app"
    server.operator.apply([
        {"kind": "Organization", "metadata": {"name": name}, "spec": {"owner": name}},
        {"kind": "Project", "metadata": {"name": "app", "namespace": name}}])
    return client


def post(user, body=VIEWER, fields=None):
    fields = f"Content-Length: {len(body)}\r\n" if fields is None else fields
    return (f"POST /graphql HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {user.token}\r\n"
            f"{fields}\r\n{body}").encode()


def answer(line):
    """The status, and the first error's code or else the data."""
    reply = http.client.HTTPResponse(line)
    reply.begin()
    body = json.loads(reply.read())
    return reply.status, body.get("data") or body["errors"][0]["extensions"]["code"]


def ask(server, request):
    with server.connect().sock as line:
        line.sendall(request)
        return answer(line)


def is_ended(line):
    try:
        return line.recv(1) == b""
    except ConnectionResetError:
        return True


def revoke(server, user):
    subject = user.graphql("{ viewer { subject } }")["viewer"]["subject"]
    token, = server.operator.graphql("query($s: String) { tokens(subject: $s) { id } }",
                                     s=subject)["tokens"]
    server.operator.graphql("mutation($id: ID!) { revokeToken(id: $id) { id } }", id=token["id"])


def workload(name):
    return {"kind": "Workload", "metadata": {"name": name}, "spec": {}}


@pytest.mark.parametrize("options", [
    ["--json", VIEWER], ["--data", VIEWER, "--http1.0"], ["--data", VIEWER, "--tls-max", "1.2"],
    ["--data", VIEWER, "-H", "Transfer-Encoding: chunked"],
    ["--data", VIEWER, "-H", "Expect: 100-continue", "--expect100-timeout", "600"],
    ["--data", "{ viewer { subject } }", "-H", "Content-Type: application/graphql"],
    ["--get", "--data-urlencode", "query={ viewer { subject } }"],
], ids=["json", "http1.0", "tls1.2", "chunked", "continue", "document", "get"])
def test_curl_is_answered(server, user, options):
    result = subprocess.run(
        ["curl", "-sSf", "--cacert", server.ca_file, "--oauth2-bearer", user.token, *options,
         f"{server.url}/graphql"], capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["data"]["viewer"]["subject"].startswith("user:u")


def test_only_health_needs_no_token(server):
    with contextlib.closing(server.connect()) as connection:
        for method, body in ("HEAD", b""), ("GET", b"ok\n"):
            connection.request(method, "/healthz")
            reply = connection.getresponse()
            assert (reply.status, reply.read()) == (200, body)
    node = server.operator.create_token("node:n")
    for field in "X: y", "Authorization: Bearer wrong-secret", f"Authorization: Bearer {node}":
        assert ask(server, f"GET /graphql?query=x HTTP/1.1\r\nHost: h\r\n{field}\r\n\r\n".encode()
                   ) == (401, "UNAUTHENTICATED")
    assert "401" in server.log() and "wrong-secret" not in server.log()


def test_what_is_not_graphql_is_refused_with_a_reason(server, user):
    mutation = urllib.parse.quote('mutation { createToken(subject: "a") { id } }')
    for request, status in [
        (post(user, "{"), 400), (post(user, "[]"), 400), (post(user, "{}"), 400),
        (post(user, "[" * 100000), 400),
        (post(user, "zz\r\n", "Transfer-Encoding: chunked\r\n"), 400),
        (post(user, "", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"), 400),
        (post(user, "", f"X: {'x' * 70000}\r\n"), 431),
        (post(user).replace(b"POST", b"PUT"), 405),
        (post(user).replace(b"POST /graphql", f"GET /graphql?query={mutation}".encode()), 405),
        (post(user).replace(b"/graphql", b"/console"), 426),
    ]:
        assert ask(server, request) == (status, "INVALID"), request[:200]
    assert ask(server, post(user).replace(b"/graphql", b"/")) == (404, "NOT_FOUND")


def test_plain_http_and_unknown_protocols_get_nothing(server):
    with socket.create_connection((server.address, server.port), PATIENCE) as line:
        line.sendall(b"GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n")
        assert is_ended(line)
    context = ssl.create_default_context(cafile=server.ca_file)
    context.set_alpn_protocols(["imap"])
    with socket.create_connection((server.address, server.port), PATIENCE) as line:
        with pytest.raises(ssl.SSLError, match="protocol"):
            context.wrap_socket(line, server_hostname=server.address)


def test_pipelined_requests_are_answered_in_order_to_a_slow_reader(server, user):
    names = [f"n{number}_{'x' * 100}" for number in range(300)]
    requests = [post(user, json.dumps({"query": f"{{ {name}: kinds {{ columns {{ path }} }} }}"}))
                for name in names]
    with server.connect().sock as line, line.makefile("rb") as replies:
        line.sendall(b"".join(requests))
        for name in names:
            assert replies.readline() == b"HTTP/1.1 200 OK\r\n"
            length = int(http.client.parse_headers(replies)["Content-Length"])
            assert list(json.loads(replies.read(length))["data"]) == [name]


def test_a_large_request_is_refused_whether_or_not_it_says_its_size(server, user):
    assert server.reload(server={"request_bytes": 4096})
    assert ask(server, post(user, VIEWER.ljust(4096)))[0] == 200
    assert ask(server, post(user, VIEWER.ljust(4 << 20))) == (413, "INVALID")
    chunks = f"1000\r\n{' ' * 4096}\r\n" * 2
    assert ask(server, post(user, chunks, "Transfer-Encoding: chunked\r\n")) == (413, "INVALID")


def test_one_subject_over_its_rate_does_not_slow_another(server, user):
    assert server.reload(server={"rate": 1})
    answers = [ask(server, post(user)) for _ in range(10)]
    assert {status for status, _ in answers} == {200}
    wait_for(lambda: ask(server, post(user)) == (429, "RATE_LIMITED"), "a refusal")
    assert ask(server, post(server.operator))[0] == 200


def test_a_large_message_counts_against_the_rate_whatever_its_type(server, user):
    assert server.reload(server={"rate": 1})
    ping = {"type": "ping", "payload": {"filler": "x" * (1 << 20)}}
    with Subscriber(server, user.token) as line:
        assert line.send(ping).receive() == {"type": "pong"}
        assert ask(server, post(user)) == (429, "RATE_LIMITED")
        assert line.send(ping).closing().code == 1013


def test_one_subject_cannot_take_all_the_memory(server, user):
    assert server.reload(server={"request_bytes": 4096})
    with contextlib.ExitStack() as stack:
        lines = [stack.enter_context(server.connect().sock) for _ in range(9)]
        for line in lines:
            line.sendall(post(user, VIEWER.ljust(4096))[:-1])
        refused, = select.select(lines, [], [], PATIENCE)[0]
        assert answer(refused) == (429, "RATE_LIMITED")
        assert ask(server, post(server.operator))[0] == 200
    wait_for(lambda: ask(server, post(user))[0] == 200, "room")


def test_only_a_socket_with_a_token_may_go_on_pinging(server, user):
    pings = b"\x89\x80\0\0\0\0" * 100
    with Subscriber(server) as stranger, Subscriber(server, user.token) as known:
        stranger.socket.sendall(pings)
        known.socket.sendall(pings)
        assert stranger.closing().code == 1008
        assert known.send({"type": "ping"}).receive() == {"type": "pong"}


def test_a_subjects_connections_all_get_their_turns(server, user):
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda _: ask(server, post(user)), range(32))
    assert {status for status, _ in answers} == {200}


def test_one_subject_cannot_take_every_connection(server, user):
    assert server.reload(server={"subject_connections": 2})
    with Subscriber(server, user.token), Subscriber(server, user.token):
        assert ask(server, post(user)) == (429, "RATE_LIMITED")
        assert ask(server, post(server.operator))[0] == 200
    wait_for(lambda: ask(server, post(user))[0] == 200, "room")


def test_a_full_server_makes_room_at_the_cost_of_whoever_has_most(server, user):
    with Subscriber(server, user.token) as oldest, Subscriber(server, user.token) as newer:
        assert server.reload(server={"connections": 2})
        assert ask(server, post(user)) == (503, "UNAVAILABLE")
        assert ask(server, post(server.operator))[0] == 200
        assert oldest.closing().code is None
        assert newer.send({"type": "ping"}).receive() == {"type": "pong"}


def test_a_crowd_of_strangers_pushes_out_only_its_own(server, user):
    assert server.reload(server={"strangers": 8})
    with contextlib.ExitStack() as stack:
        early = stack.enter_context(server.connect().sock)
        crowd = [stack.enter_context(socket.create_connection(
            (server.address, server.port), PATIENCE, ("127.0.0.2", 0))) for _ in range(30)]
        assert all(map(is_ended, crowd[:23]))
        early.sendall(post(user))
        assert answer(early)[0] == 200


def test_every_wait_ends(server, user):
    with contextlib.ExitStack() as stack:
        head, body, idle = (stack.enter_context(server.connect().sock) for _ in range(3))
        deaf = stack.enter_context(Subscriber(server, user.token))
        assert server.reload(timeouts={"handshake": "300ms", "request": "300ms", "idle": "300ms",
                                       "recheck": "50ms"})
        silent = stack.enter_context(socket.create_connection((server.address, server.port)))
        head.sendall(b"GET /heal")
        body.sendall(post(user)[:-1])
        idle.sendall(post(user))
        assert answer(head) == answer(body) == (408, "INVALID")
        assert answer(idle)[0] == 200 and is_ended(idle) and is_ended(silent)
        assert b"no answer to a ping" in b"".join(iter(lambda: deaf.socket.recv(4096), b""))


def test_a_token_that_is_revoked_while_its_request_arrives_does_nothing(server, user):
    with server.connect().sock as line:
        line.sendall(post(user, "", f"Content-Length: {len(VIEWER)}\r\nExpect: 100-continue\r\n"))
        assert line.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        revoke(server, user)
        line.sendall(VIEWER.encode())
        assert answer(line) == (401, "UNAUTHENTICATED")


def test_a_subscription_brings_changes_until_it_is_completed(server, user):
    with Subscriber(server, user.token) as line:
        line.subscribe("changes", CHANGES, id=user.namespace)
        assert line.send({"type": "ping"}).receive() == {"type": "pong"}
        user.apply(workload("first"), user.namespace)
        assert line.receive() == {"id": "changes", "type": "next",
                                  "payload": {"data": {"workloadChanged": {"name": "first"}}}}
        line.send({"type": "complete", "id": "changes"}).send({"type": "ping"})
        while line.receive() != {"type": "pong"}:
            pass
        task = user.apply(workload("second"), user.namespace)
        line.subscribe("task", "subscription($id: ID!) { taskProgress(id: $id) { state } }",
                       id=task["id"])
        messages = list(iter(line.receive, {"id": "task", "type": "complete"}))
        assert {message["id"] for message in messages} == {"task"}
        assert messages[-1]["payload"]["data"]["taskProgress"]["state"] == "SUCCEEDED"


def test_a_socket_takes_its_token_from_a_header_too_and_runs_queries(server, user):
    with Subscriber(server, headers={"Authorization": f"Bearer {user.token}"}) as line:
        assert line.send({"type": "connection_init"}).receive() == {"type": "connection_ack"}
        assert line.subscribe("1", "{ viewer { operator } }").receive()["payload"] == {
            "data": {"viewer": {"operator": False}}}
        assert line.receive() == {"id": "1", "type": "complete"}
        error = line.subscribe("1", "{ nothing }").receive()
        assert error["type"] == "error" and "nothing" in error["payload"][0]["message"]
    with Subscriber(server, headers={"Authorization": "Bearer wrong"}) as line:
        assert line.status == 401


def test_a_socket_is_closed_with_the_protocols_codes(server, user):
    start = {"type": "subscribe", "id": "1",
             "payload": {"query": CHANGES, "variables": {"id": user.namespace}}}
    hello = {"type": "connection_init", "payload": {"token": user.token}}
    for messages, code in [
        (["{"], 4400), ([{"type": "start"}], 4400), ([start], 4401), ([" " * 20000], 1009),
        ([{"type": "connection_init"}], 4403), ([{**hello, "payload": {"token": "wrong"}}], 4403),
        ([hello, hello], 4429), ([hello, start, start], 4409), ([hello, {**start, "id": 1}], 4400),
    ]:
        with Subscriber(server) as line:
            for message in messages:
                line.send(message)
            assert line.closing().code == code, messages
    with WebSocket(server, "/graphql", "graphql-ws") as line:
        assert line.closing().code == 4406
    assert server.reload(timeouts={"handshake": "500ms"})
    with Subscriber(server) as line:
        assert line.closing().code == 4408


def test_subscriptions_are_bounded_and_end_with_their_token(server, user):
    assert server.reload(server={"subscriptions": 1}, timeouts={"recheck": "50ms"})
    with Subscriber(server, user.token) as line, Subscriber(server, user.token) as other:
        line.subscribe("1", CHANGES, id=user.namespace).send({"type": "ping"}).receive()
        refusal = other.subscribe("2", CHANGES, id=user.namespace).receive()
        assert (refusal["id"], refusal["payload"][0]["extensions"]["code"]) == ("2", "RATE_LIMITED")
        revoke(server, user)
        assert line.closing().code == 4403


def test_a_change_at_one_director_reaches_a_subscriber_at_another(make_director, postgres):
    database = postgres.database()
    one, other = make_director(database=database), make_director(database=database)
    one.operator.apply([{"kind": "Organization", "metadata": {"name": "o"}},
                        {"kind": "Project", "metadata": {"name": "p", "namespace": "o"}}])
    with Subscriber(other, one.operator.token) as line:
        line.subscribe("1", CHANGES, id="o/p").send({"type": "ping"}).receive()
        one.operator.apply(workload("w"), "o/p")
        assert line.receive()["payload"]["data"]["workloadChanged"] == {"name": "w"}
        assert other.stop() == 0
        assert line.closing().code == 1001
