"""Locale files in JSON, YAML and PO, with a piece for each message."""

import re
from pathlib import PurePath

from modelcache.inputs.split.document import Document, edited
from modelcache.inputs.split.strings import json_file, po_file, tree
from modelcache.inputs.split.strings.languages import language_named

_FORMATS = {".json": "json", ".arb": "json", ".yml": "yaml", ".yaml": "yaml", ".po": "po", ".pot": "po"}


def split(text: str, path: str) -> Document:
    """Every message of a file as it stands. This reads an earlier copy; a source goes through `split_source`."""
    if (kind := _format(text, path)) == "po":
        return po_file.as_it_is(text, path)
    return tree.catalog_of(_read(kind, text, path), text, path)


def split_source(text: str, path: str, language: str = "") -> Document:
    """The messages to translate into `language`, which is a code, an English name, or anything else if unknown.

    The document's text is ready to become the copy: it names that language, and has a place for each of its plural
    forms. What a PO file has translated already is no piece.
    """
    if (kind := _format(text, path)) == "po":
        return po_file.to_translate(text, path, language_named(language))
    strings = _read(kind, text, path)
    if language and (edits := list(tree.edits_for(language_named(language), strings, text, path))):
        text = edited(text, edits)
        strings = _read(kind, text, path)
    return tree.catalog_of(strings, text, path)


def _format(text: str, path: str) -> str:
    if known := _FORMATS.get(PurePath(path).suffix.lower()):
        return known
    if re.match(r'(?>(?:\s*+#.*+)*)\s*+msg(?:id|ctxt)\s*+"', text):
        return "po"
    return "json" if re.match(r'\s*+(?:\{\s*+["}]|\[\s*+["\[\]{])', text) else "yaml"


def _read(kind: str, text: str, path: str) -> tree.Tree:
    if kind == "json":
        return json_file.read(text, path)
    from modelcache.inputs.split.strings import yaml_file  # Its parser is slow to load.

    return yaml_file.read(text, path)
