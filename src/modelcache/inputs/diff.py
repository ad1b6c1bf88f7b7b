"""A change in canonical form, from the repository or from a saved patch."""

import codecs
import io
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from modelcache.base.errors import UsageError
from modelcache.base.units import format_size
from modelcache.inputs.binary import hidden_text
from modelcache.inputs.canonical import FileDiff, canonical_files
from modelcache.inputs.enclosing import add_enclosing_lines
from modelcache.inputs.exclusion import Exclusion
from modelcache.inputs.git import Git
from modelcache.inputs.patch import MAX_DIFF_BYTES, FilePatch, PatchReader
from modelcache.inputs.ranges import find_range

# The plumbing commands ignore most of the user's settings, and these flags overrule the rest.
DIFF_FLAGS = (
    *("-r", "--patch", "--unified=3", "--full-index", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"),
    *("--diff-algorithm=myers", "--indent-heuristic", "--find-renames=50%", "-l1000"),
)
# Answers that are committed would otherwise change the very diff that they answer.
OWN_FILES = "**/.model-cache/*.json"
PATHS_PER_COMMAND = 100
# Beyond this, a folder with no tracked file is named in place of its files.
MAX_UNTRACKED_FILES = 100


class Change(NamedTuple):
    files: list[FileDiff]
    # For people.
    range: str
    # Each path with the reason.
    left_out: list[tuple[str, str]]


def read_diff(
    base: str | None, head: str | None, exclude: Sequence[str], env: Mapping[str, str], include: Sequence[str] = ()
) -> Change:
    exclusion = Exclusion([OWN_FILES, *exclude], include)
    git = Git(env)
    span = find_range(git, base, head, env)
    source = f"the diff {span}"
    reader = PatchReader(source, exclusion)
    start = span.base or git.empty_tree()
    command = ("diff-tree", *DIFF_FLAGS, start, span.head) if span.head else ("diff-index", *DIFF_FLAGS, start)
    with git.stream(*command, "--") as output:
        patches = reader.read(output)
    hidden = hidden_text(git, span, patches)
    patches = [patch for patch in patches if patch.path not in hidden]
    for paths in _batches(list(hidden.values())):
        with git.stream(command[0], "--text", *command[1:], "--", *paths) as output:
            patches += reader.read(output)
    add_enclosing_lines(patches, git)
    described = str(span) + exclusion.scope.remark(len(exclusion.outside), "file")
    if not span.head:
        _note_untracked(git, exclusion)
    if include:
        exclusion.scope.check_spelling(exclusion.inside, lambda: git.files(start))
    return Change(canonical_files(patches, source), described, sorted(exclusion.left_out.items()))


def read_patch(
    data: bytes, source: str, exclude: Sequence[str], env: Mapping[str, str] | None = None, include: Sequence[str] = ()
) -> Change:
    """With an `env` to run git in, the enclosing lines come from the current repository, if it has the files."""
    if len(data) > MAX_DIFF_BYTES:
        raise UsageError(f"{source} is over the limit of {format_size(MAX_DIFF_BYTES)} for a diff; make a smaller one")
    exclusion = Exclusion([OWN_FILES, *exclude], include)
    reader = PatchReader(source, exclusion)
    data = _as_written(data)
    patches = reader.read(io.BytesIO(data))
    if reader.files_seen and not data.endswith(b"\n"):
        raise UsageError(f"{source} may be cut short: its last line has no newline; make the patch again")
    if data and not reader.files_seen:
        raise UsageError(f"{source} is not a unified diff in UTF-8; make one with git diff --no-color or diff -u")
    span = f"the patch in {source}" + exclusion.scope.remark(len(exclusion.outside), "file")
    git = None if env is None else _repository_if_any(env)
    if include and (git or data):
        all_files = partial(git.files, git.head or git.empty_tree()) if git else None
        exclusion.scope.check_spelling(exclusion.inside, all_files)
    if not add_enclosing_lines(patches, git):
        span += " (no repository here has its files, so its line numbers are part of the key)"
    return Change(canonical_files(patches, source), span, sorted(exclusion.left_out.items()))


def _repository_if_any(env: Mapping[str, str]) -> Git | None:
    try:
        # A partial clone would ask its remote for every blob of a patch from elsewhere.
        return Git({**env, "GIT_NO_LAZY_FETCH": "1"})
    except UsageError:
        return None


def _note_untracked(git: Git, exclusion: Exclusion) -> None:
    """A file is often untracked because it is private, with no .gitignore to say so."""
    listing = ("ls-files", "-z", "--others", "--exclude-standard", "--exclude=.model-cache/", "--full-name")
    names = git.output(*listing, ":/")
    if names.count(b"\0") > MAX_UNTRACKED_FILES:
        names = git.output(*listing, "--directory", "--no-empty-directory", ":/")
    for path in names.split(b"\0")[:-1]:
        exclusion.cannot_show(path, "untracked, and sent only after git add")


def _as_written(data: bytes) -> bytes:
    """The patch without what saving it on Windows adds."""
    data = data.removeprefix(codecs.BOM_UTF8)
    # A diff of CRLF files has plain newlines in its headers, so only a converted one has none at all.
    return data.replace(b"\r\n", b"\n") if data.count(b"\r\n") == data.count(b"\n") else data


def _batches(patches: list[FilePatch]) -> list[list[str]]:
    """Pathspecs for these files, in lists that fit on a command line."""
    groups = (patches[start : start + PATHS_PER_COMMAND] for start in range(0, len(patches), PATHS_PER_COMMAND))
    return [
        [":(top,literal)" + os.fsdecode(path) for patch in group for path in (patch.origin, patch.path) if path]
        for group in groups
    ]
