"""What the SQL code needs of SQLite or PostgreSQL, and the tables that both hold.

Statements are written once, with `?` for a value and `NOW` for the database's own clock in seconds.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from modelcache.errors import StoreError, UsageError

SCHEMA_VERSION = 1
DEFAULT_NAMESPACE = "default"
# After a failure that may have been slow, so that not every request pays for it.
REST_SECONDS = 2.0

Rows = list[tuple[Any, ...]]
Execute = Callable[[str], Rows]
T = TypeVar("T")

_CHUNK = 500
_TABLES = (
    "CREATE TABLE modelcache_schema (version INTEGER NOT NULL)",
    f"INSERT INTO modelcache_schema VALUES ({SCHEMA_VERSION})",
    # The entry comes last, so that reading the other columns never has to step over it.
    """CREATE TABLE responses (
        namespace WORD, key WORD, created_at WORD, used_at SECONDS, size BIGINT NOT NULL, entry BYTES NOT NULL,
        PRIMARY KEY (namespace, key))""",
    "CREATE INDEX responses_by_age ON responses (created_at, size)",
    """CREATE TABLE model_versions (
        namespace WORD, route WORD, version WORD, seen_at SECONDS, PRIMARY KEY (namespace, route, version))""",
    "CREATE TABLE last_keys (namespace WORD, name WORD, key WORD, used_at SECONDS, PRIMARY KEY (namespace, name))",
    """CREATE TABLE tallies (
        namespace WORD, day WORD, job WORD, prompt WORD, reason WORD, cause WORD, result WORD,
        requests BIGINT NOT NULL, rejected BIGINT NOT NULL, tokens BIGINT NOT NULL, seconds SECONDS, used_at SECONDS,
        PRIMARY KEY (namespace, day, job, prompt, reason, cause, result))""",
    "CREATE TABLE leases (name WORD PRIMARY KEY, holder WORD, expires_at SECONDS)",
    "CREATE TABLE daily_calls (caller WORD, day WORD, calls BIGINT NOT NULL, PRIMARY KEY (caller, day))",
    "CREATE TABLE turns (name WORD PRIMARY KEY, next_at SECONDS)",
)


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
        # When a namespace's route answered as a version, if that could not be written. Lookups must still know.
        self.unwritten_versions: dict[tuple[str, str, str], float] = {}

    def read(self, sql: str, values: Sequence[Any] = (), *, slow: bool = False) -> Rows:
        """`slow` is for upkeep, which may go through a whole table."""
        return self._guarded(sql, values, False, slow)

    def write(self, sql: str, values: Sequence[Any] = (), *, slow: bool = False) -> Rows:
        return self._guarded(sql, values, True, slow)

    @property
    def is_failing(self) -> bool:
        return bool(self._failures)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _execute(self, sql: str, values: Sequence[Any], writes: bool, slow: bool) -> Rows: ...

    @abstractmethod
    def _setting_up(self) -> AbstractContextManager[Execute]:
        """A transaction that excludes other processes that are starting."""

    def _check_schema(self, create: bool) -> None:
        with self._setting_up() as execute:
            if ("modelcache_schema",) in execute(self._TABLE_NAMES):
                if (version := execute("SELECT max(version) FROM modelcache_schema")[0][0]) != SCHEMA_VERSION:
                    raise StoreError(
                        f"{self.location} has schema version {version}, and this release knows {SCHEMA_VERSION}; "
                        "upgrade modelcache, or use another database"
                    )
            elif not create:
                raise StoreError(f"{self.location} is not a gate's database; check its name")
            else:
                for sql in _TABLES:
                    typed = sql.replace("WORD", f"{self._WORD} NOT NULL").replace("BYTES", self._BYTES)
                    execute(typed.replace("SECONDS", "DOUBLE PRECISION NOT NULL"))

    def _guarded(self, sql: str, values: Sequence[Any], writes: bool, slow: bool) -> Rows:
        if failure := self._failures.get(writes):
            if time.monotonic() < failure[0]:
                raise DatabaseDownError(failure[1])
            self._rest(writes, failure[1])  # This one statement finds out, while the others still fail at once.
        try:
            rows = self._execute(sql, values, writes, slow)
        except DatabaseDownError as error:
            self._rest(writes, str(error))
            raise
        if failure:
            self._failures.clear()
        return rows

    def _rest(self, writes: bool, why: str) -> None:
        for kind in {writes, True}:  # What cannot be read cannot be written either.
            self._failures[kind] = time.monotonic() + REST_SECONDS, why


def open_database(target: str, *, create: bool) -> Database:
    """`target` is a SQLite path or a postgresql:// URL. Without `create`, it must be a gate's database already."""
    if target.startswith(("postgresql://", "postgres://")):
        try:
            from modelcache.stores.postgres import PostgresDatabase
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        return PostgresDatabase(target, create)
    if "://" in target or "password=" in target or target == ":memory:":
        raise UsageError("the database must be the path of a SQLite file, or a postgresql:// URL")
    from modelcache.stores.sqlite import SqliteDatabase

    return SqliteDatabase(target, create)


def missing_extra(what: str, extra: str) -> UsageError:
    return UsageError(f"{what} needs the {extra} extra; in a checkout of modelcache, run: pip install '.[{extra}]'")


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Pieces small enough for one statement."""
    return (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))


def slots(count: int, each: str = "?") -> str:
    return ",".join([each] * count)
