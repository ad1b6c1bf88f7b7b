"""What a real Ollama with the small model cannot show: other versions, thinking, and the exact request."""

import pytest

from modelcache import Client
from support.model_server import Response, completion

KEY = "key-" + "Zq81" * 6


class Ollama:
    def __init__(self):
        self.version = Response({"version": "0.12.6"})
        self.reply = {"message": {"content": "Hello", "thinking": "A draft"}, "done": True, "done_reason": "stop"}
        self.name, self.digest = "m:latest", "a" * 64

    def __call__(self, request):
        if request.path == "/api/tags":
            return Response(
                {"models": [{"name": "m:7b", "digest": "f" * 64}, {"name": self.name, "digest": self.digest}]}
            )
        return self.version if request.path == "/api/version" else Response({"model": "m", **self.reply})


@pytest.fixture(autouse=True)
def ollama(project, model):
    project.env |= {"MODELCACHE_MODEL": "ollama/m", "OLLAMA_BASE_URL": model.url}
    model.default = Ollama()
    return model.default


def paths(model):
    return [request.path for request in model.requests]


def test_parameters_go_where_ollama_reads_them(project, model):
    parameters = {"max_tokens": 9, "stop": "END", "temperature": 0, "seed": 4, "options": {"num_ctx": 8192}}
    parameters |= {"reasoning_effort": "none", "keep_alive": "1h"}
    prompt = project.write("p.json", {"prompt": "hi", "schema": {"type": "string"}, "parameters": parameters})
    assert project.run(prompt, env={"OLLAMA_API_KEY": KEY}).stdout.strip() == "Hello"
    assert [request.headers["authorization"] for request in model.requests] == [f"Bearer {KEY}"] * 3
    assert model.requests[-1].body == {
        "model": "m",
        "messages": [{"role": "user", "content": "hi"}],
        "options": {"num_predict": 9, "stop": ["END"], "temperature": 0, "seed": 4, "num_ctx": 8192},
        **{"think": False, "keep_alive": "1h", "stream": False, "truncate": False, "shift": False},
    }
    assert project.run(prompt, "--param", "keep_alive=300", "--json").json["hit"]


@pytest.mark.parametrize(("mode", "sent"), [("json", "json"), ("off", None)])
def test_the_weaker_modes_of_structured_output(project, model, ollama, mode, sent):
    ollama.reply["message"]["content"] = '{"answer": "yes"}'
    project.run(project.write("p.json", {"prompt": "hi"}), "--structured-output", mode)
    assert model.requests[-1].body.get("format") == sent


@pytest.mark.parametrize("parameter", ["truncate=true", "shift=true", 'options={"temperature": 1}', "format=json"])
def test_a_parameter_that_would_undo_a_check_is_refused(project, model, parameter):
    assert parameter.partition("=")[0] in project.run("--prompt", "hi", "--param", parameter, exits=2).stderr
    assert model.calls == 0


def test_a_reply_that_ollama_abandoned_is_not_stored(project, ollama):
    ollama.reply = {"message": {"content": "la la la"}, "done": False}
    assert "missing" in project.run("--prompt", "hi", exits=4).stderr


@pytest.mark.parametrize("version", ["0.12.5", "0.9.6-rc0"])
def test_a_version_that_would_cut_the_prompt_is_not_asked(project, model, ollama, version):
    ollama.version = Response({"version": version})
    model.script(Response({"error": "busy"}, 503, {"retry-after-ms": "1"}))
    assert "upgrade it to 0.12.6" in project.run("--prompt", "hi", exits=3).stderr
    assert paths(model) == ["/api/version"] * 2


@pytest.mark.parametrize(
    "reply", [Response({"version": "0.0.0"}), Response({"version": "1.0.0"}), Response(b"no", 404)]
)
def test_any_other_version_is_checked_once_and_at_no_cost(project, model, ollama, reply):
    ollama.version = reply
    for name in "ab":
        project.write(f"{name}.txt", name)
    project.run("--prompt", "{{ input }}", "--each", "*.txt", "--json", "--jobs", 1, "--max-calls", 2)
    assert paths(model) == ["/api/version", *["/api/tags", "/api/chat"] * 2]


@pytest.mark.parametrize(
    ("asked", "listed"), [("m", "m:latest"), ("library/M:1b", "m:1b"), ("hf.co/a/B", "hf.co/a/B:latest")]
)
def test_the_next_miss_retires_the_answers_of_a_model_that_was_pulled_again(project, model, ollama, asked, listed):
    ollama.name, env = listed, project.env | {"MODELCACHE_DIR": str(project.cache)}
    with Client(f"ollama/{asked}", env=env) as client, Client(f"ollama/{asked}", env=env, offline=True) as offline:
        client.run(template="One")
        ollama.digest, calls = "b" * 64, model.calls
        assert (offline.run(template="One").hit, client.run(template="One").hit, model.calls) == (True, True, calls)
        reasons = [client.run(template=text).reason for text in ("Two", "One", "One", "Two")]
    assert reasons[1:] == ["model-changed", None, None]


def test_a_rejected_reply_is_no_version_of_its_own(project, ollama):
    project.run("--prompt", "One")
    ollama.reply["done_reason"] = "length"
    project.run("--prompt", "Two", exits=4)
    assert project.run("--prompt", "One", "--json").json["hit"]


@pytest.mark.parametrize(("prompt_tokens", "code"), [(2048, 4), (900, 4), (3010, 0)])
def test_a_prompt_that_it_cut_behind_chat_completions_gets_no_answer(project, model, prompt_tokens, code):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 1}
    model.default = Response({**completion("Fine.").body, "system_fingerprint": "fp_ollama", "usage": usage})
    result = project.run(
        "--prompt", "word " * 3000, "--model", "openai/small", env={"OPENAI_BASE_URL": model.url}, exits=code
    )
    assert ("cut the prompt" in result.stderr, len(project.entries())) == (bool(code), 0 if code else 1)
