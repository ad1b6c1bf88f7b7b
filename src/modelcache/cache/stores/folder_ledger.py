"""The ledger of a cache folder: the journal, and small files on what recent runs did with each item.

Parallel runs may lose each other's notes on items. That costs a vaguer reason for a miss, or a worse order of calls.
"""

import json
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from modelcache.base.digests import digest, is_key
from modelcache.base.errors import CallError, ReplyError
from modelcache.base.files import write_atomically
from modelcache.cache.ledger import Tally
from modelcache.cache.outcome import Outcome
from modelcache.cache.stores.folder_files import JOURNAL, RECENT, Folder, read_object
from modelcache.cache.stores.journal import Journal, encode_run

_MAX_NOTES = 100_000
# A run with one item reads these on every hit.
_MAX_VARIANTS = 200
_FAILURES = "failures"


class FolderLedger:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._journal = folder, Journal(folder.prefix + JOURNAL)
        self._files: dict[str, dict[str, Any]] = {}

    def count(self, tallies: Sequence[Tally]) -> None:
        with self._folder.trying("write to"):
            self._folder.create(JOURNAL)
            self._journal.append(encode_run(tallies))

    def note_failures(self, outcomes: Sequence[Outcome]) -> None:
        failed = (each for each in outcomes if isinstance(each.error, CallError | ReplyError) and each.error.was_asked)
        self._add(_FAILURES, {outcome.key[:16]: time.time_ns() for outcome in failed if outcome.item})

    def tallies(self) -> list[Tally]:
        with self._folder.trying("read"):
            return list(self._journal.read())

    def note_keys(self, outcomes: Sequence[Outcome]) -> None:
        keys: dict[tuple[str, bool], dict[str, str]] = {}
        for each in {(each.prompt, each.item, each.variant): each for each in outcomes}.values():
            keys.setdefault((each.prompt, bool(each.item)), {}).update(
                dict.fromkeys(map(_short, each.places), each.key)
            )
        for (prompt, has_items), news in keys.items():
            self._add(_keys_name(prompt, has_items), news, _MAX_NOTES if has_items else _MAX_VARIANTS)

    def last_key(self, prompt: str, item: str) -> str | None:
        key = self._notes(_keys_name(prompt, bool(item.partition("\0")[0]))).get(_short(item))
        return key if isinstance(key, str) and is_key(key) else None

    def failed_at(self, key: str) -> float:
        moment = self._notes(_FAILURES).get(key[:16])
        return moment if isinstance(moment, int) else 0

    def tidy(self) -> None:
        with self._folder.trying("tidy", is_upkeep=True):
            if not os.path.islink(self._folder.prefix + JOURNAL):
                self._journal.compact()

    def _notes(self, name: str) -> dict[str, Any]:
        if name not in self._files:
            self._files[name] = read_object(os.path.join(self._folder.prefix + RECENT, name))
        return self._files[name]

    def _add(self, name: str, news: Mapping[str, Any], most: int = _MAX_NOTES) -> None:
        if news and not news.items() <= (known := self._notes(name)).items():
            self._files[name] = dict([*(each for each in known.items() if each[0] not in news), *news.items()][-most:])
            with self._folder.trying("write to"):
                write_atomically(
                    os.path.join(self._folder.create(RECENT), name), json.dumps(self._files[name]).encode()
                )


def _keys_name(prompt: str, has_items: bool) -> str:
    # A single run must not have to read the record of a large fan-out.
    return digest(f"{has_items} {prompt}") + ".keys"


def _short(item: str) -> str:
    return digest(item)[:16]
