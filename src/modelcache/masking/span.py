"""A stretch of text that a placeholder will stand for, and ways to search for one."""

import re
from collections.abc import Collection, Iterator
from functools import cache

# Start, end, and a kind in lower-case letters and hyphens, such as "gitlab-token".
Span = tuple[int, int, str]
# The kind of a generated value about which little else is known.
POSSIBLE = "possible"
# Up to here, a search for each part is quicker than one look at every position, for a part's first characters.
_FEW_PARTS, _HEAD = 200, 6


@cache
def compiled(source: str) -> re.Pattern[str]:
    """Compile on first use, since most runs need few of the detectors' expressions."""
    return re.compile(source, re.ASCII)


def occurrences_of_any(text: str, parts: Collection[str]) -> Iterator[tuple[int, str]]:
    """In no order, and in a time that stops growing with the number of parts."""
    lengths: dict[str, set[int]] = {}
    for part in parts:
        if len(parts) <= _FEW_PARTS or len(part) < _HEAD:
            yield from ((at, part) for at in occurrences(text, part))
        else:
            lengths.setdefault(part[:_HEAD], set()).add(len(part))
    for at in range(len(text) if lengths else 0):
        if (head := text[at : at + _HEAD]) in lengths:
            yield from ((at, part) for length in lengths[head] if (part := text[at : at + length]) in parts)


def occurrences(text: str, part: str) -> Iterator[int]:
    end = 0
    while (at := text.find(part, end)) >= 0:
        end = at + len(part)
        yield at


def outline_table(**sorts: bytes) -> bytes:
    """A table that turns each byte into the name of its sort, or a space."""
    names = {byte: ord(name) for name, members in sorts.items() for byte in members}
    return bytes(names.get(byte, ord(" ")) for byte in range(256))
