"""`modelcache show`."""

import click

from modelcache.base.errors import UsageError
from modelcache.cache.entry import BadEntryError
from modelcache.cli import console
from modelcache.cli.upkeep import Kept, find_entry, with_cache


@click.command("show")
@click.argument("key")
@with_cache
def command(cache: Kept, key: str) -> None:
    """Print an entry as it is stored.

    KEY may be shortened to its first digits.

    \b
    Example:
      modelcache show 3f9a2c1b
    """
    entry = min(find_entry(cache.store, key), key=lambda entry: entry.state == "damaged")
    if entry.state == "damaged":
        raise UsageError(f"the entry {entry.key[:12]} is damaged; `modelcache gc` removes it")
    # Of a remote's two kinds, this gives the one that a run here would get.
    absent = BadEntryError("is gone, or is not signed with this job's MODELCACHE_SIGNING_KEY")
    if isinstance(data := cache.store.get([entry.key]).entries.get(entry.key, absent), BadEntryError):
        raise UsageError(f"the entry {entry.key[:12]} {data}")
    console.print_text(data.decode(errors="backslashreplace"), is_json=True)
