"""Hydra 1.3's private parts, and its faults, which are mended for as long as a command runs."""

import argparse
import contextlib
import io
import math
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep
from hydra.plugins.config_source import ConfigSource
from omegaconf import OmegaConf

from analysis.records.yaml_limits import require_small
from runner._unstable.missing import needed_for

# The start of a YAML document, a YAML directive, or a comment that is none of Hydra's.
_ABOVE_THE_HEADER = re.compile(r"^[ \t]*(---[ \t]*|%YAML.*|#(?![ \t]*@package\s).*)", re.MULTILINE)


@contextlib.contextmanager
def mended_hydra() -> Iterator[argparse.ArgumentParser]:
    """Yield Hydra's parser of the command line.

    Meanwhile Hydra runs on Python 3.14, starts sooner, finds `# @package` below an editor's lines,
    and refuses a file that it would take minutes to load.
    """
    with contextlib.ExitStack() as undoing:

        def patch(owner: type, name: str, function: Callable[..., Any]) -> None:
            if name in vars(owner):
                undoing.callback(setattr, owner, name, vars(owner)[name])
            else:
                undoing.callback(delattr, owner, name)
            setattr(owner, name, staticmethod(function))

        # From 3.14 on, argparse checks that each help is text, and one of Hydra's is not.
        patch(argparse.ArgumentParser, "_check_help", lambda action: None)
        load = OmegaConf.load
        patch(OmegaConf, "load", lambda file: load(_small(file)))
        with needed_for("a comment above `# @package`", "Hydra", goes_on=True):
            read_header = ConfigSource._get_header_dict
            patch(
                ConfigSource, "_get_header_dict", lambda text: read_header(_from_the_header(text))
            )
        with needed_for("the command line", "Hydra"):
            from hydra._internal.hydra import Hydra
            from hydra._internal.utils import get_args_parser
        # It composes the config once more only to learn the mode, and every command is a sweep.
        patch(Hydra, "get_mode", lambda *arguments, **options: None)
        yield get_args_parser()


def _small(file: Any) -> Any:
    # Hydra passes an open file. A path comes from a user's resolver, and is the user's concern.
    if isinstance(file, io.TextIOBase):
        require_small(file, getattr(file, "name", "a config file"))  # type: ignore[arg-type]
        file.seek(0)
    return file


def _from_the_header(text: str) -> str:
    return _ABOVE_THE_HEADER.sub("", text.removeprefix("\ufeff"))


def override_parser(loader: ConfigLoader, most_values: int) -> OverridesParser:
    """Return a parser whose `range` lists its values, up to one more than may be used.

    Hydra's own adds binary fractions, which overshoots the end, and `sort` then moves both ends.
    """

    def exact_range(start: float, stop: float | None = None, step: float = 1) -> ChoiceSweep:
        ends = (0, start, step) if stop is None else (start, stop, step)
        first, end, stride = (Fraction(str(each)) for each in ends)
        count = min(math.ceil((end - first) / stride), most_values + 1) if stride else 0
        if not any(isinstance(each, float) for each in ends):
            return ChoiceSweep(
                list=[*range(int(first), int(first + count * stride), int(stride) or 1)]
            )
        return ChoiceSweep(list=[float(first + index * stride) for index in range(count)])

    parser = OverridesParser.create(config_loader=loader)
    parser.functions.functions["range"] = exact_range
    return parser
