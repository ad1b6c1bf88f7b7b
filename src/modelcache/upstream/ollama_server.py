"""What an Ollama says about itself, and leaves out of its replies: its version, and which build of a model it has."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from modelcache.base.errors import UnreachableError
from modelcache.protocols import ollama, openai
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.upstream.credentials import Credentials
from modelcache.upstream.failures import Failure, read_response
from modelcache.upstream.transport import Transport, TransportError

_USUAL_PORT = ":11434/"
_LISTING_SECONDS = 10.0


class OllamaServers:
    """Safe to share between threads."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._recent_enough: set[str] = set()
        # The URLs whose replies have shown them to be an Ollama's.
        self._recognised: set[str] = set()

    def check_version(self, route: Route, credentials: Credentials, deadline: float) -> Failure | None:
        """Refuse a version that would cut the prompt. A failure is returned only if asking again may tell."""
        if route.protocol != "ollama" or route.base_url in self._recent_enough:
            return None
        body, failure = self._get("version", route, credentials, deadline - time.monotonic())
        if failure and failure.retryable:
            return failure
        if why := ollama.why_too_old(body):
            raise UnreachableError(f"{route.name}: {why}")
        self._recent_enough.add(route.base_url)
        return None

    def build(self, request: Request, credentials: Credentials) -> Callable[[Any], str]:
        """From the request's reply to what is added to its model's name. Empty for any server but an Ollama.

        Call it before the request, since an answer must not be credited to a build that came while it was under way.
        """

        def listed() -> str:
            with suppress(TransportError):
                body, _ = self._get("tags", request.route, credentials, _LISTING_SECONDS)
                return ollama.build_of(request.route.model, body)
            return ""

        def if_recognised(reply: Any) -> str:
            if not openai.is_from_ollama(reply):
                return ""
            self._recognised.add(request.url)
            return listed()

        if request.route.provider == "ollama" or _USUAL_PORT in request.url or request.url in self._recognised:
            build = listed()
            return lambda _: build
        return if_recognised

    def _get(self, endpoint: str, route: Route, credentials: Credentials, seconds: float) -> tuple[Any, Failure | None]:
        url, headers = credentials.with_secret_query(ollama.url(route, endpoint)), route.headers | credentials.headers
        return read_response(self._transport.request("GET", url, headers=headers, timeout=seconds))
