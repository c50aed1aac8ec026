"""runtime.push, against a collector made with grpcio from the shipped .proto."""

import concurrent.futures
import importlib.util
import os
import signal
import ssl
import subprocess
import sys
import threading
import time

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import Authority, wait_for
from harness.commands import check_config
from harness.node import ROOT
from harness.servers import Server, listen
from harness.wait import PATIENCE
from jail.stand_in import C, StandIns

HOST, PORT = "collector.test", 9443
QUEUE_MAX = 4096
POLICY = """
workloads: [{ name: x, tenant: t }]
rules:
  - { id: out, from: { workload: x }, to: { external: "*.pod.test", port: 80 } }
---
apiVersion: runtime.nirmata.io/v1alpha1
kind: RuntimePolicy
metadata: { name: closed }
spec:
  mode: enforce
  podSelector: {}
  behaviors: [{ network: { deny: { values: ["*"] } } }]
"""


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/proxy/rpc",
                    f"--python_out={folder}", "finding.proto"], check=True)
    spec = importlib.util.spec_from_file_location("finding_pb2", folder / "finding_pb2.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Collector:
    """`answer(batch, context)` gives the count to acknowledge. `seen` has every finding read."""

    def __init__(self, messages, identity, clients):
        self.seen, self.callers = [], []
        self.answer = lambda batch, context: len(batch)
        self._messages = messages
        handler = grpc.stream_unary_rpc_method_handler(
            self._report, messages.Finding.FromString, messages.Ack.SerializeToString)
        self._server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), [
            grpc.method_handlers_generic_handler("finding.FindingService", {"Report": handler})])
        self._server.add_secure_port(f"127.0.0.1:{PORT}", grpc.ssl_server_credentials(
            [(identity.file.read_bytes(),) * 2], clients.pem.encode(), require_client_auth=True))
        self._server.start()

    def _report(self, findings, context):
        batch = list(findings)
        self.callers.append(context.auth_context()["x509_common_name"][0].decode())
        self.seen += batch
        return self._messages.Ack(accepted=self.answer(batch, context) if batch else 0)

    def targets(self):
        return [finding.target for finding in self.seen]

    def stop(self):
        self._server.stop(0).wait(PATIENCE)


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path, "Collector CA")


@pytest.fixture
def collect(network, messages, ca):
    made = []

    def make(identity=None, clients=ca):
        made.append(Collector(messages, identity or ca.issue(HOST, "127.0.0.1"), clients))
        return made[-1]
    yield make
    for each in made:
        each.stop()


def give_identity(node, identity):
    for name in ("tls.crt", "tls.key"):
        node.write_secret(f"push_auth/{name}", identity.file.read_text())


@pytest.fixture
def pusher(make_node, ca):
    """A node that is yet to be started."""
    node = make_node(POLICY, start=False, dns={"hosts": {HOST: "127.0.0.1"}},
                     runtime={"push": {"target": f"{HOST}:{PORT}"}})
    node.write_secret("push_auth/ca.crt", ca.pem)
    give_identity(node, ca.issue(cn="node-1"))
    return node


def call(node, *hosts):
    node.run("x", "curl", "-s", *(f"http://{host}/" for host in hosts))


def lost(node, reason):
    return node.metric("nova_events_dropped_total", source="push", reason=reason)


def delivered(node):
    return node.metric("nova_events_total", source="push")


def wait_up(node):
    wait_for(lambda: node.metric("nova_event_source_up", source="push") == 1, "the push to work")


def wait_fault(node, words):
    wait_for(lambda: words in node.novactl("status", check=False).stdout, f"status: {words}")
    assert node.metric("nova_event_source_up", source="push") == 0


def test_a_denial_reaches_the_collector_under_the_nodes_certificate(pusher, collect):
    collector = collect()
    pusher.start()
    wait_up(pusher)
    pusher.run("x", "curl", "-s", "http://a.pod.test/", "http://a.pod.test/", flags=["--name", "p"])
    wait_for(lambda: sum(finding.count for finding in collector.seen) == 2)
    finding = collector.seen[0]
    assert (finding.policy_name, finding.behavior, finding.target) == (
        "closed", "network", "a.pod.test")
    assert (finding.result, finding.verdict, finding.enforced) == ("fail", "deny", True)
    assert (finding.pod.node_name, finding.pod.namespace, finding.pod.workload,
            finding.pod.name) == ("node-1", "t", "x", "p")
    assert (finding.net.dest_host, finding.net.dest_port) == ("a.pod.test", 80)
    assert abs(finding.timestamp.seconds - time.time()) < 2 * PATIENCE
    assert finding.fingerprint in pusher.novactl("findings", "--json").stdout
    assert set(collector.callers) == {"node-1"}
    wait_for(lambda: delivered(pusher) == len(collector.seen))


def test_nothing_goes_to_a_collector_that_is_not_the_one_named(pusher, collect, ca, tmp_path):
    pusher.start()
    call(pusher, "a.pod.test")
    wait_fault(pusher, "cannot connect: Connection refused")
    stranger = Authority(tmp_path, "Stranger")
    for arguments, words in [
            ({"identity": stranger.issue(HOST)}, "unable to get local issuer"),
            ({"identity": ca.issue("other.test")}, "hostname mismatch"),
            ({"identity": ca.issue(HOST, expired=True)}, "certificate has expired"),
            ({"clients": stranger}, "closed the connection")]:
        wrong = collect(**arguments)
        pusher.reload()
        wait_fault(pusher, words)
        wrong.stop()
        assert wrong.callers == []
    for tls, handler, words in [
            (None, lambda wire: wire.send(b"HTTP/1.1 400 No\r\n\r\n").read_some(), "TLS failed"),
            (ca.server_context(HOST), lambda wire: wire.read_some(), "does not offer HTTP/2")]:
        with Server(listen("127.0.0.1", PORT), handler, tls):
            pusher.reload()
            wait_fault(pusher, words)

    collector = collect()
    pusher.reload()
    wait_for(lambda: collector.targets() == ["a.pod.test"])
    assert lost(pusher, "send_failed") == 0


def test_a_server_that_refuses_the_nodes_certificate_is_quoted(pusher, ca, tmp_path):
    tls = ca.server_context(HOST)
    tls.set_alpn_protocols(["h2"])
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(Authority(tmp_path, "Stranger").file)
    with Server(listen("127.0.0.1", PORT), lambda wire: wire.read_some(), tls):
        wait_fault(pusher.start(), "alert unknown ca")


def test_a_full_queue_drops_its_oldest_and_counts_them(pusher, collect):
    pusher.start()
    call(pusher, "first.pod.test")
    wait_for(lambda: "first.pod.test" in pusher.novactl("findings").stdout)
    for part in range(8):
        call(pusher, f"h{part}-[1-{QUEUE_MAX // 8}].pod.test")
    wait_for(lambda: lost(pusher, "queue_full") == 1)
    collector = collect()
    pusher.reload()
    wait_for(lambda: delivered(pusher) == QUEUE_MAX)
    assert len(set(collector.targets()) - {"first.pod.test"}) == len(collector.seen) == QUEUE_MAX


def test_what_is_not_acknowledged_is_sent_again_and_then_counted_as_lost(pusher, collect):
    collector = collect()
    collector.answer = lambda batch, context: context.abort(grpc.StatusCode.INTERNAL, "disk full")
    call(pusher.start(), "a.pod.test")
    wait_for(lambda: lost(pusher, "send_failed") == 1)
    assert collector.targets() == ["a.pod.test"] * 3
    assert len({finding.id for finding in collector.seen}) == 1
    assert "INTERNAL: disk full" in pusher.log()

    collector.answer = lambda batch, context: 0
    pusher.reload()
    call(pusher, "b.pod.test")
    wait_for(lambda: lost(pusher, "send_failed") == 2)
    assert collector.targets().count("b.pod.test") == 1
    assert delivered(pusher) == 0


def test_a_collector_that_hangs_holds_up_neither_reports_nor_the_exit(pusher, collect):
    collector, released = collect(), threading.Event()
    collector.answer = lambda batch, context: int(released.wait(PATIENCE))
    pusher.configure(timeouts={"request_head": "300ms"})
    try:
        call(pusher.start(), "a.pod.test")
        wait_for(lambda: "has not acknowledged in time" in pusher.log())
        pusher.reload(timeouts=None)
        call(pusher, "b.pod.test")
        assert "b.pod.test" in pusher.novactl("findings").stdout
        assert pusher.stop() == 0
        assert "did not exit" not in pusher.log()
        assert "findings were never acknowledged" in pusher.log()
    finally:
        released.set()


def test_the_last_findings_are_sent_at_exit(pusher, collect):
    collector = collect()
    wait_up(pusher.start())
    call(pusher, "last.pod.test")
    assert pusher.stop() == 0
    assert collector.targets() == ["last.pod.test"]


def test_a_reload_by_signal_waits_for_a_keeper_to_ask(pusher):
    """So does the one that ends an upgrade, whose keeper may start after its engine."""
    keeper, = pusher.start().children("keeper")
    pusher.process.send_signal(signal.SIGSTOP)
    try:
        pusher.kill_child(keeper)
        pusher.process.send_signal(signal.SIGHUP)
    finally:
        pusher.process.send_signal(signal.SIGCONT)
    wait_for(lambda: " reload" in pusher.log())
    assert "reloaded" in pusher.log()


def test_bad_files_are_refused_at_start_and_at_reload(pusher, collect, ca):
    collector, key = collect(), pusher.secrets_dir / "push_auth/tls.key"
    key.unlink()
    refusal = check_config(pusher)
    assert refusal.returncode == 1 and f"runtime.push: {key}: No such file" in refusal.stderr
    assert pusher.start(wait=False).stop(None) == 1
    assert f"runtime.push: {key}: No such file or directory" in pusher.log()
    pusher.expected_deaths = 1

    give_identity(pusher, ca.issue(cn="node-1"))
    assert check_config(pusher).returncode == 0
    assert not pusher.run_dir.joinpath("novad.sock").exists()
    wait_up(pusher.start())
    for name, text, words in [
            ("tls.key", ca.issue().file.read_text(), "the key is not the certificate's"),
            ("tls.crt", "", "it holds no certificate in PEM"),
            ("ca.crt", ca.pem[:200], "a certificate in it is damaged or cut short")]:
        pusher.write_secret(f"push_auth/{name}", text)
        for refusal in (pusher.reload(check=False), check_config(pusher),
                        pusher.novactl("upgrade", check=False)):
            assert refusal.returncode == 1
            assert f"push_auth/{name}: {words}" in refusal.stderr
    call(pusher, "a.pod.test")
    wait_for(lambda: collector.targets() == ["a.pod.test"])


def test_an_expired_certificate_stops_the_push_but_not_the_node(pusher, ca):
    give_identity(pusher, ca.issue(expired=True))
    wait_fault(pusher.start(), "push_auth/tls.crt: the certificate has expired")
    assert "warning" in pusher.reload().stderr


def test_a_reload_takes_up_new_files_and_a_new_target(pusher, collect, ca, tmp_path):
    collector = collect()
    wait_up(pusher.start())
    give_identity(pusher, Authority(tmp_path, "Middle", ca).issue(
        cn="renewed", key=rsa.generate_private_key(65537, 2048)))
    pusher.write_secret("push_auth/ca.crt", "\ufeff" + ca.pem.replace("\n", "\r\n"))
    pusher.reload()
    wait_for(lambda: collector.callers[-1] == "renewed")

    pusher.reload(runtime={})
    call(pusher, "unsent.pod.test")
    wait_for(lambda: "unsent.pod.test" in pusher.novactl("findings").stdout)
    pusher.reload(runtime={"push": {"target": f"127.0.0.1:{PORT}"}})
    call(pusher, "sent.pod.test")
    wait_for(lambda: collector.targets() == ["sent.pod.test"])


def test_it_outlives_its_collector_its_helpers_and_an_upgrade(pusher, collect):
    first = collect()
    wait_up(pusher.start())
    first.stop()
    for role in ("keeper", "dialer"):
        pusher.kill_child(pusher.children(role)[0])
    collector = collect()
    pusher.wait_ready()
    call(pusher, "a.pod.test")
    wait_for(lambda: collector.targets() == ["a.pod.test"])

    elder, = pusher.children("observer")
    pusher.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: pusher.children("observer") not in ([], [elder]))
    pusher.wait_ready()
    call(pusher, "b.pod.test")
    wait_for(lambda: collector.targets() == ["a.pod.test", "b.pod.test"])

    wait_for(lambda: len(pusher.children("observer")) == 1)
    pusher.kill_child(*pusher.children("observer"))
    wait_for(lambda: lost(pusher, "observer_died") == 1)


@pytest.fixture
def observers(network, tmp_path_factory, monkeypatch):
    with StandIns(tmp_path_factory.mktemp("stand-in"), "observer") as stand_ins:
        monkeypatch.setattr("harness.node.BUILD", stand_ins.tree)
        yield stand_ins


def test_the_observer_gets_no_key_and_no_connection_but_to_the_target(observers, pusher, ca):
    """The test takes the observer's place. The file of authorities holds a key too."""
    identity = ca.issue()
    give_identity(pusher, identity)
    pusher.write_secret("push_auth/ca.crt", identity.file.read_text())
    pusher.start()
    keeper, dialer = observers[0].signer, observers[0].dialer
    _, _, why, serial, roots, chain = keeper.call(C.PEER_UPLINK_IDENTITY, 1, 0, 0)
    certificate = "-----BEGIN CERT" + identity.file.read_text().split("-----BEGIN CERT")[1]
    assert (why, roots, chain) == (b"", *[ssl.PEM_cert_to_DER_cert(certificate)] * 2)
    assert keeper.call(C.PEER_SIGN, 2, 0, serial, bytes(32))[2] != b""
    assert keeper.call(C.PEER_SIGN, 3, 0, serial - 1, bytes(32))[2] == b""

    with listen("127.0.0.1", PORT), listen("127.0.0.1", PORT + 1):
        assert dialer.call(C.PEER_DIAL_FETCH, 4, HOST, PORT + 1)[2] == C.DIAL_DENIED
        assert dialer.call(C.PEER_DIAL_FETCH, 5, "127.0.0.1", PORT)[2] == C.DIAL_DENIED
        answer = dialer.call(C.PEER_DIAL_FETCH, 6, HOST, PORT)
        assert answer[2] == C.DIAL_DONE
        os.close(answer[-1])
    pusher.reload(runtime={})
    assert keeper.call(C.PEER_SIGN, 7, 0, serial, bytes(32))[2] == b""
