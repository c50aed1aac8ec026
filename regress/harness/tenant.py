"""An organisation with one project, as the tests of placement see it."""

import itertools

from .wait import wait_for

_numbers = itertools.count()


def workload(name, **spec):
    """By default, an idle one on the host's folders."""
    usual = {} if "image" in spec else {"image": "host", "command": ["sleep", "infinity"]}
    return {"kind": "Workload", "metadata": {"name": name}, "spec": {**usual, **spec}}


class Tenant:
    """`spec` is the Organization's. `client` is its owner's."""

    def __init__(self, director, **spec):
        self.director, self.operator = director, director.operator
        self.name = f"org{next(_numbers)}"
        self.namespace = f"{self.name}/prod"
        self._organization = {"kind": "Organization", "metadata": {"name": self.name},
                              "spec": {"owner": f"user:{self.name}", **spec}}
        self.project = {"kind": "Project", "metadata": {"name": "prod", "namespace": self.name}}
        self.operator.apply([self._organization, self.project])
        self.client = director.client(self.name)

    def apply(self, *documents):
        """Returns the Task."""
        return self.client.apply(list(documents), self.namespace)

    def run(self, *documents):
        """Applies them, has the operator approve what is held, and waits for the Task."""
        task = self.apply(*documents)
        if task["change"]:
            self.client.wait_task(task, "WAITING")
            self.operator.graphql("mutation($id: ID!) { approve(id: $id) { id } }",
                                  id=task["change"]["id"])
        return self.client.wait_task(task)

    def delete(self, kind, name):
        return self.client.wait_task(self.client.delete(kind, name, self.namespace))

    def set_phase(self, phase):
        self.operator.wait_task(
            self.operator.apply({**self._organization, "status": {"phase": phase}}))

    def pods(self, name=None):
        """Each is its name, spec and status in one dictionary."""
        return [{"name": pod["metadata"]["name"], **pod["spec"], **pod["status"]}
                for pod in self.client.list("Pod", self.namespace)
                if name in (None, pod["spec"]["workload"])]

    def nodes(self, name):
        """Where a workload's pods are."""
        return sorted(pod["node"] for pod in self.pods(name))

    def status(self, name):
        return self.client.get("Workload", name, self.namespace)["status"]

    def wait_status(self, name, **wanted):
        def reached():
            status = self.status(name)
            return status if wanted.items() <= status.items() else None
        try:
            return wait_for(reached)
        except TimeoutError:
            raise TimeoutError(f"{name} has {self.status(name)}, and not {wanted}") from None
