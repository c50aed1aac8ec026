"""The guide to learning what an app needs, run as it is written."""

from harness import OUTSIDE, response
from harness.manual import Page, shell


def test_record_suggest_approve_and_enforce(make_node, network, public_ca, tmp_path):
    api = network.http_server(port=443, tls=public_ca.server_context("api.example.com"),
                              respond=lambda request: response(b"the rates"))
    other = network.http_server(port=80)
    with Page("man/least-privilege.md") as page:
        node = make_node(page.take("workloads:"),
                         dns={"hosts": {"api.example.com": OUTSIDE, "other.example.com": OUTSIDE}})
        (tmp_path / "app").mkdir()
        (tmp_path / "app/nginx.conf").write_text(page.take("daemon off"))
        (tmp_path / "app/client.py").write_text(page.take("import sys"))
        try:
            output = shell("".join(page.take_rest("sh")), node.environment, tmp_path, {
                "/etc/nova": node.config_file.parent, "/var/log/nova/audit.jsonl": node.audit_log})
        finally:
            node.novactl("stop", "--time", "0", "web", check=False)
        page.expect(output)
    assert "this is /orders/7\nthe rates\n" in output and "held: 3\n" in output
    assert output.count("refused\n") == 3
    assert [each.target for each in api.requests] == ["/rates"] * 2 and other.connections == []
    assert sorted(line.get("syscall") or line["dest"] for line in node.audit(verdict="deny")) == [
        "execve", "mknodat", "other.example.com:80"]
