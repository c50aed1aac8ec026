"""Real clients in a container that novad knows by its cgroup, and the findings that they leave."""

import pytest

from cgroup_pods import WORKLOADS, declare
from harness import OUTSIDE, OUTSIDE_V6
from harness.container import Container, only, runtime_policy
from harness.findings import findings, wait_finding

OTHER, RESOLVER = "198.51.100.20", "203.0.113.53"
SSH = "ssh", "-F", "none", "-o", "BatchMode=yes", "-p", 80, OUTSIDE


@pytest.fixture
def pod(bpffs, network):
    with Container(network) as made:
        yield made


@pytest.fixture
def start(pod, make_node):
    def start_with(*policies):
        node = make_node(WORKLOADS + "".join(policies))
        declare(node, pod.cgroup)
        return node
    return start_with


@pytest.fixture
def curl(pod, tmp_path):
    """It resolves names as any program does, with the C library."""
    (tmp_path / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
    return lambda *arguments: pod.run(
        "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/resolv.conf && exec curl -s "$@"',
        tmp_path / "resolv.conf", *arguments)


def stalls(node, pod, *command, **finding):
    with pod.running(*command):
        return wait_finding(node, behavior="protocol", verdict="deny", **finding)


def test_a_pod_reaches_the_names_that_it_is_allowed_and_no_others(network, pod, start, curl):
    network.dns_server({"api.test": [OUTSIDE, OUTSIDE_V6], "evil.test": [OTHER]}, RESOLVER)
    servers = [network.http_server(address) for address in (OUTSIDE, OUTSIDE_V6, OTHER)]
    node = start(runtime_policy(network=only(RESOLVER, "api.test")),
                 runtime_policy("monitor", "names", dns={"allow": ["api.test"]}))
    assert node.condition("p", "EnforcementAvailable").startswith("True")
    assert curl(f"http://{OUTSIDE}/").returncode == 7
    assert [curl(family, "http://api.test/").stdout for family in ("-4", "-6")] == ["ok", "ok"]
    assert curl("http://evil.test/").returncode == 7
    assert [len(server.connections) for server in servers] == [1, 1, 0]

    found = wait_finding(node, behavior="network", host="evil.test")
    assert {"policy": "p", "pod": "box", "verdict": "deny", "address": OTHER, "port": 80,
            "transport": "tcp", "command": "curl"}.items() <= found.items()
    assert pod.run("dig", "+short", f"@{RESOLVER}", "Secret.Evil.Test").returncode == 0
    wait_finding(node, behavior="dns", target="secret.evil.test", policy="names")
    assert {each["target"] for each in findings(node, behavior="dns")} == {
        "evil.test", "secret.evil.test"}


def test_only_the_allowed_protocols_pass_whatever_the_port(network, pod, start, public_ca):
    network.dns_server({"api.test": [OUTSIDE]}, RESOLVER)
    network.http_server(port=22, tls=public_ca.server_context(OUTSIDE))
    plain = network.scripted_server()
    node = start(runtime_policy(protocol=only("tls/http/1.1", "dns")))
    secure = "curl", "-s", "--cacert", public_ca.file, f"https://{OUTSIDE}:22/"
    assert pod.run(*secure, "--http1.1").stdout == "ok"
    assert pod.run("dig", "+short", f"@{RESOLVER}", "api.test").stdout == OUTSIDE + "\n"

    stalls(node, pod, *secure, "--http2", target="tls/h2", port=22)
    stalls(node, pod, *SSH, target="ssh", command="ssh")
    stalls(node, pod, "curl", "-s", f"http://{OUTSIDE}/", target="http/1.1")
    stalls(node, pod, "nghttp", f"http://{OUTSIDE}/", target="http/2", command="nghttp")
    assert len(plain.connections) == 3 and plain.untouched()


def test_a_monitored_pod_is_stopped_once_the_policy_enforces(network, pod, start):
    server = network.scripted_server()
    rules = {"protocol": {"deny": ["ssh"]}}
    node = start(runtime_policy("monitor", **rules))
    with pod.running(*SSH):
        peer = server.accept()
        assert peer.read_some().startswith(b"SSH-2.0-")
        wait_finding(node, target="ssh", verdict="would_deny")
        node.reload(WORKLOADS + runtime_policy(**rules))
        peer.send(b"SSH-2.0-test\r\n")
        wait_finding(node, target="ssh", verdict="deny")
        peer.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            peer.socket.recv(1)
