"""Handling of request and reply fields that the protocols share."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from modelcache.base import jsontext
from modelcache.base.errors import CallError, ContractError, CutOffError, ReplyError, UsageError
from modelcache.base.jsontext import dig, list_at, text_at
from modelcache.base.wording import option

# A part of a reply for which the request gave a schema: what to call it, its value, and that schema.
SchemaUse = tuple[str, Any, Any]

SERVER_STATE = "cachedcontent continuationtoken previousresponseid conversation thread resumption container"
# Refused under every protocol, since gateways translate between them. Names are as `folded` writes them.
_RESERVED = {
    "choose the model, which only {model} may do; remove it": (
        "model models fallbacks route preset deploymentid apibase baseurl apikey routingconfig modelselectionconfig"
    ),
    "replace the messages; use the prompt": "messages contents prompt chattemplate",
    "bring in a conversation kept on the server, which no key can cover; remove it": SERVER_STATE,
    "replace the system text; use the prompt file's system": "system systeminstruction systemprompt",
    "replace the contract; use the prompt file's schema": (
        "responseformat outputformat format jsonschema guidedjson structuredoutputs "
        "responseschema responsejsonschema responsemimetype"
    ),
    "turn on streaming, and only whole replies are read; remove it": "stream streamoptions",
    "replace any other field; give its fields as parameters": "extrabody",
}
# Finish reasons, for every protocol: gateways pass on those of the server behind them.
_NORMAL_ENDS = ("stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete")
_CAPPED = ("length", "max_tokens", "token_limit", "model_length", "model_context_window_exceeded", "continuation")


def folded(name: str) -> str:
    """Servers written in Go match field names in any case, and Gemini takes snake_case for camelCase."""
    return name.casefold().replace("_", "")


def refuse_reserved(parameters: dict[str, Any], within: str = "") -> None:
    for name, value in parameters.items():
        if name == "stream" and value is False:
            continue
        for effect, names in _RESERVED.items():
            if folded(name) in names.split():
                raise UsageError(f"the parameter {within + name!r} would {effect.format(model=option('model'))}")
        if folded(name) in ("tools", "plugins") and any(map(_names_a_model, list_at(value))):
            raise UsageError(f"the parameter {within + name!r} would call a second model; remove the entry that does")


def _names_a_model(tool: Any) -> bool:
    return bool(dig(tool, "model") or dig(tool, "allowed_models") or text_at(tool, "parameters", "model"))


def renamed(parameters: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    for ours, theirs in names.items():
        if ours in parameters and theirs in parameters:
            raise UsageError(f"the parameters {ours!r} and {theirs!r} mean the same; give only one")
    return {names.get(name, name): value for name, value in parameters.items()}


def with_stop_list(parameters: dict[str, Any]) -> dict[str, Any]:
    stop = parameters.get("stop")
    return {**parameters, "stop": [stop]} if isinstance(stop, str) else parameters


def nested_parameters(parameters: dict[str, Any], name: str) -> dict[str, Any]:
    """A parameter that is an object to which we add fields of our own."""
    if not isinstance(value := parameters.get(name, {}), dict):
        raise UsageError(f"the parameter {name!r} must be a JSON object")
    refuse_reserved(value, f"{name}.")
    return value


def token_sum(usage: Any, *names: str) -> int:
    return sum(count for name in names if type(count := dig(usage, name)) is int and 0 <= count < 2**31)


def text_of_blocks(blocks: list[Any]) -> str:
    return "".join(text_at(block, "text") for block in blocks if dig(block, "type") == "text")


def check_finish(reason: Any, also_finished: tuple[str, ...] = ()) -> None:
    """Providers keep adding reasons, so only those known to mean success pass."""
    if is_normal_end(reason) or reason in also_finished:
        return
    if str(reason).lower() in _CAPPED:
        raise cut_off(reason)
    if not reason:
        raise ReplyError("the reply has no finish reason (it is missing), so it may be incomplete; check the server")
    raise ReplyError(f"the model did not finish its reply; change the prompt or the model. Finish reason: {reason}")


def check_content(has_any: bool) -> None:
    """For a client's own request, whose reply may call a tool in place of saying anything."""
    if not has_any:
        raise ContractError("it is empty")


def is_normal_end(reason: Any) -> bool:
    return str(reason).lower() in _NORMAL_ENDS


def cut_off(reason: str) -> CutOffError:
    return CutOffError(f"the reply was cut off at the token limit ({reason}); raise max_tokens or ask for less")


def refusal(words: object) -> ReplyError:
    return ReplyError(f"the model refused; change the prompt or the model. It said: {words}")


def tool_call() -> ReplyError:
    return ReplyError("the model called a tool instead of answering; remove the tools parameter")


def not_a_reply(kind: str) -> CallError:
    return CallError(f"the server's answer is not {kind} reply; check the route's provider and base URL")


def parsed_strictly(what: str, text: str) -> Any:
    """As strictly as the client will read it: a fence or prose around the JSON would break the client on every hit."""
    try:
        return jsontext.loads(text)
    except ValueError as error:
        raise ContractError(f"{what} is not JSON: {error}") from None


def tool_inputs(calls: Iterable[tuple[str, Any]], schemas: Mapping[str, Any]) -> Iterator[SchemaUse]:
    """`schemas` has the request's tools by name. Under "" are those that the provider names, as in a tool set."""
    for name, arguments in calls:
        if not name:
            raise ContractError("it has a tool call without a name")
        if name not in schemas and "" not in schemas:
            raise ContractError(f"it calls {name!r}, which is not one of the request's tools")
        if schemas.get(name):
            yield (f"the input of {name}", arguments, schemas[name])
