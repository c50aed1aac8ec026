"""Nodes that speak to a director but run nothing. One thread serves a thousand of them.

    with Simulation() as simulation:
        node = simulation.join(director, token)
        wait_for(lambda: node.bundle)

Each takes every directive without checking it, and says that its pods run.
"""

import contextlib
import dataclasses
import ipaddress
import itertools
import resource
import selectors
import ssl
import threading
import time

from .simulated_session import (VERSION, Kind, Outcome, Refused, Session, Type, frame, join,
                                take_frame)
from .wait import wait_for

DESCRIPTION = {
    "version": "simulated",
    "capabilities": ["nova.io/cap.nova-runtime", "nova.io/cap.vm"],
    "capacity": {"cpuMillis": 64000, "memoryMiB": 262144, "pods": 250},
    "images": ["host"],
}
_numbers = itertools.count()


def new_subnet():
    """One that no other simulated node of this process has."""
    number = next(_numbers)
    return f"10.{128 + number // 256}.{number % 256}.0/24"


@dataclasses.dataclass
class Directive:
    revision: int
    body: bytes
    arrived: float  # by time.monotonic()


class SimulatedNode:
    """Its attributes are replaced, never changed, so any thread may read them."""

    def __init__(self, simulation, identity, description):
        self.simulation, self.identity, self.name = simulation, identity, identity.name
        self.description = {**DESCRIPTION, "subnet": new_subnet(), **description}
        self.directives = {}  # by (Kind, name)
        self.received = 0     # directives, in all
        self.synced = False
        self.lease_end = 0    # by time.monotonic()
        self.refusal = None
        # For a test to set.
        self.beats = True     # otherwise it sends no heartbeat
        self.answers = True   # otherwise no outcome or report
        self.failure = None   # why each directive fails
        self.session = None
        self._addresses, self._seen, self._output = {}, set(), bytearray()
        self._heartbeat = self._next_beat = 0
        with simulation.lock:
            simulation.nodes.append(self)

    @property
    def bundle(self):
        return self.directives.get((Kind.BUNDLE, "bundle"))

    @property
    def pods(self):
        return {name: each for (kind, name), each in self.directives.items() if kind == Kind.POD}

    def connect(self, director, wait=True):
        """Starts a session, in place of any other, and by default waits for its snapshot."""
        self.disconnect()
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(Session(director, self.identity))
            welcome = session.send(Type.HELLO, VERSION, self.description).expect(Type.WELCOME)
            stack.pop_all()
        session.socket.setblocking(False)
        with self.simulation.lock:
            self.session, self.refusal, self._seen = session, None, set()
            self._heartbeat, self._next_beat = welcome[2] / 1000, 0
            self.simulation.selector.register(session.socket, selectors.EVENT_READ, self)
            self.serve()
        if wait:
            wait_for(lambda: self.synced, f"{self.name}'s snapshot")
        return self

    def disconnect(self):
        with self.simulation.lock:
            if self.session:
                self.simulation.selector.unregister(self.session.socket)
                self.session.socket.close()
            self.session, self.synced = None, False
            self._output.clear()

    def send(self, *fields):
        with self.simulation.lock:
            if self.session:
                self._output += frame(*fields)
                self._flush()

    def report(self, kind, name, state):
        self.send(Type.REPORT, kind, name, state)

    def describe(self, **changes):
        self.description = {**self.description, **changes}
        self.send(Type.DESCRIBE, VERSION, self.description)

    def address_of(self, pod):
        if pod not in self._addresses:
            hosts = map(str, ipaddress.ip_network(self.description["subnet"]).hosts())
            taken = set(self._addresses.values())
            self._addresses[pod] = next(each for each in hosts if each not in taken)
        return self._addresses[pod]

    def _flush(self):
        with contextlib.suppress(OSError):  # a full socket is tried again, and a dead one is read
            while self._output:
                del self._output[:self.session.socket.send(self._output)]

    def _take_directive(self, kind, name, revision, withdrawn, body):
        key = (Kind(kind), name.decode())
        directives = {each: kept for each, kept in self.directives.items() if each != key}
        if withdrawn:
            self._addresses.pop(key[1], None)
        else:
            directives[key] = Directive(revision, body, time.monotonic())
        self.directives = directives
        self.received += 1
        self._seen.add(key)
        if not self.answers or kind == Kind.TRUST:
            return
        result = Outcome.FAILED if self.failure else Outcome.APPLIED
        self.send(Type.OUTCOME, *key, revision, Outcome.REMOVED if withdrawn else result,
                  self.failure or "")
        if kind == Kind.POD and not withdrawn and not self.failure:
            self.report(*key, {"phase": "RUNNING", "restarts": 0,
                               "address": self.address_of(key[1])})

    def _take(self, type, *fields):
        if type == Type.DIRECTIVE:
            self._take_directive(*fields)
        elif type == Type.SYNCED:
            self.directives = {key: each for key, each in self.directives.items()
                               if key in self._seen}
            self.synced = True
        elif type == Type.LEASE:
            self.lease_end = (fields[0] + fields[1]) / 1000
        elif type == Type.REFUSED:
            self.refusal = Refused(*fields)

    def serve(self):
        """For the simulation, as tick() is."""
        session, ended = self.session, True
        try:
            while data := session.socket.recv(1 << 16):
                session.unread += data
        except OSError as error:
            ended = not isinstance(error, ssl.SSLWantReadError)
        while fields := take_frame(session.unread):
            self._take(*fields)
        if ended:
            self.disconnect()

    def tick(self, now):
        if self.beats and now >= self._next_beat:
            self._next_beat = now + self._heartbeat
            self.send(Type.HEARTBEAT, int(now * 1000))
        elif self._output:
            self._flush()


class Simulation:
    """Sessions are made by the calling thread, and so in its network namespace."""

    TICK = 0.02

    def __init__(self):
        self.nodes = []
        self.lock = threading.RLock()
        self.selector = selectors.EpollSelector()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._thread.start()
        return self

    def __exit__(self, *exception):
        healthy = self._thread.is_alive()
        self._stopping = True
        self._thread.join()
        for node in self.nodes:
            node.disconnect()
        self.selector.close()
        assert healthy, "the simulation's thread has died"

    def join(self, director, token, wait=True, **description):
        """A connected node, named by its token. The keywords are keys of its description."""
        node = SimulatedNode(self, join(director, token), description)
        return node.connect(director, wait)

    def _run(self):
        ticked = 0
        while not self._stopping:
            ready = self.selector.select(self.TICK)
            with self.lock:
                for key, _ in ready:
                    if key.data.session:
                        key.data.serve()
                if (now := time.monotonic()) >= ticked + self.TICK:
                    ticked = now
                    for node in self.nodes:
                        node.tick(now)
