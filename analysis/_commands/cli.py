"""The commands. Data goes to standard output, and warnings to standard error."""

import argparse
import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from analysis._commands import jhp_flags, questions
from analysis._directory import gather, is_sweep
from analysis._read.load import load
from analysis._rows import InputError
from analysis._tables.points import time_metric
from analysis._tables.study import Study, study
from analysis._tables.terminal import study_text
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
    meaning = "the time column to use; default: median_time, or min_time if rows lack it"
    inputs.add_argument("--metric", metavar="COLUMN", help=meaning)
    questions.add_commands(commands, inputs)

    report = commands.add_parser("report", parents=[inputs], help="write the figures and report.html")
    report.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: the sweep directory, or report/")
    report.set_defaults(run=_report)
    jhp_flags.add_commands(commands)
    return top


def _report(args: argparse.Namespace) -> None:
    if args.output and args.output.suffix == ".html":
        raise InputError(f"-o names the folder for report.html and plots/: try -o {args.output.with_suffix('')}.")
    runs = load(*args.paths)
    sweep = Path(args.paths[0])
    in_place = args.output is None and len(args.paths) == 1 and is_sweep(sweep)
    written = _write_report(
        study(runs, time_metric(runs, args.metric)), sweep if in_place else args.output or Path("report")
    )
    if in_place:
        with contextlib.suppress(OSError):
            gather(sweep)
    print(*written, sep="\n")


def _write_report(results: Study, folder: Path) -> list[Path]:
    # Imported here, so that a table does not wait for matplotlib.
    from analysis._report.write import write_report

    return write_report(results, folder)


def show_sweep(sweep: Path) -> None:
    """What a launcher shows when its sweep has ended."""
    with _as_a_command():
        try:
            runs = load(sweep)
            results = study(runs, time_metric(runs, None))
            print(study_text(results), flush=True)
            *figures, page = _write_report(results, sweep)
        except InputError as error:
            print(f"warning: {error}", file=sys.stderr)
        else:
            print(
                f"\nReport: {page}" + (f"\nFigures, as PNG and PDF: {figures[0].parent}" if figures else ""),
                file=sys.stderr,
            )
