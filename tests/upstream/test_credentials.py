"""Where keys go and where they never show, through the command."""

import base64
import json
from urllib.parse import quote

import pytest

from support.model_server import ModelServer, Response, completion

KEY = "key/" + "Zq81" * 6
OTHER_KEY = "other-" + "Lm52" * 6


def assert_never_shown(project, secret, *results):
    files = [path.read_text(errors="replace") for path in project.path.rglob("*") if path.is_file()]
    for text in files + [result.stdout + result.stderr for result in results]:
        assert secret[-12:] not in text


def run_and_explain(project, *flags, **options):
    """A real run, which must succeed, then both forms of --explain-key."""
    variants = ([], ["--explain-key"], ["--explain-key", "--json"])
    return [project.run("--prompt", "hi", *flags, *variant, **options) for variant in variants]


@pytest.mark.parametrize(
    ("provider", "prefix", "path", "header", "cap"),
    [
        ("azure", "AZURE_OPENAI", "/openai/v1", "api-key", "max_completion_tokens"),
        ("openrouter", "OPENROUTER", "/api/v1", "authorization", "max_tokens"),
        ("groq", "GROQ", "/openai/v1", "authorization", "max_tokens"),
    ],
)
def test_each_provider_gets_its_own_key(project, model, provider, prefix, path, header, cap):
    env = {f"{prefix}_BASE_URL": model.origin, f"{prefix}_API_KEY": f"{KEY}\n", "OPENAI_API_KEY": OTHER_KEY}
    project.run("--prompt", "hi", "--model", f"{provider}/maker/m:free", "--param", "max_tokens=9", env=env)
    request = model.requests[0]
    assert request.path == f"{path}/chat/completions"
    assert request.headers[header].removeprefix("Bearer ") == KEY
    assert OTHER_KEY not in str(request.headers)
    assert (request.body["model"], request.body[cap]) == ("maker/m:free", 9)


def test_a_missing_key_is_a_usage_error_that_spends_no_call(project, model):
    env = {"AZURE_OPENAI_BASE_URL": model.origin, "AZURE_OPENAI_API_KEY": ""}
    result = project.run("--prompt", "hi", "--model", "azure/m", env=env, exits=2)
    assert "AZURE_OPENAI_API_KEY" in result.stderr
    assert model.calls == 0


def test_a_key_with_a_line_break_is_refused_unseen(project, model):
    result = project.run("--prompt", "hi", env={"OPENAI_API_KEY": f"a\n{KEY}"}, exits=2)
    assert "OPENAI_API_KEY" in result.stderr
    assert_never_shown(project, KEY, result)
    assert model.calls == 0


def test_a_route_with_its_own_address_gets_only_the_key_it_names(project, model):
    common = f'model = "openai/m"\nbase_url = "{model.url}"\n'
    project.configure(f'[routes.open]\n{common}[routes.keyed]\n{common}key_variable = "TEAM_LLM"')
    project.env |= {"OPENAI_API_KEY": OTHER_KEY, "TEAM_LLM": KEY}
    project.run("--prompt", "one", "--model", "open")
    project.run("--prompt", "two", "--model", "keyed")
    assert [request.headers.get("authorization") for request in model.requests] == [None, f"Bearer {KEY}"]
    assert "TEAM_LLM" in project.run("--prompt", "three", "--model", "keyed", env={"TEAM_LLM": ""}, exits=2).stderr


def test_credentials_in_a_base_url_are_sent_but_neither_hashed_nor_shown(project, model):
    def url(password):
        secret = quote(password, safe="")
        return {"OPENAI_BASE_URL": model.url.replace("//", f"//me:{secret}@") + f"?api-version=1&api_key={secret}"}

    assert_never_shown(project, KEY, *run_and_explain(project, env=url(KEY)))
    request = model.requests[0]
    assert request.path == f"/v1/chat/completions?api-version=1&api_key={quote(KEY, safe='')}"
    assert base64.b64decode(request.headers["authorization"].removeprefix("Basic ")).decode() == f"me:{KEY}"
    assert project.run("--prompt", "hi", "--json", env=url(OTHER_KEY)).json["hit"]


def test_extra_headers_are_part_of_the_key_unless_they_are_credentials(project, model):
    headers = f'X-Variant = "${{VARIANT}}", X-Gateway = "${{GATEWAY_TOKEN}}", Helicone-Auth = "{OTHER_KEY}"'
    project.configure(f'[routes.r]\nmodel = "openai/m"\nheaders = {{ {headers} }}')
    results = run_and_explain(project, "--model", "r", env={"VARIANT": "a", "GATEWAY_TOKEN": KEY})
    assert model.requests[0].headers.items() >= {"x-variant": "a", "x-gateway": KEY, "helicone-auth": OTHER_KEY}.items()
    assert_never_shown(project, KEY, *results)
    assert_never_shown(project, OTHER_KEY, *results)

    flags = ("--prompt", "hi", "--model", "r", "--json")
    assert project.run(*flags, env={"VARIANT": "a"}).json["hit"]
    assert not project.run(*flags, env={"VARIANT": "b", "GATEWAY_TOKEN": KEY}).json["hit"]


@pytest.mark.parametrize(
    ("reply", "exits"),
    [
        (Response({"error": {"message": f"Incorrect key: {KEY}"}}, 401), 3),
        (Response({"error": {"message": "x" * 280 + KEY}}, 400), 3),
        (Response(f"<p>{quote(KEY, safe='')}</p>".encode(), 502, {"retry-after-ms": "1"}), 3),
        (Response({"echo": {"authorization": KEY}}), 3),
        (completion(None, refusal=KEY), 4),
        (completion("fine", finish_reason=KEY), 4),
        (completion({"answer": "fine"}, model=KEY), 4),
        (completion({"answer": f"Your key is {KEY}"}), 4),
        (completion(json.dumps({"answer": KEY}).replace("k", "\\u006b")), 4),
    ],
)
def test_an_echoed_key_never_gets_out(project, model, reply, exits):
    model.default = reply
    result = project.run(project.write("p.json", {"prompt": "hi"}), env={"OPENAI_API_KEY": KEY}, exits=exits)
    assert_never_shown(project, KEY[:16], result)


def test_a_stand_in_key_does_not_spoil_a_reply(project, model):
    model.script("Run ollama serve first")
    assert project.run("--prompt", "hi", env={"OPENAI_API_KEY": "ollama"}).stdout.strip() == "Run ollama serve first"


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(project, model, status):
    with ModelServer() as elsewhere:
        model.script(Response(b"", status, {"Location": f"{elsewhere.url}/messages"}))
        env = {"ANTHROPIC_BASE_URL": model.origin, "ANTHROPIC_API_KEY": KEY}
        assert "redirect" in project.run("--prompt", "hi", "--model", "anthropic/m", env=env, exits=3).stderr
    assert (model.calls, elsewhere.calls) == (1, 0)


@pytest.mark.parametrize("key", [KEY, None])
def test_netrc_is_not_read(project, model, key):
    (project.home / ".netrc").write_text("machine 127.0.0.1 login me password from-netrc\n")
    project.run("--prompt", "hi", env={"OPENAI_API_KEY": key})
    assert model.requests[0].headers.get("authorization") == (key and f"Bearer {key}")


def test_a_gateway_that_picks_the_model_by_the_key_is_asked_on_each_route(project, model):
    route = '[routes.{0}]\nmodel = "openai/auto"\nbase_url = "{1}"\nkey_variable = "{0}"\n'
    project.configure(route.format("small", model.url) + route.format("large", model.url))
    project.env |= {"small": "s", "large": "l"}
    model.default = lambda request: f"from {request.headers['authorization'][-1]}"
    answers = [project.run("--prompt", "hi", "--model", name).stdout for name in ("small", "large") * 2]
    assert (answers, model.calls) == (["from s\n", "from l\n"] * 2, 2)
