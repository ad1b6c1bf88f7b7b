"""The store as a folder: one JSON file for each entry, with locks and version notes in sub-folders."""

import os
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from modelcache.base.digests import digest, is_key
from modelcache.base.errors import StoreError
from modelcache.base.files import TEMPORARY_SUFFIX, stamp, write_atomically
from modelcache.base.units import format_duration
from modelcache.base.wording import option
from modelcache.cache.entry import BadEntryError, Entry, decode_fields, encode_fields
from modelcache.cache.stores import Found, Place
from modelcache.cache.stores.folder_files import (
    JOURNAL,
    LOCKS,
    RECENT,
    UNSENT,
    VERSIONS,
    Folder,
    read_file,
    read_if_there,
)
from modelcache.cache.stores.folder_ledger import FolderLedger
from modelcache.cache.stores.note_files import SUFFIX, decode_note, merged, note_name, with_note
from modelcache.cache.versions import Note, Notes

if TYPE_CHECKING:
    from modelcache.cache.listing import Listed

_ABANDONED_AFTER = 3600
_SAVE_WAIT = 5.0


def open_store(place: Place) -> tuple["FolderStore", FolderLedger]:
    folder = Folder(place)
    return FolderStore(folder), FolderLedger(folder)


class FolderStore:
    def __init__(self, folder: Folder) -> None:
        self.location, self._folder, self._trust = folder.place.location, folder, folder.place.trust
        # With the folder's time when git was asked: a checkout may bring entries while a client lives.
        self._tracked: tuple[int, frozenset[str]] | None = None
        self._noting = threading.Lock()
        # By route, with their folder's stamp.
        self._read_notes: dict[str, tuple[object, Notes]] = {}

    def get(self, keys: Sequence[str], route_ids: Collection[str] = ()) -> Found:
        try:
            entries = {key: data for key in keys if (data := self._load(key)) is not None}
            return Found(entries, {route_id: self._notes(route_id) for route_id in route_ids})
        except OSError as error:
            raise self._folder.failure("read", error) from None

    def put(self, entries: Sequence[tuple[Entry, float | None]]) -> list[bool]:
        with self._folder.trying("write to"):
            if entries:
                self._folder.create()
            return [self._save(entry, replaces) for entry, replaces in entries]

    def put_copies(self, entries: Mapping[str, bytes]) -> None:
        """Keep a remote's entries, by key. Each is newer than what was here a moment ago, so this takes no lock."""
        with self._folder.trying("write to"):
            self._folder.create()
            for key, data in entries.items():
                write_atomically(self._path(key), encode_fields(self._trust.as_copy(decode_fields(data))))

    def touch(self, used: Mapping[str, float]) -> None:
        for key in used:
            with suppress(OSError):
                os.utime(self._path(key))  # The file's time means last use, never age.

    def is_empty(self) -> bool:
        with self._folder.trying("read"):
            return next(self._folder.files("", ".json"), None) is None

    @contextmanager
    def lock(self, key: str, wait: float) -> Iterator[None]:
        from filelock import FileLock, Timeout

        with self._folder.trying("write to"):
            lock = FileLock(os.path.join(self._folder.create(LOCKS), f"{key}.lock"))
            try:
                lock.acquire(timeout=wait, poll_interval=0.02)
            except Timeout:
                raise StoreError(f"another run has been asking the same for {format_duration(wait)}") from None
        try:
            yield
        finally:
            # Safe while it is held: filelock starts again when it finds that it has locked a removed file.
            with suppress(OSError):
                os.unlink(lock.lock_file)
            lock.release()

    def put_note(self, route_id: str, version: str, note: Note, is_copy: bool = False) -> None:
        with self._folder.trying("write to"), self._noting:
            path = os.path.join(self._folder.create(VERSIONS), note_name(route_id, version, self._trust, is_copy))
            write_atomically(path, with_note(read_if_there(path), route_id, version, note, self._trust, is_copy))

    def listing(self, key_prefix: str = "") -> "Iterator[Listed]":
        from modelcache.cache.listing import Listed, listed

        with self._folder.trying("read", is_upkeep=True):
            for file in self._folder.files("", ".json", key_prefix):
                with suppress(FileNotFoundError):
                    key, status = file.name.removesuffix(".json"), file.stat()
                    try:
                        yield listed(key, read_file(file.path), status.st_mtime)._replace(size=_on_disk(status))
                    except PermissionError:
                        yield Listed(key, _on_disk(status), status.st_mtime, "unreadable")

    def delete(self, entries: "Sequence[Listed]") -> "list[Listed]":
        removed = []
        for entry in entries:
            with self._folder.trying("remove from", is_upkeep=True), suppress(FileNotFoundError):
                if not self._is_being_answered(entry.key) and os.lstat(self._path(entry.key)).st_mtime == entry.used_at:
                    os.unlink(self._path(entry.key))
                    removed.append(entry)
        return removed

    def tidy(self) -> None:
        with self._folder.trying("tidy", is_upkeep=True):
            for file in self._folder.files(LOCKS, ".lock"):
                self._is_being_answered(file.name.removesuffix(".lock"))
            for file in self._folder.scan(UNSENT):
                if is_key(file.name[:64]) and not os.path.lexists(self._path(file.name[:64])):
                    with suppress(FileNotFoundError):
                        os.unlink(file.path)
        for folder in ("", JOURNAL, RECENT, UNSENT, VERSIONS):
            with self._folder.trying("tidy", is_upkeep=True):
                for file in [file for file in self._folder.scan(folder) if file.name.endswith(TEMPORARY_SUFFIX)]:
                    with self._folder.trying("tidy", is_upkeep=True), suppress(FileNotFoundError):
                        if time.time() - file.stat().st_mtime > _ABANDONED_AFTER:
                            os.unlink(file.path)

    def close(self) -> None:
        """Nothing is held open."""

    def _load(self, key: str) -> bytes | BadEntryError | None:
        try:
            data = read_file(self._path(key))
        except FileNotFoundError:
            return None
        except OSError as error:
            if not os.path.lexists(self._path(key)):
                raise
            return BadEntryError(f"cannot be read ({error.strerror})")
        if self._folder.place.refuses_tracked and self._is_tracked(key):
            self._folder.place.warn(
                f"{self.location} has entries that git tracks, which anyone could have written; "
                f"remove them from git, or give {option('trust_committed')}"
            )
            return BadEntryError("is tracked by git")
        try:
            self._trust.check_entry(data)
        except BadEntryError as error:
            return error
        return data

    def _notes(self, route_id: str) -> Notes:
        """A note is replaced and never edited, so its folder shows whether any has changed."""
        now, (then, known) = stamp(self._folder.prefix + VERSIONS), self._read_notes.get(route_id, (None, {}))
        if now == then:
            return known
        notes = []
        for file in self._folder.files(VERSIONS, SUFFIX, route_id):
            found = decode_note(read_if_there(file.path), route_id, self._trust)
            # A damaged note may have been about a new version, and doubt means a miss.
            notes.append({"an unknown version": Note(file.stat().st_mtime)} if found is None else found)
        self._read_notes[route_id] = now, (known := merged(notes))
        return known

    def _save(self, entry: Entry, replaces: float | None) -> bool:
        path, data = self._path(entry.key), self._trust.sign_entry(entry.encode())
        # A first entry needs no lock. Any other fails here, and so do all on a file system without hard links.
        with suppress(OSError):
            write_atomically(path, data, is_new=True)
            return True
        with ExitStack() as held:
            with suppress(StoreError):  # A late answer comes from a run that went on without the key's own lock.
                held.enter_context(self.lock(digest(f"saving {entry.key}"), _SAVE_WAIT))
            with suppress(BadEntryError, StoreError):
                if (stored := self.get([entry.key]).entry(entry.key)) and entry.gives_way_to(stored, replaces):
                    return False
            write_atomically(path, data)
        return True

    def _is_being_answered(self, key: str) -> bool:
        """Taking a lock that a dead run left also removes its file."""
        if not os.path.exists(os.path.join(self._folder.prefix + LOCKS, f"{key}.lock")):
            return False
        with suppress(StoreError), self.lock(key, 0):
            return False
        return True

    def _is_tracked(self, key: str) -> bool:
        changed_at = os.stat(self.location).st_mtime_ns
        if self._tracked is None or self._tracked[0] != changed_at:
            from modelcache.cache.stores.tracked import tracked_keys

            self._tracked = changed_at, tracked_keys(self.location)
        return key in self._tracked[1]

    def _path(self, key: str) -> str:
        return f"{self._folder.prefix}{key}.json"


def _on_disk(status: os.stat_result) -> int:
    """A small entry takes a whole block, which is often five times its length."""
    return max(status.st_size, getattr(status, "st_blocks", 0) * 512)
