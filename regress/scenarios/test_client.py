"""novactl's commands for a director."""

import json
import subprocess

import pytest
import yaml

from harness import BUILD, PATIENCE
from harness.director import Client

WORKLOAD = """kind: Workload
metadata: { name: %s, annotations: { note: "yes", odd: "a\\e[2Jb\\nc", port: "8080" } }
"""


@pytest.fixture
def operator(make_director):
    return make_director().operator


def refusal(client, *arguments, status=1, **options):
    result = client.novactl(*arguments, check=False, **options)
    assert result.returncode == status, result
    return result.stderr


def listed(client, *arguments):
    return json.loads(client.novactl(*arguments, "--json").stdout)


def test_an_organisations_life(operator):
    operator.novactl("org", "create", "acme", "--description", "ACME \x1b[2J", "--owner-user",
                     "ann", "--quota-cpu", 4)
    assert refusal(operator, "org", "create", "acme").startswith(
        'novactl: Organization "acme": it already exists')
    assert "--owner-user" in refusal(operator, "org", "update", "acme", "--remove-member", "ann")
    assert "renamed" in refusal(operator, "org", "update", "acme", "--rename", "other")
    operator.novactl("org", "update", "acme", "--quota-ram", 512)
    assert operator.get("Quota", "default", "acme")["spec"]["limits"] == {
        "vcpu": 4, "memoryMiB": 512}

    def person(name):
        secret = operator.novactl("token", "create", name, "--lifetime", "1h").stdout
        return Client(operator.director, secret.strip())
    ann, ben = person("user:ann"), person("ben")
    assert "not found" in refusal(ben, "org", "get", "acme")
    ann.novactl("org", "update", "acme", "--add-member", "ben")
    shown = ben.novactl("org", "get", "acme").stdout
    assert "vcpu=4" in shown and "user:ben" in shown and "\x1b" not in shown
    assert [each["metadata"]["name"] for each in listed(ben, "org", "list")] == ["acme"]

    operator.novactl("org", "suspend", "acme")
    assert "suspended" in refusal(ben, "apply", "-f", "-", input=WORKLOAD % "a")
    operator.novactl("org", "resume", "acme")
    ann.novactl("org", "update", "acme", "--remove-member", "ben")
    assert listed(ben, "org", "list") == []
    assert "has no role" in refusal(ann, "org", "update", "acme", "--remove-member", "ben")

    token, = listed(operator, "token", "list", "user:ann")
    operator.novactl("token", "revoke", token["id"])
    assert "token" in refusal(ann, "org", "list")
    assert "force" in refusal(operator, "org", "delete", "acme")
    refusal(operator, "delete", "--force", "org", "default/acme")
    refusal(operator, "delete", "--force", "project", "acme/other/default")
    operator.novactl("org", "delete", "--force", "acme")
    assert operator.get("Organization", "acme") is None


def test_what_get_prints_can_be_applied_and_deleted(operator, tmp_path):
    for name in "a", "b":
        (tmp_path / f"{name}.yaml").write_text(WORKLOAD % name)
    (tmp_path / "notes.txt").write_text("not: [yaml")
    operator.novactl("apply", "--dry-run", "-f", tmp_path)
    assert listed(operator, "get", "workloads") == []
    assert operator.novactl("apply", "-f", tmp_path).stdout == (
        "Workload default/default/a created\nWorkload default/default/b created\n")

    text = operator.novactl("get", "workloads", "-o", "yaml").stdout
    assert "\x1b" not in text
    assert list(yaml.safe_load_all(text)) == listed(operator, "get", "Workload")
    assert operator.novactl("apply", "-f", "-", input=text).stdout.count(" unchanged\n") == 2
    table = operator.novactl("get", "workload", "b", "-n", "default/default").stdout
    assert [line.split()[:2] for line in table.splitlines()] == [
        ["NAMESPACE", "NAME"], ["default/default", "b"]]

    operator.novactl("delete", "-f", tmp_path / "a.yaml")
    assert operator.novactl("get", "workload", "default/default/b").stdout == table
    operator.novactl("delete", "workload", "default/default/b")
    assert "not found" in refusal(operator, "get", "workload", "b")
    assert 'did you mean "workloads"' in refusal(operator, "get", "wrkloads")
    assert "stdin:2:" in refusal(operator, "apply", "-f", "-", input=WORKLOAD % "Not_A_Label")
    (tmp_path / "a.yaml").write_bytes(b"\n# caf\xe9\n")
    assert "a.yaml:2: this is not UTF-8" in refusal(operator, "apply", "-f", tmp_path)
    assert "stdin:2: this is not UTF-8" in refusal(operator, "apply", "-f", "-", input="\n#\0")
    for arguments in ["apply"], ["get"], ["delete", "workload"], ["org", "update", "x"], ["token"]:
        assert "usage: novactl " in refusal(operator, *arguments, status=2)


def test_a_task_that_cannot_end_says_why_and_a_held_one_can_be_rejected(operator):
    waiting = "workloads: [{ name: w, image: host, command: [sleep, '9'] }]"
    shown = refusal(operator, "apply", "--timeout", "2s", "-f", "-", input=waiting)
    assert "0% " in shown and "node" in shown and "novactl task " in shown
    operator.novactl("task", "--no-wait", shown.split()[-1])

    wide = "- { id: wide, from: { workload: w }, to: { external: '*.example.com', port: 443 } }"
    assert "be held" in refusal(operator, "apply", "--dry-run", "-f", "-", input=wide, status=3)
    change = refusal(operator, "apply", "-f", "-", input=wide, status=3).split()[-1]
    assert [each["metadata"]["name"] for each in listed(operator, "approve")] == [change]
    refusal(operator, "approve", change)
    operator.novactl("reject", change)
    assert listed(operator, "approve") == [] and operator.list("Rule") == []


def test_each_mistake_in_the_environment_is_named(operator, public_ca, tmp_path):
    def ask(**changes):
        result = subprocess.run([BUILD / "sbin/novactl", "get", "kinds"], capture_output=True,
                                env={**operator.environment(), **changes}, text=True,
                                timeout=PATIENCE)
        assert operator.token not in operator.director.judge(result, False).stderr
        return result.stderr
    url, token = operator.director.url, tmp_path / "token"
    assert "set NOVA_DIRECTOR" in ask(NOVA_DIRECTOR="")
    assert "must be https://" in ask(NOVA_DIRECTOR=url.replace("https", "http"))
    assert "no answer from" in ask(NOVA_DIRECTOR="https://127.0.0.1:1")
    assert "NOVA_CA_FILE" in ask(NOVA_CA_FILE=str(public_ca.file))
    token.write_text(f"{operator.token}\nHost: other\n")
    assert "nothing else" in ask(NOVA_TOKEN_FILE=str(token))
    token.write_text(f"\ufeff{operator.token} \r\n")
    assert not ask(NOVA_TOKEN_FILE=str(token), NOVA_DIRECTOR=f"https://127.0.0.1:1, {url}/graphql")
