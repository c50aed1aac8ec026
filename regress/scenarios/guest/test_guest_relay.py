"""The relay of a guest on the kernel's vsock loopback, with the test in the supervisor's place."""

import contextlib
import os
import socket
import struct
import subprocess

import pytest

from harness import BUILD, PATIENCE, process, wait_for
from harness.manual import Page, shell
from harness.network import entered
from harness.rings import HOST_CID, PORT_BASE, PROXY_PORT, start_helper
from harness.servers import listen
from monitor.protocol import Channel, address, encode, number

ADDRESS = "10.64.3.7"
COMMAND = [BUILD / "libexec/nova/nova-relay", "-a", ADDRESS]


@contextlib.contextmanager
def relay():
    with subprocess.Popen(COMMAND, stderr=subprocess.PIPE, text=True) as started:
        try:
            wait_for(lambda: process.status(started.pid)["Seccomp"] == "2" or started.poll())
            assert started.poll() is None
            yield started
        finally:
            started.kill()
            assert started.stderr.read() == ""


@pytest.fixture
def stack():
    """The test's thread is in a guest's bare network."""
    with contextlib.ExitStack() as made:
        made.enter_context(entered())
        made.callback(socket.setdefaulttimeout, None)
        socket.setdefaulttimeout(PATIENCE)
        yield made


def dial(port):
    """A connection to the vsock port that stands for this one, or None."""
    with contextlib.ExitStack() as stack, contextlib.suppress(ConnectionResetError):
        connection = stack.enter_context(socket.socket(socket.AF_VSOCK))
        connection.connect((HOST_CID, PORT_BASE + port))
        stack.pop_all()
        return connection
    return None


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def is_closed(connection):
    with contextlib.suppress(BrokenPipeError):
        return connection.send(b"") != 0
    return True


def test_vsock_ports_follow_the_ports_of_the_app(stack):
    running = stack.enter_context(relay())
    assert process.status(running.pid)["Uid"].split() == ["65533"] * 4
    assert dial(80) is None
    stack.enter_context(listen("127.0.0.9", 79))
    for port, place in enumerate(["0.0.0.0", "127.0.0.1", ADDRESS, "::", "::1"], 80):
        with listen(place, port) as app, wait_for(lambda: dial(port)) as caller:
            caller.sendall(b"hello")
            assert stack.enter_context(app.accept()[0]).recv(9) == b"hello"
        wait_for(lambda: dial(port) is None, "the port to close")
    assert dial(79) is None and dial(PROXY_PORT) is None


def test_ends_and_aborts_stay_distinct(stack):
    stack.enter_context(relay())
    listener = stack.enter_context(listen("127.0.0.1", 80))

    def pair():
        return map(stack.enter_context, (wait_for(lambda: dial(80)), listener.accept()[0]))
    caller, app = pair()
    caller.sendall(b"question")
    caller.shutdown(socket.SHUT_WR)
    assert read_all(app) == b"question"
    app.sendall(b"answer")
    app.close()
    assert read_all(caller) == b"answer"

    caller, app = pair()
    app.shutdown(socket.SHUT_WR)
    assert read_all(caller) == b"" and not is_closed(caller)

    caller, app = pair()
    app.sendall(b"!")
    assert caller.recv(1) == b"!"
    app.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    app.close()
    assert read_all(caller) == b"" and is_closed(caller)

    caller, app = pair()
    caller.sendall(b"cut short")
    caller.close()
    assert app.recv(99) == b"cut short"
    with pytest.raises(ConnectionResetError):
        app.recv(1)


def test_a_caller_that_leaves_after_its_half_close_is_let_go(stack):
    running = stack.enter_context(relay())
    listener = stack.enter_context(listen("127.0.0.1", 80))
    with wait_for(lambda: dial(80)) as caller:
        app = stack.enter_context(listener.accept()[0])
        caller.shutdown(socket.SHUT_WR)
        assert read_all(app) == b""
        before = process.descriptor_count(running.pid)
    wait_for(lambda: process.descriptor_count(running.pid) == before - 2)


def test_calls_go_out_by_proxy_and_by_capture_also_after_a_restart(stack):
    supervisor = stack.enter_context(socket.socket(socket.AF_VSOCK))
    supervisor.bind((socket.VMADDR_CID_ANY, PROXY_PORT))
    supervisor.listen()
    data = os.urandom(60_000)
    for _ in range(2):
        with relay(), socket.create_connection(("127.0.0.1", PROXY_PORT)) as app, \
                supervisor.accept()[0] as served, socket.socket() as direct:
            app.sendall(data)
            app.shutdown(socket.SHUT_WR)
            assert read_all(served) == data
            direct.setblocking(False)
            direct.connect_ex(("198.51.100.10", 22))
            with supervisor.accept()[0] as asked:
                assert asked.recv(999).startswith(b"CONNECT 198.51.100.10:22 HTTP/1.1\r\n")
                asked.sendall(b"HTTP/1.1 200 OK\r\n\r\nbanner")
                direct.settimeout(PATIENCE)
                assert direct.recv(9) == b"banner"


def test_the_guide_to_other_vms_starts_it(stack, tmp_path):
    (tmp_path / "a1.crt").write_text("the pod's CA")
    (tmp_path / "ssl/certs").mkdir(parents=True)
    script = Page("man/other-vms.md").take("nova-relay -a") + """
        until grep -q '^Seccomp:.2' /proc/$!/status; do kill -0 $!; sleep 0.1; done
        ip address show lo; cat /etc/resolv.conf /etc/ssl/certs/*"""
    output = shell(script, {**os.environ, "PATH": f"{BUILD}/libexec/nova:{os.environ['PATH']}",
                            "NOVA_WORKLOAD_IP": ADDRESS}, tmp_path, {"/etc": tmp_path})
    assert f"inet {ADDRESS}/" in output and output.endswith("198.18.0.1\nthe pod's CA")


def test_callers_without_the_token_reach_nothing_and_crowd_nobody_out():
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with start_helper("nova-relay", theirs), theirs, Channel(ours) as launcher, \
            contextlib.ExitStack() as stack, listen("127.0.0.1", 80) as app:
        theirs.close()
        ours.send(encode("LAUNCH_LISTENER", "LISTENER_VSOCK", "0a1b", address("::"), 0))
        assert launcher.exchange(encode("LAUNCH_START", address(ADDRESS))) == \
            [number("LAUNCH_READY")]
        silent = [stack.enter_context(wait_for(lambda: dial(80))) for _ in range(300)]
        wrong, right = (stack.enter_context(dial(80)) for _ in range(2))
        for each in silent[0], wrong, right, app:
            each.settimeout(PATIENCE)
        wrong.sendall(b"TOKEN 0a1c\nintruder")
        right.sendall(b"TOKEN 0a1b\nhello")
        assert (wrong.recv(99), right.recv(99)) == (b"", b"OK 65616\n")
        assert is_closed(silent[0]) and not is_closed(silent[-1])
        assert stack.enter_context(app.accept()[0]).recv(99) == b"hello"


def test_a_machine_with_a_network_is_left_alone(stack):
    subprocess.run("ip link add eth0 up type dummy".split(), check=True)
    result = subprocess.run(COMMAND, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1 and "eth0 is up" in result.stderr
    assert ADDRESS not in subprocess.check_output(["ip", "address"], text=True)
