"""A GraphQL client on a WebSocket, by graphql-transport-ws."""

import collections
import itertools
import json
import time

from websockets.client import ClientConnection
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from .wait import PATIENCE


class Subscriber:
    """It holds the token of a director's Client. Each operation has its own queue of messages."""

    def __init__(self, client):
        self._http = client.director.connect()
        self._protocol = ClientConnection(
            parse_uri(client.director.url.replace("https", "wss") + "/graphql"),
            subprotocols=["graphql-transport-ws"], max_size=None)
        self._queues = collections.defaultdict(collections.deque)
        self._ids = itertools.count()
        self._protocol.send_request(self._protocol.connect())
        assert self._read()[0].status_code == 101
        self._send(type="connection_init", payload={"Authorization": f"Bearer {client.token}"})
        assert self.receive(None)["type"] == "connection_ack"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._http.close()

    def _flush(self):
        self._http.sock.sendall(b"".join(self._protocol.data_to_send()))

    def _read(self):
        self._flush()
        while not (events := self._protocol.events_received()):
            data = self._http.sock.recv(1 << 16)
            assert data, "the director has closed the WebSocket"
            self._protocol.receive_data(data)
        return events

    def _send(self, **message):
        self._protocol.send_text(json.dumps(message).encode())
        self._flush()

    def start(self, query, **variables):
        """Returns the operation's id."""
        id = str(next(self._ids))
        self._send(type="subscribe", id=id, payload={"query": query, "variables": variables})
        return id

    def stop(self, id):
        self._send(type="complete", id=id)

    def receive(self, id):
        """That operation's next message, less its id."""
        deadline = time.monotonic() + PATIENCE
        while not self._queues[id]:
            assert time.monotonic() < deadline, "the director sends only pings"
            for event in self._read():
                if isinstance(event, Frame) and event.opcode == Opcode.TEXT:
                    message = json.loads(event.data)
                    self._queues[message.pop("id", None)].append(message)
        return self._queues[id].popleft()

    def first(self, query, **variables):
        """An operation's first message. None for a subscription that has nothing to say yet."""
        id = self.start(query, **variables)
        if query.lstrip().startswith("subscription"):
            self.settle()
            self.stop(id)
            return self._queues[id][0] if self._queues[id] else None
        return self.receive(id)

    def settle(self):
        """Returns once the director has taken all that was sent before."""
        self.receive(self.start("{ __typename }"))
