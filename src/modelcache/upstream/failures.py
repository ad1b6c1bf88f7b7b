"""What a server's error means: whether to try again, when, and what the user can do about it."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.errors import CallError, ContractError, RateLimitError, ReplyError, TooLongError, UnreachableError
from modelcache.base.jsontext import dig, list_at, text_at
from modelcache.base.wording import option
from modelcache.protocols import load_protocol
from modelcache.protocols.fields import cut_off
from modelcache.protocols.route import Route
from modelcache.upstream import quotas
from modelcache.upstream.credentials import key_remedy
from modelcache.upstream.routes import WORKSPACE_VARIABLE
from modelcache.upstream.transport import Response

_FILTER_CODES = frozenset(
    {"content_filter", "ResponsibleAIPolicyViolation", "content_policy_violation", "data_inspection_failed"}
)
_FILTER_WORDS = re.compile(r"content management policy|(prompt|input) was flagged")
_CAP_REACHED = "max completion tokens reached"
# Ollama answers 500 to these mistakes in a request.
_BAD_REQUEST = re.compile(r'^option ".*" must be of|^invalid JSON schema in format')
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(prompt|input) is too long|request[ _]too[ _]large|input token count", re.I
)
_STRUCTURE = re.compile(
    r"response.?(format|mime)|output_(config|format)|schema|json.(mode|object)|grammar|structured", re.I
)
_BAD_KEY = re.compile(r"api.key", re.I)
_CODE_PATHS = (("type",), ("code",), ("details", "error_code"), ("innererror", "code"))
# For errors that arrive inside a 200 with no number.
_STATUS_OF_TYPE = {"rate_limit_error": 429, "rate_limit_exceeded": 429, "overloaded_error": 529, "server_error": 500}


class Failure(NamedTuple):
    summary: str
    said: str = ""  # The server's words, which may echo a key.
    status: int = 0  # 0 if no reply arrived.
    retryable: bool = False
    wait: float | None = None
    quota: bool = False
    codes: frozenset[str] = frozenset()
    generation: str | None = None  # The model's text, if that is what the server found fault with.

    @property
    def words(self) -> str:
        return " ".join((self.said, *self.codes))


def read_response(response: Response) -> tuple[Any, Failure | None]:
    try:
        body = jsontext.loads(response.body.decode(), strict=False)  # Servers put -Infinity in logprobs.
    except ValueError:
        body = response.body.decode(errors="replace")
    return body, _find_failure(response.status, response.headers, body)


def _find_failure(status: int, headers: Mapping[str, str], body: Any) -> Failure | None:
    """`body` is the parsed JSON, or the text if it is not JSON. None means that the server reported no error."""
    error = dig(body, "error") or dig(body, "choices", 0, "error") or dig(body, 0, "error")
    summary = f"HTTP {status}"
    if 200 <= status < 300:
        if not error:
            return None
        summary = f"an error inside an HTTP {status} reply"
        code = dig(error, "code")
        status = code if isinstance(code, int) else _STATUS_OF_TYPE.get(text_at(error, "type"), status)
    if not (error or _words(body)):
        error = dig(body, "errors", 0)  # Cloudflare sends a list.
    said = _words(error) or _words(body)
    error = error or body  # Some servers put its fields at the top.
    codes = frozenset(text_at(error, *path) for path in _CODE_PATHS)
    wait = _header_wait(headers)
    wait = _gemini_wait(error) if wait is None else wait
    if "json_validate_failed" in codes or dig(error, "failed_generation") is not None:
        return Failure(summary, said, status, generation=text_at(error, "failed_generation"))
    quota = quotas.is_used_up(status, error, codes, wait)
    # 501 and 505 say that the server can never do this, and no wait shrinks a request above a per-minute limit.
    passing = status in (402, 408, 409, 429) or (status >= 500 and status not in (501, 505))
    passing = passing and not (_TOO_LONG.search(said) or _BAD_REQUEST.search(said))
    retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing)
    said = " ".join(filter(None, (said, text_at(error, "metadata", "raw"))))  # OpenRouter's upstream error.
    return Failure(summary, said, status, retryable, wait, quota, codes)


def reply_error(failure: Failure, quoted: str) -> ReplyError | None:
    """Some servers report a bad or filtered reply as an HTTP error. `quoted` is their words, made safe to print."""
    if failure.generation is None:
        if failure.retryable or not (failure.codes & _FILTER_CODES or _FILTER_WORDS.search(failure.said)):
            return None
        return ReplyError(f"a content filter blocked the request; change the prompt or the model. It said: {quoted}")
    if failure.generation.startswith(_CAP_REACHED) or _CAP_REACHED in failure.said:
        return cut_off(_CAP_REACHED)
    return ContractError(f'the server found it not valid under the schema ("{quoted}")')


def error_type(failure: Failure) -> type[CallError]:
    if _is_too_long(failure):
        return TooLongError
    if failure.status == 429:
        return RateLimitError
    return UnreachableError if failure.retryable or failure.status == 404 or _is_bad_key(failure) else CallError


def remedy(failure: Failure, route: Route, *, asked_for_structure: bool) -> str:
    status, words = failure.status, failure.words
    if not status:
        return "check the base URL, any proxy, and that the server is running"
    if 300 <= status < 400:
        return "a redirect is never followed, so set the base URL to the final address"
    if route.provider == "anthropic" and status in (400, 403) and "workspace" in words:
        return f"set {WORKSPACE_VARIABLE} to a workspace that the key may use"
    if _is_bad_key(failure):
        return key_remedy(route)
    own_remedy = getattr(load_protocol(route.protocol), "remedy", None)
    if own_remedy and (advice := own_remedy(status, _is_too_long(failure))):
        return str(advice)
    if _is_too_long(failure):
        return "the prompt is too long for this model, so send less"
    if asked_for_structure and status != 429 and _STRUCTURE.search(words):
        return f"the server refuses structured output, so try {option('structured_output')} json or off"
    if status in (404, 405):
        return "check the model's name and the base URL"
    if status == 429:
        return f"lower {option('rpm')} or {option('jobs')}, or raise {option('retries')}"
    if failure.retryable or (status >= 500 and not _BAD_REQUEST.search(failure.said)):
        return f"try again later, or raise {option('retries')}"
    if asked_for_structure and status in (400, 415, 422):
        return f"check the model and its parameters, or try {option('structured_output')} json or off"
    return "check the model, its parameters and the key's permissions"


def _is_bad_key(failure: Failure) -> bool:
    return failure.status == 401 or (failure.status in (400, 403) and bool(_BAD_KEY.search(failure.words)))


def _is_too_long(failure: Failure) -> bool:
    return failure.status == 413 or bool(_TOO_LONG.search(failure.words))


def _words(error: Any) -> str:
    found = error if isinstance(error, str) else dig(error, "message") or dig(error, "detail")
    return str(found or "")


def _header_wait(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := _number(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    if (seconds := _number(written := headers.get("retry-after", ""))) is not None:
        return seconds
    try:
        moment = parsedate_to_datetime(written)
    except (ValueError, OverflowError):
        return None
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())


def _gemini_wait(error: Any) -> float | None:
    delays = (text_at(detail, "retryDelay") for detail in list_at(error, "details"))
    return _number(next(filter(None, delays), "").removesuffix("s"))


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None
