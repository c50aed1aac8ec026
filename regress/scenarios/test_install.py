"""make install and uninstall, the rc script and the systemd unit, always in a temporary folder."""

import contextlib
import ctypes
import errno
import json
import os
import pathlib
import re
import shlex
import socket
import subprocess
import tempfile

import pytest
import yaml

from cgroup_pods import FIRST, WORKLOADS, declare, deny, document, may_send
from cgroup_pods import dead_end_fixture  # noqa: F401
from harness import BUILD, OUTSIDE, PATIENCE, process, wait_for
from harness.node import ROOT

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
SCMP_ACT_ALLOW, SCMP_ACT_ERRNO = 0x7FFF0000, 0x00050000


def run(*command, status=0):
    done = subprocess.run(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE)
    assert done.returncode == status, done.stdout
    return done.stdout


def make(target, **variables):
    """Takes the build as it is."""
    return run("make", "-C", ROOT, "--assume-old=all", f"BUILD={BUILD}", "GUEST=no", target,
               *(f"{name}={value}" for name, value in variables.items()))


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture
def prefix():
    """An installation. Not in pytest's folder, which only root can enter."""
    with tempfile.TemporaryDirectory(prefix="nova-prefix-") as folder:
        os.chmod(folder, 0o755)
        make("install", PREFIX=folder, SYSCONFDIR=f"{folder}/etc")
        yield pathlib.Path(folder)


class Machine:
    """Mount and PID namespaces with an empty /run, /var/lib and /var/log, and no checkout."""

    def __init__(self, prefix, init):
        self.prefix, self.init = prefix, init
        self.enter = ["nsenter", f"--target={init}", "--mount", "--pid", "--wd=/"]
        self.root = pathlib.Path(f"/proc/{init}/root")

    def run(self, *command, status=0):
        return run(*self.enter, *command, status=status)

    def commands(self):
        """Those of its first process and all beneath it, which is where orphans go."""
        return {process.read(pid, "comm").strip()
                for pid in (self.init, *process.descendants(self.init))}

    def service(self, action, status=0):
        return self.run(self.prefix / "etc/init.d/novad", action, status=status)

    def novactl(self, *arguments):
        return self.run(self.prefix / "sbin/novactl", *arguments)


@pytest.fixture
def machine(prefix):
    hidden = shlex.join([str(BUILD), str(ROOT), "/run", "/var/lib", "/var/log"])
    script = (f"for each in {hidden}; do mount -t tmpfs -o mode=755 none \"$each\"; done; "
              "echo ready; sleep infinity & wait")
    with subprocess.Popen(["unshare", "--mount", "--pid", "--mount-proc", "--kill-child",
                           "sh", "-ec", script], stdout=subprocess.PIPE, cwd="/") as holder:
        try:
            assert holder.stdout.readline() == b"ready\n"
            yield Machine(prefix, *process.children(holder.pid))
        finally:
            holder.kill()


def test_a_staged_installation_is_complete_and_names_no_staging_path(tmp_path):
    stage = tmp_path / "with space"
    make("install", DESTDIR=stage)
    helpers = "setup reader engine keeper dialer fetcher worker syscalls launch relay".split()
    assert files_in(stage) >= {
        "usr/local/sbin/novad", "usr/local/sbin/novactl", "etc/init.d/novad",
        "usr/local/lib/systemd/system/novad.service", "usr/local/share/doc/nova-runtime/LICENSE",
        "etc/nova/novad.yaml", "etc/nova/policy.yaml", "etc/logrotate.d/novad",
        "usr/local/share/bash-completion/completions/novactl",
        *(f"usr/local/libexec/nova/nova-{name}" for name in helpers),
        *(f"usr/local/share/man/man{page.suffix[1]}/{page.name}"
          for page in ROOT.glob("man/*.[1-8]"))}
    assert (stage / "etc/nova/secrets").stat().st_mode & 0o777 == 0o700
    for script in ("etc/init.d/novad", "usr/local/lib/systemd/system/novad.service"):
        text = (stage / script).read_text()
        assert "/usr/local/sbin/novad" in text and "/etc/nova/novad.yaml" in text
        assert str(tmp_path) not in text and not re.search("@[A-Z]+@", text)


def test_the_guest_image_is_installed_and_removed(tmp_path):
    make("install", DESTDIR=tmp_path, GUEST="yes",
         KERNEL_CACHE=os.environ.get("KERNEL_CACHE", "build/kernel"))
    assert files_in(tmp_path / "usr/local/libexec/nova/guest") == {"vmlinux", "initrd"}
    make("uninstall", DESTDIR=tmp_path)
    assert not (tmp_path / "usr/local/libexec/nova").exists()


def test_a_private_prefix_keeps_the_settings_too(tmp_path):
    plan = make("--dry-run", PREFIX=tmp_path, **{".DEFAULT_GOAL": "install"})
    assert f'"{tmp_path}/etc/nova"' in plan
    assert not re.search(r'["\s]/(etc|usr|var)/', plan)


def test_the_operators_files_outlive_reinstallation_and_removal(tmp_path):
    make("install", DESTDIR=tmp_path)
    settings = tmp_path / "etc/nova"
    (settings / "policy.yaml").write_text("mine")
    (settings / "novad.yaml").unlink()
    (settings / "novad.yaml").symlink_to("absent.yaml")
    (settings / "secrets/key").write_text("secret")
    (settings / "secrets").chmod(0o750)

    assert "kept your" in make("install", DESTDIR=tmp_path)
    make("uninstall", DESTDIR=tmp_path)
    assert files_in(tmp_path) == {"etc/nova/policy.yaml", "etc/nova/novad.yaml",
                                  "etc/nova/secrets/key"}
    assert (settings / "policy.yaml").read_text() == "mine"
    assert os.readlink(settings / "novad.yaml") == "absent.yaml"
    assert (settings / "secrets").stat().st_mode & 0o777 == 0o750
    assert list((tmp_path / "usr").rglob("*nova*")) == []


def test_the_samples_run_a_pod_with_the_checkout_gone(machine):
    machine.service("start")
    assert machine.run("ls", "-A", ROOT) == ""
    reply = machine.novactl("run", "x", "--", "curl", "-sS", f"http://{OUTSIDE}/")
    assert json.loads(reply)["verdict"] == "deny"
    audit_log = machine.root / "var/log/nova/audit.jsonl"
    wait_for(lambda: OUTSIDE in audit_log.read_text(), "the audit line")
    machine.service("stop")


def test_the_rc_script_keeps_to_the_lsb(machine):
    pid_file, policy = machine.root / "run/novad.pid", machine.prefix / "etc/nova/policy.yaml"
    machine.service("status", status=3)
    machine.service("reload", status=7)
    machine.service("dance", status=2)
    machine.service("start")
    machine.service("status")
    first = pid_file.read_text()
    machine.service("start")

    policy.write_text("workloads: [{ name: added, tenant: t }]\n")
    machine.service("reload")
    assert machine.novactl("run", "added", "--", "echo", "hello") == "hello\n"
    assert pid_file.read_text() == first
    machine.service("restart")
    assert pid_file.read_text() != first

    policy.write_text("workloadz: []\n")
    assert "policy.yaml:1:1" in machine.service("reload", status=1)
    assert "policy.yaml:1:1" in machine.service("restart", status=6)
    machine.service("status")

    machine.service("stop")
    machine.service("stop")
    machine.service("status", status=3)
    machine.service("start", status=6)
    wait_for(lambda: machine.commands() == {"sh", "sleep"}, "all that it started to be gone")


def test_the_rc_script_rotates_the_log_upgrades_and_stops_pods(machine):
    audit_log = machine.root / "var/log/nova/audit.jsonl"
    for action in ("upgrade", "reopen", "stop-pods"):
        machine.service(action)
    machine.service("start")
    machine.novactl("run", "--detach", "x", "--", "tail", "-f", "/dev/null")
    audit_log.write_text("{}\n")
    machine.run("logrotate", "--force", "--state=/run/rotated",
                machine.prefix / "etc/logrotate.d/novad")
    assert audit_log.with_suffix(".jsonl.1").read_text() == "{}\n"
    wait_for(audit_log.exists, "a new audit log")

    before = set(process.descendants(machine.init))
    machine.service("upgrade")
    assert "nova-worker" in {process.read(pid, "comm").strip()
                             for pid in set(process.descendants(machine.init)) - before}
    machine.service("stop")
    assert "tail" in machine.commands()
    machine.service("stop-pods")
    wait_for(lambda: machine.commands() == {"sh", "sleep"}, "the pod to be gone")


@pytest.mark.parametrize("line, offers", [
    ("po", "port-forward policy"),
    ("-s /absent ca ", "export issue"),
    ("policy ", "check compile diff explain suggest test verify"),
    ("org s", "suspend"),
    ("policy compile --key", "--key --key-id"),
    ("run --sandbox ", "vm namespace"),
    ("run x --de", "--detach"),
    ("run x -- ls --he", ""),
])
def test_bash_completes_what_the_help_lists(line, offers):
    script = """. "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _novactl "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}" """
    assert run("bash", "-c", script, "bash", ROOT / "conf/service/novactl.bash",
               BUILD / "sbin/novactl", *line.split(" ")).split() == offers.split()


def test_the_rc_script_reports_a_daemon_that_cannot_start(machine):
    (machine.root / "run/nova").write_text("not a folder")
    assert "/run/nova" in machine.service("start", status=1)
    machine.service("status", status=3)


def test_systemd_accepts_the_unit(prefix):
    unit = prefix / "lib/systemd/system/novad.service"
    assert run("systemd-analyze", "verify", "--man=no", unit) == ""
    run("systemd-analyze", "security", "--offline=yes", "--threshold=40", unit)
    # It would win over the other, and nova-bpf could pin nothing.
    assert not unit_setting("ProtectKernelTunables")
    assert "-/sys/fs/bpf" in unit_setting("ReadWritePaths")


def unit_setting(name, service="novad"):
    unit = (ROOT / f"conf/service/{service}.service").read_text()
    return " ".join(re.findall(f"^{name}=(.*)", unit, re.MULTILINE)).split()


def system_calls(names):
    """Expands systemd's groups."""
    groups = [name for name in names if name.startswith("@")]
    listing = run("systemd-analyze", "syscall-filter", *groups) if groups else ""
    members = re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE)
    return set(names) - set(groups) | (system_calls(members) if members else set())


@contextlib.contextmanager
def unit_confinement(service="novad"):
    """Yields a function that gives its process the unit's capabilities and system calls."""
    cap, seccomp = ctypes.CDLL("libcap.so.2"), ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(SCMP_ACT_ERRNO | errno.EPERM))
    for name in system_calls(unit_setting("SystemCallFilter", service)):
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        assert number < 0 or seccomp.seccomp_rule_add(rules, SCMP_ACT_ALLOW, number, 0) == 0
    dropped = set(range(cap.cap_max_bits()))
    for name in unit_setting("CapabilityBoundingSet", service):
        value = ctypes.c_int()
        assert cap.cap_from_name(name.encode(), ctypes.byref(value)) == 0
        dropped.remove(value.value)

    def confine():
        assert not any(map(cap.cap_drop_bound, dropped)) and seccomp.seccomp_load(rules) == 0
    yield confine
    seccomp.seccomp_release(rules)


@pytest.mark.usefixtures("bpffs", "dead_end")
def test_the_node_works_within_the_units_capabilities_and_system_calls(make_node, cgroup):
    node = make_node(start=False, network={"subnet": "10.64.3.0/26"}, control_group="4")
    # LeakSanitizer needs ptrace(2), which the unit forbids.
    node.environment.update(NOTIFY_SOCKET="@notify", ASAN_OPTIONS="detect_leaks=0")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, unit_confinement() as confine:
        manager.settimeout(PATIENCE)
        manager.bind("\0notify")
        node.start(wait=False, preexec_fn=confine)
        assert b"READY=1" in manager.recv(4096)
        node.novactl("status")
        granted = int(process.status(node.process.pid)["CapEff"], 16)
        assert granted.bit_count() == len(unit_setting("CapabilityBoundingSet"))

        service_a = node.serve("service-a")
        assert node.curl("x", "http://service-a/v1/orders/42").status == 200
        node.reload()
        service_a.pod.stop()
        node.reload(WORKLOADS + document("guard", deny("network", FIRST)))
        declare(node, cgroup)
        assert not may_send(cgroup, FIRST)
        wait_for(lambda: FIRST in node.novactl("findings").stdout, "the finding")
        assert node.stop() == 0
    assert "not permitted" not in node.log()


def test_the_installed_director_runs_its_sample_within_its_unit(prefix, make_director):
    unit = prefix / "lib/systemd/system/nova-director.service"
    assert run("systemd-analyze", "verify", "--man=no", unit) == ""
    run("systemd-analyze", "security", "--offline=yes", "--threshold=40", unit)
    sample = prefix / "share/doc/nova-runtime/samples/nova-director.yaml"
    director = make_director(start=False, **yaml.safe_load(sample.read_text()))
    director.environment.update(NOTIFY_SOCKET="@notify", ASAN_OPTIONS="detect_leaks=0")
    with (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
          unit_confinement("nova-director") as confine):
        manager.settimeout(PATIENCE)
        manager.bind("\0notify")
        director.start(wait=False, executable=prefix / "sbin/nova-director", preexec_fn=confine)
        assert manager.recv(4096) == b"READY=1"
        assert director.operator.get("Project", "default", "default")
