"""Runtime policy in a microVM, whose own kernel judges opens and execs."""

import json
import os
import signal
import subprocess

from harness import process
from harness.findings import findings, wait_finding
from harness.vm import BOOT_PATIENCE, host_processes, run_vm, start_vm
from harness.wait import wait_for
from runtime_pods import policies, policy

FLOOD = 12000  # of long paths: more than the guest and the sockets hold
# The names of its scratch file and of its thread differ in each run.
PROGRAM = """import os, sys
with open(scratch := f"/tmp/{os.getpid()}", "w") as file:
    file.write("one two")
for name in ("/proc/self/status", "/proc/thread-self/comm", *sys.argv[1:]):
    open(name).close()
os.dup2(os.open(scratch, os.O_RDONLY), 0)
os.execvp("wc", ["wc", "-w"])
"""


def test_a_guest_denies_from_the_first_exec_and_tells_all_before_it_ends(make_node):
    node = make_node(policies(
        policy("strict", "enforce", open=["/etc/passwd"], exec=["/usr/bin/id"]),
        policy("watch", "monitor", open=["/etc/group"], exec=["/bin/sh"])))
    result = run_vm(node, "x", "sh", "-c", "cat /etc/passwd; /usr/bin/id; head -c 4 /etc/group; "
                    "cat /etc/passwd", flags=("--name", "quick"))
    assert (result.returncode, result.stdout) == (1, "root"), result.stderr
    assert [line.split(": ")[-1] for line in result.stderr.splitlines()] == \
        ["Operation not permitted"] * 3
    found = {(each["policy"], each["behavior"], each["target"], each["verdict"]): each
             for each in findings(node)}
    assert {key: each["count"] for key, each in found.items()} == {
        ("strict", "open", "/etc/passwd", "deny"): 2,
        ("strict", "exec", "/usr/bin/id", "deny"): 1,
        ("watch", "open", "/etc/group", "would_deny"): 1,
        ("watch", "exec", "/usr/bin/dash", "would_deny"): 1}
    assert {each["pod"] for each in found.values()} == {"quick"}
    assert "head -c 4" in found["watch", "exec", "/usr/bin/dash", "would_deny"]["arguments"]


def a_monitored_run_is_promoted_and_then_nothing_else_runs(node, execute):
    def python(*names):
        result = execute("python3", "-ISc", PROGRAM, *names)
        return result.returncode, result.stdout or result.stderr.splitlines()[-1]

    watched = policies(policy("baseline", "monitor", open=["*"], exec=["*"]))
    node.reload(watched)
    assert python() == (0, "2\n")
    # Findings come in order, so this one shows that all of that run's have come.
    execute("true")
    wait_finding(node, policy="baseline", behavior="exec", target="/usr/bin/true")
    seen = node.novactl("findings", "--json").stdout
    node.reload(watched + node.novactl("policy", "suggest", "-", input=seen).stdout)
    assert python() == (0, "2\n")
    assert findings(node, policy="baseline-enforce") == []
    assert execute("id").returncode == 126
    assert python("/etc/passwd") == (
        1, "PermissionError: [Errno 1] Operation not permitted: '/etc/passwd'")
    wait_finding(node, policy="baseline-enforce", target="/etc/passwd", verdict="deny")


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
        wait_finding(node, policy="late", target="/etc/group", verdict="deny")

        # An exec waits for a plan that is on its way.
        qemu = host_processes(pod)["qemu-system-x86"]
        os.kill(qemu, signal.SIGSTOP)
        node.write_policy(policies(policy("later", "enforce", exec=["id"])))
        reload = node.spawn("reload")
        wait_for(lambda: "its guest has not answered" in node.novactl("status", check=False).stdout)
        early = node.spawn("exec", pod.name, "--", "id", stderr=subprocess.DEVNULL)
        wait_for(lambda: "socket" in "".join(process.descriptors(early.pid).values()))
        os.kill(qemu, signal.SIGCONT)
        assert (early.wait(BOOT_PATIENCE), reload.wait(BOOT_PATIENCE)) == (126, 0)

        a_monitored_run_is_promoted_and_then_nothing_else_runs(node, execute)

        node.reload(policies())
        assert app_opens("/etc/passwd") and app_opens("/etc/group")


def test_what_a_guest_cannot_hold_for_the_observer_is_counted(make_node):
    path = "/tmp/" + "x" * 250
    node = make_node(policies(policy("watch", "monitor", open=[path])))
    pod = start_vm(node, "x", "perl", "-e",
                   f'$| = 1; <STDIN>; open(F, ">", "{path}") for 1..{FLOOD}; print "done"; <STDIN>',
                   stdin=subprocess.PIPE, bufsize=0)
    observer, = node.children("observer")
    with pod.process.stdin:
        os.kill(observer, signal.SIGSTOP)
        try:
            pod.process.stdin.write(b"\n")
            wait_for(lambda: pod.stdout() == "done", "the flood", BOOT_PATIENCE)
        finally:
            os.kill(observer, signal.SIGCONT)
    assert pod.process.wait(BOOT_PATIENCE) == 0

    def dropped():
        sources = json.loads(node.novactl("status", "--json").stdout)["runtime"]["sources"]
        guests, = (each for each in sources if each["name"] == "guests")
        return sum(guests["dropped"].values())
    told = wait_finding(node, target=path)["count"]
    assert 0 < told < FLOOD
    assert wait_for(dropped, "the count of losses") == FLOOD - told
