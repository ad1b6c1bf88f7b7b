"""What the SQL code needs of SQLite or PostgreSQL, and the tables that both hold.

Statements are written once, with `?` for a value and `NOW` for the database's own clock in seconds.
"""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from modelcache.base.errors import StoreError
from modelcache.cache.stores.schema import DATABASE_VERSION, STEPS

DEFAULT_NAMESPACE = "default"
# After a failure that may have been slow, so that not every request pays for it.
REST_SECONDS = 2.0

Rows = list[tuple[Any, ...]]
# The rows that a statement gave, and how many it changed.
Done = tuple[Rows, int]
Execute = Callable[[str], Rows]
T = TypeVar("T")

# SQLite before 3.32 takes 999 values in a statement.
_MAX_VALUES = 990
_TRIAL_BYTES = 1_000_000
_TRIAL = "INSERT INTO leases VALUES ('trial', ?, 0) ON CONFLICT (name) DO UPDATE SET holder = excluded.holder"


class Returning(NamedTuple):
    """What to read of the row that a statement wrote. SQLite before 3.35 has no RETURNING, and must find it again."""

    columns: str
    # A table and the condition for that row, with its values.
    source: str
    values: Sequence[Any] = ()


class DatabaseDownError(StoreError):
    """The database as a whole is failing, and not just one statement."""


class Database(ABC):
    """Safe to share between threads. Each statement is a transaction of its own, and may raise StoreError."""

    # For people, and without credentials.
    location: str
    # Whether a read is so quick that an event loop may wait for it.
    is_local: bool
    # This dialect's types for WORD and BYTES, and a query for the names of its tables.
    _WORD: str
    _BYTES: str
    _TABLE_NAMES: str

    def __init__(self) -> None:
        # Reads and writes fail apart: a full disk still serves hits.
        self._failures: dict[bool, tuple[float, str]] = {}
        # From a failure until `check_recovery` passes.
        self.is_failing = False
        self._next_trial = 0.0

    def read(self, sql: str, values: Sequence[Any] = (), *, slow: bool = False) -> Rows:
        """`slow` is for upkeep, which may go through a whole table."""
        return self._guarded(sql, values, False, slow, None)[0]

    def write(self, sql: str, values: Sequence[Any] = (), *, slow: bool = False) -> int:
        """How many rows it changed."""
        return self._guarded(sql, values, True, slow, None)[1]

    def write_row(self, sql: str, values: Sequence[Any], returning: Returning) -> Rows:
        """The row as this statement left it, or none if it changed nothing."""
        return self._guarded(sql, values, True, False, returning)[0]

    def has_table(self, name: str) -> bool:
        """Upkeep may meet a database of an earlier version."""
        return (name,) in self.read(self._TABLE_NAMES)

    def check_recovery(self) -> None:
        """Raise StoreError while it is still failing. A full disk takes small writes, so this tries a large one."""
        if self.is_failing:
            if time.monotonic() < self._next_trial:
                raise DatabaseDownError(f"the database {self.location} is still failing")
            self._next_trial = time.monotonic() + REST_SECONDS
            for filler in (os.urandom(_TRIAL_BYTES // 2).hex(), ""):
                self._execute(_TRIAL, (filler,), True, False, None)
            self._failures.clear()
            self.is_failing = False

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _execute(self, sql: str, values: Sequence[Any], writes: bool, slow: bool, row: Returning | None) -> Done: ...

    @abstractmethod
    def _setting_up(self) -> AbstractContextManager[Execute]:
        """A transaction that excludes other processes that are starting."""

    def _check_schema(self, create: bool) -> None:
        """Only the gate migrates. Upkeep works on every version, and may run beside a gate of an earlier release."""
        with self._setting_up() as execute:
            version = 0
            if ("modelcache_schema",) in execute(self._TABLE_NAMES):
                version = execute("SELECT max(version) FROM modelcache_schema")[0][0]
                if version not in range(1, DATABASE_VERSION + 1):
                    raise StoreError(
                        f"{self.location} has schema version {version}, and this release knows {DATABASE_VERSION}; "
                        "upgrade modelcache, or use another database"
                    )
            elif not create:
                raise StoreError(f"{self.location} is not a gate's database; check its name")
            for step in STEPS[version:] if create else ():
                for sql in step:
                    typed = sql.replace("WORD", f"{self._WORD} NOT NULL").replace("BYTES", self._BYTES)
                    execute(typed.replace("SECONDS", "DOUBLE PRECISION NOT NULL"))

    def _guarded(self, sql: str, values: Sequence[Any], writes: bool, slow: bool, row: Returning | None) -> Done:
        if failure := self._failures.get(writes):
            if time.monotonic() < failure[0]:
                raise DatabaseDownError(failure[1])
            self._rest(writes, failure[1])  # This one statement finds out, while the others still fail at once.
        try:
            done = self._execute(sql, values, writes, slow, row)
        except DatabaseDownError as error:
            self._rest(writes, str(error))
            raise
        if failure:
            self._failures.clear()
        return done

    def _rest(self, writes: bool, why: str) -> None:
        self.is_failing = True
        for kind in {writes, True}:  # What cannot be read cannot be written either.
            self._failures[kind] = time.monotonic() + REST_SECONDS, why


def chunks(items: Sequence[T], values_each: int = 1) -> Iterator[Sequence[T]]:
    """Pieces small enough for one statement."""
    size = _MAX_VALUES // values_each
    return (items[start : start + size] for start in range(0, len(items), size))


def slots(count: int, each: str = "?") -> str:
    return ",".join([each] * count)
