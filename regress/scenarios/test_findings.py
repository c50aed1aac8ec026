"""From what pods do to findings and reports. Opens and execs come from a stand-in for a guest."""

import datetime
import json
import os
import pathlib
import signal
import time

import pytest
import yaml

from harness import process, wait_for
from harness.findings import (CUT, DENIED, EXEC, NETWORK, OPEN, connect_events, findings, frame,
                              lost, observed, tell, wait_finding)

WORKLOADS = """
workloads:
  - { name: x, tenant: t, labels: { app: x }, credentials: [api] }
  - { name: y, tenant: t }
credentials: [{ name: api, env: API_KEY }]
rules:
  - { id: out, from: { workload: x }, to: { external: "*.example.com", port: 80 } }
"""


def runtime(name, mode, spec=(), **behaviors):
    """Each behavior is a dictionary from "allow" or "deny" to values."""
    return "---\n" + yaml.safe_dump({
        "apiVersion": "runtime.nirmata.io/v1alpha1", "kind": "RuntimePolicy",
        "metadata": {"name": name},
        "spec": {"mode": mode, "podSelector": {}, **dict(spec), "behaviors": [
            {behavior: {side: {"values": values} for side, values in sides.items()}}
            for behavior, sides in behaviors.items()]}})


WATCH = runtime("watch", "monitor", open={"deny": ["*"], "allow": ["/usr/**"]},
                exec={"deny": ["*"]})
BLOCK = runtime("block", "enforce", network={"deny": ["bad.example.com"]})
NODE = {"policy": WORKLOADS + WATCH + BLOCK, "secrets": {"t/api": "the-real-secret"}}


@pytest.fixture
def pod(node):
    return node.start_pod("x", name="web")


def report_of(node, pod):
    return node.state_dir / "reports" / f"t_{pod.name}_{pod.folder.name}.json"


def source(node, name):
    status = json.loads(node.novactl("status", "--json").stdout)
    return next(each for each in status["runtime"]["sources"] if each["name"] == name)


def drops(node, name, reason):
    return node.metric("nova_events_dropped_total", source=name, reason=reason)


def counts(node, **fields):
    return {each["target"]: each["count"] for each in findings(node, **fields)}


def test_a_denied_call_is_a_finding_of_its_pod_and_policy_after_the_pod_has_gone(node):
    started = time.time()
    node.run("x", "curl", "-s", *["http://bad.example.com/"] * 3, flags=("--name", "brief"))
    found = wait_finding(node, count=3)
    assert {"tenant": "t", "workload": "x", "pod": "brief", "node": "node-1", "policy": "block",
            "behavior": "network", "verdict": "deny", "target": "bad.example.com",
            "port": 80}.items() <= found.items()
    first, last = (datetime.datetime.fromisoformat(found[key]).timestamp()
                   for key in ("first_time", "last_time"))
    assert started - 1 <= first <= last <= time.time()
    assert node.metric("nova_findings_total", policy="block", behavior="network", workload="x") == 3
    head, row = node.novactl("findings").stdout.splitlines()
    assert head.split()[-2:] == ["BEHAVIOR", "TARGET"]
    assert row.split()[1:8] == ["3", "deny", "t", "brief", "block", "network", "bad.example.com"]


def test_a_report_appears_unasked_and_is_read_with_no_daemon(node, pod):
    tell(pod, observed(EXEC, "/bin/id", "id", "-u", count=2), observed(OPEN, "/etc/shadow"))
    wait_for(report_of(node, pod).exists)
    report = json.loads(report_of(node, pod).read_text())
    assert (report["apiVersion"], report["kind"]) == ("openreports.io/v1alpha1", "Report")
    assert (report["scope"]["kind"], report["scope"]["name"]) == ("Pod", "web")
    assert report["metadata"]["namespace"] == "t" and report["summary"]["fail"] == 2
    result = report["results"][0]
    assert (result["policy"], result["rule"], result["result"]) == ("watch", "exec", "fail")
    assert result["message"] == "executing /bin/id would have been denied by policy watch"
    assert {"count": "2", "enforced": "false", "argv": "id -u", "comm": "app"}.items() <= \
        result["properties"].items()
    shown = findings(node)
    pod.stop()
    assert node.stop() == 0
    assert findings(node, "--from", report_of(node, pod)) == shown
    assert findings(node, "--from", node.state_dir / "reports", "--behavior", "open") == shown[1:]
    for options in (["--denied"], ["--policy", "block"], ["--workload", "y"], ["other"]):
        assert findings(node, "--from", report_of(node, pod), *options) == []


def test_each_policy_answers_for_its_own_part(node, pod):
    node.reload(WORKLOADS + WATCH
                + runtime("names", "enforce", network={"deny": ["bad.example.com"]})
                + runtime("shuts", "enforce", network={"deny": ["*"]})
                + runtime("opens", "enforce", network={"allow": ["bad.example.com"]})
                + runtime("tries", "monitor", network={"deny": ["other.example.com"]})
                + runtime("expects", "monitor", dns={"allow": ["bad.example.com"]}))
    for host in ("bad", "other"):
        assert pod.ask("GET", f"http://{host}.example.com/").status == 403
    expected = {("bad.example.com", "names", "deny"), ("other.example.com", "shuts", "deny"),
                ("other.example.com", "tries", "would_deny"),
                ("other.example.com", "expects", "unexpected")}
    wait_for(lambda: len(findings(node)) >= len(expected))
    assert {(each["target"], each["policy"], each["verdict"])
            for each in findings(node)} == expected
    assert json.loads(report_of(node, pod).read_text())["summary"]["warn"] == 1


def test_a_path_is_attributed_by_its_links_and_when_it_cannot_be_read(node, pod):
    node.reload(WORKLOADS + runtime("shell", "monitor", exec={"deny": ["/bin/sh"]}))
    tell(pod, observed(EXEC, "/usr/bin/dash", aliases=b"\0/bin/sh\0"),
         observed(EXEC, "", flags=CUT))
    assert [(each["policy"], each.get("target"), each["inexact"]) for each in findings(node)] == [
        ("shell", "/usr/bin/dash", False), ("shell", None, True)]


def test_a_filter_narrows_the_findings_and_a_broken_one_hides_nothing(node, pod):
    filters = {"monitorFilter": {"expressions": [
        {"name": "no-ls", "expression": "event.exec.argv[0] != 'ls'"}]}}
    node.reload(WORKLOADS + runtime("few", "monitor", filters, exec={"deny": ["*"]}))
    tell(pod, observed(EXEC, "/bin/ls", "ls"), observed(EXEC, "/bin/id", "id"),
         observed(EXEC, "/bin/bare"))
    assert list(counts(node)) == ["/bin/id", "/bin/bare"]
    assert node.metric("nova_monitor_filter_errors_total", policy="few", expression="no-ls") == 1


def test_no_secret_and_no_control_character_leaves_the_observer(node, pod):
    placeholder = node.novactl("exec", "web", "--", "printenv", "API_KEY").stdout.strip()
    token = placeholder.rpartition("_")[2]
    tell(pod, observed(EXEC, "/bin/curl", "curl", "-u", "bob:hunter2", f"https://h/{placeholder}"),
         observed(OPEN, f"/tmp/{token}\x1b[2J\n\udcff"))
    assert [each.get("arguments", each["target"]) for each in findings(node)] == [
        "curl -u bob:[redacted] https://h/[redacted]", r"/tmp/[redacted]\x1b[2J\x0a\xff"]
    everything = report_of(node, pod).read_text() + node.novactl("findings").stdout + node.log()
    assert not [text for text in ("hunter2", token, "\x1b") if text in everything]


def test_a_guest_speaks_for_itself_alone_and_each_loss_is_counted(node, pod):
    other = node.start_pod("y")
    tell(pod, observed(OPEN, "/mine", pod=int(other.folder.name)), lost(0, 0, 7),
         observed(OPEN, "/usr/allowed"), observed(OPEN, "/claimed", flags=DENIED))
    for bad in (observed(NETWORK, "a.example.com"), frame(9, b""), observed(OPEN, "/half")[:-2]):
        tell(pod, bad)
    assert {(each["pod"], each["target"], each.get("policy"), each["verdict"])
            for each in findings(node)} == {("web", "/mine", "watch", "would_deny"),
                                            ("web", "/claimed", "watch", "would_deny"),
                                            ("web", "/claimed", None, "deny")}
    assert {reason: count for reason, count in source(node, "guests")["dropped"].items()
            if count} == {"ring_full": 7, "undecodable": 3, "unattributed": 1,
                          "unexplained_denial": 1}


def test_a_flood_fills_only_its_own_report_and_leaves_its_denials(node, pod):
    other = node.start_pod("y")
    pod.ask("GET", "http://bad.example.com/")
    tell(other, observed(OPEN, "/quiet"))
    tell(pod, *(observed(OPEN, f"/flood/{number}") for number in range(8200)))
    wait_finding(node, verdict="deny")
    assert list(counts(node, behavior="open", pod="web")) == [
        f"/flood/{number}" for number in range(8, 8200)]
    assert counts(node, pod=other.name) == {"/quiet": 1}
    assert "acts left out: 8" in node.novactl("findings", "web").stderr
    assert drops(node, "reports", "report_full") == 8


def test_a_guest_over_its_rate_is_made_to_wait_and_loses_nothing(node, pod):
    started = time.monotonic()
    tell(pod, lost(0, 0, 1) * 75000)
    assert time.monotonic() - started > 1
    assert drops(node, "guests", "ring_full") == 75000
    # Each call costs more than has been earned since the last, so it ends in debt.
    for _ in range(3):
        tell(pod, observed(OPEN, "/later"))
    assert counts(node) == {"/later": 3}


def test_counts_go_on_across_restarts_and_an_upgrade(node, pod):
    def again(count):
        tell(pod, observed(OPEN, "/again"))
        return wait_finding(node, count=count)
    first = again(1)
    node.kill_child(*node.children("observer"))
    again(2)
    assert drops(node, "reports", "observer_died") == 1
    node.kill_child(*node.children("engine"))
    node.wait_ready()
    again(3)
    with connect_events(pod) as stream:
        stream.sendall(observed(OPEN, "/again"))
        node.novactl("upgrade")
        assert stream.recv(1) == b""
    again(5)
    assert drops(node, "reports", "observer_died") == 0
    tell(pod, observed(OPEN, "/again"))
    assert node.stop() == 0
    node.start()
    last = again(7)
    assert (last["fingerprint"], last["first_time"]) == (first["fingerprint"], first["first_time"])


def test_following_shows_what_is_there_and_then_what_comes(node, pod):
    tell(pod, observed(OPEN, "/one"), observed(OPEN, "/two"))
    follower = node.spawn("findings", "-f", "--json")

    def next_line():
        line = json.loads(follower.stdout.readline())
        return line["target"], line["count"]
    assert [next_line(), next_line()] == [("/one", 1), ("/two", 1)]
    tell(pod, observed(OPEN, "/one", count=2))
    assert next_line() == ("/one", 3)
    follower.stdout.close()
    assert follower.wait() == 0


def test_a_damaged_report_is_kept_aside_and_a_removed_one_starts_afresh(node, pod):
    report_of(node, pod).write_text('{"apiVersion": ')
    refused = node.novactl("findings", check=False)
    assert refused.returncode == 1 and "line 1: this is not JSON" in refused.stderr
    tell(pod, observed(OPEN, "/one"))
    assert counts(node) == {"/one": 1} and drops(node, "reports", "damaged") == 1
    aside, = (node.state_dir / "reports").glob("*.unread")
    assert aside.read_text() == '{"apiVersion": '
    report_of(node, pod).unlink()
    tell(pod, observed(OPEN, "/two"))
    assert counts(node) == {"/two": 1}


def test_findings_wait_while_their_report_cannot_be_written(node, pod):
    folder = node.state_dir / "reports"
    tell(pod, observed(OPEN, "/one"))
    assert counts(node) == {"/one": 1}
    folder.chmod(0o500)
    tell(pod, observed(OPEN, "/one"))
    assert "may be missing: cannot write" in node.novactl("findings").stderr
    assert source(node, "reports")["state"] == "failed"
    folder.chmod(0o700)
    assert counts(node) == {"/one": 2}
    assert source(node, "reports")["state"] == "available"


def test_reports_of_ended_pods_go_after_a_week(node, pod):
    folder = node.state_dir / "reports"
    for name, days in ((report_of(node, pod).name, 8), ("t_old_900.json", 8),
                       ("t_young_901.json", 6), ("notes.txt", 8)):
        (folder / name).touch()
        os.utime(folder / name, (time.time() - days * 86400,) * 2)
    node.kill_child(*node.children("observer"))
    wait_for(lambda: not (folder / "t_old_900.json").exists())
    assert sorted(os.listdir(folder)) == [
        "notes.txt", report_of(node, pod).name, "t_young_901.json"]


@pytest.mark.parametrize("kept, size", [(4096, 0), (2, 512 << 20)])
def test_the_oldest_reports_of_ended_pods_make_room(node, kept, size):
    folder, now = node.state_dir / "reports", time.time()
    names = [f"t_ended_{900 + age}.json" for age in range(kept + 2)]
    for age, name in enumerate(names):
        with open(folder / name, "wb") as sparse:
            sparse.truncate(size)
        os.utime(folder / name, (now - age,) * 2)
    node.kill_child(*node.children("observer"))
    wait_for(lambda: drops(node, "reports", "folder_full") == 2)
    assert set(os.listdir(folder)) == set(names[:kept])


def test_the_observer_is_jailed_and_runs_only_while_there_is_a_runtime_policy(make_node):
    node = make_node(**{**NODE, "policy": WORKLOADS})
    assert node.children("observer") == [] and findings(node) == []
    assert not (node.state_dir / "reports").exists()
    node.reload(WORKLOADS + BLOCK)
    pid, = node.children("observer")
    status = process.status(pid)
    assert (status["Seccomp"], int(status["CapPrm"], 16)) == ("2", 0)
    assert [process.status(each)["Uid"] for each in process.children(node.process.pid)].count(
        status["Uid"]) == 1
    assert pathlib.Path(f"/proc/{pid}/root").samefile(node.state_dir / "reports")
    node.curl("x", "http://bad.example.com/")
    node.reload(WORKLOADS)
    wait_for(lambda: not process.alive(pid))
    assert counts(node) == {"bad.example.com": 1}
    assert drops(node, "reports", "observer_died") == 0


SEND = """
import contextlib, socket, sys
for port in range(1, int(sys.argv[1]) + 1):
    with socket.socket(type=socket.SOCK_DGRAM) as out, contextlib.suppress(PermissionError):
        out.sendto(b"x", ("192.0.2.9", port))
"""


def test_each_denial_in_the_kernel_is_a_finding_or_a_loss(network, bpffs, cgroup, make_node):
    network.ip("link add near type veth peer far", "address add 192.0.2.1/24 dev near",
               "link set near up", "link set far up")
    node = make_node(**{**NODE, "policy": WORKLOADS + runtime(
        "block", "enforce", network={"deny": ["192.0.2.0/24"]})})
    node.novactl("endpoint", "apply", "-", input=json.dumps(
        {"workload_id": "y", "pod_uid": "service", "cgroup": cgroup.path}))

    def send(count):
        cgroup.run("/usr/bin/python3", "-c", SEND, count, check=True)

    def accounted():
        return sum(counts(node, pod="service", policy="block").values()) + node.metric(
            "nova_events_dropped_total", source="egress")
    send(1)
    assert {"target": "192.0.2.9", "transport": "udp", "verdict": "deny"}.items() <= \
        wait_finding(node).items()
    pid, = node.children("observer")
    os.kill(pid, signal.SIGSTOP)
    send(2)
    node.kill_child(pid)
    wait_finding(node, count=3)
    node.novactl("upgrade")
    wait_for(lambda: len(node.children("observer")) == 1)
    pid, = node.children("observer")
    os.kill(pid, signal.SIGSTOP)
    send(60000)
    os.kill(pid, signal.SIGCONT)
    assert accounted() == 60003
    assert node.metric("nova_events_dropped_total", source="egress") > 0
