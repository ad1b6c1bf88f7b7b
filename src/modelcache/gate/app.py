"""The ASGI application: its routes, and every failure as JSON."""

import logging
import traceback
from collections.abc import Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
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


class _Endpoint:
    """`respond` authenticates its caller itself, and may raise any ModelcacheError."""

    def __init__(self, respond: Callable[[Request], Awaitable[Response]], gate: Gate) -> None:
        self._respond, self._errors = respond, gate.metrics.errors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(Request(scope, receive))
        if response.status_code >= 400:
            self._errors.labels(response.status_code).inc()
        await response(scope, receive, send)


class App:
    """Starlette's own application would log what exceptions say, which may quote a prompt or a reply."""

    def __init__(self, gate: Gate) -> None:
        self._gate, api = gate, Api(gate)
        posted = {"/call": api.call, "/lookup": api.lookup}
        for name, served in APIS.items():
            respond = Conversations(gate, name).respond
            posted |= {SDKS[served.provider].base_path + path: respond for path in served.paths}
        for provider, served_paths in EMBEDDING_PATHS.items():
            respond = Embeddings(gate, provider).respond
            posted |= {SDKS[provider].base_path + path: respond for path in served_paths}
        read = {"/responses/{key}": api.response, "/health": api.health, "/metrics": api.metrics}
        paths = [(path, "POST", each) for path, each in posted.items()] + [(path, "GET", read[path]) for path in read]
        # The router tries them in turn, so the many paths with a model in them come last.
        self._routes = [
            Route(path.replace("*", "{model:path}"), _Endpoint(respond, gate), methods=[method])
            for path, method, respond in sorted(paths, key=lambda each: "*" in each[0])
        ]
        self._router = Router(self._routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # With this, the router raises its 404 and 405.
        if scope["path"].startswith(_JOBS):  # An SDK can be given a base URL, but not always a header.
            scope["job"], _, path = scope["path"].removeprefix(_JOBS).partition("/")
            scope["path"] = f"/{path}"
        try:
            await self._router.app(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            failure = self._as_failure(error, scope)
            self._gate.metrics.errors.labels(status := status_of(failure)).inc()
            await json_response(error_fields(failure), status)(scope, receive, send)
        finally:
            self._gate.bodies.release(scope)

    def _as_failure(self, error: Exception, scope: Scope) -> ModelcacheError:
        if isinstance(error, ModelcacheError):
            return error
        if isinstance(error, HTTPException) and b"websocket" in dict(scope["headers"]).get(b"upgrade", b"").lower():
            return RefusedError(426, NO_WEBSOCKET)
        if isinstance(error, HTTPException) and error.headers:
            methods = " or ".join(sorted(error.headers["Allow"].split(", ")))
            return RefusedError(405, f"{scope['path'][:100]} takes {methods}")
        if isinstance(error, HTTPException):
            return RefusedError(
                404, f"there is no such path; there are {', '.join(route.path for route in self._routes)}"
            )
        log.error("a bug: %s at %s", type(error).__name__, " ".join(traceback.format_tb(error.__traceback__)))
        return ModelcacheError("a bug in the gate; its log tells where")
