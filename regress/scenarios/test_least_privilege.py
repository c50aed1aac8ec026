"""The guide to learning what an app needs, run as it is written."""

import re
import subprocess

from harness import BUILD, OUTSIDE, PATIENCE, response
from harness.node import ROOT, SANITIZER_REPORT

GUIDE = (ROOT / "man/least-privilege.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", GUIDE, re.S | re.M)


def test_record_suggest_approve_and_enforce(make_node, network, public_ca, tmp_path):
    api = network.http_server(port=443, tls=public_ca.server_context("api.example.com"),
                              respond=lambda request: response(b"the rates"))
    other = network.http_server(port=80)
    node = make_node(blocks("yaml")[0],
                     dns={"hosts": {"api.example.com": OUTSIDE, "other.example.com": OUTSIDE}})
    (tmp_path / "app").mkdir()
    (tmp_path / "app/nginx.conf").write_text(blocks("nginx")[0])
    (tmp_path / "app/client.py").write_text(blocks("python")[0])
    script = "".join(blocks("sh")).replace("/etc/nova", str(node.config_file.parent)).replace(
        "/var/log/nova/audit.jsonl", str(node.audit_log))
    try:
        done = subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True,
            env={**node.environment, "PATH": f"{BUILD}/sbin:{node.environment['PATH']}"},
            text=True, timeout=4 * PATIENCE)
    finally:
        node.novactl("stop", "--time", "0", "web", check=False)
    assert done.returncode == 0 and not SANITIZER_REPORT.search(done.stderr), done.stderr
    assert "this is /orders/7\nthe rates\n" in done.stdout and "held: 3\n" in done.stdout
    assert done.stdout.count("refused\n") == 3
    for shown in blocks("text"):
        for line in shown.splitlines():
            assert re.search(".*".join(map(re.escape, line.split("..."))), done.stdout), line
    assert [each.target for each in api.requests] == ["/rates"] * 2 and other.connections == []
    assert sorted(line.get("syscall") or line["dest"] for line in node.audit(verdict="deny")) == [
        "execve", "mknodat", "other.example.com:80"]
