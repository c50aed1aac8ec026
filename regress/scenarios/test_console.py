"""Consoles, from novactl or a WebSocket, through either of two directors, to a real pod."""

import contextlib
import fcntl
import itertools
import os
import random
import re
import select
import struct
import subprocess
import termios
import time
import types

import pytest

from harness import BUILD, OUTSIDE, PATIENCE, Network, process, wait_for
from harness.director import Client, Director, Refused
from harness.fleet import Fleet
from harness.websocket import Closed, WebSocket

PROJECT = "acme/shop"
TICKET = """mutation($pod: String!, $namespace: String, $kind: ConsoleKind, $command: [String!]) {
    consoleTicket(pod: $pod, namespace: $namespace, kind: $kind, command: $command) {
    ticket path expiresAt } }"""
SCRIPT = "echo one; echo two; echo three >&2; exec sleep 1000"
READY = {"type": "ready"}
_numbers = itertools.count()


def run_pod(client, name, script, phase="RUNNING"):
    client.apply({"kind": "Workload", "metadata": {"name": name},
                  "spec": {"image": "host", "command": ["sh", "-c", script]}}, PROJECT)
    return wait_for(lambda: [pod["metadata"]["name"] for pod in client.list("Pod", PROJECT)
                             if (pod["spec"]["workload"], pod["status"]["phase"]) == (name, phase)],
                    f"a pod of {name}")[0]


@pytest.fixture(scope="module")
def fleet(postgres):
    """The node's session is with `near`."""
    database = postgres.database()
    with Network() as network, contextlib.ExitStack() as stack:
        near, far = (stack.enter_context(Director(
            database=database, listen=f"{OUTSIDE}:{port}", timeouts={"recheck": "100ms"})).start()
            for port in (8443, 8444))
        near.operator.apply([
            {"kind": "Organization", "metadata": {"name": "acme"}, "spec": {"owner": "ann"}},
            {"kind": "Organization", "metadata": {"name": "rival"}, "spec": {"owner": "rex"}},
            {"kind": "Project", "metadata": {"name": "shop", "namespace": "acme"}}])
        node = stack.enter_context(Fleet(network)).add_node(
            near, near.operator.create_token("node:n1"), "n1")
        ann = near.client("ann")
        pod = run_pod(ann, "web", SCRIPT)
        yield types.SimpleNamespace(near=near, far=far, node=node, ann=ann, pod=pod)


@pytest.fixture(params=["near", "far"])
def ann(request, fleet):
    return Client(getattr(fleet, request.param), fleet.ann.token)


def member(fleet, role):
    name = f"{role}{next(_numbers)}"
    fleet.ann.apply({"kind": "RoleBinding", "metadata": {"name": name},
                     "spec": {"subject": name, "role": role}}, PROJECT)
    return name, fleet.near.client(name)


def ticket(client, pod, *command, kind="SHELL"):
    return client.graphql(TICKET, pod=pod, namespace=PROJECT, kind=kind,
                          command=command)["consoleTicket"]


def dial(director, issued, parameters=""):
    return WebSocket(director, issued["path"] + parameters, "nova-console.v1")


def console(client, pod, *command, **options):
    line = dial(client.director, ticket(client, pod, *command, **options))
    assert line.receive() == READY
    return line


def spawn(client, *arguments, wrapper=(), **options):
    with client.director.inside():
        return subprocess.Popen([*wrapper, BUILD / "sbin/novactl", "console", *arguments],
                                env={**client.environment(), "TERM": "vt100"}, **options)


def attendants(fleet):
    warden = fleet.node.wardens()[fleet.pod]
    return len(process.children(warden)) - 1


def test_a_command_has_its_streams_and_status_and_the_pods_restrictions(fleet, ann):
    result = ann.novactl("console", fleet.pod, "--", "sh", "-c",
                         'cat; id -u; hostname; echo "$1" >&2; exit 7', "sh", "--env $(x)",
                         input="typed\n", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (
        7, f"typed\n1000\n{fleet.pod}\n", "--env $(x)\n")


def test_many_bytes_arrive_whole_both_ways(fleet, ann):
    sent = random.randbytes(3 << 19)
    with spawn(ann, fleet.pod, "--", "cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.communicate(sent, PATIENCE)[0] == sent and child.returncode == 0


def test_output_is_paced_so_that_heartbeats_need_not_queue_behind_it(fleet):
    started = time.monotonic()
    fleet.ann.novactl("console", fleet.pod, "--", "head", "-c", 4096 * 400, "/dev/zero", input="")
    assert time.monotonic() - started > 0.45


def test_what_reads_a_tenants_bytes_on_the_node_is_jailed(fleet):
    wait_for(lambda: attendants(fleet) == 0, "earlier consoles to end")
    warden = fleet.node.wardens()[fleet.pod]
    holder, = process.children(warden)
    with console(fleet.ann, fleet.pod, "cat") as shell, \
            console(fleet.ann, fleet.pod, kind="LOGS") as log:
        assert shell.send(b"\0x").receive() == b"\1x" and log.receive()
        pids = set(process.descendants(warden)) - {warden, holder, *process.descendants(holder)}
        assert [(int(status["CapPrm"], 16), status["Seccomp"])
                for status in map(process.status, pids)] == [(0, "2")] * 4
    wait_for(lambda: not any(map(process.alive, pids)), "all four to go")


def test_a_shell_is_a_terminal_with_the_callers_size_and_keys(fleet):
    master, slave = os.openpty()
    shown = ""

    def expect(pattern):
        nonlocal shown
        while not (match := re.search(pattern, shown)):
            assert select.select([master], [], [], PATIENCE)[0], shown
            shown += os.read(master, 4096).decode()
        shown = shown[match.end():]

    def resize(rows, columns):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    resize(30, 100)
    modes = termios.tcgetattr(slave)
    child = spawn(Client(fleet.far, fleet.ann.token), fleet.pod, wrapper=["setsid", "--ctty"],
                  stdin=slave, stdout=slave, stderr=slave)
    try:
        expect(r"\$ ")
        os.write(master, b"stty size; echo $TERM; until stty size | grep 40; do :; done\r")
        expect("30 100\r\nvt100\r\n")
        resize(40, 120)
        expect(r"40 120\r\n\$ ")
        os.write(master, b"sh -c 'echo $((6 * 7)); exec sleep 1000'\r")
        expect("42")
        os.write(master, b"\x03")
        expect(r"\$ ")
        os.write(master, b"exit 3\r")
        assert child.wait(PATIENCE) == 3
        assert termios.tcgetattr(slave) == modes
    finally:
        child.kill()
        child.wait()
        os.close(master)
        os.close(slave)


def test_a_viewer_may_read_the_log_but_run_nothing(fleet):
    _, viewer = member(fleet, "viewer")
    result = viewer.novactl("console", "--logs", "-n", PROJECT, fleet.pod)
    assert (result.stdout, result.stderr) == ("one\ntwo\n", "three\n")
    result = viewer.novactl("console", "--tail", "1", "--timestamps", fleet.pod)
    assert re.fullmatch(r"\d{4}-\S+Z \w+\n", result.stdout + result.stderr)
    with pytest.raises(Refused) as refusal:
        ticket(viewer, fleet.pod)
    assert refusal.value.code == "FORBIDDEN"


def test_a_log_is_followed_to_the_pods_last_words(fleet):
    pod = run_pod(fleet.ann, "brief", "until [ -e /tmp/go ]; do sleep 0.02; done; echo bye; exit 1")
    with console(fleet.ann, pod, kind="LOGS") as line:
        fleet.ann.novactl("console", pod, "--", "touch", "/tmp/go", check=False)
        assert [line.receive(), line.receive()] == [b"\1bye\n", {"type": "exit", "status": 0}]
        assert line.closing().code == 1000
    fleet.ann.delete("Workload", "brief", PROJECT)


def test_another_tenants_pod_reads_as_none(fleet):
    rex = fleet.near.client("rex")
    real, imagined = (rex.novactl("console", "-n", PROJECT, pod, check=False)
                      for pod in (fleet.pod, "web-none"))
    assert real.returncode == imagined.returncode == 1
    assert real.stderr.replace(fleet.pod, "web-none") == imagined.stderr


def test_a_ticket_opens_one_console_at_any_director_and_is_no_token(fleet):
    issued = ticket(fleet.ann, fleet.pod, "true")
    assert Client(fleet.near, issued["ticket"]).post("{ viewer { subject } }")[0] == 401
    assert issued["ticket"] not in str(fleet.near.sql("SELECT * FROM console_tickets"))
    for director, parameters, status in [(fleet.far, "x", 401), (fleet.far, "&rows=tall", 400),
                                         (fleet.far, "", 101), (fleet.near, "", 401)]:
        with dial(director, issued, parameters) as line:
            assert line.status == status
    assert f"user:ann opens the console of pod {fleet.pod}" in fleet.far.log()
    assert issued["ticket"] not in fleet.far.log() + fleet.near.log()


def test_a_ticket_lasts_five_minutes(fleet):
    issued = ticket(fleet.ann, fleet.pod)
    (left,), = fleet.near.sql("SELECT MAX(expires) - extract(epoch FROM now()) * 1000"
                              " FROM console_tickets")
    assert 300 - PATIENCE < float(left) / 1000 <= 300
    fleet.near.sql("UPDATE console_tickets SET expires = expires - 300000")
    with dial(fleet.near, issued) as line:
        assert line.status == 401


def test_losing_the_role_ends_a_console_its_command_and_unused_tickets(fleet):
    name, editor = member(fleet, "editor")
    unused = ticket(editor, fleet.pod)
    with console(editor, fleet.pod, "sh", "-c", "echo $$; exec sleep 1000") as line:
        pid = int(line.receive()[1:])
        fleet.ann.delete("RoleBinding", name, PROJECT)
        assert line.closing().code == 1008
    assert [record["spec"]["action"] for record in fleet.ann.list("Record", PROJECT)
            if record["spec"]["subject"] == f"user:{name}"] == ["console"]
    with dial(fleet.near, unused) as line:
        assert line.status == 401
    wait_for(lambda: fleet.ann.novactl("console", fleet.pod, "--", "test", "-e", f"/proc/{pid}",
                                       check=False).returncode == 1, "the command to be killed")


def test_a_client_that_does_not_read_holds_up_only_its_own_command(fleet, ann):
    with console(ann, fleet.pod, "yes") as stalled:
        assert stalled.receive().startswith(b"\1y\n")
        assert ann.novactl("console", fleet.pod, "--", "echo", "hi", input="").stdout == "hi\n"
    wait_for(lambda: attendants(fleet) == 0, "the console to end on the node")


def test_what_is_not_understood_closes_the_console(fleet):
    for message, code in [(b"\1x", 1003), ({"type": "resize", "rows": -1}, 1003),
                          (bytes(70000), 1009)]:
        with console(fleet.ann, fleet.pod, kind="LOGS") as line:
            assert line.send(message).closing().code == code


def test_a_pod_has_at_most_sixteen_consoles(fleet):
    wait_for(lambda: attendants(fleet) == 0, "earlier consoles to end")
    with contextlib.ExitStack() as stack:
        for _ in range(16):
            stack.enter_context(console(fleet.ann, fleet.pod, kind="LOGS"))
        with dial(fleet.near, ticket(fleet.ann, fleet.pod)) as line:
            with pytest.raises(Closed, match="too many consoles"):
                line.receive()


def test_a_subjects_open_consoles_and_unused_tickets_are_bounded(fleet):
    wait_for(lambda: attendants(fleet) == 0, "earlier consoles to end")
    name, viewer = member(fleet, "viewer")
    assert fleet.near.reload(consoles={"open": 1})
    second = ticket(viewer, fleet.pod, kind="LOGS")
    with console(viewer, fleet.pod, kind="LOGS"), dial(fleet.near, second) as line, \
            console(fleet.ann, fleet.pod, kind="LOGS"):
        assert line.status == 429
    assert fleet.near.reload(consoles=None)
    fleet.near.sql("INSERT INTO console_tickets SELECT digest || int4send(n), expires, subject,"
                   " token, pod_uid, logs, command FROM console_tickets, generate_series(1, 255) n"
                   f" WHERE subject = 'user:{name}'")
    with pytest.raises(Refused, match="256 console tickets"):
        ticket(viewer, fleet.pod, kind="LOGS")
    with dial(fleet.near, second) as line:
        assert line.receive() == READY and ticket(viewer, fleet.pod, kind="LOGS")


def test_suspension_ends_a_console_though_its_pod_still_runs(fleet):
    def organization(phase):
        fleet.near.operator.apply({"kind": "Organization", "metadata": {"name": "acme"},
                                   "spec": {"owner": "ann"}, "status": {"phase": phase}})

    unused = ticket(fleet.ann, fleet.pod)
    with console(fleet.ann, fleet.pod, "cat") as shell, \
            process.stopped(*fleet.node.children("engine")):
        organization("Suspended")
        assert shell.closing().code == 1008
        with dial(fleet.near, unused) as line:
            assert line.status == 401
    wait_for(lambda: not fleet.ann.list("Pod", PROJECT), "the pod to stop")
    organization("Active")
    fleet.pod = run_pod(fleet.ann, "web", SCRIPT)


def test_a_console_ends_with_the_director_that_served_it(fleet):
    wait_for(lambda: attendants(fleet) == 0, "earlier consoles to end")
    assert fleet.far.reload(timeouts={"recheck": "100ms", "idle": "2s"})
    with spawn(Client(fleet.far, fleet.ann.token), fleet.pod, "-f", stdout=subprocess.PIPE,
               stderr=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"one\n"
        fleet.far.restart_child("server")
        assert b"was lost" in child.communicate(timeout=PATIENCE)[1] and child.returncode == 1
    wait_for(lambda: attendants(fleet) == 0, "the node to give up")
    assert fleet.far.reload(timeouts={"recheck": "100ms"})


def test_one_director_on_sqlite_shows_the_log_of_a_pod_that_keeps_failing(network, make_director):
    director = make_director(listen=f"{OUTSIDE}:8443")
    operator = director.operator
    operator.apply([{"kind": "Organization", "metadata": {"name": "acme"}},
                    {"kind": "Project", "metadata": {"name": "shop", "namespace": "acme"}}])
    with Fleet(network) as nodes:
        node = nodes.add_node(director, operator.create_token("node:n1"), "n1")
        pod = run_pod(operator, "broken", "echo no config >&2; exit 1", "FAILED")
        asking = ("console", "-n", PROJECT, "--logs", pod)
        wait_for(lambda: operator.novactl(*asking, check=False).stderr == "no config\n", "its log")
        node.stop()
        assert "cannot be reached" in operator.novactl(*asking, check=False).stderr
