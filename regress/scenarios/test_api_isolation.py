"""For every query, mutation and subscription, another tenant's object reads exactly as none.

The fields and their arguments come from introspection. Each is aimed at each of a victim's objects,
and then at a twin that does not exist, and whose name sorts alike. An argument that is unknown here
fails the test.
"""

import json
import re
import types

import pytest

from harness import wait_for
from harness.simulated import Simulation
from harness.websocket import Operations

DIRECTOR = {"server": {"rate": 1000000}, "timeouts": {"query": "1m"}}
PROJECT = "acme/victim"

TENANTS = """
{ kind: Organization, metadata: { name: acme }, spec: { owner: "user:victim" } }
---
{ kind: Project, metadata: { name: own, namespace: acme } }
---
{ kind: RoleBinding, metadata: { name: own, namespace: acme/own },
  spec: { subject: "user:neighbour", role: admin } }
---
{ kind: Organization, metadata: { name: away }, spec: { owner: "user:stranger" } }
---
{ kind: Project, metadata: { name: own, namespace: away } }
"""
OBJECTS = {
    "Quota": "spec: { limits: { vms: 5 } }",
    "RoleBinding": "spec: { subject: 'user:victim', role: viewer }",
    "Workload": "spec: { image: host, command: [sleep, '1'], ports: [{ name: web, port: 80 }] }",
    "Credential": "spec: { env: KEY }",
    "Rule": "spec: { deny: true, from: { workload: victim }, to: { external: example.com } }",
    "ConfigMap": "data: { a: b }",
    "Service": "spec: { clusterIP: 198.51.100.1 }",
    "RuntimePolicy": "spec: { mode: enforce, podSelector: {},"
                     " behaviors: [{ exec: { deny: { values: [/bin/sh] } } }] }",
    "VPC": "spec: { cidr: 10.42.0.0/16 }",
    "Subnet": "spec: { vpc: victim, cidr: 10.42.1.0/24 }",
    "SecurityGroup": "spec: { ingress: [{ proto: any, fromGroup: victim }],"
                     " egress: [{ proto: tcp, ports: [80, 90-99], to: 0.0.0.0/0 }] }",
    "VirtualMachine": "spec: { networkInterfaces: [{ vpc: { name: victim } }] }",
    "FloatingIP": "spec: { attachTo: { vm: victim } }",
}
CLUSTER_OBJECTS = {
    "IPAMPool": {"cidr": "203.0.113.0/24"},
    "PortSecurity": {"tap": "tap-victim", "allowedMac": "52:54:00:00:00:01", "allowedIps": []},
}
HELD = "- { id: held, from: { workload: victim }, to: { cidr: 10.9.0.0/16, port: 80 } }"
PROFILE = "{ version: 1, workload: victim, image: host, allow: [read] }"
SPECS = {
    "OrganizationInput": {}, "QuotaInput": {"limits": {}}, "WorkloadInput": {}, "NodeInput": {},
    "RoleBindingInput": {"subject": "user:someone", "role": "viewer"},
    "RuleInput": {"from": {"workload": "victim"}, "to": {"external": "example.com"}},
    "VpcInput": {"cidr": "10.42.0.0/16"}, "SubnetInput": {"vpc": "victim", "cidr": "10.42.1.0/24"},
    "SecurityGroupInput": {}, "VirtualMachineInput": {}, "FloatingIPInput": {},
    "PublicPoolInput": CLUSTER_OBJECTS["IPAMPool"],
    "PortSecurityInput": CLUSTER_OBJECTS["PortSecurity"],
}
# These name nothing. No object has this generation, so even an operator's probes change little.
FIXED = {"ifMatchGeneration": 999, "force": True, "first": 5, "dryRun": None, "labels": None,
         "clientToken": None, "lifetimeSeconds": None, "command": None}
INTROSPECTION = """
{ __schema { types { name fields { name type { ...T } args { name type { ...T } } } } } }
fragment T on __Type { kind name ofType { kind name ofType { kind name ofType { kind name } } } }
"""
# Two objects that a caller makes in its own project also differ in their VNI or public address.
RANDOM = re.compile(r'"(id|uid|createdAt|creationTimestamp|expiresAt|secret|ticket|path|bridge)":'
                    r' "[^"]*"|"vni": \d+|"address": "203\.0\.113\.\d+"')


def named(type):
    return type["name"] or named(type["ofType"])


def spelled(type):
    return type["name"] or {"NON_NULL": "{}!", "LIST": "[{}]"}[type["kind"]].format(
        spelled(type["ofType"]))


class Schema:
    def __init__(self, client):
        self.fields = {type["name"]: type["fields"]
                       for type in client.graphql(INTROSPECTION)["__schema"]["types"]}

    def selection(self, type):
        """All that is beneath it and needs no argument."""
        fields = [f"{field['name']} {self.selection(field['type'])}"
                  for field in self.fields[named(type)] or []
                  if all(each["type"]["kind"] != "NON_NULL" for each in field["args"])]
        return f"{{ {' '.join(fields)} }}" if fields else ""

    def operation(self, root, field, around="{}"):
        variables = ", ".join(f"${each['name']}: {spelled(each['type'])}" for each in field["args"])
        arguments = ", ".join(f"{each['name']}: ${each['name']}" for each in field["args"])
        call = f"{field['name']}({arguments}) {self.selection(field['type'])}"
        return f"{root}({variables}) {{ {around.replace('{}', call)} }}"

    def operations(self, home):
        """Each field that takes an argument: at a root, or beneath what the caller can reach."""
        places = [("query", "Query", "{}"),
                  ("query", "Project", f'project(id: "{home}") {{ {{}} }}'),
                  ("query", "Organization", f'organization(name: "{home[:4]}") {{ {{}} }}'),
                  ("query", "Admin", "admin { {} }"),
                  ("subscription", "Subscription", "{}"), ("mutation", "Mutation", "{}")]
        others = {"Query", "Project", "Organization", "Admin", "Subscription", "Mutation"}
        assert {name for name, fields in self.fields.items() if not name.startswith("__")
                and any(field["args"] for field in fields or [])} == others
        return [(type, field, self.operation(root, field, around))
                for root, type, around in places for field in self.fields[type] if field["args"]]


def argument(definition, target):
    kind, namespace, name = target
    if definition["name"] in FIXED:
        return FIXED[definition["name"]]
    if definition["name"] == "spec":
        return SPECS[named(definition["type"])]
    if named(definition["type"]) == "ConsoleKind":
        return "LOGS"
    metadata = {"name": name, "generation": 999, **({"namespace": namespace} if namespace else {})}
    return {
        "kind": kind, "name": name, "pod": name, "namespace": namespace or None,
        "projectId": namespace or PROJECT, "organization": namespace.partition("/")[0] or "acme",
        "id": f"{namespace}/{name}" if kind == "Project" else name,
        "attachTo": {"vm": "victim"},
        "subject": "user:victim", "after": f"{namespace}:{name}" if kind == "Project" else None,
        "files": [{"name": "probe", "text": json.dumps({"kind": kind, "metadata": metadata})}],
    }[definition["name"]]


def probes(schema, home, targets):
    """Where a mutation would go to the caller's own project, it names none of the victim's."""
    for type, field, text in schema.operations(home):
        names = {each["name"] for each in field["args"]}
        aimed = {json.dumps({each["name"]: argument(each, target) for each in field["args"]}): None
                 for target in targets
                 if target[1] or type != "Mutation" or "namespace" not in names or "kind" in names}
        for variables in aimed:
            yield f"{type}.{field['name']}", text, variables


def twin_of(name):
    """An id of the same shape."""
    return name[:-4] + name[-4:].translate(str.maketrans("0123456789abcdef", "123456789abcdef0"))


def answers(socket, text, variables, twins):
    """To the probe and to its twin, both with the twins' names."""
    def renamed(text):
        for name, twin in twins.items():
            text = text.replace(name, twin)
        return text
    return [renamed(RANDOM.sub("", json.dumps(socket.first(text, **json.loads(each)))))
            for each in (variables, renamed(variables))]


def all_visible(client, schema):
    kinds = [kind["name"] for kind in client.graphql("{ kinds { name } }")["kinds"]]
    plain = schema.selection({"name": "Query"})[1:-1]
    lists = [f'{kind}: resources(kind: "{kind}") {{ items {{ kind namespace name }} next }}'
             for kind in kinds]
    return client.graphql(f"{{ {plain} {' '.join(lists)} }}")


def populate(director, simulation):
    """Returns each of the victim's objects as kind, namespace and name."""
    operator, victim = director.operator, director.client("victim")
    simulation.join(director, operator.create_token("node:victim"))
    operator.wait_task(operator.apply("\n---\n".join(
        ["{ kind: Project, metadata: { name: victim, namespace: acme } }"] +
        [json.dumps({"kind": kind, "metadata": {"name": "victim"}, "spec": spec})
         for kind, spec in CLUSTER_OBJECTS.items()] +
        [f"{{ kind: {kind}, metadata: {{ name: victim, namespace: {PROJECT} }}, {body} }}"
         for kind, body in OBJECTS.items()])))
    change = victim.wait_task(victim.apply(PROFILE, PROJECT), "WAITING")["change"]
    operator.graphql("mutation($id: ID!) { approve(id: $id) { id } }", **change)
    held = victim.wait_task(victim.apply(HELD, PROJECT), "WAITING")
    wait_for(lambda: operator.list("Usage", PROJECT))
    found = {kind["name"]: operator.list(kind["name"], PROJECT,
                                         held["change"]["id"] if kind["name"] == "Change" else None)
             for kind in operator.graphql("{ kinds { name } }")["kinds"]}
    token = victim.graphql("{ tokens { id } }")["tokens"][0]["id"]
    return [("Project", "acme", "victim"), ("Node", "", "victim"), ("Token", "", token)] + [
        (kind, PROJECT, documents[0]["metadata"]["name"] if documents else "victim")
        for kind, documents in found.items() if kind not in ("Organization", "Project", "Node")]


@pytest.fixture(scope="module")
def world(module_director):
    with module_director.inside(), Simulation() as simulation:
        module_director.operator.apply(TENANTS)
        made = types.SimpleNamespace(
            schema=Schema(module_director.operator),
            clients={name: module_director.client(name) for name in ("stranger", "neighbour")})
        made.before = {name: all_visible(each, made.schema) for name, each in made.clients.items()}
        made.targets = populate(module_director, simulation)
        made.after = {name: all_visible(each, made.schema) for name, each in made.clients.items()}
        made.twins = {"victim": "victin", **{
            name: twin_of(name) for kind, _, name in made.targets
            if kind in ("Token", "Task", "Change")}}
        yield made


def test_what_a_tenant_can_list_is_the_same_before_and_after_another_arrives(world):
    assert world.after == world.before


def test_every_typed_field_can_be_read_of_real_objects(director, world):
    selection = world.schema.selection({"name": "Project"})
    project = director.operator.graphql(f'{{ project(id: "{PROJECT}") {selection} }}')["project"]
    assert [name for name, page in project.items()
            if isinstance(page, dict) and page.get("items") == []] == []
    assert project["runtimePolicies"]["items"][0]["conditions"][0]["type"] == "Applied"
    assert all_visible(director.operator, world.schema)["admin"]["nodes"]["items"]


def test_every_field_answers_alike_for_the_object_of_another_tenant_and_for_none(director, world):
    organization = [("Organization", "", "acme"), ("Quota", "acme", "default")]
    callers = [("stranger", "away/own", organization, {"acme": "acmf"}),
               ("neighbour", "acme/own", [], {})]
    probed = set()
    for name, home, more, twins in callers:
        with Operations(world.clients[name]) as socket:
            for field, text, variables in probes(world.schema, home, world.targets + more):
                real, absent = answers(socket, text, variables, {**world.twins, **twins})
                assert real == absent, (name, field, variables)
                assert "INTERNAL" not in real and "RATE_LIMITED" not in real
                probed.add(field)

    # The same probes do reach the objects: for an operator, each field tells the two apart.
    # The last is createOrganization, after which a twin exists.
    telling = set()
    with Operations(director.operator) as socket:
        for field, text, variables in sorted(
                probes(world.schema, PROJECT, organization + world.targets),
                key=lambda probe: "createOrganization" in probe[0]):
            if field not in telling:
                real, absent = answers(socket, text, variables, {**world.twins, "acme": "acmf"})
                telling |= {field} if real != absent else set()
    naming = {f"{type}.{field['name']}" for type, field, _ in world.schema.operations(PROJECT)
              if {each["name"] for each in field["args"]} - {"first", "after"}}
    assert naming <= probed
    assert naming - telling == {"Mutation.createToken"}  # a subject is not an object
