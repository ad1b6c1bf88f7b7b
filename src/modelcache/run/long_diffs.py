"""A review of each file, in which a file that is too long for the model is reviewed in parts."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from heapq import heappop, heappush

from modelcache.base import jsontext
from modelcache.base.errors import TooLongError, gravest
from modelcache.base.reply import Reply
from modelcache.cache.outcome import Outcome
from modelcache.inputs.item import Item, Value
from modelcache.masking.labels import NumberedFile
from modelcache.run.answer import Answer
from modelcache.run.question import Question
from modelcache.run.runner import Run

# It also keeps a part's key apart from that of a whole change with the same lines.
_NOTE = "This is one part of the file's change. The other parts are reviewed apart."
# How far a miss is cut to see whether an earlier run has answered parts of it.
_LEAST_CUT, _MOST_CUTS = 1000, 32


class _Part:
    def __init__(self, values: Mapping[str, Value], answer: Answer) -> None:
        self.values, self.answer = values, answer
        self.halves: list[_Part] = []

    @property
    def leaves(self) -> list["_Part"]:
        return [leaf for half in self.halves for leaf in half.leaves] or [self]

    def drop_unanswered(self) -> bool:
        """Undo the cuts below which nothing is answered, and say if anything is."""
        answered = [half.drop_unanswered() for half in self.halves]
        if self.answer.hit or not any(answered):
            self.halves = []
        return self.answer.hit or bool(self.halves)


class FileReview:
    """It is used as a Run is."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.context, self.prompt, self.template, self.backend = run.context, run.prompt, run.template, run.backend
        self._files: list[_Part] = []
        self.answers: list[Answer] = []

    def lookup(self, variables: Mapping[str, str], items: Iterable[Item]) -> None:
        self._shared, items = self._run.maker.share(variables), list(items)
        self._run.lookup(variables, items)
        self._files = [_Part(item.read(), answer) for item, answer in zip(items, self._run.answers, strict=True)]
        self._find_parts([file for file in self._files if file.answer.outcome.needs_call])

    @property
    def misses(self) -> Sized:
        return self._run.misses

    def batches(self) -> Sequence[Mapping[int, tuple[Question, Outcome]]]:
        return self._run.batches()

    def canonical_text(self, answer: Answer) -> str | None:
        return self._run.canonical_text(answer)

    def answer(self, on_progress: Callable[[int], None]) -> None:
        try:
            while self._run.misses:
                self._run.ask(on_progress)
                refused = [part for part in self._take_answers() if isinstance(part.answer.error, TooLongError)]
                self._find_parts([half for part in refused for half in self._cut(part)], are_looked_up=False)
        finally:
            self._run.count()
        self._take_answers()
        self.answers = [_merged(file) for file in self._files]

    def _take_answers(self) -> list[_Part]:
        parts = [part for file in self._files for part in file.leaves]
        for part, answer in zip(parts, self._run.answers, strict=True):
            part.answer = answer
        return parts

    def _find_parts(self, misses: list[_Part], are_looked_up: bool = True) -> None:
        """Where parts of a miss are answered, it was too long before, and is not tried whole again."""
        parts = [*([] if are_looked_up else misses), *(part for miss in misses for part in self._cut_down(miss))]
        if questions := [question for part in parts if (question := part.answer.question)]:
            for part, question, outcome in zip(parts, questions, self.backend.lookup(questions), strict=True):
                part.answer = Answer(question, outcome)
        for miss in misses:
            miss.drop_unanswered()
        self._run.answers = [part.answer for file in self._files for part in file.leaves]
        self.answers = [_merged(file) for file in self._files]

    def _cut_down(self, whole: _Part) -> list[_Part]:
        parts: list[_Part] = []
        largest = [(-_size(whole), 0, whole)]
        while largest and -largest[0][0] > _LEAST_CUT and len(parts) < 2 * _MOST_CUTS:
            for half in self._cut(heappop(largest)[2]):
                parts.append(half)
                heappush(largest, (-_size(half), len(parts), half))
        return parts

    def _cut(self, part: _Part) -> list[_Part]:
        from modelcache.inputs.halves import cut_in_two

        name, files = next((name, value) for name, value in part.values.items() if isinstance(value, list))
        file: NumberedFile = files[0]
        for number, half in enumerate(cut_in_two(file) or (), 1):
            values, item = {**part.values, name: [half]}, f"{part.answer.item} /{number}"
            question = self._run.maker.make(self._shared, item, values)
            question = question._replace(notes=(*question.notes, _NOTE))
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
    if miss:
        miss = (outcome.miss or miss)._replace(detail=f"{(outcome.miss or miss).detail}; in {len(answers)} parts")
    routes = ",".join(dict.fromkeys(each.model for each in answers if each.model))
    outcome = outcome._replace(miss=miss, error=None, route=routes)
    if errors := {each.error.exit_code: each.error for each in answers if each.error}:
        return Answer(question, outcome._replace(error=errors[gravest(errors)]))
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
