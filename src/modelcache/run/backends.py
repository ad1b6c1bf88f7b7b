"""The backend for one route, or for a list of them."""

from collections.abc import Callable

from modelcache.run.context import Backend, Context


def for_routes(context: Context, model: str | None, open_route: Callable[[str | None], Backend]) -> Backend:
    if not model or "," not in model:
        return open_route(model)
    from modelcache.run.routes import route_names
    from modelcache.run.several_routes import SeveralRoutes

    return SeveralRoutes({name: open_route(name) for name in route_names(model)}, context.warn)
