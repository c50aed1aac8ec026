"""The check of includes in "make lint", on small trees that break its rule."""

import pathlib
import subprocess

import pytest

from harness import PATIENCE

SCRIPT = pathlib.Path(__file__).parents[1] / "lint/includes.sh"
MAY_INCLUDE = {
    "bpfprog": {"bpfprog"},
    "privsep": {"privsep", "bpfprog"},
    "monitor": {"monitor", "privsep", "bpfprog"},
    "relay": {"relay", "privsep", "bpfprog"},
    "conf": {"conf", "privsep", "bpfprog"},
    "proxy": {"proxy", "conf", "privsep", "bpfprog"},
}


@pytest.fixture
def tree(tmp_path):
    for folder in MAY_INCLUDE:
        (tmp_path / folder / "deep").mkdir(parents=True)
        (tmp_path / folder / "sound.c").write_text(
            f'#include <sys/queue.h>\n#include "{folder}/deep/sound.h" /* why */\n')
    return tmp_path


def check(tree):
    """The exit status, and the places that it names."""
    result = subprocess.run(["sh", SCRIPT], cwd=tree, capture_output=True, text=True,
                            timeout=PATIENCE)
    assert result.stderr == ""
    return result.returncode, {line.split(": ")[0] for line in result.stdout.splitlines()}


def test_just_the_includes_that_point_the_wrong_way_are_named(tree):
    assert check(tree) == (0, set())
    wrong = set()
    for folder, allowed in MAY_INCLUDE.items():
        for other in [*MAY_INCLUDE, "regress"]:
            (tree / folder / f"deep/{other}.h").write_text(f'\n#include "{other}/some.h"\n')
            if other not in allowed:
                wrong.add(f"{folder}/deep/{other}.h:2")
    assert check(tree) == (1, wrong)


def test_no_other_spelling_gets_past(tree):
    lines = [
        ' #  include"proxy/some.h"',
        '#include "proxy/some.h" /* #include "privsep/some.h" */',
        '#include "privsep/../proxy/some.h"',
        '#include "../proxy/some.h"',
        '#include "some.h"',
        '#include "monitor/some.c"',
        '#include_next "proxy/some.h"',
        "#include <proxy/some.h>",
        "#include <./proxy/some.h>",
        "#include <supervisor.pb-c.h>",
        "#include SOME_HEADER",
    ]
    (tree / "monitor/bad.c").write_text("\n".join(lines) + "\n")
    assert check(tree) == (1, {f"monitor/bad.c:{at + 1}" for at in range(len(lines))})


def test_it_does_not_pass_for_want_of_a_tree(tmp_path):
    assert check(tmp_path)[0] == 2
