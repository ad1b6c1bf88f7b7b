"""Why a request misses: what is wrong with its entry, or why it has none."""

import time
from contextlib import suppress
from functools import cache

from modelcache.base.errors import ContractError
from modelcache.base.policy import Policy
from modelcache.base.units import format_duration
from modelcache.base.wording import option
from modelcache.cache.entry import CLOCK_SKEW, BadEntryError, Entry
from modelcache.cache.ledger import Ledger
from modelcache.cache.outcome import PIECE, Miss, unfit, variant_of, variant_places, what_changed
from modelcache.cache.stores import Store
from modelcache.cache.versions import Notes, successor
from modelcache.protocols.request import Request

UNREADABLE = Miss("new", "the cache cannot be read")


class Absences:
    """For one batch, whose requests mostly need the same of the store and the ledger, so each thing is read once."""

    def __init__(self, store: Store, ledger: Ledger, empty: str) -> None:
        self._store, self._empty = store, empty
        self._is_empty, self._noted_key = cache(store.is_empty), cache(ledger.last_key)
        self._parts_of = cache(self._stored_parts)

    def why(self, request: Request) -> Miss:
        """Raises StoreError."""
        last_key = self._noted_key(request.prompt_name, request.item) if request.prompt_name else None
        if last_key:
            last_key = self._in_variant(request, parts := request.parts(), last_key)
            if last_key and last_key != request.key and (last_parts := self._parts_of(last_key)) is not None:
                return what_changed(last_parts, parts)
        if self._is_empty():
            return Miss("new", self._empty)
        return Miss("new", "its entry was removed" if last_key == request.key else "no entry for this request")

    def _in_variant(self, request: Request, parts: dict[str, str], last_key: str) -> str | None:
        """The item's last answer with the same variables. Only with new variables will that for other ones do."""
        if not (variant := variant_of(parts)):
            return last_key
        own, any_item = (self._noted_key(request.prompt_name, place) for place in variant_places(request.item, variant))
        return own or (None if any_item or PIECE in parts else last_key)

    def _stored_parts(self, key: str) -> dict[str, str] | None:
        with suppress(BadEntryError):
            if entry := self._store.get([key]).entry(key):
                return entry.parts
        return None


def why_unfit(entry: Entry, request: Request, notes: Notes) -> Miss | None:
    # The user's own version label takes the place of the provider's.
    if miss := why_stale(entry, request.policy, {} if request.context.get("model_version") is not None else notes):
        return miss
    try:
        if request.recheck:
            request.recheck(entry.reply)
    except ContractError as error:
        return unfit(error)
    return None


def why_stale(entry: Entry, policy: Policy, notes: Notes) -> Miss | None:
    age = time.time() - entry.created_at
    if age < -CLOCK_SKEW:
        return Miss("corrupt", f"the entry is dated {format_duration(-age)} in the future")
    if (overdue := max(age, 0) - policy.max_age) >= 0:
        return Miss("expired", f"expired {format_duration(overdue)} ago (max-age {format_duration(policy.max_age)})")
    if not policy.keep_across_versions and (version := successor(notes, entry.reply.model, entry.created_at)):
        change = f"{entry.route} has since answered as {version}, not {entry.reply.model or 'unnamed'}"
        return Miss("model-changed", f"{change}; to keep answers across versions, give {option('model_version')}")
    return None
