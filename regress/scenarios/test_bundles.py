"""A node that takes its policy from signed bundles, in a file or from a server."""

import json
import shutil
import signal
import subprocess

import pytest

from harness import OUTSIDE, Authority, response, wait_for
from harness.bundles import BundleServer, Signer, pack, unpack
from harness.commands import check_config

URL = f"http://{OUTSIDE}:8000/node-1.tar.gz"
NGINX = """
daemon off; user root; pid {0}/pid; events {{}}
http {{
    access_log {0}/access; client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0};
    uwsgi_temp_path {0}; scgi_temp_path {0};
    server {{ listen {1}:8000; root {0}; }}
}}
"""


def allowing(path):
    return f"""
workloads: [{{ name: x, tenant: t }}]
rules:
  - id: out
    from: {{ workload: x }}
    to: {{ external: api.test, port: 80 }}
    http: {{ paths: ["{path}"] }}
"""


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path)


@pytest.fixture
def bundled(make_node, network, signer):
    """Makes a node, not started, with these keys under `bundle`."""
    network.http_server()

    def make(files=None, **bundle):
        node = make_node(start=False, dns={"hosts": {"api.test": OUTSIDE, "b.test": OUTSIDE}},
                         files={"policy.pub": signer.public.read_text(), **(files or {})})
        node.policy_file.unlink()
        node.configure(policy=None, bundle={"keys": ["policy.pub"], **bundle})
        return node
    return make


@pytest.fixture
def server(network, signer):
    with BundleServer(OUTSIDE, 8000, signer.compile(allowing("/one"), 5)) as made:
        yield made


def status(node):
    """Empty while there is no daemon to ask."""
    return json.loads(node.novactl("status", "--json", check=False).stdout or "{}")


def wait_bundle(node, **wanted):
    """Waits until each value is there, or for text, is part of what is there."""
    def has(bundle):
        return bundle and all(value in bundle[name] if value and isinstance(value, str)
                              else value == bundle[name] for name, value in wanted.items())
    wait_for(lambda: has(status(node).get("bundle")), f"a bundle with {wanted}")


def passes(pod, path):
    return pod.ask("GET", f"http://api.test{path}").status == 200


def test_a_new_revision_reaches_running_pods_by_long_poll(bundled, server, signer):
    node = bundled(url=URL + "?key=hush", interval="1h").start()
    pod = node.start_pod("x")
    assert passes(pod, "/one") and not passes(pod, "/two")
    wait_for(lambda: len(server.requests) == 2, "the long poll")
    assert server.requests[1].headers["if-none-match"] == server.etag
    assert server.requests[1].headers["prefer"] == "wait=30"

    node.config_file.write_text("a new bundle reads no file")
    server.publish(signer.compile(allowing("/two"), 6, "--node", "node-1"))
    wait_for(lambda: passes(pod, "/two"), "the new rule")
    assert not passes(pod, "/one")
    text = node.novactl("status").stdout
    assert f"revision 6, signed by key {signer.id}" in text and URL in text
    assert "hush" not in text + node.log()
    assert (node.metric("nova_bundle_revision"), node.metric("nova_bundle_current")) == (6, 1)


def blocking(hosts):
    return allowing("/**").replace("tenant: t", "tenant: t, labels: { app: x }") + f"""
---
kind: RuntimePolicy
metadata: {{ name: blocklist }}
spec:
  mode: enforce
  podSelector: {{ matchLabels: {{ app: x }} }}
  behaviors:
    - network:
        deny:
          expression: resource.get("v1", "configmaps", "t", "list").data.hosts.split(",")
---
{{ kind: ConfigMap, metadata: {{ name: list, namespace: t }}, data: {{ hosts: "{hosts}" }} }}
"""


def test_a_bundles_runtime_policy_is_evaluated_on_the_node(bundled, server, signer):
    server.publish(signer.compile(blocking("b.test, API.test"), 6, "--node", "node-1"))
    node = bundled(url=URL, interval="1h").start()
    pod = node.start_pod("x")
    assert not passes(pod, "/one")
    server.publish(signer.compile(blocking("b.test"), 7))
    wait_for(lambda: passes(pod, "/one"), "the shorter list")


def test_a_server_that_holds_requests_need_not_say_so(bundled, server, signer):
    server.content_type = "application/gzip"
    node = bundled(url=URL, interval="1h").start()
    wait_for(lambda: len(server.requests) == 2, "the long poll")
    server.publish(signer.compile(allowing("/two"), 6))
    wait_for(lambda: len(server.requests) == 3, "the next long poll")
    node.reload()
    wait_for(lambda: len(server.requests) == 5, "a whole fetch, and a long poll")
    server.publish(signer.compile(allowing("/two"), 7))
    wait_bundle(node, revision=7)


def test_bad_bundles_are_refused_and_change_nothing(bundled, server, signer, tmp_path):
    node = bundled(url=URL, interval="100ms").start()
    pod = node.start_pod("x")
    wide = allowing("/**")
    good = signer.compile(wide, 6)
    files = unpack(good)
    for result, cause, archive in [
        ("bad_signature", "no trusted key", Signer(tmp_path, "other").compile(wide, 6)),
        ("bad_signature", "data.json does not match", pack(
            {**unpack(signer.compile(allowing("/one"), 6)), "data.json": files["data.json"]})),
        ("bad_signature", "no signature", pack(
            {name: data for name, data in files.items() if name != ".signatures.json"})),
        ("malformed", '"more.rego" does not belong', pack({**files, "more.rego": b""})),
        ("malformed", "cut short", good[:-9]),
        ("other_node", "for the node node-2", signer.compile(wide, 6, "--node", "node-2")),
        ("other_node", "trust domain a.test", signer.compile(wide, 6, "--trust-domain", "a.test")),
        ("older", "4, is older than 5", signer.compile(wide, 4)),
        ("conflicting", "revision 5 had other contents", signer.compile(wide, 5)),
        ("invalid", "data.json", signer.sign({**files, "data.json": b"{}"})),
    ]:
        before = node.metric("nova_bundles_total", result=result)
        server.publish(archive)
        wait_bundle(node, refused=cause, revision=5)
        assert node.metric("nova_bundles_total", result=result) == before + 1
        assert cause in node.log()
        assert passes(pod, "/one") and not passes(pod, "/two")
    assert "refused     data.json" in node.novactl("status").stdout
    assert node.metric("nova_bundle_current") == 0
    server.publish(good)
    wait_bundle(node, revision=6, refused="")


def test_the_kept_bundle_serves_while_the_server_is_away(bundled, server, signer):
    node = bundled(url=URL).start()
    server.stop()
    node.stop()
    pod = node.start().start_pod("x")
    assert passes(pod, "/one")
    wait_bundle(node, revision=5, fetch_failure="cannot connect")

    # A kept bundle is verified too, and its loss lets in no older one.
    node.stop(signal.SIGKILL)
    kept = node.state_dir / "bundle.tar.gz"
    (node.state_dir / "bundle.tar.gz.spare").unlink()
    kept.write_bytes(pack({**unpack(kept.read_bytes()),
                           "data.json": unpack(signer.compile(allowing("/**")))["data.json"]}))
    with BundleServer(OUTSIDE, 8000, signer.compile(allowing("/**"), 4)) as again:
        node.start(wait=False)
        wait_bundle(node, revision=0, refused="older than 5")
        assert f"{kept}: warning: bundle refused: data.json does not match" in node.log()
        assert node.novactl("status", check=False).returncode == 1
        assert node.get("/healthz").status == 503
        assert not passes(pod, "/one")
        refusal = node.run("x", "true")
        assert refusal.returncode == 125 and "its bundle was refused" in refusal.stderr
        again.publish(signer.compile(allowing("/two"), 6))
        node.wait_ready()
        wait_for(lambda: passes(pod, "/two"), "the pod to be served again")

    node.stop()
    for name in "bundle.revision", "bundle.revision.spare":
        (node.state_dir / name).write_text("nova bundle revision 1\n6 ")
    node.expected_deaths += 1
    assert node.start(wait=False).stop(None) == 1
    assert "bundle.revision is damaged" in node.log()


def test_a_bundle_that_cannot_be_kept_is_enforced_and_kept_later(bundled, server):
    node = bundled(url=URL)
    obstacle = node.state_dir / "bundle.tar.gz.next"
    obstacle.mkdir(parents=True)
    node.start()
    wait_bundle(node, revision=5, kept=False)
    assert "cannot keep the bundle" in node.log()
    obstacle.rmdir()
    wait_bundle(node, kept=True)
    assert unpack((node.state_dir / "bundle.tar.gz").read_bytes())[".manifest"].count(b'"5"')


def test_keys_rotate_with_no_gap(bundled, server, signer, tmp_path):
    new = Signer(tmp_path, "new")
    node = bundled({"new.pub": new.public.read_text()}, url=URL, interval="100ms").start()
    pod = node.start_pod("x")

    server.publish(new.compile(allowing("/one"), 5))
    wait_bundle(node, refused="no trusted key", key=signer.id)
    node.configure(bundle={**node.config["bundle"], "keys": ["policy.pub", "new.pub"]})
    node.process.send_signal(signal.SIGHUP)
    wait_bundle(node, refused="", key=new.id, revision=5)

    server.stop()
    assert node.reload(bundle={**node.config["bundle"], "keys": "new.pub"}).stderr == ""
    node.novactl("policy", "verify", "--key", new.public, node.state_dir / "bundle.tar.gz")
    back = node.reload(bundle={**node.config["bundle"], "keys": "policy.pub"})
    assert f"key {new.id}, which is no longer listed" in back.stderr
    assert not status(node)["bundle"]["key_listed"]
    assert "no trusted key" in node.novactl("upgrade", check=False).stderr
    assert passes(pod, "/one")


def test_polling_outlasts_each_child_and_an_upgrade(bundled, signer, tmp_path):
    authority = Authority(tmp_path)
    node = bundled({"ca.crt": authority.pem}, url="https://b.test/bundle", ca="ca.crt",
                   auth="bearer")
    with BundleServer(OUTSIDE, 443, signer.compile(allowing("/1")),
                      authority.server_context("b.test")) as server:
        node.start(wait=False)
        wait_bundle(node, revision=0, fetch_failure="cannot read bundle_auth/token")
        assert server.requests == []
        node.write_secret("bundle_auth/token", "\ufeffhush-1 \r")
        node.reload()
        node.wait_ready()
        assert server.requests[0].headers["authorization"] == "Bearer hush-1"
        pod = node.start_pod("x")
        node.write_secret("bundle_auth/token", "hush-2")

        for revision, role in enumerate(["fetcher", "keeper", "dialer", "engine", None], 2):
            if role:
                node.kill_child(*node.children(role))
            else:
                node.novactl("upgrade")
            server.publish(signer.compile(allowing(f"/{revision}"), revision))
            wait_bundle(node, revision=revision)
        wait_for(lambda: passes(pod, "/6"), "the last rule")
        server.publish(signer.compile(allowing("/5"), 5))
        wait_bundle(node, refused="older than 6")
        assert server.requests[-1].headers["authorization"] == "Bearer hush-2"

        node.reload(bundle={**node.config["bundle"], "ca": None})
        wait_bundle(node, revision=6, fetch_failure="the server's certificate is refused")
    assert "hush" not in node.log()


def test_nginx_serves_bundles_as_static_files(bundled, signer, tmp_path):
    (tmp_path / "conf").write_text(NGINX.format(tmp_path, OUTSIDE))
    node = bundled(url=URL, interval="100ms")
    with subprocess.Popen(["/usr/sbin/nginx", "-e", "stderr", "-c", tmp_path / "conf"]) as nginx:
        try:
            node.start(wait=False)
            wait_bundle(node, revision=0, fetch_failure="answered 404")
            assert "no bundle has come yet" in status(node)["reason"]
            for revision, path in (1, "/one"), (2, "/a/much/longer/path/**"):
                node.novactl("policy", "compile", "-p", "-", "--key", signer.private, "--revision",
                             revision, "-o", tmp_path / "node-1.tar.gz", input=allowing(path))
                wait_bundle(node, revision=revision, fetch_failure="")
            wait_for(lambda: '" 304 ' in (tmp_path / "access").read_text(), "a conditional request")
        finally:
            nginx.terminate()


def test_a_server_cannot_send_more_than_a_bundle_may_hold(bundled, network):
    network.http_server(port=8000, respond=lambda request: response(bytes((32 << 20) + 1)))
    wait_bundle(bundled(url=URL).start(wait=False), fetch_failure="larger than 32768 KiB")


def test_a_bundle_in_a_file_follows_reloads(bundled, signer):
    node = bundled(file="bundle.tar.gz")
    file = node.config_file.with_name("bundle.tar.gz")

    assert f"{file}: bundle refused: cannot read it: No such file" in check_config(node).stderr
    file.write_bytes(signer.compile(allowing("/one"), 2))
    assert check_config(node).returncode == 0
    pod = node.start().start_pod("x")
    assert passes(pod, "/one") and node.children("fetcher") == []
    learner = "---\nworkloads: [{ name: y, tenant: t, learn: true }]\n"
    file.write_bytes(signer.compile(allowing("/two") + learner, 3))
    node.reload()
    assert passes(pod, "/two") and "y.t is learning" in node.log()

    # A reload that fails for another cause spends no revision.
    file.write_bytes(signer.compile(allowing("/**"), 9))
    vault = {"url": "https://v.test", "ca": "missing.crt"}
    assert "missing.crt" in node.reload(check=False, vault=vault).stderr
    file.write_bytes(signer.compile(allowing("/**"), 2))
    refusal = node.reload(check=False, vault=None)
    assert refusal.returncode == 1 and "2, is older than 3" in refusal.stderr
    node.stop(signal.SIGKILL)
    node.start()
    wait_bundle(node, revision=3, refused="older than 3")

    assert "needs a restart" in node.reload(allowing("/**"), check=False, bundle=None).stderr
    shutil.copy(signer.private, file.with_name("policy.pub"))
    node.configure(bundle={"file": str(file), "keys": "policy.pub"})
    assert "private" in node.reload(check=False).stderr
    assert passes(pod, "/two") and not passes(pod, "/one")
