"""Masks the requests of one command, or of one namespace at the gate, and restores their replies."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from modelcache.base import jsontext
from modelcache.base.digests import digest
from modelcache.base.errors import ContractError
from modelcache.base.jsontext import Json, text_at
from modelcache.base.reply import Reply
from modelcache.base.units import plural
from modelcache.base.wording import option
from modelcache.masking import marks
from modelcache.masking.conversation import Conversation, Hidden
from modelcache.masking.placeholders import EMAIL, SECRET, VOLATILE
from modelcache.masking.secrets import SecretScanner
from modelcache.masking.span import Span
from modelcache.protocols.apis.recording import STREAM
from modelcache.protocols.request import Request
from modelcache.proxy.exchange import Exchange, Part
from modelcache.proxy.http_reply import EVENT_STREAM, HttpReply, ascii_headers
from modelcache.proxy.links import refuse_credentials
from modelcache.proxy.masked_fields import unsealed_texts
from modelcache.proxy.masked_reply import Restorer, restored_data
from modelcache.proxy.masked_request import mask_body
from modelcache.proxy.pasts import Pasts, past_of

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
    """Safe to share between threads. With no scanner, it hides only what the patterns match.

    `is_shared` is as for Pasts.
    """

    def __init__(
        self,
        scanner: SecretScanner | None,
        patterns: Sequence[tuple[str, str]] = (),
        *,
        emails: str = "mask",
        is_shared: bool = False,
    ) -> None:
        self._scanner, self.is_idle = scanner, not (scanner or patterns)
        self._empty = Conversation(scanner or _Blind({}), patterns, emails=emails if scanner else "send")
        self.pasts = Pasts(is_shared=is_shared)

    def mask(self, body: Json) -> "Masked":
        """Raises UnmaskableError."""
        if self._scanner:
            refuse_credentials(body, self._scanner)
        known = self.pasts.get(past := past_of(body))
        table = (known or self._empty).fork()
        if past and not known:
            # Other commands may have added to a conversation, whereas a reply's ID must give the same key again.
            draw = os.urandom(8).hex() if body.get("conversation") else digest(self.pasts.untagged(past))
            table.number_after(_NUMBER_BLOCKS[int(draw, 16) % len(_NUMBER_BLOCKS)])
        masked = body if self.is_idle else mask_body(body, table)
        if (previous := text_at(body, "previous_response_id")) != self.pasts.untagged(previous):
            masked = masked | {"previous_response_id": self.pasts.untagged(previous)}
        if body.get("conversation") and table.originals:
            self.pasts.remember(past, table)
        return Masked(body, masked, table, self.pasts, bool(self._scanner), has_past=bool(past) and not self.is_idle)

    def named_in(self, path: str) -> "Masked | None":
        """For a request that fetches an earlier reply by its ID."""
        if self.is_idle or not path.startswith("/responses/"):
            return None
        table = self.pasts.get(path.split("/")[2]) or self._empty
        return Masked(_NO_BODY, _NO_BODY, table, self.pasts, bool(self._scanner), has_past=True)


class Masked:
    """One request as it is keyed and sent, and the way back for its reply."""

    def __init__(
        self, original: Json, body: Json, table: Conversation, pasts: Pasts, hides_private: bool, *, has_past: bool
    ) -> None:
        self.has_past = has_past
        self.body, self.is_changed, self.hidden = body, body is not original, table.hidden()
        self._original, self._table, self._pasts, self._hides_private = original, table, pasts, hides_private

    def exchange(self, exchange: Exchange) -> Exchange:
        """The exchange that sends the masked body, and gives the client the restored reply."""
        # The escapes keep half of a surrogate pair, with which a client may have cut a text.
        data = json.dumps(self.body, ensure_ascii=False, separators=(",", ":")) if self.is_changed else ""
        return exchange._replace(
            data=data.encode(errors="backslashreplace") or exchange.data,
            send=self._sender(exchange.send) if self.hidden else exchange.send,
            restored=lambda value: restored_data(value, self._table),
            check_placeholders=self._check_placeholders,
            may_have_given=self._may_have_given,
        )

    def guarding(self, request: Request) -> Request:
        """A stored reply may quote an earlier turn whose values this process has not seen."""

        def check(first: Callable[[Reply], None] | None, reply: Reply) -> None:
            assert first
            first(reply)
            self._check_placeholders(jsontext.without(reply.value, STREAM))

        if not self.has_past:
            return request
        return request._replace(
            recheck=partial(check, request.recheck), check_foreign=partial(check, request.check_foreign)
        )

    def _check_placeholders(self, reply: Any) -> None:
        if not (self.hidden or self.has_past):
            return
        said = [*unsealed_texts(reply)]
        if traces := self._table.unknown_in(said, has_past=self.has_past):
            traces -= marks.traces_in("\0".join(unsealed_texts(self._original)))
        sent = "\0".join(jsontext.strings(self.body))
        if changed := min(traces, default="") or marks.mistranslated_address(said, sent):
            raise ContractError(
                f"the reply has {changed[:100]}, a placeholder whose value is not known here; ask again with every "
                f"turn in the request, or with {option('send_secrets')}"
            )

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
        return Restorer(self._table, self.body, partial(self._pasts.note, self._table))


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


def _has_events(reply: HttpReply) -> bool:
    return reply.headers.get("content-type", "").lower().startswith(EVENT_STREAM)
