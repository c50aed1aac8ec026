"""Runs the chosen measures on the chosen contenders, in a private network namespace."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import fleet, growth, hooks, packets, report, vm, vpc
from bench.contender import Contender, Site
from bench.measures import MEASURES, Trial, memory, warm_up
from bench.nova import ENTRIES, Nova
from bench.peers import Floor, Haproxy, HaproxyH2, Nginx
from bench.proofs import prove
from bench.routes import HTTP, Route
from harness import Network
from harness.program import run_program

CONTENDERS = {kind.name: kind for kind in (Floor, Haproxy, HaproxyH2, Nginx, Nova)}


def some_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not among {','.join(choices)}")
        return [choice for choice in choices if choice in text.split(",")]
    return parse


def up_to(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not 1 <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {most}")
        return int(text)
    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", usage="make bench BENCH='OPTION...'",
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    measures = [*MEASURES, *growth.MEASURES, *packets.MEASURES, *vm.MEASURES, *hooks.MEASURES,
                *fleet.MEASURES, *vpc.MEASURES]
    add("--measures", type=some_of(measures), default=",".join(measures), help="what to measure")
    add("--contenders", type=some_of(CONTENDERS), default=",".join(CONTENDERS), help="whom")
    add("--rounds", type=up_to(25), default=3, help="rounds; memory is measured once")
    add("--seconds", type=up_to(60), default=2, help="the length of a round")
    add("--idle", type=up_to(3000), default=1000, help="idle connections to hold")
    add("--nodes", type=up_to(2000), default=1000, help="simulated nodes, and a tenth of that")
    add("--ports", type=up_to(2000), default=1000, help="a VPC's ports, and a tenth of that")
    add("--workers", type=up_to(64), default=2, help="nova's workers")
    add("--relay", choices=ENTRIES, default="proxy", help="the mode of nova's relay")
    add("--accel", choices=("tcg", "kvm"), default="tcg", help="the microVM's accelerator")
    add("--vsock", choices=("hybrid", "vhost"), default="hybrid", help="the microVM's transport")
    return parser.parse_args()


@contextmanager
def standing(name: str, site: Site, route: Route = HTTP) -> Iterator[Contender]:
    with CONTENDERS[name](site, route) as contender:
        contender.start()
        prove(contender)
        yield contender


def record(results: report.Results, trial: Trial, contender: Contender) -> None:
    if sys.stderr.isatty():
        print(f"{contender.name}: {trial.__name__}\033[K", end="\r", file=sys.stderr)
    for key, figure in trial(contender, contender.site.options).items():
        if key in results:
            results[key].setdefault(contender.name, []).append(figure)
    if sys.stderr.isatty():
        print("\033[K", end="", file=sys.stderr, flush=True)


def run_rounds(results: report.Results, trials: list[Trial], site: Site, route: Route) -> None:
    """Contenders take turns within each trial, so a slow spell of the machine falls on all."""
    names = [name for name in site.options.contenders if route in CONTENDERS[name].routes]
    if not names or not trials:
        return
    with ExitStack() as stack:
        contenders = [stack.enter_context(standing(name, site, route)) for name in names]
        agreed: dict[str, list[str]] = {}
        for contender in contenders:
            if contender.decides:
                agreed.setdefault(contender.negotiated(), []).append(contender.name)
            warm_up(contender)
        for tls, those in agreed.items():
            print(f"{route.name}: {tls} for {', '.join(those)}", flush=True)
        for _ in range(site.options.rounds):
            for trial in trials:
                for contender in contenders:
                    record(results, trial, contender)
            contenders.append(contenders.pop(0))


def compare(chosen: list[str], options: argparse.Namespace) -> None:
    plan: dict[Route, list[Trial]] = {}
    for route, trial in dict.fromkeys((MEASURES[key].route, MEASURES[key].trial) for key in chosen):
        plan.setdefault(route, []).append(trial)
    results: report.Results = {key: {} for key in chosen}
    print(f"{options.rounds} x {options.seconds} s; nova has {options.workers} workers, and its "
          f"relay in {options.relay} mode", flush=True)

    os.umask(0o022)
    with Network(), tempfile.TemporaryDirectory(prefix="nova-bench-") as folder:
        site = Site(Path(folder), options)
        # Alone and fresh, since PSS divides a page among all that map it and heaps do not shrink.
        if memory in plan.get(HTTP, []):
            plan[HTTP].remove(memory)
            for name in options.contenders:
                with standing(name, site) as contender:
                    record(results, memory, contender)
        for route, trials in plan.items():
            run_rounds(results, trials, site, route)
    report.print_table(results, options.contenders)


def main() -> None:
    options = parse_options()
    print(report.describe_machine())
    for known, run in ((MEASURES, compare), (growth.MEASURES, growth.measure),
                       (packets.MEASURES, packets.measure), (vm.MEASURES, vm.measure),
                       (hooks.MEASURES, hooks.measure), (fleet.MEASURES, fleet.measure),
                       (vpc.MEASURES, vpc.measure)):
        if chosen := [key for key in options.measures if key in known]:
            run(chosen, options)


run_program("bench", main)
