"""The environment that a command expects its jobs to have: its own, and what `setup` exports."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from string import Template

from analysis.records.secrets import could_be_secret
from analysis.records.variables import speed_variables
from runner._job import Submitter
from runner._source.inputs import hash_environment

_REFERS_TO_THE_JOB = re.compile(r"\$\{?SLURM")
_MAY_DIFFER_BY_JOB = re.compile(r"\$\{?(SLURM|RANDOM|HOSTNAME|\$)|[(`](date|hostname|mktemp|uuid)")


def describe_submitter(setup: Sequence[str]) -> Submitter:
    """Describe this command. Its jobs inherit its variables, and what the setup plainly exports."""
    exported = _exported(setup)
    environment = _own_variables() | exported
    variables = speed_variables(environment)
    of_each_job = [name for name, value in variables.items() if _REFERS_TO_THE_JOB.search(value)]
    by_job = [name for name, value in exported.items() if _MAY_DIFFER_BY_JOB.search(value)]
    return Submitter(variables, of_each_job, list(sys.path), hash_environment(environment, by_job))


def plain_exports(setup: Sequence[str]) -> dict[str, str]:
    """Return the variables that the setup gives every job alike, as far as its text tells."""
    return {
        name: value
        for name, value in _exported(setup).items()
        if not re.search("[$`]", value) and not could_be_secret(name, value)
    }


def _own_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}


def _exported(setup: Sequence[str]) -> dict[str, str]:
    inherited = _own_variables()
    exported: dict[str, str] = {}
    for name, value in _exports(setup):
        exported[name] = Template(value).safe_substitute({name: ""} | inherited | exported)
    return exported


def _exports(setup: Sequence[str]) -> Iterator[tuple[str, str]]:
    for line in "\n".join(setup).splitlines():
        try:
            words = shlex.split(line, comments=True)
        except ValueError:
            # A quotation may go on in the next line. The row still records what it gave.
            continue
        if words[:1] == ["export"]:
            assignments = (word.partition("=") for word in words[1:] if "=" in word)
            yield from ((name, value) for name, _, value in assignments)
