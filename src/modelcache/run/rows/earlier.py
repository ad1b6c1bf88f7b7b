"""The answers in an earlier run's output, which a table with unanswered rows is about to replace."""

import pickle
import sqlite3
from collections.abc import Collection
from typing import Any

from modelcache.base import jsontext
from modelcache.base.digests import digest
from modelcache.base.jsontext import Json
from modelcache.inputs.split.rows.table import Table

_SCHEMA = "CREATE TABLE answers (asked TEXT, whole TEXT, response BLOB, PRIMARY KEY (asked, whole))"


class EarlierAnswers:
    """An output does not say which fields its prompt read, so an answer goes only to a row that is the same in all."""

    def __init__(self, table: Table, asked_fields: Collection[str]) -> None:
        self._table, self._asked_fields = table, set(asked_fields)
        self._database = sqlite3.connect("")
        self._database.execute(_SCHEMA)
        self._is_complete = False
        self.carried_over = 0
        # Whether the output may have an answer for a row that is left without one.
        self.would_lose = False

    def close(self) -> None:
        self._database.close()

    def read(self, output: Table) -> None:
        *reply_names, error_name = self._table.added
        self._asked_fields.intersection_update(output.columns)
        has_faults = False
        for record in output.records():
            has_faults |= bool(record.fault)
            own = dict(record.fields or {})
            own.pop(error_name, None)
            added = {name: own.pop(name) for name in list(own) if name not in self._table.columns}
            if any(value not in ("", None) for value in added.values()):
                asked, whole = self._digests(own)
                if added.keys() == set(reply_names):
                    values = asked, whole, pickle.dumps(self._table.response_in(added))
                else:
                    values = asked, "", b""
                self._database.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?)", values)
        self._is_complete = not has_faults

    def response_for(self, fields: Json) -> Any:
        """None if there is none."""
        asked, whole = self._digests(fields)
        query = "SELECT response FROM answers WHERE asked = ?"
        if found := self._database.execute(f"{query} AND whole = ?", (asked, whole)).fetchone():
            self.carried_over += 1
            return pickle.loads(found[0])
        self.would_lose |= not self._is_complete or bool(self._database.execute(query, (asked,)).fetchone())
        return None

    def _digests(self, fields: Json) -> tuple[str, str]:
        asked = [str(fields.get(name)).strip() for name in sorted(self._asked_fields)]
        return digest(jsontext.dumps(asked)), digest(jsontext.dumps(sorted(fields.items())))
