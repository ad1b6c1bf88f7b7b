"""The ledger as rows of a database."""

import time
from collections.abc import Sequence
from operator import add
from typing import Any

from modelcache.base.ci import job_in, project_and_job
from modelcache.base.digests import digest
from modelcache.cache.ledger import SUMS, Tally, first_release_tally
from modelcache.cache.outcome import Outcome
from modelcache.cache.stores.database import DEFAULT_NAMESPACE, Database, Rows, chunks, slots
from modelcache.cache.stores.pruning import tidy

# A use is noted no more often than this, or every hit would be a write.
USE_PRECISION = 600.0
_LONGEST_NAME = 200


class SqlLedger:
    """Without a namespace it reads the counts of all, for the upkeep commands."""

    def __init__(self, database: Database, namespace: str | None) -> None:
        self._database, self._namespace = database, namespace

    def count(self, tallies: Sequence[Tally]) -> None:
        rows: dict[str, list[Any]] = {}
        for tally in tallies:
            row: list[Any] = [_storable(field) if isinstance(field, str) else field for field in tally]
            # The rows of one hour that differ only in their sums are one row.
            name = digest(ascii([tally.at // 3600, *row[1 : SUMS.start], *row[SUMS.stop :]]))[:32]
            if earlier := rows.get(name):
                row[SUMS] = map(add, earlier[SUMS], row[SUMS])
            rows[name] = row
        self._upsert(
            "counts",
            [(name, *row) for name, row in rows.items()],
            "(namespace, name) DO UPDATE SET used_at = excluded.used_at, "
            + ", ".join(f"{name} = counts.{name} + excluded.{name}" for name in Tally._fields[SUMS]),
        )

    def tallies(self) -> list[Tally]:
        earlier = self._select("tallies", "job, prompt, reason, cause, result, requests, rejected, tokens, seconds")
        rows = self._select("counts", ", ".join(Tally._fields[1:])) if self._database.has_table("counts") else []
        return [*(first_release_tally(at, fields) for at, *fields in earlier), *map(Tally._make, rows)]

    def note_failures(self, outcomes: Sequence[Outcome]) -> None:
        """Only a run orders its calls, and it keeps these in its own folder."""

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
        return 0

    def tidy(self) -> None:
        tidy(self._database)

    def _select(self, table: str, columns: str) -> Rows:
        where, values = ("", ()) if self._namespace is None else ("WHERE namespace = ?", (self._namespace,))
        rows = self._database.read(f"SELECT namespace, used_at, {columns} FROM {table} {where}", values, slow=True)
        return [(at, _with_project(job, namespace), *rest) for namespace, at, job, *rest in rows]

    def _upsert(self, table: str, rows: list[tuple[Any, ...]], on_conflict: str) -> None:
        width = len(rows[0]) + 1 if rows else 1
        for some in chunks(sorted(rows), width):  # In one order, so that replicas cannot deadlock.
            sql = f"INSERT INTO {table} VALUES {slots(len(some), f'({slots(width)})')}"
            values = [value for row in some for value in (self._namespace, *row)]
            self._database.write(f"{sql} ON CONFLICT {on_conflict}", values)


def _with_project(job: str, namespace: str) -> str:
    """An SDK names no project, but its token's namespace tells much the same."""
    return job if namespace == DEFAULT_NAMESPACE or project_and_job(job)[0] else job_in(namespace, job)


def _storable(name: str) -> str:
    """PostgreSQL takes no NUL, and neither database half of a surrogate pair."""
    return name[:_LONGEST_NAME].replace("\0", " ").encode(errors="replace").decode()


def _item_name(prompt: str, item: str) -> str:
    return digest(f"{len(prompt)} {prompt}{item}")[:32]
