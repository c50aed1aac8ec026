"""Identities from SPIRE's Delegated Identity API, against a stand-in for its agent."""

import concurrent.futures
import socket
import ssl
import struct
import subprocess
import threading

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness import OUTSIDE, PATIENCE, client_context, connect, echo, process, wait_for
from harness.pki import Identity
from harness.process import memory_holds
from harness.spire import Agent, Signer
from test_upgrade import Load, posts

POLICY = """
workloads:
  - { name: x, tenant: t }
  - name: service-a
    tenant: t
    ports:
      - { name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }
  - { name: db, tenant: t, ports: [{ name: sql, port: 5432, target_port: 8080, protocol: tcp }] }
rules:
  - { id: x-to-a, from: { workload: x }, to: { workload: service-a, port: https } }
  - { id: x-to-db, from: { workload: x }, to: { workload: db, port: sql } }
  - { id: web, from: { workload: x }, to: { external: api.test, port: 443 },
      http: { methods: GET } }
"""
DOMAIN = "spiffe://nova.internal"
ROOT = Signer()
SIGNER = Signer(ROOT)


def id_of(workload):
    return f"{DOMAIN}/t/t/w/{workload}"


def register(agent, workload, signer=SIGNER, **options):
    agent.register(f"nova:tenant:t nova:workload:{workload}",
                   signer.svid(id_of(workload), **options))


@pytest.fixture
def agent():
    with Agent({DOMAIN: [ROOT]}) as made:
        for workload in "x", "service-a", "db":
            register(made, workload)
        yield made.start()


@pytest.fixture
def node(agent, make_node):
    return make_node(POLICY, spire={"socket": str(agent.socket)},
                     dns={"hosts": {"api.test": OUTSIDE}})


def call(pod):
    return pod.ask("GET", "http://service-a/")


def wait_reason(pod, cause):
    def explained():
        row = pod.endpoint()
        return row and row["state"] == "PENDING" and cause in row.get("reason", "")
    wait_for(explained, f"{pod.name} to be PENDING for: {cause}")
    pod.wait_state("PENDING")


def served_certificate(node, server):
    """Verified by the node's bundle. In TLS 1.3, a caller sees it before it is refused."""
    context = client_context(node.trust_bundle(), check_name=False)
    with connect(server.pod.ip, 443) as wire:
        return wire.start_tls(context).tls.getpeercert()


def test_pods_call_each_other_with_svids_that_only_the_keeper_holds(node, agent):
    key = ec.generate_private_key(ec.SECP256R1())
    register(agent, "x", key=key)
    register(agent, "service-a", key=rsa.generate_private_key(65537, 2048))
    service_a, x = node.serve("service-a"), node.start_pod("x", name="x-1")
    assert call(x).status == 200
    assert service_a.requests[0].headers["x-nova-peer"] == id_of("x")
    assert node.novactl("ca", "export").stdout == ROOT.pem
    assert served_certificate(node, service_a)["subject"] == ((("organizationName", "SPIRE"),),)
    assert {"nova:tenant:t", "nova:workload:x", "nova:pod:x-1"} in agent.streams
    scalar = key.private_numbers().private_value.to_bytes(32, "big")
    for role in "worker", "engine", "dialer", "socket":
        assert not any(memory_holds(pid, scalar, scalar[::-1]) for pid in node.children(role))
    x.stop()
    wait_for(lambda: len(agent.streams) == 1, "the pod's stream to close")


def test_pod_is_pending_and_cannot_call_until_it_has_its_own_svid(node, agent, network, public_ca):
    service_a = node.serve("service-a")
    network.http_server(port=443, tls=public_ca.server_context("api.test"))
    entry = "nova:tenant:t nova:workload:x"
    near_misses = [SIGNER.svid(each) for each in (
        id_of("service-a"), id_of("x") + "/y", id_of("X"), "spiffe://other.test/t/t/w/x")]
    agent.register(entry, *near_misses)
    x = node.start_pod("x", state="PENDING")
    wait_reason(x, f"no entry in SPIRE gives its selectors the ID {id_of('x')}")
    refusal = call(x)
    assert refusal.status == 503 and b"it has no SVID" in refusal.body
    assert service_a.requests == []
    assert node.curl("x", "https://api.test/").status == 200  # intercepted, by the node's own CA
    register(agent, "x", sent_key=ec.generate_private_key(ec.SECP256R1()))
    wait_reason(x, "SPIRE's SVID is refused: the key is not the certificate's")
    agent.register(entry, *near_misses, SIGNER.svid(id_of("x")))
    assert call(x.wait_state("READY")).status == 200


def test_svids_and_roots_rotate_with_no_failed_request(node, agent):
    service_a, x = node.serve("service-a"), node.start_pod("x")
    new_root, done = Signer(), threading.Event()

    def load():
        statuses = set()
        while not done.is_set():
            with x.connect_egress() as wire:
                statuses.add(wire.ask("GET", "http://service-a/").status)
        return statuses

    with concurrent.futures.ThreadPoolExecutor() as pool:
        statuses = pool.submit(load)
        try:
            agent.set_bundles({DOMAIN: [ROOT, new_root]})
            wait_for(lambda: node.trust_bundle().read_text() == ROOT.pem + new_root.pem)
            old = served_certificate(node, service_a)
            for workload in "x", "service-a":
                register(agent, workload, new_root)
            wait_for(lambda: served_certificate(node, service_a)["issuer"] != old["issuer"])
            agent.set_bundles({"nova.internal": [new_root]})
            wait_for(lambda: node.trust_bundle().read_text() == new_root.pem)
        finally:
            done.set()
        assert statuses.result() == {200}
    assert call(node.start_pod("x")).status == 200
    register(agent, "x")
    assert call(node.start_pod("x")).status == 502


def test_no_other_authority_can_claim_a_workload(node, agent, tmp_path):
    federated = Signer()
    agent.set_bundles({"spiffe://other.test": [federated], DOMAIN: [ROOT]})
    service_a = node.serve("service-a")
    register(agent, "x", federated)
    assert call(node.start_pod("x")).status == 502
    node.wait_audit(direction="ingress", verdict="deny")

    own_ca = node.state_dir / "authority.pem"
    forged = tmp_path / "forged.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "group:P-256", "-nodes",
                    "-subj", "/CN=x", "-CA", own_ca, "-CAkey", own_ca, "-keyout", forged,
                    "-out", forged, "-addext", f"subjectAltName=URI:{id_of('x')}",
                    "-addext", "basicConstraints=CA:false"], check=True, capture_output=True)
    context = client_context(node.trust_bundle(), Identity(forged), check_name=False)
    with connect(service_a.pod.ip, 443) as wire, pytest.raises((ssl.SSLError, OSError)):
        wire.start_tls(context).ask("GET", "/", "Host: service-a")
    node.wait_audit(2, direction="ingress", verdict="deny", peer=id_of("x"))
    assert service_a.requests == []


def test_outage_is_ridden_out_until_the_svid_expires(node, agent):
    service_a, x = node.serve("service-a"), node.start_pod("x")
    db = node.start_pod("db", state=None)
    db.server(echo)
    db.wait_state("READY")
    agent.stop()
    wait_for(lambda: "cannot reach the SPIRE agent" in node.log(), "the outage to be noticed")
    assert call(x).status == 200  # a new handshake, which leaves a pooled connection
    tunnel = x.connect()
    tunnel.send("CONNECT db:5432 HTTP/1.1\r\nHost: db:5432\r\n\r\n")
    assert tunnel.read_head().status == 200
    late = node.start_pod("x", state="PENDING")
    wait_reason(late, "it has no SVID: cannot reach the SPIRE agent")

    agent.start()
    late.wait_state("READY")
    assert tunnel.send("ping").read_some() == b"ping"
    register(agent, "x", seconds=4)
    # Its SVID comes after the others', on the same connection. A slow start may outlast it.
    last = node.start_pod("x", state=None).wait_state("PENDING", "READY")
    wait_for(lambda: last.endpoint()["state"] == "READY" or "expired" in x.endpoint()["reason"])
    agent.stop()
    wait_reason(x, "its SVID has expired: ")
    refusal = call(x)
    assert refusal.status == 503 and b"its SVID has expired" in refusal.body
    assert len(service_a.requests) == 1
    node.wait_audit(direction="egress", dest="db:5432", open=None)

    register(agent, "x")
    agent.start()
    assert call(x.wait_state("READY")).status == 200


def test_callee_that_loses_its_entry_takes_no_more_requests(node, agent):
    service_a, x = node.serve("service-a"), node.start_pod("x")
    assert call(x).status == 200
    agent.register("nova:tenant:t nova:workload:service-a")
    wait_reason(service_a.pod, "no entry in SPIRE")
    assert call(x).status == 503 and len(service_a.requests) == 1


def test_restarts_and_an_upgrade_leave_pods_ready(node, agent):
    service_a, x = node.serve("service-a"), node.start_pod("x")
    for role in "engine", "keeper":
        node.kill_child(*node.children(role))
        node.wait_ready()
        assert call(x).status == 200
    node.novactl("upgrade")
    assert call(x).status == 200
    assert call(node.start_pod("x")).status == 200
    assert len(service_a.requests) == 4 and "PENDING again" not in node.log()


def test_upgrade_under_load_waits_for_a_slow_agent(node, agent):
    _, x = node.serve("service-a"), node.start_pod("x")
    agent.delay = 0.5
    with Load({"kept": posts(x.connect_egress, "http://service-a/"),
               "fresh": posts(x.connect_egress, "http://service-a/", limit=1)}) as load:
        load.advance()
        node.novactl("upgrade")
        load.advance(20)


def test_upgrade_is_refused_while_it_would_lose_the_last_svids(node, agent):
    _, x = node.serve("service-a"), node.start_pod("x")
    agent.stop()
    wait_for(lambda: "cannot reach the SPIRE agent" in node.log(), "the outage to be noticed")
    assert "SPIRE is failing" in node.novactl("upgrade", check=False).stderr
    node.kill_child(*node.children("engine"))
    node.wait_ready()
    assert "SPIRE is failing" in node.novactl("upgrade", check=False).stderr
    assert call(x).status == 200
    agent.start()
    wait_for(lambda: node.novactl("upgrade", check=False).returncode == 0, "an upgrade")
    assert call(x).status == 200


def test_no_volume_shows_the_agents_socket(node, agent):
    agent.socket.parent.chmod(0o755)
    shown = node.run("x", "sh", "-c", "test -d /spire && ! test -S /spire/admin.sock",
                     flags=("--volume", f"{agent.socket.parent}:/spire"))
    assert (shown.returncode, shown.stderr) == (0, "")


def test_agent_that_refuses_or_has_another_domain_is_named(node, agent):
    agent.stop()
    agent.refusal = "caller not configured as an authorized delegate"
    agent.start()
    x = node.start_pod("x", state="PENDING")
    wait_reason(x, f"PERMISSION_DENIED: {agent.refusal}")
    agent.set_bundles({"spiffe://example.org": [ROOT]})
    agent.refusal = None
    wait_reason(x, "has no bundle for trust_domain: nova.internal")


def test_silent_agent_can_attest_its_caller_and_holds_up_nothing(make_node, agent):
    agent.stop()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(PATIENCE)
        listener.bind(str(agent.socket))
        listener.listen()
        node = make_node(POLICY, spire={"socket": str(agent.socket)},
                         timeouts={"handshake": "300ms"})
        with listener.accept()[0] as peer:
            wait_reason(node.start_pod("x", state="PENDING"), "answer")
            pid, uid, _ = struct.unpack("3i", peer.getsockopt(
                socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            # SPIRE looks at this process again for every stream.
            assert uid == 0 and process.alive(pid) and pid in node.children("socket")
            assert "no trust bundle yet" in node.novactl("ca", "export", check=False).stderr
