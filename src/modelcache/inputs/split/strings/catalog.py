"""What the formats share: messages as pieces, and the checks that a reply passes before it is written."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from modelcache.base import jsontext
from modelcache.base.errors import ContractError, UsageError
from modelcache.inputs.split.document import Document, Piece
from modelcache.inputs.split.strings import arguments, icu

_MOST_FAULTS = 3
_LONGEST_NOTE = 400
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
# YAML allows these only as escapes, or reads them as line ends.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

Edit = tuple[int, int, str]


class Slot(NamedTuple):
    """The place of one string in a file."""

    start: int
    end: int
    # What is to be translated, with the white space around it.
    source: str
    # What stands there now. Only in a PO file is that not the source.
    value: str
    # Quotes a string for this place.
    write: Callable[[str], str]
    is_plural: bool = False


class Catalog(Document):
    def __init__(self, text: str, path: str) -> None:
        self.text = text
        self._pieces: list[Piece] = []
        self.pieces: Sequence[Piece] = self._pieces
        self._path = path
        self._slots: dict[int, Slot] = {}
        self._names: Counter[str] = Counter()
        self._is_icu = icu.has_choice(text)

    def add(self, slot: Slot, name: str, about: Iterable[str], context: tuple[str, ...] = ()) -> None:
        """A backslash in `name` must be followed by no digit, since that tells equal names apart."""
        # Strings without words count too, so that a name does not depend on what other strings say.
        self._names[name] += 1
        if (seen := self._names[name]) > 1 or not name:
            name += f"\\{seen}"
        text = slot.source.strip()
        if not arguments.has_words(text):
            return
        notes = "; ".join(" ".join(note.split())[:_LONGEST_NOTE] for note in about if note)
        if _HALF_CHARACTER.search(text + name + notes):
            raise invalid(self._path, self.text, slot.start, "a \\u escape is half of a surrogate pair")
        self._slots[slot.start] = slot
        self._pieces.append(Piece(text, slot.start, slot.end, name, notes, context))

    def fit(self, piece: Piece, reply: str) -> str:
        slot, reply = self._slots[piece.start], reply.strip()
        if not reply:
            raise ContractError("it is empty")
        if reply == slot.value.strip():
            return self.text[piece.start : piece.end]
        if _HALF_CHARACTER.search(reply):
            raise ContractError("it has half of a surrogate pair")
        faults = arguments.faults(reply, piece.text, is_icu=self._is_icu, is_plural=slot.is_plural)
        if found := list(islice(faults, _MOST_FAULTS)):
            raise ContractError("; ".join(found))
        before, _, after = slot.source.partition(piece.text)
        return slot.write(before + reply + after)

    def words(self, piece: Piece) -> str:
        return self._slots[piece.start].value.strip()


def quoted(value: str) -> str:
    """A string that JSON and YAML read alike."""
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", jsontext.dumps(value))


def edited(text: str, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        parts += text[position:start], new
        position = end
    return "".join([*parts, text[position:]])


def invalid(path: str, text: str, position: int, problem: str) -> UsageError:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return UsageError(f"{path or 'the input'}, line {line}, column {column}: {problem}")
