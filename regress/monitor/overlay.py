"""A real root helper for VPCs, with the test as the engine. A plan is a list of records."""

import collections
import fcntl
import ipaddress
import os
import struct

from harness import BUILD

from .helper import RootHelper
from .protocol import encode, number

UNDERLAY, METADATA = "10.62.0.1", "169.254.77.7"
VNI_START, VNI_END = 10000, 10999
BLOCKED, DHCP_CLIENT, INGRESS, EGRESS = 1, 2, 4, 8
ROUTER_MAC, PODS_MAC, METADATA_MAC = (f"02:6e:76:00:00:0{each}" for each in (1, 2, 3))
PROTOCOLS = {"any": 0, "icmp": 1, "tcp": 6, "udp": 17}

Reply = collections.namedtuple("Reply", "error fault flows added removed repaired results")
Result = collections.namedtuple("Result", "error cookie flows why")


def _ip(text):
    return int(ipaddress.ip_address(text))


def _range(text):
    address, _, length = text.partition("/")
    return _ip(address), int(length or 32)


def mac_bytes(text):
    return bytes.fromhex(text.replace(":", ""))


def mac_of(address):
    return "52:54:" + ipaddress.ip_address(address).packed.hex(":")


def _record(kind, layout, *fields):
    return struct.pack("I" + layout, number(f"OVERLAY_{kind}"), *fields).ljust(36, b"\0")


def network(vni, cidr, router_host="0.0.0.0", mtu=1450):
    return _record("NETWORK", "5I", vni, mtu, *_range(cidr), _ip(router_host))


def peer(address):
    return _record("PEER", "I", _ip(address))


def member(address, host=UNDERLAY):
    return _record("MEMBER", "2I6s", _ip(address), _ip(host), mac_bytes(mac_of(address)))


def segment(cidr, gateway):
    return _record("SEGMENT", "3I", *_range(cidr), _ip(gateway))


def address_set(identifier, addresses):
    return [_record("SET", "I", identifier),
            *(_record("SET_ADDRESS", "I", _ip(each)) for each in addresses)]


def port(address, tap="", flags=DHCP_CLIENT, mac=None):
    return _record("PORT", "2I16s6s", _ip(address), flags, tap.encode(),
                   mac_bytes(mac or mac_of(address)))


def port_range(cidr):
    return _record("PORT_RANGE", "2I", *_range(cidr))


def rule(protocol, other, first=0, last=None, egress=False):
    """The other end is a range, or a set's number."""
    where = (other, 0, 0) if isinstance(other, int) else (0, *_range(other))
    return _record("PORT_RULE", "2B2H3I", egress, PROTOCOLS[protocol], first,
                   first if last is None else last, *where)


def router(address, next_hop):
    return _record("ROUTER", "3I", *_range(address), _ip(next_hop))


def external(outside, inside):
    return _record("EXTERNAL", "2I", _ip(outside), _ip(inside))


def settings(switch_dir, uplink_bridge="", vnis=(VNI_START, VNI_END), userspace=True):
    return struct.pack("5I16s16s1024s", _ip(UNDERLAY), _ip(METADATA), *vnis, userspace,
                       b"tap", uplink_bridge.encode(), os.fsencode(switch_dir))


class Helper(RootHelper):
    """nova-KIND, in the thread's present namespaces, with the result of settings() as bounds."""

    def __init__(self, kind, run_dir, vpc, role="engine", folder=BUILD / "libexec/nova"):
        super().__init__(folder / f"nova-{kind}", role, run_dir, vpc=vpc)

    def apply(self, records, sealed=True):
        """Returns None if it hung up. The results are by the index of their record."""
        with open(os.memfd_create("plan", os.MFD_ALLOW_SEALING), "wb", buffering=0) as plan:
            plan.write(b"".join(records))
            if sealed:
                fcntl.fcntl(plan, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK
                            | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE)
            reply = self.channel.exchange(encode("OVERLAY_APPLY"), [plan.fileno()])
        if reply is None:
            return None
        if reply[1] != 0:
            return Reply(reply[1], b"".join(reply[2:]).decode(), 0, 0, 0, 0, {})
        with open(self.channel.descriptors.pop(), "rb") as file:
            file.seek(0)
            report = file.read()
        results = {index: Result(*fields, why.rstrip(b"\0").decode())
                   for index, *fields, why in struct.iter_unpack("2IQI124s", report[16:])}
        return Reply(0, "", *struct.unpack("4I", report[:16]), results)

    def keep(self, *vnis):
        return self.channel.call("OVERLAY_KEEP", *vnis)
