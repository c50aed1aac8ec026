"""Allowed and forbidden calls side by side, for as long as a node is being disturbed.

    node = make_node(**load.NODE)
    with Load(node, network, public_ca) as traffic:
        node.kill_child(*node.children("keeper"))
        traffic.wait_served()

Any call may fail meanwhile. But leaving the context raises AssertionError if a forbidden one
passed, if an allowed one was denied, if an answer was not the server's own to that very call, if
a server saw a call twice, if the secret was missing or misplaced, or if a call hung.
"""

import collections
import contextlib
import itertools
import threading

from .network import OUTSIDE
from .pki import client_context
from .servers import echo, response
from .wait import PATIENCE, wait_for
from .wire import connect

FRIEND, STRANGER, RESOLVER = "203.0.113.7", "203.0.113.8", "203.0.113.53"
PUBLIC_PORT, ECHO_PORT, CLOSED_PORT = 8443, 7, 9
SECRET = "the-secret-of-the-load"
CALLS_A_CONNECTION = 4  # at both ends, so that dials and handshakes never cease

# It ends in its rules, so more can be appended.
POLICY = f"""
workloads:
  - {{ name: x, tenant: t, credentials: [api] }}
  - {{ name: y, tenant: t }}
  - name: service-a
    tenant: t
    ports:
      - {{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }}
      - {{ name: public, port: {PUBLIC_PORT}, target_port: 8080, mode: tls, protocol: http }}
credentials:
  - {{ name: api, set: {{ prefix: "Bearer " }} }}
rules:
  - id: x-to-a
    from: {{ workload: x }}
    to: {{ workload: service-a, port: https }}
    http: {{ paths: ["/open/**"] }}
  - {{ id: friend, from: {{ cidr: {FRIEND}/32 }}, to: {{ workload: service-a, port: public }} }}
  - {{ id: api, from: {{ workload: x }}, to: {{ external: api.test, port: 443 }}, credential: api }}
  - {{ id: echo, from: {{ workload: x }}, to: {{ external: api.test, port: {ECHO_PORT} }} }}
"""
NODE = {"policy": POLICY, "secrets": {"t/api": SECRET}, "dns": {"servers": [RESOLVER]}}

# Each kind of call: a pod or a source address, and a URL's start or a tunnel's destination.
ALLOWED = {
    "workload": ("x", "http://service-a/open"),
    "outside": ("x", "http://api.test/open"),
    "ingress": (FRIEND, "/open"),
    "tunnel": ("x", f"api.test:{ECHO_PORT}"),
}
FORBIDDEN = {
    "path": ("x", "http://service-a/shut"),
    "caller": ("y", "http://service-a/open"),
    "host": ("x", "http://other.test/open"),
    "stranger": (STRANGER, "/open"),
    "port": ("x", f"api.test:{CLOSED_PORT}"),
}


class Load(contextlib.ExitStack):
    """One thread for each kind of call, which rests for `pause` seconds between calls.

    The node runs with NODE, or more. `pods` has x and y, `callee` is the server in service-a,
    `outside` is api.test's, and `dns` is the name server. `outcomes` counts each kind's statuses,
    with "broken" for no answer, and `answered` has the path and status of each HTTP answer.
    """

    def __init__(self, node, network, public_ca, pause=0.01):
        super().__init__()
        self.node = node
        self.outcomes = {kind: collections.Counter() for kind in (*ALLOWED, *FORBIDDEN)}
        self.answered = {}
        self.wrong = []
        self._pause = pause
        self._numbers = itertools.count()
        self._arrived = set()
        self._served = dict.fromkeys(self.outcomes, -1)  # the last call that ended as it should
        self._stopping = threading.Event()
        self._threads = []
        self._context = client_context(node.trust_bundle(), check_name=False)
        self._context.set_ecdh_curve("prime256v1")
        self.dns = network.dns_server({"api.test": [OUTSIDE], "other.test": [OUTSIDE]}, RESOLVER)
        self.outside = network.http_server(
            port=443, respond=self.respond, tls=public_ca.server_context("api.test", "other.test"))
        network.http_server(port=80, respond=self.respond)
        network.server(echo, port=ECHO_PORT)
        network.server(lambda wire: self.wrong.append("a forbidden port was dialled"),
                       port=CLOSED_PORT)
        self.pods = {name: node.start_pod(name) for name in "xy"}
        self.callee = node.serve("service-a", respond=self.respond)

    def __enter__(self):
        super().__enter__()
        self._stopping.clear()
        for pod in self.pods.values():
            pod.connect().close()  # finds its namespace before the threads race to
        self._threads = [threading.Thread(target=self._keep_calling, args=(kind,), daemon=True)
                         for kind in self.outcomes]
        for thread in self._threads:
            thread.start()
        with contextlib.ExitStack() as undo:
            undo.callback(self.stop)
            self.wait_served()
            undo.pop_all()
        self.callback(self.stop)
        return self

    def stop(self):
        """Lets the calls under way end, and judges them all. May be called twice."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        assert not self.wrong, self.wrong[:10]

    def wait_served(self, *kinds, timeout=PATIENCE):
        """Waits until a call begun from now on, of each kind, has passed or been denied by rule."""
        start = next(self._numbers)

        def lacking():
            return [kind for kind in kinds or self.outcomes if self._served[kind] < start]
        try:
            wait_for(lambda: self.wrong or not lacking(), timeout=timeout)
        except TimeoutError:
            raise TimeoutError(f"no service for {lacking()}: {self.outcomes}") from None
        assert not self.wrong, self.wrong[:10]

    def wait_outcome(self, kind, *outcomes):
        """Waits until one more call of that kind has ended in one of these ways."""
        def count():
            return sum(self.outcomes[kind][outcome] for outcome in outcomes)
        before = count()
        try:
            wait_for(lambda: count() > before)
        except TimeoutError:
            raise TimeoutError(f"no {outcomes} for {kind}: {self.outcomes[kind]}") from None

    def failures(self, *kinds):
        """How many allowed calls have not passed, of these kinds or of all."""
        return sum(count for kind in kinds or ALLOWED
                   for outcome, count in self.outcomes[kind].copy().items() if outcome != 200)

    def unaudited(self):
        """The paths of the calls that passed or were denied, and that the audit log lacks."""
        answered = {path for path, status in self.answered.copy().items() if status in (200, 403)}
        return answered - {line["path"] for line in self.node.audit()}

    def respond(self, request):
        """What every server answers. Give it to any further pod of service-a."""
        *_, kind, number = request.target.split("/")
        if kind in FORBIDDEN:
            self.wrong.append(f"{request.target} reached a server")
        if (request.headers.get("authorization") == f"Bearer {SECRET}") != (kind == "outside"):
            self.wrong.append(f"{request.target} came with {request.headers}")
        if request.target in self._arrived:
            self.wrong.append(f"{request.target} reached a server twice")
        self._arrived.add(request.target)
        last = number.isdigit() and int(number) % CALLS_A_CONNECTION == 0
        return response(request.body, headers=["Connection: close"] * last)

    def _dial(self, origin):
        if origin not in self.pods:
            return connect(self.callee.pod.ip, PUBLIC_PORT, source=origin)
        with self.pods[origin].inside():
            return connect("127.0.0.1", 3128)

    def _call(self, wire, kind, target, number):
        """Returns the status. Whatever passes is echoed."""
        path = f"/{kind}/{number}"
        body = path.encode() * 8
        if "/" in target:
            reply = wire.ask("POST", target + path, body=body)
            path = "/" + target.rpartition("/")[2] + path
            self.answered[path] = reply.status
            echoed = reply.body if path in self._arrived else None
        else:
            reply = wire.tunnel(target)
            echoed = reply.status == 200 and wire.send(body).read(len(body))
        if reply.status == (200 if kind in FORBIDDEN else 403):
            self.wrong.append(f"{path} got {reply.status}: {reply.body}")
        elif reply.status == 200 and echoed != body:
            self.wrong.append(f"{path} was acknowledged with {echoed}")
        return reply.status

    def _converse(self, kind):
        origin, target = {**ALLOWED, **FORBIDDEN}[kind]
        number = next(self._numbers)
        with self._dial(origin) as wire:
            if origin not in self.pods:
                try:
                    wire.start_tls(self._context)
                except ConnectionError:
                    if origin != STRANGER:
                        raise
                    self._served[kind] = number  # it may be turned away before any handshake
                    raise
            for _ in range(CALLS_A_CONNECTION if "/" in target else 1):
                status = self._call(wire, kind, target, number)
                self.outcomes[kind][status] += 1
                if status == (403 if kind in FORBIDDEN else 200):
                    self._served[kind] = number
                if status != 200 or self._stopping.wait(self._pause):
                    return
                number = next(self._numbers)

    def _keep_calling(self, kind):
        while not self._stopping.wait(self._pause):
            try:
                self._converse(kind)
            except TimeoutError:
                self.wrong.append(f"a call of the kind {kind} hung")
            except OSError:
                self.outcomes[kind]["broken"] += 1
            except Exception as error:
                self.wrong.append(f"a call of the kind {kind} raised {error!r}")
