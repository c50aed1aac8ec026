"""Prints the share of each source file's edges that the targets' inputs reach.

A function counts with the target that reaches most of it, so the figures are lower bounds. A file
that no target enters is left out.
"""
import argparse
import collections
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from campaign import LIMITS, SEEDS

FUNCTION = re.compile(r"COVERED_FUNC: hits: \d+ edges: (\d+)/(\d+) (\S+) (\S+\.c):\d+")
OURS = ("conf/", "monitor/", "privsep/", "proxy/", "relay/")


def measure(folder, name):
    corpora = [path for path in (folder / "corpus" / name, SEEDS / name) if path.is_dir()]
    done = subprocess.run([folder / f"fuzz_{name}", *LIMITS, "-runs=0", "-print_coverage=1",
                           f"-artifact_prefix={folder}/", *corpora],
                          capture_output=True, text=True, errors="replace")
    functions = FUNCTION.findall(done.stderr)
    if done.returncode != 0 or not functions:
        sys.exit(f"{done.stderr[-4000:]}\nfuzz_{name} failed, or has no symbolizer")
    return functions


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--missed", action="store_true", help="name the functions never entered")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()
    files = collections.defaultdict(dict)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for functions in pool.map(lambda name: measure(options.folder, name), options.names):
            for reached, edges, function, path in functions:
                path = os.path.relpath(path)
                if path.startswith(OURS):
                    best = files[path].get(function, (0, 0))
                    files[path][function] = max(best, (int(reached), int(edges)))
    for path, functions in sorted(files.items()):
        reached, edges = map(sum, zip(*functions.values()))
        missed = sorted(name for name, counts in functions.items() if counts[0] == 0)
        if reached > 0:
            print(f"{100 * reached // edges:3}% of {edges:4}  {path}",
                  *missed if options.missed else [])


if __name__ == "__main__":
    main()
