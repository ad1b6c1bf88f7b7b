"""A review of each file, in which a file that is too long for the model is reviewed in parts."""

import re
from collections.abc import Callable, Iterable, Mapping

from modelcache.base import jsontext
from modelcache.base.errors import TooLongError, gravest_error
from modelcache.base.reply import Reply
from modelcache.inputs.item import Item, Value
from modelcache.masking.labels import NumberedFile
from modelcache.run.answer import Answer, routes_of
from modelcache.run.file_parts import as_part
from modelcache.run.question import Question
from modelcache.run.runner import Run

# A miss is cut down to this size, to see whether an earlier run has answered parts of it.
_LEAST_CUT = 1000
# Under a limit, one call in this many is tried at a time. The rest are kept for the halves of those that are refused.
_CAUTION = 8


class _Part:
    def __init__(self, values: Mapping[str, Value], answer: Answer) -> None:
        self.values, self.answer = values, answer
        self.halves: list[_Part] = []
        self.is_searched = False

    @property
    def leaves(self) -> list["_Part"]:
        return [leaf for half in self.halves for leaf in half.leaves] or [self]

    @property
    def is_wanted(self) -> bool:
        return self.answer.outcome.needs_call

    def drop_unanswered(self) -> tuple[bool, bool]:
        """Undo the cuts that lead to nothing better. Gives whether there is a hit, and whether there is any entry."""
        own = self.answer.hit, self.answer.hit or self.answer.outcome.created_at is not None
        below = max((half.drop_unanswered() for half in self.halves), default=own)
        if own >= below:
            self.halves = []
        return max(own, below)


class FileReview(Run):
    def lookup(self, variables: Mapping[str, str], items: Iterable[Item]) -> None:
        self._shared, items = self.maker.share(variables), list(items)
        super().lookup(variables, items)
        self._files = [_Part(item.read(), answer) for item, answer in zip(items, self.answers, strict=True)]
        self._find_parts()

    def by_item(self) -> list[Answer]:
        return [_merged(file) for file in self._files]

    def ask(self, on_progress: Callable[[int], None]) -> None:
        while self.misses:
            self._ask_some(on_progress)
            refused = [part for part in self._leaves if isinstance(part.answer.error, TooLongError)]
            self._look_up([half for part in refused for half in self._cut(part)])
            self._find_parts()

    @property
    def _leaves(self) -> list[_Part]:
        return [part for file in self._files for part in file.leaves]

    def _ask_some(self, on_progress: Callable[[int], None]) -> None:
        """Under a limit, parts go a few at a time and in order. Or refusals could take every call of every run."""
        parts = self._leaves
        if calls_left := self.context.budget.calls_left:
            waiting = [part for file in self._files if file.halves for part in file.leaves if part.is_wanted]
            later = set(waiting[max(calls_left // _CAUTION, 1) :])
            parts = [part for part in parts if part not in later]
        self.answers = [part.answer for part in parts]
        super().ask(on_progress)
        for part, answer in zip(parts, self.answers, strict=True):
            part.answer = answer

    def _find_parts(self) -> None:
        """Where parts of a miss have entries, it was too long before, and is not tried whole again."""
        while misses := [part for part in self._leaves if part.is_wanted and not part.is_searched]:
            self._look_up([part for miss in misses for part in self._cut_ends(miss)])
            for miss in misses:
                miss.is_searched = True
                miss.drop_unanswered()
        self.answers = [part.answer for part in self._leaves]

    def _look_up(self, parts: list[_Part]) -> None:
        if questions := [question for part in parts if (question := part.answer.question)]:
            for part, question, outcome in zip(parts, questions, self.backend.lookup(questions), strict=True):
                part.answer = Answer(question, outcome)

    def _cut_ends(self, whole: _Part) -> list[_Part]:
        """Every miss pays for this, so it cuts only towards the two ends. One entry there leads to the rest."""
        parts: list[_Part] = []
        for end in (0, -1):
            part = whole
            while _size(part) > _LEAST_CUT and (part.halves or self._cut(part)):
                parts += [half for half in part.halves if half not in parts]
                part = part.halves[end]
        return parts

    def _cut(self, part: _Part) -> list[_Part]:
        from modelcache.inputs.halves import cut_in_two

        name, files = next((name, value) for name, value in part.values.items() if isinstance(value, list))
        file: NumberedFile = files[0]
        for number, half in enumerate(cut_in_two(file) or (), 1):
            values, item = {**part.values, name: [half]}, f"{part.answer.item} /{number}"
            question = as_part(self.maker.make(self._shared, item, values))
            part.halves.append(_Part(values, Answer(question, part.answer.outcome._replace(item=item))))
        return part.halves


def _size(part: _Part) -> int:
    return len(part.answer.question.text) if part.answer.question else 0


def _merged(file: _Part) -> Answer:
    """The file's answer. Its parts' findings have their own text put back, as their labels mean nothing together."""
    if not file.halves:
        return file.answer
    question, outcome = file.answer
    answers = [part.answer for part in file.leaves]
    miss = next((each.outcome.miss for each in answers if each.outcome.miss), None)
    if miss:  # The whole file's reason is the better one, unless a part's is about an entry.
        miss = outcome.miss if outcome.miss and miss.reason in ("new", "changed") else miss
        miss = miss._replace(detail=f"{miss.detail}; in {len(answers)} parts")
    outcome = outcome._replace(miss=miss, error=None, route=routes_of(answers))
    if errors := [each.error for each in answers if each.error]:
        return Answer(question, outcome._replace(error=gravest_error(errors)))
    replies = [(each.question, each.outcome.reply) for each in answers if each.question and each.outcome.reply]
    if len(replies) < len(answers):
        return Answer(question, outcome)
    findings = [finding for asked, reply in replies for finding in _restored(asked, reply)]
    oldest = min((each.outcome.created_at for each in answers if each.outcome.created_at), default=None)
    return Answer(question, outcome._replace(reply=Reply({"findings": findings}), created_at=oldest, stored=True))


def _restored(question: Question, reply: Reply) -> list[object]:
    """A secret loses its number, which is another secret's in the whole file."""
    findings = question.placeholders.restore(reply.value["findings"], secrets=False)
    return list(jsontext.map_strings(findings, lambda text: re.sub(r"(?i)(\[secret:[\w-]+)#\d+\]", r"\1]", text)))
