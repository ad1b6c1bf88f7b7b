"""A folder with a remote behind it: look in the folder and then remotely, copy hits down and new answers up.

A run that the folder can answer never touches the remote, and loads none of the code for it.
"""

import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from modelcache.base.errors import ModelcacheError, StoreError
from modelcache.cache.cache import Cache
from modelcache.cache.entry import Entry
from modelcache.cache.ledger import Tally
from modelcache.cache.outbox import Outbox
from modelcache.cache.outcome import Miss, Outcome
from modelcache.cache.stores import Found, Place
from modelcache.cache.stores.folder import open_store
from modelcache.cache.stores.folder_files import Folder
from modelcache.cache.stores.journal import encode_run
from modelcache.cache.versions import Note, Notes, latest, merge_all
from modelcache.protocols.request import Request

if TYPE_CHECKING:
    from modelcache.cache.link import Link

_NOWHERE = Miss("new", "neither the folder nor the remote has an entry")


class SharedCache(Cache):
    has_remote = True

    def __init__(self, folder: Place, remote: Place, name: str) -> None:
        """`name` is the remote's URL without its login."""
        self._folder, ledger = open_store(folder)
        super().__init__(self._folder, ledger, folder.warn)
        self._remote, self._outbox = remote, Outbox(Folder(folder), name)
        self._opening = threading.Lock()
        self._link: Link | None = None
        self._has_tried_link = False
        # By route. They count also where the folder cannot be written.
        self._remote_notes: dict[str, Notes] = {}
        # By key: the date of the remote's entry that would not do, and that the next answer is to replace.
        self._unfit_dates: dict[str, float | None] = {}

    def lookup(self, requests: Sequence[Request], found: Found | None = None, *, peek: bool = False) -> list[Outcome]:
        outcomes = super().lookup(requests, found := found or self.load(requests))
        missed = {each.key for each, outcome in zip(requests, outcomes, strict=True) if _may_be_remote(each, outcome)}
        if not missed or not (link := self._open_link()) or (remote := link.get(missed, found.notes.keys())).failed:
            return outcomes
        news = {route_id: self._learn(route_id, remote.notes[route_id], found) for route_id in found.notes}
        remote = remote._replace(notes=found.notes)
        for position, request in enumerate(requests):
            if news[request.route_id]:  # The remote may know of a newer model than that of a hit in the folder.
                outcomes[position] = self._outcome(request, found)
            if _may_be_remote(request, outcomes[position]):
                outcomes[position] = self._with_remote(request, outcomes[position], remote)
        if not peek:
            self._copy_down(news, [outcome.key for outcome in outcomes if outcome.from_remote], remote)
        return outcomes

    def close(self) -> None:
        if self._link:
            self._link.close()

    def _open_link(self) -> "Link | None":
        with self._opening:
            if not self._has_tried_link:
                self._has_tried_link = True
                if why := self._remote.trust.why_no_remote:
                    self._warn(f"not using the remote: {why}")
                    return None
                from modelcache.cache.link import Link

                try:
                    self._link = Link(self._remote, self._folder, self._outbox)
                except ModelcacheError as error:
                    self._warn(f"{error}; going on without the remote")
        return self._link

    def _get(self, keys: Sequence[str], route_ids: Collection[str], warns: bool = True) -> Found:
        found = super()._get(keys, route_ids, warns)
        for route_id in route_ids:
            found.notes[route_id] = merge_all(found.notes[route_id], self._remote_notes.get(route_id, {}))
        return found

    def _learn(self, route_id: str, notes: Notes, found: Found) -> Notes:
        """Add the remote's notes to those that were `found`, and return the ones that changed."""
        known = found.notes[route_id]
        self._remote_notes[route_id] = latest(notes)
        found.notes[route_id] = merge_all(known, latest(notes))
        return {version: note for version, note in found.notes[route_id].items() if known.get(version) != note}

    def _with_remote(self, request: Request, local: Outcome, remote: Found) -> Outcome:
        assert local.miss
        if request.key not in remote.entries:
            return local._replace(miss=_NOWHERE) if local.miss.reason == "new" else local
        # A signed reply was checked by the job that signed it. Any other is checked as a live one is.
        check = request.recheck if self._remote.trust.signs else request.check_foreign
        outcome = self._outcome(request._replace(recheck=check), remote)
        if not (miss := outcome.miss):
            return outcome._replace(from_remote=True)
        self._unfit_dates[request.key] = outcome.created_at
        if local.created_at is not None or local.miss.reason not in ("new", "changed"):
            return local  # It has an entry too, or no need of one.
        return outcome._replace(miss=miss._replace(detail=f"in the remote, {miss.detail}"))

    def _copy_down(self, notes: dict[str, Notes], keys: Sequence[str], remote: Found) -> None:
        try:
            for route_id, news in notes.items():
                for version, note in news.items():
                    self._folder.put_note(route_id, version, note, is_copy=True)
            if copies := {key: data for key in keys if isinstance(data := remote.entries[key], bytes)}:
                self._folder.put_copies(copies)
        except StoreError as error:
            self._warn(str(error))

    def _add_tallies(self, tallies: Sequence[Tally]) -> None:
        self._outbox.add_run(line := encode_run(tallies))
        if self._link:
            self._link.put_backlog(line)
        super()._add_tallies(tallies)

    def _put(self, entries: Sequence[tuple[Entry, float | None]]) -> list[bool]:
        if self._link:
            for entry, _ in entries:
                self._outbox.add_key(entry.key)
                self._link.put(entry, self._unfit_dates.pop(entry.key, None))
        return super()._put(entries)

    def _put_note(self, route_id: str, version: str, note: Note) -> None:
        if self._link:
            self._link.put_note(route_id, version, note)
        super()._put_note(route_id, version, note)


def _may_be_remote(request: Request, outcome: Outcome) -> bool:
    return not outcome.hit and not request.policy.uncacheable
