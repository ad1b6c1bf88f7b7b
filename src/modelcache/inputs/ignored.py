"""What git ignores, for --each. Paths start at the current folder."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from modelcache.base.errors import UsageError
from modelcache.base.files import bytes_if_any, git_root
from modelcache.inputs.exclusion import path_regex
from modelcache.inputs.git import run_git

# The folder that a glob starts at, the glob, and its regex.
Rule = tuple[str, str, re.Pattern[str]]


class Ignored:
    """What is ignored below one folder, by the repository that holds it. This base class ignores nothing."""

    def __init__(self, folder: str = "", root: str = ".") -> None:
        self._folder, self._root = folder, root
        below_root = os.path.relpath(os.path.realpath(folder or "."), root).replace(os.sep, "/")
        self._start = f"{below_root}/".removeprefix("./")

    def has(self, path: str) -> bool:
        """Whether this is ignored, and holds nothing that is tracked. A folder ends in a slash."""
        return False

    def covers(self, folder: str) -> bool:
        """Whether a rule is about this folder or one above it, and not just about files in it."""
        return False

    def _from_root(self, path: str) -> str:
        return self._start + path.removeprefix(self._folder)


def ignored_below(folder: str, env: Mapping[str, str]) -> Ignored:
    real = os.path.realpath(folder or ".")
    if not os.path.isdir(real) or (root := git_root(real)) is None:
        return Ignored()
    try:
        return _ByGit(folder, root, env)
    except UsageError:
        # Many job images have no git, and private files are no less private there.
        return _ByFiles(folder, root)


class _ByGit(Ignored):
    def __init__(self, folder: str, root: str, env: Mapping[str, str]) -> None:
        super().__init__(folder, root)
        self._env = env
        # With --directory, git names an ignored folder without looking into it.
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        done = run_git(root, env, *listing, "--", f":(literal){self._start or '.'}")
        if done.returncode:
            raise UsageError("git cannot list what it ignores")
        self._paths = set(os.fsdecode(done.stdout).split("\0")[:-1])
        self._has_all = any(self._start.startswith(path) for path in self._paths if path.endswith("/"))

    def has(self, path: str) -> bool:
        return self._has_all or self._from_root(path) in self._paths

    def covers(self, folder: str) -> bool:
        path = self._from_root(folder).rstrip("/")
        if not path or not self._paths:
            return False
        return not run_git(self._root, self._env, "check-ignore", "--quiet", "--no-index", f"./{path}").returncode


class _ByFiles(Ignored):
    """Reads .gitignore files and .git/info/exclude itself."""

    def __init__(self, folder: str, root: str) -> None:
        super().__init__(folder, root)
        self._rules = {"": self._read_rules("", ".gitignore") + self._read_rules("", ".git/info/exclude")}
        self._matched = {"": False}
        # The usual index holds each tracked path whole, followed by a NUL.
        self._index = self._read(".git/index")

    def has(self, path: str) -> bool:
        name = self._from_root(path)
        return self._matches(name) and not self._is_tracked(name)

    def covers(self, folder: str) -> bool:
        return self._matches(self._from_root(folder))

    def _matches(self, name: str) -> bool:
        if name not in self._matched:
            self._matched[name] = self._matches(_parent(name)) or self._deciding_glob(name)[:1] not in ("", "!")
        return self._matched[name]

    def _deciding_glob(self, name: str) -> str:
        path = name.rstrip("/")
        for start, glob, pattern in self._rules_in(_parent(name)):
            if pattern.fullmatch(path, len(start)) and (path != name or not glob.endswith("/")):
                return glob
        return ""

    def _is_tracked(self, name: str) -> bool:
        # The byte before a path is the low one of its length.
        data = os.fsencode(name)
        return data in self._index if name.endswith("/") else bytes([len(data) % 256]) + data + b"\0" in self._index

    def _rules_in(self, folder: str) -> list[Rule]:
        """The rules that apply in a folder, strongest first."""
        if folder not in self._rules:
            self._rules[folder] = self._read_rules(folder, ".gitignore") + self._rules_in(_parent(folder))
        return self._rules[folder]

    def _read_rules(self, folder: str, name: str) -> list[Rule]:
        rules = []
        for line in reversed(self._read(folder + name).decode("utf-8-sig", "surrogateescape").splitlines()):
            with suppress(UsageError):  # Git passes over a line that is no glob.
                if not (glob := line.rstrip()).startswith("#"):
                    rules.append((folder, glob, re.compile(path_regex(glob), re.DOTALL)))
        return rules

    def _read(self, name: str) -> bytes:
        return bytes_if_any(os.path.join(self._root, name)) or b""


def _parent(name: str) -> str:
    return name[: name.rstrip("/").rfind("/") + 1]
