"""The manifest's format: for each page a heading, and a line of short hashes for each part of it.

Git cannot merge changes to neighbouring lines, so a blank line follows each. For the same reason no line sums up a
page, and pages are spread under fixed dividers: two branches seldom add theirs at the same place.

A record that is lost would make its output pass for a person's addition. So the file's second half has a check for each
line of the first. That finds any damage, and unlike a checksum it merges wherever the lines themselves do.
"""

import json
import re
from binascii import b2a_base64
from collections.abc import Sequence
from hashlib import blake2s
from typing import NamedTuple

from modelcache.base.errors import UsageError

# Version 1 has the same lines, without the checks.
_FIRST_LINE, _FIRST_LINE_OF_1 = "modelcache manifest 2", "modelcache manifest 1"
# In place of a key: a piece that is still in the source's language, a person's text, and what is no piece.
UNANSWERED, CORRECTED, COPIED = "?", "!", "="
_DIVIDERS = "+/0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_CHECK_LENGTH = 3
_STRING = r'"(?>(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*)"'
_HEADING = re.compile(rf"page ({_STRING}) from ({_STRING})")
_RECORD = re.compile(
    r"[\w+/,]*+ (?:[?!=]|[0-9a-f]++) [\w+/,]*+ [\w+/]*+ [\w+/]*+ [\w+/]*+ \d{1,9}(?:,\d{1,9})*", re.ASCII
)


class Record(NamedTuple):
    # The parts of the source that it stands for, and the parts of the output that it became. Mostly one of each.
    sources: tuple[str, ...]
    key: str
    outputs: tuple[str, ...]
    # The markup around the source's words. Empty where the output does not read back as it was written.
    markup: str
    # The source's very characters, and the output's. The latter is empty where a person has had a hand in them.
    source_check: str
    output_check: str
    # How many characters of the output it covers: in turn those that are checked, and those of a secret.
    lengths: tuple[int, ...]

    def line(self) -> str:
        outputs = "" if self.key == COPIED and self.outputs == self.sources else ",".join(self.outputs) or ","
        lengths = ",".join(map(str, self.lengths))
        return " ".join((",".join(self.sources), self.key, outputs, *self[3:6], lengths))


class Version(NamedTuple):
    """A page's records. It has several versions after a merge conflict, or while a run is writing it."""

    # The source's path from the output folder.
    source: str
    lines: tuple[str, ...]

    def records(self) -> list[Record]:
        return [_record(*line.split(" ")) for line in self.lines]


Pages = dict[str, list[Version]]


def short_hash(text: str, length: int) -> str:
    return b2a_base64(blake2s(text.encode(errors="surrogatepass")).digest())[:length].decode()


def output_check(text: str, lengths: Sequence[int]) -> str:
    if len(lengths) > 1:
        ends = [sum(lengths[:n]) for n in range(len(lengths) + 1)]
        text = "".join(text[start:end] for start, end in zip(ends[::2], ends[1::2], strict=False))
    return short_hash(text, 4)


def as_written(records: Sequence[Record], text: str) -> list[str] | None:
    """Each record's share of the text, if all of that is modelcache's and nobody has changed a character."""
    shares, position = [], 0
    for record in records:
        shares.append(share := text[position : (position := position + sum(record.lengths))])
        if output_check(share, record.lengths) != record.output_check:
            return None
    return shares if records and position == len(text) else None


def parse(text: str, path: str) -> Pages:
    pages: Pages = {}
    for side in _sides(text):
        versions: list[tuple[str, str, list[str]]] = []
        for line in _checked(side, path)[1:]:
            if versions and _RECORD.fullmatch(line):
                versions[-1][2].append(line)
            elif heading := _HEADING.fullmatch(line):
                versions.append((json.loads(heading[1]), json.loads(heading[2]), []))
            elif line[0] != "#":
                raise _damaged(path)
        for name, source, lines in versions:
            if lines and (version := Version(source, tuple(lines))) not in pages.setdefault(name, []):
                pages[name].append(version)
    return pages


def formatted(pages: Pages) -> str:
    blocks = [(sign, "", [f"# {sign}"]) for sign in _DIVIDERS]
    for name, versions in pages.items():
        sections = ((f"page {json.dumps(name)} from {json.dumps(one.source)}", *one.lines) for one in versions)
        blocks.append((short_hash(name, 4), name, [line for section in sections for line in section]))
    lines = [_FIRST_LINE, *(line for _, _, block in sorted(blocks) for line in block)]
    return "\n\n".join(lines + _checks(lines)) + "\n"


def is_tidy(text: str) -> bool:
    """Whether it is of this version, and has no conflict."""
    return text.startswith(_FIRST_LINE) and len(_sides(text)) == 1


def _checked(text: str, path: str) -> list[str]:
    """The lines of the first half."""
    lines, checks = list[str](), list[str]()
    for line in filter(None, map(str.rstrip, text.split("\n"))):
        (checks if len(line) == _CHECK_LENGTH and line[0] != "#" else lines).append(line)
    if (first := next(iter(lines), "")) == _FIRST_LINE_OF_1:
        return lines
    if first != _FIRST_LINE and re.fullmatch(r"modelcache manifest \d+", first):
        raise UsageError(f"{path} was written by a newer modelcache; upgrade to use it")
    if not lines or checks != _checks(lines):
        raise _damaged(path)
    return lines


def _checks(lines: Sequence[str]) -> list[str]:
    return [short_hash(line, _CHECK_LENGTH) for line in lines]


def _damaged(path: str) -> UsageError:
    remedy = "restore it from git (after a merge, either side will do), or delete it to have every page written anew"
    return UsageError(f"{path} is damaged; {remedy}")


def _record(sources: str, key: str, outputs: str, markup: str, check: str, own: str, lengths: str) -> Record:
    parts = tuple(sources.split(",")) if sources else ()
    became = parts if not outputs else () if outputs == "," else tuple(outputs.split(","))
    return Record(parts, key, became, markup, check, own, tuple(map(int, lengths.split(","))))


def _sides(text: str) -> list[str]:
    """The text with one side of each of git's conflicts, and with the other."""
    if "\n=======" not in text:
        return [text]
    first, *rest = re.split(r"(?m)^([<|=>]){7}.*", text)
    stretches = list(zip(rest[::2], rest[1::2], strict=True))
    return [first + "".join(lines for marker, lines in stretches if marker in (side, ">")) for side in "<="]
