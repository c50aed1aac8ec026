"""Placed pods on real nodes: images, failures, adoption, the signed spec, fencing and microVMs."""

import contextlib
import errno
import os
import re
import select
import shutil
import signal
import socket

import pytest

import harness.node
from harness import PATIENCE, images, process, wait_for
from harness.fleet import Fleet
from harness.network import OUTSIDE
from harness.simulated import Simulation
from harness.tenant import Tenant, workload
from harness.vm import BOOT_PATIENCE, host_processes
from monitor import Puppets
from monitor.protocol import Channel, encode, number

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


def test_a_root_folder_is_an_image_but_a_link_to_the_nodes_secrets_is_not(site):
    node, tenant = site.add_node("a", start=False), site.tenant
    (node.images / "plain").mkdir()
    shutil.copy("/bin/busybox", node.images / "plain/sleep")
    (node.images / "linked").symlink_to(node.secrets_dir)
    node.start()
    tenant.apply(workload("linked", image="linked", command=["true"]))
    tenant.run(workload("plain", image="plain", command=["/sleep", "1000"]))
    tenant.wait_status("linked", phase="FAILED", reason="SandboxFailed")
    assert f"cannot show {node.secrets_dir}" in node.log()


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
    names = ("kept", "renamed", "altered", "hosted", "moved")
    tenant.run(*map(workload, names))
    kept, renamed, altered, hosted, moved = pods = [name_of(tenant, each) for each in names]
    with Simulation() as simulation:
        other = simulation.join(site.director, site.director.operator.create_token("node:other"))
        tenant.run(workload("far", nodes=[other.name]))
    apps = {name: app_of(node, name) for name in pods}
    node.stop()
    copy = "UPDATE directive_bodies SET body = (SELECT {} FROM directive_bodies WHERE name = '{}')"
    site.director.sql(copy.format("body", kept) + f" WHERE name = '{renamed}'")
    site.director.sql(copy.format("body", name_of(tenant, "far")) + f" WHERE name = '{moved}'")
    site.director.sql(copy.format("CAST(replace(body, '.b', '.c') AS BLOB)", altered) +
                      f" WHERE name = '{altered}'")
    for name in pods[1:]:
        os.kill(node.wardens()[name], signal.SIGKILL)
        wait_for(lambda: not process.alive(apps[name]), "the pod to die with its warden")
    node.configure(director={**node.config["director"], "host_image": False})
    node.start()
    for name in names[1:]:
        tenant.wait_status(name, phase="FAILED", reason="SpecRefused")
    for name, fault in ((renamed, "another pod"), (altered, "signature"), (hosted, "host_image"),
                        (moved, "another node")):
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
    tenant.run(workload("single", fencing=True), workload("stuck", fencing=True), workload("web"))
    second = site.add_node("b")
    tenant.wait_status("single", phase="RUNNING")
    single, stuck, web = (app_of(first, name_of(tenant, each))
                          for each in ("single", "stuck", "web"))
    os.kill(first.wardens()[name_of(tenant, "stuck")], signal.SIGSTOP)
    first.stop(signal.SIGKILL)

    wait_for(lambda: second.config["node"] in tenant.nodes("single"))
    assert not process.alive(single)
    wait_for(lambda: second.config["node"] in tenant.nodes("stuck"))
    assert not process.alive(stuck), "even if its warden does not run"
    tenant.wait_status("web", phase="RUNNING")
    assert tenant.nodes("web") == [second.config["node"]]
    assert process.alive(web), "one that is not fenced runs twice for now"
    first.start()
    wait_for(lambda: first.wardens() == {}, "the node to stop what it no longer has")
    assert not process.alive(web)


def test_a_fenced_pod_that_the_director_has_forgotten_gets_no_more_leases(site):
    site.director.reload(nodes={**QUICK, "lease": "2s"})
    node, tenant = site.add_node("a"), site.tenant
    tenant.run(workload("single", fencing=True, stopTimeout="5m",
                        command=["sh", "-c", "trap '' TERM; exec sleep infinity"]))
    name = name_of(tenant, "single")
    app = app_of(node, name)
    # As when its Node is deleted, and joins again.
    site.director.sql(f"DELETE FROM directives WHERE name = '{name}'")
    node.kill_child(node.children("liaison")[0])
    wait_for(lambda: not process.alive(app), "the pod to end with its lease")


def relay(holder, engine, alter, enough):
    """Passes messages both ways, until the holder hangs up."""
    def step():
        while ready := select.select([holder.socket, engine.socket], [], [], 0)[0]:
            with contextlib.suppress(ConnectionError):
                if engine.socket in ready:
                    known = len(engine.descriptors)
                    reply = encode(*alter(engine.receive()))
                    socket.send_fds(holder.socket, [reply], engine.descriptors[known:])
                    continue
                if request := holder.socket.recv(1 << 16):
                    engine.socket.send(request)
                    continue
            return True
        return enough()
    wait_for(step)


@pytest.mark.parametrize("lie", ["name", "folder"])
def test_a_holder_takes_no_path_from_a_lying_engine(site, lie):
    node, tenant = site.add_node("a"), site.tenant
    tenant.run(workload("app"))
    name, bystander = name_of(tenant, "app"), node.run_dir / "bystander"
    bystander.mkdir()
    (bystander / "file").touch()
    real, moved = node.run_dir / "novad.sock", node.run_dir / "moved.sock"
    app = app_of(node, name)

    def falsify(reply):
        if lie == "name" and reply[0] == number("CONTROL_POD"):
            reply[2] = "../bystander"
        if lie == "folder" and reply[0] == number("CONTROL_POD_FOLDER"):
            reply[1] += b"/../../bystander"
        return reply
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        real.rename(moved)
        listener.bind(str(real))
        listener.listen()
        listener.settimeout(PATIENCE)
        os.kill(app, signal.SIGKILL)
        with Channel(listener.accept()[0]) as holder, Channel.connect(moved) as engine:
            moved.rename(real)
            relay(holder, engine, falsify, lambda: os.listdir(bystander) != ["file"])
    assert os.listdir(bystander) == ["file"]
    wait_for(lambda: "describes another pod" in node.log())


def test_nova_place_hangs_up_on_a_malformed_request(site, monkeypatch):
    with Puppets("engine") as puppets, open(os.devnull) as null:
        monkeypatch.setattr(harness.node, "BUILD", puppets.tree)
        node = site.add_node("a", start=False).start(wait=False)
        engine = puppets.accept()
        puppets.callback(node.stop, signal.SIGKILL)  # before it can see the engine hang up
        assert engine.call("REQUEST_STARTED") == engine.call("REQUEST_READY") == 0

        def ask(*request, descriptors=()):
            wait_for(lambda: engine.call("REQUEST_HELPER", "HELPER_PLACE") != errno.EBUSY)
            with Channel(socket.socket(fileno=engine.descriptors.pop())) as helper:
                return helper.exchange(encode(*request), descriptors)
        for name in ("", "..", "../novad.lock", "-s", "a/b", "A", "a" * 64, "a\0b"):
            assert ask("PLACE_CHECK", name) is None, name
            assert ask("PLACE_START", name, descriptors=[null.fileno()]) is None, name
        for request in (["PLACE_START", "a"], ["PLACE_CHECK"], ["PLACE_CHECK", "a", "b"],
                        ["PLACE_OFFER", 1], ["REQUEST_OPEN", "SLOT_CONFIG"]):
            assert ask(*request) is None, request
        assert ask("PLACE_CHECK", "a")[1] == 0
        assert [*node.run_dir.glob("placed/*")] == []

        assert ask("PLACE_START", "a", descriptors=[null.fileno()])[1] == 0
        warden = wait_for(lambda: node.wardens().get("a"))
        assert ask("PLACE_START", "a", descriptors=[null.fileno()])[1] == errno.EBUSY
        assert process.children(warden) == []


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
