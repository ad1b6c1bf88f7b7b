"""What an entry holds of a client's reply, and how it is given back.

The value is a plain reply. A stream that the plain reply would not give back is kept beside it, as it came.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from modelcache.base import jsontext
from modelcache.base.errors import ContractError, ReplyError
from modelcache.base.jsontext import Json, dig, without
from modelcache.base.limits import MAX_REPLY_BYTES
from modelcache.base.units import format_size
from modelcache.protocols.apis import streams
from modelcache.protocols.apis.api import Api, wants_usage

# Has the stream's `text`, whether it was asked `with_usage`, and whether the plain reply `is_exact`.
STREAM = "modelcache_stream"
# Marks a reply whose IDs the provider has been seen not to know.
FORGOTTEN = "modelcache_forgotten"
TOO_LARGE = f"it is over the limit of {format_size(MAX_REPLY_BYTES)} for an entry"
# A token takes some 300 bytes in a stream, and 4 once it is joined.
_LONGEST_JOINED = 20 * MAX_REPLY_BYTES
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class Recording:
    """Takes one stream, event by event."""

    def __init__(self, api: Api, body: Json) -> None:
        self._api, self._body = api, body
        self.joiner = api.joiner(body)
        # Why it cannot be stored, once that is known.
        self.fault = ""
        self._events: list[bytes] = []
        self._size = 0

    def add(self, raw: bytes) -> None:
        self._size += len(raw)
        if self._size > _LONGEST_JOINED:
            self.fault = TOO_LARGE
            return
        if self._size <= MAX_REPLY_BYTES:
            self._events.append(raw)
        try:
            if (event := streams.parse(raw)) and event.data:
                self.joiner.add(event)
        except _MALFORMED:
            self.fault = self.fault or "one of its events is malformed"

    def so_far(self) -> Json:
        """What can be joined of it, however it ended."""
        with suppress(*_MALFORMED, ReplyError):
            return self.joiner.reply()
        return {}

    def value(self) -> Json:
        """Raises ValueError for a stream that cannot be stored, and ReplyError for one that is incomplete."""
        if self.fault:
            raise ValueError(self.fault)
        if not self.joiner.ended:
            raise ReplyError("the stream broke off before its last event")
        try:
            reply = self._api.for_entry(self._body, self.joiner.reply())
        except _MALFORMED:
            raise ValueError("its events do not make a whole reply") from None
        is_exact = self.joiner.is_exact
        if (self.joiner.keeps_events or not is_exact) and self._size <= MAX_REPLY_BYTES:
            sent = _with_replies(self._api, b"".join(self._events), partial(self._api.for_entry, self._body))
            kept = {"text": sent.decode(), "with_usage": wants_usage(self._body), "is_exact": is_exact}
            return {**reply, STREAM: kept}
        if not is_exact or len(jsontext.dumps(reply).encode()) > MAX_REPLY_BYTES:
            raise ValueError(TOO_LARGE)
        return reply


def check_servable(body: Json, is_streamed: bool, stored: Any) -> None:
    """Raises ContractError if an entry with this request's key still cannot answer it."""
    if dig(stored, FORGOTTEN):
        raise ContractError("the provider has forgotten its ID, which a later request needs")
    if dig(stored, STREAM, "is_exact") is False and not (is_streamed and _fits(body, stored)):
        raise ContractError("it is a stream that can be given only as it came, to a request with the same options")


def replay(api: Api, body: Json, is_streamed: bool, stored: Json) -> bytes:
    if STREAM in stored:
        if is_streamed and _fits(body, stored):
            return _with_replies(api, stored[STREAM]["text"].encode(), partial(api.for_client, body))
        stored = without(stored, STREAM)
    if is_streamed:
        return b"".join(api.as_stream(body, stored))
    return jsontext.dumps(api.for_client(body, stored)).encode()


def kept_events(stored: Json) -> Iterator[Any]:
    """The data of each event that was kept as it came."""
    for raw in streams.split([stored[STREAM]["text"].encode()] if STREAM in stored else []):
        if event := streams.parse(raw):
            yield _parsed(event.data)


def _fits(body: Json, stored: Json) -> bool:
    return bool(dig(stored, STREAM, "with_usage") == wants_usage(body))


def _with_replies(api: Api, stream: bytes, change: Callable[[Json], Json]) -> bytes:
    """The stream with `change` applied to each whole reply that its events hold."""
    if not (field := api.echo_field):
        return stream
    events = []
    for raw in streams.split([stream]):
        event = streams.parse(raw) if f'"{field}"'.encode() in raw else None
        if event and isinstance(reply := dig(data := _parsed(event.data), field), dict):
            raw = streams.encode({**data, field: change(reply)}, event.name)
        events.append(raw)
    return b"".join(events)


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return jsontext.loads(text)
    return text
