"""The real nova-bpf, with the test in the place of the engine or of the observer."""

import collections
import contextlib
import mmap
import os
import struct

from harness import BUILD
from harness.node import is_inside

from .helper import RootHelper, sealed
from .protocol import encode, number

DENY, ALLOW, CLOSED, REPORT, EXPECT, WATCHED = (1 << bit for bit in range(6))
DENIED, CUT = 1, 2
OPEN, EXEC, NETWORK = map(number, ("BEHAVIOR_OPEN", "BEHAVIOR_EXEC", "BEHAVIOR_NETWORK"))
FILES = 1 << OPEN | 1 << EXEC

Reply = collections.namedtuple("Reply", "error cgroup view failed hooks ring ring_size path fault")
Record = collections.namedtuple("Record", "pod behavior flags command target arguments aliases")


def _entry(behavior, text, marks):
    match = "TREE" if text.endswith("/") else "PATH" if text.startswith("/") else "COMMAND"
    return behavior, marks, f"MATCH_{match}", text.rstrip("/") or "/"


def sealed_plan(opens, execs):
    """Each maps values, or "*" for the behavior as a whole, to their marks."""
    entries = [_entry(behavior, str(text), marks)
               for behavior, values in ((OPEN, opens), (EXEC, execs))
               for text, marks in values.items() if text != "*"]
    return sealed(encode(1, 1, opens.get("*", 0), execs.get("*", 0), 0, 0, 0, len(entries),
                         *(field for entry in entries for field in entry)))


class Helper(RootHelper):
    """Outside a guest it is never allowed the hooks, which would see the whole machine."""

    def __init__(self, run_dir, hooks="none", cgroup_root="", role="engine"):
        if hooks != "none" and not is_inside():
            raise RuntimeError("the hooks are loaded only in a guest")
        super().__init__(BUILD / "libexec/nova/nova-bpf", role, run_dir,
                         str(number(f"HOOKS_{hooks.upper()}")), cgroup_root)

    def ask(self, *fields, descriptors=()):
        """Returns None if it hung up."""
        reply = self.channel.exchange(encode(*fields), descriptors)
        if reply is None:
            return None
        *numbers, path, fault = struct.unpack("QQ4I1024s256s", reply[2])
        return Reply(reply[1], *numbers, *(text.rstrip(b"\0").decode() for text in (path, fault)))

    def plan(self, pod, path, opens=None, execs=None, check=True):
        with sealed_plan(opens or {}, execs or {}) as plan:
            reply = self.ask("BPF_PLAN", pod, path, descriptors=[plan.fileno()])
        assert not check or (reply and reply.error == 0), f"{reply}\n{self.log()}"
        return reply


class Ring(contextlib.ExitStack):
    """Reads the ring and the losses as the observer does."""

    HEAD = struct.Struct("3I2H4B2H16s16s")
    BUSY, PAGE = 1 << 31, mmap.PAGESIZE

    def __init__(self, run_dir):
        super().__init__()
        with Helper(run_dir, role="observer") as helper:
            self.size = helper.ask("BPF_RING").ring_size
            helper.ask("BPF_LOSSES")
            ring, losses = helper.channel.descriptors
            # A map has no size that Python could check, and it does not try.
            self._consumer, self._producer, self._losses = (
                self.enter_context(mmap.mmap(fd, size, prot=prot, offset=offset))
                for fd, size, prot, offset in (
                    (ring, self.PAGE, mmap.PROT_READ | mmap.PROT_WRITE, 0),
                    (ring, self.PAGE + 2 * self.size, mmap.PROT_READ, self.PAGE),
                    (losses, self.PAGE, mmap.PROT_READ, 0)))

    def _parse(self, data):
        pod, _, _, target, detail, behavior, flags, _, _, _, aliases, _, command = (
            self.HEAD.unpack_from(data))
        text = os.fsdecode(data[self.HEAD.size:])
        assert len(data) == self.HEAD.size + target + detail + aliases
        return Record(pod, behavior, flags, command.rstrip(b"\0").decode(), text[:target],
                      text[target:target + detail], text[target + detail:])

    def take(self):
        """The records that have come since the last call."""
        records = []
        (at,), (end,) = (struct.unpack_from("Q", page) for page in (self._consumer, self._producer))
        while at < end:
            start = self.PAGE + at % self.size
            length, = struct.unpack_from("I", self._producer, start)
            if length & self.BUSY:
                break
            records.append(self._parse(self._producer[start + 8:start + 8 + length]))
            at += 8 + (length + 7) // 8 * 8
        struct.pack_into("Q", self._consumer, 0, at)
        return records

    def lost(self, probe, loss):
        index = number(f"PROBE_{probe.upper()}") * number("LOSSES") + number(f"LOSS_{loss.upper()}")
        return struct.unpack_from("Q", self._losses, 8 * index)[0]
