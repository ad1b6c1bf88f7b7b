"""The store as rows of a SQLite or PostgreSQL database, in namespaces that share nothing."""

import json
import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import chain, zip_longest

from modelcache.base.errors import UsageError, missing_extra
from modelcache.cache.entry import CLOCK_SKEW, Entry, timestamp
from modelcache.cache.listing import Listed, listed
from modelcache.cache.stores import Found, Place
from modelcache.cache.stores.database import DEFAULT_NAMESPACE, Database, chunks, slots
from modelcache.cache.stores.leases import Leases
from modelcache.cache.stores.sql_ledger import USE_PRECISION, SqlLedger
from modelcache.cache.versions import Note, Notes, read_note

_PAGE = 200
# More than a row has, so that a statement of large entries is still quick.
_VALUES_FOR_ENTRY = 15
_GET = "SELECT entry, key, used_at, size, '' FROM responses WHERE namespace = ? AND key IN ({})"
# A route's notes come in the same statement, so that a hit takes one round trip. Upkeep asks for none, and so also
# reads a database that no gate has migrated yet.
_AND_NOTES = """ UNION ALL
    SELECT NULL, version, seen_at, replies, after_versions FROM model_versions WHERE namespace = ? AND route = ?"""


def open_database(target: str, *, create: bool) -> Database:
    """`target` is a SQLite path or a postgresql:// URL. Without `create`, it must be a gate's database already."""
    if target.startswith(("postgresql://", "postgres://")):
        try:
            from modelcache.cache.stores.postgres import PostgresDatabase
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        return PostgresDatabase(target, create)
    if "://" in target or "password=" in target or target == ":memory:":
        raise UsageError("the database must be the path of a SQLite file, or a postgresql:// URL")
    from modelcache.cache.stores.sqlite import SqliteDatabase

    return SqliteDatabase(target, create)


def open_store(place: Place) -> tuple["SqlStore", SqlLedger]:
    database = open_database(place.location, create=False)
    store = WholeDatabase(database) if place.namespace is None else SqlStore(database, place.namespace)
    return store, SqlLedger(database, place.namespace)


class SqlStore:
    """The stores of one process should share their `leases`."""

    def __init__(self, database: Database, namespace: str = DEFAULT_NAMESPACE, leases: Leases | None = None) -> None:
        self.location = f"{database.location} (namespace {namespace})"
        self._database, self._namespace = database, namespace
        self._leases = leases or Leases(database)

    def get(self, keys: Sequence[str], route_ids: Collection[str] = ()) -> Found:
        entries: dict[str, bytes] = {}
        notes: dict[str, Notes] = {}
        for some, route_id in zip_longest(chunks(keys) if len(keys) > 1 else [keys], route_ids, fillvalue=""):
            route = (self._namespace, route_id) if route_ids else ()
            versions, values = {}, (self._namespace, *(some or [""]), *route)
            for entry, name, *note in self._database.read(_get_sql(len(some) or 1, bool(route)), values):
                if entry is None:
                    versions[name] = _note(*note)
                else:
                    entries[name] = _as_bytes(entry)
            notes[route_id] = versions
        return Found(entries, notes)

    def put(self, entries: Sequence[tuple[Entry, float | None]]) -> list[bool]:
        """A statement tells only how many rows it changed, so where that is not all, each is then tried alone."""
        stored: set[int] = set()
        by_key = {entry.key: entry for entry, _ in entries} if len(entries) > 1 else {}
        for keys in chunks(sorted(by_key), _VALUES_FOR_ENTRY):  # In one order, so that replicas cannot deadlock.
            if self._save(some := [by_key[key] for key in keys], None):
                stored.update(map(id, some))
        return [id(entry) in stored or self._save([entry], replaces) for entry, replaces in entries]

    def put_note(self, route_id: str, version: str, note: Note) -> None:
        self._database.write(
            """INSERT INTO model_versions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (namespace, route, version)
            DO UPDATE SET seen_at = excluded.seen_at, replies = excluded.replies,
            after_versions = excluded.after_versions WHERE model_versions.replies <= excluded.replies""",
            (self._namespace, route_id, version, note.seen_at, note.replies, json.dumps(note.after)),
        )

    def touch(self, used: Mapping[str, float]) -> None:
        now = time.time()
        for some in chunks(sorted(key for key, created_at in used.items() if created_at < now - USE_PRECISION)):
            self._database.write(
                f"UPDATE responses SET used_at = ? WHERE namespace = ? AND used_at < ? AND key IN ({slots(len(some))})",
                (now, self._namespace, now - USE_PRECISION, *some),
            )

    def is_empty(self) -> bool:
        # The order keeps PostgreSQL on the index.
        sql = "SELECT key FROM responses WHERE namespace = ? ORDER BY key LIMIT 1"
        return not self._database.read(sql, (self._namespace,))

    def lock(self, key: str, wait: float) -> AbstractContextManager[object]:
        return self._leases.hold(f"{self._namespace}/{key}", wait)

    def listing(self, key_prefix: str = "") -> Iterator[Listed]:
        sql = "SELECT key, entry, used_at FROM responses WHERE namespace = ? AND key >= ? AND key < ? ORDER BY key"
        start = key_prefix
        while rows := self._database.read(
            f"{sql} LIMIT {_PAGE}", (self._namespace, start, key_prefix + "~"), slow=True
        ):
            for key, data, used_at in rows:
                yield listed(key, _as_bytes(data), used_at)._replace(namespace=self._namespace)
            start = rows[-1][0] + " "

    def delete(self, entries: Sequence[Listed]) -> list[Listed]:
        removed: set[str] = set()
        for some in chunks(entries, 3):
            named = f"FROM responses WHERE namespace = ? AND key IN ({slots(len(some))})"
            unchanged = f"{named} AND (key, used_at) IN (VALUES {slots(len(some), '(?, ?)')})"
            names = self._namespace, *(entry.key for entry in some)
            values = *names, *chain(*((entry.key, entry.used_at) for entry in some))
            found = set(self._database.read(f"SELECT key {unchanged}", values, slow=True))
            if self._database.write(f"DELETE {unchanged}", values, slow=True) != len(found):
                found -= set(self._database.read(f"SELECT key {named}", names, slow=True))
            removed.update(key for (key,) in found)
        return [entry for entry in entries if entry.key in removed]

    def tidy(self) -> None:
        """Leases expire by themselves."""

    def close(self) -> None:
        self._database.close()

    def _save(self, entries: Sequence[Entry], replaces: float | None) -> bool:
        """Whether all of them were stored."""
        values: list[object] = []
        for entry in entries:
            data, expires = entry.encode(), int(math.isfinite(entry.max_age))
            dates = timestamp(entry.created_at), entry.created_at
            values += self._namespace, entry.key, *dates, len(data), data, expires
        changed = self._database.write(
            f"""INSERT INTO responses VALUES {slots(len(entries), "(?, ?, ?, ?, ?, ?, ?)")}
            ON CONFLICT (namespace, key) DO UPDATE SET
            created_at = excluded.created_at, used_at = excluded.used_at, size = excluded.size, entry = excluded.entry,
            expires = excluded.expires
            WHERE responses.created_at <= excluded.created_at
            OR responses.created_at = ? OR responses.created_at > ?""",
            (*values, timestamp(replaces or 0), timestamp(time.time() + CLOCK_SKEW)),
        )
        return changed == len(entries)


class WholeDatabase(SqlStore):
    """Every namespace at once, for the upkeep commands. What is written goes to the default one."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.location = database.location

    def get(self, keys: Sequence[str], route_ids: Collection[str] = ()) -> Found:
        return Found({key: data for store in self._stores() for key, data in store.get(keys).entries.items()}, {})

    def listing(self, key_prefix: str = "") -> Iterator[Listed]:
        return chain.from_iterable(store.listing(key_prefix) for store in self._stores())

    def delete(self, entries: Sequence[Listed]) -> list[Listed]:
        groups: dict[str, list[Listed]] = {}
        for entry in entries:
            groups.setdefault(entry.namespace, []).append(entry)
        return [entry for name, group in groups.items() for entry in SqlStore(self._database, name).delete(group)]

    def _stores(self) -> list[SqlStore]:
        names = self._database.read("SELECT DISTINCT namespace FROM responses ORDER BY namespace", slow=True)
        return [SqlStore(self._database, name) for (name,) in names]


@cache
def _get_sql(keys: int, with_notes: bool) -> str:
    return _GET.format(slots(keys)) + (_AND_NOTES if with_notes else "")


def _note(seen_at: float, replies: int, after: str) -> Note:
    if after == "{}":  # As for most routes, on every hit.
        return Note(seen_at, replies)
    with suppress(ValueError, RecursionError):
        return read_note(seen_at, replies, json.loads(after))
    return Note(seen_at)


def _as_bytes(value: object) -> bytes:
    """SQLite lets an edit by hand leave any type in a column."""
    return value if isinstance(value, bytes) else str(value).encode()
