"""The manifest's format: for each page a heading, and a line of short hashes for each part of it.

Git cannot merge changes to neighbouring lines, so a blank line follows each. For the same reason no line sums up a
page, and pages are spread under fixed dividers: two branches seldom add theirs at the same place.
"""

import json
import re
from binascii import b2a_base64
from collections.abc import Sequence
from hashlib import blake2s
from typing import NamedTuple

from modelcache.base.errors import UsageError

_FIRST_LINE = "modelcache manifest 1"
# In place of a key: a piece that is still in the source's language, a person's text, and what is no piece.
UNANSWERED, CORRECTED, COPIED = "?", "!", "="
_DIVIDERS = "+/0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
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

    def text(self, name: str) -> str:
        return "\n\n".join((f"page {json.dumps(name)} from {json.dumps(self.source)}", *self.lines, ""))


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
    # Output that had lost its records would pass for a person's additions.
    if f"\n# {_DIVIDERS[0]}\n" in text and f"\n# {_DIVIDERS[-1]}\n" not in text + "\n":
        raise _damaged(path, "at its end")
    pages: Pages = {}
    for side in _sides(text):
        versions: list[tuple[str, str, list[str]]] = []
        for line in filter(None, side.split("\n")):
            if versions and _RECORD.fullmatch(line):
                versions[-1][2].append(line)
            elif heading := _HEADING.fullmatch(line):
                versions.append((json.loads(heading[1]), json.loads(heading[2]), []))
            elif line != _FIRST_LINE and line[0] != "#":
                if re.fullmatch(r"modelcache manifest \d+", line):
                    raise UsageError(f"{path} was written by a newer modelcache; upgrade to use it")
                raise _damaged(path, f"at line {text.count(chr(10), 0, text.find(line)) + 1}")
        for name, source, lines in versions:
            if (version := Version(source, tuple(lines))) not in pages.setdefault(name, []):
                pages[name].append(version)
    return pages


def formatted(pages: Pages) -> str:
    blocks = [(sign, "", f"# {sign}\n\n") for sign in _DIVIDERS]
    blocks += ((short_hash(name, 4), name, "".join(one.text(name) for one in pages[name])) for name in pages)
    return (f"{_FIRST_LINE}\n\n" + "".join(text for _, _, text in sorted(blocks)))[:-1]


def _damaged(path: str, where: str) -> UsageError:
    remedy = "restore it from git, or delete it to have every page written anew, without corrections"
    return UsageError(f"{path} is damaged {where}; {remedy}")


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
