"""Two nodes, each behind its own Open vSwitch, set up with the examples of nova-network(7)."""

import contextlib
import shutil
import socket
import subprocess

import pytest
import yaml

from harness import client_context, connect, wait_for
from harness.switch import Host, example
from test_upgrade import Load, posts

A = "10.64.3.70"
SUBNETS = [("10.64.3.0/26", "10.64.3.1"), ("10.64.3.64/26", "10.64.3.65")]
X = "spiffe://nova.internal/t/t/w/x"


def policy(there):
    values = yaml.safe_load(example("workloads:"))
    if not there:
        values["workloads"][1]["ip"] = values["workloads"][1].pop("addresses")
    return values


class Root:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.shell(example("CN=nova root"))
        self.pem = (folder / "root.crt").read_text()

    def shell(self, text):
        subprocess.run(["sh", "-ec", text], cwd=self.folder, check=True, capture_output=True)

    def equip(self, node):
        """Gives the node a new CA. Returns its folder."""
        self.shell("node=next\n" + example("pathlen"))
        return shutil.copytree(self.folder / "next/node_ca", node.secrets_dir / "node_ca",
                               dirs_exist_ok=True)


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path / "root")


@pytest.fixture
def hosts():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Host(*each)) for each in SUBNETS]


@pytest.fixture
def start(hosts, make_node, root):
    def start_nodes(settings):
        nodes = []
        for host in hosts:
            config = yaml.safe_load(settings)
            config["network"]["subnet"] = host.subnet
            config["network"]["ovs"]["run_dir"] = str(host.folder)
            node = make_node(policy(there=not nodes), start=False,
                             timeouts={"ip_cooldown": "0s"}, **config)
            root.equip(node)
            with host.inside():
                nodes.append(node.start())
        return nodes
    return start_nodes


@pytest.fixture
def nodes(hosts, start):
    with hosts[0].inside():
        hosts[1].cable("eth1", "eth1")
    for host in hosts:
        host.lay_out("eth1")
    return start(example("ca: operator"))


def test_x_calls_service_a_from_its_own_address_and_both_nodes_decide(nodes, root):
    near, far = nodes
    service_a, x = far.serve("service-a"), near.start_pod("x")
    assert x.ask("GET", "http://service-a/").status == 200
    assert service_a.requests[0].headers["x-nova-peer"] == X
    assert far.wait_audit(direction="ingress", verdict="allow")["src_ip"] == x.ip
    assert near.curl("x", "http://service-a/").status == 200
    assert near.novactl("ca", "export").stdout == far.novactl("ca", "export").stdout == root.pem
    wait_for(lambda: x.endpoint()["packets_out"] and service_a.pod.endpoint()["packets_in"])

    assert x.ask("DELETE", "http://service-a/").status == 403
    assert far.audit(method="DELETE") == []
    widened = policy(there=True)
    del widened["rules"][0]["http"]
    widened["workloads"].append({"name": "y", "tenant": "t"})
    widened["rules"].append({**widened["rules"][0], "id": "y-to-a", "from": {"workload": "y"}})
    near.reload(widened)
    assert x.ask("DELETE", "http://service-a/").status == 403
    near.wait_audit(method="DELETE", verdict="allow")
    assert far.wait_audit(method="DELETE")["verdict"] == "deny"
    assert near.curl("y", "http://service-a/").status == 502
    assert far.wait_audit(peer="spiffe://nova.internal/t/t/w/y")["verdict"] == "deny"
    assert len(service_a.requests) == 2


def test_app_sees_the_callers_address_and_a_reused_one_is_verified_afresh(nodes):
    near, far = nodes
    old, x = far.serve("service-a"), near.start_pod("x")
    client = x.connect()
    assert client.ask("GET", "http://service-a/").status == 200
    old.pod.stop()

    renamed = yaml.safe_dump(policy(there=False)).replace("service-a", "service-b")
    far.reload(renamed)
    stranger = far.serve("service-b")
    assert stranger.pod.ip == A
    assert client.ask("GET", "http://service-a/").status == 502
    assert stranger.requests == []
    stranger.pod.stop()

    told = policy(there=False)
    told["workloads"][1]["ports"][0]["proxy_protocol"] = True
    far.reload(told)
    headers = []

    def app(wire):
        head = wire.read(16)
        headers.append(wire.read(int.from_bytes(head[14:], "big")))
        wire.read_request()
        wire.send(b"HTTP/1.1 204 No Content\r\n\r\n")
    heir = far.start_pod("service-a", state=None)
    heir.server(app)
    heir.wait_state("READY")
    wait_for(lambda: client.ask("GET", "http://service-a/").status == 204, "the new pod")
    assert headers[-1][:8] == socket.inet_aton(x.ip) + socket.inet_aton(A)


def test_upgrades_of_both_nodes_fail_no_call_and_leave_them_ready(nodes):
    for node in nodes:
        rules = policy(there=node is nodes[0])
        rules["rules"][0]["http"]["methods"] = ["POST"]
        node.reload(rules)
    nodes[1].serve("service-a")
    x, url = nodes[0].start_pod("x"), "http://service-a/"
    x.connect().close()
    with Load({"kept": posts(x.connect, url), "new": posts(x.connect, url, limit=1)}) as load:
        for node in nodes * 2:
            node.novactl("upgrade")
            assert "1 READY, 0 PENDING" in node.novactl("status").stdout
            load.advance()


def test_uplink_can_be_a_tunnel_and_the_port_an_internal_one(hosts, start):
    with hosts[0].inside():
        hosts[1].cable("eth0", "eth0")
    for host, own, other in zip(hosts, ("192.0.2.1", "192.0.2.2"), ("192.0.2.2", "192.0.2.1")):
        host.lay_out("eth0")
        # The netdev datapath ends a tunnel only on a bridge.
        host.vsctl("del-port eth0 -- add-br br-phy -- set bridge br-phy datapath_type=netdev"
                   " -- add-port br-phy eth0")
        host.ip(f"address add {own}/24 dev br-phy", "link set br-phy up")
        host.run("sh", "-e", input=f"other={other}\n{example('vxlan')}")
        host.vsctl("del-port sup")
        host.ip("link del sup")
        host.vsctl("add-port br-wl sup -- set interface sup type=internal mtu_request=1450")
        host.ip("link set sup up", f"route add default via {host.gateway} dev sup onlink table 110")
    near, far = start("{ ca: operator, network: { ovs: {} } }")
    service_a = far.serve("service-a")
    assert near.curl("x", "http://service-a/").status == 200
    assert service_a.requests[0].headers["x-nova-peer"] == X


# The root alone, with no switch between the nodes.

@pytest.fixture
def pair(make_node, root):
    made = [make_node(policy(there=not index), start=False, ca="operator",
                      network={"subnet": subnet}) for index, (subnet, _) in enumerate(SUBNETS)]
    for node in made:
        root.equip(node)
    return made


def test_root_is_changed_in_three_reloads(pair, root, tmp_path):
    near, far = (node.start() for node in pair)
    far.serve("service-a")
    new = Root(tmp_path / "new")

    def trust(node, *roots):
        (node.secrets_dir / "node_ca/root.crt").write_text("".join(each.pem for each in roots))
        node.reload()

    def call():
        return near.curl("x", "http://service-a/").status
    new.equip(near)
    near.reload()
    assert call() == 502, "a node under another root is a stranger"
    trust(near, root, new)
    assert call() == 502
    trust(far, root, new)
    assert call() == 200
    new.equip(far)
    trust(far, new)
    trust(near, new)
    assert call() == 200 and far.novactl("ca", "export").stdout == new.pem

    (far.secrets_dir / "node_ca/ca.key").write_text("lost")
    far.reload()
    assert call() == 200 and "the last good CA and roots stay in use" in far.log()


def test_nodes_may_share_an_rsa_root_itself_and_outsiders_verify_by_it(pair, root):
    root.shell("openssl req -x509 -noenc -subj /CN=shared -newkey rsa:2048 -keyout ca.key"
               " -out ca.crt; sed -i 's/$/\\r/' ca.crt; cp ca.crt root.crt")
    for node in pair:
        for name in ("ca.key", "ca.crt", "root.crt"):
            shutil.copy(root.folder / name, node.secrets_dir / "node_ca")
    near, far = pair
    open_to_all = policy(there=False)
    open_to_all["rules"].append({"id": "out", "from": {"external_ca": "node", "cn": "ops"},
                                 "to": {"workload": "service-a", "port": "https"}})
    far.write_policy(open_to_all)
    service_a = far.start().serve("service-a")
    assert near.start().curl("x", "http://service-a/").status == 200

    context = client_context(far.trust_bundle())
    far.novactl("ca", "issue", "ops", "-o", far.folder / "ops")
    context.load_cert_chain(far.folder / "ops.crt", far.folder / "ops.key")
    with connect(A, 443) as wire:
        assert wire.start_tls(context, "service-a").ask("GET", "http://service-a/").status == 200
    assert service_a.requests[-1].headers["x-nova-peer"].endswith("/external/ops")


@pytest.mark.parametrize("damage, message", [
    ("rm ca.key", "node_ca/ca.key: No such file"),
    ("cp $ROOT/root.key ca.key", "node_ca/ca.key: the key is not the certificate's"),
    (": >root.crt", "node_ca/root.crt: it holds no certificate"),
    ("openssl req -x509 -key ca.key -subj /CN=other -out root.crt", "does not verify by root.crt"),
    ("openssl req -x509 -key ca.key -subj /CN=leaf -addext basicConstraints=CA:FALSE -out ca.crt",
     "node_ca/ca.crt: it is not a CA's"),
])
def test_bad_files_stop_the_start(pair, root, damage, message):
    node = pair[0]
    root.shell(f"ROOT=$PWD; cd {node.secrets_dir}/node_ca; {damage}")
    node.expected_deaths = 1
    node.start(wait=False)
    assert node.stop(None) == 1 and message in node.log()
