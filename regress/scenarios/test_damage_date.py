"""The date jumps, either way, under a running node and its director."""

import contextlib
import datetime
import itertools
import re

import pytest

from conftest import POLICY
from harness import OUTSIDE, client_context, connect, load, wait_for
from harness.date import Date
from harness.fleet import Fleet
from harness.load import Load
from harness.pki import Identity
from harness.scripted_director import Script, ScriptedDirector
from test_director import works

HOUR, YEAR = 3600, 365 * 86400
ORDER = "http://service-a/v1/orders/1"
VISITOR = """
  - { id: visitor, from: { external_ca: node, cn: v }, to: { workload: service-a, port: https } }
"""


@pytest.fixture
def date(tmp_path):
    return Date(tmp_path)


def start(daemon, date):
    with date.applied(daemon.environment):
        daemon.start(wait=False)
    daemon.wait_ready()
    return daemon


def jump(node, date, shift):
    """Returns the direction and the seconds that the log gives."""
    def logged():
        return re.findall(r"the date jumped (\w+) by (\d+) s", node.log())
    count = len(logged())
    date.shift(shift)
    way, seconds = wait_for(lambda: logged()[count:], "the jump to be logged")[0]
    return way, int(seconds)


def test_calls_go_on_and_only_what_has_expired_is_refused(
        make_node, network, public_ca, date, tmp_path):
    node = start(make_node(**{**load.NODE, "policy": load.POLICY + VISITOR}, start=False), date)
    issued = tmp_path / "visitor.pem"
    issued.write_text(node.novactl("ca", "issue", "v", "--lifetime", "1h").stdout)
    context = client_context(node.trust_bundle(), Identity(issued), check_name=False)
    context.verify_flags |= 0x200000  # X509_V_FLAG_NO_CHECK_TIME: our own date has not moved

    def visit(path):
        with contextlib.suppress(OSError), connect(traffic.callee.pod.ip, 443) as wire:
            return wire.start_tls(context).ask("GET", path, "Host: service-a").status

    def call_from_new_pod(numbers=itertools.count()):
        """No connection is pooled for it, so it takes a handshake."""
        return node.curl("x", f"http://service-a/open/new/{next(numbers)}").status

    with Load(node, network, public_ca) as traffic:
        assert visit("/open/visitor/early") == 200
        gone = node.start_pod("y")
        gone.stop()

        # Every pod's certificate has expired at once, and so has the visitor's.
        assert jump(node, date, 2 * HOUR) == ("forward", 2 * HOUR)
        traffic.wait_served("workload", "outside", "tunnel", *load.FORBIDDEN.keys() - {"stranger"})
        assert call_from_new_pod() == 200 and visit("/open/visitor/late") is None
        assert node.start_pod("y").ip != gone.ip, "its cooldown must not have ended"
        logged = datetime.datetime.fromisoformat(node.wait_audit(path="", verdict="deny")["time"])
        assert logged > datetime.datetime.now(datetime.timezone.utc)

        # Now none is valid yet, and the node's CA was made in the future.
        assert jump(node, date, -5 * YEAR) == ("back", 5 * YEAR + 2 * HOUR)
        traffic.wait_served("workload", "tunnel", "path", "caller", "host", "port")
        assert call_from_new_pod() == 200
        traffic.wait_outcome("outside", 502)

        jump(node, date, 11 * YEAR)
        wait_for(lambda: "the node's CA is not valid at this date" in node.log(), "the cause")
        assert call_from_new_pod() == 502

        jump(node, date, 0)
        traffic.wait_served()
        assert call_from_new_pod() == visit("/open/visitor/again") == 200


def test_node_of_a_fleet_gets_new_certificates_once_its_date_is_right(network, tmp_path, date):
    script = Script(tmp_path)
    script.publish(POLICY)
    with ScriptedDirector(script) as director, Fleet(network) as fleet:
        node = start(fleet.add_node(director, "token-1", "node-1", start=False), date)
        node.serve("service-a")
        x = node.start_pod("x")
        jump(node, date, 2 * HOUR)
        wait_for(lambda: "its SVID has expired" in node.log(), "the certificates to be dropped")
        assert x.ask("GET", ORDER).status == 503
        jump(node, date, 0)
        wait_for(lambda: x.ask("GET", ORDER).status == 200, "the pod's call")
        node.wait_connected()


def test_fleet_whose_dates_jump_together_keeps_its_nodes(make_director, network, date):
    director = start(make_director(start=False, listen=f"{OUTSIDE}:7443"), date)
    token = director.operator.create_token("node:a")
    with Fleet(network) as fleet:
        node = start(fleet.add_node(director, token, "a", start=False), date)
        key = node.state_dir / "node.pem"
        for shift in -48 * HOUR, 0:
            before = key.read_bytes()
            jump(node, date, shift)
            wait_for(lambda: key.read_bytes() != before, "a certificate for the new date")
            sessions = node.metric("nova_director_sessions_total")
            node.kill_child(*node.children("liaison"))
            wait_for(lambda: node.metric("nova_director_sessions_total") > sessions, "a session")
        works(director.operator, "after")
        assert node.log().count("joined the fleet") == 1
