"""The files of a cache folder, reached by no link, with every failure as a StoreError."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from modelcache.base.digests import is_key
from modelcache.base.errors import StoreError
from modelcache.base.files import write_atomically
from modelcache.cache.stores import Place

LOCKS, JOURNAL, RECENT, UNSENT, VERSIONS = "locks", "journal", "recent", "unsent", "versions"
# A link or a pipe under an entry's name must not lead elsewhere or block the run.
_READ_FLAGS = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class Folder:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.prefix = os.path.join(place.location, "")

    def create(self, subfolder: str = "") -> str:
        """Make sure of the folder, or of one inside it, and return its path."""
        if not os.path.isdir(self.place.location):
            os.makedirs(self.place.location, exist_ok=True)
            write_atomically(self.prefix + ".gitignore", b"*\n")
        path = self.prefix + subfolder
        if subfolder and os.path.islink(path):
            raise StoreError(f"{path} is a link, which the cache does not follow; remove it")
        with suppress(FileExistsError):
            os.mkdir(path)
        return path

    def scan(self, subfolder: str) -> Iterator[os.DirEntry[str]]:
        """The regular files of the folder, or of one inside it, by no link."""
        if not (subfolder and os.path.islink(self.prefix + subfolder)):
            with suppress(FileNotFoundError), os.scandir(self.prefix + subfolder) as files:
                yield from (file for file in files if file.is_file(follow_symlinks=False))

    def files(self, subfolder: str, suffix: str, key_prefix: str = "") -> Iterator[os.DirEntry[str]]:
        for file in self.scan(subfolder):
            if file.name.startswith(key_prefix) and file.name[64:] == suffix and is_key(file.name[:64]):
                yield file

    @contextmanager
    def trying(self, action: str, *, is_upkeep: bool = False) -> Iterator[None]:
        """A lenient folder only warns about a step of upkeep, which the next steps can do without."""
        try:
            yield
        except OSError as error:
            if not (is_upkeep and self.place.is_lenient):
                raise self.failure(action, error) from None
            self.place.warn(str(self.failure(action, error)))

    def failure(self, action: str, error: OSError) -> StoreError:
        return StoreError(f"cannot {action} the cache {self.place.location}: {error.strerror}")


def read_file(path: str) -> bytes:
    descriptor = os.open(path, _READ_FLAGS)
    try:
        status = os.fstat(descriptor)
        return os.read(descriptor, status.st_size) if stat.S_ISREG(status.st_mode) else b""
    finally:
        os.close(descriptor)


def read_if_there(path: str) -> bytes:
    with suppress(OSError):
        return read_file(path)
    return b""


def read_object(path: str) -> dict[str, Any]:
    """Housekeeping that is missing or damaged counts as empty."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(read_if_there(path)), dict):
            return value
    return {}
