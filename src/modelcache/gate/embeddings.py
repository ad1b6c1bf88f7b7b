"""Embeddings at the gate: cached by input, behind its tokens, route list and quota."""

from functools import partial

from starlette.responses import Response
from starlette.types import Scope

from modelcache.base.policy import Policy
from modelcache.cache.outcome import Outcome
from modelcache.gate.compat import Compat, as_response
from modelcache.gate.compat_calls import refuse_own_token, sends_secrets
from modelcache.gate.config import Caller
from modelcache.gate.service import Gate
from modelcache.proxy.embeddings.answering import Answering
from modelcache.proxy.embeddings.batch import Batch, Masking, embedding_destination, read_batch


class Embeddings(Compat):
    """Serves one provider's embedding API."""

    def __init__(self, gate: Gate, provider: str) -> None:
        super().__init__(gate, provider)
        gate.config.route_ids.update(
            embedding_destination(provider, each).route_id for each in self._reader.routes.values()
        )

    async def _answer(self, caller: Caller, scope: Scope, data: bytes) -> Response:
        gate = self._gate
        batch, answering, found = await gate.threads.heavy(caller.namespace, self._look_up, caller, scope, data)
        if not (outcome := await self._join(caller, batch.whole, found)):
            return await self._call(caller, batch.whole, partial(answering.fill, self._proxy, lock_wait=gate.lock_wait))
        gate.count(caller, outcome)
        if outcome.error:
            return as_response(answering.miss_reply(self._failure(self._protocol, outcome.error), outcome, 0))
        return as_response(answering.hit_reply(outcome))

    def _look_up(self, caller: Caller, scope: Scope, data: bytes) -> tuple[Batch, Answering, Outcome]:
        gate, token = self._gate, self._reader.token(scope)
        incoming, context = self._reader.incoming(scope, data)
        masking = Masking(gate.lookup_workers[caller.namespace], token, gate.config.env, sends_secrets(scope))
        policy = Policy(gate.config.max_age)
        batch = read_batch(incoming._replace(query=""), self._reader.route_to, policy, masking, context)
        batch.api.refuse_detours()
        refuse_own_token(batch.whole, token)
        answering = Answering(batch, gate.caches[caller.namespace])
        return batch, answering, answering.look_up()
