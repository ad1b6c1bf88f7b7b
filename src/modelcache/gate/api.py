"""The gate's own HTTP API."""

import time
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from modelcache.base import jsontext
from modelcache.base.digests import is_key
from modelcache.base.errors import StoreError, UnansweredError
from modelcache.base.policy import Policy
from modelcache.base.readers import boolean, expecting, table
from modelcache.base.units import parse_duration
from modelcache.cache.entry import BadEntryError, Entry
from modelcache.cache.key import canonical_text, route_id
from modelcache.cache.outcome import Miss, Outcome
from modelcache.gate.access import SMALL_BYTES, authenticate
from modelcache.gate.calls import CallReader, parse, read_request, without_nulls
from modelcache.gate.config import Caller, GateConfig
from modelcache.gate.misses import OFFLINE, Missed, Misses
from modelcache.gate.service import Gate
from modelcache.gate.workers import is_own_contract
from modelcache.run.question import Question
from modelcache.run.routes import clearest
from modelcache.run.via_gate.messages import (
    DEFAULT_MODEL,
    MAX_LOOKUPS,
    BusyError,
    Fields,
    RefusedError,
    outcome_fields,
    public_tariff,
    spent_fields,
    status_of,
)

# A batch is cut short past either, and the client asks again for the rest.
_ENOUGH_BYTES, _ENOUGH_SECONDS = 2_000_000, 1.0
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


def json_response(body: Fields | bytes, status: int = 200) -> Response:
    data = body if isinstance(body, bytes) else _encoded(body)
    return Response(data, status, _HEADERS.get(status), "application/json")


class Api:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._reader = CallReader(gate.config, gate.lookup_workers)
        self._misses = Misses(gate)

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
            misses.append(Missed(route, question, request, outcome))
        outcome, (budget, paid) = await self._misses.answer(caller, misses, fields)
        reply = {**self._reply(question, outcome), "calls": budget.calls, "spent": spent_fields(paid)}
        return json_response(reply, status_of(outcome.error) if outcome.error else 200)

    async def lookup(self, http: HttpRequest) -> Response:
        caller = authenticate(http, self._gate.config)
        body = await self._gate.bodies.read(http, caller.namespace)
        return json_response(await self._gate.threads.heavy(caller.namespace, self._look_up_batch, caller, body))

    async def response(self, http: HttpRequest) -> Response:
        caller, key = authenticate(http, self._gate.config), http.scope["path"].removeprefix("/responses/").lower()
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
            misses.append(Missed(route, question, request, outcome))
        else:
            request, outcome = misses[0].request, clearest([miss.outcome for miss in misses])
        reply = self._reply(question, outcome)
        if batch.get("explain"):
            tariff = public_tariff(request.tariff)
            return {**reply, "canonical": canonical_text(request), "parts": request.parts(), "tariff": tariff}
        # A miss that is not offline is counted by the /call that follows it.
        if batch.get("count", True) and (outcome.hit or request.policy.offline):
            error = None if outcome.hit else UnansweredError(OFFLINE)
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
