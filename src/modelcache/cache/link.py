"""A run's link to its remote. A remote that fails costs one wait and one warning, and is then left alone."""

import math
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import chain

from modelcache.base.errors import StoreError
from modelcache.cache.entry import BadEntryError, Entry
from modelcache.cache.key import route_id
from modelcache.cache.outbox import Outbox
from modelcache.cache.remotes import Change
from modelcache.cache.stores import Found, Place, Store
from modelcache.cache.stores.remote import open_store
from modelcache.cache.stores.remote_ledger import runs_change
from modelcache.cache.uploader import Uploader
from modelcache.cache.versions import Note

# A Python program may run for days, and must find its remote again.
_REST_SECONDS = 600.0
# A lookup may take this long, and a little more for each key.
_LOOKUP_SECONDS, _SECONDS_A_KEY = 10.0, 0.01
# Lookups that find nothing use that time up, as far as they take longer than this.
_USUAL_SECONDS = 2.0
# The wait for the last answers to be sent. It is long, since they are paid for, and many jobs may be taking turns.
_CLOSING_SECONDS, _CLOSING_SECONDS_IF_SLOW = 120.0, 30.0


class _Lookup:
    """The keys and routes of the threads that wait for one read."""

    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.route_ids: set[str] = set()
        self.is_done, self.found = False, Found({}, {}, failed=True)


class Link:
    """Only making one raises an error. Safe to share between threads."""

    def __init__(self, place: Place, folder: Store, outbox: Outbox) -> None:
        self._store, self._folder, self._outbox, self._warn = open_store(place)[0], folder, outbox, place.warn
        self._too_slow = f"the remote cache {self._store.location} is too slow"
        self._uploader = Uploader(self._send)
        self._lock, self._reading, self._next_lookup = threading.Lock(), threading.Lock(), _Lookup()
        self._unreadable_until = self._unwritable_until = 0.0
        self._deadlines, self._lookup_seconds = self._store.remote.deadlines, _LOOKUP_SECONDS
        # The keys in the outbox that need no second look, since they are on their way.
        self._queued: set[str] = set()

    def get(self, keys: Collection[str], route_ids: Collection[str]) -> Found:
        """Threads that come while one reads share the next read, so the result may hold more than was asked for."""
        with self._lock:
            lookup = self._next_lookup
            lookup.keys.update(keys)
            lookup.route_ids.update(route_ids)
        with self._reading:
            if not lookup.is_done:
                with self._lock:
                    self._next_lookup, lookup.is_done = _Lookup(), True
                if time.monotonic() >= self._unreadable_until:
                    self._read(lookup)
        return lookup.found

    def put(self, entry: Entry, replaces: float | None) -> None:
        self._queued.add(entry.key)
        self._uploader.add(*self._store.entry_change(entry, replaces), partial(self._sent, entry.key))

    def put_note(self, route_id: str, version: str, note: Note) -> None:
        self._uploader.add(*self._store.note_change(route_id, version, note))

    def put_backlog(self, run: bytes) -> None:
        """A run's counts, and all that earlier runs could not send. Counts that are sent twice count once."""
        if time.monotonic() < self._unwritable_until:
            return
        files = self._outbox.runs()
        self._uploader.add(*runs_change(chain([run], *files.values())), partial(self._outbox.remove, files))
        with suppress(StoreError):
            self._put_from_folder(sorted(set(self._outbox.keys()) - self._queued))

    def close(self) -> None:
        now = time.monotonic()
        self._deadlines.write = now + (_CLOSING_SECONDS_IF_SLOW if now < self._unreadable_until else _CLOSING_SECONDS)
        self._uploader.flush()
        self._deadlines.write = math.inf
        self._store.close()

    def _put_from_folder(self, keys: list[str]) -> None:
        found, route_ids = self._folder.get(keys), set()
        for key in found.entries:
            with suppress(BadEntryError):  # A job with a signing key must not sign what it does not believe.
                if entry := found.entry(key):
                    self.put(entry, None)
                    route_ids.add(route_id(entry.parts))
        # Without these, an answer from a new model version would not outdate the others.
        for route, notes in self._folder.get((), route_ids).notes.items():
            for version, note in notes.items():
                self.put_note(route, version, note)

    def _read(self, lookup: _Lookup) -> None:
        self._deadlines.read = time.monotonic() + self._lookup_seconds + len(lookup.keys) * _SECONDS_A_KEY
        try:
            lookup.found = self._store.get(sorted(lookup.keys), lookup.route_ids)
        except StoreError as error:
            now = time.monotonic()
            self._unreadable_until, self._lookup_seconds = now + _REST_SECONDS, _LOOKUP_SECONDS
            if now > self._deadlines.read:  # Answers are still sent: that takes one wait, and they are paid for.
                self._warn(f"{self._too_slow}; this run looks there no more")
            else:
                self._give_up(f"{error}; going on without the remote")
        else:
            if not lookup.found.entries:
                self._lookup_seconds = min(self._deadlines.read - time.monotonic() + _USUAL_SECONDS, _LOOKUP_SECONDS)

    def _send(self, changes: dict[str, Change]) -> bool:
        try:
            if time.monotonic() >= self._unwritable_until:
                self._store.remote.update(changes)
                return True
        except StoreError as error:
            why = self._too_slow if time.monotonic() > self._deadlines.write else error
            self._give_up(f"{why}; going on without writing to it")
        self._queued.clear()
        return False

    def _sent(self, key: str) -> None:
        self._outbox.remove_key(key)
        self._queued.discard(key)

    def _give_up(self, message: str) -> None:
        with self._lock:
            now = time.monotonic()
            is_news, self._unwritable_until = now >= self._unwritable_until, now + _REST_SECONDS
        if is_news:
            self._warn(message)
