"""What the endpoint of `exec` does with a request: where it goes, which entry is its own, and what is counted."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import count
from re import fullmatch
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
from modelcache.protocols.apis import APIS
from modelcache.protocols.apis.sdks import SDKS
from modelcache.protocols.embeddings import EMBEDDING_PATHS
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.proxy.differences import explained, with_clues
from modelcache.proxy.environment import Address, Upstreams, forwarded_headers, keyed_headers, passed_on_url
from modelcache.proxy.exchange import Exchange, Part
from modelcache.proxy.http_reply import NO_WEBSOCKET, HttpReply, hit_reply, refusal
from modelcache.proxy.keying import Incoming, keyed, read_request
from modelcache.proxy.masker import Masked, Masker
from modelcache.proxy.numbering import Attempt, Numbers
from modelcache.proxy.recovery import Turns
from modelcache.proxy.summary import Summary
from modelcache.proxy.upload import Upload
from modelcache.upstream.budget import Budget

if TYPE_CHECKING:
    from modelcache.proxy.misses import Proxy

_CONNECTIONS = 32
_MAX_MASKED_BYTES = 100_000_000
# How the other paths end at which a model reads the request.
_UNCACHED_PROMPTS = (
    *("/completions", "/moderations", "/responses/compact", "/responses/input_tokens"),
    *("/messages/count_tokens", ":countTokens"),
)
# In place of a name in `APIS`.
_EMBEDDINGS = "embeddings"
_REMEMBERED_BYTES = 256_000_000
# The SDKs of OpenAI and Anthropic count their attempts in it.
_RETRY_HEADER = "x-stainless-retry-count"


class ExecFlags(NamedTuple):
    offline: bool
    max_age: float | None
    refresh: bool
    record_sampled: bool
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
        forwarded, api, why = forwarded_headers(headers, token), "", f"{_kind(address)} is not cached"
        if route and method == "POST" and (api := _api_at(address)):
            why = f"the request is over {format_size(MAX_REQUEST_BYTES)}"
        elif not route and SDKS[address.provider].shares_keys:
            route, own_key = self.upstreams.as_stranger(address, headers)
            forwarded, why = forwarded | own_key, self._wrong_key(address)
        if not (route and address.path):
            return client.send(self._refuse(address, has_key=bool(route)))
        is_masked = method == "POST" and not self._masker.is_idle and _has_prompt(address)
        data = body.whole(_MAX_MASKED_BYTES if is_masked else MAX_REQUEST_BYTES if api else 0)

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

        if api == _EMBEDDINGS and data is not None:
            try:
                incoming = Incoming(address.provider, address.path, address.query, keyed_headers(forwarded), data)
                return self._embed(incoming, route, exchange)
            except UsageError as error:
                why = str(error)
        elif api and data is not None and len(data) <= MAX_REQUEST_BYTES:
            try:
                incoming = Incoming(api, address.path, address.query, keyed_headers(forwarded), data)
                request, masked = self._read(incoming, route)
            except UsageError as error:
                why = str(error)
            else:
                return self._answer(request, exchange(request.key, masked))
        policy, miss = self._policy._replace(uncacheable=why), Outcome("", self._name, "", Miss("uncacheable", why))
        request = Request(route, passed_on_url(route, address), {}, {}, policy=policy)
        passing = exchange(
            f"{method} {request.url}", self._mask_uncached(data) if is_masked else self._masker.named_in(address.path)
        )
        return self._start(
            lambda: self._proxy.pass_on(self._cache, request, miss, passing), passing, miss, awaited=False
        )

    @cached_property
    def _proxy(self) -> "Proxy":
        from modelcache.proxy.misses import Proxy

        return Proxy(self.upstreams.env, timeout=self._flags.timeout, connections=_CONNECTIONS, stands_in=True)

    def _refuse(self, address: Address, *, has_key: bool) -> HttpReply:
        if address.path or not has_key:
            status, why = 401, self._wrong_key(address)
        else:
            status, why = 404, f"no such path; use the URL in {SDKS[address.provider].url_variables[0]}"
        self.summary.refused(why)
        return refusal(address.provider, status, f"the request was refused: {why}")

    def _wrong_key(self, address: Address) -> str:
        names = " or ".join(self.upstreams.key_variables(address.provider))
        return f"its key is not the one that `modelcache exec` gave the command in {names}"

    def _read(self, incoming: Incoming, route: Route) -> tuple[Request, Masked]:
        note = None if self._flags.record_sampled else f"; {option('record_sampled')} would store it"
        request = read_request(incoming, lambda model: route._replace(model=model), self._policy, note)
        masked = self._masker.mask(request.body)
        # A miss is compared with the request at the same position in the command's last run.
        request = request._replace(body=masked.body, prompt_name=self._name, item=str(next(self._items)))
        return keyed(request, **self._context), masked

    def _mask_uncached(self, data: bytes | None) -> Masked | None:
        """JSON that is too loose to have a key may still be good enough for the provider."""
        with suppress(ValueError):
            check_nesting(text := (data or b"").decode("utf-8-sig"))
            if isinstance(body := json.loads(text), dict):
                return self._masker.mask(body)
        self.summary.left_unmasked()
        return None

    def _answer(self, request: Request, client: Exchange) -> None:
        uncacheable = request.policy.uncacheable
        attempt = None if uncacheable else Attempt(self._numbers.setdefault(request.key, Numbers()), client)
        if attempt and attempt.number > 1:
            request = keyed(request, **self._context, repeat=attempt.number)
        exchange = attempt.exchange() if attempt else client
        request = with_clues(request)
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

        masking = Masking(self._scanner, self.upstreams.token, send_secrets=self._flags.send_secrets)
        batch = read_batch(
            incoming, lambda model: route._replace(model=model), self._policy, masking, self._context, self._name
        )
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


def _api_at(address: Address) -> str:
    for name, api in APIS.items():
        if api.provider == address.provider and any(fnmatchcase(address.path, path) for path in api.paths):
            return name
    is_embedding = any(fnmatchcase(address.path, path) for path in EMBEDDING_PATHS.get(address.provider, ()))
    return _EMBEDDINGS if is_embedding else ""


def _has_prompt(address: Address) -> bool:
    return _api_at(address) not in ("", _EMBEDDINGS) or address.path.endswith(_UNCACHED_PROMPTS)


def _kind(address: Address) -> str:
    """A path without the IDs in it, so that the summary has one line for all of its kind."""
    path, colon, method = address.path.partition(":")
    steps = (step if fullmatch(r"[a-z_]{0,30}|v\d\w{0,5}", step) else "*" for step in path.split("/")[:6])
    return f"{address.provider}'s {'/'.join(steps)}{colon}{method[:30] if method.isalpha() else ''}"


def _check(value: Any, restored: Any, schema: Schema) -> None:
    check_schema(schema, "the request")
    check_restored(value, restored, schema)
