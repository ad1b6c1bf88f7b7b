"""What is in the key, and what is not."""

import hashlib
import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from modelcache.cache.key import canonical_text
from modelcache.upstream.routes import resolve_route
from support.questions import requests_for

PROMPT = {"system": "Be brief.", "prompt": "Say {{ word }}", "parameters": {"temperature": 0, "top_k": 5}}
PAIR = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string"}}}


def key(project, fields=None, *flags, word="hi", env=None):
    project.write("p.json", {**PROMPT, **(fields or {})})
    return project.run("p.json", "--var", f"word={word}", "--explain-key", "--json", *flags, env=env).json["key"]


def test_what_is_hashed_is_what_is_sent(project, model):
    arguments = (project.write("p.json", PROMPT), "--var", 'word=é "\\\n', "--json")
    explained = project.run(*arguments, "--explain-key").json
    assert not project.cache.exists()
    assert model.calls == 0
    assert hashlib.sha256(explained["canonical"].encode()).hexdigest() == explained["key"]
    assert project.run(*arguments).json["key"] == explained["key"]
    assert json.loads(explained["canonical"])["body"] == model.requests[0].body


def test_everything_that_can_change_the_answer_changes_the_key(project, model):
    keys = [
        key(project),
        key(project, {"system": "Be long."}),
        key(project, {"prompt": "Shout {{ word }}"}),
        key(project, {"model": "openai/other"}),
        key(project, {"model_version": "2"}),
        key(project, {"schema_version": "v2"}),
        key(project, {"schema": PAIR}),
        key(project, {"schema": {**PAIR, "properties": dict(reversed(PAIR["properties"].items()))}}),
        key(project, word="ho"),
        key(project, None, "--param", "never_heard_of=1"),
        key(project, None, "--param", "top_k=true"),
        key(project, None, "--structured-output", "off"),
        key(project, env={"SCHEMA_VERSION": "2"}),
        key(project, env={"OPENAI_BASE_URL": f"{model.origin}/other"}),
    ]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("flag", ["--var", "--var-file", "--volatile", "--param"])
def test_a_name_that_is_given_twice_is_an_error(project, model, flag):
    first, second = (f"lang={project.write(name, 'text')}" for name in ("one", "two"))
    result = project.run("--prompt", "Say {{ lang }}", flag, first, flag, second, exits=2)
    assert f"{flag} lang is given twice" in result.stderr
    assert model.calls == 0


def test_nothing_else_changes_the_key(project):
    keys = {
        key(project),
        key(project, {"parameters": {"top_k": 5.0, "temperature": 0.0}, "max_age": "1h", "description": "x"}),
        key(project, None, "--param", 'user="someone"', "--param", 'metadata={"job":"7"}'),
        key(project, None, "--var", "unused=dev@corp.io", "--timeout", "9s", "--cache-dir", "other"),
        key(project, env={"OPENAI_API_KEY": "another-key-1234", "CI": "true", "CI_JOB_ID": "7", "SCHEMA_VERSION": ""}),
    }
    assert len(keys) == 1


texts = st.text(st.characters(codec="utf-8"), max_size=20)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)
parameters = st.dictionaries(st.sampled_from(["x", "y", "top_k"]), values)
questions = st.fixed_dictionaries({"system": texts, "prompt": texts, "parameters": parameters})
routes = st.sampled_from(["openai/m", "anthropic/m", "gemini/m"]).map(lambda name: resolve_route(name, {}, {}))


def request(question, route):
    return requests_for(route, question["system"], question["parameters"], PAIR)(question["prompt"])


def respelled(value):
    if isinstance(value, dict):
        return {name: respelled(item) for name, item in reversed(value.items())}
    if isinstance(value, list):
        return [respelled(item) for item in value]
    return float(value) if type(value) is int else value


@given(questions, routes)
def test_the_canonical_text_holds_the_wire_body_and_hashes_to_the_key(question, route):
    made = request(question, route)
    assert hashlib.sha256(canonical_text(made).encode()).hexdigest() == made.key
    assert json.loads(canonical_text(made))["body"] == made.body


@given(questions, routes)
def test_order_and_number_spelling_do_not_matter(question, route):
    other = {**question, "parameters": respelled(question["parameters"])}
    assert request(question, route).key == request(other, route).key


@given(questions, questions, routes, st.sampled_from(["system", "prompt", "parameters"]))
def test_a_different_question_has_a_different_key(question, donor, route, part):
    old, new = question[part], donor[part]
    assume(json.dumps(old, sort_keys=True) != json.dumps(new, sort_keys=True))
    assert request(question, route).key != request({**question, part: new}, route).key


@pytest.mark.parametrize(("header", "is_keyed"), [("x-portkey-provider", True), ("x-api-key-v2", False)])
def test_only_a_credential_header_stays_out_of_the_key(project, header, is_keyed):
    keys = set()
    for value in "ab":
        project.configure(f'routes.own = {{model = "openai/m", headers.{header} = "{value}"}}')
        keys.add(key(project, {"model": "own"}))
    assert (len(keys) == 2) == is_keyed
