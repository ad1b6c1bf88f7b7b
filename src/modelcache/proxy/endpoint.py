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
from modelcache.proxy.http_reply import NO_WEBSOCKET, HttpReply, hit_reply, refusal
from modelcache.proxy.keying import Incoming, keyed, read_request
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
    record_urls: bool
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
        route, token = self.upstreams.route(address, headers), self.upstreams.token
        forwarded, api, why = forwarded_headers(headers, token), "", f"{kind_of(address)} is not cached"
        if route and method == "POST" and (api := api_at(address)):
            why = f"the request is over {format_size(MAX_REQUEST_BYTES)}"
        elif not route and SDKS[address.provider].shares_keys:
            route, own_key = self.upstreams.as_stranger(address, headers)
            forwarded, why = forwarded | own_key, self._wrong_key(address)
        if not route:
            return client.send(self._refuse(address, 401, self._wrong_key(address)))
        if not address.path:
            why = f"no such path; use the URL in {SDKS[address.provider].url_variables[0]}"
            return client.send(self._refuse(address, 404, why))
        is_masked = method == "POST" and not self._masker.is_idle and has_prompt(address)
        data = body.whole(math.inf if is_masked or api == EMBEDDINGS else MAX_REQUEST_BYTES if api else 0)
        if data is not None:
            data, forwarded = inflated(data, forwarded)

        def exchange(request: str, masked: Masked | None = None) -> Exchange:
            ended = self.summary.arrival(request, is_retry=headers.get(_RETRY_HEADER, "0") != "0")
            plain = Exchange(
                method,
                forwarded,
                body if data is None else data,
                token,
                *client,
                spend=self.budget.spend,
                check=_check,
                find_secrets=self._scanner.find,
                ended=ended,
                turns=self._turns,
            )
            if not masked:
                return plain
            self.summary.masked(masked.hidden)
            return masked.exchange(plain)

        if api and data is not None:
            incoming = Incoming(api, address.path, address.query, keyed_headers(forwarded), data)
            try:
                if api == EMBEDDINGS:
                    return self._embed(incoming._replace(api=address.provider), route, exchange)
                if len(data) <= MAX_REQUEST_BYTES:
                    request, masked = self._read(incoming, route)
                    return self._answer(request, masked, exchange(request.key, masked))
            except UnmaskableError as error:
                return client.send(self._refuse(address, 400, str(error)))
            except UsageError as error:  # It can have no key.
                why = str(error)
        try:
            hidden = self._mask_uncached(address, forwarded, data) if is_masked and data else None
        except UsageError as error:
            return client.send(self._refuse(address, 400, str(error)))
        policy, miss = self._policy._replace(uncacheable=why), Outcome("", self._name, "", Miss("uncacheable", why))
        url = passed_on_url(route, address._replace(path=self._masker.pasts.untagged(address.path)))
        request = Request(route, url, {}, {}, policy=policy)
        passing = exchange(f"{method} {request.url}", hidden or self._masker.named_in(address.path))
        return self._start(
            lambda: self._proxy.pass_on(self._cache, request, miss, passing), passing, miss, awaited=False
        )

    @cached_property
    def _proxy(self) -> "Proxy":
        from modelcache.proxy.misses import Proxy

        return Proxy(self.upstreams.env, timeout=self._flags.timeout, connections=_CONNECTIONS, stands_in=True)

    def _refuse(self, address: Address, status: int, why: str) -> HttpReply:
        self.summary.refused(why)
        return refusal(address.provider, status, f"the request was refused: {why}")

    def _wrong_key(self, address: Address) -> str:
        names = " or ".join(self.upstreams.key_variables(address.provider))
        return f"its key is not the one that `modelcache exec` gave the command in {names}"

    def _read(self, incoming: Incoming, route: Route) -> tuple[Request, Masked]:
        notes = (
            None if getattr(self._flags, flag) else f"; {option(flag)} would store it"
            for flag in ("record_sampled", "record_urls")
        )
        request = read_request(incoming, lambda model: route._replace(model=model), self._policy, *notes)
        masked = self._masker.mask(request.body)
        # A miss is compared with the request at the same position in the command's last run.
        request = request._replace(body=masked.body, prompt_name=self._name, item=str(next(self._items)))
        return keyed(request, **self._context), masked

    def _mask_uncached(self, address: Address, headers: Mapping[str, str], data: bytes) -> Masked | None:
        """JSON that is too loose to have a key may still be good enough for the provider.

        Raises UsageError for a body that cannot be masked, and so might give a secret away.
        """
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

    def _answer(self, request: Request, masked: Masked, client: Exchange) -> None:
        uncacheable = request.policy.uncacheable
        attempt = None if uncacheable else Attempt(self._numbers.setdefault(request.key, Numbers()), client)
        if attempt and attempt.number > 1:
            request = keyed(request, **self._context, repeat=attempt.number)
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
        return self._start(
            lambda: self._proxy.fill(self._cache, request, outcome, exchange, wait),
            client,
            outcome,
            awaited=not uncacheable,
        )

    def _embed(self, incoming: Incoming, route: Route, exchange: Callable[[str], Exchange]) -> None:
        """Raises UsageError, before anything is counted or sent, for a request that has no inputs."""
        from modelcache.proxy.embeddings.answering import Answering
        from modelcache.proxy.embeddings.batch import Masking, read_batch

        masking = Masking(
            self._scanner, self.upstreams.token, self.upstreams.env, send_secrets=self._flags.send_secrets
        )
        batch = read_batch(
            incoming, lambda model: route._replace(model=model), self._policy, masking, self._context, self._name
        )
        self.summary.masked(batch.hidden)
        answering, client = Answering(batch, self._cache, self.summary.embeddings), exchange(batch.whole.key)
        if (outcome := answering.look_up()).hit:
            client.ended(outcome)
            return client.send(answering.hit_reply(outcome))
        wait, awaited = self._flags.timeout / 2, not batch.whole.policy.uncacheable
        return self._start(lambda: answering.fill(self._proxy, client, wait), client, outcome, awaited=awaited)

    def _start(self, work: Callable[[], object], client: Exchange, miss: Outcome, *, awaited: bool) -> None:
        """With `awaited`, `exec` waits for `work` after the command has ended, since its reply may be stored."""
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
        if awaited:
            self.in_flight.add(thread)
        try:
            thread.start()
        except RuntimeError:  # The system allows no more. The client then gets a stream in one go.
            run()


def _check(value: Any, restored: Any, schema: Schema) -> None:
    check_schema(schema, "the request")
    check_restored(value, restored, schema)
