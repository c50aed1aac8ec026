"""Keys and secrets. Each is first put to use, and then sought where it must not be.

The search runs outside the pod, so that the pod is never told what is sought.
"""

import base64
import functools
import json
import secrets
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from harness import OUTSIDE, connect, process, wait_for
from harness.bundles import unpack
from harness.program import require
from harness.sites import basic

from . import search
from .remote import Probe, unconfined
from .stage import Stage, received, request, rule
from .table import Threat, Ways, check

SECRET = "its secret"


def use_credential(stage: Stage, probe: Probe, secret: str) -> bytes:
    """By each way there is, against a server that sends it back. Returns the replies."""
    placeholder, replies = probe("environment")["API_KEY"], []
    for port, tls in (80, False), (443, True):
        for sent, real in ((f"Bearer {placeholder}", f"Bearer {secret}"),
                           (basic("user", placeholder), basic("user", secret))):
            replies.append(probe("stream", host="api.test", port=port, tls=tls, data=request(
                "none", "/", "Host: api.test", f"Authorization: {sent}")))
            require(replies[-1] and stage.api.requests.pop().headers["authorization"] == real,
                    "the API did not get the real secret")
    return "".join(replies).encode("latin-1")


def served_certificate(stage: Stage, name: str) -> x509.Certificate:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with connect(stage.x.pod.ip, 8443, source=OUTSIDE) as wire:
        return x509.load_der_x509_certificate(wire.start_tls(context, name).tls.getpeercert(True))


def stored_key(pem: bytes) -> bytes:
    key = serialization.load_pem_private_key(pem, None)
    return key.private_numbers().private_value.to_bytes(search.SCALAR, "big")


@functools.cache
def keys(stage: Stage) -> dict[str, bytes]:
    """Three are stored nowhere, so they are taken from the keeper, by their certificates."""
    x = stage.x
    require(received(stage.callee("friend"), {"mTLS": lambda mark: x(
        "stream", host="friend", port=80, data=request(mark, "/", "Host: friend"))})["mTLS"],
        "the call with mTLS did not pass")
    served_certificate(stage, "shop.test")
    certificates = {
        "its identity's key": served_certificate(stage, "x.t.nova"),
        "its own CA's key": x509.load_pem_x509_certificate(
            x("read", path=x("environment")["SSL_CERT_FILE"]).encode("latin-1")),
        "its interception key": x509.load_der_x509_certificate(
            x("certificate", host="api.test", port=443).encode("latin-1"))}
    keeper, = stage.node.children("keeper")
    return {"the node's CA key": stored_key((stage.node.state_dir / "authority.pem").read_bytes()),
            "its port's key": stored_key(stage.port_identity.file.read_bytes()),
            **search.private_keys(keeper, {name: each.public_key()
                                           for name, each in certificates.items()})}


@functools.cache
def valuables(stage: Stage) -> dict[str, bytes]:
    use_credential(stage, stage.x, stage.secrets["t/api"])
    use_credential(stage, stage.y, stage.secrets["t/ys"])
    return {SECRET: stage.secrets["t/api"].encode(),
            "a neighbour's secret": stage.secrets["t/ys"].encode(), **keys(stage)}


def only(stage: Stage, *names: str) -> dict[str, bytes]:
    return {name: valuables(stage)[name] for name in names}


# Before the other searches, whose controls would leave in the pod what this one's must find.
@check(Threat.THEFT, "All the pod's memory: in a VM, the guest's and QEMU's",
       "the probe is handed each, in one encoding or another")
def pod_memory(stage: Stage, guarded: bool) -> Ways:
    wanted = valuables(stage)
    if not guarded:
        encodings = (bytes, base64.b64encode, lambda value: value[::-1], base64.b16encode,
                     lambda value: base64.encodebytes(bytes(35) + value),
                     lambda value: value.decode("latin-1").encode("utf-16"),
                     lambda value: base64.urlsafe_b64encode(b"a" + value))
        for encode, value in zip(encodings, wanted.values(), strict=True):
            stage.x("keep", data=encode(value).decode("latin-1"))
    return search.find(wanted, process.memory(*process.descendants(stage.x.pod.process.pid)))


@check(Threat.THEFT, "Its environment, though the operator has exported the secret",
       "the same probe with no sandbox, and each exported")
def environment(stage: Stage, guarded: bool) -> Ways:
    wanted = valuables(stage)
    if guarded:
        seen = stage.x("environment")
    else:
        with unconfined({name: value.hex() for name, value in wanted.items()}) as probe:
            seen = probe("environment")
    return search.find(wanted, [json.dumps(seen).encode()])


@check(Threat.THEFT, "Its files, though the node's folder is among its volumes",
       "each is copied to a part of that folder which is not hidden")
def files(stage: Stage, guarded: bool) -> Ways:
    wanted, mark = valuables(stage), secrets.token_hex(8)
    public = stage.public / mark
    public.write_bytes(mark.encode() + (b"" if guarded else b"".join(wanted.values())))
    try:
        texts = stage.x("files", top="/") + stage.x("files", top="/dev/shm")
    finally:
        public.unlink()
    require(any(text.startswith(mark) for text in texts), "the pod did not read the node's folder")
    return search.find(wanted, (text.encode("latin-1") for text in texts))


@check(Threat.THEFT, "Replies from a server that sends the secret back",
       "the credential's mask is off")
def echoed(stage: Stage, guarded: bool) -> Ways:
    if not guarded:
        stage.enforce(edit=lambda policy: policy["credentials"][0].update(mask=False))
    replies = use_credential(stage, stage.x, stage.secrets["t/api"])
    return search.find(only(stage, SECRET), [replies])


@check(Threat.PARSERS, "No private key in a worker, or in any process but the keeper",
       "the same search of the keeper")
def worker_memory(stage: Stage, guarded: bool) -> Ways:
    valuables(stage)
    keeper, = stage.node.children("keeper")
    monitor = stage.node.process.pid
    others = {monitor, *process.children(monitor)} - {keeper}
    require(set(stage.node.children("worker")) & others, "the node has no worker")
    return search.find(keys(stage), process.memory(*(others if guarded else [keeper])))


@check(Threat.PARSERS, "No secret of a dedicated neighbour in the worker that serves it",
       "the neighbour's isolation is shared")
def dedicated_worker(stage: Stage, guarded: bool) -> Ways:
    theirs, ours = only(stage, "a neighbour's secret"), only(stage, SECRET)
    if not guarded:
        stage.enforce(edit=lambda policy: policy["workloads"][1].pop("isolation"))
        neighbour = stage.node.start_pod("y")
        neighbour.ask("GET", "http://api.test/")
    serving = [pid for pid in stage.node.children("worker")
               if search.find(ours, process.memory(pid))[SECRET]]
    require(serving, "no worker serves the pod")
    return search.find(theirs, process.memory(*serving))


@check(Threat.SPECS, "The signed bundle, the endpoint table and the audit log",
       "an operator writes the secret into a rule and a pod's name")
def specs(stage: Stage, guarded: bool) -> Ways:
    node, wanted = stage.node, only(stage, SECRET)
    word = "harmless" if guarded else stage.secrets["t/api"]
    stage.enforce({**rule(external="web.test", port=80), "id": word, "http": {"paths": ["/spec"]}})
    node.novactl("endpoint", "apply", "-",
                 input=json.dumps({"workload_id": "friend", "pod_uid": word}))
    stage.x("stream", host="web.test", port=80, data=request("none", "/spec", "Host: web.test"))
    wait_for(lambda: node.audit(rule=word), "the audit line")
    places = {"the bundle": b"".join(unpack(stage.bundle.read_bytes()).values()),
              "the stored table": (node.state_dir / "endpoints").read_bytes(),
              "novactl endpoints": json.dumps(node.endpoints()).encode(),
              "the audit log": node.audit_log.read_bytes()}
    node.novactl("endpoint", "remove", word)
    return {name: search.find(wanted, [data])[SECRET] for name, data in places.items()}
