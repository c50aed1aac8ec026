"""An ordinary VM on a TAP: Debian's kernel and BusyBox, under QEMU's emulation.

Enter it in the network namespace that has the TAP. It boots while the test goes on, and the first
command waits for it.

    with TapGuest("tap-web", "52:54:00:12:34:56") as guest:
        address = guest.dhcp()
        assert guest.metadata("169.254.77.7", "meta-data/local-ipv4") == address
        guest.run("wget -qO- http://10.42.1.11/")
"""

import base64
import contextlib
import pathlib
import re
import shlex
import subprocess
import tempfile

from .outer import KERNEL, KERNEL_ARGUMENTS, SLOWNESS, write_initrd
from .wait import PATIENCE, wait_for

# Commands and their results cross the serial port as lines of base64.
INIT = r"""#!/busybox sh
set -e
/busybox mkdir -p /bin /dev /etc /proc /sys
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sysfs /sys
/busybox mount -t devtmpfs dev /dev
/busybox --install -s /bin
export PATH=/bin
for module in /*.ko; do insmod $module; done
cat >/etc/dhcp <<'END'
#!/bin/sh
[ "$1" = bound ] || exit 0
ip link set "$interface" mtu "${mtu:-1500}"
ip address flush dev "$interface"
ip address add "$ip/$mask" dev "$interface"
ip route add default via "$router"
hostname "${hostname:-guest}"
for server in $dns; do echo "nameserver $server"; done >/etc/resolv.conf
echo "$ip"
END
chmod +x /etc/dhcp
ip link set lo up
ip link set eth0 up
dmesg -n 1
stty -echo -icanon
set +e
echo @ready
while read -r number command; do
    echo "$command" | base64 -d >/command
    sh /command </dev/null >/output-$number 2>/errors-$number
    echo "@$number $? <$(base64 -w0 /output-$number)> <$(base64 -w0 /errors-$number)>"
done
"""


class TapGuest(contextlib.ExitStack):
    def __init__(self, tap, mac):
        super().__init__()
        if not (KERNEL / "release").exists():
            raise RuntimeError(f'there is no kernel in {KERNEL}; run "make kernel"')
        self.tap, self.mac = tap, mac
        self._commands = 0

    def __enter__(self):
        super().__enter__()
        folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory(prefix="nova-")))
        self._console = folder / "console"
        write_initrd(folder, INIT, "virtio_mmio", "virtio_net")
        # Without vnet_hdr the guest finishes its own checksums, as the netdev datapath needs.
        arguments = [
            "qemu-system-x86_64", "-accel", "tcg", "-M", "microvm,rtc=on", "-m", "128M",
            "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio",
            "-kernel", KERNEL / "vmlinux", "-initrd", folder / "initrd",
            "-append", KERNEL_ARGUMENTS.format(khz=2000000),
            "-netdev", f"tap,id=port,ifname={self.tap},script=no,downscript=no,vnet_hdr=off",
            "-device", f"virtio-net-device,netdev=port,mac={self.mac}"]
        with open(self._console, "wb") as console:
            # It must not outlive a test that is killed.
            self.process = self.enter_context(subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *arguments], stdin=subprocess.PIPE, bufsize=0,
                stdout=console, stderr=console))
        self.callback(self.process.kill)
        return self

    def _await(self, pattern, what):
        def seen():
            ended, text = self.process.poll() is not None, self._console.read_text(errors="replace")
            found = re.search(pattern, text)
            if ended and not found:
                raise RuntimeError(f"the guest ended before {what}:\n{text}")
            return found
        return wait_for(seen, what, PATIENCE * SLOWNESS)

    def run(self, command, check=True):
        """Returns the output of a shell command. With `check`, a failure raises RuntimeError."""
        self._await(r"@ready\s", "its boot")
        self._commands += 1
        self.process.stdin.write(b"%d %s\n" % (self._commands, base64.b64encode(command.encode())))
        status, *streams = self._await(rf"@{self._commands} (\d+) <(.*)> <(.*)>", command).groups()
        output, errors = (base64.b64decode(each).decode(errors="replace") for each in streams)
        if check and status != "0":
            raise RuntimeError(f"{command!r} exited {status} in the guest:\n{output}{errors}")
        return output

    def dhcp(self):
        """Sets eth0, the route, the name servers and the hostname. Returns the address."""
        return self.run(f"udhcpc -f -q -n -T 1 -t {int(PATIENCE)} -O mtu -s /etc/dhcp").strip()

    def request(self, address, method, path, *fields):
        """Returns the status and the body. BusyBox's wget cannot PUT."""
        head = "\r\n".join((f"{method} {path} HTTP/1.1", f"Host: {address}", *fields, "", ""))
        response = self.run(f"printf %s {shlex.quote(head)} | nc -w {int(PATIENCE)} {address} 80")
        head, _, body = response.partition("\r\n\r\n")
        return int(head.split()[1]), body

    def token(self, address):
        status, token = self.request(address, "PUT", "/latest/api/token",
                                     "X-aws-ec2-metadata-token-ttl-seconds: 600")
        assert status == 200, (status, token)
        return token

    def metadata(self, address, path):
        """Reads /latest/PATH from the service at that address, with a new token."""
        return self.run(shlex.join([
            "wget", "-qO-", "--header", f"X-aws-ec2-metadata-token: {self.token(address)}",
            f"http://{address}/latest/{path}"]))
