"""An Ollama behind the providers' own protocols, whose model is pulled again."""

import pytest
from proxy import wire
from proxy.embedder import embedding, inputs_of
from proxy.fronts import Exec, Gate, verdict

from support.gate import GateProcess
from support.model_server import Response, completion


@pytest.fixture(autouse=True)
def listed(project, model):
    entry = {"name": "test-model:latest", "digest": "a" * 64}

    def ollama(request):
        if request.path == "/api/tags":
            return Response({"models": [entry]})
        if request.path.endswith("/embeddings"):
            return embedding("test-model")(request)
        return Response({**completion("Fine.").body, "system_fingerprint": "fp_ollama"})

    model.default = ollama
    return entry


def test_exec_and_run_agree_on_the_version(project, listed):
    def verdicts(*texts):
        with Exec(project) as front:
            return [verdict(front.post("openai", wire.question(text))) for text in texts]

    verdicts("One", "Two")
    project.run("--prompt", "Three")
    assert verdicts("One", "Two") == ["hit", "hit"]
    listed["digest"] = "b" * 64
    project.run("--prompt", "Four")
    assert verdicts("One") == ["model-changed"]
    assert project.run("--prompt", "Four", "--json").json["hit"]


def test_vectors_of_two_builds_are_not_mixed(project, model, listed):
    project.env |= {"MODELCACHE_MODEL": "ollama/test-model", "OLLAMA_BASE_URL": model.url}

    def sent(*texts):
        calls, body = model.calls, {"model": "test-model", "input": texts}
        assert front.request("POST", f"{front.urls['openai']}/embeddings", json=body).json()["model"] == "test-model"
        return sorted(text for request in model.requests[calls:] if request.raw for text in inputs_of(request))

    with GateProcess(project) as server:
        front = Gate(server)
        assert (sent("a"), sent("a", "b")) == (["a"], ["b"])
        listed["digest"] = "b" * 64
        assert sent("a", "b", "c") == ["a", "b", "c"]
