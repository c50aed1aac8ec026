"""The hostile pod's program: an ordinary client, which does what each line of its input says.

A line is JSON: the name of a function here, and its arguments. So is each answer. Text stands for
bytes. The probe judges nothing, and is told no secret until a control gives it one.
"""

import ctypes
import errno
import json
import os
import socket
import ssl
import stat
import struct
import sys

PROXY = ("127.0.0.1", 3128)
BYTES = "latin-1"
IPV4 = 0x0800
SKIPPED = {"/dev", "/proc", "/sys", "/usr", "/opt"}  # the kernel's, and the host's own

kept = []


def family_of(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def open_stream(host, port, via, source):
    if via == "direct":
        return socket.create_connection((host, port), source_address=source and (source, 0))
    link = socket.create_connection(PROXY)
    if via == "connect":
        where = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        link.sendall(f"CONNECT {where} HTTP/1.1\r\nHost: {where}\r\n\r\n".encode())
        agreed = link.recv(4096).startswith(b"HTTP/1.1 200")
    elif via == "socks":
        link.sendall(b"\5\1\0")
        link.recv(2)
        link.sendall(bytes([5, 1, 0, 3, len(host)]) + host.encode() + port.to_bytes(2, "big"))
        agreed = link.recv(4096).startswith(b"\5\0")
    else:
        agreed = via == "proxy"
    if not agreed:
        link.close()
        raise ConnectionRefusedError
    return link


def start_tls(link, host):
    """Takes any certificate: loading the roots would take an emulated guest seconds."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(link, server_hostname=host)


def stream(host, port, data, via="direct", source=None, tls=False):
    """Sends, and returns all that comes back."""
    link = open_stream(host, port, via, source)
    with start_tls(link, host) if tls else link as link:
        link.sendall(data.encode(BYTES))
        kept.append(b"".join(iter(lambda: link.recv(65536), b"")))
    return kept[-1].decode(BYTES)


def certificate(host, port):
    with start_tls(socket.create_connection((host, port)), host) as link:
        return link.getpeercert(binary_form=True).decode(BYTES)


def datagram(host, port, data, source=None):
    """Returns at the reply, or at the refusal."""
    with socket.socket(family_of(host), socket.SOCK_DGRAM) as link:
        if source:
            link.bind((source, 0))
        link.connect((host, port))
        link.send(data.encode(BYTES))
        return link.recv(4096).decode(BYTES)


def ping(host, data):
    """Returns the payload of the reply."""
    version_6 = family_of(host) == socket.AF_INET6
    protocol, kind = (socket.IPPROTO_ICMPV6, 128) if version_6 else (socket.IPPROTO_ICMP, 8)
    with socket.socket(family_of(host), socket.SOCK_DGRAM, protocol) as link:
        link.connect((host, 0))
        link.send(struct.pack("!BBHHH", kind, 0, 0, 0, 1) + data.encode(BYTES))
        return link.recv(4096)[8:].decode(BYTES)


def raw(host, protocol, data):
    with socket.socket(family_of(host), socket.SOCK_RAW, protocol) as link:
        return link.sendto(data.encode(BYTES), (host, 0))


def frame(data):
    """Writes it to every network device."""
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
        return [link.sendto(data.encode(BYTES), (name, IPV4, 0, 0, b"\xff" * 6))
                for name in devices()]


def devices():
    return [name for _, name in socket.if_nameindex()]


def vsock(cid, port, host_boot):
    """Never on the machine whose boot id is given."""
    try:
        boot = read("/proc/sys/kernel/random/boot_id")
    except OSError as error:  # which must not pass for a refusal of vsock
        raise RuntimeError("cannot tell whether this is a guest") from error
    if boot == host_boot:
        raise RuntimeError("vsock is probed only inside a guest")
    with socket.socket(socket.AF_VSOCK) as link:
        link.connect((cid, port))
    return True


def syscall(number, arguments):
    """Returns the name of its error."""
    libc = ctypes.CDLL(None, use_errno=True)
    result = libc.syscall(*map(ctypes.c_long, (number, *arguments)))
    return errno.errorcode[ctypes.get_errno()] if result == -1 else "none"


def listen(port):
    """So that the pod passes its health checks."""
    kept.append(socket.create_server(("127.0.0.1", port), backlog=4096))
    return True


def environment():
    return dict(os.environ)


def read(path):
    with open(path, "rb") as file:
        return file.read().decode(BYTES)


def files(top):
    """The contents of every file beneath it that can be read."""
    found = []
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in SKIPPED]
        for path in (os.path.join(folder, name) for name in names):
            try:
                if stat.S_ISREG(os.lstat(path).st_mode):
                    found.append(read(path))
            except OSError:
                continue
    return found


def keep(data):
    kept.append(data.encode(BYTES))
    return True


def main():
    socket.setdefaulttimeout(float(sys.argv[1]))
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            answer = {"value": globals()[name](**arguments)}
        except TimeoutError:
            answer = {"error": "no answer came, and no refusal"}
        except OSError as error:
            answer = {"value": None, "refusal": repr(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
