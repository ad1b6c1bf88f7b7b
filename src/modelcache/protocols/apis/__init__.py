"""The APIs that `exec` and the gate cache. Each is a module of this package with an `API`, and a name in `_MODULES`."""

from importlib import import_module

from modelcache.protocols.apis.api import Api

# A name is part of its requests' keys. One that is also a provider's gives the form of that provider's errors.
_MODULES = ("openai", "anthropic", "responses", "gemini")

APIS: dict[str, Api] = {name: import_module(f"{__name__}.{name}").API for name in _MODULES}
