"""Checks each RuntimePolicy in a folder's valid/ and invalid/, alone. Nothing is fetched."""

import re
import subprocess
import sys
from pathlib import Path

from harness import BUILD


def fault_of(path, valid):
    result = subprocess.run([BUILD / "sbin/novactl", "policy", "check", path],
                            capture_output=True, text=True, timeout=60)
    if valid:
        loaded = result.returncode == 0 and "runtime polic" in result.stdout
        return None if loaded else f"not loaded: {result.stderr}"
    if result.returncode != 1:
        return f"not refused: exit status {result.returncode}"
    named = re.search(r':\d+:\d+: RuntimePolicy "[^"]+": spec\S*: ', result.stderr)
    return None if named else f"refused without a field's name: {result.stderr}"


def main(folder):
    failed = False
    for name in "valid", "invalid":
        paths = sorted((folder / name).glob("*.yaml"))
        faults = [f"{path}: {fault}" for path in paths
                  if (fault := fault_of(path, name == "valid"))]
        print(*faults, f"runtime policies, {name}: {len(paths) - len(faults)} of {len(paths)}",
              sep="\n")
        failed |= bool(faults) or not paths
    return failed


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
