"""Ollama's own API. Unlike its Chat Completions, it can be told to refuse a prompt that does not fit, not to cut it."""

import re
from typing import Any

from modelcache.base.contract import Schema
from modelcache.base.errors import CutOffError, UsageError
from modelcache.base.jsontext import Json, dig, list_at, text_at, without
from modelcache.base.reply import Reply
from modelcache.base.urls import add_path
from modelcache.protocols import fields, openai
from modelcache.protocols.route import Route

HEADERS: dict[str, str] = {}
TURNS = "messages"
NOT_THE_QUESTION = openai.NOT_THE_QUESTION | {"keep_alive"}
# Older versions ignore `truncate` and `shift`.
OLDEST_VERSION = (0, 12, 6)
MORE_CONTEXT = "raise the parameter num_ctx or the server's OLLAMA_CONTEXT_LENGTH"
_NEVER_CUT = {"truncate": False, "shift": False}
# Every other parameter belongs in `options`.
_TOP_LEVEL = NOT_THE_QUESTION | {"think", "tools", "logprobs", "top_logprobs"}

key_header, turn = openai.key_header, openai.turn


def url(route: Route, endpoint: str = "chat") -> str:
    """The base URL may be that of either of Ollama's APIs."""
    start, mark, query = route.base_url.partition("?")
    start = start.removesuffix("/chat/completions").removesuffix("/api/chat").removesuffix("/v1")
    return add_path(start + mark + query, f"/api/{endpoint}", overlap="/api")


def build_body(route: Route, system: str, parameters: Json, contract: Schema | None, mode: str) -> Json:
    fields.refuse_reserved(parameters)
    parameters = _in_own_terms(parameters)
    body = {
        "model": route.model,
        "messages": [turn("system", system)] if system else [],
        **{name: value for name, value in parameters.items() if name in _TOP_LEVEL},
        "options": without(parameters, *_TOP_LEVEL),
        "stream": False,
        **_NEVER_CUT,
    }
    if contract and (shape := openai.response_format(contract, mode, route)):
        body["format"] = dig(shape, "json_schema", "schema") or "json"
    return body


def _in_own_terms(written: Json) -> Json:
    parameters = without(written, "options", "reasoning")
    inner = dict(fields.nested_parameters(written, "options"))
    if "temperature" in inner:  # There, the rule that sampled replies are not stored would not see it.
        raise UsageError("the parameter 'options.temperature' must be given as 'temperature'")
    if effort := dig(written, "reasoning", "effort"):
        inner["reasoning_effort"] = effort
    if twice := inner.keys() & parameters.keys():
        raise UsageError(f"the parameter {min(twice)!r} is given twice; give only one")
    parameters = fields.with_stop_list(parameters | inner)
    if cutting := [name for name in _NEVER_CUT if parameters.pop(name, False)]:
        raise UsageError(f"the parameter {cutting[0]!r} would let Ollama answer half a prompt; remove it")
    if parameters.get("reasoning_effort") == "none":
        parameters["reasoning_effort"] = False
    parameters = fields.renamed(parameters, {"max_completion_tokens": "max_tokens"})
    return fields.renamed(parameters, {"max_tokens": "num_predict", "reasoning_effort": "think"})


def asks_for_structure(body: Json) -> bool:
    return "format" in body


def read_text(sent: Json, body: Json) -> str:
    if not isinstance(message := body.get("message"), dict):
        raise fields.not_a_reply("an Ollama")
    if (reason := body.get("done_reason")) == "length":
        raise CutOffError(
            f"the reply was cut off at max_tokens or at the end of the context; raise max_tokens, or {MORE_CONTEXT}"
        )
    fields.check_finish(reason)
    if message.get("tool_calls"):
        raise fields.tool_call()
    return text_at(message, "content")


def with_usage(value: Any, body: Json) -> Reply:
    tokens = fields.token_sum(body, "prompt_eval_count"), fields.token_sum(body, "eval_count")
    return Reply(value, text_at(body, "model"), *tokens)


def remedy(status: int, is_too_long: bool) -> str:
    if is_too_long:
        return f"the prompt is too long for the context, so send less, or {MORE_CONTEXT}"
    if status == 404:
        return "check the model's name with `ollama list`, and that the base URL leads to Ollama's /api/chat"
    return ""


def build_of(model: str, tags_reply: Any) -> str:
    """`@` and the start of the model's digest, or empty if the server does not list it."""
    name = model.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    listed = (
        each for each in list_at(tags_reply, "models") if text_at(each, "name").lower() in (name, f"{name}:latest")
    )
    found = re.search("[0-9a-f]{12}", text_at(next(listed, None), "digest"))
    return f"@{found[0]}" if found else ""


def why_too_old(version_reply: Any) -> str:
    """Empty also if the version cannot be told: a build from source says 0.0.0, and a proxy may say nothing."""
    found = re.match(r"(\d{1,5})\.(\d{1,5})\.(\d{1,5})", text_at(version_reply, "version"))
    if not found or not (0, 0, 0) < tuple(map(int, found.groups())) < OLDEST_VERSION:
        return ""
    oldest = ".".join(map(str, OLDEST_VERSION))
    return f"Ollama {found[0]} cuts a long prompt without saying so; upgrade it to {oldest} or later"
