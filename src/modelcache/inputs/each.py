"""--each: the files that a glob matches."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from modelcache.errors import UsageError
from modelcache.files import path_from_root, project_root
from modelcache.inputs.exclusion import Exclusion


def find_files(
    patterns: Sequence[str], exclude: Sequence[str], outputs: Sequence[str]
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Each file in a stable order, with its path below its glob's fixed prefix; and the files left out, with why.

    `outputs` are the folders that the run writes to.
    """
    exclusion, found = Exclusion(exclude), {}
    # A prompt's `exclude` starts at the project's root, while a flag is typed from the current folder.
    starts = dict.fromkeys(["", f"{path_from_root('.')}/".removeprefix("./")]) if exclude else {}
    for pattern in patterns:
        prefix, parts = _split(pattern)
        # A folder that holds all the inputs says nothing about any one of them.
        written = tuple(path for path in map(_as_prefix, outputs) if not prefix.startswith(path))
        matches = list(_walk(prefix, parts))
        if not matches:
            raise UsageError(f"--each {pattern!r} matches no file; quote the glob, and use ** to reach sub-folders")
        for path, is_link in matches:
            if is_link and (why := _why_not_followed(path, prefix)):
                exclusion.note(os.fsencode(path), why)
            elif path.startswith(written):
                exclusion.note(os.fsencode(path), "this run's output")
            elif not any(exclusion.drops(os.fsencode(start + path)) for start in starts):
                found[path] = path.removeprefix(prefix)
    return dict(sorted(found.items())), sorted(exclusion.left_out.items())


def _walk(folder: str, parts: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each match, and whether it is a link. The glob module would follow linked folders, round and round."""
    part, *rest = parts
    if part == "**":
        yield from _walk(folder, rest or ["*"])
    try:
        with os.scandir(folder or ".") as listing:
            entries = [entry for entry in listing if _matches(entry.name, part)]
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise UsageError(f"--each: cannot read {folder}: {error.strerror}") from None
    for entry in entries:
        if rest or part == "**":
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(f"{folder}{entry.name}/", parts if part == "**" else rest)
            elif entry.is_symlink() and os.path.isdir(entry):
                yield folder + entry.name, True
        elif os.path.isfile(entry) if entry.is_symlink() else entry.is_file():
            yield folder + entry.name, entry.is_symlink()


def _matches(name: str, part: str) -> bool:
    return name == part or ((name[0] != "." or part[:1] == ".") and fnmatchcase(name, part))


def _why_not_followed(link: str, prefix: str) -> str:
    if os.path.isdir(link):
        return "a link to a folder"
    inside = tuple(os.path.join(os.path.realpath(folder), "") for folder in (project_root(), prefix or "."))
    return "" if os.path.realpath(link).startswith(inside) else "a link out of the project"


def _split(pattern: str) -> tuple[str, list[str]]:
    """The folders before the first wildcard, and the parts after them."""
    parts = os.path.expanduser(pattern).replace(os.sep, "/").split("/")
    fixed = next((number for number, part in enumerate(parts) if set(part) & set("*?[")), len(parts) - 1)
    return _as_prefix("".join(f"{part}/" for part in parts[:fixed])), parts[fixed:]


def _as_prefix(folder: str) -> str:
    """Relative to the current folder, so that the place of the checkout never reaches the key."""
    relative = os.path.relpath(folder or ".").replace(os.sep, "/")
    return "" if relative == "." else f"{relative}/"
