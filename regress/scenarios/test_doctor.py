"""novactl doctor, on hosts that are made to lack things by mounts that only the test sees."""

import ctypes
import errno
import gzip
import json
import os
import pathlib
import resource
import shutil
import stat
import subprocess

import pytest

from cgroup_pods import WORKLOADS, deny, document
from harness import BUILD, OUTSIDE, PATIENCE, kernel, wait_for
from harness.node import ROOT
from harness.switch import Host

SCMP_ACT_ALLOW, SCMP_ACT_ERRNO = 0x7FFF0000, 0x00050000
SERVICE = ROOT / "conf/service"
FLEET = {"policy": None, "director": {"url": "https://192.0.2.1:7443", "ca": "director.crt",
                                      "sandbox": "namespace"}}
# A user's manager, which sees only the test's cgroup and units, and starts none of them.
MANAGER = """mount -t cgroup2 none /sys/fs/cgroup
exec /lib/systemd/systemd --user --unit=idle.target --log-target=null"""


class Report(dict):
    """Each check's result, by its name."""

    def named(self, state):
        return {check for check, result in self.items() if result["state"] == state}

    def says(self, check):
        return "{state}: {detail}; {fix}".format(**self[check])


def doctor(node, *wrapper, prefix=BUILD, **options):
    done = subprocess.run(
        [*wrapper, prefix / "sbin/novactl", "doctor", "--json", "-f", node.config_file],
        env=node.environment, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.stderr == ""
    report = Report((each["check"], each) for each in json.loads(done.stdout))
    assert done.returncode == bool(report.named("missing"))
    assert all(bool(each["fix"]) == (each["state"] != "ok") for each in report.values())
    return report


class Mounts:
    def __init__(self, folder):
        self.folder = folder

    def empty(self, path, options="mode=755"):
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", path], check=True)
        return pathlib.Path(path)

    def replace(self, path, contents, mode=0o644):
        file = self.folder / str(len(os.listdir(self.folder)))
        file.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        file.chmod(mode)
        subprocess.run(["mount", "--bind", file, path], check=True)

    def devices(self, *names):
        """A /dev in which each of these is really /dev/null."""
        self.empty("/dev")
        for name in ("null", *names):
            os.mknod(f"/dev/{name}", stat.S_IFCHR | 0o666, os.makedev(1, 3))

    def kernel_options(self, **options):
        self.empty("/boot")
        self.empty("/sys/module")
        text = "".join(f"CONFIG_{name}={value}\n" for name, value in options.items())
        pathlib.Path(f"/boot/config-{os.uname().release}").write_text(text)
        if os.path.exists("/proc/config.gz"):
            self.replace("/proc/config.gz", gzip.compress(text.encode()))


@pytest.fixture
def idle(make_node):
    return make_node(start=False)


@pytest.fixture
def mounts(idle, tmp_path):
    with kernel.private_mounts():
        yield Mounts(tmp_path)


@pytest.fixture
def prefix(idle):
    """A copy of the commands that any user may run, with links to the build's helpers."""
    folder = idle.folder / "prefix"
    shutil.copytree(BUILD / "sbin", folder / "sbin", ignore=shutil.ignore_patterns("nova-*"))
    shutil.copytree(BUILD / "libexec", folder / "libexec", copy_function=os.symlink)
    return folder


def test_a_sound_host_passes_and_nothing_is_changed_or_opened(idle, tmp_path):
    idle.configure(sandbox="vm", vm={"accel": "auto", "vsock": "auto"})
    idle.environment["ASAN_OPTIONS"] = "detect_leaks=0"  # it cannot be traced twice
    before = sorted(idle.folder.rglob("*"))
    report = doctor(idle, "strace", "-fo", tmp_path / "calls", "-e", "%file,socket,bpf")
    assert report.named("ok") >= {"kernel", "landlock", "seccomp", "namespaces", "config", "qemu",
                                  "guest-image", "programs", "modes", "state_dir", "uids"}
    assert not report.named("missing") and report["novad"]["state"] == "unused"
    assert sorted(idle.folder.rglob("*")) == before
    calls = (tmp_path / "calls").read_text().splitlines()
    assert any("/dev/kvm" in call for call in calls)
    assert [call for call in calls if "AF_VSOCK" in call or " bpf(" in call or "O_CREAT" in call
            or " open" in call and ("/dev/kvm" in call or "vsock" in call)] == []


def test_the_table_gives_each_fault_of_the_files_and_no_control_character(idle):
    idle.write_policy("workloadz: []\nrulez: []\n")
    idle.configure(state_dir=str(idle.folder / "a\x85b"))
    done = idle.novactl("doctor", "-f", "etc/novad.yaml", cwd=idle.folder, check=False)
    assert done.returncode == 1 and "\x85" not in done.stdout
    assert f"\nMISSING  config        {idle.policy_file}:1:1: " in done.stdout
    assert f"\n{'':23}{idle.policy_file}:2:1: " in done.stdout and "\n1 missing, " in done.stdout

    idle.config_file.unlink()
    assert "samples/novad.yaml" in doctor(idle).says("config")
    os.mkfifo(idle.config_file)
    assert doctor(idle).named("missing") == {"config"}
    assert idle.novactl("doctor", "extra", check=False).returncode == 2


def test_what_a_vm_needs_is_missing_only_if_the_config_has_vms(idle, mounts, prefix):
    mounts.devices()
    mounts.replace("/usr/bin/qemu-system-x86_64", "#!/bin/sh\necho QEMU version 6.2.0\n", 0o755)
    (prefix / "libexec/nova/guest/initrd").unlink()
    (prefix / "libexec/nova/nova-vmm").unlink()
    report = doctor(idle, prefix=prefix)
    assert not report.named("missing") and report.named("unused") >= {"qemu", "guest-image", "kvm"}

    idle.configure(sandbox="vm", vm=None)
    report = doctor(idle, prefix=prefix)
    assert report.named("missing") == {"qemu", "guest-image", "programs"}
    assert "6.2.0; apt-get install qemu-system-x86" in report.says("qemu")
    assert report.says("kvm").startswith("warning: there is no /dev/kvm, so guests are emulated")
    idle.configure(vm={"accel": "kvm", "vsock": "vhost"})
    assert doctor(idle).named("missing") == {"qemu", "kvm", "vhost-vsock"}
    mounts.devices("kvm", "vhost-vsock")
    assert doctor(idle).named("missing") == {"qemu"}


def without_call(name, error):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p

    def confine():
        rules = ctypes.c_void_p(seccomp.seccomp_init(SCMP_ACT_ALLOW))
        seccomp.seccomp_rule_add(rules, SCMP_ACT_ERRNO | error,
                                 seccomp.seccomp_syscall_resolve_name(name.encode()), 0)
        assert seccomp.seccomp_load(rules) == 0
    return {"preexec_fn": confine}


def test_the_kernel_and_its_settings(idle, mounts):
    off = doctor(idle, **without_call("landlock_create_ruleset", errno.EOPNOTSUPP))
    assert "add landlock to lsm=" in off.says("landlock")
    assert "seccomp" in doctor(idle, **without_call("seccomp", errno.ENOSYS)).named("missing")

    mounts.replace("/proc/sys/user/max_user_namespaces", "0\n")
    mounts.replace("/proc/sys/net/core/somaxconn", "128\n")
    mounts.replace("/etc/passwd", "root:x:0:0::/:\nann:x:60700:1::/:\n")
    mounts.kernel_options(NF_TABLES="y", NFT_LOG="y", NETFILTER_NETLINK_LOG="y")
    report = doctor(idle, "setarch", "--uname-2.6", "setpriv", "--bounding-set=-sys_admin",
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)))
    assert report.named("missing") == {"kernel", "namespaces", "capabilities"}
    assert "sysctl -w user.max_user_namespaces=" in report.says("namespaces")
    assert report.named("warning") >= {"backlog", "uids", "open-files"}
    assert "ann has uid 60700" in report.says("uids")
    assert "warning: the kernel lacks CONFIG_NFT_TPROXY," in doctor(idle).says("capture")
    assert "uids" in doctor(idle, "unshare", "--map-root-user").named("missing")


def test_hooks_are_needed_once_a_policy_judges_execs_in_this_kernel(idle, mounts):
    def with_hooks(kind):
        """The config is only checked, which loads no hook."""
        idle.configure(runtime={"hooks": kind})
        return doctor(idle)

    system = mounts.empty("/sys/kernel")
    subprocess.run(["umount", "--lazy", kernel.hierarchy()], check=True)
    mounts.kernel_options(BPF_LSM="y")
    (system / "security").mkdir()
    (system / "security/lsm").write_text("landlock,notbpf")
    idle.write_policy(WORKLOADS + document("guard", deny("network", "192.0.2.1")))
    assert with_hooks("auto").named("unused") >= {"cgroup2", "bpf", "hooks"}
    assert with_hooks("lsm").named("missing") == {"cgroup2", "bpf", "hooks"}

    idle.write_policy(WORKLOADS + document("guard", deny("exec", "/bin/sh")))
    assert "add bpf to lsm=" in with_hooks("auto").says("hooks")
    assert "missing: runtime.hooks is none" in with_hooks("none").says("hooks")
    (system / "security/lsm").write_text("landlock,bpf")
    assert with_hooks("auto").named("missing") == {"cgroup2", "bpf"}
    assert "hooks" in with_hooks("fmod_ret").named("missing")
    idle.configure(sandbox="vm")
    assert not with_hooks("auto").named("missing")

    (mounts.empty("/proc/sys/kernel") / "yama").mkdir()
    pathlib.Path("/proc/sys/kernel/yama/ptrace_scope").write_text("2\n")
    assert "ptrace" in doctor(idle).named("unused")
    idle.configure(sandbox="namespace", profiles={"keys": ["owner.pub"]})
    assert "ptrace" in doctor(idle).named("missing")


def test_folders_and_their_modes(idle, mounts):
    for name in ("state", "logs"):
        (idle.folder / name).mkdir()
    mounts.empty(idle.state_dir, "ro")
    mounts.empty(idle.folder / "logs", "size=4k,mode=755")
    idle.run_dir.touch()
    idle.secrets_dir.chmod(0o755)
    idle.configure(audit_log=idle.folder / "logs/audit.jsonl", endpoint_stream="/nowhere/sock")
    report = doctor(idle)
    assert report.named("missing") == {"state_dir", "run_dir", "endpoint_stream"}
    assert "read-only" in report.says("state_dir") and "not a folder" in report.says("run_dir")
    assert report.says("modes").endswith(f"others can read it; chmod 750 {idle.secrets_dir}")
    assert report["audit_log"]["state"] == "warning"

    (idle.folder / "logs/full").write_text("x")
    mounts.empty(idle.state_dir, "mode=777")
    os.chown(idle.policy_file, 1, 1)
    report = doctor(idle)
    assert "audit_log" in report.named("missing") and "chmod 750" in report.says("state_dir")
    assert report["modes"]["fix"] == f"chown root {idle.policy_file}"

    # Such folders as /tmp and a home are not ours to change.
    mounts.empty(idle.folder / "logs", "mode=1777")
    os.chown(idle.config_file.parent, 1, 1)
    report = doctor(idle)
    assert report["modes"]["fix"].startswith(f"keep {idle.config_file} in a folder")
    assert report["audit_log"]["fix"].startswith(f"keep {idle.folder}/logs/audit.jsonl in a")


def test_the_switch_and_the_token_of_a_fleets_node(idle, mounts, public_ca):
    shutil.copy(public_ca.file, idle.config_file.parent / "director.crt")
    with Host("10.64.3.0/26", "10.64.3.1") as host, host.inside():
        idle.configure(**FLEET, network=host.settings(), vpc={
            "underlay": OUTSIDE, "datapath": "netdev", "run_dir": str(host.folder),
            "uplink_bridge": "br-ex"})
        report = doctor(idle)
        assert report.named("missing") == {"director", "switch", "interface", "vpc-switch",
                                           "underlay"}
        assert "token create node:node-1" in report.says("director")
        idle.write_secret("director/token", "token")
        host.ip("link add uplink type veth peer name far", f"address add {OUTSIDE} dev far")
        host.lay_out()
        host.vsctl("add-br br-ex -- set bridge br-ex datapath_type=netdev")
        assert not doctor(idle).named("missing")

        host.stop_switch()
        assert "cannot reach ovs-vswitchd" in doctor(idle).says("switch")
        mounts.replace("/usr/bin/ovs-ofctl", "")
        assert "apt-get install openvswitch-switch" in doctor(idle).says("ovs")


@pytest.fixture
def units(idle, mounts, cgroup):
    """The folder of a real systemd's units, which holds novad's. systemctl leads to that one."""
    run = mounts.empty("/run")
    folder = run / "systemd/system"
    (folder / "novad.service.d").mkdir(parents=True)
    (folder / "idle.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (folder / "novad.service").write_text((SERVICE / "novad.service").read_text().replace(
        "@SYSCONFDIR@/nova", str(idle.config_file.parent)).replace("@PREFIX@", str(BUILD)))
    shutil.copy("/usr/bin/systemctl", idle.folder)
    mounts.replace("/usr/bin/systemctl", f'#!/bin/sh\nexec {idle.folder}/systemctl --user "$@"\n',
                   0o755)
    idle.environment.update(XDG_RUNTIME_DIR="/run", SYSTEMD_UNIT_PATH=str(folder), HOME="/run")
    with subprocess.Popen(["unshare", "--cgroup", "--mount", "sh", "-ec", MANAGER],
                          env=idle.environment, preexec_fn=cgroup.enter) as manager:
        try:
            wait_for((run / "systemd/private").exists, "systemd")
            yield folder
        finally:
            manager.kill()


def test_the_unit_and_its_drop_ins(idle, units, public_ca):
    def lacking(*drop_ins):
        for name in drop_ins:
            shutil.copy(SERVICE / name, units / "novad.service.d")
        subprocess.run(["systemctl", "daemon-reload"], env=idle.environment, check=True)
        return {check for check in doctor(idle).named("missing") if check.startswith("unit")}

    assert lacking() == {"unit-paths"}
    idle.configure(state_dir=None, run_dir=None, audit_log=None)
    assert lacking() == set()
    assert doctor(idle)["open-files"]["detail"] == "novad.service may open 524288"

    shutil.copy(public_ca.file, idle.config_file.parent / "director.crt")
    idle.configure(**FLEET, state_dir=idle.state_dir, vpc={
        "underlay": OUTSIDE, "run_dir": str(idle.folder)})
    assert lacking() == {"unit-placed", "unit-vpc", "unit-paths"}
    (units / "novad.service.d/own.conf").write_text(
        f"[Service]\nReadWritePaths=-{idle.folder}/\nLimitNOFILE=infinity\n")
    assert lacking("placed.conf") == {"unit-vpc"}
    assert doctor(idle).says("open-files").startswith("ok: novad.service may open")
    assert lacking("vpc.conf") == set()
    (units / "novad.service.d/placed.conf").unlink()
    assert lacking() == {"unit-placed"}

    idle.config_file = idle.config_file.rename(idle.config_file.with_name("other.yaml"))
    assert "another config" in doctor(idle).says("unit")


def test_a_running_novad_is_compared_with_the_installed_one(idle, prefix):
    idle.start()
    report = doctor(idle, "env", "--unset=NOVA_SOCKET")
    assert report["novad"]["state"] == "ok" and "running novad" in report.says("open-files")
    assert doctor(idle, prefix=prefix).says("novad").endswith(
        f"is not {prefix}/sbin/novad; novactl upgrade")
    assert doctor(idle, prefix=prefix, user=65534, cwd="/").says("novad").endswith("as root")

    (prefix / "sbin/novad").write_text("#!/bin/sh\necho novad 99.0\n")
    assert "is running, and 99.0 is installed" in doctor(idle, prefix=prefix).says("novad")
