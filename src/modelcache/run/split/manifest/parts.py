"""A document as a row of parts that leaves out no character: its pieces, the blocks of lines between them, its end."""

import re
from bisect import bisect_left
from collections.abc import Callable, Container, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from modelcache.inputs.split.document import Document, Piece
from modelcache.masking.secrets import SecretScanner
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


class Quote(NamedTuple):
    """Some of a person's text, and its line in the output. The text is not masked."""

    line: int
    text: str


class Parts:
    def __init__(
        self, document: Document, split: Callable[[str], Document], secrets: Sequence[str], parts: list[Part]
    ) -> None:
        """`split` reads a copy. The source's `secrets` stay out of hashes, which could confirm a guess."""
        self.document, self.text, self.split, self.secrets, self.all = document, document.text, split, secrets, parts
        # Whether its pieces are messages, which are found by their names and not by their order.
        self.by_name = parts[-1].name == _END
        self.numbers = {part.name: number for number, part in enumerate(parts)} if self.by_name else {}

    @classmethod
    def of_source(cls, document: Document, split: Callable[[str], Document], may_hold_secrets: bool = True) -> "Parts":
        text, pieces = document.text, list(enumerate(document.pieces))
        # Without the job's variables, so that every machine gets the same hashes.
        spans = SecretScanner({}).find(text) if may_hold_secrets else []
        # One with a blank line in it, such as a private key, lies in several parts.
        secrets = {each for start, end, _ in spans for each in text[start:end].split("\n\n") if each.strip()}
        parts = _named(text, pieces) if pieces and pieces[0][1].name else _in_order(text, pieces)
        return cls(document, split, sorted(secrets, key=lambda each: (-len(each), each)), parts)

    def of_copy(self, text: str, recorded: Container[str] = ()) -> "Parts":
        """A message counts as markup if the source lacks its name, and the name's hash is not `recorded`."""
        copy = self.split(text)
        pieces = list(enumerate(copy.pieces))
        if self.by_name:
            pieces = [(n, each) for n, each in pieces if each.name in self.numbers or name_hash(each.name) in recorded]
        return Parts(copy, self.split, self.secrets, (_named if self.by_name else _in_order)(copy.text, pieces))

    def __getitem__(self, where: range) -> list[Part]:
        return self.all[where.start : where.stop]

    @cached_property
    def hashes(self) -> list[str]:
        """What identifies each part of a source."""
        return [self._source_hash(part) for part in self.all]

    def raw(self, where: range) -> str:
        return self.text[self.all[where.start].start : self.all[where.stop - 1].end] if where else ""

    def has_secrets_in(self, where: range, copy: str) -> bool:
        """The hashes say nothing of secrets, so one that has been changed shows only here."""
        raw = self.raw(where)
        return all(secret in copy for secret in self.secrets if secret in raw)

    def around(self, part: Part) -> tuple[str, str]:
        return self.text[part.start : part.words_start], self.text[part.words_end : part.end]

    def words(self, part: Part) -> str:
        if part.piece is None:
            return self.text[part.words_start : part.words_end]
        return self.document.words(self.document.pieces[part.piece])

    def kind(self, number: int) -> tuple[bool, frozenset[str]]:
        """Roughly: code, a cell, a heading, a quotation, or other text."""
        part = self.all[number]
        return part.piece is None, frozenset("|#>") & set(self.around(part)[0])

    def within(self, part: Part) -> Sequence[Piece]:
        """The pieces that count as markup before it."""
        pieces = self.document.pieces
        first, last = (bisect_left(pieces, at, key=lambda piece: piece.start) for at in (part.start, part.words_start))
        return pieces[first:last]

    def name_before(self, number: int) -> str:
        return self.all[number - 1].name if number else ""

    def quote(self, where: range, with_markup: bool = False) -> Quote:
        first, last = self.all[where.start], self.all[where.stop - 1]
        start, end = (first.start, last.end) if with_markup else (first.words_start, last.words_end)
        text = self.text[start:end].lstrip()
        return Quote(bisect_left(self._line_ends, end - len(text)) + 1, text.rstrip())

    def starts_line(self, number: int) -> bool:
        return "\n" in self.around(self.all[number])[0]

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]

    def _source_hash(self, part: Part) -> str:
        if part.piece is None:
            return self.output_hash(part)
        piece = self.document.pieces[part.piece]
        text = self._without_secrets(f"{piece.text}\0{piece.about}")
        return (name_hash(piece.name) if self.by_name else "") + short_hash(text, _LENGTH + 1)

    def output_hash(self, part: Part, words: str | None = None) -> str:
        """It stays the same when a formatter wraps the text, or spells its emphasis and escapes another way."""
        words = self._without_secrets(self.words(part) if words is None else words)
        if part.piece is None:
            words = _unstyled(words)
        elif not self.by_name:
            words = words.replace("_", "*").replace("\\", "")
        return short_hash(part.name + words, _LENGTH)

    def markup_hash(self, where: range) -> str:
        """What leads from one message to the next depends on both."""
        markup = "\0".join(["\0".join(self.around(part)) for part in self[where]])
        return _markup_hash(self.name_before(where.start), self._without_secrets(markup))

    def check(self, where: range) -> str:
        return short_hash(self._without_secrets(self.raw(where)), 3)

    def _without_secrets(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "")
        return text


def name_hash(name: str) -> str:
    return short_hash(name, NAME_LENGTH)


def is_of_piece(source_hash: str) -> bool:
    return len(source_hash) > _LENGTH


@lru_cache(maxsize=256)
def _markup_hash(before: str, markup: str) -> str:
    return short_hash(before + _unstyled(_BULLET.sub("\1", markup)), 3)


def _unstyled(text: str) -> str:
    return text.encode(errors="replace").translate(None, _STYLE).decode()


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
