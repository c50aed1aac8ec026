"""Fixtures for every scenario. The harness package says what a Node, a Pod and a mock can do.

    NOVA_BUILD=build /usr/bin/python3 -m pytest -n 3 regress/scenarios

The `node` fixture is a running node. Its arguments are, from weakest to strongest: POLICY below,
a dictionary named NODE in the test's module, and the test's own @pytest.mark.node(...).

`director` is one running director for a whole module, with the keys of the module's dictionary
DIRECTOR; each test that uses it runs on both databases. `make_director` makes a test's own.
"""

import contextlib
import os

import pytest

from harness import Authority, Network, Node, kernel
from harness.director import Director
from harness.postgres import Postgres
from harness.simulated import Simulation
from projects import Project
from routes import KINDS, HttpRoute, StreamRoute
from routes_http2 import Http2Route

POLICY = """
workloads:
  - { name: x, tenant: t }
  - { name: y, tenant: t }
  - name: service-a
    tenant: t
    ports:
      - { name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }
rules:
  - id: x-to-a
    from: { workload: x }
    to: { workload: service-a, port: https }
    http: { methods: [GET, POST], paths: ["/v1/orders/**"] }
"""


def pytest_collection_modifyitems(items):
    """The nested guests take minutes, so they go first, while the other workers have work too."""
    items.sort(key=lambda item: item.path.name != "test_vsock.py")


@pytest.fixture(autouse=True)
def network(monkeypatch):
    """Every test runs in a network namespace of its own, with none of the host's proxies."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with Network() as private:
        yield private


@pytest.fixture
def bpffs():
    """Ask for it before any node: nova-bpf then pins where nothing outlives the test."""
    with kernel.private_bpffs() as folder:
        yield folder


@pytest.fixture
def cgroup():
    with kernel.Cgroup() as made:
        yield made


@pytest.fixture(scope="session")
def public_ca(tmp_path_factory):
    """The one authority that nodes trust for hosts outside."""
    return Authority(tmp_path_factory.mktemp("public-ca"), "Public CA")


@pytest.fixture
def make_node(network, public_ca):
    """Makes nodes from Node's arguments, started unless start=False, and checks each at the end."""
    with contextlib.ExitStack() as stack:
        def make(policy=POLICY, start=True, **arguments):
            made = stack.enter_context(Node(policy, **{"upstream_ca": public_ca.file, **arguments}))
            stack.callback(lambda: print(made.log(), end=""))  # shown if the test fails
            return made.start() if start else made
        yield make


@pytest.fixture
def node_arguments(request):
    arguments = dict(getattr(request.module, "NODE", {}))
    for marker in reversed(list(request.node.iter_markers("node"))):
        arguments.update(marker.kwargs)
    return arguments


@pytest.fixture
def node(make_node, node_arguments):
    return make_node(**node_arguments)


@pytest.fixture
def x(node):
    """A READY pod of the workload x."""
    return node.start_pod("x")


@pytest.fixture
def service_a(node):
    """The recording server in a READY pod of service-a."""
    return node.serve("service-a")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


def empty_database(request):
    """The value of a director's key `database`."""
    return request.getfixturevalue("postgres").database() if request.param == "postgres" else None


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """Runs the test on each: make_director(database=database)."""
    return empty_database(request)


@pytest.fixture
def make_director(network):
    """Makes directors from Director's arguments, started unless start=False."""
    with contextlib.ExitStack() as stack:
        def make(start=True, **config):
            made = stack.enter_context(Director(**config))
            stack.callback(lambda: print(made.log(), end=""))
            return made.start() if start else made
        yield make


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def module_director(request):
    config = {"database": empty_database(request), **getattr(request.module, "DIRECTOR", {})}
    with Network():
        made = Director(**config)
    with made:
        yield made.start()


@pytest.fixture
def director(module_director, network):
    """The test runs in the director's network namespace, which the module's tests share."""
    start = len(module_director.log())
    with module_director.inside():
        yield module_director
    print(module_director.log()[start:], end="")


@pytest.fixture
def project(director):
    """A new organisation's one project, in that director."""
    with Simulation() as simulation:
        yield Project(director, simulation)


@pytest.fixture(params=KINDS)
def route(request, network, public_ca, make_node, node_arguments):
    """Runs the test once on each way that an HTTP request can cross the node."""
    with HttpRoute(request.param, make_node(start=False, **node_arguments)) as made:
        yield made.start(network, public_ca)


@pytest.fixture
def make_route(network, public_ca, make_node, node_arguments):
    """Makes a route for HTTP/2, by its kind and by whether its server speaks that too."""
    with contextlib.ExitStack() as stack:
        def make(kind, server_http2=True, **arguments):
            node = make_node(start=False, **{**node_arguments, **arguments})
            return stack.enter_context(Http2Route(kind, node, server_http2)).start(
                network, public_ca)
        yield make


@pytest.fixture(params=KINDS)
def stream(request, network, public_ca, make_node, node_arguments):
    """The same for bytes that the node does not read."""
    with StreamRoute(request.param, make_node(start=False, **node_arguments)) as made:
        yield made.start(network, public_ca)
