"""The scripts of regress/graphql, on Debian's graphql-js."""

import os
import pathlib
import subprocess

SCRIPTS = pathlib.Path(__file__).resolve().parent.parent / "graphql"


def run_reference(script: str, *arguments: object, stdin: str = "") -> str:
    environment = {**os.environ, "NODE_PATH": "/usr/share/nodejs", "NODE_ENV": "production"}
    done = subprocess.run(["node", SCRIPTS / script, *map(str, arguments)], input=stdin, text=True,
                          env=environment, capture_output=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
