"""Runtime policy in namespace sandboxes, whose opens and execs this kernel judges."""

import os
import pathlib
import shutil
import signal
import subprocess

import pytest

from harness import process
from harness.findings import findings, wait_finding
from harness.wait import PATIENCE, wait_for
from runtime_pods import policies, policy

OPENER = "while read -r name; do (: <$name) 2>/dev/null && echo opened || echo denied; done"
STRICT = policy("strict", "enforce", open=["/etc/passwd"], exec=["/bin/id"])
MODPROBE = pathlib.Path("/proc/sys/kernel/modprobe")


@pytest.fixture
def image(tmp_path):
    """A small root, whose /bin leads elsewhere than the node's. Its pods do without capture, whose
    modules take long to load here."""
    (tmp_path / "tools").mkdir()
    (tmp_path / "bin").symlink_to("tools")
    shutil.copy("/bin/busybox", tmp_path / "tools/sh")
    for name in "id", "sleep", "true":
        os.link(tmp_path / "tools/sh", tmp_path / "tools" / name)
    modprobe = MODPROBE.read_text()
    MODPROBE.write_text("\n")
    yield tmp_path
    MODPROBE.write_text(modprobe)


def app_opens(pod, path):
    before = pod.stdout()
    pod.process.stdin.write(f"{path}\n".encode())
    wait_for(lambda: pod.stdout() != before, "the app's answer")
    return pod.stdout().endswith("opened\n")


def a_later_policy_takes_hold_and_outlives_novad(node, options):
    pod = node.start_pod("x", "sh", "-c", OPENER, stdin=subprocess.PIPE, bufsize=0, **options)
    with pod.process.stdin:
        assert app_opens(pod, "/etc/passwd")
        node.reload(policies(STRICT, policy("watch", "monitor", exec=["/bin/sh"])))
        assert not app_opens(pod, "/etc/passwd") and app_opens(pod, "/etc/group")
        wait_finding(node, pod=pod.name, policy="strict", target="/etc/passwd", verdict="deny")
        node.stop(signal.SIGKILL)
        assert not app_opens(pod, "/etc/passwd")
        assert node.novactl("exec", pod.name, "--", "id", check=False).returncode == 126
        node.start()
        assert node.novactl("exec", pod.name, "--", "sh", "-c", ":").returncode == 0
        wait_finding(node, pod=pod.name, policy="watch", behavior="exec", verdict="would_deny")
    assert pod.process.wait(PATIENCE) == 0


def the_first_exec_is_judged_and_only_in_a_selected_pod(node, options):
    result = node.run("x", "id", **{**options, "flags": (*options["flags"], "--name", "first")})
    assert (result.returncode, result.stdout) == (126, "")
    wait_finding(node, pod="first", policy="strict", target="/tools/id", verdict="deny")
    assert node.run("y", "id", "-un", **options).stdout == "nova\n"
    assert findings(node, workload="y") == []


def the_cgroup_goes_however_the_pod_ends(node, options, left):
    for victim in "nova-launch", "novactl":
        pod = node.start_pod("y", **options)
        assert len(left()) == 1
        os.kill(next(pid for pid in (pod.process.pid, *process.descendants(pod.process.pid))
                     if process.status(pid)["Name"] == victim), signal.SIGKILL)
        pod.process.wait(PATIENCE)
        wait_for(lambda: left() == [], f"the cgroup to follow {victim}")


def with_no_cgroup_only_unselected_pods_run(node, options, cgroup):
    (cgroup.folder / "cgroup.max.descendants").write_text("0")
    assert node.run("y", "true", **options).returncode == 0
    result = node.run("x", "true", **options)
    assert result.returncode == 125 and "no cgroup of its own" in result.stderr


def test_namespace_sandboxes(make_node, cgroup, image, hooks):
    """In one node, since each start costs seconds here."""
    def left():
        return list(cgroup.folder.glob("nova-pod-*"))
    options = {"preexec_fn": cgroup.enter, "flags": ("--image", image)}
    node = make_node(policies())
    a_later_policy_takes_hold_and_outlives_novad(node, options)
    the_first_exec_is_judged_and_only_in_a_selected_pod(node, options)
    assert left() == []
    if hooks == "lsm":  # these do not depend on the kind
        the_cgroup_goes_however_the_pod_ends(node, options, left)
        with_no_cgroup_only_unselected_pods_run(node, options, cgroup)
