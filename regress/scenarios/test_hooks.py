"""Opens and execs. The hooks see the whole machine, so the scenarios of hooked/ run in guests."""

import pytest

from harness.outer import run_scenarios


@pytest.mark.parametrize("modules", ["landlock,bpf", "landlock"])
def test_opens_and_execs_are_judged_with_and_without_bpf_lsm(modules):
    run_scenarios("", folder="hooked", kernel_arguments=f"lsm={modules}")
