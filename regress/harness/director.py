"""A director: the real nova-director with its files in a temporary folder, and its API."""

import contextlib
import http.client
import itertools
import json
import os
import pathlib
import re
import shutil
import signal
import sqlite3
import ssl
import subprocess
import tempfile

import yaml

from . import process
from .daemon import bare_environment, config_text, stop_daemon
from .network import OWN_NAMESPACE, entered
from .node import BUILD, SANITIZER_REPORT
from .postgres import Postgres
from .wait import PATIENCE, wait_for

CHILD_DEATH = re.compile(r"^nova-director: .*(?:killed by signal|exited with).*", re.MULTILINE)
TASK = ("id state progress message change { id } warnings"
        " results { kind namespace name generation outcome }")

_ports = itertools.count(7443)


class Refused(Exception):
    """The API's first error. `code` is its extensions.code."""

    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error.get("extensions", {}).get("code")


def as_text(documents):
    """YAML text stays as it is; a dictionary is one document, and a list is several."""
    if isinstance(documents, str):
        return documents
    return yaml.safe_dump_all(documents if isinstance(documents, list) else [documents],
                              sort_keys=False)


class Client:
    """The API as the holder of one token sees it. Each call has a connection of its own."""

    def __init__(self, director, token):
        self.director, self.token = director, token

    def post(self, query, **variables):
        """The HTTP status, and the whole JSON reply."""
        headers = {"Content-Type": "application/json"}
        if self.token is not None:
            headers["Authorization"] = f"Bearer {self.token}"
        with contextlib.closing(self.director.connect()) as connection:
            connection.request(
                "POST", "/graphql", json.dumps({"query": query, "variables": variables}), headers)
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())

    def graphql(self, query, **variables):
        """The reply's data. Raises Refused if it has errors."""
        _, reply = self.post(query, **variables)
        if reply.get("errors"):
            raise Refused(reply["errors"][0])
        return reply["data"]

    def apply(self, documents, namespace=None, **options):
        """Returns the Task, without waiting. Options: dryRun, ifMatchGeneration, clientToken."""
        return self.graphql(
            "mutation($files: [FileInput!]!, $namespace: String, $dryRun: Boolean,"
            " $ifMatchGeneration: Int, $clientToken: String) { apply(files: $files,"
            " namespace: $namespace, dryRun: $dryRun, ifMatchGeneration: $ifMatchGeneration,"
            f" clientToken: $clientToken) {{ {TASK} }} }}",
            files=[{"name": "test.yaml", "text": as_text(documents)}], namespace=namespace,
            **options)["apply"]

    def delete(self, kind, name, namespace=None, **options):
        """Returns the Task. Options: force, ifMatchGeneration, clientToken."""
        return self.graphql(
            "mutation($kind: String!, $name: String!, $namespace: String, $force: Boolean,"
            " $ifMatchGeneration: Int, $clientToken: String) { delete(kind: $kind, name: $name,"
            " namespace: $namespace, force: $force, ifMatchGeneration: $ifMatchGeneration,"
            f" clientToken: $clientToken) {{ {TASK} }} }}",
            kind=kind, name=name, namespace=namespace, **options)["delete"]

    def list(self, kind, namespace=None, name=None):
        """The documents of every page."""
        documents, after = [], None
        while True:
            page = self.graphql(
                "query($kind: String!, $namespace: String, $name: String, $after: String) {"
                " resources(kind: $kind, namespace: $namespace, name: $name, after: $after)"
                " { items { document } next } }",
                kind=kind, namespace=namespace, name=name, after=after)["resources"]
            documents += [item["document"] for item in page["items"]]
            if (after := page["next"]) is None:
                return documents

    def get(self, kind, name, namespace=None):
        """The document, or None."""
        try:
            return next(iter(self.list(kind, namespace, name)), None)
        except Refused as refusal:
            if refusal.code != "NOT_FOUND":
                raise
            return None

    def task(self, task):
        return self.graphql(f"query($id: ID!) {{ task(id: $id) {{ {TASK} }} }}",
                            id=task["id"])["task"]

    def wait_task(self, task, state="SUCCEEDED"):
        """Returns the Task once it is in that state."""
        def reached():
            nonlocal task
            if task["state"] not in (state, "SUCCEEDED", "FAILED"):
                task = self.task(task)
            return task["state"] in (state, "SUCCEEDED", "FAILED")
        with contextlib.suppress(TimeoutError):
            wait_for(reached)
        assert task["state"] == state, task
        return task

    def create_token(self, subject, seconds=None):
        """The secret."""
        return self.graphql(
            "mutation($subject: String!, $seconds: Int) {"
            " createToken(subject: $subject, lifetimeSeconds: $seconds) { secret } }",
            subject=subject, seconds=seconds)["createToken"]["secret"]

    def environment(self):
        """What novactl needs to be this client."""
        with tempfile.NamedTemporaryFile("w", dir=self.director.folder, delete=False) as file:
            file.write(f"{self.token}\n")
        return {**self.director.environment, "NOVA_DIRECTOR": self.director.url,
                "NOVA_TOKEN_FILE": file.name, "NOVA_CA_FILE": str(self.director.ca_file)}

    def novactl(self, *arguments, check=True, **options):
        """Options go to subprocess.run; `input` serves "-f -"."""
        with self.director.inside():
            result = subprocess.run(
                [BUILD / "sbin/novactl", *map(str, arguments)], env=self.environment(),
                capture_output=True, text=True, timeout=PATIENCE, **options)
        return self.director.judge(result, check)


class Director:
    """Keywords are keys of nova-director.yaml; None leaves one out. It belongs to the network
    namespace in which it was made: its clients call from there, wherever their thread is.

    Leaving the context stops it, and raises AssertionError if anything went wrong unseen: a
    sanitizer report, more child deaths than `expected_deaths`, or an exit status other than 0.
    """

    def __init__(self, **config):
        self.folder = pathlib.Path(tempfile.mkdtemp(prefix="nova-director-"))
        self.folder.chmod(0o755)
        self.config_file = self.folder / "nova-director.yaml"
        self.state_dir = self.folder / "state"
        self.ca_file = self.state_dir / "ca.crt"
        self.token_file = self.state_dir / "operator.token"
        self.environment = bare_environment()
        self.process = None
        self.expected_deaths = 0
        self._namespace = os.open(OWN_NAMESPACE, os.O_RDONLY)
        self._log = self.folder / "nova-director.err"
        self._log.touch()
        self._context = None
        self._readies = 0
        self.config = {"listen": f"127.0.0.1:{next(_ports)}", "state_dir": self.state_dir}
        self.configure(**config)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def configure(self, **changes):
        self.config.update(changes)
        self.config_file.write_text(config_text(self.config))
        address, _, port = self.config["listen"].rpartition(":")
        address = "127.0.0.1" if address in ("0.0.0.0", "[::]") else address
        self.address, self.port = address.strip("[]"), int(port)
        self.url = f"https://{address}:{port}"

    def inside(self):
        """A context in which this thread is in the director's network namespace."""
        return entered(self._namespace)

    # The daemon.

    def start(self, *flags, wait=True, **options):
        """Starts it and waits until it is ready. Options go to Popen. Returns self."""
        self._readies = self.log().count("nova-director: ready on")
        self._context = None
        with self.inside(), open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                [BUILD / "sbin/nova-director", *flags, "-f", self.config_file],
                env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
        return self.wait_ready() if wait else self

    def wait_ready(self):
        self.wait_log("nova-director: ready on", self._readies + 1)
        return self

    def stop(self, signum=signal.SIGTERM):
        """Signals it, unless `signum` is None, and returns its exit status once all have gone."""
        children = process.children(self.process.pid)
        daemon, self.process = self.process, None
        try:
            return stop_daemon(daemon, signum)
        finally:
            wait_for(lambda: not any(map(process.alive, children)), "the children to go")

    def reload(self, **changes):
        """Rewrites these keys and sends SIGHUP. Returns whether the config was taken."""
        before = self.log()
        self.configure(**changes)
        self.process.send_signal(signal.SIGHUP)
        self.wait_log("reloaded\n", before.count("reloaded\n") + 1)
        return "not reloaded" not in self.log()[len(before):]

    def command(self, *arguments, check=True):
        """Runs nova-director with this config to its end, such as for "backup"."""
        with self.inside():
            result = subprocess.run(
                [BUILD / "sbin/nova-director", "-f", self.config_file, *map(str, arguments)],
                env=self.environment, capture_output=True, text=True, timeout=PATIENCE)
        return self.judge(result, check)

    @staticmethod
    def judge(result, check):
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        assert result.returncode == 0 or not check, f"{result.args[1:]}: {result.stderr}"
        return result

    def log(self):
        """All that it and its children have written to stderr."""
        return self._log.read_text(errors="replace")

    def wait_log(self, text, count=1):
        def written():
            exited = self.process.poll() is not None
            if self.log().count(text) >= count:
                return True
            if exited:
                raise RuntimeError(f"nova-director exited {self.process.returncode}:\n{self.log()}")
            return False
        wait_for(written, f"{text!r} in the director's log")

    def children(self, role):
        """The process ids of its live "signer", "server" or "controller"."""
        return [pid for pid in process.children(self.process.pid)
                if process.arguments(pid)[:1] == [f"nova-director-{role}"]]

    def restart_child(self, role):
        """Kills a child on purpose, and waits until the next is ready."""
        line = f"the new {role} is ready"
        count = self.log().count(line)
        self.expected_deaths += 1
        os.kill(*self.children(role), signal.SIGKILL)
        self.wait_log(line, count + 1)

    # Calling it.

    def connect(self):
        """A connected http.client.HTTPSConnection."""
        if self._context is None:
            self._context = ssl.create_default_context(cafile=self.ca_file)
            # A system's OpenSSL config may prefer P-384, which costs more than most calls do.
            self._context.set_ecdh_curve("prime256v1")
        connection = http.client.HTTPSConnection(
            self.address, self.port, context=self._context, timeout=PATIENCE)
        with self.inside():
            connection.connect()
        return connection

    @property
    def operator(self):
        return Client(self, self.token_file.read_text().strip())

    def client(self, subject):
        """A client with a new token for that subject, which has no role until it is given one."""
        return Client(self, self.operator.create_token(subject))

    def sql(self, text):
        """Runs a statement behind its back. Returns the rows, each a list of texts."""
        if self.config.get("database"):
            return Postgres.sql(self.config["database"], text)
        database = sqlite3.connect(self.state_dir / "director.db", PATIENCE, isolation_level=None)
        with contextlib.closing(database):
            return [["" if cell is None else str(cell) for cell in row]
                    for row in database.execute(text)]

    def close(self):
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder)
            stack.callback(os.close, self._namespace)
            status = self.stop() if self.process else 0
            log = self.log()
        faults = [f"nova-director exited {status}"] if status != 0 else []
        if SANITIZER_REPORT.search(log):
            faults.append("a sanitizer reported")
        if len(CHILD_DEATH.findall(log)) > self.expected_deaths:
            faults.append("a child died")
        if faults:
            raise AssertionError("\n".join([*faults, "nova-director's log:", log]))
