"""SupervisorControl.SyncEndpoints, against an agent made with grpcio from the shipped .proto."""

import concurrent.futures
import importlib
import queue
import ssl
import subprocess
import sys
import threading

import grpc
import pytest

import other_vms
from cgroup_pods import FIRST, WORKLOADS, dead_end_fixture, deny, document, may_send  # noqa: F401
from harness import PATIENCE, wait_for
from harness.bundles import Signer
from harness.node import ROOT
from other_vms import URL, make_vmm_fixture, rows, wait_row  # noqa: F401

NODE = {**other_vms.NODE, "endpoint_stream": "agent.sock"}


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/proxy/rpc",
                    f"--python_out={folder}", "supervisor.proto"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("supervisor_pb2")


class Call:
    """One SyncEndpoints call. `statuses` holds the latest news of each pod."""

    def __init__(self, messages, acks):
        self.messages = messages
        self.updates, self.answers = queue.SimpleQueue(), queue.SimpleQueue()
        self.statuses = {}
        self.sent = 0
        self.node = next(acks).node
        threading.Thread(target=self._read, args=(acks,), daemon=True).start()

    def _read(self, acks):
        try:
            for ack in acks:
                self.statuses.update({status.pod_uid: status for status in ack.statuses})
                if ack.sequence:
                    self.answers.put(ack)
        except grpc.RpcError:
            pass
        self.updates.put(None)

    def send(self, **update):
        """Returns each result as (pod, outcome), and keeps them whole in `results`."""
        self.updates.put(self.messages.EndpointUpdate(**update).SerializeToString())
        self.sent += 1
        ack = self.answers.get(timeout=PATIENCE)
        assert (ack.sequence, ack.warning) == (self.sent, "")
        self.results = ack.results
        outcome = self.messages.EndpointResult.Outcome.Name
        return [(result.pod_uid, outcome(result.outcome)) for result in ack.results]

    def snapshot(self, *endpoints):
        return self.send(snapshot={"endpoints": endpoints})

    def upsert(self, endpoint, **changes):
        return self.send(upsert={**endpoint, **changes})[0][1]

    def remove(self, name, generation=0):
        return self.send(remove={"pod_uid": name, "generation": generation})[0][1]

    def wait_status(self, name, condition):
        return wait_for(lambda: name in self.statuses and condition(self.statuses[name])
                        and self.statuses[name], f"news of {name}")


class Agent:
    def __init__(self, messages, path):
        self.messages, self.path = messages, path
        self.server = None

    def start(self):
        self.calls = queue.SimpleQueue()
        method = grpc.stream_stream_rpc_method_handler(
            self._sync, self.messages.SupervisorAck.FromString)
        self.server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), [
            grpc.method_handlers_generic_handler("SupervisorControl", {"SyncEndpoints": method})])
        self.server.add_insecure_port(f"unix:{self.path}")
        self.server.start()
        return self

    def _sync(self, acks, context):
        call = Call(self.messages, acks)
        self.calls.put(call)
        yield from iter(call.updates.get, None)

    def accept(self):
        return self.calls.get(timeout=PATIENCE)

    def stop(self):
        self.server.stop(0).wait()


@pytest.fixture
def agent(make_node, node_arguments, messages):
    """It listens before its `node` starts."""
    node = make_node(start=False, **node_arguments)
    made = Agent(messages, node.config_file.parent / "agent.sock").start()
    made.node = node.start()
    yield made
    made.stop()


@pytest.fixture
def node(agent):
    return agent.node


def pod(name, workload, **fields):
    return {"pod_uid": name, "workload_id": workload, "generation": 1, "state": "READY",
            "vsock_path": f"{name}/v.sock", **fields}


def test_the_field_numbers_are_fixed(messages):
    def numbers(message):
        return [field.name for field in sorted(message.DESCRIPTOR.fields, key=lambda f: f.number)]

    assert numbers(messages.EndpointUpdate) == ["snapshot", "upsert", "remove"]
    assert numbers(messages.Port) == ["name", "port", "target_port", "mode", "protocol"]
    assert numbers(messages.Endpoint) == [
        "workload_id", "spiffe_id", "pod_uid", "generation", "workload_ip", "vsock_cid", "ports",
        "isolation", "state", "vsock_path", "cgroup"]
    assert messages.Endpoint(vsock_path="v").SerializeToString() == b"\x52\x01v"


def test_a_pod_goes_from_pending_through_ready_to_gone(node, agent, make_vmm, messages):
    call, x = agent.accept(), make_vmm("x")
    assert call.node == "node-1"
    assert call.snapshot(pod("x", "x")) == [("x", "APPLIED")]
    launch = call.wait_status("x", lambda status: status.ca_certificate)
    assert launch.ca_certificate == node.novactl("endpoint", "ca", "x").stdout
    assert ssl.create_default_context(cadata=launch.ca_certificate).get_ca_certs()
    assert f"API_KEY={launch.variables['API_KEY']}\n" in node.novactl("endpoint", "env", "x").stdout

    a = pod("a", "service-a", workload_ip="127.77.3.70", isolation="shared", state="PENDING",
            spiffe_id="spiffe://nova.internal/t/t/w/service-a",
            ports=[{"name": "https", "port": 443, "target_port": 8080, "protocol": "HTTP"}])
    assert call.upsert(a) == "APPLIED"
    assert call.results[0].workload_ip == "127.77.3.70"
    assert not call.wait_status("a", lambda status: "does not exist" in status.reason).healthy
    callee = make_vmm("a")
    assert call.wait_status("a", lambda status: status.healthy).state == messages.PENDING
    assert x.ask("GET", URL).status == 503

    assert call.upsert(a, state="READY") == "APPLIED"
    call.wait_status("a", lambda status: status.state == messages.READY)
    assert x.ask("GET", URL).status == 200
    assert call.upsert(a, state="READY") == "UNCHANGED"
    callee.ports.clear()
    call.wait_status("a", lambda status: not status.healthy and "8080" in status.reason)

    assert call.upsert(a, state="DRAINING") == "APPLIED"
    call.wait_status("a", lambda status: status.drained)
    assert call.remove("a", 1) == "REMOVED"
    call.wait_status("a", lambda status: status.gone)
    assert list(rows(node)) == ["x"]


def test_stale_generations_are_refused_also_after_a_remove(node, agent, make_vmm):
    call, vmm, x = agent.accept(), make_vmm("x"), pod("x", "x", generation=5)
    call.snapshot(x)
    kept = vmm.connect()
    assert (call.upsert(x, generation=4), call.remove("x", 4)) == ("STALE", "STALE")
    assert call.snapshot({**x, "generation": 4}) == [("x", "STALE")]
    assert "is at generation 5" in call.results[0].reason
    assert kept.ask("GET", URL).status == 503
    assert call.upsert(x, generation=6) == "APPLIED"
    with pytest.raises(ConnectionError):
        kept.ask("GET", URL)

    assert (call.remove("x"), call.remove("x")) == ("REMOVED", "UNCHANGED")
    assert [call.upsert(x, generation=number) for number in (5, 6)] == ["STALE"] * 2
    assert (call.remove("x", 8), call.upsert(x, generation=8)) == ("UNCHANGED", "STALE")
    assert rows(node) == {}
    assert call.upsert(x, generation=9) == "APPLIED"


def test_a_snapshot_replaces_only_the_streams_own_pods(node, agent):
    call = agent.accept()
    node.start_pod("x", name="ours")
    node.novactl("endpoint", "apply", "-", input="{pod_uid: filed, workload_id: y, vsock_path: f}")
    one, two = pod("one", "x", workload_ip="127.77.1.1"), pod("two", "y", workload_ip="127.77.1.2")
    call.snapshot(one, two, pod("old", "x", workload_ip="127.77.1.3"))
    assert call.snapshot(
        {**one, "generation": 2, "workload_ip": "127.77.1.2"},
        {**two, "generation": 2, "workload_ip": "127.77.1.1"},
        pod("new", "y", workload_ip="127.77.1.3"), pod("new", "x"), pod("filed", "y", generation=2),
    ) == [("one", "APPLIED"), ("two", "APPLIED"), ("new", "APPLIED"), ("new", "REFUSED"),
          ("filed", "REFUSED"), ("old", "REMOVED")]
    assert (call.remove("ours"), call.remove("filed")) == ("REFUSED", "REFUSED")
    assert len(call.snapshot()) == 3
    assert list(rows(node)) == ["ours", "filed"]


def test_newer_generations_in_a_snapshot_may_take_each_others_places(node, agent, make_vmm):
    """As after a reboot. A pod that stayed at its place would lend its identity to the next VM."""
    call, first, second = agent.accept(), make_vmm("x"), make_vmm("y")
    make_vmm("a")
    x, y, a = pod("x", "x"), pod("y", "y"), pod("a", "service-a")
    call.snapshot(x, y, a)
    addresses = [result.workload_ip for result in call.results]
    wait_row(node, "a", state="READY")
    assert call.snapshot(
        {**x, "generation": 2, "vsock_path": y["vsock_path"]},
        {**y, "generation": 2, "vsock_path": x["vsock_path"]}, a,
    ) == [("x", "APPLIED"), ("y", "APPLIED"), ("a", "UNCHANGED")]
    assert [result.workload_ip for result in call.results] == addresses
    assert [vmm.ask("GET", URL).status for vmm in (first, second)] == [403, 200]

    assert call.snapshot({**x, "generation": 3, "isolation": "dedicated"}, a) == \
        [("x", "REFUSED"), ("a", "UNCHANGED"), ("y", "REMOVED")]
    assert list(rows(node)) == ["a"] and not second.egress.exists()


def test_a_port_that_names_no_protocol_has_the_policys(node, agent):
    call, port = agent.accept(), {"name": "https", "port": 443, "target_port": 8080}
    assert call.upsert(pod("a", "service-a", ports=[port])) == "APPLIED"
    assert call.upsert(pod("a", "service-a", ports=[{**port, "protocol": "GRPC"}])) == "REFUSED"


def test_bad_updates_are_refused_with_a_reason_and_the_stream_goes_on(node, agent):
    call = agent.accept()
    for cause, fields in {
        "no workload": {"workload_id": "é" * 150 + "\nnovad: forged"},
        "pod_uid takes": {"pod_uid": ""},
        "a pod's name": {"pod_uid": "a\nnovad: forged"},
        "not an address": {"workload_ip": "1.2.3"},
        "reserved": {"vsock_cid": 2, "vsock_path": ""},
        "not beneath": {"vsock_path": str(node.folder / "v.sock")},
        "state is unknown": {"state": 7},
        "must be at most": {"generation": 2 ** 64 - 1},
        "isolation shared": {"isolation": "dedicated"},
        "over 65535": {"ports": [{"port": 65536 + 443}]},
        "mode mtls, not tcp": {"ports": [{"port": 443, "mode": "TCP", "protocol": "HTTP"}]},
    }.items():
        assert call.upsert(pod("a", "service-a"), **fields) == "REFUSED"
        assert cause in call.results[0].reason
    assert call.send() == [("", "REFUSED")]
    assert rows(node) == {} and "\nnovad: forged" not in node.log()

    call.upsert(pod("a", "service-a"))
    call.updates.put(b"\x0a\x7f")
    assert agent.accept().snapshot(pod("a", "service-a")) == [("a", "UNCHANGED")]


def test_pods_carry_on_without_the_agent_and_through_a_restart(node, agent, make_vmm):
    x, _ = make_vmm("x"), make_vmm("a")
    table = pod("x", "x"), pod("a", "service-a")
    agent.accept().snapshot(*table, pod("y", "y"))
    wait_row(node, "a", state="READY")
    kept = x.connect()
    assert node.metric("nova_endpoint_stream_up") == 1
    agent.stop()
    wait_for(lambda: "endpoint stream at" in node.log())
    assert node.metric("nova_endpoint_stream_up") == 0
    assert kept.ask("GET", URL).status == 200
    kept.close()

    node.stop()
    node.start()
    wait_row(node, "a", state="READY")
    assert x.ask("GET", URL).status == 200
    call = agent.start().accept()
    assert call.snapshot(*table) == [("x", "UNCHANGED"), ("a", "UNCHANGED"), ("y", "REMOVED")]
    call.wait_status("a", lambda status: status.healthy)

    node.novactl("remove", "a")
    call.wait_status("a", lambda status: status.gone)
    node.novactl("upgrade")
    assert agent.accept().snapshot(*table) == [("x", "UNCHANGED"), ("a", "APPLIED")]


def test_a_large_snapshot_is_answered_pod_by_pod(node, agent):
    call = agent.accept()
    table = [pod(f"p{number}", "y", vsock_path=f"{number}.sock") for number in range(300)]
    assert call.snapshot(*table) == [(each["pod_uid"], "APPLIED") for each in table]
    wait_for(lambda: sum(bool(s.ca_certificate) for s in list(call.statuses.values())) == 300)
    assert {outcome for _, outcome in call.snapshot()} == {"REMOVED"}
    assert list((node.run_dir / "vsock").iterdir()) == []


def test_the_stream_waits_for_the_first_bundle(make_node, node_arguments, messages):
    node = make_node(start=False, **node_arguments)
    folder = node.config_file.parent
    signer = Signer(folder)
    node.configure(policy=None, bundle={"file": "bundle.tar.gz", "keys": "policy.pub"})
    agent = Agent(messages, folder / "agent.sock").start()
    try:
        node.start(wait=False)
        wait_for(lambda: "novad: ready" in node.log(), "novad to start")
        assert node.metric("nova_ready") == 0 and agent.calls.empty()
        (folder / "bundle.tar.gz").write_bytes(signer.compile(node.policy_file.read_text()))
        node.reload()
        assert agent.accept().snapshot(pod("x-1", "x")) == [("x-1", "APPLIED")]
    finally:
        agent.stop()


def test_a_pod_by_cgroup_is_answered_once_the_kernel_enforces_its_policy(
        bpffs, dead_end, node, agent, cgroup):
    node.reload(WORKLOADS + document("guard", deny("network", FIRST)))
    call, box = agent.accept(), pod("box", "x", vsock_path="", cgroup=cgroup.path)
    assert call.snapshot(box) == [("box", "APPLIED")]
    assert call.results[0].workload_ip == "" and not may_send(cgroup, FIRST)
    assert not call.wait_status("box", lambda status: status.healthy).variables
    assert call.snapshot({**box, "pod_uid": "next"}) == [("next", "APPLIED"), ("box", "REMOVED")]
    assert not may_send(cgroup, FIRST)
    cgroup.remove()
    call.wait_status("next", lambda status: status.reason == "its cgroup is gone")
    assert call.upsert(box, generation=2, cgroup=cgroup.path + "/absent") == "REFUSED"
