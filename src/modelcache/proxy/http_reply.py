"""HTTP replies, in a form that any HTTP server can send."""

from collections.abc import Mapping
from typing import NamedTuple

from modelcache.base import jsontext
from modelcache.base.errors import CallError, ModelcacheError, UnansweredError, UsageError
from modelcache.cache.outcome import Outcome
from modelcache.protocols.apis import APIS
from modelcache.protocols.apis.recording import replay
from modelcache.protocols.request import Request

JSON = "application/json"
EVENT_STREAM = "text/event-stream"
# It goes with status 426, on which a client falls back to HTTP at once.
NO_WEBSOCKET = "WebSockets are not served; use HTTP"
# About one connection, and so not for the next.
HOP_HEADERS = frozenset(
    {"connection", "proxy-connection", "proxy-authorization", "keep-alive", "upgrade"}
    | {"content-length", "transfer-encoding", "te", "trailer"}
)

_LONGEST_HEADER = 500


class HttpReply(NamedTuple):
    status: int
    headers: dict[str, str]
    # None at the start of a stream whose pieces follow.
    body: bytes | None


class UpstreamError(CallError):
    """The provider answered with an error, which the client gets as it came."""

    def __init__(self, reply: HttpReply, why: str = "") -> None:
        super().__init__(f"the upstream answered HTTP {reply.status}" + (why and f": {why}"))
        self.http_reply = reply
        # Whether it is about what the request's body has, its unkeyed fields included.
        self.blames_body = reply.status in (400, 413, 422)


def hit_reply(request: Request, hit: Outcome) -> HttpReply:
    """The stored reply, as a stream if the request asks for one."""
    assert hit.reply
    body = replay(APIS[request.api], request.body, request.is_streamed, hit.reply.value)
    media_type = EVENT_STREAM if request.is_streamed else JSON
    return HttpReply(200, {"content-type": media_type, "x-modelcache": "hit", "x-modelcache-key": hit.key}, body)


def refusal(protocol: str, status: int, message: str, *, retry: bool = False) -> HttpReply:
    """An error of our own, in the protocol's form. Unless told not to, the SDKs retry any 409, 429 and 5xx."""
    text = jsontext.dumps(APIS[protocol].error_body(status, f"modelcache: {message}"))
    headers = {"content-type": JSON, "x-should-retry": str(retry).lower()}
    return HttpReply(status, headers, text.encode(errors="backslashreplace"))


def failure(protocol: str, error: ModelcacheError) -> HttpReply:
    """The provider's own error, or ours. Of ours, only a failed connection is worth another try."""
    if isinstance(error, UpstreamError):
        return error.http_reply
    status = 412 if isinstance(error, UnansweredError) else 400 if isinstance(error, UsageError) else 502
    return refusal(protocol, status, str(error), retry=error.retryable)


def with_verdict(reply: HttpReply, outcome: Outcome) -> HttpReply:
    """With the headers of a miss."""
    verdict = {"x-modelcache": "miss"}
    if outcome.key:
        verdict["x-modelcache-key"] = outcome.key
    if outcome.miss:
        verdict |= ascii_headers(
            {"x-modelcache-reason": outcome.miss.reason, "x-modelcache-detail": outcome.miss.detail}
        )
    return HttpReply(reply.status, {**reply.headers, **verdict}, reply.body)


def ascii_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Line breaks and all else that is not printable ASCII become escapes."""
    return {name: ascii(value[:_LONGEST_HEADER])[1:-1].replace("\\'", "'").strip() for name, value in headers.items()}
