"""Namespace pods where nothing can judge their opens and execs, and the cgroup that would."""

import contextlib
import errno
import socket

import pytest

from harness import shim
from harness.shim import ALLOW, pack, plan, rule, unpack
from harness.wait import PATIENCE, wait_for
from runtime_pods import policies, policy

ENFORCING = policy("strict", "enforce", open=["/etc/passwd"])
DONE, CREATE, TRUST = 200, 210, 221


def test_a_pod_does_not_start_if_its_policy_cannot_be_enforced(make_node, tmp_path):
    node = make_node(policies(ENFORCING))
    for flags in (), ("--detach",):
        result = node.run("x", "touch", "/work/ran", flags=("-v", f"{tmp_path}:/work", *flags))
        assert result.returncode == 125
        assert "runtime policy is not in force" in result.stderr
        assert "runtime.hooks" in result.stderr
    assert list(tmp_path.iterdir()) == []
    assert node.run("y", "cat", "/etc/passwd").returncode == 0


def test_a_policy_that_monitors_or_judges_only_calls_stops_no_pod(make_node):
    node = make_node(policies(policy("watch", "monitor", open=["/etc/passwd"]),
                              policy("wire", "enforce", network=["198.51.100.1"])))
    result = node.run("x", "head", "-c4", "/etc/passwd")
    assert (result.returncode, result.stdout, result.stderr) == (0, "root", "")


def test_no_exec_starts_while_a_later_policy_cannot_be_enforced(make_node):
    node = make_node(policies())
    pod = node.start_pod("x")
    assert "not in force" in node.reload(policies(ENFORCING), check=False).stderr

    def assert_refused():
        result = node.novactl("exec", pod.name, "--", "echo", "ran", check=False)
        assert (result.returncode, result.stdout) == (125, "")
        assert "runtime policy is not in force" in result.stderr
    assert_refused()
    node.stop()
    assert_refused()
    node.start()
    assert_refused()
    node.reload(policies())
    assert node.novactl("exec", pod.name, "--", "echo", "ran").stdout == "ran\n"


def test_a_holder_that_knows_no_plans_gets_no_pod_that_needs_one(make_node):
    node = make_node(policies(ENFORCING))

    def start(workload):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as engine:
            engine.settimeout(PATIENCE)
            engine.connect(str(node.run_dir / "novad.sock"))
            for request in pack(CREATE, workload, "", ""), pack(TRUST):
                engine.send(request)
                while (reply := unpack(engine.recv(65536)))[0] != DONE:
                    continue
            return reply[1:]
    assert start("y") == [0, b""]
    error, cause = start("x")
    assert error == errno.EPROTONOSUPPORT and b"too old" in cause


@pytest.fixture
def sandbox(tmp_path, cgroup):
    """Makes an idle sandbox in a pod's cgroup."""
    (cgroup.folder / "app").mkdir()
    with contextlib.ExitStack() as stack:
        def make(folder=cgroup.folder, **options):
            made = shim.Sandbox(str(tmp_path), "sleep", "infinity", cgroup=folder, **options)
            return stack.enter_context(contextlib.closing(made))
        yield make


def names_in(folder):
    return sorted(open(f"/proc/{pid}/comm").read().strip()
                  for pid in (folder / "cgroup.procs").read_text().split())


def test_every_command_is_in_the_apps_cgroup_and_the_plumbing_is_not(sandbox, cgroup):
    status, output = sandbox().run("grep", "^0::", "/proc/self/cgroup")
    assert (status, output) == (0, "0::/app\n")
    # Each is called nova-shim until it has executed its program.
    wait_for(lambda: names_in(cgroup.folder) == ["nova-relay", "nova-shim"])
    wait_for(lambda: names_in(cgroup.folder / "app") == ["sleep"])


def test_an_app_that_may_mount_cannot_leave_its_cgroup(sandbox, cgroup):
    made = sandbox(plan=plan([rule(name, ALLOW) for name in shim.NUMBERS]))
    status, output = made.run("unshare", "-UmCc", "--keep-caps", "sh", "-c", """
        mkdir /tmp/c && mount -t cgroup2 none /tmp/c || exit 1
        find /tmp/c/ -mindepth 1 -type d; cat /tmp/c/../cgroup.procs; ls /proc/1/fd
        perl -e 'syscall(435, 0, 0); print $! + 0, "\\n"'""")
    assert status == 0, output
    assert [line.split(": ")[-1] for line in output.splitlines()] == \
        ["No such file or directory", "Permission denied", str(errno.ENOSYS)]


def test_a_sandbox_does_without_a_cgroup_that_it_cannot_enter(sandbox, cgroup):
    assert sandbox(cgroup.folder / "missing").run("echo", "ran") == (0, "ran\n")
    assert names_in(cgroup.folder) == []
