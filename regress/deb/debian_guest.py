"""A fresh Debian 12 that boots with systemd, under QEMU's emulation and with no NIC.

Its disk is made once from this machine's apt sources, and what a boot writes there is thrown away.
Its clock counts instructions, as in harness/outer.py, so a busy machine sets off no timeout in it.
"""

import base64
import contextlib
import hashlib
import os
import pathlib
import shlex
import socket
import subprocess
import tempfile

from harness.node import ROOT
from harness.outer import KERNEL, KERNEL_ARGUMENTS, write_initrd
from harness.wait import PATIENCE

CACHE = ROOT / os.environ.get("DEBIAN_CACHE", "build/debian")
SYSTEM = ("systemd", "systemd-sysv", "udev", "kmod")
COMMAND_PATIENCE = PATIENCE * 30
MODULES = ("virtio_mmio", "virtio_blk", "virtio_console", "virtio_rng", "crc32c_generic", "ext4",
           "9pnet_virtio", "9p")

# The one thing that is added to the system is a root shell on a serial port.
INIT = """#!/busybox sh
set -e
# One of them is for a processor feature that is not emulated.
for module in /*.ko; do /busybox insmod $module || true; done
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
nine="/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro"
/busybox mkdir -p /root/usr/lib/modules
$nine,cache=loose modules /root/usr/lib/modules
$nine shared /root/mnt
/busybox cat >/root/etc/systemd/system/shell.service <<END
[Service]
ExecStart=sh -c 'exec 3<>/dev/virtio-ports/shell; echo ready >&3; exec sh <&3 >&3 3>&-'
Restart=always
Delegate=yes
END
/busybox ln -s ../shell.service /root/etc/systemd/system/multi-user.target.wants/
exec /busybox switch_root /root /sbin/init
"""


def _apt_sources():
    apt = pathlib.Path("/etc/apt")
    return [path for pattern in ("sources.list", "sources.list.d/*.list",
                                 "sources.list.d/*.sources") for path in sorted(apt.glob(pattern))]


def _apt_proxies():
    lines = subprocess.check_output(["apt-config", "dump", "Acquire"], text=True).splitlines()
    return [f"--aptopt={line}" for line in lines if "::proxy" in line.lower()]


def make_disk(packages):
    """Returns the path of a disk with these packages installed."""
    names = ",".join(sorted({*SYSTEM, *packages}))
    disk = CACHE / f"{hashlib.sha256(names.encode()).hexdigest()[:16]}.ext4"
    if disk.exists():
        return disk
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        os.chmod(folder, 0o755)
        # What mmdebstrap mounts or starts ends with these namespaces.
        subprocess.run(
            ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child",
             "mmdebstrap", "--mode=root", "--variant=apt", f"--include={names}", *_apt_proxies(),
             '--customize-hook=systemctl --root="$1" disable openvswitch-switch',
             '--customize-hook=echo debian >"$1/etc/hostname"; : >"$1/etc/resolv.conf"',
             '--customize-hook=echo 127.0.0.1 localhost debian >"$1/etc/hosts"',
             "bookworm", f"{folder}/root", *_apt_sources()], check=True, stdin=subprocess.DEVNULL)
        subprocess.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-d", f"{folder}/root",
                        f"{folder}/disk", "3G"], check=True)
        os.rename(f"{folder}/disk", disk)
    return disk


class Debian(contextlib.ExitStack):
    """The folder `shared` is its /mnt, which it can only read."""

    def __init__(self, disk, shared):
        super().__init__()
        self._disk, self._shared = disk, shared

    def __enter__(self):
        super().__enter__()
        folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory(prefix="nova-")))
        write_initrd(folder, INIT, *MODULES)
        self._console = folder / "console"
        ours, theirs = map(self.enter_context, socket.socketpair())
        ours.settimeout(COMMAND_PATIENCE)
        self._shell = self.enter_context(ours.makefile("rw"))
        share = "local,security_model=none,readonly=on"
        with open(self._console, "wb") as console, theirs:
            process = subprocess.Popen([
                "setpriv", "--pdeathsig", "KILL",
                "qemu-system-x86_64", "-accel", "tcg", "-icount", "shift=0", "-M", "microvm,rtc=on",
                "-m", "2G", "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none",
                "-no-reboot", "-serial", "stdio", "-global", "virtio-mmio.force-legacy=false",
                "-kernel", KERNEL / "vmlinux", "-initrd", folder / "initrd",
                "-append", KERNEL_ARGUMENTS.format(khz=1000000),
                "-drive", f"id=disk,file={self._disk},format=raw,if=none,snapshot=on",
                "-device", "virtio-blk-device,drive=disk", "-device", "virtio-rng-device",
                "-fsdev", f"{share},id=modules,path={KERNEL}/lib/modules",
                "-device", "virtio-9p-device,fsdev=modules,mount_tag=modules",
                "-fsdev", f"{share},id=shared,path={self._shared}",
                "-device", "virtio-9p-device,fsdev=shared,mount_tag=shared",
                "-chardev", f"socket,id=shell,fd={theirs.fileno()}",
                "-device", "virtio-serial-device",
                "-device", "virtserialport,chardev=shell,name=shell",
            ], stdin=subprocess.DEVNULL, stdout=console, stderr=console, pass_fds=[theirs.fileno()])
        self.callback(process.wait)
        self.callback(process.kill)
        self._read_line()
        self.attempt("systemctl is-system-running --wait")
        return self

    def _read_line(self):
        with contextlib.suppress(OSError):
            if line := self._shell.readline():
                return line
        raise RuntimeError(f"the guest is silent:\n{self._console.read_text(errors='replace')}")

    def attempt(self, script):
        """Runs a shell script as root. Returns its status, and its output and errors together."""
        print(f"sh -ec {shlex.quote(script)} </dev/null >/run/output 2>&1;",
              'echo "$? $(base64 -w0 /run/output)"; rm /run/output', file=self._shell, flush=True)
        status, _, output = self._read_line().partition(" ")
        return int(status), base64.b64decode(output).decode(errors="replace").strip()

    def run(self, script):
        """Returns the output of a script that must succeed."""
        status, output = self.attempt(script)
        assert status == 0, f"{script}\nexited {status}:\n{output}\n{self.journal()}"
        return output

    def wait_for(self, script):
        """Runs the script until it succeeds, or patience runs out by the guest's clock."""
        self.run(f"""end=$(($(date +%s) + {PATIENCE:.0f}))
            until sh -ec {shlex.quote(script)} >/run/attempt 2>&1; do
                [ "$(date +%s)" -lt "$end" ] || {{ cat /run/attempt; exit 1; }}
                sleep 0.5
            done""")

    def write(self, path, text):
        self.run(f"mkdir -p {os.path.dirname(path)}; printf %s {shlex.quote(text)} >{path}")

    def journal(self):
        return self.attempt("journalctl --no-pager --output=short-monotonic --lines=60")[1]
