"""The backend for a list of routes, which has a backend for each."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence

from modelcache.base.errors import ModelcacheError
from modelcache.base.reply import Tariff
from modelcache.cache.outcome import Outcome
from modelcache.run.context import Backend, Batch
from modelcache.run.question import Question
from modelcache.run.routes import Standing, all_failed, clearest, is_routes_fault

# The seconds within which a route that is used up says so.
_REFUSAL_SECONDS = 2.0


class SeveralRoutes:
    def __init__(self, backends: Mapping[str, Backend], warn: Callable[[str], None]) -> None:
        self._backends, self._warn, self._standing = backends, warn, Standing(math.inf)
        self._first, *_ = self._names = [*backends]
        # By route: set when its first call has ended.
        self._first_calls: dict[str, threading.Event] = {}

    def keys(self, questions: Sequence[Question]) -> list[list[str]]:
        return [keys for backend in self._backends.values() for keys in backend.keys(questions)]

    def lookup(self, questions: Sequence[Question], earlier: Sequence[Outcome] = ()) -> list[Outcome]:
        found: list[list[Outcome]] = [[] for _ in questions]
        missing = list(range(len(questions)))
        for place, (name, backend) in enumerate(self._backends.items()):
            before = [each for n in missing for each in earlier[n].by_route[place : place + 1]] if earlier else []
            outcomes = backend.lookup([questions[n] for n in missing], before if len(before) == len(missing) else ())
            for position, outcome in zip(missing, outcomes, strict=True):
                found[position].append(outcome._replace(route=name) if outcome.hit else outcome)
            if not (missing := [position for position in missing if not found[position][-1].hit]):
                break
        return [(each[-1] if each[-1].hit else clearest(each))._replace(by_route=tuple(each)) for each in found]

    def explain(self, question: Question, outcome: Outcome) -> tuple[str, Mapping[str, str]]:
        return self._backends[outcome.route or self._first].explain(question, outcome)

    def tariff(self, question: Question) -> Tariff:
        return self._backends[self._first].tariff(question)

    def plan(self, misses: Batch) -> list[list[int]]:
        return self._backends[self._first].plan(misses)

    def answer(self, batch: Batch) -> list[Outcome]:
        ended = [miss for _, miss in batch]
        errors: dict[int, list[ModelcacheError]] = {position: [] for position in range(len(batch))}
        for name in self._backends:
            for position, outcome in zip([*errors], self._ask(name, [batch[n] for n in errors]), strict=True):
                if outcome.error:
                    errors[position].append(outcome.error)
                    ended[position] = ended[position]._replace(error=all_failed(errors[position]))
                else:
                    is_own_reason = outcome.miss is None or outcome.miss.reason == "uncacheable"
                    ended[position] = outcome._replace(
                        route=name, miss=(outcome if is_own_reason else ended[position]).miss
                    )
                if not is_routes_fault(outcome.error):
                    del errors[position]
            if not errors:
                break
        return ended

    def record(self, outcomes: Sequence[Outcome]) -> None:
        for name, backend in self._backends.items():
            backend.record([outcome for outcome in outcomes if (outcome.route or self._first) == name])

    def _ask(self, name: str, batch: Batch) -> list[Outcome]:
        """A route's first call has a head start. Or under a limit, refusals could take every call of every run."""
        first_call = self._first_calls.setdefault(name, own_call := threading.Event())
        if first_call is not own_call and name != self._names[-1]:
            first_call.wait(_REFUSAL_SECONDS)
            first_call.set()
        try:
            return self._ask_now(name, batch)
        finally:
            own_call.set()

    def _ask_now(self, name: str, batch: Batch) -> list[Outcome]:
        if error := self._standing.why_not(name):
            return [miss._replace(error=error) for _, miss in batch]
        place = self._names.index(name)
        outcomes = self._backends[name].answer([(question, miss.by_route[place]) for question, miss in batch])
        self._standing.note(name, next((each.error for each in outcomes if is_routes_fault(each.error)), None))
        if (error := self._standing.why_not(name)) and name != self._names[-1]:
            self._warn(f"going on without {name}: {error}")
        return outcomes
