"""The director's half of pods in VPCs, with simulated nodes: addresses, bundles and approval."""

import ipaddress
import itertools
import json
import subprocess

from harness import BUILD, wait_for
from harness.bundles import Signer
from harness.simulated import DESCRIPTION
from harness.simulated_session import VERSION, Kind, Session, Type, new_key, public
from network_cases import NETWORK_CALLS, NETWORKS
from projects import GET_A, HTTPS, Project, data_of, decide, document, refusal, rule, workload

DIRECTOR = {"timeouts": {"reconcile": "50ms"}}
RED, BLUE = {"name": "red"}, {"name": "blue"}

_underlays = ipaddress.ip_network("192.0.2.0/24").hosts()


def host(project):
    return project.node(capabilities=[*DESCRIPTION["capabilities"], "nova.io/cap.vpc"],
                        vpc={"underlay": str(next(_underlays))})


def vpc(name, subnet="10.1.0.0/24"):
    return [document("VPC", name, cidr="10.1.0.0/16"),
            document("Subnet", name, vpc=name, cidr=subnet)]


def pods(project, name):
    return [pod for pod in project.author.list("Pod", project.namespace)
            if pod["spec"]["workload"] == name]


def held(project):
    """Each address, by the name of its holder."""
    return {each["spec"]["holder"]["name"]: each["spec"]["address"]
            for each in project.author.list("IPAllocation", project.namespace)}


def wait_reason(project, name, reason):
    wait_for(lambda: project.get("Workload", name)["status"].get("reason") == reason, reason)


def approver(project, task):
    return project.get("Change", task["change"]["id"])["status"]["approver"]


def test_a_pod_holds_an_address_of_its_subnet_from_placement_to_its_end(project):
    plain = project.node()
    group = document("SecurityGroup", "web", ingress=[{"proto": "icmp", "from": "10.1.0.0/16"}])
    web = {"image": "host", "command": ["true"], "replicas": 2, "vpc": RED}
    task = project.propose(workload("web", **web), group, *vpc("red"))
    wait_reason(project, "web", "NoMatchingNode")
    node = host(project)
    project.author.wait_task(task)
    addresses = held(project)
    assert plain.pods == {} and set(node.pods) == set(addresses)
    assert sorted(addresses.values()) == ["10.1.0.2", "10.1.0.3"]
    for pod in pods(project, "web"):
        assert pod["spec"]["vpc"]["vni"] == project.get("VPC", "red")["status"]["vni"]
        # Whichever address its node has reported.
        assert pod["status"]["address"] == addresses[pod["metadata"]["name"]]

    project.apply(workload("web", **{**web, "vpc": {**RED, "securityGroups": ["web"]}}))
    assert held(project) == addresses
    for kind, name in [("VPC", "red"), ("Subnet", "red"), ("SecurityGroup", "web")]:
        assert refusal(project.delete, kind, name).code == "FAILED_PRECONDITION"
    assert "replicas: 0" in str(refusal(project.propose, workload("web", **{**web, "vpc": None})))
    project.apply(workload("web", **{**web, "replicas": 0}))
    assert held(project) == {}
    project.apply(workload("web", plain))
    project.delete("Subnet", "red")
    project.delete("VPC", "red")


def test_a_full_subnet_holds_up_its_own_pods_alone_and_can_still_be_updated(project):
    def web(**more):
        return workload("web", **{"image": "host", "command": ["true"], "vpc": RED, **more})

    node = host(project)
    project.propose(*vpc("red", "10.1.0.0/29"), web(replicas=100))
    wait_reason(project, "web", "NoAddress")
    project.apply(workload("other", node))
    project.apply(web(replicas=5))
    old = held(project)
    project.apply(web(replicas=5, command=["new"]))
    new = held(project)
    assert len(new) == 5 and not set(old) & set(new)
    assert sorted(new.values()) == sorted(old.values())


def test_a_workload_is_refused_what_its_project_lacks(project):
    other = Project(project.director, project.simulation)
    other.apply(*vpc("blue"))
    project.apply(*vpc("red"))
    for spec, fault in [({"vpc": BLUE}, 'has no VPC "blue"'),
                        ({"vpc": {**RED, "subnet": "blue"}}, 'no Subnet "blue"'),
                        ({"vpc": {**RED, "securityGroups": ["g"]}}, 'no SecurityGroup "g"'),
                        ({"vpc": {**RED, "address": "10.1.0.9"}}, "address"),
                        ({"vpc": "red"}, "mapping"),
                        ({"vpc": RED, "ip": "10.1.0.9"}, "no fixed ip"),
                        ({"network": other.get("VPC", "blue")["status"]["vni"]}, "network")]:
        refused = refusal(project.propose, workload("w", **spec))
        assert refused.code == "INVALID" and fault in str(refused) and "test.yaml:" in str(refused)


def test_a_name_reaches_across_nodes_but_not_across_vpcs_with_the_same_addresses(project):
    here, there = host(project), host(project)
    project.apply(*vpc("red"), *vpc("blue"), workload("s", there, ports=HTTPS, vpc=RED),
                  workload("t", there, ports=HTTPS, vpc=BLUE))
    task = project.apply(workload("x", here, vpc=RED), rule("a", callee=["s", "t"], http=GET_A))
    assert "different networks" in str(task)
    known = data_of(here)["workloads"]
    for name, network in [("s", "red"), ("t", "blue")]:
        assert known[f"{name}.{project.tenant}.nova"]["addresses"] == ["10.1.0.2"]
        assert known[f"{name}.{project.tenant}.nova"]["network"] == project.get(
            "VPC", network)["status"]["vni"]
    assert project.allows(here) and project.allows(here, host="10.1.0.2")
    assert not project.allows(here, host="t")


def test_a_node_speaks_only_for_the_vpc_addresses_of_its_own_pods(project):
    here, there = host(project), host(project)
    project.apply(*vpc("red"), workload("x", here, vpc=RED), workload("y", here, vpc=RED),
                  workload("s", there, vpc=RED))
    name = {each: pods(project, each)[0]["metadata"]["name"] for each in "xys"}
    address = {each: held(project)[name[each]] for each in "xys"}
    for pod, claimed in [("x", "s"), ("x", "y"), ("y", "y")]:
        here.report(Kind.POD, name[pod],
                    {"phase": "RUNNING", "restarts": 7, "address": address[claimed]})
    wait_for(lambda: pods(project, "y")[0]["status"]["restarts"] == 7)
    assert pods(project, "x")[0]["status"]["restarts"] == 0

    here.disconnect()
    with Session(project.director, here.identity) as session:
        session.send(Type.HELLO, VERSION, here.description)
        for asked, claimed in itertools.product("xs", "xys"):
            session.send(Type.CERTIFY, 1, project.tenant, asked,
                         ipaddress.ip_address(address[claimed]), 3600, public(new_key()))
            assert bool(session.expect(Type.CERTIFIED)[1]) == (asked == claimed == "x")


def test_a_range_in_the_callers_vpc_needs_an_operator_only_once_it_leaves(project):
    def to(cidr):
        return document("Rule", "db", **{"from": {"workload": "x"},
                                         "to": {"cidr": cidr, "port": 5432}})

    task = project.hold(*vpc("red"), workload("x", vpc=RED), to("10.1.0.0/24"))
    assert approver(project, task) == "security"
    project.author.wait_task(decide(project.approver, task))
    assert approver(project, project.hold(to("10.0.0.0/8"))) == "operator"
    assert approver(project, project.hold(workload("x"))) == "operator"
    project.delete("Workload", "x")
    assert approver(project, project.hold(workload("x"))) == "operator"
    project.delete("Subnet", "red")
    assert 'the Rule "db"' in str(refusal(project.delete, "VPC", "red"))
    project.delete("Rule", "db")
    project.delete("VPC", "red")


def test_a_policy_and_its_bundle_keep_networks_apart(tmp_path):
    def policy(*words, **options):
        return subprocess.run([BUILD / "sbin/novactl", "policy", *words], cwd=tmp_path, text=True,
                              capture_output=True, **options).stdout

    (tmp_path / "policy.yaml").write_text(NETWORKS)
    policy("compile", "-p", "policy.yaml", "--key", Signer(tmp_path).private, "-o", "out.tar.gz",
           check=True)
    for source in ["policy.yaml", "out.tar.gz"]:
        answers = policy("explain", "-p", source,
                         input="".join(json.dumps(call) + "\n" for call, _ in NETWORK_CALLS))
        assert [(each["verdict"], each["rule"]) for each in map(json.loads, answers.splitlines())
                ] == [("allow" if name else "deny", name) for _, name in NETWORK_CALLS]
