"""nova-bpf distrusts the engine and the observer, which the test plays. It loads no hook here."""

import errno
import os
import pathlib
import subprocess

import pytest

from harness import process
from harness.kernel import Cgroup, hierarchy
from monitor.bpf import DENY, FILES, Helper, sealed_plan

pytestmark = pytest.mark.usefixtures("bpffs")

CAP_DAC_READ_SEARCH, CAP_NET_ADMIN, CAP_SYS_PTRACE, CAP_PERFMON, CAP_BPF = 2, 12, 19, 38, 39


def test_only_cgroups_beneath_the_bound_are_found(tmp_path, cgroup):
    with Cgroup(cgroup) as pod, Cgroup() as stranger, \
            Helper(tmp_path, cgroup_root=cgroup.folder) as helper:
        for spelling in (pod.path, str(pod.folder)):
            reply = helper.ask("BPF_FIND", spelling)
            assert (reply.cgroup, reply.path) == (pod.folder.stat().st_ino, pod.path)
        missing = helper.ask("BPF_FIND", f"{pod.folder}/none")
        assert (missing.error, missing.path) == (errno.ENOENT, f"{pod.path}/none")
        assert helper.ask("BPF_FIND", f"{pod.path}/cgroup.procs").error == errno.ENOTDIR
        for path in ("/", str(hierarchy()), cgroup.path, stranger.path, f"{cgroup.path}x/y",
                     f"{cgroup.path}/..{stranger.path}", f"{cgroup.path}/.", f"{cgroup.path}/",
                     pod.path[1:], pod.path + "/deep" * 31):
            assert helper.ask("BPF_FIND", path).error == errno.EXDEV, path
            assert helper.plan(1, path, check=False).error == errno.EXDEV, path


def test_a_cgroup_that_holds_novad_is_refused(tmp_path, cgroup):
    with Cgroup(cgroup) as own, Helper(tmp_path) as helper:
        (own.folder / "cgroup.procs").write_text(str(helper.process.pid))
        for each in (cgroup, own):
            assert "holds novad" in helper.ask("BPF_FIND", each.path).fault


def test_only_root_names_a_namespace_pods_cgroup(tmp_path, cgroup):
    links = tmp_path / "pods/1"
    links.mkdir(parents=True)
    with Helper(tmp_path) as helper:
        assert "has no cgroup" in helper.plan(1, "", check=False).fault
        (links / "cgroup").symlink_to(cgroup.folder)
        (links / "root").symlink_to("/")
        assert helper.plan(1, "").path == cgroup.path
        os.lchown(links / "cgroup", 1000, 1000)
        assert helper.plan(1, "", check=False).error == errno.EPERM


def test_without_hooks_a_plan_for_files_fails_and_says_why(tmp_path, cgroup, bpffs):
    with Helper(tmp_path) as helper:
        reply = helper.plan(1, cgroup.path, opens={"/etc/passwd": DENY}, check=False)
        assert (reply.error, reply.failed) == (errno.EOPNOTSUPP, FILES)
        assert "runtime.hooks is none" in reply.fault and not list(bpffs.glob("*/hooks"))
        assert helper.ask("BPF_KEEP", 1).ring == reply.ring != 0
        assert helper.ask("BPF_KEEP", 2).ring == 0 and not list(bpffs.glob("nova-*"))


def test_a_machine_with_no_bpffs_gets_one_for_as_long_as_a_pod_needs_it(tmp_path, cgroup, bpffs):
    subprocess.run(["mount", "-t", "tmpfs", "none", bpffs], check=True)
    with Helper(tmp_path) as helper:
        helper.plan(1, cgroup.path)
    assert os.path.ismount(tmp_path / "bpf") and (tmp_path / "bpf/ring").exists()
    with Helper(tmp_path) as helper:
        assert helper.ask("BPF_KEEP").error == 0
    assert not (tmp_path / "bpf").exists()


def test_a_folder_of_pins_that_another_user_made_is_not_used(tmp_path, cgroup, bpffs):
    with Helper(tmp_path) as helper:
        helper.plan(1, cgroup.path)
        os.chown(next(pathlib.Path(bpffs).glob("nova-*")), 1000, 1000)
        assert "not root's alone" in helper.plan(1, cgroup.path, check=False).fault


@pytest.mark.parametrize("role, request_", [
    ("engine", ("BPF_RING",)), ("engine", ("BPF_FIND",)), ("engine", ("BPF_KEEP", "one")),
    ("engine", ("BPF_PLAN", 1, "/x")), ("engine", ("BPF_REMOVE", 1, 2)),
    ("observer", ("BPF_KEEP",)), ("observer", ("BPF_FIND", "/x"))])
def test_a_request_that_is_malformed_or_anothers_ends_the_helper(tmp_path, role, request_):
    with Helper(tmp_path, role=role) as helper:
        assert helper.ask(*request_) is None


def test_a_plan_that_could_still_change_is_refused(tmp_path, cgroup):
    with Helper(tmp_path) as helper, sealed_plan({}, {}) as plan, \
            open(os.memfd_create("plan"), "wb", buffering=0) as loose:
        loose.write(os.pread(plan.fileno(), 4096, 0))
        assert helper.ask("BPF_PLAN", 1, cgroup.path, descriptors=[loose.fileno()]).error != 0
        assert helper.ask("BPF_PLAN", 1, cgroup.path, descriptors=[plan.fileno()]).error == 0


@pytest.mark.parametrize("role, request_, capabilities", [
    ("engine", "BPF_KEEP",
     (CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH)),
    ("observer", "BPF_RING", (CAP_BPF,))])
def test_it_keeps_few_capabilities_and_calls_and_pins_nothing_unasked(
        tmp_path, bpffs, role, request_, capabilities):
    with Helper(tmp_path, role=role) as helper:
        assert helper.ask(request_).ring == 0 and not list(bpffs.glob("nova-*"))
        status = process.status(helper.process.pid)
    assert {int(status[kind], 16) for kind in ("CapPrm", "CapBnd")} == {
        sum(1 << each for each in capabilities)}
    assert int(status["Seccomp_filters"]) > int(process.status(os.getpid())["Seccomp_filters"])
