"""Ethernet frames made by hand, as a guest with a raw socket could make them."""

import collections
import socket
import struct

BROADCAST = "ff:ff:ff:ff:ff:ff"
ICMP, TCP, UDP = 1, 6, 17
SYN, ACK = 0x02, 0x10

Heard = collections.namedtuple("Heard", "source_mac target_mac source target")


def _mac(text):
    return bytes.fromhex(text.replace(":", ""))


def _checked(data, offset, before=b""):
    """Fills in the checksum at that offset."""
    whole = before + data + b"\0" * (len(data) % 2)
    checksum = 0xffff - int.from_bytes(whole, "big") % 0xffff
    return data[:offset] + checksum.to_bytes(2, "big") + data[offset + 2:]


def ethernet(source, target, payload, kind=0x0800):
    return _mac(target) + _mac(source) + struct.pack("!H", kind) + payload


def arp(mac, address, asked, operation=1, claimed_mac=None, to=BROADCAST):
    return ethernet(mac, to, struct.pack(
        "!HHBBH6s4s6s4s", 1, 0x0800, 6, 4, operation, _mac(claimed_mac or mac),
        socket.inet_aton(address), bytes(6), socket.inet_aton(asked)), 0x0806)


def ip(source, target, protocol, payload, identifier=0, fragment=0):
    return _checked(struct.pack(
        "!BBHHHBBH4s4s", 0x45, 0, 20 + len(payload), identifier, fragment, 64, protocol, 0,
        socket.inet_aton(source), socket.inet_aton(target)), 10) + payload


def _transport(source, target, protocol, data, offset):
    pseudo = socket.inet_aton(source) + socket.inet_aton(target)
    return ip(source, target, protocol,
              _checked(data, offset, pseudo + struct.pack("!HH", protocol, len(data))))


def udp(source, target, source_port, target_port, data=b"data"):
    header = struct.pack("!4H", source_port, target_port, 8 + len(data), 0)
    return _transport(source, target, UDP, header + data, 6)


def tcp(source, target, source_port, target_port, flags=SYN):
    header = struct.pack("!HHIIBBHHH", source_port, target_port, 0 if flags & SYN else 1,
                         1 if flags & ACK else 0, 0x50, flags, 65535, 0, 0)
    return _transport(source, target, TCP, header, 16)


def icmp(source, target, kind=8, code=0, quoted=b""):
    return ip(source, target, ICMP, _checked(struct.pack("!BBHI", kind, code, 0, 0) + quoted, 2))


def fragments(packet, size, identifier):
    source, target = socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])
    payload = packet[20:]
    return [ip(source, target, packet[9], payload[start:start + size], identifier,
               start // 8 | (start + size < len(payload)) << 13)
            for start in range(0, len(payload), size)]


def vxlan(source, target, vni, frame):
    return udp(source, target, 50000, 4789, struct.pack("!II", 0x08000000, vni << 8) + frame)


def read(frame):
    """An IP packet's addresses; or those that an ARP frame gives as its sender's and target's."""
    source, target = (28, 38) if frame[12:14] == b"\x08\x06" else (26, 30)
    return Heard(frame[6:12].hex(":"), frame[:6].hex(":"),
                 *(socket.inet_ntoa(frame[start:start + 4]) for start in (source, target)))
