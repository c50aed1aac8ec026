"""The shim in a microVM: its channel is vsock, its files are 9p's, and Landlock is older."""

import errno
import hashlib
import pathlib

import yaml

from harness.bundles import Signer
from harness.vm import BOOT_PATIENCE, VM, run_vm

# With "more", it goes on to what was not recorded. Perl makes the calls, since it starts quickly.
SCRIPT = """#!/bin/sh
echo "$(cat /fixed/needed | cat)" > /work/copy && cat /work/copy
perl -e 'socket(S, 1, 1, 0); print syscall(321, 5, 0, 0), " ", $! + 0, "\\n"'
[ "$1" = more ] || exit 0
for attempt in "cat /fixed/other" /usr/bin/id /work/cat; do $attempt 2>&1; done
perl -e 'socket(S, 40, 1, 0) or print $! + 0, "\\n"'
"""


def test_a_recorded_profile_holds_in_a_guest(make_node, tmp_path):
    node = make_node(start=False, profiles={"dir": "profiles", "keys": ["owner.pub"]})
    fixed, work, profiles = tmp_path / "fixed", tmp_path / "work", node.folder / "etc/profiles"
    for folder in fixed, work, profiles:
        folder.mkdir()
    for name, text in {"needed": "needed", "other": "other", "script": SCRIPT}.items():
        (fixed / name).write_text(text)
    (fixed / "script").chmod(0o755)
    (work / "cat").write_bytes(pathlib.Path("/bin/cat").read_bytes())
    (work / "cat").chmod(0o755)
    owner, file = Signer(profiles.parent, "owner"), tmp_path / "x.yaml"
    node.start()
    volumes = "-v", f"{fixed}:/fixed:ro", "-v", f"{work}:/work"
    usual = f"needed\n-1 {errno.EPERM}\n"

    assert node.novactl("profile", "record", *VM, *volumes, "-o", file, "x", "--", "/fixed/script",
                        timeout=BOOT_PATIENCE).stdout == usual
    assert node.wait_audit(syscall="bpf", cause="baseline")["args"][0] == "0x5"
    profile = yaml.safe_load(file.read_text())
    assert "/fixed/needed" in profile["paths"]["read"] and "/work" in profile["paths"]["write"]
    profile["allow"].append("socket")
    profile["notify"]["exec"].append(
        {"path": "/work/cat", "sha256": hashlib.sha256((work / "cat").read_bytes()).hexdigest()})
    file.write_text(yaml.safe_dump(profile))
    node.novactl("profile", "approve", "--key", owner.private, "-o", profiles / "x.yaml", file)
    node.reload()

    result = run_vm(node, "x", "/fixed/script", "more", flags=volumes)
    assert (result.returncode, result.stderr) == (0, "") and result.stdout.startswith(usual)
    assert [line.split(": ")[-1] for line in result.stdout.splitlines()[2:]] == \
        ["Permission denied", "Operation not permitted", "Permission denied", str(errno.EPERM)]
    node.wait_audit(syscall="bpf", cause="profile")
    node.wait_audit(syscall="execve", file="/usr/bin/id")
    node.wait_audit(syscall="execve", file="/work/cat", cause="paths")
    assert node.wait_audit(syscall="socket", cause="guard")["args"][0] == "0x28"
