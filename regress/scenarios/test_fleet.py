"""Two directors on one PostgreSQL and three nodes: the guide as it is written, and then faults."""

import signal

import pytest
import yaml

from harness import wait_for
from harness.fleet import Fleet
from harness.manual import Page, shell


@pytest.fixture
def page():
    with Page("man/fleet.md") as guide:
        yield guide


@pytest.fixture
def directors(page, make_director, network, postgres, tmp_path):
    """The database is reached by its socket. The test starts what systemd would."""
    shell(page.take("createuser"),
          {"PATH": "/usr/bin:/bin", "PGHOST": str(postgres.folder), "PGUSER": "postgres"},
          replacing={"/etc/nova": tmp_path}, input="PASSWORD\n" * 2, umask=0o022)
    assert page.take("systemctl").split()[-1] == "nova-director"
    config = yaml.safe_load(page.take("nova-director.yaml"))
    config.update(database=config["database"].replace("db.example.com", "").partition("?")[0]
                  + f"?host={postgres.folder}", seal=tmp_path / config["seal"],
                  nodes={"heartbeat": "200ms", "lease": "3s"}, placement={"lost": "3s"})
    made = []
    for listen in config["listen"], "10.0.0.6:7443":
        network.add_address(listen.partition(":")[0])
        made.append(make_director(**{**config, "listen": listen}, start=False).start(wait=False))
    return [director.wait_ready() for director in made]


def test_the_guide_and_then_the_loss_of_a_director_and_of_a_node(
        page, directors, network, tmp_path):
    exports = page.take("export NOVA_DIRECTOR")

    def run(script):
        return shell(exports + script, directors[0].environment, tmp_path,
                     {"/var/lib/nova-director": directors[0].state_dir})

    (tmp_path / "shop.yaml").write_text(page.take("# shop.yaml"))
    run(page.take("token create node:"))
    config = yaml.safe_load(page.take("novad.yaml"))
    # The harness routes a subnet of its own choice to each node.
    assert config.pop("network").keys() == {"subnet"}
    with Fleet(network) as fleet:
        nodes = {name: fleet.add_node(directors, (tmp_path / f"{name}.token").read_text(), name,
                                      **{**config, "node": name})
                 for name in (config["node"], "node-2", "node-3")}
        page.expect(run("".join(page.take_rest("sh"))))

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
