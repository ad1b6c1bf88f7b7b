"""A remote cache in a git repository.

Each folder is a history of its own, under the ref refs/modelcache/FOLDER. So a reader fetches only the folders that it
needs, and writers race only within a folder. These refs are no branches: a forge neither protects them nor starts a
pipeline for them, and whatever else the repository holds is left alone.
"""

import random
import re
import time
from collections.abc import Callable, Collection, Mapping

from modelcache.base.errors import StoreError
from modelcache.cache.remotes import FILE_NAME, Address, Change, Deadlines, Remote
from modelcache.cache.remotes.git.clone import Clone, Folder
from modelcache.cache.remotes.git.program import Program

FRESH_SECONDS = 2.0
# For how long a writer goes on while others win every race, and its longest pause between two tries.
RACE_SECONDS = 120.0
LONGEST_PAUSE = 8.0
# A ref that is refused though it has not moved may only be locked for a moment.
MOST_REFUSALS = 3


class GitRemote:
    def __init__(self, address: Address, env: Mapping[str, str]) -> None:
        self.deadlines = Deadlines()
        self._git = Program(address, env, lambda: self.deadlines.write)
        # Two clones, so that no look-up waits for a push.
        self._reader, self._writer = Clone(Program(address, env, lambda: self.deadlines.read)), Clone(self._git)
        self._written_at = 0.0

    def read(self, names: Collection[str], prefixes: Collection[str] = ()) -> dict[str, bytes]:
        with self._reader.held() as clone:
            return clone.read(self._find(clone, names, prefixes))

    def names(self, prefix: str = "") -> list[str]:
        with self._reader.held() as clone:
            return sorted(self._find(clone, (), [prefix]))

    def update(self, changes: Mapping[str, Change]) -> None:
        if odd := [name for name in changes if not re.fullmatch(FILE_NAME, name)]:
            raise ValueError(f"{odd[0]!r} is no name for a remote file")

        def commits(clone: Clone, folders: set[str]) -> dict[str, Folder]:
            names = [name for name in changes if _folder(name) in folders]
            before = clone.read(names)
            edits: dict[str, dict[str, bytes | None]] = {}
            for name in names:
                if (content := changes[name](before.get(name))) != before.get(name):
                    edits.setdefault(_folder(name), {})[name] = content
            return {folder: clone.commit(folder, files) for folder, files in edits.items()}

        if changes:
            with self._writer.held() as clone:
                clone.list_refs()
                self._write(clone, set(map(_folder, changes)), commits)

    def compact(self) -> None:
        """Start each history anew. The server frees the old commits at its next housekeeping."""
        with self._writer.held() as clone:
            clone.discard()  # Git sends a commit without parents and without its files only from a shallow clone.
            clone.list_refs()
            self._write(clone, set(clone.tips), Clone.commits_without_history)

    def close(self) -> None:
        for clone in (self._reader, self._writer):
            with clone.lock:
                clone.discard()

    def _find(self, clone: Clone, names: Collection[str], prefixes: Collection[str]) -> set[str]:
        if not names and not prefixes:
            return set()
        if clone.listed_at <= max(time.monotonic() - FRESH_SECONDS, self._written_at):
            clone.list_refs()
        starts = tuple(prefixes)
        folder_starts = tuple({"".join(prefix.partition("/")[:2]) for prefix in starts})
        searched = {folder for folder in clone.tips if f"{folder}/".startswith(folder_starts)}
        clone.load(searched | set(map(_folder, names)))
        return {*names, *(name for folder in searched for name in clone.names(folder) if name.startswith(starts))}

    def _write(self, clone: Clone, folders: set[str], commits: Callable[[Clone, set[str]], dict[str, Folder]]) -> None:
        """Push a commit for each folder, and make it again where another writer came first."""
        losses = refusals = 0
        deadline = time.monotonic() + RACE_SECONDS
        while True:
            started = time.monotonic()
            clone.load(folders)
            try:
                rejected = clone.push(commits(clone, folders))
            finally:
                self._written_at = time.monotonic()
            if not rejected:
                return
            folders, losses = set(rejected), losses + 1
            if time.monotonic() > min(deadline, self.deadlines.write):
                raise StoreError(f"{self._git.name} is too busy: others wrote first {losses} times; try again later")
            time.sleep(random.uniform(0, min((time.monotonic() - started) * (2**losses - 1), LONGEST_PAUSE)))
            tips = clone.tips
            clone.list_refs()
            has_moved = any(clone.tips.get(folder) != tips.get(folder) for folder in folders)
            refusals = 0 if has_moved else refusals + 1
            if refusals == MOST_REFUSALS:
                raise rejected[min(rejected)]


def _folder(name: str) -> str:
    return name.partition("/")[0]


def open_remote(address: Address, env: Mapping[str, str]) -> Remote:
    return GitRemote(address, env)
