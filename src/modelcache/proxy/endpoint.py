"""What the endpoint of `exec` does with a request: where it goes, which entry is its own, and what is counted."""

import json
import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from modelcache.base.contract import Schema, check_restored, check_schema
from modelcache.base.errors import CallError, UsageError
from modelcache.base.jsontext import check_nesting
from modelcache.base.limits import MAX_REQUEST_BYTES
from modelcache.base.policy import Policy
from modelcache.base.settings import Settings
from modelcache.base.units import format_size
from modelcache.base.wording import option
from modelcache.cache.cache import Cache
from modelcache.cache.outcome import Miss, Outcome
from modelcache.masking.patterns import parse_pattern
from modelcache.masking.secrets import SecretScanner
from modelcache.protocols.apis.sdks import SDKS
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.proxy.differences import explained, with_clues
from modelcache.proxy.environment import Address, Upstreams, forwarded_headers, keyed_headers, passed_on_url
from modelcache.proxy.exchange import Exchange, Part
from modelcache.proxy.http_reply import NO_WEBSOCKET, hit_reply, refusal
from modelcache.proxy.keying import Incoming, keyed, keyed_again, read_request
from modelcache.proxy.masked_fields import UnmaskableError
from modelcache.proxy.masker import Masked, Masker
from modelcache.proxy.numbering import Attempt, Numbers
from modelcache.proxy.paths import EMBEDDINGS, api_at, has_prompt, kind_of
from modelcache.proxy.recovery import Turns
from modelcache.proxy.summary import Summary
from modelcache.proxy.upload import Upload, inflated
from modelcache.upstream.budget import Budget

if TYPE_CHECKING:
    from modelcache.proxy.misses import Proxy

_CONNECTIONS = 32
_REMEMBERED_BYTES = 256_000_000
# The SDKs of OpenAI and Anthropic count their attempts in it.
_RETRY_HEADER = "x-stainless-retry-count"


class ExecFlags(NamedTuple):
    offline: bool
    max_age: float | None
    refresh: bool
    record_sampled: bool
    trust_urls: bool
    model_version: str | None
    max_calls: int | None
    rpm: float | None
    timeout: float
    cache_dir: str | None
    remote: str | None
    trust_committed: bool
    send_secrets: bool
    volatile_pattern: Sequence[str]


class Client(NamedTuple):
    """The way back to whoever sent a request, as in an Exchange."""

    send: Callable[[Part], None]
    is_gone: Callable[[], bool]
    backlog: Callable[[], int]


class _Arrival(NamedTuple):
    """A request that has been let in, as it would be forwarded."""

    method: str
    address: Address
    route: Route
    headers: Mapping[str, str]
    # Unread, unless it has a prompt.
    body: bytes | Upload
    client: Client

    def route_to(self, model: str) -> Route:
        return self.route._replace(model=model)


class Endpoint:
    def __init__(self, words: Sequence[str], flags: ExecFlags, settings: Settings, cache: Cache) -> None:
        self.upstreams, self.summary = Upstreams(settings.env), Summary()
        self.budget = Budget(flags.max_calls, flags.rpm or settings.get("rpm"))
        # The threads whose calls may still bring a reply to store.
        self.in_flight: set[threading.Thread] = set()
        # For entries and `stats`: the program and its script. Other arguments may hold anything, secrets too.
        self._name = " ".join(["exec", *map(os.path.basename, [words[0], *filter(os.path.isfile, words[1:2])])])
        self._policy = Policy(settings.max_age(flags.max_age), flags.refresh, flags.offline)
        self._context = {"SCHEMA_VERSION": settings.env.get("SCHEMA_VERSION"), "model_version": flags.model_version}
        self._cache, self._flags = cache, flags
        self._scanner = SecretScanner({**settings.env, "MODELCACHE_EXEC_TOKEN": self.upstreams.token})
        patterns = [parse_pattern(text, option("volatile_pattern")) for text in flags.volatile_pattern]
        self._masker = Masker(None if flags.send_secrets else self._scanner, patterns)
        self._turns = Turns(_REMEMBERED_BYTES)
        self._items = count(1)
        self._numbers: dict[str, Numbers] = {}

    def handle(self, method: str, address: Address, headers: Mapping[str, str], body: Upload, client: Client) -> None:
        """Answer a hit at once, and anything else from a thread of its own. Header names are in lower case."""
        if "websocket" in headers.get("upgrade", "").lower():
            return client.send(refusal(address.provider, 426, NO_WEBSOCKET))
        route, forwarded = self.upstreams.route(address, headers), forwarded_headers(headers, self.upstreams.token)
        api = api_at(address) if method == "POST" else ""
        why = f"the request is over {format_size(MAX_REQUEST_BYTES)}" if api else f"{kind_of(address)} is not cached"
        if not route:
            names = " or ".join(self.upstreams.key_variables(address.provider))
            api, why = "", f"its key is not the one that `modelcache exec` gave the command in {names}"
            if not SDKS[address.provider].shares_keys:
                return self._refuse(address, client, 401, why)
            route, own_key = self.upstreams.as_stranger(address, headers)
            forwarded |= own_key
        if not address.path:
            why = f"no such path; use the URL in {SDKS[address.provider].url_variables[0]}"
            return self._refuse(address, client, 404, why)
        data = body.whole(
            math.inf if self._masks(method, address) or api == EMBEDDINGS else MAX_REQUEST_BYTES * bool(api)
        )
        if data is not None:
            data, forwarded = inflated(data, forwarded)
        arrival = _Arrival(method, address, route, forwarded, body if data is None else data, client)
        try:
            return self._serve(arrival, api, why)
        except UnmaskableError as error:
            return self._refuse(address, client, 400, str(error))

    def _serve(self, arrival: _Arrival, api: str, why: str) -> None:
        """Through the cache if it can be. Otherwise it is passed on, for the reason `why` unless another turns up."""
        address, data = arrival.address, arrival.body
        if api and isinstance(data, bytes) and (api == EMBEDDINGS or len(data) <= MAX_REQUEST_BYTES):
            incoming = Incoming(api, address.path, address.query, keyed_headers(arrival.headers), data)
            try:
                return (self._embed if api == EMBEDDINGS else self._answer)(arrival, incoming)
            except UnmaskableError:
                raise
            except UsageError as error:  # It can have no key.
                why = str(error)
        url = passed_on_url(arrival.route, address._replace(path=self._masker.pasts.untagged(address.path)))
        request = Request(arrival.route, url, {}, {}, policy=self._policy._replace(uncacheable=why))
        miss = Outcome("", self._name, "", Miss("uncacheable", why))
        exchange = self._exchange(
            arrival, f"{arrival.method} {url}", self._mask_uncached(arrival) or self._masker.named_in(address.path)
        )
        return self._start(lambda: self._proxy.pass_on(self._cache, request, miss, exchange), exchange, miss)

    def _exchange(self, arrival: _Arrival, name: str, masked: Masked | None = None) -> Exchange:
        """From here on the request is counted. Its retry has the same `name`."""
        exchange = Exchange(
            arrival.method,
            arrival.headers,
            arrival.body,
            self.upstreams.token,
            *arrival.client,
            spend=self.budget.spend,
            check=_check,
            find_secrets=self._scanner.find,
            ended=self.summary.arrival(name, is_retry=arrival.headers.get(_RETRY_HEADER, "0") != "0"),
            turns=self._turns,
        )
        if not masked:
            return exchange
        self.summary.masked(masked.hidden)
        return masked.exchange(exchange)

    @cached_property
    def _proxy(self) -> "Proxy":
        from modelcache.proxy.misses import Proxy

        return Proxy(self.upstreams.env, timeout=self._flags.timeout, connections=_CONNECTIONS, stands_in=True)

    def _refuse(self, address: Address, client: Client, status: int, why: str) -> None:
        self.summary.refused(why)
        client.send(refusal(address.provider, status, f"the request was refused: {why}"))

    def _masks(self, method: str, address: Address) -> bool:
        return method == "POST" and not self._masker.is_idle and has_prompt(address)

    def _mask_uncached(self, arrival: _Arrival) -> Masked | None:
        """JSON that is too loose to have a key may still be good enough for the provider."""
        method, address, _, headers, data, _ = arrival
        if not (self._masks(method, address) and data and isinstance(data, bytes)):
            return None
        scanner, text = None if self._flags.send_secrets else self._scanner, data.decode("utf-8-sig", "replace")
        with suppress(ValueError):
            check_nesting(text)
            if isinstance(body := json.loads(data), dict):
                return (Masker(scanner, emails="send") if api_at(address) == EMBEDDINGS else self._masker).mask(body)
        if scanner and headers.get("content-encoding", "identity") != "identity":
            raise UnmaskableError("its body is compressed in a way that cannot be masked", "use gzip or none")
        if scanner and scanner.find(text):
            raise UnmaskableError("its body has a secret, and cannot be masked", "send a JSON object")
        return None

    def _answer(self, arrival: _Arrival, incoming: Incoming) -> None:
        """Like `_embed`, it raises UsageError, before anything is counted or sent, if the request can have no key."""
        sampled_note = None if self._flags.record_sampled else f"; {option('record_sampled')} would store it"
        link_note = None if self._flags.trust_urls else f"; {option('trust_urls')} would reuse the answer"
        request = read_request(incoming, arrival.route_to, self._policy, sampled_note, link_note)
        masked = self._masker.mask(request.body)
        # A miss is compared with the request at the same position in the command's last run.
        request = request._replace(body=masked.body, prompt_name=self._name, item=str(next(self._items)))
        request = keyed(request, **self._context)
        client, uncacheable = self._exchange(arrival, request.key, masked), request.policy.uncacheable
        attempt = None if uncacheable else Attempt(self._numbers.setdefault(request.key, Numbers()), client)
        if attempt and attempt.number > 1:
            request = keyed_again(request, repeat=attempt.number)
        exchange = attempt.exchange() if attempt else client
        request = with_clues(masked.guarding(request))
        outcome = explained(self._cache, request, self._cache.lookup([request])[0])
        if outcome.hit:
            self._turns.note(request, outcome)
            exchange.ended(outcome)
            return exchange.send(hit_reply(request, outcome))
        # The attempt that the client gave up on still holds the lock, and waiting for it would fail its retry too.
        # Any other holder gets half of the time, which leaves the rest for a call.
        wait = None if attempt and attempt.is_retry else self._flags.timeout / 2
        return self._start(lambda: self._proxy.fill(self._cache, request, outcome, exchange, wait), client, outcome)

    def _embed(self, arrival: _Arrival, incoming: Incoming) -> None:
        from modelcache.proxy.embeddings.answering import Answering
        from modelcache.proxy.embeddings.batch import Masking, read_batch

        masking = Masking(
            self._scanner, self.upstreams.token, self.upstreams.env, send_secrets=self._flags.send_secrets
        )
        incoming = incoming._replace(api=arrival.address.provider)
        batch = read_batch(incoming, arrival.route_to, self._policy, masking, self._context, self._name)
        self.summary.masked(batch.hidden)
        self.summary.has_unread_tokens |= batch.is_unread
        answering, client = Answering(batch, self._cache), self._exchange(arrival, batch.whole.key)
        if (outcome := answering.look_up()).hit:
            client.ended(outcome)
            return client.send(answering.hit_reply(outcome))
        return self._start(lambda: answering.fill(self._proxy, client, self._flags.timeout / 2), client, outcome)

    def _start(self, work: Callable[[], object], client: Exchange, miss: Outcome) -> None:
        # This outcome stands only if `work` does not get to report the real one.
        client.ended(miss._replace(error=CallError("the command ended before the reply did")))

        def run() -> None:
            try:
                work()
            except BaseException:
                client.send(None)  # Or it would wait for ever.
                raise
            finally:
                self.in_flight.discard(thread)

        thread = threading.Thread(target=run, daemon=True)
        if not (miss.miss and miss.miss.reason == "uncacheable"):
            self.in_flight.add(thread)
        try:
            thread.start()
        except RuntimeError:  # The system allows no more. The client then gets a stream in one go.
            run()


def _check(value: Any, restored: Any, schema: Schema) -> None:
    check_schema(schema, "the request")
    check_restored(value, restored, schema)
