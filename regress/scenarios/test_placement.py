"""A workload's `nodes`, in a policy and in each node's own bundle."""

import json
import shutil

from harness import OUTSIDE
from harness.bundles import Signer

SECRET = "sk_live_placed"
POLICY = """
workloads:
  - { name: x, tenant: t, nodes: [node-1] }
  - { name: y, tenant: t, nodes: [node-1] }
  - name: service-a
    tenant: t
    nodes: [node-2]
    ip: 10.64.3.70
    addresses: [10.64.3.70]
    ports: [{ name: https, port: 443, target_port: 8080 }]
credentials:
  - { name: stripe, set: { prefix: "Bearer " } }
rules:
  - { id: x-to-a, from: { workload: x }, to: { workload: service-a }, http: { methods: [GET] } }
  - { id: pay, from: { workload: x }, to: { external: api.test }, credential: stripe }
"""


def test_a_workload_runs_only_on_its_nodes(make_node):
    node = make_node(POLICY, node="NODE-1", network={"subnet": "10.64.3.0/26"})
    assert node.run("x", "true").returncode == 0
    refused = node.run("service-a", "true")
    assert refused.returncode == 125
    assert "service-a.t cannot run on NODE-1, which is not among its nodes" in refused.stderr
    endpoint = {"pod_uid": "p", "workload_id": "service-a"}
    refused = node.novactl("endpoint", "apply", "-", input=json.dumps(endpoint), check=False)
    assert "not among its nodes" in refused.stderr and node.endpoints() == []


def test_two_nodes_serve_one_rule_from_their_own_bundles(make_node, network, public_ca, tmp_path):
    signer = Signer(tmp_path)
    api = network.http_server(port=443, tls=public_ca.server_context("api.test"))

    def make(name, subnet):
        node = make_node(start=False, node=name, network={"subnet": subnet},
                         secrets={"t/stripe": SECRET}, dns={"hosts": {"api.test": OUTSIDE}},
                         files={"policy.pub": signer.public.read_text()})
        node.config_file.with_name("b.tar.gz").write_bytes(
            signer.compile(POLICY, 1, "--node", name))
        node.configure(policy=None, bundle={"keys": ["policy.pub"], "file": "b.tar.gz"})
        return node

    near, far = make("node-1", "10.64.3.0/26").start(), make("node-2", "10.64.3.64/26")
    far.state_dir.mkdir(mode=0o700)
    shutil.copy(near.state_dir / "authority.pem", far.state_dir)
    service_a, x = far.start().serve("service-a"), near.start_pod("x")

    assert x.ask("GET", "http://service-a/").status == 200
    assert service_a.requests[0].headers["x-nova-peer"] == "spiffe://nova.internal/t/t/w/x"
    assert far.wait_audit(direction="ingress", verdict="allow")["rule"] == "x-to-a"
    assert x.ask("POST", "http://service-a/").status == 403
    assert x.ask("POST", "http://api.test/").status == 200
    assert api.requests[0].headers["authorization"] == f"Bearer {SECRET}"

    assert "the bundle has x.t only as a peer" in far.run("x", "true").stderr
    assert 'no workload "y"' in far.run("y", "true").stderr
