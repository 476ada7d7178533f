"""The commands that print a table. Figures are imported late, so that a table does not wait for matplotlib."""

import argparse
import math
from pathlib import Path
from typing import Any

import pandas as pd

from analysis._read.load import load
from analysis._rows import COLLECTIVES, InputError
from analysis._tables import terminal
from analysis._tables.collectives import collectives, public_collectives
from analysis._tables.compare import comparison
from analysis._tables.formats import FORMATS, render
from analysis._tables.points import time_metric
from analysis._tables.predict import predictions, public_predictions
from analysis._tables.roofline import public_roofline, roofline, summary
from analysis._tables.scaling import curves, public_scaling, scalings_of, with_cost
from analysis._warn import warn


def _fraction(text: str) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"write a fraction such as 0.05, or 5%, not {text}")
    return value


def add_commands(commands: Any, inputs: argparse.ArgumentParser) -> None:
    def add(name: str, meaning: str, run: Any, figure: bool = True) -> argparse.ArgumentParser:
        command = commands.add_parser(name, parents=[inputs], help=meaning, description=meaning)
        command.add_argument("--format", choices=FORMATS, default="text")
        if figure:
            command.add_argument("-o", "--output", type=Path, metavar="FIGURE", help="also draw a .png, .pdf or .svg")
        command.set_defaults(run=run)
        return command

    calls: dict[str, Any] = {"type": float, "default": 1, "metavar": "N", "help": "device_hours is for this many calls"}
    command = add("table", "print a scaling table, or the bandwidths of collectives", _table, figure=False)
    command.add_argument("--scaling", choices=("strong", "weak"), help="default: what the jobs were run for")
    command.add_argument("--calls", **calls)
    command.add_argument("--by", action="append", metavar="COLUMN", help="also keep curves apart by this column")

    command = add("roofline", "say how far each kernel is from the hardware's limits", _roofline)
    command.add_argument(
        "--peaks", metavar="FILE", help="a CSV file of peaks, or a roofline sweep of the same hardware"
    )
    command.add_argument("--device", metavar="NAME", help="the hardware of rows from files, as in 'A100 80GB SXM'")
    command.add_argument("--summary", action="store_true", help="print counts, ranges and each device's figures")

    meaning = "say whether BEFORE or AFTER is faster; exits 1 on a regression or new failure, and 3 if unclear"
    command = add("compare", meaning, _compare)
    command.add_argument("--by", metavar="COLUMN", help="compare this column's two values within the same rows")
    command.add_argument(
        "--baseline", metavar="VALUE", help="the value of --by that counts as before; default: the lesser"
    )
    command.add_argument(
        "--threshold", type=_fraction, default=0.05, help="the smallest change that matters; default: 5%%"
    )

    command = add("predict", "predict the time and cost of larger runs", _predict)
    command.add_argument("--devices", type=int, nargs="+", required=True, metavar="N")
    command.add_argument("--grid", help="default: each measured grid")
    command.add_argument("--calls", **calls)
    command.add_argument(
        "--efficiency", type=_fraction, default=0.7, help="name the largest count that keeps it; default: 70%%"
    )


def _print(args: argparse.Namespace, text: str, table: pd.DataFrame) -> None:
    print(text if args.format == "text" else render(table, args.format))


def _table(args: argparse.Namespace) -> None:
    runs = load(*args.paths)
    metric, is_collective = time_metric(runs, args.metric), runs["function"].isin(COLLECTIVES)
    kernels = runs[~is_collective]
    # The text, and the table for the other formats.
    parts = []
    for view in [] if kernels.empty else [args.scaling] if args.scaling else scalings_of(kernels):
        table = with_cost(curves(kernels, view, metric, args.by), args.calls)
        parts.append((terminal.scaling_text(table), public_scaling(table)))
    if len(parts) > 1 and args.format != "text":
        raise InputError("these rows hold both strong and weak scaling: choose one with --scaling.")
    # A collective's message is not divided among devices, so it has a table of another kind.
    if not parts or (args.format == "text" and (is_collective & (runs["status"] == "ok")).any()):
        table = collectives(runs, metric)
        parts.append((terminal.collectives_text(table), public_collectives(table)))
    elif args.format != "text" and is_collective.any():
        warn("the collectives are left out, since their table has other columns: --format text shows both.")
    _print(args, "\n\n".join(text for text, _ in parts), parts[0][1])


def _roofline(args: argparse.Namespace) -> None:
    runs = load(*args.paths)
    if args.summary and args.format != "text":
        raise InputError("--summary is text: leave out it or --format.")
    table = roofline(runs, args.peaks, args.device, args.metric)
    _print(args, summary(table, runs) if args.summary else terminal.roofline_text(table), public_roofline(table))
    if args.output:
        from analysis._figures import roofline as figures
        from analysis._figures.style import save

        save(figures.draw_roofline(table), args.output)


def _compare(args: argparse.Namespace) -> int:
    if args.by is None and len(args.paths) != 2:
        raise InputError("compare takes BEFORE and AFTER, or any paths with --by COLUMN.")
    before, after = (load(*args.paths), None) if args.by else map(load, args.paths)
    assert before is not None
    result = comparison(before, after, args.by, args.baseline, args.threshold, args.metric)
    _print(args, terminal.comparison_text(result), result.table)
    if args.output and len(result.table):
        from analysis._figures.decisions import draw_comparison
        from analysis._figures.style import save

        save(draw_comparison(result), args.output)
    return result.exit_status


def _predict(args: argparse.Namespace) -> None:
    table, points = predictions(load(*args.paths), args.devices, args.grid, args.calls, args.efficiency, args.metric)
    _print(args, terminal.predictions_text(table, args.efficiency), public_predictions(table))
    if args.output:
        from analysis._figures.decisions import draw_predictions
        from analysis._figures.style import save

        save(draw_predictions(table, points), args.output)
