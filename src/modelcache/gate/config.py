"""The gate's settings: the `[gate]` table of config.toml, its tokens and its list of routes."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from modelcache.base.digests import digest
from modelcache.base.errors import UsageError
from modelcache.base.readers import Reader, boolean, expecting, read_fields, table, text, whole_number
from modelcache.base.settings import Settings
from modelcache.base.units import parse_duration, parse_size
from modelcache.cache.key import route_id, route_parts
from modelcache.cache.stores.database import DEFAULT_NAMESPACE
from modelcache.protocols.route import Route
from modelcache.run.routes import route_names
from modelcache.run.via_gate.messages import DEFAULT_MODEL
from modelcache.upstream.routes import resolve_route


def _matching(what: str, pattern: str) -> Reader:
    return expecting(what, lambda value: isinstance(value, str) and re.fullmatch(pattern, value))


_name = _matching("up to 64 letters, digits, '.', '_' and '-'", r"[A-Za-z0-9._-]{1,64}")
_token = _matching("printable ASCII without spaces", r"[!-~]+")
_GATE_FIELDS: dict[str, Reader] = {
    "db": text,
    "models": expecting("a list of names", lambda value: type(value) is list and all(type(v) is str for v in value)),
    "keep_for": parse_duration,
    "max_size": parse_size,
    "max_misses": whole_number(1),
    "daily_calls": whole_number(0),
    "tokens": table,
}
_TOKEN_SOURCES = ("token", "token_variable", "token_sha256")
_TOKEN_FIELDS: dict[str, Reader] = {
    "token": _token,
    "token_variable": _matching("the name of an environment variable, in capitals", r"[A-Z_][A-Z0-9_]*"),
    "token_sha256": _matching("64 hex digits", r"[0-9a-f]{64}"),
    "namespace": _name,
    "daily_calls": whole_number(0),
    "metrics": boolean,
}


class Caller(NamedTuple):
    # The token's name in the config, never the token.
    name: str
    namespace: str
    daily_calls: int | None
    reads_metrics: bool = False


class GateConfig:
    def __init__(self, settings: Settings, db: str | None = None) -> None:
        fields = read_fields(settings.get("gate"), _GATE_FIELDS, "[gate] in config.toml")
        self.env = settings.env
        self.db: str = db or self.env.get("GATE_DB") or fields.get("db", "gate.db")
        self.rpm: float | None = settings.get("rpm")
        self.timeout: float = settings.get("timeout")
        self.retries: int = settings.get("retries")
        self.repairs: int = settings.get("repairs")
        self.max_age = settings.max_age()
        self.keep_for: float = fields.get("keep_for", 30 * 86400.0)
        self.max_size: int = fields.get("max_size", 10**9)
        self.max_misses: int = fields.get("max_misses", 512)
        self.routes = _routes(settings, fields.get("models", []))
        self._default_models = route_names(settings.model() or DEFAULT_MODEL)
        # The providers' own protocols add theirs.
        self.route_ids = {route_id(route_parts(route, route.model)) for route in self.routes.values()}
        # The holder of GATE_TOKEN, or anyone on this machine when there is no token at all.
        self.default_caller = Caller("(default)", DEFAULT_NAMESPACE, fields.get("daily_calls"))
        # By the SHA-256 of the token, so that the time a lookup takes says nothing about the token.
        self.callers = _callers(fields.get("tokens", {}), self.default_caller, self.env)
        self.is_shared = len({caller.namespace for caller in self.callers.values()}) > 1

    def listed(self, model: object) -> list[str]:
        """The routes that a call's `model` names in order, if it names several."""
        if model == DEFAULT_MODEL:
            return self._default_models if len(self._default_models) > 1 else []
        if not isinstance(model, str) or "," not in model:
            return []
        names = [each for name in route_names(model) for each in self.listed(name) or [name]]
        return [*dict.fromkeys(name for name in names if self.route(name))]

    def route(self, name: str) -> Route:
        if route := self.routes.get(name):
            return route
        if name == DEFAULT_MODEL:
            raise UsageError(f"there is no {DEFAULT_MODEL} model; set MODELCACHE_MODEL where the gate runs")
        listed = ", ".join(self.routes) or "none"
        raise UsageError(f"the model {name[:100]!r} is not on the gate's list ({listed}); its operator can add it")


def _routes(settings: Settings, models: list[str]) -> dict[str, Route]:
    named, defaults = settings.get("routes"), route_names(model) if (model := settings.model()) else []
    routes = {name: resolve_route(name, named, settings.env) for name in filter(None, (*defaults, *named, *models))}
    return {DEFAULT_MODEL: routes[defaults[0]], **routes} if defaults else routes


def _callers(tokens: Mapping[str, Any], default: Caller, env: Mapping[str, str]) -> dict[str, Caller]:
    callers = {digest(_token(env["GATE_TOKEN"].strip(), "GATE_TOKEN")): default} if "GATE_TOKEN" in env else {}
    for name, entry in tokens.items():
        where = f"[gate.tokens.{_name(name, 'the name of each of [gate.tokens]')}] in config.toml"
        fields = read_fields(table(entry, where), _TOKEN_FIELDS, where)
        if (hashed := _hashed_token(fields, env, where)) in callers:
            other = "GATE_TOKEN" if callers[hashed] is default else callers[hashed].name
            raise UsageError(f"{where} has the same token as {other}; give each its own")
        daily_calls = fields.get("daily_calls", default.daily_calls)
        callers[hashed] = Caller(name, fields.get("namespace", name), daily_calls, fields.get("metrics", False))
    return callers


def _hashed_token(fields: dict[str, Any], env: Mapping[str, str], where: str) -> str:
    if sum(name in fields for name in _TOKEN_SOURCES) != 1:
        raise UsageError(f"{where} needs exactly one of {', '.join(_TOKEN_SOURCES)}")
    if variable := fields.get("token_variable"):
        if variable not in env:
            raise UsageError(f"{where}: the variable that token_variable names is not set; set it")
        return digest(_token(env[variable].strip(), variable))
    return str(fields.get("token_sha256") or digest(fields["token"]))
