"""One page in one run: what its existing output still answers, and the output that takes its place."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from modelcache.base.errors import UsageError
from modelcache.inputs.split.document import with_answers
from modelcache.run.split.manifest.parts import Parts
from modelcache.run.split.manifest.placing import Placing
from modelcache.run.split.manifest.reading import Reading
from modelcache.run.split.manifest.records import COPIED, CORRECTED, UNANSWERED, Record, Version, as_written
from modelcache.run.split.manifest.writing import Answers, Draft, Edits

_KEY_LENGTH = 6

# Gives the pieces' keys, by route. A page that is all hits and has no output yet never asks.
Keys = Callable[[], Sequence[Sequence[str]]]


class Page:
    def __init__(self, source: Parts, keys: Keys, existing: str, versions: Sequence[Version]) -> None:
        self._source, self._keys_by_route, self._existing = source, keys, existing
        # What the existing output has for the source's pieces, under whichever key, and what a person did around them.
        self._earlier: Answers = {}
        self._edits = Edits()
        # The existing output's records, if the source is as it was and the output lacks nothing.
        self._unchanged: Version | None = None
        # A step that copies the sources' folder, as for its images, has corrected nothing.
        is_copy = existing == source.text and len(source.document.pieces) > 1
        if versions and not self._take_untouched(versions) and existing and not is_copy:
            self._take(versions)
        self.corrected = {piece for piece, (key, _) in self._earlier.items() if key == CORRECTED}
        # By piece: the fitted text that needs no asking.
        self.kept = {n: text for n, (key, text) in self._earlier.items() if key in (CORRECTED, *self._keys[n])}
        # Whether there is an output that the manifest does not know, so that all of it will be replaced.
        self.is_unrecorded = not versions and existing not in ("", source.text)
        # A person's text that the new output lacks. It is complete after `finish`, as are the output and its records.
        self.dropped = self._edits.dropped
        self.text, self.lines = "", tuple[str, ...]()

    def finish(self, new: Mapping[int, tuple[str, str]]) -> str:
        """The output's text, given a key and a fitted text for some pieces. An empty key is the first route's.

        A correction stays. Any other piece without news keeps its earlier answer, or else the source's words.
        """
        source, edits, answers = self._source, self._edits, dict(self._earlier)
        for piece in new.keys() - self.corrected:
            key, text = new[piece]
            answers[piece] = key[:_KEY_LENGTH] or self._keys[piece][0], text
        if self._unchanged and answers == self._earlier:
            self.text, self.lines = self._existing, self._unchanged.lines
            return self.text
        draft = Draft(source, answers, edits)
        if source.by_name and edits.markup and not self._holds(draft.text, answers):
            self.dropped += edits.markup
            draft = Draft(source, answers, Edits())
        self.lines = tuple(record.line() for record in draft.records())
        self.text = draft.reordered()
        return self.text

    @cached_property
    def _keys(self) -> list[list[str]]:
        return [[key[:_KEY_LENGTH] for key in piece] for piece in zip(*self._keys_by_route(), strict=True)]

    def _take_untouched(self, versions: Sequence[Version]) -> bool:
        """The common case, which needs no parsing: neither the source nor the output has changed."""
        source, records = self._source, versions[0].records()
        is_same = len(versions) == 1 and len(records) == len(source.all) and self._is_source_of(records)
        if not is_same or not (shares := as_written(records, self._existing)):
            return False
        if source.secrets and not all(source.has_secrets_in(range(n, n + 1), text) for n, text in enumerate(shares)):
            return False
        for part, share, record in zip(source.all, shares, records, strict=True):
            if part.piece is not None and record.key not in (UNANSWERED, COPIED):
                fitted = share[part.words_start - part.start : len(share) - (part.end - part.words_end)]
                self._earlier[part.piece] = record.key, fitted
        self._unchanged = versions[0]
        return True

    def _take(self, versions: Sequence[Version]) -> None:
        """Find what still holds in an output that has changed, or whose source has."""
        reading = Reading(self._source, self._existing, versions)
        placing = Placing(self._source, reading.output, reading.found())
        self._earlier = {n: answer for n, answer in placing.answers.items() if answer[0] not in (UNANSWERED, COPIED)}
        self._edits, (version, *others) = placing.edits, reading.versions
        is_whole = len(placing.filled) == len(self._source.all) and not self._edits.dropped
        if is_whole and not others and self._is_source_of(version.records()):
            self._unchanged = version

    def _is_source_of(self, records: Sequence[Record]) -> bool:
        if [one for record in records for one in record.sources] != self._source.hashes:
            return False
        start = 0
        for record in records:
            where = range(start, start := start + len(record.sources))
            if where and record.source_check != self._source.check(where):
                return False
        return True

    def _holds(self, text: str, answers: Answers) -> bool:
        """Whether a person's markup has left every message under its name, and made none up."""

        def names_in(text: str) -> set[str]:
            return {piece.name for piece in self._source.split(text).pieces}

        document = self._source.document
        fitted = [answers[n][1] if n in answers else None for n in range(len(document.pieces))]
        try:
            return (
                (plain := names_in(with_answers(document, fitted)))
                <= names_in(text)
                <= plain | names_in(self._existing)
            )
        except UsageError:
            return False
