"""What `stats` and the summary of `exec` say about the inputs of embedding requests."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

from modelcache.base.units import plural
from modelcache.cache.outcome import Outcome


class Vectors(NamedTuple):
    """The value of the reply to a whole batch."""

    body: bytes
    # For each of the client's inputs, without its vector.
    inputs: list[Outcome]


def by_input(outcome: Outcome) -> list[Outcome]:
    """What `stats` counts in place of an answered batch; empty for any other request.

    The inputs of a hit share the call that it saved. Those that only made a call smaller save their tokens.
    """
    if not (outcome.reply and isinstance(vectors := outcome.reply.value, Vectors)):
        return []
    share = 1 / len(vectors.inputs) if outcome.hit else 0.0
    return [
        Outcome("", outcome.prompt, "", None if outcome.hit else each.miss, each.reply._replace(calls=share))
        for each in vectors.inputs
        if each.reply
    ]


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
