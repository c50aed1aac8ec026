"""A stand-in for a director, which says to a real node whatever the test wants: also what no
director would. It shares no code with the product's."""

import contextlib
import ipaddress
import json
import queue
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from .bundles import Signer
from .network import OUTSIDE
from .pki import Authority
from .servers import Server, listen
from .simulated_session import VERSION, Kind, Outcome, Refusal, Type, frame, take_frame
from .wait import wait_for

POLL = 0.005


class Script:
    """The keys and the state that several ScriptedDirectors share, as real ones do a database."""

    def __init__(self, folder, domain="nova.internal"):
        self.root, self.workloads = Authority(folder, "director"), Authority(folder, "workloads")
        self.signer = Signer(folder, f"signer-{id(self)}")
        self.domain = domain
        self.directives, self.revision = {}, 0
        self.outcomes, self.reports, self.description = {}, {}, None
        self.sessions, self.received = [], []
        # For a test to set.
        self.tokens = {"token-1"}
        self.revoked = set()    # public keys
        self.node_seconds = 3600
        self.identity = None    # that every pod's certificate gets, in place of its own
        self.welcome = (50, 30000)  # the heartbeat and the silence, in ms
        self.silent = False
        self.put(Kind.TRUST, "trust", self.trust())

    def trust(self):
        certificate = self.root.certify(self.signer.public_key(), "nova:signer")
        statement = f"nova-trust 1\n{self.domain}\n{self.workloads.pem}"
        return certificate.public_bytes(serialization.Encoding.PEM) + \
            self.signer.token(statement.encode())

    def send(self, *fields):
        self.send_bytes(frame(*fields))

    def send_bytes(self, data):
        for outbox in self.sessions:
            outbox.put(data)

    def put(self, kind, name, body):
        """A body of None withdraws it."""
        self.revision += 1
        fields = self.directives[kind, name] = \
            (Type.DIRECTIVE, kind, name, self.revision, body is None, body or b"")
        self.send(*fields)

    def publish(self, policy, revision=None, node="node-1", signer=None):
        self.put(Kind.BUNDLE, "bundle", (signer or self.signer).compile(
            policy, revision or self.revision + 1, "--node", node))

    def outcome(self, kind=Kind.BUNDLE, name="bundle"):
        """Waits for the node's answer to the latest revision: the result, and why."""
        key = (kind, name, self.directives[kind, name][3])
        return wait_for(lambda: self.outcomes.get(key), f"an outcome for {name}")

    def count(self, kind):
        return self.received.count(kind)

    def _certify_node(self, name, key):
        certificate = self.root.certify(serialization.load_der_public_key(key), f"nova:node/{name}",
                                        seconds=self.node_seconds, subject=name)
        return Type.JOINED, name, certificate.public_bytes(serialization.Encoding.DER)

    def _certify_pod(self, tag, tenant, workload, address, seconds, key):
        identity = f"spiffe://{self.domain}/t/{tenant.decode()}/w/{workload.decode()}"
        certificate = self.workloads.certify(
            serialization.load_der_public_key(key), self.identity or identity,
            str(ipaddress.ip_address(address[12:])), seconds=seconds)
        return Type.CERTIFIED, tag, certificate.public_bytes(serialization.Encoding.DER), ""

    def answer(self, peer, kind, *fields):
        """Yields the frames that answer one. The peer is a certificate, or None."""
        self.received.append(kind)
        if kind == Type.JOIN and fields[3].decode() not in self.tokens:
            yield Type.REFUSED, Refusal.TOKEN, "the token is unknown"
        elif kind == Type.JOIN:
            self.tokens.remove(fields[3].decode())
            yield self._certify_node(fields[1].decode(), fields[2])
        elif peer.public_key().public_numbers() in self.revoked:
            yield Type.REFUSED, Refusal.REVOKED, "the node was deleted"
        elif kind == Type.HELLO:
            self.description = json.loads(fields[1])
            yield Type.WELCOME, VERSION, "node-1", *self.welcome
            yield from sorted(self.directives.values())
            yield Type.SYNCED,
        elif kind == Type.DESCRIBE:
            self.description = json.loads(fields[1])
        elif kind == Type.HEARTBEAT and not self.silent:
            yield Type.LEASE, fields[0], 15000
        elif kind == Type.OUTCOME:
            self.outcomes[fields[0], fields[1].decode(), fields[2]] = \
                Outcome(fields[3]), fields[4].decode()
        elif kind == Type.REPORT:
            self.reports[fields[1].decode()] = json.loads(fields[2])
        elif kind == Type.RENEW:
            yield self._certify_node("node-1", fields[0])
        elif kind == Type.CERTIFY:
            yield self._certify_pod(*fields)


class ScriptedDirector(Server):
    def __init__(self, script, port=8443, authority=None):
        """Its own certificate is from that authority, or else from the script's root."""
        self.script, self.url, self.ca_file = script, f"https://{OUTSIDE}:{port}", script.root.file
        context = (authority or script.root).server_context(OUTSIDE)
        context.set_alpn_protocols(["nova-session"])
        context.load_verify_locations(script.root.file)
        context.verify_mode = ssl.CERT_OPTIONAL
        self._context = context
        super().__init__(listen(OUTSIDE, port), self._talk)

    def _talk(self, wire):
        outbox, unread = queue.SimpleQueue(), bytearray()
        with contextlib.ExitStack() as stack:
            tls = stack.enter_context(self._context.wrap_socket(wire.socket.dup(), True))
            der = tls.getpeercert(binary_form=True)
            self.peer = peer = der and x509.load_der_x509_certificate(der)
            while True:
                while not outbox.empty():
                    tls.settimeout(None)
                    tls.sendall(outbox.get())
                tls.settimeout(POLL)
                with contextlib.suppress(TimeoutError):
                    if not (data := tls.recv(1 << 16)):
                        return
                    unread += data
                while fields := take_frame(unread):
                    if fields[0] == Type.HELLO:
                        self.script.sessions.append(outbox)
                        stack.callback(self.script.sessions.remove, outbox)
                    outbox.put(b"".join(frame(*each) for each in self.script.answer(peer, *fields)))
