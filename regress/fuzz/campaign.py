"""Runs libFuzzer targets on every core, until each has had its seconds of CPU.

The folder of the programs holds all that a campaign leaves, so one that was stopped goes on:

    clocks.json           what each target has had
    corpus/NAME/          the inputs that reached something new
    findings/NAME/ID      an input that failed, one for each cause, and ID.log, the report
"""
import argparse
import dataclasses
import fcntl
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

SEEDS = Path(__file__).parent / "corpus"
CLOCKS_VERSION = 1
TURN_SECONDS = 60  # of CPU, so that a campaign that is cut short has reached every target
FAILURES_MAX = 20  # of one target in one run, after which it waits for a fix
POLL_SECONDS = 0.1
LIMITS = ["-max_len=70000", "-timeout=30", "-rss_limit_mb=2048"]
CAUSES = [r"\S+: broken invariant: .*", r"\S+: runtime error: ", r"(?<=SUMMARY: ).*"]


@dataclasses.dataclass
class Clock:
    program: str = ""  # its digest
    seconds: float = 0
    runs: int = 0
    edges: int = 0


def cause_of(report):
    """The line of a report that tells one fault from another."""
    for pattern in CAUSES:
        if found := re.search(pattern, report):
            return re.sub(r"\d+ byte\(s\) leaked.*", "leak", found[0]).rstrip(": ")
    return "it ended without a report"


def last_number(pattern, text):
    return int((re.findall(pattern, text) or [0])[-1])


class Target:
    def __init__(self, folder, name, clock):
        self.name, self.clock = name, clock
        self.program = folder / f"fuzz_{name}"
        self.corpus = folder / "corpus" / name
        self.findings = folder / "findings" / name
        self.log = folder / f"fuzz_{name}.log"
        self.artifact = folder / f"fuzz_{name}.input"
        self.failures = 0
        self.process = None
        self.turn = 0
        self.stopping = False

    def start(self, seconds):
        self.corpus.mkdir(parents=True, exist_ok=True)
        self.artifact.unlink(missing_ok=True)
        self.turn, self.stopping = seconds, False
        # The limit on its own clock ends one that we did not live to stop.
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [self.program, *LIMITS, f"-max_total_time={10 * TURN_SECONDS}",
                 "-print_final_stats=1", "-print_funcs=0", "-close_fd_mask=1",
                 f"-exact_artifact_path={self.artifact}", self.corpus, SEEDS / self.name],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)

    def stop(self):
        """libFuzzer finishes the input that it is on, and prints its totals."""
        if not self.stopping:
            os.kill(self.process.pid, signal.SIGUSR1)
        self.stopping = True

    def has_ended(self):
        pid, status, usage = os.wait4(self.process.pid, os.WNOHANG)
        if pid == 0:
            stat = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
            if int(stat[11]) + int(stat[12]) >= self.turn * os.sysconf("SC_CLK_TCK"):
                self.stop()
            return False
        code = self.process.returncode = os.waitstatus_to_exitcode(status)
        self.process = None
        report = self.log.read_text(errors="replace")
        self.clock.seconds += usage.ru_utime + usage.ru_stime
        self.clock.runs += last_number(r"number_of_executed_units: (\d+)", report)
        self.clock.edges = last_number(r" cov: (\d+)", report) or self.clock.edges
        if code not in (0, -signal.SIGUSR1):
            self.keep_finding(report)
        return True

    def keep_finding(self, report):
        self.failures += 1
        cause = cause_of(report)
        data = self.artifact.read_bytes() if self.artifact.exists() else b""
        path = self.findings / hashlib.sha256(cause.encode()).hexdigest()[:12]
        if not path.exists():
            print(f"{self.name}: {cause}", flush=True)
        elif path.stat().st_size <= len(data):
            return
        self.findings.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".log").write_text(report)
        path.write_bytes(data)

    def open_findings(self):
        return sorted(path for path in self.findings.glob("*") if path.suffix != ".log")

    def retry_findings(self):
        """An input that a new program passes joins the corpus."""
        for path in self.open_findings():
            if subprocess.run([self.program, *LIMITS, path], capture_output=True).returncode == 0:
                print(f"{self.name}: {path.name} passes now", flush=True)
                self.corpus.mkdir(parents=True, exist_ok=True)
                path.rename(self.corpus / path.name)
                path.with_suffix(".log").unlink(missing_ok=True)


class Campaign:
    def __init__(self, folder, names, seconds, carry):
        self.path, self.seconds = folder / "clocks.json", seconds
        self.clocks = self.load()
        self.targets = []
        self.interrupted = False
        for name in dict.fromkeys(names):
            target = Target(folder, name, self.clocks.get(name, Clock()))
            digest = hashlib.sha256(target.program.read_bytes()).hexdigest()
            if target.clock.program != digest:
                target.retry_findings()
                target.clock = target.clock if carry else Clock()
                target.clock.program = digest
            self.clocks[name] = target.clock
            self.targets.append(target)

    def load(self):
        try:
            stored = json.loads(self.path.read_text())
            if stored["version"] != CLOCKS_VERSION:
                raise ValueError(f"version {stored['version']} is not known")
            return {name: Clock(**clock) for name, clock in stored["targets"].items()}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            sys.exit(f"{self.path}: damaged ({error}); remove it to start every clock again")

    def save(self):
        clocks = {name: dataclasses.asdict(clock) for name, clock in self.clocks.items()}
        with self.path.with_suffix(".next").open("w") as file:
            json.dump({"version": CLOCKS_VERSION, "targets": clocks}, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, self.path)

    def interrupt(self, *_):
        self.interrupted = True

    def waiting(self):
        """Those that are owed time, the least served first."""
        return sorted((target for target in self.targets if target.process is None
                       and target.clock.seconds < self.seconds and target.failures < FAILURES_MAX),
                      key=lambda target: target.clock.seconds)

    def run(self, jobs):
        running = []
        while running or (self.waiting() and not self.interrupted):
            for target in [] if self.interrupted else self.waiting()[:jobs - len(running)]:
                target.start(min(TURN_SECONDS, self.seconds - target.clock.seconds))
                running.append(target)
            time.sleep(POLL_SECONDS)
            for target in list(running):
                if target.has_ended():
                    running.remove(target)
                    self.save()
                elif self.interrupted:
                    target.stop()
        self.save()

    def report(self):
        """Prints the table. Returns whether all had their time and found nothing."""
        row = "{:<18}{:>8}{:>13}{:>8}{:>8}  {}".format
        findings, short = [], 0
        print(row("target", "CPU s", "runs", "edges", "inputs", "result"))
        for target in self.targets:
            clock, found = target.clock, target.open_findings()
            findings += found
            short += clock.seconds < self.seconds
            result = "clean" if clock.seconds >= self.seconds else "unfinished"
            inputs = sum(len(list(folder.glob("*")))
                         for folder in (target.corpus, SEEDS / target.name))
            print(row(target.name, int(clock.seconds), f"{clock.runs:,}", clock.edges, inputs,
                      f"FAILED ({len(found)})" if found else result))
        for path in findings:
            print(f"{path}: {cause_of(path.with_suffix('.log').read_text())}")
        print(f"{len(self.targets) - short} of {len(self.targets)} targets have had "
              f"{self.seconds} s of CPU; findings: {len(findings)}")
        return not findings and not short


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=positive, required=True)
    parser.add_argument("--jobs", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--carry", action="store_true",
                        help="count the time that a target had before its program changed")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()
    with (options.folder / "campaign.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"{options.folder}: another campaign is running there")
        campaign = Campaign(options.folder, options.names, options.seconds, options.carry)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, campaign.interrupt)
        owed = sum(options.seconds - target.clock.seconds for target in campaign.waiting())
        print(f"{owed / 60:.0f} minutes of CPU to go, on {options.jobs} cores; "
              "interrupt it at any time, and run it again to go on", flush=True)
        campaign.run(options.jobs)
        return 0 if campaign.report() else 1


if __name__ == "__main__":
    sys.exit(main())
