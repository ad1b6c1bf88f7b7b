"""OpenAI Responses."""

from collections.abc import Callable, Iterator
from typing import Any

from modelcache.base.errors import ReplyError
from modelcache.base.jsontext import Json, dig, list_at, text_at, without
from modelcache.base.reply import Reply
from modelcache.base.urls import add_path
from modelcache.protocols import fields, openai
from modelcache.protocols.apis import responses_echo, responses_stream, streams
from modelcache.protocols.apis.api import Api, Joiner, Target, stateful
from modelcache.protocols.route import Route

_PREVIOUS = "previous_response_id"
# Items that say all there is to them, so that their ID adds nothing. A message need not give its type.
_WHOLE_ITEMS = (
    *("", "message", "additional_tools"),
    *("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"),
)
_ITEM_NOTES = "internal_chat_message_metadata_passthrough"


class Responses(Api):
    provider = "openai"
    paths = ("/responses",)
    text_fields = ("instructions", "input")
    own_fields = ("model", "stream", "stream_options", "conversation", _PREVIOUS)
    unkeyed_headers = ("session-id", "session_id", "thread-id", "conversation_id", "x-codex-")
    echo_field = "response"

    def url(self, route: Route, target: Target) -> str:
        return add_path(route.base_url, "/responses", overlap=openai.PATH)

    def as_keyed(self, url: str, body: Json) -> tuple[str, Json]:
        keyed = without(body, *responses_echo.UNKEYED)
        if items := list_at(body, "input"):
            keyed["input"] = list(map(_without_own_id, items))
        # The protocol leaves `store` out, but here it decides whether a reply's IDs are of any use.
        return url, {**keyed, "unstored": True} if body.get("store") is False else keyed

    def why_stateful(self, body: Json) -> str:
        if body.get("background"):
            return "the request runs in the background, so the reply is not stored"
        for tool in list_at(body, "tools"):
            container = text_at(tool, "container") or text_at(tool, "environment", "container_id")
            if container or text_at(tool, "type") in ("mcp", "file_search"):
                return stateful("a container, a file search or an MCP server")
        return stateful("prompt") if body.get("prompt") else super().why_stateful(without(body, _PREVIOUS))

    def read_reply(self, body: Json, reply: Json) -> Reply:
        output, status, usage = reply.get("output"), reply.get("status"), reply.get("usage")
        if not isinstance(output, list) or not all(text_at(item, "type") for item in output):
            raise fields.not_a_reply("a Responses")
        if body.get("background") and status in ("queued", "in_progress"):
            return Reply(None)
        written, cap = fields.token_sum(usage, "output_tokens"), fields.token_sum(body, "max_output_tokens")
        reason = text_at(reply, "incomplete_details", "reason")
        if reason == "max_output_tokens" or 0 < cap <= written:  # llama.cpp calls such a reply completed.
            raise fields.cut_off("max_output_tokens")
        if reason or status not in ("completed", "complete"):
            raise ReplyError(f"the model did not finish its reply. Status: {reason or status}")
        if refusals := [text_at(part, "refusal") for part in _parts(reply) if dig(part, "type") == "refusal"]:
            raise fields.refusal(refusals[0])
        acts = any(item["type"] not in ("message", "reasoning") for item in output)
        fields.check_content(acts or any(text_at(part, "text").strip() for part in _parts(reply)))
        return self.with_usage(reply, reply)

    def with_usage(self, value: Any, reply: Json) -> Reply:
        return openai.with_usage(value, reply, "input_tokens", "output_tokens")

    def schema_uses(self, body: Json, reply: Json) -> Iterator[fields.SchemaUse]:
        added = [tool for item in (*list_at(body, "input"), *reply["output"]) for tool in list_at(item, "tools")]
        schemas = dict(_tool_schemas([*list_at(body, "tools"), *added]))
        if self.named_ids(body):  # An earlier turn may have added tools.
            schemas[""] = None
        calls = [item for item in reply["output"] if item["type"] in ("function_call", "custom_tool_call")]
        yield from fields.tool_inputs((_name_and_input(call, schemas) for call in calls), schemas)
        shape, last = dig(body, "text", "format"), reply["output"][-1]
        if not calls and last["type"] == "message" and dig(shape, "type") in ("json_schema", "json_object"):
            text = "".join(text_at(part, "text") for part in list_at(last, "content"))
            yield ("the reply", fields.parsed_strictly("the reply", text), dig(shape, "schema") or {})

    def joiner(self, body: Json) -> Joiner:
        return responses_stream.ResponseJoiner()

    def for_entry(self, body: Json, reply: Json) -> Json:
        return responses_echo.without_echo(body, reply)

    def for_client(self, body: Json, stored: Json) -> Json:
        return responses_echo.with_echo(body, stored)

    def as_stream(self, body: Json, stored: Json) -> Iterator[bytes]:
        return responses_stream.as_stream(self.for_client(body, stored))

    def error_event(self, message: str) -> bytes:
        # Some clients read the error's fields from the event itself, and others from its `error`.
        error = {"code": "server_error", "message": message, "param": None}
        return streams.encode({"type": "error", "sequence_number": 0, **error, "error": error}, "error")

    def given_ids(self, reply: Json) -> list[str]:
        return [found for each in (reply, *list_at(reply, "output")) if (found := text_at(each, "id"))]

    def as_turn(self, body: Json, reply: Json) -> Json | None:
        if body.get("store") is False:
            return None
        return {_PREVIOUS: text_at(body, _PREVIOUS), "items": [*_input_items(body), *list_at(reply, "output")]}

    def named_ids(self, body: Json) -> list[str]:
        named = (text_at(_without_own_id(item), "id") for item in list_at(body, "input"))
        return list(filter(None, (text_at(body, _PREVIOUS), *named)))

    def is_forgotten(self, body: Json, error: str) -> bool:
        named = (text_at(body, _PREVIOUS), *(text_at(item, "id") for item in list_at(body, "input")))
        is_missing = "not found" in error.lower().replace("_", " ")
        return is_missing and any(name and (name in error or "previous_response" in error) for name in named)

    def spelled_out(self, body: Json, recall: Callable[[str], Json | None]) -> Json:
        items, previous, seen = _input_items(body), text_at(body, _PREVIOUS), set()
        while previous not in seen and (turn := recall(previous)):
            seen.add(previous)
            items, previous = turn["items"] + items, turn[_PREVIOUS]
        whole = (_without_own_id(_resolved(item, recall)) for item in items)
        # Reasoning that only the provider kept is lost. The model can go on without it.
        items = [item for item in whole if dig(item, "type") != "reasoning" or item.get("encrypted_content")]
        return {**without(body, _PREVIOUS), "input": items, **({_PREVIOUS: previous} if previous else {})}


API = Responses()


def _input_items(body: Json) -> list[Any]:
    return [{"role": "user", "content": text}] if (text := text_at(body, "input")) else list_at(body, "input")


def _is_reference(item: Any) -> bool:
    return isinstance(item, dict) and item.keys() <= {"id", "type"}


def _without_own_id(item: Any) -> Any:
    """Some clients make up an ID for each item, in each run."""
    if not isinstance(item, dict) or _is_reference(item):
        return item
    return without(item, _ITEM_NOTES, *(["id"] if text_at(item, "type") in _WHOLE_ITEMS else []))


def _resolved(item: Any, recall: Callable[[str], Json | None]) -> Any:
    is_partial = _is_reference(item) or dig(item, "type") == "reasoning"
    turn = recall(text_at(item, "id")) if is_partial else None
    return next((known for known in reversed(list_at(turn, "items")) if dig(known, "id") == item["id"]), item)


def _parts(reply: Json) -> list[Any]:
    return [part for item in reply["output"] if item["type"] == "message" for part in list_at(item, "content")]


def _tool_schemas(tools: list[Any], namespace: str = "") -> Iterator[tuple[str, Any]]:
    for tool in tools:
        if name := text_at(tool, "name"):
            yield namespace + name, dig(tool, "parameters")
            yield from _tool_schemas(list_at(tool, "tools"), f"{name}.")


def _name_and_input(call: Json, schemas: Json) -> tuple[str, Any]:
    name = text_at(call, "name")
    # A call need not name the default namespace.
    namespace = text_at(call, "namespace") or ("" if name in schemas else "functions")
    if (qualified := f"{namespace}.{name}") in schemas:
        name = qualified
    if call["type"] == "custom_tool_call":
        return name, call.get("input")
    return name, fields.parsed_strictly(f"the input of {name}", text_at(call, "arguments") or "{}")
