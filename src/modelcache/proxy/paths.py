"""What the path of a request to `exec` says about its body."""

from fnmatch import fnmatchcase
from re import fullmatch

from modelcache.protocols.apis import APIS
from modelcache.protocols.embeddings import EMBEDDING_PATHS
from modelcache.proxy.environment import Address

# In place of a name in `APIS`.
EMBEDDINGS = "embeddings"
# How the other paths end at which a model reads the request.
_UNCACHED_PROMPTS = (
    *("/completions", "/moderations", "/responses/compact", "/responses/input_tokens"),
    *("/messages/count_tokens", ":countTokens"),
)


def api_at(address: Address) -> str:
    """Empty for a path that is not cached."""
    for name, api in APIS.items():
        if api.provider == address.provider and any(fnmatchcase(address.path, path) for path in api.paths):
            return name
    is_embedding = any(fnmatchcase(address.path, path) for path in EMBEDDING_PATHS.get(address.provider, ()))
    return EMBEDDINGS if is_embedding else ""


def has_prompt(address: Address) -> bool:
    return bool(api_at(address)) or address.path.endswith(_UNCACHED_PROMPTS)


def kind_of(address: Address) -> str:
    """A path without the IDs in it, so that the summary has one line for all of its kind."""
    path, colon, method = address.path.partition(":")
    steps = (step if fullmatch(r"[a-z_]{0,30}|v\d\w{0,5}", step) else "*" for step in path.split("/")[:6])
    return f"{address.provider}'s {'/'.join(steps)}{colon}{method[:30] if method.isalpha() else ''}"
