"""A namespace sandbox driven over its launch channel, and a stand-in for its syscall supervisor.

The formats are those of privsep/launch.h and privsep/syscalls.h.
"""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import threading
import types

from .node import BUILD
from .wait import PATIENCE

STREAM, LISTENER, SPEC, READY, START, SIGNAL, EXITED, STARTED, _, EXEC, COMMAND = range(300, 311)
PLAN, RECORD = 316, 317
SYSTEM, DEVICE, VOLUME, VOLUME_RO, SCRATCH, _, LINK = range(7)
QUESTION, ANSWER, DENIED, SEEN_CALL, SEEN_EXEC, SEEN_PATH, SEEN_END = range(900, 907)
DENY, ALLOW, NOTIFY = range(3)
EQ, NE, LT, LE, GT, GE = range(6)
READ, WRITE, EXECUTE = 1, 2, 4
CAUSES = "guard", "baseline", "profile", "paths", "no-answer", "unreadable", "congestion"
ALL_BITS = 2**64 - 1

libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p
NAMES = {each: name.decode() for each in range(451)
         if (name := libseccomp.seccomp_syscall_resolve_num_arch(0, each))}
NUMBERS = {name: each for each, name in NAMES.items()}


def pack(kind, *fields):
    packed = struct.pack(">BI", 0xdd, len(fields) + 2)
    for field in 1, kind, *fields:
        if isinstance(field, int):
            packed += struct.pack(">BQ", 0xcf, field)
        else:
            packed += struct.pack(">BI", 0xc6, len(os.fsencode(field))) + os.fsencode(field)
    return packed


def unpack(data):
    """The type, and then the fields."""
    fields, offset = [], 5
    while offset < len(data):
        tag = data[offset]
        size = 0 if tag < 0x80 else 1 << (tag & 3)
        value = int.from_bytes(data[offset + 1:offset + 1 + size], "big") if size else tag
        offset += 1 + size
        if 0xc4 <= tag <= 0xc6:
            value, offset = data[offset:offset + value], offset + value
        fields.append(value)
    return fields[1:]


def read_events(stream):
    while head := stream.read(4):
        kind, tag, error, count, cause, rights, thread, number, *rest = unpack(
            stream.read(int.from_bytes(head, "big")))
        files = [(os.fsdecode(rest[i]), os.fsdecode(rest[i + 1]), rest[i + 2].hex())
                 for i in range(8, len(rest), 3)]
        yield types.SimpleNamespace(
            kind=kind, id=tag, error=error, count=count, cause=CAUSES[cause], rights=rights,
            thread=thread, call=NAMES[number], arguments=rest[:6], subject=os.fsdecode(rest[6]),
            files=files)


def rule(name, tier, *conditions, error=0):
    """Each condition is an argument, a comparison, a mask and a value."""
    return [NUMBERS[name], tier, error, len(conditions), *sum(conditions, ())]


def plan(rules, paths=None, limited=0, error=0):
    paths = paths or {}
    return pack(PLAN, error, limited, len(rules), *sum(rules, []), len(paths),
                *sum(paths.items(), ()))


def seal(data):
    fd = os.memfd_create("pod", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
    os.write(fd, data)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, 15)
    return fd


class Supervisor:
    """Keeps what it is told. decide(question) gives an errno, 0, or None to say nothing."""

    def __init__(self, folder, decide=lambda question: 0):
        self.path, self.decide = folder / "vsock_3129", decide
        self.questions, self.denials, self.connection = [], [], None
        self.start()

    def start(self):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(self.path))
        self.path.chmod(0o666)
        self.listener.listen()
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def stop(self):
        self.path.unlink(missing_ok=True)
        for each in filter(None, (self.listener, self.connection)):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.listener.close()

    def answer(self, tag, error):
        message = pack(ANSWER, tag, error)
        self.connection.sendall(len(message).to_bytes(4, "big") + message)

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                self.connection, _ = self.listener.accept()
                with self.connection, self.connection.makefile("rb") as stream:
                    for event in read_events(stream):
                        self.take(event)

    def take(self, event):
        (self.questions if event.kind == QUESTION else self.denials).append(event)
        if event.kind == QUESTION and (error := self.decide(event)) is not None:
            self.answer(event.id, error)


class Command:
    """Its standard output and error are one pipe."""

    def __init__(self, channel):
        self.channel = channel
        channel.settimeout(PATIENCE)
        reading, writing = os.pipe()
        self.output = open(reading)
        for index, fd in enumerate((os.open("/dev/null", os.O_RDONLY), writing, os.dup(writing))):
            self.send(pack(STREAM, index), fd)

    def send(self, message, fd=None):
        socket.send_fds(self.channel, [message], [] if fd is None else [fd])
        if fd is not None:
            os.close(fd)

    def start(self):
        assert unpack(self.channel.recv(4096))[:1] == [READY]
        self.send(pack(START))

    def finish(self):
        """Returns the exit status and the output, which must fit in the pipe."""
        with self.channel, self.output:
            while (fields := unpack(self.channel.recv(4096)))[0] != EXITED:
                continue
            return fields[1], self.output.read()


class Sandbox(Command):
    """Has the host's /usr, a /tmp, and the volume, if given, at /data."""

    def __init__(self, folder, *command, plan=None, record=False, volume=None, cgroup=None):
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self.launcher = subprocess.Popen(
                ["sh", "-c", 'exec "$0" "$@" 3<&0 </dev/null', BUILD / "libexec/nova/nova-launch",
                 *([cgroup] if cgroup else [])], stdin=theirs, env={})
        super().__init__(ours)
        loopback = socket.inet_pton(socket.AF_INET6, "::ffff:127.0.0.1")
        inbound = socket.create_server("", family=socket.AF_UNIX)
        self.send(pack(LISTENER, 0, "", loopback, 3128))
        self.send(pack(LISTENER, 2, "", bytes(16), 0), inbound.detach())
        if plan is not None:
            self.send(pack(PLAN), seal(plan))
        if record:
            self.record()
        steps = [SYSTEM, "/usr", "/usr", DEVICE, "/dev/null", "/dev/null", SCRATCH, "/tmp",
                 "mode=1777", LINK, "/dev/fd", "/proc/self/fd"]
        for name in "bin", "lib", "lib64":
            steps += [LINK, f"/{name}", f"usr/{name}"]
        steps += [VOLUME, "/data", volume] if volume else []
        self.send(pack(SPEC), seal(pack(
            SPEC, folder, "pod", loopback[:-1] + b"\2", "/tmp", len(command), *command, 1,
            "PATH=/nowhere:/usr/bin", *steps)))
        self.start()

    def record(self):
        reading, writing = os.pipe()
        self.send(pack(RECORD), writing)
        self.recording = []

        def drain():
            with open(reading, "rb") as stream:
                self.recording.extend(read_events(stream))
        self.recorder = threading.Thread(target=drain, daemon=True)
        self.recorder.start()

    def spawn(self, *command):
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.send(pack(EXEC), theirs.detach())
        other = Command(ours)
        other.send(pack(COMMAND), seal(pack(COMMAND, "", len(command), *command, 0)))
        other.start()
        return other

    def run(self, *command):
        return self.spawn(*command).finish()

    def close(self):
        self.channel.close()
        self.output.close()
        self.launcher.wait(PATIENCE)
