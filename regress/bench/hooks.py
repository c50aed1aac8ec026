"""What runtime policy adds to an open and to an exec.

The hooks see the whole machine, so this runs in a guest. Emulated time says little, so the guest's
clock moves a nanosecond for each instruction, and the figures are counts of instructions.
"""

import json
import shutil
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

from harness import BUILD, Network, Node
from harness.kernel import Cgroup, private_bpffs
from harness.outer import Outer
from harness.program import require

MEASURES = ("hooks",)
KINDS = {"lsm": "BPF LSM", "fmod_ret": "fmod_ret"}
WORKLOADS = """
workloads:
  - { name: bound, tenant: t, labels: { app: bound } }
  - { name: free, tenant: t }
"""
APP = Path("/run/app")
PROGRAM, FILE, SECRET = APP / "bin/acts", APP / "share/pages/index.html", APP / "share/key-0-0"
FIGURES = Path("/run/shared/figures")
GUEST_SECONDS = 1200

Cost = tuple[int, int]  # of an open, and of an exec


def policy(number: int) -> str:
    """Each closes both behaviors, and denies 20 files beside those that are used."""
    def rules(folder: str) -> dict[str, dict[str, list[str]]]:
        return {"allow": {"values": [f"{APP}/"]},
                "deny": {"values": ["*", *(f"{APP}/{folder}/key-{number}-{i}" for i in range(20))]}}
    return "---\n" + json.dumps({
        "apiVersion": "runtime.nirmata.io/v1alpha1", "kind": "RuntimePolicy",
        "metadata": {"name": f"p{number}"},
        "spec": {"mode": "enforce", "podSelector": {"matchLabels": {"app": "bound"}},
                 "behaviors": [{"open": rules("share")}, {"exec": rules("bin")}]}}) + "\n"


def count(cgroup: Cgroup, bound: bool) -> Cost:
    require((cgroup.run(PROGRAM, SECRET).stderr.endswith(f"cannot open {SECRET}\n")) == bound,
            "a denied file was opened" if bound else "a file was denied with no policy")
    opening, running = map(int, cgroup.run(PROGRAM, FILE, check=True).stdout.split())
    return opening, running


def count_kind(kind: str) -> dict[str, Cost]:
    with Node(WORKLOADS, runtime={"hooks": kind}) as node, Cgroup() as parent, \
            Cgroup(parent) as bound, Cgroup(parent) as free:
        node.start()
        for name, cgroup in (("bound", bound), ("free", free)):
            node.novactl("endpoint", "apply", "-",
                         input=json.dumps({"workload_id": name, "cgroup": cgroup.path}))
        costs = {"0 policies": count(bound, False)}
        for title, policies in (("1 policy", 1), ("50 policies", 50)):
            node.reload(WORKLOADS + "".join(map(policy, range(policies))))
            costs[title] = count(bound, True)
        costs["A pod that none of the 50 selects"] = count(free, False)
    return costs


def count_in_guest() -> None:
    subprocess.run(["mount", "-t", "cgroup2", "cgroup2", "/sys/fs/cgroup"], check=True)
    for path in (PROGRAM, FILE, SECRET):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    shutil.copy(BUILD / "bench/acts", PROGRAM)
    figures = {}
    for kind in KINDS:
        with Network(), private_bpffs():
            figures[kind] = count_kind(kind)
    FIGURES.write_text(json.dumps(figures))


def time_bare_open() -> int:
    """In nanoseconds on this machine itself, of a file as deep as the guest's and also in tmpfs."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        path = Path(folder, "pages", FILE.name)
        path.parent.mkdir()
        path.touch()
        return int(subprocess.check_output([BUILD / "bench/acts", path]).split()[0])


def measure(chosen: list[str], options: Namespace) -> None:
    with Outer("PYTHONPATH=regress /usr/bin/python3 -B -m bench.hooks", counted_time=True) as guest:
        require(guest.wait(GUEST_SECONDS) == 0, guest.output())
        figures = json.loads((guest.shared / FIGURES.name).read_text())
    print(f"\n{'Instructions, in a guest':46}{'open':>8}{'added':>8}{'exec':>10}{'added':>8}")
    for kind, costs in figures.items():
        bare_open, bare_exec = costs["0 policies"]
        for title, (opening, running) in costs.items():
            print(f"{f'{KINDS[kind]}: {title}':46}{opening:8,}{opening - bare_open:8,}"
                  f"{running:10,}{running - bare_exec:8,}")
    bare, costs = time_bare_open(), figures["lsm"]
    added = bare * (costs["50 policies"][0] / costs["0 policies"][0] - 1)
    print(f"A bare open and close takes {bare:,} ns here. At that pace, "
          f"50 policies would add {added:,.0f} ns.")


if __name__ == "__main__":
    count_in_guest()
