"""How many requests may go to the model, and how fast."""

import threading
import time
from collections.abc import Callable, Collection

from modelcache.base.errors import ModelcacheError, UnansweredError, gravest_error
from modelcache.base.wording import option


class _Meter:
    """What the runs of one client spend together."""

    def __init__(self) -> None:
        self.calls = self.refunded = self.reserved = 0
        self.next_turn, self.lock = 0.0, threading.Condition()


class Budget:
    """`permit` is a further limit, such as a gate's quota. It waits for a request's turn, or raises."""

    def __init__(self, max_calls: int | None, rpm: float | None, permit: Callable[[], None] = lambda: None) -> None:
        self._max_calls, self._rpm, self._permit = max_calls, rpm, permit
        self._meter = _Meter()
        self.why_stopped: ModelcacheError | None = None

    def for_run(self) -> "Budget":
        """One that draws on the same calls and rate, and is stopped on its own."""
        budget = object.__new__(Budget)
        vars(budget).update(vars(self), why_stopped=None)
        return budget

    @property
    def calls(self) -> int:
        return self._meter.calls

    @property
    def calls_left(self) -> int | None:
        return None if self._max_calls is None else self._max_calls - self.calls + self._meter.refunded

    def spend(self) -> None:
        """Wait for the turn of one request, or raise the reason why it may not be made."""
        self.settle(self.reserve(1), spent=1)

    def reserve(self, most: int) -> int | None:
        """The same for a request that may lead to `most` calls, as one to a gate may. `settle` must follow.

        It gives the calls that this request may make, or None for any number. No other request can take those.
        """
        with (meter := self._meter).lock:
            meter.lock.wait_for(lambda: not meter.reserved or (self.calls_left or 0) - meter.reserved >= most)
            self.check()
            self._permit()
            allowed = self.calls_left and min(most, self.calls_left)
            meter.calls += 1
            meter.reserved += allowed or 0
            now = time.monotonic()
            turn = max(now, meter.next_turn)
            meter.next_turn = turn + (60 / self._rpm if self._rpm else 0.0)
        if turn > now and self.pause(turn - now):
            self.settle(allowed, spent=0)
            self.check()
        return allowed

    def settle(self, allowed: int | None, spent: int) -> None:
        """Free a reservation, which counted as one call, and count the calls that were really made."""
        with (meter := self._meter).lock:
            meter.calls += spent - 1
            meter.reserved -= allowed or 0
            meter.lock.notify_all()

    def refund(self) -> None:
        """For a request that found the quota used up. It cost nothing and is never retried, so the limit ignores it."""
        with (meter := self._meter).lock:
            meter.refunded += 1
            meter.lock.notify_all()

    def pause(self, seconds: float) -> ModelcacheError | None:
        """Wait, as before a retry. If the run is stopped meanwhile, this ends at once and gives the reason."""
        with self._meter.lock:
            return self._meter.lock.wait_for(lambda: self.why_stopped, seconds)

    def check(self) -> None:
        if self.why_stopped:
            raise self.why_stopped.unasked()
        if self.calls_left == 0:
            raise UnansweredError(
                f"{option('max_calls')} {self._max_calls} is spent; {option('run again')} to go on from here"
            )

    def stop(self, why: ModelcacheError) -> None:
        """Refuse every request that has not begun, for the gravest reason given."""
        with self._meter.lock:
            self.why_stopped = gravest_error([self.why_stopped or why, why])
            self._meter.lock.notify_all()


def went_on_failures(failures: Collection[ModelcacheError], answers: int) -> bool:
    """Whether the calls were mostly spent on failures. One is no proof: a healthy job, too, may end on a retry."""
    return len(set(failures)) > answers  # The items of one call share its failure.
