"""Anthropic Messages."""

from typing import Any

from modelcache.base.contract import Schema
from modelcache.base.jsontext import Json, dig, text_at
from modelcache.base.reply import Reply
from modelcache.base.urls import add_path
from modelcache.protocols import fields, schemas
from modelcache.protocols.route import Route

# The API's version 2026-10-21 refuses any temperature, top_p or top_k.
HEADERS = {"anthropic-version": "2023-06-01"}
TURNS = "messages"
NOT_THE_QUESTION = frozenset(
    {"metadata", "stream", "service_tier", "speed", "inference_geo", "cache_control", "diagnostics"}
)
# The protocol requires a cap. It is part of the key, so a change here empties users' caches.
DEFAULT_MAX_TOKENS = 8192
PATH = "/v1/messages"


def url(route: Route) -> str:
    return add_path(route.base_url, PATH, overlap="/v1")


def key_header(route: Route, key: str) -> dict[str, str]:
    return {"x-api-key": key}


def turn(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def build_body(route: Route, system: str, parameters: Json, contract: Schema | None, mode: str) -> Json:
    fields.refuse_reserved(parameters)
    parameters = fields.renamed(fields.with_stop_list(parameters), {"stop": "stop_sequences"})
    output_config = fields.nested_parameters(parameters, "output_config")
    body = {
        "model": route.model,
        # Thinking counts toward the cap, which must be larger than its budget.
        "max_tokens": DEFAULT_MAX_TOKENS + fields.token_sum(parameters.get("thinking"), "budget_tokens"),
        **({"system": system} if system else {}),
        "messages": [],
        **parameters,
    }
    # There is no JSON mode without a schema; the system text then has to do.
    if contract and mode == "schema" and (schema := schemas.for_anthropic(contract)):
        body["output_config"] = {**output_config, "format": {"type": "json_schema", "schema": schema}}
    return body


def asks_for_structure(body: Json) -> bool:
    return dig(body, "output_config", "format") is not None


def read_text(sent: Json, body: Json) -> str:
    text = text_of(body)
    fields.check_finish(body.get("stop_reason"))
    if tool_calls(body):
        raise fields.tool_call()
    return text


def text_of(body: Json) -> str:
    blocks = body.get("content")
    if not isinstance(blocks, list) or not all(text_at(block, "type") for block in blocks):
        raise fields.not_a_reply("a Messages")
    if body.get("stop_reason") == "refusal":
        raise fields.refusal(text_at(body, "stop_details", "explanation") or "nothing")
    return fields.text_of_blocks(blocks)


def with_usage(value: Any, body: Json) -> Reply:
    usage = body.get("usage")
    return Reply(
        value,
        text_at(body, "model"),
        fields.token_sum(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
        fields.token_sum(usage, "output_tokens"),
        cached_tokens=fields.token_sum(usage, "cache_read_input_tokens"),
        cache_write_tokens=fields.token_sum(usage, "cache_creation_input_tokens"),
    )


def tool_calls(body: Json) -> list[tuple[str, Any]]:
    return [(text_at(block, "name"), block.get("input")) for block in body["content"] if block["type"] == "tool_use"]
