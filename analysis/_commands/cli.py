"""The commands. Data goes to standard output, and warnings to standard error."""

import argparse
import os
import sys
from collections.abc import Sequence

from analysis._commands import report, tables
from analysis._commands.console import as_a_command
from analysis._jhp import commands as jhp_commands
from analysis.records.errors import InputError
from analysis.records.text import one_line


def main(argv: Sequence[str] | None = None, program: str | None = None) -> int:
    """Run a command, and return its exit status."""
    args = make_parser(program).parse_args(argv)
    try:
        with as_a_command() as args.notes:
            return args.run(args) or 0
    except InputError as error:
        print(f"error: {one_line(str(error))}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader, `head` perhaps, has all that it wants. Python would complain again when it
        # flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def make_parser(program: str | None = None) -> argparse.ArgumentParser:
    """Declare every command. Each sets `run` to the function that carries it out."""
    parser = argparse.ArgumentParser(
        prog=program, description="Tables and figures from benchmark runs."
    )
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    reading = argparse.ArgumentParser(add_help=False)
    reading.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="OPTION",
        help="an option, or a key of a Timer's extra_info, that is not to keep rows apart",
    )
    reading.add_argument(
        "--map",
        type=_mapped_column,
        action="append",
        default=[],
        metavar="OURS=THEIRS[:UNIT]",
        help="say what a plain table leaves open, as in --map time=elapsed:s --map scaling=weak",
    )
    tables.add_commands(commands, reading)
    report.add_command(commands, reading)
    jhp_commands.add_commands(commands, reading)
    return parser


def _mapped_column(text: str) -> tuple[str, str]:
    ours, _, theirs = text.partition("=")
    if not ours or not theirs:
        raise argparse.ArgumentTypeError(f"write OURS=THEIRS, as in time=elapsed:s, not {text}")
    return ours.strip(), theirs.strip()
