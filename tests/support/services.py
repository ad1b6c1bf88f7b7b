"""Scripted services for the three protocols, whose requests and replies must fit the official SDKs' types."""

import json
from collections.abc import Iterator
from functools import cache

import anthropic.types
import openai.types.chat
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from support.model_server import Response, completion

adapter_for = cache(TypeAdapter)


def check_type(kind, value):
    _exhaust(adapter_for(kind).validate_python(value, extra="forbid"))


def _exhaust(value):
    """Pydantic checks an Iterable's items only as they are read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _exhaust(item)


class Service:
    def __init__(self, project, server):
        self.project = project
        self.server = server
        project.env |= {"MODELCACHE_MODEL": f"{self.name}/test-model", f"{self.name.upper()}_BASE_URL": self.base_url}
        self.key_variable = f"{self.name.upper()}_API_KEY"

    @property
    def base_url(self):
        return self.server.origin

    def answer(self, content, finish=None):
        text = content if isinstance(content, str) else json.dumps(content)
        self.server.script(self.reply(text, finish or self.finished))

    def sent(self):
        """The last request's body, once it has passed the SDK's types."""
        request = self.server.requests[-1]
        assert (request.method, request.path) == ("POST", self.path)
        assert request.headers["content-type"] == "application/json"
        self.check_request(request.body)
        return request.body


class OpenAI(Service):
    name, path, finished, capped = "openai", "/v1/chat/completions", "stop", "length"
    key_header, key_prefix = "authorization", "Bearer "

    @property
    def base_url(self):
        return self.server.url

    def reply(self, text, finish):
        response = completion(text, finish_reason=finish)
        check_type(openai.types.chat.ChatCompletion, response.body)
        return response

    def check_request(self, body):
        check_type(CompletionCreateParamsNonStreaming, body)

    def system(self):
        return self.server.requests[-1].system

    def turns(self):
        return [(turn["role"], turn["content"]) for turn in self.sent()["messages"] if turn["role"] != "system"]

    def schema(self):
        return self.sent().get("response_format", {}).get("json_schema", {}).get("schema")


class Anthropic(Service):
    name, path, finished, capped = "anthropic", "/v1/messages", "end_turn", "max_tokens"
    key_header, key_prefix = "x-api-key", ""

    def reply(self, text, finish):
        thinking = {"type": "thinking", "thinking": '{"answer": "a draft"}', "signature": "c2ln"}
        content = [thinking, {"type": "text", "text": text[:3]}, {"type": "text", "text": text[3:]}]
        usage = {
            "input_tokens": 5,
            "cache_read_input_tokens": 6,
            "cache_creation_input_tokens": None,
            "output_tokens": 7,
        }
        envelope = {"id": "msg_1", "type": "message", "role": "assistant", "model": "test-model-1"}
        body = {**envelope, "content": content, "stop_reason": finish, "usage": usage}
        check_type(anthropic.types.Message, body)
        return Response(body)

    def check_request(self, body):
        # The SDK speaks a later version of the API, which has no sampling parameters.
        assert self.server.requests[-1].headers["anthropic-version"] == "2023-06-01"
        rest = {name: value for name, value in body.items() if name not in ("temperature", "top_p")}
        check_type(MessageCreateParamsNonStreaming, rest)

    def system(self):
        return self.sent().get("system", "")

    def turns(self):
        return [(turn["role"], turn["content"]) for turn in self.sent()["messages"]]

    def schema(self):
        return self.sent().get("output_config", {}).get("format", {}).get("schema")


class Gemini(Service):
    name, path, finished, capped = "gemini", "/v1beta/models/test-model:generateContent", "STOP", "MAX_TOKENS"
    key_header, key_prefix = "x-goog-api-key", ""

    def reply(self, text, finish):
        parts = [{"text": '{"answer": "a draft"}', "thought": True}, {"text": text[:3]}, {"text": text[3:]}]
        body = {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
            "usageMetadata": {"promptTokenCount": 11, "candidatesTokenCount": 4, "thoughtsTokenCount": 3},
            "modelVersion": "test-model-1",
        }
        check_type(genai.GenerateContentResponse, body)
        return Response(body)

    def check_request(self, body):
        kinds = {
            "contents": list[genai.Content],
            "systemInstruction": genai.Content,
            "generationConfig": genai.GenerationConfig,
            "safetySettings": list[genai.SafetySetting],
        }
        for name, value in body.items():
            check_type(kinds[name], value)

    def system(self):
        return "".join(part["text"] for part in self.sent().get("systemInstruction", {}).get("parts", []))

    def turns(self):
        roles = {"user": "user", "model": "assistant"}
        return [(roles[turn["role"]], turn["parts"][0]["text"]) for turn in self.sent()["contents"]]

    def schema(self):
        return self.sent().get("generationConfig", {}).get("responseJsonSchema")
