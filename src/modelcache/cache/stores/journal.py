"""The counts behind `stats`.

Each run writes one file under a name of its own and never changes it, so parallel runs and caches copied over each
other lose nothing. Small files are later joined, and a run that then stands in two files is counted once.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from modelcache.base.files import write_atomically
from modelcache.cache.ledger import SUMS, Tally, first_release_tally

# An earlier release passes over the runs of a later format, and keeps them when it joins files.
JOURNAL_FORMAT = 2
MAX_BYTES = 4_000_000
_JOINED_BYTES = 250_000
_MAX_SMALL_FILES = 50
SUFFIX = ".runs.jsonl"
_TYPES = list(Tally.__annotations__.values())


class Journal:
    def __init__(self, folder: str, suffix: str = SUFFIX) -> None:
        self._folder, self._suffix = folder, suffix

    def append(self, line: bytes) -> None:
        self._write(name := new_name(), line + b"\n")
        if name.endswith("0"):  # One run in sixteen pays for listing the folder.
            self.compact()

    def read(self) -> Iterator[Tally]:
        return decode_runs(self._all_lines())

    def files(self) -> dict[str, list[bytes]]:
        """The lines of each file, by its path."""
        return {file.path: _lines(file.path) or [] for file in self._files()}

    def compact(self) -> None:
        """Join the small files. Past the size limit, join all, and keep the newest runs that fit well within it."""
        sizes = {}
        for file in self._files():
            with suppress(FileNotFoundError):
                sizes[file.path] = file.stat().st_size
        if sum(sizes.values()) > MAX_BYTES:
            self._join(list(sizes))
        elif len(small := [path for path, size in sizes.items() if size < _JOINED_BYTES]) > _MAX_SMALL_FILES:
            self._join(small)

    def _join(self, paths: list[str]) -> None:
        """Safe beside other runs that do the same: a file is removed only once its lines are in another."""
        if data := joined(line for path in paths for line in _lines(path) or ()):
            self._write(new_name(), data)
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)

    def _all_lines(self) -> set[bytes]:
        lines: set[bytes] = set()
        read: set[str] = set()
        quiet_listings = 0
        # A file that is gone was joined into a new one. A single listing can also fall between the two.
        while quiet_listings < 2:
            found = {file.path: _lines(file.path) for file in self._files() if file.path not in read}
            read.update(found)
            lines.update(*filter(None, found.values()))
            quiet_listings = 0 if None in found.values() else quiet_listings + 1
        return lines

    def _files(self) -> list[os.DirEntry[str]]:
        with suppress(FileNotFoundError), os.scandir(self._folder) as files:
            return [file for file in files if file.name.endswith(self._suffix) and file.is_file(follow_symlinks=False)]
        return []

    def _write(self, name: str, data: bytes) -> None:
        write_atomically(os.path.join(self._folder, name + self._suffix), data)


def encode_run(tallies: Sequence[Tally]) -> bytes:
    """The name has the time, which its rows share. Earlier releases look for the name with this very spacing."""
    rows = json.dumps([row[1:] for row in tallies], separators=(",", ":"))
    name = new_name(tallies[0].at if tallies else None)
    return f'{{"format": {JOURNAL_FORMAT}, "run": "{name}", "tallies": {rows}}}'.encode()


def decode_runs(lines: set[bytes]) -> Iterator[Tally]:
    for line in lines:
        try:
            rows = _rows(json.loads(line))
        except (ValueError, LookupError, TypeError, RecursionError):
            continue  # A damaged line loses one run's counts.
        yield from rows


def _rows(run: Any) -> list[Tally]:
    at = int(run["run"][:14]) / 1000
    if run["format"] == 1:
        return [_checked(first_release_tally(at, fields[1:])) for fields in run["tallies"]]
    return [_checked(Tally(at, *fields)) for fields in run["tallies"]] if run["format"] == JOURNAL_FORMAT else []


def joined(lines: Iterable[bytes]) -> bytes:
    """One file with the newest runs that fit well within the size limit."""
    newest = sorted(set(lines), key=_run_name, reverse=True)
    sizes = accumulate(len(line) + 1 for line in newest)
    return b"".join(line + b"\n" for line, size in zip(newest, sizes, strict=True) if size <= MAX_BYTES * 3 // 4)


def new_name(at: float | None = None) -> str:
    return f"{int((at or time.time()) * 1000):014d}-{os.urandom(8).hex()}"


def _run_name(line: bytes) -> bytes:
    """Sorts by time, with damaged lines as the oldest."""
    return line.partition(b'"run": "')[2]


def _lines(path: str) -> list[bytes] | None:
    """None if the file is gone."""
    with suppress(FileNotFoundError), open(path, "rb") as stream:
        return stream.read(MAX_BYTES).splitlines()
    return None


def _checked(row: Tally) -> Tally:
    if [*map(type, row)] != _TYPES:
        raise TypeError
    numbers: Any = row[SUMS]
    if not (min(numbers) >= 0 and sum(numbers) < 2**63 and 0 <= row.at < 2**36):
        raise ValueError
    return row
