"""Signing keys, policy bundles taken apart and put together again, and a server for them."""

import base64
import contextlib
import hashlib
import io
import json
import re
import subprocess
import tarfile
import threading

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from .node import BUILD
from .servers import HttpServer, listen, response
from .wait import PATIENCE

PEM = serialization.Encoding.PEM
ES256 = ec.ECDSA(hashes.SHA256())


def _encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _decode(text):
    return base64.urlsafe_b64decode(text + "==")


def unpack(archive):
    """Each file's bytes, by its name."""
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def pack(files):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as tar:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            tar.addfile(member, io.BytesIO(contents))
    return output.getvalue()


@contextlib.contextmanager
def serving(opa, *flags):
    """Runs that OPA program as an agent on its usual port."""
    with subprocess.Popen([opa, "run", "--server", "--addr", "127.0.0.1:8181",
                           "--skip-version-check", "--log-level", "error", *flags]) as agent:
        try:
            yield
        finally:
            agent.kill()


class Signer:
    """A new key, in the files `private` and `public`."""

    def __init__(self, folder, name="policy"):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.private, self.public = folder / f"{name}.key", folder / f"{name}.pub"
        self.private.write_bytes(self._key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        self.public.write_bytes(self._key.public_key().public_bytes(PEM, form))
        self.id = hashlib.sha256(
            self._key.public_key().public_bytes(serialization.Encoding.DER, form)).hexdigest()[:16]

    def compile(self, policy, revision=1, *flags):
        """The bytes of a bundle for this YAML text."""
        result = subprocess.run(
            [BUILD / "sbin/novactl", "policy", "compile", "-p", "-", "--key", self.private, "-o",
             "-", "--revision", str(revision), *flags],
            input=policy.encode(), capture_output=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def public_key(self):
        return self._key.public_key()

    def token(self, payload):
        """A compact JWS."""
        signed = _encode(b'{"alg":"ES256"}') + b"." + _encode(payload)
        numbers = utils.decode_dss_signature(self._key.sign(signed, ES256))
        return signed + b"." + _encode(b"".join(number.to_bytes(32, "big") for number in numbers))

    def sign(self, files):
        """A bundle of these files, whatever they hold."""
        listed = [{"name": name, "hash": hashlib.sha256(data).hexdigest(), "algorithm": "SHA-256"}
                  for name, data in files.items() if name != ".signatures.json"]
        token = self.token(json.dumps({"files": listed}).encode())
        return pack({**files, ".signatures.json": b'{"signatures":["%s"]}' % token})

    def verify(self, files):
        """The header and the claims of the bundle's token. Raises unless this key signed it."""
        token, = json.loads(files[".signatures.json"])["signatures"]
        signed, _, signature = token.rpartition(".")
        raw = _decode(signature)
        self._key.public_key().verify(utils.encode_dss_signature(
            int.from_bytes(raw[:32], "big"), int.from_bytes(raw[32:], "big")),
            signed.encode(), ES256)
        return [json.loads(_decode(part)) for part in signed.split(".")]


class BundleServer(HttpServer):
    """Serves the last that was published, and holds a request for as long as it prefers."""

    content_type = "application/vnd.openpolicyagent.bundles"

    def __init__(self, address, port, archive=None, tls=None):
        self._archive, self._stopped = archive, False
        self._news = threading.Condition()
        super().__init__(listen(address, port), self._answer, tls)

    @property
    def etag(self):
        return f'"{hashlib.sha256(self._archive).hexdigest()}"'

    def publish(self, archive):
        with self._news:
            self._archive = archive
            self._news.notify_all()

    def _answer(self, request):
        known = request.headers.get("if-none-match")
        wait = re.search(r"wait=(\d+)", request.headers.get("prefer") or "wait=0")
        with self._news:
            if self._archive is None:
                return response(b"", 404)
            if not self._news.wait_for(lambda: self._stopped or self.etag != known, int(wait[1])):
                return response(b"", 304)
            return response(self._archive, headers=[
                f"ETag: {self.etag}", f"Content-Type: {self.content_type}"])

    def stop(self):
        super().stop()
        with self._news:
            self._stopped = True
            self._news.notify_all()
