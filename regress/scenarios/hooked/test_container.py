"""A container that is registered by cgroup before it starts, through a real node."""

import os
import shutil
import signal
import subprocess

from cgroup_pods import WORKLOADS, declare, deny, document
from harness import wait_for

OPENER = 'while read -r name; do (: <"$name") 2>&- && echo opened || echo denied; done'


def test_its_own_links_are_followed_and_enforcement_outlives_novad(make_node, cgroup, tmp_path):
    (tmp_path / "data").mkdir()
    for name in "key", "page":
        (tmp_path / "data" / name).touch()
    (tmp_path / "srv").symlink_to("/data")
    shutil.copy("/bin/busybox", tmp_path / "sh")
    node = make_node(WORKLOADS + document("guard", deny("open", "/srv/key")))
    declare(node, cgroup)
    assert node.condition("guard") == "True Enforcing"

    def enter():
        procs = os.open(cgroup.folder / "cgroup.procs", os.O_WRONLY)
        os.chroot(tmp_path)
        os.chdir("/")
        os.write(procs, b"0")

    with subprocess.Popen(["/sh", "-c", OPENER], preexec_fn=enter, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        def opens(path):
            print(path, file=shell.stdin, flush=True)
            return {"opened\n": True, "denied\n": False}[shell.stdout.readline()]

        wait_for(lambda: not opens("/data/key"), "the link in its root to be read")
        node.wait_condition("guard", "EventSourcesAvailable", "True")
        node.stop(signal.SIGKILL)
        assert not opens("/data/key") and opens("/data/page")
