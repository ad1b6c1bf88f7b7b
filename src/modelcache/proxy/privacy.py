"""What keeps an exchange out of the cache. That is a secret or an address which masking has not hidden."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from modelcache.base import jsontext
from modelcache.base.jsontext import list_at, text_at
from modelcache.masking.emails import find_emails
from modelcache.masking.marks import may_hold_placeholder
from modelcache.masking.span import compiled
from modelcache.protocols.apis.api import OPAQUE_FIELDS
from modelcache.protocols.apis.streams import placed_texts
from modelcache.protocols.fields import text_of_blocks
from modelcache.proxy.exchange import Exchange
from modelcache.proxy.masked_fields import TOOL_DATA

# Keeps the end of one string from being read as the name of the next.
_BETWEEN = "\n\0\n"
# In enough base64, any short pattern turns up by chance.
_BASE64 = r"(?:data:[\w/+.-]+;base64,)?[\w+/-]{200,}+=*"
# As in `ci_06c1...`, which looks just like a key.
_PROVIDERS_ID = r"[a-z]{2,5}_[0-9a-f]{32,64}"


def why_private(value: Any, exchange: Exchange, *, is_reply: bool) -> str:
    """Why an exchange with this request or reply in it is not stored; empty if it may be."""
    text, token = _BETWEEN.join(_texts(value, "")), exchange.token
    kinds = {"modelcache-token"} if token and token in text else _kinds_of_secrets(text, exchange)
    if kinds:
        return has_secret("reply" if is_reply else "request", ", ".join(sorted(kinds)))
    addresses = [text[start : end + 1] for start, end, _ in find_emails(text)] if is_reply else []
    if addresses and exchange.may_have_given(addresses):
        return "the reply has an e-mail address that may come from the request, so it is not stored"
    return ""


def has_secret(part: str, kind: str) -> str:
    return f"the {part} has a secret in it ({kind}), so the exchange is not stored"


def joined_texts(events: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """What a stream says in each place, whether that comes in pieces or again and again. A secret may span events."""
    places: dict[tuple[str, ...], list[str]] = {}
    for event in events:
        for place, text in placed_texts(event, (text_at(event, "type"),), "index", "output_index"):
            places.setdefault(place, []).append(text)
    for (*_, name), texts in places.items():
        distinct = list(dict.fromkeys(texts))
        # Strings that come whole are looked at one by one: joined, IDs would look like a key.
        is_whole = len(distinct) == 1 or name in OPAQUE_FIELDS or name.lower().endswith("id")
        if name != "obfuscation":  # It is random padding.
            yield {name: distinct if is_whole else "".join(texts)}


def _kinds_of_secrets(text: str, exchange: Exchange) -> set[str]:
    """A placeholder stands where a secret did, and so may be taken for one."""
    return {kind for start, end, kind in exchange.find_secrets(text) if not may_hold_placeholder(text[start:end])}


def _texts(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, str):
        harmless = _BASE64 if name in OPAQUE_FIELDS else _PROVIDERS_ID if f"_{name}".endswith("_id") else ""
        if not (harmless and compiled(harmless).fullmatch(value)):
            yield value
            yield from _unescaped(value)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, name)
    elif isinstance(value, dict):
        if name in TOOL_DATA:  # In a tool's data, a field's name may give a secret away.
            yield jsontext.dumps(value)
        if len(blocks := list_at(value, "content")) > 1:  # Citations cut a text anywhere.
            yield text_of_blocks(blocks)
        if len(parts := list_at(value, "parts")) > 1:
            yield "".join(text_at(part, "text") for part in parts)
        for field, item in value.items():
            yield field
            yield from _texts(item, field)


def _unescaped(text: str) -> Iterator[str]:
    """Tool arguments and structured output are JSON inside a string, whose escapes can hide any character."""
    if "\\" in text and text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            yield from jsontext.strings(jsontext.loads(text))
