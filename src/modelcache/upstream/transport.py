"""HTTP for requests that carry credentials: no redirects, .netrc or cookies, a size limit and a real deadline."""

import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import urllib3
from urllib3 import BaseHTTPResponse

from modelcache.base.errors import CallError
from modelcache.base.limits import MAX_REPLY_BYTES
from modelcache.base.units import format_size
from modelcache.upstream.certificates import own_context, sdk_context
from modelcache.upstream.pools import Pools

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


class Body:
    """A request's bytes. Once they are sent, the server may do the work even if no reply arrives."""

    def __init__(self, data: bytes) -> None:
        self._data, self.len, self.is_sent = data, len(data), False

    def __iter__(self) -> Iterator[bytes]:
        yield self._data
        self.is_sent = True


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
        tls = partial(sdk_context, env) if trusts_as_sdks else partial(own_context, env, extra_ca_file)
        self._pools = Pools(env, connections, tls)

    def request(
        self, method: str, url: str, *, headers: Mapping[str, str], data: bytes | Body | None = None, timeout: float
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
        self, method: str, url: str, *, headers: Mapping[str, str], data: bytes | Body | None = None, timeout: float
    ) -> Iterator[Stream]:
        """A reply to read piece by piece. The deadline is checked between pieces, and no read waits longer than it."""
        deadline = time.monotonic() + timeout
        with _closing(self._send(method, url, headers, data, deadline)) as response:
            yield Stream(response.status, response.headers, _limited(_chunks(response, url, deadline), url))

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
        with _closing(response):
            with suppress(RuntimeError):  # Without a thread, socket timeouts still bound each read.
                watch.start()
            try:
                yield Stream(response.status, response.headers, _chunks(response, url, deadline))
            finally:
                watch.cancel()

    def close(self) -> None:
        self._pools.close()

    def _send(self, method: str, url: str, headers: Mapping[str, str], data: Any, deadline: float) -> BaseHTTPResponse:
        if (timeout := deadline - time.monotonic()) <= 0:
            raise _too_late(url)
        sent = urllib3.HTTPHeaderDict(_HEADERS)
        sent.update(headers)
        if (length := getattr(data, "len", None)) is not None:  # Pieces without one are sent in chunks.
            sent["content-length"] = str(length)
        limits = urllib3.Timeout(connect=min(timeout, CONNECT_TIMEOUT), read=min(timeout, _LONGEST_TIMEOUT))
        with _translated_errors(url, deadline):
            return self._pools.for_origin(f"{url.partition(':')[0].lower()}://{_address(url)}").urlopen(
                method,
                url,
                body=data,
                headers=sent,
                timeout=limits,
                retries=False,
                redirect=False,
                preload_content=False,
            )


@contextmanager
def _closing(response: BaseHTTPResponse) -> Iterator[BaseHTTPResponse]:
    """A reply that was read to its end has given its connection back already, and any other's is closed."""
    try:
        yield response
    finally:
        response.close()
        response.release_conn()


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


def _interrupt(response: BaseHTTPResponse) -> None:
    with suppress(OSError, ValueError, RuntimeError):  # It may just have ended.
        response.shutdown()


def _chunks(response: BaseHTTPResponse, url: str, deadline: float) -> Iterator[bytes]:
    with _translated_errors(url, deadline):
        while True:
            chunk = response.read1(65536, decode_content=True)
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
    through = " through the proxy" if isinstance(error, urllib3.exceptions.ProxyError) else ""
    return TransportError(f"the connection to {address}{through} failed ({reason})", retryable=True)


def _wrapped(error: BaseException) -> BaseException | None:
    """Behind a proxy, urllib3 passes the original error on only as an argument."""
    return next((argument for argument in error.args if isinstance(argument, BaseException)), None)


def _too_late(url: str) -> DeadlineError:
    return DeadlineError(f"no complete reply from {_address(url)} in time; try again later")


def _address(url: str) -> str:
    return url.partition("//")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
