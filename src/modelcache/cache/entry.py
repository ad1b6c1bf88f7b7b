"""A stored answer, and its format on disk and in the gate's database."""

import hashlib
import json
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.jsontext import Json
from modelcache.base.reply import Reply, Tariff, read_usage, usage_fields

# A field that earlier releases can do without does not raise it, since they would pay again for every entry.
ENTRY_FORMAT = 1
# Machines that share a cache never agree on the time exactly.
CLOCK_SKEW = 300.0
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class BadEntryError(Exception):
    """The bytes cannot be served. The message says why."""


class NewerEntryError(BadEntryError):
    """A later release wrote it, so it is not ours to judge or remove."""


class Entry(NamedTuple):
    key: str
    # When its call began.
    created_at: float
    # The writer's max-age, for `gc`. A reader applies its own.
    max_age: float
    prompt: str
    route: str
    reply: Reply
    parts: dict[str, str]
    # Whether the reply is a provider's whole reply object, and not the answer to a question.
    is_proxied: bool = False

    def encode(self) -> bytes:
        reply = self.reply
        fields = {
            "format": ENTRY_FORMAT,
            "key": self.key,
            "created_at": timestamp(self.created_at),
            "max_age_seconds": None if math.isinf(self.max_age) else self.max_age,
            "prompt_name": self.prompt,
            "route": self.route,
            "model_version": reply.model,
            "usage": usage_fields(reply, _tariff(self.route, self.parts)),
            "response": reply.value,
            "parts": self.parts,
            "proxied": self.is_proxied,
            **({"copy_of": reply.copy_of} if reply.copy_of else {}),
            **({"scanned_by": reply.scanned_by} if reply.scanned_by else {}),
        }
        return encode_fields(fields)

    def gives_way_to(self, stored: "Entry", replaces: float | None) -> bool:
        """Whether `stored` came from a later call. `replaces` is the date of the entry that this call set out from."""
        # A date past CLOCK_SKEW is a wrong clock's, and is not later.
        return self.created_at < stored.created_at <= time.time() + CLOCK_SKEW and stored.created_at != replaces


def encode_fields(fields: Json) -> bytes:
    text = json.dumps({**fields, "checksum": _checksum(fields)}, indent=1, ensure_ascii=False)
    return text.encode(errors="backslashreplace") + b"\n"


def decode_fields(data: bytes, loads: Callable[[str], Any] = json.loads) -> Json:
    """An entry's fields without their checksum, which must be right."""
    try:
        fields: Json = loads(data.decode())
        if fields["format"] > ENTRY_FORMAT:
            raise NewerEntryError(f"has format {fields['format']}, from a newer modelcache")
        if fields.pop("checksum") != _checksum(fields):
            raise BadEntryError("is damaged (wrong checksum)")
    except _MALFORMED:
        raise BadEntryError("is damaged") from None
    return fields


def decode_entry(data: bytes, key: str) -> Entry:
    return as_entry(decode_fields(data), key)


def as_entry(fields: Json, key: str) -> Entry:
    try:
        if fields["key"] != key:
            raise BadEntryError("belongs to another key")
        max_age, route, parts = fields["max_age_seconds"], fields["route"], fields["parts"]
        answer = fields["response"], fields["model_version"], fields["usage"]
        return Entry(
            key,
            datetime.fromisoformat(fields["created_at"]).timestamp(),
            math.inf if max_age is None else max_age,
            fields["prompt_name"],
            route,
            read_usage(*answer, _tariff(route, parts), fields.get("copy_of", ""), fields.get("scanned_by", "")),
            parts,
            # The first release wrote no such field, and gave this part to proxied requests alone.
            fields.get("proxied", "sent headers" in parts),
        )
    except _MALFORMED:
        raise BadEntryError("is damaged") from None


def timestamp(seconds: float) -> str:
    """ISO 8601 in UTC, of a fixed width so that it sorts as text."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _tariff(route: str, parts: dict[str, str]) -> Tariff:
    """That of an entry whose usage names none."""
    return Tariff(route, parts.get("model", ""), parts.get("endpoint", ""))


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(jsontext.dumps(fields).encode(errors="surrogatepass")).hexdigest()
