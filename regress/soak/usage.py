"""What each lasting process of a node holds."""

import dataclasses
import os

from harness import process

PASSING = {"nova-open"}  # it runs for as long as a reload does


@dataclasses.dataclass(frozen=True)
class Usage:
    name: str
    memory: int  # bytes that are its own, and not a file's
    descriptors: int


def _family(root):
    for pid in (root, *process.descendants(root)):
        name = os.path.basename("".join(process.arguments(pid)[:1]))
        if name.startswith("nova") and name not in PASSING:
            yield pid, name


def measure(node, pods):
    """By process id: novad, its children, and our processes in each of these pods, by label."""
    found = {}
    for label, root in {"": node.process.pid, **{f" of {label}": pod.process.pid
                                                 for label, pod in pods.items()}}.items():
        for pid, name in _family(root):
            memory = sum(process.resident_bytes(pid, field)
                         for field in ("RssAnon", "RssShmem", "VmSwap"))
            found[pid] = Usage(name + label, memory, process.descriptor_count(pid))
    return found


def growth(before, after, slack):
    """A line for each process that has come, gone, gained a descriptor or over `slack` bytes."""
    faults = [f"{before[pid].name} has gone" for pid in before.keys() - after.keys()]
    for pid, now in after.items():
        then = before.get(pid)
        if then is None:
            faults.append(f"{now.name} is new")
            continue
        if now.descriptors > then.descriptors:
            faults.append(f"{now.name} went from {then.descriptors} descriptors to "
                          f"{now.descriptors}")
        if now.memory > then.memory + slack:
            faults.append(f"{now.name} went from {then.memory >> 10} KiB to {now.memory >> 10}")
    return faults


def table(before, after):
    lines = ["| Process | KiB, warm | KiB, at the end | Descriptors, warm | At the end |",
             "|---|---|---|---|---|"]
    lines += [f"| {then.name} | {then.memory >> 10:,} | {after[pid].memory >> 10:,} | "
              f"{then.descriptors} | {after[pid].descriptors} |"
              for pid, then in before.items() if pid in after]
    return "\n".join(lines)
