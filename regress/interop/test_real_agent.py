"""The agent's cases, against real OPA with a signed bundle, confined as nova-opa(7) says."""

import contextlib
import json
import os
import re
import subprocess

import pytest

from harness import BUILD, connect, wait_for
from harness.bundles import Signer, serving
from harness.node import ROOT
from opa_cases import *  # noqa: F401, F403
from opa_cases import PORT

MANUAL = (ROOT / "man/nova-opa.7").read_text()
CONFINEMENT = re.search(r"package system.authz.*?\n}\n", MANUAL, re.S)


def ask(method, path):
    with connect("127.0.0.1", PORT) as wire:
        return wire.ask(method, path, "Host: opa", body=b"{}")


def decides():
    with contextlib.suppress(OSError):
        return "result" in ask("POST", "/v1/data/nova/authz/allow").json()


class RealAgent(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.signer, self.stop = folder, Signer(folder), self.close

    def serve(self, policy):
        bundle, confinement = self.folder / "bundle.tar.gz", self.folder / "api.rego"
        subprocess.run([BUILD / "sbin/novactl", "policy", "compile", "-p", policy, "--key",
                        self.signer.private, "-o", bundle], check=True)
        confinement.write_text(CONFINEMENT[0])
        config = self.folder / "opa.json"
        config.write_text(json.dumps({
            "bundles": {"nova": {"resource": f"file://{bundle}", "signing": {"keyid": "nova"}}},
            "keys": {"nova": {"algorithm": "ES256", "key": self.signer.public.read_text()}}}))
        self.enter_context(serving(
            os.environ["NOVA_OPA"], "--config-file", config, "--authorization=basic", confinement))
        wait_for(decides, "OPA to load the bundle")


@pytest.fixture
def agent(network, tmp_path):
    with RealAgent(tmp_path) as made:
        yield made


def test_the_agent_takes_no_new_rules(node):
    assert ask("PUT", "/v1/policies/own").status == ask("PUT", "/v1/data/own").status == 401
