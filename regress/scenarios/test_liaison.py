"""A real node under a director: what it takes, what it refuses, and what it keeps.

The director is scripted, so that it can misbehave, in all but the last test.
"""

import pytest
import yaml

from conftest import POLICY
from harness import OUTSIDE, Authority, process, wait_for
from harness.bundles import Signer
from harness.fleet import Fleet
from harness.scripted_director import Script, ScriptedDirector
from harness.simulated_session import Kind, Outcome, Type, frame
from harness.spire import Agent
from harness.tenant import Tenant, workload
from test_spire import DOMAIN, ROOT, register

NO_RULES = POLICY.partition("rules:")[0]
APPLIED = (Outcome.APPLIED, "")
ORDER = "http://service-a/v1/orders/1"


@pytest.fixture
def script(tmp_path):
    made = Script(tmp_path)
    made.publish(POLICY)
    return made


@pytest.fixture
def director(network, script):
    return network.enter_context(ScriptedDirector(script))


@pytest.fixture
def add_node(network, director):
    with Fleet(network) as fleet:
        yield lambda directors=director, token="token-1", **config: \
            fleet.add_node(directors, token, "Node-1", **config)


def wait_failure(node, text):
    try:
        wait_for(lambda: text in node.status().get("director", {}).get("failure", ""))
    except TimeoutError:
        raise TimeoutError(f"no {text!r} in {node.status()}") from None


def test_node_joins_and_follows_its_bundle(add_node, script, director):
    node = add_node(director={"labels": {"zone": "a"}})
    node.serve("service-a")
    x = node.start_pod("x")
    assert x.ask("GET", ORDER).status == 200
    assert node.novactl("ca", "export").stdout == script.workloads.pem
    assert f"director      connected to {OUTSIDE}:8443\n" in node.novactl("status").stdout
    assert node.metric("nova_director_connected") == 1
    assert 0 < node.metric("nova_director_lease_seconds") <= 15

    script.publish(NO_RULES)
    assert script.outcome() == APPLIED
    assert x.ask("GET", ORDER).status == 403

    assert script.description["subnet"] == node.config["network"]["subnet"]
    assert (script.description["labels"], script.description["images"]) == ({"zone": "a"}, ["host"])
    node.reload(director={**node.config["director"], "cpus": 3})
    wait_for(lambda: script.description["capacity"]["cpuMillis"] == 3000, "the new room")
    assert node.metric("nova_director_sessions_total") == 1

    liaison = process.status(node.children("liaison")[0])
    assert (liaison["Uid"].split()[0], liaison["Seccomp"]) == ("60926", "2")
    assert "token-1" not in node.log() + (node.state_dir / "node.pem").read_text()


def test_node_without_a_director_starts_no_liaison(node):
    assert node.children("liaison") == []
    node.configure(policy=None, director={"url": "https://d.test", "ca": "d.crt"})
    assert "director needs a restart" in node.reload(check=False).stderr
    assert not any((node.state_dir / name).exists() for name in ("node.pem", "directives", "svids"))


def test_node_says_what_keeps_it_from_joining_and_joins_once_that_is_mended(add_node, script):
    node = add_node(token=None, start=False).start(wait=False)
    wait_failure(node, 'novactl token create node:node-1" in')
    assert not node.status()["ready"]
    node.write_secret("director/token", "a-guess")
    wait_failure(node, "it refuses this node: the token is unknown")
    node.write_secret("director/token", "\ufefftoken-1 \r")
    node.wait_ready()


def test_deleted_node_comes_back_only_with_a_new_token_and_a_new_key(add_node, script, director):
    node = add_node()
    old = director.peer.public_key().public_numbers()
    script.revoked.add(old)
    wait_failure(node, "the node was deleted")
    assert script.count(Type.JOIN) == 1
    script.tokens.add("token-2")
    node.write_secret("director/token", "token-2")
    node.wait_connected()
    assert director.peer.public_key().public_numbers() != old


def test_node_with_another_nodes_state_does_not_speak_as_that_node(add_node, script, director):
    node = add_node()
    node.stop()
    node.configure(node="node-2")
    wait_failure(node.start(wait=False), "the node's certificate has another node's name")
    assert script.count(Type.HELLO) == 1
    script.tokens.add("token-2")
    node.write_secret("director/token", "token-2")
    node.wait_connected()
    assert director.peer.subject.rfc4514_string() == "CN=node-2"


def test_token_is_not_shown_to_a_server_of_another_authority(add_node, network, script, tmp_path):
    impostor = network.enter_context(ScriptedDirector(script, 9443, Authority(tmp_path)))
    node = add_node(impostor, start=False).start(wait=False)
    wait_failure(node, "its certificate is refused")
    assert script.received == []


def test_only_what_the_directors_key_signed_for_this_node_takes_effect(add_node, script, tmp_path):
    node, other = add_node(), Script(tmp_path)
    revision = node.status()["bundle"]["revision"]
    script.put(Kind.TRUST, "trust", other.trust())
    script.publish(NO_RULES, signer=other.signer)
    assert script.outcome() == (Outcome.FAILED, "the director's CA did not certify the signing key")

    script.put(Kind.TRUST, "trust", script.trust())
    for options, why in (({"signer": other.signer}, "sign"), ({"node": "node-2"}, "node-2"),
                         ({"revision": revision - 1}, "older")):
        script.publish(NO_RULES, **options)
        result, said = script.outcome()
        assert result == Outcome.FAILED and why in said
    script.put(99, "from-a-later-version", b"?")
    assert script.outcome(99, "from-a-later-version")[0] == Outcome.FAILED
    assert (node.status()["rules"], node.status()["bundle"]["revision"]) == (1, revision)
    assert node.novactl("ca", "export").stdout == script.workloads.pem


def test_director_of_another_trust_domain_is_named(add_node):
    node = add_node(start=False, trust_domain="ours.test").start(wait=False)
    wait_failure(node, "director's trust domain is nova.internal, and trust_domain is ours.test")
    assert not node.status()["ready"]


def test_bad_frame_ends_only_the_session(add_node, script):
    node = add_node()
    script.send(200, "a frame of a later version")
    for count, data in enumerate((frame(Type.DIRECTIVE, Kind.BUNDLE), b"\xff" * 8), 2):
        node.wait_connected()
        script.send_bytes(data)
        wait_for(lambda: node.metric("nova_director_sessions_total") == count, "a new session")
    assert "it sent a malformed frame" in node.log() and "a frame is too large" in node.log()
    script.put(Kind.BUNDLE, "bundle", bytes(1 << 20))
    assert script.outcome()[0] == Outcome.FAILED
    assert node.status()["ready"]


def test_node_moves_on_from_a_director_that_dies_or_falls_silent(add_node, network, script,
                                                                 director):
    directors = [director, network.enter_context(ScriptedDirector(script, 8444))]
    node = add_node(directors)
    first = node.wait_connected()["address"]
    script.welcome = (50, 300)
    next(each for each in directors if each.url.endswith(first)).stop()
    wait_for(lambda: node.wait_connected()["address"] != first, "the other director")
    script.silent = True
    wait_for(lambda: "it has fallen silent" in node.log(), "the session to be given up")
    script.silent, script.welcome = False, (50, 30000)
    script.publish(NO_RULES)
    assert script.outcome() == APPLIED


def test_pods_outlive_a_restart_and_an_upgrade_while_the_node_is_cut_off(add_node, script):
    node = add_node()
    service_a, x = node.serve("service-a"), node.start_pod("x")
    node.cut_off()
    assert node.stop() == 0
    node.start()
    service_a.pod.wait_state("READY")
    assert x.wait_state("READY").ask("GET", ORDER).status == 200
    wait_failure(node, "cannot connect")

    old = node.children("liaison")
    node.novactl("upgrade")
    assert x.ask("GET", ORDER).status == 200
    wait_for(lambda: not process.alive(old[0]), "the old liaison to exit")
    y = node.start_pod("y", state="PENDING")
    wait_for(lambda: "no session with a director" in y.endpoint()["reason"], "a reason")

    script.publish(NO_RULES)
    node.reconnect()
    assert script.outcome() == APPLIED
    assert x.ask("GET", ORDER).status == 403
    y.wait_state("READY")
    assert (script.count(Type.JOIN), script.count(Type.CERTIFY)) == (1, 3)


def test_session_comes_back_after_any_childs_death_and_after_an_upgrade(add_node, script):
    node = add_node()
    node.serve("service-a")
    x = node.start_pod("x")
    for role in "liaison", "engine", "keeper", "dialer", None:
        if role:
            node.kill_child(node.children(role)[0])
        else:
            node.novactl("upgrade")
        script.publish(POLICY)
        assert script.outcome() == APPLIED, role
    assert x.ask("GET", ORDER).status == 200
    assert (len(node.children("liaison")), script.count(Type.CERTIFY)) == (1, 2)


def test_damaged_state_with_no_spare_is_replaced_but_for_the_nodes_key(add_node):
    node = add_node()
    node.stop()
    for spare in node.state_dir.glob("*.spare"):
        spare.unlink()
    for name in "directives", "svids", "bundle.tar.gz":
        (node.state_dir / name).write_text("damaged")
    node.start().stop()
    assert "directives: it is damaged" in node.log() and "svids: it is damaged" in node.log()

    key = node.state_dir / "node.pem"
    key.with_suffix(".pem.spare").unlink()
    key.write_text(damaged := key.read_text()[:-100])
    node.expected_deaths = 1
    assert node.start(wait=False).stop(None) == 1
    assert "node.pem: it is damaged" in node.log() and key.read_text() == damaged


def test_certificates_are_renewed_and_one_for_another_identity_is_refused(add_node, script):
    script.node_seconds = 2
    node = add_node(certificate_lifetime="2s")
    script.node_seconds = 3600
    x = node.start_pod("x")
    wait_for(lambda: script.count(Type.RENEW) and script.count(Type.CERTIFY) > 1, "renewals")
    script.identity = "spiffe://nova.internal/t/t/w/y"
    wait_for(lambda: "it has another identity" in x.wait_state("PENDING").endpoint()["reason"])


def test_spire_certifies_pods_in_the_directors_place(add_node, script):
    with Agent({DOMAIN: [ROOT]}) as agent:
        for name in "x", "service-a":
            register(agent, name)
        node = add_node(spire={"socket": str(agent.start().socket)})
        node.serve("service-a")
        assert node.curl("x", ORDER).status == 200
    assert (script.description["identity"], script.count(Type.CERTIFY)) == ("spire", 0)


def test_reload_refuses_a_ca_that_does_not_vouch_for_the_director(add_node, tmp_path):
    node = add_node()
    for text, cause in (("junk", "must be certificates in PEM"),
                        (Authority(tmp_path).pem, "to move the node to another fleet, restart it")):
        node.ca_file.write_text(text)
        assert cause in node.reload(check=False).stderr
    assert node.status()["director"]["connected"]


def test_profiles_come_and_go_with_their_directives(add_node, script, tmp_path):
    node = add_node(profiles={"require": True})
    assert "requires one, from its director" in node.run("x", "true").stderr

    def put(name, signer):
        path = tmp_path / "profile.yaml"
        path.write_text(yaml.safe_dump({"version": 1, "workload": name, "tenant": "t",
                                        "image": "host", "allow": ["read", "exit_group"]}))
        node.novactl("profile", "approve", "--key", signer.private, path)
        script.put(Kind.PROFILE, f"t/{name}/host", path.read_bytes())
        return script.outcome(Kind.PROFILE, f"t/{name}/host")[0]
    assert put("x", script.signer) == Outcome.APPLIED
    assert put("y", Signer(tmp_path)) == Outcome.FAILED
    assert "its profile is refused" in node.run("y", "true").stderr

    node.cut_off()
    node.stop()
    assert node.start().status()["profiles"] == {"required": True, "approved": 1, "refused": 1}
    del script.directives[Kind.PROFILE, "t/y/host"]
    node.reconnect()
    wait_for(lambda: node.status()["profiles"]["refused"] == 0, "the snapshot")
    script.put(Kind.PROFILE, "t/x/host", None)
    assert script.outcome(Kind.PROFILE, "t/x/host")[0] == Outcome.REMOVED
    assert node.status()["profiles"]["approved"] == 0


def test_runtime_policys_conditions_are_reported_as_they_change(add_node, script):
    script.publish(POLICY + "---\n" + yaml.safe_dump({
        "kind": "RuntimePolicy", "metadata": {"name": "watch"},
        "spec": {"mode": "enforce", "podSelector": {},
                 "behaviors": [{"network": {"deny": {"values": ["203.0.113.9"]}}}]}}))
    node = add_node()

    def matched():
        policy, = script.reports["bundle"]["policies"]
        return {each["type"]: each["status"] for each in policy["conditions"]}["PodsMatched"]
    assert script.outcome() == APPLIED and matched() == "False"
    node.start_pod("x")
    wait_for(lambda: matched() == "True", "the report")
    shown = node.runtime_status()[0]["watch"]
    assert script.reports["bundle"]["policies"][0].keys() == shown.keys()


def test_real_director_runs_a_call_across_nodes_that_outlasts_it(make_director, network, tmp_path):
    director = make_director(listen=f"{OUTSIDE}:7443", timeouts={"reconcile": "50ms"})
    tenant, port = Tenant(director), {"name": "https", "port": 443, "target_port": 8080,
                                      "mode": "mtls", "protocol": "http"}
    with Fleet(network) as fleet:
        def add(name):
            token = director.operator.create_token(f"node:{name}")
            return fleet.add_node(director, token, name, director={"pods": 1})
        near = add("near")
        tenant.run(workload("x"))
        far = add("far")
        task = tenant.apply(workload("service-a", ports=[port]), {
            "kind": "Rule", "metadata": {"name": "x-to-a"},
            "spec": {"from": {"workload": "x"}, "to": {"workload": "service-a", "port": "https"},
                     "http": {"methods": ["GET"], "paths": ["/v1/orders/1"]}}})
        service_a = far.placed_pod("service-a", "PENDING").http_server()
        tenant.client.wait_task(task)
        x = near.placed_pod("x")
        wait_for(lambda: x.ask("GET", ORDER).status == 200, "the call")
        assert service_a.requests[0].headers["x-nova-peer"].endswith(f"/prod.{tenant.name}/w/x")

        director.stop()
        far.stop()
        far.start()
        near.novactl("upgrade")
        service_a.pod.wait_state("READY")
        assert x.ask("GET", ORDER).status == 200

        director.start()
        near.wait_connected()
        far.wait_connected()
        director.command("backup", tmp_path / "backup")
        tenant.delete("Rule", "x-to-a")
        assert x.ask("GET", ORDER).status == 403

        # The nodes hold later bundles than the backup does, and must still come to follow it.
        director.stop()
        for path in director.state_dir.glob("*.db*"):
            path.unlink()
        director.command("restore", tmp_path / "backup")
        director.start()
        wait_for(lambda: x.ask("GET", ORDER).status == 200, "the rule to be back")
        tenant.delete("Rule", "x-to-a")
        assert x.ask("GET", ORDER).status == 403
        assert {pod["name"] for pod in tenant.pods()} == {x.name, service_a.pod.name}
