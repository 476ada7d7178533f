"""The `concat` command, which merges files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from analysis._jhp.layouts import JHP_COLUMNS, jhp_cells
from analysis._jhp.rows import DIALECT
from analysis._points.labels import series_labels
from analysis._points.run import Run, cells_of, grouped, runs_of
from analysis._points.series import reconcile, series_keys
from analysis._read.paths import Paths, Source, find_sources
from analysis._read.runs import read_runs
from analysis._warn import warn, warning_of_notes
from analysis.records.errors import InputError
from analysis.records.schema import COLUMNS, Status, is_spread
from analysis.records.text import counted
from analysis.records.writing import to_csv, write_atomically


def concat(paths: Sequence[Paths], output: Path, jhp: bool = False) -> list[Path]:
    """Merge the files, and return those that were written.

    An `output` that ends in .csv gets all the rows. Any other is a folder, in which the files of
    one name are merged within each first-level folder of the input.
    """
    is_one_file = output.suffix.lower() == ".csv"
    sources = _sources_outside(find_sources(paths), output, is_one_file)
    runs = read_runs(sources, DIALECT)
    targets = {
        str(source.path): str(output if is_one_file else output / _merged_name(source))
        for source in sources
    }
    texts = {}
    for target, rows in runs.groupby(runs["source"].map(targets), sort=False):
        if not is_one_file or rows["series"].nunique() == 1:
            rows = rows.assign(series="")
        texts[Path(target)] = _in_jhp_format(rows) if jhp else _in_our_format(rows)
    for target, text in texts.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target, text)
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror}.") from None
    return list(texts)


def _sources_outside(sources: list[Source], output: Path, is_one_file: bool) -> list[Source]:
    """Leave out what an earlier concat wrote into the input folder, and refuse to lose an input."""
    place = output.resolve()
    inside = [source for source in sources if source.path.resolve().is_relative_to(place)]
    was_named = any(each.within is None or each.within.resolve() == place for each in inside)
    if was_named or len(inside) == len(sources):
        raise InputError(
            f"{output} is, or holds, an input, which would be overwritten: write somewhere else."
        )
    if is_one_file and inside:
        raise InputError(
            f"{output} is one of the inputs, and would be overwritten: write outside their folder."
        )
    return [source for source in sources if source not in inside]


def _merged_name(source: Source) -> Path:
    path = source.path
    name = f"{path.resolve().name if path.is_dir() else path.stem}.csv"
    if source.within is not None:
        folders = path.relative_to(source.within).parts[:-1]
        return Path(*folders[:1], name)
    # Files of one name from different folders may be different hardware.
    return Path(name) if path.is_dir() else Path(path.absolute().parent.name, name)


def _in_our_format(rows: pd.DataFrame) -> str:
    own = [name for name in rows if name not in (*COLUMNS, "source") and not is_spread(name)]
    filled = [name for name in own if (rows[name].fillna("") != "").any()]
    return to_csv(cells_of(rows), [*COLUMNS, *filled])


def _in_jhp_format(rows: pd.DataFrame) -> str:
    """Write 19 columns. They have no room for options, so those join the function's name."""
    finished = rows[rows["status"] == Status.OK]
    if failed := len(rows) - len(finished):
        warn(f"{counted(failed, 'job')} left out, since jax-hpc-profiler's format has no failures.")
    if finished.empty:
        raise InputError(f"no job of {rows['source'].iloc[0]} has a result to write.")
    keys = series_keys(finished)
    with warning_of_notes() as notes:
        runs = runs_of(reconcile(finished, keys, notes))
    others = [key for key in keys if key not in JHP_COLUMNS]
    details: dict[Run, str] = {}
    for alike in grouped(
        runs, lambda run: run.values_of(["function", "precision", "backend"])
    ).values():
        details |= series_labels(alike, others)
    lines = []
    for run in runs:
        # jax-hpc-profiler counts the commas of the first line to tell the layout.
        name = f"{run.row.function} {details[run]}".strip().replace(",", ";")
        lines.append(jhp_cells({**run.cells, "function": name, "backend": run.row.backend.upper()}))
    return to_csv(lines, JHP_COLUMNS[:19], header=False)
