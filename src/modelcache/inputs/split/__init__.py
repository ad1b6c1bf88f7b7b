"""--split: the modes, and which one a file takes. Each mode's parser loads only when it is needed."""

import os

MODES = ("auto", "markdown", "strings", "rows", "none")

_BY_EXTENSION = {
    **dict.fromkeys((".md", ".mdx", ".markdown"), "markdown"),
    **dict.fromkeys((".json", ".arb", ".yml", ".yaml", ".po", ".pot"), "strings"),
    **dict.fromkeys((".csv", ".tsv", ".jsonl", ".ndjson"), "rows"),
}


def mode_by_extension(path: str) -> str:
    return _BY_EXTENSION.get(os.path.splitext(path)[1].lower(), "none")
