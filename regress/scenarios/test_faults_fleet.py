"""Faults in a director and in a node's liaison, under changes and under the node's traffic."""

import concurrent.futures
import contextlib
import itertools
import signal
import socket
import threading

import pytest

from harness import OUTSIDE, PATIENCE, process, wait_for
from harness.director import Refused
from harness.fleet import Fleet
from harness.tenant import Tenant, workload
from test_director import ROLES, UNREACHABLE, stored, works, write

RULE = {"kind": "Rule", "metadata": {"name": "x-to-api"}, "spec": {
    "from": {"workload": "x"}, "to": {"external": "api.test", "port": 80},
    "http": {"paths": ["/open"]}}}


class Callers(concurrent.futures.ThreadPoolExecutor):
    """The operator writes, a user with no role tries to, and a placed pod calls out."""

    def __init__(self, director, pod):
        super().__init__()
        self.operator, self.intruder, self.pod = director.operator, director.client("eve"), pod
        self.acknowledged = set()
        self.rounds = {self.change: 0, self.intrude: 0, self.call: 0}
        self._stopping = threading.Event()
        self._callers = [self.submit(self._repeat, step) for step in self.rounds]

    def change(self, number):
        with contextlib.suppress(*UNREACHABLE):
            write(self.operator, f"n{number}")
            self.acknowledged.add(f"n{number}")
            return True

    def intrude(self, number):
        with pytest.raises(UNREACHABLE) as caught:
            write(self.intruder, "forbidden")
        return caught.type is Refused and caught.value.code != "UNAVAILABLE"

    def call(self, number):
        assert self.pod.ask("GET", "http://api.test/open").status == 200
        assert self.pod.ask("GET", "http://api.test/shut").status == 403
        return True

    def _repeat(self, step):
        for number in itertools.count():
            if self._stopping.wait(0.03):
                return
            self.rounds[step] += bool(step(number))

    def wait_served(self):
        before = self.rounds.copy()

        def served():
            for thread in self._callers:
                if thread.done():
                    thread.result()
            return all(self.rounds[step] > before[step] + 1 for step in before)
        wait_for(served, "every caller to be served")

    def __exit__(self, *exception):
        self._stopping.set()
        for thread in self._callers:
            thread.result()
        return super().__exit__(*exception)


def test_each_process_is_killed_and_then_hangs(make_director, network):
    director = make_director(start=False, listen=f"{OUTSIDE}:8443", timeouts={"database": "1s"})
    director.environment["WATCHDOG_USEC"] = "400000"
    tenant, api = Tenant(director.start()), network.http_server()
    with Fleet(network) as fleet:
        node = fleet.add_node(director, director.operator.create_token("node:one"), "one",
                              dns={"hosts": {"api.test": OUTSIDE}})
        tenant.run(workload("x"), RULE)
        pod = node.placed_pod("x")
        with Callers(director, pod) as callers:
            callers.wait_served()
            for role in ROLES:
                works(director.operator, f"before-{role}")
                wait_for(lambda: len(director.children(role)) == 1)
                director.restart_child(role)
                assert f"the {role} was killed by signal 9" in director.log()
                callers.wait_served()
            director.stop(signal.SIGKILL)
            director.start()
            node.wait_connected()
            node.kill_child(*node.children("liaison"))
            callers.wait_served()

            # The signer last, since the others would wait for it outside their loops.
            hung = [pid for role in reversed(ROLES) for pid in director.children(role)]
            director.expected_deaths += len(hung)
            for pid in hung:
                process.hang(pid)
            for role in ROLES:
                director.wait_log(f"{role}: warning: stuck for")
            callers.wait_served()

        names = stored(director.operator)
        assert names >= callers.acknowledged and "forbidden" not in names
        assert {request.target for request in api.requests} == {"/open"}
        assert [each["name"] for each in tenant.pods()] == [pod.name]
        tenant.delete("Rule", "x-to-api")
        wait_for(lambda: pod.ask("GET", "http://api.test/open").status == 403, "the revocation")


def test_a_service_manager_hears_that_the_director_is_alive(make_director):
    director = make_director(start=False)
    director.environment.update(NOTIFY_SOCKET="@notify", WATCHDOG_USEC="100000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0notify")
        manager.settimeout(PATIENCE)
        director.start(wait=False)
        wait_for(lambda: manager.recv(100) == b"READY=1")
        assert [manager.recv(100) for _ in range(2)] == [b"WATCHDOG=1"] * 2
