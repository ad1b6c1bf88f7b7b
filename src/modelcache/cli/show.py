"""`modelcache show`."""

import click

from modelcache.cli import console
from modelcache.cli.upkeep import find_entry, with_store
from modelcache.errors import UsageError
from modelcache.stores import Store


@click.command("show")
@click.argument("key")
@with_store
def command(store: Store, key: str) -> None:
    """Print an entry as it is stored.

    KEY may be shortened to its first digits.

    \b
    Example:
      modelcache show 3f9a2c1b
    """
    entry = find_entry(store, key)
    if entry.state == "damaged":
        raise UsageError(f"the entry {entry.key[:12]} is damaged; `modelcache gc` removes it")
    console.print_text((store.load(entry.key) or b"").decode(errors="backslashreplace"), is_json=True)
