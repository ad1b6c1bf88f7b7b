"""What one run's calls have shown of the sizes that its model takes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from modelcache.base.errors import CutOffError, TooLongError
from modelcache.run.question import Question

# An item's heading in the request, and its property in the reply.
ITEM_OVERHEAD = 12
# Nearly any model takes this many bytes, so such a pack need not wait for another to show it.
_SAFE_SIZE = 6000
# Sizes in bytes that are this close may be the same in tokens.
_CLOSE = 1.3


class KnownSizes:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._taken = 0
        # The size of each refused pack, by its items' texts.
        self._refused: dict[frozenset[str], int] = {}
        self._trial = threading.Lock()

    @contextmanager
    def turn(self, questions: Sequence[Question]) -> Iterator[bool]:
        """Around a call. It gives False if the pack is too large to try. An untried size goes alone."""
        size, texts = sum(map(_size, questions)), frozenset(question.text for question in questions)
        if is_trial := len(questions) > 1 and not self._is_proven(size):
            self._trial.acquire()
            if not (is_trial := not self._is_proven(size)):
                self._trial.release()
        try:
            is_worth_trying = len(questions) == 1 or not self._is_refused(size)
            yield is_worth_trying
            self._taken = max(self._taken, size if is_worth_trying else 0)
        except (TooLongError, CutOffError):
            if len(questions) > 1:
                self._refused = {**self._refused, texts: size}
            else:  # This item fails alone, so the packs that held it say nothing about sizes.
                self._refused = {others: size for others, size in self._refused.items() if not texts <= others}
            raise
        finally:
            if is_trial:
                self._trial.release()

    def _is_proven(self, size: int) -> bool:
        return size <= max(self._taken * _CLOSE, 0 if self._refused else _SAFE_SIZE)

    def _is_refused(self, size: int) -> bool:
        return size > self._taken and any(size * _CLOSE >= refused for refused in self._refused.values())


def _size(question: Question) -> int:
    return len(question.text.encode()) + ITEM_OVERHEAD
