"""Pods that are registered by cgroup, and the life of their plans in the kernel."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from cgroup_pods import FIRST, SECOND, WORKLOADS, declare, deny, document, may_send
from cgroup_pods import dead_end_fixture  # noqa: F401
from harness import PATIENCE, process, wait_for
from harness.kernel import Cgroup
from other_vms import rows, wait_row

GUARD = document("guard", deny("network", FIRST))
NODE = {"policy": WORKLOADS + GUARD}

pytestmark = pytest.mark.usefixtures("bpffs", "dead_end")


def refusal(node, cgroup, **fields):
    result = declare(node, cgroup, check=False, **fields)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def pins(bpffs):
    return [path for path in bpffs.rglob("*") if path.is_file() and path.parent != bpffs]


def stored_version(node):
    return (node.state_dir / "endpoints").read_bytes()[6]


@pytest.mark.node(policy=WORKLOADS)
def test_a_cgroup_is_a_pod_with_no_address_and_loads_nothing_by_itself(node, cgroup, bpffs):
    assert not node.children("bpf")
    assert declare(node, cgroup).stdout == "box created: generation 1\n"
    row = wait_row(node, "box", state="READY", cgroup=cgroup.path, origin="apply")
    assert "workload_ip" not in row and "spiffe_id" not in row
    assert f"cgroup {cgroup.path}\n" in node.novactl("endpoints").stdout
    for spelling in f"{cgroup.folder}/", f"0::{cgroup.path}", cgroup.path[1:]:
        assert "box unchanged" in declare(node, spelling, name="").stdout
    listing = node.novactl("endpoints", "--json").stdout
    assert "box unchanged" in node.novactl("endpoint", "apply", "-", input=listing).stdout
    assert "box changed" in declare(node, cgroup, workload_ip="10.1.2.3").stdout
    assert rows(node)["box"]["workload_ip"] == "10.1.2.3"
    assert "no CA" in node.novactl("endpoint", "ca", "box", check=False).stderr
    assert not pins(bpffs) and not node.children("observer")
    assert "runtime" not in json.loads(node.novactl("status", "--json").stdout)

    node.novactl("endpoint", "remove", "box")
    wait_for(lambda: not node.children("bpf"), "nova-bpf to end")


def test_a_cgroup_that_cannot_be_a_pod_is_refused_at_its_place(make_node, cgroup):
    with Cgroup(cgroup) as outer, Cgroup(outer) as inner, Cgroup(inner) as innermost, \
            Cgroup(cgroup) as own, Cgroup() as outside:
        node = make_node(WORKLOADS, start=False, runtime={"cgroup_root": cgroup.path})
        node.start(preexec_fn=own.enter)
        declare(node, inner, name="taken")
        assert refusal(node, f"{cgroup.path}/absent").startswith("stdin:1:50: cannot open cgroup")
        assert "is the root" in refusal(node, "/")
        assert 'cannot hold ".."' in refusal(node, f"{inner.path}/..")
        assert "cgroup_root" in refusal(node, outside)
        assert "novad" in refusal(node, own)
        assert "pod taken already has this cgroup" in refusal(node, inner)
        assert "inside another" in refusal(node, outer)
        assert "inside another" in refusal(node, innermost)
        assert "only a newer generation" in refusal(node, outer, name="taken")
        assert "replaced" in declare(node, outer, name="taken", generation=2).stdout
        assert node.stop() == 0


def test_the_kernel_follows_each_command_by_the_time_that_it_returns(node, cgroup, bpffs):
    assert not pins(bpffs) and not node.children("bpf")
    assert node.condition("guard").startswith("False NoMatchingPods")
    assert node.condition("guard", "EnforcementAvailable") == "Unknown NoMatchingPods"
    declare(node, cgroup)
    assert not may_send(cgroup, FIRST) and may_send(cgroup, SECOND)
    assert node.condition("guard") == "True Enforcing"
    node.wait_condition("guard", "EventSourcesAvailable", "True")
    wait_for(lambda: node.runtime_status()[1]["egress"]["events"] > 0)
    assert node.runtime_status()[1]["hooks"]["state"] == "idle"
    assert node.metric("nova_runtime_plans", state="in_force") == 1

    node.reload(WORKLOADS + document("guard", deny("network", SECOND)))
    assert may_send(cgroup, FIRST) and not may_send(cgroup, SECOND)
    node.reload(WORKLOADS)
    assert may_send(cgroup, SECOND)
    node.reload(WORKLOADS + GUARD)
    assert not may_send(cgroup, FIRST)
    result = node.reload("workloads: [{ name: y, tenant: t }]")
    assert "keeps the runtime policy that it had" in result.stderr
    assert not may_send(cgroup, FIRST)

    node.novactl("endpoint", "remove", "box")
    assert may_send(cgroup, FIRST)
    node.stop()
    assert not pins(bpffs) and stored_version(node) == 2


def test_enforcement_outlives_a_stop_a_kill_and_an_upgrade_of_novad(node, cgroup):
    declare(node, cgroup)
    for signum in signal.SIGTERM, signal.SIGKILL:
        family = process.descendants(node.process.pid)
        node.stop(signum)
        wait_for(lambda: not any(map(process.alive, family)), "novad's children to end")
        assert not may_send(cgroup, FIRST) and may_send(cgroup, SECOND)
        node.start()
        assert not may_send(cgroup, FIRST)
        wait_row(node, "box", state="READY", cgroup=cgroup.path)

    node.kill_child(*node.children("engine"))
    assert not may_send(cgroup, FIRST)
    node.wait_ready()
    node.novactl("upgrade")
    assert not may_send(cgroup, FIRST)
    node.wait_condition("guard", "Applied", "True Enforcing")
    for pid in node.children("bpf"):
        with contextlib.suppress(ProcessLookupError):  # the old engine's ends by itself
            node.kill_child(pid)
    node.reload(WORKLOADS + document("guard", deny("network", SECOND)))
    assert may_send(cgroup, FIRST) and not may_send(cgroup, SECOND)


def test_a_start_brings_the_kernel_up_to_what_changed_while_novad_was_away(node, bpffs):
    with Cgroup() as changed, Cgroup() as freed, Cgroup() as remade, Cgroup() as gone:
        node.reload(WORKLOADS + GUARD + document("other", deny("network", FIRST), app="y"))
        for name, each in ("changed", changed), ("remade", remade), ("gone", gone):
            declare(node, each, name)
        declare(node, freed, "freed", "y")
        node.stop(signal.SIGKILL)
        gone.remove()
        remade.remove()
        remade.folder.mkdir()
        node.write_policy(WORKLOADS + document("guard", deny("network", SECOND)))
        node.start()
        wait_row(node, "gone", state="PENDING", reason="its cgroup is gone")
        for name, each in ("changed", changed), ("remade", remade):
            wait_row(node, name, state="READY")
            assert may_send(each, FIRST) and not may_send(each, SECOND)
        wait_for(lambda: may_send(freed, FIRST))

        node.stop()
        node.write_policy(WORKLOADS)
        node.start()
        wait_for(lambda: not pins(bpffs), "the pins to go")
        assert may_send(changed, SECOND)


def test_a_newer_generation_takes_over_the_cgroup_with_no_gap(node, cgroup):
    declare(node, cgroup)
    script = f"echo trying; until echo hello 2>&- >/dev/udp/{FIRST}/9; do :; done"
    with subprocess.Popen(["bash", "-c", script], preexec_fn=cgroup.enter,
                          stdout=subprocess.PIPE) as sender:
        try:
            assert sender.stdout.readline()
            for generation in range(2, 6):
                assert "replaced" in declare(node, cgroup, generation=generation).stdout
            assert sender.poll() is None
            node.novactl("endpoint", "remove", "box")
            assert sender.wait(PATIENCE) == 0
        finally:
            sender.kill()


def test_a_cgroup_that_is_made_again_is_the_same_pod(node, cgroup):
    declare(node, cgroup)
    number = rows(node)["box"]["id"]
    cgroup.remove()
    wait_row(node, "box", state="PENDING", reason="its cgroup is gone")
    assert "its cgroup is gone" in declare(node, cgroup).stdout
    assert node.condition("guard").startswith("False NoMatchingPods")
    cgroup.folder.mkdir()
    wait_row(node, "box", state="READY", id=number)
    assert not may_send(cgroup, FIRST)

    # Declaring it again leaves no gap.
    cgroup.remove()
    cgroup.folder.mkdir()
    declare(node, cgroup)
    assert not may_send(cgroup, FIRST)


def test_what_the_kernel_cannot_do_fails_an_enforcing_policy_and_no_other(node, cgroup):
    watch = document("watch", deny("open", "/etc/shadow"), mode="monitor")
    node.reload(WORKLOADS + GUARD + watch)
    assert "runtime.hooks is none" in declare(node, cgroup).stderr
    assert rows(node)["box"]["state"] == "READY" and not may_send(cgroup, FIRST)
    assert node.condition("guard") == "True Enforcing"
    assert node.condition("watch").startswith("False ObservationUnavailable: pod box: runtime.h")
    assert node.runtime_status()[1]["hooks"]["state"] == "failed"
    assert node.metric("nova_runtime_policy_condition", type="Applied") == 1

    result = node.reload(WORKLOADS + document("guard", deny("network", SECOND), deny("exec", "sh")),
                         check=False)
    assert result.returncode == 1 and "pod box is not in force: runtime.hooks" in result.stderr
    assert node.condition("guard").startswith("False EnforcementUnavailable")
    assert not may_send(cgroup, SECOND)
    with Cgroup() as late, Cgroup() as free:
        entries = [{"pod_uid": "late", "workload_id": "x", "cgroup": late.path},
                   {"pod_uid": "free", "workload_id": "y", "cgroup": free.path}]
        result = node.novactl("endpoint", "apply", "-", input=json.dumps(entries), check=False)
        assert result.returncode == 1 and "pod late is stored, but" in result.stderr
        wait_row(node, "free", state="READY")
        assert "runtime.hooks" in wait_row(node, "late", state="PENDING")["reason"]
        node.reload(WORKLOADS + GUARD)
        wait_row(node, "late", state="READY")


def test_a_plan_that_failed_is_tried_again(node, cgroup, bpffs):
    subprocess.run(["mount", "-o", "remount,bind,ro", bpffs], check=True)
    assert "Read-only file system" in declare(node, cgroup, check=False).stderr
    assert rows(node)["box"]["state"] == "PENDING"
    subprocess.run(["mount", "-o", "remount,bind,rw", bpffs], check=True)
    wait_row(node, "box", state="READY")
    assert not may_send(cgroup, FIRST)


def test_a_plan_that_is_late_holds_up_the_reload_and_not_the_node(node, cgroup):
    declare(node, cgroup)
    node.write_policy(WORKLOADS + document("guard", deny("network", SECOND)))
    helpers = node.children("bpf")
    for pid in helpers:
        os.kill(pid, signal.SIGSTOP)
    try:
        reload = node.spawn("reload")
        node.wait_condition("guard", "Applied", "Unknown Pending: pod box: nova-bpf has not")
        assert node.run("y", "true").returncode == 0
        assert reload.poll() is None and not may_send(cgroup, FIRST)
    finally:
        for pid in filter(process.alive, helpers):
            os.kill(pid, signal.SIGCONT)
    assert reload.wait() == 0 and not may_send(cgroup, SECOND)
