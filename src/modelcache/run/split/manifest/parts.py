"""A document as a row of parts that leaves out no character: its pieces, the blocks of lines between them, its end."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from modelcache.inputs.split.document import Document, Piece
from modelcache.masking.span import Span
from modelcache.run.split.manifest.records import short_hash

# Lines up to a blank one that is not in a code block.
_BLOCK = re.compile(
    r"(?m)^(?=[ \t>]*+.)(?>(?:\n?[ \t>]*+(?:(`{3,}+|~{3,}+).*+(?>(?:\n(?![ \t>]*+\1).*+)*)(?:\n.*+)?|.++))+)"
)
_BULLET = re.compile(r"(?m)^[ \t>]*+(?:[-*+]|\d++[.)])[ \t]")
# What formatters such as Prettier add, drop and swap in markup and code.
_STYLE = b" \t\n\"',;|*+_-"
# Of hashes, in characters of six bits. A piece's in the source has one more, and a message's starts with its name's.
_LENGTH, NAME_LENGTH = 5, 3
_END = "\\end"


class Part(NamedTuple):
    # With the markup around it: the blank lines and the marker before it, and the rest of its last line.
    start: int
    words_start: int
    words_end: int
    end: int
    # Its place among the pieces, or None.
    piece: int | None
    name: str


class Parts:
    def __init__(
        self, document: Document, by_name: bool, wanted: Callable[[Piece], bool] = bool, secrets: Sequence[Span] = ()
    ) -> None:
        """Messages that are not `wanted` count as markup. `secrets` stay out of hashes, which could confirm a guess."""
        self.document, self.text, self.by_name = document, document.text, by_name
        pieces = [(n, piece) for n, piece in enumerate(document.pieces) if not by_name or wanted(piece)]
        self.all = _named(self.text, pieces) if by_name else _in_order(self.text, pieces)
        self._secrets = sorted(secrets)

    @cached_property
    def hashes(self) -> list[str]:
        """What identifies each part of a source."""
        return [self._source_hash(part) for part in self.all]

    def secrets(self, parts: Sequence[Part]) -> list[str]:
        if not (self._secrets and parts):
            return []
        first, last = (bisect_left(self._secrets, (at,)) for at in (parts[0].start, parts[-1].end))
        # One that started earlier, such as a private key with a blank line in it, may reach in here.
        spans = self._secrets[max(0, first - 1) : last]
        found = (self.text[max(start, parts[0].start) : min(end, parts[-1].end)] for start, end, _ in spans)
        return [secret for secret in found if secret.strip()]

    def raw(self, parts: Sequence[Part]) -> str:
        return self.text[parts[0].start : parts[-1].end] if parts else ""

    def around(self, part: Part) -> tuple[str, str]:
        return self.text[part.start : part.words_start], self.text[part.words_end : part.end]

    def words(self, part: Part) -> str:
        if part.piece is None:
            return self.text[part.words_start : part.words_end]
        return self.document.words(self.document.pieces[part.piece])

    def within(self, part: Part) -> Sequence[Piece]:
        """The pieces that count as markup before it."""
        pieces = self.document.pieces
        first, last = (bisect_left(pieces, at, key=lambda piece: piece.start) for at in (part.start, part.words_start))
        return pieces[first:last]

    def name_before(self, number: int) -> str:
        return self.all[number - 1].name if number else ""

    def line_of(self, position: int) -> int:
        return bisect_left(self._line_ends, position) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]

    def _source_hash(self, part: Part) -> str:
        if part.piece is None:
            return self.output_hash(part, self.secrets([part]))
        piece = self.document.pieces[part.piece]
        text = _without(f"{piece.text}\0{piece.about}", self.secrets([part]))
        return (name_hash(piece.name) if self.by_name else "") + short_hash(text, _LENGTH + 1)

    def output_hash(self, part: Part, secrets: Sequence[str] = ()) -> str:
        return self.words_hash(part, self.words(part), secrets)

    def words_hash(self, part: Part, words: str, secrets: Sequence[str]) -> str:
        """It stays the same when a formatter wraps the text, or spells its emphasis and escapes another way."""
        words = _without(words, secrets)
        if part.piece is None:
            words = _unstyled(words)
        elif not self.by_name:
            words = words.replace("_", "*").replace("\\", "")
        return short_hash(part.name + words, _LENGTH)

    def markup_hash(self, first: int, last: int, secrets: Sequence[str] = ()) -> str:
        """Of the parts from `first` up to `last`. What leads from one message to the next depends on both."""
        markup = "\0".join(["\0".join(self.around(part)) for part in self.all[first:last]])
        return _markup_hash(self.name_before(first), _without(markup, secrets))

    def check(self, parts: Sequence[Part]) -> str:
        text = self.text[parts[0].start : parts[-1].end]
        return short_hash(_without(text, self.secrets(parts)) if self._secrets else text, 3)


def name_hash(name: str) -> str:
    return short_hash(name, NAME_LENGTH)


def is_of_piece(source_hash: str) -> bool:
    return len(source_hash) > _LENGTH


@lru_cache(maxsize=256)
def _markup_hash(before: str, markup: str) -> str:
    return short_hash(before + _unstyled(_BULLET.sub("\1", markup)), 3)


def _unstyled(text: str) -> str:
    return text.encode(errors="replace").translate(None, _STYLE).decode()


def _without(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets and sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "")
    return text


def _named(text: str, pieces: list[tuple[int, Piece]]) -> list[Part]:
    parts, position = [], 0
    for number, piece in pieces:
        parts.append(Part(position, piece.start, piece.end, position := piece.end, number, piece.name))
    return [*parts, Part(position, len(text), len(text), len(text), None, _END)]


def _in_order(text: str, pieces: list[tuple[int, Piece]]) -> list[Part]:
    spans: list[tuple[int, int, int | None]] = []
    position = 0
    for number, start, end in [*((n, piece.start, piece.end) for n, piece in pieces), (None, len(text), len(text))]:
        if start - position > 2 or number is None:
            last_line = len(text) if number is None else max(position, text.rfind("\n", position, start))
            spans += [(*block.span(), None) for block in _BLOCK.finditer(text, position, last_line)]
        spans.append((start, position := end, number))
    parts, position = [], 0
    for (start, end, number), (following, _, _) in zip(spans, [*spans[1:], spans[-1]], strict=True):
        line_end = text.find("\n", end, following)
        if line_end < 0:
            line_end = following if following == len(text) else end
        parts.append(Part(position, start, end, position := line_end, number, ""))
    return parts
