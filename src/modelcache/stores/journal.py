"""The counts behind `stats`.

Each run writes one file under a name of its own and never changes it, so parallel runs and caches copied over each
other lose nothing. Small files are later joined, and a run that then stands in two files is counted once.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from modelcache.errors import ReplyError, UnansweredError
from modelcache.files import write_atomically
from modelcache.outcome import Outcome

JOURNAL_FORMAT = 1
MAX_BYTES = 4_000_000
_JOINED_BYTES = 250_000
_MAX_SMALL_FILES = 50
_SUFFIX = ".runs.jsonl"


class Tally(NamedTuple):
    """A number of requests that went the same way."""

    day: str
    job: str
    prompt: str
    # "hit", or the reason of the miss.
    reason: str
    # For `changed`, the names of the parts that differed, joined by commas.
    cause: str
    # "answered", "failed" or "unanswered".
    result: str
    requests: int
    # Replies that were turned down, repaired ones included.
    rejected: int
    # What the answers cost: saved, for hits, and spent otherwise.
    tokens: int
    seconds: float


def tally(outcomes: Iterable[Outcome], job: str) -> list[Tally]:
    sums: dict[tuple[str, str, str, str], tuple[int, int, int, float]] = {}
    for _, prompt, _, miss, reply, _, error in outcomes:
        result = "answered" if reply else "unanswered" if isinstance(error, UnansweredError) else "failed"
        group = (prompt, miss.reason if miss else "hit", ",".join(miss.changed) if miss else "", result)
        requests, rejected, tokens, seconds = sums.get(group, (0, 0, 0, 0.0))
        if reply:
            rejected += reply.rejected
            tokens += reply.input_tokens + reply.output_tokens
            seconds += reply.seconds
        elif isinstance(error, ReplyError):
            rejected += error.rejected
        sums[group] = requests + 1, rejected, tokens, round(seconds, 3)
    day = time.strftime("%Y-%m-%d", time.gmtime())
    return [Tally(day, job, *group, *totals) for group, totals in sums.items()]


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def append(self, tallies: list[Tally]) -> None:
        run = f"{time.time_ns() // 10**6:014d}-{os.urandom(8).hex()}"
        self._write(run, json.dumps({"format": JOURNAL_FORMAT, "run": run, "tallies": tallies}).encode() + b"\n")
        if run.endswith("0"):  # One run in sixteen pays for listing the folder.
            self.compact()

    def read(self) -> Iterator[Tally]:
        lines: list[bytes] = []
        read: set[str] = set()
        # A file may be joined into another while this reads, so list until nothing new appears.
        while unread := self._sizes().keys() - read:
            read |= unread
            lines += (line for name in unread for line in self._lines(name))
        for line in dict.fromkeys(lines):
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # A damaged line loses one run's counts.
                run = json.loads(line)
                if run["format"] == JOURNAL_FORMAT:
                    yield from [_checked(Tally(*fields)) for fields in run["tallies"]]

    def compact(self) -> None:
        """Join the small files, and drop the oldest files past the size limit."""
        small = [name for name, size in self._sizes().items() if size < _JOINED_BYTES]
        if len(small) > _MAX_SMALL_FILES:
            lines = sorted({line for name in small for line in self._lines(name)})
            self._write(f"{max(small).partition('-')[0]}-{os.urandom(8).hex()}", b"\n".join([*lines, b""]))
            self._remove(small)
        total = 0
        for name, size in sorted(self._sizes().items(), reverse=True):
            total += size
            if total > MAX_BYTES:
                self._remove([name])

    def _sizes(self) -> dict[str, int]:
        sizes = {}
        with suppress(FileNotFoundError), os.scandir(self._folder) as files:
            for file in files:
                with suppress(FileNotFoundError):
                    if file.name.endswith(_SUFFIX) and file.is_file(follow_symlinks=False):
                        sizes[file.name] = file.stat().st_size
        return sizes

    def _lines(self, name: str) -> list[bytes]:
        with suppress(FileNotFoundError), open(os.path.join(self._folder, name), "rb") as stream:
            return stream.read().splitlines()
        return []

    def _write(self, name: str, data: bytes) -> None:
        write_atomically(os.path.join(self._folder, name + _SUFFIX), data)

    def _remove(self, names: list[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self._folder, name))


def _checked(row: Tally) -> Tally:
    if [type(field) for field in row] != list(Tally.__annotations__.values()):
        raise TypeError
    return row
