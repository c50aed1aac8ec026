"""A director's time to compile and deliver policy, for simulated nodes that verify nothing.

All are in one project, which is the costly case. Each node runs one workload, and each workload has
rules for its next few neighbours.
"""

import re
import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench import fleet_revocation
from bench.growth_table import Row, print_rows
from bench.usage import pss_kib
from harness import Network, wait_for
from harness.director import Director
from harness.simulated import SimulatedNode, Simulation

NEIGHBOURS = 3
PATIENCE = 600
COMPILED = re.compile(r"compiled (\d+) nodes and signed (\d+) bundles in (\d+) us")

Document = dict[str, Any]


@dataclass(frozen=True)
class Cost:
    compiled: int  # nodes
    received: int  # bundles
    compile_ms: float
    delivery_ms: float  # from before the request until the last node has its bundle


def workload(number: int) -> Document:
    return {"kind": "Workload", "metadata": {"name": f"w{number}"},
            "spec": {"image": "host", "command": ["true"], "nodes": [f"n{number}"],
                     "ports": [{"name": "https", "port": 443}]}}


def rule(name: str, caller: Document, callee: Document, **rest: Any) -> Document:
    return {"kind": "Rule", "metadata": {"name": name},
            "spec": {"from": caller, "to": callee,
                     "http": {"methods": ["GET"], "paths": [f"/{name}"]}, **rest}}


def policy(size: int) -> list[Document]:
    return [*map(workload, range(size)),
            *(rule(f"r{i}-{step}", {"workload": f"w{i}"},
                   {"workload": f"w{(i + step) % size}", "port": "https"})
              for i in range(size) for step in range(1, NEIGHBOURS + 1))]


def finish(director: Director, task: Document) -> None:
    def ended() -> bool:
        task.update(director.operator.task(task))
        return task["state"] not in ("PENDING", "RUNNING")
    wait_for(ended, "the task", PATIENCE)
    if task["state"] != "SUCCEEDED":
        raise RuntimeError(f"the task is {task['state']}: {task['message']}")


def cost_of(director: Director, nodes: list[SimulatedNode], change: Callable[[], Document]) -> Cost:
    logged, start = len(director.log()), time.monotonic()
    finish(director, change())
    turns = COMPILED.findall(director.log()[logged:])
    arrivals = [node.bundle.arrived for node in nodes if node.bundle.arrived > start]
    return Cost(sum(int(turn[0]) for turn in turns), len(arrivals),
                sum(int(turn[2]) for turn in turns) / 1000, (max(arrivals) - start) * 1000)


def run(size: int, rounds: int) -> tuple[list[Cost], list[Cost], float]:
    with Director() as director, Simulation() as simulation:
        operator = director.start("-v").operator
        nodes = [simulation.join(director, operator.create_token(f"node:n{i}"))
                 for i in range(size)]
        finish(director, operator.apply(policy(size)))
        everyone = rule("all", {"labels": {}}, {"external": "example.com"}, deny=True)
        one = [cost_of(director, nodes, lambda: operator.delete("Rule", f"r{i}-1"))
               for i in range(rounds)]
        every = [cost_of(director, nodes, lambda: operator.apply(
            {**everyone, "metadata": {"name": f"all{i}"}})) for i in range(rounds)]
        return one, every, pss_kib(director.children("controller")) / 1024


def rows(what: str, costs: list[list[Cost]], under: float | None) -> list[Row]:
    def medians(field: str) -> list[float]:
        return [statistics.median(getattr(cost, field) for cost in each) for each in costs]

    return [Row(f"{what}: nodes compiled", medians("compiled")),
            Row(f"{what}: bundles sent", medians("received")),
            Row(f"{what}: compile and sign, ms", medians("compile_ms"), 1),
            Row(f"{what}: request to last node, ms", medians("delivery_ms"), under=under)]


def delivery(options: Namespace) -> None:
    if options.nodes < 10 * max(options.rounds, NEIGHBOURS + 1):
        raise RuntimeError(f"--nodes must be at least {10 * max(options.rounds, NEIGHBOURS + 1)}")
    sizes = (options.nodes // 10, options.nodes)
    with Network():
        one, every, memory = zip(*(run(size, options.rounds) for size in sizes))
    print_rows("a director's nodes", sizes, [
        *rows("One pair", list(one), fleet_revocation.TARGET_MS),
        *rows("Every node", list(every), None),
        Row("The controller's memory, MiB", list(memory))])


MEASURES = {"fleet": delivery, "revocation": fleet_revocation.measure}


def measure(chosen: list[str], options: Namespace) -> None:
    for key in chosen:
        MEASURES[key](options)
