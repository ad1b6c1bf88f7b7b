"""A hit on a text that had nothing to hide is not scanned again, and is still what a scan would have led to."""

import hashlib
import json
import os
import time
from pathlib import Path

import pytest

from modelcache import Client, UsageError, masking
from modelcache.base import files
from modelcache.masking.secrets import SecretScanner
from modelcache.run import question_maker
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
        earlier.setattr(question_maker, "RULES", "earlier")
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


def test_a_client_that_lives_on_notices_an_edited_prompt_and_a_new_model_version(ask, project, model, monkeypatch):
    monkeypatch.setattr(files, "_COARSEST_CLOCK", 0.05)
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
