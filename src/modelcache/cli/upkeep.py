"""What the commands that look after a cache have in common."""

import functools
import os
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import click

from modelcache.base.errors import StoreError, UsageError
from modelcache.base.settings import Settings
from modelcache.base.units import some_of
from modelcache.cache.ledger import Books
from modelcache.cache.listing import Listed
from modelcache.cache.remotes import parse_address
from modelcache.cache.stores import Place, Shelf, open_for_upkeep
from modelcache.cache.trust import Trust
from modelcache.cli import console, options

_SHORTEST_PREFIX = 4


class Kept(NamedTuple):
    """A cache as these commands see it."""

    store: Shelf
    ledger: Books


def with_cache(function: Callable[..., Any], *, is_lenient: bool = False) -> Callable[..., Any]:
    """Add the options that choose a cache, and pass that cache as the first argument."""

    @options.cache_dir
    @click.option("--db", metavar="PATH|URL", help="A gate's database instead of a folder. [default: GATE_DB]")
    @click.option("--namespace", metavar="NAME", help="Only this namespace of the database. [default: all]")
    @click.option(
        "--remote",
        is_flag=False,
        flag_value="",
        metavar="[URL]",
        help="A remote instead. Alone, it is MODELCACHE_REMOTE.",
    )
    @functools.wraps(function)
    def command(cache_dir: str | None, db: str | None, namespace: str | None, remote: str | None, **values: Any) -> Any:
        settings = Settings(os.environ)
        if remote is not None:
            if (cache_dir, db, namespace) != (None, None, None):
                raise UsageError("--remote takes the place of --cache-dir, --db and --namespace; give only one")
            kind, location = "remote", _chosen_remote(settings, remote)
        elif (db := _chosen_database(settings, cache_dir, db, namespace)) is not None:
            kind, location = "database", db
        else:
            kind, location = "folder", settings.cache_dir(cache_dir)
        trust = Trust(settings.env if kind == "remote" else {})
        place = Place(kind, location, console.warn, namespace, False, is_lenient, trust, settings.env)
        try:
            store, ledger = open_for_upkeep(place)
            with closing(store):
                return function(Kept(store, ledger), **values)
        except StoreError as error:
            if not (is_lenient and kind == "remote"):
                raise
            return console.warn(str(error))

    return command


def _chosen_remote(settings: Settings, flag: str) -> str:
    """Upkeep never takes the remote unasked: a job's `gc --max-size` is meant for its own folder."""
    if not (chosen := settings.remote(flag)):
        raise UsageError("--remote needs a URL, since neither MODELCACHE_REMOTE nor config.toml names one")
    parse_address(*chosen)
    return chosen[0]


def _chosen_database(settings: Settings, cache_dir: str | None, db: str | None, namespace: str | None) -> str | None:
    if cache_dir is not None:
        if db is not None or namespace is not None:
            raise UsageError("--cache-dir names a folder, and --db and --namespace a database; give one or the other")
        return None
    if db is not None:
        return db
    db = settings.env.get("GATE_DB")
    if namespace is not None and not db:
        raise UsageError("--namespace is a part of a gate's database; name that with --db or GATE_DB")
    # `gc --all` in a project must not empty everyone's cache because a variable happens to be set.
    if db and namespace is None and ("MODELCACHE_DIR" in settings.env or os.path.isdir(settings.cache_dir())):
        raise UsageError(f"both GATE_DB and {settings.cache_dir()} could be meant; choose with --db or --cache-dir")
    return db


def find_entry(store: Shelf, key: str) -> list[Listed]:
    """The one entry whose key starts as given. A remote may have it twice, signed and unsigned."""
    key = key.lower().removesuffix(".json")
    if len(key) < _SHORTEST_PREFIX or key.strip("0123456789abcdef"):
        raise UsageError(f"{key[:80]!r} is not a key; give at least {_SHORTEST_PREFIX} of its hex digits, as in `ls`")
    found = list(store.listing(key))
    keys = {entry.key for entry in found}
    if len(keys) == 1 and len(namespaces := [*dict.fromkeys(entry.namespace for entry in found)]) > 1:
        raise UsageError(f"{store.location}: {key} is in several namespaces ({some_of(namespaces)}); give --namespace")
    if len(keys) != 1:
        problem = f"{len(keys)} entries start with {key}; give more digits" if found else f"there is no entry {key}"
        raise UsageError(f"{store.location}: {problem}")
    return found
