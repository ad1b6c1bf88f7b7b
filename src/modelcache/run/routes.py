"""Several routes in order. Any one's hit counts, and a miss goes to the first that has quota and is up."""

import time
from collections.abc import Sequence

from modelcache.base.errors import ModelcacheError, QuotaError, UnreachableError, UsageError
from modelcache.cache.outcome import Outcome

# One failure may be an item's bad luck, and must not send all the rest to a paid route.
_DOWN_AFTER = 3


def route_names(model: str) -> list[str]:
    if not all(names := [name.strip() for name in model.split(",")]):
        raise UsageError(f"the list of models {model[:100]!r} has an empty name; write it as A,B")
    return [*dict.fromkeys(names)]


def is_routes_fault(error: ModelcacheError | None) -> bool:
    return isinstance(error, QuotaError | UnreachableError)


def clearest(misses: Sequence[Outcome]) -> Outcome:
    """The first route's miss, with the reason of the route that answered last. To the others, the model has changed."""

    def vagueness(outcome: Outcome) -> tuple[bool, int]:
        return outcome.created_at is None, len(outcome.miss.changed) if outcome.miss else 0

    best = min(misses, key=vagueness)
    return misses[0]._replace(miss=best.miss, created_at=best.created_at)


def all_failed(errors: Sequence[ModelcacheError]) -> ModelcacheError:
    """It is a matter of quota only if it is for every route. A later route's own kind of failure stands."""
    if not is_routes_fault(errors[-1]) or len(errors) == 1:
        return errors[-1]
    kind = QuotaError if all(isinstance(error, QuotaError) for error in errors) else UnreachableError
    failure = kind("; and ".join(map(str, errors)))
    failure.was_asked = any(error.was_asked for error in errors)
    return failure.after(errors[-1].setback)


class Standing:
    """The routes that are used up or down, and so are passed over for `rest` seconds. Threads may share it."""

    def __init__(self, rest: float) -> None:
        self._rest = rest
        self._failures: dict[str, int] = {}
        self._resting: dict[str, tuple[float, ModelcacheError]] = {}

    def why_not(self, route: str) -> ModelcacheError | None:
        until, error = self._resting.get(route, (0.0, None))
        return error.unasked() if error and time.monotonic() < until else None

    def note(self, route: str, error: ModelcacheError | None) -> None:
        """How a call ended."""
        failures = self._failures[route] = self._failures.get(route, 0) + 1 if is_routes_fault(error) else 0
        if error and (isinstance(error, QuotaError) or failures >= _DOWN_AFTER):
            self._resting[route] = time.monotonic() + self._rest, error
