"""The providers' own protocols at the gate: the caching proxy, behind the gate's tokens, route list and quota."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response, StreamingResponse
from starlette.types import Scope

from modelcache.base.contract import Schema
from modelcache.base.errors import ModelcacheError, QuotaError, UsageError
from modelcache.cache.outcome import Outcome
from modelcache.gate.access import authenticate
from modelcache.gate.compat_calls import CompatReader
from modelcache.gate.config import Caller
from modelcache.gate.flights import Effort
from modelcache.gate.service import Gate
from modelcache.gate.workers import Workers
from modelcache.protocols.apis import APIS
from modelcache.protocols.request import Request
from modelcache.proxy.exchange import Exchange, Part
from modelcache.proxy.http_reply import JSON, HttpReply, failure, refusal
from modelcache.proxy.misses import Proxy
from modelcache.proxy.recovery import Turns
from modelcache.run.via_gate.messages import BusyError, status_of

_REMEMBERED_BYTES = 64_000_000
_EFFORT = Effort(takes_any_reply=True)


class Compat(ABC):
    """Serves one API."""

    def __init__(self, gate: Gate, api: str) -> None:
        self._gate, self._protocol, config = gate, APIS[api].provider, gate.config
        self._reader = CompatReader(config, api)
        self._turns = {namespace: Turns(_REMEMBERED_BYTES // len(gate.caches)) for namespace in gate.caches}
        self._proxy = Proxy(config.env, timeout=config.timeout, connections=config.max_misses)

    async def respond(self, http: HttpRequest) -> Response:
        try:
            caller = authenticate(http, self._gate.config)
            return await self._answer(caller, http.scope, await self._gate.bodies.read(http, caller.namespace))
        except ModelcacheError as error:
            return as_response(_refusal(self._protocol, error))

    @abstractmethod
    async def _answer(self, caller: Caller, scope: Scope, data: bytes) -> Response: ...

    def _failure(self, protocol: str, error: ModelcacheError) -> HttpReply:
        if isinstance(error, BusyError | QuotaError):
            return _refusal(protocol, error)
        if isinstance(error, UsageError):  # The request was checked before, so this is about the operator's settings.
            return refusal(protocol, 502, f"{error} where the gate runs")
        return failure(protocol, error)

    async def _join(self, caller: Caller, request: Request, found: Outcome) -> Outcome | None:
        """A hit, or the outcome of an identical request's call. None if this one needs its own."""
        return found if found.hit else await self._gate.flights.join(caller.namespace, request, found, _EFFORT)

    async def _call(
        self, caller: Caller, request: Request, fill: Callable[[Exchange], Outcome], data: bytes = b"", token: str = ""
    ) -> Response:
        """The call runs on a thread, which sends the parts of its reply to the event loop."""
        gate, workers, loop = self._gate, self._gate.miss_workers[caller.namespace], asyncio.get_running_loop()
        parts: asyncio.Queue[Part] = asyncio.Queue()
        gone = threading.Event()

        def send(part: Part) -> None:
            # At shutdown, a call whose client has left outlives the loop, and must still be stored.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(parts.put_nowait, part)

        async def pieces() -> AsyncIterator[bytes]:
            try:
                while isinstance(piece := await parts.get(), bytes):
                    yield piece
                if piece is not None:  # A body without its end tells the client that it broke off.
                    raise ClientDisconnect
            finally:
                gone.set()

        exchange = Exchange(
            "POST",
            {**request.headers, "content-type": JSON},
            data,
            token,
            send,
            gone.is_set,
            parts.qsize,
            spend=partial(gate.before_request, caller),
            check=partial(_check, workers),
            find_secrets=workers.find,
            ended=partial(gate.count, caller, at_once=True),
            turns=self._turns[caller.namespace],
            failure=self._failure,
        )
        flight = gate.flights.lead(caller.namespace, request, _EFFORT, partial(fill, exchange))
        # Should a bug end the thread early, the client must not wait for ever.
        flight.add_done_callback(lambda _: parts.put_nowait(None))
        if not isinstance(reply := await parts.get(), HttpReply):
            raise flight.exception() or AssertionError
        if reply.body is not None:
            return as_response(reply)
        # nginx would otherwise keep the pieces back.
        return StreamingResponse(pieces(), reply.status, {**reply.headers, "x-accel-buffering": "no"})


def as_response(reply: HttpReply) -> Response:
    return Response(reply.body, reply.status, reply.headers)


def _refusal(protocol: str, error: ModelcacheError) -> HttpReply:
    return refusal(protocol, status_of(error), str(error), retry=error.retryable)


def _check(workers: Workers, value: Any, restored: Any, schema: Schema) -> None:
    workers.check_schema(schema)
    workers.check_restored(value, restored, schema)
