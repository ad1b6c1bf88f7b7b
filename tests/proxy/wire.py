"""Replies in both protocols, plain and streamed, written without the product's own code."""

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


def saying(*pieces):
    """A reply for the scripted server, in the protocol and the framing of the request."""

    def reply(request):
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
