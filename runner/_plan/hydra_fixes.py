"""Faults of Hydra 1.3, mended for as long as a command runs."""

import argparse
import contextlib
import io
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from hydra._internal.hydra import Hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep
from hydra.plugins.config_source import ConfigSource
from omegaconf import OmegaConf

from analysis.records.yaml_limits import require_small

_get_mode = Hydra.get_mode
_load = OmegaConf.load
_read_header = ConfigSource._get_header_dict
# The start of a YAML document, a YAML directive, or a comment that is none of Hydra's.
_ABOVE_THE_HEADER = re.compile(r"^[ \t]*(---[ \t]*|%YAML.*|#(?![ \t]*@package\s).*)", re.MULTILINE)


@contextlib.contextmanager
def mended_hydra() -> Iterator[None]:
    """Let Hydra run on Python 3.14, start sooner, find `# @package` below an editor's lines, and
    refuse a file that it would take minutes to load.
    """
    # From 3.14 on, argparse checks that each help is text, and one of Hydra's only prints as text.
    argparse.ArgumentParser._check_help = lambda *arguments: None  # type: ignore[attr-defined]
    ConfigSource._get_header_dict = staticmethod(_read_header_further_down)  # type: ignore
    # It composes the whole config once more only to learn the mode, and every command is a sweep.
    Hydra.get_mode = lambda *arguments, **options: None  # type: ignore[method-assign]
    OmegaConf.load = staticmethod(_load_if_small)  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        OmegaConf.load = staticmethod(_load)  # type: ignore[method-assign]
        Hydra.get_mode = _get_mode  # type: ignore[method-assign]
        del argparse.ArgumentParser._check_help  # type: ignore[attr-defined]
        ConfigSource._get_header_dict = staticmethod(_read_header)  # type: ignore[method-assign]


def _load_if_small(file: Any) -> Any:
    # Hydra passes an open file. A path comes from a user's resolver, and is the user's concern.
    if isinstance(file, io.TextIOBase):
        require_small(file, getattr(file, "name", "a config file"))  # type: ignore[arg-type]
        file.seek(0)
    return _load(file)


def _read_header_further_down(config_text: str) -> dict[str, str | None]:
    return _read_header(_ABOVE_THE_HEADER.sub("", config_text.removeprefix("\ufeff")))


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
