"""The command and the gate against a real Ollama. The model's wording is never asserted."""

import pytest
import requests

from support.gate import GateProcess
from support.llama import MODEL, one_server
from support.ollama import CONTEXT

pytestmark = one_server

QUESTION = "What is the capital of France? Answer in one short sentence."
SHORT = ("--param", "max_tokens=200", "--param", 'stop="."')
# Nothing but the server's grammar would make the model give one of these answers.
CHOICES = ["zq-1", "zq-2"]
SCHEMA = {"type": "object", "properties": {"answer": {"type": "string", "enum": CHOICES}}, "required": ["answer"]}


@pytest.fixture
def project(project, ollama):
    project.env |= {"MODELCACHE_MODEL": f"ollama/{MODEL}", "OLLAMA_BASE_URL": f"{ollama}/v1"}
    return project


def test_a_miss_then_a_hit_under_either_base_url(project, ollama):
    first = project.run("--prompt", QUESTION, *SHORT, "--param", "seed=1", "--json").json
    second = project.run("--prompt", QUESTION, *SHORT, "--param", "seed=1", "--json", env={"OLLAMA_BASE_URL": ollama})
    assert (first["hit"], second.json["hit"]) == (False, True)
    assert first["response"].strip() and "." not in first["response"]


@pytest.mark.parametrize("provider", ["ollama", "openai"])
def test_a_model_that_is_made_again_loses_its_answers_at_the_next_miss(project, ollama, provider):
    project.env["OPENAI_BASE_URL"] = f"{ollama}/v1"

    def make(system):
        with requests.Session() as session:
            session.trust_env = False
            made = {"model": "remade", "from": MODEL, "system": system, "stream": False}
            session.post(f"{ollama}/api/create", json=made, timeout=60).raise_for_status()

    def reason(question, *flags):
        return project.run("--prompt", question, *SHORT, "--model", f"{provider}/remade", "--json", *flags).json[
            "reason"
        ]

    make("Be brief.")
    assert [reason(QUESTION), reason("Name a colour."), reason(QUESTION)] == ["new", "changed", None]
    make("Be very brief.")
    assert reason(QUESTION, "--offline") is None
    assert [reason("Name a fruit."), reason(QUESTION), reason(QUESTION)] == ["changed", "model-changed", None]


def test_a_prompt_is_refused_until_the_context_holds_it_and_the_contract_is_enforced(project):
    prompt = project.write("p.json", {"prompt": "word " * (CONTEXT + 3), "schema": SCHEMA})
    assert "num_ctx" in project.run(prompt, exits=3).stderr
    assert project.entries() == []
    assert project.run(prompt, "--param", f"num_ctx={2 * CONTEXT}", "--json").json["response"]["answer"] in CHOICES


@pytest.mark.parametrize("limit", ["max_tokens=3", "num_ctx=32"])
def test_a_reply_that_meets_a_limit_is_not_stored(project, limit):
    result = project.run("--prompt", "Write a long story about a lighthouse.", "--param", limit, exits=4)
    assert "cut off" in result.stderr
    assert (result.stdout, project.entries()) == ("", [])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--model", "ollama/absent"), "ollama list"),
        (("--param", "reasoning_effort=low"), "does not support thinking"),
        (("--param", "seed=abc"), "must be of type integer"),
    ],
)
def test_a_mistake_is_named_and_not_retried(project, flags, words):
    message = project.run("--prompt", QUESTION, *flags, exits=3).stderr
    assert words in message
    assert "retry" not in message


def test_the_gate_reaches_it_both_ways_and_serves_both_entries(project):
    chat = {"model": MODEL, "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 200, "stop": ["."]}
    with GateProcess(project) as gate:
        proxied = gate.post("/v1/chat/completions", json=chat)
        called = gate.call("Name a colour.", schema=SCHEMA)
        assert proxied.json()["choices"][0]["message"]["content"]
        assert called["response"]["answer"] in CHOICES
        for key in (proxied.headers["x-modelcache-key"], called["key"]):
            assert (served := gate.get(f"/responses/{key}")).ok, served.text


def test_a_chat_that_loses_its_first_turn_is_not_stored(project):
    turns = [("user", "word " * 2 * CONTEXT), ("assistant", "Noted."), ("user", QUESTION)]
    messages = [{"role": role, "content": text} for role, text in turns]
    with GateProcess(project) as gate:
        proxied = gate.post("/v1/chat/completions", json={"model": MODEL, "messages": messages, "stop": ["."]})
        assert proxied.ok and "cut the prompt" in proxied.headers["x-modelcache-detail"]
