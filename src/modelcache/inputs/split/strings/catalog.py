"""What the formats share: messages as pieces, and the checks that a reply passes before it is written."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from modelcache.base import jsontext
from modelcache.base.errors import ContractError, UsageError
from modelcache.inputs.split.document import Document, Piece
from modelcache.inputs.split.faults import refuse_any
from modelcache.inputs.split.strings import arguments, icu

_LONGEST_NOTE = 400
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
# YAML allows these only as escapes, or reads them as line ends.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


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
    # Whether the file says that it is a format string, whatever it looks like.
    is_printf: bool = False


class Catalog(Document):
    def __init__(self, text: str, path: str) -> None:
        self.text = text
        self.pieces = []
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
        self.pieces.append(Piece(text, slot.start, slot.end, name, notes, context))

    def fit(self, piece: Piece, reply: str) -> str:
        slot, reply = self._slots[piece.start], reply.strip()
        if not reply:
            raise ContractError("it is empty")
        if reply == slot.value.strip():
            return self.text[piece.start : piece.end]
        if _HALF_CHARACTER.search(reply):
            raise ContractError("it has half of a surrogate pair")
        refuse_any(arguments.faults(reply, piece.text, self._is_icu, slot.is_plural, slot.is_printf))
        before, _, after = slot.source.partition(piece.text)
        return slot.write(before + reply + after)

    def words(self, piece: Piece) -> str:
        return self._slots[piece.start].value.strip()


def quoted(value: str) -> str:
    """A string that JSON and YAML read alike."""
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", jsontext.dumps(value))


def invalid(path: str, text: str, position: int, problem: str) -> UsageError:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return UsageError(f"{path or 'the input'}, line {line}, column {column}: {problem}")
