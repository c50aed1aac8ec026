"""Seeded random traffic, with both ends giving up at random points while the node is disturbed.

NOVA_SOAK_SEED and NOVA_SOAK_ROUNDS choose another run, or a longer one.
"""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import random
import threading

from harness import (
    OUTSIDE, client_context, connect, echo, load, process, request_head, response, wait_for)
from soak import rounds, usage

SEED = os.environ.get("NOVA_SOAK_SEED", "1")
ROUNDS = int(os.environ.get("NOVA_SOAK_ROUNDS", "6"))
CLIENTS = 6
CALLER = "203.0.113.7"
KINDS = ("api.test", "service-a", "ingress", "api.test:7", "service-a:7")
SIZES = (0, 1, 100, 4096, 16384, 65536, 73729, 400000)
ENDINGS = ("close", "abort", "finish")

NODE = {
    "dns": {"hosts": {"api.test": OUTSIDE}},
    "timeouts": {"keepalive": "2s"},
    "policy": """
workloads:
  - { name: x, tenant: t }
  - name: service-a
    tenant: t
    ports:
      - { name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }
      - { name: public, port: 8443, target_port: 8080, mode: tls, protocol: http }
      - { name: db, port: 7, target_port: 7007, mode: mtls, protocol: tcp }
rules:
  - { id: web, from: { workload: x }, to: { workload: service-a, port: https } }
  - { id: db, from: { workload: x }, to: { workload: service-a, port: db } }
  - { id: public, from: { cidr: 203.0.113.7/32 }, to: { workload: service-a, port: public } }
  - { id: api, from: { workload: x }, to: { external: api.test, port: 443 } }
  - { id: echo, from: { workload: x }, to: { external: api.test, port: 7 } }
""",
}
REVOCATION = """
  - { id: no-db, deny: true, from: { workload: x }, to: { workload: service-a, port: db } }
  - { id: no-api, deny: true, from: { workload: x }, to: { external: api.test, port: 443 } }
"""


def payload(name):
    """Either end can work out a message's body from its name."""
    chance = random.Random(name)
    return chance.randbytes(chance.choice(SIZES))


def framed(chance, body):
    """A framing field, and the body in that framing."""
    if chance.random() < 0.5:
        return f"Content-Length: {len(body)}", body
    step = chance.choice((1000, 16384, 100000))
    chunks = [body[at:at + step] for at in range(0, len(body), step)] + [b""]
    return "Transfer-Encoding: chunked", b"".join(b"%x\r\n%s\r\n" % (len(c), c) for c in chunks)


def send_or_give_up(chance, wire, data):
    """Returns whether all of it was sent. If not, the connection has been ended in some way."""
    if chance.random() < 0.9:
        wire.send(data)
        return True
    wire.send(data[:chance.randrange(len(data))])
    getattr(wire, chance.choice(ENDINGS))()
    return False


class Soak:
    def __init__(self, node, network, public_ca):
        self.node = node
        self.whole = collections.Counter()
        self.wrong = []
        self.stopping = threading.Event()
        self.context = client_context(node.trust_bundle(), check_name=False)
        network.server(self.serve, port=443, tls=public_ca.server_context("api.test"))
        network.server(echo, port=7)
        self.x = node.start_pod("x")
        self.callees = [self.start_callee(), self.start_callee()]

    def start_callee(self):
        pod = self.node.start_pod("service-a", state=None)
        pod.server(self.serve)
        pod.server(echo, 7007)
        return pod.wait_state("READY")

    def serve(self, wire):
        while True:
            request = wire.read_head()
            name = request.target
            chance = random.Random(name + "server")
            if chance.random() < 0.05:
                wire.send(response(status=413, headers=["Connection: close", f"X-Name: {name}"]))
                return
            if wire.read_body(request).body != payload(name):
                self.wrong.append(name)
            field, body = framed(chance, payload(name + "reply"))
            head = f"HTTP/1.1 200 OK\r\nX-Name: {name}\r\n{field}\r\n\r\n"
            if not send_or_give_up(chance, wire, head.encode() + body):
                return
            if chance.random() < 0.2:
                return getattr(wire, chance.choice(ENDINGS))()

    def converse(self, chance, kind, wire):
        for _ in range(chance.randrange(1, 6)):
            name = f"/{chance.getrandbits(64):x}"
            field, body = framed(chance, payload(name))
            target = name if kind == "ingress" else f"http://{kind}{name}"
            head = request_head(chance.choice(("PUT", "POST")), target, field)
            if not send_or_give_up(chance, wire, head + body):
                return
            reply = wire.read_response()
            if reply.status in (200, 413):
                assert reply.headers["x-name"] == name
            else:
                assert reply.status in (403, 502, 503) and reply.json()
            if reply.status == 200:
                assert reply.body == payload(name + "reply")
                self.whole[kind] += 1

    def stream(self, chance, kind, wire):
        if wire.tunnel(kind).status != 200:
            return
        for _ in range(chance.randrange(1, 6)):
            data = b"a" + chance.randbytes(chance.choice(SIZES[:-1]))
            if not send_or_give_up(chance, wire, data):
                return
            assert wire.read(len(data)) == data
            self.whole[kind] += 1

    def dial(self, chance, kind):
        if kind != "ingress":
            return self.x.connect()
        return connect(chance.choice(self.callees).ip, 8443, source=CALLER)

    def call(self, number):
        """A connection may break, but must neither hang nor carry the wrong bytes."""
        chance = random.Random(f"{SEED} client {number}")
        while not self.stopping.is_set():
            kind = chance.choice(KINDS)
            try:
                with self.dial(chance, kind) as wire:
                    if kind == "ingress":
                        wire.start_tls(self.context)
                    (self.stream if ":" in kind else self.converse)(chance, kind, wire)
            except TimeoutError:
                raise
            except OSError:
                continue

    def replace_callee(self):
        old, kept = self.callees
        self.callees = [kept, self.start_callee()]  # a client may be choosing from the last list
        old.stop()

    def revoke_and_restore(self):
        self.node.reload(NODE["policy"] + REVOCATION)
        self.node.reload(NODE["policy"])

    def restart(self, role):
        self.node.kill_child(*self.node.children(role))
        wait_for(lambda: self.node.children(role), f"a new {role}")
        self.node.wait_ready()

    def wait_for_traffic(self, clients):
        before = self.whole.copy()

        def flowing():
            for client in clients:
                if client.done():
                    client.result()
            return all(self.whole[kind] >= before[kind] + 10 for kind in KINDS)
        wait_for(flowing, "traffic of every kind")


def test_short_soak_ends_with_level_memory_and_descriptors(make_node, network, public_ca):
    soak = rounds.Soak(make_node(**rounds.NODE), network, public_ca)
    for _ in range(2):
        soak.round(2 * rounds.STEP)
    warm = soak.rest()
    for _ in range(3):
        soak.round(rounds.STEP)
    # The address sanitizer keeps freed memory, so under it only descriptors are judged.
    slack = 1 << (40 if "asan" in process.read(soak.node.process.pid, "maps") else 20)
    assert usage.growth(warm, soak.rest(), slack) == []
    assert {each.name for each in warm.values()} >= {"novad", "nova-worker", "nova-relay of x"}

    # What is held does show.
    soak.mixed.pods["x"].connect().tunnel(f"api.test:{load.ECHO_PORT}")
    assert any("nova-worker went from" in fault and "descriptors" in fault
               for fault in usage.growth(warm, soak.measure(), slack))


def test_random_traffic_survives_reloads_churn_and_restarts(node, network, public_ca):
    soak = Soak(node, network, public_ca)
    worker, = node.children("worker")
    level = process.descriptor_count(worker)
    upsets = [soak.replace_callee, soak.revoke_and_restore, lambda: soak.restart("keeper"),
              soak.replace_callee, soak.revoke_and_restore, lambda: soak.restart("dialer")]
    random.Random(SEED).shuffle(upsets)
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as threads:
        clients = [threads.submit(soak.call, number) for number in range(CLIENTS)]
        try:
            for upset in itertools.islice(itertools.cycle(upsets), ROUNDS):
                soak.wait_for_traffic(clients)
                upset()
            soak.wait_for_traffic(clients)
        finally:
            soak.stopping.set()
    for client in clients:
        client.result()
    assert soak.wrong == []
    wait_for(lambda: process.descriptor_count(worker) <= level, "descriptors to be released")
    wait_for(lambda: node.metric("nova_connections_open") == 0, "the gauge to fall")
    assert node.children("worker") == [worker]


def test_worker_out_of_descriptors_serves_those_it_has_and_recovers(make_node, network, public_ca):
    node = make_node(start=False, **{**NODE, "timeouts": {}})
    node.start_with_descriptors(128)
    network.server(echo, port=7)
    network.http_server(port=443, tls=public_ca.server_context("api.test"))
    pod = node.start_pod("service-a", state=None)
    pod.http_server()
    pod.server(echo, 7007)
    pod.wait_state("READY")
    x = node.start_pod("x")
    first = x.connect()
    assert first.tunnel("api.test:7").status == 200

    with contextlib.ExitStack() as crowd:
        waiting, outcomes = [], collections.Counter()
        for _ in range(150):
            try:
                waiting.append(crowd.enter_context(x.connect()))
            except ConnectionResetError:
                outcomes["closed"] += 1
        for _ in range(20):
            crowd.enter_context(connect(pod.ip, 8443, source=CALLER))
        wait_for(lambda: "out of descriptors" in node.log(), "the warning")
        for wire in waiting:
            try:
                outcomes[wire.tunnel("api.test:7").status] += 1
            except ConnectionError:
                outcomes["closed"] += 1
        assert outcomes.keys() == {200, 503, "closed"}
        node.reload()
        assert first.send("a").read(1) == b"a"

    def recovered():
        with contextlib.suppress(ConnectionError):
            return all(x.ask("GET", f"http://{host}/").status == 200
                       for host in ("api.test", "service-a"))
    wait_for(recovered, "new calls to pass")
