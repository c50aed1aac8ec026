"""novad on the kernel's vhost-vsock. Each guest is a driver on its rings, with a CID of its own."""

import contextlib
import errno
import json
import re
import signal
import socket

import pytest

from harness import PATIENCE, process, request_head, shim, wait_for
from harness.bundles import Signer
from harness.rings import DATA, HOST_CID, NO_MORE_WRITES, PORT_BASE, PROXY_PORT, Driver
from monitor import Channel, encode, number

NODE = {
    "policy": """
workloads:
  - { name: x, tenant: t }
  - { name: y, tenant: t }
  - name: db
    tenant: t
    ports: [{ name: sql, port: 5432, target_port: 1025, mode: mtls, protocol: tcp }]
rules:
  - { id: x-to-db, from: { workload: x }, to: { workload: db, port: sql } }
  - { id: x-out, from: { workload: x }, to: { cidr: 198.51.100.10/32, port: 8000 } }
""",
    "timeouts": {"health_interval": "1h", "connect": "120s", "handshake": "120s"},
}
URL = "http://198.51.100.10:8000/"
SYSCALL_PORT = 3129
PROFILE = "{ version: 1, workload: x, tenant: t, image: host, notify: { calls: [mkdir] } }"


@pytest.fixture
def make_guest():
    with contextlib.ExitStack() as stack:
        yield lambda cid: stack.enter_context(Driver(cid)).on_vhost()


def apply(node, *endpoints, check=True):
    return node.novactl("endpoint", "apply", "-", input=json.dumps(endpoints), check=check)


def endpoint(workload, cid=None, **fields):
    return {"workload_id": workload, "pod_uid": workload, **({"vsock_cid": cid} if cid else {}),
            **fields}


def status_for(guest):
    """Of a request through the proxy; None if it is cut off with no answer."""
    stream = guest.connect()
    if not stream.is_reset:
        stream.tell(DATA, request_head("GET", URL, "Connection: close"))
    reply = stream.read_all()
    print(f"CID {guest.cid}, open {stream.is_open}: {reply}")
    stream.close()
    return int(reply.split()[1]) if reply else None


def vsock_count(node):
    pids = [node.process.pid, *process.children(node.process.pid)]
    return sum(process.socket_protocols(pid).count("AF_VSOCK") for pid in pids)


def test_the_cid_is_the_identity_and_an_unknown_one_is_refused_unread(node, network, make_guest):
    server = network.http_server(port=8000)
    x, y, stranger = make_guest(3), make_guest(4), make_guest(5)
    apply(node, endpoint("x"))
    assert vsock_count(node) == 0 and not x.connect().is_open

    apply(node, endpoint("x", 3), endpoint("y", 4))
    assert vsock_count(node) == 2, "the monitor's listener, and the dialer's copy"
    assert [status_for(guest) for guest in (x, y, *[stranger] * 5)] == [200, 403, *[None] * 5]
    with socket.socket(socket.AF_VSOCK) as local, contextlib.suppress(ConnectionResetError):
        local.settimeout(PATIENCE)
        local.connect((HOST_CID, PROXY_PORT))
        assert local.recv(1) == b""
    node.wait_audit(verdict="deny", pod="y")
    assert [line["pod"] for line in node.audit() if not line.get("open")] == ["x", "y"]
    assert len(server.requests) == 1
    complaints = re.findall(r"refused a vsock connection from CID (\d+)", node.log())
    assert complaints[0] == "5" and len(complaints) < 6

    taken = apply(node, endpoint("db", 3), check=False)
    assert taken.returncode == 1 and "pod x already has this vsock_cid" in taken.stderr
    node.novactl("endpoint", "remove", "x")
    assert status_for(x) is None
    apply(node, endpoint("x", 5, generation=2))
    assert (status_for(x), status_for(stranger)) == (None, 200)


def test_two_guests_talk_with_half_close_and_aborts(node, make_guest):
    x, db = make_guest(3), make_guest(4)
    apply(node, endpoint("x", 3), endpoint("db", 4))

    def state():
        return next(row["state"] for row in node.endpoints() if row["pod_uid"] == "db")
    db.wait(lambda: len(db.requests) > 1, "health checks")
    assert state() == "PENDING"
    db.listening.add(PORT_BASE + 1025)
    db.wait(lambda: state() == "READY")
    assert set(db.requests) == {PORT_BASE + 1025}

    def tunnel():
        caller = x.connect()
        caller.write(request_head("CONNECT", "db:5432", "Host: db:5432") + b"question")
        callee = db.wait(lambda: next((each for each in db.accepted if each.received), None))
        assert caller.read_until(b"\r\n\r\n").startswith(b"HTTP/1.1 200")
        assert callee.read_until(b"question") == b"question"
        return caller, callee
    caller, callee = tunnel()
    caller.shutdown()
    assert callee.read_all() == b"" and callee.flags == NO_MORE_WRITES
    callee.write(b"answer")
    callee.shutdown()
    assert caller.read_all() == b"answer"

    caller, callee = tunnel()
    callee.write(b"cut short")
    callee.close()
    assert caller.read_all() == b"cut short"
    x.wait(lambda: caller.is_reset or caller.flags != NO_MORE_WRITES, "an outright close")


def test_guests_outlast_the_dialer_an_upgrade_and_a_restart(node, network, make_guest):
    network.http_server(port=8000)
    x = make_guest(3)
    apply(node, endpoint("x", 3))
    node.kill_child(node.children("dialer")[0])
    assert status_for(x) == 200

    # The open connection keeps the old processes alive.
    held = x.connect()
    held.write(request_head("CONNECT", "198.51.100.10:8000", "Host: 198.51.100.10:8000"))
    held.read_until(b"\r\n\r\n")
    old = node.children("dialer")
    node.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: status_for(x) != 200 or "AF_VSOCK" not in process.socket_protocols(old[0]))
    assert process.alive(old[0]) and [status_for(x) for _ in range(5)] == [200] * 5
    assert "refused" not in node.log()
    held.close()

    assert node.stop() == 0
    assert not x.connect().is_open
    node.start()
    wait_for(lambda: status_for(x) == 200, "the pod to be served again")


def answer_for(guest, call):
    """The errno for a notified call; None if the guest is cut off with no answer."""
    question = shim.pack(shim.QUESTION, 1, *[0] * 5, shim.NUMBERS[call], *[0] * 6, "", 0)
    stream = guest.connect(SYSCALL_PORT)
    if not stream.is_reset:
        stream.tell(DATA, len(question).to_bytes(4, "big") + question)
    reply = stream.read()
    stream.close()
    return shim.unpack(reply[4:])[-1] if reply else None


@pytest.mark.node(start=False, profiles={"keys": ["owner.pub"]})
def test_questions_are_judged_by_the_cid_before_and_after_an_upgrade(node, make_guest):
    file = node.config_file.parent / "profiles/x.yaml"
    file.parent.mkdir()
    file.write_text(PROFILE)
    node.novactl("profile", "approve", "--key", Signer(file.parent.parent, "owner").private, file)
    x, stranger = make_guest(3), make_guest(4)
    with Channel.connect(node.start().run_dir / "novad.sock") as holder:
        for request in ("CONTROL_POD_CREATE", "x", "one", "vm", "host", 0), ("CONTROL_POD_CID", 3):
            reply = holder.exchange(encode(*request))
            while reply[0] != number("CONTROL_DONE"):
                reply = holder.receive()
            assert reply[1] == 0, reply
        assert [answer_for(x, "mkdir"), answer_for(x, "rmdir"), answer_for(stranger, "mkdir")] == \
            [0, errno.EPERM, None]
        assert node.wait_audit(syscall="rmdir", cause="notify")["pod"] == "one"

        old, = node.children("syscalls")
        node.process.send_signal(signal.SIGUSR2)
        wait_for(lambda: not process.alive(old), "the old supervisor to exit")
        wait_for(lambda: answer_for(x, "mkdir") == 0, "its successor to take the port")
