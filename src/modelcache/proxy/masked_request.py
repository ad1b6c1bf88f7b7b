"""Masks the text in a client's own request, and leaves the rest as the provider needs it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from modelcache.base import jsontext
from modelcache.base.jsontext import Json, text_at
from modelcache.masking.conversation import Conversation
from modelcache.masking.span import compiled
from modelcache.protocols.fields import folded
from modelcache.proxy.citations import Citations
from modelcache.proxy.masked_fields import (
    JSON_STRING,
    NAMED_VALUES,
    READ,
    SHAPES,
    is_base64,
    is_json_text,
    is_link,
    is_sealed,
    is_tool_data,
)

# Names, links that the provider fetches, files and signatures, as `folded` writes them.
_UNREAD = frozenset(
    {"type", "role", "model", "status", "mediatype", "mimetype", "cachecontrol", "signature"}
    | {"url", "imageurl", "fileurl", "videourl", "audiourl", "filedata", "inlinedata", "inputaudio"}
    | {"thoughtsignature", "encryptedcontent", "encryptedindex", "internalchatmessagemetadatapassthrough"}
)
# The keywords of a schema that hold text or values. The others, such as `pattern`, only work as they are.
_SCHEMA_TEXTS = ("title", "description", "enum", "required")
_SCHEMA_VALUES = ("const", "default", "example", "examples", "input_examples")
_MODEL_ROLES = ("assistant", "model")
# A shorter name of a field is no secret.
_SHORTEST_SECRET_NAME = 16

# Takes a text, its name in a tool's data, and whether the model wrote it.
_Change = Callable[[str, str, bool], str]


def mask_body(body: Json, table: Conversation) -> Json:
    """A masked copy, or the body itself if it has nothing to mask."""
    masked = _Walk(lambda text, name, is_echo: table.mask_turn(text, name=name, is_echo=is_echo)).body(body)
    if not table.originals:
        return body
    if strays := table.strays(jsontext.strings(masked)):
        masked = _Walk(lambda text, _name, _is_echo: table.sweep(text, strays)).body(masked)
    Citations(masked, table.restored).move_for_provider()
    return body if masked == body else masked


class _Walk:
    def __init__(self, change: _Change) -> None:
        self._change = change

    def body(self, body: Json) -> Json:
        return body | {
            name: self._shape("", body[name]) if name in SHAPES else self._field(name, body[name], False)
            for name in READ
            if name in body
        }

    def _field(self, name: str, value: Any, is_echo: bool) -> Any:
        if name == "tools":
            return self._shape("", value)
        if isinstance(value, str):
            if is_base64(name, value):
                return value
            is_json = (is_echo or name == "arguments") and is_json_text(value)
            return self._json_text(value, is_echo) if is_json else self._change(value, "", is_echo)
        if isinstance(value, list):
            is_tokens = bool(value) and isinstance(value[0], int)
            return value if is_tokens else [self._field(name, item, is_echo) for item in value]
        if not isinstance(value, dict) or is_sealed(value):
            return value
        if name in NAMED_VALUES:
            return {
                field: (self._data if isinstance(item, str) else self._field)(field, item, is_echo)
                for field, item in value.items()
            }
        is_echo = is_echo or value.get("role") in _MODEL_ROLES or text_at(value, "type").endswith("_call")
        # In an order of their own, since a client may not write an earlier turn's fields in the same order again.
        read = sorted(field for field in value if not _is_unread(field, value))
        return value | {
            field: (self._data if is_tool_data(value, field) else self._field)(field, value[field], is_echo)
            for field in read
        }

    def _shape(self, name: str, value: Any) -> Any:
        """A tool or a schema, for the property `name`. A model must find in it the placeholders that it has read."""
        if isinstance(value, list):
            return [self._shape(name, item) for item in value]
        if not isinstance(value, dict):
            return value
        return {keyword: self._keyword(name, keyword, item) for keyword, item in value.items()}

    def _keyword(self, name: str, keyword: str, value: Any) -> Any:
        if keyword in _SCHEMA_VALUES or keyword in _SCHEMA_TEXTS:
            return self._data(name if keyword in _SCHEMA_VALUES else "", value, False)
        if keyword == "properties" and isinstance(value, dict):
            return {self._name(field, False): self._shape(field, item) for field, item in value.items()}
        return self._shape(name, value)

    def _data(self, name: str, value: Any, is_echo: bool) -> Any:
        if isinstance(value, str):
            return value if is_base64(name, value) else self._change(value, name, is_echo)
        if isinstance(value, list):
            return [self._data(name, item, is_echo) for item in value]
        if not isinstance(value, dict):
            return value
        names = {"value": text_at(value, "name") or "value"}
        return {
            self._name(field, is_echo): self._data(names.get(field) or field, item, is_echo)
            for field, item in value.items()
        }

    def _name(self, name: str, is_echo: bool) -> str:
        is_plain = name.isidentifier() and len(name) < _SHORTEST_SECRET_NAME
        return name if is_plain else self._change(name, "", is_echo)

    def _json_text(self, text: str, is_echo: bool) -> str:
        """String by string, so that it stays JSON, and keeps every other byte as the model wrote it."""
        pieces, position, previous = [], 0, ""
        for match in compiled(JSON_STRING).finditer(text):
            with suppress(ValueError):
                value, gap = jsontext.loads(match[0]), text[position : match.start()]
                pieces.append(self._between(gap, is_echo))
                masked = self._data(previous if gap.strip() == ":" else "", value, is_echo)
                pieces.append(match[0] if masked == value else jsontext.dumps(masked))
                position, previous = match.end(), value
        return "".join([*pieces, self._between(text[position:], is_echo)])

    def _between(self, text: str, is_echo: bool) -> str:
        is_structure = not compiled(r"true|false|null|[\s\d{}\[\]:,.+eE-]+").sub("", text)
        return text if is_structure else self._change(text, "", is_echo)


def _is_unread(field: str, block: Json) -> bool:
    if field == "data":
        return block.get("type") != "text"
    if field == "name":
        return block.get("role") != "user"
    return field == "id" or field.endswith(("_id", "Id")) or folded(field) in _UNREAD or is_link(field, block[field])
