"""From the config and the command line to blocks of plain settings."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf

from runner._messages import Refused, unknown
from runner._plan.axes import Axes, Axis, axes_by_kernel, parse_axes
from runner._plan.blocks import Block, Combination, Settings
from runner._plan.config import CONF
from runner._plan.keys import COMMAND_KEYS, OPEN_PREFIXES
from runner._plan.shapes import SHAPE_KEYS
from runner._plan.site import Site
from runner._plan.variables import apply_env_set
from runner._source.files import is_built_in

_TARGET = "kernel._target_"


def read_blocks(
    loader: ConfigLoader, config: DictConfig, arguments: list[str], site: Site
) -> list[Block]:
    """Return each kernel with the values that it is swept over."""
    sweeper: Any = OmegaConf.to_container(config.hydra.sweeper)
    given = parse_axes(loader, arguments)
    groups = [line for line in arguments if line.lstrip("+").startswith(("sweep=", "cluster="))]
    blocks = axes_by_kernel(loader, sweeper, given, config.hydra.runtime.choices.kernel)
    # A composition takes some 70 ms, so there is one for each kernel, and values are applied here.
    bases = {name: _compose(loader, config, [*groups, f"kernel={name}"]) for name in dict(blocks)}
    carried = {name: _take_shape_keys(base) for name, base in bases.items()}
    blocks = [(name, _yield_to_kernel(axes, carried[name])) for name, axes in blocks]
    blocks = [(name, _keep_applicable(name, bases[name], axes)) for name, axes in blocks]
    _require_used(given, blocks, bases)

    env_set = apply_env_set(config)
    asked = given["devices"].values if "devices" in given else ()
    found = []
    for name, axes in blocks:
        settings = bases[name] | {"env": env_set | bases[name]["env"]}
        unswept = Combination(
            name, settings, asked, sweeper["default_devices"], sweeper["least_devices"]
        )
        found += Block(unswept, axes, site).for_each_platform()
    return found


def _compose(loader: ConfigLoader, config: DictConfig, overrides: list[str]) -> Settings:
    composed = loader.load_sweep_config(config, overrides)
    runtime = composed.hydra.runtime
    folders = [Path(source.path) for source in runtime.config_sources if source.schema == "file"]
    for (group, choice), folder in itertools.product(runtime.choices.items(), folders):
        shipped, own = CONF / f"{group}/{choice}.yaml", folder / f"{group}/{choice}.yaml"
        if shipped.exists() and own.exists() and not own.samefile(shipped):
            raise Refused(
                f"{own} would be ignored, because scalesweep ships a {group} of that name: "
                "rename it."
            )
    settings: Any = OmegaConf.to_container(composed)
    if not isinstance(settings["kernel"], dict) or "_target_" not in settings["kernel"]:
        raise Refused(
            f"kernel {runtime.choices.kernel} has no _target_: its file must name the function."
        )
    return {key: value for key, value in settings.items() if key not in ("hydra", *COMMAND_KEYS)}


def _take_shape_keys(base: Settings) -> Settings:
    """Move the keys by which a kernel's file shapes its problem to the top, and return them."""
    carried = {key: base["kernel"].pop(key) for key in SHAPE_KEYS if key in base["kernel"]}
    base.update(carried)
    return carried


def _yield_to_kernel(axes: Axes, carried: Settings) -> Axes:
    """Drop what was meant for another kernel, unless the sweep is there to vary it."""

    def yields(key: str, axis: Axis) -> bool:
        return axis.is_borrowed and (len(axis.values) == 1 or carried[key] is None)

    return {key: axis for key, axis in axes.items() if not (key in carried and yields(key, axis))}


def _dotted_keys(settings: Settings, prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _dotted_keys(value, f"{prefix}{key}.")


def _keep_applicable(kernel: str, base: Settings, axes: Axes) -> Axes:
    """Drop the options that this kernel lacks, and refuse a key that nothing has."""
    keys = list(_dotted_keys(base))
    takes_any_option = not is_built_in(base["kernel"]["_target_"])

    def applies(key: str, axis: Axis) -> bool:
        if key == _TARGET:
            return kernel == "custom"
        if key.startswith("kernel."):
            return key in keys or (axis.adds and takes_any_option)
        # A key of the user's own is there to be interpolated. Otherwise it would do nothing.
        is_interpolated = axis.adds and "${" + key in repr([base, axes])
        if key in keys or key.startswith(OPEN_PREFIXES) or is_interpolated:
            return True
        general = [name for name in keys if not name.startswith("kernel.")]
        raise unknown("key", key, [*general, *COMMAND_KEYS])

    return {key: axis for key, axis in axes.items() if applies(key, axis)}


def _require_used(given: Axes, blocks: list[tuple[str, Axes]], bases: dict[str, Settings]) -> None:
    """Refuse an option on the command line that none of the kernels has."""
    used = {"kernel", *(key for _, axes in blocks for key in axes)}
    key = next((key for key in given if key not in used), None)
    if key is None:
        return
    if key == _TARGET:
        raise Refused(
            "kernel._target_ can be set only with kernel=custom, "
            "since other kernels name their own."
        )
    kernels = [base["kernel"] for base in bases.values()]
    remedies = []
    if options := {name for kernel in kernels for name in _dotted_keys(kernel)} - {"_target_"}:
        remedies.append(f"choose from {', '.join(sorted(options))}")
    if not all(is_built_in(kernel["_target_"]) for kernel in kernels):
        remedies.append(f"write +{key} if its function takes one")
    remedy = ", or ".join(remedies) or "there are none"
    raise Refused(f"{key} is not an option of {' or '.join(bases)}: {remedy}.")
