"""A remote in object storage: S3 and its likes, Google Cloud Storage and Azure Blob Storage."""

import os
import random
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from modelcache.base.errors import StoreError, missing_extra
from modelcache.cache.remotes import FILE_NAME, MAX_FILE_BYTES, PATIENCE, Address, Change, Deadlines, Remote
from modelcache.cache.remotes.object_clients import Client, SettingError, make_client
from modelcache.cache.remotes.object_failures import Failure, explain
from modelcache.cache.remotes.transfers import SLOWEST, Pool, Transfer

_TakeNames = Callable[[Collection[str]], None]

_is_file_name = re.compile(FILE_NAME).fullmatch
# From this many names, it may pay to list their folders, so as not to ask for each absent one.
_LARGE_BATCH = 1000
# A request costs a server about as much as this many lines of a listing.
_LINES_PER_REQUEST = 5
_PAGE = 1000
# How often a write is tried while others keep changing the file, and while nobody does.
_RACES, _REPEATS = 200, 3
# obstore cannot delete on a condition. So a file is first replaced with this mark, which can be done on one, and other
# writers wait for the deletion. An older mark is one whose deletion never came, and counts as any other content.
_REMOVAL_MARK, _REMOVAL_SECONDS = b"being removed by ", 3 * PATIENCE
# obstore starts its threads once, so it works only in the process that first used it.
_first_user = cache(os.getpid)


def open_remote(address: Address, env: Mapping[str, str]) -> Remote:
    if _first_user() != os.getpid():
        from modelcache.cache.remotes.object_process import BucketProcess

        return BucketProcess(address, env)
    try:
        return Bucket(address, env)
    except ImportError:
        raise StoreError(str(missing_extra(f"the remote {address!r}", "s3"))) from None
    except SettingError as error:
        raise StoreError(f"cannot use the remote {address!r}: {error}") from None


class _File(NamedTuple):
    # None for a file that is absent, too large or being removed.
    content: bytes | None
    # obstore's mode for a write that fails if the file has changed since.
    condition: Any
    is_being_removed: bool = False


class Bucket:
    def __init__(self, address: Address, env: Mapping[str, str]) -> None:
        self._address, self._env, self._pool = address, env, Pool()
        self._client = make_client(address, env)
        self._takes_conditions, self.deadlines = True, Deadlines()

    def read(self, names: Collection[str], prefixes: Collection[str] = ()) -> dict[str, bytes]:
        wanted = set(filter(_is_file_name, names))
        found: dict[str, bytes] = {}

        def fetch(name: str) -> None:
            if (content := self._get(transfer, name).content) is not None:
                found[name] = content

        with self._transfer("read", lambda: self.deadlines.read) as transfer:
            self._find(transfer, prefixes, lambda listed: transfer.add(fetch, set(listed) - wanted))
            if len(wanted) < _LARGE_BATCH:
                transfer.add(fetch, wanted)
            else:
                self._sift(transfer, wanted, lambda likely: transfer.add(fetch, likely))
        return found

    def names(self, prefix: str = "") -> list[str]:
        found: list[str] = []
        with self._transfer("list", lambda: self.deadlines.read) as transfer:
            self._find(transfer, [prefix], found.extend)
        return sorted(found)

    def update(self, changes: Mapping[str, Change]) -> None:
        turn = threading.Lock()

        def change(name: str, old: bytes | None) -> bytes | None:
            with turn:  # So that the caller's changes need not be safe to run side by side.
                return changes[name](old)

        with self._transfer("write to", lambda: self.deadlines.write) as transfer:
            transfer.add(
                lambda name: self._apply(transfer, name, partial(change, name)), filter(_is_file_name, changes)
            )

    def compact(self) -> None:
        """A bucket frees a file as it is removed."""

    def close(self) -> None:
        self._pool.close()

    @cached_property
    def _patient_client(self) -> Client:
        return make_client(self._address, self._env, is_patient=True)

    @contextmanager
    def _transfer(self, verb: str, deadline: Callable[[], float]) -> Iterator[Transfer]:
        try:
            yield (transfer := Transfer(self._pool, deadline))
            transfer.wait()
        except Failure as failure:
            cause = explain(failure, self._address.scheme)
            raise StoreError(f"cannot {verb} the remote {self._address!r}: {cause}") from None

    def _get(self, transfer: Transfer, name: str) -> _File:
        try:
            with transfer.request():
                result = self._client.get(name)
                meta, pieces = result.meta, []
                condition = {key: value for key, value in meta.items() if key in ("e_tag", "version") and value}
                if meta["size"] > MAX_FILE_BYTES:
                    return _File(None, condition)
                for piece in result.stream(min_chunk_size=16384):
                    transfer.received(len(piece))
                    pieces.append(piece)
                content, age = b"".join(pieces), abs(time.time() - meta["last_modified"].timestamp())
                is_being_removed = content.startswith(_REMOVAL_MARK) and age < _REMOVAL_SECONDS
                return _File(None if is_being_removed else content, condition, is_being_removed)
        except Failure as failure:
            if failure.is_absent_file:
                return _File(None, "create")
            raise

    def _find(self, transfer: Transfer, prefixes: Collection[str], take: _TakeNames) -> None:
        """Pass on the names that start with a prefix, a folder at a time."""

        def in_folder(start: str) -> None:
            take(self._list(transfer, start))

        def in_folders(starts: tuple[str, ...]) -> None:
            with transfer.request():
                folders = self._client.list_with_delimiter()["common_prefixes"]
            matching = (f"{folder}/" for folder in folders if folder.startswith(starts))
            transfer.add(in_folder, (folder for folder in matching if _is_file_name(f"{folder}0")))

        transfer.add(in_folder, {prefix for prefix in prefixes if _is_file_name(prefix) or _is_file_name(f"{prefix}0")})
        if folder_starts := tuple(prefix for prefix in prefixes if "/" not in prefix):
            transfer.add(in_folders, [folder_starts])

    def _sift(self, transfer: Transfer, names: Collection[str], take: _TakeNames) -> None:
        """Pass on the names, less those that listings show to be absent, where that is cheaper than asking for each."""
        folders: dict[str, set[str]] = {}
        for name in names:
            folders.setdefault(name[: name.index("/") + 1], set()).add(name)
        sample, *others = sorted(folders, key=lambda folder: -len(folders[folder]))

        def sift(folder: str) -> None:
            asked, present = folders[folder], None
            most = _LINES_PER_REQUEST * len(asked)
            try:
                present = self._list(transfer, folder, most)
            except Failure as failure:
                if not failure.is_odd_name:
                    raise
            is_whole = present is not None and len(present) <= most
            take(asked.intersection(present or ()) if is_whole else asked)
            # Keys are hashes, so one folder tells how full they all are.
            if folder == sample:
                transfer.add(sift if is_whole else lambda other: take(folders[other]), others)

        transfer.add(sift, [sample])

    def _list(self, transfer: Transfer, start: str, most: float = float("inf")) -> list[str]:
        """The names that start so, in one folder. It may stop once it has more than `most`."""
        folder, _, stem = start.partition("/")
        # obstore lists only whole folders, but can begin after a given name.
        earlier = "." if start.endswith("0") else chr(ord(start[-1]) - 1)
        offset = f"{start[:-1]}{earlier}~" if stem else None
        names: list[str] = []
        with transfer.request():
            for page in self._client.list(folder, offset=offset, chunk_size=_PAGE):
                transfer.advanced()
                paths = (file["path"] for file in page if file["size"] <= MAX_FILE_BYTES)
                names += (path for path in paths if path.startswith(start) and _is_file_name(path))
                if len(names) > most or page[-1]["path"] > f"{start}~":
                    break
        return names

    def _apply(self, transfer: Transfer, name: str, change: Change) -> None:
        # Even a new file is read first: a server that ignores conditions would let a blind write replace another's.
        is_conditional, last_condition, repeats = self._takes_conditions, None, 0
        for race in range(1, _RACES + 1):
            while (file := self._get(transfer, name)).is_being_removed:
                time.sleep(0.2)
            old, condition, _ = file
            is_too_large = old is None and condition != "create"
            if is_too_large or (new := change(old)) == old:
                return
            repeats, last_condition = repeats + 1 if condition == last_condition else 1, condition
            is_stuck = repeats >= _REPEATS
            try:
                self._write(transfer, name, new, condition if is_conditional else "overwrite", is_stuck)
            except Failure as failure:
                # A condition that keeps failing on a file that nobody changes is one that the server cannot check.
                if is_conditional and (failure.status in (400, 501) or (is_stuck and failure.status == 412)):
                    is_conditional = False
                elif is_stuck or race == _RACES or not failure.may_be_race:
                    raise
                time.sleep(random.uniform(0, min(1, 0.02 * 2**race)))
            else:
                self._takes_conditions &= is_conditional
                return

    def _write(self, transfer: Transfer, name: str, content: bytes | None, mode: Any, is_last_try: bool) -> None:
        size = len(content or b"")
        with transfer.request(sending=size):
            client = self._patient_client if is_last_try or size > SLOWEST else self._client
            mark = _REMOVAL_MARK + os.urandom(8).hex().encode()
            client.put(name, mark if content is None else content, mode=mode, use_multipart=False)
            if content is None:
                with suppress(FileNotFoundError):
                    client.delete(name)
