"""Look up, lock, look again, call, store: the one way to an answer for `run`, `exec` and the gate."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress

from modelcache.base.digests import digest
from modelcache.base.errors import ModelcacheError, ReplyError, StoreError, forbidden_offline
from modelcache.base.policy import Policy
from modelcache.base.reply import Reply
from modelcache.cache.entry import BadEntryError, Entry
from modelcache.cache.ledger import Bill, Ledger, Tally, tally
from modelcache.cache.outcome import Miss, Outcome, variant_of
from modelcache.cache.reasons import UNREADABLE, Absences, why_stale, why_unfit
from modelcache.cache.sightings import Sightings
from modelcache.cache.stores import Found, Store
from modelcache.cache.versions import Note, Notes
from modelcache.protocols.request import Request

# How the calls for some requests ended, by the requests' positions. A reply has met its contract.
Results = Mapping[int, Reply | ModelcacheError]
Fetch = Callable[[list[int]], Iterable[Results]]


class Cache:
    """A store or a ledger that fails is reported to `warn`, and the answer is delivered without it."""

    has_remote = False

    def __init__(
        self, store: Store, ledger: Ledger, warn: Callable[[str], None], empty: str = "the cache is empty"
    ) -> None:
        """`empty` is what a miss says when the store has no entry at all."""
        self.store, self.ledger, self._warn, self._empty = store, ledger, warn, empty
        self._sightings = Sightings(self._put_note)
        # Costs that `count` has yet to put in the ledger.
        self.bills: deque[Bill] = deque()

    def lookup(self, requests: Sequence[Request], found: Found | None = None, *, peek: bool = False) -> list[Outcome]:
        """A hit or a miss for each. It calls no model, and with `peek` writes nothing. `found` comes from `load`."""
        found = found or self.load(requests)
        absences = Absences(self.store, self.ledger, self._empty) if len(requests) > 1 else None
        return [self._outcome(request, found, absences) for request in requests]

    def hit_in_store(self, request: Request) -> Outcome | None:
        """It asks no remote. Why it misses, or why the store cannot be read, is left for `lookup` to say."""
        found = self._get((request.key,), (request.route_id,), warns=False)
        return outcome if found.entries and (outcome := self._outcome(request, found)).hit else None

    def load(self, requests: Sequence[Request]) -> Found:
        """All that the store has on these requests, in one batch."""
        keys = [request.key for request in requests if not request.policy.uncacheable]
        return self._get(keys, {request.route_id for request in requests})

    def fill(
        self, requests: Sequence[Request], misses: Sequence[Outcome], fetch: Fetch, lock_wait: float | None
    ) -> list[Outcome]:
        """Answer misses on one route. `fetch` gets the positions that still need a call, and yields their results.

        Each batch that it yields is stored before it goes on. Without `lock_wait`, no other caller is waited for.
        """
        if requests[0].policy.offline:
            error = forbidden_offline()
            return [miss._replace(error=error) for miss in misses]
        outcomes, route_id = list(misses), requests[0].route_id
        with ExitStack() as held:
            count_probe = None
            if lock_wait is not None:
                # Entries of an older model are replaced a few at a time: a reply may show that it is still served.
                if any(miss.is_outdated for miss in misses):
                    count_probe = held.enter_context(self._sightings.probe(route_id, lock_wait))
                self._lock(held, requests, lock_wait)
                # Another caller of this store may have paid for the answer while this one waited.
                # A remote has no lock, and is not asked again.
                found = self.load(requests)
                outcomes = [self._look_again(*each, found) for each in zip(requests, misses, strict=True)]
            if wanted := [position for position, outcome in enumerate(outcomes) if outcome.needs_call]:
                if count_probe:
                    count_probe()
                began, known_versions = time.time(), self._versions(route_id)
                for results in fetch(wanted):
                    self._note_versions(route_id, results.values(), known_versions)
                    self._keep(requests, outcomes, results, began)
        return outcomes

    def adopt(self, answers: Sequence[tuple[Request, Outcome, Reply]], *, peek: bool) -> list[Outcome]:
        """End these misses with replies that a gate's cache had, and store those unless this is only a `peek`."""
        outcomes = [_answered(miss, reply) for _, miss, reply in answers]
        if not peek:
            requests, replies = [request for request, _, _ in answers], [reply for _, _, reply in answers]
            self._keep(requests, outcomes, dict(enumerate(replies)), time.time())
        return outcomes

    def bill(self, prompt: str, cost: Reply, job: str | None = None) -> None:
        """Note what a reply cost, as soon as it arrives: it was paid for even if it is rejected or the run fails."""
        self.bills.append((job, prompt, cost._replace(value=None)))

    def record(self, outcomes: Sequence[Outcome], job: str, elsewhere: Sequence[Outcome] = ()) -> None:
        """Count finished requests. Those answered `elsewhere`, at a gate, count too, but have no entry here."""
        try:
            self.count(outcomes, job, elsewhere)
            self.store.touch(
                {outcome.key: outcome.created_at or 0.0 for outcome in outcomes if outcome.hit and outcome.stored}
            )
        except StoreError as error:
            self._warn(str(error))

    def count(self, outcomes: Sequence[Outcome], job: str, elsewhere: Sequence[Outcome] = ()) -> None:
        """The ledger's part of `record`, which may raise StoreError."""
        self._add_tallies(tally(every := [*outcomes, *elsewhere], job, self._take_bills()))
        self.ledger.note_failures(every)
        self.ledger.note_keys([outcome for outcome in outcomes if outcome.stored and outcome.prompt])

    def catch_up(self) -> None:
        """Write the version notes that the store could not take earlier, or raise StoreError."""
        self._sightings.catch_up()

    def why_stale(self, entry: Entry, policy: Policy, route_id: str) -> Miss | None:
        """Judge an entry that was asked for by its key alone."""
        return why_stale(entry, policy, self._versions(route_id))

    def close(self) -> None:
        """Finish any writing that is under way. The cache can still be used."""

    def _take_bills(self) -> Iterator[Bill]:
        with suppress(IndexError):  # Other threads may take some too.
            for _ in range(len(self.bills)):
                yield self.bills.popleft()

    def _add_tallies(self, tallies: Sequence[Tally]) -> None:
        self.ledger.count(tallies)

    def _put(self, entries: Sequence[tuple[Entry, float | None]]) -> list[bool]:
        return self.store.put(entries)

    def _put_note(self, route_id: str, version: str, note: Note) -> None:
        self.store.put_note(route_id, version, note)

    def _get(self, keys: Sequence[str], route_ids: Collection[str], warns: bool = True) -> Found:
        try:
            found = self.store.get(keys, route_ids)
        except StoreError as error:
            if warns:
                self._warn(str(error))
            found = Found({}, {}, failed=True)
        for route_id in route_ids:
            found.notes[route_id] = self._sightings.added_to(found.notes.get(route_id, {}), route_id)
        return found

    def _versions(self, route_id: str) -> Notes:
        return self._get((), [route_id]).notes[route_id]

    def _outcome(self, request: Request, found: Found, absences: Absences | None = None) -> Outcome:
        policy, entry = request.policy, None
        try:
            entry = found.entry(request.key)
            miss = why_unfit(entry, request, found.notes[request.route_id]) if entry and not policy.refresh else None
        except BadEntryError as error:
            miss = Miss("corrupt", f"the entry {error}")
        if policy.uncacheable:
            entry, miss = None, Miss("uncacheable", policy.uncacheable)
        elif policy.refresh:  # The entry was read only for its date, so that a limited run refreshes the oldest first.
            miss = Miss("refresh", policy.why_refresh)
        elif not (entry or miss):
            miss = UNREADABLE if found.failed else self._why_absent(request, absences)
        reply, created_at = entry.reply if entry and not miss else None, entry.created_at if entry else None
        names, variant = (request.key, request.prompt_name, request.item), variant_of(entry.parts) if entry else ""
        return Outcome(*names, miss, reply, created_at, None, not miss, False, variant)

    def _why_absent(self, request: Request, absences: Absences | None) -> Miss:
        try:
            return (absences or Absences(self.store, self.ledger, self._empty)).why(request)
        except StoreError as error:
            self._warn(str(error))
            return UNREADABLE

    def _look_again(self, request: Request, miss: Outcome, found: Found) -> Outcome:
        """Unless it is a hit now, the first reason stands."""
        if request.key not in found.entries:
            return miss._replace(created_at=None)
        again = self._outcome(request, found)
        return again if again.hit else miss._replace(created_at=again.created_at)

    def _lock(self, held: ExitStack, requests: Sequence[Request], wait: float) -> None:
        try:
            if keys := sorted(request.key for request in requests if not request.policy.uncacheable):
                held.enter_context(self.store.lock(keys[0] if len(keys) == 1 else digest("".join(keys)), wait))
        except StoreError as error:
            self._warn(str(error))

    def _note_versions(self, route_id: str, results: Iterable[Reply | ModelcacheError], known: Collection[str]) -> None:
        """The items of a pack share one reply, which counts once."""
        for version in {result.model for result in results if isinstance(result, Reply | ReplyError)} - {""}:
            try:
                self._sightings.add(self._versions(route_id), route_id, version, known)
            except StoreError as error:
                self._warn(str(error))

    def _keep(self, requests: Sequence[Request], outcomes: list[Outcome], results: Results, began: float) -> None:
        """End these misses with their results, and store the replies that may be stored."""
        entries = {}
        for position, result in results.items():
            request, miss = requests[position], outcomes[position]
            if isinstance(result, ModelcacheError):
                outcomes[position] = miss._replace(error=result)
            elif result.uncacheable:
                outcomes[position] = miss._replace(reply=result, miss=Miss("uncacheable", result.uncacheable))
            else:
                outcomes[position] = _answered(miss, result)
                if not request.policy.uncacheable:
                    entries[position] = _entry(request, result, result.cached_at or began), miss.created_at
        try:
            for (position, (entry, _)), is_stored in zip(entries.items(), self._put([*entries.values()]), strict=True):
                if is_stored:
                    created_at, variant = entry.created_at, variant_of(entry.parts)
                    outcomes[position] = outcomes[position]._replace(
                        created_at=created_at, stored=True, variant=variant
                    )
        except StoreError as error:
            self._warn(str(error))


def _answered(miss: Outcome, reply: Reply) -> Outcome:
    return miss._replace(reply=reply, miss=None if reply.cached_at else miss.miss)


def _entry(request: Request, reply: Reply, began: float) -> Entry:
    names = request.prompt_name, request.route.name
    return Entry(request.key, began, request.policy.max_age, *names, reply, request.parts(), request.is_proxied)
