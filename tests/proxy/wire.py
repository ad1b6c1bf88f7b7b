"""Replies in each API, plain and streamed, written without the product's own code."""

import json

from support.model_server import Response, completion

SSE = {"Content-Type": "text/event-stream"}
DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
OPENAI_TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER, "strict": True}}]
ANTHROPIC_TOOLS = [{"name": "weather", "input_schema": WEATHER}]


def question(text="Hello", **fields):
    """A request that is valid in either protocol."""
    return {"model": "test-model", "max_tokens": 100, "messages": [{"role": "user", "content": text}], **fields}


def stream(*pieces):
    return Response(iter(pieces), headers=SSE)


def data(value):
    return b"data: " + json.dumps(value, ensure_ascii=False).encode() + b"\n\n"


def chunk(delta=None, finish_reason=None, *, index=0, choice=None, **fields):
    choices = (
        [] if delta is None else [{"index": index, "delta": delta, "finish_reason": finish_reason, **(choice or {})}]
    )
    envelope = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "test-model-1"}
    return data({**envelope, "choices": choices, **fields})


def tool_call(arguments, name="weather"):
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return completion(None, finish_reason="tool_calls", tool_calls=[call])


def message(*blocks, stop_reason="end_turn"):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    envelope = {"id": "msg_1", "type": "message", "role": "assistant", "model": "test-model-1", "stop_sequence": None}
    usage = {"input_tokens": 11, "output_tokens": 7}
    return Response({**envelope, "content": content, "stop_reason": stop_reason, "usage": usage})


def tool_use(arguments):
    return {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": arguments}


def event(kind, **fields):
    return f"event: {kind}\n".encode() + data({"type": kind, **fields})


def block(index, start, *deltas):
    return [
        event("content_block_start", index=index, content_block=start),
        *(event("content_block_delta", index=index, delta=delta) for delta in deltas),
        event("content_block_stop", index=index),
    ]


def message_events(*events, stop_reason="end_turn"):
    start = {**message(stop_reason=None).body, "usage": {"input_tokens": 11, "output_tokens": 1}}
    ending = event(
        "message_delta", delta={"stop_reason": stop_reason, "stop_sequence": None}, usage={"output_tokens": 7}
    )
    return [event("message_start", message=start), event("ping"), *events, ending, event("message_stop")]


def text_events(protocol, *pieces):
    if protocol == "openai":
        texts = (chunk({"content": piece}) for piece in pieces)
        return [chunk({"role": "assistant", "content": ""}), *texts, chunk({}, "stop"), DONE]
    deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
    return message_events(*block(0, {"type": "text", "text": ""}, *deltas))


def text_reply(protocol, text):
    return completion(text) if protocol == "openai" else message(text)


def function_call(arguments, name="weather"):
    return {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": name, "arguments": arguments}


def output_message(text, id="msg_1"):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [part]}


def responding(*output, extra_events=(), **fields):
    """A Responses reply, which repeats the request with the server's defaults, in the request's framing."""

    def reply(request):
        body = request.body
        echo = {name: body.get(name) for name in ("instructions", "user", "previous_response_id")}
        echo |= {"metadata": body.get("metadata", {}), "tools": [{"strict": True, **t} for t in body.get("tools", [])]}
        usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
        whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": "test-model-1", **echo}
        whole |= {"status": "completed", "output": list(output), "usage": usage, **fields}
        if not body.get("stream"):
            return Response(whole)
        events = [event("response.created", response={**whole, "status": "in_progress", "output": []})]
        for index, item in enumerate(output):
            start = {**item, "content": []} if item["type"] == "message" else item
            events.append(event("response.output_item.added", output_index=index, item=start))
            for part in item.get("content", ()):
                at = {"output_index": index, "item_id": item["id"], "content_index": 0}
                events.append(event("response.content_part.added", **at, part={**part, "text": ""}))
                events += [event("response.output_text.delta", **at, delta=c, logprobs=[]) for c in part["text"]]
            events.append(event("response.output_item.done", output_index=index, item=item))
        return stream(*events, *extra_events, event(f"response.{whole['status']}", response=whole))

    return reply


def generating(*parts, finish_reason="STOP"):
    """A Gemini reply. A stream has an event for each part."""

    def whole(parts, **end):
        content = {"role": "model", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}
        usage = {"promptTokenCount": 11, "candidatesTokenCount": 7 if end else 0}
        return {"candidates": [{"content": content, **end}], "usageMetadata": usage, "modelVersion": "test-model-1"}

    def reply(request):
        if ":stream" not in request.path:
            return Response(whole(parts, finishReason=finish_reason))
        last = whole(parts[-1:], finishReason=finish_reason)
        return stream(*(data(whole([part])) for part in parts[:-1]), data(last))

    return reply


def saying(*pieces):
    """A reply for the scripted server, in the protocol and the framing of the request."""

    def reply(request):
        if "/responses" in request.path:
            return responding(output_message("".join(pieces)))(request)
        if "enerateContent" in request.path:
            return generating(*pieces)(request)
        protocol = "anthropic" if "/messages" in request.path else "openai"
        streamed = request.body.get("stream")
        return stream(*text_events(protocol, *pieces)) if streamed else text_reply(protocol, "".join(pieces))

    return reply


def text_of(response):
    """The text of a response of either protocol, plain or streamed."""
    if "event-stream" not in response.headers["content-type"]:
        body = response.json()
        return body["choices"][0]["message"]["content"] if "choices" in body else body["content"][0]["text"]
    values = [json.loads(line[5:]) for line in response.content.splitlines() if line.startswith(b"data: {")]
    deltas = [value["choices"][0]["delta"] if value.get("choices") else value.get("delta", {}) for value in values]
    return "".join(delta.get("content") or delta.get("text") or "" for delta in deltas)
