"""The providers' APIs for text at the gate. Any listed route's hit counts, and a miss goes to them in order."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from starlette.responses import Response
from starlette.types import Scope

from modelcache.base.errors import ModelcacheError, QuotaError, UnreachableError
from modelcache.cache.outcome import Outcome
from modelcache.gate.access import SMALL_BYTES
from modelcache.gate.compat import Compat, as_response
from modelcache.gate.config import Caller
from modelcache.gate.misses import ROUTE_REST
from modelcache.gate.repeats import Repeat
from modelcache.gate.service import Gate
from modelcache.protocols.request import Request
from modelcache.proxy.exchange import Exchange, Part
from modelcache.proxy.http_reply import UpstreamError, hit_reply, with_verdict
from modelcache.proxy.keying import keyed_again
from modelcache.proxy.masker import Masked, Masker
from modelcache.proxy.pasts import past_of
from modelcache.run.routes import Standing
from modelcache.upstream import failures, transport
from modelcache.upstream.client import QUOTA_WAIT


class _Asked(NamedTuple):
    """A request on one route, and what the cache has for it. The rest is needed only unless that is a plain hit."""

    request: Request
    found: Outcome
    masked: Masked | None = None
    data: bytes = b""
    token: str = ""


class Conversations(Compat):
    """Serves one of `APIS`."""

    def __init__(self, gate: Gate, api: str) -> None:
        super().__init__(gate, api)
        gate.config.route_ids.update(each.route_id for each in self._reader.destinations.values())
        self._maskers = {name: Masker(workers, is_shared=True) for name, workers in gate.lookup_workers.items()}
        self._standing = Standing(ROUTE_REST)

    async def _answer(self, caller: Caller, scope: Scope, data: bytes) -> Response:
        heavy = partial(self._gate.threads.heavy, caller.namespace)
        requests = await heavy(self._reader.read, scope, data, on_loop=len(data) <= SMALL_BYTES)
        if not scope.get("job") or requests[0].policy.uncacheable or "repeat" in requests[0].context:
            return await self._on_routes(caller, scope, data, requests, lambda: None)
        # The token keeps the name from telling what was asked, secrets included.
        names = caller.name, self._reader.token(scope), scope["job"], requests[0].key
        repeat = await heavy(Repeat, self._gate.database, *names)
        try:
            if repeat.number > 1:
                requests = [await heavy(partial(keyed_again, each, repeat=repeat.number)) for each in requests]
            return await self._on_routes(caller, scope, data, requests, repeat.give_back)
        except ModelcacheError:
            await heavy(repeat.give_back)
            raise

    async def _on_routes(
        self, caller: Caller, scope: Scope, data: bytes, requests: list[Request], unstored: Callable[[], None]
    ) -> Response:
        """`unstored` is called, on a thread, if the request ends without an entry."""
        routes: list[_Asked] = []
        for request in requests:
            routes.append(asked := await self._look_up(caller, scope, data, request))
            if asked.found.hit:
                return await self._without_call(caller, asked, asked.found)
        for asked in routes:
            is_last = asked is routes[-1]
            if (is_last or not self._standing.why_not(asked.request.route_id)) and (
                response := await self._on_route(caller, asked, unstored, is_last=is_last)
            ):
                return response
        raise AssertionError

    async def _look_up(self, caller: Caller, scope: Scope, data: bytes, request: Request) -> _Asked:
        # Most requests have nothing to mask, and one that has an entry as it is need not be searched.
        if (found := await self._gate.look_up(caller, request)).hit and not past_of(request.body):
            return _Asked(request, found)
        heavy, token = partial(self._gate.threads.heavy, caller.namespace), self._reader.token(scope)
        data = await heavy(self._reader.outgoing, request, data, token)
        request, masked = await heavy(self._reader.masked, request, scope, self._maskers[caller.namespace])
        if request.key != found.key or (masked and masked.has_past):
            found = await self._gate.look_up(caller, request)
        return _Asked(request, found, masked, data, token)

    async def _on_route(
        self, caller: Caller, asked: _Asked, unstored: Callable[[], None], *, is_last: bool
    ) -> Response | None:
        """None if the request goes on to the next route, which it does unless the client has been sent anything."""
        gate, (request, miss, masked, data, token) = self._gate, asked
        if shared := await self._join(caller, request, miss):
            if _routes_fault(shared.error) and not is_last:
                return None
            if not shared.stored:
                await gate.threads.lookup(unstored)
            return await self._without_call(caller, asked, shared)
        may_go_on, goes_on = not is_last, False

        def fill(client: Exchange) -> Outcome:
            def send(part: Part) -> None:
                nonlocal may_go_on
                may_go_on = False
                client.send(part)

            def ended(outcome: Outcome) -> None:
                nonlocal goes_on
                self._standing.note(request.route_id, fault := _routes_fault(outcome.error))
                if not (goes_on := may_go_on and fault is not None):
                    if not outcome.stored:
                        unstored()
                    client.ended(outcome)

            exchange = client._replace(send=send, ended=ended)
            exchange = masked.exchange(exchange) if masked else exchange
            return self._proxy.fill(gate.caches[caller.namespace], request, miss, exchange, gate.lock_wait)

        response = await self._call(caller, request, fill, data, token)
        return None if goes_on else response

    async def _without_call(self, caller: Caller, asked: _Asked, outcome: Outcome) -> Response:
        self._gate.count(caller, outcome)
        if outcome.error:
            reply = with_verdict(self._failure(self._protocol, outcome.error), outcome)
        else:
            self._turns[caller.namespace].note(asked.request, outcome)
            reply = hit_reply(asked.request, outcome)
        if asked.masked and asked.masked.hidden:
            is_small = len(reply.body or b"") <= SMALL_BYTES
            reply = await self._gate.threads.heavy(caller.namespace, asked.masked.reply, reply, on_loop=is_small)
        return as_response(reply)


def _routes_fault(error: ModelcacheError | None) -> ModelcacheError | None:
    """The error as a /call would have met it, if it says that the route is used up or down."""
    if isinstance(error, transport.TransportError):
        return UnreachableError(str(error))
    if not isinstance(error, UpstreamError):
        return None
    status, headers, body = error.http_reply
    if not (failure := failures.read_response(transport.Response(status, headers, body or b""))[1]):
        return None
    if failure.quota or (failure.retryable and (failure.wait or 0) >= QUOTA_WAIT):
        return QuotaError(str(error))
    return UnreachableError(str(error)) if issubclass(failures.error_type(failure), UnreachableError) else None
