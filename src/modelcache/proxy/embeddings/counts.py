"""What the summary of `exec` says about the inputs of embedding requests."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping

from modelcache.base.units import plural


class InputCounts:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answered = self._sent = 0
        self._secrets: Counter[str] = Counter()

    def sent(self, inputs: int) -> None:
        with self._lock:
            self._sent += inputs

    def answered(self, inputs: int, secrets: Mapping[str, int]) -> None:
        """`secrets` counts those that were masked, by kind."""
        with self._lock:
            self._answered += inputs
            self._secrets.update(secrets)

    def lines(self) -> Iterator[str]:
        if self._secrets:
            yield f"embeddings: masked {plural(self._secrets.total(), 'secret')} ({', '.join(sorted(self._secrets))})"
        if self._answered or self._sent:
            yield f"embeddings: {plural(self._answered, 'input')} answered, {self._sent:,} sent"
