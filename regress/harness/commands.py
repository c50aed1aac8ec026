"""Commands that need no running node. Each returns what subprocess.run() does, as text."""

import subprocess

from .node import BUILD
from .wait import PATIENCE


def _run(program, arguments, options):
    result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True,
                            timeout=PATIENCE, **options)
    assert "Sanitizer" not in result.stderr, result.stderr
    return result


def novad(*arguments, program=BUILD / "sbin/novad", **options):
    return _run(program, arguments, options)


def novactl(*arguments, program=BUILD / "sbin/novactl", **options):
    return _run(program, arguments, options)


def check_config(node):
    return novad("-nf", node.config_file)


def policy(*arguments, stdin="", **options):
    """Runs "novactl policy", out of the reach of any daemon on this machine."""
    return novactl("-s", "/nonexistent", "policy", *arguments, input=stdin, **options)
