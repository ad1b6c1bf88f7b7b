"""What has become of a page since it was written: the parts of the output that each record stands for now."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modelcache.run.split.manifest import alignment
from modelcache.run.split.manifest.parts import NAME_LENGTH, Part, Parts, is_of_piece, name_hash
from modelcache.run.split.manifest.records import COPIED, CORRECTED, Record, Version, as_written

_ADDED = Record((), CORRECTED, (), "", "", "", (0,))


class Found(NamedTuple):
    """Parts of the source as it was, and what the output has for them. A person's addition has no source."""

    records: tuple[Record, ...]
    outputs: range
    is_corrected: bool
    has_edited_markup: bool = False
    # Its place among the records as they were written, if that is known.
    rank: int | None = None

    @property
    def sources(self) -> list[str]:
        return [source for record in self.records for source in record.sources]

    @property
    def gain(self) -> int:
        """How many more parts the output has than were recorded."""
        return len(self.outputs) - sum(len(record.outputs) for record in self.records)


class Reading:
    def __init__(self, source: Parts, text: str, versions: Sequence[Version]) -> None:
        records = {version: version.records() for version in versions}
        names = {one[:NAME_LENGTH] for each in records.values() for record in each for one in record.sources}
        self._source, self.output = source, source.of_copy(text, names)
        self._hashes = [self.output.output_hash(part) for part in self.output.all]
        self._present = set(self._hashes)
        exact = [version for version in versions if as_written(records[version], text)]
        self._is_untouched = bool(exact)
        # Of equals, the older: at worst that drops a correction aloud, while the newer could keep a stale one.
        self.versions = exact[-1:] or sorted(
            versions, key=lambda each: len(self._present ^ {one for record in records[each] for one in record.outputs})
        )
        self._records, *self._others = (records[version] for version in self.versions)
        self._ranks = {id(record): rank for rank, record in enumerate(self._records)}

    def found(self) -> list[Found]:
        found = self._by_name() if self.output.by_name else self._in_order()
        # What reads otherwise in an untouched page was split in another way, and is nobody's correction.
        return [one for one in found if not (self._is_untouched and (one.is_corrected or one.has_edited_markup))]

    def _by_name(self) -> Iterator[Found]:
        named: dict[str, list[Record]] = defaultdict(list)
        follows: dict[Record, str] = {}
        for records in (self._records, *self._others):
            names = [record.sources[0][:NAME_LENGTH] if record.sources else "" for record in records]
            follows.update(zip(records, ["", *names], strict=False))
            for name, record in zip(names, records[:-1], strict=False):
                named[name].append(record)
        previous = ""
        for number, part in enumerate(self.output.all):
            records = self._records[-1:] if part.piece is None else named[name_hash(part.name)]
            intact = [record for record in records if record.outputs == (self._hashes[number],)]
            edited = [record for record in records if self._present.isdisjoint(record.outputs)]
            for record in intact or edited[:1] or [self._added(part)]:
                found = self._found([record], range(number, number + 1))
                # Sorting the messages changes what is between them, and adds nothing.
                is_new = follows.get(record) == previous or "#" in self.output.around(part)[0]
                yield found if is_new or self.output.within(part) else found._replace(has_edited_markup=False)
            previous = name_hash(part.name)

    def _added(self, part: Part) -> Record:
        """A message has a source if a person has added it to the source and to its copy at once."""
        source, number = self._source, self._source.numbers.get(part.name)
        if number is None or (position := source.all[number].piece) is None:
            return _ADDED
        piece = source.document.pieces[position]
        # In a PO file, the source may hold an outdated translation, of which this is a copy.
        is_new = self.output.words(part) != piece.text == source.document.words(piece)
        return _ADDED._replace(sources=(source.hashes[number],)) if is_new else _ADDED

    def _in_order(self) -> Iterator[Found]:
        found: list[Found] = []
        for one in self._aligned():
            if found and self._belong_together(last := found[-1], one):
                found[-1] = Found(last.records + one.records, range(last.outputs.start, one.outputs.stop), True)
            else:
                found.append(one)
        # A piece that was deleted is translated again.
        return (one for one in found if one.outputs or self._is_code(one))

    def _aligned(self) -> Iterator[Found]:
        records, hashes = self._records, self._hashes
        places = alignment.same([one for record in records[:-1] for one in record.outputs], hashes[:-1])
        intact = {len(records) - 1: range(len(hashes) - 1, len(hashes))}
        count = 0
        for number, record in enumerate(records[:-1]):
            where = range(first := places.get(count, -1), first + len(record.outputs))
            if where and all(places.get(count + n) == at for n, at in enumerate(where)):
                intact[number] = where
            count += len(record.outputs)
        # What is not where it was may have been moved, or come from the other side of a merge.
        own = set(records)
        loose = [record for other in self._others for record in other if record not in own]
        loose += [record for n, record in enumerate(records) if n not in intact and record.key != COPIED]
        moved = {record.outputs: record for record in loose}
        taken = {at for where in intact.values() for at in where}
        strays = {at: moved.pop((one,)) for at, one in enumerate(hashes) if at not in taken and (one,) in moved}
        elsewhere = {id(record) for record in strays.values()}

        old: list[Record] = []
        position = 0
        for number, record in enumerate(records):
            if (kept := intact.get(number)) is None:
                old += [] if id(record) in elsewhere else [record]
                continue
            for at in filter(strays.__contains__, range(position, kept.start)):
                if position < at:
                    yield from self._edits(old, range(position, at))
                    old = []
                yield self._found([strays[at]], range(at, position := at + 1))
            yield from self._edits(old, range(position, kept.start))
            yield self._found([record], kept)
            old, position = [], kept.stop

    def _edits(self, old: list[Record], new: range) -> Iterator[Found]:
        before = [(sum(record.lengths), not record.sources or any(map(is_of_piece, record.sources))) for record in old]
        after = [(part.end - part.start, part.piece is not None) for part in self.output[new]]
        i, j = 0, new.start
        for records, parts in alignment.steps(before, after):
            yield self._found(old[i : (i := i + records)] or [_ADDED], range(j, j := j + parts))

    def _found(self, records: list[Record], where: range) -> Found:
        record = records[0]
        is_same = len(records) == 1 and record.outputs == tuple(self._hashes[where.start : where.stop])
        is_single = len(where) == len(records) == 1
        has_edited_markup = is_single and record.markup not in ("", self.output.markup_hash(where))
        is_corrected = not is_same or record.key == CORRECTED
        return Found(tuple(records), where, is_corrected, has_edited_markup, self._ranks.get(id(record)))

    def _belong_together(self, first: Found, second: Found) -> bool:
        """Whether one edit spans both, so that keeping half of it could break the page."""
        if not (first.is_corrected or second.is_corrected) or second.outputs.stop == len(self._hashes):
            return False
        if self._is_code(first) and self._is_code(second):  # A fence may have moved between them.
            return first.is_corrected and second.is_corrected
        if not (first.outputs and second.outputs):  # A cell may have lost its words, and become markup.
            return first.has_edited_markup or second.has_edited_markup
        return not (self.output.starts_line(second.outputs.start) or (first.sources and second.sources))

    def _is_code(self, found: Found) -> bool:
        has_words = any(part.piece is not None for part in self.output[found.outputs])
        return not has_words and not any(map(is_of_piece, found.sources))
