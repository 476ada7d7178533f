"""Which rows may share a curve. This applies `records.identity` to a DataFrame.

A series is a set of rows that differ in nothing but size and devices.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from analysis.records.errors import InputError
from analysis.records.identity import (
    ENVIRONMENT,
    EXTENT,
    SETTINGS,
    SOFTWARE,
    SOURCE,
    UNSTEADY_PROGRAM,
    disputed_names,
    files_written,
    pool_versions,
    software_versions,
)
from analysis.records.schema import SPREAD
from analysis.records.text import abbreviated_list
from analysis.records.variables import speed_flags


def spread_columns(columns: Collection[str], column: str) -> list[str]:
    """Return the columns that `load` made of a JSON one, such as `kernel.steps` of `options`."""
    prefix = SPREAD[column]
    return [name for name in columns if name.startswith(prefix)]


def series_keys(columns: Collection[str], by: str | Sequence[str] | None = None) -> tuple[str, ...]:
    """Return the columns on which the rows of a series agree, once `reconcile` has seen them.

    Labels try them in this order, so what was asked for comes before what was found.
    """
    extra = [by] if isinstance(by, str) else list(by or ())
    for name in extra:
        if name not in columns and name != "pdims":
            raise InputError(
                f"there is no column '{name}' to group by: choose from pdims, {', '.join(columns)}."
            )
    settings = [name for name in SETTINGS if name not in SPREAD]
    found = [name for name in (*ENVIRONMENT, *SOURCE) if name not in (*SPREAD, *SOFTWARE)]
    keys = [
        *extra,
        *(
            name
            for column in SETTINGS
            if column in SPREAD
            for name in spread_columns(columns, column)
        ),
        "series",
        *settings,
        # An option may be null or absent, which its spread column does not tell apart.
        "options",
        *spread_columns(columns, "env"),
        *found,
        "imports",
    ]
    return tuple(dict.fromkeys(keys))


def group_ids(frame: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """Give the same number to rows that agree on the keys, empty values included.

    The numbers count from 0, in the order in which the groups first appear.
    """
    ids = np.zeros(len(frame), int)
    # Most of some forty keys never vary, and `groupby` would spend as long on those as on any.
    for key in dict.fromkeys(keys) if len(frame) > 1 else ():
        codes, values = pd.factorize(np.asarray(frame[key]))
        if codes.any():
            ids = pd.factorize(ids * (len(values) + 1) + codes)[0]
    return pd.Series(ids, frame.index)


def reconcile(runs: pd.DataFrame, keys: Sequence[str], notes: list[str]) -> pd.DataFrame:
    """Rewrite the key columns so that rows may pool exactly where those are equal.

    `xla_flags` loses the flags that only log. `imports` becomes words for the versions in which a
    row differs from the others, inputs included, and is empty where none does. `program` is kept
    only where the rows of one point differ in it, since it also differs along any curve.
    """
    flags = {text: speed_flags(text) for text in runs["xla_flags"].unique()}
    runs = runs.assign(xla_flags=runs["xla_flags"].map(flags))
    source_is_known = (runs["imports"] != "") & (runs["code"] != "")
    runs = runs.assign(imports=_differing_software(runs, keys))
    runs = runs.assign(program=_differing_programs(runs, keys, notes))
    notes += _pooled_commits(runs, keys, source_is_known)
    return runs


def versions_of(runs: pd.DataFrame) -> pd.Series:
    """Return the hashes and the versions that each row knows of its software and its inputs."""
    records = list(runs[list(SOFTWARE)].itertuples(index=False, name=None))
    written = files_written(runs["inputs"].unique())
    parsed = {
        record: software_versions(dict(zip(SOFTWARE, record, strict=True)), written)
        for record in set(records)
    }
    return pd.Series([parsed[record] for record in records], runs.index)


def _differing_programs(runs: pd.DataFrame, keys: Sequence[str], notes: list[str]) -> pd.Series:
    """Return the programs of the points that have several. A row may not know its own."""
    programs = runs["program"]
    if programs.nunique() < 2:
        return programs.where(programs == "", "")
    point = group_ids(runs, [*(key for key in keys if key != "program"), *EXTENT])
    differs = programs.where(programs != "").groupby(point).transform("nunique") > 1
    if differs.any():
        notes.append(
            f"jobs of {abbreviated_list(list(runs['function'][differs].unique()))} ran different "
            f"programs for one point, so they are no repeats of each other: {UNSTEADY_PROGRAM}."
        )
    return programs.where(differs, "")


def _differing_software(runs: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """Return, for each row, the versions that tell it from other rows of its kernel."""
    words = pd.Series("", runs.index, dtype="str")
    if (runs[["imports", "nccl_version", "transport"]] == "").all(axis=None):
        return words
    versions = versions_of(runs)
    series = group_ids(runs, [key for key in keys if key != "imports"])
    for _, of_kernel in versions.groupby(runs["function"]):
        if disputed := disputed_names(set(of_kernel)):
            for _, of_series in of_kernel.groupby(series):
                pooled = pool_versions(set(of_series))
                words[of_series.index] = [
                    ", ".join(
                        f"{name}={text}" for name, text in sorted(pooled[each]) if name in disputed
                    )
                    for each in of_series
                ]
    return words


def _pooled_commits(
    runs: pd.DataFrame, keys: Sequence[str], source_is_known: pd.Series
) -> Iterator[str]:
    """Say where a commit is the only sign that pooled rows may have run different code."""
    committed = runs[runs["git_commit"] != ""]
    if source_is_known.all() or committed["git_commit"].nunique() < 2:
        return
    for _, rows in committed.groupby(group_ids(committed, keys)):
        commits = rows["git_commit"].unique()
        if len(commits) > 1 and not source_is_known[rows.index].all():
            short = [commit[:8] + commit[40:] for commit in commits]
            yield (
                f"rows of {rows['function'].iloc[0]} from {len(commits)} commits "
                f"({abbreviated_list(short)}) are taken for one program, since they do not record "
                "all the code that ran: if it changed, keep them apart with --by git_commit."
            )


def resolve_column(runs: pd.DataFrame, by: str) -> str:
    """Accept `kernel` for the function, and an option's name without its prefix."""
    if by == "kernel":
        return "function"
    spread = (prefix + by for prefix in SPREAD.values() if prefix + by in runs)
    return by if by in runs else next(spread, by)
