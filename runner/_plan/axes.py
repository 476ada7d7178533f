"""From a preset and the command line to points: one plain dict of settings for each combination."""

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from runner._errors import Refused, unknown
from runner._plan.config import COMMAND_KEYS, CONF
from runner._plan.source import is_built_in

MAX_JOBS = 100_000

_TARGET = "kernel._target_"


@dataclass(frozen=True)
class Point:
    kernel: str
    settings: dict[str, Any]
    # The device counts that the command line asked for, which explicit pdims must not contradict.
    asked_devices: tuple[Any, ...]
    # Where `devices=auto` starts.
    least_devices: int


@dataclass(frozen=True)
class _Axis:
    values: tuple[Any, ...]
    adds: bool


def too_many_jobs() -> Refused:
    return Refused(f"the plan has more than {MAX_JOBS:,} jobs: sweep fewer values, or use fewer repeats.")


def expand(loader: ConfigLoader, config: DictConfig, arguments: list[str]) -> Iterator[Point]:
    sweeper: Any = OmegaConf.to_container(config.hydra.sweeper)
    given = _axes(loader, arguments)
    groups = [line for line in arguments if line.lstrip("+").startswith(("sweep=", "cluster="))]
    blocks = _blocks(loader, sweeper, given, config.hydra.runtime.choices.kernel)
    # A composition takes some 70 ms, so there is one for each kernel and values are applied here.
    bases = {name: _compose(loader, config, [*groups, f"kernel={name}"]) for name, _ in blocks}
    grids = [(name, _applicable(name, bases[name], axes)) for name, axes in blocks]
    _require_used(given, grids, bases)
    if sum(math.prod(len(axis.values) for axis in axes.values()) for _, axes in grids) > MAX_JOBS:
        raise too_many_jobs()

    asked = given["devices"].values if "devices" in given else ()
    for name, axes in grids:
        interpolated = "${" in repr([bases[name], axes])
        for values in itertools.product(*(axis.values for axis in axes.values())):
            settings = copy.deepcopy(bases[name])
            for key, value in zip(axes, values, strict=True):
                _assign(settings, key, value)
            if settings["devices"] is None:
                settings["devices"] = sweeper["default_devices"]
            if interpolated:
                settings = OmegaConf.to_container(OmegaConf.create(settings), resolve=True)  # type: ignore[assignment]
            yield Point(name, settings, asked, sweeper["least_devices"])


def _blocks(
    loader: ConfigLoader, sweeper: dict[str, Any], given: dict[str, _Axis], default_kernel: str
) -> list[tuple[str, dict[str, _Axis]]]:
    """Each kernel with the axes that it is swept over."""
    shared = _preset_axes(loader, sweeper["params"])
    blocks = [shared | _preset_axes(loader, block) for block in sweeper["blocks"]] or [shared]
    kernels = [block.pop("kernel").values if "kernel" in block else (default_kernel,) for block in blocks]
    pairs = [(name, block) for names, block in zip(kernels, blocks, strict=True) for name in names]
    if "kernel" in given:
        # A kernel keeps its own blocks, so that an FFT does not inherit a matmul's grid.
        pairs = [
            (name, block)
            for name in given["kernel"].values
            for block in [own for owner, own in pairs if owner == name] or blocks[:1]
        ]
    return [(str(name), block | {key: given[key] for key in given if key != "kernel"}) for name, block in pairs]


def _preset_axes(loader: ConfigLoader, block: object) -> dict[str, _Axis]:
    if not isinstance(block, dict):
        raise Refused(f"each of hydra.sweeper.blocks must map keys to values, not be {block!r}.")
    for key in block.keys() & set(COMMAND_KEYS):
        raise Refused(f"{key} cannot be swept: set it at the top level of the file.")
    return _axes(loader, [f"{key}={'null' if value is None else value}" for key, value in block.items()])


def _axes(loader: ConfigLoader, lines: list[str]) -> dict[str, _Axis]:
    axes = {}
    for line in lines:
        try:
            override = OverridesParser.create(config_loader=loader).parse_override(line)
        except HydraException:
            raise Refused(f"cannot read the sweep's `{line}`: write values as on the command line.") from None
        key = override.key_or_group
        if override.is_delete():
            raise Refused(f"`{line}` would delete a key: give {key} a value instead.")
        if key not in COMMAND_KEYS:
            axes[key] = _Axis(_values(override), override.is_add() or override.is_force_add())
    return axes


def _values(override: Override) -> tuple[Any, ...]:
    if not override.is_sweep_override():
        return (override.value(),)
    if not override.is_discrete_sweep():
        raise Refused(f"`{override.input_line}` is not a list of values: use commas or range().")
    values = tuple(map(_unquoted, itertools.islice(override.sweep_iterator(), MAX_JOBS + 1)))
    if not values:
        raise Refused(f"`{override.input_line}` has no values.")
    if len(values) > MAX_JOBS:
        raise too_many_jobs()
    return values


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def _compose(loader: ConfigLoader, config: DictConfig, overrides: list[str]) -> dict[str, Any]:
    composed = loader.load_sweep_config(config, overrides)
    runtime = composed.hydra.runtime
    folders = [Path(source.path) for source in runtime.config_sources if source.schema == "file"]
    for group, choice in runtime.choices.items():
        shipped = CONF / f"{group}/{choice}.yaml"
        for own in (folder / shipped.relative_to(CONF) for folder in folders if shipped.exists()):
            if own.exists() and not own.samefile(shipped):
                raise Refused(f"{own} would be ignored, because scalesweep ships a {group} of that name: rename it.")
    settings: Any = OmegaConf.to_container(composed)
    if not isinstance(settings["kernel"], dict) or "_target_" not in settings["kernel"]:
        raise Refused(f"kernel {runtime.choices.kernel} has no _target_: its file must name the function.")
    return {key: value for key, value in settings.items() if key not in ("hydra", *COMMAND_KEYS)}


def _keys(settings: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


def _applicable(kernel: str, base: dict[str, Any], axes: dict[str, _Axis]) -> dict[str, _Axis]:
    """The axes without the options that this kernel lacks."""
    keys = list(_keys(base))
    open_ended = not is_built_in(base["kernel"]["_target_"])

    def applies(key: str, axis: _Axis) -> bool:
        if key == _TARGET:
            return kernel == "custom"
        if key.startswith("kernel."):
            return key in keys or (axis.adds and open_ended)
        # A key of the user's own is there to be interpolated. Otherwise it is a slip, and would do nothing.
        if key in keys or (axis.adds and "${" + key in repr([base, axes])):
            return True
        raise unknown("key", key, [*(name for name in keys if not name.startswith("kernel.")), *COMMAND_KEYS])

    return {key: axis for key, axis in axes.items() if applies(key, axis)}


def _require_used(
    given: dict[str, _Axis], grids: list[tuple[str, dict[str, _Axis]]], bases: dict[str, dict[str, Any]]
) -> None:
    for key in given:
        if key == "kernel" or any(key in axes for _, axes in grids):
            continue
        if key == _TARGET:
            raise Refused("kernel._target_ can be set only with kernel=custom, since other kernels name their own.")
        options = sorted({name for base in bases.values() for name in _keys(base["kernel"])} - {"_target_"})
        remedy = f"choose from {', '.join(options)}" if options else "there are none"
        if not all(is_built_in(base["kernel"]["_target_"]) for base in bases.values()):
            remedy = f"{remedy}, or " * bool(options) + f"write +{key} if its function takes one"
        raise Refused(f"{key} is not an option of {' or '.join(bases)}: {remedy}.")


def _assign(settings: dict[str, Any], key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for parent in parents:
        settings = settings.setdefault(parent, {})
        if not isinstance(settings, dict):
            raise Refused(f"{key} cannot be set, because {parent} has no keys.")
    if isinstance(value, dict) and isinstance(settings.get(last), dict):
        value = settings[last] | value
    settings[last] = copy.deepcopy(value)
