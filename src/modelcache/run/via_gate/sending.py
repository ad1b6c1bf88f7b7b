"""Sending a call to a gate: what it takes of the budget, and when it may be sent again."""

from modelcache.base import jsontext
from modelcache.base.errors import CallError, QuotaError
from modelcache.base.retries import TryAgain, with_retries
from modelcache.run.context import Context
from modelcache.run.via_gate.connection import OutageError, SilentGateError
from modelcache.run.via_gate.messages import Fields, read_error


def send_call(context: Context, fields: Fields, is_joinable: bool) -> Fields:
    """`is_joinable` says that the gate would answer a repeated request from the first one's call."""

    def attempt(retried: int) -> Fields:
        status, reply = _send_through_outage(context, fields, is_joinable)
        if status == 503:
            raise TryAgain(read_error(reply), wait=min(2**retried, 8))
        return reply

    return with_retries(attempt, context.retries)


def _send_through_outage(context: Context, fields: Fields, is_joinable: bool) -> tuple[int, Fields]:
    connection = context.gate()
    try:
        return connection.resending(lambda: _send_once(context, fields))
    except SilentGateError:
        raise
    except OutageError as error:
        if not connection.is_up():  # If it is, another replica has answered.
            raise
        if not is_joinable:
            raise CallError(f"the gate's reply was lost ({error}); run again to pay for another") from None
    return connection.resending(lambda: _send_once(context, fields))


def _send_once(context: Context, fields: Fields) -> tuple[int, Fields]:
    # The gate's retries and repairs count against the budget too. One more is for a max_tokens that has to be lowered.
    max_calls = context.budget.reserve((fields["retries"] + 1) * (fields["repairs"] + 1) + 1)
    spent = max_calls or 1  # Unless a reply says otherwise: the gate goes on without its client.
    try:
        body = jsontext.dumps({**fields, "max_calls": max_calls}).encode()
        status, reply = context.gate().post("/call", body, context.timeout)
        calls = reply.get("calls")
        spent = min(calls, max_calls or calls) if isinstance(calls, int) else 0
    finally:
        context.budget.settle(max_calls, spent)
    if spent == 1 and reply.get("exit_code") == QuotaError.exit_code and "setback" not in reply:
        context.budget.refund()
    return status, reply
