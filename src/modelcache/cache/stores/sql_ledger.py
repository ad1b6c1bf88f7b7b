"""The ledger as rows of a database."""

import time
from collections.abc import Sequence
from typing import Any

from modelcache.base.digests import digest
from modelcache.cache.ledger import Tally, tally
from modelcache.cache.outcome import Outcome
from modelcache.cache.stores.database import Database, chunks, slots
from modelcache.cache.stores.pruning import tidy

# A use is noted no more often than this, or every hit would be a write.
USE_PRECISION = 600.0
_LONGEST_NAME = 200
_SUMS = ("requests", "rejected", "tokens", "seconds")


class SqlLedger:
    """Without a namespace it reads the counts of all, for the upkeep commands."""

    def __init__(self, database: Database, namespace: str | None) -> None:
        self._database, self._namespace = database, namespace

    def count(self, outcomes: Sequence[Outcome], job: str) -> None:
        sums: dict[tuple[str, ...], list[Any]] = {}
        for row in tally(outcomes, job):
            # PostgreSQL takes neither a NUL nor a long text in an index.
            group = tuple(name[:_LONGEST_NAME].replace("\0", " ") for name in row[:6])
            sums[group] = [old + new for old, new in zip(sums.get(group, [0] * len(_SUMS)), row[6:], strict=True)]
        self._upsert(
            "tallies",
            [(*group, *totals, time.time()) for group, totals in sums.items()],
            "(namespace, day, job, prompt, reason, cause, result) DO UPDATE SET used_at = excluded.used_at, "
            + ", ".join(f"{name} = tallies.{name} + excluded.{name}" for name in _SUMS),
        )

    def tallies(self) -> list[Tally]:
        where, values = ("", ()) if self._namespace is None else ("WHERE namespace = ?", (self._namespace,))
        sql = f"SELECT {', '.join(Tally._fields)} FROM tallies {where} ORDER BY day"
        return [Tally(*row) for row in self._database.read(sql, values, slow=True)]

    def note_keys(self, outcomes: Sequence[Outcome]) -> None:
        last_keys = {_item_name(each.prompt, place): each.key for each in outcomes for place in each.places}
        self._upsert(
            "last_keys",
            [(name, key, time.time()) for name, key in last_keys.items()],
            f"""(namespace, name) DO UPDATE SET key = excluded.key, used_at = excluded.used_at
            WHERE last_keys.key != excluded.key OR last_keys.used_at < excluded.used_at - {USE_PRECISION}""",
        )

    def last_key(self, prompt: str, item: str) -> str | None:
        sql = "SELECT key FROM last_keys WHERE namespace = ? AND name = ?"
        rows = self._database.read(sql, (self._namespace, _item_name(prompt, item)))
        return rows[0][0] if rows else None

    def failed_at(self, key: str) -> float:
        return 0  # Only a run orders its calls, and it keeps this in its own folder.

    def tidy(self) -> None:
        tidy(self._database)

    def _upsert(self, table: str, rows: list[tuple[Any, ...]], on_conflict: str) -> None:
        width = len(rows[0]) + 1 if rows else 1
        for some in chunks(sorted(rows), width):  # In one order, so that replicas cannot deadlock.
            sql = f"INSERT INTO {table} VALUES {slots(len(some), f'({slots(width)})')}"
            values = [value for row in some for value in (self._namespace, *row)]
            self._database.write(f"{sql} ON CONFLICT {on_conflict}", values)


def _item_name(prompt: str, item: str) -> str:
    return digest(f"{len(prompt)} {prompt}{item}")[:32]
