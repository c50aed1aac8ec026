"""novactl endpoint apply, with a stand-in for the VMM. No CID is accepted here, since that would
open AF_VSOCK on the machine that runs the tests."""

import contextlib
import errno
import json
import os
import shutil
import socket
import ssl
import stat
import subprocess

import pytest

from harness import BUILD, process, request_head, wait_for
from harness.vmm import Vmm, listen_unix
from monitor.protocol import Channel
from monitor.protocol import number as constant
from other_vms import NODE, SECRET, URL, make_vmm_fixture, rows, wait_row  # noqa: F401

VMM_UID, STRANGER_UID = 51000, 51001


def apply(node, *endpoints, check=True, **fields):
    text = json.dumps(list(endpoints) or fields, default=str)
    return node.novactl("endpoint", "apply", "-", input=text, check=check)


def refusal(node, **fields):
    result = apply(node, check=False, **fields)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def listens(vmm):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(vmm.egress)) == 0


@pytest.fixture
def add(node, make_vmm):
    """Registers a stand-in as a pod, and waits for its state."""
    def register(name, workload, wait="READY", body=b"ok", serves=(8080,), **fields):
        vmm = make_vmm(name, body=body, ports=serves)
        vmm.declared = {"pod_uid": name, "workload_id": workload, "vsock_path": vmm.path, **fields}
        apply(node, vmm.declared)
        vmm.ip = wait_row(node, name, state=wait)["workload_ip"]
        return vmm
    return register


def test_calls_pass_both_ways_under_the_policy(node, add):
    callee, x, y = add("a", "service-a"), add("x", "x"), add("y", "y")
    assert x.ask("GET", URL).status == 200
    assert y.ask("GET", URL).status == 403
    assert node.curl("x", URL).status == 200
    assert [request.headers["x-nova-peer"] for request in callee.requests] == \
        ["spiffe://nova.internal/t/t/w/x"] * 2
    assert set(callee.greetings) == {"CONNECT 73616"}
    assert node.wait_audit(direction="egress", verdict="deny")["pod"] == "y"
    assert add("lone", "lone").ask("GET", URL).status == 200
    assert len(node.children("worker")) == 2


def test_a_workload_and_a_place_are_enough_and_a_repeat_changes_nothing(node, make_vmm):
    make_vmm("a")
    fields = {"workload_id": "service-a", "vsock_path": "a/v.sock"}
    name, outcome = apply(node, **fields).stdout.split()[:2]
    assert outcome == "created:"
    before = wait_row(node, name, state="READY", generation=1, origin="apply")
    assert apply(node, **fields).stdout.split()[:2] == [name, "unchanged:"]
    assert node.endpoints() == [before]


def test_a_listing_can_be_applied_again_here_or_to_an_empty_node(node, add):
    late = add("late", "service-a", "PENDING", serves=())
    add("held", "service-a", "PENDING", state="pending")
    add("b", "service-b", ports=["https"], generation=7)
    ours = node.start_pod("x")
    listing = node.novactl("endpoints", "--json").stdout
    outcomes = node.novactl("endpoint", "apply", "--json", "-", input=listing).stdout
    assert [row["outcome"] for row in json.loads(outcomes)] == ["unchanged"] * 4
    assert "belongs to novactl run" in refusal(node, workload_id="x", pod_uid=ours.name,
                                               generation=9)

    saved = json.loads(listing)[:3]
    for row in saved:
        node.novactl("remove", row["pod_uid"])
    apply(node, *saved)
    late.ports.add(8080)
    wait_row(node, "late", state="READY", workload_ip=late.ip)
    wait_row(node, "held", state="PENDING", reason="it is healthy, and held back")
    assert wait_row(node, "b", state="READY", generation=7)["ports"] == saved[2]["ports"]


def test_what_disagrees_with_the_policy_or_the_node_is_refused_at_its_place(node, add, tmp_path):
    taken = add("taken", "x")
    faults = {
        "workload_id: service-x": 'did you mean "service-a"',
        "spiffe_id: spiffe://nova.internal/t/t/w/x": "is spiffe://nova.internal/t/t/w/service-a",
        "isolation: DEDICATED": "the isolation shared",
        "ports: [22]": "no port 22",
        "ports: [{ port: 443, target_port: 1024 }]": "target_port 8080, not 1024",
        "ports: [{ name: https, mode: TCP }]": "mode mtls, not tcp",
        "ports: [{ port: 443, protocol: RAW }]": "protocol http, not tcp",
        "workload_ip: 10.0.0.1": "in this node's subnet",
        "workload_ip: 127.77.9.9": "gives 127.77.9.9 to fixed.t",
        f"workload_ip: {taken.ip}": "already has",
        "vsock_cid: 2": "reserved",
        "vsock_cid: 4294967295": "reserved",
        "vsock_path: taken//./v.sock": "pod taken already has",
        "vsock_path: taken/v.sock_3128": "where a VMM calls out to",
        f"vsock_path: {node.run_dir}/vsock-b/v.sock": "not beneath vsock_dir",
        "vsock_path: ../pods/1/vsock": 'cannot hold ".."',
        "pod_uid: ../a": "a pod's name",
    }
    documents = ["workload_id: y\nvsock_path: good/v.sock\n# which alone would pass\n"]
    for number, line in enumerate(faults):
        rest = {"workload_id": "service-a", "pod_uid": f"p{number}"}
        others = [f"{key}: {value}" for key, value in rest.items() if not line.startswith(key)]
        documents.append("\n".join([line, *others, "#"][:3]) + "\n")
    file = tmp_path / "pods.yaml"
    file.write_text("---\n".join(documents))
    result = node.novactl("endpoint", "apply", file, check=False)
    lines = result.stderr.splitlines()
    assert (result.returncode, len(lines)) == (1, len(faults)), result.stderr
    for number, (line, (text, cause)) in enumerate(zip(lines, faults.items())):
        column = text.index(":") + (4 if text.startswith("ports") else 3)
        assert line.startswith(f"{file}:{5 + 4 * number}:{column}: ") and cause in line, line
    assert list(rows(node)) == ["taken"]
    assert "just one of cgroup" in refusal(node, workload_id="x", cgroup="/pod", vsock_cid=9)
    assert "give vsock_cid or vsock_path" in refusal(node, workload_id="x")


def test_pending_holds_a_pod_back_and_ready_still_needs_health(node, add):
    x, held = add("x", "x"), add("a", "service-a", "PENDING", state="PENDING")
    wait_row(node, "a", reason="it is healthy, and held back")
    assert x.ask("GET", URL).status == 503
    apply(node, {**held.declared, "state": "READY"})
    wait_row(node, "a", state="READY")
    assert x.ask("GET", URL).status == 200
    apply(node, held.declared)
    assert x.ask("GET", URL).status == 503

    mute = add("mute", "service-a", "PENDING", serves=(), state="READY")
    wait_for(lambda: len(mute.greetings) > 2)
    assert rows(node)["mute"]["state"] == "PENDING"


def test_declared_ports_narrow_what_a_pod_serves(node, add):
    x, narrow = add("x", "x"), add("b1", "service-b", ports=[443], serves=(8080, 9090))
    assert x.ask("GET", "http://service-b:9443/").status == 503
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((narrow.ip, 9443))
    add("b2", "service-b", body=b"b2", serves=(8080, 9090))
    assert {x.ask("GET", "http://service-b:9443/").body for _ in range(4)} == {b"b2"}
    assert set(narrow.greetings) == {"CONNECT 73616"}
    apply(node, {**narrow.declared, "ports": ["https", "admin"]})
    assert {x.ask("GET", "http://service-b:9443/").body for _ in range(4)} == {b"ok", b"b2"}


def test_generations_only_rise_and_a_new_one_closes_the_old_ones_connections(node, add):
    add("a", "service-a")
    x = add("x", "x", generation=5)
    kept = x.connect()
    assert kept.ask("GET", URL).status == 200
    assert "generation 4 is stale" in refusal(node, **{**x.declared, "generation": 4})
    assert "newer generation" in refusal(node, **{**x.declared, "vsock_path": "other.sock"})
    apply(node, x.declared)
    assert kept.ask("GET", URL).status == 200

    assert "replaced" in apply(node, {**x.declared, "generation": 6}).stdout
    with pytest.raises(ConnectionError):
        kept.ask("GET", URL)
    assert x.ask("GET", URL).status == 200
    assert rows(node)["x"]["workload_ip"] == x.ip

    node.novactl("endpoint", "remove", "x")
    assert not x.egress.exists()
    node.stop()
    node.start()
    assert "was removed at generation 6" in refusal(node, **x.declared)


def test_a_drain_turns_callers_away_and_is_not_undone(node, add):
    x, callee = add("x", "x"), add("a", "service-a")
    node.novactl("endpoint", "drain", "a")
    assert x.ask("GET", URL).status == 503
    assert "it is DRAINING" in apply(node, callee.declared).stdout
    assert "DRAINING" in refusal(node, **callee.declared, state="ready")
    apply(node, {**x.declared, "state": "draining"}, {**callee.declared, "generation": 2})
    wait_row(node, "a", state="READY")
    assert (rows(node)["x"]["state"], x.ask("GET", URL).status) == ("DRAINING", 200)


def test_the_launcher_gets_the_pods_variables_and_its_ca(node, add, network, public_ca):
    api = network.http_server(port=443, tls=public_ca.server_context("api.test"))
    x = add("x", "x")
    lines = node.novactl("endpoint", "env", "x").stdout.splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    assert variables == json.loads(node.novactl("endpoint", "env", "--json", "x").stdout)
    assert (variables["NOVA_WORKLOAD_IP"], variables["https_proxy"]) == \
        (x.ip, "http://127.0.0.1:3128")
    context = ssl.create_default_context(cadata=node.novactl("endpoint", "ca", "x").stdout)
    client = x.connect()
    assert client.tunnel("api.test:443").status == 200
    client.start_tls(context, "api.test")
    client.ask("GET", "/", "Host: api.test", f"Authorization: Bearer {variables['API_KEY']}")
    assert api.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    assert SECRET not in repr(variables)


def test_the_place_the_folder_and_the_socket_may_each_come_late_or_again(node, add, make_vmm):
    x = add("x", "x")
    declared = {"pod_uid": "a", "workload_id": "service-a"}
    assert "no vsock_cid or vsock_path yet" in apply(node, declared).stdout
    assert "does not exist yet" in apply(node, {**declared, "vsock_path": "a/v.sock"}).stdout
    for doomed in None, node.run_dir / "vsock/a", node.run_dir / "vsock":
        if doomed:
            # The engine binds its socket again whenever it finds it gone.
            wait_for(lambda: shutil.rmtree(doomed, ignore_errors=True) or not doomed.exists())
        vmm = make_vmm("a")
        wait_row(node, "a", state="READY")
        x.path.parent.mkdir(exist_ok=True)
        wait_for(lambda: listens(vmm) and listens(x))
        assert x.ask("GET", URL).status == 200
        assert vmm.ask("GET", URL).status == 403
        vmm.stop()
        wait_row(node, "a", state="PENDING")


def test_symbolic_links_are_refused_also_when_swapped_in_later(node, add):
    x, callee = add("x", "x"), add("a", "service-a")
    top = node.run_dir / "vsock"
    with Vmm(node.folder / "outside/v.sock") as outside:
        (top / "folder").symlink_to(outside.path.parent)
        (top / "inner").symlink_to("a")
        (top / "file.sock").symlink_to(outside.path)
        (top / "out.sock_3128").symlink_to(outside.egress)
        for path in "folder/v.sock", "inner/w.sock", "file.sock", "out.sock":
            assert "symbolic link" in refusal(node, workload_id="y", vsock_path=path)

        callee.stop()
        os.replace(top / "file.sock", callee.path)
        wait_row(node, "a", state="PENDING",
                 reason="cannot use its vsock_path: it holds a symbolic link")
        os.rename(top / "a", top / "aside")
        os.rename(top / "folder", top / "a")
        late = add("late", "service-a", "PENDING", serves=())
        wait_for(lambda: len(late.greetings) > 8, "more rounds of health checks")
        assert x.ask("GET", URL).status == 503
        assert (outside.connections, outside.egress.exists()) == ([], False)


def test_only_the_vmms_user_can_call_out(node, add, make_vmm):
    def connects(uid):
        return subprocess.run(
            ["curl", "-s", "--unix-socket", vmm.egress, "--request-target", URL, URL],
            user=uid, group=uid, extra_groups=[], capture_output=True).stdout == b"ok"

    add("a", "service-a")
    vmm = make_vmm("x")
    vmm.path.unlink()
    os.chown(vmm.path.parent, VMM_UID, VMM_UID)
    apply(node, workload_id="x", vsock_path=vmm.path)
    assert stat.S_IMODE(vmm.egress.stat().st_mode) == 0o600
    assert connects(VMM_UID) and not connects(STRANGER_UID)

    # Once there is a socket, its owner counts and not the folder's.
    with listen_unix(vmm.path):
        os.chown(vmm.path, STRANGER_UID, STRANGER_UID)
        wait_for(lambda: vmm.egress.stat().st_uid == STRANGER_UID)
    assert connects(STRANGER_UID) and not connects(VMM_UID)


def test_a_vmm_of_another_user_is_reached_in_a_configured_folder(make_node):
    node = make_node(start=False, **NODE)
    node.configure(vsock_dir=node.folder / "vms")
    node.start()
    with Vmm(node.folder / "vms/a/v.sock") as vmm:
        for path in vmm.path, vmm.path.parent:
            os.chown(path, VMM_UID, VMM_UID)
            path.chmod(0o700)
        apply(node, workload_id="service-a", pod_uid="a", vsock_path=vmm.path)
        wait_row(node, "a", state="READY")
        assert node.curl("x", URL).status == 200
        shown = node.run("x", "true", flags=("--volume", f"{vmm.path.parent}:/vm"))
        assert "belongs to the node" in shown.stderr


@pytest.mark.node(timeouts={"connect": "1s"})
def test_a_dead_vmm_costs_its_callers_a_deadline_and_nobody_else_anything(node, add):
    x, callee = add("x", "x"), add("a", "service-a")
    add("b", "service-b", ports=[443])
    callee.app = lambda wire: wire.read(1000)
    client = x.connect().send(request_head("POST", URL, "Content-Length: 100000000"))
    assert client.send(bytes(1 << 20)).read_response().status == 502
    callee.silent = True
    waiting = x.connect().send(request_head("GET", URL))
    assert x.ask("GET", "http://service-b/").status == 200
    assert waiting.read_response().status in (502, 503, 504)
    wait_row(node, "a", state="PENDING")

    callee.stop()
    with listen_unix(callee.path, backlog=0), socket.socket(socket.AF_UNIX) as filler:
        filler.setblocking(False)
        filler.connect_ex(str(callee.path))
        assert x.ask("GET", "http://service-b/").status == 200
    with Vmm(callee.path):
        wait_row(node, "a", state="READY")
        assert x.ask("GET", URL).status == 200


@pytest.mark.node(timeouts={"ip_cooldown": 0})
def test_pools_drop_an_old_pod_when_another_takes_its_address(node, add):
    client, old = add("x", "x").connect(), add("a", "service-a", body=b"old")
    assert client.ask("GET", URL).body == b"old"
    new = add("a2", "service-a", "PENDING", body=b"new", state="PENDING")
    node.novactl("remove", "a2")
    apply(node, {**old.declared, "generation": 2, "vsock_path": new.path})
    wait_row(node, "a", state="READY", workload_ip=old.ip)
    assert client.ask("GET", URL).body == b"new"

    node.novactl("remove", "a")
    other = add("b", "service-b", body=b"other", workload_ip=old.ip, ports=[443])
    assert client.ask("GET", URL).status == 503
    assert client.ask("GET", "http://service-b/").body == b"other"
    assert [len(vmm.requests) for vmm in (old, new, other)] == [1, 1, 1]


def test_an_address_cools_down_before_another_workload_gets_it(node, add):
    x = add("x", "x")
    node.novactl("remove", "x")
    assert "cooling down" in refusal(node, workload_id="y", workload_ip=x.ip)


def test_pods_and_their_listeners_outlast_restarts(node, add):
    x, _ = add("x", "x"), add("a", "service-a")
    add("held", "service-b", "PENDING", state="PENDING", ports=[443])
    variables = node.novactl("endpoint", "env", "x").stdout
    wait_row(node, "held", reason="it is healthy, and held back")
    before = node.endpoints()
    pin = os.open(x.egress, os.O_PATH)
    for role in "dialer", "engine":
        node.kill_child(*node.children(role))
        client = x.connect()
        node.wait_ready()
        assert client.ask("GET", URL).status == 200
    node.novactl("upgrade")
    assert x.ask("GET", URL).status == 200
    assert os.path.samestat(os.fstat(pin), x.egress.stat())
    os.close(pin)

    node.stop()
    node.start()
    wait_for(lambda: node.endpoints() == before)
    assert x.ask("GET", URL).status == 200
    assert node.novactl("endpoint", "env", "x").stdout == variables


def test_the_helpers_are_jailed_and_replaced_when_they_die(node, add):
    x, _ = add("x", "x"), add("a", "service-a")
    helpers = node.children("socket")
    assert len(helpers) == 2
    for pid in helpers:
        status = process.status(pid)
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
        assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")} == {0b11}
        node.kill_child(pid)
    assert x.ask("GET", URL).status == 200
    x.egress.unlink()
    wait_for(lambda: listens(x))
    assert x.ask("GET", URL).status == 200


@contextlib.contextmanager
def socket_helper(node, role):
    """A channel to a nova-socket of the test's own, started with the node's bounds."""
    bounds = next(path for path, target in process.descriptors(node.process.pid).items()
                  if "nova-bounds" in target)
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        helper = subprocess.Popen(
            ["sh", "-c", 'exec "$0" "$1" 3<&0 4<"$2"', BUILD / "libexec/nova/nova-socket",
             str(constant(role)), bounds], stdin=theirs, env=node.environment)
    with helper, Channel(ours) as channel:
        yield channel


def test_the_helper_holds_each_caller_to_its_role_and_to_vsock_dir(node, make_vmm):
    vmm, nothing = make_vmm("a"), bytes(16)
    with Vmm(node.folder / "outside/v.sock") as outside:
        for role, request, last in (("ROLE_DIALER", "SOCKET_DIAL", 8080),
                                    ("ROLE_ENGINE", "SOCKET_LISTEN", nothing)):
            with socket_helper(node, role) as helper:
                for path in outside.path, node.run_dir / "vsock/../../outside/v.sock":
                    assert helper.call(request, path, last) == errno.EXDEV
                assert helper.call(request, vmm.path, last) == 0
        assert (outside.connections, outside.egress.exists()) == ([], False)
    wait_for(lambda: vmm.greetings == ["CONNECT 73616"])

    for role, *request in (
        ("ROLE_DIALER", "SOCKET_DIAL", vmm.path, 2 ** 32 - 65536 + 1024),
        ("ROLE_DIALER", "SOCKET_LISTEN", vmm.path, nothing),
        ("ROLE_DIALER", "SOCKET_CONNECT"),
        ("ROLE_ENGINE", "SOCKET_DIAL", vmm.path, 8080),
        ("ROLE_ENGINE", "SOCKET_CONNECT"),
        ("ROLE_KEEPER", "SOCKET_UNLINK", vmm.path, nothing),
    ):
        with socket_helper(node, role) as helper:
            assert helper.call(*request) is None
    with socket_helper(node, "ROLE_ENGINE") as helper:
        assert helper.call("SOCKET_UNLINK", vmm.path, nothing) == 0
    assert vmm.egress.exists() and len(vmm.connections) == 1
