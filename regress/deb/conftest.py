"""One guest, and the packages of the build in two versions."""

import re
import shutil
import subprocess

import pytest

from debian_guest import Debian, make_disk
from harness import BUILD

# What the tests themselves run, and what the packages only recommend or suggest.
TOOLS = ("bash-completion", "busybox", "curl", "iproute2", "logrotate", "openvswitch-switch",
         "procps")


def field(package, name):
    return subprocess.check_output(["dpkg-deb", "--field", package, name], text=True).strip()


def dependencies(packages):
    """The guest has no network, so its disk must already hold these."""
    names = {entry.split()[0] for package in packages
             for entry in field(package, "Depends").split(",")}
    return names - {field(package, "Package") for package in packages}


def write_successor(package, folder):
    """The same files, under a later version."""
    tree, version = folder / "tree", field(package, "Version")
    subprocess.run(["dpkg-deb", "--raw-extract", package, tree], check=True)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(rf"(Version: |\(= ){re.escape(version)}(?=[\n)])",
                              rf"\g<1>{version}+next", control.read_text()))
    subprocess.run(["dpkg-deb", "--build", "-Znone", tree, folder], check=True)
    shutil.rmtree(tree)


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    """The packages are in its /mnt/first, and their successors in /mnt/next."""
    packages = sorted(BUILD.glob("deb/*.deb"))
    assert packages, 'there are no packages; run "make deb"'
    shared = tmp_path_factory.mktemp("packages")
    for name in ("first", "next"):
        (shared / name).mkdir()
    for package in packages:
        shutil.copy(package, shared / "first")
        write_successor(package, shared / "next")
    shared.chmod(0o755)
    with Debian(make_disk({*TOOLS, *dependencies(packages)}), shared) as guest:
        yield guest
    shutil.rmtree(shared)
