"""novad as a service: start-up, checking, signals, and the death of each child."""

import os
import re
import shutil
import signal
import socket
import stat

import pytest

from harness import BUILD, PATIENCE, connect, process, request_head, response, wait_for
from harness.commands import novad

URL = "http://service-a/v1/orders/1"
ROLES = ("engine", "keeper", "dialer", "worker")
BAD_POLICY = "workloads:\n  - { name: x, tenant: t, lables: {} }\n  - { name: Y!, tenant: t }\n"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_usage():
    assert (novad("--help").returncode, novad("--help").stdout[:12]) == (0, "usage: novad")
    assert re.fullmatch(r"novad \d+\.\d+\.\d+\n", novad("--version").stdout)
    assert novad("-x").returncode == novad("extra").returncode == novad("-f").returncode == 2


def test_check_reports_every_error_and_creates_nothing(make_node):
    node = make_node(start=False)
    before = sorted(node.folder.rglob("*"))
    result = novad("-n", "-f", "etc/novad.yaml", cwd=node.folder)
    assert (result.returncode, result.stderr) == (0, "")

    node.write_policy(BAD_POLICY)
    result = novad("-n", "-f", node.config_file)
    assert result.returncode == 1
    assert [line.split(":")[:2] for line in result.stderr.splitlines()] == [
        [str(node.policy_file), "2"], [str(node.policy_file), "3"]]

    node.configure(wrokers=2)
    assert re.match(rf"{node.config_file}:\d+:1: .*workers", novad("-nf", node.config_file).stderr)
    assert "cannot read the config" in novad("-nf", node.folder / "absent").stderr
    assert sorted(node.folder.rglob("*")) == before


def test_ordinary_user_can_check_but_not_run(make_node, public_ca):
    node = make_node(start=False, upstream_ca="roots.pem")
    shutil.copyfile(public_ca.file, node.config_file.with_name("roots.pem"))
    helpers = (f"libexec/nova/nova-{name}" for name in ("setup", "open", "reader", "engine"))
    for program in "sbin/novad", *helpers:
        (node.folder / program).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / program, node.folder / program)
    user = {"program": node.folder / "sbin/novad", "user": 4242, "group": 4242}
    assert novad("-nf", node.config_file, **user).returncode == 0
    assert "only root" in novad("-f", node.config_file, **user).stderr
    node.write_policy(BAD_POLICY)
    assert "lables" in novad("-nf", node.config_file, **user).stderr


def test_only_the_default_policy_may_be_missing_and_only_until_one_is_in_force(make_node):
    node = make_node(start=False)
    aside = node.policy_file.rename(node.folder / "aside")
    assert novad("-nf", node.config_file).returncode == 1
    node.configure(policy=None, metrics="localhost:9464")
    assert "no workload can run" in node.start().novactl("reload").stderr
    assert node.get("/healthz").status == 200
    aside.rename(node.policy_file)
    node.reload()
    node.policy_file.unlink()
    assert "cannot read the policy" in node.reload(check=False).stderr
    assert node.run("x", "true").returncode == 0


def test_bad_policy_ends_start_up(make_node):
    node = make_node(BAD_POLICY, start=False).start(wait=False)
    node.expected_deaths = 1
    assert node.stop(None) == 1
    assert "lables" in node.log()
    assert not (node.run_dir / "novad.sock").exists()


@pytest.mark.parametrize("umask", [0o000, 0o777])
def test_private_folder_long_paths_and_any_umask(make_node, umask):
    node = make_node(start=False)
    node.folder.chmod(0o700)
    node.run_dir = node.folder / ("deep" * 30) / "run"
    node.audit_log = node.folder / "log/nova/audit.jsonl"
    node.environment["NOVA_SOCKET"] = str(node.run_dir / "novad.sock")
    node.configure(run_dir=node.run_dir, audit_log=node.audit_log)
    node.start(umask=umask).serve("service-a")
    assert node.curl("x", URL).status == 200
    assert {path.name: mode(path) for path in (
        node.state_dir, node.state_dir / "endpoints", node.state_dir / "authority.pem",
        node.audit_log, node.run_dir / "pods", node.run_dir / "novad.sock",
    )} == {"state": 0o700, "endpoints": 0o600, "authority.pem": 0o600, "audit.jsonl": 0o640,
           "pods": 0o710, "novad.sock": 0o600}


@pytest.mark.parametrize("other", ["run_dir", "state_dir"])
def test_second_daemon_is_refused_and_disturbs_nothing(node, other):
    assert novad("-nf", node.config_file).returncode == 0
    node.configure(**{other: node.folder / "other"})
    result = novad("-f", node.config_file)
    assert result.returncode == 1
    assert "another novad" in result.stderr
    node.novactl("status")


def test_children_inherit_nothing(make_node):
    node = make_node(start=False)
    node.environment["PRIVATE"] = "value"
    with open(node.config_file) as stray:
        node.start(pass_fds=[stray.fileno()])
    for role in ROLES:
        pid, = node.children(role)
        assert "PRIVATE" not in process.read(pid, "environ")
        assert os.getsid(pid) == pid
        assert int(process.status(pid)["SigBlk"], 16) == 0
        held = process.descriptors(pid).values()
        assert held and str(node.config_file) not in held


def test_engine_crash_is_not_a_reload_and_interrupts_nothing(node, service_a):
    client = node.start_pod("x").connect()
    assert client.ask("GET", URL).status == 200
    node.write_policy("workloads: []")
    node.kill_child(*node.children("engine"))
    assert client.ask("GET", URL).status == 200
    node.wait_ready()
    assert client.ask("GET", URL).status == node.curl("x", URL).status == 200


def test_restarts_back_off(node):
    for _ in range(4):
        node.kill_child(*wait_for(lambda: node.children("dialer")))
    node.wait_ready()
    assert re.findall(r"restarting it in (\d+) ms", node.log()) == ["50", "100", "200", "400"]


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL])
def test_pods_outlive_novad(node, service_a, signum):
    caller = node.start_pod("x")
    before, children = node.endpoints(), process.children(node.process.pid)
    node.stop(signum)
    wait_for(lambda: not any(map(process.alive, children)), "the children to follow novad")
    node.start()
    wait_for(lambda: node.endpoints() == before)
    assert caller.ask("GET", URL).status == 200
    assert node.start_pod("x").endpoint()["generation"] == 2


def test_pod_that_nobody_attaches_to_is_removed(node):
    held, lost = node.start_pod("x"), node.start_pod("y")
    node.stop()
    lost.process.kill()
    node.start()
    wait_for(lambda: lost.endpoint() is None)
    assert not lost.folder.exists()
    assert held.endpoint()["state"] == "READY"


def stop_during_a_call(node):
    """Sends SIGTERM while service-a has a request to answer. Returns the pod and both ends."""
    callee = node.start_pod("service-a", state=None)
    server = callee.scripted_server()
    callee.wait_state("READY")
    client = node.start_pod("x").connect().send(request_head("GET", URL))
    upstream = server.accept()
    upstream.read_request()
    node.process.terminate()
    return callee, client, upstream


def test_sigterm_lets_calls_finish(node):
    callee, client, upstream = stop_during_a_call(node)
    callee.wait_state("DRAINING")
    with pytest.raises(ConnectionRefusedError):
        connect(callee.ip, 443)
    assert node.novactl("status", check=False).returncode == 1
    assert node.get("/healthz").status == 503
    assert "stopping" in node.run("x", "true").stderr
    upstream.send(response())
    assert client.read_response().status == 200
    assert node.stop(None) == 0
    assert {line["direction"] for line in node.audit(status=200)} == {"egress", "ingress"}


@pytest.mark.node(timeouts={"drain": "1h"})
def test_second_signal_stops_at_once(node):
    stop_during_a_call(node)[0].wait_state("DRAINING")
    assert node.stop(signal.SIGINT) == 0


@pytest.mark.node(timeouts={"drain": "300ms"})
def test_drain_ends_at_its_timeout(node):
    _, client, _ = stop_during_a_call(node)
    assert node.stop(None) == 0
    assert b" 200 " not in client.read_to_end()
    assert "the engine did not finish" not in node.log()


def test_sigusr1_reopens_the_audit_log(node):
    caller = node.start_pod("x")
    old = node.audit_log.rename(node.folder / "audit.1")
    node.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: "reopened" in node.log())
    assert caller.ask("GET", "http://denied.test/").status == 403
    node.wait_audit(verdict="deny")
    assert old.read_text() == ""


@pytest.mark.parametrize("abstract", [False, True])
def test_service_manager_hears_of_readiness_and_stopping(make_node, abstract):
    node = make_node(start=False)
    path = "\0notify" if abstract else str(node.folder / "notify")
    node.environment["NOTIFY_SOCKET"] = path.replace("\0", "@")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(path)
        manager.settimeout(PATIENCE)
        node.start(wait=False)
        assert manager.recv(100) == b"READY=1"
        node.novactl("status")
        assert node.stop() == 0
        assert manager.recv(100) == b"STOPPING=1"
