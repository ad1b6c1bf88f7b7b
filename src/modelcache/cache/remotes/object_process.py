"""Object storage for a forked process, in which obstore would hang: its threads stay behind in the parent.

A new Python process does the work. It takes pickled calls on stdin, and ends when that is closed.
"""

import os
import pickle
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import IO, Any

from modelcache.base.errors import StoreError
from modelcache.cache.remotes import Address, Change, Deadlines, open_remote


class BucketProcess:
    def __init__(self, address: Address, env: Mapping[str, str]) -> None:
        self.deadlines = Deadlines()
        # Two, so that no look-up waits for an upload.
        self._reader = _Worker(address, env, lambda: self.deadlines.read)
        self._writer = _Worker(address, env, lambda: self.deadlines.write)

    def read(self, names: Collection[str], prefixes: Collection[str] = ()) -> dict[str, bytes]:
        return dict(self._reader.call("read", [list(names), list(prefixes)]))

    def names(self, prefix: str = "") -> list[str]:
        return list(self._reader.call("names", [prefix]))

    def update(self, changes: Mapping[str, Change]) -> None:
        self._writer.call("update", list(changes), changes)

    def compact(self) -> None:
        """A bucket frees a file as it is removed."""

    def close(self) -> None:
        for worker in (self._reader, self._writer):
            with worker.lock:
                worker.end()


class _Worker:
    def __init__(self, address: Address, env: Mapping[str, str], deadline: Callable[[], float]) -> None:
        self.lock, self._address, self._env, self._deadline = threading.Lock(), address, dict(env), deadline
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, method: str, arguments: list[Any], changes: Mapping[str, Change] = {}) -> Any:
        with self.lock:
            kind = ""
            try:
                kind, value = self._exchange((self._address, self._env, method, arguments))
                while kind == "change":
                    kind, value = self._exchange(changes[value[0]](value[1]))
            except (OSError, EOFError, pickle.PickleError):
                raise StoreError(f"cannot use the remote {self._address!r}: the process for it has failed") from None
            finally:
                if kind != "done":  # More may come of that call, and would be taken for a reply to the next.
                    self.end()
        if kind == "failed":
            raise StoreError(value)
        return value

    def end(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()

    def _exchange(self, message: object) -> Any:
        if not self._process:
            # In a session of its own, Ctrl-C does not end it before the last answers are sent.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        assert self._process.stdin and self._process.stdout
        _send(self._process.stdin, message)
        (replies := select.poll()).register(self._process.stdout, select.POLLIN)
        while not replies.poll(100):
            if time.monotonic() > self._deadline():
                raise TimeoutError
        return pickle.load(self._process.stdout)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(calls: IO[bytes], replies: IO[bytes]) -> None:
    def change(name: str, old: bytes | None) -> Any:
        _send(replies, ("change", (name, old)))
        return pickle.load(calls)

    bucket = None
    while True:
        address, env, method, arguments = pickle.load(calls)
        if method == "update":
            arguments = [{name: partial(change, name) for name in arguments}]
        try:
            bucket = bucket or open_remote(address, env)
            _send(replies, ("done", getattr(bucket, method)(*arguments)))
        except StoreError as error:
            _send(replies, ("failed", str(error)))


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
