"""A scripted provider for Chat Completions, Messages, Responses, Gemini and embeddings.

No two replies have the same IDs, words or vectors, so a client that prints the same twice was given a replay.
"""

import base64
import json
import os
import random
import re
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

TOOL_RESULT = r'"role": "tool"|"tool_result"|_call_output"|"functionResponse"'
WORKING_FOLDER = r"<cwd>(.*?)</cwd>|Workspace Directories:\*\*\\n  - (.*?)\\n"
PIECE = 5


class Turn(NamedTuple):
    """What the model says: a text, or else a call of a tool."""

    text: str = ""
    tool: str = ""
    # A custom tool takes a text.
    arguments: dict | str | None = None


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def sealed() -> str:
    return base64.b64encode(os.urandom(300)).decode()


def pieces(text: str) -> list[str]:
    """Short enough to cut every placeholder."""
    return [text[start : start + PIECE] for start in range(0, len(text), PIECE)]


def decide(body: dict) -> Turn:
    """Read the notes if there is a tool for that, by their full path if the folder is known. Then quote their owner."""
    request, tools = json.dumps(body), json.dumps(body.get("tools"))
    if not re.search(TOOL_RESULT, request):
        folder = re.search(WORKING_FOLDER, request)
        path = f"{folder[1] or folder[2]}/notes.txt" if folder else "notes.txt"
        if "tools.exec_command" in request:
            return Turn(tool="exec", arguments=f'text(await tools.exec_command({{cmd: "cat {path}"}}))')
        if '"exec_command"' in tools:
            return Turn(tool="exec_command", arguments={"cmd": f"cat {path}"})
        if '"read_file"' in tools:
            return Turn(tool="read_file", arguments={"file_path": path})
    owner = re.search(r"Owner: ([\w.-]+@[\w.]+\w)", request)
    text = f"Answer {random.randrange(10**9)}: ask {owner[1] if owner else 'nobody'} about it."
    if "key_issues_to_review" in request:
        text = f"review:\n  key_issues_to_review: []\n  security_concerns: |\n    {text}\n"
    return Turn(text)


def chat(body: dict, turn: Turn) -> tuple[dict, list]:
    call = {"id": new_id("call_"), "type": "function", "function": {"name": turn.tool, "arguments": ""}}
    arguments, reason = json.dumps(turn.arguments), "tool_calls" if turn.tool else "stop"
    message, deltas = {"content": turn.text}, [{"content": piece} for piece in pieces(turn.text)]
    if turn.tool:
        message = {"content": None, "tool_calls": [{**call, "function": {"name": turn.tool, "arguments": arguments}}]}
        deltas = [{"tool_calls": [{"index": 0, **call}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces(arguments)]
    head = {"id": new_id("chatcmpl-"), "object": "chat.completion", "created": 1800000000, "model": body["model"]}
    usage = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [
        {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else reason}]}
        for delta in ({"role": "assistant"}, *deltas, {})
    ]
    if body.get("stream_options", {}).get("include_usage"):
        events.append({**chunk, "choices": [], "usage": usage})
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    return {**head, "choices": [choice], "usage": usage}, [*events, "[DONE]"]


def messages(body: dict, turn: Turn) -> tuple[dict, list]:
    block, empty = {"type": "text", "text": turn.text}, {"text": ""}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces(turn.text)]
    if turn.tool:
        block = {"type": "tool_use", "id": new_id("toolu_"), "name": turn.tool, "input": turn.arguments}
        empty = {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(turn.arguments))]
    head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": body["model"]}
    end = {"stop_reason": "tool_use" if turn.tool else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": 20, "output_tokens": 10}
    return {**head, "content": [block], **end, "usage": usage}, [
        {"type": "message_start", "message": {**head, "content": [], **dict.fromkeys(end), "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(body: dict, turn: Turn) -> tuple[dict, list]:
    thought = {"id": new_id("rs_"), "type": "reasoning", "summary": [], "encrypted_content": sealed()}
    if isinstance(turn.arguments, str):
        item = {"id": new_id("ctc_"), "type": "custom_tool_call", "call_id": new_id("call_"), "name": turn.tool}
        empty, full = {"input": ""}, {"input": turn.arguments}
        steps = [("custom_tool_call_input.delta", {"delta": piece}) for piece in pieces(turn.arguments)]
    elif turn.tool:
        arguments = json.dumps(turn.arguments)
        item = {"id": new_id("fc_"), "type": "function_call", "call_id": new_id("call_"), "name": turn.tool}
        empty, full = {"arguments": ""}, {"arguments": arguments}
        steps = [("function_call_arguments.delta", {"delta": piece}) for piece in pieces(arguments)]
        steps.append(("function_call_arguments.done", {**full, "name": turn.tool}))
    else:
        item = {"id": new_id("msg_"), "type": "message", "role": "assistant"}
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        empty, full, where = {"content": []}, {"content": [part]}, {"content_index": 0, "logprobs": []}
        steps = [
            ("content_part.added", {"content_index": 0, "part": {**part, "text": ""}}),
            *(("output_text.delta", {**where, "delta": piece}) for piece in pieces(turn.text)),
            ("output_text.done", {**where, "text": turn.text}),
            ("content_part.done", {"content_index": 0, "part": part}),
        ]
    done = {**item, **full, "status": "completed"}
    head = {"id": new_id("resp_"), "object": "response", "created_at": 1800000000, "model": body["model"]}
    head |= {name: body.get(name) for name in ("instructions", "previous_response_id", "metadata")}
    head |= {"tools": body.get("tools", []), "tool_choice": "auto", "parallel_tool_calls": True}
    usage = {"input_tokens": 20, "output_tokens": 10, "total_tokens": 30}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    reply = {**head, "status": "completed", "output": [thought, done], "usage": usage}
    events = [
        ("created", {"response": {**head, "status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": thought}),
        ("output_item.done", {"output_index": 0, "item": thought}),
        ("output_item.added", {"output_index": 1, "item": {**item, **empty, "status": "in_progress"}}),
        *((name, {"output_index": 1, "item_id": item["id"], **fields}) for name, fields in steps),
        ("output_item.done", {"output_index": 1, "item": done}),
        ("completed", {"response": reply}),
    ]
    return reply, [
        {"type": f"response.{name}", "sequence_number": number, **fields}
        for number, (name, fields) in enumerate(events)
    ]


def gemini(model: str, turn: Turn) -> tuple[dict, list]:
    head = {"responseId": new_id(""), "modelVersion": model}
    usage = {"usageMetadata": {"promptTokenCount": 20, "candidatesTokenCount": 10, "totalTokenCount": 30}}

    def reply(part: dict, is_last: bool) -> dict:
        end = {"finishReason": "STOP"} if is_last else {}
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0, **end}], **head, **usage}

    if turn.tool:
        whole = reply({"functionCall": {"name": turn.tool, "args": turn.arguments}, "thoughtSignature": sealed()}, True)
        return whole, [whole]
    *first, last = pieces(turn.text)
    events = [*(reply({"text": piece}, False) for piece in first), reply({"text": last}, True)]
    return reply({"text": turn.text}, True), events


def vector() -> list[float]:
    return [random.randrange(-1000, 1000) / 1024 for _ in range(8)]


def embeddings(body: dict) -> dict:
    inputs = body["input"]
    vectors = [vector() for _ in range(1 if isinstance(inputs, str) or isinstance(inputs[0], int) else len(inputs))]
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack("<8f", *values)).decode() for values in vectors]
    data = [{"object": "embedding", "index": index, "embedding": values} for index, values in enumerate(vectors)]
    return {"object": "list", "data": data, "model": body["model"], "usage": {"prompt_tokens": 8, "total_tokens": 8}}


def answer(path: str, body: dict) -> dict | list | None:
    """A plain reply, the events of a stream, or None for a path that is not served."""
    if path.endswith("/embeddings"):
        return embeddings(body)
    if path.endswith(":batchEmbedContents"):
        return {"embeddings": [{"values": vector()} for _ in body["requests"]]}
    if match := re.search(r"/models/([^/]+):(streamG|g)enerateContent$", path):
        return gemini(match[1], decide(body))[match[2] == "streamG"]
    speak = {"completions": chat, "messages": messages, "responses": responses}.get(path.rpartition("/")[2])
    return speak and speak(body, decide(body))[bool(body.get("stream"))]


def encode(event: dict | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.received.append({"path": self.path, "headers": dict(self.headers), "body": text})
        reply = answer(self.path.partition("?")[0], json.loads(text)) if text else None
        if reply is None:
            self.send_error(404)
            return
        data = b"".join(map(encode, reply)) if isinstance(reply, list) else json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if isinstance(reply, list) else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self) -> None:
        self.do_POST()

    def log_message(self, *_: object) -> None:
        pass


class Provider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: list[dict] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()
