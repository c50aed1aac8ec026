"""make soak: prints what each process held when warm and at the end, and fails if any grew."""

import argparse
import pathlib
import sys
import tempfile
import time

from harness import Authority, Network, Node, load

from . import rounds, usage

SLACK = 256 << 10  # a third of a byte for each request after the warm-up
WARM_PART = 5


def read_options():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=100,
                        help="each has a reload, and starts and stops two pods")
    options = parser.parse_args()
    if options.rounds < WARM_PART:
        parser.error(f"--rounds must be at least {WARM_PART}")
    if options.requests <= 0 or options.requests % (options.rounds * rounds.STEP) != 0:
        parser.error(f"--requests must be a multiple of {rounds.STEP} times --rounds")
    return options


def run(soak, options):
    """Returns the faults."""
    start = time.monotonic()
    for number in range(1, options.rounds + 1):
        soak.round(options.requests // options.rounds)
        if number == options.rounds // WARM_PART:
            warm = soak.rest()
        if number % 10 == 0:
            print(f"{soak.requests:,} requests in {time.monotonic() - start:.0f} s", flush=True)
    end = soak.rest()
    others = sum(sum(counts.values()) for counts in soak.mixed.outcomes.values())
    print(f"\n{usage.table(warm, end)}\n\n{soak.requests:,} requests to nginx, {others:,} other "
          f"calls, {soak.reloads} reloads and {soak.pods} pods")
    return usage.growth(warm, end, SLACK) + [
        f"not every call of the kind {kind} passed: {dict(soak.mixed.outcomes[kind])}"
        for kind in load.ALLOWED if soak.mixed.failures(kind)]


def main():
    options = read_options()
    with tempfile.TemporaryDirectory(prefix="nova-") as folder, Network() as network:
        public_ca = Authority(pathlib.Path(folder), "Public CA")
        with Node(**rounds.NODE, upstream_ca=public_ca.file) as node:
            faults = run(rounds.Soak(node.start(), network, public_ca), options)
    print("\n".join(f"FAILED: {fault}" for fault in faults) or "soak: level")
    return 1 if faults else 0


sys.exit(main())
