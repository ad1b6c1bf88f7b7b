"""What an output folder remembers: which answer each part of each page is, and so which parts a person has changed.

`announce` adds the pages' new records before the pages are written, and `save` forgets the old ones once they are
there. A run that is killed in between leaves both, and the next run sees from each page which are right.

An output that has changed, or whose source has, takes three steps: `reading` finds each record in it, `placing` carries
those over to today's source, and `writing` puts the new page together. `page` leads one page through them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from modelcache.base.errors import UsageError
from modelcache.base.files import read_text, with_plain_line_ends
from modelcache.inputs.split import MANIFEST
from modelcache.run.split.manifest.folder import Folder, text_if_any
from modelcache.run.split.manifest.page import Keys, Page
from modelcache.run.split.manifest.parts import Parts
from modelcache.run.split.manifest.records import Version

__all__ = ["Manifest", "Page", "Parts"]

_CONFLICT = re.compile(r"(?m)^(?:<{7}|>{7}) ")


class Manifest:
    """That of a run's output folder, and any other that knows its pages: a run for one page has a folder of its own."""

    def __init__(self) -> None:
        self._folders: dict[str, Folder] = {}
        # This run's pages by their names, each with its source's path.
        self._pages: dict[Folder, dict[str, tuple[str, Page]]] = defaultdict(dict)
        # By path: the text that was there when the page was read.
        self._found: dict[str, str | None] = {}

    def open(self, path: str) -> Folder:
        if (real := os.path.realpath(path)) not in self._folders:
            self._folders[real] = Folder(path)
        return self._folders[real]

    def page(self, output_folder: str, path: str, source_path: str, source: Parts, keys: Keys) -> Page:
        self._found[path] = text = text_if_any(path)
        folder, name = self.open(output_folder), os.path.relpath(path, output_folder).replace(os.sep, "/")
        if name not in folder.pages and os.path.isfile(path):
            folder, name = next(self._knowing(path), (folder, name))
        folder.catch_up()  # Another run may have written this page since.
        versions = folder.pages.get(name, [])
        if not versions and (old_name := folder.renamed_from(source)):
            versions, text = folder.pages[old_name], folder.text_of(old_name) if text is None else text
        if text is None and os.path.isfile(path):
            text = read_text(path) if versions else "\ufffd"  # Reading says why it cannot be read.
        if versions and text and _CONFLICT.search(text) and not _CONFLICT.search(source.text):
            raise UsageError(f"{path} has the markers of a merge conflict; resolve it, or delete the file")
        page = Page(source, keys, text or "", versions)
        self._pages[folder][name] = folder.path_to(source_path), page
        return page

    def announce(self) -> None:
        for folder in self._pages:
            if news := [
                (name, one) for name, one, _ in self._finished(folder) if one not in folder.pages.get(name, [])
            ]:
                with folder.editing() as pages:
                    for name, version in news:
                        pages[name] = [*(other for other in pages.get(name, []) if other != version), version]

    def would_change(self, path: str, page: Page) -> bool:
        """Call this just before writing a page, since its calls may have taken a long time."""
        if (text := text_if_any(path)) not in (self._found[path], page.text, None):
            raise UsageError(f"{path} was edited during the run; run again")
        return text != page.text

    def save(self) -> None:
        """A page that was not written keeps its old records too."""
        for folder in self._pages:
            if finished := list(self._finished(folder)):
                with folder.editing() as pages:
                    for name, version, text in finished:
                        path = os.path.join(folder.path, name)
                        if pages.get(name) != [version] and text_if_any(path) == with_plain_line_ends(text):
                            pages[name] = [version]

    def remove_orphans(self, output_folder: str) -> tuple[list[str], list[str]]:
        folder = self.open(output_folder)
        return folder.remove_orphans({name: source for name, (source, _) in self._pages[folder].items()})

    def refuse_corrected(self, paths: Iterable[str]) -> None:
        """Before files are replaced whole, by a run that does not split."""
        for path in paths:
            if text_if_any(path) and any(not folder.is_untouched(name) for folder, name in self._knowing(path)):
                raise UsageError(
                    f"{path} has corrections that only a run that splits a file keeps; to lose them, delete it"
                )

    def forget(self, paths: Iterable[str]) -> None:
        names = defaultdict(list)
        for path in paths:
            for folder, name in self._knowing(path):
                names[folder].append(name)
        for folder in names:
            folder.forget(names[folder])

    def copies_among(self, paths: Sequence[str]) -> list[str]:
        """Those files that were written as the copy of another of them."""
        real = set(map(os.path.realpath, paths))
        return [path for path in paths if any(folder.source_of(name) in real for folder, name in self._knowing(path))]

    def _finished(self, folder: Folder) -> Iterator[tuple[str, Version, str]]:
        for name, (source, page) in self._pages[folder].items():
            if page.lines:
                yield name, Version(source, page.lines), page.text

    def _knowing(self, path: str) -> Iterator[tuple[Folder, str]]:
        """The folders above a file whose manifests know it, the nearest first, each with the file's name in it."""
        above = path = os.path.realpath(path)
        while above != (above := os.path.dirname(above)):
            if os.path.isfile(os.path.join(above, MANIFEST)):
                folder, name = self.open(above), os.path.relpath(path, above).replace(os.sep, "/")
                if name in folder.pages:
                    yield folder, name
