"""From a client's HTTP request to a Request with its key. `exec` and the gate both come this way."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.contract import check_schema, check_value, with_zones_optional
from modelcache.base.digests import digest
from modelcache.base.errors import ContractError, ModelcacheError, UsageError
from modelcache.base.jsontext import Json
from modelcache.base.policy import Policy, why_sampled
from modelcache.base.reply import Reply
from modelcache.base.urls import add_query
from modelcache.cache.key import canonical_text, keyed_fields, part_digest, part_value, route_id, route_parts
from modelcache.protocols.apis import APIS
from modelcache.protocols.apis.api import Target
from modelcache.protocols.apis.recording import STREAM, Recording, check_servable, replay
from modelcache.protocols.apis.streams import split
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.proxy.links import has_link

# Limits on what an entry keeps about its request, to explain later misses.
_LONGEST_NAME, _MAX_FIELDS = 200, 100


class Incoming(NamedTuple):
    """A client's request to one of `APIS`, less what its front door does not take from clients."""

    api: str
    # Below the SDK's base URL.
    path: str
    query: str
    # Only those that may bear on the answer.
    headers: Mapping[str, str]
    data: bytes

    def keyed_headers(self) -> dict[str, str]:
        unkeyed = APIS[self.api].unkeyed_headers
        return {name: value for name, value in self.headers.items() if not name.startswith(unkeyed)}


class Destination(NamedTuple):
    """What decides which model answers. The gate works it out once for each route."""

    parts: dict[str, str]
    route_id: str


def parse_object(data: bytes) -> Json:
    try:
        body = jsontext.loads(data.decode())
    except ValueError as error:
        raise UsageError(f"the body is not strict JSON in UTF-8: {str(error)[:200]}") from None
    if not isinstance(body, dict):
        raise UsageError("the body must be a JSON object")
    return body


def read_request(
    incoming: Incoming,
    route_to: Callable[[str], Route],
    policy: Policy,
    sampled_note: str | None = "",
    link_note: str | None = "",
) -> Request:
    """The request, still without its key. It raises UsageError if it can have none.

    `route_to` is given the model's name. `sampled_note` ends the reason why a sampled reply is not stored; with None,
    such a reply is stored. `link_note` does the same for why a request that gives something by URL is asked again.
    """
    api = APIS[incoming.api]
    if not (body := parse_object(incoming.data)):
        raise UsageError("the request has no fields")
    target = api.read_target(incoming.path, incoming.query, body)
    route = route_to(target.model)
    if route.model != target.model and "model" in body:
        body["model"] = route.model
    url = add_query(api.url(route, target), incoming.query)
    why = api.why_stateful(body)
    if not why and sampled_note is not None and (why := why_sampled(body)):
        why += sampled_note
    if why:
        policy = policy._replace(uncacheable=why)
    elif link_note is not None and not policy.offline and has_link(body, incoming.data):
        # The reply is stored all the same, for a replay that may not ask.
        policy = policy._replace(refresh=True, why_refresh=f"what is at a URL in it may have changed{link_note}")
    return Request(
        route, url, incoming.keyed_headers(), body, policy=policy, api=incoming.api, is_streamed=target.is_streamed
    )


def keyed(request: Request, destination: Destination | None = None, /, **context: Any) -> Request:
    """The request with its key. `context` is what bears on the answer without being sent."""
    # The value stored here is a whole reply object, which `run` must never be given.
    route, hashed = request.route, hashed_form(request, {**context, "proxied": request.api})
    where, where_id = destination or destination_of(request.api, route)
    name = f"{route.provider}/{where['model']}"
    return request._replace(
        route=route if route.name == name else route._replace(name=name),
        context=hashed.context,
        key=digest(canonical_text(hashed)),
        route_id=where_id,
        parts=lambda: {**where, **_parts(hashed, context, APIS[request.api].text_fields)},
        is_proxied=True,
        recheck=lambda reply: check_servable(request.body, request.is_streamed, reply.value),
        check_foreign=partial(_check_foreign, request),
    )


def keyed_again(request: Request, **context: Any) -> Request:
    """For one whose body has changed, or that gets further context."""
    return keyed(request, **jsontext.without(request.context, "proxied"), **context)


def hashed_form(request: Request, context: Mapping[str, Any]) -> Request:
    url, body = APIS[request.api].as_keyed(request.url, request.body)
    return Request(request.route, url, {**request.headers, **request.route.headers}, body, context)


def destination_of(api: str, route: Route, endpoint: str = "") -> Destination:
    """Each API of a server is one of its own, since they may name the model's version differently."""
    parts = route_parts(route, route.model[:_LONGEST_NAME])
    if endpoint or api != route.protocol:
        parts["endpoint"] = endpoint or APIS[api].url(route, Target(route.model))
    return Destination(parts, route_id(parts))


def _check_foreign(request: Request, reply: Reply) -> None:
    api, body, stored = APIS[request.api], request.body, reply.value
    check_servable(body, request.is_streamed, stored)
    try:
        replies = [stored]
        if STREAM in stored:  # It need not say what the plain reply beside it does.
            recording = Recording(api, body)
            for raw in split([stored[STREAM]["text"].encode()]):
                recording.add(raw)
            replies.append(recording.value())
        for each in replies:
            api.read_reply(body, each)
            for what, value, schema in api.schema_uses(body, each):
                check_schema(schema, what)
                check_value(value, with_zones_optional(schema))
        replay(api, body, request.is_streamed, stored)
    except (ModelcacheError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ContractError(str(error) if isinstance(error, ModelcacheError) else "it is no reply") from None


def setting_parts(headers: Mapping[str, str], context: Mapping[str, Any], fields: Json) -> dict[str, str]:
    """What an entry keeps about all of its request but the prompt."""
    return {
        "sent headers": part_digest(headers),
        **{name: str(value) for name, value in context.items() if value is not None},
        **{f"parameters.{name[:_LONGEST_NAME]}": part_value(fields[name]) for name in sorted(fields)[:_MAX_FIELDS]},
    }


def _parts(request: Request, context: Json, text_fields: tuple[str, ...]) -> dict[str, str]:
    query, body = request.url.partition("?")[2], keyed_fields(request.route, request.body)
    return {
        **({"query": part_digest(query)} if query else {}),
        **{name: part_digest(body[name]) for name in text_fields if name in body},
        **setting_parts(request.headers, context, jsontext.without(body, "model", *text_fields)),
    }
