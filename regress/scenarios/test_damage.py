"""Files in state_dir are cut short. Nothing that was acknowledged is lost, and nobody must help."""

import os
import signal

import pytest

from conftest import POLICY
from harness import load, wait_for
from harness.fleet import Fleet
from harness.load import Load
from harness.scripted_director import Script, ScriptedDirector
from test_director import works

NODE = load.NODE
CUTS = (lambda size: 0, lambda size: 16, lambda size: size // 2, lambda size: size - 2)
ORDER = "http://service-a/v1/orders/1"


def cut(path, where=CUTS[2]):
    """Returns what is left."""
    os.truncate(path, where(path.stat().st_size))
    return path.read_bytes()


def beside(path, ending):
    return path.with_name(f"{path.name}.{ending}")


def stored_files(daemon):
    """Whatever is there, so that a new file cannot go untested."""
    return {path for path in daemon.state_dir.iterdir()
            if path.is_file() and path.suffix not in (".spare", ".damaged", ".lock", ".next")}


def test_pods_and_the_ca_outlast_a_cut_at_any_point_under_load(node, network, public_ca):
    with Load(node, network, public_ca) as traffic:
        bundle, files = node.trust_bundle().read_text(), stored_files(node)
        assert {path.name for path in files} == {"endpoints", "authority.pem"}
        for number, where in enumerate(CUTS, 1):
            table = node.endpoints()
            node.stop(signal.SIGKILL)
            left = {path: cut(path, where) for path in files}
            node.start()
            traffic.wait_served()
            wait_for(lambda: node.endpoints() == table, "the same pods")
            for path in files:
                assert node.log().count(f"{path} was damaged: it is restored") == number
                assert beside(path, "damaged").read_bytes() == left[path]
                assert path.stat().st_mode == beside(path, "spare").stat().st_mode == 0o100600
        assert node.trust_bundle().read_text() == bundle

        # The last change before the damage is not lost, and no restart of the node is needed.
        last = node.start_pod("y").endpoint()
        for path in files:
            cut(path)
        node.kill_child(*node.children("engine"))
        node.kill_child(*node.children("keeper"))
        node.wait_ready()
        traffic.wait_served()
        assert last in node.endpoints() and node.trust_bundle().read_text() == bundle


def test_spare_that_is_cut_or_missing_is_made_again_and_revives_no_removed_file(node):
    node.run("x", "true", check=True)
    bundle = node.trust_bundle().read_text()
    node.stop()
    table, authority = node.state_dir / "endpoints", node.state_dir / "authority.pem"
    cut(beside(authority, "spare"))
    beside(table, "spare").unlink()  # as an earlier release leaves it
    node.start().stop()
    assert f"{authority}.spare differed from its file" in node.log()
    for path in table, authority:
        assert path.read_bytes() == beside(path, "spare").read_bytes()

    table.unlink()
    authority.unlink()
    assert node.start().start_pod("x").endpoint()["generation"] == 1
    assert node.trust_bundle().read_text() != bundle
    assert authority.read_bytes() == beside(authority, "spare").read_bytes()


def test_damage_to_both_copies_stops_the_start_and_both_are_left_alone(node):
    node.run("x", "true", check=True)
    node.stop()
    table = node.state_dir / "endpoints"
    table.write_bytes(flipped := table.read_bytes().replace(b"t/x", b"t/z"))
    left = cut(beside(table, "spare"))
    node.expected_deaths = 1
    assert node.start(wait=False).stop(None) == 1
    assert f"{table} is damaged" in node.log()
    assert (table.read_bytes(), beside(table, "spare").read_bytes()) == (flipped, left)


def test_node_of_a_fleet_loses_nothing_though_its_director_is_out_of_reach(network, tmp_path):
    script = Script(tmp_path)
    script.publish(POLICY)
    with ScriptedDirector(script) as director, Fleet(network) as fleet:
        node = fleet.add_node(director, "token-1", "node-1")
        node.serve("service-a")
        x, y = node.start_pod("x"), node.start_pod("y")
        revision = node.status()["bundle"]["revision"]
        node.cut_off()
        files = stored_files(node)
        assert {path.name for path in files} == {
            "endpoints", "authority.pem", "node.pem", "directives", "svids", "bundle.tar.gz",
            "bundle.revision"}
        for number, where in enumerate(CUTS, 1):
            node.stop(signal.SIGKILL)
            for path in files:
                cut(path, where)
            node.start()
            wait_for(lambda: x.ask("GET", ORDER).status == 200, "the old pod's call")
            assert y.ask("GET", ORDER).status == 403
            assert node.status()["bundle"]["revision"] == revision
            assert [path for path in files
                    if node.log().count(f"{path} was damaged: it is restored") != number] == []
        node.reconnect()
        node.wait_connected()
        assert node.log().count("joined the fleet") == 1


@pytest.mark.parametrize("where", CUTS[::2], ids=["to nothing", "by half"])
def test_director_restores_its_seal_and_root_but_needs_a_backup_of_its_database(
        make_director, where):
    director = make_director()
    operator = director.operator
    works(operator, "before")
    director.stop()
    database, seal = director.state_dir / "director.db", director.state_dir / "seal.key"
    whole = {path: path.read_bytes() for path in (seal, director.ca_file)}
    assert {path for path in stored_files(director) if not path.name.startswith(database.name)} == \
        {*whole, director.token_file}
    for path in whole:
        cut(path, where)
    director.start()
    works(operator, "after")
    for path, contents in whole.items():
        assert f"{path} was cut short" in director.log() and path.read_bytes() == contents
    director.stop()
    assert beside(seal, "spare").stat().st_mode == 0o100600

    director.command("backup", director.folder / "backup")
    cut(database, where)
    refusal = director.command(check=False)
    assert refusal.returncode == 1 and "restore a backup" in refusal.stderr
    database.unlink()
    director.command("restore", director.folder / "backup")
    seal.symlink_to(seal.rename(director.folder / "seal on another disk"))
    works(director.start().operator, "restored")
    assert not beside(seal, "spare").exists()
