"""Real vsock. None is opened on this machine: each scenario that needs it boots a guest."""

import json
import os
import subprocess

import pytest

from harness import BUILD, OUTSIDE, PATIENCE, process
from harness.outer import Outer, run_scenarios
from harness.rings import NOBODY, Backend

# Someone else's guest, set up as nova-relay(8) says.
GUEST = """set -e
modprobe vmw_vsock_virtio_transport
"$NOVA_BUILD"/libexec/nova/nova-relay -a {address} &
socat -t 60 TCP-LISTEN:8080,fork EXEC:cat &
until [ -e /run/shared/go ]; do sleep 0.1; done
curl -sS -x 127.0.0.1:3128 http://far.test:8000/by-proxy
lent=$(busybox nslookup -type=a far.test 198.18.0.1 | sed -n 's/^Address: //p')
curl -sS --resolve "far.test:8000:$lent" http://far.test:8000/direct
"""
POLICY = """
workloads:
  - { name: x, tenant: t }
  - name: db
    tenant: t
    ports: [{ name: sql, port: 5432, target_port: 8080, mode: mtls, protocol: tcp }]
rules:
  - { id: x-to-db, from: { workload: x }, to: { workload: db, port: sql } }
  - { id: db-out, from: { workload: db }, to: { external: far.test, port: 8000, tls: false } }
"""


def test_vhost_vsock_and_the_relay_in_an_outer_guest():
    run_scenarios("test_vhost.py", "test_guest_relay.py")


def test_a_nested_vm_on_vhost_vsock():
    run_scenarios("test_nested.py", counted_time=True)


@pytest.mark.node(policy=POLICY, dns={"hosts": {"far.test": OUTSIDE}},
                  timeouts={"connect": "60s", "handshake": "60s"})
def test_one_command_joins_another_guest_to_the_node(node, network):
    server = network.http_server(port=8000)
    folder = node.run_dir / "vsock/db"
    folder.mkdir(parents=True)
    os.chown(folder, NOBODY, NOBODY)
    with Backend(folder) as backend:
        os.chown(folder / "vsock", NOBODY, NOBODY)
        node.novactl("endpoint", "apply", "-", input=json.dumps(
            {"workload_id": "db", "vsock_path": str(folder / "vsock")}))
        command = GUEST.format(address=node.endpoints()[0]["workload_ip"])
        with Outer(command, megabytes=256, vsock=backend.vmm.fileno()) as guest:
            backend.vmm.close()
            guest.wait_for(lambda: node.endpoints()[0]["state"] == "READY", "the app answered")
            data = b"a" + os.urandom(1 << 20)  # never the start of a TLS record
            echoed = node.run("x", "socat", "-t", "60", "-", "TCP:db:5432", input=data, text=False,
                              timeout=4 * PATIENCE)
            assert echoed.stdout == data
            (guest.shared / "go").touch()
            assert guest.wait() == 0, guest.output()
        assert backend.wait() == (0, "")
    assert [request.target for request in server.requests] == ["/by-proxy", "/direct"]


def test_a_node_without_cids_has_no_vsock_socket(node, service_a):
    assert node.curl("x", "http://service-a/v1/orders/1").status == 200
    held = {protocol for pid in (node.process.pid, *process.children(node.process.pid))
            for protocol in process.socket_protocols(pid)}
    assert "TCP" in held and "AF_VSOCK" not in held


@pytest.mark.parametrize("arguments, complaint", [
    ([], "usage: nova-relay -a"),
    (["-a", "10.64.3"], '"10.64.3" is not an IPv4 address'),
    (["-u", "0"], '"0" is not a uid other than 0'),
])
def test_the_relay_explains_wrong_usage(arguments, complaint):
    result = subprocess.run([BUILD / "libexec/nova/nova-relay", *arguments], capture_output=True,
                            text=True, timeout=PATIENCE)
    assert result.returncode == 2 and complaint in result.stderr
