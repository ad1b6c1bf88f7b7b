"""The ASGI application: its routes, and every failure as JSON."""

import logging
import traceback
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from modelcache.base.errors import ModelcacheError
from modelcache.gate.api import Api, json_response
from modelcache.gate.conversations import Conversations
from modelcache.gate.embeddings import Embeddings
from modelcache.gate.service import Gate
from modelcache.protocols.apis import APIS
from modelcache.protocols.apis.sdks import SDKS
from modelcache.protocols.embeddings import EMBEDDING_PATHS
from modelcache.proxy.http_reply import NO_WEBSOCKET
from modelcache.run.via_gate.messages import RefusedError, error_fields, status_of

log = logging.getLogger(__package__)

_JOBS = "/jobs/"


# It authenticates its caller itself, and may raise any ModelcacheError.
_Respond = Callable[[Request], Awaitable[Response]]


class App:
    """Starlette's own application would log what exceptions say, which may quote a prompt or a reply."""

    def __init__(self, gate: Gate) -> None:
        self._gate, api = gate, Api(gate)
        posted: dict[str, _Respond] = {"/call": api.call, "/lookup": api.lookup}
        for name, served in APIS.items():
            respond = Conversations(gate, name).respond
            posted |= {SDKS[served.provider].base_path + path: respond for path in served.paths}
        for provider, served_paths in EMBEDDING_PATHS.items():
            respond = Embeddings(gate, provider).respond
            posted |= {SDKS[provider].base_path + path: respond for path in served_paths}
        read = {"/responses/*": api.response, "/health": api.health, "/metrics": api.metrics}
        # By path, in which a `*` stands for a model or a key.
        self._routes: dict[str, tuple[tuple[str, ...], _Respond]] = {
            **{path: (("POST",), respond) for path, respond in posted.items()},
            **{path: (("GET", "HEAD"), respond) for path, respond in read.items()},
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(_JOBS):  # An SDK can be given a base URL, but not always a header.
            scope["job"], _, path = scope["path"].removeprefix(_JOBS).partition("/")
            scope["path"] = f"/{path}"
        try:
            response = await self._respond(scope, receive)
            if response.status_code >= 400:
                self._gate.metrics.errors.labels(response.status_code).inc()
            await response(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(failure := error, ModelcacheError):
                log.error("a bug: %s at %s", type(error).__name__, " ".join(traceback.format_tb(error.__traceback__)))
                failure = ModelcacheError("a bug in the gate; its log tells where")
            self._gate.metrics.errors.labels(status := status_of(failure)).inc()
            await json_response(error_fields(failure), status)(scope, receive, send)
        finally:
            self._gate.bodies.release(scope)

    def _respond(self, scope: Scope, receive: Receive) -> Awaitable[Response]:
        path, routes = scope["path"], self._routes
        route = routes.get(path) or next((routes[each] for each in routes if fnmatchcase(path, each)), None)
        if route and scope["method"] in route[0]:
            return route[1](Request(scope, receive))
        if b"websocket" in dict(scope["headers"]).get(b"upgrade", b"").lower():
            raise RefusedError(426, NO_WEBSOCKET)
        if route:
            raise RefusedError(405, f"{path[:100]} takes {' or '.join(route[0])}")
        raise RefusedError(404, f"there is no such path; there are {', '.join(routes)}")
