"""A request to a model, from whichever front door it comes."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.contract import Schema, is_plain_text
from modelcache.base.jsontext import Json
from modelcache.base.policy import Policy
from modelcache.base.reply import Reply, Tariff
from modelcache.protocols import load_protocol
from modelcache.protocols.route import Route

_CONTRACT_STATEMENT = "Reply with one JSON value and nothing else. It must be valid under this JSON Schema:\n"
_TEXT_STATEMENT = "Reply with plain text, not JSON and not in quotes. The text must be valid under this JSON Schema:\n"


class Request(NamedTuple):
    """What is sent, less its credentials, and how the cache is to treat the answer."""

    route: Route
    url: str
    # Only those that change the request's meaning.
    headers: Mapping[str, str]
    body: Json
    # What bears on the answer without being sent, such as the schema version.
    context: Mapping[str, Any] = {}
    # Empty until `cache.key` has worked them out. The second is a digest of where the route leads.
    key: str = ""
    route_id: str = ""
    # Short values or digests of what is in the key, so that a miss can say what changed.
    parts: Callable[[], dict[str, str]] = dict
    policy: Policy = Policy(0.0)
    # A miss is compared with the last request for the same prompt name and item, if there is a name.
    prompt_name: str = ""
    item: str = ""
    # Raises ContractError if a stored reply will not do this time.
    recheck: Callable[[Reply], None] | None = None
    # The same for a reply that anyone may have written, which must pass all that a live one does.
    check_foreign: Callable[[Reply], None] | None = None
    # Whether it is a client's own, whose reply is kept whole.
    is_proxied: bool = False
    # For a client's own: its name in `APIS`, or empty if it is only passed on, and whether it asks for a stream.
    api: str = ""
    is_streamed: bool = False

    @property
    def tariff(self) -> Tariff:
        """A client's own request names its model itself."""
        route, parts = self.route, self.parts() if self.is_proxied else {}
        return Tariff(route.name, parts.get("model", route.model), parts.get("endpoint", self.url), route.price)

    def with_turn(self, role: str, text: str) -> "Request":
        return self._replace(body=body_with_turn(self, role, text))


def open_request(route: Route, system: str, parameters: Json, contract: Schema | None, mode: str | None) -> Request:
    """A request that still lacks the user's turn. `mode` is a structured-output mode, or None for the route's own."""
    protocol, mode, enforced = load_protocol(route.protocol), mode or route.structured_output, None
    if contract is not None and not is_plain_text(contract) and mode != "off":
        enforced = json.loads(jsontext.canonical(contract))
    system = with_contract(system, contract)
    url = protocol.url(route)
    body = protocol.build_body(route, system, json.loads(jsontext.canonical(parameters)), enforced, mode)
    return Request(route, url, {**protocol.HEADERS, **route.headers}, body)


def with_contract(system: str, contract: Schema | None) -> str:
    """The system text as it is sent."""
    if contract is None or (is_plain_text(contract) and len(contract) <= 1):
        return system
    statement = _TEXT_STATEMENT if is_plain_text(contract) else _CONTRACT_STATEMENT
    return "\n\n".join(filter(None, (system, statement + jsontext.canonical(contract))))


def body_with_turn(request: Request, role: str, text: str) -> Json:
    protocol = load_protocol(request.route.protocol)
    return {**request.body, protocol.TURNS: [*request.body[protocol.TURNS], protocol.turn(role, text)]}
