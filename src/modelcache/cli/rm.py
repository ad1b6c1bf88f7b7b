"""`modelcache rm`."""

import os

import click

from modelcache.base.errors import StoreError
from modelcache.base.settings import Settings
from modelcache.cli import console
from modelcache.cli.upkeep import Kept, find_entry, with_cache


@click.command("rm")
@click.argument("keys", metavar="KEY...", nargs=-1, required=True)
@with_cache
def command(cache: Kept, keys: tuple[str, ...]) -> None:
    """Remove entries, so that their questions are asked again.

    A KEY may be shortened to its first digits.

    \b
    Example:
      modelcache rm 3f9a2c1b
    """
    entries = list(dict.fromkeys(entry for key in keys for entry in find_entry(cache.store, key)))
    removed = cache.store.delete(entries)
    for key in dict.fromkeys(entry.key for entry in removed):
        console.status(f"removed {key}")
    if removed and "://" not in cache.store.location and Settings(os.environ).remote():
        console.status("the remote may still have it; to remove it there, add --remote")
    if busy := set(entries) - set(removed):
        raise StoreError(f"a run is using {', '.join(entry.key[:12] for entry in busy)}; try again when it ends")
