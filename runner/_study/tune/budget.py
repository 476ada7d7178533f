"""How many jobs each problem's search gets.

A search that is run again asks for the same jobs only if it has the same budget. So the budgets
are stored, and a larger `max_jobs` adds a further search after the first. For the same reason a
failed job that is run again is stored too: its new result counts only after that search.
"""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from analysis.records.text import counted
from runner import _stored
from runner._messages import Refused
from runner._plan.search_spaces import Contest
from runner._study.tune.search import LEAST_BUDGET

_FILE = "tune.json"
_JOBS_FOR_A_PROBLEM, _JOBS_FOR_A_SETTING = 100, 10


@dataclass(frozen=True)
class Budget:
    """The jobs that the directory had before this study, and each `max_jobs` that it was given."""

    jobs_before: int
    limits: list[int]
    # For each limit, the failed jobs that each later command has run again.
    retries: list[list[list[str]]] = field(default_factory=list)

    @property
    def retried(self) -> set[str]:
        """The jobs that any command has run again."""
        return {name for of_limit in self.retries for names in of_limit for name in names}

    def retries_after(self, index: int) -> list[list[str]]:
        """Return the retries that followed the search under one of the limits."""
        return self.retries[index] if index < len(self.retries) else []

    def with_retry(self, names: Collection[str]) -> Self:
        """Add a retry of these jobs, after the search under the last limit."""
        retries = [list(self.retries_after(index)) for index in range(len(self.limits))]
        retries[-1].append(sorted(names))
        return replace(self, retries=retries)

    @classmethod
    def read(cls, out: Path | None, contests: Sequence[Contest], jobs_now: int) -> "Budget":
        """Return the stored budget of this study, or one with no limits yet."""
        stored = _read_all(out).get(_fingerprint(contests)) if out else None
        return stored or cls(jobs_now, [])

    def write(self, out: Path, contests: Sequence[Contest]) -> None:
        """Store it beside those of other studies."""
        _stored.write(out / _FILE, _read_all(out) | {_fingerprint(contests): self})

    def default_limit(self, contests: Sequence[Contest]) -> int:
        """Return the `max_jobs` of a command that gives none."""
        wants = (min(_JOBS_FOR_A_PROBLEM, _JOBS_FOR_A_SETTING * each.size) for each in contests)
        return self.limits[-1] if self.limits else self.jobs_before + sum(wants)

    def raised_to(self, limit: int, contests: Sequence[Contest]) -> "Budget":
        """Add a limit, unless an earlier one was as large. Refuse a first that is too small."""
        least = self.jobs_before + LEAST_BUDGET * len(contests)
        if not self.limits and limit < least:
            held = f", beside the {self.jobs_before:,} that out has" if self.jobs_before else ""
            raise Refused(
                f"max_jobs={limit} is too few to tune {counted(len(contests), 'problem')}{held}: "
                f"give {least} or more."
            )
        if limit <= max(self.limits, default=0):
            return self
        return replace(self, limits=[*self.limits, limit])

    def shares(self, contests: Sequence[Contest]) -> list[tuple[int, ...]]:
        """Return each contest's jobs under each limit. A small one leaves some to the others."""
        divided = [_divide(limit - self.jobs_before, contests) for limit in self.limits]
        return list(zip(*divided, strict=True))


def _divide(total: int, contests: Sequence[Contest]) -> list[int]:
    shares = [0] * len(contests)
    order = sorted(range(len(contests)), key=lambda index: contests[index].size)
    for served, index in enumerate(order):
        shares[index] = total // (len(order) - served)
        if contests[index].size < contests[order[-1]].size:
            shares[index] = min(shares[index], _JOBS_FOR_A_SETTING * contests[index].size)
        total -= shares[index]
    return shares


def _fingerprint(contests: Sequence[Contest]) -> str:
    parts = [
        [[job.point.name for job in contest.examples], contest.description, contest.repeats]
        for contest in contests
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def _read_all(out: Path) -> dict[str, Budget]:
    path = out / _FILE
    stored = _stored.read(path, dict[str, Budget]) if path.exists() else {}
    if stored is None:
        raise Refused(f"{path} is not as tune writes it: move it away, or give another out.")
    return stored
