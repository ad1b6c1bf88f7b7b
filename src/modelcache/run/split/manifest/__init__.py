"""What an output folder remembers: which answer each part of each page is, and so which parts a person has changed.

A page's new records are appended before the page is written, and `save` forgets the old ones once the page is there.
A run that is killed in between leaves both, and the next run sees from the page which are right.

An output that has changed, or whose source has, takes three steps: `reading` finds each record in it, `placing` carries
those over to today's source, and `writing` puts the new page together. `page` leads one page through them.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

from modelcache.base.errors import UsageError
from modelcache.base.files import bytes_if_any, read_text, with_plain_line_ends
from modelcache.inputs.split import MANIFEST
from modelcache.inputs.split.document import Document
from modelcache.masking.secrets import SecretScanner
from modelcache.run.split.manifest.file import ManifestFile, updating
from modelcache.run.split.manifest.page import Keys, Page
from modelcache.run.split.manifest.records import Pages, Record, Version, as_written
from modelcache.run.split.manifest.writing import Dropped

__all__ = ["Dropped", "Manifest", "Page", "copies_among"]

_CONFLICT = re.compile(r"(?m)^(?:<{7}|>{7}) ")


class Manifest:
    def __init__(self, folder: str) -> None:
        self._as_given, self._folder, self._file = folder, os.path.realpath(folder), ManifestFile(folder)
        # This run's pages: their sources, and what `finish` gave for them.
        self._sources: dict[str, str] = {}
        self._finished: dict[str, tuple[Version, str]] = {}
        self._forgotten: set[str] = set()
        # By folder. A run for one page and a run for all pages have different output folders.
        self._others: dict[str, Manifest | None] = {self._folder: None}

    @property
    def _pages(self) -> Pages:
        return self._file.pages

    def page(
        self,
        name: str,
        source_path: str,
        document: Document,
        keys: Keys,
        read: Callable[[str], Document],
        may_hold_secrets: bool = True,
    ) -> Page:
        """`name` is the output's path below the folder. `read` splits an output's text."""
        name = name.replace(os.sep, "/")
        path = os.path.join(self._as_given, name)
        if name not in self._pages and os.path.isfile(path):
            for other, other_name in _knowing(os.path.realpath(path), self._others):
                return other.page(other_name, source_path, document, keys, read, may_hold_secrets)
        self._sources[name] = self._from_folder(source_path)
        # Without the job's variables, so that every machine gets the same hashes.
        secrets = SecretScanner({}).find(document.text) if may_hold_secrets else []
        page = Page(document, keys, read, partial(self._note, name), secrets)
        page.existing = text = _text_if_any(path)
        versions = self._pages.get(name, [])
        if text is not None and len(versions) == 1 and page.take_untouched(versions[0].records(), text):
            return page
        self._file.catch_up()  # Another run may have written this page since.
        versions = self._pages.get(name, [])
        if not versions and (old_name := self._renamed_from(page)):
            versions = self._pages[old_name]
            text = self._own_text(old_name) if text is None else text
        if versions and text is None and os.path.isfile(path):
            read_text(path)  # Says why it cannot be read.
        if versions and text and _CONFLICT.search(text) and not _CONFLICT.search(document.text):
            raise UsageError(f"{path} has the markers of a merge conflict; resolve it, or delete the file")
        # A step that copies the sources' folder, as for its images, has corrected nothing.
        is_copy = text == document.text and len(document.pieces) > 1
        if text and not is_copy and (records := [version.records() for version in versions if version.lines]):
            page.take(records, text)
        page.is_unrecorded = not versions and os.path.isfile(path) and text != ""
        return page

    def remove_orphans(self) -> tuple[list[str], list[str]]:
        """The names of the outputs whose source is gone: those removed, and those left since a person changed them."""
        removed, left = [], []
        for name in self._orphans:
            if name in self._sources:
                continue
            path, text = os.path.join(self._folder, name), self._own_text(name)
            if text is not None and any(as_written(version.records(), text) for version in self._pages.get(name, [])):
                with updating(path):
                    os.unlink(path)
                with suppress(OSError):
                    while (path := os.path.dirname(path)) != self._folder:
                        os.rmdir(path)
                removed.append(name)
            elif self._is_inside(name) and os.path.exists(path):
                left.append(name)
                continue
            self._forgotten.add(name)
        return removed, left

    def refuse_corrected(self, paths: Iterable[str]) -> None:
        """Before files are replaced whole, by a run that does not split."""
        for path in paths:
            versions, text = self._pages.get(self._name_of(path)), _text_if_any(path)
            if versions and text and not any(as_written(version.records(), text) for version in versions):
                raise UsageError(f"{path} has corrections that only a run that splits keeps; to lose them, delete it")

    def forget(self, paths: Iterable[str]) -> None:
        self._forgotten.update(self._pages.keys() & set(map(self._name_of, paths)))
        self.save()

    def save(self) -> None:
        """Call this after writing the pages. One that was not written keeps its old records too."""
        for other in filter(None, self._others.values()):
            other.save()
        if not (self._finished or self._forgotten):
            return
        with self._file.editing() as pages:
            for name, (version, text) in self._finished.items():
                path = os.path.join(self._folder, name)
                if pages.get(name) != [version] and _text_if_any(path) == with_plain_line_ends(text):
                    pages[name] = [version]
            for name in self._forgotten:
                pages.pop(name, None)

    def source_of(self, name: str) -> str | None:
        versions = self._pages.get(name)
        return os.path.normpath(os.path.join(self._folder, versions[-1].source)) if versions else None

    def _note(self, name: str, records: list[Record], text: str) -> None:
        version = Version(self._sources[name], tuple(record.line() for record in records))
        self._finished[name] = version, text
        if version not in self._pages.get(name, []):
            self._file.append(name, version)

    def _name_of(self, path: str) -> str:
        return os.path.relpath(path, self._as_given).replace(os.sep, "/")

    def _from_folder(self, path: str) -> str:
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        with suppress(ValueError):  # On another drive.
            path = os.path.relpath(path, self._folder)
        return path.replace(os.sep, "/")

    @cached_property
    def _lost(self) -> dict[str, set[str]]:
        """The pages whose source does not exist, each with the hashes of its parts."""
        return {
            name: {source for record in versions[-1].records() for source in record.sources}
            for name, versions in self._pages.items()
            if not any(os.path.lexists(os.path.join(self._folder, version.source)) for version in versions)
        }

    @property
    def _orphans(self) -> list[str]:
        """Where every source of a tree is missing, the folder has moved or the checkout is partial."""
        sources = {name: versions[-1].source for name, versions in self._pages.items()}
        present = {name: source for name, source in sources.items() if name not in self._lost} | self._sources
        trees = {_tree(name, source) for name, source in present.items()}
        return sorted(name for name in self._lost if name in sources and _tree(name, sources[name]) in trees)

    def _renamed_from(self, page: Page) -> str | None:
        """The page without a source that has most of this one's parts, if it has half of them."""
        if not self._lost:
            return None
        hashes = set(page.source.hashes[:-1])
        shared, name = max((len(hashes & parts), name) for name, parts in self._lost.items())
        return name if 2 * shared >= len(hashes) > 0 and name in self._pages else None

    def _is_inside(self, name: str) -> bool:
        """Anyone may have written the manifest, so its names must lead neither out of the folder nor through a link."""
        if "\0" in name or {"", ".", "..", ".git"} & set(name.lower().replace("\\", "/").split("/")):
            return False
        with suppress(ValueError):
            path = os.path.normpath(os.path.join(self._folder, name))
            return os.path.realpath(path) == path and path.startswith(os.path.join(self._folder, ""))
        return False

    def _own_text(self, name: str) -> str | None:
        return _text_if_any(os.path.join(self._folder, name)) if self._is_inside(name) else None


def copies_among(paths: Sequence[str]) -> list[str]:
    """Those files that were written as the copy of another of them."""
    real, manifests = {os.path.realpath(path): path for path in paths}, dict[str, Manifest | None]()
    return [real[path] for path in real if any(one.source_of(name) in real for one, name in _knowing(path, manifests))]


def _knowing(path: str, opened: dict[str, Manifest | None]) -> Iterator[tuple[Manifest, str]]:
    """The manifests above a file that know it, the nearest first, each with the file's name in it."""
    folder = path
    while folder != (folder := os.path.dirname(folder)):
        if folder not in opened:
            opened[folder] = Manifest(folder) if os.path.isfile(os.path.join(folder, MANIFEST)) else None
        if (one := opened[folder]) and one.source_of(name := os.path.relpath(path, folder).replace(os.sep, "/")):
            yield one, name


def _tree(name: str, source: str) -> tuple[str, ...]:
    """The folder of sources that the output folder mirrors."""
    return tuple(source.split("/")[: -1 - name.count("/")])


def _text_if_any(path: str) -> str | None:
    with suppress(UnicodeError):
        if os.path.isfile(path) and (data := bytes_if_any(path)) is not None:
            return with_plain_line_ends(data.decode())
    return None
