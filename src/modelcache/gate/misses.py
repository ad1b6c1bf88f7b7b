"""Answering a /call that the cache could not: route by route, with one call for identical requests."""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from modelcache.base.errors import UnansweredError, UsageError
from modelcache.base.reply import Reply
from modelcache.cache.cache import Results
from modelcache.cache.outcome import Outcome
from modelcache.gate.config import Caller
from modelcache.gate.flights import Effort
from modelcache.gate.service import Gate
from modelcache.protocols.request import Request
from modelcache.run.asking import ask_together, call_model, with_repairs
from modelcache.run.known_sizes import KnownSizes
from modelcache.run.question import Question
from modelcache.run.routes import Standing, all_failed, clearest, is_routes_fault
from modelcache.run.via_gate.messages import (
    BusyError,
    Fields,
    RefusedError,
)
from modelcache.upstream.budget import Budget
from modelcache.upstream.client import ModelClient
from modelcache.upstream.credentials import Credentials

log = logging.getLogger(__package__)

OFFLINE = "the request is offline, and there is no entry that it may use"
# Seconds for which a route that is used up or down is passed over.
ROUTE_REST = 60.0


class Missed(NamedTuple):
    # Empty unless the call lists several.
    route: str
    question: Question
    request: Request
    outcome: Outcome


class Spending(NamedTuple):
    """That of one request, on all its routes."""

    budget: Budget
    paid: list[Reply]


class Misses:
    def __init__(self, gate: Gate) -> None:
        self._gate, config = gate, gate.config
        self._client = ModelClient(config.env, config.timeout, config.max_misses, log.warning)
        self._standing = Standing(ROUTE_REST)

    async def answer(self, caller: Caller, misses: list[Missed], fields: Fields) -> tuple[Outcome, Spending]:
        """`misses` has one for each route of a call, in the order in which they are asked."""
        budget = Budget(fields.get("max_calls"), None, partial(self._gate.before_request, caller))
        reason, errors, spending = clearest([miss.outcome for miss in misses]).miss, [], Spending(budget, [])
        for miss in misses:
            is_last, calls = miss is misses[-1], budget.calls
            if not is_last and (error := self._standing.why_not(miss.route)):
                errors.append(error)
                continue
            miss = miss._replace(outcome=miss.outcome._replace(miss=reason))
            outcome = await self._answer(caller, miss, fields, spending, is_last)
            if miss.route and budget.calls > calls:  # The caller's own daily limit says nothing about the route.
                self._standing.note(miss.route, outcome.error)
            if not outcome.error:
                return outcome._replace(route=miss.route), spending
            errors.append(outcome.error)
            if not is_routes_fault(outcome.error):
                break
        return outcome._replace(error=all_failed(errors)), spending

    async def _answer(
        self, caller: Caller, missed: Missed, fields: Fields, spending: Spending, is_last: bool
    ) -> Outcome:
        """Answer a miss, and count it unless it goes on to the next route."""
        _, question, request, miss = missed
        gate, namespace, job = self._gate, caller.namespace, fields.get("job", "")
        retries, repairs = fields.get("retries", gate.config.retries), fields.get("repairs", gate.config.repairs)
        effort = Effort(retries, repairs, not question.placeholders.is_empty or bool(question.copy_of))
        question = question._replace(check_restored=gate.miss_workers[namespace].check_restored)

        def complete(sent: Request) -> Reply:
            gate.miss_workers[namespace].refuse_slow_schema("check_restored", question.contract)
            try:
                Credentials(sent.route, gate.config.env)
            except UsageError as error:
                raise RefusedError(502, f"{error} where the gate runs") from None
            return self._client.complete(sent, spending.budget, retries, pay)

        def pay(cost: Reply) -> None:
            spending.paid.append(cost)
            gate.caches[namespace].bill(request.prompt_name, cost, job)

        def fetch(_wanted: list[int]) -> Iterator[Results]:
            call = partial(call_model, complete, request.route)
            return with_repairs({0: question}, repairs, partial(ask_together, call, KnownSizes()))

        def fill() -> Outcome:
            (outcome,) = gate.caches[namespace].fill([request], [miss], fetch, gate.lock_wait)
            return counted(outcome, at_once=True)  # So that the client's very next miss is compared with it.

        def counted(outcome: Outcome, at_once: bool) -> Outcome:
            if is_last or not is_routes_fault(outcome.error):
                gate.count(caller, outcome, job, at_once=at_once)
            return outcome

        try:
            if request.policy.offline:
                raise UnansweredError(OFFLINE)
            if not (outcome := await gate.flights.join(namespace, request, miss, effort)):
                return await asyncio.shield(gate.flights.lead(namespace, request, effort, fill))
        except (BusyError, UnansweredError) as error:
            outcome = miss._replace(error=error)
        return counted(outcome, at_once=False)
