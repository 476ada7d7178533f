"""Dataclasses as JSON, for what one process leaves for another."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from analysis.records.writing import write_atomically

_Value = TypeVar("_Value")


def dumps(value: object) -> str:
    """Write a value. msgspec's own encoder would turn an option's infinity into null."""
    return json.dumps(msgspec.to_builtins(value, enc_hook=str))


def loads(text: str | bytes, kind: type[_Value]) -> _Value:
    """Undo `dumps`. Other text raises ValueError."""
    return msgspec.convert(json.loads(text), kind, dec_hook=lambda kind, text: kind(text))


def write(path: Path, value: object) -> None:
    """Replace a file with a value."""
    write_atomically(path, dumps(value) + "\n")


def read(path: Path, kind: type[_Value]) -> _Value | None:
    """Undo `write`. A file that is missing, or holds something else, gives None."""
    try:
        return loads(path.read_bytes(), kind)
    except (OSError, ValueError, RecursionError):
        return None
