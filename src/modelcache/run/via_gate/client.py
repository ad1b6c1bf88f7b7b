"""Questions to a gate, which keeps the cache, works out the keys and calls the model. `fallback` is the Backend."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice

from modelcache.base import jsontext
from modelcache.base.errors import (
    ContractError,
    ModelcacheError,
    UnansweredError,
    UsageError,
    forbidden_offline,
    mending,
)
from modelcache.base.limits import check_request_size
from modelcache.base.reply import Reply, Tariff
from modelcache.cache.cache import Results
from modelcache.cache.outcome import Miss, Outcome, unfit
from modelcache.run.asking import Questions, rejected, with_complaints, with_repairs
from modelcache.run.context import Batch, Context
from modelcache.run.question import Question
from modelcache.run.via_gate.connection import SHORT_TIMEOUT, OutageError
from modelcache.run.via_gate.messages import (
    DEFAULT_MODEL,
    LONGEST_NAME,
    MAX_EXTRA_TRIES,
    MAX_LOOKUPS,
    MAX_ORIGINS,
    Fields,
    is_joinable,
    read_error,
    read_outcome,
    read_spent,
)
from modelcache.run.via_gate.sending import send_call

_BATCH_CHARACTERS = 500_000


class GateClient:
    """Each method raises OutageError when the gate is down.

    The gate cannot check a reply with this run's values put back. One that fails here is followed up by a question with
    the complaint in it. That has a key of its own, so no client steers what is stored under another's.
    """

    def __init__(self, context: Context, model: str | None) -> None:
        self._context, self._model, self._connection = context, model, context.gate()
        self._repairs, self._retries = min(context.repairs, MAX_EXTRA_TRIES), min(context.retries, MAX_EXTRA_TRIES)
        # In a dry run: the canonical text and the parts of each question of the latest lookup.
        self._explained: dict[tuple[str, str], tuple[str, Mapping[str, str]]] = {}
        # What a dry run's misses would be billed as.
        self._tariff = Tariff()

    def keys(self, questions: Sequence[Question]) -> list[list[str]]:
        outcomes = self.look_up(questions, is_counted=False)
        if error := next((outcome.error for outcome in outcomes if outcome.error and not outcome.key), None):
            raise error
        return [[outcome.key for outcome in outcomes]]

    def tariff(self, question: Question) -> Tariff:
        return self._tariff

    def lookup(self, questions: Sequence[Question], earlier: Sequence[Outcome] = ()) -> list[Outcome]:
        """A hit that this run may yet reject is counted by a second request, once it has passed."""
        is_counted = not self._context.is_dry_run and not any(outcome.hit for outcome in earlier)
        is_certain = not any(map(_is_filled_here, questions))
        found = self._with_follow_ups(questions, is_counted and is_certain)
        if is_counted and not is_certain:
            self.look_up([last for last, outcome in found if outcome.hit or last.policy.offline], is_counted=True)
        return [outcome for _, outcome in found]

    def explain(self, question: Question, outcome: Outcome) -> tuple[str, Mapping[str, str]]:
        if (name := _texts(question)) not in self._explained:
            (outcome,) = self._look_up_some([question], is_counted=False)
            if not outcome.key:
                raise outcome.error or self._connection.not_a_gate("no key")
        return self._explained[name]

    def answer(self, batch: Batch) -> list[Outcome]:
        return [self._answer(question, miss) for question, miss in batch]

    def _answer(self, question: Question, miss: Outcome) -> Outcome:
        if question.policy.offline:
            return miss._replace(error=forbidden_offline())
        if miss.created_at and miss.miss and miss.miss.reason not in ("expired", "refresh"):
            # It may be a hit that this run has rejected, which the gate would only give again.
            ((question, _),) = self._with_follow_ups([question], is_counted=False)
        last = miss

        def send(questions: Questions) -> Iterator[Results]:
            nonlocal last
            last = self.call(questions[0], miss)
            yield {0: last.reply or last.error or self._connection.not_a_gate("no answer")}

        *_, ended = with_repairs({0: question}, self._repairs, send)
        if not isinstance(result := ended[0], Reply):
            return last._replace(miss=last.miss or miss.miss, reply=None, error=result, stored=False)
        # After a rejection the item is no hit, even if the follow-up was one.
        return last._replace(miss=last.miss or (miss.miss if result.rejected else None), reply=result)

    def _with_follow_ups(self, questions: Sequence[Question], is_counted: bool) -> list[tuple[Question, Outcome]]:
        """Look up, and for each hit that this run rejects, look up the follow-up that an earlier run may have asked.

        Each outcome comes with the question that has its answer, or that is to be asked for one.
        """
        found, follow_ups = [*zip(questions, self.look_up(questions, is_counted), strict=True)], {}
        for position, (question, outcome) in enumerate(found):
            try:
                if outcome.reply:
                    question.recheck(outcome.reply)
            except ContractError as error:
                if rejected(question) < self._repairs:
                    instead = follow_ups[position] = question._replace(rejections=(*question.rejections, error))
                else:
                    instead = question._replace(policy=question.policy._replace(refresh=True))
                found[position] = instead, outcome._replace(miss=unfit(error), reply=None, stored=False)
        later = self._with_follow_ups([*follow_ups.values()], is_counted) if follow_ups else []
        for position, (last, outcome) in zip(follow_ups, later, strict=True):
            (_, first), has_entry = found[position], outcome.miss is None or outcome.is_outdated
            found[position] = last, outcome._replace(key=first.key) if has_entry else first
        return found

    def look_up(self, questions: Sequence[Question], is_counted: bool) -> list[Outcome]:
        self._explained.clear()
        outcomes: list[Outcome] = []
        while len(outcomes) < len(questions):
            rest = questions[len(outcomes) : len(outcomes) + MAX_LOOKUPS]
            sizes = accumulate(len(each.text) + len(each.system) for each in rest)
            outcomes += self._look_up_some(rest[: sum(size <= _BATCH_CHARACTERS for size in sizes) or 1], is_counted)
        return outcomes

    def _look_up_some(self, questions: Sequence[Question], is_counted: bool) -> list[Outcome]:
        """Outcomes for the first one or more of the questions."""
        shared, first = self._call_fields(questions[0]), questions[0]
        calls = [
            {name: value for name, value in self._call_fields(each).items() if value != shared[name]}
            for each in questions
        ]
        is_dry_run = self._context.is_dry_run
        how = {"explain": is_dry_run} if is_counted or is_dry_run else {"count": False}
        body = jsontext.dumps({"shared": shared, "calls": calls, **how}).encode()
        try:
            check_request_size(len(body), "the rendered request")
        except UsageError as error:
            return [Outcome("", first.prompt.name, first.item, None, error=error)]
        timeout = max(SHORT_TIMEOUT, self._context.timeout)
        status, reply = self._connection.resending(lambda: self._connection.post("/lookup", body, timeout))
        if status == 503:
            raise OutageError(str(reply["error"]))
        if status != 200:
            if status == 400 and len(questions) == 1:
                return [self._outcome(first, reply)]
            raise read_error(reply)
        if not isinstance(results := reply.get("results"), list) or not results:
            raise self._connection.not_a_gate("no results")
        return [self._outcome(question, fields) for question, fields in zip(questions, results, strict=False)]

    def call(self, question: Question, miss: Outcome) -> Outcome:
        try:
            reply = send_call(self._context, self._call_fields(question), is_joinable(question.policy))
            outcome = self._outcome(question, reply)
            if isinstance(outcome.error, UnansweredError):  # The calls ran out, so name this run's own limit.
                with mending(outcome.error.setback):
                    self._context.budget.check()
        except OutageError:
            raise
        except ModelcacheError as error:
            return miss._replace(error=error)
        if not outcome.key:
            return miss._replace(error=outcome.error)
        is_own_reason = outcome.miss is None or outcome.miss.reason == "uncacheable"
        return outcome._replace(
            key=outcome.key if outcome.route else miss.key, miss=outcome.miss if is_own_reason else miss.miss
        )

    def _call_fields(self, question: Question) -> Fields:
        """Unused fields are null. A gate ignores those, so one from an earlier release need not know their names."""
        prompt, policy, settings = question.prompt, question.policy, self._context.settings
        origin = {name: part for name, part in question.origin().items() if _name(name) == name}
        start = question.text.find(question.copy_of) if question.copy_of else -1
        return {
            "prompt": question.text,
            "system": with_complaints(question, question.rejections).full_system,
            "model": self._model or DEFAULT_MODEL,
            "parameters": prompt.parameters,
            "schema": question.contract,
            "schema_version": prompt.schema_version,
            "job_schema_version": settings.env.get("SCHEMA_VERSION"),
            "model_version": prompt.model_version,
            "structured_output": prompt.structured_output,
            "label_prefix": question.label_prefix,
            "copy_of": [start, start + len(question.copy_of)] if start >= 0 else None,
            "filled_later": _is_filled_here(question) or None,
            "max_age": "never" if policy.max_age > 1e12 else f"{policy.max_age:.3f}s",
            "keep_across_versions": policy.keep_across_versions or None,
            "refresh": policy.refresh,
            "offline": policy.offline,
            "store": not policy.uncacheable,
            # What the gate masks besides is text that this run chose to send, and would have printed.
            "secrets": "restore",
            "emails": prompt.emails,
            "repairs": max(self._repairs - rejected(question), 0),
            "retries": self._retries,
            "prompt_name": _name(prompt.name),
            "item": question.item.encode(errors="backslashreplace").decode(),
            "job": _name(settings.job),
            "origin": dict(islice(origin.items(), MAX_ORIGINS)),
        }

    def _outcome(self, question: Question, fields: Fields) -> Outcome:
        try:
            outcome = read_outcome(fields, question.prompt.name, question.item)
            for warning in fields.get("warnings", ()):
                self._context.warn(str(warning))
            if self._context.is_dry_run and outcome.key:
                if not question.rejections:
                    self._explained[_texts(question)] = str(fields["canonical"]), dict(fields["parts"])
                if outcome.miss and "tariff" in fields:
                    self._tariff = Tariff(*map(str, fields["tariff"]))
            for cost in read_spent(fields, outcome):
                self._context.cache.bill(question.prompt.name, cost)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._connection.not_a_gate("a reply of another shape") from None
        if outcome.miss and question.policy.uncacheable:
            return outcome._replace(miss=Miss("uncacheable", question.policy.uncacheable))
        return outcome


def _is_filled_here(question: Question) -> bool:
    """Whether putting this run's values back may change if a reply meets its schema. For findings it never does."""
    return not question.prompt.is_review and bool(question.placeholders.counts or question.placeholders.labels)


def _texts(question: Question) -> tuple[str, str]:
    return question.full_system, question.text


def _name(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text[-LONGEST_NAME:])
