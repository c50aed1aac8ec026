"""Supervised pods in two VPCs that have the same addresses, on real switches."""

import contextlib
import os
import signal
import subprocess
import types

import pytest

from harness import OUTSIDE, Network, process, wait_for
from harness.cloud import INTERNET, Cloud, Machine
from harness.datagram import ANSWER, DATA, DENIED, DONE, PING, Channel, UdpServer, frame
from harness.director import Director
from harness.servers import listen, response
from harness.tenant import Tenant, workload

VM = "10.42.1.100"
PROXY = {"url": f"http://{VM}:3128", "user": "alice", "bypass": [OUTSIDE]}  # in the hosts' network
PORTS = [{"name": "plain", "port": 80, "target_port": 8080, "mode": "tcp", "protocol": "http"},
         {"name": "mutual", "port": 8443, "target_port": 8080, "mode": "mtls", "protocol": "http"}]


def document(kind, name, **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": spec}


def rule(name, caller, **to):
    return document("Rule", name, **{"from": {"workload": caller}, "to": to})


def ping_rule(name, caller, **to):
    made = rule(name, caller, protocol="icmp", **to)
    made["spec"]["icmp"] = {"rate_per_s": 1000}
    return made


def member(vpc, role, host="near", **spec):
    return workload(f"{vpc}-{role}", vpc={"name": vpc}, nodeSelector={"host": host}, **spec)


def declare(site, vpc):
    """Each workload has its address before the next is made, so both VPCs number them alike."""
    site.tenant.apply(document("VPC", vpc, cidr="10.42.0.0/16"),
                      document("Subnet", vpc, vpc=vpc, cidr="10.42.1.0/24"))
    apart = {"isolation": "dedicated"} if vpc == "blue" else {}
    for each in member(vpc, "app", ports=PORTS, **apart), member(vpc, "caller", **apart):
        site.tenant.apply(each)
        wait_for(lambda: site.tenant.pods(each["metadata"]["name"]))
    site.tenant.operator.apply(
        document("VirtualMachine", vpc, node="near", networkInterfaces=[
            {"tap": f"tap-{vpc}", "vpc": {"name": vpc, "address": VM}}]), site.tenant.namespace)
    caller = f"{vpc}-caller"
    return [rule(f"{vpc}-app", caller, workload=f"{vpc}-app"),
            ping_rule(f"{vpc}-echo", caller, workload=f"{vpc}-app"),
            rule(f"{vpc}-self", f"{vpc}-app", workload=f"{vpc}-app"),
            document("Rule", f"{vpc}-in", to={"workload": f"{vpc}-app", "port": "plain"},
                     **{"from": {"cidr": f"{VM}/32"}}),
            rule(f"{vpc}-tcp", caller, cidr=f"{VM}/32", port=80),
            rule(f"{vpc}-udp", caller, cidr=f"{VM}/32", port=7, protocol="udp"),
            ping_rule(f"{vpc}-ping", caller, cidr=f"{VM}/32")]


def inhabit(site, name, machine):
    def respond(request):
        return response(name.encode())
    vpc = types.SimpleNamespace(name=name, vm=site.cloud.plug(machine, site.tenant.namespace, name))
    vpc.vni = site.tenant.client.get("VPC", name, site.tenant.namespace)["status"]["vni"]
    vpc.vm_server = vpc.vm.http_server(respond=respond)
    vpc.app = site.near.placed_pod(f"{name}-app", "PENDING")
    vpc.server = vpc.app.http_server(respond=respond)
    vpc.caller = site.near.placed_pod(f"{name}-caller")
    vpc.app.wait_state("READY")
    return vpc


def answer(pod, url):
    reply = pod.ask("GET", url)
    return reply.body.decode() if reply.status == 200 else reply.status


def outlets(node, vpc):
    """Those in the VPC's present namespace on that node."""
    namespace, found = os.stat(node.run_dir / f"netns/pods-{vpc.vni}").st_ino, []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{pid}/ns/net").st_ino == namespace:
                found.append(pid)
    return found


def wait_served(site):
    for vpc in site.vpcs:
        wait_for(lambda: answer(vpc.caller, f"http://{vpc.name}-app/") == vpc.name)


@pytest.fixture(scope="module")
def site():
    with Network() as network, Director(listen=f"{OUTSIDE}:7443") as director, \
            Cloud(network, director.start()) as cloud:
        site = types.SimpleNamespace(cloud=cloud, tenant=Tenant(director))
        site.near, site.far = (
            cloud.add_host(name, vpc={"check": "500ms"}, director={"labels": {"host": name}},
                           upstream_proxy=PROXY, timeouts={"health_interval": "300ms"}, start=False)
            for name in ("near", "far"))
        for node in site.near, site.far:
            node.write_secret("upstream_proxy", "the-operators")
            node.start()
        machines = {name: cloud.cable("near", f"tap-{name}") for name in ("red", "blue")}
        site.tenant.run(*declare(site, "red"), *declare(site, "blue"),
                        member("red", "remote", "far"),
                        rule("remote", "red-remote", workload="red-app"),
                        member("blue", "late", "far", replicas=0),
                        rule("late", "blue-late", workload="blue-app"))
        site.vpcs = site.red, site.blue = [inhabit(site, *each) for each in machines.items()]
        site.remote = site.far.placed_pod("red-remote")
        wait_served(site)
        yield site


@pytest.fixture(autouse=True)
def in_the_cloud(site, network):
    with site.cloud.director.inside():
        yield


def test_the_same_address_is_another_pod_in_each_vpc(site):
    assert (site.red.app.ip, site.red.caller.ip) == (site.blue.app.ip, site.blue.caller.ip)
    for vpc in site.vpcs:
        for port in 80, 8443:
            assert answer(vpc.caller, f"http://{vpc.app.ip}:{port}/{port}") == vpc.name
            assert vpc.server.requests[-1].headers["x-nova-peer"].endswith(f"/{vpc.name}-caller")
            line = site.near.wait_audit(direction="ingress", network=vpc.vni, path=f"/{port}")
            assert (line["src_ip"], line["pod"]) == (vpc.caller.ip, vpc.app.name)
        assert answer(vpc.app, f"http://{vpc.name}-app/") == vpc.name, "a pod may call itself"
        assert vpc.app.endpoint()["network"] == vpc.vni
        assert f"vpc-{vpc.vni}" in site.near.novactl("endpoints").stdout
        assert f"in vpc-{vpc.vni}" in site.near.novactl("log").stdout
    assert answer(site.red.caller, "http://blue-app/") == 403
    assert "network" in site.near.wait_audit(workload="red-caller", verdict="deny")["reason"]


def test_a_pod_on_another_host_is_known_by_its_address_in_the_vpc(site):
    wait_for(lambda: answer(site.remote, "http://red-app/") == "red")
    assert site.red.server.requests[-1].headers["x-nova-peer"].endswith("/red-remote")


def test_tcp_udp_and_ping_leave_in_the_pods_own_vpc_and_never_by_the_host(site):
    for vpc in site.vpcs:
        assert answer(vpc.caller, f"http://{VM}/") == vpc.name
        assert vpc.vm_server.connections[-1].source == vpc.caller.ip
        channel = Channel(vpc.caller)
        assert (channel.ask(PING, VM), channel.ask(PING, "10.42.1.101")) == (DONE, DENIED)
        with vpc.vm.inside(), UdpServer(VM, 7) as server:
            channel.open(1, VM, 7, vpc.name)
            data, source = server.take()
            assert (data.decode(), source[0]) == (vpc.name, vpc.caller.ip)
            server.sendto(b"back", source)
            assert channel.read() == (DATA, 1, DONE, b"back")
    assert "10.42." not in site.near.switch.run("sh", "-c", "ss -Hantuw; ip route list table all")


def test_a_vm_at_the_upstream_proxys_address_does_not_get_its_password(site):
    namesake = site.red.vm.http_server(3128, respond=lambda request: response(b""))
    site.tenant.run(rule("out", "red-caller", cidr=f"{INTERNET}/32", port=80))
    assert answer(site.red.caller, f"http://{INTERNET}/") == 502
    assert [request.headers for request in namesake.requests] == []
    assert "public address" in site.near.wait_audit(rule="out")["error"]


def test_a_workload_with_addresses_names_a_vm_of_its_own_vpc(site):
    red, blue, address = *site.vpcs, "10.42.1.110"
    machine = site.cloud.cable("near", "tap-db")
    site.tenant.operator.wait_task(site.tenant.operator.apply(
        document("VirtualMachine", "db", node="near", networkInterfaces=[
            {"tap": "tap-db", "vpc": {"name": "red", "address": address}}]), site.tenant.namespace))
    site.cloud.plug(machine, site.tenant.namespace, "db")
    machine.http_server(respond=lambda request: response(b"db"))
    site.tenant.run(
        document("Workload", "db", vpc={"name": "red"}, addresses=[address], ports=PORTS[:1]),
        rule("to-db", "red-caller", workload="db"), rule("from-db", "db", workload="red-app"))
    assert (answer(red.caller, "http://db/"), answer(blue.caller, "http://db/")) == ("db", 403)
    assert machine.connect(red.app.ip, 80).ask("GET", "/", "Host: app").body == b"red"
    assert red.server.requests[-1].headers["x-nova-peer"].endswith("/db")


def test_a_group_stands_between_two_pods_on_one_host(site):
    def join(*groups):
        each = member("blue", "caller", isolation="dedicated")
        each["spec"]["vpc"]["securityGroups"] = list(groups)
        site.tenant.run(each)

    def neighbour_answers():
        """Sooner than five echoes from the VM, one after another."""
        channel = Channel(site.blue.caller).send(frame(PING, 1, "blue-app"))
        with channel.wire:
            answers = [channel.send(frame(PING, 2, VM)).read()[:3] for _ in range(5)]
        assert set(answers) <= {(ANSWER, 1, DONE), (ANSWER, 2, DONE)}
        return (ANSWER, 1, DONE) in answers

    wait_for(neighbour_answers)
    site.tenant.run(
        document("SecurityGroup", "only-vm", egress=[{"proto": "any", "to": [f"{VM}/32"]}]))
    join("only-vm")
    wait_for(lambda: not any(neighbour_answers() for _ in range(10)))
    join()
    wait_for(neighbour_answers)


def test_only_the_director_adds_a_pod_to_a_vpc(site, tmp_path):
    assert "only the director" in site.near.run("red-caller", "true").stderr
    file = tmp_path / "endpoint.yaml"
    file.write_text("{ workload_id: red-caller, pod_uid: theirs }")
    assert "only the director" in site.near.novactl("endpoint", "apply", file, check=False).stderr


def test_an_outlet_is_jailed_and_replaced_at_the_next_call(site):
    pid, = outlets(site.near, site.red)
    status = process.read(pid, "status")
    assert "Seccomp:\t2" in status and "CapPrm:\t0000000000000000" in status
    assert "Uid:\t0\t" not in status
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not process.alive(pid))
    assert Channel(site.red.caller).ask(PING, VM) == DONE


def test_a_pod_waits_for_its_port_and_the_last_takes_the_outlet_with_it(site):
    site.far.switch.stop_switch()
    site.tenant.apply(member("blue", "late", "far"))
    wait_for(lambda: [pod.get("reason") for pod in site.tenant.pods("blue-late")]
             == ["AwaitingNetwork"])
    assert [row["workload_id"] for row in site.far.endpoints()] == ["red-remote"]
    site.far.switch.start_switch()
    late = site.far.placed_pod("blue-late")
    wait_for(lambda: answer(late, "http://blue-app:8443/") == "blue")
    outlet, = outlets(site.far, site.blue)
    site.tenant.apply(member("blue", "late", "far", replicas=0))
    wait_for(lambda: not process.alive(outlet))


def test_pods_keep_their_vpcs_through_an_upgrade_and_a_restart(site):
    def table():
        return [(row["id"], row["network"], row["workload_ip"]) for row in site.near.endpoints()]
    before = table()
    site.near.novactl("upgrade")
    assert [answer(vpc.caller, f"http://{vpc.name}-app/") for vpc in site.vpcs] == ["red", "blue"]
    site.near.stop()
    assert (site.near.state_dir / "endpoints").read_bytes()[6] == 5
    site.near.start()
    wait_served(site)
    assert table() == before


def test_pods_move_to_a_namespace_that_was_made_anew(site):
    red, path = site.red, site.near.run_dir / f"netns/pods-{site.red.vni}"
    assert Channel(red.caller).ask(PING, VM) == DONE
    old, = outlets(site.near, red)
    subprocess.run(["umount", "--lazy", path], check=True)
    wait_for(lambda: f"{red.app.ip}:80 " in subprocess.run(
        ["nsenter", f"--net={path}", "ss", "-Hltn"], text=True, capture_output=True).stdout)
    assert red.vm.connect(red.app.ip, 80).ask("GET", "/", "Host: app").body == b"red"
    assert Channel(red.caller).ask(PING, VM) == DONE
    wait_for(lambda: not process.alive(old))


def test_a_pod_that_cannot_listen_in_a_new_namespace_is_pending_until_it_can(site):
    red, path = site.red, site.near.run_dir / f"netns/pods-{site.red.vni}"
    with Machine() as other, contextlib.ExitStack() as stack:
        with other.inside():
            squatter = stack.enter_context(listen("0.0.0.0", 80))
        subprocess.run(["mount", "--no-canonicalize", "--bind", other.path, path], check=True,
                       pass_fds=[other.namespace.fileno()])
        stack.callback(subprocess.run, ["umount", "--lazy", path], check=True)
        red.app.wait_state("PENDING")
        squatter.close()
        red.app.wait_state("READY")
        assert red.vm.connect(red.app.ip, 80).ask("GET", "/", "Host: app").body == b"red"
