"""The commands that print a table: `table`, `roofline`, `compare`, `rank`, `predict`, `budget`.

Figures are imported late, so that a table does not wait for matplotlib.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import pandas as pd

from analysis._commands.console import noting_warnings
from analysis._commands.inputs import (
    add_baseline,
    add_inputs,
    add_table_flags,
    chosen_rows,
    load_all,
    print_table,
    wants_plain_text,
)
from analysis._read.paths import find_sources
from analysis._report import decisions, exhibits, terminal
from analysis._report.scaling_text import scaling_text
from analysis._roofline import read_given_roofs
from analysis._tables.budget import make_budget
from analysis._tables.collectives import collectives
from analysis._tables.compare import comparison
from analysis._tables.predict import predictions
from analysis._tables.ranking import THRESHOLD, ranking
from analysis._tables.roofline import roofline
from analysis._tables.runs import choose_metric, is_collective
from analysis._tables.scaling import make_curves, scalings_of
from analysis._tables.work import run_length
from analysis._warn import Unreadable, warn
from analysis.records.errors import InputError
from analysis.records.schema import TIMES, Status


def add_commands(commands: Any, reading: argparse.ArgumentParser) -> None:
    """Add them to argparse's subcommands."""

    def add_command(name: str, meaning: str, **first: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, parents=[reading], help=meaning, description=meaning)
        for argument, metavar in first.items():
            command.add_argument(argument, metavar=metavar)
        add_inputs(command)
        add_table_flags(command)
        return command

    _declare_table(add_command("table", "print a scaling table, or the bandwidths of collectives"))
    _declare_roofline(
        add_command("roofline", "say how far each kernel is from the hardware's limits")
    )
    _declare_compare(
        add_command(
            "compare",
            "say whether BEFORE or AFTER is faster; "
            "exits 1 on a regression or new failure, and 3 if there may be one",
        )
    )
    _declare_rank(add_command("rank", "order rival settings, and say which keys matter"))
    _declare_predict(add_command("predict", "predict the time and cost of larger runs"))
    add_command(
        "budget", "add up the node-hours of a campaign's runs", campaign="CAMPAIGN.yaml"
    ).set_defaults(run=_budget)


def _declare_table(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--scaling", choices=("strong", "weak"), help="default: what the jobs were run for"
    )
    _add_calls(command)
    add_baseline(command)
    command.add_argument(
        "--by", action="append", metavar="COLUMN", help="also keep curves apart by this column"
    )
    command.set_defaults(run=_table)


def _table(args: argparse.Namespace) -> None:
    every_run = load_all(args)
    runs = chosen_rows(args, every_run)
    metric = choose_metric(runs, args.metric)
    # A collective's message is not divided among devices, so it has a table of another kind.
    kernels, exchanges = runs[~is_collective(runs)], runs[is_collective(runs)]
    if metric not in TIMES:
        # Bandwidths follow from times alone.
        kernels, exchanges = runs, runs.iloc[:0]
    if kernels.empty:
        bandwidths = collectives(exchanges, metric)
        print_table(args, bandwidths, terminal.collectives_text, exhibits.collectives_exhibit)
        return
    views = [args.scaling] if args.scaling else scalings_of(kernels)
    tables = [
        make_curves(kernels, view, metric, args.by, baseline=args.baseline, probes=every_run)
        for view in views
    ]
    tables = [curves.with_cost(args.calls, args.iterations) for curves in tables]
    if wants_plain_text(args):
        blocks = [scaling_text(curves) for curves in tables]
        if (exchanges["status"] == Status.OK).any():
            blocks.append(terminal.collectives_text(collectives(exchanges, metric)))
        print(*blocks, sep="\n\n")
        return
    if len(tables) > 1:
        raise InputError("these rows hold both strong and weak scaling: choose one with --scaling.")
    if len(exchanges):
        warn(
            "the collectives are left out, since their table has other columns: "
            "--format text shows both."
        )
    print_table(args, tables[0], scaling_text, exhibits.scaling_exhibit)


def _declare_roofline(command: argparse.ArgumentParser) -> None:
    _add_figure(command)
    command.add_argument(
        "--peaks",
        metavar="FILE",
        help="a CSV file of peaks, or a roofline sweep of the same hardware",
    )
    command.add_argument(
        "--device", metavar="NAME", help="the hardware of rows from files, as in 'A100 80GB SXM'"
    )
    command.add_argument(
        "--summary", action="store_true", help="print counts, ranges and each device's figures"
    )
    command.set_defaults(run=_roofline)


def _roofline(args: argparse.Namespace) -> None:
    runs = load_all(args)
    if args.summary and not wants_plain_text(args):
        raise InputError("--summary is text: leave out it, or --format and --columns.")
    chosen = chosen_rows(args, runs)
    table = roofline(chosen, read_given_roofs(args.peaks), args.device, args.metric, probes=runs)
    if args.summary:
        print(terminal.roofline_summary(table, chosen))
    else:
        print_table(args, table, terminal.roofline_text, exhibits.roofline_exhibit)
    if args.output:
        from analysis._figures.roofline import draw_roofline
        from analysis._figures.style import save

        save(draw_roofline(table), args.output)


def _declare_compare(command: argparse.ArgumentParser) -> None:
    _add_figure(command)
    command.add_argument(
        "--by", metavar="COLUMN", help="compare this column's values within the same rows"
    )
    command.add_argument(
        "--baseline",
        metavar="VALUE",
        help="the value of --by that counts as before; default: the lesser, or the older commit",
    )
    _add_threshold(command)
    command.set_defaults(run=_compare)


def _compare(args: argparse.Namespace) -> int:
    if args.by is None and len(args.paths) != 2:
        raise InputError("compare takes BEFORE and AFTER, or any paths with --by COLUMN.")
    after: pd.DataFrame | None
    with noting_warnings() as categories:
        if args.by is None:
            before, after = (chosen_rows(args, load_all(args, path)) for path in args.paths)
        else:
            before, after = chosen_rows(args, load_all(args)), None
    result = comparison(before, after, args.by, args.baseline, args.threshold, args.metric)
    print_table(args, result, decisions.comparison_text, exhibits.comparison_exhibit)
    if args.output and len(result.frame):
        from analysis._figures.comparison import draw_comparison
        from analysis._figures.history import draw_history
        from analysis._figures.style import save

        save(draw_history(result) if result.by else draw_comparison(result), args.output)
    return result.exit_status(rows_were_unreadable=Unreadable in categories)


def _declare_rank(command: argparse.ArgumentParser) -> None:
    _add_figure(command)
    _add_threshold(command)
    command.set_defaults(run=_rank)


def _rank(args: argparse.Namespace) -> None:
    table = ranking(chosen_rows(args, load_all(args)), args.threshold, args.metric)
    print_table(args, table, decisions.ranking_text, exhibits.ranking_exhibit)
    if args.output:
        from analysis._figures.ranking import draw_ranking
        from analysis._figures.style import save

        save(draw_ranking(table), args.output)


def _declare_predict(command: argparse.ArgumentParser) -> None:
    _add_figure(command)
    command.add_argument("--devices", type=int, nargs="+", required=True, metavar="N")
    command.add_argument("--grid", help="default: each measured grid")
    _add_calls(command)
    command.add_argument(
        "--efficiency",
        type=_fraction,
        default=0.7,
        help="name the largest count that keeps it; default: 70%%",
    )
    command.set_defaults(run=_predict)


def _predict(args: argparse.Namespace) -> None:
    runs = chosen_rows(args, load_all(args))
    table = predictions(
        runs,
        args.devices,
        args.grid,
        run_length(runs, args.calls, args.iterations),
        args.efficiency,
        args.metric,
        _preflights(args),
    )
    print_table(args, table, terminal.predictions_text, exhibits.predictions_exhibit)
    if args.output:
        from analysis._figures.predictions import draw_predictions
        from analysis._figures.style import save

        save(draw_predictions(table), args.output)


def _budget(args: argparse.Namespace) -> None:
    runs = chosen_rows(args, load_all(args))
    table = make_budget(args.campaign, runs, args.metric, _preflights(args))
    print_table(args, table, terminal.budget_text, exhibits.budget_exhibit)


def _preflights(args: argparse.Namespace) -> list[Path]:
    return [source.path for source in find_sources(args.paths) if not source.has_runs]


def _add_figure(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-o", "--output", type=Path, metavar="FIGURE", help="also draw a .png, .pdf or .svg"
    )


def _add_threshold(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--threshold",
        type=_fraction,
        default=THRESHOLD,
        help="the smallest change that matters; default: 5%%",
    )


def _add_calls(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--calls", type=float, metavar="N", help="device_hours is for this many calls"
    )
    command.add_argument(
        "--iterations", type=float, metavar="N", help="the same for a kernel that has inner_loops"
    )


def _fraction(text: str) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"write a fraction such as 0.05, or 5%, not {text}")
    return value
