"""A change in canonical form, from the repository or from a saved patch."""

import codecs
import io
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from modelcache.errors import UsageError
from modelcache.inputs.canonical import FileDiff, canonical_files
from modelcache.inputs.exclusion import Exclusion
from modelcache.inputs.git import Git
from modelcache.inputs.patch import FilePatch, PatchReader
from modelcache.inputs.ranges import Range, find_range
from modelcache.inputs.worktree import untracked_files_included

__all__ = ["Change", "FileDiff", "read_diff", "read_patch"]

# The plumbing commands ignore most of the user's settings, and these flags overrule the rest.
DIFF_FLAGS = (
    *("-r", "--patch", "--unified=3", "--full-index", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"),
    *("--diff-algorithm=myers", "--indent-heuristic", "--find-renames=50%", "-l1000"),
)
# Git takes a file for binary if it has a NUL this early.
SNIFF_BYTES = 8000
PATHS_PER_COMMAND = 100


class Change(NamedTuple):
    files: list[FileDiff]
    # For people.
    range: str
    # Each path with the reason.
    left_out: list[tuple[str, str]]


def read_diff(base: str | None, head: str | None, exclude: Sequence[str], env: Mapping[str, str]) -> Change:
    exclusion = Exclusion(exclude)
    git = Git(env)
    span = find_range(git, base, head, env)
    source = f"the diff {span}"
    reader = PatchReader(source, exclusion)
    start = span.base or git.empty_tree()
    command = ("diff-tree", *DIFF_FLAGS, start, span.head) if span.head else ("diff-index", *DIFF_FLAGS, start)
    with nullcontext() if span.head else untracked_files_included(git, exclusion):
        with git.stream(*command, "--") as output:
            patches = reader.read(output)
        hidden = _hidden_text(git, span, patches)
        patches = [patch for patch in patches if patch.path not in hidden]
        for paths in _batches(list(hidden.values())):
            with git.stream(command[0], "--text", *command[1:], "--", *paths) as output:
                patches += reader.read(output)
    return Change(canonical_files(patches, source), str(span), sorted(exclusion.left_out.items()))


def read_patch(data: bytes, source: str, exclude: Sequence[str]) -> Change:
    exclusion = Exclusion(exclude)
    patches = PatchReader(source, exclusion).read(io.BytesIO(_as_written(data, source)))
    if data and not patches and not exclusion.left_out:
        raise UsageError(f"{source} is not a unified diff in UTF-8; make one with git diff --no-color or diff -u")
    return Change(canonical_files(patches, source), f"the patch in {source}", sorted(exclusion.left_out.items()))


def _as_written(data: bytes, source: str) -> bytes:
    """The patch without what saving it on Windows adds."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\n@@ -" in data and not data.endswith(b"\n"):
        raise UsageError(f"{source} is cut short or damaged: its last line has no newline; make the patch again")
    # A diff of CRLF files has plain newlines in its headers, so only a converted one has none at all.
    return data.replace(b"\r\n", b"\n") if data.count(b"\r\n") == data.count(b"\n") else data


def _hidden_text(git: Git, span: Range, patches: list[FilePatch]) -> dict[bytes, FilePatch]:
    """The text files that git calls binary because an attribute says so, which the change itself may have added."""
    suspects = [patch for patch in patches if patch.binary]
    if not span.head:
        suspects = [patch for patch in suspects if patch.action == "deleted" or _is_text_file(git, patch.path)]
    stored = {patch: [patch.old_blob, patch.new_blob] if span.head else [patch.old_blob] for patch in suspects}
    binary = _binary_blobs(git, {blob for blobs in stored.values() for blob in blobs if blob.strip("0")})
    return {patch.path: patch for patch, blobs in stored.items() if binary.isdisjoint(blobs)}


def _is_text_file(git: Git, path: bytes) -> bool:
    try:
        with open(os.path.join(os.fsencode(git.root), path), "rb") as file:
            return b"\0" not in file.read(SNIFF_BYTES)
    except OSError:  # Outside a sparse checkout, say. Git can still read it, and a NUL in the diff is noticed later.
        return True


def _binary_blobs(git: Git, blobs: set[str]) -> set[str]:
    binary: set[str] = set()
    if not blobs:
        return binary
    with git.stream("cat-file", "--batch=%(objectname) %(objectsize)", stdin="\n".join(blobs).encode()) as output:
        for header in output:
            blob, size = header.split()
            left = int(size) + 1
            start = output.read(min(left, SNIFF_BYTES))
            if b"\0" in start:
                binary.add(blob.decode())
            for rest in range(left - len(start), 0, -(2**20)):
                output.read(min(rest, 2**20))
    return binary


def _batches(patches: list[FilePatch]) -> list[list[str]]:
    """Pathspecs for these files, in lists that fit on a command line."""
    groups = (patches[start : start + PATHS_PER_COMMAND] for start in range(0, len(patches), PATHS_PER_COMMAND))
    return [
        [":(top,literal)" + os.fsdecode(path) for patch in group for path in (patch.origin, patch.path) if path]
        for group in groups
    ]
