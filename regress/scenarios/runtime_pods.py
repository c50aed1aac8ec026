"""Runtime policies for the pods of "novactl run". They select x, and not y."""

import yaml

WORKLOADS = {"workloads": [{"name": "x", "tenant": "t", "labels": {"app": "x"}},
                           {"name": "y", "tenant": "t"}]}


def policy(name, mode, **denied):
    return {"apiVersion": "runtime.nirmata.io/v1alpha1", "kind": "RuntimePolicy",
            "metadata": {"name": name},
            "spec": {"mode": mode, "podSelector": {"matchLabels": {"app": "x"}},
                     "behaviors": [{behavior: {"deny": {"values": values}}}
                                   for behavior, values in denied.items()]}}


def policies(*documents):
    return yaml.safe_dump_all([WORKLOADS, *documents])
