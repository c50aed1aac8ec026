"""Tenancy through the API: on SQLite with one director, and on PostgreSQL with two at once."""

import collections
import concurrent.futures
import itertools

import pytest

from harness.director import Client, Director, Refused
from harness.wait import wait_for

ACME = """\
apiVersion: example.com/v1
kind: Organization
metadata: { name: acme }
spec:
  displayName: ACME Ltd
  owner: user:owen
status: { phase: Active }
---
kind: Project
metadata: { name: prod, namespace: acme }
---
kind: Quota
metadata: { name: default, namespace: acme/prod }
spec:
  limits: { vcpu: 32, memoryMiB: 65536, diskGiB: 2000, vms: 20, vpcs: 3, floatingIps: 5,
            snapshots: 50 }
status:
  used: { vcpu: 12, memoryMiB: 24576, vms: 6 }
"""


@pytest.fixture(scope="module")
def directors(module_director):
    """Two, which on SQLite are the same one."""
    if not module_director.config["database"]:
        yield [module_director] * 2
        return
    with module_director.inside():
        second = Director(database=module_director.config["database"])
    with second:
        yield [module_director, second.start()]


def found(directors, name):
    """Makes an organisation with the project "p", and gives its owner's client on each director."""
    directors[0].operator.apply(f"""
        - {{ kind: Organization, metadata: {{ name: {name} }}, spec: {{ owner: {name} }} }}
        - {{ kind: Project, metadata: {{ name: p, namespace: {name} }} }}""")
    token = directors[0].operator.create_token(name)
    return [Client(director, token) for director in directors]


def workload(name, **spec):
    return {"kind": "Workload", "metadata": {"name": name}, "spec": {"image": "app", **spec}}


def race(clients, count, call):
    """Makes the calls at once, and counts their results or the codes of their refusals."""
    def attempt(number, client):
        try:
            return call(client, number)
        except Refused as refusal:
            return refusal.code
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        return collections.Counter(pool.map(attempt, range(count), itertools.cycle(clients)))


def outcome(task):
    return task["results"][0]["outcome"]


def test_concurrent_creates_cannot_exceed_a_quota(directors):
    clients = found(directors, "racers")
    directors[0].operator.apply(
        "{ kind: Quota, metadata: { name: q, namespace: racers }, spec: { limits: { vms: 7 } } }")
    assert race(clients, 24, lambda client, n: outcome(client.apply(workload(f"w{n}", replicas=2)))
                ) == {"CREATED": 3, "QUOTA_EXCEEDED": 21}
    names = [each["metadata"]["name"] for each in clients[1].list("Workload")]
    assert len(names) == 3
    assert clients[1].get("Quota", "q")["status"]["used"]["vms"] == 6
    clients[0].delete("Workload", names[0])
    assert outcome(clients[1].apply(workload("last", replicas=3))) == "CREATED"


def test_one_of_many_writers_of_a_generation_wins(directors):
    clients = found(directors, "writers")
    clients[0].apply(workload("w"))
    assert race(clients, 8, lambda client, n: outcome(
        client.apply(workload("w", replicas=n + 2), ifMatchGeneration=1))
    ) == {"UPDATED": 1, "CONFLICT": 7}


def test_a_retry_runs_once_on_any_director(directors):
    clients = found(directors, "retriers")
    tasks = race(clients, 8, lambda client, n: client.apply(
        workload("w"), ifMatchGeneration=0, clientToken="apply")["id"])
    assert list(tasks) == [task["metadata"]["name"] for task in clients[0].list("Task")]
    secret, = race(clients, 4, lambda client, n: client.graphql(
        'mutation { createToken(subject: "retriers", clientToken: "token") { secret } }'
    )["createToken"]["secret"])
    assert Client(directors[1], secret).get("Workload", "w")["metadata"]["generation"] == 1
    assert not any(secret in director.log() for director in directors)


def test_a_revocation_holds_on_every_director_at_once(directors):
    owner = found(directors, "revokers")[0]
    owner.apply(
        "{ kind: RoleBinding, metadata: { name: b }, spec: { subject: rae, role: viewer } }")
    member = Client(directors[1], directors[0].operator.create_token("rae"))
    assert len(member.list("Project")) == 1
    owner.delete("RoleBinding", "b")
    assert member.list("Project") == []
    token, = member.graphql("{ tokens { id } }")["tokens"]
    directors[0].operator.novactl("token", "revoke", token["id"])
    assert member.post("{ viewer { subject } }")[0] == 401


def test_a_tenant_cannot_hold_the_writers_for_many_projects_at_once(make_director):
    director = make_director(timeouts={"query": "1ms"})
    owner, _ = found([director] * 2, "wide")
    projects = [{"kind": "Project", "metadata": {"name": name, "namespace": "wide"}}
                for name in "qr"]
    with pytest.raises(Refused, match="change fewer at a time"):
        owner.apply(projects)
    owner.apply(projects[0])
    director.operator.apply(projects)


def test_an_organisation_from_its_first_file_to_its_deletion(directors):
    operator = directors[0].operator
    assert operator.novactl("apply", "-f", "-", input=ACME).stdout.splitlines() == [
        "Organization acme created", "Project acme/prod created", "Quota acme/prod/default created"]
    owner = Client(directors[1], operator.create_token("user:owen"))
    assert owner.get("Quota", "default")["status"]["used"]["vms"] == 0
    printed = operator.novactl("get", "org", "acme", "-o", "yaml").stdout
    assert "unchanged" in operator.novactl("apply", "-f", "-", input=printed).stdout

    operator.novactl("org", "suspend", "acme")
    with pytest.raises(Refused, match='"acme" is suspended'):
        owner.apply(workload("w"))
    operator.novactl("org", "resume", "acme")
    owner.apply(workload("w"))
    assert "still has workloads" in operator.novactl(
        "org", "delete", "acme", "--force", check=False).stderr
    owner.wait_task(owner.delete("Workload", "w"))
    assert [(record["spec"]["subject"], record["spec"]["action"], record["spec"]["kind"])
            for record in owner.list("Record", "acme/prod")] == [
        ("user:operator", "create", "Quota"), ("user:owen", "create", "Workload"),
        ("user:owen", "delete", "Workload")]
    operator.novactl("org", "delete", "acme", "--force")
    assert owner.list("Organization") == []


def test_old_tasks_replays_and_records_are_pruned(directors):
    owner = found(directors, "pruned")[0]
    owner.wait_task(owner.apply("{ kind: Project, metadata: { name: q } }", clientToken="c"))
    for director in set(directors):
        assert director.reload(keep={"tasks": "10ms", "records": "10ms"})
    try:
        wait_for(lambda: owner.list("Task") == owner.list("Record") == [])
        assert directors[0].sql("SELECT COUNT(*) FROM replays") == [["0"]]
    finally:
        for director in set(directors):
            director.reload(keep=None)
