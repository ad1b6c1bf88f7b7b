"""What the commands that look after a cache have in common."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

from modelcache.cli import options
from modelcache.entry import timestamp
from modelcache.errors import UsageError
from modelcache.settings import Settings
from modelcache.stores import Store
from modelcache.stores.folder import FolderStore
from modelcache.stores.listing import Listed

_SHORTEST_PREFIX = 4


def with_store(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that choose a cache, and pass that cache as the first argument."""

    @options.cache_dir
    @functools.wraps(function)
    def command(cache_dir: str | None, **values: Any) -> Any:
        return function(FolderStore(Settings(os.environ).cache_dir(cache_dir)), **values)

    return command


def find_entry(store: Store, key: str) -> Listed:
    """The one entry whose key starts as given."""
    key = key.lower().removesuffix(".json")
    if len(key) < _SHORTEST_PREFIX or key.strip("0123456789abcdef"):
        raise UsageError(f"{key[:80]!r} is not a key; give at least {_SHORTEST_PREFIX} of its hex digits, as in `ls`")
    found = list(store.listing(key))
    if len(found) != 1:
        problem = f"{len(found)} entries start with {key}; give more digits" if found else f"there is no entry {key}"
        raise UsageError(f"{store.location}: {problem}")
    return found[0]


def as_data(entry: Listed, now: float) -> dict[str, Any]:
    fields: dict[str, Any] = {"key": entry.key, "status": entry.status(now), "size": entry.size}
    if entry.state == "ok":
        max_age = None if math.isinf(entry.max_age) else entry.max_age
        fields.update(created_at=timestamp(entry.created_at), max_age_seconds=max_age)
        fields.update(prompt_name=entry.prompt, route=entry.route)
    return fields
