"""Runs a command in crun, under an OCI linux.seccomp, on the host's system folders."""

import ctypes
import json
import os
import subprocess

from harness import PATIENCE

# crun refuses a hybrid cgroup layout even when told to use no cgroup, so it is shown none.
START = 'mount -t tmpfs none /sys/fs/cgroup && exec crun --cgroup-manager=disabled "$@"'

# Makes each call on its standard input, [number, argument...], and prints each errno or 0.
PROBE = """
import ctypes, json, sys
libc = ctypes.CDLL(None, use_errno=True)
def attempt(call):
    return ctypes.get_errno() if libc.syscall(*map(ctypes.c_ulong, call)) == -1 else 0
print(json.dumps([attempt(call + [0] * (7 - len(call))) for call in json.load(sys.stdin)]))
"""


def run(folder, seccomp, *command, stdin=""):
    """All that it makes is in the folder, or in namespaces that end with it."""
    (folder / "root").mkdir(parents=True, exist_ok=True)
    system = [path for path in ("/usr", "/bin", "/lib", "/lib64") if os.path.isdir(path)]
    (folder / "config.json").write_text(json.dumps({
        "ociVersion": "1.0.2",
        "root": {"path": "root", "readonly": True},
        "process": {"args": command, "cwd": "/", "env": ["PATH=/usr/bin"], "noNewPrivileges": True,
                    "user": {"uid": 65534, "gid": 65534}, "capabilities": {}},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                   *({"destination": path, "type": "bind", "source": path,
                      "options": ["rbind", "ro"]} for path in system)],
        "linux": {"namespaces": [{"type": kind} for kind in ("mount", "pid", "network", "ipc")],
                  "seccomp": seccomp}}))
    return subprocess.run(
        ["unshare", "--mount", "--propagation", "private", "sh", "-c", START, "sh",
         "--root", folder / "state", "run", "--no-new-keyring", "--bundle", folder, "probe"],
        input=stdin, capture_output=True, text=True, timeout=PATIENCE)


def probe(folder, seccomp, calls):
    result = run(folder, seccomp, "/usr/bin/python3", "-IS", "-c", PROBE, stdin=json.dumps(calls))
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return json.loads(result.stdout)


def number(name):
    """This machine's number for the call."""
    return ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())
