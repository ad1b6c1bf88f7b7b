"""Checking the tables that users write: prompt files, config.toml, requests to the gate, and Python arguments."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any

from modelcache.base.errors import UsageError, did_you_mean
from modelcache.base.units import parse_duration

Reader = Callable[[Any, str], Any]


def read_fields(table: Mapping[str, Any], readers: Mapping[str, Reader], source: str) -> dict[str, Any]:
    """Check and convert each field of a file that users write. An unknown one is an error."""
    for name in table:
        if name not in readers:
            raise UsageError(f"{source}: unknown field {name!r}; {did_you_mean(name, readers)}")
    return {name: readers[name](value, f"{source}: {name}") for name, value in table.items()}


def expecting(what: str, holds: Callable[[Any], object]) -> Reader:
    def read(value: Any, source: str) -> Any:
        if not holds(value):
            raise UsageError(f"{source} must be {what}")
        return value

    return read


def one_of(*choices: str) -> Reader:
    return expecting(" or ".join(f'"{choice}"' for choice in choices), lambda value: value in choices)


def whole_number(minimum: int) -> Reader:
    return expecting(f"a whole number, {minimum} or more", lambda value: type(value) is int and value >= minimum)


def parse_timeout(value: object, source: str) -> float:
    seconds = parse_duration(f"{value}s" if str(value)[-1:].isdecimal() else value, source)
    if not 0 < seconds <= 86400:
        raise UsageError(f"{source} must be above 0 and at most 24h, such as 90s or 5m")
    return seconds


def unicode_text(value: object, source: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{source} must be text, not {type(value).__name__}")
    try:
        value.isascii() or value.encode()
    except UnicodeEncodeError:
        raise UsageError(f"{source} is not Unicode text: it has half of a surrogate pair") from None
    return value


def path(value: object, source: str) -> str:
    if not isinstance(name := os.fspath(value) if isinstance(value, os.PathLike) else value, str) or "\0" in name:
        raise UsageError(f"{source} must be a path, as text or a pathlib.Path")
    return name


def mapping(value: object, source: str) -> dict[str, Any]:
    """None stands for an empty one."""
    if value is not None and not (isinstance(value, Mapping) and all(isinstance(name, str) for name in value)):
        raise UsageError(f"{source} must be a mapping from names to values")
    return dict(value or {})


def texts(value: object, source: str) -> dict[str, str]:
    if value is None:
        return {}
    return {name: unicode_text(each, f"{source}[{name!r}]") for name, each in mapping(value, source).items()}


text = expecting("text that is not empty", lambda value: isinstance(value, str) and value)
boolean = expecting("true or false", lambda value: isinstance(value, bool))
table = expecting("a table of names and values", lambda value: isinstance(value, dict))
positive_number = expecting("a number above 0", lambda value: type(value) in (int, float) and 0 < value < math.inf)
