"""The embedding APIs that `exec` and the gate cache by input. Each is a module named after its provider."""

from importlib import import_module
from typing import TYPE_CHECKING

from modelcache.protocols.apis.sdks import SDKS

if TYPE_CHECKING:
    from modelcache.protocols.embeddings.api import EmbeddingApi

GEMINI_SINGLE, GEMINI_BATCH = ":embedContent", ":batchEmbedContents"
# By provider, below the SDK's base URL. A `*` stands for the model.
EMBEDDING_PATHS = {
    "openai": ("/embeddings",),
    "gemini": tuple(
        f"{version}/models/*{method}"
        for version in (*SDKS["gemini"].versions, "")
        for method in (GEMINI_SINGLE, GEMINI_BATCH)
    ),
}


def load_embedding_api(provider: str) -> "type[EmbeddingApi]":
    api: type[EmbeddingApi] = import_module(f"{__name__}.{provider}").Embeddings
    return api
