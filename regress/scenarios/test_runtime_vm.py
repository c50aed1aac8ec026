"""Runtime policy in a microVM, whose own kernel judges opens and execs."""

import json
import signal
import subprocess

import yaml

from harness.vm import BOOT_PATIENCE, run_vm, start_vm
from harness.wait import wait_for

WORKLOADS = {"workloads": [{"name": "x", "tenant": "t", "labels": {"app": "x"}},
                           {"name": "y", "tenant": "t"}]}


def policy(name, mode, **denied):
    return {"apiVersion": "runtime.nirmata.io/v1alpha1", "kind": "RuntimePolicy",
            "metadata": {"name": name},
            "spec": {"mode": mode, "podSelector": {"matchLabels": {"app": "x"}},
                     "behaviors": [{behavior: {"deny": {"values": values}}}
                                   for behavior, values in denied.items()]}}


def policies(*documents):
    return yaml.safe_dump_all([WORKLOADS, *documents])


def findings(node):
    return {(each["policy"], each["behavior"], each["target"], each["verdict"]): each
            for each in json.loads(node.novactl("findings", "--json").stdout)}


def test_a_guest_denies_from_the_first_exec_and_tells_all_before_it_ends(make_node):
    node = make_node(policies(
        policy("strict", "enforce", open=["/etc/passwd"], exec=["/usr/bin/id"]),
        policy("watch", "monitor", open=["/etc/group"], exec=["/bin/sh"])))
    result = run_vm(node, "x", "sh", "-c", "cat /etc/passwd; /usr/bin/id; head -c 4 /etc/group; "
                    "cat /etc/passwd", flags=("--name", "quick"))
    assert (result.returncode, result.stdout) == (1, "root"), result.stderr
    assert [line.split(": ")[-1] for line in result.stderr.splitlines()] == \
        ["Operation not permitted"] * 3
    found = findings(node)
    assert {key: each["count"] for key, each in found.items()} == {
        ("strict", "open", "/etc/passwd", "deny"): 2,
        ("strict", "exec", "/usr/bin/id", "deny"): 1,
        ("watch", "open", "/etc/group", "would_deny"): 1,
        ("watch", "exec", "/usr/bin/dash", "would_deny"): 1}
    assert {each["pod"] for each in found.values()} == {"quick"}
    assert "head -c 4" in found["watch", "exec", "/usr/bin/dash", "would_deny"]["arguments"]


def test_a_running_guest_follows_the_policy_across_a_crash_of_novad(make_node):
    node = make_node(policies())
    pod = start_vm(node, "x", "sh", "-c", "while read -r name; do "
                   "(: <$name) 2>/dev/null && echo opened || echo denied; done",
                   stdin=subprocess.PIPE, text=True, bufsize=1)

    def app_opens(path):
        before = pod.stdout()
        pod.process.stdin.write(f"{path}\n")
        wait_for(lambda: pod.stdout() != before, "the app's answer", BOOT_PATIENCE)
        return pod.stdout().endswith("opened\n")

    def execute(*command):
        return node.novactl("exec", pod.name, "--", *command, check=False, timeout=BOOT_PATIENCE)

    with pod.process.stdin:
        assert app_opens("/etc/passwd")
        node.reload(policies(policy("late", "enforce", open=["/etc/passwd"], exec=["id"])))
        assert not app_opens("/etc/passwd") and app_opens("/etc/group")
        assert execute("id").returncode == 126
        assert execute("true").returncode == 0

        node.stop(signal.SIGKILL)
        assert not app_opens("/etc/passwd")
        assert execute("id").returncode == 126
        node.write_policy(policies(policy("late", "enforce", open=["/etc/group", "/etc/passwd"])))
        node.start()
        wait_for(lambda: execute("id").returncode == 0, "the new plan", BOOT_PATIENCE)
        assert not app_opens("/etc/group")
        wait_for(lambda: ("late", "open", "/etc/group", "deny") in findings(node), "a finding")

        node.reload(policies())
        assert app_opens("/etc/passwd") and app_opens("/etc/group")
