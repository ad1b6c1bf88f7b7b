"""One folder with its manifest, which several runs may change at once, and its pages whose source is gone."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from modelcache.base.errors import UsageError
from modelcache.base.files import bytes_if_any, with_plain_line_ends, write_atomically
from modelcache.inputs.split import MANIFEST
from modelcache.run.split.manifest.parts import Parts
from modelcache.run.split.manifest.records import Pages, as_written, formatted, is_tidy, parse


class Folder:
    def __init__(self, path: str) -> None:
        self.path, self._file = os.path.realpath(path), os.path.join(path, MANIFEST)
        self.pages: Pages = {}
        # The file's status when it was last read or written.
        self._seen: tuple[int, ...] = ()
        self._is_tidy = True
        if os.path.islink(self._file):
            raise UsageError(f"{self._file} is a link; it must be an ordinary file")
        self.catch_up()

    def catch_up(self) -> None:
        with _updating(self._file):
            if (status := _status(self._file)) and status != self._seen:
                with open(self._file, encoding="utf-8-sig", errors="replace") as file:
                    text = file.read()
                self.pages, self._is_tidy, self._seen = parse(text, self._file), is_tidy(text), status

    @contextmanager
    def editing(self) -> Iterator[Pages]:
        """The folder itself is locked, so that no lock file is left in it to be committed."""
        with _updating(self._file), ExitStack() as lock:
            os.makedirs(self.path, exist_ok=True)
            if sys.platform != "win32":
                import fcntl

                lock.callback(os.close, descriptor := os.open(self.path, os.O_RDONLY))
                with suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
            self.catch_up()
            before = dict(self.pages)
            yield self.pages
            if self.pages != before or not self._is_tidy:
                mode = os.stat(self._file).st_mode & 0o777 if os.path.exists(self._file) else 0o666
                write_atomically(self._file, formatted(self.pages).encode(), mode)
                self._seen, self._is_tidy = _status(self._file), True

    def forget(self, names: Sequence[str]) -> None:
        if names:
            with self.editing() as pages:
                for name in names:
                    pages.pop(name, None)

    def path_to(self, path: str) -> str:
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        with suppress(ValueError):  # On another drive.
            path = os.path.relpath(path, self.path)
        return path.replace(os.sep, "/")

    def source_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.path, self.pages[name][-1].source))

    def text_of(self, name: str) -> str | None:
        return text_if_any(self._own_path(name))

    def is_untouched(self, name: str) -> bool:
        text = self.text_of(name)
        return text is not None and any(as_written(version.records(), text) for version in self.pages[name])

    def renamed_from(self, source: Parts) -> str | None:
        """The page without a source that has most of this one's parts, if it has half of them."""
        hashes = set(source.hashes[:-1])
        shared, name = max(((len(hashes & parts), name) for name, parts in self._lost.items()), default=(0, ""))
        return name if 2 * shared >= len(hashes) > 0 and name in self.pages else None

    def remove_orphans(self, running: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """The outputs whose source is gone: those removed, and those left since a person changed them.

        `running` has the sources of this run's pages.
        """
        sources = {name: versions[-1].source for name, versions in self.pages.items()} | dict(running)
        lost = (self._lost.keys() & sources.keys()) - running.keys()
        # Where every source of a tree is missing, the folder has moved or the checkout is partial.
        trees = {_tree(name, sources[name]) for name in sources.keys() - lost}
        orphans = sorted(name for name in lost if _tree(name, sources[name]) in trees)
        removed = list(filter(self.is_untouched, orphans))
        for path in map(self._own_path, removed):
            with _updating(path):
                os.unlink(path)
            with suppress(OSError):
                os.removedirs(os.path.dirname(path))  # It stops at the manifest.
        left = [name for name in orphans if os.path.exists(self._own_path(name))]
        self.forget([name for name in orphans if name not in left])
        return removed, left

    @cached_property
    def _lost(self) -> dict[str, set[str]]:
        """The pages whose source does not exist, each with the hashes of its parts."""
        return {
            name: {source for record in versions[-1].records() for source in record.sources}
            for name, versions in self.pages.items()
            if not any(os.path.lexists(os.path.join(self.path, version.source)) for version in versions)
        }

    def _own_path(self, name: str) -> str:
        """Anyone may have written the manifest. A name that leads out of the folder or through a link has no path."""
        if "\0" not in name and {"", ".", "..", ".git"}.isdisjoint(name.lower().replace("\\", "/").split("/")):
            with suppress(ValueError):
                path = os.path.normpath(os.path.join(self.path, name))
                if os.path.realpath(path) == path and path.startswith(os.path.join(self.path, "")):
                    return path
        return ""


def text_if_any(path: str) -> str | None:
    with suppress(UnicodeError):
        if os.path.isfile(path) and (data := bytes_if_any(path)) is not None:
            return with_plain_line_ends(data.decode())
    return None


def _tree(name: str, source: str) -> tuple[str, ...]:
    """The folder of sources that the output folder mirrors."""
    return tuple(source.split("/")[: -1 - name.count("/")])


def _status(path: str) -> tuple[int, ...]:
    with suppress(FileNotFoundError, NotADirectoryError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()


@contextmanager
def _updating(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot update {path}: {error.strerror}") from None
