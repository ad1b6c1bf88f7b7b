"""--split rows: opening a table, whichever its format."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from modelcache.base.files import not_empty
from modelcache.inputs.split.rows.csv_file import CsvTable
from modelcache.inputs.split.rows.jsonl_file import JsonLinesTable
from modelcache.inputs.split.rows.table import Lines, Table


@contextmanager
def open_table(stream: BinaryIO, name: str, encoding: str, reply_fields: Sequence[str] | str) -> Iterator[Table]:
    """`reply_fields` are those that each get a column, or the name of one column for the whole reply."""
    # It is read more than once, which a pipe does not allow, and must not change in between.
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        lines = Lines(copy, name, encoding)
        start = not_empty(next((line.lstrip() for line in lines if line.strip()), ""), name)
        suffix = name.rpartition(".")[2].lower()
        if suffix in ("jsonl", "ndjson", "json") or (start.startswith(("{", "[{")) and suffix not in ("csv", "tsv")):
            yield JsonLinesTable(lines)
        else:
            yield CsvTable(lines, reply_fields, is_tsv=suffix in ("tsv", "tab"))
