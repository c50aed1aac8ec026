"""The built-in CA, and the certificates that it gives to pods and to callers outside."""

import concurrent.futures
import datetime
import ipaddress
import stat
import subprocess
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.x509.oid import ExtendedKeyUsageOID

from harness import PATIENCE, client_context, connect, response, wait_for
from harness.pki import Identity

POLICY = """
workloads:
  - { name: x, tenant: t }
  - name: service-a
    tenant: t
    ports:
      - { name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }
      - { name: public, port: 8443, target_port: 8080, mode: tls, protocol: http }
rules:
  - { id: x-to-a, from: { workload: x }, to: { workload: service-a, port: https } }
  - { id: anyone, from: { cidr: 127.0.0.0/8 }, to: { workload: service-a, port: public } }
"""
NODE = {"policy": POLICY}


def served_certificate(bundle, pod):
    """What a client that checks the chain, the dates and the name is shown."""
    with connect(pod.ip, 8443) as wire:
        wire.start_tls(client_context(bundle), "service-a.t.nova")
        return x509.load_der_x509_certificate(wire.tls.getpeercert(binary_form=True))


def verifies_strictly(bundle, certificate, purpose):
    command = ["openssl", "verify", "-x509_strict", "-check_ss_sig", "-purpose", purpose,
               "-no-CApath", "-no-CAstore", "-CAfile", bundle]
    return subprocess.run(command, input=certificate.public_bytes(serialization.Encoding.PEM),
                          timeout=PATIENCE).returncode == 0


def extension(certificate, kind):
    return certificate.extensions.get_extension_for_class(kind).value


def names(certificate):
    return [name.value for name in extension(certificate, x509.SubjectAlternativeName)]


def test_pod_certificate_is_a_strict_x509_svid(node, service_a):
    bundle = node.trust_bundle()
    leaf = served_certificate(bundle, service_a.pod)
    assert names(leaf) == ["spiffe://nova.internal/t/t/w/service-a", "service-a.t.nova",
                           "service-a", ipaddress.ip_address(service_a.pod.ip)]
    assert verifies_strictly(bundle, leaf, "sslserver")
    assert verifies_strictly(bundle, leaf, "sslclient")
    assert leaf.public_key().curve.name == "secp256r1"
    assert not extension(leaf, x509.BasicConstraints).ca
    assert not extension(leaf, x509.KeyUsage).key_cert_sign
    lifetime = leaf.not_valid_after - leaf.not_valid_before
    assert datetime.timedelta(hours=1) < lifetime < datetime.timedelta(hours=1, minutes=2)

    root = x509.load_pem_x509_certificate(bundle.read_bytes())
    assert names(root) == ["spiffe://nova.internal"]
    assert extension(root, x509.BasicConstraints) == x509.BasicConstraints(True, 0)
    assert "PRIVATE" not in bundle.read_text()
    replica = served_certificate(bundle, node.serve("service-a").pod)
    assert replica.public_key().public_numbers() != leaf.public_key().public_numbers()


@pytest.mark.node(certificate_lifetime="2s", workers=2)
def test_keys_rotate_under_load_with_no_failed_request(node, service_a):
    service_a.respond = lambda request: response(headers=["Connection: close"])
    bundle, x = node.trust_bundle(), node.start_pod("x")
    keys, finished = set(), threading.Event()

    def call():
        statuses = set()
        while not finished.is_set():
            statuses.add(x.ask("GET", "http://service-a/", "Connection: close").status)
        return statuses

    def outlived_two_certificates():
        keys.add(served_certificate(bundle, service_a.pod).public_key().public_numbers().x)
        return len(keys) >= 5

    x.connect()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            wait_for(outlived_two_certificates, "four rotations")
        finally:
            finished.set()
        assert [caller.result() for caller in callers] == [{200}, {200}]


def test_authority_is_private_and_outlives_the_daemon(node):
    path, bundle = node.state_dir / "authority.pem", node.trust_bundle().read_text()
    stored = path.read_text()
    assert stored.startswith("nova-authority 1\n") and stored.endswith(bundle)
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (0o600, 0)
    assert node.stop() == 0
    node.start()
    assert (node.trust_bundle().read_text(), path.read_text()) == (bundle, stored)


def test_unusable_authority_stops_start_up_and_is_left_alone(node, make_node):
    path, mark = node.state_dir / "authority.pem", "-----BEGIN CERTIFICATE"
    good, other = path.read_text(), (make_node().state_dir / "authority.pem").read_text()
    node.stop()
    path.with_suffix(".pem.spare").unlink()
    for text, domain, cause in (
            ("", None, "damaged"),
            (good[:-100], None, "damaged"),
            (good[:good.index(mark)] + other[other.index(mark):], None, "damaged"),
            (good.replace("nova-authority 1", "nova-authority 2"), None, "version is unknown"),
            (good + "\n" * 30000, None, "File too large"),
            (good, "other.test", "another trust domain")):
        path.write_text(text)
        node.configure(trust_domain=domain)
        seen = len(node.log())
        node.expected_deaths += 1
        node.start(wait=False)
        assert node.stop(None) == 1
        complaint, = (line for line in node.log()[seen:].splitlines() if str(path) in line)
        assert cause in complaint and "move it away" in complaint
        assert path.read_text() == text


def test_issued_certificate_is_for_a_client_and_never_a_workload(node, service_a, tmp_path):
    bundle, issued = node.trust_bundle(), tmp_path / "issued.pem"
    issued.write_text(node.novactl("ca", "issue", "x", "--lifetime", "2d").stdout)
    leaf = x509.load_pem_x509_certificate(issued.read_bytes())
    assert (names(leaf), leaf.subject.rfc4514_string()) == (
        ["spiffe://nova.internal/external/x"], "CN=x")
    assert list(extension(leaf, x509.ExtendedKeyUsage)) == [ExtendedKeyUsageOID.CLIENT_AUTH]
    assert verifies_strictly(bundle, leaf, "sslclient")
    assert not verifies_strictly(bundle, leaf, "sslserver")
    assert (leaf.not_valid_after - leaf.not_valid_before).days == 2

    def call():
        with connect(service_a.pod.ip, 443) as wire:
            wire.start_tls(client_context(bundle, Identity(issued)), "service-a")
            return wire.ask("GET", "/", "Host: service-a")

    # The rule for the workload x does not admit the caller x.
    with pytest.raises(OSError):
        call()
    node.reload(POLICY + "  - { id: outside, from: { external_ca: node, cn: x },"
                " to: { workload: service-a, port: https } }")
    assert call().status == 200
    assert [request.headers["x-nova-peer"] for request in service_a.requests] == names(leaf)


def test_name_that_could_pass_for_another_identity_is_refused(node):
    for name in ("", "..", "../t/t/w/x", "a/b", "%2e%2e", "a,URI:b:c", "a\nb", "é", "a" * 64):
        result = node.novactl("ca", "issue", name, check=False)
        assert (result.returncode, result.stdout) == (1, ""), name
        assert "a caller's name is" in result.stderr


@pytest.mark.parametrize("role", ["keeper", "dialer"])
def test_service_returns_after_a_child_is_killed(node, service_a, role):
    bundle, x = node.trust_bundle().read_text(), node.start_pod("x")
    assert x.ask("GET", "http://service-a/").status == 200
    node.kill_child(*node.children(role))
    node.wait_ready()
    wait_for(lambda: x.ask("GET", "http://service-a/").status == 200, "the old pod's call")
    assert node.curl("x", "http://service-a/").status == 200
    assert node.trust_bundle().read_text() == bundle
    assert served_certificate(node.trust_bundle(), service_a.pod)
