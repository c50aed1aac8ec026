"""state_dir/endpoints across versions.

endpoints.v1 was written by a novad of the first format, under the policy of other_vms.py. A pod of
y and one of x had come and gone, and those of PODS were running. endpoints.v2 was written by the
last novad that knew no later format. A pod of y had gone, and it had those of SECOND_PODS.
"""

import contextlib
import pathlib
import re
import time

import other_vms
from cgroup_pods import declare
from harness import wait_for
from monitor.protocol import Channel, encode
from monitor.protocol import number as constant

NODE = {**other_vms.NODE, "start": False, "timeouts": {"ip_cooldown": "1h"}}
FIRST_FORMAT = pathlib.Path(__file__).with_name("endpoints.v1").read_bytes()
COLUMNS = "id", "pod_uid", "workload_id", "generation", "workload_ip", "isolation", "state"
PODS = [
    (3, "pod-1", "service-a", 1, "127.77.0.4", "shared", "PENDING"),  # until its app answers again
    (4, "caller", "x", 2, "127.77.0.5", "shared", "READY"),
    (5, "alone", "lone", 1, "127.77.0.6", "dedicated", "READY"),
    (6, "pinned", "fixed", 1, "127.77.9.9", "shared", "DRAINING"),
    (7, "starting", "service-b", 1, "127.77.0.7", "shared", "PENDING"),
]
SECOND_FORMAT = pathlib.Path(__file__).with_name("endpoints.v2").read_bytes()
SECOND_PODS = [
    (2, "caller", "x", 1, "127.77.0.3", "shared", "READY"),
    (3, "alone", "lone", 1, "127.77.0.4", "dedicated", "READY"),
    (4, "theirs", "y", 7, "127.77.0.5", "shared", "PENDING"),  # applied, and held
]


def with_checksum(contents):
    checksum = 0xcbf29ce484222325
    for byte in contents:
        checksum = (checksum ^ byte) * 0x100000001b3 % 2 ** 64
    return contents + checksum.to_bytes(8, "big")


def as_if_written_now(stored, released):
    """Moves the dates at which its addresses were released."""
    assert with_checksum(stored[:-8]) == stored
    now = b"\xcf" + int(time.time() * 1000).to_bytes(8, "big")
    contents, count = re.subn(rb"(?s)\xcf\0\0\x01.{5}", lambda match: now, stored[:-8])
    assert count == released
    return with_checksum(contents)


def attach(node, holders, number, lease):
    holder = holders.enter_context(Channel.connect(node.run_dir / "novad.sock"))
    request = encode("CONTROL_POD_ATTACH", number, int.from_bytes(lease, "big"))
    assert holder.exchange(request) == [constant("CONTROL_POD_PLANS")]
    assert holder.receive()[:2] == [constant("CONTROL_DONE"), 0]


def wait_table(node, pods):
    wait_for(lambda: [tuple(map(row.get, COLUMNS)) for row in node.endpoints()] == pods)


def test_the_first_format_is_read_whole_and_carried_into_the_present_one(node):
    file = node.state_dir / "endpoints"
    node.state_dir.mkdir(mode=0o700)
    file.write_bytes(as_if_written_now(FIRST_FORMAT, 2))
    grants = re.findall(rb"(?s)\xc4 ([0-9a-f]{32})\xcf(.{8})", FIRST_FORMAT)
    with contextlib.ExitStack() as holders:
        for version in 1, 2:
            assert file.read_bytes()[6] == version
            node.start()
            for (number, *_), (_, lease) in zip(PODS, grants, strict=True):
                attach(node, holders, number, lease)
            wait_table(node, PODS)
            assert {row["origin"] for row in node.endpoints()} == {"run"}
            assert f"API_KEY=nova_key_{grants[1][0].decode()}\n" in \
                node.novactl("endpoint", "env", "caller").stdout
            if version == 1:
                node.stop()

        # Ids and generations go on, and 127.77.0.2 and .3 are still cooling down.
        row = node.start_pod("y", name="next").endpoint()
        assert (row["id"], row["generation"], row["workload_ip"]) == (8, 2, "127.77.0.8")


def store_second_format(node):
    file, path = node.state_dir / "endpoints", node.run_dir / "vsock/a/v.sock"
    moved = re.sub(rb"\xc4%/[!-~]+/v\.sock",
                   lambda match: bytes([0xc4, len(bytes(path))]) + bytes(path), SECOND_FORMAT[:-8])
    stored = as_if_written_now(with_checksum(moved), 1)
    node.state_dir.mkdir(mode=0o700)
    file.write_bytes(stored)
    return file, path, stored


def test_the_second_format_is_read_whole_and_written_while_no_pod_has_a_profile(node):
    file, path, stored = store_second_format(node)
    node.start()
    with contextlib.ExitStack() as holders:
        for number, lease in zip((2, 3), re.findall(rb"(?s)\xc4\0\xcf(.{8})", stored)):
            attach(node, holders, number, lease)
        wait_table(node, SECOND_PODS)
        assert node.endpoints()[2].items() >= {
            "origin": "apply", "held": True, "vsock_path": str(path)}.items()
        file.unlink()
        row = node.start_pod("y", name="next").endpoint()
        assert (row["id"], row["workload_ip"]) == (5, "127.77.0.6")
        written = file.read_bytes()
    assert written[6] == 2 and stored[stored.index(b"\xc4\x06caller"):-8] in written


def test_a_cgroup_takes_the_table_to_the_fourth_format_and_back_with_all_its_pods(node, cgroup):
    file, path = store_second_format(node)[:2]
    node.start()
    declare(node, cgroup, workload_ip="10.1.2.3")
    before = [row for row in node.endpoints() if row["origin"] == "apply"]
    assert [row.get("vsock_path") or row["cgroup"] for row in before] == [str(path), cgroup.path]
    node.stop()
    assert file.read_bytes()[6] == 4
    node.start()
    wait_for(lambda: node.endpoints()[2:] == before)
    assert [row["pod_uid"] for row in node.endpoints()[:2]] == ["caller", "alone"]
    node.novactl("endpoint", "remove", "box")
    assert file.read_bytes()[6] == 2 and node.endpoints()[2:] == before[:1]
