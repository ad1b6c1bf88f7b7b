"""The body of a request to the endpoint of `exec`, which is read only as it is needed."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BufferedIOBase

from modelcache.base.errors import UsageError
from modelcache.base.jsontext import without

_READ_SIZE = 1 << 16
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class FramingError(UsageError):
    def __init__(self) -> None:
        super().__init__("the request's body does not match its framing")


class Upload:
    """To be iterated once. If the body does not match its framing, that raises FramingError."""

    def __init__(self, source: BufferedIOBase, headers: Mapping[str, str]) -> None:
        self._source = source
        is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
        # The transport sends a body without a length in chunks.
        self.len = None if is_chunked else _size(headers.get("content-length", "0"), 10)
        self._pieces = self._chunks() if self.len is None else self._exactly(self.len)
        self._kept: list[bytes] = []
        self._has_ended = False

    def __iter__(self) -> Iterator[bytes]:
        while self._kept:
            yield self._kept.pop(0)
        # Not `yield from`, which would close the source if the reader gave up.
        while piece := next(self._pieces, b""):
            yield piece

    def whole(self, limit: float) -> bytes | None:
        """None if it is longer than `limit`. It can then still be iterated from its start."""
        size = 0
        for piece in self._pieces:
            self._kept.append(piece)
            if (size := size + len(piece)) > limit:
                return None
        return b"".join(self._kept)

    def drop_rest(self) -> bool:
        """A client that is still sending would miss its reply. False if the body could not be read to its end."""
        # The ValueError says that a call which ran out of time is still reading.
        with suppress(FramingError, ValueError):
            for _ in self._pieces:
                pass
        return self._has_ended

    def _exactly(self, size: int) -> Iterator[bytes]:
        while size:
            if not (piece := self._source.read1(min(size, _READ_SIZE))):
                raise FramingError
            size -= len(piece)
            yield piece
        self._has_ended = self.len is not None

    def _chunks(self) -> Iterator[bytes]:
        while size := _size(self._source.readline(_READ_SIZE).partition(b";")[0], 16):
            yield from self._exactly(size)
            self._source.readline(2)
        while self._source.readline(_READ_SIZE).strip():  # Trailers.
            pass
        self._has_ended = True


def inflated(data: bytes, headers: Mapping[str, str]) -> tuple[bytes, dict[str, str]]:
    """The body without its compression, and the headers that go with it. One that cannot be undone stays."""
    if headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
        with suppress(zlib.error):
            inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            whole = inflater.decompress(data)
            if inflater.eof and not inflater.unused_data:
                return whole, without(headers, "content-encoding")
    return data, dict(headers)


def _size(text: str | bytes, base: int) -> int:
    with suppress(ValueError):
        if (size := int(text, base)) >= 0:
            return size
    raise FramingError
