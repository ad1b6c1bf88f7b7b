"""A Responses reply repeats its request. An entry holds neither the prompt nor who asked, and a hit shows its own."""

from collections.abc import Iterator
from typing import Any

from modelcache.base import jsontext
from modelcache.base.jsontext import Json, dig, list_at

_CALLER = ("user", "safety_identifier", "metadata", "client_metadata", "prompt_cache_key")
# Here the reply says what the server did, which may differ from what was asked.
_WISHES = ("service_tier", "prompt_cache_retention", "prompt_cache_options", "storage_routing")
UNKEYED = (*_CALLER, *_WISHES)
_PROMPT = ("instructions", "input", "prompt", "tools", "tool_choice", "text")
# Stands for a part of the request, and has the path to it.
_ASKED = "modelcache_asked"

Path = list[str | int]


def without_echo(body: Json, reply: Json) -> Json:
    stored = dict(reply)
    for name, value in reply.items():
        if name in body and (name in _CALLER or (name in _WISHES and value == body[name])):
            stored[name] = {} if name == "metadata" else None
        elif name in _PROMPT:
            # The server fills in defaults, which a hit should show too. So only the request's own parts are taken out.
            places: list[Path] = [[name]]
            if name == "tools":  # An input item may bring more.
                places += [["input", number, name] for number in range(len(list_at(body, "input")))]
            echo = _with_paths(value, dict(part for place in places for part in _paths(dig(body, *place), place)))
            has_prose = any(len(text.split()) > 1 for text in jsontext.strings(echo))
            stored[name] = {_ASKED: [name]} if has_prose else echo
    return stored


def with_echo(body: Json, stored: Json) -> Json:
    reply = dict(stored)
    for name, value in stored.items():
        if name in _PROMPT:
            reply[name] = _filled(value, body)
        elif body.get(name) is not None and (name in _CALLER or (name in _WISHES and value is None)):
            reply[name] = body[name]
    return reply


def _paths(value: Any, path: Path) -> Iterator[tuple[str, Path]]:
    """Each part of a value by its text, with its path."""
    steps: Any = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, item in steps:
        yield from _paths(item, [*path, step])
    if value and isinstance(value, str | list | dict):
        yield jsontext.canonical(value), path


def _with_paths(value: Any, paths: dict[str, Path]) -> Any:
    if path := paths.get(jsontext.canonical(value)):
        return {_ASKED: path}
    if isinstance(value, dict):
        return {name: _with_paths(item, paths) for name, item in value.items()}
    return [_with_paths(item, paths) for item in value] if isinstance(value, list) else value


def _filled(value: Any, body: Json) -> Any:
    if isinstance(value, dict) and _ASKED in value:
        return dig(body, *value[_ASKED])
    if isinstance(value, dict):
        return {name: _filled(item, body) for name, item in value.items()}
    return [_filled(item, body) for item in value] if isinstance(value, list) else value
