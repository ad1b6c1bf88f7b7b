"""`modelcache ls`."""

import math
import time
from typing import Any

import click

from modelcache.base.units import format_duration, format_size
from modelcache.cache.entry import timestamp
from modelcache.cache.listing import Listed
from modelcache.cli import console, options
from modelcache.cli.upkeep import Kept, with_cache


@click.command("ls")
@options.as_json
@with_cache
def command(cache: Kept, as_json: bool) -> None:
    """List the entries, newest first.

    \b
    Example:
      modelcache ls --json
    """
    entries = sorted(cache.store.listing(), key=lambda entry: (-entry.created_at, entry.key))
    now = time.time()
    if as_json:
        console.print_json([_as_data(entry, now) for entry in entries])
    elif entries:
        heading = ("KEY", "AGE", "STATUS", "SIZE", "ROUTE", "PROMPT", "NAMESPACE" if entries[0].namespace else "")
        console.print_text(console.table([heading, *(_row(entry, now) for entry in entries)]))
    else:
        console.status(f"there are no entries in {cache.store.location}")


def _row(entry: Listed, now: float) -> tuple[str, ...]:
    age = format_duration(max(now - entry.created_at, 0)) if entry.state == "ok" else ""
    status = entry.status(now) + (", signed" if entry.is_signed else "")
    return entry.key[:12], age, status, format_size(entry.size), entry.route, entry.prompt, entry.namespace


def _as_data(entry: Listed, now: float) -> dict[str, Any]:
    fields: dict[str, Any] = {"key": entry.key, "status": entry.status(now), "size": entry.size}
    if entry.namespace:
        fields["namespace"] = entry.namespace
    if entry.is_signed:
        fields["signed"] = True
    if entry.state == "ok":
        max_age = None if math.isinf(entry.max_age) else entry.max_age
        fields.update(created_at=timestamp(entry.created_at), max_age_seconds=max_age)
        fields.update(prompt_name=entry.prompt, route=entry.route)
    return fields
