"""Whether the provider's reply may be stored."""

import re
from typing import Any

from modelcache.base.contract import with_zones_optional
from modelcache.base.errors import CallError, ContractError, UsageError
from modelcache.base.jsontext import without
from modelcache.base.reply import Reply
from modelcache.protocols.apis.recording import STREAM, kept_events
from modelcache.protocols.request import Request
from modelcache.proxy.exchange import Exchange
from modelcache.proxy.http_reply import HttpReply, UpstreamError
from modelcache.proxy.key_guard import KeyGuard
from modelcache.proxy.privacy import has_secret, joined_texts, why_private
from modelcache.proxy.relay import Relay


def judge(relay: Relay, guard: KeyGuard) -> Reply:
    """The reply, with the reason if it is fit for the client and not for the cache. A bad one raises."""
    request, exchange = relay.request, relay.exchange
    if relay.status >= (300 if request.api else 400):
        raise UpstreamError(http := relay.plain_reply(), refused_key(request, http))
    if not request.api:
        return Reply(None)
    if guard.found:
        return Reply(None, uncacheable=has_secret("reply", "the provider's key"))
    try:
        value = relay.value()
    except ValueError as error:
        # The error may quote a field's name.
        why = why_private(str(error), exchange, is_reply=True)
        return Reply(None, uncacheable=why or f"the reply cannot be replayed faithfully, so it is not stored: {error}")
    if value.get("error"):
        raise CallError(f"the upstream sent an error inside an HTTP {relay.status} reply")
    said = [without(value, STREAM), *joined_texts(kept_events(value))]
    try:
        # First, since the complaints below quote the reply.
        if private := why_private(said, exchange, is_reply=True):
            return Reply(None, uncacheable=private)
        reply = relay.api.read_reply(request.body, value)
        for use in () if request.policy.uncacheable else relay.api.schema_uses(request.body, value):
            _check(exchange, *use)
    except UsageError as error:
        return Reply(None, uncacheable=f"the reply cannot be checked, so it is not stored: {error}")
    except ContractError as error:
        raise ContractError(f"the reply broke its contract: {error}") from None
    return reply


def refused_key(request: Request, reply: HttpReply) -> str:
    if reply.status != 401 and b"API_KEY_INVALID" not in (reply.body or b""):  # Gemini answers 400.
        return ""
    route = request.route
    names = [route.key_variable] if route.key_variable else []
    names += re.findall(r"\$\{(\w+)\}", " ".join(route.secret_headers.values()))
    return f"check the key in {' and '.join(names)}" if names else ""


def _check(exchange: Exchange, what: str, value: Any, schema: Any) -> None:
    if not isinstance(schema, dict):
        raise UsageError(f"the schema of {what} is not a JSON object")
    real_schema = exchange.restored(schema)
    try:
        exchange.check(value, exchange.restored(value), with_zones_optional(real_schema))
    except (ContractError, UsageError) as error:
        if real_schema != schema:  # The complaint may quote the schema.
            raise type(error)(f"{what} fails the check against its schema") from None
        if isinstance(error, UsageError):
            raise
        raise ContractError(f"in {what}, {error}") from None
