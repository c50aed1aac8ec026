"""nova-relay in a real pod, with the test in the place of both the app and the supervisor."""

import contextlib
import errno
import os
import resource
import select
import socket
import subprocess
import threading

import pytest

from harness import BUILD, OUTSIDE, OUTSIDE_V6, PATIENCE, Server, Wire, echo, process, wait_for
from harness.servers import listen

NODE = {"policy": """
workloads:
  - { name: x, tenant: t }
  - { name: db, tenant: t, ports: [{ name: sql, port: 5432, mode: mtls, protocol: tcp }] }
rules:
  - { id: db, from: { workload: x }, to: { workload: db, port: sql } }
  - { id: a, from: { workload: x }, to: { external: a.example, port: 5432 } }
  - { id: b, from: { workload: x }, to: { external: a.example, port: 25 } }
"""}
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\nX: y\r\n\r\n"


class Rig(contextlib.ExitStack):
    """Starts a pod, and binds its egress socket afresh, as novad does when it restarts."""

    def start(self, node, *command, backlog=4096, **options):
        self.pod = node.start_pod("x", *command, **options)
        self.relay = next(pid for pid in process.descendants(self.pod.process.pid)
                          if process.arguments(pid) == ["nova-relay"])
        path = self.pod.folder / "vsock_3128"
        path.unlink()
        self.egress = self.enter_context(socket.socket(socket.AF_UNIX))
        self.egress.bind(str(path))
        path.chmod(0o666)
        self.egress.listen(backlog)
        self.egress.settimeout(PATIENCE)
        return self

    def accept(self):
        return self.enter_context(Wire(self.egress.accept()[0]))

    def pair(self):
        """The app's end and the supervisor's of one proxied connection."""
        return self.pod.connect(), self.accept()

    def dial(self, address, port):
        """Begins a direct connection. Returns the app's end, the supervisor's, and the request."""
        with self.pod.inside():
            app = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        app.setblocking(False)
        assert app.connect_ex((address, port)) == errno.EINPROGRESS
        supervisor = self.accept()
        return self.enter_context(Wire(app)), supervisor, supervisor.read_head().line

    def inbound(self, greeting):
        wire = self.enter_context(Wire(socket.socket(socket.AF_UNIX)))
        wire.socket.connect(str(self.pod.folder / "vsock"))
        return wire.send(greeting)

    def address(self, name):
        lines = process.read(self.relay, "root/etc/hosts").splitlines()
        (found,) = [line.split()[0] for line in lines if name in line.split()]
        return found


@pytest.fixture
def idle_rig(node):
    with Rig() as made:
        yield made


@pytest.fixture
def rig(node, idle_rig):
    return idle_rig.start(node)


def was_closed_outright(wire):
    try:
        wire.socket.send(b"")
        return False
    except BrokenPipeError:
        return True


def connect_result(wire, patience=PATIENCE):
    """The errno with which connect() has ended, or None if it has not."""
    if not select.select([], [wire.socket], [], patience)[1]:
        return None
    return wire.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)


def fill(wire):
    """Sends until nothing more is taken, and returns how much was."""
    wire.socket.settimeout(0.2)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while sent < 1 << 28:
            sent += wire.socket.send(bytes(65536))
    wire.socket.settimeout(PATIENCE)
    return sent


def test_each_direction_closes_by_itself(rig):
    for order in (1, -1):
        app, supervisor = rig.pair()
        first, second = (app, supervisor)[::order]
        first.send("question").finish()
        assert (second.read_to_end(), second.clean) == (b"question", True)
        assert first is supervisor or not was_closed_outright(supervisor)
        second.send("answer").finish()
        assert (first.read_to_end(), first.clean) == (b"answer", True)


def test_reset_becomes_an_outright_close(rig):
    app, supervisor = rig.pair()
    app.send("last words").abort()
    assert supervisor.read_to_end() == b"last words"
    assert was_closed_outright(supervisor)

    app, supervisor = rig.pair()
    app.finish()
    assert supervisor.read_to_end() == b""
    app.abort()
    wait_for(lambda: was_closed_outright(supervisor), "the reset after a half-close")


def test_outright_close_becomes_a_reset_after_every_byte(rig):
    app, supervisor = rig.pair()
    sent = fill(supervisor)
    supervisor.close()
    assert (len(app.read_to_end()), app.clean) == (sent, False)


def test_slow_reader_holds_back_only_its_own_writer(rig):
    app, supervisor = rig.pair()
    sent = fill(app)
    assert sent < 1 << 26
    supervisor.send("the other way")
    assert app.read(13) == b"the other way"
    app.finish()
    assert len(supervisor.read_to_end()) == sent


def test_bulk_both_ways_is_intact(rig):
    data = os.urandom(16 << 20)
    app, supervisor = rig.pair()
    threading.Thread(target=echo, args=(supervisor,), daemon=True).start()
    threading.Thread(target=lambda: app.send(data).finish(), daemon=True).start()
    assert app.read_to_end() == data


def test_many_connections_pass_a_small_backlog_and_leave_nothing(node, idle_rig):
    rig = idle_rig.start(node, backlog=64)
    before = process.descriptor_count(rig.relay)
    apps = [rig.pod.connect().send(f"{number:3}") for number in range(400)]
    supervisors = [rig.accept() for _ in apps]
    assert sorted(int(wire.read(3)) for wire in supervisors) == list(range(400))
    for wire in apps + supervisors:
        wire.close()
    wait_for(lambda: process.descriptor_count(rig.relay) == before)


def test_callers_wait_while_descriptors_are_short(node, idle_rig):
    rig = idle_rig.start(
        node, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    apps = [rig.pod.connect().send("hello") for _ in range(60)]
    wait_for(lambda: process.descriptor_count(rig.relay) > 50)
    # A loop that spun would never give up the processor of its own accord.
    naps = int(process.status(rig.relay)["voluntary_ctxt_switches"])
    wait_for(lambda: int(process.status(rig.relay)["voluntary_ctxt_switches"]) > naps + 2)
    for app in apps:
        with app, rig.accept() as supervisor:
            assert supervisor.read(5) == b"hello"


def test_dependencies_share_ports_and_the_server_may_speak_first(rig):
    assert rig.address("db") == rig.address("db.t.nova") != rig.address("a.example")
    for name, port in (("db.t.nova", 5432), ("a.example", 5432), ("a.example", 25)):
        app, supervisor, line = rig.dial(rig.address(name), port)
        method, target, _ = line.split()
        assert (method, rig.address(target.split(":")[0]), target.split(":")[1]) == \
            ("CONNECT", rig.address(name), str(port))
        supervisor.send(ESTABLISHED[:20])
        assert connect_result(app, 0) is None
        supervisor.send(ESTABLISHED[20:] + b"220 ready")
        assert connect_result(app) == 0
        assert app.socket.getpeername() == (rig.address(name), port)
        assert (app.read(9), app.send("hello") and supervisor.read(5)) == (b"220 ready", b"hello")


def test_refused_connection_is_never_made(rig):
    for address in rig.address("db"), OUTSIDE, OUTSIDE_V6:
        for reply in (b"HTTP/1.1 403 Forbidden\r\n\r\n{}", b"nonsense\r\n\r\n", bytes(5000), b""):
            app, supervisor, _ = rig.dial(address, 5432)
            supervisor.send(reply).finish()
            assert connect_result(app) == errno.ECONNREFUSED


def test_server_that_speaks_and_leaves_before_the_handshake_is_heard(rig):
    for clean in True, False:
        app, supervisor, _ = rig.dial(OUTSIDE, 25)
        supervisor.send(ESTABLISHED + b"421 busy")
        if clean:
            supervisor.finish()
        else:
            supervisor.close()
        assert (app.read_to_end(), app.clean) == (b"421 busy", clean)


def test_repeated_syn_makes_one_call(rig):
    app, supervisor, line = rig.dial(OUTSIDE_V6, 443)
    assert line == f"CONNECT [{OUTSIDE_V6}]:443 HTTP/1.1"
    retransmits = 2  # the place of that count in struct tcp_info
    wait_for(lambda: app.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 8)[retransmits])
    supervisor.send(ESTABLISHED)
    assert connect_result(app) == 0
    assert not select.select([rig.egress], [], [], 0)[0]


def test_call_that_the_app_gave_up_is_let_go(rig):
    before = process.descriptor_count(rig.relay)
    app, supervisor, _ = rig.dial(OUTSIDE, 443)
    app.close()
    assert supervisor.send(ESTABLISHED).read_to_end() == b""
    wait_for(lambda: process.descriptor_count(rig.relay) == before)


def test_app_may_listen_on_the_port_of_a_dependency(rig):
    assert rig.inbound("CONNECT 70968\n").read_to_end() == b""
    with rig.pod.inside(), Server(listen("0.0.0.0", 5432), echo):
        assert rig.inbound("CONNECT 70968\nping").read(13) == b"OK 70968\nping"
        for address in rig.address("db"), OUTSIDE:
            app, supervisor, _ = rig.dial(address, 5432)
            supervisor.send(ESTABLISHED + b"far")
            assert app.read(3) == b"far"


def run_without_nftables(node, *command):
    return subprocess.run(
        [BUILD / "jail/without", "nftables", BUILD / "sbin/novactl", "run", "x", "--", *command],
        env=node.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True,
        timeout=PATIENCE)


@pytest.mark.node(dns={"hosts": {"a.example": OUTSIDE}})
def test_dependencies_take_their_own_ports_on_a_kernel_without_nftables(node, network):
    network.server(echo, OUTSIDE, 25)
    script = """if True:
        import errno, socket
        try:
            socket.create_server(("0.0.0.0", 25))
        except OSError as failure:
            print(errno.errorcode[failure.errno])
        own = socket.create_server(("127.0.0.1", 25))
        call = socket.create_connection(("a.example", 25))
        call.sendall(b"hello")
        print(call.recv(5, socket.MSG_WAITALL).decode())"""
    result = run_without_nftables(node, "/usr/bin/python3", "-c", script)
    assert (result.stdout, result.stderr, result.returncode) == ("EADDRINUSE\nhello\n", "", 0)


def test_pod_without_capture_says_why_in_the_log_and_when_its_command_fails(node):
    notice = "has no name server, UDP or ping, as the kernel refused nfnetlink_log: Protocol not"
    assert node.run("x", "false").stderr == ""
    assert "name server" not in node.log()
    assert run_without_nftables(node, "true").stderr == ""
    assert notice in node.log()
    result = run_without_nftables(node, "getent", "hosts", "b.example")
    assert (result.returncode, notice in result.stderr) == (2, True)


def test_inbound_finds_the_app_on_each_of_its_addresses(rig):
    for port, address in enumerate(("127.0.0.1", rig.pod.ip, "::1"), 80):
        with rig.pod.inside(), Server(listen(address, port), echo):
            wire = rig.inbound("CONN").send(f"ECT {65536 + port}\nping")
            wire.finish()
            assert wire.read_to_end() == f"OK {65536 + port}\nping".encode()


def test_inbound_refuses_low_ports_its_own_and_nonsense(rig):
    rig.pod.server(echo, 80)
    for greeting in ("CONNECT 80\n", f"CONNECT {65536 + 3128}\n", f"CONNECT {131072 + 80}\n",
                     f"CONNECT {2 ** 32 + 65616}\n", "CONNECT \n", "CONNECT 65616x\n", "x" * 5000):
        assert rig.inbound(greeting).read_to_end() == b""


def test_relay_survives_the_app_killing_all_it_can(node, idle_rig):
    rig = idle_rig.start(node, "sh", "-c", "kill -9 -1; echo done; exec sleep 1000")
    wait_for(lambda: "done" in rig.pod.stdout())
    app, supervisor = rig.pair()
    app.send("alive")
    assert supervisor.read(5) == b"alive"


def test_relay_holds_only_its_own_folder(rig):
    assert sorted(os.listdir(f"/proc/{rig.relay}/cwd/../..")) == [
        "vsock", "vsock_3128", "vsock_3129"]
    held = {os.readlink(entry).split(":")[0] for entry in os.scandir(f"/proc/{rig.relay}/fd")}
    assert held == {"/dev/null", "pipe", "socket", "anon_inode"}


def test_what_the_app_wrote_is_delivered_after_it_exits(node, idle_rig):
    rig = idle_rig.start(node, "bash", "-c", "read; head -c 400000 /dev/zero > /dev/tcp/db/5432",
                         stdin=subprocess.PIPE)
    rig.pod.process.stdin.close()
    supervisor = rig.accept()
    supervisor.read_head()
    supervisor.send(ESTABLISHED)
    wait_for(lambda: len(process.descendants(rig.pod.process.pid)) == 3, "the app to exit")
    assert len(supervisor.read_to_end()) == 400000
    assert not was_closed_outright(supervisor)
    supervisor.close()
    assert rig.pod.process.wait(PATIENCE) == 0


def test_a_thousand_dependencies(node, idle_rig):
    node.reload({"workloads": [{"name": "x", "tenant": "t"}], "rules": [
        {"id": f"r{number}", "from": {"workload": "x"},
         "to": {"external": f"h{number}.example", "port": 25}} for number in range(1000)]})
    rig = idle_rig.start(node)
    with rig.pod.inside(), listen("0.0.0.0", 25):
        for name in ("h0.example", "h500.example", "h999.example"):
            assert rig.dial(rig.address(name), 25)[2] == f"CONNECT {name}:25 HTTP/1.1"
