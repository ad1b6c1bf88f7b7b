"""The manifest on disk, which several runs may change at once."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from modelcache.base.errors import UsageError
from modelcache.base.files import with_plain_line_ends, write_atomically
from modelcache.inputs.split import MANIFEST
from modelcache.run.split.manifest.records import FIRST_LINE, Pages, Version, formatted, parse


class ManifestFile:
    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, os.path.join(folder, MANIFEST)
        self.pages: Pages = {}
        # What was last read or written, and the file's status then.
        self._text = ""
        self._seen: tuple[int, ...] = ()
        if os.path.islink(self._path):
            raise UsageError(f"{self._path} is a link; it must be an ordinary file")
        self.catch_up()

    def catch_up(self) -> None:
        if self._status() != self._seen:
            with self._locked():
                self._load()

    def append(self, name: str, version: Version) -> None:
        with self._locked(), open(self._path, "ab", buffering=0) as file:
            is_current, size = self._status() == self._seen or not file.tell(), file.tell()
            data = ("\n" if size else FIRST_LINE) + version.text(name)
            if file.write(data.encode()) < len(data):
                file.truncate(size)
                raise UsageError(f"cannot write {self._path}: the disk is full")
            if is_current:
                self.pages.setdefault(name, []).append(version)
                self._text, self._seen = self._text + data, self._status()

    @contextmanager
    def editing(self) -> Iterator[Pages]:
        with self._locked():
            self._load()
            yield self.pages
            if (text := formatted(self.pages)) != self._text:
                mode = os.stat(self._path).st_mode & 0o777 if self._text else 0o666
                write_atomically(self._path, text.encode(), mode)
                self._text, self._seen = text, self._status()

    def _load(self) -> None:
        if (status := self._status()) != self._seen:
            with open(self._path if status else os.devnull, "rb") as file:
                self._text = with_plain_line_ends(file.read().decode(errors="replace"))
            self.pages, self._seen = parse(self._text, self._path), status

    def _status(self) -> tuple[int, ...]:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.stat(self._path)
            return status.st_ino, status.st_size, status.st_mtime_ns
        return ()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The folder itself is locked, so that no lock file is left in it to be committed."""
        with updating(self._path):
            os.makedirs(folder := os.path.realpath(self._folder), exist_ok=True)
            if sys.platform == "win32":
                yield
                return
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            try:
                with suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)


@contextmanager
def updating(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot update {path}: {error.strerror}") from None
