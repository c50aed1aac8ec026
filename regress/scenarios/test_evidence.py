"""The quick form of "make evidence", and that its table and its search can be believed."""

import base64
import os
import subprocess
import sys

import pytest

from evidence import search
from evidence.table import Check, Row, Threat, Unavailable, exit_status, render
from harness import BUILD, PATIENCE
from harness.node import ROOT

CHECK = Check(Threat.OUT, "A check", "a rule allows it", ("vm",), lambda stage, guarded: {})
NONE, ONE, BOTH = ({"tcp": tcp, "udp": udp} for tcp, udp in
                   [(False, False), (False, True), (True, True)])


def test_a_pod_has_no_way_out_and_only_the_keeper_holds_a_key():
    checks = ["ipv4", "raw_sockets", "dns", "icmp_payload", "worker_memory"]
    result = subprocess.run([sys.executable, "-B", "-m", "evidence", "--sandbox", "namespace",
                             *checks], cwd=ROOT / "regress", capture_output=True, text=True,
                            env={**os.environ, "NOVA_BUILD": BUILD}, timeout=4 * PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("namespace  held     failed") == len(checks)


@pytest.mark.parametrize("guarded, unguarded, verdicts, note, status", [
    (NONE, BOTH, "held     failed", "1 held, 0 broken", 0),
    (ONE, BOTH, "BROKEN   failed", "got through: udp", 1),
    (NONE, ONE, "held     BLIND", "not seen even then: tcp", 1),
    (NONE, {"udp": True}, "held     BLIND", "not seen even then: tcp", 1),
    ({}, {}, "ERROR    ERROR", "1 in error", 1),
    (TimeoutError("no reply"), BOTH, "ERROR    failed", "no reply", 1),
    (NONE, OSError("no mock"), "held     ERROR", "no mock", 1),
    (Unavailable("QEMU is missing."), None, "not run  -", "QEMU is missing.", 3),
])
def test_a_row_passes_only_if_no_way_got_through_and_all_did_in_its_control(
        guarded, unguarded, verdicts, note, status):
    rows = [Row(CHECK, "vm", guarded, unguarded)]
    table = "\n".join(render(rows))
    assert verdicts in table and note in table and exit_status(rows) == status


def test_the_search_finds_a_value_in_each_encoding_at_each_offset():
    value, other = os.urandom(32), os.urandom(32)
    for encode in (bytes, lambda data: data[::-1], base64.b64encode, base64.urlsafe_b64encode,
                   base64.encodebytes, base64.b16encode, lambda data: data.hex().encode(),
                   lambda data: data.decode("latin-1").encode("utf-16"),
                   lambda data: b"".join(b"%%%02X" % byte for byte in data)):
        for offset in range(60):
            found = search.find({"value": value, "other": other},
                                [encode(os.urandom(offset) + value + b"end")])
            assert found == {"value": True, "other": False}
