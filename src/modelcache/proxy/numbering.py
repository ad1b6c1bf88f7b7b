"""Numbers the identical requests of one command, so that each has an entry of its own.

A number is used up only by a stored reply that reached its client. So a retry takes the number of the attempt that
failed, and a rerun, in which nothing fails, finds every entry.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from modelcache.cache.outcome import Outcome
from modelcache.proxy.exchange import Exchange, Part
from modelcache.proxy.http_reply import HttpReply

# Tells a gate upstream which of the identical requests this is.
REPEAT_HEADER = "x-modelcache-repeat"


class Numbers:
    """Those of one key."""

    def __init__(self) -> None:
        self.lock, self.storing = threading.Lock(), threading.Lock()
        self.highest = 0
        self.returned: set[int] = set()
        self.stored: set[int] = set()
        self.waiting: dict[int, Attempt] = {}


class Attempt:
    """Takes a number for one request. Answer that through `exchange`, which keeps the number or gives it back."""

    def __init__(self, numbers: Numbers, client: Exchange) -> None:
        self._numbers, self._client = numbers, client
        self._is_replaced = self._has_reached_client = False
        with numbers.lock:
            abandoned = {number for number, other in numbers.waiting.items() if other._client.is_gone()}
            self.number = min(numbers.returned | abandoned, default=numbers.highest + 1)
            self.is_retry = self.number in abandoned
            if self.is_retry:
                numbers.waiting[self.number]._is_replaced = True
            numbers.returned.discard(self.number)
            numbers.highest = max(self.number, numbers.highest)
            numbers.waiting[self.number] = self

    def exchange(self) -> Exchange:
        headers = {**self._client.headers, REPEAT_HEADER: str(self.number)} if self.number > 1 else self._client.headers
        return self._client._replace(headers=headers, send=self._send, ended=self._ended, storing=self._storing)

    def _send(self, part: Part) -> None:
        if isinstance(part, HttpReply) and part.body is None:
            self._reach_client()
        self._client.send(part)

    def _ended(self, outcome: Outcome) -> None:
        if not (outcome.stored and self._reach_client()):
            with self._numbers.lock:
                if not self._is_replaced:
                    self._numbers.waiting.pop(self.number, None)
                    self._numbers.returned.add(self.number)
        self._client.ended(outcome)

    def _reach_client(self) -> bool:
        """Note that the reply starts. From here on, a client that hangs up has read enough, and has not timed out."""
        with self._numbers.lock:
            if not (self._has_reached_client or self._is_replaced or self._client.is_gone()):
                self._has_reached_client = True
                self._numbers.waiting.pop(self.number, None)
        return self._has_reached_client

    @contextmanager
    def _storing(self) -> Iterator[bool]:
        """The reply to an abandoned attempt is kept, since its retry may fail, but it never replaces another."""
        with self._numbers.storing:
            yield not (self._is_replaced and self.number in self._numbers.stored)
            self._numbers.stored.add(self.number)
