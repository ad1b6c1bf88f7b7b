"""CSV and TSV. Further cells are added to a record's own text, so that the user's cells stay as they were written."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from modelcache.base.errors import UsageError
from modelcache.base.files import with_plain_line_ends
from modelcache.base.jsontext import Json
from modelcache.inputs.split.rows.cells import cell
from modelcache.inputs.split.rows.table import ERROR, MAX_RECORD_CHARACTERS, Lines, Record, free_names

# Where two fit equally well, the earlier is the less likely to be part of a column's name.
_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 200
_STRAY_CELL = "it has a cell in a column that the header does not name"


class _Dialect(NamedTuple):
    separator: str
    has_quoting: bool = True
    # Whether a space follows each separator, as when people type a table.
    is_spaced: bool = False


class _Row(NamedTuple):
    line: int
    # With its line end.
    text: str
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


class _QuoteError(UsageError):
    pass


class CsvTable:
    def __init__(self, lines: Lines, reply_fields: Sequence[str] | str, is_tsv: bool) -> None:
        csv.field_size_limit(MAX_RECORD_CHARACTERS)
        self._lines, self._reply_fields = lines, reply_fields
        declared = re.fullmatch(r'(?i)"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', next(iter(lines), ""))
        self._declaration = declared[0] if declared else ""
        self._dialect = _Dialect(declared[1] if declared else self._likeliest_separator(is_tsv))
        try:
            self._survey()
        except _QuoteError:
            # Databases and scripts write TSV in which a quote is a character like any other.
            plain = _Dialect("\t", has_quoting=False)
            if self._dialect.separator != "\t" or len({len(row.cells) for row in self._filled_rows(plain)}) > 1:
                raise
            self._dialect = plain
            self._survey()
        fields = [reply_fields] if isinstance(reply_fields, str) else reply_fields
        self.added = free_names([*fields, ERROR], [*self.columns, *map(str.strip, self._header.cells)])

    def records(self) -> Iterator[Record]:
        for row in self._rows(self._dialect):
            if row.line <= self._header.line:
                continue
            if row.is_blank:
                yield Record(row.line, self._padded(row) if row.cells else "")
            elif self._has_stray_cell(row):
                fault = f"{_STRAY_CELL}; name that column, or put quotes around text with {self._dialect.separator!r}"
                yield Record(row.line, self._padded(row), fault=fault)
            else:
                cells = row.cells + [""] * (self._width - len(row.cells))
                fields = {name: with_plain_line_ends(cells[place]) for name, place in self.columns.items()}
                yield Record(row.line, self._padded(row), fields)

    def head(self) -> str:
        # The output is UTF-8, which Excel knows only by this mark.
        has_bom = self._lines.has_bom or codecs.lookup(self._lines.encoding).name != "utf-8"
        return "\ufeff" * has_bom + self._above_header + self._line(self._padded(self._header), self.added)

    def written(self, record: Record, response: Any, error: str) -> str:
        if not record.text:
            return self._line_end
        if isinstance(self._reply_fields, str):
            return self._line(record.text, [response, error])
        reply = response if isinstance(response, dict) else {}
        return self._line(record.text, [*map(reply.get, self._reply_fields), error])

    def response_in(self, added: Json) -> Any:
        cells = [added[name] for name in self.added[:-1]]
        return cells[0] if isinstance(self._reply_fields, str) else dict(zip(self._reply_fields, cells, strict=True))

    def _line(self, text: str, values: Sequence[Any]) -> str:
        separator, has_quoting, _ = self._dialect
        return separator.join([text, *(cell(value, separator, has_quoting) for value in values)]) + self._line_end

    def _padded(self, row: _Row) -> str:
        return row.text.rstrip("\r\n") + self._dialect.separator * (self._width - len(row.cells))

    def _has_stray_cell(self, row: _Row) -> bool:
        return any(text.strip() for place, text in enumerate(row.cells) if place not in self._named)

    def _survey(self) -> None:
        """Read the header, and go through all rows for what would make the file unreadable."""
        if not (header := next(self._filled_rows(self._dialect), None)):
            raise UsageError(f"{self._lines.name} is empty, so there is nothing to ask about")
        if len(header.cells) > 1 and all(name.startswith(" ") for name in header.cells[1:]):
            self._dialect = self._dialect._replace(is_spaced=True)
        self._above_header, rows = self._declaration, self._rows(self._dialect)
        while (header := next(rows)).is_blank:
            self._above_header += header.text
        self._header, self._width, self.columns = header, len(header.cells), _columns(header.cells)
        self._line_end = header.text[len(header.text.rstrip("\r\n")) :] or "\n"
        self._named = set(self.columns.values())
        first_stray, strays, filled, first_is_used = 0, 0, 0, False
        for row in rows:
            self._width = max(self._width, len(row.cells))
            if not row.is_blank:
                filled += 1
                first_is_used = first_is_used or bool(row.cells[0].strip())
                if self._has_stray_cell(row):
                    first_stray, strays = first_stray or row.line, strays + 1
        if not first_is_used:
            self.columns.pop("", None)
        if strays * 2 > filled:
            raise self._lines.refusal(
                first_stray,
                f"{_STRAY_CELL}, like most rows; line {header.line} must name every column, with no title above it",
            )

    def _likeliest_separator(self, is_tsv: bool) -> str:
        def fit(separator: str) -> tuple[bool, float, int]:
            widths: list[int] = []
            with suppress(_QuoteError):
                widths.extend(len(row.cells) for row in islice(self._filled_rows(_Dialect(separator)), _SAMPLE_ROWS))
            if is_tsv and separator != "\t" and (len(set(widths)) != 1 or widths[0] == 1):
                return False, -1, 0  # Only a perfect fit outweighs the file's name.
            if widths and widths[0] > 1:
                return True, widths.count(widths[0]) / len(widths), widths[0]
            # A header of one cell is a title, if most rows have more. The survey then refuses the file.
            return False, sum(width > 1 for width in widths) * 2 > len(widths), separator == ","

        return max(_SEPARATORS, key=fit)

    def _filled_rows(self, dialect: _Dialect) -> Iterator[_Row]:
        return (row for row in self._rows(dialect) if not row.is_blank)

    def _rows(self, dialect: _Dialect) -> Iterator[_Row]:
        taken: list[str] = []
        number = 2 if self._declaration else 1

        def take() -> Iterator[str]:
            for line in islice(self._lines, number - 1, None):
                if fault := self._lines.fault_in(line):
                    raise self._lines.refusal(number + len(taken), fault)
                taken.append(line)
                yield line

        quote = '"' if dialect.has_quoting else None
        try:
            for cells in csv.reader(
                take(), delimiter=dialect.separator, quotechar=quote, skipinitialspace=dialect.is_spaced, strict=True
            ):
                yield _Row(number, "".join(taken), cells)
                number += len(taken)
                taken.clear()
        except csv.Error as error:
            raise _QuoteError(
                f"{self._lines.name}:{number}: a quoted cell does not end as it should ({error}); "
                'close it with ", and write each quote inside it as ""'
            ) from None


def _columns(header: Sequence[str]) -> dict[str, int]:
    """Each column's place. Only the first may have no name, as pandas and R write their index."""
    named = {place: " ".join(name.split()) for place, name in enumerate(header) if name.strip() or place == 0}
    counts, seen = Counter(named.values()), Counter[str]()
    columns: dict[str, int] = {}
    for place, name in named.items():
        seen[name] += 1
        # Equal names are all numbered, so that a template cannot take one of them for the other.
        is_unique = counts[name] == 1
        columns[name if is_unique else free_names([f"{name}_{seen[name]}"], [*counts, *columns])[0]] = place
    return columns
