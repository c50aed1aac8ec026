"""Imports each seccomp profile in a folder, exports it again, and compares what the two allow."""

import errno
import itertools
import json
import operator
import platform
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, crun

MACHINE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
LAST_CALL = 450
VALUES = (0, 1, 2, 8, 9, 10, 16, 17, 38, 39, 40, 41, 0x20000, 0x10000000, 0xffffffff)
GUARDED = {"clone3", "openat2", "io_uring_setup", "io_uring_enter", "io_uring_register"}


def novactl(*arguments, stdin=None):
    return subprocess.run([BUILD / "sbin/novactl", "profile", *arguments], input=stdin,
                          capture_output=True, text=True, check=True).stdout


def holds(condition, values):
    value, how = values[condition["index"]], condition["op"].removeprefix("SCMP_CMP_")
    if how == "MASKED_EQ":
        return value & condition["value"] == condition.get("valueTwo", 0)
    return getattr(operator, how.lower())(value, condition["value"])


def applies(entry):
    """To an app with no capabilities, on a kernel newer than any that these files name."""
    includes, excludes = entry.get("includes") or {}, entry.get("excludes") or {}
    return (not includes.get("caps") and MACHINE in includes.get("arches", [MACHINE])
            and MACHINE not in excludes.get("arches", []))


def allows(entries, values):
    actions = {entry["action"] for entry in entries
               if all(holds(condition, values) for condition in entry.get("args") or [])}
    return actions == {"SCMP_ACT_ALLOW"}


def is_guarded(name, values):
    if name in ("socket", "socketpair"):
        return (values[0] not in (1, 2, 10, 16) or values[2] > socket.IPPROTO_ICMPV6
                or (values[0] == 16 and values[2] not in (0, 4)))
    return name in GUARDED


def compare(source, result):
    names = {name for entry in source["syscalls"] + result["syscalls"] for name in entry["names"]}
    count = 0
    for name in sorted(name for name in names if 0 <= crun.number(name) <= LAST_CALL):
        before, after = ([entry for entry in each["syscalls"]
                          if name in entry["names"] and applies(entry)]
                         for each in (source, result))
        for first, third in itertools.product(VALUES, repeat=2):
            values = (first, 0, third, 0, 0, 0)
            expected = allows(before, values) and not is_guarded(name, values)
            assert allows(after, values) == expected, (name, values)
        count += 1
    return count


def run_in_crun(folder, seccomp):
    refused = seccomp["defaultErrnoRet"]
    expected = [(["getppid"], 0), (["personality", 8], 0), (["personality", 0x40000], refused),
                (["socket", socket.AF_INET, socket.SOCK_STREAM], 0),
                (["socket", socket.AF_UNSPEC], refused), (["clone3"], errno.ENOSYS),
                (["kcmp"], errno.EPERM)]
    calls = [[crun.number(call[0]), *call[1:]] for call, _ in expected]
    assert crun.probe(folder, seccomp, calls) == [error for _, error in expected]


def main(folder):
    files = sorted(Path(folder).glob("*.json"))
    assert files, f"{folder} has no profile"
    for file in files:
        result = json.loads(novactl("export", "-", stdin=novactl(
            "import", "--workload", "app.t", file)))
        count = compare(json.loads(file.read_text()), result)
        tamed = novactl("import", "--workload", "app.t", "--drop-risks", file)
        assert not json.loads(novactl("diff", "--json", "-", stdin=tamed))["needs_security"]
        with tempfile.TemporaryDirectory() as scratch:
            run_in_crun(Path(scratch), result)
            run_in_crun(Path(scratch), json.loads(novactl("export", "-", stdin=tamed)))
        print(f"{file.name}: {count} calls agree after import and export, and crun enforces it")


if __name__ == "__main__":
    main(sys.argv[1])
