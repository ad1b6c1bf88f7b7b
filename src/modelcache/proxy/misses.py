"""The caching proxy's misses. They are apart because they need an HTTP client, which hits do without."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from modelcache.base import jsontext
from modelcache.base.errors import ContractError, ModelcacheError, UnansweredError, UsageError
from modelcache.base.reply import Reply, Tariff
from modelcache.base.units import plural
from modelcache.base.wording import option
from modelcache.cache.cache import Cache, Results
from modelcache.cache.outcome import Miss, Outcome
from modelcache.protocols.request import Request
from modelcache.proxy.exchange import Exchange
from modelcache.proxy.http_reply import UpstreamError
from modelcache.proxy.judging import judge
from modelcache.proxy.key_guard import KeyGuard
from modelcache.proxy.privacy import why_private
from modelcache.proxy.recovery import retire
from modelcache.proxy.relay import Relay
from modelcache.upstream.credentials import Credentials
from modelcache.upstream.ollama_server import OllamaServers
from modelcache.upstream.transport import Body, Stream, Transport

_LONGEST_VERSION = 200


class Proxy:
    """Safe to share between threads.

    With `stands_in`, it makes the calls that a local program would have made. It then trusts the CAs that the program
    would, and `timeout` counts from the request's arrival.
    """

    def __init__(self, env: Mapping[str, str], *, timeout: float, connections: int, stands_in: bool = False) -> None:
        self._env, self._timeout, self._stands_in = env, timeout, stands_in
        self._transport = Transport(env, connections=connections, trusts_as_sdks=stands_in)
        self._ollama = OllamaServers(self._transport)

    def fill(
        self, cache: Cache, request: Request, miss: Outcome, exchange: Exchange, lock_wait: float | None
    ) -> Outcome:
        """Answer a miss. This reads a reply that can be stored to its end, whether or not the client still listens."""
        arrived = time.monotonic()
        try:
            private = why_private([request.body, request.url], exchange, is_reply=False)
        except UsageError as error:
            private = str(error)
        if private:
            request = request._replace(policy=request.policy._replace(uncacheable=private))
            miss = miss._replace(miss=Miss("uncacheable", private))
        relay = Relay(request, miss, exchange)
        if request.policy.offline and request.policy.uncacheable:
            return relay.finish(miss._replace(error=never_recorded(request)))

        def fetch(_wanted: list[int]) -> Iterator[Results]:
            result = self._ask(cache, relay, self.seconds_left(arrived))
            if not isinstance(result, Reply) or result.uncacheable:
                yield {0: result}
                return
            with exchange.storing() as may_store:
                too_late = "the client gave up waiting, and asked again"
                yield {0: result if may_store else result._replace(uncacheable=too_late)}

        (outcome,) = cache.fill([request], [miss], fetch, lock_wait)
        return relay.finish(outcome)

    def pass_on(self, cache: Cache, request: Request, miss: Outcome, exchange: Exchange) -> Outcome:
        """For a request that has no key."""
        relay, is_offline = Relay(request, miss, exchange), request.policy.offline
        result = never_recorded(request) if is_offline else self._forward(cache, relay, exchange.data, self._timeout)
        return relay.finish(miss._replace(reply=result) if isinstance(result, Reply) else miss._replace(error=result))

    def seconds_left(self, arrived: float) -> float:
        """For a call that starts now. `arrived` is its request's time on the monotonic clock."""
        return self._timeout - (time.monotonic() - arrived if self._stands_in else 0)

    def build(self, request: Request) -> Callable[[Any], str]:
        """See `OllamaServers.build`."""
        return self._ollama.build(request, Credentials(request.route, self._env))

    @contextmanager
    def call(
        self, request: Request, exchange: Exchange, data: bytes | Iterable[bytes], seconds: float
    ) -> Iterator[tuple[Stream, KeyGuard, float]]:
        """Wait for a turn and send `data`. Gives the reply, its guard, and when the call started."""
        credentials = Credentials(request.route, self._env)
        exchange.spend()
        started = time.monotonic()
        headers = {**exchange.headers, **request.route.headers, **credentials.headers}
        url = credentials.with_secret_query(request.url)
        with self._transport.forward(exchange.method, url, headers=headers, data=data, timeout=seconds) as got:
            yield got, KeyGuard(credentials), started

    def _ask(self, cache: Cache, relay: Relay, seconds: float) -> Reply | ModelcacheError:
        """Make the call, and get past an ID that the provider has forgotten."""
        request, exchange, deadline = relay.request, relay.exchange, time.monotonic() + seconds
        result = self._forward(cache, relay, exchange.data, seconds)
        if not relay.is_forgotten():
            return result
        if (body := relay.api.spelled_out(request.body, exchange.turns.recall)) != request.body:
            result = self._forward(cache, relay, jsontext.dumps(body).encode(), deadline - time.monotonic())
        is_refused = isinstance(result, UpstreamError) and relay.status in (400, 404)
        if is_refused and (retired := retire(cache, request)):
            then = f"a retry of the job will ask anew for {plural(retired, 'earlier turn')}"
            return UpstreamError(relay.plain_reply(), f"it has forgotten a replayed reply's ID; {then}")
        return result

    def _forward(
        self, cache: Cache, relay: Relay, data: bytes | Iterable[bytes], seconds: float
    ) -> Reply | ModelcacheError:
        """Make one call. The relay passes the reply on, and holds back its end."""
        request, began = relay.request, time.monotonic()
        body = Body(data) if request.api and isinstance(data, bytes) else None
        try:
            build = self.build(request) if request.api else lambda _: ""
            with self.call(request, relay.exchange, body or data, seconds) as (got, guard, started):
                body = None
                try:
                    relay.read(got, guard, started + seconds)
                finally:
                    _bill(cache, relay, said := relay.said(), guard, time.monotonic() - started)
            if relay.status == 200:  # A placeholder would pass for an answer, so the client gets an error.
                relay.exchange.check_placeholders(said)
        except ModelcacheError as error:
            error.retryable |= isinstance(error, ContractError)  # The next reply may well be sound.
            if body and body.is_sent:  # No reply began, and the provider may bill it all the same.
                cache.bill(request.prompt_name, Reply(None, seconds=time.monotonic() - began, tariff=request.tariff))
            relay.broken_by = error
            return error
        try:
            reply = judge(relay, guard)
        except ModelcacheError as error:
            return error
        version = reply.model and reply.model[:_LONGEST_VERSION] + build(reply.value)
        return reply._replace(model=version, seconds=time.monotonic() - started, tariff=request.tariff)


def _bill(cache: Cache, relay: Relay, said: jsontext.Json, guard: KeyGuard, seconds: float) -> None:
    """An error, or a request that is only passed on, counts only if its reply names tokens."""
    request, cost = relay.request, relay.api.with_usage(None, said)
    version = "" if guard.found else cost.model[:_LONGEST_VERSION]
    if request.api:
        tariff = request.tariff
    else:
        tariff = Tariff(f"{request.route.provider}/{version or 'unnamed'}", version, request.route.base_url)
    has_tokens = relay.exchange.method == "POST" and (cost.input_tokens or cost.output_tokens)
    if has_tokens or (request.api and relay.status == 200):
        cache.bill(request.prompt_name, cost._replace(model=version, seconds=seconds, tariff=tariff))


def never_recorded(request: Request) -> UnansweredError:
    why = request.policy.uncacheable
    return UnansweredError(f"{option('offline')} forbids the call, and this exchange can never be recorded: {why}")
