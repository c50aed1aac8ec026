"""Nodes join a director, keep a session, and are trusted with no more than their own."""

import ipaddress
import signal
import ssl
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from harness import wait_for
from harness.director import Client, Refused as ApiRefused
from harness.simulated import SimulatedNode, Simulation, new_subnet
from harness.simulated_session import (VERSION, Identity, Kind, Refused, Session, Type, frame,
                                       join, new_key, public)

DIRECTOR = {"nodes": {"heartbeat": "100ms", "lease": "2m"}}


@pytest.fixture
def simulation():
    with Simulation() as made:
        yield made


def token_for(director, name):
    return director.operator.create_token(f"node:{name}")


def status(director, name):
    return director.operator.get("Node", name)["status"]


def hello(director, identity, **description):
    """A Session that has asked to start."""
    return Session(director, identity).send(
        Type.HELLO, VERSION, {"subnet": new_subnet(), **description})


def assert_refused(session, why):
    with session, pytest.raises(Refused, match=why):
        session.expect(None)


def test_a_node_joins_and_gets_a_snapshot_and_a_lease(director, simulation):
    node = simulation.join(director, token_for(director, "first"), labels={"rack": "7"})
    assert b"BEGIN CERTIFICATE" in node.directives[Kind.TRUST, "trust"].body
    wait_for(lambda: node.bundle and node.lease_end > time.monotonic() + 60, "a bundle and a lease")
    seen = status(director, "first")
    assert (seen["phase"], seen["labels"]) == ("Connected", {"rack": "7"})
    assert "heardAt" in seen
    assert node.description["subnet"] in director.operator.novactl("get", "nodes").stdout
    node.describe(images=["new"])
    wait_for(lambda: status(director, "first")["images"] == ["new"], "the new description")
    node.disconnect()
    wait_for(lambda: status(director, "first")["phase"] == "Disconnected", "its absence")


def test_a_token_joins_one_key_once_and_opens_nothing_else(director):
    token, key = token_for(director, "once"), new_key()
    with pytest.raises(ApiRefused):
        Client(director, token).list("Node")
    for wrong in ("", "unknown", director.operator.token):
        with pytest.raises(Refused, match="TOKEN: the join token is unknown"):
            join(director, wrong)
    with pytest.raises(Refused, match="is for once, but this node is named other"):
        join(director, token, "other")
    with pytest.raises(Refused, match="not on P-256"):
        join(director, token, key=ec.generate_private_key(ec.SECP384R1()))
    assert director.operator.get("Node", "once") is None

    join(director, token, "Once", key)
    with pytest.raises(Refused, match="TOKEN"):
        join(director, token)
    identity = join(director, token, key=key)  # as if the answer had been lost
    with hello(director, identity) as session:
        session.expect(Type.SYNCED)
    with pytest.raises(Refused, match="TOKEN"):
        join(director, token, key=key)
    assert token not in director.log()


def test_deleting_a_node_or_joining_again_revokes_its_key(director, simulation):
    old = simulation.join(director, token_for(director, "twice"))
    new = simulation.join(director, token_for(director, "twice"))
    assert "REVOKED" in str(wait_for(lambda: old.refusal, "the old key's end"))
    assert_refused(hello(director, old.identity), "REVOKED")
    new.beats = False
    director.operator.delete("Node", "twice")
    assert "REVOKED" in str(wait_for(lambda: new.refusal, "the new key's end"))
    assert_refused(hello(director, new.identity), "REVOKED")
    assert director.operator.get("Node", "twice") is None


def test_a_session_renews_only_the_key_that_opened_it(director):
    old = join(director, token_for(director, "renewer"))
    session = hello(director, old).send(Type.RENEW, public(old.key))
    new = Identity.joined(old.key, *session.expect(Type.JOINED))
    session.send(Type.RENEW, public(new_key()))
    with session, pytest.raises(Refused, match="another key needs a new token"):
        session.expect(Type.JOINED)
    with hello(director, new) as second:
        assert second.send(Type.HEARTBEAT, 42).expect(Type.LEASE) == [42, 120000]


def test_a_subnet_is_one_nodes_and_an_operator_may_pin_it(director, simulation):
    director.operator.apply("{kind: Node, metadata: {name: pinned}, spec: {subnet: 10.9.1.0/24}}")
    assert status(director, "pinned")["phase"] == "Pending"
    identity = join(director, token_for(director, "pinned"))
    assert_refused(hello(director, identity), "its Node's spec.subnet is 10.9.1.0/24")
    node = SimulatedNode(simulation, identity, {"subnet": "10.9.1.0/24"}).connect(director)
    rival = join(director, token_for(director, "rival"))
    for subnet in ("10.9.0.0/16", "10.9.1.128/25"):
        assert_refused(hello(director, rival, subnet=subnet), "overlaps that of pinned")
    director.operator.apply("{kind: Node, metadata: {name: pinned}, spec: {subnet: 10.9.2.0/24}}")
    wait_for(lambda: node.refusal, "the end of its session")
    with pytest.raises(ApiRefused, match=r"test.yaml:1:\d+: .*a subnet is IPv4"):
        director.operator.apply("{kind: Node, metadata: {name: n}, spec: {subnet: 0.0.0.0/0}}")


def test_bad_frames_end_only_their_own_session(director, simulation):
    bystander = simulation.join(director, token_for(director, "bystander"))
    identity = join(director, token_for(director, "rude"))
    assert_refused(hello(director, None), "needs a node's certificate")
    assert_refused(Session(director, identity).send(Type.HEARTBEAT, 1), "out of turn")
    assert_refused(Session(director, identity).send(Type.HELLO, 2, "later", 7), "speaks version 2")
    assert_refused(hello(director, identity, capacity={"pods": -1}), '"capacity" must be')
    assert_refused(hello(director, identity).send(Type.HEARTBEAT, "text"), "malformed")
    for who, data in ((None, frame(Type.JOIN, bytes(4096))[:4]), (identity, b"\xff" * 4),
                      (identity, b"\0\0\0\1x")):
        with Session(director, who) as session, pytest.raises(ConnectionAbortedError):
            session.socket.sendall(data)
            session.receive()
    with hello(director, identity) as session:
        assert session.send(31, "later").send(Type.HEARTBEAT, 5).expect(Type.LEASE)[0] == 5
    assert bystander.synced


def test_a_node_gets_certificates_only_for_pods_placed_on_it(director, simulation):
    director.operator.apply("""
        {kind: Organization, metadata: {name: acme}}\n---
        {kind: Project, metadata: {name: web, namespace: acme}}""")
    node = simulation.join(director, token_for(director, "holder"), images=["only-here"])
    director.operator.apply("{kind: Workload, metadata: {name: api}, spec: {image: only-here}}",
                            "acme/web")
    wait_for(lambda: node.pods, "its pod")
    key, subnet = new_key(), ipaddress.ip_network(node.description["subnet"])

    def certify(session, workload, address):
        session.send(Type.CERTIFY, 1, "web.acme", workload, address, 3600, public(key))
        return session.expect(Type.CERTIFIED)[1:]

    with hello(director, node.identity, **node.description) as session:
        certificate = x509.load_der_x509_certificate(certify(session, "api", subnet[5])[0])
        assert b"no pod of that workload" in certify(session, "other", subnet[5])[1]
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.UniformResourceIdentifier) == [
        "spiffe://nova.internal/t/web.acme/w/api"]
    with hello(director, join(director, token_for(director, "api")), subnet="10.8.0.0/24") as other:
        assert b"no pod of" in certify(other, "api", ipaddress.ip_address("10.8.0.5"))[1]
    # A pod's certificate has a node's name here, and must still not pass for it.
    with pytest.raises((ssl.SSLError, ConnectionError)) as failure:
        with hello(director, Identity("api", key, certificate)) as session:
            session.receive()
    assert not isinstance(failure.value, Refused)


def test_silence_and_expiry_end_a_connection(make_director):
    director = make_director(nodes={"greeting": "100ms"})
    with Session(director) as idle, pytest.raises(ConnectionAbortedError):
        idle.receive()
    assert director.reload(nodes={"lease": "300ms"})
    identity = join(director, token_for(director, "quiet"))
    with hello(director, identity) as quiet:
        quiet.expect(Type.WELCOME)
        with pytest.raises(ConnectionError):
            quiet.expect(None)
    wait_for(lambda: status(director, "quiet")["phase"] == "Disconnected", "its absence")
    assert director.reload(nodes={"lease": "2m", "certificate_lifetime": "2s"})
    session = hello(director, identity).send(Type.RENEW, public(identity.key))
    assert_refused(session, "certificate has expired")


def test_any_director_serves_a_node_and_ends_its_session_at_another(make_director, postgres,
                                                                    simulation):
    database = postgres.database()
    one, two = (make_director(database=database, start=False, **DIRECTOR).start(wait=False)
                for _ in range(2))
    one.wait_ready(), two.wait_ready()
    if not one.token_file.exists():
        one, two = two, one
    operator = one.operator
    node = simulation.join(one, operator.create_token("node:roamer"))
    node.beats = False
    twin = SimulatedNode(simulation, node.identity, node.description).connect(two)
    assert "REPLACED" in str(wait_for(lambda: node.refusal, "the first session's end"))
    assert operator.get("Node", "roamer")["status"]["phase"] == "Connected"
    two.stop(signal.SIGKILL)
    wait_for(lambda: not twin.synced, "the second session's end")
    assert node.connect(one).directives[Kind.TRUST, "trust"].body == \
        twin.directives[Kind.TRUST, "trust"].body
