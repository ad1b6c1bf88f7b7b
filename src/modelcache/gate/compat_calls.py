"""From an HTTP request in a provider's protocol to a request on one of the gate's routes. A client chooses no more."""

from starlette.types import Scope

from modelcache.base import jsontext
from modelcache.base.digests import digest
from modelcache.base.errors import UsageError
from modelcache.base.policy import Policy
from modelcache.cache.key import part_digest
from modelcache.gate.access import TOKEN_HEADERS
from modelcache.gate.config import GateConfig
from modelcache.protocols.apis import APIS
from modelcache.protocols.apis.sdks import SDKS
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.proxy.keying import Incoming, destination_of, keyed, keyed_again, parse_object, read_request
from modelcache.proxy.masker import Masked, Masker
from modelcache.proxy.numbering import REPEAT_HEADER

_PIN_HEADER = "x-modelcache-model-version"
_SEND_SECRETS = (b"x-modelcache-send-secrets", b"true")
# A shorter token may be a plain word, which a prompt has every right to contain.
_SHORTEST_TOKEN = 8


def sends_secrets(scope: Scope) -> bool:
    return _SEND_SECRETS in scope["headers"]


def refuse_own_token(request: Request, token: str) -> None:
    if token and any(token in text for text in jsontext.strings([request.body, dict(request.headers)])):
        raise UsageError("the request holds its own token for the gate, which must not reach a model; remove it")


def _as_proxied(route: Route) -> Route:
    """Ollama takes a client's own requests as Chat Completions."""
    return route._replace(protocol="openai") if route.protocol == "ollama" else route


class CompatReader:
    def __init__(self, config: GateConfig, api: str) -> None:
        self._config, self._name, self._api = config, api, APIS[api]
        self._policy, self._base_path = Policy(config.max_age), SDKS[self._api.provider].base_path
        # No other header of the client's counts: a gateway upstream may choose the model or the account by one.
        self._headers = {name.encode() for name in (_PIN_HEADER, REPEAT_HEADER, *self._api.gate_headers)}
        # A route goes by its own name, and by the name that its provider knows, so that scripts need no change.
        routes = {name: _as_proxied(route) for name, route in config.routes.items()}
        self.routes: dict[str, Route] = {}
        for name, route in [*routes.items(), *((route.model, route) for route in routes.values())]:
            if route.protocol == self._api.provider:
                self.routes.setdefault(name, route)
        self.destinations = {route.name: destination_of(api, route) for route in self.routes.values()}

    def read(self, scope: Scope, data: bytes) -> list[Request]:
        """One for each route that it lists, and enough for a lookup. Before one goes out, it must pass `outgoing`."""
        incoming, context = self.incoming(scope, data)
        later: list[Route] = []

        def first_route(model: str) -> Route:
            later.extend(self.routes[name] for name in self._config.listed(model) if name in self.routes)
            return later.pop(0) if later else self.route_to(model)

        requests = [read_request(incoming, first_route, self._policy)]
        while later:
            requests.append(read_request(incoming, lambda _: later.pop(0), self._policy))
        return [keyed(request, self.destinations[request.route.name], **context) for request in requests]

    def incoming(self, scope: Scope, data: bytes) -> tuple[Incoming, dict[str, str | int | None]]:
        """What the gate takes from a client, and what bears on the answer without being sent."""
        headers: dict[str, str] = {}
        for name, value in scope["headers"]:
            if name in self._headers:
                headers[name.decode()] = ",".join(filter(None, (headers.get(name.decode()), value.decode("latin-1"))))
        label = part_digest(headers.pop(_PIN_HEADER)) if _PIN_HEADER in headers else None
        context: dict[str, str | int | None] = {"SCHEMA_VERSION": self._config.env.get("SCHEMA_VERSION")}
        if (repeat := headers.pop(REPEAT_HEADER, "1")) != "1":
            if not (repeat.isdecimal() and len(repeat) < 10):
                raise UsageError(f"{REPEAT_HEADER} must be a whole number")
            context["repeat"] = int(repeat)
        query = self._api.gate_query if scope["query_string"] == self._api.gate_query.encode() else ""
        incoming = Incoming(self._name, scope["path"].removeprefix(self._base_path), query, headers, data)
        return incoming, {**context, "model_version": label}

    def outgoing(self, request: Request, data: bytes, token: str) -> bytes:
        """Check what only a miss needs checked. The client's bytes go out as they came, but for a route's name."""
        body = request.body
        self._api.refuse_detours(body)
        refuse_own_token(request, token)
        return data if parse_object(data).get("model") == body.get("model") else jsontext.dumps(body).encode()

    def masked(self, request: Request, scope: Scope, masker: Masker) -> tuple[Request, Masked | None]:
        """The request as it is sent and stored."""
        if sends_secrets(scope):
            return request, None
        if (masked := masker.mask(request.body)).is_changed:
            request = keyed_again(request._replace(body=masked.body))
        return masked.guarding(request), masked

    def token(self, scope: Scope) -> str:
        given = (value for name, value in scope["headers"] if name in TOKEN_HEADERS)
        tokens = (value.decode("latin-1").rpartition(" ")[2] for value in given)
        return next((t for t in tokens if len(t) >= _SHORTEST_TOKEN and digest(t) in self._config.callers), "")

    def route_to(self, model: str) -> Route:
        if not (route := self.routes.get(model)):
            listed = ", ".join(self.routes) or "none"
            raise UsageError(f"the model {model[:100]!r} is not on the gate's list for this protocol ({listed})")
        return route
