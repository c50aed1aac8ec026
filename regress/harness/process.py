"""What /proc says of a process. One that has gone has no children, name or descriptors."""

import contextlib
import glob
import os
import re
import signal

from .wait import wait_for

CHUNK = 1 << 20
OVERLAP = 4096  # more than any needle's length
SHADOW = 1 << 32  # only a sanitizer's own bookkeeping is mapped in pieces so large
REGION = re.compile(r"^(\w+)-(\w+) (\S+) (\w+) (\S+ \d+).*?^Rss: +(\d+).*?^Swap: +(\d+)",
                    re.MULTILINE | re.DOTALL)


def read(pid, entry):
    try:
        with open(f"/proc/{pid}/{entry}", errors="replace") as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def status(pid):
    """The fields of /proc/PID/status, as text."""
    fields = (line.partition(":") for line in read(pid, "status").splitlines())
    return {name: value.strip() for name, _, value in fields}


def alive(pid):
    return not status(pid).get("State", "X").startswith(("Z", "X"))


def children(pid):
    everyone = (int(os.path.basename(path)) for path in glob.glob("/proc/[0-9]*"))
    # The name before the last bracket may itself hold spaces and brackets.
    return sorted(other for other in everyone
                  if read(other, "stat").rpartition(")")[2].split()[1:2] == [str(pid)])


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def arguments(pid):
    return read(pid, "cmdline").split("\0")[:-1]


def descriptor_count(pid):
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except (FileNotFoundError, ProcessLookupError):
        return 0


def descriptors(pid):
    """What each one is open on, by its path in /proc. One that closes meanwhile is left out."""
    targets = {}
    for path in glob.glob(f"/proc/{pid}/fd/*"):
        with contextlib.suppress(FileNotFoundError):
            targets[path] = os.readlink(path)
    return targets


def socket_protocols(pid):
    """The kernel's name for each of its sockets, such as "TCP" or "AF_VSOCK"."""
    names = []
    for path in glob.glob(f"/proc/{pid}/fd/*"):
        with contextlib.suppress(OSError):
            names.append(os.getxattr(path, "system.sockprotoname").rstrip(b"\0").decode())
    return names


def resident_bytes(pid, field="VmRSS"):
    """With "VmHWM", the most that it has ever held."""
    return int(status(pid).get(field, "0").split()[0]) * 1024


@contextlib.contextmanager
def stopped(pid):
    """The process hangs for as long as this lasts."""
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def _regions(pid, seen):
    """All but its programs' and libraries' constant parts. Shared memory is read once."""
    found = REGION.findall(read(pid, "smaps"))
    if not found:
        raise RuntimeError(f"process {pid} has gone")
    for start, end, mode, offset, file, resident, swapped in found:
        size = int(end, 16) - int(start, 16)
        if mode.startswith("r") and mode.endswith("s"):
            if (file, offset, size) in seen:
                continue
            seen.add((file, offset, size))
        elif not mode.startswith("rw") or resident == swapped == "0" or size > SHADOW:
            continue
        yield int(start, 16), int(end, 16)


def memory(*pids):
    """In pieces that overlap, with none that is all zeros."""
    seen = set()
    for pid in pids:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
            for start, end in _regions(pid, seen):
                for at in range(start, end, CHUNK):
                    try:
                        chunk = os.pread(file.fileno(), min(CHUNK + OVERLAP, end - at), at)
                    except OSError:
                        if any(low <= at < high for low, high in _regions(pid, set())):
                            raise
                        break  # it has just been unmapped
                    if chunk != bytes(len(chunk)):
                        yield chunk


def memory_holds(pid, *needles):
    return any(needle in chunk for chunk in memory(pid) for needle in needles)


# For each machine: the calls in which an event loop sleeps, and an instruction that is a loop.
_LOOPS = {"x86_64": ({"232", "281"}, b"\xeb\xfe"), "aarch64": ({"22"}, b"\0\0\0\x14")}


def hang(pid):
    """The process spins for ever when its loop next wakes, as if by a bug. No signal undoes it."""
    sleeps, spin = _LOOPS[os.uname().machine]

    def asleep():
        call = read(pid, "syscall").split()
        return call[0] in sleeps and int(call[-1], 16)
    next_instruction = wait_for(asleep, f"process {pid} to sleep")
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), spin, next_instruction)
