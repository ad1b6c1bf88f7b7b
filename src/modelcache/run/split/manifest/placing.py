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
from modelcache.run.split.manifest.writing import Answers, Edits, Passage


class Placing:
    def __init__(self, source: Parts, output: Parts, found: Sequence[Found]) -> None:
        self._source, self._output, self._found = source, output, found
        self.answers: Answers = {}
        self.edits = Edits()
        # The parts of the source that the output has something for.
        self.filled: set[int] = set()
        # By the number of what was found: the parts of the source that it stands for, in their first place.
        self._places: dict[int, range] = {}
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
        source, output, placed = self._source, self._output, set(chain(*self._places.values()))
        start, replaced, grown, lines = 0, list[int](), list[int](), list[str]()
        for number, found in enumerate(self._found if self.answers else ()):
            if found.sources and number not in self._places:
                replaced += found.outputs
            elif found.gain > 0:
                grown += found.outputs
            elif found.outputs and (where := self._places.get(number)):
                new = Counter(source.kind(n) for n in range(start, where.start) if n not in placed) if grown else {}
                old = Counter(map(output.kind, replaced))
                doubles = [n for n in grown if new.get(output.kind(n), 0) > old[output.kind(n)]]
                lines += [f"line {output.quote(range(n, n + 1)).line}" for n in doubles]
                start, replaced, grown = where.stop, [], []
        if lines:
            raise UsageError(
                f"the output has new text at {some_of([*dict.fromkeys(lines)])}, where the source has new text too; "
                "take it out, run again, and then put back what you want to keep"
            )

    def _find_reorderings(self) -> None:
        """The shortest stretches of whole lines within which a person has moved parts."""
        ranked = [(found.rank, found.outputs, n) for n, found in enumerate(self._found) if found.rank is not None]
        ranks, outputs = [rank for rank, _, _ in ranked], [where for _, where, _ in ranked]
        highest, lowest = [*accumulate(ranks, max)], [*accumulate(reversed(ranks), min)][::-1]
        start = 0
        for end in range(1, len(ranks)):
            if highest[end - 1] < lowest[end] and (
                end == len(ranks) - 1 or self._output.starts_line(outputs[end].start)
            ):
                if ranks[start:end] != sorted(ranks[start:end]):
                    parts = {self._places[n].start for _, _, n in ranked[start:end] if n in self._places}
                    quote = self._output.quote(range(outputs[start].start, outputs[end - 1].stop), with_markup=True)
                    self.edits.reorderings.append((parts, quote))
                start = end

    def _place(self) -> None:
        hashes = self._source.hashes
        places, count = alignment.same([source for found in self._found for source in found.sources], hashes), 0
        by_first: dict[str, list[int]] = defaultdict(list)
        for number, found in enumerate(self._found):
            if sources := found.sources:
                by_first[sources[0]].append(number)
            if sources and count in places:
                self._put(number, places[count])
            count += len(sources)
        # The source's parts may have been moved or repeated. An edit of the lines between pieces is not repeated.
        for start, part in enumerate(self._source.all):
            if start not in self.filled:
                unused = (number for number in by_first[hashes[start]] if number not in self._places)
                for number in chain(unused, by_first[hashes[start]] if part.piece is not None else ()):
                    if self._put(number, start):
                        break

    def _put(self, number: int, start: int) -> bool:
        found = self._found[number]
        where = range(start, start + len(found.sources))
        fits = found.sources == self._source.hashes[start : where.stop] and self.filled.isdisjoint(where)
        if is_put := fits and self._carry_over(found, where):
            self.filled.update(where)
            self._places.setdefault(number, where)
        return is_put

    def _place_the_rest(self) -> None:
        """An addition stays after what it followed, or what has replaced that. All else has no place any more."""
        position, end, is_anchored = 0, len(self._source.all) - 1, True
        is_same_page = bool(self.answers) or len(self.filled) > end
        for number, found in enumerate(self._found):
            if number in self._places:
                position, is_anchored = min(self._places[number].stop, end), True
            elif found.sources or self._source.by_name:
                for _ in found.sources:
                    position += position not in self.filled and position < end
                is_anchored = False
                if found.has_edited_markup:
                    self._drop_markup(found)
                if found.is_corrected and found.outputs:
                    self.edits.dropped.append(self._output.quote(found.outputs))
            elif is_same_page and (is_anchored or any(part.piece is not None for part in self._output[found.outputs])):
                self.edits.before.setdefault(position, []).append(self._passage(found, 0))
            else:
                self.edits.dropped.append(self._output.quote(found.outputs))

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
                self.edits.markup.append(self._output.quote(found.outputs, with_markup=True))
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
        quotes.append(self._output.quote(found.outputs, with_markup=True))

    def _passage(self, found: Found, count: int) -> Passage:
        parts, where = self._output.all, found.outputs
        following = self._output.around(parts[where.stop])[0] if where.stop < len(parts) - 1 else ""
        text = self._output.raw(where)
        return Passage(text if where.start or count else f"\n\n{text}", count, following[: following.rfind("\n") + 1])
