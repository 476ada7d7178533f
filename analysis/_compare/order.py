"""The order of a column's values in a comparison: the first is the baseline of the others."""

import contextlib
import itertools
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from natsort import natsorted

from analysis.records.errors import InputError
from analysis.records.identity import SOURCE

COMMIT, REVISION = "git_commit", "revision"

_DIRTY = "-dirty"


def in_order(
    runs: pd.DataFrame, texts: pd.Series, by: str, baseline: str | None, notes: list[str]
) -> list[str]:
    """Order the column's values, which `texts` has for each row. A baseline comes first anyway."""
    values = list(texts.unique())
    if by not in (COMMIT, REVISION, *SOURCE):
        ordered = _lesser_first(values, by)
    elif len(values) == 2 and baseline:
        ordered = values
    else:
        ordered = _by_history(runs, texts, by, notes) or _by_date(
            runs, texts, by, bool(baseline), notes
        )
    return sorted(ordered, key=lambda value: value != baseline)


def _lesser_first(values: Sequence[str], by: str) -> list[str]:
    with contextlib.suppress(ValueError):
        return sorted(values, key=float)
    if by == "pdims":
        # Neither of two process grids is the lesser.
        return sorted(values)
    # Version 0.9 comes before 0.10, and run9 before run10.
    return natsorted(values)


def _by_date(
    runs: pd.DataFrame, texts: pd.Series, by: str, has_baseline: bool, notes: list[str]
) -> list[str]:
    """A hash says nothing of its age, so go by when each was measured."""
    # Revisions take turns, and only the first round has them in the order that they were named in.
    dates = runs["date"].groupby(texts).agg("min" if by == REVISION else "max")
    ordered = list(dates.sort_values(kind="stable").index)
    if has_baseline:
        notes.append(
            f"the values of {by} are in the order in which they were measured, not in git's."
        )
    elif (dates == "").any() or not dates.is_unique:
        raise InputError(f"nothing says which {by} came first: name it with --baseline.")
    else:
        notes.append(
            f"{by} {ordered[0]:.60} counts as before, since it was measured first: "
            "--baseline changes that."
        )
    return ordered


def _by_history(
    runs: pd.DataFrame, texts: pd.Series, by: str, notes: list[str]
) -> list[str] | None:
    """Put ancestors first, by the repository of the working directory or of the rows' files."""
    if by not in (COMMIT, REVISION):
        return None
    commits = runs[COMMIT].groupby(texts).last().to_dict()
    hashes = {commit.removesuffix(_DIRTY) for commit in commits.values()}
    if not all(re.fullmatch("[0-9a-f]+", text) for text in hashes):
        return None
    for folder in dict.fromkeys([Path(), *(Path(path).parent for path in runs["source"].unique())]):
        if places := _places_in_history(folder, sorted(hashes), notes, on_one_line=by == COMMIT):
            return _sorted_by_place(commits, places)
    return None


def _sorted_by_place(commits: Mapping[str, str], places: Mapping[str, int]) -> list[str]:
    def place(value: str) -> tuple[int, bool, bool]:
        commit = commits[value]
        return places[commit.removesuffix(_DIRTY)], commit.endswith(_DIRTY), value == "HEAD"

    return sorted(commits, key=place)


def _places_in_history(
    folder: Path, hashes: list[str], notes: list[str], on_one_line: bool
) -> dict[str, int] | None:
    history = _git(folder, "rev-list", "--date-order", "--reverse", *hashes, "--")
    if not history:
        return None
    places = {
        text: next(place for place, full in enumerate(history) if full.startswith(text))
        for text in hashes
    }
    ordered = sorted(hashes, key=places.__getitem__)
    for older, newer in itertools.pairwise(ordered):
        if _git(folder, "merge-base", "--is-ancestor", older, newer) is None:
            if on_one_line:
                return None
            notes.append(
                f"{older:.12} is no ancestor of {newer:.12}, and comes first because it was "
                "committed first: name the revision that counts as before with --baseline."
            )
    return places


def _git(folder: Path, *arguments: str) -> list[str] | None:
    """Return the words that git prints, or None if it fails."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, text=True, timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.split()
