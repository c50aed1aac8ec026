"""One round: a counted batch of requests to nginx, while the policy is reloaded and pods change.

The harness's Load runs beside it, for credentials, tunnels, outside callers and forbidden calls.
"""

import contextlib
import os
import re
import subprocess
import time

from harness import PATIENCE, load, wait_for

from . import usage

CONNECTIONS = 10
STEP = 100 * CONNECTIONS  # a batch is a multiple of this, so that every share comes out even
QUIET_SECONDS = 0.6
TIMEOUTS = {"ip_cooldown": "1s"}
POLICY = load.POLICY + """---
workloads:
  - { name: lone, tenant: t, isolation: dedicated }
  - { name: web, tenant: t, ports: [{ name: https, port: 443, target_port: 8080 }] }
rules:
  - id: x-to-web
    from: { workload: x }
    to: { workload: web, port: https }
    http: { paths: ["/bulk/open/**"] }
  - { id: lone-to-web, from: { workload: lone }, to: { workload: web, port: https } }
"""
EXTRA_RULE = "  - {{ id: {0}, from: {{ workload: y }}, to: {{ external: {0}.test, port: 1 }} }}\n"
NODE = {**load.NODE, "policy": POLICY, "workers": 2, "timeouts": TIMEOUTS}
NGINX = """
daemon off; master_process off; pid /tmp/pid; events {}
http {
    access_log off; client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp;
    uwsgi_temp_path /tmp; scgi_temp_path /tmp;
    server { listen 127.0.0.1:8080; return 200 "ok"; }
}
"""
HEY = ("hey", "-c", CONNECTIONS, "-t", int(PATIENCE), "-x", "http://127.0.0.1:3128")
H2LOAD = ("h2load", "-c", CONNECTIONS, "-m", 4, "-H", ":authority: web")
# Each kind of request: its share in a hundred, its status, and the client that makes it.
KINDS = {
    "HTTP/1.1": (44, 200, (*HEY, "http://web/bulk/open/one")),
    "HTTP/2": (44, 200, (*H2LOAD, "http://127.0.0.1:3128/bulk/open/two")),
    "denied": (8, 403, (*HEY, "http://web/bulk/shut")),
    "a connection each": (4, 200, (*HEY, "-disable-keepalive", "http://web/bulk/open/new")),
}
BULK_LINE = re.compile(rb'"direction":"egress".*"path":"/bulk/.*\d\}$|"path":"/bulk/shut"', re.M)


def answered(output, status):
    """How many requests hey, or else h2load, says got that status."""
    found = re.search(rf"\[{status}\]\s+(\d+) responses|(\d+) {status // 100}xx", output)
    return int(found[1] or found[2]) if found else 0


class Soak:
    """The node runs with NODE. Any request that ends other than it should raises AssertionError."""

    def __init__(self, node, network, public_ca):
        self.node = node
        self.requests = self.reloads = self.pods = 0
        self.mixed = load.Load(node, network, public_ca, pause=0.05)
        self._lasting = {**self.mixed.pods, "service-a": self.mixed.callee.pod,
                         "web": self._start_web()}
        self._passing = self._start_web()

    def _start_web(self):
        return self.node.start_pod("web", "sh", "-c", 'echo "$0" >/tmp/conf && '
                                   "exec /usr/sbin/nginx -e stderr -c /tmp/conf", NGINX)

    def _disturb(self):
        self.reloads += 1
        self.node.reload(POLICY + EXTRA_RULE.format(f"n{self.reloads}"))
        old, self._passing = self._passing, self._start_web()
        old.stop()
        assert self.node.curl("lone", "http://web/").status == 200
        self.pods += 2

    def _check_audit(self, requests):
        """Then empties the log, which would come to a gigabyte."""
        wait_for(lambda: len(BULK_LINE.findall(self.node.audit_log.read_bytes())) == requests,
                 f"{requests} audit lines")
        os.truncate(self.node.audit_log, 0)

    def round(self, requests):
        with self.mixed, contextlib.ExitStack() as stack:
            clients = {}
            with self._lasting["x"].inside():
                for kind, (share, _, (program, *rest)) in KINDS.items():
                    clients[kind] = stack.enter_context(subprocess.Popen(
                        [program, "-n", str(requests * share // 100), *map(str, rest)], text=True,
                        stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
                    stack.callback(clients[kind].kill)
            self._disturb()
            for kind, (share, status, _) in KINDS.items():
                output = clients[kind].communicate(timeout=PATIENCE + requests / 100)[0]
                assert answered(output, status) == requests * share // 100, f"{kind}: {output}"
        self._check_audit(requests)
        self.requests += requests

    def measure(self):
        return usage.measure(self.node, self._lasting)

    def rest(self):
        """What each process holds, once the pools have emptied and no more descriptors close."""
        self.node.reload(timeouts={**TIMEOUTS, "keepalive": "100ms"})
        last, since = None, 0

        def settled():
            nonlocal last, since
            now = self.measure()
            counts = {pid: each.descriptors for pid, each in now.items()}
            if counts != last:
                last, since = counts, time.monotonic()
            return time.monotonic() > since + QUIET_SECONDS and now
        held = wait_for(settled, "the node to come to rest")
        self.node.reload(timeouts=TIMEOUTS)
        return held
