"""From a client's embedding request to a keyed Request for each of its distinct inputs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.digests import digest
from modelcache.base.jsontext import Json
from modelcache.base.policy import Policy
from modelcache.base.urls import add_query
from modelcache.cache.key import KEY_FORMAT
from modelcache.masking.conversation import Conversation, Hidden
from modelcache.masking.placeholders import SECRET, Placeholders
from modelcache.masking.secrets import SecretScanner
from modelcache.protocols.apis.api import OPAQUE_FIELDS
from modelcache.protocols.embeddings import load_embedding_api, replies
from modelcache.protocols.embeddings.api import EmbeddingApi, is_tokens
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.proxy.embeddings.tokens import find_vocabulary, masked_tokens
from modelcache.proxy.keying import Destination, Incoming, destination_of, parse_object, setting_parts

# Five times what OpenAI takes. Without a limit, a small request of duplicates could ask for gigabytes.
MAX_INPUTS = 10_000


class Batch(NamedTuple):
    api: EmbeddingApi
    # All of it, masked. Its key names no entry, and is the same only for requests that get the same reply.
    whole: Request
    shared: Json
    # The distinct inputs, masked, and a request for each.
    inputs: list[Any]
    requests: list[Request]
    # For each of the client's inputs, its position among those.
    order: list[int]
    hidden: set[Hidden]
    # Whether its inputs are tokens for which there is no vocabulary, so that they could not be searched for secrets.
    is_unread: bool


class Masking(NamedTuple):
    scanner: SecretScanner
    # The client's own token, which is masked even with `send_secrets`.
    token: str
    env: Mapping[str, str]
    send_secrets: bool = False

    def apply(self, given: Any, hidden: set[Hidden]) -> Any:
        """Placeholders are numbered within one input, so that its key does not depend on its neighbours."""
        placeholders = Conversation(self.scanner, emails="send")
        if is_tokens(given) and not self.send_secrets and (vocabulary := find_vocabulary(self.env)):
            masked = masked_tokens(given, partial(self._masked, placeholders=placeholders), vocabulary)
        else:
            masked = self._masked(given, placeholders)
        hidden |= placeholders.hidden()
        return masked

    def _masked(self, value: Any, placeholders: Placeholders) -> Any:
        if isinstance(value, dict):
            return {
                name: item if name in OPAQUE_FIELDS else self._masked(item, placeholders)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return value if is_tokens(value) else [self._masked(item, placeholders) for item in value]
        if not isinstance(value, str):
            return value
        hidden = self.token and self.token in value and placeholders.hide(self.token, SECRET, "modelcache-token", "")
        pieces = value.split(self.token) if hidden else [value]
        if not self.send_secrets:
            pieces = [placeholders.mask(each, "an input") if self.scanner.find(each) else each for each in pieces]
        return (hidden or "").join(pieces)


def embedding_destination(provider: str, route: Route) -> Destination:
    return destination_of(provider, route, load_embedding_api(provider).endpoint(route))


def read_batch(
    incoming: Incoming,
    route_to: Callable[[str], Route],
    policy: Policy,
    masking: Masking,
    context: Mapping[str, Any],
    prompt_name: str = "",
) -> Batch:
    """`incoming.api` is the provider. `context` bears on the vectors without being sent. This may raise UsageError."""
    api = load_embedding_api(incoming.api)(incoming.path, parse_object(incoming.data))
    route = route_to(api.model)
    where, where_id = embedding_destination(incoming.api, route)
    route = route._replace(name=f"{route.provider}/{where['model']}")
    url, keyed_url = (add_query(each, incoming.query) for each in api.urls(route))
    headers = incoming.keyed_headers()
    if why := api.why_whole or (f"it has over {MAX_INPUTS:,} inputs" if len(api.inputs) > MAX_INPUTS else ""):
        policy = policy._replace(uncacheable=f"the embeddings are not stored: {why}")

    hidden: set[Hidden] = set()
    shared = api.shared | masking.apply({name: api.shared[name] for name in _keyed_names(api)}, hidden)
    masked = [masking.apply(each, hidden) for each in api.inputs]
    fields, sent_headers = api.keyed_fields(shared), {**headers, **route.headers}
    sent = {"endpoint": keyed_url, "headers": sent_headers, "model": route.model, "fields": fields}
    frame = digest(jsontext.canonical({"format": KEY_FORMAT, **context, "proxied": "embeddings", **sent}))
    parts = where | setting_parts(sent_headers, context, fields)
    # A list of tokens is canonical as it is, and long.
    keys = [digest(frame + (jsontext.canonical if isinstance(each, dict) else jsontext.dumps)(each)) for each in masked]
    by_key = {} if why else dict(zip(keys, masked, strict=True))
    positions = {key: position for position, key in enumerate(by_key)}
    one = Request(
        route, url, headers, {}, context, "", where_id, parts.copy, policy, prompt_name, "embedding"
    )._replace(
        recheck=partial(replies.check_servable, api), check_foreign=partial(replies.check_foreign, api), is_proxied=True
    )
    key = digest(jsontext.dumps([url, api.wants_base64, keys]))
    whole = one._replace(key=key, body=api.body(route, shared, masked), item="embeddings", recheck=None)
    requests = [one._replace(key=key) for key in by_key]
    order = [] if why else [positions[key] for key in keys]
    is_unread = is_tokens(api.inputs[0]) and not (masking.send_secrets or find_vocabulary(masking.env))
    return Batch(api, whole, shared, list(by_key.values()), requests, order, hidden, is_unread)


def _keyed_names(api: EmbeddingApi) -> list[str]:
    """The other fields say who is asking, and must arrive as they are."""
    return [name for name in api.keyed_fields(api.shared) if name in api.shared]
