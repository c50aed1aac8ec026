"""Runs every check and then every control, in each sandbox, and prints the table."""

import argparse
import contextlib
import os
import platform
import shutil
import subprocess
import sys

from harness import BUILD
from harness.program import require, run_program

from . import ways_out, vsock, neighbours, confinement, custody, control  # noqa: F401
from .stage import Stage
from .table import CHECKS, NODE, SANDBOXES, Row, Unavailable, Ways, exit_status, render


def parse_arguments() -> argparse.Namespace:
    names = [each.name for each in CHECKS if each.trial]
    parser = argparse.ArgumentParser(prog="evidence", description="See man/evidence.md.")
    parser.add_argument("--sandbox", choices=SANDBOXES, help="only this kind")
    parser.add_argument("--accel", choices=("tcg", "kvm"), default="tcg", help="for pods' microVMs")
    parser.add_argument("-v", "--verbose", action="store_true",
                        help="show what each check tried, and its control")
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"only these: {' '.join(names)}")
    options = parser.parse_args()
    for name in set(options.checks) - set(names):
        parser.error(f'there is no check "{name}"; --help lists them')
    return options


def require_sandbox(place: str) -> None:
    if place == "vm" and not shutil.which("qemu-system-x86_64"):
        raise Unavailable("QEMU is not installed.")
    if place == "vm" and not (BUILD / "libexec/nova/guest/initrd").exists():
        raise Unavailable(f"{BUILD} has no guest image.")


def run_trial(stage: Stage, row: Row, guarded: bool) -> Ways | Exception:
    try:
        stage.reset()
        return row.check.trial(stage, guarded)
    except Exception as error:  # one check's trouble must not hide the others' results
        return error


def run_place(place: str, rows: list[Row], accel: str, guest: vsock.Guest | None) -> None:
    """The controls come last, since some of them hand secrets to the pod."""
    try:
        require_sandbox(place)
    except Unavailable as lack:
        for row in rows:
            row.guarded = lack
        return
    print(f"{place}: {len(rows)} checks, then their controls", file=sys.stderr, flush=True)
    rows = sorted(rows, key=needs_guest)  # which has meanwhile been booting
    with Stage(place, accel, guest) as stage:
        if place != NODE:
            stage.x.pod.wait_state("READY")  # a sandbox that cannot start ends the run, once
        for row in rows:
            row.guarded = run_trial(stage, row, True)
        for row in rows:
            row.unguarded = run_trial(stage, row, False)


def needs_guest(row: Row) -> bool:
    return row.check.trial in (vsock.vsock_from_app, vsock.vsock_from_root)


def main() -> None:
    options = parse_arguments()
    require(os.geteuid() == 0, "it creates namespaces and starts novad: run it as root")
    require((BUILD / "sbin/novad").exists(), f"there is no {BUILD}/sbin/novad")
    places = [*([options.sandbox] if options.sandbox else SANDBOXES), NODE]
    rows = [Row(each, place) for each in CHECKS for place in each.places
            if place in places and (not options.checks or each.name in options.checks)]
    require(rows, "none of those checks is for that sandbox")
    version = subprocess.check_output([BUILD / "sbin/novactl", "--version"], text=True).strip()
    print(f"{version} in {BUILD}, on Linux {platform.release()}; microVMs use {options.accel}",
          flush=True)
    with vsock.Guest() if any(map(needs_guest, rows)) else contextlib.nullcontext() as guest:
        for place in places:
            if own := [row for row in rows if row.place == place and row.check.trial]:
                run_place(place, own, options.accel, guest)
    print("", *render(rows, options.verbose), sep="\n")
    sys.exit(exit_status(rows))


run_program("evidence", main)
