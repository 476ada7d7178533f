"""The environment on Slurm's nodes: what Slurm puts there, and what a script's `setup` adds."""

import os
import re
import shlex
import socket
import sys
from collections.abc import Iterator, Sequence
from string import Template

from analysis.records.secrets import could_be_secret
from analysis.records.variables import speed_variables
from runner._job import Submitter
from runner._measure.attempt import Host
from runner._printing import say
from runner._source.inputs import hash_environment

_REFERS_TO_THE_JOB = re.compile(r"\$\{?SLURM")
_MAY_DIFFER_BY_JOB = re.compile(r"\$\{?(SLURM|RANDOM|HOSTNAME|\$)|[(`](date|hostname|mktemp|uuid)")


def host() -> Host | None:
    """Return this node and its allocation, if this process is in one."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    name = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    return Host(name, os.environ["SLURM_JOB_ID"])


def point_to_allocation(what_happens: str) -> None:
    """Tell a user who is inside an allocation how to use it."""
    if here := host():
        say(
            f"warning: you are in allocation {here.allocation}, and {what_happens}: "
            "hydra/launcher=allocation runs them at once on its nodes."
        )


def submitter(setup: Sequence[str]) -> Submitter:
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


def gpus_in(gres: str) -> int:
    """Count the GPUs in a text such as `gpu:a100:4(IDX:0-3),tmpfs:10g`."""
    requests = (part.split(":") for part in re.sub(r"\(.*?\)", "", gres).split(","))
    return sum(
        int(words[-1]) if words[-1].isdecimal() else 1
        for words in requests
        if words[0].removeprefix("gres/") == "gpu"
    )
