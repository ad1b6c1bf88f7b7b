"""Embeddings at the gate: cached by input, behind its tokens, route list and quota."""

import asyncio
from functools import partial

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.types import Scope

from modelcache.base.errors import ModelcacheError
from modelcache.base.policy import Policy
from modelcache.cache.outcome import Outcome
from modelcache.gate.access import authenticate
from modelcache.gate.compat import as_response, gate_failure, gate_refusal
from modelcache.gate.compat_calls import CompatReader, refuse_own_token, sends_secrets
from modelcache.gate.config import Caller
from modelcache.gate.flights import Effort
from modelcache.gate.service import Gate
from modelcache.proxy.embeddings.answering import Answering
from modelcache.proxy.embeddings.batch import Batch, Masking, embedding_destination, read_batch
from modelcache.proxy.embeddings.counts import InputCounts
from modelcache.proxy.exchange import Exchange, Part
from modelcache.proxy.http_reply import JSON, HttpReply
from modelcache.proxy.misses import Proxy
from modelcache.proxy.recovery import Turns

_EFFORT = Effort(takes_any_reply=True)


class Embeddings:
    """Serves one provider's embedding API."""

    def __init__(self, gate: Gate, provider: str) -> None:
        self._gate, self._provider, config = gate, provider, gate.config
        self._reader = CompatReader(config, provider)
        routes = self._reader.routes.values()
        config.route_ids.update(embedding_destination(provider, route).route_id for route in routes)
        self._proxy = Proxy(config.env, timeout=config.timeout, connections=config.max_misses)

    async def respond(self, http: HttpRequest) -> Response:
        gate = self._gate
        try:
            caller = authenticate(http, gate.config)
            data = await gate.bodies.read(http, caller.namespace)
            batch, answering, outcome = await gate.threads.heavy(
                caller.namespace, self._look_up, caller, http.scope, data
            )
            if not outcome.hit:
                if not (shared := await gate.flights.join(caller.namespace, batch.whole, outcome, _EFFORT)):
                    return await self._fill(caller, batch, answering)
                outcome = shared
        except ModelcacheError as error:
            return as_response(gate_refusal(self._provider, error))
        gate.count(caller, outcome)
        if outcome.error:
            return as_response(answering.miss_reply(gate_failure(self._provider, outcome.error), outcome, 0))
        return as_response(answering.hit_reply(outcome))

    def _look_up(self, caller: Caller, scope: Scope, data: bytes) -> tuple[Batch, Answering, Outcome]:
        gate, token = self._gate, self._reader.token(scope)
        incoming, context = self._reader.incoming(scope, data)
        masking = Masking(gate.lookup_workers[caller.namespace], token, gate.config.env, sends_secrets(scope))
        policy = Policy(gate.config.max_age)
        batch = read_batch(incoming._replace(query=""), self._reader.route_to, policy, masking, context)
        batch.api.refuse_detours()
        refuse_own_token(batch.whole, token)
        answering = Answering(batch, gate.caches[caller.namespace], InputCounts())
        return batch, answering, answering.look_up()

    async def _fill(self, caller: Caller, batch: Batch, answering: Answering) -> Response:
        gate = self._gate
        sent: list[Part] = []
        exchange = Exchange(
            "POST",
            {**batch.whole.headers, "content-type": JSON},
            b"",
            "",
            sent.append,
            is_gone=lambda: False,
            backlog=lambda: 0,
            spend=partial(gate.before_request, caller),
            check=lambda *_: None,
            find_secrets=gate.miss_workers[caller.namespace].find,
            ended=partial(gate.count, caller, at_once=True),
            turns=Turns(0),
            failure=gate_failure,
        )
        fill = partial(answering.fill, self._proxy, exchange, gate.lock_wait)
        await asyncio.shield(gate.flights.lead(caller.namespace, batch.whole, _EFFORT, fill))
        (reply,) = sent
        assert isinstance(reply, HttpReply)
        return as_response(reply)
