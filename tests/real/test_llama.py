"""The command against a real model. Its wording is never asserted."""

import pytest

from support.llama import one_server

pytestmark = one_server
both_protocols = pytest.mark.parametrize("provider", ["openai", "anthropic"])

# It is answered in a few tokens, and ends at the first full stop at the latest.
SHORT_QUESTION = {
    "prompt": "What is the capital of France? Answer in one short sentence.",
    "schema": {"type": "string"},
    "parameters": {"max_tokens": 200, "stop": ["."]},
}


def assert_miss_then_hit(project, llama, prompt, provider):
    ask = ("--json", project.write("prompt.json", prompt))
    at_start = llama.tokens_generated()
    first = project.run(*ask, env=llama.env(provider)).json
    after_miss = llama.tokens_generated()
    second = project.run(*ask, env=llama.env(provider)).json

    assert (first["hit"], second["hit"]) == (False, True)
    assert second["response"] == first["response"]
    assert at_start < after_miss == llama.tokens_generated()
    return first["response"]


@both_protocols
def test_text_is_a_miss_then_a_hit_that_costs_no_token(project, llama, provider):
    assert assert_miss_then_hit(project, llama, SHORT_QUESTION, provider).strip()


def test_contract_is_sent_in_a_form_that_the_server_enforces(project, llama):
    # Nothing but the server's grammar would make the model give one of these answers.
    choices = ["zq-1", "zq-2"]
    schema = {"type": "object", "properties": {"answer": {"type": "string", "enum": choices}}, "required": ["answer"]}
    prompt = {"prompt": "Name a colour.", "schema": schema, "parameters": {"max_tokens": 200}}

    assert assert_miss_then_hit(project, llama, prompt, "openai")["answer"] in choices


@both_protocols
def test_reply_cut_off_at_the_cap_is_refused_and_not_stored(project, llama, provider):
    before = llama.tokens_generated()
    ask = ("--prompt", "Write a long story about a lighthouse.", "--param", "max_tokens=3")

    result = project.run(*ask, env=llama.env(provider), exits=4)

    assert llama.tokens_generated() > before
    assert "max_tokens" in result.stderr
    assert result.stdout == ""
    assert project.entries() == []


@both_protocols
def test_wrong_key_is_a_failed_call(project, llama, provider):
    wrong = "not-the-" + "key-of-this-server"
    env = {**llama.env(provider), f"{provider.upper()}_API_KEY": wrong}

    result = project.run(project.write("prompt.json", SHORT_QUESTION), env=env, exits=3)

    assert "401" in result.stderr
    assert wrong not in result.stderr
    assert result.stdout == ""
    assert project.entries() == []
