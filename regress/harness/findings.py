"""Findings as a node shows them, and a stand-in for the guest that tells of its opens and execs."""

import json
import socket
import struct

from .wait import PATIENCE, wait_for

OPEN, EXEC, NETWORK = range(3)
DENIED, CUT = 1, 2


def findings(node, *options, **fields):
    """What "novactl findings" has now, with these values."""
    return [each for each in json.loads(node.novactl("findings", "--json", *options).stdout)
            if fields.items() <= each.items()]


def wait_finding(node, **fields):
    """Waits for a finding with these values, and returns the latest."""
    try:
        return wait_for(lambda: findings(node, **fields))[-1]
    except TimeoutError:
        raise TimeoutError(f"none with {fields} in {findings(node)}") from None


def frame(kind, body):
    return struct.pack("=BBH", 1, kind, len(body)) + body


def observed(behavior, path, *arguments, flags=0, count=1, pod=0, aliases=b""):
    """A frame of privsep/events.h."""
    target = path.encode(errors="surrogateescape")
    detail = "".join(f"{each}\0" for each in arguments).encode(errors="surrogateescape")
    return frame(1, struct.pack("=IIIHHBBBBHH16s16s", pod, count, 42, len(target), len(detail),
                                behavior, flags, 0, 0, 0, len(aliases), b"", b"app")
                 + target + detail + aliases)


def lost(probe, loss, count):
    return frame(2, struct.pack("=BBI", probe, loss, count))


def connect_events(pod):
    """A socket to the observer, in the place of the pod's init."""
    def attempt():
        stream = socket.socket(socket.AF_UNIX)
        if stream.connect_ex(str(pod.folder / "vsock_3130")) != 0:
            stream.close()
            return None
        stream.settimeout(PATIENCE)
        return stream
    return wait_for(attempt, "the observer to listen")


def tell(pod, *frames):
    """Returns once the observer has read them all."""
    with connect_events(pod) as stream:
        stream.sendall(b"".join(frames))
        stream.shutdown(socket.SHUT_WR)
        assert stream.recv(1) == b""
