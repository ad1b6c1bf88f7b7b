"""Anthropic Messages."""

from collections.abc import Iterator
from typing import Any

from modelcache.base import jsontext
from modelcache.base.jsontext import Json, dig, list_at, text_at, without
from modelcache.base.reply import Reply
from modelcache.protocols import anthropic, fields
from modelcache.protocols.apis import streams
from modelcache.protocols.apis.api import Api, Joiner, error_kind
from modelcache.protocols.apis.streams import add_piece

# What a stream tells only in `message_delta`.
_ENDING = ("stop_reason", "stop_sequence", "stop_details", "container")
_TOOL_USES = ("tool_use", "server_tool_use", "mcp_tool_use")
_MARKED = ("system", "tools", "messages")


class Messages(Api):
    provider = "anthropic"
    paths = (anthropic.PATH, "/messages")
    own_fields = ("model", "messages", "system", "stream", "stream_options", "response_format", "output_format")
    gate_headers = ("anthropic-version", "anthropic-beta")
    gate_query = "beta=true"  # The SDK's beta client adds it.

    def as_keyed(self, url: str, body: Json) -> tuple[str, Json]:
        return url, {name: _unmarked(value) if name in _MARKED else value for name, value in body.items()}

    def read_reply(self, body: Json, reply: Json) -> Reply:
        text, reason = anthropic.text_of(reply), reply.get("stop_reason")
        fields.check_finish(reason, also_finished=("tool_use",))
        fields.check_content(bool(text.strip() and reason != "tool_use") or bool(anthropic.tool_calls(reply)))
        return anthropic.with_usage(reply, reply)

    def schema_uses(self, body: Json, reply: Json) -> Iterator[fields.SchemaUse]:
        schemas = {text_at(tool, "name"): dig(tool, "input_schema") for tool in list_at(body, "tools")}
        calls = anthropic.tool_calls(reply)
        yield from fields.tool_inputs(calls, schemas)
        schema = dig(body, "output_config", "format", "schema") or dig(body, "output_format", "schema")
        if schema and not calls:
            yield ("the reply", fields.parsed_strictly("the reply", anthropic.text_of(reply)), schema)

    def joiner(self, body: Json) -> Joiner:
        return _Joiner()

    def as_stream(self, body: Json, stored: Json) -> Iterator[bytes]:
        ending = {name: stored[name] for name in _ENDING if name in stored}
        usage = stored.get("usage") or {"input_tokens": 0, "output_tokens": 0}
        yield _event("message_start", message={**stored, **dict.fromkeys(ending), "content": [], "usage": usage})
        for index, block in enumerate(stored["content"]):
            start, deltas = _block_parts(block)
            yield _event("content_block_start", index=index, content_block={**block, **start})
            yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
            yield _event("content_block_stop", index=index)
        edits = {"context_management": stored["context_management"]} if "context_management" in stored else {}
        yield _event("message_delta", delta=ending, usage=usage, **edits)
        yield _event("message_stop")

    def error_body(self, status: int, message: str) -> Json:
        return {"type": "error", "error": {"type": error_kind(status), "message": message}}

    def error_event(self, message: str) -> bytes:
        return streams.encode(self.error_body(502, message), "error")


API = Messages()


def _unmarked(value: Any) -> Any:
    """Blocks without their cache_control. A field of that name in a tool's input or schema is data, and stays."""
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if not isinstance(value, dict):
        return value
    block = without(value, "cache_control")
    return {name: _unmarked(item) if name in ("content", "source") else item for name, item in block.items()}


def _event(kind: str, **values: Any) -> bytes:
    return streams.encode({"type": kind, **values}, kind)


def _block_parts(block: Json) -> tuple[Json, list[Json]]:
    """The fields that start empty, and the deltas that fill them. Any other kind of block comes whole."""
    start: Json = {}
    deltas = []
    if block["type"] in _TOOL_USES:
        start["input"] = {}
        deltas.append({"type": "input_json_delta", "partial_json": jsontext.dumps(block.get("input", {}))})
    if block["type"] == "text" and (citations := list_at(block, "citations")):
        start["citations"] = []
        deltas += [{"type": "citations_delta", "citation": citation} for citation in citations]
    for name in {"text": ("text",), "thinking": ("thinking", "signature")}.get(block["type"], ()):
        if name in block:
            start[name] = ""
            deltas.append({"type": f"{name}_delta", name: block[name]})
    return start, deltas


class _Joiner(Joiner):
    def __init__(self) -> None:
        self._message: Json = {}
        # The blocks that have not stopped, with the pieces of a tool's input.
        self._open: dict[int, list[str]] = {}

    def add(self, event: streams.Event) -> None:
        data = jsontext.loads(event.data)
        kind = "error" if event.name == "error" or data.get("error") else data["type"]
        if kind == "error":
            self.ended, self._message["error"] = True, event.data
        elif kind != event.name:
            raise ValueError("clients skip an event without its name")
        elif kind == "message_start" and not self._message:
            self._message = data["message"]
        elif kind == "content_block_start" and data["index"] == len(self._message["content"]):
            self._message["content"].append(data["content_block"])
            self._open[data["index"]] = []
        elif kind == "content_block_delta":
            self._add_to_block(self._message["content"][data["index"]], self._open[data["index"]], data["delta"])
        elif kind == "content_block_stop":
            self._stop_block(self._message["content"][data["index"]], "".join(self._open.pop(data["index"])))
        elif kind == "message_delta":
            counts = {name: count for name, count in (data.get("usage") or {}).items() if count is not None}
            usage = {**(self._message.get("usage") or {}), **counts}
            self._message |= {**data["delta"], **without(data, "type", "delta"), "usage": usage}
        elif kind == "message_stop" and not self._open:
            self.ended = True
        elif kind in ("message_start", "content_block_start", "message_stop"):
            raise ValueError("an event is out of order")
        elif kind != "ping":
            self.is_exact = False

    def reply(self) -> Json:
        return self._message

    def _stop_block(self, block: Json, tool_input: str) -> None:
        if tool_input:
            block["input"] = jsontext.loads(tool_input)
        elif block["type"] in _TOOL_USES:
            block.setdefault("input", {})

    def _add_to_block(self, block: Json, tool_input: list[str], delta: Json) -> None:
        match block["type"], delta["type"]:
            case ("text", "text_delta") | ("thinking", "thinking_delta"):
                add_piece(block, block["type"], delta[block["type"]])
            case "thinking", "signature_delta":
                block["signature"] = delta["signature"]
            case "text", "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            case kind, "input_json_delta" if kind in _TOOL_USES:
                tool_input.append(delta["partial_json"])
            case _:
                self.is_exact = False
