"""--split: the modes, and which one a file takes. Each mode's parser loads only when it is needed."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modelcache.inputs.split.document import Document

MODES = ("auto", "markdown", "strings", "rows", "none")
# In an output folder. See run/split/manifest.
MANIFEST = ".modelcache-manifest"

_BY_EXTENSION = {
    **dict.fromkeys((".md", ".mdx", ".markdown"), "markdown"),
    **dict.fromkeys((".json", ".arb", ".yml", ".yaml", ".po", ".pot"), "strings"),
    **dict.fromkeys((".csv", ".tsv", ".jsonl", ".ndjson"), "rows"),
}


def mode_by_extension(path: str) -> str:
    return _BY_EXTENSION.get(os.path.splitext(path)[1].lower(), "none")


def split_source(mode: str, text: str, path: str, language: str) -> "Document":
    """A locale file also gets what `language` needs, such as its plural forms."""
    if mode == "strings":
        from modelcache.inputs.split import strings

        return strings.split_source(text, path, language)
    return split_copy(mode, text, path)


def split_copy(mode: str, text: str, path: str) -> "Document":
    """A file as it stands. With the mode `none` it is one piece."""
    if mode == "strings":
        from modelcache.inputs.split.strings import split
    elif mode == "markdown":
        from modelcache.inputs.split.markdown import split
    else:
        from modelcache.inputs.split.document import whole as split
    return split(text, path)
