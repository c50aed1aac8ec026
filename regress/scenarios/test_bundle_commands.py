"""novactl policy compile and verify, and the other commands given a bundle."""

import hashlib
import json
import os

import pytest

from harness.bundles import Signer, pack, unpack
from harness.commands import policy

POLICY = """
workloads:
  - { name: x, tenant: t, nodes: [node-1] }
  - { name: y, tenant: t, nodes: [node-2] }
rules:
  - { id: x-out, from: { workload: x }, to: { external: x.test, port: 443 } }
  - { id: y-out, from: { workload: y }, to: { external: y.test, port: 443 } }
"""
COMPILE = ("compile", "-p", "policy.yaml", "--key", "policy.key", "-o", "out.tar.gz")


@pytest.fixture
def signer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.yaml").write_text(POLICY)
    return Signer(tmp_path)


def test_the_same_policy_gives_the_same_signed_bytes(signer, tmp_path):
    assert policy(*COMPILE).stdout == (
        f"ok: revision 1 for any node, 2 workloads, 2 rules, signed by key {signer.id}\n")
    archive = (tmp_path / "out.tar.gz").read_bytes()
    (tmp_path / "other").mkdir()
    (tmp_path / "other/a.yml").write_text("\ufeff" + POLICY.replace("\n", " \r\n"))
    os.utime("other/a.yml", (0, 0))
    policy("compile", "-p", ".", "--key", "../policy.key", "-o", "again", cwd="other", umask=0o77,
           env={"TZ": "UTC-9"})
    assert (tmp_path / "other/again").read_bytes() == archive
    assert archive[4:8] == bytes(4), "gzip's time"

    files = unpack(archive)
    header, claims = signer.verify(files)
    assert header == {"alg": "ES256", "kid": signer.id}
    for name in ".manifest", "data.json":
        assert files[name].decode() == json.dumps(
            json.loads(files[name]), sort_keys=True, separators=(",", ":"))
    assert {each["name"]: each["hash"] for each in claims["files"]} == {
        name: hashlib.sha256(files[name]).hexdigest()
        for name in (".manifest", "authz.rego", "data.json")}


def test_a_nodes_bundle_is_verified_and_explained(signer, tmp_path):
    policy(*COMPILE, "--node", "node-1", "--revision", "7", check=True)
    files = unpack((tmp_path / "out.tar.gz").read_bytes())
    assert b"x.test" in files["data.json"] and b"y.test" not in files["data.json"]
    verify = ("verify", "--key", "policy.pub", "out.tar.gz")
    shown = json.loads(policy(*verify, "--json", "--node", "node-1").stdout)
    assert (shown["revision"], shown["node"], shown["key"]) == (7, "node-1", signer.id)
    assert "is for the node node-1" in policy(*verify, "--node", "node-2").stderr

    assert "is not checked here" in policy("check", "out.tar.gz", check=True).stderr
    assert "x-out" in policy("explain", "-p", "out.tar.gz", "x", "x.test:443", check=True).stdout
    assert "together" in policy("check", "out.tar.gz", "policy.yaml").stderr
    assert "own files" in policy("compile", "-p", "out.tar.gz", *COMPILE[3:5], "-o", "b").stderr

    (tmp_path / "out.tar.gz").write_bytes(
        pack({**files, ".manifest": files[".manifest"].replace(b'"7"', b'"8"')}))
    for refusal in policy(*verify), policy("check", "out.tar.gz"):
        assert refusal.returncode == 1 and ".manifest does not match" in refusal.stderr


def test_a_mistake_leaves_every_file_as_it_was(signer, tmp_path):
    (tmp_path / "out.tar.gz").write_text("the last bundle")
    (tmp_path / "bad.yaml").write_text("rulez: []\n")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for status, cause, arguments in [
        (2, "usage:", COMPILE[:-2]),
        (2, "--revision takes", (*COMPILE, "--revision", "0")),
        (2, "--revision takes", (*COMPILE, "--revision", "v1")),
        (2, "--node takes", (*COMPILE, "--node", "")),
        (2, "which is an input", (*COMPILE, "-o", "./policy.key")),
        (1, "bad.yaml:1:1:", (*COMPILE, "-p", "bad.yaml")),
        (1, "nobody", (*COMPILE, "--workload", "nobody")),
        (1, "policy.pub: ", (*COMPILE[:4], "policy.pub", *COMPILE[5:])),
        (1, "cannot write no/out", (*COMPILE, "-o", "no/out")),
    ]:
        result = policy(*arguments)
        assert (result.returncode, result.stdout) == (status, "") and cause in result.stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
