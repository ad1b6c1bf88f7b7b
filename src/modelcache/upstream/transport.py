"""HTTP for requests that carry credentials: no redirects, .netrc or cookies, a size limit and a real deadline.

Requests go straight to a `requests` adapter. A Session would re-read the environment on every call, look into .netrc,
and read a redirect's body without a limit even when told not to follow it.
"""

import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import should_bypass_proxies

from modelcache.base.errors import CallError
from modelcache.base.limits import MAX_REPLY_BYTES
from modelcache.base.units import format_size
from modelcache.upstream.certificates import own_context, sdk_context

T = TypeVar("T")

CONNECT_TIMEOUT = 30.0
_LONGEST_TIMEOUT = 7 * 86400.0  # Sockets and locks take no infinite timeout.
_HEADERS = {"user-agent": "modelcache", "accept": "application/json", "accept-encoding": "gzip, deflate"}


class TransportError(CallError):
    """No complete HTTP reply arrived. The message names the host, and never the rest of the URL."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable


class DeadlineError(TransportError):
    pass


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # Names match in any case.
    body: bytes


class Stream(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: Iterator[bytes]  # Decompressed, as they arrive.


class Transport:
    """Safe to share between threads; keeps up to `connections` open to each host.

    Proxies and CAs come from `env`. `extra_ca_file` is trusted in addition to those CAs. `trusts_as_sdks` trusts each
    CA that one of the providers' SDKs would.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        *,
        connections: int = 1,
        extra_ca_file: str | None = None,
        trusts_as_sdks: bool = False,
    ) -> None:
        self._env = env
        tls = partial(sdk_context, env) if trusts_as_sdks else partial(own_context, env, extra_ca_file)
        self._adapter = _Adapter(connections, tls)
        self._proxies: dict[str, dict[str, str]] = {}
        self._lock = threading.Lock()

    def request(
        self, method: str, url: str, *, headers: Mapping[str, str], data: bytes | None = None, timeout: float
    ) -> Response:
        """The whole reply, whatever its status, within `timeout` seconds."""

        def exchange() -> Response:
            with self.stream(method, url, headers=headers, data=data, timeout=timeout) as stream:
                return Response(stream.status, stream.headers, b"".join(stream.chunks))

        # Socket timeouts bound each read, but not a name lookup or headers that trickle in. Waiting on a thread does.
        try:
            return in_background(exchange).result(min(timeout, _LONGEST_TIMEOUT))
        except TimeoutError:
            raise _too_late(url) from None

    @contextmanager
    def stream(
        self, method: str, url: str, *, headers: Mapping[str, str], data: bytes | None = None, timeout: float
    ) -> Iterator[Stream]:
        """A reply to read piece by piece. The deadline is checked between pieces, and no read waits longer than it."""
        deadline = time.monotonic() + timeout
        with self._send(method, url, headers, data, deadline) as response:
            yield Stream(response.status_code, response.headers, _limited(_chunks(response, url, deadline), url))

    @contextmanager
    def forward(
        self, method: str, url: str, *, headers: Mapping[str, str], data: bytes | Iterable[bytes], timeout: float
    ) -> Iterator[Stream]:
        """Like `stream`, for bodies of any size both ways. It ends at the deadline, wherever it is waiting."""
        deadline = time.monotonic() + (timeout := min(timeout, _LONGEST_TIMEOUT))
        sending = in_background(lambda: self._send(method, url, headers, data, deadline))
        try:
            response = sending.result(timeout)
        except TimeoutError:
            sending.add_done_callback(lambda late: None if late.exception() else late.result().close())
            raise _too_late(url) from None
        watch = threading.Timer(deadline - time.monotonic(), _interrupt, [response])
        watch.daemon = True
        with response:
            with suppress(RuntimeError):  # Without a thread, socket timeouts still bound each read.
                watch.start()
            try:
                yield Stream(response.status_code, response.headers, _chunks(response, url, deadline))
            finally:
                watch.cancel()

    def close(self) -> None:
        self._adapter.close()

    def _send(self, method: str, url: str, headers: Mapping[str, str], data: Any, deadline: float) -> requests.Response:
        if (timeout := deadline - time.monotonic()) <= 0:
            raise _too_late(url)
        timeouts = (min(timeout, CONNECT_TIMEOUT), min(timeout, _LONGEST_TIMEOUT))
        with _translated_errors(url, deadline):
            request = requests.Request(method, url, headers={**_HEADERS, **headers}, data=data).prepare()
            return self._adapter.send(request, stream=True, timeout=timeouts, proxies=self._proxies_for(url))

    def _proxies_for(self, url: str) -> dict[str, str]:
        scheme = urlsplit(url).scheme
        origin = f"{scheme}://{_address(url)}"
        with self._lock:
            if origin not in self._proxies:
                proxy = self._setting(f"{scheme}_proxy") or self._setting("all_proxy")
                direct = not proxy or should_bypass_proxies(origin, no_proxy=self._setting("no_proxy") or None)
                self._proxies[origin] = {} if direct else {scheme: proxy}
            return self._proxies[origin]

    def _setting(self, name: str) -> str:
        return (self._env.get(name) or self._env.get(name.upper(), "")).strip()


class _Adapter(HTTPAdapter):
    """Loads the CAs once, on first use. Left alone, `requests` parses the bundle again for every connection."""

    def __init__(self, connections: int, make_context: Callable[[], ssl.SSLContext]) -> None:
        super().__init__(pool_maxsize=connections)
        self._make_context = make_context
        self._context: ssl.SSLContext | None = None
        self._lock = threading.Lock()

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**pool, "ssl_context": self._tls()} if host["scheme"] == "https" else pool

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https:"):
            options |= {"proxy_ssl_context": self._tls(), "ssl_context": self._tls()}
        return super().proxy_manager_for(proxy, **options)

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Nothing to add to a connection: the shared context checks the certificate and the host name."""

    def _tls(self) -> ssl.SSLContext:
        with self._lock:
            if self._context is None:
                self._context = self._make_context()
            return self._context


def in_background(work: Callable[[], T]) -> Future[T]:
    """An executor would keep the process alive for a request that was given up on."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError:  # The system allows no more threads. Socket timeouts still bound each read.
        run()
    return outcome


def _interrupt(response: requests.Response) -> None:
    with suppress(OSError, ValueError, RuntimeError):  # It may just have ended.
        response.raw.shutdown()


def _chunks(response: requests.Response, url: str, deadline: float) -> Iterator[bytes]:
    with _translated_errors(url, deadline):
        while True:
            chunk = response.raw.read1(65536, decode_content=True)
            # Also at the end, which an interrupted reply without a length seems to have reached.
            if time.monotonic() >= deadline:
                raise _too_late(url)
            if not chunk:
                return
            yield chunk


def _limited(chunks: Iterator[bytes], url: str) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            limit = format_size(MAX_REPLY_BYTES)
            raise TransportError(f"the reply from {_address(url)} is over the limit of {limit}; ask for less")
        yield chunk


@contextmanager
def _translated_errors(url: str, deadline: float) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise (_too_late(url) if time.monotonic() >= deadline else _described(error, _address(url))) from None


def _described(error: BaseException, address: str) -> TransportError:
    """The libraries' own messages quote URLs, headers and proxy passwords, so only the root cause is used."""
    cause = error
    while deeper := cause.__cause__ or cause.__context__ or _wrapped(cause):
        cause = deeper
    if isinstance(cause, ssl.SSLCertVerificationError):
        return TransportError(
            f"the certificate of {address} is not trusted ({cause.verify_message}); "
            "for a private CA, set REQUESTS_CA_BUNDLE or SSL_CERT_FILE"
        )
    if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
        return TransportError(f"TLS with {address} failed ({cause.reason}); check that it serves https")
    if isinstance(error, ValueError):
        return TransportError(f"cannot make a request to {address}; check its URL, the headers and the proxy variables")
    reason = (cause.strerror or str(cause)) if isinstance(cause, OSError) else type(cause).__name__
    through = " through the proxy" if isinstance(error, requests.exceptions.ProxyError) else ""
    return TransportError(f"the connection to {address}{through} failed ({reason})", retryable=True)


def _wrapped(error: BaseException) -> BaseException | None:
    """Behind a proxy, urllib3 passes the original error on only as an argument."""
    return next((argument for argument in error.args if isinstance(argument, BaseException)), None)


def _too_late(url: str) -> DeadlineError:
    return DeadlineError(f"no complete reply from {_address(url)} in time; try again later")


def _address(url: str) -> str:
    return url.partition("//")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
