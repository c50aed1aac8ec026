"""A private network namespace. It has no name, so nothing outlives the processes in it."""

import contextlib
import ctypes
import os
import subprocess

from .dns import DnsServer
from .servers import HttpServer, ScriptedServer, Server, listen

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"

# Documentation ranges, which the address guard counts as public. Every address of an IPv4
# prefix here is local; an IPv6 address must be added singly.
OUTSIDE = "198.51.100.10"
OUTSIDE_V6 = "2001:db8::1"
ADDRESSES = ("198.51.100.1/24", "203.0.113.1/24", OUTSIDE_V6 + "/128")

_libc = ctypes.CDLL(None, use_errno=True)


def call_libc(name, *arguments):
    if getattr(_libc, name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def entered(namespace=None):
    """Moves this thread to the namespace with that descriptor, or to a new one, and back.

    Sockets, threads and processes made meanwhile stay there.
    """
    with open(OWN_NAMESPACE) as previous:
        if namespace is None:
            call_libc("unshare", CLONE_NEWNET)
        else:
            call_libc("setns", namespace, CLONE_NEWNET)
        try:
            yield
        finally:
            call_libc("setns", previous.fileno(), CLONE_NEWNET)


class Network(contextlib.ExitStack):
    """While entered, the thread has only loopback: no real host or resolver can be reached.

    Leaving it stops every mock that it made.
    """

    def __enter__(self):
        super().__enter__()
        self.enter_context(entered())
        self._namespace = os.readlink(OWN_NAMESPACE)
        self.ip("link set lo up", *(f"address add {each} dev lo" for each in ADDRESSES))
        return self

    def ip(self, *commands):
        """Runs ip(8) commands, and only ever in this namespace."""
        if os.readlink(OWN_NAMESPACE) != self._namespace:
            raise RuntimeError("this thread is not in the private namespace")
        subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def add_address(self, address):
        self.ip(f"address add {address} dev lo")
        return address

    def http_server(self, address=OUTSIDE, port=80, **options):
        return self.enter_context(HttpServer(listen(address, port), **options))

    def scripted_server(self, address=OUTSIDE, port=80, **options):
        return self.enter_context(ScriptedServer(listen(address, port), **options))

    def server(self, handler, address=OUTSIDE, port=80, **options):
        return self.enter_context(Server(listen(address, port), handler, **options))

    def dns_server(self, records, address="203.0.113.53"):
        return self.enter_context(DnsServer(address, records))
