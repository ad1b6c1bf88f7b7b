"""Which paths to take or leave out, by globs that mean what they do in a .gitignore at the repository's root."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest

from modelcache.base.errors import UsageError
from modelcache.base.units import plural, some_of
from modelcache.base.wording import option
from modelcache.inputs.escapes import printable

TOKEN = r"(?s)(?<![^/])\*\*(?:/|\Z)|\*+|\[[!^]?+.[^]]*\]|\\?."
WILDCARDS = {"**/": "(?:.*/)?", "?": "[^/]"}
# The reason for leaving out a file in a folder that the run writes to.
OWN_OUTPUT = "this run's output"
# The reasons for which a file that is part of a change goes unseen, though nobody chose that.
BINARY = "the model is not shown binary content"
NO_CONTENT = "the patch lacks its content; use diff -N"
SUMMED_UP = "the patch only sums it up; use git diff --submodule=short"
_MATCHES = "matches "


class Globs:
    def __init__(self, globs: Sequence[str], setting: str) -> None:
        # The last glob that matches decides, and in a regex the first alternative does.
        self._globs = list(reversed(globs))
        try:
            self._pattern = re.compile("|".join(f"({_regex(glob)})" for glob in self._globs), re.DOTALL)
        except UsageError as error:
            raise UsageError(f"{setting}: {error}") from None

    def matching(self, path: bytes) -> str:
        """The glob that takes in this path, or ""."""
        match = self._pattern.fullmatch(os.fsdecode(path))
        glob = self._globs[match.lastindex - 1] if match and match.lastindex else ""
        return "" if glob.startswith("!") else glob


class Scope:
    """The part of a repository that a run is about: all of it, without globs. The rest is not even left out."""

    def __init__(self, globs: Sequence[str] = ()) -> None:
        if globs and globs[0].startswith("!"):
            raise UsageError(f"{option('include')} cannot start with a ! glob; give that to {option('exclude')}")
        self.globs = globs
        self._matcher = Globs(globs, option("include"))

    def has(self, path: bytes) -> bool:
        return not self.globs or bool(self._matcher.matching(path))

    def check_spelling(self, changed: Collection[bytes], all_files: Callable[[], list[bytes]] | None) -> None:
        """With a misspelt glob, every change to that part would look empty, and so clean."""
        if not (unmatched := self._unmatched(changed)):
            return
        if all_files is None:
            where = "the patch, and there is no repository here to check it against; run this in a checkout"
        elif unmatched := self._unmatched([*changed, *all_files()]):
            where = "the repository; write globs from its root, such as 'services/api/'"
        else:
            return
        raise UsageError(f"{option('include')} {some_of(list(map(repr, unmatched)))} matches no file of {where}")

    def _unmatched(self, paths: Collection[bytes]) -> Sequence[str]:
        """A list of kinds of file, such as *.ts and *.tsx, may well name one that a project does not have yet."""
        if not any(map(self.has, paths)):
            return self.globs
        places = [glob for glob in self.globs if not glob.removeprefix("**/").startswith(("!", "*"))]
        return [glob for glob in places if not any(map(Scope([glob]).has, paths))]

    def remark(self, outside: int, noun: str) -> str:
        """For the end of a range."""
        return f", without {plural(outside, noun)} outside {option('include')}" if outside else ""


class Exclusion:
    """Decides on paths, and keeps the list of those left out with the reason for each."""

    def __init__(self, globs: Sequence[str], include: Sequence[str] = ()) -> None:
        self._globs = Globs(globs, "exclude")
        self.scope = Scope(include)
        self.left_out: dict[str, str] = {}
        self.inside: set[bytes] = set()
        self.outside: set[bytes] = set()

    def drops(self, path: bytes, moved_from: bytes = b"") -> bool:
        """A file that moves across the scope's border is a change on both sides of it."""
        if not self.scope.has(path) and not (moved_from and self.scope.has(moved_from)):
            self.outside.add(path)
            return True
        self.inside.update(filter(None, (path, moved_from)))
        if glob := self._globs.matching(path):
            self.note(path, _MATCHES + printable(glob))
        return bool(glob)

    def note(self, path: bytes, why: str) -> None:
        self.left_out[printable(path)] = why

    def cannot_show(self, path: bytes, why: str) -> None:
        if not self.drops(path):
            self.note(path, why)


def by_reason(files: Sequence[tuple[str, str]]) -> dict[str, list[str]]:
    """The paths for each reason. All globs together are one reason, in which they take turns, so none is hidden."""
    groups: dict[str, list[str]] = {}
    for path, why in files:
        groups.setdefault(why, []).append(path)
    by_glob = {why.removeprefix(_MATCHES): groups.pop(why) for why in list(groups) if why.startswith(_MATCHES)}
    if by_glob:
        paths = [path for turn in zip_longest(*by_glob.values()) for path in turn if path]
        groups[_MATCHES + some_of(list(by_glob), 5)] = paths
    return groups


def _regex(glob: str) -> str:
    return path_regex(glob) + ("/.*" if glob.endswith("/") else "(?:/.*)?")


def path_regex(glob: str) -> str:
    """Matches the paths that the glob itself names, and not what lies below them."""
    body = glob.removeprefix("!").rstrip("/")
    start = "" if "/" in body else WILDCARDS["**/"]
    body = body.removeprefix("./").lstrip("/")
    regex = start + re.sub(TOKEN, _translate, body)
    if not body:
        raise UsageError(f"{glob!r} names no path; write a glob such as '*.lock' or 'vendor/'")
    return regex


def _translate(match: re.Match[str]) -> str:
    token = match[0]
    if token in WILDCARDS:
        return WILDCARDS[token]
    if token[0] == "*":
        return "[^/]*"
    if token[0] != "[" or len(token) == 1:
        return re.escape(token[-1])
    negated = token[1] in "!^"
    spans = [(low, high or low) for low, high in re.findall(r"(?s)(.)(?:-(.))?", token[1 + negated : -1])]
    if any(low > high for low, high in spans):
        raise UsageError(f"{token!r} has a range that runs backwards")
    return "(?!/)[" + "^" * negated + "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in spans) + "]"
