"""How each provider's SDKs find their server and show their key."""

from typing import NamedTuple


class Sdk(NamedTuple):
    # What the SDK's base URL ends with.
    base_path: str
    # The SDK reads the first of each. Other clients read the rest.
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    # The first is the one in which the provider's protocol sends a key.
    key_headers: tuple[str, ...]
    key_parameter: str = ""
    # The versions that a path may start with. A base URL that ends with one does not get it twice.
    versions: tuple[str, ...] = ()
    # Some clients expect the base URL to have the version, and start these paths without it.
    unversioned: tuple[str, ...] = ()
    # Paths that the SDK asks of the base URL's host, whatever the base URL's own path.
    host_paths: tuple[str, ...] = ()
    # Whether the keys also serve clients that no base URL can divert, so that they must stay in the environment.
    # A request with yet another key is then passed on with it.
    shares_keys: bool = False
    # With one of these set, a key would turn the SDK away from its other credentials.
    keyless_variables: tuple[str, ...] = ()


# By provider.
SDKS = {
    "openai": Sdk("/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",), ("authorization", "api-key")),
    "anthropic": Sdk(
        "",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("x-api-key", "authorization"),
        versions=("/v1",),
        unversioned=("/messages", "/models", "/files", "/skills"),
    ),
    "gemini": Sdk(
        "",
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL", "GEMINI_API_BASE"),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("x-goog-api-key", "authorization"),
        key_parameter="key",
        versions=("/v1beta", "/v1", "/v1alpha"),
        host_paths=("/upload/",),
        shares_keys=True,
        keyless_variables=("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"),
    ),
}
KEY_HEADERS = tuple(dict.fromkeys(name for sdk in SDKS.values() for name in sdk.key_headers))
