"""Putting a page together from its source, its answers and a person's edits, and recording what became of each part."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modelcache.run.split.manifest.parts import Parts, Quote
from modelcache.run.split.manifest.records import COPIED, CORRECTED, UNANSWERED, Record, output_check

_BLANK_LINES = re.compile(r"\A(?:[ \t>]*+\n)+")
_LIST_NUMBER = re.compile(r"(?m)^[ \t>]*+\d++[.)] ")

# By piece: its key and its fitted text.
Answers = dict[int, tuple[str, str]]


class Passage(NamedTuple):
    """A person's text, with its markup."""

    text: str
    # How many parts of the source it stands for.
    parts: int
    # The line ends that set it off from what follows.
    gap: str


class Edits:
    """What a person did other than reword a piece. Parts of the source go by their numbers."""

    def __init__(self) -> None:
        self.around: dict[int, tuple[str, str]] = {}
        self.instead: dict[int, Passage] = {}
        self.before: dict[int, list[Passage]] = {}
        # Parts, with the output's text that has them in a person's order.
        self.reorderings: list[tuple[set[int], Quote]] = []
        # The edits of markup that are kept, and what has no place any more.
        self.markup: list[Quote] = []
        self.dropped: list[Quote] = []


class _Written(NamedTuple):
    sources: range
    key: str
    before: str
    words: str
    after: str

    @property
    def text(self) -> str:
        return self.before + self.words + self.after


# The hashes of the parts that a written text reads as, and whether that is one part with just its words.
_Output = tuple[tuple[str, ...], bool]


class Draft:
    def __init__(self, source: Parts, answers: Answers, edits: Edits) -> None:
        self._source, self._edits = source, edits
        self._written = list(_write(source, answers, edits))
        self.text = "".join([one.text for one in self._written])

    def reordered(self) -> str:
        """The text with each stretch in a person's order. One that has other lines by now is dropped.

        The records keep the source's order, so each run finds the same moves anew.
        """
        texts = [one.text for one in self._written]
        for parts, output in self._edits.reorderings:
            where = [n for n, one in enumerate(self._written) if not parts.isdisjoint(one.sources)] or [0, -1]
            stretch = slice(where[0], where[-1] + 1)
            if _sorted_lines(text := "".join(texts[stretch])) == _sorted_lines(output.text):
                texts[stretch] = [text.replace(text.strip(), output.text), *[""] * (where[-1] - where[0])]
            else:
                self._edits.dropped.append(output)
        return "".join(texts)

    def records(self) -> Iterator[Record]:
        """They describe the text as it reads, so that a later run finds in it just what is recorded."""
        source = self._source
        for written, (outputs, is_in_place) in zip(self._written, self._foreseen() or self._read_back(), strict=True):
            where, key, before, _, after = written
            if where or not source.by_name:
                is_own = key != CORRECTED and (before, after) == source.around(source.all[where.start])
                lengths = _lengths(text := written.text, source.secrets)
                yield Record(
                    tuple(source.hashes[where.start : where.stop]),
                    key,
                    outputs,
                    source.markup_hash(where) if where and (is_in_place or key == CORRECTED) else "",
                    source.check(where) if where else "",
                    output_check(text, lengths) if is_own else "",
                    lengths,
                )

    def _foreseen(self) -> list[_Output] | None:
        """Splitting the text again is slow. It is not needed where each part plainly stays one part."""
        source, document, outputs = self._source, self._source.document, list[_Output]()
        if self._edits.around or self._edits.instead or self._edits.before:
            return None
        for part, own_hash, written in zip(source.all, source.hashes, self._written, strict=True):
            if part.piece is None:
                outputs.append(((own_hash,), True))
            elif (words := document.words_after(document.pieces[part.piece], written.words)) is not None:
                outputs.append(((source.output_hash(part, words),), True))
            else:
                return None
        return outputs

    def _read_back(self) -> Iterator[_Output]:
        output = self._source.of_copy(self.text)
        starts = [part.words_start for part in output.all[:-1]]
        start = first = 0
        for written in self._written:
            end = start + len(written.text)
            last = len(output.all) if written is self._written[-1] else bisect_left(starts, end)
            parts, place = output.all[first:last], (start, start + len(written.before), end - len(written.after), end)
            yield tuple(map(output.output_hash, parts)), output.by_name or [part[:4] for part in parts] == [place]
            start, first = end, last


def _write(source: Parts, answers: Answers, edits: Edits) -> Iterator[_Written]:
    number, gap = 0, ""
    while number < len(source.all):
        for count, passage in enumerate(edits.before.get(number, ())):
            text = _set_off(passage.text, gap) if number or count else passage.text.lstrip("\n")
            yield _Written(range(number, number), CORRECTED, "", text, "")
            gap = passage.gap
        part = source.all[number]
        before, after = edits.around.get(number) or source.around(part)
        before = before if part is source.all[-1] else _set_off(before, gap)
        if own := edits.instead.get(number):
            # The blank lines before it are the source's, which knows what is above it now.
            text = own.text and before[: before.rfind("\n") + 1] + _BLANK_LINES.sub("", own.text)
            yield _Written(range(number, number := number + own.parts), CORRECTED, "", text, "")
        else:
            words = source.text[part.words_start : part.words_end]
            key, words = (COPIED, words) if part.piece is None else answers.get(part.piece, (UNANSWERED, words))
            yield _Written(range(number, number := number + 1), key, before, words, after)
        gap = own.gap if own else ""


def _sorted_lines(text: str) -> list[list[str]]:
    return sorted(filter(None, map(str.split, _LIST_NUMBER.sub("", text).split("\n"))))


def _set_off(text: str, gap: str) -> str:
    """With `gap` for the line ends at its start, if that has more."""
    rest = _BLANK_LINES.sub("", text) if gap else text
    return gap + rest if text.count("\n") - rest.count("\n") < gap.count("\n") else text


def _lengths(text: str, secrets: Sequence[str]) -> tuple[int, ...]:
    if found := secrets and "|".join(re.escape(secret) for secret in secrets if secret in text):
        return tuple(map(len, re.split(f"({found})", text)))
    return (len(text),)
