"""Putting a page together from its source, its answers and a person's edits, and recording what became of each part."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from modelcache.inputs.split.document import Document
from modelcache.run.split.manifest.parts import Parts
from modelcache.run.split.manifest.records import COPIED, CORRECTED, Record, output_check

_BLANK_LINES = re.compile(r"\A(?:[ \t>]*+\n)+")
_LIST_NUMBER = re.compile(r"(?m)^[ \t>]*+\d++[.)] ")


class Dropped(NamedTuple):
    """A person's text that the new output will not have, and its line in the old one. The text is not masked."""

    line: int
    text: str


class Reordering(NamedTuple):
    """Parts of the source, by their numbers, and the output's text that has them in a person's order."""

    parts: set[int]
    output: Dropped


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

    @property
    def text(self) -> str:
        return self.before + self.words + self.after


# The hashes of the parts that a written text reads as, and whether that is one part with just its words.
_Output = tuple[tuple[str, ...], bool]


class Draft:
    def __init__(self, source: Parts, answers: Sequence[str | None], edits: Edits) -> None:
        self._source, self._is_edited = source, any(edits)
        self._written = list(_write(source, answers, edits))
        self.text = "".join([one.text for one in self._written])

    def reordered(self, reorderings: Sequence[Reordering]) -> tuple[str, list[Dropped]]:
        """The text with each stretch in a person's order, and the stretches that have other lines by now.

        The records keep the source's order, so each run finds the same moves anew.
        """
        if not reorderings:
            return self.text, []
        texts, undone = [one.text for one in self._written], []
        for parts, output in reorderings:
            where = [n for n, one in enumerate(self._written) if not parts.isdisjoint(one.sources)] or [0, -1]
            stretch = slice(where[0], where[-1] + 1)
            if _sorted_lines(text := "".join(texts[stretch])) == _sorted_lines(output.text):
                texts[stretch] = [text.replace(text.strip(), output.text), *[""] * (where[-1] - where[0])]
            else:
                undone.append(output)
        return "".join(texts), undone

    def records(self, keys: Sequence[str], read: Callable[[str], Document]) -> list[Record]:
        """They describe the text as it reads, so that a later run finds in it just what is recorded."""
        outputs = self._foreseen() or self._read_back(read(self.text))
        return [
            self._record(written, keys, *output)
            for written, output in zip(self._written, outputs, strict=True)
            if written.sources or not self._source.by_name
        ]

    def _foreseen(self) -> list[_Output] | None:
        """Splitting the text again is slow. It is not needed where each part plainly stays one part."""
        source, document, outputs = self._source, self._source.document, list[_Output]()
        if self._is_edited:
            return None
        for part, own_hash, written in zip(source.all, source.hashes, self._written, strict=True):
            if part.piece is None:
                outputs.append(((own_hash,), True))
            elif (words := document.words_after(document.pieces[part.piece], written.words)) is not None:
                outputs.append(((source.words_hash(part, words, source.secrets([part])),), True))
            else:
                return None
        return outputs

    def _read_back(self, copy: Document) -> Iterator[_Output]:
        source, names = self._source, {part.name for part in self._source.all}
        output = Parts(copy, source.by_name, lambda piece: piece.name in names)
        starts = [part.words_start for part in output.all[:-1]]
        start = first = 0
        for written in self._written:
            end = start + len(written.text)
            last = len(output.all) if written is self._written[-1] else bisect_left(starts, end)
            parts, secrets = output.all[first:last], source.secrets([source.all[n] for n in written.sources])
            place = (start, start + len(written.before), end - len(written.after), end)
            is_in_place = source.by_name or [part[:4] for part in parts] == [place]
            yield tuple(output.output_hash(part, secrets) for part in parts), is_in_place
            start, first = end, last

    def _record(self, written: _Written, keys: Sequence[str], outputs: tuple[str, ...], is_in_place: bool) -> Record:
        source, first, last = self._source, written.sources.start, written.sources.stop
        parts, text = source.all[first:last], written.text
        key = CORRECTED if written.is_passage else COPIED if parts[0].piece is None else keys[parts[0].piece]
        is_own = key != CORRECTED and (written.before, written.after) == source.around(parts[0])
        secrets = source.secrets(parts)
        lengths = _lengths(text, secrets)
        return Record(
            tuple(source.hashes[first:last]),
            key,
            outputs,
            source.markup_hash(first, last, secrets) if parts and (is_in_place or key == CORRECTED) else "",
            source.check(parts) if parts else "",
            output_check(text, lengths) if is_own else "",
            lengths,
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


def _sorted_lines(text: str) -> list[list[str]]:
    return sorted(filter(None, map(str.split, _LIST_NUMBER.sub("", text).split("\n"))))


def _set_off(text: str, gap: str) -> str:
    """With `gap` for the line ends at its start, if that has more."""
    rest = _BLANK_LINES.sub("", text) if gap else text
    return gap + rest if text.count("\n") - rest.count("\n") < gap.count("\n") else text


def _lengths(text: str, secrets: Sequence[str]) -> tuple[int, ...]:
    longest_first = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    return tuple(map(len, re.split(f"({longest_first})", text))) if secrets else (len(text),)
