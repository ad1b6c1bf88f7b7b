"""The gate's own HTTP API."""

import asyncio
import logging
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from modelcache.base import jsontext
from modelcache.base.digests import is_key
from modelcache.base.errors import StoreError, UnansweredError, UsageError
from modelcache.base.policy import Policy
from modelcache.base.readers import boolean, expecting, table
from modelcache.base.reply import Reply, usage_fields
from modelcache.base.units import parse_duration
from modelcache.cache.cache import Results
from modelcache.cache.entry import BadEntryError, Entry
from modelcache.cache.key import canonical_text, route_id
from modelcache.cache.outcome import Miss, Outcome
from modelcache.gate.access import SMALL_BYTES, authenticate
from modelcache.gate.calls import CallReader, parse, read_request, without_nulls
from modelcache.gate.config import Caller, GateConfig
from modelcache.gate.flights import Effort
from modelcache.gate.service import Gate
from modelcache.gate.workers import is_own_contract
from modelcache.protocols.request import Request
from modelcache.run.asking import ask_together, call_model, with_repairs
from modelcache.run.known_sizes import KnownSizes
from modelcache.run.question import Question
from modelcache.run.routes import Standing, all_failed, clearest, is_routes_fault
from modelcache.run.via_gate.messages import (
    DEFAULT_MODEL,
    MAX_LOOKUPS,
    BusyError,
    Fields,
    RefusedError,
    outcome_fields,
    status_of,
)
from modelcache.upstream.budget import Budget
from modelcache.upstream.client import ModelClient
from modelcache.upstream.credentials import Credentials

log = logging.getLogger(__package__)

_OFFLINE = "the request is offline, and there is no entry that it may use"
# A batch is cut short past either, and the client asks again for the rest.
_ENOUGH_BYTES, _ENOUGH_SECONDS = 2_000_000, 1.0
# Seconds for which a route that is used up or down is passed over.
_ROUTE_REST = 60.0
_LOOKUP_FIELDS = {
    "calls": expecting(
        f"a list of at most {MAX_LOOKUPS} objects",
        lambda calls: type(calls) is list and len(calls) <= MAX_LOOKUPS and all(type(call) is dict for call in calls),
    ),
    "shared": table,
    "explain": boolean,
    "count": boolean,
}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class _Miss(NamedTuple):
    # Empty unless the call lists several.
    route: str
    question: Question
    request: Request
    outcome: Outcome


class _Spending(NamedTuple):
    """That of one request, on all its routes."""

    budget: Budget
    paid: list[Reply]


def json_response(body: Fields | bytes, status: int = 200) -> Response:
    data = body if isinstance(body, bytes) else _encoded(body)
    return Response(data, status, _HEADERS.get(status), "application/json")


class Api:
    def __init__(self, gate: Gate) -> None:
        self._gate, config = gate, gate.config
        self._reader = CallReader(config, gate.lookup_workers)
        self._client = ModelClient(config.env, config.timeout, config.max_misses, log.warning)
        self._standing = Standing(_ROUTE_REST)

    async def health(self, http: HttpRequest) -> Response:
        # Still ok without the database: the gate answers uncached, and restarting it would not help.
        return json_response({"ok": True, "database": "down"} if self._gate.database.is_failing else {"ok": True})

    async def metrics(self, http: HttpRequest) -> Response:
        if not authenticate(http, self._gate.config).reads_metrics and self._gate.config.is_shared:
            raise RefusedError(403, "the metrics cover every namespace; use a token with metrics = true")
        return Response(generate_latest(self._gate.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def call(self, http: HttpRequest) -> Response:
        gate, caller = self._gate, authenticate(http, self._gate.config)
        namespace = caller.namespace
        body = await gate.bodies.read(http, namespace)
        is_small = len(body) <= SMALL_BYTES
        fields = without_nulls(await gate.threads.heavy(namespace, parse, body, on_loop=is_small))
        misses = []
        for route, asked in self._for_each_route(fields):
            is_quick = is_small and self._reader.is_quick(namespace, asked)
            question, request = await gate.threads.heavy(
                namespace, self._reader.read, namespace, asked, on_loop=is_quick
            )
            is_slow = not (question.placeholders.is_empty or is_own_contract(question.contract)) or question.copy_of
            outcome = await gate.look_up(caller, request, is_slow_to_recheck=bool(is_slow))
            if outcome.hit:
                gate.count(caller, outcome, fields.get("job", ""))
                return json_response(self._reply(question, outcome._replace(route=route) if route else outcome))
            misses.append(_Miss(route, question, request, outcome))
        budget = Budget(fields.get("max_calls"), None, partial(gate.before_request, caller))
        paid: list[Reply] = []
        outcome = await self._answer_in_turn(caller, misses, fields, _Spending(budget, paid))
        spent = [{"model_version": cost.model, **usage_fields(cost)} for cost in paid]
        reply = {**self._reply(question, outcome), "calls": budget.calls, "spent": spent}
        return json_response(reply, status_of(outcome.error) if outcome.error else 200)

    async def lookup(self, http: HttpRequest) -> Response:
        caller = authenticate(http, self._gate.config)
        body = await self._gate.bodies.read(http, caller.namespace)
        return json_response(await self._gate.threads.heavy(caller.namespace, self._look_up_batch, caller, body))

    async def response(self, http: HttpRequest) -> Response:
        caller, key = authenticate(http, self._gate.config), http.path_params["key"].lower()
        if not is_key(key):
            raise RefusedError(404, "there is no such entry: a key is 64 hex digits")
        asked = http.query_params.get("max_age")
        max_age = None if asked is None else parse_duration(asked[:100], "max_age")
        if (keep := http.query_params.get("keep_across_versions", "false")) not in ("true", "false"):
            raise RefusedError(400, "keep_across_versions must be true or false")
        outcome = await self._gate.threads.heavy(caller.namespace, self._by_key, caller, key, max_age, keep == "true")
        if not outcome.reply:
            raise UnansweredError(f"there is no entry to serve{f': {outcome.miss.detail}' if outcome.miss else ''}")
        self._gate.count(caller, outcome)
        return json_response(outcome_fields(outcome, outcome.reply.value))

    def _for_each_route(self, fields: Fields) -> list[tuple[str, Fields]]:
        """The call as it is for each route that it lists. A lone route needs no naming in the reply."""
        routes = self._gate.config.listed(fields.get("model", DEFAULT_MODEL))
        return [(route, {**fields, "model": route}) for route in routes] if routes else [("", fields)]

    async def _answer_in_turn(
        self, caller: Caller, misses: list[_Miss], fields: Fields, spending: _Spending
    ) -> Outcome:
        reason, errors, budget = clearest([miss.outcome for miss in misses]).miss, [], spending.budget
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
                return outcome._replace(route=miss.route)
            errors.append(outcome.error)
            if not is_routes_fault(outcome.error):
                break
        return outcome._replace(error=all_failed(errors))

    async def _answer(
        self, caller: Caller, missed: _Miss, fields: Fields, spending: _Spending, is_last: bool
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
                raise UnansweredError(_OFFLINE)
            if not (outcome := await gate.flights.join(namespace, request, miss, effort)):
                return await asyncio.shield(gate.flights.lead(namespace, request, effort, fill))
        except (BusyError, UnansweredError) as error:
            outcome = miss._replace(error=error)
        return counted(outcome, at_once=False)

    def _look_up_batch(self, caller: Caller, body: bytes) -> bytes:
        batch = read_request({"calls": None, **parse(body)}, _LOOKUP_FIELDS)
        results, size, enough_time = [], 0, time.monotonic() + _ENOUGH_SECONDS
        for own in batch["calls"]:
            results.append(_encoded(self._look_up_one(caller, without_nulls(batch.get("shared", {}) | own), batch)))
            if (size := size + len(results[-1])) > _ENOUGH_BYTES or time.monotonic() > enough_time:
                break
        return b'{"results":[%s]}' % b",".join(results)

    def _look_up_one(self, caller: Caller, fields: Fields, batch: Fields) -> Fields:
        misses = []
        for route, asked in self._for_each_route(fields):
            question, request = self._reader.read(caller.namespace, asked)
            (outcome,) = self._gate.caches[caller.namespace].lookup([request])
            if outcome.hit:
                outcome = outcome._replace(route=route) if route else outcome
                break
            misses.append(_Miss(route, question, request, outcome))
        else:
            request, outcome = misses[0].request, clearest([miss.outcome for miss in misses])
        reply = self._reply(question, outcome)
        if batch.get("explain"):
            return {**reply, "canonical": canonical_text(request), "parts": request.parts(), "tariff": request.tariff}
        # A miss that is not offline is counted by the /call that follows it.
        if batch.get("count", True) and (outcome.hit or request.policy.offline):
            error = None if outcome.hit else UnansweredError(_OFFLINE)
            self._gate.count(caller, outcome._replace(error=error), fields.get("job", ""))
        return reply

    def _by_key(self, caller: Caller, key: str, max_age: float | None, keep_across_versions: bool) -> Outcome:
        """The entry tells which route it came from, and is then judged like any other."""
        cache, config = self._gate.caches[caller.namespace], self._gate.config
        try:
            entry = cache.store.get([key]).entry(key)
        except BadEntryError:
            entry = None
        except StoreError as error:
            self._gate.warn(str(error))
            raise BusyError("the gate cannot read its database; try again later") from None
        if not entry:
            return Outcome(key, "", "", None)
        max_age = min(entry.max_age, config.max_age) if max_age is None else max_age
        policy = Policy(max_age, keep_across_versions=keep_across_versions or "model_version" in entry.parts)
        miss = _why_dropped(entry, config) or cache.why_stale(entry, policy, route_id(entry.parts))
        return Outcome(key, "", "", miss, None if miss else entry.reply, entry.created_at, stored=not miss)

    def _reply(self, question: Question, outcome: Outcome) -> Fields:
        fields = outcome_fields(outcome, outcome.reply and question.placeholders.restore(outcome.reply.value))
        warnings = [f"the gate {masked}"] if (masked := question.placeholders.secret_warning()) else []
        if not outcome.stored and self._gate.database.is_failing:  # The log has the cause, which names the database.
            warnings.append("the gate's database is unavailable, so answers are not cached")
        return {**fields, "warnings": warnings} if warnings else fields


def _why_dropped(entry: Entry, config: GateConfig) -> Miss | None:
    """Why no request could have this entry's key any more."""
    # The providers' own protocols know only the gate's variable. In a /call, the plain name is the job's.
    name = "SCHEMA_VERSION" if entry.is_proxied else "gate SCHEMA_VERSION"
    if entry.parts.get(name) != config.env.get("SCHEMA_VERSION"):
        return Miss("changed", "the gate's SCHEMA_VERSION has changed")
    if route_id(entry.parts) not in config.route_ids:
        return Miss("changed", "no route of the gate leads to its model any more")
    return None


def _encoded(fields: Any) -> bytes:
    try:
        return msgspec.json.encode(fields)
    except (UnicodeEncodeError, TypeError):  # Half a character, or a kind of text or number that it does not know.
        return jsontext.dumps(fields).encode(errors="backslashreplace")
