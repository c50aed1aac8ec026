"""Placed pods on real nodes: images, failures, adoption, the signed spec, fencing and microVMs."""

import os
import re
import signal

import pytest

from harness import images, process, wait_for
from harness.fleet import Fleet
from harness.network import OUTSIDE
from harness.tenant import Tenant, workload
from harness.vm import BOOT_PATIENCE, host_processes

QUICK = {"heartbeat": "100ms"}


class Site:
    def __init__(self, director, fleet):
        self.director, self.fleet, self.tenant = director, fleet, Tenant(director)

    def add_node(self, letter, start=True, **config):
        name = f"{self.tenant.name}-{letter}"
        token = self.director.operator.create_token(f"node:{name}")
        return self.fleet.add_node(self.director, token, name, start=start, **config)


@pytest.fixture
def site(make_director, network):
    director = make_director(listen=f"{OUTSIDE}:7443", nodes=QUICK,
                             timeouts={"reconcile": "50ms"},
                             placement={"lost": "100ms", "margin": "500ms"})
    with Fleet(network) as fleet:
        yield Site(director, fleet)


def app_of(node, pod):
    """The process id of a namespace pod's sleep(1)."""
    return wait_for(lambda: next((pid for pid in process.descendants(node.wardens()[pod])
                                  if process.arguments(pid)[:1] == ["sleep"]), None))


def name_of(tenant, name):
    pod, = tenant.pods(name)
    return pod["name"]


def greeting_image(text):
    return images.tar(images.file("greeting", text + "\n"))


def test_a_pod_runs_its_organisations_image_and_leaves_nothing_behind(site):
    node, tenant = site.add_node("a", start=False, director={"images": "images"}), site.tenant
    images.Layout(node.images / "app").add(greeting_image("shared"), tag="v1")
    images.Layout(node.images / "orgs" / tenant.name / "app").add(greeting_image("own"), tag="v1")
    images.Layout(node.images / "orgs/other/private").add()
    node.start()
    script = 'echo "$(cat /greeting) $COLOUR $(pwd) $(id -u)"; exec sleep 1000'
    tenant.run(workload("app", image="app:v1", command=["sh", "-c", script],
                        env={"COLOUR": "red"}, workdir="/usr"))
    pod, = tenant.pods()
    endpoint, = node.endpoints()
    assert (pod["phase"], pod["address"]) == ("RUNNING", endpoint["workload_ip"])
    assert endpoint["tenant"] == f"prod.{tenant.name}"
    *words, uid = wait_for(lambda: node.novactl("logs", pod["name"]).stdout.split())
    assert words == ["own", "red", "/usr"] and uid != "0"
    assert "has no name server" not in node.log(), "nova-place keeps all that a sandbox needs"

    tenant.apply(workload("thief", image="private"))
    tenant.wait_status("thief", phase="PENDING", reason="ImageUnavailable")

    app = app_of(node, pod["name"])
    tenant.delete("Workload", "app")
    assert not process.alive(app) and node.endpoints() == []
    assert [*node.run_dir.glob("placed/*"), *node.run_dir.glob("holders/*")] == []


def test_each_failure_has_its_reason_and_a_command_that_ends_is_run_again(site):
    node, tenant = site.add_node("a", start=False, director={"images": "images"}), site.tenant
    images.Layout(node.images / "app").add(tag="v1")
    node.start()
    tenant.apply(workload("exits", command=["sh", "-c", "exit 3"]),
                 workload("absent", command=["no-such-program"]),
                 workload("untagged", image="app:v2", command=["true"]),
                 workload("deaf", ports=[{"port": 443, "target_port": 8080}], startTimeout="1s"),
                 workload("nameless", startTimeout="1s"))
    node.placed_pod("nameless")
    site.director.sql("UPDATE directives SET grants = '' WHERE grants LIKE '%/nameless'")
    node.novactl("stop", name_of(tenant, "nameless"))
    tenant.wait_status("absent", phase="FAILED", reason="CommandFailed")
    status = tenant.wait_status("untagged", phase="FAILED", reason="ImageUnavailable")
    assert str(node.images) not in str(status)
    wait_for(lambda: f"{node.images}/app:v2" in node.log())
    wait_for(lambda: any(pod["restarts"] > 0 and pod.get("exitStatus") == 3
                         for pod in tenant.pods("exits")))
    tenant.wait_status("deaf", phase="FAILED", reason="HealthCheckFailed")
    node.placed_pod("deaf", "PENDING").http_server()
    tenant.wait_status("deaf", phase="RUNNING")
    tenant.wait_status("nameless", phase="FAILED", reason="SVIDTimeout")


def test_pods_outlive_novad_and_start_only_from_a_spec_signed_for_them(site):
    node, tenant = site.add_node("a"), site.tenant
    names = ("kept", "renamed", "altered", "hosted")
    tenant.run(*map(workload, names))
    kept, renamed, altered, hosted = pods = [name_of(tenant, each) for each in names]
    apps = {name: app_of(node, name) for name in pods}
    node.stop()
    copy = "UPDATE directive_bodies SET body = (SELECT {} FROM directive_bodies WHERE name = '{}')"
    site.director.sql(copy.format("body", kept) + f" WHERE name = '{renamed}'")
    site.director.sql(copy.format("CAST(replace(body, '.b', '.c') AS BLOB)", altered) +
                      f" WHERE name = '{altered}'")
    for name in pods[1:]:
        os.kill(node.wardens()[name], signal.SIGKILL)
        wait_for(lambda: not process.alive(apps[name]), "the pod to die with its warden")
    node.configure(director={**node.config["director"], "host_image": False})
    node.start()
    for name in names[1:]:
        tenant.wait_status(name, phase="FAILED", reason="SpecRefused")
    for name, fault in ((renamed, "another pod"), (altered, "signature"), (hosted, "host_image")):
        assert re.search(f"{name} failed: .*{fault}", node.log())
    tenant.wait_status("kept", phase="RUNNING")
    assert app_of(node, kept) == apps[kept]


def test_no_call_from_another_node_fails_during_an_update(site):
    near, far, tenant = site.add_node("a"), site.add_node("b"), site.tenant

    def web(version):
        script = f"echo {version} > index.html; trap exit TERM; busybox httpd -f -p 8080 & wait"
        return workload("web", command=["sh", "-c", script], nodes=[far.config["node"]],
                        ports=[{"name": "https", "port": 443, "target_port": 8080}])
    site.director.reload(placement={"handover": "30s"})
    tenant.run(web("old"), workload("x", nodes=[near.config["node"]]),
               {"kind": "Rule", "metadata": {"name": "x-to-web"},
                "spec": {"from": {"workload": "x"}, "to": {"workload": "web", "port": "https"}}})
    caller = near.placed_pod("x")
    answers = {caller.ask("GET", "http://web/").body}
    task = tenant.apply(web("new"))

    def updated():
        done = tenant.client.task(task)["state"] == "SUCCEEDED"
        answers.update(caller.ask("GET", "http://web/").body for _ in range(10))
        return done
    wait_for(updated)
    assert answers == {b"old\n", b"new\n"}


def test_with_novad_dead_a_fenced_pod_is_killed_before_its_successor_starts(site):
    site.director.reload(nodes={**QUICK, "lease": "2s"})
    first, tenant = site.add_node("a"), site.tenant
    tenant.run(workload("single", fencing=True), workload("web"))
    second = site.add_node("b")
    tenant.wait_status("single", phase="RUNNING")
    single, web = (app_of(first, name_of(tenant, each)) for each in ("single", "web"))
    first.stop(signal.SIGKILL)

    wait_for(lambda: second.config["node"] in tenant.nodes("single"))
    assert not process.alive(single)
    tenant.wait_status("web", phase="RUNNING")
    assert tenant.nodes("web") == [second.config["node"]]
    assert process.alive(web), "one that is not fenced runs twice for now"
    first.start()
    wait_for(lambda: first.wardens() == {}, "the node to stop what it no longer has")
    assert not process.alive(web)


def test_by_default_a_pod_gets_a_microvm_of_its_size(site):
    node, tenant = site.add_node("a", start=False), site.tenant
    del node.config["director"]["sandbox"]
    node.configure()
    node.start()
    script = "echo $(nproc) $(grep MemTotal /proc/meminfo); exec sleep infinity"
    tenant.apply(workload("vm", command=["sh", "-c", script], size={"cpus": 1, "memory": "256m"}))
    wait_for(lambda: tenant.status("vm").get("phase") in ("RUNNING", "FAILED"), "the boot",
             BOOT_PATIENCE)
    assert tenant.status("vm")["phase"] == "RUNNING"
    pod = node.placed_pod("vm")
    cpus, _, memory, _ = wait_for(lambda: node.novactl("logs", pod.name).stdout.split())
    assert cpus == "1" and 128 << 10 < int(memory) <= 256 << 10
    os.kill(next(pid for name, pid in host_processes(pod).items() if name.startswith("qemu")),
            signal.SIGKILL)
    tenant.wait_status("vm", phase="FAILED", reason="VMBootFailed")
