"""OpenAI Chat Completions, which Azure, OpenRouter, Groq, llama.cpp and vLLM also speak."""

from typing import Any

from modelcache.base.contract import Schema
from modelcache.base.jsontext import Json, dig, list_at, text_at
from modelcache.base.reply import Reply
from modelcache.base.urls import add_path
from modelcache.protocols import fields, schemas
from modelcache.protocols.route import Route, is_hosted, runs_at_azure, runs_at_openai

HEADERS: dict[str, str] = {}
TURNS = "messages"
NOT_THE_QUESTION = frozenset(
    {"user", "safety_identifier", "metadata", "store", "service_tier", "stream", "stream_options"}
    | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
)
PATH = "/chat/completions"


def url(route: Route) -> str:
    return add_path(route.base_url, PATH, overlap=PATH)


def key_header(route: Route, key: str) -> dict[str, str]:
    return {"api-key": key} if route.provider == "azure" else {"authorization": f"Bearer {key}"}


def turn(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def build_body(route: Route, system: str, parameters: Json, contract: Schema | None, mode: str) -> Json:
    fields.refuse_reserved(parameters)
    # OpenAI's reasoning models refuse the old name, while other servers silently ignore the new one.
    if runs_at_openai(route.provider, route.base_url):
        parameters = fields.renamed(parameters, {"max_tokens": "max_completion_tokens"})
    body = {"model": route.model, "messages": [turn("system", system)] if system else [], **parameters}
    if contract and (shape := response_format(contract, mode, route)):
        body["response_format"] = shape
    return body


def response_format(contract: Schema, mode: str | None, route: Route) -> Json | None:
    hosted = is_hosted(route.provider, route.base_url)
    if contract.get("type") != "object" and (hosted or mode == "json"):
        return None  # These can only produce objects.
    if mode == "json":
        return {"type": "json_object"}
    at_azure = runs_at_azure(route.provider, route.base_url)
    strict = schemas.for_azure_strict(contract) if at_azure else schemas.for_openai_strict(contract, hosted=hosted)
    schema = strict or schemas.loosened(contract)
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": bool(strict)}}


def asks_for_structure(body: Json) -> bool:
    return "response_format" in body


def read_text(sent: Json, body: Json) -> str:
    message, reason = message_of(dig(body, "choices", 0))
    fields.check_finish(reason)
    if tool_calls(message):
        raise fields.tool_call()
    check_prompt(sent, body)
    return text_of(message)


def check_prompt(sent: Json, body: Json) -> None:
    """Raises ReplyError if the reply shows that the model was not given the whole prompt."""
    if is_from_ollama(body):
        from modelcache.protocols.ollama_chat import check_prompt_was_whole

        check_prompt_was_whole(sent, with_usage(None, body).input_tokens)


def is_from_ollama(body: Any) -> bool:
    return text_at(body, "system_fingerprint") == "fp_ollama"


def message_of(choice: Any) -> tuple[Json, Any]:
    """A choice's message and its finish reason."""
    message = dig(choice, "message")
    has_content = isinstance(message, dict) and isinstance(message.get("content"), str | list | None)
    if not (has_content and all(isinstance(call, dict) for call in list_at(message, "tool_calls"))):
        raise fields.not_a_reply("a Chat Completions")
    if refusal := message.get("refusal"):
        raise fields.refusal(refusal)
    return message, "error" if choice.get("error") else choice.get("finish_reason")


def with_usage(value: Any, body: Json, sent: str = "prompt_tokens", received: str = "completion_tokens") -> Reply:
    """The Responses API has the same counts under other names."""
    usage, details = body.get("usage"), dig(body, "usage", f"{sent}_details")
    return Reply(
        value,
        text_at(body, "model"),
        fields.token_sum(usage, sent),
        fields.token_sum(usage, received),
        cached_tokens=fields.token_sum(details, "cached_tokens"),
        cache_write_tokens=fields.token_sum(details, "cache_write_tokens"),
    )


def tool_calls(message: Json) -> list[Any]:
    # Snowflake always sends one, with blank fields.
    is_blank = not (dig(message, "function_call", "name") or dig(message, "function_call", "arguments"))
    older = [] if is_blank else [{"function": message["function_call"]}]
    return [*list_at(message, "tool_calls"), *older]


def text_of(message: Json) -> str:
    return text_at(message, "content") or fields.text_of_blocks(list_at(message, "content"))
