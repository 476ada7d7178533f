"""`concat` and `probe`."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from analysis._read.load import load, load_sources
from analysis._read.paths import Paths, Source, sources
from analysis._rows import COLUMNS, JHP_COLUMNS, InputError, jhp_cells, to_csv, write_atomically
from analysis._tables.formats import records
from analysis._tables.names import distinct_shapes, series_names, shape_name
from analysis._tables.points import default_metric, pdims_names, series_keys
from analysis._text import aligned, counted
from analysis._warn import some, warn


def concat(paths: Sequence[Paths], output: Path, jhp: bool = False) -> list[Path]:
    """Into one file if `output` ends in .csv. Otherwise same-named files are merged within each first-level folder."""
    found = sources(paths)
    one_file = output.suffix.lower() == ".csv"
    inside = [source for source in found if output.resolve() in (source.path.resolve(), *source.path.resolve().parents)]
    # What an earlier concat wrote into the input folder is no input.
    found = [source for source in found if source not in inside]
    if not found or any(source.within is None or source.within.resolve() == output.resolve() for source in inside):
        raise InputError(f"{output} is, or holds, an input, which would be overwritten: write somewhere else.")
    if one_file and inside:
        raise InputError(f"{output} is one of the inputs, and would be overwritten: write outside their folder.")
    runs = load_sources(found)
    targets = {str(source.path): output if one_file else output / _merged_name(source) for source in found}
    texts = {}
    for target, rows in runs.groupby(runs["source"].map(targets).astype(str), sort=False):
        rows = rows if one_file and rows["series"].nunique() > 1 else rows.assign(series="")
        texts[Path(target)] = _as_jhp(rows) if jhp else _as_ours(rows)
    for target, text in texts.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target, text)
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror}.") from None
    return list(texts)


def _merged_name(source: Source) -> Path:
    path = source.path.resolve() if source.path.is_dir() else source.path
    name = f"{path.name if path.is_dir() else path.stem}.csv"
    if source.within is not None:
        return Path(*source.path.relative_to(source.within).parts[:-1][:1], name)
    # Files of one name from different folders may be different hardware.
    return Path(name) if path.is_dir() else Path(path.absolute().parent.name, name)


def _as_ours(rows: pd.DataFrame) -> str:
    extra = [name for name in rows if name not in COLUMNS and name != "source" and not name.startswith("kernel.")]
    return to_csv(records(rows), [*COLUMNS, *(name for name in extra if (rows[name].fillna("") != "").any())])


def _as_jhp(rows: pd.DataFrame) -> str:
    """That format has no room for options or hardware, so what tells series apart joins the function's name."""
    finished = rows[rows["status"] == "ok"]
    if len(finished) < len(rows):
        warn(f"{counted(len(rows) - len(finished), 'job')} left out, since jax-hpc-profiler's format has no failures.")
    if finished.empty:
        raise InputError(f"no job of {rows['source'].iloc[0]} has a result to write.")
    keys = [key for key in series_keys(rows) if key not in JHP_COLUMNS]
    details = pd.concat(series_names(part, keys) for _, part in finished.groupby(["function", "precision", "backend"]))
    # jax-hpc-profiler counts the commas of the first line to tell the layout.
    names = (finished["function"] + " " + details).str.strip().str.replace(",", ";")
    named = finished.assign(function=names, backend=finished["backend"].str.upper())
    return to_csv(map(jhp_cells, records(named)), JHP_COLUMNS[:19], header=False)


def probe(*paths: Paths) -> str:
    """What each file holds, in the terms of `plot`'s filters."""
    blocks = []
    for source, rows in load(*paths).groupby("source", sort=False):
        shapes = distinct_shapes(rows).to_numpy()
        flags = rows["warnings"].str.split().explode().value_counts()
        facts = {
            "status": [f"{count} {status}" for status, count in rows["status"].value_counts().items()],
            **{f"{name}s": sorted(set(rows[name]) - {""}) for name in ("function", "precision", "backend")},
            "devices": sorted(set(rows["devices"])),
            "nodes": sorted(set(rows["nodes"].dropna().astype(int))),
            "sizes": [f"{shape_name(shape)} (global_{'x'.join(map(str, shape))})" for shape in shapes],
            "pdims": list(pdims_names(rows.sort_values(["devices", "px"])).unique()),
            "options": [text for text in rows["options"].unique() if json.loads(text or "{}")],
            "flags": [f"{flag} ({count})" for flag, count in flags.items()],
            "default metric": [default_metric(rows)],
        }
        lines = aligned([["", name, some(values, 60)] for name, values in facts.items() if values])
        blocks.append(f"{aligned([[str(source)]])}: {counted(len(rows), 'row')}\n{lines}")
    return "\n\n".join(blocks)
