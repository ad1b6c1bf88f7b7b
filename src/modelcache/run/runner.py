"""One run: look every item up, then answer the misses in parallel."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from modelcache.base.contract import check_schema
from modelcache.base.errors import (
    ContractError,
    ModelcacheError,
    QuotaError,
    ReplyError,
    StoppedError,
    TemplateError,
    TooLongError,
    UnreachableError,
    UsageError,
)
from modelcache.base.wording import option
from modelcache.cache.outcome import Outcome
from modelcache.inputs.item import Item
from modelcache.run.answer import Answer
from modelcache.run.backends import for_routes
from modelcache.run.context import Backend, Context, Packing
from modelcache.run.direct import DirectBackend
from modelcache.run.prompt import Prompt
from modelcache.run.question import Question
from modelcache.run.question_maker import QuestionMaker, SharedVariables
from modelcache.run.unscanned import unscanned_hit
from modelcache.upstream.budget import went_on_failures

# Items in a row that find the server down or the key refused. A few may be those items' bad luck.
GIVE_UP_AFTER = 10

# Questions with their outcomes so far, by their position in the answers.
_Items = dict[int, tuple[Question, Outcome]]


class Run:
    """Call `lookup`, then `answer` unless it is a dry run, then `by_item`.

    Without `packing`, each item has a call of its own. A subclass may ask an item as several questions.
    """

    def __init__(self, context: Context, maker: QuestionMaker, packing: Packing | None) -> None:
        self.context, self.maker, self.packing = context, maker, packing
        self.prompt, self.template = maker.prompt, maker.template
        self.backend = _backend(context, self.prompt, packing)
        # One for each question.
        self.answers: list[Answer] = []
        self._unreachable = 0

    def lookup(self, variables: Mapping[str, str], items: Iterable[Item]) -> None:
        """Fill `answers` with a hit, a miss or an error for each item. This is all that a dry run does."""
        shared = self.maker.share(variables)
        made = [self._make(shared, item) for item in items]
        if self.context.cache.has_remote and any(isinstance(each, Question) for each in made):
            # The remote will be asked, and may know of a newer model. So the unscanned hits are looked up again too.
            made = [each.question or each if isinstance(each, Answer) else each for each in made]
        self.look_up_made(made)

    def look_up_made(self, made: Sequence[Question | Answer]) -> None:
        """`lookup` for questions that are made already. An Answer among them stands as it is."""
        questions = [each for each in made if isinstance(each, Question)]
        outcomes = iter(self.backend.lookup(questions) if questions else ())
        self.answers = [Answer(each, next(outcomes)) if isinstance(each, Question) else each for each in made]
        if self.maker.policy.refresh_untranslated:
            from modelcache.run.structure.untranslated import refreshed

            if anew := refreshed(self.answers):
                self.look_up_made([anew.get(position, each) for position, each in enumerate(made)])
        if questions and self.misses:
            # A hit needs no such check: the schema is in the key, and was valid when the entry was made.
            check_schema(self.prompt.schema, self.prompt.name)

    def by_item(self) -> list[Answer]:
        """One answer for each item. A subclass joins those of an item's questions."""
        return self.answers

    @property
    def all_runs(self) -> Sequence["Run"]:
        """Itself, and any other run that asks some of its questions, with a backend of its own."""
        return (self,)

    @property
    def misses(self) -> _Items:
        return {n: (question, each) for n, (question, each) in enumerate(self.answers) if question and each.needs_call}

    def batches(self) -> list[_Items]:
        """The calls to make, the most urgent first. Of several items with one key, only the first is in one."""
        misses = self.misses
        firsts: dict[object, int] = {}
        for position, (question, miss) in misses.items():
            firsts.setdefault(position if question.policy.uncacheable else miss.key, position)
        order = sorted(firsts.values(), key=lambda position: self.urgency(misses[position][1]))
        if not self.packing:
            return [{position: misses[position]} for position in order]
        packs = self.backend.plan([misses[position] for position in order])
        return [{position: misses[position] for position in sorted(order[n] for n in pack)} for pack in packs]

    def answer(self, on_progress: Callable[[int], None] = lambda _done: None) -> None:
        """Answer the misses, telling `on_progress` how many more are done, and count the run."""
        for run in self.all_runs:
            try:
                run.ask(on_progress)
            finally:
                run._finish()

    def ask(self, on_progress: Callable[[int], None]) -> None:
        """The calls that `answer` makes for this run's own questions."""
        if not self.misses:
            return
        hits = {n: (question, each) for n, (question, each) in enumerate(self.answers) if question and each.hit}
        self._answer_misses(on_progress)
        if hits and self._may_be_outdated():
            # A live reply may just have shown that the hits came from an older model.
            self._look_again(hits, keep=lambda again: again.hit or again.is_outdated)
            self._answer_misses(lambda _done: None)

    def _finish(self) -> None:
        """Count the run for `stats`, and say what only all of its answers together can show."""
        self.backend.record([each for _, each in self.answers if each.key and not isinstance(each.error, UsageError)])
        if denied := {n: each.error for n, (_, each) in enumerate(self.answers) if each.error and each.error.setback}:
            self._blame_setbacks(denied)
        if self.prompt.translates:
            from modelcache.run.structure.untranslated import warning

            if message := warning(self.answers):
                self.context.warn(message)

    def canonical_text(self, answer: Answer) -> str | None:
        """The text whose SHA-256 is its key."""
        return self.backend.explain(answer.question, answer.outcome)[0] if answer.question and answer.key else None

    def _make(self, shared: SharedVariables, item: Item) -> Question | Answer:
        try:
            values = item.read()
            hit = unscanned_hit(self.context, self.maker, shared, item.name, values, bool(self.packing))
            return hit or self.maker.make(shared, item.name, values)
        except UsageError as error:
            return self._unreadable(item, error)

    def _unreadable(self, item: Item, error: UsageError) -> Answer:
        """The item fails alone. The whole run does if it is the only item, or if the fault is the template's."""
        if not item.name or isinstance(error, TemplateError):
            raise error
        return Answer(None, Outcome("", self.prompt.name, item.name, None, error=error))

    def urgency(self, miss: Outcome) -> tuple[float, bool, float]:
        """Never answered, then changed, then the oldest, and last what failed before: so a limited run gets further."""
        is_new = miss.miss is not None and miss.miss.reason == "new"
        return self.context.cache.ledger.failed_at(miss.key), not is_new, miss.created_at or 0.0

    def _may_be_outdated(self) -> bool:
        """Whether the replies may have come from another model version than the hits."""
        if self.prompt.model_version is not None or self.prompt.keep_across_versions:
            return False
        # A reply that was turned down names its version too, but a gate does not pass that on.
        versions = {outcome.reply.model for _, outcome in self.answers if outcome.reply}
        return len(versions) > 1 or any(isinstance(answer.error, ReplyError) for answer in self.answers)

    def _look_again(self, items: _Items, keep: Callable[[Outcome], bool]) -> None:
        questions, earlier = zip(*items.values(), strict=True)
        for position, question, again in zip(items, questions, self.backend.lookup(questions, earlier), strict=True):
            if keep(again) and not (again.hit and self.answers[position].hit):
                self.answers[position] = Answer(question, again)

    def _answer_misses(self, on_progress: Callable[[int], None]) -> None:
        waiting = self.batches()
        # Note the keys now: an answer may come under another, as after a gate's outage.
        asked = {miss.key: position for batch in waiting for position, (_, miss) in batch.items()}
        while waiting:
            # Start no more than the budget can pay for, or a less urgent item could take the last call.
            count = self.context.budget.calls_left or len(waiting)
            for done in self._answer_all(waiting[:count]):
                on_progress(done)
            waiting = waiting[count:]
        for position, (question, miss) in self.misses.items():  # What is left has the key of one that was asked.
            self.answers[position] = Answer(
                question, shared_outcome(question, miss, self.answers[asked[miss.key]].outcome)
            )
            on_progress(1)

    def _answer_all(self, batches: Sequence[_Items]) -> Iterable[int]:
        if len(batches) == 1:
            return map(self._answer, batches)
        from modelcache.run.threads import in_parallel

        stopped = StoppedError("the run was stopped")
        return in_parallel(self._answer, batches, self.context.jobs, lambda: self.context.budget.stop(stopped))

    def _answer(self, batch: _Items) -> int:
        # An earlier reply may have shown that an outdated entry's version is still served. That takes no budget.
        if outdated := {n: item for n, item in batch.items() if item[1].is_outdated and not item[0].policy.offline}:
            self._look_again(outdated, keep=lambda again: again.hit)
        budget, wanted = self.context.budget, {n: item for n, item in batch.items() if not self.answers[n].hit}
        try:
            budget.check()
            outcomes = self.backend.answer([*wanted.values()]) if wanted else []
        except ModelcacheError as error:
            # Its traceback would keep each question of a long table alive until a full garbage collection.
            outcomes = [miss._replace(error=error.with_traceback(None)) for _, miss in wanted.values()]
        for position, outcome in zip(wanted, outcomes, strict=True):
            if isinstance(outcome.error, TooLongError):
                outcome = outcome._replace(error=_too_long(wanted[position][0], outcome.error))
            self.answers[position] = self.answers[position]._replace(outcome=outcome)
            self._unreachable = self._unreachable + 1 if isinstance(outcome.error, UnreachableError) else 0
            if outcome.error and (isinstance(outcome.error, QuotaError) or self._unreachable >= GIVE_UP_AFTER):
                budget.stop(outcome.error)
        return len(batch)

    def _blame_setbacks(self, denied: Mapping[int, ModelcacheError]) -> None:
        """Where a failing model used up the calls, its items have failed, and are not just left for the next run."""
        answered = sum(bool(outcome.miss and outcome.reply) for _, outcome in self.answers)
        is_failing = went_on_failures([error.setback or error for error in denied.values()], answered)
        for position, error in denied.items():
            kind = type(error.setback or error) if is_failing else type(error)
            blamed = kind(f"{error.setback}; it was not tried again, since {error}")
            question, outcome = self.answers[position]
            self.answers[position] = Answer(question, outcome._replace(error=blamed))


def _backend(context: Context, prompt: Prompt, packing: Packing | None) -> Backend:
    if "GATE_URL" in context.settings.env:
        from modelcache.run.via_gate.fallback import open_gate

        return open_gate(context, prompt, packing)
    return for_routes(context, prompt.model, lambda route: DirectBackend(context, prompt, route, packing))


def _too_long(question: Question, error: TooLongError) -> TooLongError:
    """With the way to ask in smaller parts, if the run has not taken that already."""
    if question.fit or (question.label_prefix and question.item):
        return error
    way = (
        f"{option('each_file')} asks file by file"
        if question.label_prefix
        else f"{option('split')} asks piece by piece"
    )
    return TooLongError(f"{error}; {way}")


def secret_warnings(answers: Sequence[Answer]) -> list[str]:
    return [
        text for question, each in answers if question and (text := question.placeholders.secret_warning(each.item))
    ]


def warnings_of(run: Run) -> list[str]:
    asked = [
        each
        for one in run.all_runs
        for each in one.answers
        if each.question and (each.question.placeholders.counts or each.question.exposed)
    ]
    return [*dict.fromkeys((*secret_warnings(asked), *exposures(asked)))] if asked else []


def exposures(answers: Sequence[Answer]) -> list[str]:
    names = dict.fromkeys(name for question, _ in answers if question for name in question.exposed)
    reason = "the template does more than print it, so its real value is sent and hashed"
    return [f"{name} is volatile, but {reason}" for name in names]


def shared_outcome(question: Question, miss: Outcome, answered: Outcome) -> Outcome:
    """The outcome of an item that asks the same as one that was just dealt with."""
    try:
        if answered.reply:
            question.recheck(answered.reply)
    except ContractError as error:
        return miss._replace(error=error)
    return miss.sharing(answered)._replace(key=answered.key, route=answered.route)
