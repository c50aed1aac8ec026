"""novad starts, feeds and replaces nova-metadata, behind a real switch and under a director."""

import os
import signal
import socket

import pytest

from harness import OUTSIDE, PATIENCE, process, wait_for
from harness.cloud import METADATA, Cloud

PROJECT = "acme/default"
ACK, NAK = 5, 6
NETWORK = """
kind: VPC
metadata: { name: shop }
spec: { cidr: 10.42.0.0/16, dns: [192.0.2.53], mtu: 1400 }
---
kind: Subnet
metadata: { name: front }
spec: { vpc: shop, cidr: 10.42.1.0/24 }
---
kind: SecurityGroup
metadata: { name: shut }
spec: { ingress: [], egress: [] }
"""
SHOW_LEASE = """#!/bin/sh
[ "$1" != bound ] || echo $ip/$mask $router $dns $mtu $hostname $serverid
"""


def machine(user_data):
    return {"kind": "VirtualMachine", "metadata": {"name": "web-1"}, "spec": {
        "node": "compute-1", "hostname": "web", "userData": user_data,
        "sshKeys": ["ssh-ed25519 AAAAone ann", "ssh-ed25519 AAAAtwo bob"],
        "networkInterfaces": [
            {"tap": "tap-web", "vpc": {"name": "shop", "securityGroups": ["shut"]}}]}}


def read(guest, path):
    def ask(*request):
        with guest.connect(METADATA, 80) as wire:
            return wire.ask(*request).body.decode()
    try:
        token = ask("PUT", "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60")
        return ask("GET", f"/latest/{path}", f"X-aws-ec2-metadata-token: {token}")
    except ConnectionError:
        return None


def renew(guest, held, listen_on):
    """Returns the type of the reply."""
    with guest.inside(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(PATIENCE)
        sock.bind((listen_on, 68))
        sock.sendto(b"\1\1\6\0" + bytes(8) + socket.inet_aton(held) + bytes(12)
                    + bytes.fromhex(guest.mac.replace(":", "")) + bytes(202)
                    + b"\x63\x82\x53\x63\x35\1\3\xff", (METADATA, 67))
        return sock.recv(1500)[242]


def services(host):
    """They are nobody's children, and are known by their namespace."""
    mounts = [each.stat().st_ino for each in host.run_dir.glob("netns/metadata-*")]

    def serves(pid):
        try:
            return os.stat(f"/proc/{pid}/ns/net").st_ino in mounts
        except OSError:
            return False
    return [int(pid) for pid in os.listdir("/proc") if pid.isdigit() and serves(pid)
            and "".join(process.arguments(pid)[:1]).endswith("nova-metadata")]


@pytest.fixture
def cloud(network, make_director):
    with Cloud(network, make_director(listen=f"{OUTSIDE}:7443")) as made:
        yield made


def test_a_vm_is_served_for_as_long_as_it_is_registered(cloud, tmp_path):
    def apply(documents, namespace=PROJECT):
        operator.wait_task(operator.apply(documents, namespace))

    def replaced(old):
        wait_for(lambda: not process.alive(old), "the old service to end")
        new, = wait_for(lambda: services(host), "a new service")
        wait_for(lambda: read(guest, "user-data") == "second", "it to answer")
        return new

    operator, host = cloud.director.operator, cloud.add_host("compute-1")
    guest = cloud.cable("compute-1", "tap-web")
    apply({"kind": "Organization", "metadata": {"name": "acme"}}, None)
    apply({"kind": "Project", "metadata": {"name": "default"}}, "acme")
    apply(NETWORK)
    apply(machine("first"))

    _, interface = cloud.interface(PROJECT, "web-1")
    guest.ip(f"link set eth0 address {interface['mac']} up")
    script = tmp_path / "show-lease"
    script.write_text(SHOW_LEASE)
    script.chmod(0o755)
    lease = guest.run("busybox", "udhcpc", "-f", "-q", "-n", "-i", "eth0", "-T", "1",
                      "-t", str(int(PATIENCE)), "-O", "mtu", "-s", script)
    assert lease == f"{interface['address']}/24 10.42.1.1 192.0.2.53 1400 web {METADATA}\n"

    # Its group allows nothing, and the service is outside the groups.
    cloud.plug(guest, PROJECT, "web-1")
    assert read(guest, "user-data") == "first"
    assert read(guest, "meta-data/public-keys/1/openssh-key") == "ssh-ed25519 AAAAtwo bob"
    # While it renews, systemd-networkd listens on its own address, and so hears no broadcast.
    assert renew(guest, guest.address, listen_on=guest.address) == ACK
    assert renew(guest, "10.42.1.99", listen_on="255.255.255.255") == NAK
    service, = services(host)
    assert process.status(service)["Uid"].split()[0] not in (
        "0", *(process.status(each)["Uid"].split()[0] for each in host.children("engine")))

    apply(machine("second"))
    assert (read(guest, "user-data"), services(host)) == ("second", [service])

    os.kill(service, signal.SIGKILL)
    service = replaced(service)
    host.novactl("upgrade")
    service = replaced(service)

    operator.wait_task(operator.delete("VirtualMachine", "web-1", PROJECT))
    wait_for(lambda: not process.alive(service), "the service to end")
