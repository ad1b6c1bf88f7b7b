"""A `run` whose command line was refused has failed like any other, and its reports and output must say so."""

import os
from collections.abc import Sequence
from typing import Any

import click

from modelcache.cli.publish import Publisher
from modelcache.cli.run import command
from modelcache.cli.run_flags import RunFlags
from modelcache.cli.status import Unwritten
from modelcache.run.prompt import BUILTIN, TEXT_SUFFIXES


def report_failed_run(words: Sequence[str], why: str) -> None:
    if "--help" in words or "-h" in words:
        return
    flags, strays = _salvage(words)
    if flags.publishes:
        # A stray word may be the value of a mistyped --input or --var-file.
        Publisher(flags, [*strays, *(word.rpartition("=")[2] for word in strays)]).fail(why)
    Unwritten(flags).report()


def _salvage(words: Sequence[str]) -> tuple[RunFlags, list[str]]:
    """The known flags with their unchecked values, and all other words. Click's own parser stops at the first fault."""
    options = {name: param for param in command.params if isinstance(param, click.Option) for name in param.opts}
    values: dict[str, Any] = {str(param.name): () if param.multiple else None for param in command.params}
    strays: list[str] = []
    # Where the prompt may be: on its own, after an unknown flag, or in the place of a missing value.
    alone: list[str] = []
    doubtful: list[str] = []
    rest, previous = list(words), ""
    while rest:
        word = rest.pop(0)
        name, equals, value = word.partition("=")
        if not (option := options.get(name)):
            strays.append(word)
            if not word.startswith("-"):
                may_be_value = previous.startswith("-") and previous not in options and "=" not in previous
                (doubtful if may_be_value else alone).append(word)
        elif option.is_flag:
            values[str(option.name)] = True
        elif equals or (rest and rest[0].partition("=")[0] not in options):
            value = value if equals else rest.pop(0)
            values[str(option.name)] = (*values[str(option.name)], value) if option.multiple else value
            if not isinstance(option.type, click.Path) and _is_prompt(value):
                doubtful.append(value)
        previous = word if word in strays else ""
    # The note is found by the prompt's name.
    values["prompt_file"] = max([*alone, *doubtful], key=_likeness, default=None)
    return RunFlags(values), strays


def _is_prompt(word: str) -> bool:
    return word.startswith(BUILTIN) or (word.lower().endswith((".json", *TEXT_SUFFIXES)) and os.path.isfile(word))


def _likeness(word: str) -> tuple[bool, bool]:
    return word.startswith(BUILTIN), _is_prompt(word)
