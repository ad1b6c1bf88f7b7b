"""What a server's error means: whether to try again, when, and what the user can do about it."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from modelcache.errors import CallError, TooLongError, UnreachableError
from modelcache.providers.fields import dig, list_at, text_at

_QUOTA_CODES = frozenset(
    {"insufficient_quota", "billing_not_active", "billing_error", "credit_balance_exhausted"}
    | {"organization_spend_limit_exceeded", "project_spend_limit_exceeded", "api_key_spend_limit_exceeded"}
    | {"organization_usage_limit_exceeded", "enforced_spend_limit_reached"}
)
# Anthropic reports an empty account or a customer's own limit as a plain 400, and OpenRouter its daily cap as a 429.
_QUOTA_WORDS = re.compile(r"credit balance is too low|reached your specified .{0,30}usage limits|free-models-per-day")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(prompt|input) is too long|request[ _]too[ _]large|input token count", re.I
)
_STRUCTURE = re.compile(
    r"response.?(format|mime)|output_(config|format)|schema|json.(mode|object)|grammar|structured", re.I
)
_BAD_KEY = re.compile(r"api.key", re.I)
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

    @property
    def words(self) -> str:
        return " ".join((self.said, *self.codes))


def find_failure(status: int, headers: Mapping[str, str], body: Any) -> Failure | None:
    """`body` is the parsed JSON, or the text if it is not JSON. None means that the server reported no error."""
    error = dig(body, "error") or dig(body, "choices", 0, "error") or dig(body, 0, "error")
    summary = f"HTTP {status}"
    if 200 <= status < 300:
        if not error:
            return None
        summary = f"an error inside an HTTP {status} reply"
        code = dig(error, "code")
        status = code if isinstance(code, int) else _STATUS_OF_TYPE.get(text_at(error, "type"), status)
    said = _words(error) or _words(body)
    codes = frozenset({text_at(error, "type"), text_at(error, "code"), text_at(error, "details", "error_code")})
    wait = _header_wait(headers)
    wait = _gemini_wait(error) if wait is None else wait
    out_of_credit = status == 402 and wait is None
    # Groq's daily limits roll, so one may free up in a moment.
    spent_for_today = status == 429 and "per day" in said and (wait is None or wait > 60)
    quota = spent_for_today or bool(
        out_of_credit or codes & _QUOTA_CODES or _QUOTA_WORDS.search(said) or _is_daily_quota(error)
    )
    # 501 and 505 say that the server can never do this, and no wait shrinks a request above a per-minute limit.
    passing = status in (402, 408, 409, 429) or (status >= 500 and status not in (501, 505))
    retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing and not _too_long(said))
    said = " ".join(filter(None, (said, text_at(error, "metadata", "raw"))))  # OpenRouter's upstream error.
    return Failure(summary, said, status, retryable, wait, quota, codes)


def error_type(failure: Failure) -> type[CallError]:
    if _is_too_long(failure):
        return TooLongError
    return UnreachableError if failure.retryable or failure.status == 404 or _is_bad_key(failure) else CallError


def remedy(failure: Failure, *, key_remedy: str, asked_for_structure: bool) -> str:
    status, words = failure.status, failure.words
    if not status:
        return "check the base URL, any proxy, and that the server is running"
    if 300 <= status < 400:
        return "a redirect is never followed, so set the base URL to the final address"
    if _is_bad_key(failure):
        return key_remedy
    if _is_too_long(failure):
        return "the prompt is too long for this model, so send less"
    if asked_for_structure and status != 429 and _STRUCTURE.search(words):
        return "the server refuses structured output, so try --structured-output json or off"
    if status in (404, 405):
        return "check the model's name and the base URL"
    if status == 429:
        return "lower --rpm or --jobs, or raise --retries"
    if failure.retryable or status >= 500:
        return "try again later, or raise --retries"
    if asked_for_structure and status in (400, 415, 422):
        return "check the model and its parameters, or try --structured-output json or off"
    return "check the model, its parameters and the key's permissions"


def _is_bad_key(failure: Failure) -> bool:
    return failure.status == 401 or (failure.status in (400, 403) and bool(_BAD_KEY.search(failure.words)))


def _is_too_long(failure: Failure) -> bool:
    return failure.status == 413 or _too_long(failure.words)


def _too_long(words: str) -> bool:
    return bool(_TOO_LONG.search(words))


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


def _is_daily_quota(error: Any) -> bool:
    violations = (violation for detail in list_at(error, "details") for violation in list_at(detail, "violations"))
    return any(period in text_at(violation, "quotaId") for violation in violations for period in ("PerDay", "Daily"))


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None
