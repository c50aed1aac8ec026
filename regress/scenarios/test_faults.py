"""Faults under load: nothing forbidden passes, nothing acknowledged is lost, the log names the
cause, and service returns unaided. harness/load.py judges every call that is made meanwhile."""

import contextlib
import itertools
import os
import re
import resource
import signal
import socket
import subprocess
import threading

import pytest

from harness import BUILD, OUTSIDE, PATIENCE, connect, echo, load, process, wait_for

ROLES = ("engine", "fetcher", "observer", "syscalls", "keeper", "dialer", "worker")
OFF_THE_PATH = ROLES[:4]

# So that the fetcher and the observer run too.
EVERY_CHILD = """---
workloads: [{ name: z, tenant: t, credentials: [token] }]
credentials: [{ name: token, oauth2: { token_url: "https://198.51.100.10:444/", client_id: z } }]
---
apiVersion: runtime.nirmata.io/v1alpha1
kind: RuntimePolicy
metadata: { name: watch }
spec: { mode: monitor, podSelector: {}, behaviors: [{ network: { deny: { values: [api.test] } } }] }
"""
GRANT = "---\n- { id: grant, from: { workload: y }, to: { external: api.test, port: 11 } }\n"
NODE = {**load.NODE, "policy": load.POLICY + EVERY_CHILD,
        "secrets": {**load.NODE["secrets"], "t/token": "secret"}}
COSTLY = """---
apiVersion: runtime.nirmata.io/v1alpha1
kind: RuntimePolicy
metadata: { name: costly-%d }
spec:
  mode: monitor
  podSelector: {}
  variables: [{ name: n, expression: "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]" }]
  behaviors:
    - network:
        deny:
          expression: >-
            variables.n.all(a, variables.n.all(b, variables.n.all(c, variables.n.all(d,
            a + b + c + d >= 0)))) ? ["api.test"] : []
"""
WATCHDOG_MS = 1500


@pytest.fixture
def traffic(node, network, public_ca):
    with load.Load(node, network, public_ca) as running:
        yield running


@pytest.fixture
def watched(make_node, network, public_ca):
    """The same with a quick watchdog, and no port that an orphan could keep from a new novad."""
    node = make_node(start=False, metrics=None, timeouts={"health_interval": "200ms"}, **NODE)
    node.environment["WATCHDOG_USEC"] = str(WATCHDOG_MS * 1000)
    with load.Load(node.start(), network, public_ca) as running:
        yield running


def wait_log(node, pattern, start=0):
    wait_for(lambda: re.search(pattern, node.log()[start:]), f"{pattern!r} in the log")


def wait_all_audited(traffic):
    answered = traffic.unaudited()
    wait_for(lambda: not answered & traffic.unaudited(), "every answer to be in the audit log")


class Promises:
    """What the node has acknowledged: its pods, its authority, and the latest of many reloads."""

    def __init__(self, traffic, network):
        network.server(echo, port=11)
        self.traffic, self.node = traffic, traffic.node
        self.endpoints = self.node.endpoints()
        self.authority = self.node.trust_bundle().read_text()
        self.granted = False

    def renew(self):
        self.granted = not self.granted
        self.node.reload(NODE["policy"] + GRANT * self.granted)

    def check(self):
        self.node.wait_ready()
        self.traffic.wait_served()
        wait_for(lambda: self.node.endpoints() == self.endpoints, "the pods to be as they were")
        assert self.node.trust_bundle().read_text() == self.authority
        with self.traffic.pods["y"].connect() as wire:
            assert wire.tunnel("api.test:11").status == (200 if self.granted else 403)


def test_the_load_notices_a_forbidden_call_that_passes(node, network, public_ca):
    with pytest.raises(AssertionError, match="/shut/path/"):
        with load.Load(node, network, public_ca) as traffic:
            node.reload(NODE["policy"].replace("/open/**", "/**"))
            traffic.wait_outcome("path", 200)


def test_each_child_is_killed_in_turn(node, traffic, network):
    promises = Promises(traffic, network)
    for role in ROLES:
        if role == "worker":  # which takes its last lines with it
            wait_all_audited(traffic)
        promises.renew()
        node.kill_child(*node.children(role))
        connect(traffic.callee.pod.ip, 443).close()  # callers queue meanwhile
        wait_log(node, f"{role}( 1)? was killed by signal 9 .*; restarting it")
        wait_for(lambda: node.children(role), f"a new {role}")
        promises.check()
        assert node.metric("nova_child_restarts_total", role=role) == 1
        assert role not in OFF_THE_PATH or traffic.failures() == 0, role
    assert node.curl("x", "http://service-a/open/workload/new").status == 200
    assert load.SECRET not in node.log()


def test_the_monitor_is_killed_and_started_again_at_once(watched, network):
    """The second time it leaves a worker behind, which is stopped and holds the listeners."""
    node, promises = watched.node, Promises(watched, network)
    for stopped in [], ["worker"]:
        promises.renew()
        orphans = process.children(node.process.pid)
        for role in stopped:
            os.kill(*node.children(role), signal.SIGSTOP)
        node.stop(signal.SIGKILL)
        start = len(node.log())
        node.start()
        promises.check()
        wait_for(lambda: not any(map(process.alive, orphans)), "the old children to go")
        assert "the last novad did not stop in order" in node.log()[start:]


def test_each_process_of_a_replica_is_killed_in_turn(node, network, public_ca):
    traffic = load.Load(node, network, public_ca)
    replicas, everyone = {}, []
    for name in "novactl", "nova-launch", "nova-shim", "nova-relay", "sleep":
        replica = node.serve("service-a", respond=traffic.respond)
        parts = [replica.pod.process.pid, *process.descendants(replica.pod.process.pid)]
        replicas[next(pid for pid in parts if process.status(pid)["Name"] == name)] = replica
        everyone += parts
    with traffic:
        wait_for(lambda: all(each.requests for each in replicas.values()), "each to take calls")
        for victim in replicas:
            os.kill(victim, signal.SIGKILL)
            traffic.wait_served()
        assert all(each.pod.process.wait(PATIENCE) != 0 for each in replicas.values())
        wait_for(lambda: not any(map(process.alive, everyone)), "the pods' other processes to go")
        wait_for(lambda: len(node.endpoints()) == 3, "the pods to be removed")
        traffic.wait_served()
    assert traffic.failures("outside", "ingress", "tunnel") == 0
    wait_all_audited(traffic)


def test_children_that_hang_are_replaced(watched, network):
    node, promises = watched.node, Promises(watched, network)
    promises.renew()
    hung = [pid for role in reversed(ROLES) for pid in node.children(role)]
    node.expected_deaths += len(hung)
    for pid in hung:
        process.hang(pid)
    for role in ROLES:
        wait_log(node, rf"{role}( 1)?: warning: stuck for \d+ ms; exiting")
    wait_for(lambda: not any(map(process.alive, hung)), "them to exit")
    wait_for(lambda: all(map(node.children, ROLES)), "their successors")
    promises.check()
    assert min(map(int, re.findall(r"stuck for (\d+) ms", node.log()))) >= WATCHDOG_MS - 1


def test_children_that_were_only_stopped_go_on(watched):
    node = watched.node
    children = process.children(node.process.pid)
    for pid in children:
        os.kill(pid, signal.SIGSTOP)
    for role in ROLES:
        wait_log(node, rf"{role}( 1)?: warning: was stopped or held up for \d+ ms; going on")
    watched.wait_served()
    assert process.children(node.process.pid) == children
    wait_all_audited(watched)


def test_an_engine_that_is_busy_with_costly_policies_is_not_taken_for_hung(make_node):
    node = make_node(start=False)
    node.environment["WATCHDOG_USEC"] = "400000"
    node.start().reload("".join(COSTLY % number for number in range(300)))
    assert "stuck" not in node.log()


def test_a_service_manager_hears_that_the_monitor_is_alive(make_node):
    node = make_node(start=False)
    node.environment.update(NOTIFY_SOCKET="@notify", WATCHDOG_USEC="soon")
    refused = subprocess.run([BUILD / "sbin/novad", "-n", "-f", node.config_file], text=True,
                             env=node.environment, capture_output=True, timeout=PATIENCE)
    assert refused.returncode == 1 and 'WATCHDOG_USEC is "soon"' in refused.stderr
    node.environment["WATCHDOG_USEC"] = str(WATCHDOG_MS * 1000)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0notify")
        manager.settimeout(PATIENCE)
        node.start(wait=False)
        for last in b"READY=1", b"RELOADING=1":  # the second is from the upgraded novad
            wait_for(lambda: manager.recv(100) == last)
            wait_for(lambda: manager.recv(100) == b"WATCHDOG=1")
            if last == b"READY=1":
                node.process.send_signal(signal.SIGUSR2)


@contextlib.contextmanager
def out_of_descriptors(pid):
    """Every number that it may use is one of those that it has held since its start."""
    def limit(soft):
        owner = int(process.status(pid).get("Uid", "0").split()[0])  # who needs no capability
        return subprocess.run(["prlimit", f"--pid={pid}", f"--nofile={soft}:"], user=owner,
                              group=owner, capture_output=True).returncode == 0
    before, = re.findall(r"Max open files +(\d+)", process.read(pid, "limits"))
    held = {int(os.path.basename(path)) for path in process.descriptors(pid)}
    first_free = next(number for number in itertools.count() if number not in held)
    assert limit(min(first_free, 8))
    try:
        yield
    finally:
        assert limit(before) or not process.alive(pid)


def test_each_process_runs_out_of_descriptors_in_turn(node, traffic, network):
    promises = Promises(traffic, network)
    for role in "monitor", "engine", "keeper", "dialer", "worker":
        promises.renew()
        node.expected_deaths += 1  # one that cannot take a new policy must not keep the old
        start = len(node.log())
        with out_of_descriptors(*node.children(role) or [node.process.pid]):
            if role in ("dialer", "worker"):
                wait_log(node, f"{role}.*(out of descriptors|Too many open files)", start)
            reload = node.spawn("reload", stderr=subprocess.DEVNULL)
            wait_log(node, "out of descriptors|Too many open files", start)
        reload.wait(PATIENCE)
        promises.check()


@pytest.mark.node(timeouts={"connect": "300ms"})
def test_dns_stalls(node, traffic):
    answer = traffic.dns.records["api.test"]
    traffic.dns.records["api.test"] = None
    traffic.wait_outcome("tunnel", 504)
    traffic.wait_outcome("outside", 504)
    traffic.wait_served("workload", "ingress", *load.FORBIDDEN)
    assert "name server" in node.wait_audit(dest="api.test:7", status=504)["error"]
    traffic.dns.records["api.test"] = answer
    traffic.wait_served()
    assert "other.test" not in traffic.dns.queries
    wait_all_audited(traffic)


def test_the_keeper_stalls(node, traffic):
    with process.stopped(*node.children("keeper")):
        wait_log(node, "the keeper is not answering")
        traffic.wait_outcome("ingress", "broken")
        traffic.wait_served("outside", "tunnel", "path", "caller", "host", "port")
    traffic.wait_served()
    assert traffic.failures("outside", "tunnel") == 0
    wait_all_audited(traffic)


@pytest.mark.node(timeouts={"idle": "500ms"})
def test_upstreams_stall(node, traffic):
    stalled, released = {"outside", "workload"}, threading.Event()

    def stall(request):
        if request.target.split("/")[-2] in stalled:
            released.wait(PATIENCE)
        return traffic.respond(request)
    traffic.outside.respond = traffic.callee.respond = stall
    wait_for(lambda: all(traffic.outcomes[kind][504] for kind in stalled), "calls to time out")
    traffic.wait_served(*traffic.outcomes.keys() - stalled)
    assert "did not answer in time" in node.wait_audit(status=504, rule="api")["error"]
    released.set()
    traffic.wait_served()
    wait_all_audited(traffic)


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.node(timeouts={"request_head": "1h"})
def test_thousands_of_connections_drip_their_heads(many_descriptors, node, traffic):
    """A pod drips HTTP heads, and a stranger ClientHellos: more than limits.handshakes of them."""
    worker, = node.children("worker")
    level = process.descriptor_count(worker)
    with contextlib.ExitStack() as crowd:
        with traffic.pods["x"].inside():
            heads = [crowd.enter_context(connect("127.0.0.1", 3128)) for _ in range(2000)]
        hellos = [crowd.enter_context(connect(traffic.callee.pod.ip, 443, source=load.STRANGER))
                  for _ in range(1200)]
        for wire in heads:
            wire.send(f"GET http://{OUTSIDE}/open/host/0 HTTP/1.1\r\nX-Slow: ")
        wait_for(lambda: process.descriptor_count(worker) > len(heads), "them to arrive")
        for wire in hellos:
            wire.send(b"\x16\3\1\x10\0\1")
        for _ in range(3):
            for wire in heads + hellos:
                with contextlib.suppress(ConnectionError):
                    wire.send("a")
            traffic.wait_served()
        assert traffic.failures() == 0
        assert any("ClientHello came too slowly" in line["reason"]
                   for line in node.audit(src_ip=load.STRANGER))

        node.reload(timeouts={"handshake": "1s", "request_head": "1s"})
        assert {wire.read_response().status for wire in heads} == {408}
        assert {wire.read_to_end() for wire in hellos} == {b""}
    node.wait_audit(status=408)
    traffic.wait_served()
    wait_for(lambda: process.descriptor_count(worker) < level + 50, "descriptors to be released")
