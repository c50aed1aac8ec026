"""A project with two administrators and simulated nodes, and what those nodes' bundles say."""

import itertools
import json
import subprocess

import pytest

from harness.bundles import unpack
from harness.director import TASK, Refused
from harness.node import BUILD

HTTPS = [{"name": "https", "port": 443, "target_port": 8080}]
GET_A = {"methods": ["GET"], "paths": ["/a"]}

_numbers = itertools.count()


def document(kind, name, labels=None, **spec):
    return {"kind": kind, "metadata": {"name": name, "labels": labels or {}}, "spec": spec}


def workload(name, *nodes, **spec):
    """With one replica for each of these nodes; with none, it is policy alone."""
    if nodes:
        spec = {"image": "host", "command": ["true"], "replicas": len(nodes),
                "nodes": [node.name for node in nodes], **spec}
    return document("Workload", name, **spec)


def rule(name, caller="x", callee="s", **spec):
    return document("Rule", name, **{
        "from": {"workload": caller}, "to": {"workload": callee, "port": "https"}, **spec})


def decide(client, task, verb="approve"):
    return client.graphql(f"mutation($id: ID!) {{ {verb}(id: $id) {{ {TASK} }} }}",
                          id=task["change"]["id"])[verb]


def refusal(function, *arguments, **options):
    with pytest.raises(Refused) as caught:
        function(*arguments, **options)
    return caught.value


def data_of(node):
    return json.loads(unpack(node.bundle.body)["data.json"])["nova"]["policy"]


class Project:
    def __init__(self, director, simulation):
        self.director, self.simulation = director, simulation
        self.organization = f"org{next(_numbers)}"
        self.namespace, self.tenant = f"{self.organization}/p", f"p.{self.organization}"
        director.operator.apply([
            document("Organization", self.organization),
            {"kind": "Project", "metadata": {"name": "p", "namespace": self.organization}}])
        self.author, self.approver = self.member("admin"), self.member("admin")

    def member(self, role):
        name = f"{role}{next(_numbers)}"
        self.director.operator.apply(
            document("RoleBinding", name, subject=f"user:{name}", role=role,
                     scope=self.organization))
        return self.director.client(f"user:{name}")

    def node(self, **description):
        token = self.director.operator.create_token(f"node:node{next(_numbers)}")
        return self.simulation.join(self.director, token, **description)

    def propose(self, *documents, **options):
        """Returns the Task, without waiting."""
        text = documents[0] if isinstance(documents[0], str) else list(documents)
        return self.author.apply(text, self.namespace, **options)

    def apply(self, *documents):
        return self.author.wait_task(self.propose(*documents))

    def hold(self, *documents):
        return self.author.wait_task(self.propose(*documents), "WAITING")

    def delete(self, kind, name):
        return self.author.wait_task(self.author.delete(kind, name, self.namespace))

    def get(self, kind, name):
        return self.author.get(kind, name, self.namespace)

    def allows(self, node, caller="x", host="s", method="GET", path="/a"):
        """Does the bundle that this node has now let the call out?"""
        bundle = self.director.folder / "bundle.tar.gz"
        bundle.write_bytes(node.bundle.body)
        question = {"direction": "egress", "source": f"{caller}.{self.tenant}.nova",
                    "dest_host": host, "dest_port": 443, "method": method, "path": path}
        answer = subprocess.run([BUILD / "sbin/novactl", "policy", "explain", "-p", bundle],
                                input=json.dumps(question), capture_output=True, text=True)
        return json.loads(answer.stdout)["verdict"] == "allow"
