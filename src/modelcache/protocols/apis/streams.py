"""Streamed replies: their events.

Events are cut and written as bytes, so that a character split between two reads stays whole.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.jsontext import Json

_BLANK_LINE = rb"(?:\r\n|\n|\r(?!\n)){2}"
# The fields whose pieces a client joins.
PIECES = frozenset(
    {"content", "text", "refusal", "reasoning", "reasoning_content", "transcript"}
    | {"arguments", "partial_json", "input", "delta"}
)

# The fields and indexes that lead to a text.
Place = tuple[Any, ...]


class Event(NamedTuple):
    name: str
    data: str


def split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut after each event. Whatever follows the last blank line comes last."""
    blank_line = re.compile(_BLANK_LINE)
    pending = bytearray()
    for chunk in chunks:
        searched, start = max(len(pending) - 3, 0), 0
        pending += chunk
        while end := blank_line.search(pending, max(searched, start)):
            yield bytes(pending[start : end.end()])
            start = end.end()
        del pending[:start]
    if pending:
        yield bytes(pending)


def parse(raw: bytes) -> Event | None:
    """None for an event without data, such as a comment. Raises ValueError if it is not UTF-8."""
    name, data = "", []
    for line in raw.splitlines():
        field, _, value = line.decode("utf-8-sig").partition(":")
        if field == "event":
            name = value.removeprefix(" ")
        elif field == "data":
            data.append(value.removeprefix(" "))
    return Event(name, "\n".join(data)) if data else None


def encode(value: Any, name: str = "") -> bytes:
    label = f"event: {name}\n" if name else ""
    return f"{label}data: {jsontext.dumps(value)}\n\n".encode(errors="backslashreplace")


def placed_texts(value: Any, place: Place, *indexes: str) -> Iterator[tuple[Place, str]]:
    """The strings of an event. Those of one text have the same place in each. `indexes` tell texts apart."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, list):
        for item in value:
            if not isinstance(item, float):  # Embeddings have millions.
                yield from placed_texts(item, place, *indexes)
    elif isinstance(value, dict):
        within = (*place, *(str(value.get(index)) for index in indexes))
        for name, item in value.items():
            yield from placed_texts(item, (*within, name), *indexes)


def add_piece(whole: Json, name: str, piece: str | None) -> None:
    if piece is None:
        whole.setdefault(name, None)
    else:
        text = whole.pop(name, None) or ""  # As the only reference, it grows in place.
        text += piece
        whole[name] = text
