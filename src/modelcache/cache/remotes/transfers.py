"""Runs many requests to object storage at once, and gives up when they make no headway.

It uses threads, since obstore's asyncio calls can abort the process as it exits. They are daemons, unlike those of a
ThreadPoolExecutor, so that a request that hangs can be left behind.
"""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from modelcache.cache.remotes import PATIENCE
from modelcache.cache.remotes.object_failures import Failure

T = TypeVar("T")

_MOST_CONNECTIONS = 128
# In bytes a second. Less is no headway.
SLOWEST = 50_000
# A little longer than the client waits, so that a write that timed out can be tried again.
_WAIT = PATIENCE + 0.5


class Pool:
    """A thread for each connection. They are kept between calls, since Python 3.12 may start none at exit."""

    def __init__(self) -> None:
        self.width = _MOST_CONNECTIONS
        if sys.platform != "win32" and (open_files := os.sysconf("SC_OPEN_MAX")) > 0:
            self.width = min(self.width, open_files // 4)
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._lock, self._threads, self._busy = threading.Lock(), 0, 0

    def submit(self, task: Callable[[], None]) -> None:
        with self._lock:
            if self._threads <= self._busy < self.width:
                try:
                    threading.Thread(target=self._work, name="modelcache-remote", daemon=True).start()
                    self._threads += 1
                except RuntimeError as error:
                    if not self._threads:
                        raise Failure(error) from None
            self._busy += 1
            self._tasks.put(task)

    def close(self) -> None:
        with self._lock:
            for _ in range(self._threads):
                self._tasks.put(None)
            self._threads = 0

    def _work(self) -> None:
        while task := self._tasks.get():
            task()
            with self._lock:
                self._busy -= 1


class Transfer:
    """The jobs of one call. They share a deadline that headway moves on, and the first failure ends them all."""

    def __init__(self, pool: Pool, time_limit: Callable[[], float]) -> None:
        self._time_limit = time_limit
        self._pool, self._lock, self._over = pool, threading.Lock(), threading.Event()
        self._waiting: deque[Callable[[], None]] = deque()
        self._error: BaseException | None = None
        # The caller counts as a running job until it waits.
        self._running, self._sending = 1, 0
        self.advanced()

    def add(self, job: Callable[[T], None], items: Iterable[T]) -> None:
        """Have the job done for each item. A job may add others."""
        with self._lock:
            self._waiting.extend(partial(job, item) for item in items)
            self._feed()

    def wait(self) -> None:
        try:
            self._step(lambda: None)
            # obstore does not tell how far an upload has come, so each gets the time that it needs at the slowest.
            while time.monotonic() < min(self._deadline + self._sending / SLOWEST, self._time_limit()):
                if self._over.wait(0.1):
                    if self._error:
                        raise self._error
                    return
            raise Failure(TimeoutError())
        finally:
            self._over.set()

    @contextmanager
    def request(self, sending: int = 0) -> Iterator[None]:
        """Around each use of obstore. Whatever that raises becomes a Failure."""
        self.received(0)
        with self._lock:
            self._sending += sending
        try:
            yield
        except BaseException as error:  # A panic in obstore is no Exception.
            raise Failure(error) from None
        finally:
            with self._lock:
                self.advanced()
                self._sending -= sending

    def advanced(self) -> None:
        self._deadline = time.monotonic() + _WAIT

    def received(self, size: int) -> None:
        """Count part of a download, or end a job that nobody waits for."""
        if self._over.is_set():
            raise Failure(TimeoutError())
        with self._lock:
            self._deadline = min(self._deadline + size / SLOWEST, time.monotonic() + _WAIT)

    def _feed(self) -> None:
        # Not all at once, or another call's few jobs would queue behind thousands.
        while self._waiting and self._running < self._pool.width and not self._over.is_set():
            self._pool.submit(partial(self._step, self._waiting.popleft()))
            self._running += 1

    def _step(self, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            self._error = self._error or error
        with self._lock:
            self._running -= 1
            if self._error or not (self._running or self._waiting):
                self._over.set()
            self._feed()
