"""The namespace sandbox from inside: who the app is, and what it can see and do."""

import errno
import json
import os
import socket
import stat
import subprocess

import pytest

from harness import process, wait_for
from harness.bundles import Signer


def shell(node, script, *flags, **options):
    return node.run("x", "sh", "-c", script, flags=flags, **options)


def python(node, script, *flags):
    """What the script prints, as JSON."""
    return json.loads(node.run("x", "/usr/bin/python3", "-c", script, flags=flags,
                               check=True).stdout)


def test_app_has_no_privilege_and_only_its_own_namespaces(node):
    kinds = ("user", "mnt", "pid", "ipc", "uts", "cgroup", "net")
    pods = [node.start_pod("x"), node.start_pod("x")]
    uids = []
    for pod in pods:
        wait_for(lambda: len(process.descendants(pod.process.pid)) == 4)
        _, init, *others = process.descendants(pod.process.pid)
        relay, app = sorted(others, key=lambda pid: process.arguments(pid) != ["nova-relay"])
        for pid in process.descendants(pod.process.pid):
            status = process.status(pid)
            assert {status[f"Cap{name}"] for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == \
                {"0" * 16}
            assert (status["NoNewPrivs"], status["Groups"]) == ("1", "")
            assert min(map(int, status["Uid"].split() + status["Gid"].split())) >= 0x70000000
        for pid in (init, relay, app):
            assert process.status(pid)["Seccomp"] == "2"
            for kind in kinds:
                assert os.readlink(f"/proc/{pid}/ns/{kind}") != \
                    os.readlink(f"/proc/thread-self/ns/{kind}")
        uids += [process.status(pid)["Uid"] for pid in (relay, app)]
    assert len(set(uids)) == 4


def test_app_has_a_name_a_home_and_only_loopback(node):
    result = shell(node, "id; hostname; pwd; ls /sys/class/net; getent hosts web; "
                   "echo $NOVA_WORKLOAD_IP; getent hosts example.com", "--name", "web")
    *lines, entry, address = result.stdout.splitlines()
    assert lines == ["uid=1000(nova) gid=1000(nova) groups=1000(nova)", "web", "/home/nova", "lo"]
    assert entry.split() == [address, "web"]
    assert result.returncode == 2


def test_environment_is_the_sandboxes_own(node):
    caller = {**node.environment, "PRIVATE": "no", "PASSED": "yes"}
    flags = ("-e", "A=1", "--env", "A=b=c", "-e", "PASSED", "-e", "UNSET", "-e", "HOME=/tmp")
    lines = node.run("x", "env", flags=flags, env=caller).stdout.splitlines()
    seen = dict(line.split("=", 1) for line in lines)
    assert len(seen) == len(lines)
    assert {"PRIVATE", "UNSET", "NOVA_SOCKET", "TERM"}.isdisjoint(seen)
    assert (seen["A"], seen["PASSED"], seen["HOME"]) == ("b=c", "yes", "/tmp")
    assert {seen[name] for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")} == \
        {"http://127.0.0.1:3128"}
    assert seen["NO_PROXY"] == seen["no_proxy"] == "localhost,127.0.0.1,::1"


def test_no_descriptor_of_the_caller_leaks(node):
    with open(node.config_file) as stray:
        result = shell(node, "ls /proc/$$/fd; ls /proc/1/fd", pass_fds=[stray.fileno()])
    assert result.stdout.split() == ["0", "1", "2"]
    assert "Permission denied" in result.stderr


def test_only_private_folders_are_writable(node):
    script = "for d in / /usr /etc /dev /sys /tmp /var/tmp /dev/shm ~; do ls -A $d | grep ^mark$;" \
             " touch $d/mark 2>/dev/null && echo $d; done; df --output=size /tmp | tail -1"
    for _ in range(2):
        assert shell(node, script).stdout.split() == \
            ["/tmp", "/var/tmp", "/dev/shm", "/home/nova", "1048576"]


def test_low_ports_and_the_workload_address_can_be_bound(node):
    assert python(node, """if True:
        import os, socket
        print(socket.create_server((os.environ["NOVA_WORKLOAD_IP"], 80)).getsockname()[1])""") == 80


def test_seccomp_baseline(node):
    """AF_ALG is refused by the rule that refuses AF_VSOCK: every family above AF_NETLINK."""
    errors = python(node, """if True:
        import ctypes, fcntl, json, os, socket, termios
        libc = ctypes.CDLL(None, use_errno=True)
        def error(call, *arguments):
            try:
                return ctypes.get_errno() if call(*arguments) == -1 else 0
            except OSError as failure:
                return failure.errno
        print(json.dumps({
            "unix": error(socket.socket, socket.AF_UNIX),
            "diag": error(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW, 4),
            "alg": error(socket.socket, socket.AF_ALG, socket.SOCK_SEQPACKET),
            "unassigned": error(socket.socket, 200),
            "appletalk": error(socket.socket, socket.AF_APPLETALK),
            "netfilter": error(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW, 12),
            "unshare": error(libc.unshare, 0x10000000),
            "io_uring": error(libc.syscall, 425, 0, 0),
            "clone3": error(libc.syscall, 435, 0, 0),
            "fchmodat2": error(libc.syscall, 452, -1, 0, 0, 0),
            "tiocsti": error(fcntl.ioctl, 0, termios.TIOCSTI, b" "),
        }))""")
    assert socket.AF_NETLINK < socket.AF_ALG < socket.AF_VSOCK < 200
    assert errors == {
        "unix": 0, "diag": 0, "netfilter": errno.EPROTONOSUPPORT,
        **dict.fromkeys(("alg", "unassigned", "appletalk", "unshare", "tiocsti", "io_uring"),
                        errno.EPERM),
        **dict.fromkeys(("clone3", "fchmodat2"), errno.ENOSYS)}


@pytest.mark.parametrize("owner", [(0, 0), (1234, 5678)])
def test_files_written_to_a_volume_belong_to_its_owner(node, tmp_path, owner):
    os.chown(tmp_path, *owner)
    tmp_path.chmod(0o700)
    (tmp_path / "other").write_text("not the owner's")
    os.chown(tmp_path / "other", 77, 77)
    (tmp_path / "other").chmod(0o600)
    shell(node, "echo made > file", "-v", f"{tmp_path}:/data", "-w", "/data/a")
    made = (tmp_path / "a/file").stat()
    assert (made.st_uid, made.st_gid, stat.S_IMODE(made.st_mode)) == (*owner, 0o644)
    result = shell(node, "cat /data/a/file /data/other", "-v", f"{tmp_path}:/data")
    assert (result.stdout, result.returncode) == ("made\n", 1)


def test_app_cannot_leave_a_set_id_file(node, tmp_path):
    assert python(node, """if True:
        import os
        os.chdir("/data")
        fd = os.open("plain", os.O_CREAT, 0o755)
        refused = 0
        for mode in (0o4755, 0o2755):
            for call in (lambda: os.chmod("plain", mode), lambda: os.fchmod(fd, mode),
                         lambda: os.open("new", os.O_CREAT, mode), lambda: os.mknod("new", mode)):
                try:
                    call()
                except PermissionError:
                    refused += 1
        print(refused)""", "-v", f"{tmp_path}:/data") == 8
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o755]


def test_set_group_id_folder_is_copied_where_no_volume_is_writable(node, tmp_path):
    tmp_path.chmod(0o2775)
    result = shell(node, "cp -a /data copy && stat -c %a copy", "-v", f"{tmp_path}:/data:ro")
    assert (result.stdout, result.stderr) == ("2775\n", "")


def test_missing_workdir_is_made_in_the_pod_alone(node):
    for path in ("/app", "/usr/src/nova-app", "/tmp/a/b", "/var/lib/app"):
        result = shell(node, "touch file && pwd", "-w", f"{path}/./")
        assert (result.stdout, result.stderr) == (f"{path}\n", "")
    assert not os.path.exists("/usr/src/nova-app")
    assert shell(node, "pwd", "-w", "/").stdout == "/\n"


def test_volumes_of_files_nested_and_read_only(node, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/out").symlink_to("/tmp")
    (tmp_path / "file").write_text("text\n")
    targets = ("/data/new/file", "/etc/app/app.conf", "/usr/local/new/file", "/data/out/file")
    flags = [f"--volume={tmp_path}/file:{target}:ro" for target in targets]
    result = shell(node, f"cat {' '.join(targets[:3])} /tmp/file; ls /usr/local/bin > /dev/null &&"
                   " ! touch /data/x && ! touch /usr/local/x && ! echo > /tmp/file",
                   *flags, "-v", f"{tmp_path}/folder:/data:ro")
    assert (result.stdout, result.returncode) == ("text\n" * 4, 0)
    assert os.listdir(tmp_path / "folder") == ["out"]
    assert not os.path.exists("/usr/local/new")


@pytest.mark.node(secrets={"t/key": "the-secret"})
@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_nodes_files_are_hidden_inside_a_volume(node, tmp_path, mode):
    (node.folder / "etc/ordinary").write_text("shown\n")
    (tmp_path / "link").symlink_to(node.folder)
    result = shell(node, "cd /node; cat etc/* etc/secrets/t/key audit.jsonl state/*;"
                   " ls run; echo > etc/policy.yaml; mv etc moved; ls /etc/nova",
                   "-v", f"{tmp_path}/link:/node:{mode}")
    assert result.stdout == "shown\n"
    assert "workloads" in node.policy_file.read_text()


def test_paths_at_several_depths_of_a_read_only_volume_are_hidden(make_node):
    node = make_node(start=False, profiles={"keys": ["owner.pub"]})
    Signer(node.config_file.parent, "owner")
    (node.folder / "etc/profiles").mkdir()
    result = shell(node.start(), "ls /node/etc", "-v", f"{node.folder}:/node:ro")
    assert (result.stdout, result.stderr) == ("owner.key\nowner.pub\n", "")


def test_replaced_policy_stays_out_of_a_read_only_volume(node):
    pod = node.start_pod("x", "sh", "-c", "read go; ls /node", stdin=subprocess.PIPE,
                         flags=("-v", f"{node.folder}/etc:/node:ro"))
    (node.folder / "next").write_text(node.policy_file.read_text())
    (node.folder / "next").rename(node.policy_file)
    pod.process.communicate(b"\n")
    assert (pod.stdout(), pod.process.returncode) == ("", 0)


def test_nodes_own_folder_is_refused_as_a_volume(node):
    for path in (node.secrets_dir, node.run_dir / "pods", node.policy_file):
        result = shell(node, "true", "-v", f"{path}:/data")
        assert result.returncode == 125
        assert "belongs to the node" in result.stderr


def test_node_under_a_private_folder(make_node):
    node = make_node(start=False)
    node.folder.chmod(0o700)
    node.start().serve("service-a")
    assert node.curl("x", "http://service-a/v1/orders/1").status == 200


def test_file_system_that_cannot_map_owners_is_read_only_or_refused(node):
    assert shell(node, "cat /data/online", "-v", "/sys/devices/system/cpu:/data:ro").stdout
    result = shell(node, "true", "-v", "/sys/devices/system/cpu:/data")
    assert result.returncode == 125
    assert "no ID-mapped mounts" in result.stderr
