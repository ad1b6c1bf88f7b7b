"""A scratch repository that holds as little of the remote as will do: the newest commit of some folders, some files."""

import io
import re
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from modelcache.base.errors import StoreError
from modelcache.base.units import format_size
from modelcache.cache.remotes import FILE_NAME, MAX_FILE_BYTES
from modelcache.cache.remotes.git import objects
from modelcache.cache.remotes.git.environment import REMOTE
from modelcache.cache.remotes.git.program import GitError, Program
from modelcache.cache.remotes.git.scratch import Scratch

REFS = "refs/modelcache/"
# Each transfer leaves files that slow the next, so a clone in long use starts again.
MOST_TRANSFERS = 200
# Small downloads can unpack to any size.
MAX_READ_BYTES = 1_000_000_000
# How a server declines to leave files out, or to send them one by one.
NO_PARTIAL_FETCH = "unadvertised object|not our ref|filter '.*' not supported"


class Folder(NamedTuple):
    commit: str = ""
    tree: objects.Tree = {}  # noqa: RUF012
    has_history: bool = False


class Clone:
    def __init__(self, git: Program) -> None:
        self.lock = threading.Lock()
        # For each folder, what its ref pointed to when last seen.
        self.tips: dict[str, str] = {}
        self.listed_at = 0.0
        self._git = git
        self._scratch: Scratch | None = None
        self._folders: dict[str, Folder] = {}
        self._partial = True
        self._transfers = self._unsent_bytes = 0
        self._failure = (0.0, "")

    @contextmanager
    def held(self) -> Iterator["Clone"]:
        asked_at = time.monotonic()
        with self.lock:
            failed_at, message = self._failure
            if failed_at > asked_at:  # Those who queued behind a hanging remote do not each wait for it again.
                raise StoreError(message)
            if self._transfers > MOST_TRANSFERS:
                self.discard()
            try:
                yield self
            except (StoreError, OSError) as error:
                self.discard()  # A git that was stopped leaves its locks.
                message = str(error)
                if isinstance(error, OSError):
                    message = f"{self._git.name} needs a temporary folder: {error.strerror}; free space or set TMPDIR"
                self._failure = (time.monotonic(), message)
                raise StoreError(message) from None

    def discard(self) -> None:
        if self._scratch:
            self._scratch.remove()
        self._scratch, self._folders = None, {}
        self.listed_at = self._transfers = self._unsent_bytes = 0

    def list_refs(self) -> None:
        asked_at = time.monotonic()
        listing = self._git.transfer(self._path, "ls-remote", REMOTE, f"{REFS}*")
        found = re.findall(rf"^([0-9a-f]+)\t{REFS}([a-z0-9]{{2,20}})$", listing, re.MULTILINE)
        self.tips, self.listed_at = {folder: tip for tip, folder in found}, asked_at

    def load(self, folders: Iterable[str]) -> None:
        """Learn which files these folders hold."""
        stale = [name for name in folders if name in self.tips and self.tips[name] != self._folder(name).commit]
        if not stale:
            return
        try:
            self._fetch([f"+{REFS}{name}:{REFS}{name}" for name in stale], "--depth=1")
        except GitError as error:
            self._fetch_whole_folders(error, {*self._folders, *stale})
            return
        tips = {name: (self._path / REFS / name).read_text().strip() for name in stale}
        self.tips = self.tips | tips
        found = self._contents(self._describe([*tips.values(), *(f"{tip}^{{tree}}" for tip in tips.values())]))
        for name, tip in tips.items():
            kind, commit = found.get(tip, ("", b""))
            if kind != "commit":
                self._folders.pop(name, None)
            elif tree := found.get(f"{tip}^{{tree}}"):
                self._folders[name] = Folder(tip, objects.parse_tree(tree[1]), b"\nparent " in commit)
            else:
                raise StoreError(f"{self._git.name} has too many files in {REFS}{name}; delete that ref")

    def names(self, folder: str) -> list[str]:
        names = (f"{folder}/{name.decode('latin-1')}" for name in self._folder(folder).tree)
        return [name for name in names if self._blob_id(name)]

    def read(self, names: Collection[str]) -> dict[str, bytes]:
        """Their folders must be loaded."""
        ids = {name: blob_id for name in names if (blob_id := self._blob_id(name))}
        described = self._describe(ids.values())
        if missing := set(ids.values()) - described.keys():
            try:
                self._fetch(missing)
            except GitError as error:
                self._fetch_whole_folders(error, list(self._folders))
                return self.read(names)
            described |= self._describe(missing)
        found = self._contents({blob_id: about for blob_id, about in described.items() if about[0] == "blob"})
        return {name: found[blob_id][1] for name, blob_id in ids.items() if blob_id in found}

    def commit(self, folder: str, files: Mapping[str, bytes | None]) -> Folder:
        """The folder with these files written, or for None removed."""
        parent, tree = self._folder(folder).commit, dict(self._folder(folder).tree)
        for name, content in files.items():
            file = name.partition("/")[2].encode()
            if content is None:
                del tree[file]
            else:
                tree[file] = (objects.FILE_MODE, bytes.fromhex(objects.write(self._path, "blob", content)))
                self._unsent_bytes += len(content)
        return Folder(objects.write_commit(self._path, tree, parent), tree, bool(parent))

    def commits_without_history(self, folders: Iterable[str]) -> dict[str, Folder]:
        trees = {name: self._folder(name).tree for name in folders if self._folder(name).has_history}
        return {name: Folder(objects.write_commit(self._path, tree, ""), tree) for name, tree in trees.items()}

    def push(self, commits: Mapping[str, Folder]) -> dict[str, GitError]:
        """Move each folder's ref unless another writer has. Gives the folders that were rejected."""
        if not commits:
            return {}
        leases = [f"--force-with-lease={REFS}{name}:{self.tips.get(name, '')}" for name in commits]
        moves = [f"{folder.commit}:{REFS}{name}" for name, folder in commits.items()]
        size, self._unsent_bytes = self._unsent_bytes, 0
        self._transfers += 1
        rejected = {}
        try:
            command = ("push", "--porcelain", "--progress", *leases, REMOTE, *moves)
            self._git.transfer(self._path, *command, upload=(size, len(commits)))
        except GitError as error:
            flags = {name: flag for flag, name in re.findall(rf"^(.)\t\w+:{REFS}(\w+)\t", error.output, re.MULTILINE)}
            # Without a verdict the push may have arrived, and must not be made twice.
            if flags.keys() != commits.keys() or "[remote failure]" in error.output:
                raise
            rejected = {name: error for name in commits if flags[name] == "!"}
        for name in commits.keys() - rejected.keys():
            self._folders[name], self.tips[name] = commits[name], commits[name].commit
        return rejected

    @property
    def _path(self) -> Path:
        if not self._scratch:
            # Not `git init`, which would follow the user's templates and formats.
            self._scratch = Scratch()
            for folder in ("objects/pack", "refs"):
                (self._scratch.path / folder).mkdir(parents=True)
            (self._scratch.path / "HEAD").write_text("ref: refs/heads/unused\n")
            (self._scratch.path / "config").write_text("[core]\nrepositoryFormatVersion = 0\nbare = true\n")
        return self._scratch.path

    def _folder(self, name: str) -> Folder:
        return self._folders.get(name, Folder()) if name in self.tips else Folder()

    def _blob_id(self, name: str) -> str:
        if not re.fullmatch(FILE_NAME, name):
            return ""
        folder, _, file = name.partition("/")
        mode, raw_id = self._folder(folder).tree.get(file.encode(), (b"", b""))
        return raw_id.hex() if mode == objects.FILE_MODE else ""

    def _fetch(self, wanted: Iterable[str], *options: str) -> None:
        self._transfers += 1
        options += ("--stdin", "--progress", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
        self._git.transfer(self._path, "fetch", *options, REMOTE, lines=wanted, partial=self._partial)

    def _fetch_whole_folders(self, error: GitError, folders: Collection[str]) -> None:
        if not (self._partial and re.search(NO_PARTIAL_FETCH, error.words)):
            raise error
        self._partial = False
        self.discard()
        self.load(folders)

    def _describe(self, revisions: Collection[str]) -> dict[str, tuple[str, int]]:
        """The kind and size of each object that is here."""
        lines = self._git.cat_file(self._path, "--batch-check", revisions).decode().splitlines()
        about = zip(revisions, map(str.split, lines), strict=True)
        return {revision: (words[1], int(words[2])) for revision, words in about if len(words) == 3}

    def _contents(self, described: Mapping[str, tuple[str, int]]) -> dict[str, tuple[str, bytes]]:
        """The kind and content of each, but for those that are too large."""
        small = {revision: about for revision, about in described.items() if about[1] <= MAX_FILE_BYTES}
        if sum(size for _, size in small.values()) > MAX_READ_BYTES:
            raise StoreError(
                f"{self._git.name} would send over {format_size(MAX_READ_BYTES)} at once; "
                f"delete the refs under {REFS} that hold such large files"
            )
        output = io.BytesIO(self._git.cat_file(self._path, "--batch=", small))
        return {revision: (kind, output.read(size + 2)[1:-1]) for revision, (kind, size) in small.items()}
