"""How long a revoked rule takes to be enforced on three real nodes, under two directors.

The directors share a PostgreSQL that syncs its commits, and take the revocations in turn. Each node
has a caller, which asks again and again until it is refused. The task ends when every node,
the callee's too, has confirmed its bundle.
"""

import io
import secrets
import statistics
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from harness import OUTSIDE, Network, wait_for
from harness.director import Client, Director
from harness.fleet import Fleet
from harness.postgres import Postgres

NODES = 3
REVOCATIONS = 4  # in a round
TARGET_MS = 2000
PATIENCE = 60
URL = "http://orders/hosts"

WORKLOADS = f"""
kind: Workload
metadata: {{ name: web }}
spec: {{ image: host, command: [sleep, infinity], replicas: {NODES} }}
---
kind: Workload
metadata: {{ name: orders }}
spec:
  image: host
  command: [python3, -m, http.server, "8080", --directory, /etc]
  ports: [{{ name: https, port: 443, target_port: 8080 }}]
"""
RULE = """
kind: Rule
metadata: { name: web-reads }
spec:
  from: { workload: web }
  to: { workload: orders, port: https }
  http: { methods: [GET], paths: [/hosts] }
"""


@contextmanager
def two_directors() -> Iterator[list[Director]]:
    with ExitStack() as stack:
        database = stack.enter_context(Postgres(on_disk=True, fsync="on")).database()
        seal = stack.enter_context(tempfile.NamedTemporaryFile("w"))
        print(secrets.token_hex(32), file=seal, flush=True)
        yield [stack.enter_context(
            Director(listen=f"{OUTSIDE}:{port}", database=database, seal=seal.name)).start()
            for port in (8443, 8444)]


def revoke(client: Client, callers: list[Any]) -> tuple[float, float]:
    """Milliseconds until the last caller is refused, and until the task says that all are."""
    client.wait_task(client.apply(RULE))
    wait_for(lambda: all(pod.ask("GET", URL).status == 200 for pod in callers), "the rule")
    start = time.monotonic()
    task = client.delete("Rule", "web-reads")
    while callers := [pod for pod in callers if pod.ask("GET", URL).status != 403]:
        if time.monotonic() - start > PATIENCE:
            raise RuntimeError(f"{callers[0].name} is not refused after {PATIENCE} s")
    refused = time.monotonic()
    client.wait_task(task)
    return (refused - start) * 1000, (time.monotonic() - start) * 1000


def measure(options: Namespace) -> None:
    # A fleet prints its nodes' logs as it ends.
    with redirect_stdout(io.StringIO()), Network() as network, two_directors() as directors, \
            Fleet(network) as fleet:
        operator = directors[0].operator
        nodes = [fleet.add_node(directors[::-1] if i % 2 else directors,
                                operator.create_token(f"node:n{i}"), f"n{i}") for i in range(NODES)]
        for node in nodes:
            node.wait_connected()
        operator.wait_task(operator.apply(WORKLOADS))
        callers = [node.placed_pod("web") for node in nodes]
        times = [revoke(Client(directors[i % 2], operator.token), callers)
                 for i in range(options.rounds * REVOCATIONS)]
    print(f"\n{f'{len(times)} revocations, {NODES} real nodes, ms':42}    median     worst target")
    for title, figures in zip(("Request to the last caller's refusal",
                               "Request to every node's confirmation"), zip(*times)):
        print(f"{title:42}{statistics.median(figures):10,.0f}{max(figures):10,.0f} "
              f"<{TARGET_MS:,} {'met' if max(figures) < TARGET_MS else 'missed'}", flush=True)
