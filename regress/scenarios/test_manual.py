"""The README and the guides: every example runs, and every reference leads somewhere.

A guide with a subject of its own is run by that subject's scenario.
"""

import json
import os
import re
import shlex

import pytest

from harness import BUILD, OUTSIDE, response, wait_for
from harness.fleet import Fleet
from harness.manual import Page, find_examples, shell
from harness.node import ROOT
from harness.vmm import Vmm

PAGES = ["README.md", *sorted(f"man/{path.name}" for path in ROOT.glob("man/*.md"))]
SAMPLE_POLICY = (ROOT / "conf/samples/policy.yaml").read_text()
KEY = "sk_live_4eC39HqLyjWDarjtT1zdp7dc"

# A machine on which nothing is installed. Only root can enter the prefix, yet a VM must boot.
FRESH_MACHINE = """
mount -t tmpfs none "$SCRATCH"
mkdir "$SCRATCH/upper" "$SCRATCH/work"
mount -t overlay -o "lowerdir=/etc,upperdir=$SCRATCH/upper,workdir=$SCRATCH/work" none /etc
rm -rf /etc/nova
for folder in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 none $folder; done
mkdir -m 700 "$SCRATCH/prefix"
PATH=$SCRATCH/prefix/sbin:/usr/sbin:/usr/bin:/sbin:/bin
mkdir "$SCRATCH/bin"
ln -s /bin/true "$SCRATCH/bin/apt-get"
PATH=$SCRATCH/bin:$PATH
make() {
    [ "$*" = demo ] && return
    command make --assume-old=all --assume-old=guest "BUILD=$BUILD" "PREFIX=$SCRATCH/prefix" \\
        SYSCONFDIR=/etc "$@"
    printf '%s\\n' 'vm: { accel: tcg, vsock: hybrid }' 'runtime: { hooks: none }' \\
        >>/etc/nova/novad.yaml
}
"""


@pytest.fixture(scope="module")
def sources():
    return "".join(path.read_text() for path in ROOT.glob("regress/scenarios/test_*.py"))


@pytest.mark.parametrize("name", PAGES)
def test_a_page_with_examples_has_a_scenario_that_must_take_them_all(name, sources):
    unrun = [each.line for each in Page(name).examples if not each.only_makes()]
    assert not unrun or f'with Page("{name}")' in sources, f"no test runs {name}, lines {unrun}"


def test_an_example_that_no_test_takes_is_a_failure(tmp_path):
    (tmp_path / "guide.md").write_text(
        "Run:\n\n    first\n\n```figure\na -> b\n```\n\n1. Then:\n\n       second\n\n"
        "```sh\nthird\n```\n\n    make test\n\n- a list\n  that goes on\n")
    with pytest.raises(AssertionError, match=r"runs \S+guide.md:11, \S+guide.md:13$"), \
            Page(tmp_path / "guide.md") as page:
        assert page.take("first") == "first\n"
    assert [each.text for each in find_examples("\n\n    a\n\n      b\nc\n")] == ["a\n\n  b\n"]


def test_every_target_command_page_and_path_that_is_named_exists():
    rules = "".join(path.read_text() for pattern in ("Makefile", "conf/*.mk", "regress/**/*.mk")
                    for path in ROOT.glob(pattern))
    targets = " ".join(re.findall(r"^\.PHONY:(.*)", rules, re.M)).split()
    commands = re.findall(r"^  (\S+)", shell("novactl --help", os.environ), re.M)
    unknown = []
    for name in PAGES:
        text = (ROOT / name).read_text()
        code = "\n".join([*re.findall(r"`([^`\n]+)`", text),
                          *(re.sub(" #.*", "", each.text) for each in find_examples(text))])
        files = [
            *(ROOT / f"man/{page}.{section}"
              for page, section in re.findall(r"\b(nova[\w.-]*)\((\d)\)", text)),
            *((ROOT / name).parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)),
            *(ROOT / path for path in re.findall(
                r"`((?:privsep|monitor|proxy|relay|bpfprog|conf|regress)/[a-z0-9_./-]*)`", text))]
        unknown += [(name, each) for each in (
            *(path for path in files if not path.exists()),
            *set(re.findall(r"\bmake ([a-z][a-z-]*)", code)) - set(targets),
            *set(re.findall(r"\bnovactl ([a-z][a-z-]*)", code)) - set(commands))]
    assert unknown == []


def test_the_readme_lists_every_page_and_the_security_guide_every_program():
    readme, guide = (ROOT / "README.md").read_text(), (ROOT / "man/security.md").read_text()
    assert [path.name for path in ROOT.glob("man/*") if (
        f"(man/{path.name})" if path.suffix == ".md" else f"{path.stem}({path.suffix[1:]})")
        not in readme] == []
    compromised = guide.partition("## If a process is compromised")[2].partition("\n## ")[0]
    named = "".join(re.findall(r"^\|([^|]*)\|", compromised, re.M))
    programs = [*BUILD.glob("sbin/*"), *BUILD.glob("libexec/nova/nova-*")]
    assert programs and [path.name for path in programs if f"`{path.name}`" not in named] == []


def install_and_run_a_pod(page, folder):
    """CI runs `make demo` by itself, and make is there already."""
    script = FRESH_MACHINE + page.take("make install") + page.take("novactl stop a")
    output = shell(
        shlex.join(["exec", "unshare", "--mount", "--pid", "--mount-proc", "--kill-child", "sh",
                    "-ec", script + "kill $!; wait $!"]),
        {**os.environ, "MAKEFLAGS": "", "SCRATCH": folder, "BUILD": BUILD}, ROOT,
        input="echo booted $(cat /proc/cmdline)\n")
    assert "nothing missing" in output and "Directory listing" in output
    assert '"verdict":"deny"' in output and re.search("^booted .*console=", output, re.M)
    assert re.search(r"deny +egress .* DELETE ", output)


def call_with_a_key(page, node, api):
    node.reload(page.take("stripe-live"))
    assert node.run("x", "sh", "-c", 'curl -sd a=1 -H "Authorization: Bearer $STRIPE_API_KEY" '
                    "https://api.stripe.com/v1/charges").stdout not in ("", f"Bearer {KEY}")
    assert [each.headers["authorization"] for each in api.requests] == [f"Bearer {KEY}"]


def watch_and_enforce(page, node, folder):
    """Execs are judged only in a guest, so here the finding is of the network."""
    node.reload(f"{SAMPLE_POLICY}---\n{page.take('RuntimePolicy')}")
    node.serve("service-a")
    assert node.curl("x", "http://service-a/").status == 200
    wait_for(lambda: json.loads(node.novactl("findings", "--json").stdout), "the finding")
    assert "service-a" in shell(page.take("novactl findings"), node.environment, folder)
    enforcing = (folder / "enforce.yaml").read_text()
    assert "mode: enforce" in enforcing and "service-a" in enforcing
    node.reload(f"{SAMPLE_POLICY}---\n{enforcing}")


def run_a_fleet(page, network, director, folder):
    (folder / "shop.yaml").write_text(Page("man/fleet.md").take("# shop.yaml"))
    environment = director.operator.environment()
    create, rest = page.take("novactl org create").split("\n", 1)
    shell(create, environment)
    with Fleet(network) as fleet:
        fleet.add_node(director, director.operator.create_token("node:node-1"), "node-1")
        output = shell(rest, director.client("ann").environment(), folder, input="echo in $HOME\n",
                       replacing={"web-x7k2p": "$(novactl get pods | grep -om1 'web-[^ ]*')"})
    assert "RUNNING" in output and "in /home/nova" in output


def test_the_readme(network, public_ca, make_node, make_director, tmp_path):
    api = network.http_server(port=443, tls=public_ca.server_context("api.stripe.com"),
                              respond=lambda request: response(
                                  request.headers["authorization"].encode()))
    with Page("README.md") as page:
        install_and_run_a_pod(page, tmp_path)
        node = make_node(secrets={"t/stripe-live": KEY}, dns={"hosts": {"api.stripe.com": OUTSIDE}})
        call_with_a_key(page, node, api)
        watch_and_enforce(page, node, tmp_path)
        run_a_fleet(page, network, make_director(listen=f"{OUTSIDE}:7443"), tmp_path)


def test_the_guide_to_other_vms(node, tmp_path):
    """The VMM is a stand-in, on the socket that the guide gives to each real one."""
    with Page("man/other-vms.md") as page:
        firecracker = json.loads("{%s}" % page.take("uds_path"))["vsock"]["uds_path"]
        assert page.take("--vsock").strip().endswith(f",socket={firecracker}")
        shell(page.take("endpoint apply"), node.environment, tmp_path)
        with Vmm(firecracker.replace("/run/nova", str(node.run_dir))) as vmm:
            wait_for(lambda: node.endpoints()[0]["state"] == "READY", "the pod")
            assert node.curl("x", "http://service-a/v1/orders/1").status == 200
            assert vmm.requests[0].headers["x-nova-peer"].endswith("/w/x")
        assert "NOVA_WORKLOAD_IP=" in (tmp_path / "a1.env").read_text()
        assert "BEGIN CERTIFICATE" in (tmp_path / "a1.crt").read_text()
        # It needs AF_VSOCK, so a test in a guest runs it.
        page.take("nova-relay -a")
        assert '.take("nova-relay -a")' in (
            ROOT / "regress/scenarios/guest/test_guest_relay.py").read_text()


def test_the_packages_are_installed_as_their_guide_says():
    """It needs a Debian machine of its own, so `make deb-test` runs it, in a guest."""
    with Page("man/packages.md") as page:
        assert page.take("make deb") == "make deb\napt-get install ./build/deb/*.deb\n"
    fixture, scenario = ((ROOT / f"regress/deb/{name}.py").read_text()
                         for name in ("conftest", "test_packages"))
    assert 'BUILD.glob("deb/*.deb")' in fixture and "{APT} install /mnt/first/*.deb" in scenario
