"""A table as a stream of records, which can be written back with an answer beside each."""

import io
from collections.abc import Collection, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple, Protocol

from modelcache.base.contract import Schema
from modelcache.base.errors import UsageError
from modelcache.base.jsontext import Json
from modelcache.base.wording import option

MAX_RECORD_CHARACTERS = 16_000_000
RESPONSE, ERROR = "response", "error"
# With one of these, a reply may have fields that `properties` does not name.
_OPENS_AN_OBJECT = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


class Record(NamedTuple):
    # Where it starts in the file.
    line: int
    # As it was written, without its line end.
    text: str
    # None for a blank row, and for one that has a fault.
    fields: Json | None = None
    fault: str = ""


class Table(Protocol):
    """Making one reads the whole file, and raises UsageError if it is no table."""

    # The names of the fields that `written` adds. The last is the error's.
    added: list[str]

    @property
    def columns(self) -> Collection[str]:
        """The names of the fields. In JSON Lines, a record may lack some."""

    def records(self) -> Iterator[Record]:
        """Only while the file is open."""

    def head(self) -> str:
        """What is written before the first record."""

    def written(self, record: Record, response: Any, error: str) -> str:
        """The record with its answer or its error, and its line end."""

    def response_in(self, added: Json) -> Any:
        """The response that `written` wrote as these fields."""


class Lines:
    """A file's lines with their ends, as often as they are wanted."""

    def __init__(self, stream: BinaryIO, name: str, encoding: str) -> None:
        self.name, self.encoding, self.has_bom = name, encoding, False
        # A bad byte is kept, so that a message can name its line.
        self._text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")

    def __iter__(self) -> Iterator[str]:
        self._text.seek(0)
        try:
            for number, line in enumerate(iter(lambda: self._text.readline(MAX_RECORD_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_RECORD_CHARACTERS:
                    raise self.refusal(number, f"it is over the limit of {MAX_RECORD_CHARACTERS:,} characters")
                if number == 1:
                    self.has_bom = line.startswith("\ufeff")
                yield line.removeprefix("\ufeff")  # Files that were joined have one further down.
        except UnicodeError:
            raise UsageError(f"{self.name}: {self._not_text()}") from None

    def fault_in(self, text: str) -> str:
        try:
            return self._not_text(" (it has NUL bytes)") if b"\0" in text.encode() else ""
        except UnicodeEncodeError:
            return self._not_text()

    def refusal(self, line: int, fault: str) -> UsageError:
        return UsageError(f"{self.name}:{line}: {fault}")

    def _not_text(self, why: str = "") -> str:
        return (
            f"it is not {self.encoding.upper()} text{why}; save it as UTF-8, or name its encoding with "
            f'{option("encoding")}, such as cp1252, or utf-16 for a spreadsheet\'s "Unicode text"'
        )


def free_names(wanted: Sequence[str], columns: Collection[str]) -> list[str]:
    """Names for further columns. One that is taken, in whatever case, gets a number."""
    taken, names = {name.casefold() for name in columns}, []
    for base in wanted:
        name, number = base, 1
        while name.casefold() in taken:
            name = f"{base}_{(number := number + 1)}"
        taken.add(name.casefold())
        names.append(name)
    return names


def reply_columns(contract: Schema, field: str | None) -> list[str] | str:
    """The fields that each get a column, or the name of one column for all that is delivered."""
    names = contract.get("properties")
    is_closed = contract.get("type", "object") == "object" and not any(map(contract.get, _OPENS_AN_OBJECT))
    return list(names) if field is None and is_closed and isinstance(names, dict) and names else field or RESPONSE
