"""A throw-away machine, for what a test may not do on this one: AF_VSOCK and machine-wide hooks.

It is Debian's kernel under QEMU's emulation, with no NIC. Its root is this machine's, read-only, so
it runs the programs that were just built. /run is its own, and /run/shared is `Outer.shared`.

    with Outer("modprobe vsock_loopback && ./try") as outer:
        assert outer.wait() == 0, outer.output()

`run_scenarios` runs files of regress/scenarios/guest/ or hooked/ in one.
"""

import contextlib
import os
import pathlib
import shlex
import shutil
import subprocess
import tempfile

from .node import BUILD, OUTER_MARK, ROOT, is_inside  # noqa: F401
from .wait import PATIENCE, wait_for

KERNEL = (ROOT / os.environ.get("KERNEL_CACHE", "build/kernel")).resolve()
SLOWNESS = 10  # how much more patience a wait needs, in it or on it
# Without the first three, one boot in two hangs while it measures the clock.
KERNEL_ARGUMENTS = ("tsc_early_khz={khz} tsc=reliable no_timer_check console=ttyS0 quiet "
                    f"panic=-1 reboot=t mitigations=off cryptomgr.notests {OUTER_MARK}")

INIT = """#!/busybox sh
set -e
for module in /*.ko; do /busybox insmod $module; done
/busybox mkdir /host
nine="/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000"
$nine,cache=loose,ro root /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mount -t tmpfs -o mode=755 run /host/run
/busybox mkdir -m 1777 /host/run/shared /host/run/tmp /host/dev/pts /host/dev/shm
/busybox mount -t devpts -o ptmxmode=666 pts /host/dev/pts
/busybox ln -s /proc/self/fd /host/dev/fd
$nine shared /host/run/shared
exec /busybox switch_root /host /bin/sh /run/shared/boot
"""

BOOT = """export PATH=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/run/tmp {variables}
mkdir /run/bin
printf '#!/bin/sh\\nexec /sbin/modprobe -d "%s" "$@"\\n' "$KERNEL_CACHE" >/run/bin/modprobe
chmod +x /run/bin/modprobe
echo /run/bin/modprobe >/proc/sys/kernel/modprobe
cd {root}
sh -c {command} </dev/null >>/run/shared/output 2>&1
echo $? >/run/shared/status
echo b >/proc/sysrq-trigger
"""


def _modules(*names):
    """The files of these modules and of those that they need, in the order of loading."""
    release = (KERNEL / "release").read_text().strip()
    lines = subprocess.run(
        ["/sbin/modprobe", "-d", KERNEL, "-S", release, "--show-depends", "-a", *names],
        check=True, text=True, capture_output=True).stdout.splitlines()
    return list(dict.fromkeys(line.split()[1] for line in lines if line.startswith("insmod ")))


def write_initrd(folder, init, *modules):
    """Makes folder/initrd, of /busybox, that /init, and /*.ko in the order of loading."""
    tree = folder / "tree"
    tree.mkdir()
    shutil.copy("/bin/busybox", tree)
    for number, module in enumerate(_modules(*modules)):
        shutil.copy(module, tree / f"{number:02}.ko")
    (tree / "init").write_text(init)
    (tree / "init").chmod(0o755)
    subprocess.run(["cpio", "-o", "--quiet", "-H", "newc", "-O", folder / "initrd"], cwd=tree,
                   input="\n".join(os.listdir(tree)), text=True, check=True)


class Outer(contextlib.ExitStack):
    """Runs one shell command as root, in the top folder of the source, and then ends.

    `vsock` is a descriptor on which a vhost-user vsock back end listens to QEMU.

    With `counted_time` its clock moves a nanosecond for each instruction, however slow or busy this
    machine is. A VM within it needs that: by a real clock, one timer tick can last until the next.
    """

    def __init__(self, command, megabytes=1024, vsock=None, counted_time=False,
                 kernel_arguments=""):
        super().__init__()
        if not (KERNEL / "release").exists():
            raise RuntimeError(f'there is no kernel in {KERNEL}; run "make kernel"')
        self._command, self._megabytes, self._vsock = command, megabytes, vsock
        self._counted_time, self._kernel_arguments = counted_time, kernel_arguments

    def _write_files(self, folder):
        write_initrd(folder, INIT, "virtio_mmio", "9pnet_virtio", "9p")
        variables = {
            "KERNEL_CACHE": KERNEL, "NOVA_BUILD": BUILD, "NOVA_PATIENCE": PATIENCE * SLOWNESS,
            **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}}
        (self.shared / "boot").write_text(BOOT.format(
            variables=shlex.join(f"{name}={value}" for name, value in variables.items()),
            root=shlex.quote(str(ROOT)), command=shlex.quote(self._command)))
        (self.shared / "output").touch()

    def __enter__(self):
        super().__enter__()
        folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory(prefix="nova-")))
        self.shared, self._console = folder / "shared", folder / "console"
        self.shared.mkdir()
        self._write_files(folder)
        size = f"{self._megabytes}M"
        arguments = [
            "qemu-system-x86_64", "-accel", "tcg", "-M", "microvm,rtc=on,memory-backend=ram",
            "-m", size, "-object", f"memory-backend-memfd,id=ram,size={size},share=on",
            "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
            "-serial", "stdio", "-global", "virtio-mmio.force-legacy=false",
            "-kernel", KERNEL / "vmlinux", "-initrd", folder / "initrd",
            "-append", KERNEL_ARGUMENTS.format(khz=1000000 if self._counted_time else 2000000)
            + f" {self._kernel_arguments}",
            "-fsdev", "local,id=root,path=/,security_model=none,readonly=on,multidevs=remap",
            "-fsdev", f"local,id=shared,path={self.shared},security_model=none",
            "-device", "virtio-9p-device,fsdev=root,mount_tag=root",
            "-device", "virtio-9p-device,fsdev=shared,mount_tag=shared",
            "-device", "virtio-rng-device"]
        if self._counted_time:
            arguments += ["-icount", "shift=0"]
        if self._vsock is not None:
            arguments += ["-chardev", f"socket,id=vsock,fd={self._vsock}",
                          "-device", "vhost-user-vsock-device,chardev=vsock"]
        with open(self._console, "wb") as console:
            # It must not outlive a test that is killed.
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *arguments], stdin=subprocess.DEVNULL,
                stdout=console, stderr=console,
                pass_fds=() if self._vsock is None else [self._vsock])
        self.callback(self.process.wait)
        self.callback(self.process.kill)
        return self

    def output(self):
        """What the command has written, and then what QEMU and the kernel have."""
        return "".join(path.read_text(errors="replace")
                       for path in (self.shared / "output", self._console))

    def wait_for(self, condition, what):
        """As wait_for(), but slower, and it fails at once if the machine ends."""
        def check():
            ended, value = self.process.poll() is not None, condition()
            if ended and not value:
                raise RuntimeError(f"the outer guest ended before {what}:\n{self.output()}")
            return value
        try:
            return wait_for(check, what, PATIENCE * SLOWNESS)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.output()}") from None

    def wait(self, timeout=PATIENCE * SLOWNESS):
        """Returns the command's exit status."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        status = self.shared / "status"
        if not status.exists():
            raise RuntimeError(f"the outer guest's command did not finish:\n{self.output()}")
        return int(status.read_text())


def run_scenarios(*names, folder="guest", select="", **options):
    """Fails, with pytest's report, unless every scenario in those files passes.

    `select` is an expression for pytest's -k.
    """
    command = ["/usr/bin/python3", "-B", "-m", "pytest", "-v", "--assert=plain", "--durations=0",
               "-k", select, *(f"regress/scenarios/{folder}/{name}" for name in names)]
    with Outer(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.join(command)}", **options) as outer:
        status = outer.wait(PATIENCE * SLOWNESS * 4)
        print(outer.output())
        assert status == 0, f"pytest exited {status} in the outer guest"
