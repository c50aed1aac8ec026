"""Each jail refuses what its role must not do, and the running children are inside theirs."""

import os
import signal
import subprocess

import pytest

from harness import BUILD, PATIENCE, process, wait_for
from harness.process import memory_holds

ROLES = ("reader", "engine", "keeper", "dialer", "fetcher", "worker", "syscalls", "liaison")

# Who may take each action of regress/jail/probe.c. Any other role is killed for trying.
ALLOWED = {
    **dict.fromkeys(("write", "allocate", "random", "send"), ROLES),
    # Only workers are given UDP sockets.
    **dict.fromkeys(("address-by-sendto", "address-by-sendmsg"), set(ROLES) - {"worker"}),
    "fsync": ("engine", "keeper"),
    "memfd": ("reader", "engine", "liaison"),
    "accept": ("engine", "dialer", "worker", "syscalls"),
    **dict.fromkeys(("socket-inet", "socket-inet6", "socket-unix", "bind", "connect"), ("dialer",)),
    "stop-appending": ("dialer", "fetcher"),  # neither is given a log
    **dict.fromkeys((
        "open", "open-to-write", "open-folder", "create", "mkdir", "unlink", "truncate", "exec",
        "socket-netlink", "socket-packet", "socketpair", "listen", "fork", "ptrace",
        "read-process", "kill", "setuid", "setuid-root", "chroot", "unshare", "become-dumpable",
        "map-code", "make-code", "make-timer", "connect-by-sendto", "connect-by-sendmsg"), ()),
}


@pytest.fixture
def probe(tmp_path_factory):
    """Gives "done", "killed" or an error's name. File modes alone would allow everything."""
    def run(jail, action):
        folder = tmp_path_factory.mktemp("probe")
        folder.chmod(0o777)
        (folder / "file").touch()
        (folder / "file").chmod(0o666)
        result = subprocess.run([BUILD / "jail/probe", jail, action, folder], text=True,
                                capture_output=True, timeout=PATIENCE)
        assert result.returncode in (0, -signal.SIGSYS), result.stderr
        return result.stdout.strip() if result.returncode == 0 else "killed"
    return run


def test_every_action_works_outside_a_jail(probe):
    assert {action: probe("root", action) for action in ALLOWED} == dict.fromkeys(ALLOWED, "done")


@pytest.mark.parametrize("role", ROLES)
def test_a_role_can_do_its_job_and_is_killed_for_anything_else(probe, role):
    expected = {action: "done" if role in roles else "killed" for action, roles in ALLOWED.items()}
    assert {action: probe(role, action) for action in ALLOWED} == expected


def test_the_vsock_device_can_make_only_unix_sockets(probe):
    allowed = {"write", "allocate", "random", "send", "address-by-sendto", "address-by-sendmsg",
               "accept", "socket-unix", "connect"}
    assert {action for action in ALLOWED if probe("vsock", action) != "killed"} == allowed


def test_the_metadata_service_can_make_no_socket(probe):
    assert {action for action in ALLOWED if probe("metadata", action) != "killed"} == {
        "write", "allocate", "random", "send", "address-by-sendto", "address-by-sendmsg", "accept"}


def test_an_outlet_can_make_only_ipv4_sockets(probe):
    allowed = {"write", "allocate", "random", "send", "address-by-sendto", "address-by-sendmsg",
               "socket-inet"}
    assert {action for action in ALLOWED if probe("outlet", action) != "killed"} == allowed


def test_the_observer_can_reach_no_file_outside_its_folder(probe):
    outcomes = {action: probe("observer", action) for action in ALLOWED}
    assert {action for action in ALLOWED if outcomes[action] == "done"} == {
        "write", "allocate", "random", "send", "address-by-sendto", "address-by-sendmsg", "accept",
        "fsync"}
    assert {action for action in ALLOWED if outcomes[action] not in ("done", "killed")} == {
        "open", "open-to-write", "open-folder", "create", "unlink"}


def test_landlock_refuses_files_even_where_seccomp_would_not(probe):
    for action in ("open", "open-to-write", "open-folder", "create", "mkdir", "unlink", "exec"):
        assert (probe("uid", action), probe("landlock", action)) == ("done", "EACCES"), action


def test_giving_up_root_refuses_privileges_even_without_seccomp(probe):
    for action in ("setuid-root", "chroot", "unshare", "socket-packet", "socket-raw"):
        assert (probe("root", action), probe("uid", action)) == ("done", "EPERM"), action
    assert probe("uid", "fork") == "EAGAIN"
    assert probe("dialer", "socket-raw") == "EPERM"


@pytest.mark.node(workers=2, secrets={"t/api": "secret"}, policy="""
workloads: [{ name: x, tenant: t, isolation: dedicated, credentials: [api] }]
credentials: [{ name: api, oauth2: { token_url: "https://198.51.100.10/token", client_id: x } }]
""")
def test_every_running_child_is_jailed_under_a_uid_of_its_own(node):
    node.start_pod("x")
    children = [pid for role in ROLES for pid in node.children(role)]
    assert sorted(children) == process.children(node.process.pid)
    assert len(children) == 8
    outside = process.status(node.process.pid)
    uids = set()
    for pid in children:
        status = process.status(pid)
        ids = set(status["Uid"].split() + status["Gid"].split())
        assert len(ids) == 1 and status["Groups"] == ""
        uids |= ids
        for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
            assert int(status[name], 16) == 0, name
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert int(status["Seccomp_filters"]) == int(outside["Seccomp_filters"]) + 1
        # The kernel gives these to root when a process is not dumpable.
        assert os.stat(f"/proc/{pid}/mem").st_uid == 0
    assert len(uids) == len(children) and "0" not in uids
    assert os.path.samefile(f"/proc/{node.children('dialer')[0]}/root", node.run_dir / "pods")


@pytest.mark.parametrize("call, layer", [
    ("landlock_create_ruleset", "Landlock"), ("landlock_restrict_self", "Landlock"),
    ("seccomp", "seccomp"), ("capset", "capabilities"), ("setresuid", "uid"), ("chroot", "chroot"),
])
def test_a_missing_layer_stops_start_up_by_name(make_node, call, layer):
    node = make_node(start=False)
    result = subprocess.run(
        [BUILD / "jail/without", call, BUILD / "sbin/novad", "-f", node.config_file],
        env=node.environment, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1
    assert f"cannot enter the jail: {layer}:" in result.stderr


SECRET = "sk_live_" + "0123456789abcdef" * 4


@pytest.mark.node(secrets={"t/key": SECRET}, policy="""
workloads:
  - { name: x, tenant: t, isolation: dedicated, credentials: [key] }
credentials:
  - { name: key, env: KEY }
rules:
  - { id: api, from: { workload: x }, to: { external: api.test, port: 443 }, credential: key }
""")
def test_a_secret_stays_only_in_the_worker_that_serves_its_pod(node):
    shared, = node.children("worker")
    node.start_pod("x")
    dedicated, = set(node.children("worker")) - {shared}
    tail = SECRET[-32:].encode()  # an allocator overwrites the start of what is freed
    wait_for(lambda: memory_holds(dedicated, tail), "the secret to reach its worker")
    node.trust_bundle()  # the keeper has finished sending it
    for pid in set(process.children(node.process.pid)) - {dedicated} | {node.process.pid}:
        assert not memory_holds(pid, tail), process.arguments(pid)
    assert SECRET not in node.log()
