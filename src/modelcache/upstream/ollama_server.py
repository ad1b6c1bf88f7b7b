"""What an Ollama says about itself, and leaves out of its replies: its version, and which build of a model it has."""

import time
from typing import Any

from modelcache.base.errors import UnreachableError
from modelcache.protocols import ollama
from modelcache.protocols.route import Route
from modelcache.upstream.credentials import Credentials
from modelcache.upstream.failures import Failure, read_response
from modelcache.upstream.transport import Transport


class OllamaServers:
    """Safe to share between threads."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._recent_enough: set[str] = set()

    def build(self, route: Route, credentials: Credentials, deadline: float) -> str | Failure:
        """What to add to the model's name in the next reply, so that a model that is pulled again has a new version.

        It is asked before each call, since an answer must not be credited to a build that came while it was under way.
        A failure is returned only if asking again may tell, and a server that would cut the prompt is refused.
        """
        headers = {**route.headers, **credentials.headers}

        def get(endpoint: str) -> Any:
            url = credentials.with_secret_query(ollama.url(route, endpoint))
            response = self._transport.request("GET", url, headers=headers, timeout=deadline - time.monotonic())
            body, failure = read_response(response)
            return failure if failure and failure.retryable else body

        if route.base_url not in self._recent_enough:
            if isinstance(version := get("version"), Failure):
                return version
            if why := ollama.why_too_old(version):
                raise UnreachableError(f"{route.name}: {why}")
            self._recent_enough.add(route.base_url)
        return tags if isinstance(tags := get("tags"), Failure) else ollama.build_of(route.model, tags)
