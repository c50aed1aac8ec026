"""An upgrade in place: the same process and listeners, new programs, and no failed request."""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import tempfile
import threading

import pytest

import harness.node
from harness import (BUILD, OUTSIDE, PATIENCE, client_context, connect, echo, process,
                     request_head, response, wait_for)
from harness.http2 import Http2
from monitor import number
from test_store import with_checksum

URL = "http://service-a/v1/orders/1"
ROLES = ("engine", "keeper", "dialer", "worker")
RESOLVER = ("198.18.0.1", 53)
QUESTION = b"\0\1\1\0\0\1\0\0\0\0\0\0\3api\4test\0\0\1\0\1"
POLICY = """
workloads:
  - { name: x, tenant: t, credentials: [key] }
  - { name: alone, tenant: t, isolation: dedicated }
  - name: service-a
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
  - name: web
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: tls, protocol: http }]
  - name: db
    tenant: t
    ports: [{ name: sql, port: 5432, target_port: 8080, mode: tcp, protocol: tcp }]
credentials:
  - { name: key, env: API_KEY }
rules:
  - { id: a, from: { workload: x }, to: { workload: service-a }, http: { methods: [GET, POST] } }
  - { id: alone, from: { workload: alone }, to: { workload: service-a } }
  - { id: web, from: { cidr: 203.0.113.0/24 }, to: { workload: web } }
  - id: api
    from: { workload: x }
    to: { external: api.test, port: 443 }
    http: { methods: [POST] }
    credential: key
  - { id: udp, from: { workload: x }, to: { external: api.test, port: 5000, protocol: udp } }
  - { id: db, from: { workload: x }, to: { workload: db } }
"""
WITHOUT_DB = POLICY.rpartition("  - { id: db")[0]
NODE = {"policy": POLICY, "secrets": {"t/key": "sk-live-1"}, "workers": 2,
        "dns": {"hosts": {"api.test": OUTSIDE}}}


@pytest.fixture
def tree(monkeypatch):
    """An installation that the test may change. Ask for it before the node."""
    with tempfile.TemporaryDirectory(prefix="nova-") as folder:
        made = pathlib.Path(folder)
        made.chmod(0o755)
        for part in "sbin", "libexec/nova":
            shutil.copytree(BUILD / part, made / part)
        monkeypatch.setattr(harness.node, "BUILD", made)
        yield made


def install(path, contents):
    """Replaces a program as a package manager does."""
    fresh = path.with_suffix(".new")
    fresh.write_bytes(contents)
    fresh.chmod(0o755)
    fresh.rename(path)


def generation(node):
    return {pid for role in ROLES for pid in node.children(role)}


def wait_gone(pids):
    wait_for(lambda: not any(map(process.alive, pids)), "the old processes to exit")


def open_tunnel(caller):
    tunnel = caller.connect()
    assert tunnel.tunnel("db:5432").status == 200
    assert tunnel.send(b"hello").read(5) == b"hello"
    return tunnel


def serve_db(node):
    pod = node.start_pod("db", state=None)
    pod.server(echo)
    return pod.wait_state("READY")


@pytest.fixture
def tunnel(node):
    """A stream that keeps the generation that carries it alive."""
    serve_db(node)
    return open_tunnel(node.start_pod("x"))


class Load(contextlib.AbstractContextManager):
    """Runs each client over and over in a thread. None retries, and any failure is raised."""

    def __init__(self, clients):
        self.done = collections.Counter(dict.fromkeys(clients, 0))
        self._stop = threading.Event()
        self._pool = concurrent.futures.ThreadPoolExecutor(len(clients))
        self._threads = [self._pool.submit(self._repeat, *each) for each in clients.items()]

    def _repeat(self, name, client):
        while not self._stop.is_set():
            for _ in client():
                self.done[name] += 1
                if self._stop.is_set():
                    break

    def advance(self, count=5):
        """Waits until every client has made that many more calls."""
        start = dict(self.done)

        def advanced():
            for thread in self._threads:
                if thread.done():
                    thread.result()
            return all(self.done[name] >= start[name] + count for name in start)
        wait_for(advanced, "the load to advance")

    def __exit__(self, *exception):
        self._stop.set()
        self._pool.shutdown()
        for thread in self._threads:
            thread.result()


def posts(dial, target, *fields, limit=None):
    """An HTTP/1.1 client, which keeps its connection until it is told not to."""
    def client():
        with dial() as wire:
            for _ in itertools.islice(itertools.count(), limit):
                reply = wire.ask("POST", target, *fields, body=b"order")
                assert reply.status == 200, reply
                yield
                if reply.headers.get("connection") == "close":
                    return
    return client


def streams(dial):
    """An HTTP/2 client, which does the same until a GOAWAY."""
    def client():
        with dial() as wire:
            session = Http2(wire, authority="service-a")
            while not session.goaways:
                assert session.ask("POST", "/", body=b"order").status == 200
                yield
    return client


def test_upgrades_under_load_fail_no_request(node, network, public_ca):
    servers = [node.serve("service-a"), node.serve("web"),
               network.http_server(port=443, tls=public_ca.server_context("api.test"))]
    serve_db(node)
    x, alone = node.start_pod("x"), node.start_pod("alone")
    inner = client_context(x.authority())
    outer = client_context(node.trust_bundle(), check_name=False)
    x.connect().close(), alone.connect().close()

    def intercepted():
        wire = x.connect()
        assert wire.tunnel("api.test:443").status == 200
        return wire.start_tls(inner, "api.test")

    def from_outside():
        return connect(servers[1].pod.ip, 443, source="203.0.113.7").start_tls(outer)

    def tunnels():
        open_tunnel(x).close()
        yield

    clients = {
        "keep-alive": posts(x.connect, URL), "new connections": posts(x.connect, URL, limit=1),
        "dedicated": posts(alone.connect, URL), "HTTP/2": streams(x.connect),
        "intercepted": posts(intercepted, "/", "Host: api.test"),
        "handshakes": posts(intercepted, "/", "Host: api.test", limit=1),
        "ingress": posts(from_outside, "/", limit=3), "tunnels": tunnels}
    with Load(clients) as load:
        for _ in range(4):
            load.advance()
            old = generation(node)
            node.novactl("upgrade")
            wait_gone(old)
        load.advance()
    calls = sum(load.done.values()) - load.done["tunnels"]
    assert sum(len(server.requests) for server in servers) == calls
    wait_for(lambda: len(node.audit(method="POST", direction="egress", status=200)) >=
             calls - load.done["ingress"], "an audit line for each request")
    assert not node.audit(verdict="deny")
    assert "warning" not in node.log()


GRPC_CALLER = """
import select, sys, grpc
call = grpc.insecure_channel("service-a:443").unary_unary("/test.Test/Unary")
while not select.select([sys.stdin], [], [], 0)[0]:
    assert call(b"order", timeout=30) == b"order"
    print(flush=True)
"""


@pytest.mark.node(policy=POLICY.replace("mtls, protocol: http", "mtls, protocol: grpc"))
def test_grpc_client_sees_no_error(node):
    peer = pathlib.Path(__file__).with_name("grpc_peer.py").read_text()
    node.start_pod("service-a", "/usr/bin/python3", "-c", peer, "serve", "127.0.0.1:8080")
    x = node.start_pod("x", "/usr/bin/python3", "-c", GRPC_CALLER, stdin=subprocess.PIPE)
    for _ in range(2):
        calls = len(x.stdout())
        wait_for(lambda: len(x.stdout()) > calls or x.stderr())
        old = generation(node)
        node.novactl("upgrade")
        wait_gone(old)
    x.process.stdin.close()
    assert (x.process.wait(PATIENCE), x.stderr()) == (0, "")


def test_node_is_healthy_runs_pods_and_resolves_names_throughout(node, service_a):
    x = node.start_pod("x")
    x.connect().close()

    def runs():
        assert node.curl("x", "--noproxy", "*", URL).status == 200
        yield

    def lookups():
        with x.inside(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as resolver:
            resolver.settimeout(PATIENCE)
            resolver.sendto(QUESTION, RESOLVER)
            assert resolver.recv(512)[3] & 15 == 0
        yield

    def scrapes():
        assert node.get("/metrics").status == 200
        yield

    def checks():
        assert node.get("/healthz").status == 200
        yield

    with Load({"runs": runs, "lookups": lookups, "scrapes": scrapes, "checks": checks}) as load:
        for _ in range(3):
            load.advance(1)
            old = generation(node)
            node.novactl("upgrade")
            wait_gone(old)


def test_new_programs_run_under_the_same_pid_and_nothing_leaks(tree, node, service_a):
    def count():
        node.novactl("status")
        return process.descriptor_count(node.process.pid)

    x = node.start_pod("x")
    before = node.endpoints(), count(), process.arguments(node.process.pid)
    for upgrades in 1, 2, 3:
        old = generation(node)
        for program in tree / "sbin/novad", tree / "libexec/nova/nova-worker":
            install(program, program.read_bytes() + b"newer")
        node.process.send_signal(signal.SIGUSR2)
        wait_gone(old)
        assert os.path.samefile(f"/proc/{node.process.pid}/exe", tree / "sbin/novad")
        assert [os.path.samefile(f"/proc/{pid}/exe", tree / "libexec/nova/nova-worker")
                for pid in node.children("worker")] == [True, True]
        assert node.metric("nova_upgrades_total") == upgrades
        assert x.ask("GET", URL).status == 200
        wait_for(lambda: before == (node.endpoints(), count(), process.arguments(node.process.pid)))
    # An older novad would pass this on, and then kill each child that believed it.
    assert "NOVA_SPARES" not in process.read(node.process.pid, "environ")
    assert "NOVA_SPARES" in process.read(*node.children("engine"), "environ")
    second = subprocess.run([tree / "sbin/novad", "-f", node.config_file], capture_output=True,
                            timeout=PATIENCE)
    assert b"another novad" in second.stderr


def test_download_tunnel_and_udp_flow_outlast_several_upgrades(node, network, tunnel):
    callee = node.start_pod("service-a", state=None)
    server = callee.scripted_server()
    callee.wait_state("READY")
    x = node.start_pod("x")
    client = x.connect().send(request_head("GET", URL))
    upstream = server.accept()
    upstream.read_request()
    upstream.send("HTTP/1.1 200 OK\r\nContent-Length: 300000\r\n\r\n")
    assert client.read_head().status == 200
    old = generation(node) - set(node.children("engine"))

    with contextlib.ExitStack() as stack:
        far = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        far.bind((OUTSIDE, 5000))
        with x.inside():
            near = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        near.settimeout(PATIENCE), far.settimeout(PATIENCE)
        near.sendto(QUESTION, RESOLVER)
        near.sendto(b"first", (socket.inet_ntoa(near.recv(512)[-4:]), 5000))
        source = far.recvfrom(16)[1]
        for _ in range(3):
            node.novactl("upgrade")
            upstream.send(bytes(100_000))
            assert client.read(100_000) == bytes(100_000)
            assert tunnel.send(b"still").read(5) == b"still"
            far.sendto(b"again", source)
            assert near.recv(16) == b"again"

    assert node.metric("nova_old_workers") >= 1
    client.close(), tunnel.close(), x.stop()
    wait_gone(old)
    wait_for(lambda: node.metric("nova_old_workers") == 0)


def test_idle_caller_is_told_in_its_next_response(node, service_a):
    client = node.start_pod("x").connect()
    assert "connection" not in client.ask("GET", URL).headers
    old = generation(node)
    node.novactl("upgrade")
    wait_for(lambda: client.ask("POST", URL, body=b"order").headers.get("connection") == "close")
    assert client.read_to_end() == b""
    client.close()
    wait_gone(old)


@pytest.mark.node(workers=1)
def test_call_from_an_old_worker_is_identified_by_a_new_one(node):
    serve_db(node)
    client = node.start_pod("x").connect()
    assert client.send(b"\5\1\0").read(2) == b"\5\0"
    node.novactl("upgrade")
    client.send(b"\5\1\0\3\2db" + (5432).to_bytes(2, "big"))
    assert client.read(10)[1] == 0
    assert client.send(b"hello").read(5) == b"hello"
    client.close()
    assert node.wait_audit(direction="ingress", rule="db")["peer"].endswith("/w/x")


def test_reload_and_log_rotation_reach_old_workers(node, tunnel):
    node.novactl("upgrade")
    node.audit_log.rename(node.folder / "audit.1")
    node.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: "reopened" in node.log())
    node.kill_child(*node.children("engine"))
    node.wait_ready()
    assert tunnel.send(b"still").read(5) == b"still"
    node.reload(WITHOUT_DB)
    assert tunnel.read_to_end() == b""
    node.wait_audit(verdict="deny")


def test_upgrade_reads_the_files_as_a_reload_does(node, tunnel):
    node.write_policy(WITHOUT_DB)
    node.configure(workers=3)
    old = generation(node)
    node.novactl("upgrade")
    assert tunnel.read_to_end() == b""
    wait_gone(old)
    assert len(node.children("worker")) == 2
    assert "workers" in node.log()


@pytest.mark.node(timeouts={"upgrade": "300ms"})
def test_old_workers_are_stopped_at_the_limit(node, tunnel):
    old = generation(node)
    node.novactl("upgrade")
    assert tunnel.read_to_end() == b""
    wait_gone(old)
    wait_for(lambda: "after an upgrade" in node.audit_log.read_text())


def test_refused_upgrade_says_why_and_changes_nothing(tree, node, tunnel):
    novad, worker = tree / "sbin/novad", tree / "libexec/nova/nova-worker"
    another_version = f'#!/bin/sh\nexec {BUILD}/sbin/novad "$1" "$2" --succeed=0/0\n'.encode()
    before = generation(node), process.descriptor_count(node.process.pid)
    for path, contents, cause in [
            (novad, b"\x7fELF", "Exec format error"),
            (novad, b"#!/bin/sh\nexit 0\n", "could not take over"),
            (novad, b"#!/bin/sh\nkill -KILL $$\n", "could not take over"),
            (novad, another_version, "restart the node instead"),
            (worker, b"", "nova-worker"),
            (node.config_file, b"wrokers: 2\n", "novad.yaml:1:1"),
            (node.policy_file, b"workloads: [{ name: X! }]\n", "policy.yaml:1:"),
            (node.state_dir / "endpoints", with_checksum(b"noise"), "another version")]:
        good = path.read_bytes()
        install(path, contents)
        result = node.novactl("upgrade", check=False)
        install(path, good)
        assert result.returncode == 1
        assert cause in result.stderr and cause in node.log()
        wait_for(lambda: before == (generation(node), process.descriptor_count(node.process.pid)))
    node.novactl("upgrade")
    assert tunnel.send(b"still").read(5) == b"still"


def hold_back_workers(tree):
    """Installs a worker that starts only once the file that is returned has gone."""
    worker, gate = tree / "libexec/nova/nova-worker", tree / "gate"
    gate.touch()
    (tree / "real").mkdir()
    shutil.copy(worker, tree / "real")
    install(worker, f"""#!/bin/sh
while [ "$1" != --version ] && [ -e {gate} ]; do /bin/sleep 0.02; done
exec {tree}/real/nova-worker "$@"
""".encode())
    return gate


def test_old_workers_serve_until_the_new_are_ready_and_a_second_upgrade_waits(tree, node,
                                                                              service_a):
    x = node.start_pod("x")
    gate = hold_back_workers(tree)
    node.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: node.metric("nova_upgrades_total") == 1)
    assert x.ask("GET", URL).status == 200
    node.process.send_signal(signal.SIGUSR2)
    assert "in the middle of an upgrade" in node.novactl("upgrade", check=False).stderr
    gate.unlink()
    wait_for(lambda: node.log().count("upgraded to") == 2)
    node.wait_ready()
    assert node.metric("nova_upgrades_total") == 2


@pytest.mark.parametrize("ready", [True, False], ids=["draining", "overlapping"])
def test_sigterm_during_an_upgrade_lets_calls_finish(tree, node, ready):
    callee = node.start_pod("service-a", state=None)
    server = callee.scripted_server()
    callee.wait_state("READY")
    x = node.start_pod("x")
    gate = hold_back_workers(tree)
    client = x.connect()
    if ready:
        client.send(request_head("GET", URL))
        upstream = server.accept()
        gate.unlink()
        node.novactl("upgrade")
    else:
        node.process.send_signal(signal.SIGUSR2)
        wait_for(lambda: node.metric("nova_upgrades_total") == 1)
        client = x.connect().send(request_head("GET", URL))
        upstream = server.accept()
    upstream.read_request()
    children = generation(node)
    node.process.terminate()
    callee.wait_state("DRAINING")
    gate.unlink(missing_ok=True)
    upstream.send(response())
    assert client.read_response().status == 200
    assert node.stop(None) == 0
    assert not any(map(process.alive, children))


@pytest.mark.node(timeouts={"drain": "300ms"})
def test_old_dedicated_worker_goes_with_its_pod(node, service_a):
    shared = set(node.children("worker"))
    alone = node.start_pod("alone")
    own, = set(node.children("worker")) - shared
    client = alone.connect()
    assert client.ask("GET", URL).status == 200
    node.novactl("upgrade")
    os.kill(own, signal.SIGSTOP)
    alone.stop()
    wait_gone([own])
    node.expected_deaths = 1
    assert node.curl("alone", URL).status == 200


@pytest.mark.node(timeouts={"drain": "500ms"})
def test_old_children_that_cannot_read_the_new_policy_stop_soon(tree, node, tunnel):
    engine = tree / "libexec/nova/nova-engine"
    old, real = generation(node), engine.read_bytes()
    numbers = map(number, ("REQUEST_STARTED", "NOTICE_ELDER", "PEER_RULESET"))
    shutil.copy(pathlib.Path(__file__).parents[1] / "monitor/stranger.py", tree)
    install(engine, f"""#!/bin/sh
[ -z "$NOVA_CHECK" ] || exec {BUILD}/libexec/nova/nova-engine "$@"
exec /usr/bin/python3 -IS {tree}/stranger.py {" ".join(map(str, numbers))}
""".encode())
    node.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: "cannot read the new version's policy" in node.log())
    assert tunnel.read_to_end() == b""
    wait_gone(old)
    assert "cannot load" not in node.log()
    install(engine, real)
    node.kill_child(*(pid for pid in process.children(node.process.pid)
                      if "stranger.py" in process.read(pid, "cmdline")))
    node.wait_ready()


def test_moved_link_is_followed(tree, make_node, monkeypatch):
    shutil.copytree(tree / "sbin", tree / "next/sbin")
    shutil.copytree(tree / "libexec", tree / "next/libexec")
    (tree / "current").symlink_to(".")
    monkeypatch.setattr(harness.node, "BUILD", tree / "current")
    node = make_node()
    (tree / "current").unlink()
    (tree / "current").symlink_to("next")
    node.novactl("upgrade")
    for pid in node.process.pid, *node.children("engine"):
        assert os.readlink(f"/proc/{pid}/exe").startswith(f"{tree}/next/")


def test_service_manager_hears_of_an_upgrade(make_node):
    node = make_node(start=False)
    node.environment["NOTIFY_SOCKET"] = str(node.folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(node.folder / "notify"))
        manager.settimeout(PATIENCE)
        node.start().novactl("upgrade")
        assert [manager.recv(100) for _ in range(3)] == [b"READY=1", b"RELOADING=1", b"READY=1"]
        assert node.stop() == 0


@pytest.mark.node(network={"subnet": "10.64.3.0/26"})
def test_routes_stay(node, service_a):
    def routes():
        return subprocess.check_output(["ip", "route", "show", "table", "local"], text=True)

    x = node.start_pod("x")
    x.connect().close()
    before = routes()
    assert service_a.pod.ip in before
    with Load({"calls": posts(x.connect, URL, limit=1)}) as load:
        load.advance()
        node.novactl("upgrade")
        load.advance()
    assert routes() == before


def test_killing_one_worker_drops_only_its_connections(node, network):
    network.server(echo, port=443)
    node.reload(POLICY + "  - { id: out, from: { workload: x }, to: { cidr: 198.51.100.0/24 } }\n")
    x = node.start_pod("x")
    tunnels = [x.connect() for _ in range(8)]
    for each in tunnels:
        assert each.tunnel(f"{OUTSIDE}:443").status == 200
    victim, other = node.children("worker")
    node.kill_child(victim)
    wait_for(lambda: sum(each.readable() for each in tunnels) == 4)
    for each in tunnels:
        assert each.read_to_end() == b"" if each.readable() else each.send(b"a").read(1) == b"a"
    assert process.alive(other)
    for _ in range(4):
        assert x.connect().tunnel(f"{OUTSIDE}:443").status == 200
