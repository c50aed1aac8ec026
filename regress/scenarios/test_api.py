"""The director's schema: its typed roots, mutations and subscriptions, and its manual."""

import itertools
import json
import re

import pytest

from harness import wait_for
from harness.director import Client, Refused
from harness.manual import Page, shell
from harness.reference import run_reference
from harness.simulated import Simulation
from harness.websocket import Operations

DIRECTOR = {"server": {"rate": 1000000}, "timeouts": {"query": "1m"}}
WATCH = """subscription($id: ID!) {
    workloadChanged(projectId: $id) { type name workload { generation } } }"""

_numbers = itertools.count()


def mutate(client, call):
    """Returns the task."""
    fields = "id state change { id } results { generation outcome }"
    return client.graphql(f"mutation {{ task: {call} {{ {fields} }} }}")["task"]


def code_of(function, *arguments, **keywords):
    with pytest.raises(Refused) as refusal:
        function(*arguments, **keywords)
    return refusal.value.code


def make_tenant(director, name):
    """The owner of a new organisation, whose one project is `.project`."""
    mutate(director.operator, f'createOrganization(name: "{name}", spec: {{owner: "user:{name}"}})')
    client = director.client(name)
    client.name, client.project = name, f"{name}/prod"
    mutate(client, f'createProject(organization: "{name}", name: "prod")')
    return client


@pytest.fixture
def tenant(director):
    return make_tenant(director, f"org{next(_numbers)}")


def read(tenant, fields):
    return tenant.graphql(f'{{ project(id: "{tenant.project}") {{ {fields} }} }}')["project"]


def member(tenant, name, role):
    mutate(tenant, f'createRoleBinding(namespace: "{tenant.project}", name: "{name}",'
                   f' spec: {{subject: "user:{tenant.name}-{name}", role: "{role}"}})')
    return tenant.director.client(f"{tenant.name}-{name}")


def test_the_reference_client_builds_the_schema_and_validates_every_example(make_director):
    introspection = make_director().operator.graphql(run_reference("validate.js", "query"))
    documents = Page("man/nova-api.md").take_rest("graphql")
    faults = json.loads(run_reference("validate.js", stdin=json.dumps(
        {"introspection": introspection, "documents": [*documents, "{ viewer { nothing } }"]})))
    assert len(documents) >= 9
    assert len(faults) == 1 and '"nothing"' in faults[0]

    ours = [type for type in introspection["__schema"]["types"] if type["name"][0] != "_"]
    roots = [type for type in ours if type["name"] in ("Query", "Mutation", "Subscription")]
    described = ours + [field for root in roots for field in root["fields"]]
    assert [each["name"] for each in described if not each["description"]] == []


def test_the_examples_of_the_manual_work(director):
    acme = make_tenant(director, "acme")
    with Page("man/nova-api.md") as page:
        viewer = json.loads(shell(page.take("curl"), acme.environment()))["data"]["viewer"]
        assert viewer["subject"].startswith("user:")
        example = {text.split()[1].partition("(")[0]: text for text in page.take_rest("graphql")}
    with Simulation() as simulation, Operations(acme) as socket:
        simulation.join(director, director.operator.create_token("node:one"), images=["orders"])
        workloads = socket.start(example.pop("Workloads"))
        socket.settle()
        task = acme.graphql(example.pop("Deploy"))["createWorkload"]
        progress = socket.start(example.pop("Progress"), id=task["id"])
        states = [message["payload"]["data"]["taskProgress"] for message in
                  iter(lambda: socket.take(progress), {"type": "complete"})]
        assert (states[-1]["state"], states[-1]["progress"]) == ("SUCCEEDED", 100)
        while socket.take(workloads)["payload"]["data"]["workloadChanged"]["workload"][
                "readyReplicas"] < 2:
            continue

        task = acme.graphql(example.pop("Scale"))["updateWorkload"]
        assert task["results"] == [{"generation": 2, "outcome": "UPDATED"}]
        acme.wait_task(acme.task(task))
        acme.wait_task(acme.graphql(example.pop("Apply"))["apply"])
        project = acme.graphql(example.pop("Overview"))["project"]
        ready = {each["name"]: each["readyReplicas"] for each in project["workloads"]["items"]}
        assert ready == {"orders": 3, "web": 0}
        assert project["rules"]["items"][0]["from"] == {"workload": "web"}
        pods = acme.graphql(example.pop("Pods"))["resources"]["items"]
        assert [(pod["node"], pod["phase"]) for pod in pods] == [("one", "RUNNING")] * 3
        assert acme.graphql(example.pop("Console"), pod=pods[0]["name"])["consoleTicket"]["path"]

        director.operator.graphql(example.pop("Pool"))
        network = acme.graphql(example.pop("Network"))
        assert network["claimFloatingIp"] == {"address": "203.0.113.2"}
        assert network["attachFloatingIp"] == {"phase": "Attached", "internalIP": "10.42.1.2"}

        assert acme.post(example["Fleet"]) == (200, {"data": {"admin": None}})
        admin = director.operator.graphql(example.pop("Fleet"))["admin"]
        assert admin["nodes"]["items"][0]["heardAt"]
        assert admin["organizations"]["items"][0] == {
            "name": "acme", "phase": "Active", "projects": {"items": [{"id": "acme/prod"}]}}
        assert example == {}

        assert wait_for(lambda: read(acme, "usage { items { project } }")["usage"]["items"])
        assert read(acme, 'workload(name: "orders") { image ports { port target_port } }') == {
            "workload": {"image": "orders:v1", "ports": [{"port": 443, "target_port": 8080}]}}
        mutate(director.operator, 'updateNode(name: "one", spec: {unschedulable: true})')
        node = director.operator.graphql(
            '{ admin { node(name: "one") { unschedulable capabilities } } }')["admin"]["node"]
        assert node["unschedulable"] and "nova.io/cap.vm" in node["capabilities"]
        mutate(director.operator, 'deleteNode(name: "one")')
        assert director.operator.get("Node", "one") is None


def test_a_create_needs_a_new_name_and_an_update_an_old_one(tenant):
    assert code_of(mutate, tenant, 'updateWorkload(name: "w", spec: {})') == "NOT_FOUND"
    mutate(tenant, 'createWorkload(name: "w", spec: {labels: {a: "b"}, isolation: "dedicated"})')
    assert code_of(mutate, tenant, 'createWorkload(name: "w", spec: {})') == "CONFLICT"
    change = 'updateWorkload(name: "w", ifMatchGeneration: 1, spec: {isolation: null})'
    mutate(tenant, change)
    assert tenant.get("Workload", "w")["spec"] == {"labels": {"a": "b"}}
    assert code_of(mutate, tenant, change) == "CONFLICT"
    assert code_of(mutate, tenant, 'deleteWorkload(name: "w", ifMatchGeneration: 1)') == "CONFLICT"
    mutate(tenant, 'deleteWorkload(name: "w", ifMatchGeneration: 2)')
    assert code_of(read, tenant, 'workload(name: "w") { name }') == "NOT_FOUND"


def test_a_request_that_failed_half_way_can_be_repeated(tenant):
    request = """mutation($second: String!) {
        a: createWorkload(name: "a", spec: {}, clientToken: "1") { results { outcome } }
        b: createWorkload(name: $second, spec: {}, clientToken: "2") { results { outcome } }
        c: createWorkload(name: "c", spec: {}, clientToken: "3") { results { outcome } } }"""
    _, reply = tenant.post(request, second="Not A Name")
    assert reply["data"] is None and [each["path"] for each in reply["errors"]] == [["b"]]
    assert [each["metadata"]["name"] for each in tenant.list("Workload")] == ["a"]
    assert tenant.graphql(request, second="b") == dict.fromkeys(
        "abc", {"results": [{"outcome": "CREATED"}]})


def test_every_mutation_takes_a_client_token_and_every_change_a_generation(tenant):
    fields = tenant.graphql('{ __type(name: "Mutation") { fields { name args { name } } } }')
    for field in fields["__type"]["fields"]:
        arguments = {each["name"] for each in field["args"]}
        assert "clientToken" in arguments, field
        if re.match("update|suspend|resume|delete(?!Documents)", field["name"]):
            assert "ifMatchGeneration" in arguments, field


def test_an_operator_limits_suspends_and_removes_an_organisation(director, tenant):
    operator, name = director.operator, f'name: "{tenant.name}"'
    quota = f'namespace: "{tenant.project}", spec: {{limits: {{vms: %d}}}}'
    assert code_of(mutate, tenant, f"createQuota({quota % 9})") == "FORBIDDEN"
    mutate(operator, f"createQuota({quota % 1})")
    create = 'createWorkload(name: "w", spec: {image: "host", command: "true", replicas: 2})'
    assert code_of(mutate, tenant, create) == "QUOTA_EXCEEDED"
    mutate(operator, f"updateQuota({quota % 2})")

    mutate(operator, f"suspendOrganization({name})")
    mutate(operator, f'updateOrganization({name}, spec: {{displayName: "2024"}})')
    assert tenant.graphql(f"{{ organization({name}) {{ displayName phase owner }} }}") == {
        "organization": {"displayName": "2024", "phase": "Suspended",
                         "owner": f"user:{tenant.name}"}}
    assert code_of(mutate, tenant, create) == "FAILED_PRECONDITION"
    mutate(operator, f"resumeOrganization({name})")
    mutate(tenant, create)
    assert read(tenant, "quotas { items { limits { vms } used { vms } } }")["quotas"]["items"] == [
        {"limits": {"vms": 2}, "used": {"vms": 2}}]

    mutate(tenant, 'deleteWorkload(name: "w")')
    mutate(operator, f'deleteProject(organization: "{tenant.name}", name: "prod", force: true)')
    mutate(operator, f"deleteOrganization({name})")
    assert code_of(tenant.graphql, f"{{ organization({name}) {{ name }} }}") == "NOT_FOUND"


def test_a_held_rule_shows_as_a_change_until_it_is_approved(director, tenant):
    mutate(tenant, 'createWorkload(name: "w", spec: {})')
    task = mutate(tenant, 'createRule(name: "r", spec: {from: {workload: "w"},'
                          ' to: {cidr: "10.9.0.0/16", port: 80}})')
    tenant.wait_task(task, "WAITING")
    [change] = read(tenant, "changes { items { name phase approver reasons taskId } }")[
        "changes"]["items"]
    assert (change["phase"], change["approver"], change["taskId"]) == (
        "Waiting", "operator", task["id"])
    assert change["reasons"] and read(tenant, "rules { items { name } }")["rules"]["items"] == []
    tenant.wait_task(mutate(director.operator, f'approve(id: "{change["name"]}")'))
    mutate(tenant, 'updateRule(name: "r", spec: {deny: true})')
    assert read(tenant, 'rule(name: "r") { deny }') == {"rule": {"deny": True}}
    tenant.wait_task(mutate(tenant, 'deleteRule(name: "r")'))


def test_pages_give_each_object_once_however_large_they_are(tenant):
    names = [f"m{number}" for number in range(4)]
    for name in names:
        tenant.apply(json.dumps({"kind": "Service", "metadata": {"name": name},
                                 "spec": {"ipFamilies": [0] * 45000}}))
    page = read(tenant, 'resources(kind: "svc", first: 1) { items { __typename name } next }')
    assert page["resources"]["items"] == [{"__typename": "OtherResource", "name": "m0"}]
    page = read(tenant, 'resources(kind: "svc") { items { name } next }')["resources"]
    assert len(page["items"]) < len(names) and page["next"]
    assert [each["metadata"]["name"] for each in tenant.list("Service")] == names
    assert code_of(read, tenant, "workloads(first: 0) { next }") == "INVALID"


def test_a_subscriber_hears_of_its_own_project_until_it_loses_its_role(director, tenant):
    other, watcher = make_tenant(director, f"{tenant.name}-other"), member(tenant, "w", "viewer")
    mutate(tenant, 'createWorkload(name: "earlier", spec: {})')
    with Operations(watcher) as socket:
        id = socket.start(WATCH, id=tenant.project)
        socket.settle()

        def next_event(*unlike):
            """The controller's writes of a status are events too."""
            while True:
                event = socket.take(id)["payload"]["data"]["workloadChanged"]
                if event["name"] != "earlier" and event["workload"] not in unlike:
                    return event["type"], event["name"], event["workload"]

        mutate(other, 'createWorkload(name: "theirs", spec: {})')
        mutate(tenant, 'createWorkload(name: "w", spec: {})')
        assert next_event() == ("CREATED", "w", {"generation": 1})
        mutate(tenant, 'updateWorkload(name: "w", spec: {isolation: "dedicated"})')
        assert next_event({"generation": 1}) == ("UPDATED", "w", {"generation": 2})
        mutate(tenant, 'deleteWorkload(name: "w")')
        assert next_event({"generation": 2}) == ("DELETED", "w", None)

        mutate(tenant, f'deleteRoleBinding(namespace: "{tenant.project}", name: "w")')
        mutate(tenant, 'createWorkload(name: "later", spec: {})')
        assert socket.take(id)["payload"]["errors"][0]["extensions"]["code"] == "NOT_FOUND"
        assert socket.take(id) == {"type": "complete"}


def test_a_request_past_a_limit_is_refused_before_it_changes_anything(director, tenant):
    many = " ".join(f'w{n}: createWorkload(name: "w{n}", spec: {{}}) {{ id }}' for n in range(101))
    deep = "{ __schema { queryType { " + "ofType { " * 18 + "name" + " }" * 21
    for query, cause in ((f"mutation {{ {many} }}", "costs more"), (deep, "too deep")):
        status, reply = tenant.post(query)
        assert status == 400 and "data" not in reply and cause in reply["errors"][0]["message"]
    assert tenant.list("Workload") == []
    assert Client(director, None).post("{ __typename }")[0] == 401
    assert "WebSocket" in tenant.post(WATCH, id=tenant.project)[1]["errors"][0]["message"]
    with Operations(tenant) as socket:
        refusal = socket.first(WATCH + " " * 17000, id=tenant.project)
    assert refusal["type"] == "error" and "16 KiB" in refusal["payload"][0]["message"]
