"""Following a refusal's advice to the letter."""

import io
import re
import shlex

import pandas as pd


def offered_flags(message):
    """The value of each --map that the message names, as a shell would pass it on."""
    found = re.findall(r"--map ('[^']*'|\S+?)[.,]?(?:\s|$)", message)
    return [shlex.split(each)[0] for each in found]


def after_advice(analyse, path, answers=(), unit="s"):
    """Run `table`, and answer each question with those of the answers that it offers.

    Returns the last run, and the answers that were asked for.
    """
    given = []
    while True:
        maps = [word for answer in given for word in ("--map", answer.replace("UNIT", unit))]
        done = analyse("table", path, *maps)
        offered = [re.escape(each).replace("COLUMN", ".+") for each in offered_flags(done.stderr)]
        taken = [each for each in answers if any(re.fullmatch(flag, each) for flag in offered)]
        if done.returncode == 0 or set(taken) <= set(given):
            return done, given
        given += [each for each in taken if each not in given]


def efficiencies(analyse, done):
    """Those of each kind of scaling that this run of `table` printed, with all their digits."""
    assert done.returncode == 0, done.stderr
    kinds = dict.fromkeys(re.findall(r"^(strong|weak) scaling:", done.stdout.lower(), re.MULTILINE))
    for kind in kinds:
        choice = ("--scaling", kind) if len(kinds) > 1 else ()
        table = pd.read_csv(io.StringIO(analyse(*done.args, *choice, "--format", "csv").stdout))
        kinds[kind] = list(table["efficiency"].round(6))
    return kinds
