"""What a node's root asks before it opens a console. A scripted director plays the liar."""

import enum
import itertools
import json
import queue
import struct

from harness import PATIENCE, process
from harness.bundles import Signer
from harness.fleet import Fleet
from harness.scripted_director import Script, ScriptedDirector
from harness.simulated_session import Kind, Type

Frame = enum.IntEnum("Frame", {"CREDIT": 1, "END": 2, "OPEN": 16, "GRANT": 17, "START": 18,
                               "CHALLENGE": 32, "READY": 33, "OUTPUT": 34, "EXIT": 36})
SPEC = {"node": "node-1", "pod": "web-1", "uid": "uid-1", "tenant": "shop.acme", "workload": "web",
        "image": "host", "command": ["sleep", "1000"], "cpus": 1, "memoryMiB": 128,
        "graceSeconds": 1, "startSeconds": 60, "needsVM": False, "needsProfile": False,
        "fenced": False}
GRANT = {"uid": "uid-1", "logs": False, "command": ["echo", "ran"], "terminal": False,
         "term": "xterm", "rows": 0, "columns": 0, "follow": False, "timestamps": False,
         "tail": -1, "silence": 60000}
REFUSED = (Frame.END, b"the node refuses the console's grant")


class ConsoleScript(Script):
    """It has one console at a time."""

    def __init__(self, folder):
        super().__init__(folder)
        self._ids, self._id, self._number, self._heard = itertools.count(1), 0, 0, None

    def answer(self, peer, kind, *fields):
        if kind == Type.CONSOLE and fields[0] == self._id:
            self._heard.put((fields[1][0], fields[1][9:]))
        return super().answer(peer, kind, *fields)

    def say(self, kind, payload=b""):
        self.send(Type.CONSOLE, self._id, struct.pack("!BII", kind, self._number, 0) + payload)
        self._number += 1

    def hear(self):
        return self._heard.get(timeout=PATIENCE)

    def open(self, pod="web-1"):
        self._id, self._number, self._heard = next(self._ids), 0, queue.SimpleQueue()
        self.say(Frame.OPEN, pod.encode())
        return self.hear()

    def grant(self, signer=None, start="nova-console 1\n", **changes):
        """Opens a console, and returns the node's answer to the grant."""
        self.challenge = self.open()[1].decode()
        body = start + json.dumps({**GRANT, "challenge": self.challenge, **changes})
        self.say(Frame.GRANT, (signer or self.signer).token(body.encode()) + b"\n" + self.trust())
        self.say(Frame.START)
        return self.hear()


def test_only_a_fresh_grant_for_that_pod_runs_anything(network, tmp_path):
    script = ConsoleScript(tmp_path)
    script.publish("workloads: [{ name: web, tenant: shop.acme }]")
    script.put(Kind.POD, "web-1", script.signer.token(f"nova-pod 1\n{json.dumps(SPEC)}".encode()))
    with Fleet(network) as fleet:
        node = fleet.add_node(network.enter_context(ScriptedDirector(script)), "token-1", "node-1")
        node.placed_pod("web")
        assert [script.grant(), script.hear(), script.hear()] == [
            (Frame.READY, b""), (Frame.OUTPUT, b"ran\n"), (Frame.EXIT, b"\0")]
        assert script.grant(challenge=script.challenge) == REFUSED
        assert script.grant(uid="uid-2") == REFUSED
        assert script.grant(signer=Signer(tmp_path, "stranger")) == REFUSED
        assert script.grant(start="nova-pod 1\n") == REFUSED
        assert script.open("web-2") == (Frame.END, b"the pod is not on its node")
        with process.stopped(*node.children("engine")):
            for id in range(1000, 1256):
                script.send(Type.CONSOLE, id, struct.pack("!BII", Frame.OPEN, 0, 0) + b"web-1")
            assert script.open() == (Frame.END, b"the pod's node has too many consoles open")
