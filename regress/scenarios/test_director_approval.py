"""What a director admits as policy, what its gate holds, and who may approve that."""

import pytest

from harness import wait_for
from harness.simulated import Simulation
from harness.simulated_session import Kind
from projects import GET_A, HTTPS, Project, decide, document, refusal, rule, workload

PAIR = [workload("x"), workload("s", ports=HTTPS)]
POST_A = {"methods": ["POST"], "paths": ["/a"]}
PROFILE = "version: 1\nworkload: x\nimage: host\nallow: [{}]\n"


def test_faults_name_their_places_and_nothing_is_applied(project):
    error = refusal(project.propose, """\
workloads:
  - { name: x }
  - { name: s, ports: [{ name: https, port: 443 }, { port: 70000 }] }
rules:
  - { id: a, from: { workload: x }, to: { workload: s, port: htps } }
""")
    assert error.code == "INVALID"
    assert "test.yaml:3:60: " in str(error)
    assert 'test.yaml:5:62: rule "a": s has no port "htps" (did you mean "https"?)' in str(error)
    assert project.get("Workload", "x") is None


def test_a_director_takes_no_file_and_no_secret(project, public_ca):
    assert "reads no files" in str(refusal(
        project.propose, document("Authority", "ca", file="/etc/ssl/certs/ca-certificates.crt")))
    error = refusal(project.propose, document("Credential", "key", value="hunter2"))
    assert "no secret values" in str(error) and "hunter2" not in str(error)

    outsiders = {"from": {"external_ca": "ca", "cn": "partner"}, "http": GET_A}
    task = project.propose(*PAIR, document("Authority", "ca", pem=public_ca.pem),
                           rule("a", **outsiders))
    if task["state"] == "WAITING":
        task = decide(project.approver, task)
    project.author.wait_task(task)
    error = refusal(project.author.delete, "Authority", "ca", project.namespace)
    assert error.code == "FAILED_PRECONDITION" and 'the Rule "a" uses it' in str(error)


def test_a_projects_policy_is_bounded_with_its_lists_expanded(project):
    hosts = [f"h{i}.example.com" for i in range(300)]
    error = refusal(project.propose, *PAIR,
                    rule("a", to={"external": hosts, "port": list(range(1, 301))}))
    assert error.code == "INVALID" and "more than 500000 values" in str(error)


def test_a_held_change_waits_for_a_second_person_and_delays_no_revocation(project):
    node = project.node()
    project.apply(workload("x", node), workload("s", ports=HTTPS), rule("read", http=GET_A))
    task = project.hold(rule("write", http=POST_A), workload("more"))
    assert "a new write method" in task["message"] and "by rule write" in task["message"]
    assert project.get("Workload", "more") is None

    project.delete("Rule", "read")
    assert not project.allows(node) and not project.allows(node, method="POST")

    stranger = Project(project.director, project.simulation).author
    unknown = refusal(decide, stranger, {"change": {"id": "0" * len(task["change"]["id"])}})
    assert (refusal(decide, stranger, task).code, unknown.code) == ("NOT_FOUND", "NOT_FOUND")
    assert refusal(decide, project.author, task).code == "FORBIDDEN"
    assert refusal(decide, project.member("editor"), task).code == "FORBIDDEN"
    project.author.wait_task(decide(project.approver, task))
    assert project.allows(node, method="POST") and not project.allows(node)
    assert project.get("Change", task["change"]["id"])["status"]["phase"] == "Applied"
    assert refusal(decide, project.approver, task).code == "FAILED_PRECONDITION"


def test_a_change_that_is_rejected_or_out_of_date_is_never_applied(project):
    project.apply(*PAIR)
    assert project.propose(rule("a"), dryRun=True)["state"] == "WAITING"
    assert project.author.list("Change", project.namespace) == []

    rejected, stale = project.hold(rule("a")), project.hold(rule("a"))
    assert decide(project.approver, rejected, "reject")["state"] == "FAILED"
    assert refusal(decide, project.approver, rejected).code == "FAILED_PRECONDITION"
    project.apply(rule("a", http=GET_A))
    assert "out of date" in decide(project.approver, stale)["message"]
    assert project.get("Rule", "a")["spec"]["http"] == GET_A


def test_an_approval_covers_only_what_the_approver_was_shown(project):
    project.apply(*PAIR, workload("y", labels={"team": "a"}))
    task = project.hold(rule("a", http=POST_A, **{"from": {"labels": {"team": "a"}}}))
    project.apply(workload("z", labels={"team": "a"}))
    again = decide(project.approver, task)
    assert again["state"] == "WAITING" and f"z.{project.tenant}" in again["message"]
    project.author.wait_task(decide(project.approver, again))


def test_only_an_operator_opens_private_addresses(project):
    task = project.hold(*PAIR, rule("a", to={"cidr": "10.0.0.5/32", "port": 80}))
    assert "an operator" in task["message"]
    assert refusal(decide, project.approver, task).code == "FORBIDDEN"
    project.author.wait_task(decide(project.director.operator, task))


def test_a_deleted_workloads_rule_lapses_and_is_judged_again_when_it_returns(project):
    project.author.wait_task(decide(project.approver, project.hold(*PAIR, rule("a"))))
    assert 'rule "a" has no effect' in "".join(project.delete("Workload", "s")["warnings"])
    project.apply(workload("other"))
    assert "by rule a" in project.hold(workload("s", ports=HTTPS))["message"]


def test_a_profile_is_reviewed_approved_and_signed(project):
    def delivered():
        return [each.body.decode() for (kind, _), each in node.directives.items()
                if kind == Kind.PROFILE]

    node, editor = project.node(), project.member("editor")
    project.apply(workload("x", node))
    task = project.hold(PROFILE.format("read, write"))
    assert "the baseline" in task["message"] and delivered() == []
    project.author.wait_task(decide(editor, task))
    assert f"tenant: {project.tenant}" in delivered()[0] and "signatures" in delivered()[0]

    task = project.hold(PROFILE.format("read, write, ptrace"))
    assert "ptrace, from the risk list" in task["message"]
    assert refusal(decide, editor, task).code == "FORBIDDEN"
    project.author.wait_task(decide(project.member("security"), task))
    assert project.get("Profile", "x")["status"]["risks"] == ["ptrace"]
    assert "ptrace" in delivered()[0]

    project.apply(PROFILE.format("read"))
    assert "ptrace" not in delivered()[0]
    task = project.author.delete("Profile", "x", project.namespace)
    project.author.wait_task(decide(editor, task))
    wait_for(lambda: delivered() == [])


@pytest.mark.parametrize("steps", [10**9, 1], ids=["settled", "undecided"])
def test_the_controller_finishes_a_comparison_that_is_too_long_for_the_server(make_director, steps):
    director = make_director(gate={"server_steps": 1, "steps": steps})
    with Simulation() as simulation:
        project = Project(director, simulation)
        task = project.propose(*PAIR, rule("read", http=GET_A))
        assert task["state"] == "PENDING"
        if steps == 1:
            task = project.author.wait_task(task, "WAITING")
            assert "(undecided)" in task["message"]
            project.author.wait_task(decide(project.approver, task))
            return
        project.author.wait_task(task)

        task = project.hold(rule("write", http=POST_A))
        assert "(write_method)" in task["message"]
        project.apply(workload("meanwhile"))
        project.author.wait_task(decide(project.approver, task))
        assert project.get("Rule", "write") is not None

        # A revocation does not queue for a comparison.
        assert project.author.delete("Rule", "write", project.namespace)["change"] is None


def test_a_change_that_nobody_approves_fails_and_is_pruned(make_director):
    director = make_director(gate={"keep": "100ms"}, timeouts={"reconcile": "20ms"})
    with Simulation() as simulation:
        project = Project(director, simulation)
        task = project.author.wait_task(project.propose(*PAIR, rule("a")), "FAILED")
        assert "nobody approved it" in task["message"]
        wait_for(lambda: project.author.list("Change", project.namespace) == [])
