"""A tls port presents the operator's certificate, whose key stays in the keeper."""

import concurrent.futures
import contextlib
import ssl
import subprocess
import threading

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness import Authority, client_context, connect, process, wait_for
from harness.process import memory_holds

NAME = "shop.example.com"
CALLER = "203.0.113.7"
KEYS = {"rsa2048": lambda: rsa.generate_private_key(65537, 2048),
        "rsa3072": lambda: rsa.generate_private_key(65537, 3072),
        "p256": lambda: ec.generate_private_key(ec.SECP256R1()),
        "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
        "p521": lambda: ec.generate_private_key(ec.SECP521R1())}


def policy(**files):
    port = {"name": "web", "port": 443, "target_port": 8080, "mode": "tls", "protocol": "http"}
    return {"workloads": [{"name": "x", "tenant": "t"},
                          {"name": "shop", "tenant": "t", "ports": [{**port, **files}]}],
            "rules": [{"id": "all", "from": {"cidr": f"{CALLER}/32"}, "to": {"workload": "shop"}},
                      {"id": "x", "from": {"workload": "x"}, "to": {"workload": "shop"}}]}


NODE = {"policy": policy(certificate="tls.crt", key="tls.key"), "workers": 2}


class Pair:
    """A key, and a chain that needs its intermediate to reach the public root."""

    def __init__(self, issuer, kind="p256"):
        file = issuer.issue(NAME, key=KEYS[kind]()).file
        self.key, mark, rest = file.read_text().partition("-----BEGIN CERTIFICATE")
        self.chain = mark + rest
        self.leaf = ssl.PEM_cert_to_DER_cert(self.chain.removesuffix(issuer.pem))

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        (folder / "tls.crt").write_text(self.chain)
        (folder / "tls.key").write_text(self.key)
        return self


@pytest.fixture
def issuer(public_ca, tmp_path):
    return Authority(tmp_path, "Issuing CA", public_ca)


@pytest.fixture
def folder(node):
    (node.secrets_dir / "t").mkdir(exist_ok=True)
    return node.secrets_dir / "t"


@pytest.fixture
def call(public_ca):
    """Makes a request from outside, and returns the certificate that was presented."""
    def presented(shop, context=client_context(public_ca.file)):
        with connect(shop.pod.ip, 443, source=CALLER) as wire:
            assert wire.start_tls(context, NAME).ask("GET", "/", f"Host: {NAME}").status == 200
            return wire.tls.getpeercert(True)
    return presented


def test_each_kind_of_key_serves_each_version_of_tls(node, folder, issuer, public_ca, call):
    shop = node.serve("shop")
    older = client_context(public_ca.file)
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    for kind in KEYS:
        pair = Pair(issuer, kind).write(folder)
        node.reload()
        assert call(shop) == call(shop, older) == pair.leaf, kind


def test_each_rsa_signature_scheme_works(node, folder, issuer, public_ca):
    Pair(issuer, "rsa2048").write(folder)
    shop = node.serve("shop")
    for version, scheme in (("-tls1_2", "RSA+SHA256"), ("-tls1_2", "RSA+SHA512"),
                            ("-tls1_3", "RSA-PSS+SHA384"), ("-tls1_3", "RSA-PSS+SHA512")):
        subprocess.run(["openssl", "s_client", "-connect", f"{shop.pod.ip}:443", "-bind", CALLER,
                        version, "-sigalgs", f"{scheme}:ECDSA+SHA256", "-verify_return_error",
                        "-CAfile", public_ca.file], stdin=subprocess.DEVNULL, check=True)


def test_workload_still_sees_the_pods_own_identity(node, folder, issuer):
    Pair(issuer).write(folder)
    shop = node.serve("shop")
    assert node.curl("x", "http://shop/").status == 200
    assert shop.requests[0].headers["x-nova-peer"].endswith("/w/x")


@pytest.mark.node(policy=policy(certificate="both.pem", key="both.pem"))
def test_one_file_as_people_save_it(node, folder, issuer, call):
    pair = Pair(issuer)
    text = "\ufeff" + issuer.pem + "# ours\n" + pair.chain.removesuffix(issuer.pem) + pair.key
    (folder / "both.pem").write_bytes(text.replace("\n", " \r\n").rstrip().encode())
    assert call(node.serve("shop")) == pair.leaf


def test_only_the_keeper_holds_the_key(node, folder, issuer, call):
    pair = Pair(issuer, "rsa2048").write(folder)
    call(node.serve("shop"))
    prime = serialization.load_pem_private_key(pair.key.encode(), None).private_numbers().p
    forms = prime.to_bytes(128, "little")[32:], prime.to_bytes(128, "big")[32:], \
        pair.key.splitlines()[12].encode()
    assert [pid for pid in (node.process.pid, *process.children(node.process.pid))
            if memory_holds(pid, *forms)] == node.children("keeper")


@contextlib.contextmanager
def load(request):
    """Repeats the request in two threads, and gives the set of its results. None may fail."""
    stop, results = threading.Event(), set()

    def repeat():
        while not stop.wait(0.005):
            results.add(request())
    with concurrent.futures.ThreadPoolExecutor() as pool:
        threads = [pool.submit(repeat) for _ in range(2)]
        try:
            yield results
        finally:
            stop.set()
            for thread in threads:
                thread.result()


def test_rotation_by_a_symlink_swap_fails_no_request(node, folder, issuer, call):
    pairs = {kind: Pair(issuer, kind).write(folder / f"..{kind}")
             for kind in ("p256", "rsa2048", "p384")}
    (folder / "..data").symlink_to("..p256")
    for name in "tls.crt", "tls.key":
        (folder / name).symlink_to(f"..data/{name}")
    shop = node.serve("shop")
    with load(lambda: call(shop)) as seen:
        for kind, pair in pairs.items():
            (folder / "..next").symlink_to(f"..{kind}")
            (folder / "..next").rename(folder / "..data")
            wait_for(lambda: pair.leaf in seen, f"the {kind} certificate")


def test_half_written_files_leave_the_last_good_pair_in_force(node, folder, issuer, call):
    old, new = Pair(issuer).write(folder), Pair(issuer)
    shop = node.serve("shop")
    with load(lambda: call(shop)) as seen:
        for name, text, complaint in (
                ("tls.crt", new.chain[:-200], "tls.crt: a certificate in it is damaged or cut"),
                ("tls.crt", new.chain, "tls.key: the key is not the certificate's"),
                ("tls.key", new.key[:100], "tls.key: it holds no whole private key")):
            (folder / name).write_text(text)
            wait_for(lambda: complaint in node.log(), complaint)
        assert seen == {old.leaf}
        new.write(folder)
        wait_for(lambda: new.leaf in seen, "the new certificate")
    assert node.log().count("not the certificate's") == 1
    assert new.key.splitlines()[1] not in node.log()


def test_indented_issuer_is_not_silently_left_out_of_the_chain(node, folder, issuer, call):
    good, new = Pair(issuer).write(folder), Pair(issuer)
    shop = node.serve("shop")
    new.chain = new.chain.removesuffix(issuer.pem) + " \t" + issuer.pem
    new.write(folder)
    node.reload()
    assert call(shop) == good.leaf
    assert "tls.crt: a certificate in it is indented" in node.log()


def test_port_with_no_good_pair_fails_closed_and_says_why(node, folder, issuer, call):
    shop = node.serve("shop")
    with pytest.raises(ssl.SSLError, match="ALERT"):
        call(shop, client_context(node.trust_bundle(), check_name=False))
    assert "no good certificate" in node.wait_audit(verdict="deny")["reason"]
    assert f"{folder}/tls.crt: No such file" in node.log()
    pair = Pair(issuer).write(folder)

    def serves():
        with contextlib.suppress(ssl.SSLError):
            return call(shop) == pair.leaf
    wait_for(serves, "the port to open")


def test_reload_adds_renames_and_removes_the_certificate(make_node, issuer, call):
    node = make_node(policy())
    shop, pair = node.serve("shop"), Pair(issuer).write(node.secrets_dir / "t")
    node.reload(NODE["policy"])
    assert call(shop) == pair.leaf
    node.reload(policy(certificate="typo.crt", key="tls.key"))
    assert call(shop) == pair.leaf and "typo.crt: No such file" in node.log()
    node.reload(policy())
    assert call(shop, client_context(node.trust_bundle(), check_name=False)) != pair.leaf


def test_certificate_returns_with_a_new_keeper_or_worker(node, folder, issuer, call):
    pair = Pair(issuer).write(folder)
    shop = node.serve("shop")
    for role in "keeper", "worker":
        for pid in node.children(role):
            node.kill_child(pid)
        node.wait_ready()
        assert call(shop) == pair.leaf
