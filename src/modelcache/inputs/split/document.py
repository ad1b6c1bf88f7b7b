"""A file as the pieces that a model rewrites, with every other byte kept."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

# Where a stretch of text starts and ends, and what takes its place.
Edit = tuple[int, int, str]


class Piece(NamedTuple):
    # What is asked, in a form that re-wrapping, indenting and quoting do not change. It is never blank.
    text: str
    # Where its answer goes in the document's text. Pieces are in order, and do not overlap.
    start: int
    end: int
    # A message's key, the same in a source and its copy. Empty where only the order identifies a piece.
    name: str = ""
    # Sent, and part of the key: what makes equal texts need different answers, such as a plural form.
    about: str = ""
    # Sent, and no part of the key: where it stands, such as the page's title and the heading above.
    context: tuple[str, ...] = ()


class Document(Protocol):
    """Making one raises UsageError for a text that is not of its kind."""

    # With LF line ends and no BOM.
    text: str
    pieces: list[Piece]

    def fit(self, piece: Piece, reply: str) -> str:
        """The reply as it is written in the piece's place, or ContractError if it cannot stand there."""

    def words(self, piece: Piece) -> str:
        """What stands in the piece's place now, as the reply that `fit` would write that way."""
        return piece.text

    def words_after(self, piece: Piece, fitted: str) -> str | None:
        """What `words` will give in a copy that has this text. None if only splitting the copy can tell."""
        return None


def with_answers(document: Document, fitted: Sequence[str | None]) -> str:
    """The text with each piece replaced. One that has None stays as it is."""
    pairs = zip(document.pieces, fitted, strict=True)
    return edited(document.text, [(piece.start, piece.end, answer) for piece, answer in pairs if answer is not None])


def edited(text: str, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        parts += text[position:start], new
        position = end
    return "".join([*parts, text[position:]])


class _Whole(Document):
    def __init__(self, text: str, pieces: list[Piece]) -> None:
        self.text, self.pieces = text, pieces

    def fit(self, piece: Piece, reply: str) -> str:
        return reply.strip("\n")


def whole(text: str, path: str) -> Document:
    """A file that no mode fits, as one piece, less the line ends around it. A blank file has none."""
    words = text.strip("\n")
    start = len(text) - len(text.lstrip("\n"))
    return _Whole(text, [Piece(words, start, start + len(words))] if words.strip() else [])
