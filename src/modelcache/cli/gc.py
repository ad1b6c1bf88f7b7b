"""`modelcache gc`."""

import time
from functools import partial

import click

from modelcache.base.units import format_size, plural
from modelcache.cache.listing import choose_garbage
from modelcache.cli import console, options
from modelcache.cli.upkeep import Kept, with_cache


@click.command("gc")
@click.option("--max-age", type=options.AGE, help="Remove entries older than this. [default: each entry's own]")
@click.option("--max-size", type=options.SIZE, help="Then remove the least recently used, down to this: 200MB.")
@click.option("--all", "everything", is_flag=True, help="Remove every entry.")
@click.option("--dry-run", is_flag=True, help="List what would be removed, and change nothing.")
@options.as_json
@partial(with_cache, is_lenient=True)  # It is a step of a job, which the cache must not fail.
def command(
    cache: Kept, max_age: float | None, max_size: int | None, everything: bool, dry_run: bool, as_json: bool
) -> None:
    """Remove expired and damaged entries.

    \b
    Examples:
      modelcache gc
      modelcache gc --max-age 7d --max-size 200MB --dry-run
    """
    entries = list(cache.store.listing())
    if unreadable := sum(entry.state == "unreadable" for entry in entries):
        console.warn(
            f"cannot read {plural(unreadable, 'entry', 'entries')} of {cache.store.location}: Permission denied"
        )
    garbage = choose_garbage(entries, time.time(), max_age, 0 if everything else max_size)
    removed = list(garbage) if dry_run else cache.store.delete(list(garbage))
    if not dry_run:
        cache.ledger.tidy()
        cache.store.tidy()  # Last, since it frees what the others have removed.
    freed = sum(entry.size for entry in removed)
    kept, kept_bytes = len(entries) - len(removed), sum(entry.size for entry in entries) - freed
    reasons = {entry.key: "--all" if everything else garbage[entry] for entry in removed}
    if as_json:
        counts = {"removed": len(removed), "removed_bytes": freed, "kept": kept, "kept_bytes": kept_bytes}
        console.print_json({"dry_run": dry_run, **counts, "reasons": reasons})
        return
    if dry_run:
        console.print_text(console.table(sorted(reasons.items())))
    verb = "would remove" if dry_run else "removed"
    console.print_text(
        f"{verb} {plural(len(removed), 'entry', 'entries')} ({format_size(freed)}), "
        f"leaving {kept:,} ({format_size(kept_bytes)}) in {cache.store.location}\n"
    )
