"""--each: the files that a glob matches."""

import glob
import os
from collections.abc import Sequence

from modelcache.errors import UsageError
from modelcache.inputs.exclusion import Exclusion


def find_files(
    patterns: Sequence[str], exclude: Sequence[str], output_dir: str | None
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Each file in a stable order, with its path below its glob's fixed prefix; and the files left out, with why."""
    exclusion = Exclusion(exclude)
    found = {}
    for pattern in patterns:
        prefix, rest = _split(pattern)
        outputs = _as_prefix(output_dir) if output_dir else None
        if outputs is not None and prefix.startswith(outputs):
            outputs = None  # The folder holds the inputs, and is not a place among them.
        names = glob.iglob(rest, root_dir=prefix or ".", recursive=True)
        matches = [name.replace(os.sep, "/") for name in names if os.path.isfile(prefix + name)]
        if not matches:
            raise UsageError(f"--each {pattern!r} matches no file; quote the glob, and use ** to reach sub-folders")
        for name in matches:
            path = prefix + name
            if outputs and path.startswith(outputs):
                exclusion.note(os.fsencode(path), "it is in --output-dir")
            elif not (exclude and exclusion.drops(os.fsencode(path))):
                found[path] = name
    return dict(sorted(found.items())), sorted(exclusion.left_out.items())


def _split(pattern: str) -> tuple[str, str]:
    """The folders before the first wildcard, and the rest."""
    parts = os.path.expanduser(pattern).replace(os.sep, "/").split("/")
    fixed = next((number for number, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
    return _as_prefix("".join(f"{part}/" for part in parts[:fixed])), "/".join(parts[fixed:])


def _as_prefix(folder: str) -> str:
    """Relative to the current folder, so that the place of the checkout never reaches the key."""
    relative = os.path.relpath(folder or ".").replace(os.sep, "/")
    return "" if relative == "." else f"{relative}/"
