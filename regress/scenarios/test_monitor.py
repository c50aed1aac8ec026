"""The monitor distrusts its children. Here the test plays one of them."""

import errno
import os
import socket
import subprocess
import sys

import pytest

import harness.node
from harness import PATIENCE, connect, kernel, process, wait_for
from harness.network import OWN_NAMESPACE, entered
from monitor import Channel, Puppets, address, encode
from monitor.protocol import number

INSIDE = address("127.77.0.9")
ROLES = ("engine", "keeper", "dialer", "worker")
SO_DETACH_FILTER = 27
CAP_DAC_READ_SEARCH, CAP_NET_RAW = 2, 13


@pytest.fixture
def stage(make_node, monkeypatch):
    """Starts a node with a stand-in for one role. Returns both, and the stand-in's first life."""
    stages = []

    def start(role, **config):
        puppets = Puppets(role)
        monkeypatch.setattr(harness.node, "BUILD", puppets.tree)
        node = make_node(start=False, **config)
        if "director" in config:
            node.configure(policy=None)
        node.start(wait=False)
        stages.append((node, puppets))
        return node, puppets, puppets.accept()
    yield start
    for node, puppets in stages:
        if node.process:
            node.process.kill()
            node.stop(None)
        puppets.close()


def running(stage, **config):
    """The same, with a stand-in engine that has ended start-up."""
    node, puppets, child = stage("engine", **config)
    assert child.call("REQUEST_STARTED") == child.call("REQUEST_READY") == 0
    return node, puppets, child


def opener(child):
    """The channel to a new nova-open."""
    assert child.call("REQUEST_HELPER", "HELPER_OPEN") == 0
    return Channel(socket.socket(fileno=child.descriptors.pop()))


def openers(node, role):
    served = [str(number(f"ROLE_{role.upper()}"))]
    return [pid for pid in node.children("open") if process.arguments(pid)[1:2] == served]


def pids(node, but):
    return {role: wait_for(lambda: node.children(role)) for role in ROLES if role != but}


def in_vpc(vni, text="10.42.0.2"):
    return vni.to_bytes(4, sys.byteorder) + address(text)[4:]


OUT_OF_BOUNDS = {
    "a VPC on a node with none": ("REQUEST_POD_OPEN", 1, in_vpc(10000), 0),
    "address outside the subnet": ("REQUEST_POD_OPEN", 1, address("127.0.0.1"), 0),
    "IPv6 address": ("REQUEST_POD_OPEN", 1, address("::"), 0),
    "id 0": ("REQUEST_POD_OPEN", 0, INSIDE, 0),
    "a shared worker as its own": ("REQUEST_POD_OPEN", 1, INSIDE, 1),
    "a worker past the uids": ("REQUEST_POD_OPEN", 1, INSIDE, 6),
    "ports of no pod": ("REQUEST_POD_PORTS", 1, 443),
    "the keeper's key": ("REQUEST_OPEN", "SLOT_AUTHORITY"),
    "replacing the keeper's key": ("REQUEST_CREATE", "SLOT_AUTHORITY"),
    "the spare of the keeper's key": ("REQUEST_OPEN", number("SLOT_AUTHORITY") + 32),
    "the node's key in a fleet": ("REQUEST_OPEN", "SLOT_NODE_KEY"),
    "a secret": ("REQUEST_OPEN", "SLOT_SECRET", "t", "key"),
    "writing the policy": ("REQUEST_CREATE", "SLOT_POLICY"),
    "a file of nova-open's": ("REQUEST_OPEN", "SLOT_POLICY"),
    "no such helper": ("REQUEST_HELPER", 99),
    "the proxy's password": ("REQUEST_OPEN", "SLOT_PROXY_PASSWORD"),
    "a raw socket": ("REQUEST_ECHO_SOCKET", 0),
    "no such slot": ("REQUEST_OPEN", 99),
    "new bounds": ("REQUEST_BOUNDS",),
    "stopping the node": ("REQUEST_DRAINED",),
    "no such request": (77,),
}
MALFORMED = {
    "a missing field": encode("REQUEST_POD_OPEN", 1, INSIDE),
    "an extra field": encode("REQUEST_POD_CLOSE", 1, 1),
    "a short address": encode("REQUEST_POD_OPEN", 1, b"\x7fM\0\t", 0),
    "a NUL in a name": encode("REQUEST_OPEN", "SLOT_BESIDE_CONFIG", "key\0.pem"),
    "too many names": encode("REQUEST_OPEN", "SLOT_BESIDE_CONFIG", *["a" * 255] * 17),
    "a missing descriptor": encode("REQUEST_KEEP", 1000),
    "starting twice": encode("REQUEST_STARTED"),
    "another version": encode("REQUEST_READY", version=2),
    "noise": b"\xff" * 100,
    "too large": encode("REQUEST_READY") + bytes(100_000),
}


@pytest.mark.parametrize("data, verdict", [
    *(pytest.param(encode(*fields), "out of its bounds", id=name)
      for name, fields in OUT_OF_BOUNDS.items()),
    *(pytest.param(data, "malformed", id=name) for name, data in MALFORMED.items())])
def test_bad_request_restarts_only_the_engine(stage, data, verdict):
    node, puppets, engine = running(stage, uids={"first": 60600, "count": 10})
    node.expected_deaths = 1
    others = pids(node, but="engine")

    assert engine.exchange(data) is None
    assert puppets.accept().call("REQUEST_STARTED") == 0
    assert not process.alive(engine.pid)
    assert verdict in node.log()
    assert pids(node, but="engine") == others
    assert os.listdir(node.run_dir / "pods") == []


@pytest.mark.parametrize("role, fields", [
    ("keeper", ("REQUEST_POD_OPEN", 1, INSIDE, 0)),
    ("keeper", ("REQUEST_OPEN", "SLOT_POLICY")),
    ("keeper", ("REQUEST_OPEN", "SLOT_SECRET", "..", "novad.yaml")),
    ("keeper", ("REQUEST_COMMIT", "SLOT_ENDPOINTS")),
    ("keeper", ("REQUEST_CREATE", "SLOT_BUNDLE_REVISION")),
    ("dialer", ("REQUEST_OPEN", "SLOT_RESOLV_CONF")),
    ("keeper", ("REQUEST_CREATE", "SLOT_DIRECTIVES")),
    ("keeper", ("REQUEST_HELPER", "HELPER_PLACE")),
    ("dialer", ("REQUEST_RESTART", 0)),
    ("dialer", ("REQUEST_OPEN", "SLOT_SECRET", "t", "key")),
    ("dialer", ("REQUEST_OPEN", "SLOT_PROXY_PASSWORD", "t", "key")),
    ("keeper", ("REQUEST_OPEN", "SLOT_PROXY_PASSWORD")),
    ("keeper", ("REQUEST_FETCHER", 1)),
    ("keeper", ("REQUEST_HELPER", "HELPER_OPEN")),
    ("worker", ("REQUEST_HELPER", "HELPER_SOCKET")),
    ("dialer", ("REQUEST_UPGRADE",)),
    ("worker", ("REQUEST_ECHO_SOCKET", 0)),
    ("keeper", ("REQUEST_RESTART", 321)),
    ("worker", ("REQUEST_RESTART", 1)),
    ("worker", ("REQUEST_OPEN", "SLOT_SECRET", "t", "key")),
    ("worker", ("REQUEST_READY",)),
    ("worker", ("REQUEST_SHIM_LISTENER", 1)),
    ("syscalls", ("REQUEST_OPEN", "SLOT_SECRET", "t", "key")),
    ("syscalls", ("REQUEST_HELPER", "HELPER_OPEN")),
    ("reader", ("REQUEST_OPEN", "SLOT_SECRET", "t", "key")),
])
def test_request_of_another_role_ends_start_up(stage, role, fields):
    node, _, child = stage(role)
    node.expected_deaths = 1
    assert child.call(*fields) is None
    assert node.stop(None) == 1
    assert f"{role}{' 1' if role == 'worker' else ''} made a request" in node.log()


@pytest.mark.parametrize("fields", [
    ("REQUEST_OPEN", "SLOT_SECRET", "t", "key"), ("REQUEST_OPEN", "SLOT_PROXY_PASSWORD"),
    ("REQUEST_ECHO_SOCKET", 0), ("REQUEST_RESTART", 1), ("REQUEST_FETCHER", 0)])
def test_fetcher_may_ask_the_monitor_for_nothing(stage, fields):
    node, _, fetcher = stage("fetcher", policy="""
workloads: [{ name: x, tenant: t, credentials: [key] }]
credentials: [{ name: key, oauth2: { token_url: "https://idp.test/token", client_id: x } }]
""")
    node.expected_deaths = 1
    assert fetcher.call(*fields) is None
    assert node.stop(None) == 1
    assert "fetcher made a request" in node.log()


@pytest.mark.parametrize("change", [
    {"run_dir": "relative"}, {"workers": 0}, {"uid": 0}, {"count": 5},
    {"uid": 2**32 - 2}, {"bits": 96}, {"subnet": address("10.0.0.0")}])
def test_unsound_bounds_are_refused(stage, change):
    node, _, reader = stage("reader")
    node.expected_deaths = 1
    bounds = {
        **{key: str(node.config[key]) for key in
           ("policy", "secrets_dir", "state_dir", "run_dir", "audit_log", "upstream_ca")},
        "group": "", "workers": 1, "uid": 60600, "count": 512, "metrics": INSIDE, "port": 0,
        "network": 0, "subnet": address("127.77.0.0"), "bits": 112, **change}
    with open(node.config_file) as text:
        assert reader.exchange(encode("REQUEST_BOUNDS", *bounds.values()), [text.fileno()]) is None
    assert node.stop(None) == 1
    assert "out of its bounds" in node.log()
    assert not node.state_dir.exists()


def test_engine_cannot_read_secrets_or_state_beside_the_config(stage):
    node, _, engine = running(stage, state_dir="state", secrets={"t/key.pem": "secret"})
    folder = node.config_file.parent
    (folder / "state/authority.pem").write_text("key")
    (folder / "link.pem").symlink_to("secrets/t/key.pem")
    (folder / "out.yaml").symlink_to("../novad.err")
    (folder / "tls.key").write_text("key")
    os.mkfifo(folder / "fifo.yaml")

    for slot in "SLOT_BESIDE_CONFIG", "SLOT_BESIDE_POLICY":
        for path, error in {
            "secrets/t/key.pem": errno.EXDEV, "state/authority.pem": errno.EXDEV,
            "link.pem": errno.EXDEV, "out.yaml": errno.EXDEV, "tls.key": errno.EMEDIUMTYPE,
            "fifo.yaml": errno.EBADFD, "absent.crt": errno.ENOENT, "policy.yaml": 0,
            "absent.crl": errno.ENOENT, "absent.json": errno.ENOENT, "absent.jwks": errno.ENOENT,
        }.items():
            with opener(engine) as helper:
                assert helper.call("REQUEST_OPEN", slot, *path.split("/")) == error, path
            wait_for(lambda: not node.children("open"))


@pytest.mark.parametrize("role, capability, requests", [
    ("engine", CAP_DAC_READ_SEARCH, [
        ("REQUEST_OPEN", "SLOT_BESIDE_CONFIG", "..", "state", "authority.pem"),
        ("REQUEST_OPEN", "SLOT_BESIDE_POLICY", "/etc/x.yaml"),
        ("REQUEST_OPEN", "SLOT_BESIDE_CONFIG", "key\0.pem"),
        ("REQUEST_OPEN", "SLOT_BESIDE_CONFIG", *["a" * 255] * 17),
        ("REQUEST_OPEN", "SLOT_POLICY", "x.yaml"), ("REQUEST_OPEN", "SLOT_SECRET", "t", "key"),
        ("REQUEST_OPEN", "SLOT_AUTHORITY"), ("REQUEST_CREATE", "SLOT_POLICY"),
        ("REQUEST_ECHO_SOCKET", 0)]),
    ("dialer", CAP_NET_RAW, [("REQUEST_OPEN", "SLOT_RESOLV_CONF"), ("REQUEST_ECHO_SOCKET",)])])
def test_opener_keeps_one_capability_and_ends_at_a_bad_request(stage, role, capability, requests):
    node, _, child = stage(role)
    for fields in requests:
        with opener(child) as helper:
            # The real engine's own may still be running beside it.
            pid, = wait_for(lambda: openers(node, role))
            wait_for(lambda: process.status(pid)["NoNewPrivs"] == "1")
            assert {int(process.status(pid)[name], 16) for name in ("CapPrm", "CapBnd")} == {
                1 << capability}
            assert helper.call(*fields) is None, fields
        wait_for(lambda: not node.children("open"))
    assert node.log().count("refused a request") == len(requests)


def test_only_a_few_helpers_run_at_once(stage):
    _, _, engine = running(stage)
    assert [engine.call("REQUEST_HELPER", "HELPER_OPEN") for _ in range(9)][-1] == errno.EBUSY
    os.close(engine.descriptors.pop())
    wait_for(lambda: engine.call("REQUEST_HELPER", "HELPER_OPEN") == 0)


def test_dialer_reads_the_password_of_the_upstream_proxy(stage):
    _, _, dialer = stage("dialer", secrets={"upstream_proxy": "open sesame"})
    assert dialer.call("REQUEST_OPEN", "SLOT_PROXY_PASSWORD") == 0
    assert os.read(dialer.descriptors[0], 100).strip() == b"open sesame"


@pytest.mark.parametrize("ipv6, host, echo, start, reply", [
    (0, "127.0.0.1", b"\x08\0\xf7\xff\0\0\0\0", 20, 0),
    (1, "::1", b"\x80" + bytes(7), 0, 129)], ids=["IPv4", "IPv6"])
def test_echo_socket_gets_only_replies(stage, ipv6, host, echo, start, reply):
    _, _, dialer = stage("dialer")
    with opener(dialer) as helper:
        assert helper.call("REQUEST_ECHO_SOCKET", ipv6) == 0
        raw = socket.socket(fileno=helper.descriptors.pop())
    with raw:
        raw.settimeout(PATIENCE)
        # Over loopback, an unfiltered socket would first see its own request.
        raw.sendto(echo, (host, 0))
        assert raw.recv(100)[start] == reply
        with pytest.raises(PermissionError):
            raw.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)


def test_new_engine_keeps_only_the_pods_that_it_opens_again(stage):
    node, puppets, engine = running(stage)
    kept, dropped = (1, INSIDE, 0), (2, address("127.77.0.10"), 0)
    for pod in kept, kept, dropped:
        assert engine.call("REQUEST_POD_OPEN", *pod) == 0
        assert engine.call("REQUEST_POD_PORTS", pod[0], 443, 444) == 0
    assert engine.call("REQUEST_POD_OPEN", 3, INSIDE, 0) == errno.EEXIST
    assert engine.call("REQUEST_POD_PORTS", 1, 443) == 0

    node.kill_child(engine.pid)
    engine = puppets.accept()
    assert engine.call("REQUEST_POD_OPEN", *kept) == engine.call("REQUEST_STARTED") == 0
    assert os.listdir(node.run_dir / "pods") == ["1"]
    connect("127.77.0.9", 443).close()
    for closed in ("127.77.0.9", 444), ("127.77.0.10", 443):
        with pytest.raises(ConnectionRefusedError):
            connect(*closed)


VPCS = {"vpc": {"underlay": "10.62.0.1", "vni_start": 100, "vni_end": 101,
                "metadata": "169.254.77.7"},
        "director": {"url": "https://127.0.0.1:7443", "ca": "director.crt"}}


def test_listeners_of_a_vpc_are_in_its_namespace_or_nowhere(stage):
    def listeners(*command):
        return subprocess.check_output([*command, "ss", "-Hltn"], text=True).split()[3::5]

    with kernel.private_mounts():
        node, puppets, engine = running(stage, **VPCS)
        for pod, vni in (1, 100), (2, 101):
            assert engine.call("REQUEST_POD_OPEN", pod, in_vpc(vni, "127.0.0.2"), 0) == 0
        assert engine.call("REQUEST_POD_OPEN", 3, in_vpc(100, "127.0.0.2"), 0) == errno.EEXIST
        before = listeners()
        assert engine.call("REQUEST_POD_PORTS", 1, 443) == errno.ENOENT
        path = node.run_dir / "netns/pods-100"
        path.parent.mkdir()
        path.touch()
        assert engine.call("REQUEST_POD_PORTS", 1, 443) == errno.EINVAL
        with entered():
            subprocess.run(["mount", "--bind", "/proc/self/ns/net", path], check=True)
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        assert engine.call("REQUEST_POD_PORTS", 1, 443) == 0
        assert listeners("nsenter", f"--net={path}") == ["127.0.0.2:443"]
        assert listeners() == before
        assert os.readlink(f"/proc/{node.process.pid}/ns/net") == os.readlink(OWN_NAMESPACE)
        subprocess.run(["umount", path], check=True)

        node.expected_deaths = 3
        for key in in_vpc(99), in_vpc(102), in_vpc(100, "::1"):
            assert engine.exchange(encode("REQUEST_POD_OPEN", 3, key, 0)) is None
            engine = puppets.accept()
        assert node.log().count("out of its bounds") == 3


def test_child_that_never_reads_replies_is_restarted(stage):
    node, puppets, engine = running(stage)
    node.expected_deaths = 1
    with pytest.raises(ConnectionError):
        for _ in range(100_000):
            engine.socket.send(encode("REQUEST_READY"))
    assert puppets.accept().pid != engine.pid
