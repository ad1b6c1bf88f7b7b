"""Which backend a run has: its own cache or a gate, for one route or for a list."""

from collections.abc import Callable

from modelcache.run.context import Backend, Context, Packing
from modelcache.run.direct import DirectBackend
from modelcache.run.prompt import Prompt


def open_backend(context: Context, prompt: Prompt, packing: Packing | None) -> Backend:
    if "GATE_URL" in context.settings.env:
        from modelcache.run.via_gate.fallback import open_gate

        return open_gate(context, prompt, packing)
    return for_routes(context, prompt.model, lambda route: DirectBackend(context, prompt, route, packing))


def for_routes(context: Context, model: str | None, open_route: Callable[[str | None], Backend]) -> Backend:
    if not model or "," not in model:
        return open_route(model)
    from modelcache.run.routes import route_names
    from modelcache.run.several_routes import SeveralRoutes

    return SeveralRoutes({name: open_route(name) for name in route_names(model)}, context.warn)
