"""Starts probe.py, in a pod or outside any, and calls its functions."""

import contextlib
import json
import pathlib
import select
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

from harness import PATIENCE, Node, Pod
from harness.vm import BOOT_PATIENCE

COMMAND = ("/usr/bin/python3", "-ISc", pathlib.Path(__file__).with_name("probe.py").read_text(),
           str(PATIENCE))
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


class Probe:
    """probe("ping", host=..., data=...) returns what that function did, or None if it was refused.
    """

    def __init__(self, process: subprocess.Popen, pod: Pod | None = None) -> None:
        self.process, self.pod = process, pod

    def __call__(self, name: str, **arguments: Any) -> Any:
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps([name, arguments]).encode() + b"\n")
            self.process.stdin.flush()
        if not select.select([self.process.stdout], [], [], BOOT_PATIENCE)[0]:
            self.process.kill()  # or its late answer would be taken for the next one
        line = self.process.stdout.readline()
        if not line:
            said = self.pod.stderr() if self.pod else "see above"
            raise RuntimeError(f"the probe ended in {name}: {said}")
        answer = json.loads(line)
        if "error" in answer:
            raise TimeoutError(f"{name} {arguments}: {answer['error']}")
        return answer["value"]

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()


@contextlib.contextmanager
def in_pod(node: Node, workload: str, flags: Sequence[str] = ()) -> Iterator[Probe]:
    pod = node.start_pod(workload, *COMMAND, name=workload, flags=flags, state=None, **PIPES)
    with contextlib.closing(Probe(pod.process, pod)) as probe:
        yield probe


@contextlib.contextmanager
def unconfined(environment: dict[str, str]) -> Iterator[Probe]:
    """As root, in the present network namespace."""
    with subprocess.Popen(COMMAND, env=environment, cwd="/", **PIPES) as process:
        try:
            yield Probe(process)
        finally:
            process.kill()
