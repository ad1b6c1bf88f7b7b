"""The store as files in a remote: a git repository or a bucket. Whoever can write there may have put anything in it.

This layout is format 1. `ab/KEY.json` is an entry and `ab/KEY.signed` a signed one, where `ab` starts the key.
`versions/` has the version notes, and `journal0/` to `journalf/` the counts.
"""

import math
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from modelcache.base import jsontext
from modelcache.base.reply import has_sound_usage
from modelcache.cache.entry import CLOCK_SKEW, BadEntryError, Entry, as_entry, decode_fields
from modelcache.cache.listing import Listed, listed
from modelcache.cache.remotes import Change, Remote, open_remote, parse_address
from modelcache.cache.stores import Found, Place
from modelcache.cache.stores.note_files import decode_note, merged, note_name, with_note
from modelcache.cache.stores.remote_ledger import RemoteLedger, in_batches
from modelcache.cache.trust import Trust
from modelcache.cache.versions import Note, Notes

_VERSIONS = "versions/"
_ENTRY_NAME = r"(..)/(\1[0-9a-f]{62})\.(json|signed)"
_LONGEST_NOTE = 100_000


def open_store(place: Place) -> tuple["RemoteStore", RemoteLedger]:
    address = parse_address(place.location, "the remote")
    remote = open_remote(address, place.env)
    return RemoteStore(remote, repr(address), place.trust), RemoteLedger(remote)


class RemoteStore:
    def __init__(self, remote: Remote, location: str, trust: Trust) -> None:
        self.remote, self.location, self._trust = remote, location, trust

    def get(self, keys: Sequence[str], route_ids: Collection[str] = ()) -> Found:
        """A job without a signing key reads both kinds, and gets the newer."""
        kinds = (True,) if self._trust.signs else (True, False)
        names = {key: [_name(key, is_signed) for is_signed in kinds] for key in keys}
        files = self.remote.read(
            [name for both in names.values() for name in both], [_VERSIONS + route_id for route_id in route_ids]
        )
        found = {key: [files[name] for name in both if name in files] for key, both in names.items()}
        entries = {key: self._newest(key, candidates) for key, candidates in found.items() if candidates}
        return Found(entries, {route_id: self._notes(route_id, files) for route_id in route_ids})

    def entry_change(self, entry: Entry, replaces: float | None) -> tuple[str, Change]:
        def change(stored: bytes | None) -> bytes:
            with suppress(BadEntryError):
                if stored and entry.gives_way_to(self._believed(entry.key, stored), replaces):
                    return stored
            return self._trust.sign_entry(entry.encode())

        return _name(entry.key, self._trust.signs), change

    def note_change(self, route_id: str, version: str, note: Note) -> tuple[str, Change]:
        change = partial(with_note, route_id=route_id, version=version, note=note, trust=self._trust)
        return _VERSIONS + note_name(route_id, version, self._trust), change

    def listing(self, key_prefix: str = "") -> Iterator[Listed]:
        names = self.remote.names(key_prefix and f"{key_prefix[:2]}/{key_prefix}")
        for name, data in in_batches(self.remote, [name for name in names if re.fullmatch(_ENTRY_NAME, name)]):
            yield _listed(name, data)

    def delete(self, entries: Sequence[Listed]) -> list[Listed]:
        removed: dict[str, Listed | None] = {}

        def remove(name: str, entry: Listed, stored: bytes | None) -> bytes | None:
            is_replaced = stored is not None and _listed(name, stored) != entry
            removed[name] = None if is_replaced else entry
            return stored if is_replaced else None

        named = {_name(entry.key, entry.is_signed): entry for entry in entries}
        self.remote.update({name: partial(remove, name, entry) for name, entry in named.items()})
        return [entry for entry in removed.values() if entry]

    def tidy(self) -> None:
        self.remote.compact()

    def close(self) -> None:
        self.remote.close()

    def _believed(self, key: str, data: bytes) -> Entry:
        entry = _well_formed(data, key)
        self._trust.check_entry(data)
        return entry

    def _newest(self, key: str, candidates: list[bytes]) -> bytes | BadEntryError:
        dates, refusals = {}, []
        for data in candidates:
            try:
                dates[data] = self._believed(key, data).created_at
            except BadEntryError as error:
                refusals.append(error)
        latest = time.time() + CLOCK_SKEW
        return max(dates, key=lambda data: (dates[data] <= latest, dates[data])) if dates else refusals[0]

    def _notes(self, route_id: str, files: Mapping[str, bytes]) -> Notes:
        own = (
            data for name, data in files.items() if name.startswith(_VERSIONS + route_id) and len(data) < _LONGEST_NOTE
        )
        notes = (decode_note(data, route_id, self._trust) or {} for data in own)
        return merged(found for found in notes if all(map(str.isprintable, found)))


def _name(key: str, is_signed: bool) -> str:
    return f"{key[:2]}/{key}.{'signed' if is_signed else 'json'}"


def _listed(name: str, data: bytes) -> Listed:
    found = listed(name[3:67], data, 0.0, _well_formed)
    return found._replace(used_at=found.created_at, is_signed=name.endswith(".signed"))


def _well_formed(data: bytes, key: str) -> Entry:
    """Anyone can make a checksum, so each field is checked as any other input is."""
    entry = as_entry(decode_fields(data, jsontext.loads), key)
    reply, parts = entry.reply, entry.parts if isinstance(entry.parts, dict) else {"": None}
    texts = entry.prompt, entry.route, reply.model, reply.copy_of, *parts.values()
    if not (
        all(isinstance(text, str) for text in texts)
        and has_sound_usage(reply)
        and type(entry.max_age) in (int, float)
        and entry.max_age >= 0
        and (entry.max_age < 2**80 or entry.max_age is math.inf)
        and 0 < entry.created_at < 2**36
    ):
        raise BadEntryError("is damaged")
    return entry
