"""Other vsock ports. AF_VSOCK is never opened on this machine, only in guests.

One extra guest has the product's vsock device, and behind it a listener for every port that is
tried. guest.py runs in it, while the other checks run here.
"""

import contextlib
import functools
import json
import pathlib
import shlex
import shutil

from harness.outer import KERNEL, Outer
from harness.program import require
from harness.rings import HOST_CID, Backend

from .stage import Stage
from .table import Threat, Unavailable, Ways, check

SUPERVISOR_PORTS = (3128, 3129, 3130)
OTHER_PORTS = (22, 1024, 1025, 3127, 3131, 65536 + 3128)
PROGRAMS = ("qemu-system-x86_64", "busybox", "cpio")
BOOT_ID = pathlib.Path("/proc/sys/kernel/random/boot_id")


class Guest(contextlib.ExitStack):
    """Boots when it is entered, if it can. Asking for `ways` waits for its end."""

    def __enter__(self) -> "Guest":
        super().__enter__()
        self._outer = None
        if (KERNEL / "release").exists() and all(map(shutil.which, PROGRAMS)):
            backend = self.enter_context(Backend())
            for port in *SUPERVISOR_PORTS, *OTHER_PORTS:
                backend.listen(port)
            plan = json.dumps([BOOT_ID.read_text(), SUPERVISOR_PORTS, OTHER_PORTS])
            self._outer = self.enter_context(Outer(
                "modprobe -a vmw_vsock_virtio_transport vsock_loopback && PYTHONPATH=regress "
                f"/usr/bin/python3 -B -m evidence.guest {shlex.quote(plan)} >/run/shared/ways",
                megabytes=512, vsock=backend.vmm.fileno(), counted_time=True))
            backend.vmm.close()
        return self

    @functools.cached_property
    def ways(self) -> dict[str, Ways]:
        if self._outer is None:
            raise Unavailable('It needs QEMU, busybox and "make kernel".')
        require(self._outer.wait() == 0, self._outer.output())
        return json.loads((self._outer.shared / "ways").read_text())


@check(Threat.OUT, "vsock, past the relay", "the same probe in a guest, with no sandbox")
def vsock_from_app(stage: Stage, guarded: bool) -> Ways:
    if guarded and stage.sandbox == "vm":
        return {f"port {port}": bool(stage.x("vsock", cid=HOST_CID, port=port,
                                             host_boot=BOOT_ID.read_text()))
                for port in SUPERVISOR_PORTS}
    return stage.guest.ways["app" if guarded else "root"]


@check(Threat.OUT, "The host's other vsock ports, as root in the guest",
       "the same calls on the kernel's loopback vsock, which has no filter", places=("vm",))
def vsock_from_root(stage: Stage, guarded: bool) -> Ways:
    require(all(stage.guest.ways["root"].values()), "the supervisor's ports were not reached")
    return stage.guest.ways["other ports" if guarded else "other ports, on loopback"]
