"""What upkeep knows about each entry, and which entries `gc` removes."""

from collections.abc import Iterable
from typing import NamedTuple

from modelcache.entry import CLOCK_SKEW, BadEntryError, NewerEntryError, decode_entry


class Listed(NamedTuple):
    key: str
    size: int
    used_at: float
    # "ok", "damaged" or "newer". The fields after it mean something only for "ok".
    state: str = "ok"
    created_at: float = 0.0
    max_age: float = 0.0
    prompt: str = ""
    route: str = ""
    # Only a gate's database has these, and there it is set in every state.
    namespace: str = ""

    def status(self, now: float, max_age: float | None = None) -> str:
        """`fresh`, `expired`, `damaged` or `newer`, by its own max-age unless another is given."""
        if self.state != "ok":
            return self.state
        age = now - self.created_at
        is_fresh = age >= -CLOCK_SKEW and max(age, 0) < (self.max_age if max_age is None else max_age)
        return "fresh" if is_fresh else "expired"


def listed(key: str, data: bytes, used_at: float) -> Listed:
    try:
        entry = decode_entry(data, key)
    except BadEntryError as error:
        return Listed(key, len(data), used_at, "newer" if isinstance(error, NewerEntryError) else "damaged")
    return Listed(key, len(data), used_at, "ok", entry.created_at, entry.max_age, entry.prompt, entry.route)


def choose_garbage(
    entries: Iterable[Listed], now: float, max_age: float | None = None, max_size: int | None = None
) -> dict[Listed, str]:
    """The entries to remove, each with the reason. Those of a newer format are neither removed nor counted."""
    garbage, fresh = {}, []
    for entry in entries:
        if (status := entry.status(now, max_age)) == "fresh":
            fresh.append(entry)
        elif status != "newer":
            garbage[entry] = status
    if max_size is not None:
        excess = sum(entry.size for entry in fresh) - max_size
        for entry in sorted(fresh, key=lambda entry: (entry.used_at, entry.created_at)):
            if excess <= 0:
                break
            garbage[entry] = "over the size limit"
            excess -= entry.size
    return garbage
