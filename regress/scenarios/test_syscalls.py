"""The syscall supervisor with real shims: recording, profiles on the node, and denials."""

import contextlib
import hashlib
import json
import os
import pathlib
import signal
import socket
import subprocess

import pytest
import yaml

from cgroup_pods import declare
from harness import OUTSIDE, PATIENCE, images, process, wait_for
from harness.bundles import BundleServer, Signer
from harness.commands import check_config
from monitor.protocol import Channel, encode
from monitor.protocol import number as constant

NODE = {"start": False}
MOUNT, MKDIR = 165, 83
QUESTION, DENIED, SEEN_END = 900, 902, 906
# What dash needs, and sigaltstack for a shim that has the sanitizer.
CALLS = """read write close fcntl dup2 newfstatat openat mmap mprotect munmap brk rt_sigaction poll
    rt_sigprocmask rt_sigreturn ioctl getpid getppid getuid getgid geteuid getegid getcwd wait4
    arch_prctl set_tid_address set_robust_list rseq prlimit64 readlink getrandom prctl setuid setgid
    exit_group access pread64 vfork futex clock_nanosleep sigaltstack""".split()
ALLOWED = [*CALLS, {"call": "clone", "when": ["arg0 & 0x7e020000 == 0"]}]


def sha256(path):
    return hashlib.sha256(pathlib.Path(path).read_bytes()).hexdigest()


def programs(*paths):
    return [{"path": path, "sha256": sha256(path)} for path in paths]


class Profiles:
    """The node's folder of profiles, and the keys that it trusts."""

    def __init__(self, node):
        self.node = node
        self.folder = node.folder / "profiles"
        self.folder.mkdir()
        self.owner = Signer(node.config_file.parent, "owner")
        self.security = Signer(node.config_file.parent, "security")
        self.settings = {"dir": str(self.folder), "keys": ["owner.pub"],
                         "security_keys": ["security.pub"]}
        node.configure(profiles=self.settings)

    def approve(self, path, *flags, key=None):
        result = self.node.novactl("profile", "approve", "--key", (key or self.owner).private,
                                   *flags, path, check=False)
        assert result.returncode in (0, 3), result.stderr
        return path

    def write(self, workload, *runs, name=None, revision=1, key=None, **fields):
        """An approved profile for a shell that may run these programs."""
        path = self.folder / f"{name or workload}.yaml"
        notify = {"exec": programs("/usr/bin/dash", *runs), **fields.pop("notify", {})}
        path.write_text(yaml.safe_dump({"version": 1, "workload": workload, "tenant": "t",
                                        "image": "host", "allow": ALLOWED, "notify": notify,
                                        **fields}, sort_keys=False))
        return self.approve(path, "--revision", revision, key=key)

    def require(self):
        return self.node.reload(profiles={**self.settings, "require": True})


@pytest.fixture
def profiles(node):
    return Profiles(node)


class Shell:
    """A pod that runs each line that it is given."""

    def __init__(self, node, workload):
        self.process = node.spawn("run", "--name", "shell", workload, "--", "sh",
                                  stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert self.runs(":")

    def runs(self, command):
        print(f"{command} >/dev/null; echo $?", file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline()) == 0


def refusal(node, workload, **options):
    result = node.run(workload, "sh", "-c", "echo ran", **options)
    assert (result.returncode, result.stdout) == (125, "")
    return result.stderr


def test_a_baseline_denial_is_a_line_with_its_call_and_arguments(node):
    node.start()
    script = "import ctypes; print(ctypes.CDLL(None).mount(b'a', b'/tmp', b'tmpfs', 0x1234, 0))"
    result = node.run("x", "python3", "-Sc", script, "hunter2", flags=["--name", "one"])
    assert result.stdout == "-1\n"
    line, = node.audit()
    assert line.items() >= {
        "direction": "syscall", "tenant": "t", "workload": "x", "pod": "one", "verdict": "deny",
        "syscall": "mount", "cause": "baseline", "errno": 1, "count": 1, "image": "host"}.items()
    assert line["args"][3] == "0x1234" and "hunter2" not in json.dumps(line)
    assert node.metric("nova_syscall_denials_total", workload="x", syscall="mount") == 1
    assert " deny syscall t/x mount(0x" in node.novactl("log", "--denied").stdout

    # Readers of the network's lines find all their members, and nothing to act on.
    node.curl("x", "http://elsewhere.test/")
    assert set(node.wait_audit(direction="egress")) - {"hint"} <= set(line)
    assert node.novactl("policy", "suggest", "-p", node.policy_file, "-",
                        input=json.dumps(line)).stdout.count("id:") == 0


APP = """
import os, subprocess, sys, threading
thread = threading.Thread(target=lambda: open("/tmp/note", "w").write("kept"))
thread.start(), thread.join()
print(subprocess.check_output(["cat", "/tmp/note"], text=True))
for step in sys.argv[1:]:
    try:
        exec(step)
    except OSError as error:
        print(error.strerror)
"""
NEW = ["subprocess.run(['/usr/bin/true'])", "os.mkdir('/tmp/new')"]


def test_a_recorded_run_passes_and_its_denials_become_the_next_revision(node, profiles):
    node.start()
    file, app = profiles.folder / "x.yaml", ["python3", "-Sc", APP]
    assert node.novactl("profile", "record", "-o", file, "x", "--", *app).stdout == "kept\n"
    recorded = yaml.safe_load(file.read_text())
    assert programs("/usr/bin/cat")[0] in recorded["notify"]["exec"]
    assert recorded["paths"]["write"] == ["/tmp"]
    profiles.approve(file)
    profiles.require()
    assert node.run("x", *app).stdout == "kept\n" and node.audit() == []

    result = node.run("x", *app, *NEW, "open('/etc/hostname')")
    assert result.stdout.splitlines() == [
        "kept", *["Operation not permitted"] * 2, "Permission denied"]
    assert [(line["syscall"], line["file"], line.get("sha256")) for line in node.audit()] == [
        ("execve", "/usr/bin/true", sha256("/usr/bin/true")), ("mkdir", "/tmp/new", None)]

    approved = file.read_text()
    assert node.novactl("profile", "propose", file, "-", input="").stdout == approved
    log = '{"torn\n' + node.audit_log.read_text().replace("\n", "\r\n")
    result = node.novactl("profile", "propose", "-o", file, file, "-", input=log)
    assert "damaged lines skipped: 1" in result.stderr
    assert "not signed" in node.reload().stderr
    profiles.approve(file)
    node.reload()
    assert node.run("x", *app, *NEW).stdout == "kept\n"
    assert yaml.safe_load(file.read_text())["approval"]["revision"] == 2

    again = node.novactl("profile", "record", "-o", file, "x", "--", "true", check=False)
    assert again.returncode == 125 and "this node requires profiles" in again.stderr


def test_a_recording_is_bound_to_its_image_and_adds_to_an_earlier_one(node, profiles, tmp_path):
    node.start()
    layout, other = images.Layout(tmp_path / "one"), images.Layout(tmp_path / "other")
    digest = layout.add()["digest"]
    other.add(images.tar(images.file("new")))
    file, image = profiles.folder / "x.yaml", ["--image", layout]

    def record(*arguments, workload="x", output=file):
        return node.novactl("profile", "record", "-o", output, workload, *arguments, check=False)
    result = record(*image, "--", "sh", "-c", "busybox unshare -U true; exit 7")
    assert result.returncode == 7 and "left out a call of unshare" in result.stderr
    name = record(*image, "-d", "--from", file, "--", "sh", "-c",
                  "mkdir /tmp/a; echo up; exec sleep 600").stdout.strip()
    wait_for(lambda: "up" in node.novactl("logs", name).stdout)
    node.novactl("stop", name)
    recorded = yaml.safe_load(file.read_text())
    assert recorded["image"] == digest and "mkdir" in recorded["allow"]
    assert "unshare" not in str(recorded["allow"])

    kept = file.read_text()
    for result, status, cause in [
            (record("--from", file, "--", "true", workload="y"), 125, "for the workload x.t"),
            (record("--image", tmp_path, "--", "true"), 125, "a root folder has none"),
            (record("--", "true", output=tmp_path / "no/such"), 125, "No such file"),
            (record("--", "no-such-program"), 127, "no-such-program"),
            (node.novactl("profile", "record", "x", "--", "true", check=False), 2, "with -o")]:
        assert result.returncode == status and cause in result.stderr
    assert file.read_text() == kept

    profiles.approve(file)
    node.reload()
    assert node.run("x", "mkdir", "/tmp/b", flags=image).returncode == 0
    assert f"is for the image {digest}, and not for sha256:" in refusal(
        node, "x", flags=["--image", other])
    assert "and not for host" in refusal(node, "x")
    assert "but a tar file of it can" in refusal(node, "x", flags=["--image", tmp_path])


BAD = "unsigned stranger tampered torn emptied risky".split()


@pytest.mark.node(policy={"workloads": [
    {"name": name, "tenant": "t"} for name in ["good", "none", "misnamed", *BAD]]})
def test_a_bad_profile_stops_its_own_workload_and_no_other(node, profiles, tmp_path):
    def change(path, edit):
        path.write_text(edit(path.read_text()))
    change(profiles.write("good"), lambda text: "\ufeff" + text.replace("\n", " \r\n"))
    change(profiles.write("unsigned"), lambda text: text.partition("approval:")[0])
    profiles.write("stranger", key=Signer(tmp_path))
    change(profiles.write("tampered"), lambda text: text.replace("- poll", "- mkdir"))
    change(profiles.write("torn", name="web"), lambda text: text + "\n{")
    change(profiles.write("emptied"), lambda text: "")
    risky = profiles.write("risky", allow=[*ALLOWED, "unshare"])
    profiles.write("somebody", name="misnamed")
    node.start()
    causes = {name: refusal(node, name) for name in BAD}
    assert all(f"{name}.t cannot start: its profile is refused: " in causes[name] for name in BAD)
    assert "not signed" in causes["unsigned"] and "security" in causes["risky"]
    assert node.metric("nova_profiles", state="refused") == len(BAD)
    assert json.loads(node.novactl("status", "--json").stdout)["profiles"] == {
        "required": False, "approved": 2, "refused": len(BAD)}
    assert node.run("none", "id").returncode == 0
    assert [node.run("good", "sh", "-c", command).returncode for command in (":", "id")] == [0, 126]

    profiles.approve(risky, "--security-key", profiles.security.private)
    profiles.require()
    assert node.run("risky", "sh", "-c", ":").returncode == 0
    assert "it has no profile; this node requires one" in refusal(node, "none")
    assert "misnamed.yaml is for the workload somebody.t" in refusal(node, "misnamed")
    # A holder that knows no profiles would start the pod under the baseline.
    with Channel.connect(node.run_dir / "novad.sock") as holder:
        reply = holder.exchange(encode("CONTROL_POD_CREATE", "good", "", ""))
    assert reply[0] == constant("CONTROL_DONE") and b"it needs a profile" in reply[2]
    assert node.endpoints() == []

    result = node.reload(profiles={**profiles.settings, "keys": ["owner.key"]}, check=False)
    assert result.returncode == 1 and "must be in a .pem or .pub file" in result.stderr
    assert "requires one" in refusal(node, "none")


def test_damage_that_hides_whose_profile_it_is_leaves_no_pod_on_the_baseline(node, profiles):
    profiles.write("y")
    file = profiles.write("x", name="production")
    approved = file.read_text()
    node.start()
    for damaged in ["", approved[:20], approved.replace("workload: x", "workload: z"),
                    approved.replace("tenant: t", "tenant: u")]:
        file.write_text(damaged)
        assert "no pod starts under the baseline until" in node.reload().stderr
        assert "but the damaged file production.yaml may be its own" in refusal(node, "x")
    assert node.run("y", "sh", "-c", ":").returncode == 0

    # A proposal for a workload that is yet to come is whole, and is nobody else's.
    file.write_text(approved.replace("workload: x", "workload: z").partition("approval:")[0])
    assert "baseline" not in node.reload().stderr
    assert node.run("x", "id").returncode == 0


def test_the_largest_profile_that_can_be_approved_fits_the_filter(node, profiles, tmp_path):
    def rules(count):
        return [{"call": "mount", "when": [f"arg0 & 0x7fffffff7fffffff > {2 ** 40 + number}"]}
                for number in range(count)]
    count = (3700 - 2 * (len(CALLS) + 1) - 10) // 10
    file = profiles.write("x", allow=ALLOWED + rules(count), notify={"reserved": ["kill"]})
    profiles.approve(file, "--security-key", profiles.security.private)
    assert node.start().run("x", "sh", "-c", ":", flags=["-v", f"{tmp_path}:/v"]).returncode == 0

    file.write_text(yaml.safe_dump({**yaml.safe_load(file.read_text()),
                                    "allow": ALLOWED + rules(count + 1)}))
    result = node.novactl("profile", "approve", "--key", profiles.owner.private, file, check=False)
    assert result.returncode == 1 and "3700 instructions of the filter" in result.stderr


def test_notify_rules_follow_a_reload_and_outlast_every_restart(node, profiles, cgroup):
    tiers = {"notify": {"reserved": ["kill"]}}
    first = profiles.write("x", **tiers).read_text()
    shell = Shell(node.start(), "x")
    assert not shell.runs("/usr/bin/true")
    assert not shell.runs("kill -0 $$")

    tiers = {"notify": {"calls": ["kill"]}}
    file = profiles.write("x", "/usr/bin/true", revision=2, **tiers)
    assert node.reload().stderr == ""
    assert shell.runs("/usr/bin/true") and shell.runs("kill -0 $$")
    assert node.metric("nova_syscall_questions_total", workload="x", verdict="allow") >= 3
    assert node.novactl("exec", "shell", "--", "id", check=False).returncode == 126

    second = file.read_text()
    file.write_text(first)
    assert "revision 2 stays in force" in node.reload().stderr
    # The death of the engine is no reload.
    for role in "syscalls", "engine", "syscalls":
        node.kill_child(node.children(role)[0])
        node.wait_ready()
        assert shell.runs("/usr/bin/true") and not shell.runs("/usr/bin/id")
    file.write_text(second)
    old, = node.children("syscalls")
    node.novactl("upgrade")
    wait_for(lambda: not process.alive(old), "the old supervisor to exit")
    assert shell.runs("/usr/bin/true")
    # A cgroup takes the stored table from its third format to its fourth, and back.
    table = node.state_dir / "endpoints"
    for change, version in ((lambda: declare(node, cgroup), 4),
                            (lambda: node.novactl("endpoint", "remove", "box"), 3)):
        change()
        node.stop()
        assert shell.runs(":") and table.read_bytes()[6] == version
        node.start()
        assert shell.runs("/usr/bin/true") and not shell.runs("/usr/bin/id")

    profiles.write("x", revision=3, allow=[*ALLOWED, "mkdir"], **tiers)
    assert "pod shell has the notify rules of x.yaml, revision 3, but needs a restart" in \
        node.reload().stderr
    assert not shell.runs("/usr/bin/true")
    file.unlink()
    assert "pod shell is now refused every notified call" in node.reload().stderr
    assert not shell.runs("/usr/bin/dash -c :")
    node.wait_audit(cause="no-profile", file="/usr/bin/dash")

    store = node.state_dir / "endpoints"
    assert store.read_bytes()[6] == 3
    shell.process.stdin.close()
    wait_for(lambda: store.read_bytes()[6] == 2, "the format that has no profiles")


def test_profiles_stay_in_force_when_a_bundle_replaces_the_policy(node, profiles):
    profiles.write("x")
    policy = node.policy_file.read_text()
    with BundleServer(OUTSIDE, 8000, profiles.owner.compile(policy)) as server:
        node.configure(policy=None, bundle={"url": f"http://{OUTSIDE}:8000/", "keys": "owner.pub"})
        assert check_config(node).returncode == 0
        shell = Shell(node.start(), "x")
        server.publish(profiles.owner.compile(policy, 2))
        wait_for(lambda: node.metric("nova_bundle_revision") == 2, "the second bundle")
        assert shell.runs("/usr/bin/dash -c :") and not shell.runs("/usr/bin/id")
        assert node.run("x", "sh", "-c", "/usr/bin/id").returncode == 126


def frame(kind, call, count=0, subject=b"", tag=0):
    message = encode(kind, tag, 1, count, 1, 0, 7, call, *range(6), subject, 0)
    return len(message).to_bytes(4, "big") + message


def test_a_hostile_shim_is_bounded_and_its_flood_is_counted(node):
    pod = node.start().start_pod("x")

    @contextlib.contextmanager
    def shim():
        with socket.socket(socket.AF_UNIX) as made:
            made.settimeout(PATIENCE)
            made.connect(str(pod.folder / "vsock_3129"))
            yield made
    for nonsense in b"\xff" * 4, frame(SEEN_END, 0), frame(DENIED, 9999):
        with shim() as each:
            each.sendall(nonsense)
            assert each.recv(1) == b""
    assert node.log().count("the shim of pod pod-1 broke the protocol") == 1

    rotated = node.audit_log.rename(node.audit_log.with_suffix(".1"))
    node.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: os.path.exists(node.audit_log) and "reopened" in node.log())
    # It has taken the new log by the time that it answers a later scrape.
    node.metrics()
    with shim() as each:
        each.sendall(frame(QUESTION, MKDIR, subject=b'"\n\x1b\xff', tag=5))
        assert each.recv(99)[-2:] == b"\x05\x01"
        each.sendall(frame(DENIED, MOUNT, count=3) * 20000)
        each.shutdown(socket.SHUT_WR)
        assert each.recv(1) == b""
    assert node.run("y", "unshare", "-U", "true").returncode == 1
    assert node.audit(workload="y", syscall="unshare")
    pod.stop()
    wait_for(lambda: sum(line["count"] for line in node.audit(syscall="mount")) == 60000)
    assert node.metric("nova_syscall_denials_total", syscall="mount") == 60000
    assert len(node.audit()) < 5000 and rotated.read_text() == ""
    assert node.audit(syscall="mkdir")[0]["file"] == '"\n\x1b\ufffd'
    assert "\x1b" not in node.novactl("log").stdout
