"""The commands. Data goes to standard output, and warnings to standard error."""

import argparse
import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from analysis._commands import jhp_flags
from analysis._directory import gather, is_sweep
from analysis._read.load import load
from analysis._rows import InputError
from analysis._tables.formats import FORMATS, render_scaling
from analysis._tables.points import time_metric
from analysis._tables.scaling import curves, scalings_of, with_cost
from analysis._text import one_line
from analysis._warn import DataWarning


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    try:
        with _as_a_command():
            return args.run(args) or 0
    except InputError as error:
        print(f"error: {one_line(str(error))}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader, `head` perhaps, has all that it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


@contextlib.contextmanager
def _as_a_command() -> Iterator[None]:
    """Draws without a screen, and prints each warning once, as a plain line."""
    os.environ["MPLBACKEND"] = "agg"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    seen = set()

    def show(message: object, *details: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            print(f"warning: {one_line(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m analysis", description="Tables and figures from benchmark runs.")
    commands = top.add_subparsers(required=True, dest="command", metavar="COMMAND")
    inputs = argparse.ArgumentParser(add_help=False)
    inputs.add_argument("paths", nargs="+", metavar="PATH", help="sweep directories, files, folders or globs")
    metric = argparse.ArgumentParser(add_help=False)
    metric.add_argument(
        "--metric", metavar="COLUMN", help="the time column to use (default: median_time, or min_time if rows lack it)"
    )
    output = argparse.ArgumentParser(add_help=False, parents=[metric])
    output.add_argument("--format", choices=FORMATS, default="text")

    table = commands.add_parser("table", parents=[inputs, output], help="print a scaling table")
    table.add_argument("--scaling", choices=("strong", "weak"), help="default: what the jobs were run for")
    table.add_argument("--calls", type=float, default=1, metavar="N", help="device_hours is for this many calls")
    table.add_argument("--by", action="append", metavar="COLUMN", help="also keep curves apart by this column")
    table.set_defaults(run=_table)

    report = commands.add_parser("report", parents=[inputs, metric], help="draw the figures")
    report.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: the sweep directory, or report/")
    report.set_defaults(run=_report)
    jhp_flags.add_commands(commands)
    return top


def _table(args: argparse.Namespace) -> None:
    runs = load(*args.paths)
    scalings = [args.scaling] if args.scaling else scalings_of(runs)
    if len(scalings) > 1 and args.format != "text":
        raise InputError("these rows hold both strong and weak scaling: choose one with --scaling.")
    _print_tables(runs, scalings, time_metric(runs, args.metric), args.format, args.calls, args.by)


def _print_tables(
    runs: pd.DataFrame, scalings: list[str], metric: str, style: str, calls: float = 1, by: list[str] | None = None
) -> None:
    print("\n\n".join(render_scaling(with_cost(curves(runs, view, metric, by), calls), style) for view in scalings))


def _report(args: argparse.Namespace) -> None:
    runs = load(*args.paths)
    sweep = Path(args.paths[0])
    in_place = args.output is None and len(args.paths) == 1 and is_sweep(sweep)
    written = _write_report(runs, sweep if in_place else args.output or Path("report"), time_metric(runs, args.metric))
    if in_place:
        with contextlib.suppress(OSError):
            gather(sweep)
    print("\n".join(map(str, written)) or "There is one point only, so there is nothing to draw.")


def _write_report(runs: pd.DataFrame, folder: Path, metric: str) -> list[Path]:
    # Imported here, so that a table does not wait for matplotlib.
    from analysis._figures.gallery import write_report

    return write_report(runs, folder, metric)


def show_sweep(sweep: Path) -> None:
    """What a launcher shows when its sweep has ended."""
    with _as_a_command():
        try:
            runs = load(sweep)
            metric = time_metric(runs, None)
            _print_tables(runs, scalings_of(runs), metric, "text")
            sys.stdout.flush()
            figures = [str(path) for path in _write_report(runs, sweep, metric) if path.suffix == ".png"]
        except InputError as error:
            print(f"warning: {error}", file=sys.stderr)
        else:
            print(f"\nFigures, each also as PDF: {' '.join(figures)}" if figures else "", file=sys.stderr)
