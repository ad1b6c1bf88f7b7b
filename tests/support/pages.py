"""A folder of outputs that is kept up to date through the manifest, with a model that shouts."""

import re
from functools import partial

from modelcache.base.digests import digest
from modelcache.inputs.split import MANIFEST, markdown, strings
from modelcache.inputs.split.document import whole
from modelcache.run.split.manifest import Manifest, Parts


def shout(text):
    """Upper case, but for code, link targets, tags, arguments and tokens."""
    kept = r"`[^`]*`|\]\([^)]*\)|\]\[[^]]*\]|<[^>]*>|\{[^}]*\}|\w*\d\w*"
    return re.sub(rf"{kept}|(\w+)", lambda found: found[0].upper() if found[1] else found[0], text)


class Site:
    def __init__(self, path):
        self.path, self.out = path, path / "de"
        self.manifest = self.out / MANIFEST
        (path / "en").mkdir(parents=True, exist_ok=True)

    def write(self, text, name="a.md"):
        (self.path / "en" / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / "en" / name).write_text(text)

    def output(self, name="a.md"):
        return (self.out / name).read_text()

    def edit(self, old, new, path="en/a.md"):
        text = (self.path / path).read_text()
        assert old in text
        (self.path / path).write_text(text.replace(old, new, 1))

    def correct(self, old, new, name="a.md"):
        self.edit(old, new, f"de/{name}")

    def run(self, model="one", answer=shout, glob="**/*.*", refresh=False, stop_before=None, mode=None):
        """Returns the texts that had to be asked. `answer` gives None where the calls have run out."""
        manifest, asked, self.dropped, self.pages = Manifest(), [], [], {}
        for source in sorted((self.path / "en").glob(glob)):
            name = source.relative_to(self.path / "en").as_posix()
            split = mode or {".md": markdown.split, ".txt": whole}.get(source.suffix, strings.split)
            document = (strings.split_source if split is strings.split else split)(source.read_text(), name)
            keys = [digest(model + re.sub(r"\w*\d\w{5,}", "", piece.text) + piece.about) for piece in document.pieces]
            parts = Parts.of_source(document, partial(split, path=name))
            page = manifest.page(str(self.out), str(self.out / name), str(source), parts, lambda: [keys])  # noqa: B023
            new = {}
            for number, piece in enumerate(document.pieces):
                if number not in page.kept or (refresh and number not in page.corrected):
                    asked.append(piece.text)
                    if (reply := answer(piece.text)) is not None:
                        new[number] = "", document.fit(piece, reply)
            page.finish(new)
            self.pages[name] = page
            self.dropped += [dropped.text for dropped in page.dropped]
        manifest.announce()
        for name, page in self.pages.items() if stop_before != "pages" else ():
            (self.out / name).parent.mkdir(parents=True, exist_ok=True)
            (self.out / name).write_text(page.text)
        if not stop_before:
            self.removed, self.left = manifest.remove_orphans(str(self.out))
            manifest.save()
        return asked
