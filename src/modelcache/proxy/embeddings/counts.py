"""What the summary of `exec` says about the inputs of embedding requests."""

import threading
from collections.abc import Iterator

from modelcache.base.units import plural


class InputCounts:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answered = self._sent = 0

    def sent(self, inputs: int) -> None:
        with self._lock:
            self._sent += inputs

    def answered(self, inputs: int) -> None:
        with self._lock:
            self._answered += inputs

    def lines(self) -> Iterator[str]:
        if self._answered or self._sent:
            yield f"embeddings: {plural(self._answered, 'input')} answered, {self._sent:,} sent"
