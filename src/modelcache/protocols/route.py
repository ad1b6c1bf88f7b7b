"""The providers, and the place that a question goes to."""

from typing import NamedTuple

from modelcache.base.urls import host_of


class Provider(NamedTuple):
    # A module of this package.
    protocol: str
    base_url: str
    # What a base URL without a path gets.
    usual_path: str = ""
    # In place of NAME_API_KEY and NAME_BASE_URL. The first that is set counts.
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()


_AZURE = ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"), ("AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT", "AZURE_BASE_URL")
_GEMINI = ("GEMINI_API_KEY", "GOOGLE_API_KEY"), ("GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
PROVIDERS = {
    "openai": Provider("openai", "https://api.openai.com/v1"),
    "anthropic": Provider("anthropic", "https://api.anthropic.com"),
    "gemini": Provider("gemini", "https://generativelanguage.googleapis.com", "", *_GEMINI),
    "azure": Provider("openai", "", "/openai/v1", *_AZURE),
    "openrouter": Provider("openai", "https://openrouter.ai/api/v1", "/api/v1"),
    "groq": Provider("openai", "https://api.groq.com/openai/v1", "/openai/v1"),
    "ollama": Provider("ollama", "http://localhost:11434/v1", "/v1"),
}
STRUCTURED_OUTPUT_MODES = ("schema", "json", "off")
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


class Route(NamedTuple):
    name: str  # As the user wrote it.
    provider: str
    protocol: str
    model: str
    base_url: str  # Without credentials.
    key_variable: str  # Empty for a route that is sent no key.
    needs_key: bool
    structured_output: str
    headers: dict[str, str]
    # Credentials: sent, but never hashed or shown.
    secret_headers: dict[str, str]
    secret_query: str
    login: str
    # Which of the key's Anthropic workspaces is billed. It is sent, but not hashed.
    workspace: str = ""
    # As a Tariff has it.
    price: str = ""

    def __repr__(self) -> str:
        return f"<Route {self.name}: {self.provider}/{self.model} at {self.base_url}>"


def is_hosted(provider: str, base_url: str) -> bool:
    """Whether this is one of the known services, as opposed to some compatible server."""
    hosts = [host_of(url) for _, url, *_ in PROVIDERS.values() if url.startswith("https:")]
    return runs_at_openai(provider, base_url) or host_of(base_url) in hosts


def public_origin(url: str) -> str:
    """As much of a URL as tells which known service it leads to, and nothing of an account or of any other server."""
    if runs_at_azure("", url):
        return "https://openai.azure.com"
    return f"https://{host_of(url)}" if url.startswith("https:") and is_hosted("", url) else ""


def runs_at_openai(provider: str, base_url: str) -> bool:
    return provider == "azure" or f".{host_of(base_url)}".endswith((".api.openai.com", ".openai.azure.com"))


def runs_at_azure(provider: str, base_url: str) -> bool:
    return provider == "azure" or host_of(base_url).endswith(_AZURE_HOSTS)
