"""Gemini generateContent."""

from typing import Any

from modelcache.base.contract import Schema
from modelcache.base.errors import ReplyError, UsageError
from modelcache.base.jsontext import Json, dig, list_at, text_at
from modelcache.base.reply import Reply
from modelcache.base.urls import add_path
from modelcache.protocols import fields, schemas
from modelcache.protocols.route import Route

HEADERS: dict[str, str] = {}
TURNS = "contents"
CAP_PLACE = ("generationConfig", "maxOutputTokens")
NOT_THE_QUESTION = frozenset({"cacheControl", "cache_control", "labels", "serviceTier", "service_tier", "store"})
_RENAMED = {"max_tokens": "maxOutputTokens", "stop": "stopSequences", "top_p": "topP"}
# Every other parameter belongs in generationConfig.
_TOP_LEVEL = ("cachecontrol", "labels", "safetysettings", "servicetier", "store", "toolconfig", "tools")


def url(route: Route) -> str:
    model = route.model.removeprefix("models/")
    # The name becomes part of the path, where it must not be able to reach another endpoint.
    if not (model.isascii() and model.replace("-", "").replace(".", "").replace("_", "").isalnum()):
        raise UsageError(f"{route.model[:100]!r} is not a Gemini model's name; use letters, digits, '-', '.' and '_'")
    has_version = route.base_url.partition("?")[0].endswith(("/v1", "/v1beta", "/v1alpha"))
    return add_path(route.base_url, f"{'' if has_version else '/v1beta'}/models/{model}:generateContent")


def key_header(route: Route, key: str) -> dict[str, str]:
    return {"x-goog-api-key": key}


def turn(role: str, text: str) -> Json:
    return {"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}


def build_body(route: Route, system: str, parameters: Json, contract: Schema | None, mode: str) -> Json:
    fields.refuse_reserved(parameters)
    top_level, config = _placed(parameters)
    if contract is not None:
        config["responseMimeType"] = "application/json"
        if contract and mode == "schema":
            config["responseJsonSchema"] = schemas.for_gemini(contract)
    return {
        **({"systemInstruction": {"parts": [{"text": system}]}} if system else {}),
        "contents": [],
        **({"generationConfig": config} if config else {}),
        **top_level,
    }


def _placed(parameters: Json) -> tuple[Json, Json]:
    """The parameters that go at the top of the body, and those that go in its generationConfig."""
    top_level = {}
    settings: list[tuple[str, Any]] = []
    for name, value in fields.renamed(fields.with_stop_list(parameters), _RENAMED).items():
        if fields.folded(name) in _TOP_LEVEL:
            top_level[name] = value
        elif fields.folded(name) == "generationconfig":
            settings += fields.nested_parameters(parameters, name).items()
        elif name != "stream":  # It can only be false here, and Gemini has no such field.
            settings.append((name, value))
    config: Json = {}
    for name, value in settings:
        if fields.folded(name) in map(fields.folded, config):
            raise UsageError(f"the parameter {name!r} is given twice, under two names or in two places; give only one")
        config[name] = value
    return top_level, config


def asks_for_structure(body: Json) -> bool:
    return "responseMimeType" in body.get("generationConfig", {})


def read_text(sent: Json, body: Json) -> str:
    parts = finished_parts(body, dig(body, "candidates", 0))
    if any(dig(part, "functionCall") for part in parts):
        raise fields.tool_call()
    return text_of(parts)


def finished_parts(body: Json, candidate: Any) -> list[Any]:
    if blocked := dig(body, "promptFeedback", "blockReason"):
        raise ReplyError(f"the provider blocked the prompt; change the prompt or the model. Reason: {blocked}")
    if not isinstance(candidate, dict):
        raise fields.not_a_reply("a generateContent")
    fields.check_finish(candidate.get("finishReason"))
    return list_at(candidate, "content", "parts")


def text_of(parts: list[Any]) -> str:
    return "".join(text_at(part, "text") for part in parts if not dig(part, "thought"))


def with_usage(value: Any, body: Json) -> Reply:
    usage = body.get("usageMetadata")
    return Reply(
        value,
        text_at(body, "modelVersion"),
        fields.token_sum(usage, "promptTokenCount"),
        fields.token_sum(usage, "candidatesTokenCount", "thoughtsTokenCount"),
        cached_tokens=fields.token_sum(usage, "cachedContentTokenCount"),
    )
