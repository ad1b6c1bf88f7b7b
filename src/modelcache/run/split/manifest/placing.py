"""Carrying what was found in the existing output over to the source as it is now."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, chain

from modelcache.base.errors import ContractError, UsageError
from modelcache.base.units import some_of
from modelcache.run.split.manifest import alignment
from modelcache.run.split.manifest.parts import Parts
from modelcache.run.split.manifest.reading import Found
from modelcache.run.split.manifest.records import CORRECTED
from modelcache.run.split.manifest.writing import Answers, Dropped, Edits, Passage


class Placing:
    def __init__(self, source: Parts, output: Parts, found: Sequence[Found]) -> None:
        self._source, self._output, self._found = source, output, found
        self.answers: Answers = {}
        self.edits = Edits()
        # The parts of the source that the output has something for.
        self.filled: set[int] = set()
        self._sources = [one.sources or self._added_to_both(one) for one in found]
        self._starts: dict[int, int] = {}
        self._place()
        self._place_the_rest()
        self.edits.dropped.sort()
        if not source.by_name:
            self._refuse_doubles()
            self._find_reorderings()

    def _refuse_doubles(self) -> None:
        """Where the source and the output have both gained text, keeping both could say the same thing twice.

        A person may have added a paragraph to both, or a merge may have kept an older manifest. But the output's text
        may as well be a note, or the translation of other words.
        """
        placed = {start + n for number, start in self._starts.items() for n in range(len(self._sources[number]))}
        start, replaced, grown, lines = 0, list[int](), list[int](), list[str]()
        for number, found in enumerate(self._found if self.answers else ()):
            if found.sources and number not in self._starts:
                replaced += found.outputs
            elif found.gain > 0:
                grown += found.outputs
            elif found.outputs and found.sources:
                new = Counter(
                    self._source.kind(n) for n in range(start, self._starts[number]) if grown and n not in placed
                )
                new.subtract(map(self._output.kind, replaced))
                if doubles := [n for n in grown if new[self._output.kind(n)] > 0]:
                    lines.append(f"line {self._quote(range(doubles[0], doubles[-1] + 1)).line}")
                start, replaced, grown = self._starts[number] + len(found.sources), [], []
        if lines:
            raise UsageError(
                f"the output has new text at {some_of(lines)}, where the source has new text too; "
                "take it out, run again, and then put back what you want to keep"
            )

    def _find_reorderings(self) -> None:
        """The shortest stretches of whole lines within which a person has moved parts."""
        numbers = [number for number, found in enumerate(self._found) if found.rank is not None]
        ranks = [self._found[number].rank or 0 for number in numbers]
        highest, lowest = [*accumulate(ranks, max)], [*accumulate(reversed(ranks), min)][::-1]
        start = 0
        for end in range(1, len(ranks)):
            first, following = (self._found[numbers[n]].outputs.start for n in (start, end))
            starts_line = end == len(ranks) - 1 or "\n" in self._output.around(self._output.all[following])[0]
            if starts_line and highest[end - 1] < lowest[end]:
                if ranks[start:end] != sorted(ranks[start:end]):
                    whole = range(first, self._found[numbers[end - 1]].outputs.stop)
                    parts = {self._starts[number] for number in numbers[start:end] if number in self._starts}
                    self.edits.reorderings.append((parts, self._quote(whole, with_markup=True)))
                start = end

    def _place(self) -> None:
        hashes = self._source.hashes
        places, count = alignment.same([source for some in self._sources for source in some], hashes), 0
        by_first: dict[str, list[int]] = defaultdict(list)
        for number, sources in enumerate(self._sources):
            if sources:
                by_first[sources[0]].append(number)
            if sources and count in places:
                self._put(number, places[count])
            count += len(sources)
        # The source's parts may have been moved or repeated. An edit of the lines between pieces is not repeated.
        for start, part in enumerate(self._source.all):
            if start not in self.filled:
                unused = (number for number in by_first[hashes[start]] if number not in self._starts)
                for number in chain(unused, by_first[hashes[start]] if part.piece is not None else ()):
                    if self._put(number, start):
                        break

    def _put(self, number: int, start: int) -> bool:
        where = range(start, start + len(self._sources[number]))
        if [*self._sources[number]] != self._source.hashes[start : where.stop] or not self.filled.isdisjoint(where):
            return False
        if not self._carry_over(self._found[number], where):
            return False
        self.filled.update(where)
        self._starts.setdefault(number, start)
        return True

    def _place_the_rest(self) -> None:
        """An addition stays after what it followed, or what has replaced that. All else has no place any more."""
        position, end, is_anchored = 0, len(self._source.all) - 1, True
        is_same_page = bool(self.answers) or len(self.filled) > end
        for number, found in enumerate(self._found):
            sources = self._sources[number]
            if number in self._starts:
                position, is_anchored = min(self._starts[number] + len(sources), end), True
            elif sources or self._source.by_name:
                for _ in sources:
                    position += position not in self.filled and position < end
                is_anchored = False
                if found.has_edited_markup:
                    self._drop_markup(found)
                if found.is_corrected and found.outputs:
                    self.edits.dropped.append(self._quote(found.outputs))
            elif is_same_page and (is_anchored or any(part.piece is not None for part in self._output[found.outputs])):
                self.edits.before.setdefault(position, []).append(self._passage(found, 0))
            else:
                self.edits.dropped.append(self._quote(found.outputs))

    def _added_to_both(self, found: Found) -> tuple[str, ...]:
        """The source of a message that a person has added to the source and to its copy at once."""
        part = self._output.all[found.outputs.start]
        if (number := self._source.numbers.get(part.name)) is None or part.piece is None:
            return ()
        piece = self._source.document.pieces[self._source.all[number].piece or 0]
        # In a PO file, the source may hold an outdated translation, of which this is a copy.
        is_new = self._output.words(part) != piece.text == self._source.document.words(piece)
        return (self._source.hashes[number],) if is_new else ()

    def _carry_over(self, found: Found, where: range) -> bool:
        parts, outputs, raw = self._source[where], self._output[found.outputs], self._output.raw(found.outputs)
        if not self._source.has_secrets_in(where, raw):
            return False
        piece = parts[0].piece
        is_single = len(parts) == len(outputs) == 1 and (piece is None) == (outputs[0].piece is None)
        if found.is_corrected and not (is_single and piece is not None):
            if not self._has_same_markup(found, where):
                return False
            self.edits.instead[where.start] = self._passage(found, len(where))
            self.answers.update({part.piece: (CORRECTED, raw.strip()) for part in parts if part.piece is not None})
        elif is_single and (found.is_corrected or found.records[0].markup):
            if found.has_edited_markup and self._has_same_markup(found, where):
                self.edits.around[where.start] = self._output.around(outputs[0])
                self.edits.markup.append(self._quote(found.outputs, with_markup=True))
            elif found.has_edited_markup and self._output.around(outputs[0]) != self._source.around(parts[0]):
                self._drop_markup(found)
            if piece is not None:
                self._carry_words_over(found, where.start, piece)
        return True

    def _carry_words_over(self, found: Found, number: int, piece: int) -> None:
        output, document = self._output.all[found.outputs.start], self._source.document
        fitted = None
        with suppress(ContractError):
            fitted = document.fit(document.pieces[piece], self._output.words(output))
        if found.is_corrected:
            # A person's text stays as it was typed, unless it moves to a place that spells text another way.
            now = self.edits.around.get(number) or self._source.around(self._source.all[number])
            is_in_place = self._output.around(output)[0].rpartition("\n")[2] == now[0].rpartition("\n")[2]
            typed = self._output.text[output.words_start : output.words_end]
            self.answers[piece] = CORRECTED, typed if is_in_place or fitted is None else fitted
        elif fitted is not None:
            self.answers[piece] = found.records[0].key, fitted

    def _has_same_markup(self, found: Found, where: range) -> bool:
        """Whether the source's markup is what it was when the person wrote around it."""
        start = where.start
        for record in found.records:
            if record.markup not in ("", self._source.markup_hash(range(start, start := start + len(record.sources)))):
                return False
        return self._source.name_before(where.start) == self._output.name_before(found.outputs.start)

    def _drop_markup(self, found: Found) -> None:
        """Messages that only the copy has stay after the one before them. Other markup gives way to the source's."""
        part = self._output.all[found.outputs.start]
        own = self._output.within(part)
        previous = self._source.numbers.get(self._output.name_before(found.outputs.start))
        if own and previous is not None:
            passage = Passage(self._output.text[part.start : own[-1].end], 0, "")
            self.edits.before.setdefault(previous + 1, []).append(passage)
        quotes = self.edits.markup if own and previous is not None else self.edits.dropped
        quotes.append(self._quote(found.outputs, with_markup=True))

    def _passage(self, found: Found, count: int) -> Passage:
        parts, where = self._output.all, found.outputs
        following = self._output.around(parts[where.stop])[0] if where.stop < len(parts) - 1 else ""
        text = self._output.raw(where)
        return Passage(text if where.start or count else f"\n\n{text}", count, following[: following.rfind("\n") + 1])

    def _quote(self, where: range, with_markup: bool = False) -> Dropped:
        first, last = self._output.all[where.start], self._output.all[where.stop - 1]
        start, end = (first.start, last.end) if with_markup else (first.words_start, last.words_end)
        text = self._output.text[start:end].lstrip()
        return Dropped(self._output.line_of(end - len(text)), text.rstrip())
