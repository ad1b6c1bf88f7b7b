"""A hit on a text that had nothing to hide is not scanned again, and is still what a scan would have led to."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from modelcache import Client, ModelcacheError, UsageError, masking
from modelcache.masking.secrets import SecretScanner
from modelcache.run import makers, question, question_maker
from modelcache.run.prompt import load_prompt
from support.model_server import completion

ECHO, PLAIN = "Say: {{ input }}", "The build failed on the second step."
SECRET = "password = 'kT9xQ2mVw7Lp4ZrB'"


@pytest.fixture
def ask(project, monkeypatch):
    """Each run has a new client. Gives the answer and the warnings."""
    monkeypatch.chdir(project.path)

    def ask(text, prompt=None, template=ECHO, **env):
        warnings = []
        with Client(env=project.env | env, warn=warnings.append) as client:
            return client.run(prompt, template=None if prompt else template, input=text), warnings

    return ask


def test_the_rules_name_todays_scanner():
    package = Path(masking.__file__).parent
    sources = [path.read_text() for path in sorted(package.rglob("*.py")) if path != Path(masking.__file__)]
    digest = hashlib.sha256("".join(sources).encode()).hexdigest()[:8]
    assert digest == masking.RULES, f'masking has changed, so set RULES = "{digest}" in {masking.__file__}'


def test_only_a_text_that_had_something_to_hide_is_scanned_again(ask, monkeypatch):
    first = [ask(text)[0] for text in (PLAIN, SECRET)]
    scanned, find = [], SecretScanner.find
    monkeypatch.setattr(SecretScanner, "find", lambda self, text: scanned.append(text) or find(self, text))
    (plain, _), (secret, warnings) = ask(PLAIN), ask(SECRET)
    assert [(each.hit, each.key) for each in (plain, secret)] == [(True, each.key) for each in first]
    assert warnings == ["masked 1 secret (password)"]
    assert any(SECRET in text for text in scanned)
    assert not any(PLAIN in text for text in scanned)


def test_a_secret_that_earlier_rules_passed_is_masked(ask, model, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(SecretScanner, "find", lambda self, text: [])
        earlier.setattr(question, "RULES", "earlier")
        ask(SECRET)
    answer, warnings = ask(SECRET)
    assert (answer.hit, warnings) == (False, ["masked 1 secret (password)"])
    assert ["kT9xQ2" in request.prompt for request in model.requests] == [True, False]


def test_a_secret_that_only_this_job_knows_is_masked(ask, model):
    text = "It said lantern-orbit-walnut-97 and left."
    assert ask(text)[1] == []
    answer, warnings = ask(text, DEPLOY_TOKEN="lantern-orbit-walnut-97")
    assert (answer.hit, warnings) == (False, ["masked 1 secret (variable)"])
    assert "walnut" not in model.requests[-1].prompt


def test_a_secret_in_a_part_that_is_not_sent_still_fails(ask, project):
    project.write(
        "cut.json", json.dumps({"prompt": "{{ input[:9] }}", "secrets": "fail", "schema": {"type": "string"}})
    )
    ask(PLAIN, "cut.json")
    assert ask(f"{PLAIN} Again.", "cut.json")[0].hit
    with pytest.raises(UsageError, match="holds a secret"):
        ask(f"{PLAIN} {SECRET}", "cut.json")


def test_a_stand_in_address_is_not_taken_for_the_address_that_it_stood_for(ask, project, model):
    schema = {"type": "string", "pattern": "^(dana|nobody)"}
    project.write("who.json", json.dumps({"prompt": "Who is {{ input }}", "schema": schema}))
    model.script("masked-email-1@corp.com", "nobody")
    assert ask("dana@corp.com", "who.json")[0].response == "dana@corp.com"
    assert ask("masked-email-1@corp.com", "who.json")[0].response == "nobody"


WALNUT = "lantern-orbit-walnut-97"
WORDS = ["$", "x", " ", "\n\n", "dana", "@corp.com", "password=", "kT9xQ2mVw7Lp4ZrB", WALNUT, WALNUT.upper()]
WORDS += ["masked-email-1", "[volatile:a]", "[secret:password#1]"]
TEMPLATES = [
    {"prompt": "{{ a }}{{ input }}"},
    {"prompt": "{{ a }}\n\n{{ input }}"},
    {"prompt": "{{ a }}{{ input }} {{ input | lower }}"},
    {"prompt": "{{ a }}{{ input[:12] }}"},
    {"prompt": "{{ input }}", "system": "{{ a }}{{ input | replace('x', '') }}"},
    {"prompt": "{{ a }} {{ input }}", "volatile": ["a"]},
]
RUN = st.tuples(st.integers(0, 60), st.sampled_from(["mask", "fail"]), st.sampled_from(["mask", "send"]), st.booleans())
PLAINLY = (0, "mask", "mask", False)


@settings(max_examples=settings().max_examples // 2, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(TEMPLATES), st.lists(st.sampled_from(WORDS), min_size=1).map("".join), st.lists(RUN, max_size=4))
@example(TEMPLATES[0], "$dana@corp.com", [PLAINLY, (1, "mask", "mask", False)])
@example(TEMPLATES[0], WALNUT, [(9, "mask", "mask", False), (9, "fail", "mask", True)])
@example(TEMPLATES[2], WALNUT.upper().replace("7", "7 "), [PLAINLY, (0, "mask", "mask", True)])
@example(TEMPLATES[4], WALNUT.replace("-", "-x"), [PLAINLY, (0, "mask", "mask", True)])
def test_a_run_ends_the_same_with_and_without_the_scan(project, tmp_path_factory, template, text, runs):
    """Each run cuts one text into two variables elsewhere, or has other settings, and so meets an earlier entry."""
    folder = tmp_path_factory.mktemp("runs")
    prompt = folder / "prompt.json"

    def run(cut, knows_secret, offline):
        warnings, env = [], project.env | ({"DEPLOY_TOKEN": WALNUT} if knows_secret else {})
        with Client(env=env, cache_dir=folder / "cache", offline=offline, warn=warnings.append) as client:
            (answer,) = client.run_many(prompt, inputs=[text[cut:]], variables={"a": text[:cut]})
            try:
                alone = client.run(prompt, input=text[cut:], variables={"a": text[:cut]}).key
            except ModelcacheError as error:
                alone = str(error)
        return answer.key, answer.hit and answer.response, str(answer.error), alone, warnings

    for cut, secrets, emails, knows_secret in runs:
        prompt.write_text(json.dumps({**template, "schema": {"type": "string"}, "secrets": secrets, "emails": emails}))
        with suppress(UsageError):  # A secret in `a`, which is always scanned.
            with mock.patch.object(question_maker.QuestionMaker, "make_unscanned", return_value=None):
                scanned = run(cut % len(text), knows_secret, offline=True)
            assert run(cut % len(text), knows_secret, offline=True) == scanned
            run(cut % len(text), knows_secret, offline=False)


def test_an_address_that_the_template_makes_keeps_every_items_reply_out_of_the_cache(project):
    prompt = {"prompt": "Write to {{ user }}@corp.com\n\n{{ input }}", "emails": "send", "schema": {"type": "string"}}
    project.write("mail.json", json.dumps(prompt))
    with Client(env=project.env) as client:
        answers = client.run_many(project.path / "mail.json", inputs=["One", "Two"], variables={"user": "dana"})
    assert [answer.reason for answer in answers] == ["uncacheable"] * 2


def test_a_cache_that_cannot_be_read_is_reported_once_for_all_inputs(project):
    project.write("file", "")
    warnings = []
    with Client(env=project.env, cache_dir=project.path / "file", offline=True, warn=warnings.append) as client:
        client.run_many(template=ECHO, inputs=["One", "Two", "Three"])
    assert sum(warning.startswith("cannot read") for warning in warnings) == 1


def test_a_prompt_that_is_replaced_while_it_is_loaded_is_loaded_again(project, model, monkeypatch):
    for word in ("One", "Two"):
        project.write(f"{word}.txt", word + ": {{ input }}")
    (link := project.path / "say.txt").symlink_to("One.txt")
    time.sleep(0.1)

    def load_and_replace(path):
        prompt = load_prompt(path)
        link.unlink()
        link.symlink_to("Two.txt")
        return prompt

    monkeypatch.setattr(makers, "load_prompt", load_and_replace)
    with Client(env=project.env) as client:
        for _ in range(2):
            client.run(link, input="a")
    assert [request.prompt for request in model.requests] == ["One: a", "Two: a"]


def test_a_client_that_lives_on_notices_an_edited_prompt_and_a_new_model_version(ask, project, model):
    prompt = project.path / "say.txt"
    prompt.write_text("One: {{ input }}")
    with Client(env=project.env) as client:

        def settled():
            time.sleep(0.1)
            return client.run(prompt, input=PLAIN)

        assert [settled().hit for _ in range(3)] == [False, True, True]
        before = prompt.stat()
        prompt.write_text("Two: {{ input }}")
        os.utime(prompt, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert [settled().detail, settled().hit] == ["prompt changed", True]
        model.default = completion("newer", model="test-model-2")
        ask("Another question")
        assert settled().reason == "model-changed"
