"""Turn `provider/model`, or a name from config.toml, into the place that a question goes to."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from modelcache.base.digests import digest
from modelcache.base.errors import UsageError
from modelcache.base.jsontext import text_at
from modelcache.base.readers import Reader, expecting, one_of, read_fields, text
from modelcache.base.reply import Tariff
from modelcache.base.urls import add_path, split_base_url, split_headers
from modelcache.protocols.route import PROVIDERS, STRUCTURED_OUTPUT_MODES, Route, is_hosted

WORKSPACE_VARIABLE = "ANTHROPIC_WORKSPACE_ID"
_TWIN_HEADER = "x-modelcache-route"
_PRICE_FIELDS = ("input", "output", "cached_input", "cache_write")
_dollars = expecting("dollars for a million tokens, 0 or more", lambda n: type(n) in (int, float) and 0 <= n < 10**9)


def _read_price(value: Any, source: str) -> str:
    if not isinstance(value, dict) or not {"input", "output"} <= value.keys():
        raise UsageError(f"{source} must be dollars for a million tokens, such as {{ input = 0.25, output = 2.0 }}")
    price = read_fields(value, dict.fromkeys(_PRICE_FIELDS, _dollars), source)
    return " ".join(str(price.get(name, price["input"])) for name in _PRICE_FIELDS)


_FIELDS: dict[str, Reader] = {
    **dict.fromkeys(("model", "base_url", "key_variable"), text),
    "headers": expecting(
        'a table of text values, such as { "X-Team" = "docs" }',
        lambda table: isinstance(table, dict) and all(isinstance(value, str) for value in table.values()),
    ),
    "structured_output": one_of(*STRUCTURED_OUTPUT_MODES),
    "price": _read_price,
}


def resolve_route(name: str, named: Mapping[str, Any], env: Mapping[str, str]) -> Route:
    """`named` is the `[routes]` table of config.toml. No API key is needed."""
    route = _route(name, named, env)
    if name in named and _has_twin(route, named, env):
        # A credential is never hashed, so this header stands for it in the key.
        return route._replace(headers={**route.headers, _TWIN_HEADER: digest(name)[:16]})
    return route


def _has_twin(route: Route, named: Mapping[str, Any], env: Mapping[str, str]) -> bool:
    """Whether another route differs only in its credentials, by which a gateway may pick the model."""
    if is_hosted("", route.base_url):
        return False
    # The plain name leads to the same place, unless the route has an address of its own.
    plain = [] if "base_url" in named[route.name] else [f"{route.provider}/{route.model}"]
    if plain and _access(_route(plain[0], {}, env)) == _access(route) and not route.headers:
        return False  # It is only another name for that one, whose keys must not move.
    alike = (name for name, entry in named.items() if text_at(entry, "model").endswith(f"/{route.model}"))
    for name in {*plain, *alike} - {route.name}:
        with suppress(UsageError):  # It is reported when that route is used.
            other = _route(name, named, env)
            if _place(other) == _place(route) and _access(other) != _access(route):
                return True
    return False


def _place(route: Route) -> tuple[object, ...]:
    return route.protocol, route.base_url, route.model, route.headers


def _access(route: Route) -> tuple[object, ...]:
    return route.key_variable, route.secret_headers, route.secret_query, route.login


def _route(name: str, named: Mapping[str, Any], env: Mapping[str, str]) -> Route:
    where = f"[routes.{name}] in config.toml"
    entry: dict[str, Any] = _checked_entry(named[name], where) if name in named else {"model": name}
    provider, _, model = entry["model"].partition("/")
    if provider not in PROVIDERS or not model or not model.isprintable() or model != model.strip():
        raise _unknown_model(entry["model"], where if name in named else "", named)
    base_url, login, secret_query = _base_url(provider, entry, env, where)
    headers, secret_headers = split_headers(entry.get("headers", {}), env, f"{where}: headers")
    # The provider's usual key belongs to the provider's usual base URL, not to one that a route brings along.
    usual_key = "" if "base_url" in entry else _variable(PROVIDERS[provider].key_variables, f"{provider}_API_KEY", env)
    other_credentials = bool(secret_headers or secret_query or login)
    key_variable = entry.get("key_variable", usual_key)
    # The workspace goes with that key, too: any other would be refused for it.
    has_workspace = provider == "anthropic" and bool(usual_key) and key_variable == usual_key
    return Route(
        name=name,
        provider=provider,
        protocol=PROVIDERS[provider].protocol,
        model=model,
        base_url=base_url,
        key_variable=key_variable,
        needs_key="key_variable" in entry or (is_hosted(provider, base_url) and not other_credentials),
        structured_output=entry.get("structured_output", "schema"),
        headers=headers,
        secret_headers=secret_headers,
        secret_query=secret_query,
        login=login,
        workspace=env.get(WORKSPACE_VARIABLE, "").strip() if has_workspace else "",
        price=entry.get("price", ""),
    )


def configured_price(tariff: Tariff, named: Mapping[str, Any]) -> str:
    """The price that config.toml now gives the tariff's route, if that still leads to the same model."""
    if tariff.route not in named:
        return ""
    entry = _checked_entry(named[tariff.route], f"[routes.{tariff.route}] in config.toml")
    return str(entry.get("price", "")) if entry["model"].partition("/")[2] == tariff.model else ""


def configured_key(route: Route, env: Mapping[str, str]) -> str | None:
    return env.get(route.key_variable, "").strip() or None


def _base_url(provider: str, entry: dict[str, Any], env: Mapping[str, str], where: str) -> tuple[str, str, str]:
    _, default, usual_path, _, url_variables = PROVIDERS[provider]
    variable = _variable(url_variables, f"{provider}_BASE_URL", env)
    if not (written := entry.get("base_url") or env.get(variable, "").strip() or default):
        raise UsageError(f"{provider} has no default address; set {variable} to https://RESOURCE.openai.azure.com")
    url, login, secret_query = split_base_url(written, f"{where}: base_url" if "base_url" in entry else variable)
    has_path = url.partition("?")[0].count("/") > 2
    return url if has_path else add_path(url, usual_path), login, secret_query


def _variable(unusual: tuple[str, ...], usual: str, env: Mapping[str, str]) -> str:
    names = unusual or (usual.upper(),)
    return next((name for name in names if env.get(name, "").strip()), names[0])


def _checked_entry(entry: object, where: str) -> dict[str, Any]:
    if not isinstance(entry, dict) or "model" not in entry:
        raise UsageError(f'{where} must be a table with model = "provider/model"')
    entry = read_fields(entry, _FIELDS, where)
    variable = entry.get("key_variable", "KEY")
    # A key pasted here by mistake would be quoted in messages; keys are long and of mixed case, names are not.
    if not variable.isidentifier() or (len(variable) > 30 and variable not in (variable.upper(), variable.lower())):
        raise UsageError(f"{where}: key_variable must be the name of an environment variable, not the key itself")
    return entry


def _unknown_model(model: str, where: str, named: Mapping[str, Any]) -> UsageError:
    remedy = f"write provider/model, where the provider is one of {', '.join(PROVIDERS)}"
    if where:
        return UsageError(f"{where}: {model[:100]!r} is not a model; {remedy}")
    names = f", or a route from config.toml ({', '.join(named)})" if named else ""
    return UsageError(f"unknown model {model[:100]!r}; {remedy}{names}")
