"""Where `exec` sends a request, with which key and headers, and what its child finds in the environment instead."""

import hmac
import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from modelcache.base.urls import add_path, add_query, names_credential
from modelcache.cache.trust import KEY_VARIABLE
from modelcache.protocols.apis.sdks import KEY_HEADERS, SDKS
from modelcache.protocols.route import Route
from modelcache.proxy.http_reply import HOP_HEADERS
from modelcache.upstream.routes import resolve_route

# The SDKs' base URLs at our origin. OpenAI's has the root, and each other provider a folder of its own name.
_PREFIXES = {name: ("" if name == "openai" else f"/{name}") + sdk.base_path for name, sdk in SDKS.items()}

_NOT_FORWARDED = HOP_HEADERS | {*KEY_HEADERS, "host", "accept-encoding", "expect"}
# Headers about transport, billing or tracing: by how their names end, and by a word in their names.
_UNKEYED_ENDINGS = ("accept", "content-type", "user-agent", "openai-organization", "openai-project", "request-id")
_UNKEYED_WORDS = frozenset(
    {"stainless", "trace", "traceid", "traceparent", "tracestate", "baggage", "b3", "datadog", "correlation"}
)


class Address(NamedTuple):
    """What a request's target says."""

    provider: str
    # Below the SDK's base URL. It is empty if it is below none.
    path: str
    # Without `key`.
    query: str = ""
    key: str = ""


def read_address(target: str) -> Address:
    path, _, query = target.partition("?")
    is_safe = ".." not in unquote(path).replace("\\", "/").split("/")
    for provider, sdk in SDKS.items():
        if path.startswith((f"{_PREFIXES[provider]}/", *sdk.host_paths)):
            parts, mark = query.split("&"), f"{sdk.key_parameter}="
            keys = [part for part in parts if sdk.key_parameter and part.startswith(mark)]
            query = "&".join(part for part in parts if part not in keys)
            key = unquote("".join(keys[:1]).removeprefix(mark))
            return Address(provider, path.removeprefix(_PREFIXES[provider]) if is_safe else "", query, key)
    return Address("openai", "")


class Upstreams:
    """The base URLs and keys that were set before `exec` started, and what stands in for them."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.token = env, "modelcache-" + os.urandom(24).hex()
        self._routes = {provider: self._route(provider) for provider in SDKS}
        # By provider and variable: the key that the child is given.
        self._given = {provider: dict(self._keys_for_child(provider)) for provider in SDKS}

    def route(self, address: Address, headers: Mapping[str, str]) -> Route | None:
        """None if the request has no key that the child was given.

        The child chooses between keys, and gateways differ in which header they read. So each key that it shows is
        replaced by the real one, in the same header.
        """
        route, own_headers = self._routes[address.provider], SDKS[address.provider].key_headers
        shown = [(name, headers.get(name, "").rpartition(" ")[2]) for name in KEY_HEADERS] + [("", address.key)]
        variables = {
            name if name in own_headers else own_headers[0]: variable
            for name, value in shown
            for variable, key in self._given[address.provider].items()
            if hmac.compare_digest(value.encode(), key.encode(errors="surrogateescape"))
        }
        if not (real := {name: variable for name, variable in variables.items() if self._has(variable)}):
            return route if variables else None
        key_variable = real.pop(own_headers[0], "")
        others = {name: f"{'Bearer ' * (name == 'authorization')}${{{variable}}}" for name, variable in real.items()}
        return route._replace(key_variable=key_variable, needs_key=False, secret_headers=others)

    def as_stranger(self, address: Address, headers: Mapping[str, str]) -> tuple[Route, dict[str, str]]:
        """For a request with a key of its own: a route with none of our credentials, and the headers with that key."""
        route, names = self._routes[address.provider], SDKS[address.provider].key_headers
        own = ({names[0]: address.key} if address.key else {}) | {n: headers[n] for n in names if n in headers}
        return route._replace(key_variable="", needs_key=False, login="", secret_query=""), own

    def key_variables(self, provider: str) -> list[str]:
        """Where the child finds its keys."""
        return list(self._given[provider]) or [SDKS[provider].key_variables[0]]

    def child_environment(self, origin: str) -> dict[str, str]:
        # The cache's own credentials, like the providers' keys, are not the command's to have.
        child = {name: value for name, value in self.env.items() if name not in (KEY_VARIABLE, "MODELCACHE_REMOTE")}
        for provider, sdk in SDKS.items():
            # LangChain and LiteLLM read the others. Left alone, they would take the token to the real server.
            in_use = (sdk.url_variables[0], *filter(self._has, sdk.url_variables))
            child |= dict.fromkeys(in_use, origin + _PREFIXES[provider]) | self._given[provider]
        # Tools differ in which spelling they prefer, so a new one must keep what the other said.
        for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
            hosts = (self.env.get(name) or self.env.get(other, "")).strip()
            child[name] = hosts if hosts == "*" else ",".join(filter(None, (hosts, "127.0.0.1")))
        return child

    def _has(self, variable: str) -> bool:
        return bool(self.env.get(variable, "").strip())

    def _route(self, provider: str) -> Route:
        variables = SDKS[provider].url_variables
        written = next((self.env[name] for name in variables if self._has(name)), "")
        route = resolve_route(f"{provider}/any", {}, {**self.env, **dict.fromkeys(variables, written)})
        # The child chooses its own workspace, request by request, as it would without us.
        return route._replace(name=f"a call to {provider}", workspace="")

    def _keys_for_child(self, provider: str) -> Iterator[tuple[str, str]]:
        sdk = SDKS[provider]
        in_use = list(filter(self._has, sdk.key_variables))
        for number, name in enumerate(in_use):
            yield name, self.env[name].strip() if sdk.shares_keys else self.token + "-2" * number
        if not in_use and not any(self.env.get(name, "").lower() in ("1", "true") for name in sdk.keyless_variables):
            yield sdk.key_variables[0], self.token  # An SDK insists on a key, even for a run of hits.


def passed_on_url(route: Route, address: Address) -> str:
    """The URL of a request that is not cached."""
    sdk, base, path = SDKS[address.provider], route.base_url, address.path
    if path.startswith(sdk.unversioned):
        path = sdk.versions[0] + path
    start = base.partition("?")[0]
    has_version = path.startswith((*(f"{version}/" for version in sdk.versions), *sdk.host_paths))
    overlap = next(filter(start.endswith, sdk.versions), "") if has_version else "/chat/completions"
    return add_query(add_path(base, path, overlap), address.query)


def forwarded_headers(headers: Mapping[str, str], token: str) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _NOT_FORWARDED and token not in value}


def keyed_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """An unknown header counts, since a gateway may choose the model by it."""
    return {
        name: value
        for name, value in headers.items()
        if _UNKEYED_WORDS.isdisjoint(name.split("-"))
        and not (name.endswith(_UNKEYED_ENDINGS) or names_credential(name))
    }
