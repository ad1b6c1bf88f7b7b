"""Gemini generateContent. The model, and whether to stream, are in the path."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from modelcache.base import jsontext
from modelcache.base.errors import UsageError
from modelcache.base.jsontext import Json, dig, list_at, text_at, without
from modelcache.base.reply import Reply
from modelcache.base.urls import add_path, add_query
from modelcache.protocols import fields, gemini
from modelcache.protocols.apis import streams
from modelcache.protocols.apis.api import Api, Joiner, Target, stateful
from modelcache.protocols.apis.sdks import SDKS
from modelcache.protocols.route import Route

_PLAIN, _STREAMED, _SSE = ":generateContent", ":streamGenerateContent", "alt=sse"
_VERSIONS = SDKS["gemini"].versions
_STATUS_NAMES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
# Each event has these as they stand so far.
_RUNNING = ("usageMetadata", "createTime", "safetyRatings")


class GenerateContent(Api):
    provider = "gemini"
    paths = tuple(f"{version}/models/*{method}" for version in (*_VERSIONS, "") for method in (_PLAIN, _STREAMED))
    text_fields = own_fields = ("contents", "systemInstruction", "system_instruction")
    gate_query = _SSE
    unkeyed_headers = ("x-goog-api-client", "x-goog-user-project", "x-gemini-api-privileged-user", "x-server-timeout")

    def read_target(self, path: str, query: str, body: Json) -> Target:
        version, _, rest = path.partition("/models/")
        if (is_streamed := path.endswith(_STREAMED)) != (_SSE in query.split("&")):
            raise UsageError(f"{_STREAMED} is cached only with ?{_SSE}, and {_PLAIN} only without")
        return Target(unquote(rest.rpartition(":")[0]), is_streamed, version)

    def url(self, route: Route, target: Target) -> str:
        if target.version:
            overlap = next(filter(route.base_url.partition("?")[0].endswith, _VERSIONS), "")
            route = route._replace(base_url=add_path(route.base_url, target.version, overlap))
        url = gemini.url(route)
        return add_path(url, _STREAMED, _PLAIN) if target.is_streamed else url

    def as_keyed(self, url: str, body: Json) -> tuple[str, Json]:
        start, _, query = url.partition("?")
        url = add_query(start.replace(_STREAMED, _PLAIN), "&".join(part for part in query.split("&") if part != _SSE))
        if not (contents := list_at(body, "contents")):
            return url, body
        numbers: dict[str, int] = {}
        return url, {**body, "contents": [_with_numbered_calls(content, numbers) for content in contents]}

    def why_stateful(self, body: Json) -> str:
        searches = any(_field(tool, "fileSearch") or _field(tool, "mcpServers") for tool in _tools(body))
        return stateful("a file search or an MCP server") if searches else super().why_stateful(body)

    def refuse_detours(self, body: Json) -> None:
        super().refuse_detours(body)
        for name, config in body.items():
            if fields.folded(name) == "generationconfig" and isinstance(config, dict):
                given = {name: value for name, value in config.items() if not name.startswith("response")}
                fields.refuse_reserved(given, f"{name}.")

    def read_reply(self, body: Json, reply: Json) -> Reply:
        for candidate in list_at(reply, "candidates") or [None]:
            parts = gemini.finished_parts(reply, candidate)
            made = any(dig(part, name) for part in parts for name in ("functionCall", "inlineData", "fileData"))
            fields.check_content(made or bool(gemini.text_of(parts).strip()))
        return gemini.with_usage(reply, reply)

    def schema_uses(self, body: Json, reply: Json) -> Iterator[fields.SchemaUse]:
        schemas: Json = {"": None} if any(_field(tool, "computerUse") for tool in _tools(body)) else {}
        for function in (each for tool in _tools(body) for each in list_at(_field(tool, "functionDeclarations"))):
            schema = _field(function, "parametersJsonSchema") or _as_json_schema(_field(function, "parameters"))
            schemas[text_at(function, "name")] = schema
        config = _field(body, "generationConfig")
        for candidate in reply["candidates"]:
            parts = list_at(candidate, "content", "parts")
            calls = [call for part in parts if (call := dig(part, "functionCall"))]
            yield from fields.tool_inputs(((text_at(call, "name"), dig(call, "args") or {}) for call in calls), schemas)
            if not calls and _field(config, "responseMimeType") == "application/json":
                schema = _field(config, "responseJsonSchema") or _as_json_schema(_field(config, "responseSchema"))
                yield ("the reply", fields.parsed_strictly("the reply", gemini.text_of(parts)), schema)

    def joiner(self, body: Json) -> Joiner:
        return _Joiner()

    def as_stream(self, body: Json, stored: Json) -> Iterator[bytes]:
        yield streams.encode(stored)

    def error_body(self, status: int, message: str) -> Json:
        name = _STATUS_NAMES.get(status, "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": name}}


API = GenerateContent()


def _field(value: Any, name: str) -> Any:
    """Any field may be spelled in camelCase or in snake_case."""
    items = value.items() if isinstance(value, dict) else ()
    return next((item for given, item in items if fields.folded(given) == name.lower()), None)


def _tools(body: Json) -> list[Any]:
    return list_at(body, "tools") or [body.get("tools")]


def _with_numbered_calls(content: Any, numbers: dict[str, int]) -> Any:
    """Clients make up the IDs of calls. All that an ID says is which call a result belongs to."""
    parts = []
    for part in list_at(content, "parts"):
        for name in ("functionCall", "function_call", "functionResponse", "function_response"):
            if given := text_at(part, name, "id"):
                number = numbers.setdefault(given, len(numbers)) if name.endswith("all") else numbers.get(given)
                part = {**part, name: {**part[name], "id": number}}
        parts.append(part)
    return {**content, "parts": parts} if parts else content


def _as_json_schema(schema: Any) -> Json:
    """The shape that a schema in Gemini's older OpenAPI dialect asks for."""
    shape: Json = {}
    if (kind := text_at(schema, "type").lower()) not in ("", "type_unspecified"):
        shape["type"] = kind
    if isinstance(properties := dig(schema, "properties"), dict):
        shape["properties"] = {name: _as_json_schema(each) for name, each in properties.items()}
    if required := list_at(schema, "required"):
        shape["required"] = required
    if items := dig(schema, "items"):
        shape["items"] = _as_json_schema(items)
    if kind == "string" and (choices := list_at(schema, "enum")):
        shape["enum"] = choices
    if options := list_at(_field(schema, "anyOf")):
        shape["anyOf"] = list(map(_as_json_schema, options))
    return {"anyOf": [shape, {"type": "null"}]} if dig(schema, "nullable") else shape


class _Joiner(Joiner):
    # The SDK's chats keep each event as a turn of its own, and send them back that way.
    keeps_events = reads_on = True

    def __init__(self) -> None:
        self._envelope: Json = {}
        self._candidates: dict[int, Json] = {}

    def add(self, event: streams.Event) -> None:
        chunk = jsontext.loads(event.data)
        self._update(self._envelope, without(chunk, "candidates"))
        self.ended |= bool(chunk.get("error") or dig(chunk, "promptFeedback", "blockReason"))
        for piece in chunk.get("candidates") or ():
            candidate = self._candidates.setdefault(piece.get("index", 0), {"content": {"parts": []}})
            self._update(candidate, without(piece, "content"))
            self.merge(candidate["content"], without(piece.get("content") or {}, "parts"))
            for part in list_at(piece, "content", "parts"):
                _add_part(candidate["content"]["parts"], part)
            if reason := piece.get("finishReason"):
                self.ended = True
                if not fields.is_normal_end(reason):  # Of two, the worse one counts.
                    candidate["finishReason"] = reason

    def reply(self) -> Json:
        return {"candidates": [self._candidates[index] for index in sorted(self._candidates)], **self._envelope}

    def _update(self, whole: Json, part: Json) -> None:
        whole |= {name: part[name] for name in _RUNNING if name in part}
        self.merge(whole, without(part, *_RUNNING))


def _add_part(parts: list[Json], part: Json) -> None:
    """A part with a signature stays apart, since the signature is for that part alone."""
    is_text = "text" in part and part.keys() <= {"text", "thought"}
    if is_text and parts and parts[-1].keys() == part.keys() and parts[-1].get("thought") == part.get("thought"):
        streams.add_piece(parts[-1], "text", part["text"])
    else:
        parts.append(part)
