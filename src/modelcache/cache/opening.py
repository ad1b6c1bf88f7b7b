"""The cache of a run or an `exec`, from its settings."""

from collections.abc import Callable

from modelcache.base.ci import in_ci
from modelcache.base.settings import Settings
from modelcache.base.wording import option
from modelcache.cache.cache import Cache
from modelcache.cache.stores import Place, open_store
from modelcache.cache.trust import Trust


def open_cache(
    settings: Settings, cache_dir: str | None, remote: str | None, trust_committed: bool, warn: Callable[[str], None]
) -> Cache:
    env, is_job = settings.env, in_ci(settings.env)
    # Any merge request can commit an entry, so CI refuses those.
    refuses_tracked = is_job and not trust_committed
    trust = Trust(env, chosen[0] if (chosen := settings.remote(remote)) else "")
    folder = Place("folder", settings.cache_dir(cache_dir), warn, None, refuses_tracked, trust=trust)
    if chosen:
        from modelcache.cache.remotes import parse_address
        from modelcache.cache.shared import SharedCache

        name = repr(parse_address(*chosen))
        return SharedCache(folder, Place("remote", chosen[0], warn, trust=trust, env=env), name)
    remedy = f"this runner may keep none between jobs, so share one with {option('remote')} or MODELCACHE_REMOTE"
    return Cache(*open_store(folder), warn, f"the cache is empty; {remedy}" if is_job else "the cache is empty")
