"""The rows of a run and their answers, in a temporary database, so that memory does not grow with their number."""

import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from modelcache.cache.outcome import Outcome
from modelcache.inputs.split.rows.table import Record

T = TypeVar("T")

CHUNK_ROWS, CHUNK_CHARACTERS = 1000, 2_000_000

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE rows (position INTEGER PRIMARY KEY, source INTEGER, row BLOB, outcome BLOB, hit_version TEXT);
CREATE INDEX rows_of_source ON rows (source);
CREATE TABLE waiting (position INTEGER PRIMARY KEY, key TEXT, failed_at REAL, was_answered INTEGER, created_at REAL);
CREATE TABLE asked (key TEXT PRIMARY KEY, outcome BLOB);
"""
_QUEUE = """
CREATE TABLE queue AS SELECT position, is_repeat FROM (
    SELECT *, key IS NOT NULL AND row_number() OVER (PARTITION BY key ORDER BY position) > 1 AS is_repeat FROM waiting
) ORDER BY is_repeat, failed_at, was_answered, created_at, position
"""


class Row(NamedTuple):
    # Among the rows of all tables, and the table's among the tables.
    position: int
    source: int
    record: Record


class Spool:
    """Only this process can reach its file, which is removed as soon as it is made."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def put(self, row: Row, outcome: Outcome | None, hit_version: str | None = None) -> None:
        values = row.position, row.source, pickle.dumps(row), pickle.dumps(outcome), hit_version
        self._database.execute("REPLACE INTO rows VALUES (?, ?, ?, ?, ?)", values)

    def rows(self, source: int) -> Iterator[tuple[Row, Outcome | None]]:
        query = "SELECT row, outcome FROM rows WHERE source = ? ORDER BY position"
        for row, outcome in self._database.execute(query, (source,)):
            yield pickle.loads(row), pickle.loads(outcome)

    def wait(self, row: Row, key: str | None, urgency: tuple[float, bool, float]) -> None:
        """Note that a row needs a call. Rows with one key share it, and None is for a row that shares with no other."""
        self._database.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?)", (row.position, key, *urgency))

    def wait_again(self, versions: Iterable[str]) -> None:
        """Take back the hits that these model versions gave."""
        statement = "INSERT INTO waiting SELECT position, NULL, 0, 0, 0 FROM rows WHERE hit_version = ?"
        self._database.executemany(statement, [(version,) for version in versions])

    def count_waiting(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM waiting").fetchone()[0])

    def take_waiting(self) -> Iterator[tuple[Row, Outcome]]:
        """The most urgent first. Those that repeat another's key come last, so that they do not thin out the packs."""
        self._database.executescript(f"DROP TABLE IF EXISTS queue; {_QUEUE}; DELETE FROM waiting")
        query = "SELECT row, outcome FROM rows WHERE position = ?"
        for position in self._database.execute("SELECT position FROM queue ORDER BY rowid"):
            row, outcome = self._database.execute(query, position).fetchone()
            yield pickle.loads(row), pickle.loads(outcome)

    def note_asked(self, key: str, outcome: Outcome) -> None:
        self._database.execute("INSERT OR IGNORE INTO asked VALUES (?, ?)", (key, pickle.dumps(outcome)))

    def asked(self, key: str) -> Outcome | None:
        found = self._database.execute("SELECT outcome FROM asked WHERE key = ?", (key,)).fetchone()
        return pickle.loads(found[0]) if found else None


def in_chunks(things: Iterable[T], text_of: Callable[[T], str]) -> Iterator[list[T]]:
    chunk: list[T] = []
    size = 0
    for thing in things:
        chunk.append(thing)
        size += len(text_of(thing))
        if len(chunk) >= CHUNK_ROWS or size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
