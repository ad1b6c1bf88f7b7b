"""Call a model: one deadline, retries for what can succeed, and errors that are safe to print."""

import random
import time
from collections.abc import Callable, Mapping
from typing import Any

from modelcache import jsontext
from modelcache.errors import CallError, ModelcacheError, QuotaError, ReplyError, UnreachableError
from modelcache.providers import Wire, load_protocol, ollama
from modelcache.providers.credentials import Credentials, key_remedy
from modelcache.providers.failures import Failure, error_type, find_failure, remedy
from modelcache.providers.fields import text_at
from modelcache.providers.routes import Route
from modelcache.question import Reply
from modelcache.transport import DeadlineError, Transport, TransportError
from modelcache.units import format_duration, plural

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 8.0
# A server that asks for this long a wait is out of quota, whatever it calls it.
QUOTA_WAIT = 3600.0
_LONGEST_QUOTE = 300


class ModelClient:
    """Safe to share between threads. `before_request` runs before every HTTP request, outside the deadline."""

    def __init__(
        self,
        env: Mapping[str, str],
        *,
        timeout: float,
        retries: int,
        connections: int = 1,
        before_request: Callable[[], None] = lambda: None,
        warn: Callable[[str], None] = lambda _: None,
        pause: Callable[[float], None] = time.sleep,
    ) -> None:
        self._env = env
        self._timeout = timeout
        self._retries = retries
        self._before_request = before_request
        self._warn = warn
        self._pause = pause
        self._transport = Transport(env, connections=connections)

    def complete(self, route: Route, wire: Wire) -> Reply:
        credentials = Credentials(route, self._env)
        spent, retried = 0.0, 0
        while True:
            self._before_request()
            started = time.monotonic()
            outcome = self._attempt(route, wire, credentials, self._timeout - spent)
            seconds = time.monotonic() - started
            if isinstance(outcome, Reply):
                return outcome._replace(seconds=seconds)
            wait = _backoff(outcome.wait, retried)
            spent += seconds + wait
            if error := self._final_error(outcome, route, wire, credentials, retried, spent):
                raise error
            retried += 1
            self._warn(f"{route.name}: {outcome.summary}; retry {retried} of {self._retries} in {wait:.1f}s")
            self._pause(wait)

    def _attempt(self, route: Route, wire: Wire, credentials: Credentials, seconds: float) -> Reply | Failure:
        headers = {"content-type": "application/json", **wire.headers, **credentials.headers}
        url, data = credentials.signed(wire.url), jsontext.dumps(wire.body).encode()
        try:
            response = self._transport.request("POST", url, headers=headers, data=data, timeout=seconds)
        except DeadlineError:
            message = f"{route.name}: no complete reply within {self._timeout:g}s; raise --timeout"
            raise UnreachableError(message) from None
        except TransportError as error:
            summary = _quoted(credentials.hide(str(error)))
            if not error.retryable:
                raise UnreachableError(f"{route.name}: {summary}") from None
            return Failure(summary, retryable=True)
        body = _parsed(response.body)
        return find_failure(response.status, response.headers, body) or _read(route, wire, body, credentials)

    def _final_error(
        self, failure: Failure, route: Route, wire: Wire, credentials: Credentials, retried: int, spent: float
    ) -> ModelcacheError | None:
        """The error that ends the call, or None if it should be tried again."""
        what = f"{route.name}: {failure.summary}" + (f" after {plural(retried + 1, 'try', 'tries')}" if retried else "")
        if failure.said:
            what += f' ("{_quoted(credentials.hide(failure.said))}")'
        if failure.wait and failure.wait >= QUOTA_WAIT and (failure.retryable or failure.status == 429):
            wait = format_duration(failure.wait)
            return QuotaError(f"{what}; the quota is used up for the next {wait}, so wait or use another model")
        if failure.quota:
            return QuotaError(f"{what}; the quota is used up, so wait, add credit or use another model")
        if not failure.retryable or retried >= self._retries:
            structured = load_protocol(route.protocol).asks_for_structure(wire.body)
            advice = remedy(failure, key_remedy=key_remedy(route), asked_for_structure=structured)
            return error_type(failure)(f"{what}; {advice}")
        if spent >= self._timeout:
            asked = f"the server asks for a wait of {format_duration(failure.wait)}, and " if failure.wait else ""
            return UnreachableError(f"{what}; {asked}no time is left to try again, so raise --timeout")
        return None


def _read(route: Route, wire: Wire, body: Any, credentials: Credentials) -> Reply:
    try:
        if not isinstance(body, dict):
            raise CallError(
                f"the server's answer is not a JSON object; check the base URL. It sent: {body or 'nothing'}"
            )
        reply = load_protocol(route.protocol).read_reply(body)
        if route.provider == "ollama":
            ollama.check_prompt_was_read(wire.body, reply.input_tokens)
    except ModelcacheError as error:
        named = type(error)(f"{route.name}: {_quoted(credentials.hide(str(error)))}")
        if isinstance(named, ReplyError) and not credentials.appear_in(model := _reported_model(body)):
            named.model = _quoted(model)
        raise named from None
    # Blanking the key would pass off a changed reply as the model's own.
    if credentials.appear_in(reply.value) or credentials.appear_in(reply.model):
        raise ReplyError(f"{route.name}: the reply contains the route's API key, so it was dropped; check the server")
    return reply._replace(model=_quoted(reply.model))


def _reported_model(body: Any) -> str:
    return text_at(body, "model") or text_at(body, "modelVersion")


def _parsed(data: bytes) -> Any:
    try:
        return jsontext.loads(data.decode(), strict=False)  # Servers put -Infinity in logprobs.
    except ValueError:
        return data.decode(errors="replace")


def _backoff(asked: float | None, retried: int) -> float:
    """Jitter keeps parallel jobs from coming back together. It never shortens a wait that the server asked for."""
    if asked is not None:
        return asked + random.uniform(0, min(asked / 4, 1))
    return min(FIRST_BACKOFF * 2.0 ** min(retried, 10), LONGEST_BACKOFF) * random.uniform(0.75, 1)


def _quoted(text: str) -> str:
    """A server's words as one short line that cannot steer a terminal."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * _LONGEST_QUOTE]).split())
    return line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "..."
