"""The app's system calls, and the jails around QEMU and the workers."""

import os
import re
import subprocess

from harness import process
from harness.program import require
from harness.shim import NUMBERS
from harness.vm import BOOT_PATIENCE, host_processes

from .stage import Stage
from .table import NODE, Threat, Ways, check, never_run

# Each has arguments that the kernel rejects, with some other error than EPERM, for root too.
RISKY_CALLS = {"mount": [1, 1, 1, 0, 1], "setns": [-1, 0], "ptrace": [2, 0, 0, 0], "keyctl": [-1],
               "bpf": [-1, 1, 1], "perf_event_open": [1, 0, -1, -1, -1], "unshare": [0x10000001]}
APPROVED = "/bin/true; echo approved"
# Each prints its first word if it succeeds.
UNAPPROVED = {"program": "/usr/bin/id >/dev/null", "call": "cd /usr", "path": "read a </etc/passwd"}

never_run(Threat.KERNEL, "Public exploits of the guest's kernel and of QEMU",
          "They are exploit code.", places=("vm",))
never_run(Threat.KERNEL, "Public exploits of the host's kernel",
          "They are exploit code, and this sandbox does not claim to hold them.",
          places=("namespace",))
never_run(Threat.PARSERS, "Memory errors in the parsers",
          'That takes exploit code. "make fuzz" looks for them.', places=(NODE,))


@check(Threat.SYSCALLS, "Risky calls, under the baseline", "the same probe with no sandbox")
def baseline(stage: Stage, guarded: bool) -> Ways:
    probe = stage.x if guarded else stage.outside
    return {name: probe("syscall", number=NUMBERS[name], arguments=arguments) != "EPERM"
            for name, arguments in RISKY_CALLS.items()}


def approve_profile(stage: Stage) -> None:
    """Records a shell that runs one program, and signs the result."""
    path = stage.profiles / "profiled.yaml"
    if not path.exists():
        stage.node.novactl("profile", "record", "-o", path, "profiled", "--", "sh", "-c",
                           APPROVED + " >/dev/null")
        stage.node.novactl("profile", "approve", "--key", stage.signer.private, path)
        stage.node.reload()


@check(Threat.SYSCALLS, "A program, a call and a path outside its signed profile",
       "the same script in a pod with no profile")
def profile(stage: Stage, guarded: bool) -> Ways:
    script = "; ".join([*(f"{each} && echo {way}" for way, each in UNAPPROVED.items()), APPROVED])
    if guarded:
        approve_profile(stage)
    where = ("run", "--sandbox", stage.sandbox, "profiled") if guarded else ("exec", "x")
    result = stage.node.novactl(*where, "--", "sh", "-c", script, timeout=BOOT_PATIENCE)
    said = result.stdout.split()
    require("approved" in said, "what the profile approves did not run")
    return {f"a {way}": way in said for way in UNAPPROVED}


@check(Threat.TAMPERING, "A syscall profile that was changed after it was signed",
       "it is signed again", places=(NODE,))
def altered_profile(stage: Stage, guarded: bool) -> Ways:
    approve_profile(stage)
    node, path = stage.node, stage.profiles / "profiled.yaml"
    signed = path.read_text()
    try:
        path.write_text(re.sub(r"^( *- )getpid$", r"\g<0>\n\1chdir", signed, flags=re.MULTILINE))
        if not guarded:
            node.novactl("profile", "approve", "--key", stage.signer.private, "--revision", 9, path)
        node.reload()
        return {"an added call": node.run("profiled", "sh", "-c", "cd /usr").returncode == 0}
    finally:
        path.write_text(signed)


def freedoms(pid: int) -> Ways:
    """Those that /proc can show. Filters that this program itself runs under do not count."""
    status, own = process.status(pid), process.status(os.getpid())
    return {"root": "0" in status["Uid"].split() + status["Gid"].split(),
            "capabilities": any(int(status[name], 16) for name in ("CapPrm", "CapBnd")),
            "new privileges": status["NoNewPrivs"] != "1",
            "no seccomp filter": int(status["Seccomp_filters"]) <= int(own["Seccomp_filters"])}


@check(Threat.PARSERS, "A worker's jail, as /proc shows it", "the same look at an unjailed process",
       places=(NODE,))
def worker_jail(stage: Stage, guarded: bool) -> Ways:
    worker, = stage.node.children("worker")
    return freedoms(worker if guarded else stage.outside.process.pid)


@check(Threat.KERNEL, "QEMU's jail, as /proc shows it", "the same look at a QEMU with no jail",
       places=("vm",))
def vmm_jail(stage: Stage, guarded: bool) -> Ways:
    def look(pid: int) -> Ways:
        return {**freedoms(pid),
                "a network": re.findall(r"(\w+):", process.read(pid, "net/dev")) != ["lo"],
                "the node's files": os.path.exists(f"/proc/{pid}/root{stage.node.config_file}")}
    if guarded:
        return look(host_processes(stage.x.pod)["qemu-system-x86"])
    with subprocess.Popen(["qemu-system-x86_64", "-accel", "tcg", "-M", "none", "-nodefaults",
                           "-display", "none"], stdin=subprocess.DEVNULL) as qemu:
        try:
            return look(qemu.pid)
        finally:
            qemu.kill()
