"""The runner of "make fuzz", on a real libFuzzer program that fails when it is told to."""
import re
import signal
import subprocess
import sys
from pathlib import Path

from harness import wait_for

RUNNER = Path(__file__).parents[1] / "fuzz/campaign.py"
TARGET = r"""
#include <stdio.h>
#include <stdlib.h>
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    if (size > 0 && remove("fail-once") == 0)
        fputs("f.c:1: broken invariant: told to\n", stderr), abort();
    return 0;
}
"""


def start(folder, *options):
    return subprocess.Popen([sys.executable, "-B", RUNNER, *options, folder, "socks"], cwd=folder,
                            stdout=subprocess.PIPE, text=True)


def finish(campaign):
    """Its status, and the seconds and the result in its table."""
    output = campaign.communicate(timeout=120)[0]
    row = re.search(r"^socks +(\d+) +[\d,]+ +\d+ +\d+  (.*)$", output, re.M)
    return campaign.returncode, int(row[1]), row[2]


def test_campaign_outlasts_a_crash_and_resumes_where_it_stopped(tmp_path):
    program, log = tmp_path / "fuzz_socks", tmp_path / "fuzz_socks.log"
    subprocess.run(["clang", "-fsanitize=fuzzer", "-xc", "-", "-o", program], input=TARGET,
                   text=True, check=True)
    (tmp_path / "fail-once").touch()
    assert finish(start(tmp_path, "--seconds=1")) == (1, 1, "FAILED (1)")
    (report,) = tmp_path.glob("findings/socks/*.log")
    assert "told to" in report.read_text() and report.with_suffix("").stat().st_size > 0

    log.unlink()
    with program.open("ab") as file:
        file.write(b"mended")
    assert finish(start(tmp_path, "--seconds=1", "--carry")) == (0, 1, "clean")
    assert not log.exists() and not report.exists()

    with program.open("ab") as file:
        file.write(b"changed")
    campaign = start(tmp_path, "--seconds=300")
    wait_for(lambda: log.exists() and "INITED" in log.read_text())
    campaign.send_signal(signal.SIGINT)
    assert finish(campaign) == (1, 0, "unfinished")
