"""A node's end of nova-session(7), frame by frame. It shares no code with the product's."""

import dataclasses
import enum
import ipaddress
import json
import os
import socket
import ssl
import urllib.parse

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .wait import PATIENCE

VERSION = 1
PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER

Type = enum.IntEnum("Type", {
    "JOIN": 1, "HELLO": 2, "DESCRIBE": 3, "HEARTBEAT": 4, "OUTCOME": 5, "REPORT": 6, "CERTIFY": 7,
    "RENEW": 8, "JOINED": 32, "REFUSED": 33, "WELCOME": 34, "DIRECTIVE": 35, "SYNCED": 36,
    "LEASE": 37, "CERTIFIED": 38, "CONSOLE": 64})
Kind = enum.IntEnum("Kind", "TRUST PROFILE BUNDLE ADDRESSES POD NETWORK")
Outcome = enum.IntEnum("Outcome", "APPLIED FAILED REMOVED")
Refusal = enum.IntEnum("Refusal", "UNAVAILABLE TOKEN REVOKED REPLACED INVALID VERSION")


class Refused(ConnectionError):
    def __init__(self, code, why):
        self.code = Refusal(code)
        super().__init__(f"{self.code.name}: {why.decode()}")


def _pack(field):
    if isinstance(field, int):
        return b"\xcf" + field.to_bytes(8, "big")
    if isinstance(field, ipaddress.IPv4Address):
        field = bytes(10) + b"\xff\xff" + field.packed
    if isinstance(field, dict):
        field = json.dumps(field)
    field = os.fsencode(field)
    return b"\xc6" + len(field).to_bytes(4, "big") + field


def frame(*fields):
    """The type comes first. A dictionary goes as JSON."""
    body = b"\xdd" + (len(fields) + 1).to_bytes(4, "big") + b"".join(map(_pack, (1, *fields)))
    return len(body).to_bytes(4, "big") + body


def take_frame(unread):
    """Removes the first frame from a bytearray, and returns its type and fields; or None."""
    end = 4 + int.from_bytes(unread[:4], "big")
    if len(unread) < end:
        return None
    fields, at = [], 9
    while at < end:
        tag = unread[at]
        width = 0 if tag < 0x80 else 1 << (tag & 3)
        value = int.from_bytes(unread[at + 1:at + 1 + width], "big") if width else tag
        at += 1 + width
        if 0xc4 <= tag <= 0xc6:
            value, at = bytes(unread[at:at + value]), at + value
        fields.append(value)
    del unread[:end]
    return fields[1:]


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def public(key):
    return key.public_key().public_bytes(DER, serialization.PublicFormat.SubjectPublicKeyInfo)


@dataclasses.dataclass
class Identity:
    name: str
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def joined(cls, key, name, der):
        return cls(name.decode(), key, x509.load_der_x509_certificate(der))

    def load_into(self, context):
        with open(os.memfd_create("identity"), "wb", buffering=0) as file:
            file.write(self.certificate.public_bytes(PEM) + self.key.private_bytes(
                PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")


class Session:
    """One connection to a director, which is anything with a `url` and a `ca_file`."""

    def __init__(self, director, identity=None):
        url = urllib.parse.urlsplit(director.url)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(director.ca_file)
        context.set_alpn_protocols(["nova-session"])
        if identity:
            identity.load_into(context)
        with socket.create_connection((url.hostname, url.port), PATIENCE) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket = context.wrap_socket(plain, server_hostname=url.hostname)
        self.unread = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def send(self, *fields):
        self.socket.sendall(frame(*fields))
        return self

    def receive(self):
        """The next frame's type and fields. Raises Refused, or ConnectionError at the end."""
        while (fields := take_frame(self.unread)) is None:
            if not (data := self.socket.recv(1 << 16)):
                raise ConnectionAbortedError("the director has hung up")
            self.unread += data
        if fields[0] == Type.REFUSED:
            raise Refused(*fields[1:])
        return fields

    def expect(self, wanted):
        """The fields of the next frame of that type."""
        while (fields := self.receive())[0] != wanted:
            pass
        return fields[1:]


def join(director, token, name="", key=None):
    """Spends the token, and returns the node's Identity."""
    key = key or new_key()
    with Session(director) as session:
        session.send(Type.JOIN, VERSION, name, public(key), token)
        return Identity.joined(key, *session.expect(Type.JOINED))
