"""Call a model: one deadline, retries for what can succeed, and errors that are safe to print."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from modelcache.base import jsontext
from modelcache.base.errors import (
    CallError,
    ContractError,
    CutOffError,
    ModelcacheError,
    QuotaError,
    RateLimitError,
    ReplyError,
    TooLongError,
    UnreachableError,
    mending,
)
from modelcache.base.reply import Reply
from modelcache.base.retries import TryAgain, with_retries
from modelcache.base.units import format_duration, plural
from modelcache.base.wording import option
from modelcache.protocols import load_protocol
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.upstream.budget import Budget
from modelcache.upstream.caps import Cap, KnownLimits, Limit
from modelcache.upstream.credentials import Credentials
from modelcache.upstream.failures import Failure, error_type, read_response, remedy, reply_error
from modelcache.upstream.ollama_server import OllamaServers
from modelcache.upstream.transport import Body, DeadlineError, Transport, TransportError

# A server that asks for this long a wait is out of quota, whatever it calls it.
QUOTA_WAIT = 3600.0
_LONGEST_QUOTE = 300
_HIGHER_LIMIT = "use a model or a plan with a higher limit"

# It is told the cost of each reply as that arrives, before anyone has judged it.
Pay = Callable[[Reply], None]


class _CapRefusedError(Exception):
    def __init__(self, what: str, limit: Limit) -> None:
        super().__init__(what)
        self.limit = limit


class ModelClient:
    """Safe to share between threads."""

    def __init__(self, env: Mapping[str, str], timeout: float, connections: int, warn: Callable[[str], None]) -> None:
        self._env, self._timeout, self._warn = env, timeout, warn
        self._transport = Transport(env, connections=connections)
        self._limits: dict[tuple[str, str], KnownLimits] = {}
        self._ollama = OllamaServers(self._transport)

    def complete(self, request: Request, budget: Budget, retries: int, pay: Pay) -> Reply:
        """The request may go out with a lower cap than it has, if that is all that the server will take."""
        route = request.route
        credentials = Credentials(route, self._env)
        cap = Cap(request, self._limits.setdefault((route.name, request.url), KnownLimits()))
        setback = None
        while True:
            try:
                with mending(setback), cap.turn():
                    return self._send(cap, credentials, budget, retries, pay)
            except _CapRefusedError as refusal:
                if not cap.lower(refusal.limit):
                    raise _no_cap_fits(refusal, cap) from None
                setback = RateLimitError(str(refusal))
                self._warn(f"{route.name}: {cap}; asking again")
            except (CutOffError, CallError) as error:
                raise (_with_lowered_cap(error, cap) if cap.limit else error) from None

    def close(self) -> None:
        self._transport.close()

    def _send(self, cap: Cap, credentials: Credentials, budget: Budget, retries: int, pay: Pay) -> Reply:
        """The deadline covers the tries and the waits between them, but no wait for the budget."""
        route, spent, tries = cap.request.route, 0.0, 0
        failure = Failure("")

        def attempt(retried: int) -> Reply:
            nonlocal spent, tries, failure
            budget.spend()
            started = time.monotonic()
            result = self._attempt(cap.request, credentials, started + self._timeout - spent, pay)
            if isinstance(result, Reply):
                return result
            spent, tries, failure = spent + time.monotonic() - started, retried + 1, result
            if isinstance(error := _error_for(failure, cap, credentials, tries), QuotaError):
                budget.refund()
            raise TryAgain(error, failure.wait) if failure.retryable and isinstance(error, CallError) else error

        def pause(seconds: float) -> None:
            nonlocal spent
            if (spent := spent + seconds) >= self._timeout:
                asked = f"the server asks for a wait of {format_duration(failure.wait)}, and " if failure.wait else ""
                what = _described(route, failure, credentials, tries)
                raise UnreachableError(f"{what}; {asked}no time is left to try again, so raise {option('timeout')}")
            self._warn(f"{route.name}: {failure.summary}; retry {tries} of {retries} in {seconds:.1f}s")
            budget.pause(seconds)

        return with_retries(attempt, retries, pause)

    def _attempt(self, request: Request, credentials: Credentials, deadline: float, pay: Pay) -> Reply | Failure:
        route, started = request.route, time.monotonic()
        headers = {"content-type": "application/json", **request.headers, **credentials.headers}
        url, data = credentials.with_secret_query(request.url), Body(jsontext.dumps(request.body).encode())
        try:
            if failure := self._ollama.check_version(route, credentials, deadline):
                return failure
            build = self._ollama.build(request, credentials)
            response = self._transport.request(
                "POST", url, headers=headers, data=data, timeout=deadline - time.monotonic()
            )
        except TransportError as error:
            if data.is_sent:  # The provider may bill it, for tokens that nobody here can count.
                pay(Reply(None, seconds=time.monotonic() - started, tariff=request.tariff))
            if isinstance(error, DeadlineError):
                message = f"{route.name}: no complete reply within {self._timeout:g}s; raise {option('timeout')}"
                raise UnreachableError(message) from None
            summary = _quoted(credentials.hide(str(error)))
            if not error.retryable:
                raise UnreachableError(f"{route.name}: {summary}") from None
            return Failure(summary, retryable=True)
        body, failure = read_response(response)
        cost = load_protocol(route.protocol).with_usage(None, body if isinstance(body, dict) else {})
        model = "" if (names_key := credentials.appear_in(cost.model)) else _quoted(cost.model)
        cost = cost._replace(model=model, seconds=time.monotonic() - started, tariff=request.tariff)
        # An error is free, unless it shows that the model ran.
        was_run = failure.generation is not None if failure else isinstance(body, dict)
        if was_run or cost.input_tokens or cost.output_tokens:
            pay(cost)
        if failure:
            return failure
        text = _text(request, body, credentials, version := model and model + build(body))
        # Blanking the key would pass off a changed reply as the model's own.
        if names_key or credentials.appear_in(text):
            raise ReplyError(
                f"{route.name}: the reply contains the route's API key, so it was dropped; check the server"
            )
        return cost._replace(value=text, model=version)


def _described(route: Route, failure: Failure, credentials: Credentials, tries: int) -> str:
    said = _quoted(credentials.hide(failure.said))
    what = f"{route.name}: {failure.summary}" + (f" after {plural(tries, 'try', 'tries')}" if tries > 1 else "")
    return f'{what} ("{said}")' if said else what


def _error_for(failure: Failure, cap: Cap, credentials: Credentials, tries: int) -> Exception:
    route = cap.request.route
    what = _described(route, failure, credentials, tries)
    if error := reply_error(failure, _quoted(credentials.hide(failure.said))):
        if isinstance(error, ContractError):  # Its words and its text go back to the model.
            error.reply = Reply(credentials.hide(failure.generation or ""))
            return error
        return type(error)(f"{route.name}: {error}")
    if failure.wait and failure.wait >= QUOTA_WAIT and (failure.retryable or failure.status == 429):
        wait = format_duration(failure.wait)
        return QuotaError(f"{what}; the quota is used up for the next {wait}, so wait or use another model")
    if failure.quota:
        return QuotaError(f"{what}; the quota is used up, so wait, add credit or use another model")
    if not failure.retryable and (limit := cap.limit_in(failure.said)):
        return _CapRefusedError(what, limit)
    structured = load_protocol(route.protocol).asks_for_structure(cap.request.body)
    return error_type(failure)(f"{what}; {remedy(failure, route, asked_for_structure=structured)}")


def _with_lowered_cap(error: CutOffError | CallError, cap: Cap) -> ModelcacheError:
    if isinstance(error, CallError):
        return type(error)(f"{error} ({cap})")
    cut = CutOffError(f"{cap.request.route.name}: the reply was cut off after {cap}; ask for less, or {_HIGHER_LIMIT}")
    cut.model = error.model
    return cut


def _no_cap_fits(refusal: _CapRefusedError, cap: Cap) -> CallError:
    limit = refusal.limit
    if cap.limit:
        why = f"{cap}, and the request is still refused"
    elif limit.prompt_tokens:
        why = f"the prompt is too long: it takes about {limit.prompt_tokens:,} of {limit}, too much for any max_tokens"
    else:
        why = f"max_tokens cannot be made to fit {limit}"
    if limit.prompt_tokens:
        return TooLongError(f"{refusal}; {why}, so send less, or {_HIGHER_LIMIT}")
    return CallError(f"{refusal}; {why}, so set a lower max_tokens, or {_HIGHER_LIMIT}")


def _text(request: Request, body: Any, credentials: Credentials, version: str) -> str:
    try:
        if not isinstance(body, dict):
            raise CallError(
                f"the server's answer is not a JSON object; check the base URL. It sent: {body or 'nothing'}"
            )
        return load_protocol(request.route.protocol).read_text(request.body, body)
    except ModelcacheError as error:
        named = type(error)(f"{request.route.name}: {_quoted(credentials.hide(str(error)))}")
        if isinstance(named, ReplyError):
            named.model = version
        raise named from None


def _quoted(text: str) -> str:
    """A server's words as one short line that cannot steer a terminal."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * _LONGEST_QUOTE]).split())
    return line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "..."
