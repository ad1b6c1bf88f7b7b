"""The gate for as long as it answers, and from its first outage on the job's own route and folder, if it has one."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from modelcache.base.errors import CallError, ModelcacheError, UsageError
from modelcache.base.reply import Tariff
from modelcache.cache.outcome import Miss, Outcome
from modelcache.run.backends import for_routes
from modelcache.run.context import Backend, Batch, Context, Packing
from modelcache.run.direct import DirectBackend
from modelcache.run.prompt import Prompt
from modelcache.run.question import Question
from modelcache.run.routes import route_names
from modelcache.run.via_gate.client import GateClient
from modelcache.run.via_gate.connection import OutageError
from modelcache.run.via_gate.messages import DEFAULT_MODEL
from modelcache.upstream.routes import configured_key, resolve_route

if TYPE_CHECKING:
    from modelcache.run.via_gate.packs import GatePacks

_Result = TypeVar("_Result")
_Step = Callable[[Sequence[Question]], _Result]


def open_gate(context: Context, prompt: Prompt, packing: Packing | None) -> Backend:
    routes: list[GateOrDirect] = []

    def open_route(model: str | None) -> Backend:
        routes.append(GateOrDirect(context, prompt, model, packing, routes[0].packs if routes else None))
        return routes[-1]

    return for_routes(context, prompt.model, open_route)


class GateOrDirect:
    def __init__(
        self, context: Context, prompt: Prompt, model: str | None, packing: Packing | None, first: "GatePacks | None"
    ) -> None:
        """`first` has the packs of the first route, if this is a later one of a list."""
        self._context, self._prompt, self._model, self._packing = context, prompt, model, packing
        self.packs: GatePacks | None = None
        if packing:
            from modelcache.run.via_gate import packs

            self.packs = packs.GatePacks(context, prompt, model, packing, first)
        self._gate = self.packs or GateClient(context, model)
        self._lock = threading.Lock()
        self._outage = ""
        self._direct: Backend | None = None
        self._local_keys: set[str] = set()

    def keys(self, questions: Sequence[Question]) -> list[list[str]]:
        return self._either(self._gate.keys, lambda asked: self._local().keys(asked), questions)

    def lookup(self, questions: Sequence[Question], earlier: Sequence[Outcome] = ()) -> list[Outcome]:
        if earlier and not self._local_keys.issuperset(outcome.key for outcome in earlier):
            return self._look_again(questions, earlier)
        return self._either(self._gate.lookup, self._look_locally, questions)

    def explain(self, question: Question, outcome: Outcome) -> tuple[str, Mapping[str, str]]:
        return (self._direct or self._gate).explain(question, outcome)

    def tariff(self, question: Question) -> Tariff:
        return (self._direct or self._gate).tariff(question)

    def plan(self, misses: Batch) -> list[list[int]]:
        assert self.packs
        return (self._direct or self.packs).plan(misses)

    def answer(self, batch: Batch) -> list[Outcome]:
        try:
            if not self._outage:
                return self._gate.answer(batch)
        except OutageError as error:
            self._give_up(error)
        questions = [question for question, _ in batch]
        looked_up = [*zip(questions, self._look_locally(questions), strict=True)]
        misses = [each for each in looked_up if each[1].needs_call]
        answers = iter(self._local().answer(misses) if misses else ())
        return [next(answers) if local.needs_call else local for _, local in looked_up]

    def record(self, outcomes: Sequence[Outcome]) -> None:
        """The gate has counted its part. The job counts all of it too, for `stats --job`."""
        local = [each for each in outcomes if self._packing or each.key in self._local_keys]
        self._context.record(local, [each for each in outcomes if not (self._packing or each.key in self._local_keys)])

    def _either(self, at_gate: _Step[_Result], locally: _Step[_Result], questions: Sequence[Question]) -> _Result:
        try:
            try:
                if not self._outage:
                    return at_gate(questions)
            except OutageError as error:
                self._give_up(error)
            return locally(questions)
        except CallError as error:
            # The run ends here, and `stats --job` must not find a job without failures.
            if not self._context.is_dry_run:
                error.was_asked, miss = False, Miss("new", "the gate did not answer")
                self.record([Outcome("", self._prompt.name, each.item, miss, error=error) for each in questions])
            raise

    def _look_again(self, questions: Sequence[Question], earlier: Sequence[Outcome]) -> list[Outcome]:
        """Only the gate can judge its entries. If it cannot be asked, the earlier outcomes stand."""
        if not self._outage:
            with suppress(ModelcacheError):
                return self._gate.lookup(questions, earlier)
        if any(outcome.hit for outcome in earlier):
            self._context.warn(
                "the replies name several model versions, and the gate cannot be asked if its hits still hold"
            )
        return list(earlier)

    def _local(self) -> Backend:
        if not self._direct:
            fallback = "an API key and a MODELCACHE_MODEL that is also on the gate's list"
            raise CallError(f"{self._outage}; try again, or give the job a fallback: {fallback}")
        return self._direct

    def _look_locally(self, questions: Sequence[Question]) -> list[Outcome]:
        outcomes = self._local().lookup(questions)
        self._local_keys.update(each.key for outcome in outcomes for each in (outcome, *outcome.by_route))
        return outcomes

    def _give_up(self, error: OutageError) -> None:
        with self._lock:
            if self._outage:
                return
            outage = f"the gate at {self._context.gate().url} is down: {error}"
            if model := self._own_model():
                direct = partial(DirectBackend, self._context, self._prompt, packing=self._packing)
                self._direct = for_routes(self._context, model, direct)
                self._context.warn(f"{outage}; using {model} directly, with this job's own cache")
            self._outage = outage

    def _own_model(self) -> str:
        """The routes for which the job has a key. No other model stands in for one that was asked for by name."""
        model = self._context.settings.model() if self._model == DEFAULT_MODEL else self._model
        return ",".join(filter(self._has_key, route_names(model or DEFAULT_MODEL)))

    def _has_key(self, name: str) -> bool:
        settings = self._context.settings
        try:
            route = resolve_route(name, settings.get("routes"), settings.env)
        except UsageError:
            return False
        return bool(configured_key(route, settings.env) or route.secret_headers or route.secret_query or route.login)
