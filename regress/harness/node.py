"""A node: the real novad with its files in a temporary folder, driven through novactl."""

import contextlib
import itertools
import json
import os
import pathlib
import re
import resource
import shutil
import signal
import socket
import struct
import subprocess
import tempfile

import yaml

from . import process
from .daemon import bare_environment, config_text, stop_daemon
from .pod import APP_PORT, Pod
from .wait import PATIENCE, wait_for
from .wire import Message, connect

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("NOVA_BUILD") or ROOT / "build").resolve()

SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")
CHILD_DEATH = re.compile(r"^novad: .*(?:killed by signal|exited with).*", re.MULTILINE)
SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')

OUTER_MARK = "nova.outer"  # on the kernel's command line, in a guest that a test booted

_numbers = itertools.count()


def is_inside():
    return OUTER_MARK in pathlib.Path("/proc/cmdline").read_text().split()


def _as_yaml(value):
    return value if isinstance(value, str) else yaml.safe_dump(value, sort_keys=False)


class Node:
    """The policy is YAML text, or the same as values. `secrets` maps "TENANT/NAME" to a value and
    `files` a name beside the policy to its text. Other keywords are keys of novad.yaml; None
    leaves one out. Two nodes in a namespace need their own `network` subnets or fixed addresses.
    Outside a guest `runtime.hooks` is none, since the hooks would see the whole machine.

    Leaving the context stops everything, and raises AssertionError if anything went wrong unseen:
    a sanitizer report, more child deaths than `expected_deaths`, or novad exiting other than 0.
    """

    def __init__(self, policy="", secrets=None, files=None, **config):
        # Not pytest's folder: the path of a Unix socket must be short.
        self.folder = pathlib.Path(tempfile.mkdtemp(prefix="nova-"))
        self.folder.chmod(0o755)
        self.config_file = self.folder / "etc/novad.yaml"
        self.policy_file = self.folder / "etc/policy.yaml"
        self.secrets_dir = self.folder / "etc/secrets"
        self.state_dir = self.folder / "state"
        self.run_dir = self.folder / "run"
        self.audit_log = self.folder / "audit.jsonl"
        self.secrets_dir.mkdir(mode=0o700, parents=True)
        self.environment = {**bare_environment(), "NOVA_SOCKET": str(self.run_dir / "novad.sock")}
        self.process = None
        self.pods = []
        self._spawned = []
        self._detached = []
        self.expected_deaths = 0
        self._log = self.folder / "novad.err"
        self._log.touch()
        self._command_errors = []

        self.config = {
            "node": "node-1", "policy": self.policy_file, "secrets_dir": self.secrets_dir,
            "state_dir": self.state_dir, "run_dir": self.run_dir, "audit_log": self.audit_log,
            "workers": 1, "metrics": f"127.0.0.1:{9464 + next(_numbers) % 10000}",
            "sandbox": "namespace", "vm": {"accel": "tcg", "vsock": "hybrid"},
        }
        self.configure(**config)
        self.write_policy(policy)
        for name, value in (secrets or {}).items():
            self.write_secret(name, value)
        for name, text in (files or {}).items():
            (self.policy_file.parent / name).write_text(text)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    # Files. A running node sees a change at its next reload.

    def configure(self, **changes):
        self.config.update(changes)
        if not is_inside():
            self.config["runtime"] = {"hooks": "none", **(self.config.get("runtime") or {})}
        self.config_file.write_text(config_text(self.config))

    def write_policy(self, policy):
        self.policy_file.write_text(_as_yaml(policy))

    def write_secret(self, name, value):
        path = self.secrets_dir / name
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(value + "\n")

    # The daemon.

    def start(self, *flags, wait=True, **options):
        """Starts novad and waits until it is ready. Options go to Popen. Returns self."""
        if not is_inside() and self.config["runtime"]["hooks"] != "none":
            raise RuntimeError("machine-wide hooks are only for a guest; see outer.py")
        with open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                [BUILD / "sbin/novad", *flags, "-f", self.config_file], env=self.environment,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
        if wait:
            self.wait_ready()
        return self

    def start_with_descriptors(self, limit):
        """On uids apart: the kernel holds all that a uid has in flight against the limit too."""
        self.configure(uids={"first": 61200 + os.getpid() % 200 * 16, "count": 16})
        return self.start(
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)))

    def wait_ready(self):
        def ready():
            if self.process.poll() is not None:
                raise RuntimeError(f"novad exited {self.process.returncode}:\n{self.log()}")
            return self.novactl("status", check=False).returncode == 0
        wait_for(ready, "novad to be ready")

    def stop(self, signum=signal.SIGTERM):
        """Signals novad, unless `signum` is None, and returns its exit status. Pods stay."""
        daemon, self.process = self.process, None
        return stop_daemon(daemon, signum)

    def reload(self, policy=None, check=True, **changes):
        """Rewrites the policy and config keys given, and runs "novactl reload"."""
        if policy is not None:
            self.write_policy(policy)
        self.configure(**changes)
        return self.novactl("reload", check=check)

    def log(self):
        """All that novad and its children have written to stderr."""
        return self._log.read_text(errors="replace")

    def children(self, role):
        """The process ids of novad's live children in a role, such as "worker"."""
        return [pid for pid in process.children(self.process.pid)
                if os.path.basename("".join(process.arguments(pid)[:1])) == f"nova-{role}"]

    def kill_child(self, pid, signum=signal.SIGKILL):
        """Kills a child on purpose, and waits for it to die."""
        self.expected_deaths += 1
        os.kill(pid, signum)
        wait_for(lambda: not process.alive(pid), f"process {pid} to die")

    # Commands.

    def novactl(self, *arguments, check=True, **options):
        """Returns the CompletedProcess, in text. With `check`, a failure raises."""
        defaults = {"env": self.environment, "cwd": "/", "text": True, "timeout": PATIENCE}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        result = subprocess.run([BUILD / "sbin/novactl", *map(str, arguments)],
                                capture_output=True, **{**defaults, **options})
        self._command_errors.append(os.fsdecode(result.stderr))
        if check and result.returncode != 0:
            raise RuntimeError(f"novactl {arguments} exited {result.returncode}: {result.stderr}")
        return result

    def run(self, workload, *command, flags=(), check=False, **options):
        """Runs a command to its end in a new pod. `flags` go to "novactl run"."""
        return self.novactl("run", *flags, workload, "--", *command, check=check, **options)

    def spawn(self, *arguments, **options):
        """Starts novactl, with its output on a pipe, in text. It is killed at the end."""
        defaults = {"env": self.environment, "cwd": "/", "text": True,
                    "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        self._spawned.append(subprocess.Popen([BUILD / "sbin/novactl", *map(str, arguments)],
                                              **{**defaults, **options}))
        return self._spawned[-1]

    def detach(self, workload, *command, flags=(), **options):
        """Starts a detached pod, which is stopped at the end, and returns its name."""
        result = self.run(workload, *command, flags=("-d", *flags), check=True, **options)
        self._detached.append(result.stdout.removesuffix("\n"))
        return self._detached[-1]

    def holder(self, name):
        """The process id of the "novactl run" that holds a pod."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as channel:
            channel.connect(str(self.run_dir / "holders" / name / "socket"))
            credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return struct.unpack("3i", credentials)[0]

    def curl(self, workload, *arguments):
        """Runs curl in a new pod. Returns its last response, with `exit_status` and `stderr`.

        The status is 0 if there was no response.
        """
        result = self.run(workload, "curl", "-sSi", *arguments, text=False)
        if result.returncode >= 125:
            raise RuntimeError(f"curl did not run ({result.returncode}): {result.stderr}")
        head, rest = b"HTTP/1.1 0", result.stdout
        while rest.startswith(b"HTTP/1."):
            head, _, rest = rest.partition(b"\r\n\r\n")
        reply = Message.parse(head)
        reply.body, reply.exit_status = rest, result.returncode
        reply.stderr = os.fsdecode(result.stderr)
        return reply

    def start_pod(self, workload, *command, flags=(), name=None, state="READY", **options):
        """Starts a pod, idle if no command is given, and waits for a state unless that is None.

        An idle pod of a workload with ports stays PENDING until a mock listens in it.
        """
        name = name or f"pod-{len(self.pods) + 1}"
        arguments = [BUILD / "sbin/novactl", "run", "--name", name, *flags, workload, "--",
                     *(command or ("sleep", "infinity"))]
        pod = Pod(self, name, list(map(str, arguments)), **options)
        self.pods.append(pod)
        return pod.wait_state(state) if state else pod

    def serve(self, workload, port=APP_PORT, **options):
        """A READY pod whose app is an HttpServer. Returns the server; its `pod` is the pod."""
        pod = self.start_pod(workload, state=None)
        server = pod.http_server(port, **options)
        pod.wait_state("READY")
        return server

    # What it shows.

    def trust_bundle(self):
        """A file with the certificate of the node's authority."""
        path = self.folder / "bundle.pem"
        path.write_text(self.novactl("ca", "export").stdout)
        return path

    def endpoints(self):
        return json.loads(self.novactl("endpoints", "--json").stdout)

    def runtime_status(self):
        """What the status says of runtime policies and of sources: two dictionaries by name."""
        runtime = json.loads(self.novactl("status", "--json", check=False).stdout)["runtime"]
        return [{each["name"]: each for each in runtime[key]} for key in ("policies", "sources")]

    def condition(self, policy, kind="Applied"):
        """As "True Enforcing", with any message after a colon."""
        found, = [each for each in self.runtime_status()[0][policy]["conditions"]
                  if each["type"] == kind]
        return f"{found['status']} {found['reason']}: {found['message']}".removesuffix(": ")

    def wait_condition(self, policy, kind, start):
        try:
            wait_for(lambda: self.condition(policy, kind).startswith(start))
        except TimeoutError:
            raise TimeoutError(f"{kind} of {policy} is {self.condition(policy, kind)}") from None

    def audit(self, **fields):
        """The audit lines written so far that have these values. A line may lag its exchange."""
        lines = map(json.loads, self.audit_log.read_bytes().split(b"\n")[:-1])
        return [line for line in lines
                if all(line.get(name) == value for name, value in fields.items())]

    def wait_audit(self, count=1, **fields):
        """Waits until that many lines have these values, and returns the last."""
        try:
            wait_for(lambda: len(self.audit(**fields)) >= count)
        except TimeoutError:
            raise TimeoutError(f"not {count} with {fields} in {self.audit()}") from None
        return self.audit(**fields)[-1]

    def get(self, path):
        """A response from the metrics listener."""
        address, _, port = self.config["metrics"].rpartition(":")
        with connect(address, int(port)) as wire:
            return wire.send(f"GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").read_response()

    def metrics(self):
        """Every sample, as (name, labels, value)."""
        return [(name, dict(LABEL.findall(labels)), float(value))
                for name, labels, value in SAMPLE.findall(self.get("/metrics").body.decode())]

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        return sum(value for each, has, value in self.metrics()
                   if each == name and labels.items() <= has.items())

    # The end.

    def _stop_all(self):
        """Yields what went wrong."""
        for command in self._spawned:
            with command:
                command.kill()
        if self._detached:
            self.novactl("stop", "--time", "0", *self._detached, check=False)
        for pod in self.pods:
            pod.disconnect()
        for pod in self.pods:
            try:
                pod.stop()
            except subprocess.TimeoutExpired:
                yield f"pod {pod.name} did not stop"
        try:
            status = self.stop() if self.process else 0
        except subprocess.TimeoutExpired:
            status = "only when killed"
        if status != 0:
            yield f"novad exited {status}"

    def close(self):
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder)
            faults = list(self._stop_all())
            log = self.log()
            others = [*self._command_errors, *(pod.stderr() for pod in self.pods)]
        faults += [text for text in others if SANITIZER_REPORT.search(text)]
        if SANITIZER_REPORT.search(log):
            faults.append("a sanitizer reported")
        if len(CHILD_DEATH.findall(log)) > self.expected_deaths:
            faults.append("a child died")
        if faults:
            raise AssertionError("\n".join([*faults, "novad's log:", log]))
