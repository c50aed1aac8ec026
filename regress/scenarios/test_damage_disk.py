"""The disk of the audit log, or of state_dir, fills up under load, and later has room again."""

import contextlib
import errno
import json
import os
import re
import signal
import subprocess

import pytest

from harness import kernel, load, wait_for
from harness.load import Load

FULL = os.strerror(errno.ENOSPC)


class Disk:
    def __init__(self, folder):
        self.folder, self._ballast = folder, folder / "ballast"

    def fill(self):
        with open(self._ballast, "ab", buffering=0) as file:
            with pytest.raises(OSError, match=FULL):
                while True:
                    file.write(bytes(1 << 20))

    @contextlib.contextmanager
    def full(self):
        self.fill()
        yield
        self._ballast.unlink()


@pytest.fixture
def disk(tmp_path):
    """A small one that nobody else sees. Ask for it before any daemon."""
    with kernel.private_mounts():
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "disk", tmp_path], check=True)
        yield Disk(tmp_path)


def test_full_audit_disk_stops_no_call_and_each_line_is_written_or_counted(
        disk, make_node, network, public_ca):
    node = make_node(**load.NODE, workers=2, audit_log=disk.folder / "audit.jsonl")

    def shown():
        return json.loads(node.novactl("log", "--json").stdout)

    with Load(node, network, public_ca) as traffic:
        with disk.full():
            wait_for(lambda: node.metric("nova_audit_lost_total") > 50, "lines to be lost")
            traffic.wait_served()
            node.reload()
            assert node.run("y", "true").returncode == 0
            assert f"cannot write the audit log: {FULL}" in node.log()
        wait_for(lambda: node.log().count("can be written again") ==
                 node.log().count("cannot write the audit log"), "each worker to write again")
        earlier = set(traffic.answered.copy())
        traffic.wait_served()
    assert traffic.failures() == 0
    lost = node.metric("nova_audit_lost_total")
    assert sum(map(int, re.findall(r"again; lines lost: (\d+)", node.log()))) == lost
    wait_for(lambda: len([line for line in shown() if "open" not in line]) + lost ==
             node.metric("nova_requests_total"), "the lines and the losses to add up")
    assert traffic.answered.keys() - earlier <= {line["path"] for line in shown()}


def test_whole_line_that_follows_a_torn_one_is_still_shown(make_node):
    node = make_node()
    node.curl("x", "http://service-a/whole")
    node.wait_audit(path="/whole")
    line = node.audit_log.read_text()
    node.audit_log.write_text(line[:50] + line + "\n")
    result = node.novactl("log", "--json")
    assert [each["path"] for each in json.loads(result.stdout)] == ["/whole"]
    assert "damaged lines skipped: 1" in result.stderr


def test_full_state_dir_serves_its_pods_and_acknowledges_nothing_that_it_cannot_keep(
        disk, make_node, network, public_ca):
    node = make_node(**load.NODE, state_dir=disk.folder / "state")
    node.novactl("endpoint", "apply", "-", input=json.dumps({
        "pod_uid": "theirs", "tenant": "t", "workload_id": "y", "generation": 1,
        "vsock_path": str(node.run_dir / "vsock/theirs/v.sock")}))

    def names():
        return {row["pod_uid"] for row in node.endpoints()}

    with Load(node, network, public_ca) as traffic:
        before = names()
        with disk.full():
            node.stop(signal.SIGKILL)
            node.start()
            traffic.wait_served()
            assert names() == before
            disk.fill()
            refusal = node.run("x", "true")
            assert refusal.returncode == 125 and f"state_dir: {FULL}" in refusal.stderr
            removal = node.novactl("endpoint", "remove", "theirs", check=False)
            assert removal.returncode == 1 and f"cannot be stored in state_dir: {FULL}" in \
                removal.stderr
            node.reload()
            traffic.wait_served()
            assert node.log().count(f"/endpoints: {FULL}") == 1
        wait_for(lambda: "/endpoints can be written again" in node.log(), "the table to be stored")
        node.stop(signal.SIGKILL)
        node.start()
        assert names() == before - {"theirs"}
        traffic.wait_served()
        assert node.run("x", "true").returncode == 0
