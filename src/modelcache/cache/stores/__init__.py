"""The places that keep entries. Each kind is a module of this package, named in `_KINDS`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from modelcache.cache.entry import BadEntryError, Entry, decode_entry
from modelcache.cache.ledger import Books, Ledger
from modelcache.cache.trust import Trust
from modelcache.cache.versions import Note, Notes

if TYPE_CHECKING:
    from modelcache.cache.listing import Listed

# Each module has `open_store(place)`, which gives a Store and its Ledger, or a remote's Shelf and Books.
_KINDS = {"folder": "folder", "database": "sql", "remote": "remote"}


class Place(NamedTuple):
    kind: str
    # A path or a URL.
    location: str
    warn: Callable[[str], None]
    # For a database: one namespace, or None for all of them.
    namespace: str | None = None
    # For a folder: whether entries that git tracks are refused, and whether upkeep goes on past what it may not touch.
    refuses_tracked: bool = False
    is_lenient: bool = False
    # For a folder or a remote: what is signed and believed. A remote finds its credentials in `env`.
    trust: Trust = Trust({})
    env: Mapping[str, str] = {}


class Found(NamedTuple):
    # By key: an entry's bytes, or why the store must not serve it. An absent entry is not listed.
    entries: Mapping[str, bytes | BadEntryError]
    # By route: a note for each model version that it has answered as.
    notes: dict[str, Notes]
    failed: bool = False
    decode: Callable[[bytes, str], Entry] = decode_entry

    def entry(self, key: str) -> Entry | None:
        """Raises BadEntryError for one that is there and cannot be served."""
        if isinstance(data := self.entries.get(key), BadEntryError):
            raise data
        return None if data is None else self.decode(data, key)


class Shelf(Protocol):
    """What upkeep needs of a store. Any method may raise StoreError, and may be called from several threads."""

    # Where the entries are, for people, and without credentials.
    location: str

    def get(self, keys: Sequence[str], route_ids: Collection[str] = ()) -> Found: ...

    def listing(self, key_prefix: str = "") -> "Iterable[Listed]": ...

    def delete(self, entries: "Sequence[Listed]") -> "list[Listed]":
        """Return those that were deleted: one that was replaced since it was listed stays."""

    def tidy(self) -> None:
        """Drop what dead runs left behind."""

    def close(self) -> None: ...


class Store(Shelf, Protocol):
    """Entries and version notes."""

    def put(self, entries: Sequence[tuple[Entry, float | None]]) -> list[bool]:
        """Each comes with the date of the entry that was there before its call began.

        It is not stored, and gives False, if it `gives_way_to` an entry that has come since.
        """

    def put_note(self, route_id: str, version: str, note: Note) -> None:
        """An older note does not undo a newer one."""

    def touch(self, used: Mapping[str, float]) -> None:
        """Note that these keys, whose entries have these dates, were hits. `gc` drops the least recently used."""

    def is_empty(self) -> bool: ...

    def lock(self, key: str, wait: float) -> AbstractContextManager[object]:
        """Exclude every other thread and process. A holder that dies frees it; after `wait` seconds it raises."""


def open_store(place: Place) -> tuple[Store, Ledger]:
    """For a folder or a database. A run reaches a remote through a Link."""
    return cast("tuple[Store, Ledger]", open_for_upkeep(place))


def open_for_upkeep(place: Place) -> "tuple[Shelf, Books]":
    opened: tuple[Shelf, Books] = import_module(f"{__name__}.{_KINDS[place.kind]}").open_store(place)
    return opened
