"""Telling binary files by their content alone."""

import os

from modelcache.inputs.git import Git
from modelcache.inputs.patch import FilePatch
from modelcache.inputs.ranges import Range

# Git takes a file for binary if it has a NUL this early.
SNIFF_BYTES = 8000


def hidden_text(git: Git, span: Range, patches: list[FilePatch]) -> dict[bytes, FilePatch]:
    """The text files that git calls binary because an attribute says so, which the change itself may have added."""
    suspects = [patch for patch in patches if patch.binary]
    if not span.head:
        suspects = [patch for patch in suspects if patch.action == "deleted" or _is_text_file(git, patch.path)]
    stored = {patch: [patch.old_blob, patch.new_blob] if span.head else [patch.old_blob] for patch in suspects}
    ids = [blob for blobs in stored.values() for blob in blobs if blob.strip("0")]
    binary = {blob for blob, start in zip(ids, git.blobs(ids, SNIFF_BYTES), strict=True) if b"\0" in (start or b"")}
    return {patch.path: patch for patch, blobs in stored.items() if binary.isdisjoint(blobs)}


def _is_text_file(git: Git, path: bytes) -> bool:
    try:
        with open(os.path.join(os.fsencode(git.root), path), "rb") as file:
            return b"\0" not in file.read(SNIFF_BYTES)
    except OSError:  # Outside a sparse checkout, say. Git can still read it, and a NUL in the diff is noticed later.
        return True
