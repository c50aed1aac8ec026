"""The examples of the README and the guides, for tests to run as they are written.

    with Page("man/fleet.md") as page:
        page.expect(shell(page.take("novactl get nodes"), environment))

Leaving the context fails unless every example was taken, so a new one fails until a test runs it.
An example is any block of code, fenced or indented, but a picture, which is fenced as `figure`.
"""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import textwrap
from typing import NamedTuple

from .node import BUILD, ROOT, SANITIZER_REPORT
from .wait import PATIENCE

BLOCK = re.compile(r"^(?P<indent> *)(?P<fence>```|~~~)(?P<language>.*)\n"
                   r"(?P<fenced>(?:.*\n)*?)(?P=indent)(?P=fence)$"
                   r"|(?<=\n\n)(?P<indented>(?:(?: {4}|\t).*\n+)+)", re.MULTILINE)
MAKE = re.compile(r"(?:(?:perf .* )?make [a-z][^;&|\n]*\n)+")


class Example(NamedTuple):
    line: int
    language: str  # "" if it is indented
    text: str

    def only_makes(self):
        """A test cannot run make's checks, since it is itself one. test_manual.py has these."""
        return MAKE.fullmatch(self.text) is not None


def find_examples(text):
    found = (Example(text.count("\n", 0, block.start()) + 1, block["language"] or "",
                     block["fenced"] or textwrap.dedent(block["indented"] or "").rstrip() + "\n")
             for block in BLOCK.finditer(text))
    return [each for each in found if each.language != "figure"]


class Page:
    def __init__(self, name):
        self.name = name
        self.examples = find_examples((ROOT / name).read_text())
        self._left = [each for each in self.examples if not each.only_makes()]

    def __enter__(self):
        return self

    def __exit__(self, kind, *exception):
        assert kind or not self._left, "no test runs " + ", ".join(
            f"{self.name}:{each.line}" for each in self._left)

    def _take(self, examples):
        self._left = [each for each in self._left if each not in examples]
        return [each.text for each in examples]

    def take(self, words):
        """The one example that has these words."""
        found = [each for each in self.examples if words in each.text]
        assert len(found) == 1, f"{len(found)} examples of {self.name} have {words!r}"
        return self._take(found)[0]

    def take_rest(self, language):
        """All in that language that have not been taken, in order."""
        return self._take([each for each in self._left if each.language == language])

    def expect(self, output):
        """It has each `text` block, in order. There, "..." stands for anything."""
        shown = "...".join(self.take_rest("text")).replace("...\n", "...")
        assert re.search(".*".join(map(re.escape, shown.split("..."))), output, re.S), output


def shell(script, environment, folder="/", replacing=None, input="", **options):
    """Runs it with the build's commands and no terminal, and returns its output. Each command must
    succeed. What it leaves in the background is killed."""
    for old, new in (replacing or {}).items():
        script = script.replace(old, str(new))
    environment = {**environment, "PATH": f"{BUILD}/sbin:{environment['PATH']}"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors, \
            subprocess.Popen(["sh", "-ec", script], cwd=folder, env=environment, text=True,
                             stdin=subprocess.PIPE, stdout=output, stderr=errors,
                             start_new_session=True, **options) as started:
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                started.communicate(input, 4 * PATIENCE)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(started.pid, signal.SIGKILL)
        output.seek(0)
        errors.seek(0)
        printed, complaints = output.read(), errors.read()
    assert started.returncode == 0 and not SANITIZER_REPORT.search(complaints), printed + complaints
    return printed
