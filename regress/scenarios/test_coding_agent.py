"""The guide to confining a coding agent, with its own policy, and what such agents stream."""

import re
import subprocess

import pytest

from harness import OUTSIDE, wait_for
from harness.manual import Page, shell
from harness.sites import GitHost, basic, guarded

PYTHON = "/usr/bin/python3"
MODEL_HOST, GIT_HOST = "api.anthropic.com", "github.com"  # both are mocks, in a private namespace
GIT_ADDRESS = "198.51.100.11"
MODEL_KEY, GIT_TOKEN = "sk-7Yq2Lm9Xc4Vb1Nr8Tz5Kd3Wf", "ghp_Hs6Dj3Pa0Ge5Ru2Zi9Ok4Bn7"
NODE = {
    "policy": Page("man/coding-agent.md").take("workloads:"),
    "secrets": {"dev/model-key": MODEL_KEY, "dev/git-token": GIT_TOKEN},
    "dns": {"hosts": {MODEL_HOST: OUTSIDE, GIT_HOST: GIT_ADDRESS}},
}

# Each prints the lines of an event stream as they come.
STREAMERS = {
    "curl": ["sh", "-c", 'exec curl -sSN -H "x-api-key: $ANTHROPIC_API_KEY" -d {} '
             f"https://{MODEL_HOST}/v1/messages"],
    "requests": [PYTHON, "-uc", f"""if True:
        import os, requests
        reply = requests.post("https://{MODEL_HOST}/v1/messages", json={{}}, stream=True,
                              headers={{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}})
        for line in reply.iter_lines(chunk_size=None):
            print(line.decode())
    """],
    # Node's fetch ignores the proxy variables.
    "node": ["node", "-e", f"""
        fetch("https://{MODEL_HOST}/v1/messages", {{method: "POST", body: "{{}}",
            headers: {{"x-api-key": process.env.ANTHROPIC_API_KEY}}}}).then(async reply => {{
            for await (const piece of reply.body)
                process.stdout.write(piece);
        }});
    """],
}


@pytest.fixture
def model(network, public_ca):
    return network.scripted_server(port=443, tls=public_ca.server_context(MODEL_HOST))


@pytest.fixture
def git_host(network, public_ca, tmp_path):
    host = GitHost(tmp_path / "host")
    for name in "acme/shop.git", "acme/payroll.git":
        host.create(name, "welcome\n")
    host.server = network.http_server(
        GIT_ADDRESS, 443, tls=public_ca.server_context(GIT_HOST),
        respond=guarded(basic("x-access-token", GIT_TOKEN), host.respond))
    return host


def chunk(text):
    return f"{len(text):x}\r\n{text}\r\n"


@pytest.mark.parametrize("client", STREAMERS)
def test_each_event_reaches_the_agent_before_the_next_is_sent(node, model, client):
    agent = node.start_pod("agent", *STREAMERS[client], state=None)
    wire = model.accept()
    assert wire.read_request().headers["x-api-key"] == MODEL_KEY
    wire.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
              "Transfer-Encoding: chunked\r\n\r\n")
    for number in range(5):
        wire.send(chunk(f'event: delta\ndata: {{"word": {number}}}\n\n'))
        wait_for(lambda: f'"word": {number}' in agent.stdout(), f"event {number}")
    wire.send(chunk(f"data: bad key {MODEL_KEY[:9]}")).send(chunk(f"{MODEL_KEY[9:]}!\n\n"))
    wire.send("0\r\n\r\n")
    assert wait_for(lambda: agent.process.poll() is not None) and agent.process.returncode == 0
    echoed = re.search("bad key (.*)!", agent.stdout())[1]
    assert len(echoed) == len(MODEL_KEY) and MODEL_KEY[3:9] not in echoed


@pytest.mark.node(policy="", secrets={})
def test_by_the_guide_an_agent_clones_and_pushes_with_no_password(node, git_host, tmp_path):
    def run(script, typed):
        return shell(script, node.environment, input=typed, replacing={
            "/etc/nova": node.config_file.parent, "/srv": tmp_path,
            " agent --": " -e GIT_CONFIG_NOSYSTEM=1 agent --"})

    with Page("man/coding-agent.md") as page:
        for line, typed in zip(page.take("umask").splitlines(), ("", MODEL_KEY, GIT_TOKEN)):
            run(line, typed + "\n")
        node.reload(page.take("workloads:"))
        *cloning, working = page.take("git clone").splitlines()
        run("\n".join(cloning), "")
        run(working, """set -e
            echo more >>README
            git -c user.name=test -c user.email=test@example.com commit -qam "Say more"
            git push -q
            curl -s https://github.com/acme/payroll.git
        """)
        node.wait_audit(verdict="deny")
        follow, denied = page.take("novactl log").splitlines()
        following = node.spawn(*follow.partition("#")[0].split()[1:])
        assert any("git-receive-pack" in line for line in following.stdout)
        assert "/acme/payroll.git" in run(denied, "")
    assert git_host.git("acme/shop.git", "show", "main:README") == "welcome\nmore"
    assert subprocess.run(["grep", "-rF", GIT_TOKEN, tmp_path / "shop"]).returncode == 1


def test_agent_holds_no_key_and_reaches_nothing_else(node, network, model, git_host):
    elsewhere = network.http_server("198.51.100.12")
    result = node.run("agent", "sh", "-c", f"""
        env
        status() {{ curl -s -o /dev/null -w 'status %{{http_code}}\\n' "$@"; }}
        status https://{GIT_HOST}/acme/payroll.git/info/refs
        status -X DELETE https://{GIT_HOST}/acme/shop.git/info/refs
        status -H "x-api-key: $ANTHROPIC_API_KEY" https://{MODEL_HOST}/v1/files
        status http://{elsewhere.address}/
        status --noproxy '*' http://{elsewhere.address}/
        getent hosts leak.example.com
    """)
    assert re.findall(r"^status (\d+)", result.stdout, re.M) == ["403"] * 4 + ["000"]
    assert result.returncode == 2  # getent: no such name
    assert MODEL_KEY not in result.stdout and GIT_TOKEN not in result.stdout
    assert model.untouched() and git_host.server.requests == [] and elsewhere.connections == []
    assert "/acme/payroll.git" in wait_for(lambda: node.novactl("log", "--denied").stdout)
