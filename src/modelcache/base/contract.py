"""Contracts: the JSON Schemas that replies must meet. jsonschema is slow to import, so hits mostly do without it."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from modelcache.base import jsontext
from modelcache.base.errors import ContractError, UsageError

Schema = dict[str, Any]

PLAIN_TEXT: Schema = {"type": "string"}
ANSWER: Schema = {
    "type": "object",
    "properties": {"answer": {"type": "string", "minLength": 1}},
    "required": ["answer"],
}
SEVERITIES = ("info", "minor", "major", "critical", "blocker")

# Keywords whose verdict cannot depend on the characters of a string further down.
_BLIND_TO_TEXT = frozenset(
    {"$schema", "title", "description", "type", "required", "properties", "additionalProperties", "items"}
    | {"minItems", "maxItems", "minLength", "maxLength"}
)
_MAX_COMPLAINT = 300


def findings_contract(**location: str) -> Schema:
    fields = {
        "location": {"type": "string", **location},
        "severity": {"type": "string", "enum": list(SEVERITIES)},
        "message": {"type": "string"},
    }
    finding = {"type": "object", "properties": fields, "required": list(fields)}
    return {"type": "object", "properties": {"findings": {"type": "array", "items": finding}}, "required": ["findings"]}


FINDINGS = findings_contract()


def is_plain_text(contract: Schema | None) -> bool:
    return contract is not None and contract.get("type") == "string"


def with_zones_optional(schema: Any) -> Any:
    """For a client's own schema. pydantic writes `date-time` for every datetime, and takes one without a zone."""
    if isinstance(schema, list):
        return [*map(with_zones_optional, schema)]
    if not isinstance(schema, dict):
        return schema
    inner = {name: item if name in ("const", "enum") else with_zones_optional(item) for name, item in schema.items()}
    return inner | {"format": f"iso-{inner['format']}"} if inner.get("format") in ("time", "date-time") else inner


def check_schema(contract: Schema, source: str) -> None:
    """Refuse a contract that no reply could be checked against, before a call is spent on it."""
    try:
        _validator(jsontext.dumps(contract))
    except ValueError as error:
        raise UsageError(f"{source}: the schema is not valid: {error}") from None


def check_value(value: Any, contract: Schema, unfilled: Sequence[str] = ()) -> None:
    """`unfilled` are placeholders that someone else will fill in, and so must check. They are in lower case."""
    if error := _worst_error(value, contract, unfilled):
        message = error.message
        if error.validator == "format":
            from modelcache.base.formats import FORMATS

            message += f", which is written like {FORMATS[error.validator_value][1]}"
        if len(message) > _MAX_COMPLAINT:  # It starts with the value, and ends with what is wrong.
            message = f"{message[:100]} ... {message[-200:]}"
        raise ContractError(f"{_place(error.absolute_path)}{message}")


def check_restored(masked: Any, restored: Any, contract: Schema, unfilled: Sequence[str] = ()) -> None:
    """Check the value that will be printed, with a complaint that quotes masked text only."""
    if error := _worst_error(restored, contract, unfilled):
        check_value(masked, contract, unfilled)
        rule = f"{error.validator} {jsontext.dumps(error.validator_value)}"[:_MAX_COMPLAINT]
        raise ContractError(f"with its placeholders filled in, it breaks the rule {rule}")


def surely_still_meets(before: Any, after: Any, contract: Any) -> bool:
    """Whether `after` meets the contract, given that a value which differs from it only in restored text did."""
    if before == after or contract is True:
        return True
    if not isinstance(contract, dict) or not contract.keys() <= _BLIND_TO_TEXT:
        return False
    if isinstance(after, str):
        return bool(contract.get("minLength", 0) <= len(after) <= contract.get("maxLength", len(after)))
    if isinstance(after, list):
        items = contract.get("items", True)
        return all(surely_still_meets(old, new, items) for old, new in zip(before, after, strict=True))
    named, others = contract.get("properties", {}), contract.get("additionalProperties", True)
    return list(before) == list(after) and all(
        surely_still_meets(before[name], after[name], named.get(name, others)) for name in after
    )


def _worst_error(value: Any, contract: Schema, unfilled: Sequence[str]) -> Any:
    from jsonschema.exceptions import best_match

    def is_certain(error: Any) -> bool:
        if not unfilled or error.validator in ("type", "minItems", "maxItems"):
            return True
        is_about_names = error.validator in ("required", "additionalProperties")
        texts = error.instance if is_about_names else jsontext.strings(error.instance)
        return not any(mark in text for text in map(str.lower, texts) for mark in unfilled)

    try:
        return best_match(filter(is_certain, _validator(jsontext.dumps(contract)).iter_errors(value)))
    except RecursionError:
        raise UsageError("the schema is not valid: a $ref leads back to itself without end") from None
    except OverflowError:
        raise ContractError("it has a number that is too large to check") from None


def _place(path: Any) -> str:
    return f"at {'.'.join(map(str, path))[:100]}: " if path else ""


@lru_cache(maxsize=64)
def _validator(contract_text: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    from modelcache.base.formats import CHECKER

    contract = json.loads(contract_text)
    if not isinstance(contract.get("$schema", ""), str):
        raise ValueError("$schema must be a URL")
    dialect = validators.validator_for(contract, default=Draft202012Validator)
    try:
        dialect.check_schema(contract)
    except SchemaError as error:
        raise ValueError(f"{_place(error.absolute_path)}{error.message[:_MAX_COMPLAINT]}") from None
    # An empty registry has no way to retrieve anything, so no $ref reaches a network or a file.
    registry: Registry[Any] = Registry()
    root = Resource.from_contents(contract, default_specification=DRAFT202012)
    _check_references(root, registry.resolver_with_root(root))
    return dialect(contract, registry=registry, format_checker=CHECKER)


def _check_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and (reference := resource.contents.get(keyword)) is not None:
            try:
                found = isinstance(resolver.lookup(reference).contents, dict | bool)
            except (Unresolvable, AttributeError, TypeError):
                found = False
            if not found:
                raise ValueError(f"{keyword} {reference!r} is not a part of it, and none is fetched; put it in $defs")
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))
