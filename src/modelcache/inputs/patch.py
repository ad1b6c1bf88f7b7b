"""Reading unified diffs, from git or from elsewhere. Hunks are read by their counts, so content is never a header."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from modelcache.base.errors import UsageError
from modelcache.base.units import format_size
from modelcache.base.wording import option
from modelcache.inputs.escapes import printable
from modelcache.inputs.exclusion import NO_CONTENT, SUMMED_UP, Exclusion

# More than one request may hold, since --each-file splits it.
MAX_DIFF_BYTES = 32_000_000
MAX_DIFF_LINES = 1_000_000
NO_FILE = b"/dev/null"
PLUS, MINUS, SPACE, BACKSLASH, NEWLINE = b"+- \\\n"
GIT_FIELDS = (
    *(b"index ", b"old mode ", b"new mode ", b"new file mode ", b"deleted file mode "),
    *(b"rename from ", b"rename to ", b"copy from ", b"copy to ", b"similarity index ", b"dissimilarity index "),
)
EMPTY_BLOBS = ("e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a3")


class Hunk(NamedTuple):
    # The number of its first line in today's file, and its lines with their signs and newlines.
    start: int
    lines: list[bytes]
    # What the patch has after the second @@.
    heading: bytes = b""
    # What the model is told about the place.
    note: str = ""

    @property
    def end(self) -> int:
        """The number of the line after it."""
        return self.start + sum(line[0] not in (MINUS, BACKSLASH) for line in self.lines)


class FilePatch:
    """What a patch says about one file."""

    def __init__(self) -> None:
        self.action = "modified"
        # `path` is today's, or the last one of a deleted file; `origin` is set for a rename or a copy.
        self.path = self.origin = b""
        self.old_mode = self.new_mode = self.old_blob = self.new_blob = ""
        self.binary = False
        self.hunks: list[Hunk] = []


class PatchReader:
    def __init__(self, source: str, exclusion: Exclusion) -> None:
        self._source = source
        self._exclusion = exclusion
        self._hunk_header = re.compile(rb"@@ -\d{1,15}(?:,(\d{1,15}))? \+(\d{1,15})(?:,(\d{1,15}))? @@")
        self._bytes_left, self._lines_left = MAX_DIFF_BYTES, MAX_DIFF_LINES
        self._has_messages = False
        # Excluded files count too.
        self.files_seen = 0
        self._lines: Iterator[bytes] = iter(())
        self._line = b""

    def read(self, lines: Iterable[bytes]) -> list[FilePatch]:
        """The files that are not excluded. Text between files, such as a commit message, is passed over."""
        self._lines = iter(lines)
        self._advance()
        patches = []
        while self._line:
            if (patch := self._header()) is None:
                continue
            self.files_seen += 1
            keep = not self._exclusion.drops(patch.path, patch.origin if patch.action == "renamed" else b"")
            self._hunks(patch, keep)
            if keep:
                patches.append(patch)
        return patches

    def _advance(self) -> bytes:
        """Move to the next line, and return the one that was current."""
        passed, self._line = self._line, next(self._lines, b"")
        return passed.removesuffix(b"\n")

    def _header(self) -> FilePatch | None:
        line = self._advance()
        if line.startswith(b"diff --git "):
            return self._git_header(line[11:])
        if line.startswith(b"--- ") and self._line.startswith(b"+++ "):
            return self._named(FilePatch(), line)
        self._check_outside_files(line)
        self._has_messages |= line.startswith((b"From ", b"commit "))
        return None if self._has_messages else self._remark(line)

    def _check_outside_files(self, line: bytes) -> None:
        if line.startswith((b"diff --cc ", b"diff --combined ", b"* Unmerged path ")):
            raise UsageError(f"{self._source} shows a merge in progress or a combined diff; compare two commits")
        if re.match(rb"(?:\x1b\[[\d;]*m)+(?:diff |--- |@@ )", line):
            raise UsageError(f"{self._source} has colour codes in it; make it with git diff --no-color")
        if self._hunk_header.match(line):
            raise self._damaged("a hunk belongs to no file")
        if self.files_seen and not self._line and line.startswith((b"diff ", b"--- ")):
            raise self._damaged("its last file has no change")

    def _remark(self, line: bytes) -> FilePatch | None:
        """Read a sentence that a diff tool writes in place of a file's change."""
        if line.startswith(b"Only in ") and b": " in line:
            self._exclusion.cannot_show(line[8:].replace(b": ", b"/", 1), NO_CONTENT)
        elif bump := re.match(rb"Submodule (.+) [0-9a-f]+\.\.+[0-9a-f]+", line):
            self._exclusion.cannot_show(bump[1], SUMMED_UP)
        elif line.startswith(b"Binary files ") and line.endswith(b" differ") and b" and " in line:
            patch = FilePatch()
            patch.path, patch.binary = _todays_path(*line[13:-7].split(b" and ", 1)), True
            return patch
        return None

    def _git_header(self, names: bytes) -> FilePatch:
        patch = FilePatch()
        while self._line.startswith(GIT_FIELDS):
            _read_field(patch, self._advance())
        if patch.action in ("added", "deleted") or not self._line.startswith(b"--- "):
            patch.path = patch.path or _todays_path(*_split_names(names))
        if self._line.startswith(b"--- "):
            return self._named(patch, self._advance())
        if self._line.startswith((b"Binary files ", b"GIT binary patch")):
            patch.binary = True
            self._advance()
        elif not _is_whole_without_hunks(patch):
            raise self._damaged(f"the change to {printable(patch.path)} is missing")
        return patch

    def _named(self, patch: FilePatch, old_line: bytes) -> FilePatch:
        new_line = self._advance()
        old, new = (_unquote(line[4:].partition(b"\t")[0]) for line in (old_line, new_line))
        if not new_line.startswith(b"+++ ") or not self._line.startswith(b"@@ "):
            raise self._damaged(f"the change to {printable(new or old)} is missing")
        patch.path = patch.path or _todays_path(old, new)
        patch.action = "added" if old == NO_FILE else "deleted" if new == NO_FILE else patch.action
        return patch

    def _hunks(self, patch: FilePatch, keep: bool) -> None:
        while self._line.startswith(b"@@ "):
            if not (header := self._hunk_header.match(self._line)):
                raise self._damaged(f"a hunk of {printable(patch.path)} has no line numbers")
            old, start, new = map(int, header.groups(b"1"))
            self._lines_left -= max(old, new) if keep else 0
            if self._lines_left < 0:
                raise self._too_large(patch, f"{MAX_DIFF_LINES:,} lines")
            heading = self._line[header.end() :].strip()
            # A hunk that leaves no line gives the number of the line before it.
            patch.hunks.append(Hunk(start + (new == 0), self._hunk_lines(patch, old, new, keep), heading))
        if patch.hunks and self._line[:1] in (b"+", b"-", b" ") and not self._line.startswith(b"--"):
            raise self._damaged(f"a hunk of {printable(patch.path)} is longer than it says")

    def _hunk_lines(self, patch: FilePatch, old: int, new: int, keep: bool) -> list[bytes]:
        lines = []
        for line in self._lines:
            sign = line[0]
            if sign == PLUS and new:
                new -= 1
            elif sign == MINUS and old:
                old -= 1
            elif sign in (SPACE, NEWLINE) and old and new:  # Mailers and editors trim the sign of an empty line.
                old -= 1
                new -= 1
            elif sign != BACKSLASH:
                break
            if keep:
                lines.append(line)
                self._bytes_left -= len(line)
                if self._bytes_left < 0:
                    raise self._too_large(patch, format_size(MAX_DIFF_BYTES))
        else:
            line = b""
        self._line = line
        if old or new:
            raise self._damaged(f"a hunk of {printable(patch.path)} is shorter than it says")
        return lines

    def _damaged(self, what: str) -> UsageError:
        return UsageError(f"{self._source} is cut short or damaged: {what}; make the patch again")

    def _too_large(self, patch: FilePatch, limit: str) -> UsageError:
        return UsageError(
            f"{self._source} passes the limit of {limit} for a diff at {printable(patch.path)}; "
            f"leave files out with {option('exclude')}, or choose a smaller range"
        )


def _read_field(patch: FilePatch, line: bytes) -> None:
    match line.split(b" ", 2):
        case [b"rename" | b"copy" as verb, b"from", name]:
            patch.action, patch.origin = "renamed" if verb == b"rename" else "copied", _unquote(name)
        case [b"rename" | b"copy", b"to", name]:
            patch.path = _unquote(name)
        case [b"old", b"mode", mode]:
            patch.old_mode = printable(mode)
        case [b"new", b"mode", mode]:
            patch.new_mode = printable(mode)
        case [b"new", b"file", mode]:
            patch.action, patch.new_mode = "added", printable(mode[5:])
        case [b"deleted", b"file", mode]:
            patch.action, patch.old_mode = "deleted", printable(mode[5:])
        case [b"index", blobs, *modes]:
            patch.old_blob, _, patch.new_blob = printable(blobs).partition("..")
            if modes:
                patch.old_mode = patch.new_mode = printable(modes[0])


def _is_whole_without_hunks(patch: FilePatch) -> bool:
    if patch.action in ("added", "deleted"):
        blob = patch.new_blob if patch.action == "added" else patch.old_blob
        return bool(blob) and any(empty.startswith(blob[: len(empty)]) for empty in EMPTY_BLOBS)
    changed_mode = bool(patch.new_mode) and patch.old_mode != patch.new_mode
    return patch.old_blob == patch.new_blob and (bool(patch.origin) or changed_mode)


def _split_names(names: bytes) -> tuple[bytes, bytes]:
    """The two names on a `diff --git` line. They may hold spaces, but differ only in their prefixes."""
    words = names.split(b" ")
    half = len(words) // 2
    return _unquote(b" ".join(words[:half])), _unquote(b" ".join(words[half:]))


def _todays_path(old: bytes, new: bytes) -> bytes:
    """The path without the folder that only tells the two sides apart, such as a/ and b/."""
    if NO_FILE in (old, new):
        return old.removeprefix(b"a/") if new == NO_FILE else new.removeprefix(b"b/")
    (old_top, _, old_rest), (new_top, _, new_rest) = old.partition(b"/"), new.partition(b"/")
    prefixed = old_top != new_top and (old_rest == new_rest or (old_top, new_top) == (b"a", b"b"))
    return new_rest if prefixed and new_rest else new.removeprefix(b"./")


def _unquote(name: bytes) -> bytes:
    """Git and GNU diff write an odd name as a C string."""
    if not re.fullmatch(rb'"(?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"', name):
        return name
    return codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
