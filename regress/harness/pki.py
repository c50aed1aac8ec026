"""Certificate authorities for mocks and for callers outside."""

import dataclasses
import datetime
import ipaddress
import pathlib
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


def client_context(trusted, identity=None, check_name=True):
    """Trusts the certificates in that file, and presents the identity if asked for one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = check_name
    context.load_verify_locations(trusted)
    if identity:
        context.load_cert_chain(identity.file)
    return context


@dataclasses.dataclass
class Identity:
    """A file with a key, its certificate and any intermediates."""

    file: pathlib.Path

    def server_context(self):
        """Its `server_names` lists the name that each client asked for."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.file)
        context.server_names = names = []
        context.sni_callback = lambda connection, name, _: names.append(name)
        return context


def _alternative_name(text):
    if "://" in text or text.startswith("nova:"):
        return x509.UniformResourceIdentifier(text)
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        return x509.DNSName(text)


def _subject(cn, ou=None):
    parts = ((NameOID.ORGANIZATIONAL_UNIT_NAME, ou), (NameOID.COMMON_NAME, cn))
    return x509.Name([x509.NameAttribute(kind, value) for kind, value in parts if value])


class Authority:
    """A root, or an intermediate under `parent`. Its certificate is `pem`, and is in `file`."""

    def __init__(self, folder, name="Test CA", parent=None):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject(name)
        certificate = (parent or self)._sign(self._name, self._key, [
            (x509.BasicConstraints(ca=True, path_length=None), True)])
        self._chain = certificate + parent._chain if parent else b""
        self.pem = certificate.decode()
        self.file = self._write(certificate)

    def _write(self, data):
        with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".pem", delete=False) as file:
            file.write(data)
        return pathlib.Path(file.name)

    def _sign(self, subject, key, extensions, days=1):
        now = datetime.datetime.utcnow()
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(),
            now - datetime.timedelta(days=2), now + datetime.timedelta(days=days))
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)

    def issue(self, *names, cn="test", ou=None, expired=False, key=None):
        """An Identity for these DNS names, addresses and URIs."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        extensions = [(x509.BasicConstraints(ca=False, path_length=None), True)]
        if names:
            extensions.append((x509.SubjectAlternativeName(map(_alternative_name, names)), False))
        certificate = self._sign(_subject(cn, ou), key, extensions, -1 if expired else 1)
        secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8,
                                   serialization.NoEncryption())
        return Identity(self._write(secret + certificate + self._chain))

    def certify(self, public_key, *names, seconds=3600, subject="test"):
        """A certificate for a key that is held elsewhere, as an SVID has them."""
        now = datetime.datetime.utcnow()
        builder = x509.CertificateBuilder(
            self._name, _subject(subject), public_key, x509.random_serial_number(),
            now - datetime.timedelta(minutes=1), now + datetime.timedelta(seconds=seconds + 1))
        for extension in (x509.BasicConstraints(ca=False, path_length=None),
                          x509.KeyUsage(True, *[False] * 8),
                          x509.SubjectAlternativeName(map(_alternative_name, names))):
            builder = builder.add_extension(extension, False)
        return builder.sign(self._key, hashes.SHA256())

    def crl(self, *revoked, expired=False, encoding=PEM):
        """The bytes of a CRL that revokes these identities and authorities."""
        now = datetime.datetime.utcnow()
        builder = x509.CertificateRevocationListBuilder(
            self._name, now - datetime.timedelta(days=2),
            now + datetime.timedelta(days=-1 if expired else 1))
        for holder in revoked:
            serial = x509.load_pem_x509_certificate(holder.file.read_bytes()).serial_number
            builder = builder.add_revoked_certificate(
                x509.RevokedCertificateBuilder(serial, now).build())
        return builder.sign(self._key, hashes.SHA256()).public_bytes(encoding)

    def server_context(self, *names):
        return self.issue(*names).server_context()
