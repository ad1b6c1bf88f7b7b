"""The text that a model is shown for a change. It holds nothing that a rebase alone would alter."""

import hashlib
from typing import NamedTuple

from modelcache.base.errors import UsageError
from modelcache.inputs.escapes import escaped, printable
from modelcache.inputs.patch import FilePatch

GAP = "..."
NO_NEWLINE = ("\\ no newline at end of file", 0)
KINDS = {"100644": "file", "100755": "executable", "120000": "symlink", "160000": "submodule"}


class FileDiff(NamedTuple):
    path: str
    # The text of each line with its number in today's file, or with 0 if it gets no label. The first names the file.
    lines: list[tuple[str, int]]
    # Whether today's file is binary, so that the model sees only its name.
    is_unseen: bool = False


def canonical_files(patches: list[FilePatch], source: str) -> list[FileDiff]:
    """One FileDiff a path, sorted."""
    files: dict[bytes, FileDiff] = {}
    moved = {patch.origin for patch in patches if patch.action == "renamed"}
    before = FilePatch()
    for patch in patches:
        shown = _show(patch)
        if (before.path, before.action, patch.action) == (patch.path, "deleted", "added"):
            # This is how git writes a change of type, such as from a file to a symlink.
            files[patch.path] = shown._replace(lines=files[patch.path].lines + shown.lines)
        elif patch.path in files or patch.path in moved:
            raise UsageError(
                f"{source} changes {shown.path} more than once, so its line numbers are not those of one version; "
                "give one diff of the whole range, as from git diff BASE...HEAD"
            )
        else:
            files[patch.path] = shown
        before = patch
    return [files[path] for path in sorted(files)]


def _show(patch: FilePatch) -> FileDiff:
    path = printable(patch.path)
    data = b"".join([line for hunk in patch.hunks for line in hunk.lines])
    if patch.binary or b"\0" in data:
        blob = patch.old_blob if patch.action == "deleted" else patch.new_blob
        header = f"{_what_happened(patch)}, binary{content_mark(blob, data)}: {path}"
        return FileDiff(path, [(header, 1)], is_unseen=patch.action != "deleted")
    try:
        text, note = data.decode(), ""
    except UnicodeDecodeError:
        text, note = escaped(data), ", not UTF-8 (\\xNN is one byte)"
    texts = text.split("\n")
    lines = [(f"{_what_happened(patch)}{note}: {path}", 1)]
    done = end = 0
    for hunk in patch.hunks:
        if hunk.note or (done and hunk.start != end):
            lines.append((f"{GAP} {hunk.note}".rstrip(), 0))
        lines += _numbered(texts[done : done + len(hunk.lines)], hunk.start)
        done, end = done + len(hunk.lines), hunk.end
    return FileDiff(path, lines)


def _numbered(texts: list[str], start: int) -> list[tuple[str, int]]:
    lines = []
    number = start
    for text in texts:
        sign = text[:1]
        lines.append(NO_NEWLINE if sign == "\\" else (text or " ", number))
        number += sign not in ("-", "\\")
    # A removed line stands for the next one that is left, or at the end of a hunk for the one before.
    for index in range(len(lines) - 1, -1, -1):
        if lines[index][1] == number:
            lines[index] = (lines[index][0], max(number - 1, 1))
        elif lines[index] is not NO_NEWLINE:
            break
    return lines


def _what_happened(patch: FilePatch) -> str:
    action = f"{patch.action} from {printable(patch.origin)}" if patch.origin else patch.action
    old, new = (KINDS.get(mode, mode) for mode in (patch.old_mode, patch.new_mode))
    if old and new and old != new:
        return f"{action}, mode {patch.old_mode} to {patch.new_mode}"
    return action if (new or old) in ("", "file") else f"{action}, {new or old}"


def content_mark(blob: str, data: bytes = b"") -> str:
    """Tells versions of a file apart, by as much of the blob's ID as a saved patch is sure to have, or by `data`."""
    known = blob[:7].encode() or data
    return f" (content {hashlib.sha256(known).hexdigest()[:8]})" if known else ""
