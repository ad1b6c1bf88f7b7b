"""Resolving a route. Nothing here makes a request."""

import pytest

from modelcache.base.errors import UsageError
from modelcache.upstream.routes import configured_key, resolve_route
from support.questions import requests_for

SECRET = "Zq81" * 9


def wire(name, env):
    return requests_for(resolve_route(name, {}, env), parameters={"max_tokens": 5})("hi")


@pytest.mark.parametrize(
    ("provider", "url", "needs_key"),
    [
        ("openai", "https://api.openai.com/v1/chat/completions", True),
        ("anthropic", "https://api.anthropic.com/v1/messages", True),
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent", True),
        ("openrouter", "https://openrouter.ai/api/v1/chat/completions", True),
        ("groq", "https://api.groq.com/openai/v1/chat/completions", True),
        ("ollama", "http://localhost:11434/api/chat", False),
    ],
)
def test_default_addresses(provider, url, needs_key):
    env = {f"{provider.upper()}_BASE_URL": ""}
    assert wire(f"{provider}/m", env).url == url
    assert resolve_route(f"{provider}/m", {}, env).needs_key == needs_key


@pytest.mark.parametrize(
    ("provider", "base_url", "url"),
    [
        ("openai", "HTTP://Host.Example:80/V1/", "http://host.example:80/V1/chat/completions"),
        ("openai", "http://[::1]:8080/v1/chat/completions", "http://[::1]:8080/v1/chat/completions"),
        *(("ollama", f"http://h.example{path}", "http://h.example/api/chat") for path in ("", "/v1/", "/api")),
        ("ollama", "http://h.example/llm/v1/chat/completions?a=1", "http://h.example/llm/api/chat?a=1"),
        ("anthropic", "http://h.example/v1", "http://h.example/v1/messages"),
        ("gemini", f"http://h.example/v1?key={SECRET}", "http://h.example/v1/models/m:generateContent"),
        ("azure", "https://h.example/d/x?api-version=1", "https://h.example/d/x/chat/completions?api-version=1"),
    ],
)
def test_base_urls_as_people_write_them(provider, base_url, url):
    assert wire(f"{provider}/m", {f"{provider.upper()}_BASE_URL": base_url}).url == url


@pytest.mark.parametrize(
    ("base_url", "cap"),
    [
        ("", "max_completion_tokens"),
        ("https://eu.api.openai.com/v1", "max_completion_tokens"),
        ("https://mine.openai.azure.com/openai/v1", "max_completion_tokens"),
        ("https://api.openai.com.example/v1", "max_tokens"),
        ("http://localhost:11434/v1", "max_tokens"),
    ],
)
def test_the_token_cap_has_the_name_that_the_host_reads(base_url, cap):
    assert wire("openai/m", {"OPENAI_BASE_URL": base_url}).body.keys() == {"model", "messages", cap}


def test_gemini_prefers_its_own_key_and_takes_googles():
    for env, key in [({"GEMINI_API_KEY": "a", "GOOGLE_API_KEY": "b"}, "a"), ({"GOOGLE_API_KEY": "b"}, "b"), ({}, None)]:
        assert configured_key(resolve_route("gemini/m", {}, env), env) == key


def test_a_route_prints_without_its_credentials():
    entry = {
        "model": "openai/m",
        "base_url": f"http://u:{SECRET}@h.example?key={SECRET}",
        "headers": {"Cookie": SECRET},
    }
    assert SECRET not in repr(resolve_route("r", {"r": entry}, {}))


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("openai/m", "must be a table"),
        ({"model": "gpt"}, "provider/model"),
        ({"model": "openai/"}, "provider/model"),
        ({"model": 4}, "must be text"),
        ({"model": "azure/m"}, "AZURE_OPENAI_BASE_URL"),
        ({"api_key": SECRET}, "unknown field 'api_key'"),
        ({"key_variable": f"sk-{SECRET}"}, "not the key itself"),
        ({"key_variable": f"gsk_{SECRET}"}, "not the key itself"),
        ({"structured_output": "strict"}, '"schema" or "json" or "off"'),
        ({"base_url": "h.example/v1"}, "https://"),
        ({"base_url": f"https://me:a/{SECRET}@h.example"}, "percent-encode"),
        ({"base_url": f"https://me:1/{SECRET}@h.example"}, "percent-encode"),
        ({"base_url": "https://h.example:99999"}, "port"),
        ({"headers": ["X-A: b"]}, "table of text"),
        ({"headers": {"Host": "h.example"}}, "cannot set"),
        ({"headers": {"X-A": f"a\r\n{SECRET}"}}, "line break"),
        ({"headers": {"X-A": "${UNSET}"}}, "UNSET"),
    ],
)
def test_a_bad_route_is_explained_without_its_secrets(entry, words):
    with pytest.raises(UsageError, match=words) as caught:
        resolve_route("r", {"r": {"model": "openai/m", **entry} if isinstance(entry, dict) else entry}, {})
    assert SECRET not in str(caught.value)


def test_an_unknown_model_lists_the_choices(project):
    project.configure('[routes.fast]\nmodel = "openai/m"')
    message = project.run("--prompt", "hi", "--model", "gpt", exits=2).stderr
    assert "anthropic" in message
    assert "fast" in message


def test_a_gemini_model_name_cannot_leave_its_path():
    with pytest.raises(UsageError, match="not a Gemini model"):
        wire("gemini/../files?x=", {})


GATEWAY = {"model": "openai/auto", "base_url": "https://llm.example.com/v1", "key_variable": "SMALL_KEY"}
SECOND_KEY = {"model": "openai/auto", "key_variable": "LARGE_KEY"}


def key_of(name, named, env=None):
    return requests_for(resolve_route(name, named, env or {}))("hi").key


@pytest.mark.parametrize(
    "change",
    [
        {"key_variable": "LARGE_KEY"},
        {"headers": {"X-Token": "${LARGE_TOKEN}"}},
        {"base_url": "https://large:pass@llm.example.com/v1/"},
        {"model": "groq/auto", "key_variable": "LARGE_KEY"},
    ],
)
def test_routes_that_differ_only_in_credentials_get_new_keys_of_their_own(change):
    named = {"small": GATEWAY, "large": GATEWAY | change}
    assert len({key_of("small", named), key_of("large", named), key_of("small", {"small": GATEWAY})}) == 3


@pytest.mark.parametrize(
    "other",
    [
        GATEWAY,
        GATEWAY | {"key_variable": "LARGE_KEY", "model": "openai/other/auto"},
        GATEWAY | {"key_variable": "LARGE_KEY", "base_url": "https://other.example.com/v1"},
        GATEWAY | {"key_variable": "LARGE_KEY", "headers": {"X-Team": "docs"}},
        GATEWAY | {"base_url": "broken"},
        "no table",
    ],
)
def test_no_other_route_moves_a_key(other):
    assert key_of("small", {"small": GATEWAY, "other": other}) == key_of("small", {"small": GATEWAY})


def test_a_second_key_shares_answers_with_the_first_only_at_a_known_provider():
    named, env = {"large": SECOND_KEY, "alias": {"model": "openai/auto"}}, {"OPENAI_BASE_URL": GATEWAY["base_url"]}
    assert key_of("large", named) == key_of("openai/auto", {})
    assert key_of("large", named, env) != key_of("openai/auto", {}, env) == key_of("alias", named, env)
