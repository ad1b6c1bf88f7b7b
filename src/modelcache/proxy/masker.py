"""Masks the requests of one command, or of one namespace at the gate, and restores their replies."""

import json
import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from modelcache.base import jsontext
from modelcache.base.digests import digest
from modelcache.base.jsontext import Json, list_at, text_at
from modelcache.base.units import plural
from modelcache.masking import marks
from modelcache.masking.conversation import Conversation, Hidden
from modelcache.masking.placeholders import EMAIL, SECRET, VOLATILE
from modelcache.masking.secrets import SecretScanner
from modelcache.masking.span import Span
from modelcache.proxy.exchange import Exchange, Part
from modelcache.proxy.http_reply import EVENT_STREAM, HttpReply, ascii_headers
from modelcache.proxy.masked_fields import unsealed_texts
from modelcache.proxy.masked_reply import Restorer, restored_data
from modelcache.proxy.masked_request import mask_body

_MAX_REMEMBERED = 10_000
_NO_BODY: Json = {}
# Numbers for a conversation of unknown past start after one of these, picked by its ID.
_NUMBER_BLOCKS = range(1000, 10_000_000, 1000)
_NOUNS = {SECRET: ("secret", "secrets"), EMAIL: ("e-mail address", "e-mail addresses")}
_NOUNS |= {VOLATILE: ("volatile value", "volatile values")}
# Fields that bring in pictures, sound or documents, which the model reads and masking does not.
_FILES = frozenset(
    {"image_url", "file_url", "file_data", "file_id", "input_audio", "video_url", "source"}
    | {"inlineData", "inline_data", "fileData"}
)


class _Blind(SecretScanner):
    def find(self, text: str) -> list[Span]:
        return []


class Masker:
    """Safe to share between threads. With no scanner, it hides only what the patterns match."""

    def __init__(
        self, scanner: SecretScanner | None, patterns: Sequence[tuple[str, str]] = (), emails: str = "mask"
    ) -> None:
        self._hides_private, self.is_idle = scanner is not None, not (scanner or patterns)
        self._empty = Conversation(scanner or _Blind({}), patterns, emails=emails if scanner else "send")
        # A request may name earlier turns in place of repeating them, and the model still knows their placeholders.
        self._tables: OrderedDict[str, Conversation] = OrderedDict()
        self._lock = threading.Lock()

    def mask(self, body: Json) -> "Masked":
        past = past_of(body)
        table = self._tables.get(past, self._empty).fork()
        if past and past not in self._tables:
            # Other commands may have added to a conversation, whereas a reply's ID must give the same key again.
            draw = os.urandom(8).hex() if body.get("conversation") else digest(past)
            table.number_after(_NUMBER_BLOCKS[int(draw, 16) % len(_NUMBER_BLOCKS)])
        masked = body if self.is_idle else mask_body(body, table)
        if body.get("conversation") and table.hides_anything:
            self._remember(past, table)
        return Masked(body, masked, table, self._remember, self._hides_private)

    def named_in(self, path: str) -> "Masked | None":
        """For a request that fetches an earlier reply by its ID."""
        table = next(filter(None, map(self._tables.get, path.split("/"))), None)
        return Masked(_NO_BODY, _NO_BODY, table, self._remember, self._hides_private) if table else None

    def _remember(self, name: str, table: Conversation) -> None:
        with self._lock:
            self._tables[name] = table
            self._tables.move_to_end(name)
            if len(self._tables) > _MAX_REMEMBERED:
                self._tables.popitem(last=False)


class Masked:
    """One request as it is keyed and sent, and the way back for its reply."""

    def __init__(
        self,
        original: Json,
        body: Json,
        table: Conversation,
        remember: Callable[[str, Conversation], None],
        hides_private: bool,
    ) -> None:
        self.body, self.is_changed, self.hidden = body, body is not original, table.hidden()
        self._original, self._table, self._remember, self._hides_private = original, table, remember, hides_private

    def exchange(self, exchange: Exchange) -> Exchange:
        """The exchange that sends the masked body, and gives the client the restored reply."""
        # The escapes keep half of a surrogate pair, with which a client may have cut a text.
        data = json.dumps(self.body, ensure_ascii=False, separators=(",", ":")) if self.is_changed else ""
        return exchange._replace(
            data=data.encode(errors="backslashreplace") or exchange.data,
            send=self._sender(exchange.send) if self.hidden else exchange.send,
            restored=lambda value: restored_data(value, self._table),
            changed_placeholder=self._changed_placeholder,
            may_have_given=self._may_have_given,
        )

    def _changed_placeholder(self, reply: Json) -> str:
        if not self.hidden:
            return ""
        said = self._table.put_back("\0".join(unsealed_texts(reply)), lambda *_: "\0")
        if traces := marks.traces_in(said):
            traces -= marks.traces_in("\0".join(jsontext.strings(self._original)))
        return min(traces, default="") or marks.mistranslated_address([said], "\0".join(jsontext.strings(self.body)))

    def _may_have_given(self, addresses: list[str]) -> bool:
        """Each address ends at its @."""
        texts = [*jsontext.strings(self._original), *(f"{each.value}@" for each in self.hidden)]
        if not (self._hides_private and _FILES.isdisjoint(texts)):
            return True
        request = "\n".join(texts).lower()
        return any(address.lower() in request for address in addresses)

    def reply(self, reply: HttpReply) -> HttpReply:
        if not self.hidden:
            return reply
        headers, restorer = reply.headers | masked_header(self.hidden), self._restorer()
        if reply.body is None:
            return HttpReply(reply.status, headers, None)
        body = restorer.add(reply.body) + restorer.end() if _has_events(reply) else restorer.whole(reply.body)
        return HttpReply(reply.status, headers, body)

    def _sender(self, send: Callable[[Part], None]) -> Callable[[Part], None]:
        restorer, held, has_events = self._restorer(), bytearray(), False

        def restoring(part: Part) -> None:
            nonlocal has_events
            if isinstance(part, HttpReply):
                has_events = _has_events(part)
                return send(self.reply(part))
            if isinstance(part, bytes) and not has_events:
                return held.extend(part)
            ready = restorer.add(part) if isinstance(part, bytes) else restorer.whole(bytes(held)) + restorer.end()
            held.clear()
            if ready:
                send(ready)
            return None if isinstance(part, bytes) else send(part)

        return restoring

    def _restorer(self) -> Restorer:
        def saw(block: Json) -> None:
            if name := text_at(block, "id") if block.get("object") == "response" else _summary(block):
                self._remember(name, self._table)

        return Restorer(self._table, saw)


def past_of(body: Json) -> str:
    """What stands for the earlier turns that the request leaves out; empty if it has them all."""
    kept = text_at(body, "previous_response_id") or text_at(body, "conversation") or text_at(body, "conversation", "id")
    if kept:
        return kept
    blocks = [
        *list_at(body, "input"),
        *(block for turn in list_at(body, "messages") for block in list_at(turn, "content")),
    ]
    return next(filter(None, map(_summary, reversed(blocks))), "")


def counted(hidden: Iterable[Hidden]) -> str:
    """As in `2 secrets (password, jwt), 1 e-mail address`."""
    kinds = {group: Counter(each.kind for each in hidden if each.group == group) for group in _NOUNS}
    return ", ".join(
        plural(found.total(), *_NOUNS[group]) + ("" if group == EMAIL else f" ({', '.join(sorted(found))})")
        for group, found in kinds.items()
        if found
    )


def masked_header(hidden: Iterable[Hidden]) -> dict[str, str]:
    return ascii_headers({"x-modelcache-masked": said}) if (said := counted(hidden)) else {}


def _summary(block: Any) -> str:
    """A name for the block, if it is the provider's summary of earlier turns."""
    if not text_at(block, "type").startswith("compaction"):
        return ""
    text = text_at(block, "encrypted_content") or text_at(block, "content")
    return text and digest(text)


def _has_events(reply: HttpReply) -> bool:
    return reply.headers.get("content-type", "").lower().startswith(EVENT_STREAM)
