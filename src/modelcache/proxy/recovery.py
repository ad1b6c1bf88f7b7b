"""A replayed reply has its old IDs, which the provider may have forgotten by the time a live request names them.

The request is then sent again with the earlier turns in place of their IDs. If those turns did not come this way, the
entries that gave out the IDs are retired, so that the job's retry asks for new ones.
"""

import json
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress

from modelcache.base import jsontext
from modelcache.base.errors import StoreError
from modelcache.base.jsontext import Json
from modelcache.base.policy import Policy
from modelcache.cache.cache import Cache
from modelcache.cache.entry import BadEntryError, Entry
from modelcache.cache.outcome import Miss, Outcome
from modelcache.protocols.apis import APIS
from modelcache.protocols.apis.recording import FORGOTTEN
from modelcache.protocols.request import Request

_BATCH = 100
# Reading a whole store is slow, and a gate's clients could ask for it many times over.
_ONE_SEARCH = threading.Lock()


class Turns:
    """The latest exchanges that a request may name, in memory only. Safe to share between threads."""

    def __init__(self, max_bytes: int) -> None:
        self._room, self._lock = max_bytes, threading.Lock()
        # By a turn's first ID: its IDs and its text.
        self._turns: OrderedDict[str, tuple[list[str], str]] = OrderedDict()
        self._first_ids: dict[str, str] = {}

    def note(self, request: Request, outcome: Outcome) -> None:
        api, reply = APIS.get(request.api), outcome.reply and outcome.reply.value
        if not (api and isinstance(reply, dict) and (ids := api.given_ids(reply))):
            return
        with self._lock:
            if ids[0] in self._turns:
                self._turns.move_to_end(ids[0])
            elif turn := api.as_turn(request.body, reply):
                self._turns[ids[0]] = ids, (text := jsontext.dumps(turn))
                self._first_ids |= dict.fromkeys(ids, ids[0])
                self._room -= len(text)
            while self._room < 0:
                _, (ids, text) = self._turns.popitem(last=False)
                self._room += len(text)
                for name in ids:
                    self._first_ids.pop(name, None)

    def recall(self, name: str) -> Json | None:
        with self._lock:
            turn = self._turns.get(self._first_ids.get(name, ""))
        return json.loads(turn[1]) if turn else None


def retire(cache: Cache, request: Request) -> int:
    """Mark the entries that gave out the IDs which a request names, and those of the turns before. It counts them.

    They are replaced and not deleted, since a remote would give a deleted one back.
    """
    api, retired = APIS[request.api], 0
    with _ONE_SEARCH, suppress(StoreError):
        keys = {name: entry.key for entry in _entries(cache, request) for name in api.given_ids(entry.reply.value)}
        names = api.named_ids(request.body)
        while names:
            key = keys.pop(names.pop(), "")
            with suppress(BadEntryError):
                if key and (entry := cache.store.get([key]).entry(key)) and FORGOTTEN not in entry.reply.value:
                    names += api.named_ids(entry.reply.value)
                    retired += _mark(cache, request, entry)
    return retired


def _entries(cache: Cache, request: Request) -> Iterator[Entry]:
    """Those of the provider's clients. A conversation may change its model on the way."""
    provider = f"{request.route.provider}/"
    keys = [each.key for each in cache.store.listing() if each.route.startswith(provider)]
    for start in range(0, len(keys), _BATCH):
        found = cache.store.get(keys[start : start + _BATCH])
        for key in found.entries:
            with suppress(BadEntryError):
                if (entry := found.entry(key)) and entry.is_proxied and isinstance(entry.reply.value, dict):
                    yield entry


def _mark(cache: Cache, request: Request, entry: Entry) -> bool:
    # Without a model, since this is no sign of which version the provider serves now.
    reply = entry.reply._replace(value={**entry.reply.value, FORGOTTEN: True}, model="")
    own = request._replace(
        route=request.route._replace(name=entry.route),
        key=entry.key,
        parts=entry.parts.copy,
        policy=Policy(entry.max_age),
        prompt_name=entry.prompt,
    )
    miss = Outcome(entry.key, entry.prompt, "", Miss("refresh", ""), created_at=entry.created_at)
    return cache.fill([own], [miss], lambda _wanted: [{0: reply}], None)[0].stored
