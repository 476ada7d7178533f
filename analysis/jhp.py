"""jax-hpc-profiler's functions, under its signatures. They translate to this package's own tables and figures.

Where its default hides rows or misleads, the default here is None: every backend, a robust time, a size that fits.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis._commands import files, plot, selection
from analysis._commands.cli import parser
from analysis._commands.jhp_flags import figure_for
from analysis._figures.scaling import Look, draw
from analysis._read.columns import completed
from analysis._read.load import load
from analysis._read.paths import Paths
from analysis._rows import SIZES
from analysis._tables.points import METRICS, volumes
from analysis._text import SIZE_UNITS, TIME_UNITS

__all__ = [
    "clean_up_csv",
    "concatenate_csvs",
    "create_argparser",
    "parse_data_size_grep",
    "plot_by_data_size",
    "plot_by_gpus",
    "plot_strong_scaling",
    "plot_weak_fixed_scaling",
    "plot_weak_scaling",
    "plot_with_pdims_strategy",
    "probe_csv_metadata",
]

# The flag of `plot` for each parameter that has another name.
_FLAGS = {
    **dict.fromkeys(["gpus", "fixed_gpu_size"], "gpus"),
    **dict.fromkeys(["data_size_queries", "fixed_data_size"], "data_size"),
    "functions": "function_name",
    "precisions": "precision",
    "pdims": "filter_pdims",
    "pdims_strategy": "pdim_strategy",
    "plot_columns": "plot_times",
}


def _figure(scaling: str, given: dict[str, Any]) -> Figure:
    args = parser().parse_args(["plot", "--scaling", scaling])
    for name, value in given.items():
        setattr(args, _FLAGS.get(name, name), selection.listed(value) if name in _FLAGS else value)
    args.csv_files = [given["csv_files"]]
    args.weak_reverse_axes = given.get("reverse_axes", False)
    args.disable_cube_notation = not given.get("use_cube_notation", True)
    args.disable_cubic_notation_title = not given.get("use_cubic_notation_title", True)
    return figure_for(args)[0]


def plot_strong_scaling(
    csv_files: Paths, fixed_gpu_size: Any = None, fixed_data_size: Any = None, functions: Any = None,
    precisions: Any = None, pdims: Any = None, pdims_strategy: Any = ("plot_fastest",),
    print_decompositions: bool = False, backends: Any = None, plot_columns: Any = None, memory_units: str = "bytes",
    label_text: str | None = None, xlabel: str | None = None, title: str | None = None, figure_size: Any = None,
    dark_bg: bool = False, output: str | Path | None = None,
) -> Figure:  # fmt: skip
    """Time against devices, for each whole grid."""
    return _figure("Strong", locals())


def plot_weak_scaling(
    csv_files: Paths, fixed_gpu_size: Any = None, fixed_data_size: Any = None, functions: Any = None,
    precisions: Any = None, pdims: Any = None, pdims_strategy: Any = ("plot_fastest",),
    print_decompositions: bool = False, backends: Any = None, plot_columns: Any = None, memory_units: str = "bytes",
    label_text: str | None = None, xlabel: str | None = None, title: str | None = None, figure_size: Any = None,
    dark_bg: bool = False, output: str | Path | None = None, ideal_line: bool = False, reverse_axes: bool = False,
) -> Figure:  # fmt: skip
    """Time against devices, with each device count paired with a size."""
    return _figure("Weak", locals())


def plot_weak_fixed_scaling(
    csv_files: Paths, fixed_gpu_size: Any = None, fixed_data_size: Any = None, functions: Any = None,
    precisions: Any = None, pdims: Any = None, pdims_strategy: Any = ("plot_fastest",),
    print_decompositions: bool = False, backends: Any = None, plot_columns: Any = None, memory_units: str = "bytes",
    label_text: str | None = None, xlabel: str | None = None, title: str | None = None, figure_size: Any = None,
    dark_bg: bool = False, output: str | Path | None = None,
) -> Figure:  # fmt: skip
    """Time against size, for each device count."""
    return _figure("WeakFixed", locals())


def plot_by_data_size(
    csv_files: Paths, gpus: Any = None, data_size_queries: Any = None, functions: Any = None,
    precisions: Any = None, pdims: Any = None, pdims_strategy: Any = ("plot_fastest",),
    print_decompositions: bool = False, backends: Any = None, plot_columns: Any = None, memory_units: str = "bytes",
    label_text: str | None = None, xlabel: str | None = None, title: str | None = None, figure_size: Any = None,
    output: str | Path | None = None, ideal_line: bool = False, xscale: str = "log2", use_cube_notation: bool = True,
    use_cubic_notation_title: bool = True, time_units: str = "ms",
) -> Figure:  # fmt: skip
    """Time against devices: strong scaling for global sizes, and weak scaling for local ones."""
    return _figure("data", locals())


def plot_by_gpus(
    csv_files: Paths, gpus: Any = None, data_size_queries: Any = None, functions: Any = None,
    precisions: Any = None, pdims: Any = None, pdims_strategy: Any = ("plot_fastest",),
    print_decompositions: bool = False, backends: Any = None, plot_columns: Any = None, memory_units: str = "bytes",
    label_text: str | None = None, xlabel: str | None = None, title: str | None = None, figure_size: Any = None,
    output: str | Path | None = None, ideal_line: bool = False, xscale: str = "log2", use_cube_notation: bool = True,
    use_cubic_notation_title: bool = False, time_units: str = "ms",
) -> Figure:  # fmt: skip
    """Time against size, for each device count."""
    return _figure("GPUs", locals())


def plot_with_pdims_strategy(
    ax: Axes,
    df: pd.DataFrame,
    method: str,
    pdims_strategy: Any,
    print_decompositions: bool,
    x_col: str,
    y_col: str,
    label_template: str,
) -> Figure:
    """Draws one of `clean_up_csv`'s frames into `ax`, against devices if `x_col` counts those and else against size."""
    frame = df.rename(columns={} if "std_time" in df else {"std_div": "std_time"})
    runs = completed(frame.drop(columns=[name for name in frame if str(name).startswith("kernel.")])).assign(
        series=method
    )
    view = "size" if x_col not in ("gpus", "devices") else "weak" if _grows(runs) else "strong"
    request = plot.Request(view, y_col, pdims_strategy, "bytes", template=label_template)
    table, look = plot.table_for(runs, request, Look(ideal=False))
    if print_decompositions:
        print(plot.decompositions(table))
    # The values are in whatever unit the frame was made with.
    unit = df.attrs.get("memory_units" if y_col in SIZES else "time_units")
    return draw(table, Look(y_label=plot.metric_label(y_col, unit) if unit else look.y_label, ideal=False), ax)


def _grows(runs: pd.DataFrame) -> bool:
    sizes = volumes(runs)
    return sizes.nunique() > 1 and (sizes / runs["devices"]).nunique() == 1


def clean_up_csv(
    csv_files: Paths,
    precisions: Any = None,
    function_names: Any = None,
    gpus: Any = None,
    data_sizes: Any = None,
    pdims: Any = None,
    pdims_strategy: Any = ("plot_fastest",),
    backends: Any = None,
    memory_units: str = "KB",
    time_units: str = "ms",
    *,
    data_size_queries: Any = None,
) -> tuple[dict[str, pd.DataFrame], list[int], list[int]]:
    """The finished rows by file name, their device counts, and their volumes; or their x, if `data_sizes` gives x."""
    by_x = any(not isinstance(size, str) for size in selection.listed(data_sizes))
    runs = load(csv_files)
    runs = selection.select(
        runs[runs["status"] == "ok"],
        gpus=gpus,
        sizes=selection.listed(data_sizes) + selection.listed(data_size_queries),
        by_x=by_x,
        functions=function_names,
        precisions=precisions,
        pdims=pdims,
        backends=backends,
    )
    runs = selection.with_strategy(runs, pdims_strategy).drop(columns="decomposition")
    units = {"memory_units": plot.memory_unit(memory_units), "time_units": plot.time_unit(time_units)}
    runs[list(SIZES)] /= SIZE_UNITS[units["memory_units"]]
    runs[list(METRICS)] /= TIME_UNITS[units["time_units"]]
    runs = runs.assign(gpus=runs["devices"], std_div=runs["std_time"], backend=runs["backend"].str.upper())
    runs.attrs = units
    names = runs["series"].where(runs["series"] != "", runs["source"].map(lambda source: Path(source).stem))
    sizes = runs["x"] if by_x else volumes(runs)
    frames = {name: rows.reset_index(drop=True) for name, rows in runs.groupby(names, sort=False)}
    return frames, sorted(set(map(int, runs["devices"]))), sorted(set(map(int, sizes)))


def concatenate_csvs(root_dir: Paths, output_dir: str | Path) -> None:
    """Merges the same-named files under each first-level folder of `root_dir`."""
    files.concat([root_dir], Path(output_dir))


def parse_data_size_grep(df: pd.DataFrame, query: str) -> pd.Series:
    """Which rows have this size."""
    return selection.size_mask(df, query)


def probe_csv_metadata(csv_files: Paths) -> str:
    """What the files hold."""
    return files.probe(csv_files)


def create_argparser() -> argparse.Namespace:
    """The parsed command line, as in jax-hpc-profiler."""
    args = parser().parse_args()
    if args.command == "plot":
        args.plot_columns = args.plot_memory or args.plot_times
    return args
