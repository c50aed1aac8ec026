"""What a node and a director do alike."""

import os
import pathlib

import yaml

from .wait import PATIENCE


def bare_environment():
    """Nothing of the caller's but the sanitizers' options."""
    return {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")},
    }


def config_text(config):
    """A key whose value is None is left out."""
    return yaml.safe_dump({
        key: str(value) if isinstance(value, pathlib.Path) else value
        for key, value in config.items() if value is not None}, sort_keys=False)


def stop_daemon(daemon, signum):
    """Signals it, unless `signum` is None, and gives its status. One that stays is killed."""
    if signum is not None:
        daemon.send_signal(signum)
    try:
        return daemon.wait(PATIENCE)
    finally:
        daemon.kill()
        daemon.wait()
