"""Sweep directories and files of every supported layout as one table."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from analysis._directory import ROW, job_folders
from analysis._read import delimited, harness, jhp_rows
from analysis._read.columns import checked, completed
from analysis._read.paths import JSON_SUFFIXES, Paths, Source, file_names, sources
from analysis._read.text import read_text
from analysis._rows import InputError, NewerFormat
from analysis._warn import some, warn

_MOST_COMPLAINTS = 20


def load(*paths: Paths) -> pd.DataFrame:
    """One row per job, failed ones included. Times are in milliseconds and sizes in bytes.

    A path is a sweep directory, a CSV or JSON file, a folder of any of these, or a glob.
    A line that cannot be used is named in a warning.
    """
    return load_sources(sources(paths))


def load_sources(found: Sequence[Source]) -> pd.DataFrame:
    frames: dict[Path, pd.DataFrame] = {}
    failures = []
    for source in found:
        try:
            frames[source.path] = _read_sweep(source.path) if source.path.is_dir() else _read_file(source.path)
        except InputError as error:
            # A folder may hold other files too, and other harnesses write a JSON file for each result.
            if isinstance(error, NewerFormat) or len(found) == 1 or not (source.within or _is_json(source.path)):
                raise
            failures.append(error)
            warn(f"{error} It is left out.")
    if not frames:
        raise InputError(f"none of the {len(found):,} files could be read. {failures[0]}")
    named = [frame.assign(source=_constant(str(path), frame)) for path, frame in _with_series(frames).items()]
    runs = completed(pd.concat(named) if len(named) > 1 else named[0])
    return _without_copies(runs) if len(named) > 1 else runs


def _is_json(path: Path) -> bool:
    return path.suffix.lower() in JSON_SUFFIXES


def _constant(text: str, frame: pd.DataFrame) -> pd.Series:
    return pd.Series(pd.array([text], dtype="str").repeat(len(frame)), frame.index, copy=False)


def _parse(text: str, where: str, place: Callable[[int], str]) -> pd.DataFrame:
    problems: list[tuple[int, str]] = []
    frame = delimited.parse(text, where, lambda *problem: problems.append(problem))
    frame = checked(frame, where, lambda *problem: problems.append(problem))
    problems.sort()
    if frame.empty:
        raise InputError(f"{place(problems[0][0])}: {problems[0][1]}." if problems else f"{where} has no rows.")
    for line, cause in problems[:_MOST_COMPLAINTS]:
        warn(f"{place(line)} is left out: {cause}.")
    if rest := [line for line, _ in problems[_MOST_COMPLAINTS:]]:
        warn(f"{len(rest):,} more lines of {where} are left out too: {some(rest)}.")
    return frame


def _read_file(path: Path) -> pd.DataFrame:
    text = read_text(path)
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    if _is_json(path):
        return harness.parse(text, str(path))
    frame = _parse(text, str(path), lambda line: f"{path}, line {line}")
    if not text.endswith("\n") and frame.columns[-1] in ("temp_size", "last_time") and len(frame) > 1:
        last = frame.iloc[:, -1]
        if last.iloc[-1] < last.iloc[:-1].min() / 9:
            warn(f"{path}, line {frame.index[-1]} has no line end, so its {last.name} may have been cut short.")
    return jhp_rows.finished(frame, path)


def _read_sweep(sweep: Path) -> pd.DataFrame:
    """Rows under the same header are parsed together, since pandas takes milliseconds to start."""
    batches: dict[str, dict[Path, str]] = {}
    frames = []
    for path in (folder / ROW for folder in job_folders(sweep)):
        try:
            lines = read_text(path).split("\n")
            if len(lines) == 3 and lines[0].startswith("function,") and not lines[2] and lines[1].count('"') % 2 == 0:
                batches.setdefault(lines[0], {})[path] = lines[1]
            else:
                frames.append(_read_file(path))
        except NewerFormat:
            raise
        except InputError as error:
            warn(f"{error} It is left out.")
    for head, rows in batches.items():
        text, places = "\n".join([head, *rows.values(), ""]), [f"{path}, line 2" for path in rows]
        try:
            frames.append(_parse(text, str(sweep), lambda line, places=places: places[line - 2]))  # type: ignore[misc]
        except NewerFormat:
            raise
        except InputError as error:
            warn(f"{error} {some(list(rows))} left out.")
    if not frames:
        raise InputError(f"{sweep} has no job with a readable row.")
    return pd.concat(frames)


def _with_series(frames: dict[Path, pd.DataFrame]) -> dict[Path, pd.DataFrame]:
    """For CSV rows from outside a sweep, the file's name may be all that tells hardware or code apart."""
    loose = {path: frame for path, frame in frames.items() if "job" not in frame or (frame["job"] == "").any()}
    loose = {path: frame for path, frame in loose.items() if not _is_json(path)}
    if not loose:
        return frames
    counts = [
        {
            f"{column.iloc[0]:.0f}"
            for column in (frame["px"] * frame["py"], frame.get("nodes", frame["px"][:0]))
            if column.nunique() == 1
        }
        for frame in loose.values()
    ]
    named = {}
    for (path, frame), name in zip(loose.items(), file_names(list(loose), counts), strict=True):
        series = _constant(name, frame)
        if "job" in frame:
            series = series.where(frame["job"] == "", "")
        if "series" in frame:
            series = series.where(frame["series"] == "", (f"{name}/" if len(loose) > 1 else "") + frame["series"])
        named[path] = frame.assign(series=series)
    return frames | named


def _without_copies(runs: pd.DataFrame) -> pd.DataFrame:
    """A sweep and a copy of its results.csv hold the same jobs, not more repeats."""
    keys = ["job", "date", "status", "median_time"]
    first_source = runs.groupby(keys, dropna=False)["source"].transform("first")
    return runs[(runs["job"] == "") | (runs["source"] == first_source)].reset_index(drop=True)
