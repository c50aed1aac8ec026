"""The director's half of placement. Each test has simulated nodes, and an image, of its own."""

import time

import pytest

from harness import wait_for
from harness.director import Refused
from harness.simulated import Simulation
from harness.simulated_session import Kind
from harness.tenant import Tenant, workload

DIRECTOR = {"placement": {"lost": "100ms"}, "timeouts": {"reconcile": "50ms"}}


class Site:
    def __init__(self, director, simulation):
        self.director, self.simulation = director, simulation
        self.tenant = Tenant(director)
        self.image = self.tenant.name

    def add_node(self, letter, **description):
        token = self.director.operator.create_token(f"node:{self.image}-{letter}")
        return self.simulation.join(self.director, token, **{"images": [self.image], **description})

    def workload(self, name="web", **spec):
        return workload(name, **{"image": self.image, **spec})

    def configure(self, node, **spec):
        self.director.operator.apply(
            {"kind": "Node", "metadata": {"name": node.name}, "spec": spec})


@pytest.fixture
def site(director):
    with Simulation() as simulation:
        yield Site(director, simulation)


def test_a_workload_waits_for_a_capable_node_with_room_for_its_microvms(site):
    tenant = site.tenant
    incapable = site.add_node("a", capabilities=["nova.io/cap.vm"])
    small = site.add_node("b", capacity={"cpuMillis": 4000, "memoryMiB": 1024, "pods": 9},
                          overhead={"memoryMiB": 192})
    task = tenant.apply(site.workload(replicas=2))
    tenant.wait_status("web", phase="DEGRADED", reason="NoRoom", readyReplicas=1)
    wait_for(lambda: "1 of 2 ready; no node has room" in tenant.client.task(task)["message"])
    late = site.add_node("c")
    tenant.client.wait_task(task)
    assert tenant.nodes("web") == [small.name, late.name]
    assert incapable.pods == {}
    assert {pod["name"] for pod in tenant.pods()} == {*small.pods, *late.pods}


def test_a_node_passes_to_another_organisation_only_when_it_is_empty(site):
    node, first, second = site.add_node("a"), site.tenant, Tenant(site.director)
    first.run(site.workload())
    task = second.apply(site.workload())
    assert first.name not in str(second.wait_status("web", phase="PENDING", reason="NoRoom"))
    first.delete("Workload", "web")
    second.client.wait_task(task)
    assert first.pods() == []
    assert list(node.pods) == [pod["name"] for pod in second.pods()]


def test_a_secret_or_a_bad_port_is_refused_by_its_place(site):
    for spec, fault in [
            ({"env": {"DB_PASSWORD": "hunter2"}}, "DB_PASSWORD looks like a secret"),
            ({"ports": [{"port": 80}, {"port": 80}]}, "duplicate port"),
            ({"ports": [{"port": 80, "mode": "udp"}]}, "mode"),
            ({"volumes": ["/:/host"]}, "volumes")]:
        with pytest.raises(Refused, match=rf"test\.yaml:\d+:\d+: .*{fault}") as refused:
            site.tenant.apply(site.workload(**spec))
        assert refused.value.code == "INVALID" and "hunter2" not in str(refused.value)
    assert site.tenant.client.list("Workload") == []


def test_replicas_and_sizes_count_against_the_quota(site):
    tenant = site.tenant
    tenant.operator.apply({"kind": "Quota", "metadata": {"name": "default"},
                           "spec": {"limits": {"memoryMiB": 2048}}}, tenant.namespace)
    tenant.apply(site.workload(replicas=2, size={"cpus": 2, "memory": "1g"}))
    used = tenant.client.get("Quota", "default", tenant.namespace)["status"]["used"]
    assert (used["vms"], used["vcpu"], used["memoryMiB"]) == (2, 4, 2048)
    with pytest.raises(Refused) as refused:
        tenant.apply(site.workload("other"))
    assert refused.value.code == "QUOTA_EXCEEDED"


def test_a_smaller_size_frees_quota_only_once_the_larger_pods_are_stopped(site):
    node, tenant = site.add_node("a"), site.tenant
    tenant.operator.apply({"kind": "Quota", "metadata": {"name": "default"},
                           "spec": {"limits": {"vcpu": 8}}}, tenant.namespace)
    tenant.run(site.workload(size={"cpus": 8}))
    stuck, other = site.workload(image="absent"), site.workload("other", size={"cpus": 7})
    with pytest.raises(Refused, match="8 in use"):
        tenant.apply(stuck, other)
    tenant.apply(stuck)
    tenant.wait_status("web", reason="ImageUnavailable", readyReplicas=1)
    with pytest.raises(Refused, match="8 in use"):
        tenant.apply(other)
    tenant.run(site.workload())
    tenant.run(other)
    assert len(node.pods) == 2


def test_where_a_profile_is_required_nothing_is_placed_without_one(site):
    node, tenant = site.add_node("a"), Tenant(site.director, requireProfiles=True)
    digest = "sha256:" + "a" * 64
    task = tenant.apply(site.workload(image=f"{site.image}@{digest}"))
    tenant.wait_status("web", phase="PENDING", reason="ProfileMissing")
    assert node.pods == {}
    tenant.run({"kind": "Profile", "metadata": {"name": "web"},
                "spec": {"workload": "web", "image": digest}})
    tenant.client.wait_task(task)
    assert len(node.pods) == 1


def test_an_update_that_fails_leaves_the_old_pods_serving(site):
    node, tenant = site.add_node("a"), site.tenant
    tenant.run(site.workload(replicas=2))
    old = set(node.pods)
    node.answers = False
    task = tenant.apply(site.workload(replicas=2, command=["new"]))
    new, = wait_for(lambda: set(node.pods) - old)
    node.report(Kind.POD, new, {"phase": "FAILED", "reason": "VMBootFailed"})
    status = tenant.wait_status("web", phase="DEGRADED", reason="VMBootFailed", readyReplicas=2)
    assert status["message"].startswith(f"pod {new}: ")
    assert set(node.pods) == old | {new}

    node.answers = True
    node.connect(site.director)
    tenant.client.wait_task(task)
    assert len(node.pods) == 2 and not old & set(node.pods)


def test_a_drained_node_and_a_deleted_pod_are_replaced(site):
    first, tenant = site.add_node("a"), site.tenant
    tenant.run(site.workload())
    second = site.add_node("b")
    site.configure(first, drain=True)
    wait_for(lambda: tenant.nodes("web") == [second.name])
    assert first.pods == {}
    old, = second.pods
    tenant.delete("Pod", old)
    wait_for(lambda: len(second.pods) == 1 and old not in second.pods)


def test_a_lost_nodes_pods_move_but_a_fenced_one_waits_for_its_lease(site):
    first, tenant = site.add_node("a"), site.tenant
    tenant.run(site.workload(), site.workload("single", fencing=True))
    before = set(first.pods)
    first.disconnect()
    tenant.wait_status("web", phase="PENDING", readyReplicas=0)
    assert (tenant.pods("web")[0]["phase"], tenant.pods("web")[0]["reason"]) == (
        "LOST", "SupervisorUnavailable")
    first.connect(site.director)
    tenant.wait_status("web", phase="RUNNING")
    assert set(first.pods) == before, "with nowhere else to go, they were kept"

    second = site.add_node("b")
    first.disconnect()
    wait_for(lambda: tenant.nodes("web") == [second.name])
    tenant.operator.delete("Node", first.name)
    tenant.wait_status("single", reason="SupervisorUnavailable")
    assert tenant.nodes("single") == [first.name] or time.monotonic() > first.lease_end


def test_a_nodes_replacement_cannot_say_that_a_fenced_pod_has_ended(site):
    first, tenant = site.add_node("a"), site.tenant
    tenant.run(site.workload(fencing=True))
    other = site.add_node("b")
    wait_for(lambda: first.lease_end)
    first.disconnect()
    replacement = site.add_node("a")
    pod, = replacement.pods
    site.configure(replacement, drain=True)
    wait_for(lambda: site.director.sql(
        f"SELECT name FROM directives WHERE name = '{pod}' AND removed > 0"))
    tenant.run(site.workload("later"))
    assert other.name not in tenant.nodes("web") or time.monotonic() > first.lease_end

    site.director.sql(f"UPDATE nodes SET barred = 0 WHERE name = '{first.name}'")
    wait_for(lambda: tenant.nodes("web") == [other.name])


def test_suspension_stops_pods_until_they_are_applied_again(site):
    node, tenant = site.add_node("a"), site.tenant
    tenant.run(site.workload())
    tenant.set_phase("Suspended")
    assert node.pods == {}
    tenant.set_phase("Active")
    wait_for(lambda: "apply it again" in tenant.status("web")["message"])
    assert tenant.status("web")["phase"] == "STOPPED" and node.pods == {}
    tenant.run(site.workload())
    assert len(node.pods) == 1


def test_a_new_controller_takes_up_the_pods_as_they_are(site):
    node, tenant = site.add_node("a"), site.tenant
    tenant.run(site.workload())
    before = tenant.pods()
    site.director.restart_child("controller")
    tenant.run(site.workload("other"))
    assert tenant.pods("web") == before and len(node.pods) == 2


def test_usage_is_metered_and_outlasts_its_project_for_operators_alone(site):
    site.add_node("a")
    tenant, start = site.tenant, time.monotonic()
    tenant.run(site.workload(replicas=2, size={"cpus": 4, "memory": "10g"}))

    def total(documents, key):
        return sum(each["status"][key] for each in documents
                   if each["spec"]["project"] == tenant.namespace)
    assert tenant.client.list("Usage")[-1]["status"]["current"] == {
        "vms": 2, "vcpu": 8, "memoryMiB": 20480}
    tenant.delete("Workload", "web")
    used = total(tenant.client.list("Usage"), "memoryMiBSeconds")
    assert 0 < used <= 20480 * (time.monotonic() - start)
    assert Tenant(site.director).client.list("Usage") == []

    tenant.operator.delete("Project", "prod", tenant.name)
    tenant.operator.apply(tenant.project)
    assert tenant.client.list("Usage") == []
    wait_for(lambda: total(tenant.operator.list("Usage"), "memoryMiBSeconds") == used)
