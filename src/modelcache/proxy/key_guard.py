"""Keeps the real key from the client, should the upstream echo it whole or in pieces."""

import json
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress

from modelcache.base.errors import CallError
from modelcache.protocols.apis.streams import PIECES, Place, placed_texts
from modelcache.upstream.credentials import Credentials

_PIECES = PIECES | {"thinking", "token"}
_KEY_CHARACTERS = string.ascii_letters + string.digits + "-_+/=."
_VISIBLE = bytes(range(0x21, 0x7F))
_LONG_WORD, _LONGEST_KEY = 12, 4000


class KeyGuard:
    """For one reply."""

    def __init__(self, credentials: Credentials) -> None:
        self.found = False
        self._credentials = credentials
        # The end of each text that comes in pieces.
        self._tails: dict[Place, str] = {}

    def whole(self, data: bytes) -> bytes:
        if not self._credentials.are_distinctive:
            return data
        data = self._hidden(data)
        self._follow(data)
        return data

    def events(self, events: Iterable[bytes]) -> Iterator[bytes]:
        """An event that ends inside a long word waits for the word's end.

        Waiting only where the word starts like the key would let a client read the key from the delays.
        """
        if not self._credentials.are_distinctive:
            yield from events
            return
        held, is_inside_word = [], False
        for event in map(self._hidden, events):
            held.append(event)
            if tails := self._follow(b"".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))):
                is_inside_word = any(len(tail) - len(tail.rstrip(_KEY_CHARACTERS)) >= _LONG_WORD for tail in tails)
            if not is_inside_word:
                yield from held
                held.clear()
        yield from held

    def pieces(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """For a body that is not made of events. Only an unfinished word at the end of a piece waits for the next."""
        if not self._credentials.are_distinctive:
            yield from chunks
            return
        held = b""
        for chunk in chunks:
            data = self._hidden(held + chunk)
            tail = data[-_LONGEST_KEY:]
            cut = len(data) - len(tail) + len(tail.rstrip(_VISIBLE))
            held = data[cut:]
            yield data[:cut]
        yield held

    def _hidden(self, data: bytes) -> bytes:
        text = data.decode("latin-1")  # Keys are ASCII, and any other byte comes back as it was.
        if not self._credentials.appear_in(text):
            return data
        self.found = True
        return self._without_key(self._credentials.hide(text)).encode("latin-1")

    def _follow(self, data: bytes) -> list[str]:
        """The ends of the texts that this adds to."""
        grown = {}
        with suppress(ValueError, RecursionError):
            for place, piece in placed_texts(json.loads(data), ("",), "index"):
                if place[-1] in _PIECES:
                    text = self._without_key(self._tails.get(place, "") + piece)
                    grown[place] = self._tails[place] = text[-_LONGEST_KEY:]
        return list(grown.values())

    def _without_key(self, text: str) -> str:
        if self._credentials.appear_in(text):
            raise CallError("the reply spells out the provider's API key, so it was withheld; check the server")
        return text
