"""Real OPA verifies and loads our bundles. NOVA_OPA and NOVA_OLD_OPA name the programs."""

import contextlib
import json
import os
import subprocess
import urllib.request

import pytest

from harness import PATIENCE, Network, wait_for
from harness.bundles import BundleServer, Signer, pack, serving, unpack

CALL = {"direction": "egress", "source": "x", "dest_host": "api.test", "dest_port": 443,
        "method": "GET"}
# Unlike a rule, an object may hold control characters, nulls, and keys of any text.
CONTROLS = "".join(f"\\x{code:02x}" for code in [*range(1, 32), 0x7f, 0x85])
OBJECTS = rf"""---
kind: RuntimePolicy
metadata: {{ name: p, generation: 2, creationTimestamp: null }}
spec:
  mode: enforce
  podSelector: {{ matchLabels: {{ example.org/team: shop }} }}
  behaviors:
    - network:
        deny:
          values: ["*"]
          expression: |
            resource.get("v1", "configmaps", "default", "c").data.ips.split(",")
              .filter(a, size(a) > 0 && size(a) < 99)
---
kind: ConfigMap
metadata: {{ name: c }}
immutable: true
data: {{ ips: 192.0.2.1, Z: "{CONTROLS}", "<\u2028\e>": "\uFFFD", "\U0001F600": "", "\uFF5E": }}
---
{{ kind: Service, metadata: {{ name: s }}, spec: {{ ports: [{{ port: 443 }}] }} }}
---
{{ kind: Namespace, metadata: {{ name: t, labels: {{ stage: live }} }} }}
"""


def allowing(path):
    """Its claim has each kind of text that JSON writers escape in different ways."""
    return rf"""
workloads:
  - name: x
    tenant: t
    labels: {{ example.org/team: shop }}
    ports: [{{ name: web, port: 443, target_port: 8080, mode: tls, protocol: http }}]
rules:
  - id: out
    from: {{ workload: x }}
    to: {{ external: api.test, port: 443 }}
    http: {{ paths: ["{path}"] }}
  - id: in
    from:
      jwt:
        issuer: https://login.test/
        audience: x
        jwks: https://login.test/keys
        claims: {{ note: "<a&b> \" \\u00AB / é \u2027 \u2028 \u2029 \U0001F600" }}
    to: {{ workload: x, port: web }}
""" + OBJECTS


@pytest.fixture(params=["NOVA_OPA", "NOVA_OLD_OPA"])
def opa(request):
    with Network():
        yield os.environ[request.param]


def allows(path):
    """None while OPA has no answer."""
    body = json.dumps({"input": {**CALL, "path": path}}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError):
        with direct.open("http://127.0.0.1:8181/v1/data/nova/authz/allow", body) as reply:
            return json.load(reply).get("result")


def test_opa_verifies_a_file_and_refuses_what_was_not_signed(opa, tmp_path):
    signer, file = Signer(tmp_path), tmp_path / "bundle.tar.gz"
    flags = ["--verification-key", signer.public, "--signing-alg", "ES256", "--bundle", file]
    good = signer.compile(allowing("/one"), 7, "--node", "node-1")
    file.write_bytes(good)
    with serving(opa, *flags):
        wait_for(lambda: allows("/one"), "OPA to load the bundle")
        assert allows("/two") is False

    files = unpack(good)
    data = json.loads(files["data.json"])["nova"]["policy"]
    assert len(data["objects"]) == 4 and data["workloads"]["x.t.nova"]["labels"]
    wider = files["data.json"].replace(b"/one", b"/**")
    milder = files["data.json"].replace(b'"enforce"', b'"monitor"')
    for cause, archive in [
        ("digest mismatch", pack({**files, "data.json": wider})),
        ("digest mismatch", pack({**files, "data.json": milder})),
        ("digest mismatch", pack({**files, ".manifest": files[".manifest"].replace(b"7", b"8")})),
        ("not included in bundle signature", pack({**files, "more.rego": b"package nova.more"})),
        ("verif", Signer(tmp_path, "other").compile(allowing("/one"))),
    ]:
        file.write_bytes(archive)
        done = subprocess.run([opa, "run", "--skip-version-check", *flags], capture_output=True,
                              stdin=subprocess.DEVNULL, text=True, timeout=PATIENCE)
        assert done.returncode != 0 and cause in done.stdout + done.stderr


def test_opa_polls_for_bundles_and_finds_each_key_by_its_id(opa, tmp_path):
    old, new = Signer(tmp_path, "old"), Signer(tmp_path, "new")
    (tmp_path / "opa.json").write_text(json.dumps({
        "services": {"store": {"url": "http://127.0.0.1:8000"}},
        "bundles": {"nova": {"service": "store", "polling": {"long_polling_timeout_seconds": 30}}},
        "keys": {name: {"algorithm": "ES256", "key": signer.public.read_text()}
                 for name, signer in [(old.id, old), ("next", new)]}}))
    with BundleServer("127.0.0.1", 8000, old.compile(allowing("/one"))) as server:
        with serving(opa, "--config-file", tmp_path / "opa.json"):
            wait_for(lambda: allows("/one"), "the first bundle")
            server.publish(new.compile(allowing("/two"), 2, "--key-id", "next"))
            wait_for(lambda: allows("/two"), "the second bundle")
            assert allows("/one") is False
