"""The commands for the node, who may use them, and the metrics port."""

import contextlib
import json
import os
import re
import shutil
import signal
import stat
import subprocess

import pytest

from harness import BUILD, PATIENCE, connect, wait_for
from harness.commands import novactl
from monitor import Channel, encode, number

URL = "http://service-a/v1/orders/1"


@pytest.mark.parametrize("command", [
    "", "run", "status", "reload", "endpoints", "endpoint", "endpoint drain", "drain", "remove",
    "log", "policy", "ca", "ca issue"])
def test_help_version_and_wrong_usage(command):
    result = novactl(*command.split(), "--help")
    assert (result.returncode, result.stdout[:6]) == (0, "usage:")
    assert re.fullmatch(r"novactl [\d.]+\n", novactl(*command.split(), "--version").stdout)
    assert novactl(*command.split(), "--no-such-option").returncode in (2, 125)


def test_absent_daemon_is_explained(tmp_path):
    result = novactl("-s", tmp_path / "absent", "status")
    assert result.returncode == 1
    assert f"cannot reach novad at {tmp_path}/absent" in result.stderr
    assert novactl().returncode == novactl("stauts").returncode == 2


def test_status_and_endpoints(node):
    assert node.endpoints() == []
    pod = node.serve("service-a").pod
    assert node.novactl("status").stdout.startswith("node-1 is ready\n")
    status = json.loads(node.novactl("status", "--json").stdout)
    assert (status["ready"], status["workloads"], status["endpoints"]["READY"]) == (True, 3, 1)
    assert node.endpoints() == [{
        "id": 1, "generation": 1, "pod_uid": pod.name, "workload_id": "service-a", "tenant": "t",
        "spiffe_id": "spiffe://nova.internal/t/t/w/service-a", "workload_ip": "127.77.0.2",
        "isolation": "shared", "origin": "run", "state": "READY", "reason": "", "ports": [
            {"name": "https", "port": 443, "target_port": 8080, "mode": "mtls", "protocol": "http"}]
    }]
    assert node.novactl("endpoints").stdout.splitlines()[1].split() == [
        pod.name, "service-a", "t", "127.77.0.2", "READY", "shared", "1", "443/mtls"]


def test_status_can_wait_for_a_daemon_that_has_not_started(make_node):
    node = make_node(start=False)
    with subprocess.Popen([BUILD / "sbin/novactl", "status", "--wait"], env=node.environment,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as waiter:
        node.start(wait=False)
        assert waiter.communicate(timeout=PATIENCE)[0].startswith("node-1 is ready\n")
    assert waiter.returncode == 0


def test_common_options_go_before_or_after_the_command(node):
    common = "-s", node.run_dir / "novad.sock", "--json"
    assert novactl(*common, "endpoints").stdout == novactl("endpoints", *common).stdout == "[]\n"


def test_drain_and_remove_stand_alone(node):
    pod = node.start_pod("x")
    node.novactl("drain", pod.name)
    assert pod.endpoint()["state"] == "DRAINING"
    node.novactl("remove", pod.name)
    assert pod.endpoint() is None


@pytest.mark.node(control_group=4242)
def test_control_group_may_only_read(node):
    def as_user(*arguments, group=4000, extra_groups=()):
        return novactl(*arguments, program=node.folder / "novactl", env=node.environment,
                       user=4000, group=group, extra_groups=extra_groups)

    shutil.copy(BUILD / "sbin/novactl", node.folder)
    for command in "status", "endpoints", "ca export":
        assert as_user(*command.split(), group=4242).returncode == 0
    assert as_user("status", extra_groups=[4242]).returncode == 0
    for command in "reload", "ca issue me", "endpoint remove pod":
        assert "may only read" in as_user(*command.split(), group=4242).stderr
    assert "Permission denied" in as_user("status").stderr
    (node.run_dir / "novad.sock").chmod(0o666)
    assert "admits only root" in as_user("status").stderr


def test_bad_clients_hurt_only_themselves(node):
    path = node.run_dir / "novad.sock"
    pod = node.start_pod("x")
    for data in (b"GET / HTTP/1.1\r\n\r\n", encode(9999), encode("CONTROL_STATUS", 1),
                 encode("CONTROL_POD_CREATE", "x"), bytes(100_000)):
        with Channel.connect(path) as client:
            assert client.exchange(data) is None
    with Channel.connect(path) as client, pytest.raises(ConnectionError):
        for _ in range(100_000):
            client.socket.send(encode("CONTROL_ENDPOINTS"))
    with Channel.connect(path) as client:
        reply = client.exchange(encode("CONTROL_POD_ATTACH", pod.endpoint()["id"], 2))
        assert reply[0] == number("CONTROL_DONE") and reply[1] != 0
    assert pod.endpoint()["state"] == "READY"


def test_ca_issues_a_caller_whose_key_stays_private(node):
    def openssl(*arguments, **options):
        return subprocess.run(["openssl", *arguments], capture_output=True, text=True, **options)

    pair = node.novactl("ca", "issue", "alice").stdout
    assert re.findall("BEGIN ([A-Z ]+)", pair) == ["CERTIFICATE", "PRIVATE KEY"]
    assert openssl("x509", "-noout", "-pubkey", input=pair).stdout == \
        openssl("pkey", "-pubout", input=pair).stdout != ""

    key, certificate = node.folder / "bob.key", node.folder / "bob.crt"
    key.touch(mode=0o644)
    node.novactl("ca", "issue", "bob", "-o", node.folder / "bob", "--lifetime", "1h")
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    openssl("verify", "-x509_strict", "-CAfile", node.trust_bundle(), certificate, check=True)
    assert [openssl("x509", "-in", certificate, "-checkend", seconds).returncode
            for seconds in ("1800", "3700")] == [0, 1]
    assert node.novactl("ca", "issue", "../t/t/w/x", check=False).returncode == 1
    assert node.novactl("ca", "issue", "bob", "--lifetime", "soon", check=False).returncode == 2


def test_curl_calls_an_mtls_port_with_an_issued_certificate(node, service_a):
    def curl(caller, path):
        node.novactl("ca", "issue", caller, "-o", node.folder / caller)
        return subprocess.run(
            ["curl", "-so/dev/null", "-w%{http_code}", "--cacert", node.trust_bundle(),
             "--cert", f"{caller}.crt", "--key", f"{caller}.key",
             "--resolve", f"service-a.t.nova:443:{service_a.pod.ip}",
             f"https://service-a.t.nova{path}"],
            cwd=node.folder, capture_output=True, text=True, timeout=PATIENCE).stdout

    node.reload(node.policy_file.read_text() + """
  - id: alice-to-a
    from: { external_ca: node, cn: alice }
    to: { workload: service-a, port: https }
    http: { paths: [/open] }
""")
    assert [curl("alice", "/open"), curl("alice", "/shut"), curl("bob", "/open")] == [
        "200", "403", "000"]
    assert [request.headers["x-nova-peer"] for request in service_a.requests] == [
        "spiffe://nova.internal/external/alice"]


def entry(path, verdict="deny"):
    return json.dumps({"time": "now", "verdict": verdict, "path": path}) + "\n"


def test_log_shows_decisions(node, service_a):
    node.curl("x", URL)
    node.curl("x", "-X", "DELETE", URL)
    node.wait_audit(3)
    assert len(node.novactl("log").stdout.splitlines()) >= 3
    assert re.fullmatch(r"\S+ deny egress t/x -> service-a\S* DELETE /v1/orders/1 403 .*: .+\n",
                        node.novactl("log", "--denied").stdout)
    assert json.loads(node.novactl("log", "--denied", "--json").stdout) == node.audit(status=403)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_log_in_json_is_one_array(tmp_path, count):
    (tmp_path / "audit").write_text(entry("/a") * count)
    result = novactl("--json", "log", tmp_path / "audit")
    assert json.loads(result.stdout) == [json.loads(entry("/a"))] * count


def test_log_escapes_controls_and_skips_damage(tmp_path):
    log = tmp_path / "audit"
    log.write_text(entry("/é\x1b[2J\n\x9b\u202e") + '{"cut\n[1]\n' + "x" * 3_000_000 + "\n" +
                   entry("/last").strip())
    result = novactl("log", log, encoding="utf-8")
    assert result.stdout.splitlines() == [
        r"now deny /é\x1b[2J\x0a\xc2\x9b\xe2\x80\xae 0ms", "now deny /last 0ms"]
    assert (result.returncode, result.stderr[-2:]) == (0, "3\n")


def test_log_follows_rotation_and_ends_with_its_reader(tmp_path):
    log = tmp_path / "audit"
    log.write_text(entry("/first"))
    with subprocess.Popen([BUILD / "sbin/novactl", "log", "-f", log], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as follower:
        assert "/first" in follower.stdout.readline()
        with open(log.rename(tmp_path / "audit.1"), "a", buffering=1) as old:
            log.write_text(entry("/after-a-rename"))
            assert "/after-a-rename" in follower.stdout.readline()
            old.write(entry("/late"))
            assert "/late" in follower.stdout.readline()
        log.write_text(entry("/emptied"))
        assert "/emptied" in follower.stdout.readline()
        follower.stdout.close()
        assert (follower.wait(PATIENCE), follower.stderr.read()) == (0, "")


def test_counters_outlast_pods_and_workers(node, service_a):
    assert (node.curl("x", URL).status, node.curl("y", URL).status) == (200, 403)
    held = node.start_pod("x").connect()
    assert held.ask("GET", URL).status == 200
    assert node.metric("nova_connections_open", workload="x") == 1
    node.kill_child(*node.children("worker"))
    node.wait_ready()
    assert node.metric("nova_connections_open") == 0
    assert node.metric("nova_requests_total", tenant="t", workload="x", direction="egress",
                       verdict="allow") == 2
    assert node.metric("nova_denials_total", workload="y", rule="") == 1
    assert node.metric("nova_endpoints", state="READY") == 2
    text = node.get("/metrics").body.decode()
    for name, _, _ in node.metrics():
        assert text.count(f"# HELP {name} ") == text.count(f"# TYPE {name} ") == 1


def test_metrics_port_stands_up_to_clients_and_a_stuck_worker(node):
    address, port = node.config["metrics"].split(":")
    with contextlib.ExitStack() as stack:
        def visit(data=b""):
            return stack.enter_context(connect(address, int(port))).send(data)

        idle = [visit() for _ in range(100)]
        assert node.get("/healthz").status == 200
        wait_for(idle[0].readable, "the oldest visitor to be turned out")
        assert node.get("/other").status == 404
        assert visit().ask("POST", "/metrics").status == 405
        assert visit(b"\x16\x03\x01 \r\n\r\n").read_response().status == 400
        assert visit(b"GET / HTTP/1.1\r\nX: " + b"a" * 70_000).read_response().status == 431
        assert visit(b"HEAD /metrics HTTP/1.0\r\n\r\n").read_to_end().endswith(b"\r\n\r\n")

        worker, = node.children("worker")
        os.kill(worker, signal.SIGSTOP)
        stack.callback(os.kill, worker, signal.SIGCONT)
        assert node.get("/metrics").status == 200
