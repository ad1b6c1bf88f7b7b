"""Putting a page together from its source, its answers and a person's edits, and recording what became of each part."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modelcache.inputs.split.document import Document
from modelcache.run.split.manifest.parts import Part, Parts
from modelcache.run.split.manifest.records import COPIED, CORRECTED, Record, output_check

_BLANK_LINES = re.compile(r"\A(?:[ \t>]*+\n)+")


class Passage(NamedTuple):
    """A person's text, with its markup."""

    text: str
    # How many parts of the source it stands for.
    parts: int
    # The line ends that set it off from what follows.
    gap: str


class Edits(NamedTuple):
    """What a person did other than reword a piece, by the number of a part of the source."""

    around: dict[int, tuple[str, str]]
    instead: dict[int, Passage]
    before: dict[int, list[Passage]]


class _Written(NamedTuple):
    sources: range
    before: str
    words: str
    after: str
    is_passage: bool = False


class Draft:
    def __init__(self, source: Parts, answers: Sequence[str | None], edits: Edits) -> None:
        self._source = source
        self._written = list(_write(source, answers, edits))
        self.text = "".join([one.before + one.words + one.after for one in self._written])

    def records(self, keys: Sequence[str], read_back: Document) -> list[Record]:
        """They describe the text as it reads, so that a later run finds in it just what is recorded."""
        names = {part.name for part in self._source.all}
        output = Parts(read_back, self._source.by_name, lambda piece: piece.name in names)
        starts = [part.words_start for part in output.all[:-1]]
        records, start, first = [], 0, 0
        for written in self._written:
            end = start + len(written.before) + len(written.words) + len(written.after)
            last = len(output.all) if written is self._written[-1] else bisect_left(starts, end)
            place = (start, start + len(written.before), end - len(written.after), end)
            if written.sources or not self._source.by_name:
                records.append(self._record(written, place, keys, output, output.all[first:last]))
            start, first = end, last
        return records

    def _record(
        self, written: _Written, place: tuple[int, ...], keys: Sequence[str], output: Parts, outputs: list[Part]
    ) -> Record:
        source, (first, last) = self._source, (written.sources.start, written.sources.stop)
        parts, text = source.all[first:last], self.text[place[0] : place[-1]]
        key = CORRECTED if written.is_passage else COPIED if parts[0].piece is None else keys[parts[0].piece]
        reads_back = key == CORRECTED or source.by_name or [part[:4] for part in outputs] == [place]
        is_own = key != CORRECTED and (written.before, written.after) == source.around(parts[0])
        secrets = source.secrets(parts)
        lengths = _lengths(text, secrets)
        return Record(
            sources=tuple(source.hashes[first:last]),
            key=key,
            outputs=tuple(output.output_hash(part, secrets) for part in outputs),
            markup=source.markup_hash(first, last, secrets) if parts and reads_back else "",
            source_check=source.check(parts) if parts else "",
            output_check=output_check(text, lengths) if is_own else "",
            lengths=lengths,
        )


def _write(source: Parts, answers: Sequence[str | None], edits: Edits) -> Iterator[_Written]:
    number, gap = 0, ""
    while number < len(source.all):
        for count, passage in enumerate(edits.before.get(number, ())):
            text = _set_off(passage.text, gap) if number or count else passage.text.lstrip("\n")
            yield _Written(range(number, number), "", text, "", is_passage=True)
            gap = passage.gap
        part = source.all[number]
        before, after = edits.around.get(number) or source.around(part)
        before = before if part is source.all[-1] else _set_off(before, gap)
        if own := edits.instead.get(number):
            # The blank lines before it are the source's, which knows what is above it now.
            text = own.text and before[: before.rfind("\n") + 1] + _BLANK_LINES.sub("", own.text)
            yield _Written(range(number, number := number + own.parts), "", text, "", is_passage=True)
        else:
            answer = None if part.piece is None else answers[part.piece]
            words = source.text[part.words_start : part.words_end] if answer is None else answer
            yield _Written(range(number, number := number + 1), before, words, after)
        gap = own.gap if own else ""


def _set_off(text: str, gap: str) -> str:
    """With `gap` for the line ends at its start, if that has more."""
    rest = _BLANK_LINES.sub("", text) if gap else text
    return gap + rest if text.count("\n") - rest.count("\n") < gap.count("\n") else text


def _lengths(text: str, secrets: Sequence[str]) -> tuple[int, ...]:
    longest_first = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    return tuple(map(len, re.split(f"({longest_first})", text))) if secrets else (len(text),)
