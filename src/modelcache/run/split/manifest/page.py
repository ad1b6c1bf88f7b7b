"""One page in one run: what its existing output still answers, and the output that takes its place."""

from collections.abc import Callable, Sequence
from functools import cached_property

from modelcache.base.errors import UsageError
from modelcache.inputs.split.document import Document, Piece, with_answers
from modelcache.masking.span import Span
from modelcache.run.split.keyed import Keyed
from modelcache.run.split.manifest.parts import NAME_LENGTH, Parts, name_hash
from modelcache.run.split.manifest.placing import Placing
from modelcache.run.split.manifest.reading import Reading
from modelcache.run.split.manifest.records import COPIED, CORRECTED, UNANSWERED, Record, as_written
from modelcache.run.split.manifest.writing import Draft, Dropped, Edits

_KEY_LENGTH = 6

# Gives the pieces' keys, by route. A page that is all hits and has no output yet never asks.
Keys = Callable[[], Sequence[Sequence[str]]]


class Page:
    def __init__(
        self,
        document: Document,
        keys: Keys,
        read: Callable[[str], Document],
        note: Callable[[list[Record], str], None],
        secrets: Sequence[Span],
    ) -> None:
        # For each piece, the fitted text that the existing output has for it, if that still holds.
        self.kept: list[str | None] = [None] * len(document.pieces)
        # The pieces that a person has corrected. `finish` keeps their text, whatever it is given.
        self.corrected: set[int] = set()
        # The model's answer to the same words under another key. Given to `finish`, it keeps that key.
        self.earlier: list[str | None] = [None] * len(document.pieces)
        # Complete once `finish` has been called.
        self.dropped: list[Dropped] = []
        # The output as it is now, with LF line ends.
        self.existing: str | None = None
        # Whether there is an output that the manifest does not know, so that all of it will be replaced.
        self.is_unrecorded = False
        self.source = Parts(document, bool(document.pieces and document.pieces[0].name), secrets=secrets)
        self._keys_by_route, self._read, self._note = keys, read, note
        self._placing: Placing | None = None
        # The output's records and its text, if the source is as it was and the output lacks nothing.
        self._unchanged: tuple[list[Record], str] | None = None

    def take_untouched(self, records: list[Record], text: str) -> bool:
        """The common case, which needs no parsing: neither the source nor the output has changed."""
        parts = self.source.all
        if len(records) != len(parts) or not self._is_source_of(records) or not (shares := as_written(records, text)):
            return False
        pairs = list(zip(parts, shares, strict=True))
        if any(secret not in share for part, share in pairs for secret in self.source.secrets([part])):
            return False
        for (part, share), record in zip(pairs, records, strict=True):
            if part.piece is not None:
                fitted = share[part.words_start - part.start : len(share) - (part.end - part.words_end)]
                self._take_answer(part.piece, record.key, fitted)
        self._unchanged = records, text
        return True

    def take(self, versions: list[list[Record]], text: str) -> None:
        """Find what still holds in an output that has changed, or whose source has."""
        source = self.source
        names = {part.name for part in source.all}
        recorded = {one[:NAME_LENGTH] for records in versions for record in records for one in record.sources}

        def is_known(piece: Piece) -> bool:
            return piece.name in names or name_hash(piece.name) in recorded

        output = Parts(self._read(text), source.by_name, is_known)
        reading = Reading(output, versions, source.secrets(source.all))
        self._placing = placing = Placing(source, output, reading.found())
        self.dropped += placing.dropped
        for piece, (key, fitted) in placing.answers.items():
            self._take_answer(piece, key, fitted)
        records, *others = reading.versions
        if len(placing.filled) == len(source.all) and not (others or self.dropped) and self._is_source_of(records):
            self._unchanged = records, text

    def finish(self, fitted: Sequence[str | None]) -> str:
        """The output's text. A piece that has None stays in the source's language. Call this before writing it."""
        answers = [self.kept[n] if n in self.corrected else answer for n, answer in enumerate(fitted)]
        keys = [self._key(number, answer) for number, answer in enumerate(answers)]
        before = [self.earlier[n] if kept is None else kept for n, kept in enumerate(self.kept)]
        has_no_news = answers == before and keys == [self._key(number, text) for number, text in enumerate(before)]
        if self._unchanged and has_no_news:
            records, text = self._unchanged
        else:
            draft = Draft(self.source, answers, self._placing.edits if self._placing else Edits({}, {}, {}))
            if self.source.by_name and self._placing and self._placing.markup and not self._holds(draft.text, answers):
                self.dropped += self._placing.markup
                draft = Draft(self.source, answers, Edits({}, {}, {}))
            records = draft.records(keys, self._read)
            text, undone = draft.reordered(self._placing.reorderings if self._placing else ())
            self.dropped += undone
        self._note(records, text)
        return text

    @cached_property
    def _keys(self) -> list[list[str]]:
        return [[key[:_KEY_LENGTH] for key in piece] for piece in zip(*self._keys_by_route(), strict=True)]

    def _key(self, piece: int, answer: str | None) -> str:
        if answer is None or piece in self.corrected:
            return UNANSWERED if answer is None else CORRECTED
        return answer.key[:_KEY_LENGTH] if isinstance(answer, Keyed) else self._keys[piece][0]

    def _take_answer(self, piece: int, key: str, fitted: str) -> None:
        if key == CORRECTED:
            self.corrected.add(piece)
        if key in (CORRECTED, *self._keys[piece]):
            self.kept[piece] = Keyed(fitted, key)
        elif key not in (UNANSWERED, COPIED):
            self.earlier[piece] = Keyed(fitted, key)

    def _is_source_of(self, records: Sequence[Record]) -> bool:
        if [one for record in records for one in record.sources] != self.source.hashes:
            return False
        start = 0
        for record in records:
            parts = self.source.all[start : (start := start + len(record.sources))]
            if parts and record.source_check != self.source.check(parts):
                return False
        return True

    def _holds(self, text: str, answers: Sequence[str | None]) -> bool:
        """Whether a person's markup has left every message under its name, and made none up."""

        def names_in(text: str) -> set[str]:
            return {piece.name for piece in self._read(text).pieces}

        try:
            plain = names_in(with_answers(self.source.document, answers))
            return plain <= names_in(text) <= plain | names_in(self.existing or text)
        except UsageError:
            return False
