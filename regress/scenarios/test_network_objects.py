"""The director's network kinds, as tenants use them: claims under load, crashes, and the API."""

import concurrent.futures
import contextlib
import http.client
import itertools
import signal

import pytest

from harness import wait_for
from harness.director import Refused
from harness.websocket import Operations

DIRECTOR = {"server": {"rate": 1000000}}
CLAIMS = 200
CLAIM = """
kind: VirtualMachine
metadata: { name: %(name)s }
spec: { networkInterfaces: [{ vpc: { name: net } }] }
---
kind: FloatingIP
metadata: { name: %(name)s }
spec: { pool: %(pool)s, attachTo: { vm: %(name)s } }
"""

EXAMPLES = """
kind: VPC
metadata: { name: vpc-1, namespace: acme/prod }
spec:
  cidr: 10.42.0.0/16
  dns: [ 10.42.0.2 ]
  mtu: 1450
  router: { zone: zone-a, node: "", ha: false }
status: { vni: 10042, bridge: br-vpc10042, routerNode: gw-node-a, phase: Ready }
---
kind: Subnet
metadata: { name: web, namespace: acme/prod }
spec: { vpc: vpc-1, cidr: 10.42.1.0/24, gateway: 10.42.1.1, dhcp: true }
---
kind: IPAMPool
metadata: { name: public-zone-a }
spec: { cidr: 203.0.113.0/24, kind: public, gateway: 203.0.113.1, exclude: [203.0.113.2] }
---
kind: FloatingIP
metadata: { name: web-01-public, namespace: acme/prod }
spec:
  pool: public-zone-a
  attachTo: { vm: web-01, interface: 0 }
status: { address: 203.0.113.9, phase: Attached, router: vpc-10042-router, internalIP: 10.42.1.7 }
---
kind: SecurityGroup
metadata: { name: web, namespace: acme/prod }
spec:
  ingress:
    - { proto: tcp, ports: [22, 80, 443], from: [ 0.0.0.0/0 ] }
    - { proto: tcp, ports: [5432], fromGroup: app }
  egress:
    - { proto: any, to: [ 0.0.0.0/0 ] }
---
kind: PortSecurity
metadata: { name: web-01-nic0 }
spec:
  tap: tap-web01-0
  allowedMac: 52:54:00:ab:cd:ef
  allowedIps: [ 10.42.1.10/32 ]
  dhcpClientOnly: true
  acl:
    ingress: [ { proto: tcp, ports: [22, 80, 443], from: 0.0.0.0/0 } ]
    egress:  [ { proto: any, to: 0.0.0.0/0 } ]
  defaultIngress: drop
status: { observedGeneration: 3, cookie: "0x5ec0a1", flows: 14 }
---
kind: SecurityGroup
metadata: { name: app, namespace: acme/prod }
---
kind: VirtualMachine
metadata: { name: web-01, namespace: acme/prod }
spec:
  networkInterfaces: [{ vpc: { name: vpc-1, securityGroups: [web] } }]
"""


def make_tenant(director, name):
    """The owner of an organisation that has one project, "prod"."""
    director.operator.apply([
        {"kind": "Organization", "metadata": {"name": name}, "spec": {"owner": name}},
        {"kind": "Project", "metadata": {"name": "prod", "namespace": name}}])
    return director.client(name)


def make_network(director, name, public):
    """A tenant with a VPC, and a public pool of the same name."""
    tenant = make_tenant(director, name)
    director.operator.apply(document("IPAMPool", name, cidr=public))
    tenant.apply([document("VPC", "net", cidr="10.42.0.0/16"),
                  document("Subnet", "all", vpc="net", cidr="10.42.0.0/16")])
    return tenant


def document(kind, name, **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": spec}


def claim(tenant, pool, name):
    """A private address and a public one, in one apply."""
    tenant.apply(CLAIM % {"name": name, "pool": pool})


def claimants(director, name):
    """Checks that each VM and FloatingIP has an address of its own, and that no other is held."""
    operator, project = director.operator, f"{name}/prod"
    private = {each["metadata"]["name"]: each["status"]["interfaces"][0]["address"]
               for each in operator.list("VirtualMachine", project)}
    floating = {each["metadata"]["name"]: each["status"] for each in operator.list("fips", project)}
    assert {key: status["internalIP"] for key, status in floating.items()} == private
    addresses = [*private.items(), *((key, each["address"]) for key, each in floating.items())]
    assert len({address for _, address in addresses}) == len(addresses)
    assert sorted(addresses) == sorted(
        (each["spec"]["holder"]["name"], each["spec"]["address"])
        for each in operator.list("IPAllocation") if each["spec"]["holder"]["namespace"] == project)
    return set(private)


def test_a_network_applies_shows_and_goes_with_novactl(director):
    tenant, operator = make_tenant(director, "acme"), director.operator
    operator.novactl("apply", "-f", "-", input=EXAMPLES)
    assert {each["outcome"] for each in operator.apply(EXAMPLES)["results"]} == {"UNCHANGED"}
    assert tenant.novactl("get", "fips").stdout.split()[-6:] == [
        "web-01-public", "203.0.113.3", "Attached", "web-01", "10.42.1.2", "public-zone-a"]
    assert "10.42.1.2" in tenant.novactl("get", "vms").stdout.split()
    refused = tenant.novactl("delete", "subnet", "web", check=False)
    assert refused.returncode == 1 and "still holds 10.42.1.2" in refused.stderr
    operator.novactl("delete", "-f", "-", input=EXAMPLES)
    assert tenant.list("IPAllocation") == tenant.list("IPAMPool") == []


def test_concurrent_claims_get_different_addresses(director, make_director):
    tenant = make_network(director, "crowd", "198.51.100.0/24")
    clients = [tenant]
    if director.config["database"]:
        second = make_director(database=director.config["database"], **DIRECTOR)
        clients.append(second.client("crowd"))
    names = [f"m{number}" for number in range(CLAIMS)]
    with concurrent.futures.ThreadPoolExecutor(CLAIMS) as pool:
        list(pool.map(claim, itertools.cycle(clients), itertools.repeat("crowd"), names))
    assert claimants(director, "crowd") == set(names)


def test_concurrent_claims_cannot_pass_a_quota(director):
    tenant = make_network(director, "race", "198.19.0.0/24")
    director.operator.apply(document("Quota", "q", limits={"floatingIps": 3}), "race/prod")

    def attempt(name):
        try:
            claim(tenant, "race", name)
        except Refused as refusal:
            return refusal.code
        return "claimed"

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        outcomes = sorted(pool.map(attempt, (f"m{number}" for number in range(8))))
    assert outcomes == ["QUOTA_EXCEEDED"] * 5 + ["claimed"] * 3
    assert len(claimants(director, "race")) == 3


def test_a_director_killed_in_mid_claim_leaves_nothing_to_repair(director):
    tenant = make_network(director, "crash", "198.18.0.0/16")
    numbers, acknowledged = itertools.count(), set()

    def claim_until_it_dies():
        with contextlib.suppress(OSError, http.client.HTTPException):
            for name in (f"m{next(numbers)}" for _ in range(500)):
                claim(tenant, "crash", name)
                acknowledged.add(name)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(claim_until_it_dies) for _ in range(8)]
        wait_for(lambda: len(acknowledged) >= 16 or any(each.done() for each in writers))
        director.stop(signal.SIGKILL)
    director.start()
    assert [each.result() for each in writers] == [None] * 8 and len(acknowledged) >= 16
    claim(tenant, "crash", "after")
    assert claimants(director, "crash") > acknowledged


def test_typed_mutations_give_the_object_and_replay(director):
    tenant = make_network(director, "typed", "192.0.2.0/24")

    def mutate(field):
        return next(iter(tenant.graphql(f"mutation {{ {field} }}").values()))

    claiming = 'claimFloatingIp(name: "f", spec: {pool: "typed"}, clientToken: "1") { address }'
    assert mutate(claiming) == mutate(claiming) == {"address": "192.0.2.2"}
    with Operations(tenant) as socket:
        changes = socket.start('subscription { vmChanged(projectId: "typed/prod")'
                               " { vm { interfaces { address } } } }")
        socket.settle()
        mutate('createVirtualMachine(name: "m", spec: {networkInterfaces: {vpc: {name: "net"}}})'
               " { id }")
        assert socket.take(changes)["payload"]["data"]["vmChanged"] == {
            "vm": {"interfaces": [{"address": "10.42.0.2"}]}}
    assert mutate('attachFloatingIp(name: "f", attachTo: {vm: "m"}) { vm }') == {"vm": "m"}
    with pytest.raises(Refused, match="is attached"):
        mutate('releaseFloatingIp(name: "f") { id }')
    assert mutate('detachFloatingIp(name: "f") { phase vm }') == {"phase": "Claimed", "vm": None}
    mutate('releaseFloatingIp(name: "f") { id }')

    assert mutate('updateVpc(name: "net", spec: {mtu: 1400}) { cidr mtu }') == {
        "cidr": "10.42.0.0/16", "mtu": 1400}
    for spec, egress in (("[]", []), ("null", None)):
        assert mutate(f'applySecurityGroup(name: "g", spec: {{egress: {spec}}})'
                      " { egress { to } }") == {"egress": egress}
    assert tenant.graphql('{ resources(kind: "vpcs") { items { ... on Vpc { mtu } } } }') == {
        "resources": {"items": [{"mtu": 1400}]}}
