"""WebSockets to a director, by the protocol engine of python3-websockets."""

import collections
import itertools
import json
import time

from websockets.client import ClientConnection
from websockets.frames import Close, Opcode
from websockets.uri import parse_uri

from .wait import PATIENCE


class Closed(Exception):
    def __init__(self, code, reason):
        super().__init__(code, reason)
        self.code, self.reason = code, reason


class WebSocket:
    """`status` is that of the answer to its request. It answers pings while it is read."""

    def __init__(self, director, path, protocol, headers=None):
        self.socket = director.connect().sock
        self._engine = ClientConnection(parse_uri(f"wss://director{path}"), max_size=None,
                                        subprotocols=protocol and [protocol])
        self._events = collections.deque()
        request = self._engine.connect()
        request.headers.update(headers or {})
        self._engine.send_request(request)
        self._flush()
        self.status = self._next().status_code

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def _flush(self):
        self.socket.sendall(b"".join(self._engine.data_to_send()))

    def _next(self):
        while not self._events:
            if not (data := self.socket.recv(1 << 16)):
                raise Closed(None, "no close frame")
            self._engine.receive_data(data)
            self._events.extend(self._engine.events_received())
            if self._engine.close_rcvd is None:
                self._flush()
        return self._events.popleft()

    def send(self, message):
        """Bytes go as a binary message, a string as text, and anything else as JSON."""
        if isinstance(message, bytes):
            self._engine.send_binary(message)
        else:
            self._engine.send_text(
                (message if isinstance(message, str) else json.dumps(message)).encode())
        self._flush()
        return self

    def receive(self):
        """Bytes, or what a text message's JSON says. Raises Closed."""
        deadline = time.monotonic() + PATIENCE
        while (frame := self._next()).opcode in (Opcode.PING, Opcode.PONG):
            assert time.monotonic() < deadline, "the director sends only pings"
        if frame.opcode == Opcode.CLOSE:
            close = Close.parse(frame.data)
            raise Closed(close.code, close.reason)
        return json.loads(frame.data) if frame.opcode == Opcode.TEXT else bytes(frame.data)

    def closing(self):
        """Skips to the end, and returns its Closed."""
        try:
            while True:
                self.receive()
        except Closed as closed:
            return closed


class Subscriber(WebSocket):
    """GraphQL by graphql-transport-ws. With a token, it has been acknowledged."""

    def __init__(self, director, token=None, **options):
        super().__init__(director, "/graphql", "graphql-transport-ws", **options)
        if token is not None:
            self.send({"type": "connection_init", "payload": {"Authorization": f"Bearer {token}"}})
            assert self.receive() == {"type": "connection_ack"}

    def subscribe(self, id, query, /, **variables):
        return self.send(
            {"type": "subscribe", "id": id, "payload": {"query": query, "variables": variables}})


class Operations(Subscriber):
    """Several operations at once for a director's Client, each with its own queue of messages."""

    def __init__(self, client):
        super().__init__(client.director, client.token)
        self._queues = collections.defaultdict(collections.deque)
        self._ids = map(str, itertools.count())

    def start(self, query, /, **variables):
        """Returns the operation's id."""
        self.subscribe(id := next(self._ids), query, **variables)
        return id

    def take(self, id):
        """That operation's next message, less its id."""
        while not self._queues[id]:
            message = self.receive()
            self._queues[message.pop("id", None)].append(message)
        return self._queues[id].popleft()

    def first(self, query, /, **variables):
        """An operation's first message. None for a subscription that has nothing to say yet."""
        id = self.start(query, **variables)
        if not query.startswith("subscription"):
            return self.take(id)
        self.settle()
        self.send({"type": "complete", "id": id})
        return self._queues[id][0] if self._queues[id] else None

    def settle(self):
        """Returns once the director has taken all that was sent before."""
        self.take(self.start("{ __typename }"))
