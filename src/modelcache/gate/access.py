"""Who is asking, and how much they may send."""

import asyncio
import ipaddress
import time
from collections import Counter
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import Scope

from modelcache.base.digests import digest
from modelcache.base.limits import MAX_REQUEST_BYTES
from modelcache.base.units import format_size
from modelcache.base.urls import host_of
from modelcache.gate.config import Caller, GateConfig
from modelcache.protocols.apis.sdks import KEY_HEADERS
from modelcache.run.via_gate.messages import BusyError, RefusedError

# A text up to this size is handled on the event loop, in about a millisecond.
SMALL_BYTES = 32_000
TOKEN_HEADERS = tuple(name.encode() for name in KEY_HEADERS)
_BUDGET_BYTES = 256_000_000
_UPLOAD_SECONDS = 30
_FROM_ELSEWHERE = frozenset({b"origin", b"forwarded", b"x-forwarded-for"})
# What an HTML form can send as valid JSON, in browsers too old to name its origin.
_FORM_TYPES = (b"text/plain", b"multipart/")


def is_loopback(host: str) -> bool:
    try:
        return host in ("127.0.0.1", "localhost") or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def authenticate(request: Request, config: GateConfig) -> Caller:
    headers: dict[bytes, bytes] = dict(request.scope["headers"])
    if not config.callers:
        _refuse_browsers(headers)
        return config.default_caller
    for name in TOKEN_HEADERS:
        token = headers.get(name, b"")
        if name == b"authorization":
            token = token[7:].strip() if token[:7].lower() == b"bearer " else b""
        if token and (caller := config.callers.get(digest(token.decode("latin-1")))):
            return caller
    raise RefusedError(401, "the token is missing or wrong; set GATE_TOKEN, or send 'Authorization: Bearer TOKEN'")


def _refuse_browsers(headers: dict[bytes, bytes]) -> None:
    """Any web page can post to loopback, and can read the reply once it has pointed its own host name there."""
    if (
        not _FROM_ELSEWHERE.isdisjoint(headers)
        or headers.get(b"sec-fetch-site", b"none") != b"none"
        or not is_loopback(host_of("//" + headers.get(b"host", b"").decode("latin-1")))
    ):
        raise RefusedError(403, "without a token the gate answers no web page, proxy or other host; set GATE_TOKEN")
    if headers.get(b"content-type", b"").lower().startswith(_FORM_TYPES):
        raise RefusedError(415, "send the body with 'Content-Type: application/json'")


class Bodies:
    """Reads bodies within the limit for one request, and within a budget for all that are still being answered."""

    def __init__(self) -> None:
        # By namespace, and only those that hold any.
        self._held: Counter[str] = Counter()
        # The tasks that wait for a body, and since when. One timer watches them all: one each is a tenth of a hit.
        self._waiting: dict[asyncio.Task[Any], float] = {}
        self._is_watching = False

    async def read(self, request: Request, namespace: str) -> bytes:
        for name, value in request.scope["headers"]:
            if name == b"content-length":
                _check_size(int(value))
        task, pieces, size = asyncio.current_task(), [], 0
        assert task
        self._waiting[task] = time.monotonic()
        if not self._is_watching:
            self._watch()
        try:
            while (message := await request.receive())["type"] == "http.request":
                pieces.append(piece := message.get("body", b""))
                if (size := size + len(piece)) > SMALL_BYTES:
                    self._hold(request, namespace, size)
                if not message.get("more_body"):
                    return b"".join(pieces)
        except asyncio.CancelledError:
            if task in self._waiting or task.uncancel():  # The server is stopping.
                raise
            raise RefusedError(408, f"the body did not arrive within {_UPLOAD_SECONDS}s") from None
        finally:
            self._waiting.pop(task, None)
        raise ClientDisconnect

    def release(self, scope: Scope) -> None:
        """The App calls this when a request has ended. What it held is noted in its ASGI scope."""
        if held := scope.pop("held_bytes", None):
            self._held -= held

    def _watch(self) -> None:
        for task in [task for task, since in self._waiting.items() if time.monotonic() - since > _UPLOAD_SECONDS]:
            del self._waiting[task]
            task.cancel()
        self._is_watching = bool(self._waiting)
        if self._is_watching:
            asyncio.get_running_loop().call_later(1, self._watch)

    def _hold(self, request: Request, namespace: str, size: int) -> None:
        _check_size(size)
        self.release(request.scope)
        held = self._held + (own := Counter({namespace: size}))
        # What others hold cannot be taken back, so a namespace within its equal share may overdraw the budget.
        is_within_share = held[namespace] <= _BUDGET_BYTES / len(held)
        if held.total() > (2 * _BUDGET_BYTES if is_within_share else _BUDGET_BYTES):
            raise BusyError("too many large requests are in progress; try again shortly")
        request.scope["held_bytes"], self._held = own, held


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        limit = format_size(MAX_REQUEST_BYTES)
        raise RefusedError(413, f"the body is at least {size:,} bytes, over the limit of {limit}; send less")
