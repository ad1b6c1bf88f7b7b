"""A file as the pieces that a model rewrites, with every other byte kept."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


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
    pieces: Sequence[Piece]

    def fit(self, piece: Piece, reply: str) -> str:
        """The reply as it is written in the piece's place, or ContractError if it cannot stand there."""

    def words(self, piece: Piece) -> str:
        """What stands in the piece's place now, as the reply that `fit` would write that way."""

    def words_after(self, piece: Piece, fitted: str) -> str | None:
        """What `words` will give in a copy that has this text. None if only splitting the copy can tell."""
        return None


def with_answers(document: Document, fitted: Sequence[str | None]) -> str:
    """The text with each piece replaced. One that has None stays as it is."""
    parts: list[str] = []
    position = 0
    for piece, answer in zip(document.pieces, fitted, strict=True):
        if answer is not None:
            parts += document.text[position : piece.start], answer
            position = piece.end
    return "".join([*parts, document.text[position:]])


class _Whole(Document):
    def __init__(self, text: str, pieces: Sequence[Piece]) -> None:
        self.text = text
        self.pieces = pieces

    def fit(self, piece: Piece, reply: str) -> str:
        return reply.strip("\n")

    def words(self, piece: Piece) -> str:
        return piece.text


def whole(text: str, path: str) -> Document:
    """A file that no mode fits, as one piece, less the line ends around it. A blank file has none."""
    words = text.strip("\n")
    start = len(text) - len(text.lstrip("\n"))
    return _Whole(text, [Piece(words, start, start + len(words))] if words.strip() else [])
