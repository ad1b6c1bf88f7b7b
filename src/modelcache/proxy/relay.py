"""Passes the upstream's reply on as it comes, all but its end, and keeps what is needed to store it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from modelcache.base import jsontext
from modelcache.base.errors import CallError, ModelcacheError
from modelcache.base.jsontext import Json
from modelcache.base.limits import MAX_REPLY_BYTES
from modelcache.cache.outcome import Outcome
from modelcache.protocols.apis import APIS, streams
from modelcache.protocols.apis.recording import TOO_LARGE, Recording
from modelcache.protocols.request import Request
from modelcache.proxy.exchange import Exchange
from modelcache.proxy.http_reply import EVENT_STREAM, HOP_HEADERS, HttpReply, ascii_headers, hit_reply, with_verdict
from modelcache.proxy.key_guard import KeyGuard
from modelcache.upstream.transport import Stream

# Not `location`: a client that followed it would take its token there, and get an answer past the cache.
_PASSED_HEADERS = (
    *("content-type", "content-disposition", "retry-after", "x-should-retry", "request-id", "x-request-id"),
    *("x-ratelimit-", "anthropic-ratelimit-", "openai-processing-ms", "openai-poll-after-ms"),
)
_NEVER_PASSED = HOP_HEADERS | {"content-encoding", "set-cookie", "alt-svc"}
# A reply that is only passed on keeps its Content-Length up to this size.
_SMALL_BYTES = 1 << 16
# How many pieces of a reply that will not be stored may wait for a slow client.
_MAX_BACKLOG, _POLL_SECONDS = 64, 0.002


def passed_headers(stream: Stream, guard: KeyGuard, *, is_cached: bool = True) -> dict[str, str]:
    """The upstream's headers that the client gets: a few on a path that is cached, and nearly all on any other."""
    headers: dict[str, str] = {}
    for name, value in ((name.lower(), value) for name, value in stream.headers.items() if name.isascii()):
        if is_cached and name.startswith(_PASSED_HEADERS):
            headers |= ascii_headers({name: guard.whole(value.encode()).decode()})
        elif not is_cached and name not in _NEVER_PASSED:
            headers[name] = " ".join(guard.whole(value.encode("latin-1")).decode("latin-1").split())
    return headers


class Relay:
    def __init__(self, request: Request, miss: Outcome, exchange: Exchange) -> None:
        self.status = 0
        self.broken_by: ModelcacheError | None = None
        self.request, self._miss, self.exchange = request, miss, exchange
        self.api = APIS[request.api or request.route.protocol]
        self._headers: dict[str, str] = {}
        self._has_begun = self._has_events = False
        self._recording: Recording | None = None
        # All that the client has not been sent yet.
        self._end = bytearray()

    def read(self, stream: Stream, guard: KeyGuard, deadline: float) -> None:
        self.status, self._end = stream.status, bytearray()
        self._headers = passed_headers(stream, guard, is_cached=bool(self.request.api))
        length = stream.headers.get("content-length", "")
        if self.exchange.method == "HEAD" and length.isdecimal():
            self._headers["content-length"] = length
        elif self.status == 200 and self._headers.get("content-type", "").lower().startswith(EVENT_STREAM):
            self._has_events = True
            self._recording = Recording(self.api, self.request.body) if self.request.api else None
            self._pass(self._until_end(guard.events(streams.split(stream.chunks))), deadline)
        elif self.request.api or self.status != 200 or (length.isdecimal() and int(length) <= _SMALL_BYTES):
            self._hold(stream.chunks, guard, deadline)
        else:
            self._pass(guard.pieces(stream.chunks), deadline)

    def value(self) -> Json:
        """The reply as an entry would hold it. Raises ValueError for one that could not be given back as it came."""
        if self._recording:
            return self._recording.value()
        if self._has_begun:
            raise ValueError(TOO_LARGE)
        if not isinstance(value := jsontext.loads(self._end.decode()), dict):
            raise ValueError("it is not a JSON object")
        return self.api.for_entry(self.request.body, value)

    def said(self) -> Json:
        """As much of the reply as can be read, whatever is wrong with it."""
        said = self._recording.so_far() if self._recording else None
        if not self._has_begun:
            with suppress(ValueError):
                said = jsontext.loads(self._end.decode(), strict=False)
        return said if isinstance(said, dict) else {}

    def is_forgotten(self) -> bool:
        """Whether the provider has refused the request for an ID that it does not know."""
        is_refused = self.status in (400, 404) and not (self._has_begun or self.broken_by)
        return is_refused and self.api.is_forgotten(self.request.body, self._end.decode(errors="replace"))

    def plain_reply(self) -> HttpReply:
        return HttpReply(self.status, self._headers, bytes(self._end))

    def finish(self, outcome: Outcome) -> Outcome:
        """Send the end of the reply, now that it is stored, or all of one that took no call."""
        self.exchange.turns.note(self.request, outcome)
        self.exchange.ended(outcome)
        send, error, miss = self.exchange.send, outcome.error, outcome.miss
        if self._has_begun:
            if not self.broken_by:
                send(bytes(self._end))
            else:
                send(self.api.error_event(f"modelcache: {self.broken_by}") if self._has_events else self.broken_by)
            send(None)
        elif self.status and not self.broken_by:
            told = miss._replace(detail=f"{miss.detail}; not stored: {error}") if miss and error else miss
            send(with_verdict(self.plain_reply(), outcome._replace(miss=told)))
        elif error and miss:
            is_told = self.broken_by or miss.detail in str(error)
            error = self.broken_by or (error if is_told else type(error)(f"{error} (miss: {miss.detail})"))
            send(with_verdict(self.exchange.failure(self.request.route.protocol, error), outcome))
        else:
            send(hit_reply(self.request, outcome))
        return outcome

    def _hold(self, chunks: Iterator[bytes], guard: KeyGuard, deadline: float) -> None:
        held = bytearray()
        for chunk in chunks:
            held += chunk
            if len(held) > MAX_REPLY_BYTES:
                return self._pass(guard.pieces(chain([bytes(held)], chunks)), deadline)
        self._end += guard.whole(bytes(held))
        return None

    def _pass(self, pieces: Iterable[bytes], deadline: float) -> None:
        exchange, recording, self._has_begun = self.exchange, self._recording, True
        exchange.send(with_verdict(HttpReply(self.status, self._headers, None), self._miss))
        for piece in pieces:
            exchange.send(piece)
            if recording and not (recording.fault or self.request.policy.uncacheable):
                continue  # Waiting for the client would hold the entry's lock.
            while not (is_gone := exchange.is_gone()) and exchange.backlog() > _MAX_BACKLOG:
                if time.monotonic() > deadline:
                    raise CallError("the client did not read the reply in time")
                time.sleep(_POLL_SECONDS)
            # A client may leave as soon as it has what it wants, which for other paths is no failure.
            if is_gone and self.request.api:
                raise CallError("the client hung up on a reply that would not be stored")
            if is_gone:
                return

    def _until_end(self, events: Iterable[bytes]) -> Iterator[bytes]:
        recording = self._recording
        for raw in events:
            if recording:
                recording.add(raw)
            if not (recording and recording.joiner.ended):
                yield raw
                continue
            self._end += raw
            if not recording.joiner.reads_on:
                self._end += b"\n" * raw.endswith(b"\r\n\r")  # A read may have ended inside the last CRLF.
                return
            if recording.fault:
                yield bytes(self._end)
                self._end.clear()
