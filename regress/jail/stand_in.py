"""Puts a test in the place of a node's workers, on the real channels to the real children."""

import contextlib
import ipaddress
import os
import pathlib
import re
import select
import shutil
import socket
import struct
import sys
import threading
import types

from harness import BUILD, PATIENCE, wait_for

HERE = pathlib.Path(__file__).resolve().parent
VERSION = 1
MESSAGE_MAX = 73728
ENDPOINT_FIELDS, STATE_FIELD, LEAVING_FIELD = 15, 7, 8


def _read_enumerations(*headers):
    text = "".join((HERE.parents[1] / header).read_text() for header in headers)
    for body in re.findall(r"enum \w+ \{(.*?)\}", re.sub(r"(?s)/\*.*?\*/", "", text), re.DOTALL):
        value = -1
        for name, given in re.findall(r"(\w+)(?: = (\d+))?,", body):
            value = int(given) if given else value + 1
            yield name, value


# The protocol's numbers, by their names in C.
C = types.SimpleNamespace(**dict(_read_enumerations(
    "privsep/monitor.h", "proxy/child/peers.h", "proxy/child/table.h")))


def packed(address):
    """An address as a field; None is the zeros that ask for DNS."""
    parsed = ipaddress.ip_address(address or "::")
    return parsed.packed if parsed.version == 6 else bytes(10) + b"\xff\xff" + parsed.packed


def encode(*fields):
    data = struct.pack("!BIB", 0xDD, len(fields) + 1, VERSION)
    for field in fields:
        field = field.encode() if isinstance(field, str) else field
        data += (struct.pack("!BQ", 0xCF, field) if isinstance(field, int)
                 else struct.pack("!BI", 0xC6, len(field)) + field)
    return data


def decode(data):
    """The type and the fields. Messages hold only unsigned numbers and bytes."""
    fields, at = [], 5
    while at < len(data):
        tag = data[at]
        width = 0 if tag < 0x80 else 1 << (tag & 3)
        value = int.from_bytes(data[at + 1:at + 1 + width], "big") if width else tag
        at += 1 + width
        if 0xC4 <= tag <= 0xC6:
            value, at = data[at:at + value], at + value
        fields.append(value)
    return fields[1:]


class Channel(socket.socket):
    def __init__(self, fd):
        super().__init__(fileno=fd)
        self.settimeout(PATIENCE)

    def put(self, *fields):
        self.send(encode(*fields))

    def get(self):
        """A message's type and fields, and then any descriptor. Empty at the end."""
        try:
            data, fds, _, _ = socket.recv_fds(self, MESSAGE_MAX, 1)
        except ConnectionResetError:
            return []
        return decode(data) + fds

    def call(self, *fields):
        self.put(*fields)
        return self.get()


class Worker:
    """Keeps the monitor and the engine content. The other channels are the test's to use."""

    def __init__(self, requests, notices):
        self._channels = {}
        self._requests, self._notices = Channel(requests), Channel(notices)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    keeper = property(lambda self: self._channel(C.NOTICE_PEER, C.ROLE_KEEPER))
    signer = property(lambda self: self._channel(C.NOTICE_SIGNER, C.ROLE_KEEPER))
    dialer = property(lambda self: self._channel(C.NOTICE_PEER, C.ROLE_DIALER))
    fetcher = property(lambda self: self._channel(C.NOTICE_PEER, C.ROLE_FETCHER))

    def _channel(self, *key):
        return wait_for(lambda: self._channels.get(key), "a channel")

    def _serve(self):
        engine, listeners = None, []
        with contextlib.suppress(ConnectionError):
            self._requests.call(C.REQUEST_STARTED)
            while True:
                ready = select.select([self._notices, *filter(None, [engine])], [], [])[0]
                if engine in ready and not self._answer(engine):
                    engine = None
                if self._notices not in ready:
                    continue
                kind, *fields = self._notices.get() or [None]
                if kind is None:
                    break
                if kind in (C.NOTICE_PEER, C.NOTICE_SIGNER):
                    self._channels[kind, fields[0]] = Channel(fields[-1])
                    engine = self._channels.get((C.NOTICE_PEER, C.ROLE_ENGINE))
                elif kind in (C.NOTICE_LISTENER, C.NOTICE_AUDIT_LOG):
                    listeners.append(fields[-1])
        for fd in listeners:
            os.close(fd)

    @staticmethod
    def _answer(engine):
        kind, *fields = engine.get() or [None]
        if kind == C.PEER_COLLECT:
            engine.put(C.PEER_COLLECTED, *fields)
        elif kind == C.PEER_LEDGER:
            os.close(fields[-1])
        elif kind not in (None, C.PEER_RING):
            serial, fd = fields
            table = decode(os.pread(fd, 1 << 20, 0))[1:] if kind == C.PEER_TABLE else []
            os.close(fd)
            engine.put(C.PEER_APPLIED, serial)
            for row in zip(*[iter(table)] * ENDPOINT_FIELDS):
                if row[STATE_FIELD] == C.ENDPOINT_DRAINING:
                    engine.put(C.PEER_DRAINED, row[0], row[LEAVING_FIELD])
        return kind is not None


class StandIns(contextlib.ExitStack):
    """`tree` is the build with one role replaced. Index this for the Worker with that index."""

    def __init__(self, folder, role="worker"):
        super().__init__()
        self.tree = folder / "tree"
        self._workers = {}
        self._listener = self.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self._listener.bind(f"\0{folder.name}")
        self._listener.listen()
        self.callback(self._listener.shutdown, socket.SHUT_RDWR)
        for part in ("sbin", "libexec/nova"):
            shutil.copytree(BUILD / part, self.tree / part)
        worker = self.tree / f"libexec/nova/nova-{role}"
        worker.write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -S "{HERE}/hand_over.py" {folder.name} "$@"\n')
        worker.chmod(0o755)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as connection:
                    index, fds, _, _ = socket.recv_fds(connection, 16, 2)
                self._workers[int(index)] = Worker(*fds)

    def __getitem__(self, index):
        return wait_for(lambda: self._workers.get(index), f"worker {index}")
