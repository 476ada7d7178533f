"""The command line: hands it to Hydra, and turns what goes wrong into one sentence."""

import os
import re
import signal
import sys
from argparse import Namespace
from pathlib import Path
from string import Template

import hydra
import yaml
from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from analysis._rows import InputError
from analysis._text import one_line
from runner._errors import Refused, foreign_launcher, unknown
from runner._plan import config

_GROUPS = ("kernel", "backend", "sweep", "cluster")


def main() -> int:
    args = get_args_parser().parse_intermixed_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if args.help:
            print(_help(args.config_dir), end="")
        else:
            _run_hydra(args)
    except InputError as error:
        print(f"error: {one_line(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _options(group: str, config_dir: str | None) -> list[str]:
    folders = [config.CONF, *([Path(config_dir)] if config_dir else [])]
    return sorted({path.stem for folder in folders for path in (folder / group).glob("*.yaml")})


def _help(config_dir: str | None) -> str:
    template = Template(Path(__file__).with_name("help.txt").read_text(encoding="utf-8"))
    return template.substitute({group: ", ".join(_options(group, config_dir)) for group in _GROUPS})


def _run_hydra(args: Namespace) -> None:
    flags = [word for word in sys.argv[1:] if word not in args.overrides and word not in ("-m", "--multirun")]
    if args.cfg or args.info or args.hydra_help or args.shell_completion:
        sys.argv[1:] = [*args.overrides, *flags]
    else:
        # One job is a sweep of one.
        sys.argv[1:] = [*map(_prepared, args.overrides), *flags, "--multirun"]
    config.register()
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        hydra.main(config_path=str(config.CONF), config_name="config", version_base="1.3")(_foreign_sweeper)()
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group == "hydra/launcher":
            raise foreign_launcher(name) from None
        if known := _options(group, args.config_dir) if group else None:
            hint = "" if args.config_dir else " One of your own needs --config-dir."
            raise Refused(f"{unknown(group, name, known)}{hint}") from None
        raise Refused(str(error).split("\n\n")[0].split("\nSearch path")[0]) from None
    except yaml.YAMLError as error:
        raise Refused(f"a config file is not valid YAML: {error}") from None
    except UnicodeDecodeError:
        raise Refused("a config file is not UTF-8 text: save it as UTF-8.") from None
    except (HydraException, OmegaConfBaseException) as error:
        raise Refused(_explained(error)) from None


def _prepared(line: str) -> str:
    """An override in the form in which Hydra passes it on to the plan."""
    key, equals, value = line.partition("=")
    name = key.lstrip("+")
    if name == "out" and value not in ("", "null") and value[0] not in "'\"" and "${" not in value:
        # A path is text, whatever Hydra's grammar would make of it.
        return f"out={QuotedString(value, Quote.single).with_quotes()}"
    try:
        override = OverridesParser.create().parse_override(line)
    except HydraException:
        raise Refused(
            f"cannot read `{line}`: write key=value, and quote a value with special characters, as in \"key='a (b)'\"."
        ) from None
    if equals and not value and not name.startswith("hydra"):
        raise Refused(f"`{line}` has no value.")
    if name.startswith("hydra.launcher.additional_parameters."):
        return f"++{name}={value}"
    if name in config.COMMAND_KEYS and override.is_sweep_override():
        raise Refused(f"{name} takes one value, not {value}.")
    if name in (*_GROUPS, *config.COMMAND_KEYS):
        return f"{'+' if name == 'sweep' else ''}{name}={value}"
    if override.is_hydra_override() or override.is_sweep_override() or override.is_delete():
        return line
    # Hydra would apply a plain value to the default kernel, which may lack the option. It leaves sweeps alone.
    # Its choice() takes no null, and the plan runs equal jobs once.
    return f"{key}=null,null" if override.value() is None else f"{key}=choice({value})"


def _explained(error: BaseException) -> str:
    """Hydra puts the cause in a chained error, and follows it with lines of internals."""
    if key := re.search(r"Could not override 'hydra\.launcher\.(\w+)'", str(error)):
        return _launcher_key_remedy(key[1])
    if group := re.search(r"Key '(cluster|sweep)' not in", str(error.__cause__ or error)):
        return f"the very first line of a {group[1]}'s file must be `# @package _global_`."
    parts: list[str] = []
    for link in (error, error.__cause__):
        text = re.split(r"\n\s+(?:full_key|reference_type|object_type)|\nSee http", str(link or ""))[0]
        key = getattr(link, "full_key", None)
        if text and not (parts and text in parts[0]):
            parts.append(text.rstrip(".") + (f" (key {key})" if key and key not in text else ""))
    return ": ".join(parts) + "."


def _launcher_key_remedy(key: str) -> str:
    known = list(config.SlurmConfig.__annotations__)
    if key in ("nodes", "tasks_per_node"):
        return f"hydra.launcher.{key} follows from each job's devices: set hydra.launcher.devices_per_node instead."
    if key in known:
        return f"hydra.launcher.{key} is a key of the Slurm launcher: add hydra/launcher=slurm."
    return str(unknown("launcher key", key, known))


def _foreign_sweeper(config: DictConfig) -> None:
    """Our sweeper never calls the task function."""
    raise Refused("scalesweep plans its own sweeps: leave hydra/sweeper as it is.")
