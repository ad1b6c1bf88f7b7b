"""The backends that use the job's own cache, and not a gate's."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from modelcache.base.contract import check_schema
from modelcache.base.errors import TooLargeError, UsageError
from modelcache.base.reply import Reply, Tariff
from modelcache.base.wording import option
from modelcache.cache.cache import Results
from modelcache.cache.outcome import Outcome
from modelcache.run.context import Batch, Context, Packing
from modelcache.run.known_sizes import KnownSizes
from modelcache.run.prompt import Prompt
from modelcache.run.question import Question
from modelcache.run.request_maker import RequestMaker

if TYPE_CHECKING:
    from modelcache.run.piece_requests import PieceRequests


class CachingBackend:
    """Looks questions up in the job's cache, and fills it. A subclass says how to `_call`: the model, or a gate."""

    def __init__(
        self, context: Context, prompt: Prompt, requests: "RequestMaker | PieceRequests", packing: Packing | None
    ) -> None:
        self._context, self._prompt, self._requests, self._packing = context, prompt, requests, packing
        self._sizes = KnownSizes()

    def keys(self, questions: Sequence[Question]) -> list[list[str]]:
        return [[self._requests.request(question).key for question in questions]]

    def lookup(self, questions: Sequence[Question], earlier: Sequence[Outcome] = ()) -> list[Outcome]:
        requests, too_large, prompt = [], {}, self._prompt
        for position, question in enumerate(questions):
            try:
                requests.append(self._requests.request(question))
            except TooLargeError as error:
                too_large[position] = Outcome("", prompt.name, question.item, None, error=error)
            except UsageError:
                # Schemas are checked only on a miss, so this may be the first code to meet a malformed one.
                check_schema(prompt.schema, prompt.name)
                raise
        outcomes = iter(self._context.cache.lookup(requests, peek=self._context.is_dry_run))
        return [too_large.get(position) or next(outcomes) for position in range(len(questions))]

    def explain(self, question: Question, outcome: Outcome) -> tuple[str, Mapping[str, str]]:
        return self._requests.canonical_text(question), self._requests.request(question).parts()

    def plan(self, misses: Batch) -> list[list[int]]:
        from modelcache.run.pack_plans import plan_packs

        assert self._packing
        return plan_packs([question for question, _ in misses], self._packing)

    def answer(self, batch: Batch) -> list[Outcome]:
        context, (questions, misses) = self._context, zip(*batch, strict=True)

        def fetch(wanted: list[int]) -> Iterator[Results]:
            from modelcache.run.asking import ask_together, with_repairs

            send = partial(ask_together, self._call, self._sizes)
            return with_repairs({position: questions[position] for position in wanted}, context.repairs, send)

        requests = [self._requests.request(question) for question in questions]
        return context.cache.fill(requests, misses, fetch, lock_wait=context.timeout * (context.repairs + 1))

    def record(self, outcomes: Sequence[Outcome]) -> None:
        self._context.record(outcomes)

    def _call(self, question: Question) -> Reply:
        raise NotImplementedError


class DirectBackend(CachingBackend):
    """It calls the model itself."""

    def __init__(self, context: Context, prompt: Prompt, model: str | None, packing: Packing | None = None) -> None:
        if model is None:
            raise UsageError(
                f"no model is configured; set MODELCACHE_MODEL or give {option('model')}, such as openai/NAME"
            )
        maker = context.request_maker(prompt, model, is_packed=bool(packing and not packing.is_pieces))
        super().__init__(context, prompt, maker, packing)
        self._route = maker.route
        if packing and packing.is_pieces:
            from modelcache.run.piece_requests import PieceRequests

            self._requests = PieceRequests(maker.request)

    def tariff(self, question: Question) -> Tariff:
        return self._requests.request(question).tariff

    def _call(self, question: Question) -> Reply:
        from modelcache.run.asking import call_model

        context = self._context
        pay = partial(context.cache.bill, self._prompt.name)
        complete = partial(context.model_client().complete, budget=context.budget, retries=context.retries, pay=pay)
        return call_model(complete, self._route, question)
