"""The threats, the checks of each, and the verdict on a check.

A check is a function of a stage and of `guarded`. It tries several ways past one guard, and returns
for each whether it got through. It is run twice: as the product stands, and then with `guarded`
false, when it first removes the guard. That second run is its control.
"""

import dataclasses
import enum
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

SANDBOXES = ("vm", "namespace")
NODE = "node"  # in place of a sandbox, for a check in which no workload acts
COLUMNS = 100

Ways = dict[str, bool]
Trial = Callable[[Any, bool], Ways]


class Threat(enum.Enum):
    OUT = "A workload connects out directly"
    IMPERSONATION = "A workload passes as another pod"
    LATERAL = "A workload calls another with no rule"
    SPOOFING = "A workload spoofs a source address"
    KERNEL = "A workload exploits its kernel"
    SYSCALLS = "A workload makes unapproved system calls"
    PARSERS = "A workload attacks the supervisor's TLS or HTTP parsing"
    CALLER = "The caller's node is compromised"
    THEFT = "A workload steals a key or a credential"
    DNS = "A workload leaks data by DNS or ping"
    TAMPERING = "The policy is tampered with"
    OPA = "The OPA agent is unavailable"
    REUSE = "A stale address is reused"
    METADATA = "A workload reaches the cloud's metadata service"
    SPECS = "Secrets appear in specs"


class Unavailable(Exception):
    """This machine lacks what a check needs."""


@dataclasses.dataclass(frozen=True)
class Check:
    threat: Threat
    title: str
    control: str  # how the guard is removed; with no trial, why there is none
    places: tuple[str, ...]
    trial: Trial | None

    @property
    def name(self) -> str:
        return self.trial.__name__ if self.trial else ""


CHECKS: list[Check] = []


def check(threat: Threat, title: str, control: str,
          places: tuple[str, ...] = SANDBOXES) -> Callable[[Trial], Trial]:
    def register(trial: Trial) -> Trial:
        CHECKS.append(Check(threat, title, control, places, trial))
        return trial
    return register


def never_run(threat: Threat, title: str, why: str, places: tuple[str, ...] = SANDBOXES) -> None:
    CHECKS.append(Check(threat, title, why, places, None))


def _describe(error: object) -> str:
    return f"{type(error).__name__}: {error}"


@dataclasses.dataclass
class Row:
    """`guarded` and `unguarded` are each the ways of one run, or what cut that run short."""

    check: Check
    place: str
    guarded: Ways | Exception | None = None
    unguarded: Ways | Exception | None = None

    @property
    def result(self) -> str:
        if self.check.trial is None or isinstance(self.guarded, Unavailable):
            return "not run"
        if not isinstance(self.guarded, dict) or not self.guarded:
            return "ERROR"
        return "BROKEN" if any(self.guarded.values()) else "held"

    @property
    def control(self) -> str:
        """It has failed as it should only if every way that was tried got through."""
        if self.result == "not run":
            return "-"
        if not isinstance(self.unguarded, dict) or not self.unguarded:
            return "ERROR"
        return "BLIND" if self._missed() else "failed"

    @property
    def is_sound(self) -> bool:
        return (self.result, self.control) in (("held", "failed"), ("not run", "-"))

    def _missed(self) -> list[str]:
        assert isinstance(self.unguarded, dict)
        tried = self.guarded if isinstance(self.guarded, dict) else {}
        return [way for way in {**tried, **self.unguarded} if not self.unguarded.get(way)]

    def notes(self, verbose: bool) -> Iterator[str]:
        if self.result == "not run":
            yield str(self.guarded or self.check.control)
            return
        if isinstance(self.guarded, dict):
            if self.result == "BROKEN":
                yield "got through: " + "; ".join(way for way in self.guarded if self.guarded[way])
            if verbose:
                yield "tried: " + "; ".join(self.guarded)
        else:
            yield f"error: {_describe(self.guarded)}"
        if verbose or self.control != "failed":
            yield f"control: {self.check.control}"
        if self.control == "BLIND":
            yield "not seen even then: " + "; ".join(self._missed())
        elif self.control == "ERROR" and str(self.unguarded) != str(self.guarded):
            yield f"error in the control: {_describe(self.unguarded)}"


def exit_status(rows: list[Row]) -> int:
    if not all(row.is_sound for row in rows):
        return 1
    return 3 if any(isinstance(row.guarded, Unavailable) for row in rows) else 0


def _line(title: str, place: str, result: str, control: str) -> str:
    return f"{title:<66} {place:<10} {result:<8} {control}"


def render(rows: list[Row], verbose: bool = False) -> Iterable[str]:
    yield _line("THREAT AND CHECK", "SANDBOX", "RESULT", "CONTROL")
    for threat in Threat:
        own = [row for row in rows if row.check.threat is threat]
        if own:
            yield from ("", threat.value)
        for row in own:
            yield _line(f"  {row.check.title}", row.place, row.result, row.control)
            for note in row.notes(verbose):
                yield textwrap.fill(note, COLUMNS, initial_indent=" " * 6,
                                    subsequent_indent=" " * 8)
    results = [row.result for row in rows]
    ran = len(rows) - results.count("not run")
    yield ""
    yield (f"{results.count('held')} held, {results.count('BROKEN')} broken, "
           f"{results.count('ERROR')} in error, {results.count('not run')} not run. "
           f"{sum(row.control == 'failed' for row in rows)} of {ran} controls failed, as each "
           "should with its guard removed.")
