"""The calls in flight. One thread makes each, and identical requests wait for it without a thread of their own."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from modelcache.base.errors import ContractError, ModelcacheError, ReplyError, UnansweredError, UnreachableError
from modelcache.cache.outcome import Outcome
from modelcache.gate.config import GateConfig
from modelcache.gate.quota import DailyLimitError
from modelcache.gate.threads import Threads, start
from modelcache.protocols.request import Request
from modelcache.proxy.http_reply import UpstreamError
from modelcache.run.via_gate.messages import BusyError, is_joinable

_MAX_WAITING = 10_000


class Effort(NamedTuple):
    """How hard a request tries. It does not share the failure of a call that tried less hard."""

    retries: int = 0
    repairs: int = 0
    # Whether its contract is checked with values of its own in the reply.
    has_own_values: bool = False
    # Whether its client gets even a reply that cannot be stored, as a provider's own client does.
    takes_any_reply: bool = False


class _Flight(NamedTuple):
    request: Request
    effort: Effort
    future: "asyncio.Future[Outcome]"


class Flights:
    """To be used from the event loop. Call `lead` straight after a `join` that gave nothing."""

    def __init__(self, threads: Threads, config: GateConfig) -> None:
        self._threads, self._max_misses = threads, config.max_misses
        self.executor = ThreadPoolExecutor(config.max_misses, "miss")
        # No namespace may take all the threads from the others.
        self._share = (config.max_misses + 1) // 2 if config.is_shared else config.max_misses
        # All calls in flight by namespace, whereas `_flights` has only those that can be joined.
        self.misses: Counter[str] = Counter()
        self._flights: dict[tuple[str, str], _Flight] = {}
        self.waiting = 0

    async def join(self, namespace: str, request: Request, miss: Outcome, effort: Effort) -> Outcome | None:
        """The outcome of an identical request's call, or None if this one needs its own."""
        while is_joinable(request.policy) and (flight := self._flights.get((namespace, request.key))):
            theirs = await self._wait_for(flight)
            is_shared = theirs.error and _is_shared(theirs.error, flight, request, effort)
            if is_shared or await self._is_fit(namespace, request, theirs):
                return miss.sharing(theirs)
        return None

    def lead(
        self, namespace: str, request: Request, effort: Effort, fill: Callable[[], Outcome]
    ) -> "asyncio.Future[Outcome]":
        """Start `fill` on a thread of its own, or raise BusyError. It ends whatever becomes of the client."""
        if self.misses.total() >= self._max_misses or self.misses[namespace] >= self._share:
            raise BusyError("too many calls are in progress at the gate; try again shortly")
        future, name = start(self.executor, fill), (namespace, request.key)
        self.misses[namespace] += 1
        future.add_done_callback(lambda _: self.misses.subtract([namespace]))
        if is_joinable(request.policy):
            self._flights[name] = _Flight(request, effort, future)
            # Added before any waiter's callback, so no waiter wakes to find a finished flight.
            future.add_done_callback(lambda _: self._flights.pop(name))
        return future

    async def _wait_for(self, flight: _Flight) -> Outcome:
        if self.waiting >= _MAX_WAITING:
            raise BusyError("too many requests are waiting at the gate; try again shortly")
        self.waiting += 1
        try:
            return await asyncio.shield(flight.future)
        finally:
            self.waiting -= 1

    async def _is_fit(self, namespace: str, request: Request, theirs: Outcome) -> bool:
        reply, recheck = theirs.reply, request.recheck
        if not reply or (theirs.miss and theirs.miss.reason == "uncacheable"):
            return False
        try:
            if recheck:
                await self._threads.heavy(namespace, recheck, reply)
        except ContractError:
            return False
        return True


def _is_shared(error: ModelcacheError, flight: _Flight, request: Request, effort: Effort) -> bool:
    """Whether a call failed for a reason that this request's own would meet too."""
    if isinstance(error, DailyLimitError | UnansweredError) or (
        isinstance(error, ReplyError) and effort.takes_any_reply
    ):
        return False
    if isinstance(error, UpstreamError) and error.blames_body:
        return request.body == flight.request.body
    if isinstance(error, UnreachableError):
        return effort.retries <= flight.effort.retries
    if isinstance(error, ContractError):
        return effort.repairs <= flight.effort.repairs and not flight.effort.has_own_values
    return True
