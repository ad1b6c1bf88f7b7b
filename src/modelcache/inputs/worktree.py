"""Making files that git does not track yet part of a diff, without touching the user's index or objects."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from modelcache.inputs.exclusion import Exclusion
from modelcache.inputs.git import Git

# Such a file is often untracked on purpose, with no .gitignore to say so.
PRIVATE_FILES = (
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    "*.pem",
    "*.key",
    "id_rsa",
    "id_ed25519",
)


@contextmanager
def untracked_files_included(git: Git, exclusion: Exclusion, outputs: Sequence[str]) -> Iterator[None]:
    paths = _untracked(git, exclusion, outputs)
    if not paths:
        yield
        return
    usual = git.env
    with tempfile.TemporaryDirectory() as folder:
        index = os.path.join(folder, "index")
        with suppress(FileNotFoundError):  # A new repository has none.
            shutil.copy2(git.index, index)
        git.env = {**usual, "GIT_INDEX_FILE": index}
        # Any ID will do: an entry without times never matches its file, so git reads the file.
        entry = f"100644 {git.head or git.empty_tree()}\t".encode()
        try:
            git.output("update-index", "-z", "--index-info", stdin=b"".join(entry + path + b"\0" for path in paths))
            yield
        finally:
            git.env = usual


def _untracked(git: Git, exclusion: Exclusion, outputs: Sequence[str]) -> list[bytes]:
    listing = git.output(
        "ls-files", "-z", "--others", "--exclude-standard", "--exclude=.model-cache/", "--full-name", ":/"
    )
    private = Exclusion(PRIVATE_FILES)
    # An output folder that holds the whole work tree says nothing about any one file.
    root = os.path.realpath(git.root)
    written = tuple(path + os.sep for path in map(os.path.realpath, outputs) if path.startswith(root + os.sep))
    paths = []
    for path in listing.split(b"\0")[:-1]:
        if path.endswith(b"/"):
            exclusion.note(path, "another git repository")
        elif _is_output(os.path.normpath(os.path.join(root, os.fsdecode(path))), written):
            exclusion.note(path, "this run's output")
        elif private.drops(path):
            exclusion.note(path, "untracked, and may hold secrets; git add it to include it")
        elif not exclusion.drops(path):
            paths.append(path)
    return paths


def _is_output(path: str, written: tuple[str, ...]) -> bool:
    if (path + os.sep).startswith(written):
        return True
    # A shell creates the file in `> review.json` before the command starts.
    with suppress(OSError):
        status = os.lstat(path)
        return any(os.path.samestat(status, os.fstat(stream)) for stream in (1, 2))
    return False
