"""The channels' wire format, with its numbers read from the headers that define them."""

import ipaddress
import os
import pathlib
import re
import socket

from harness import PATIENCE

HEADERS = pathlib.Path(__file__).resolve().parents[2] / "privsep"
VERSION = 1


def _read_enums(*names):
    numbers = {}
    for name in names:
        text = re.sub(r"/\*.*?\*/", "", (HEADERS / name).read_text(), flags=re.DOTALL)
        for body in re.findall(r"enum \w+ \{(.*?)\}", text, flags=re.DOTALL):
            value = -1
            for constant, given in re.findall(r"(\w+)(?: = (\d+))?,", body):
                numbers[constant] = value = int(given) if given else value + 1
    return numbers


_NUMBERS = _read_enums("monitor.h", "control.h", "switch.h", "launch.h", "../proxy/child/peers.h",
                       "socket_requests.h", "bpf_requests.h", "runtime.h", "place.h",
                       "../proxy/metadata/roster.h", "../bpfprog/observation.h", "overlay.h")


def number(name):
    return _NUMBERS[name]


def address(text):
    return ipaddress.IPv6Address(text if ":" in text else "::ffff:" + text).packed


def _pack(field):
    field = _NUMBERS.get(field, field)
    if isinstance(field, int):
        return b"\xcf" + field.to_bytes(8, "big")
    field = os.fsencode(field)
    return b"\xc6" + len(field).to_bytes(4, "big") + field


def encode(*fields, version=VERSION):
    """The type comes first. A string that names a constant stands for its number."""
    return b"\xdd" + (len(fields) + 1).to_bytes(4, "big") + b"".join(map(_pack, (version, *fields)))


def _decode(data):
    fields, data = [], data[5:]
    while data:
        tag, width = data[0], 0 if data[0] < 0x80 else 1 << (data[0] & 3)
        value, data = int.from_bytes(data[1:1 + width], "big"), data[1 + width:]
        if 0xc4 <= tag <= 0xc6:
            value, data = data[:value], data[value:]
        fields.append(value if width else tag)
    return fields[1:]


class Channel:
    """Owns a SOCK_SEQPACKET socket, and the descriptors that arrive on it."""

    def __init__(self, sock):
        self.socket = sock
        self.socket.settimeout(PATIENCE)
        self.descriptors = []

    @classmethod
    def connect(cls, path):
        channel = cls(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        channel.socket.connect(str(path))
        return channel

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def receive(self):
        """The next message's type and fields, or None at the end."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 17, 1)
        except ConnectionResetError:
            return None
        self.descriptors += descriptors
        return _decode(data) if data else None

    def exchange(self, data, descriptors=()):
        socket.send_fds(self.socket, [data], descriptors)
        return self.receive()

    def call(self, *fields):
        """Sends a request to the monitor. Returns its errno, or None if it hung up."""
        reply = self.exchange(encode(*fields))
        return reply and reply[1]
