"""OpenAI Chat Completions."""

from collections.abc import Iterator
from typing import Any

from modelcache.base import jsontext
from modelcache.base.jsontext import Json, dig, list_at, text_at, without
from modelcache.base.reply import Reply
from modelcache.protocols import fields, openai
from modelcache.protocols.apis import streams
from modelcache.protocols.apis.api import Api, Joiner, wants_usage
from modelcache.protocols.apis.streams import add_piece

_TEXTS = ("content", "refusal", "reasoning", "reasoning_content")
# Totals, which only a stream's last chunk has in full. `timings` is llama.cpp's.
_TOTALS = ("usage", "timings")
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
# Marks a stored reply whose server streams its usage without being asked, so that a replay does the same.
_USAGE_UNASKED = "modelcache_usage_unasked"
_TOOL_ENDS = ("tool_calls", "function_call")


class Chat(Api):
    provider = "openai"
    paths = (openai.PATH,)
    own_fields = (
        *("model", "messages", "system", "stream", "stream_options"),
        *("response_format", "output_format", "format", "guided_json", "structured_outputs"),
    )

    def read_reply(self, body: Json, reply: Json) -> Reply:
        read = openai.with_usage(reply, reply)
        for choice in list_at(reply, "choices") or [None]:
            message, reason = openai.message_of(choice)
            if reason == "" and _is_below_any_cap(body, read.output_tokens):  # Snowflake leaves it blank.
                reason = "stop"
            fields.check_finish(reason, also_finished=_TOOL_ENDS)
            said = openai.text_of(message).strip() or message.get("audio") or message.get("images")
            fields.check_content(bool(said and fields.is_normal_end(reason)) or bool(openai.tool_calls(message)))
        openai.check_prompt(body, reply)
        return read

    def schema_uses(self, body: Json, reply: Json) -> Iterator[fields.SchemaUse]:
        tools = [*(dig(tool, "function") or dig(tool, "custom") for tool in list_at(body, "tools"))]
        tools += list_at(body, "functions")
        schemas = {text_at(tool, "name"): dig(tool, "parameters") for tool in tools}
        shape = body.get("response_format")
        for message in (choice["message"] for choice in reply["choices"]):
            calls = openai.tool_calls(message)
            yield from fields.tool_inputs(map(_name_and_input, calls), schemas)
            if not calls and dig(shape, "type") in ("json_schema", "json_object"):
                schema = dig(shape, "json_schema", "schema") or dig(shape, "schema") or {}
                yield ("the reply", fields.parsed_strictly("the reply", openai.text_of(message)), schema)

    def joiner(self, body: Json) -> Joiner:
        return _Joiner(body)

    def for_client(self, body: Json, stored: Json) -> Json:
        return without(stored, _USAGE_UNASKED) if _USAGE_UNASKED in stored else stored

    def as_stream(self, body: Json, stored: Json) -> Iterator[bytes]:
        envelope = {**without(stored, "choices", _USAGE_UNASKED, *_TOTALS), "object": "chat.completion.chunk"}
        chunks = [{**envelope, "choices": [part]} for choice in stored["choices"] for part in _choice_parts(choice)]
        usage = stored.get("usage", _NO_USAGE)
        if wants_usage(body) and usage:
            chunks.append({**envelope, "choices": [], "usage": usage})
        elif _USAGE_UNASKED in stored:
            chunks[-1]["usage"] = usage  # Not in a chunk of its own: a client that did not ask may count on a choice.
        if "timings" in stored:
            chunks[-1]["timings"] = stored["timings"]
        yield from map(streams.encode, chunks)
        yield b"data: [DONE]\n\n"


API = Chat()


def _is_below_any_cap(body: Json, tokens: int) -> bool:
    """Without a cap in the request the server's own applies, and that is a round number."""
    cap = fields.token_sum(body, "max_completion_tokens") or fields.token_sum(body, "max_tokens")
    return bool(tokens % 256 and tokens % 100) and not 0 < cap <= tokens


def _name_and_input(call: Json) -> tuple[str, Any]:
    if name := text_at(call, "custom", "name"):
        return name, dig(call, "custom", "input")
    name = text_at(call, "function", "name")
    return name, fields.parsed_strictly(f"the input of {name}", text_at(call, "function", "arguments") or "{}")


def _choice_parts(choice: Json) -> Iterator[Json]:
    message, start = choice["message"], {"index": choice.get("index", 0), "finish_reason": None}
    # The SDK counts the logprobs of a choice's first chunk twice, and announces no tool call in it.
    yield {**start, "delta": {"role": message.get("role", "assistant")}}
    yield {**start, "delta": without(message, "role", "tool_calls"), "logprobs": choice.get("logprobs")}
    for index, call in enumerate(list_at(message, "tool_calls")):
        yield {**start, "delta": {"tool_calls": [{**call, "index": index}]}}
    yield {**start, "delta": {}, **without(choice, "message", "logprobs", "delta")}


def _told_usage(reply: Json) -> Json | None:
    """Groq and llama.cpp tell it in fields of their own, also to a client that did not ask."""
    if isinstance(usage := dig(reply, "x_groq", "usage"), dict):
        return usage
    timings = reply.get("timings")
    read, written = fields.token_sum(timings, "prompt_n", "cache_n"), fields.token_sum(timings, "predicted_n")
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written} if written else None


class _Joiner(Joiner):
    def __init__(self, body: Json) -> None:
        self._wants_usage = wants_usage(body)
        self._envelope: Json = {}
        self._choices: dict[int, Json] = {}

    def add(self, event: streams.Event) -> None:
        if event.data.strip() == "[DONE]":
            self.ended = True
            return
        chunk = jsontext.loads(event.data)
        if chunk.get("error") or event.name == "error":
            self.ended, self._envelope["error"] = True, event.data
            return
        self.is_exact &= event.name in ("", "message")
        for name in ("id", "created"):  # Some servers make them anew for each chunk.
            self._envelope[name] = self._envelope.get(name) or chunk.get(name)
        self._envelope |= {name: chunk[name] for name in _TOTALS if chunk.get(name)}
        self.merge(self._envelope, without(chunk, "id", "created", "object", "choices", "obfuscation", *_TOTALS))
        for part in chunk.get("choices") or ():
            index = part.get("index", 0)
            self._add_to_choice(self._choices.setdefault(index, {"index": index, "message": {}}), part)

    def reply(self) -> Json:
        choices = [self._choices[index] for index in range(len(self._choices))]
        for choice in choices:
            choice["message"] = {"role": "assistant", "content": None, **choice["message"]}
            if choice.get("finish_reason") is None:  # The end of the stream says as much as a blank reason.
                choice["finish_reason"], self.is_exact = "", False
        reply = {**self._envelope, "object": "chat.completion", "choices": choices}
        if "usage" not in reply:
            # A plain request may share this entry, and its client counts on there being a usage.
            reply["usage"] = _told_usage(reply) or (None if self._wants_usage else _NO_USAGE)
        elif not self._wants_usage:
            reply[_USAGE_UNASKED] = True
        return reply

    def _add_to_choice(self, choice: Json, part: Json) -> None:
        self.is_exact &= not part.get("message")
        self.merge(choice, without(part, "delta", "logprobs", "message"))
        if (reason := part.get("finish_reason")) and not (fields.is_normal_end(reason) or reason in _TOOL_ENDS):
            choice["finish_reason"] = reason  # Of two, the worse one counts.
        if (logprobs := part.get("logprobs")) is not None:
            for name, items in logprobs.items():
                _add_items(choice.setdefault("logprobs", {}), name, items)
        for name, value in (part.get("delta") or {}).items():
            self._add_to_message(choice["message"], name, value)

    def _add_to_message(self, message: Json, name: str, value: Any) -> None:
        if name == "content" and isinstance(value, list):
            self.is_exact = False
            add_piece(message, name, "".join(block["text"] for block in value if block["type"] == "text"))
        elif name in _TEXTS:
            add_piece(message, name, value)
        elif name == "role":
            self.merge(message, {name: value} if value else {})
        elif name == "annotations":
            _add_items(message, name, value)
        elif name == "tool_calls" and value:
            for piece in value:
                self._add_to_tool_calls(message.setdefault(name, []), piece)
        elif name == "function_call" and value:
            self._add_to_function(message.setdefault(name, {}), value)
        elif value not in (None, "", [], {}):
            self.is_exact = False
            message.setdefault(name, value)

    def _add_to_tool_calls(self, calls: list[Json], piece: Json) -> None:
        # Some servers number no call, or give all the same number. A new ID and name then start the next one.
        is_next = dig(piece, "function", "name") and piece.get("id") not in (None, "", *(c.get("id") for c in calls))
        index = len(calls) if is_next else piece.get("index", len(calls) - 1 if calls else 0)
        self.is_exact &= index == piece.get("index")
        if index == len(calls):
            calls.append({})
        self.merge(calls[index], without(piece, "index", "function", "custom"))
        for kind in ("function", "custom"):
            if piece.get(kind):
                self._add_to_function(calls[index].setdefault(kind, {}), piece[kind])

    def _add_to_function(self, function: Json, piece: Json) -> None:
        self.merge(function, without(piece, "arguments", "input"))
        for name in piece.keys() & {"arguments", "input"}:
            add_piece(function, name, piece[name])


def _add_items(whole: Json, name: str, items: list[Any] | None) -> None:
    if whole.get(name) is None:
        whole[name] = items
    else:
        whole[name] += items or ()
