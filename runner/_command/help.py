"""The text of `python -m runner --help`."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from string import Template

from runner._launch.registry import QUEUES, SCHEMAS
from runner._plan.config import CONF
from runner._plan.keys import GROUPS, Config, Key, keys_of

_WIDTH = 100


def group_choices(group: str, config_dir: str | None) -> list[str]:
    """List the files of a config group: ours, and the user's own."""
    folders = [CONF, Path(config_dir)] if config_dir else [CONF]
    return sorted({path.stem for folder in folders for path in (folder / group).glob("*.yaml")})


def help_text(config_dir: str | None) -> str:
    """Fill help.txt from the declarations of the keys and the launchers."""
    choices = {group: ", ".join(group_choices(group, config_dir)) for group in GROUPS}
    launchers = [
        f"hydra/launcher={name} has these keys, under hydra.launcher:\n"
        f"{_key_lines(keys_of(SCHEMAS[name]), {})}\n"
        for name in QUEUES
    ]
    template = Template(Path(__file__).with_name("help.txt").read_text(encoding="utf-8"))
    return template.substitute(
        choices, keys=_key_lines(keys_of(Config), choices), launchers="\n".join(launchers)
    )


def _key_lines(keys: Iterable[Key], choices: dict[str, str]) -> str:
    meanings = {key.name: key.meaning.replace("`", "") for key in keys}
    indent = 4 + max(map(len, meanings), default=0)
    lines = []
    for name, meaning in meanings.items():
        text = f"{meaning}. One of {choices[name]}" if name in choices else meaning
        head = f"  {name}".ljust(indent)
        lines += textwrap.wrap(text, _WIDTH, initial_indent=head, subsequent_indent=" " * indent)
    return "\n".join(lines)
