"""Outcomes and errors as the gate's JSON, in both directions. The client imports this, so it needs no extra."""

from datetime import datetime
from functools import lru_cache
from typing import Any

from modelcache.base.errors import (
    CallError,
    ContractError,
    CutOffError,
    ModelcacheError,
    QuotaError,
    ReplyError,
    TooLongError,
    UnansweredError,
    UnmendedError,
    UnreachableError,
    UsageError,
)
from modelcache.base.policy import Policy
from modelcache.base.reply import Reply, Tariff, has_sound_usage, read_usage, usage_fields
from modelcache.cache.entry import timestamp
from modelcache.cache.outcome import Miss, Outcome
from modelcache.protocols.route import public_origin

DEFAULT_MODEL = "free-default"
MAX_LOOKUPS = 500
# The most repairs, and the most retries, that a client may ask for.
MAX_EXTRA_TRIES = 10
LONGEST_NAME = 200
MAX_ORIGINS = 100

_NO_TARIFF = Tariff()

Fields = dict[str, Any]

_STATUSES = {UsageError: 400, CallError: 502, ReplyError: 422, UnansweredError: 404, QuotaError: 429}
# What a run tells apart beyond the exit code. Each is a field that is true.
_FINER_KINDS = {
    "unreachable": UnreachableError,
    "too_long": TooLongError,
    "cut_off": CutOffError,
    "unmended": UnmendedError,
}


class RefusedError(UsageError):
    """A request that is turned down with a status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class BusyError(CallError):
    """The gate cannot take this call now, and no model was asked."""

    status, retryable = 503, True


def is_joinable(policy: Policy) -> bool:
    """Whether a request is answered by an identical one's call."""
    return not (policy.uncacheable or policy.refresh) and policy.max_age > 0


def status_of(error: ModelcacheError) -> int:
    if isinstance(error, RefusedError | BusyError):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def error_fields(error: ModelcacheError) -> Fields:
    fields: Fields = {"error": str(error), "exit_code": error.exit_code}
    if isinstance(error, ReplyError):
        fields["rejected"] = error.rejected
    fields |= {name: True for name, kind in _FINER_KINDS.items() if isinstance(error, kind)}
    if isinstance(error, ContractError):
        fields["unmended"] = True
    if error.setback:
        fields["setback"] = error_fields(error.setback)
    return fields


def read_error(fields: Fields) -> ModelcacheError:
    kind = next((kind for kind in _STATUSES if kind.exit_code == fields["exit_code"]), CallError)
    prefix = "" if str(fields["error"]).startswith("the gate") else "the gate: "
    kind = next((finer for name, finer in _FINER_KINDS.items() if fields.get(name)), kind)
    error = kind(f"{prefix}{fields['error']}")
    if isinstance(error, ReplyError):
        error.rejected = int(fields["rejected"])
    return error.after(read_error(fields["setback"])) if "setback" in fields else error


def outcome_fields(outcome: Outcome, response: Any = None) -> Fields:
    """`response` is the reply's value with the client's text put back."""
    miss, reply, created_at, error = outcome.miss, outcome.reply, outcome.created_at, outcome.error
    fields: Fields = {"hit": outcome.hit, "key": outcome.key}
    if reply:
        fields["response"] = response
    fields["reason"] = miss and miss.reason
    fields["created_at"] = timestamp(created_at) if created_at and (outcome.stored or not reply) else None
    if miss:
        fields.update(detail=miss.detail, changed=miss.changed)
        if miss.values:
            fields["changed_values"] = miss.values
    if reply:
        fields["model_version"] = reply.model
        if outcome.route:
            fields["model"] = outcome.route
        fields["usage"] = _usage(reply)
        if reply.copy_of:
            fields["copy_of"] = reply.copy_of
        if miss:
            fields.update(stored=outcome.stored, rejected=reply.rejected)
    return {**fields, **error_fields(error)} if error else fields


def read_outcome(fields: Fields, prompt: str, item: str) -> Outcome:
    error = read_error(fields) if "error" in fields else None
    if error and "key" not in fields:
        return Outcome("", prompt, item, None, error=error)
    miss = reply = None
    if not fields["hit"]:
        values = tuple((str(name), str(old), str(new)) for name, old, new in fields.get("changed_values", ()))
        miss = Miss(str(fields["reason"]), str(fields["detail"]), tuple(map(str, fields["changed"])), values)
    if "response" in fields:
        reply = _reply(fields["response"], fields["model_version"], fields["usage"], str(fields.get("copy_of", "")))
        if "rejected" in fields:
            reply = reply._replace(rejected=int(fields["rejected"]))
    created_at = datetime.fromisoformat(fields["created_at"]).timestamp() if fields["created_at"] else None
    stored = bool(reply and fields.get("stored", created_at))
    return Outcome(
        str(fields["key"]), prompt, item, miss, reply, created_at, error, stored, route=str(fields.get("model", ""))
    )


def spent_fields(paid: list[Reply]) -> list[Fields]:
    return [{"model_version": cost.model, **_usage(cost)} for cost in paid]


def read_spent(fields: Fields, outcome: Outcome) -> list[Reply]:
    """The replies that the gate paid for. One of an earlier release tells only what an answer cost."""
    if "spent" in fields:
        return [_reply(None, usage["model_version"], usage) for usage in fields["spent"]]
    return [outcome.reply] if outcome.miss and outcome.reply else []


@lru_cache(maxsize=256)
def public_tariff(tariff: Tariff) -> Tariff:
    """What a job needs to price a reply. It goes into the job's journal, which others may read."""
    return tariff._replace(endpoint=public_origin(tariff.endpoint))


def _usage(reply: Reply) -> Fields:
    if "tariff" in (usage := usage_fields(reply)):
        usage["tariff"] = public_tariff(reply.tariff)
    return usage


def _reply(value: Any, version: object, usage: Fields, copy_of: str = "") -> Reply:
    if not has_sound_usage(reply := read_usage(value, str(version), usage, _NO_TARIFF, copy_of)):
        raise ValueError
    return reply
