"""Two directors on one PostgreSQL and three nodes: the guide as it is written, and then faults."""

import re
import signal
import subprocess

import pytest

from harness import BUILD, OUTSIDE, PATIENCE, wait_for
from harness.fleet import Fleet
from harness.node import ROOT, SANITIZER_REPORT

GUIDE = (ROOT / "man/fleet.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", GUIDE, re.S | re.M)


@pytest.fixture
def directors(make_director, postgres, tmp_path):
    seal = tmp_path / "director.seal"
    command, = re.findall(r"^    (.*)/etc/nova/director.seal(.*)$", GUIDE, re.M)
    subprocess.run(["sh", "-c", str(seal).join(command)], check=True, umask=0o022)
    config = {"database": postgres.database(), "seal": seal, "start": False,
              "nodes": {"heartbeat": "200ms", "lease": "3s"}, "placement": {"lost": "3s"}}
    made = [make_director(listen=f"{OUTSIDE}:{port}", **config).start(wait=False)
            for port in (8443, 8444)]
    return [director.wait_ready() for director in made]


def test_the_guide_and_then_the_loss_of_a_director_and_of_a_node(directors, network, tmp_path):
    environment = directors[0].operator.environment()
    environment.update(NOVA_DIRECTOR=",".join(director.url for director in directors),
                       PATH=f"{BUILD}/sbin:{environment['PATH']}")

    def run(script):
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, stdin=subprocess.DEVNULL,
                              capture_output=True, env=environment, text=True, timeout=4 * PATIENCE)
        assert done.returncode == 0 and not SANITIZER_REPORT.search(done.stderr), done.stderr
        return done.stdout

    (tmp_path / "shop.yaml").write_text(blocks("yaml")[-1])
    run(blocks("sh")[0])
    with Fleet(network) as fleet:
        nodes = {name: fleet.add_node(directors, (tmp_path / f"{name}.token").read_text(), name)
                 for name in ("node-1", "node-2", "node-3")}
        shown = ".*".join(map(re.escape, "...\n".join(blocks("text")).split("...\n")))
        output = run("".join(blocks("sh")[1:]))
        assert re.search(shown, output, re.S), output

        def hosts(workload):
            return [name for name, node in nodes.items()
                    if any(row["workload_id"] == workload for row in node.endpoints())]
        home, = hosts("orders")
        assert hosts("web") == list(nodes)
        callers = {line["src_ip"]: line["peer"]
                   for line in nodes[home].audit(direction="ingress", verdict="allow")}
        assert list(callers.values()) == ["spiffe://nova.internal/t/default.acme/w/web"] * 3

        # novactl tries the dead one first.
        directors[0].stop(signal.SIGKILL)
        run("NOVA_TOKEN_FILE=ben.token novactl apply -f shop.yaml")
        webs = {name: node.placed_pod("web") for name, node in nodes.items()}

        def answers(pod):
            return pod.ask("GET", "http://orders/hosts").status == 200
        wait_for(lambda: all(map(answers, webs.values())))

        nodes[home].cut_off()
        wait_for(lambda: len(hosts("orders")) == 2, "orders to be placed again")
        assert answers(webs[home]), "a node that is cut off serves on"
        wait_for(lambda: all(map(answers, webs.values())))
        nodes[home].reconnect()
        wait_for(lambda: home not in hosts("orders"), "the node to stop what it had lost")

        run("sed 's/^  image: host/&\\n  replicas: 0/' shop.yaml |"
            " NOVA_TOKEN_FILE=ben.token novactl apply -f -")
        elsewhere = next(pod for name, pod in webs.items() if name != home)
        assert elsewhere.ask("GET", "http://orders/hosts").status == 503
