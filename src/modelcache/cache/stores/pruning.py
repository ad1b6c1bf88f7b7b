"""Keeping a database bounded, without reading its entries and without holding up writers for long."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import Any

from modelcache.cache.entry import CLOCK_SKEW, timestamp
from modelcache.cache.stores.database import Database, chunks, slots

MAX_ROWS = {"last_keys": 1_000_000, "tallies": 500_000, "counts": 500_000}
_HOUSEKEEPING_AGE = 90 * 86400
# Going somewhat below the cap spares the next passes the sort.
_LOW_WATER = 0.9
_VICTIMS = 50_000
_EXCESS = "namespace = ? AND used_at <= ?"


def totals(database: Database) -> tuple[int, int]:
    """How many entries there are, and their size in bytes."""
    count, size = database.read("SELECT count(*), sum(size) FROM responses", slow=True)[0]
    return count, int(size or 0)


def prune(database: Database, keep_for: float, max_size: int) -> int:
    """Remove the entries older than `keep_for`, then the least recently used ones past `max_size`, and count them.

    An entry whose max-age is `never` goes only for the size.
    """
    oldest = max(time.time() - keep_for, 0.0)
    removed = _remove_entries(database, "expires = 1 AND created_at < ?", timestamp(oldest))
    # A note says nothing about entries that are newer than itself.
    if first := database.read("SELECT min(created_at) FROM responses", slow=True)[0][0]:
        with suppress(ValueError):  # A date that was edited by hand.
            oldest = min(oldest, datetime.fromisoformat(first).timestamp())
    database.write("DELETE FROM model_versions WHERE seen_at < ?", (oldest - CLOCK_SKEW,), slow=True)
    if totals(database)[1] > max_size:
        for excess in _past_fair_shares(database, "responses", "size", max_size):
            removed += _remove_entries(database, _EXCESS, *excess)
    return removed


def tidy(database: Database) -> None:
    long_ago = time.time() - _HOUSEKEEPING_AGE
    database.write("DELETE FROM leases WHERE expires_at < NOW")
    database.write("DELETE FROM daily_calls WHERE day < ?", (timestamp(long_ago),))
    for table, most in MAX_ROWS.items():
        if not database.has_table(table):
            continue
        count, oldest = database.read(f"SELECT count(*), min(used_at) FROM {table}", slow=True)[0]
        if count > most:
            for excess in _past_fair_shares(database, table, "1", most):
                database.write(f"DELETE FROM {table} WHERE {_EXCESS}", excess, slow=True)
        if count and oldest < long_ago - 86400:
            database.write(f"DELETE FROM {table} WHERE used_at < ?", (long_ago,), slow=True)


def _past_fair_shares(database: Database, table: str, weight: str, most: int) -> Iterator[tuple[str, float]]:
    """Each namespace that is over its share, and the last use up to which its rows must go.

    The shares are equal, and what a small namespace leaves of its own is divided among the larger ones.
    """
    sizes = database.read(f"SELECT namespace, sum({weight}) FROM {table} GROUP BY namespace ORDER BY 2", slow=True)
    newest_first = f"""SELECT used_at, sum({weight}) OVER (ORDER BY used_at DESC) AS total
        FROM {table} WHERE namespace = ?"""
    room = int(most * _LOW_WATER)
    for position, (namespace, size) in enumerate(sizes):
        room -= (share := min(int(size), room // (len(sizes) - position)))
        if size > share:
            sql = f"SELECT max(used_at) FROM ({newest_first}) AS uses WHERE total > ?"
            yield namespace, database.read(sql, (namespace, share), slow=True)[0][0] or 0.0


def _remove_entries(database: Database, condition: str, *values: Any) -> int:
    removed, sql = 0, f"SELECT namespace, key FROM responses WHERE {condition} LIMIT {_VICTIMS}"
    while True:
        victims = database.read(sql, values, slow=True)
        for namespace, rows in groupby(sorted(victims), lambda row: row[0]):
            for keys in chunks([key for _, key in rows]):
                where = f"namespace = ? AND key IN ({slots(len(keys))}) AND {condition}"
                named = namespace, *keys, *values
                removed += database.write(f"DELETE FROM responses WHERE {where}", named, slow=True)
        if len(victims) < _VICTIMS:
            return removed
