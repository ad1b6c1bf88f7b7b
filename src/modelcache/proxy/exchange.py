"""The client's side of one request that goes to the provider."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from modelcache.base.contract import Schema
from modelcache.base.errors import ModelcacheError
from modelcache.cache.outcome import Outcome
from modelcache.masking.span import Span
from modelcache.proxy.http_reply import HttpReply, failure
from modelcache.proxy.recovery import Turns

# A reply. If it has no body, each piece of that follows, and then None. An error says that the body broke off.
Part = HttpReply | bytes | ModelcacheError | None


class Exchange(NamedTuple):
    """What `exec` or the gate gives the proxy for one miss: the bytes to forward, and the steps that differ.

    No function here may wait for the client, or a slow reader would hold the entry's lock.
    """

    method: str
    headers: Mapping[str, str]
    # In pieces only for a request that is passed on without being read.
    data: bytes | Iterable[bytes]
    # The client's own token, which must not end up in an entry.
    token: str
    send: Callable[[Part], None]
    is_gone: Callable[[], bool]
    # How many of the parts that were sent the client has yet to take.
    backlog: Callable[[], int]
    # Waits for the turn of one upstream call, or raises the reason why it may not be made.
    spend: Callable[[], None]
    # Takes a value as it is stored and as the client gets it. Raises ContractError if the second breaks the schema,
    # and UsageError if the schema cannot be applied.
    check: Callable[[Any, Any, Schema], None]
    find_secrets: Callable[[str], list[Span]]
    # Called before the client can see the end of its reply and ask again.
    ended: Callable[[Outcome], None]
    turns: Turns
    failure: Callable[[str, ModelcacheError], HttpReply] = failure
    # Held while a good reply is stored. It gives False if the entry has gone to another attempt's reply.
    storing: Callable[[], AbstractContextManager[bool]] = lambda: nullcontext(True)
    # A part of the reply, with the masked values put back.
    restored: Callable[[Any], Any] = lambda value: value
    # Raises ContractError if a reply has something that was meant for a placeholder, and has no value to put back.
    check_placeholders: Callable[[Any], None] = lambda _: None
    # Whether one of these addresses in the reply may have come from the request.
    may_have_given: Callable[[list[str]], bool] = bool
