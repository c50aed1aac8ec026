"""What each node's bundle holds, which bundles a change rebuilds, and runtime policies' status."""

import contextlib
import itertools
import os
import random

from harness import wait_for
from harness.director import Refused
from harness.fleet import Fleet
from harness.network import OUTSIDE
from harness.simulated import Simulation
from harness.simulated_session import Kind
from projects import GET_A, HTTPS, Project, data_of, decide, document, rule, workload

NO_SHELL = {"mode": "enforce", "behaviors": [{"exec": {"deny": {"values": ["/bin/sh"]}}}]}
SLEEPER = """access arch_prctl brk clock_nanosleep close execve exit_group futex getrandom mmap
    mprotect munmap newfstatat openat pread64 prlimit64 read rseq set_robust_list set_tid_address
    write""".split()


def revisions(*nodes):
    return [node.bundle.revision for node in nodes]


def report(node, name, available):
    conditions = [
        {"type": "EnforcementAvailable", "status": str(available), "message": "no BPF",
         "reason": "EnforcementAvailable" if available else "EnforcementUnavailable"},
        {"type": "PodsMatched", "status": "True", "reason": "PodsMatched"}]
    node.report(Kind.BUNDLE, "bundle", {
        "policies": [{"name": name, "pods": 1, "conditions": conditions}]})


def test_a_rule_rebuilds_only_the_bundles_at_its_ends(project):
    caller, callee, bystander = nodes = [project.node() for _ in range(3)]
    project.apply(workload("x", caller), workload("s", callee, ports=HTTPS),
                  workload("y", bystander))
    assert not project.allows(caller)
    for change in (lambda: project.apply(rule("a", http=GET_A)),
                   lambda: project.delete("Rule", "a")):
        before, allowed = revisions(*nodes), project.allows(caller)
        change()
        assert [new > old for new, old in zip(revisions(*nodes), before)] == [True, True, False]
        assert project.allows(caller) != allowed
    assert list(data_of(bystander)["workloads"]) == [f"y.{project.tenant}.nova"]


def test_a_name_stands_for_the_ready_replicas_on_other_nodes(project):
    def addresses():
        return data_of(caller)["workloads"][f"s.{project.tenant}.nova"].get("addresses", [])

    caller, *callees = [project.node() for _ in range(3)]
    # At this one's addresses, the caller would reach its own machine.
    looped = project.simulation.join(
        project.director, project.director.operator.create_token("node:looped"),
        subnet="127.0.0.0/24")
    project.apply(workload("x", caller), workload("s", *callees, looped, ports=HTTPS),
                  rule("a", http=GET_A))
    assert looped.pods
    pods = [(node, pod) for node in callees for pod in node.pods]
    assert sorted(addresses()) == sorted(node.address_of(pod) for node, pod in pods)

    node, pod = pods.pop()
    node.report(Kind.POD, pod, {"phase": "CREATING", "address": node.address_of(pod)})
    wait_for(lambda: addresses() == [node.address_of(pod) for node, pod in pods])


def test_a_call_across_organisations_shows_nothing_until_both_have_a_rule(project):
    other = Project(project.director, project.simulation)
    here, there = project.node(), other.node()
    host = f"s.{other.tenant}.nova"
    other.apply(workload("s", there, ports=HTTPS))
    project.apply(workload("x", here))
    before = revisions(here, there)
    tasks = [project.apply(rule("a", callee=name, http=GET_A))
             for name in (f"none.{other.tenant}", "s.p.nowhere", f"s.{other.tenant}")]
    assert [task["warnings"] for task in tasks] == [[], [], []]
    assert revisions(here, there) == before

    other.apply(rule("a", caller=f"x.{project.tenant}", http=GET_A))
    wait_for(lambda: data_of(here)["workloads"].get(host, {}).get("addresses"))
    assert project.allows(here, host=host)
    other.delete("Rule", "a")
    wait_for(lambda: host not in data_of(here)["workloads"])


def test_a_peer_that_spoils_a_projects_policy_costs_it_no_other_peer(project):
    peers = [Project(project.director, project.simulation) for _ in range(3)]
    node, labels = project.node(), dict.fromkeys("abcdefgh", "1")
    for peer in peers:
        peer.apply(workload("s", ports=HTTPS), rule("a", caller=f"x.{project.tenant}", http=GET_A))
    project.apply(workload("x", node, labels=labels), workload("y", labels=labels),
                  rule("a", callee=[f"s.{peer.tenant}" for peer in peers], http=GET_A))
    # More selectors than may match one workload.
    selectors = [*itertools.combinations(labels, 3), *itertools.combinations(labels, 4),
                 *itertools.combinations(labels, 5)]
    peers[1].apply(*(rule("".join(keys), deny=True, to={"workload": "s"}, **{"from": {
        "tenant": project.tenant, "labels": dict.fromkeys(keys, "1")}}) for keys in selectors))
    wait_for(lambda: f"s.{peers[1].tenant}.nova" not in data_of(node)["workloads"])
    assert all(project.allows(node, host=f"s.{peer.tenant}.nova") for peer in peers[::2])


def test_a_task_waits_for_connected_nodes_and_says_why(project):
    node = project.node()
    project.apply(workload("x", node), workload("s", ports=HTTPS))
    node.failure = "the disk is full"
    task = project.propose(rule("a", http=GET_A))
    wait_for(lambda: "the disk is full" in (project.author.task(task)["message"] or ""))
    node.disconnect()
    project.author.wait_task(task)


def test_a_new_controller_sends_nothing_again(project):
    node, other = project.node(), project.node()
    project.apply(workload("x", node), workload("y", other), workload("s", ports=HTTPS))
    before = revisions(node)
    project.director.restart_child("controller")
    project.apply(rule("a", caller="y", http=GET_A))
    assert project.allows(other, caller="y") and revisions(node) == before


def random_change(chance, project, projects, nodes):
    def end():
        subject = chance.choice([{"workload": chance.choice("xyz")}, {"labels": {}},
                                 {"labels": {"team": chance.choice("ab")}}])
        return {**subject, "tenant": chance.choice([project, *projects]).tenant}

    name, roll = chance.choice("xyz"), chance.random()
    if roll < 0.15:
        return project.author.delete(chance.choice(["Rule", "Rule", "Workload"]), name,
                                     project.namespace)
    if roll < 0.45:
        port = {**HTTPS[0], "mode": chance.choice(["mtls", "tls"])}
        return project.propose(workload(name, chance.choice(nodes[project]), ports=[port],
                                        labels={"team": chance.choice("ab")}))
    return project.propose(rule(name, to={**end(), "protocol": chance.choice(["tcp", "icmp"])},
                                deny=chance.random() < 0.2, **{"from": end()}))


def test_after_random_changes_a_compile_from_scratch_finds_every_bundle_right(make_director):
    chance = random.Random(int(os.environ.get("NOVA_SEED", 1)))
    director = make_director(timeouts={"reconcile": "20ms"})
    with Simulation() as simulation:
        projects = [Project(director, simulation) for _ in range(2)]
        nodes = {project: [project.node(), project.node()] for project in projects}
        for project in projects:
            project.apply(*(workload(name, chance.choice(nodes[project]), ports=HTTPS)
                            for name in "xyz"))
        for _ in range(24):
            project = chance.choice(projects)
            with contextlib.suppress(Refused):  # such as a rule that can never match
                task = random_change(chance, project, projects, nodes)
                project.author.wait_task(decide(project.approver, task) if task["change"] else task)

        def settled():
            for project in projects:
                project.apply({"kind": "Project", "metadata": {
                    "name": "p", "namespace": project.organization}})
            return revisions(*simulation.nodes)
        before = settled()
        director.restart_child("controller")
        assert settled() == before


def test_nodes_conditions_fold_into_one_status(project):
    def applied(status, reason):
        def reached():
            found = project.get("RuntimePolicy", "no-shell")["status"]
            return (found.get("applied"), found.get("reason")) == (status, reason) and found
        return wait_for(reached)

    first, second, bystander = [project.node() for _ in range(3)]
    name = f"no-shell.{project.tenant}"
    project.apply(workload("x", first, labels={"team": "a"}), workload("z", bystander),
                  workload("y", second, labels={"team": "a"}),
                  document("RuntimePolicy", "no-shell",
                           podSelector={"matchLabels": {"team": "a"}}, **NO_SHELL))
    assert "objects" not in data_of(bystander)
    report(bystander, name, False)
    report(first, name, True)
    applied("Unknown", "Pending")
    report(second, name, False)
    status = applied("False", "EnforcementUnavailable")
    assert status["conditions"][0]["message"] == f"node {second.name}: no BPF"
    assert {shard["nodeName"] for shard in status["nodes"]} == {first.name, second.name}

    project.delete("Workload", "y")
    assert applied("True", "Enforcing")["pods"] == 1


def test_an_operators_runtime_policy_binds_a_tenant_and_a_lone_operator(project):
    operator, node = project.director.operator, project.node()
    project.apply(workload("x", node))
    operator.wait_task(operator.apply(document(
        "RuntimePolicy", project.organization, mode="enforce",
        namespaceSelector={"matchLabels": {"nova/organization": project.organization}},
        behaviors=[{"exec": {"deny": {"values": ["*"]}}}])))
    assert [each["kind"] for each in data_of(node)["objects"]] == ["RuntimePolicy", "Namespace"]

    task = project.hold(document("RuntimePolicy", "mine", mode="enforce", podSelector={},
                                 behaviors=[{"exec": {"allow": {"values": ["/bin/sh"]}}}]))
    assert "an operator's runtime policy denies less" in task["message"]

    task = operator.wait_task(operator.delete("RuntimePolicy", project.organization), "WAITING")
    operator.apply(document("RoleBinding", "second", subject="user:second", role="admin", scope=""))
    operator.wait_task(decide(project.director.client("user:second"), task))
    assert "objects" not in data_of(node)


def test_an_operators_runtime_policy_follows_the_config_map_that_it_names(project):
    def delivered():
        return {each["metadata"]["namespace"]: each["data"]["path"]
                for each in data_of(node).get("objects", []) if each["kind"] == "ConfigMap"}

    operator, node = project.director.operator, project.node()
    project.apply(workload("x", node))
    operator.apply(document(
        "RuntimePolicy", project.organization,
        namespaceSelector={"matchLabels": {"nova/organization": project.organization}},
        behaviors=[{"exec": {"deny": {"expression": '[string(resource.get('
                                      '"v1", "configmaps", "default", "c").data.path)]'}}}]))
    for path in ("/a", "/b"):
        operator.apply({"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"path": path}})
        wait_for(lambda: delivered().get("default") == path)


def test_a_real_node_enforces_a_profile_and_a_runtime_policy(make_director, network):
    director = make_director(listen=f"{OUTSIDE}:7443")
    project = Project(director, None)
    with Fleet(network) as fleet:
        node = fleet.add_node(director, director.operator.create_token("node:real"), "real")
        project.author.wait_task(decide(project.approver, project.hold(
            document("Workload", "x", image="host", command=["sleep", "infinity"],
                     requireProfile=True),
            document("Profile", "x", workload="x", image="host", allow=SLEEPER),
            rule("out", to={"external": "a.example.com", "port": 80}, http=GET_A),
            {"kind": "ConfigMap", "metadata": {"name": "bad"}, "data": {"host": "a.example.com"}},
            document("RuntimePolicy", "r", mode="enforce", podSelector={}, behaviors=[
                {"network": {"deny": {"expression": '[string(resource.get('
                                      '"v1", "configmaps", "default", "bad").data.host)]'}}}]))))
        pod = node.placed_pod("x")
        assert node.novactl("exec", pod.name, "--", "true").returncode == 0
        assert "not permitted" in node.novactl("exec", pod.name, "--", "uname", check=False).stderr
        assert f"r.{project.tenant}" in pod.ask("GET", "http://a.example.com/a").body.decode()
        wait_for(lambda: project.get("RuntimePolicy", "r")["status"].get("reason") == "Enforcing")
        assert project.get("RuntimePolicy", "r")["status"]["lastEvaluatedTime"]
