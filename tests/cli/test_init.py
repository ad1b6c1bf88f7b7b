"""The first steps: init, the prompt files' schema, help, completion and the recipes' commands."""

import json
import re
import shlex

import jsonschema
import pytest
import yaml

from modelcache.base.errors import UsageError
from modelcache.cli.init import BUILTIN_FLAGS
from modelcache.cli.main import COMMANDS
from modelcache.masking.patterns import BUILTIN_PATTERNS
from modelcache.run.prompt import FIELDS
from support import tools
from support.docs import examples
from support.project import REPOSITORY
from support.reviewing import Branch, find_bugs

SCHEMA = json.loads((REPOSITORY / "prompts/prompt.schema.json").read_text())
SHIPPED = sorted((REPOSITORY / "prompts").glob("*/v1.json"))
VALUES = [
    *(None, True, False, 0, 5, 1.5, "", "x", [], ["x"], [1], {}, {"type": "string"}),
    *("0", "90s", "1.5h", "7d", "7", "7w", "-1s", "never", "mask", "restore", "fail", "send"),
    *([name] for name in BUILTIN_PATTERNS),
    *([{"name": "id", "regex": "x"}], [{"name": "a b", "regex": "x"}], [{"name": "id"}]),
    [{"name": "id", "regex": "x", "more": 1}],
]


@pytest.fixture
def checkout(project, model):
    """A project with something for every prompt."""
    files = {"README.md": "A shop.", "docs/a.md": "A page.", "job.log": "failed", "Makefile": "test:\n\tfalse\n"}
    Branch(project, files)
    answer = model.default
    model.default = lambda request: find_bugs(request) if "@1 " in request.prompt else answer(request)
    return project


@pytest.mark.parametrize("name", [(), ("triage",), *((name,) for name in BUILTIN_FLAGS)])
def test_the_printed_command_runs_the_written_prompt(checkout, model, name):
    command = re.search(r"(?m)^#   modelcache (.*)", checkout.modelcache("init", *name).stdout)[1]
    checkout.modelcache(*shlex.split(command))
    assert model.calls
    path = checkout.path / command.split()[1]
    prompt = json.loads(path.read_text())
    jsonschema.validate(prompt, json.loads((path.parent / prompt["$schema"]).read_text()))


def test_the_printed_command_works_in_an_empty_folder(project):
    command = re.search(r"(?m)^#   modelcache (.*)", project.modelcache("init").stdout)[1]
    assert project.modelcache(*shlex.split(command)).stdout == "reply 1\n"


def test_a_copy_of_a_built_in_prompt_finds_its_answers(checkout, model):
    checkout.run("builtin:release-notes", "--commits")
    checkout.modelcache("init", "release-notes")
    assert checkout.run("prompts/release-notes/v1.json", "--commits", "--json").json["hit"]


def test_overwrites_nothing(project):
    mine = [project.write(name, "mine") for name in ("prompts/summary/v1.json", "prompts/prompt.schema.json")]
    (project.path / "prompts/linked").mkdir()
    (project.path / "prompts/linked/v1.json").symlink_to(project.home / "absent")
    assert "exists already" in project.modelcache("init", exits=2).stderr
    project.modelcache("init", "linked", exits=2)
    project.modelcache("init", "other")
    assert [(project.path / name).read_text() for name in mine] == ["mine", "mine"]
    assert not (project.home / "absent").exists()


@pytest.mark.parametrize("name", ["../up", "a b", "", "x" * 65, "a\n"])
def test_refuses_a_name_that_is_not_plain(project, name):
    project.modelcache("init", name, exits=2)
    assert not list(project.path.iterdir())


@pytest.mark.parametrize(
    "pipeline, joins",
    [
        ("# To do\n", False),
        ("---\nvariables:\n  A: b\n.hidden:\n  script: [make]\n", False),
        ("test:unit:\n  script: [make]\n", True),
        ('"my job": {script: [make]}', True),
        ("include:\r\n- local: jobs.yml\r\n", True),
    ],
)
def test_the_job_waits_for_a_pipeline_only_if_another_job_can_start_one(project, pipeline, joins):
    project.write(".gitlab-ci.yml", pipeline)
    assert ("stage: .post" in project.modelcache("init", "review").stdout) == joins


def test_the_translation_job_keeps_the_folder_that_it_writes(project):
    (job,) = yaml.safe_load(project.modelcache("init", "translate").stdout).values()
    assert job["artifacts"]["paths"] == [job["script"][0].partition("--output-dir ")[2] + "/"]


def test_init_knows_every_shipped_prompt():
    assert set(BUILTIN_FLAGS) == {path.parent.name for path in SHIPPED}


def test_the_schema_has_the_prompt_files_fields_and_accepts_the_shipped_prompts():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert set(SCHEMA["properties"]) == set(FIELDS)
    for path in SHIPPED:
        jsonschema.validate(json.loads(path.read_text()), SCHEMA)


@pytest.mark.parametrize("field", FIELDS)
def test_the_schema_accepts_the_values_that_the_reader_does(field):
    def is_read(value):
        try:
            FIELDS[field](value, field)
        except UsageError:
            return False
        return True

    validator = jsonschema.Draft7Validator(SCHEMA)
    assert [v for v in VALUES if validator.is_valid({"prompt": "x", field: v})] == list(filter(is_read, VALUES))


@pytest.mark.parametrize("command", [(), *((name,) for name in COMMANDS)])
def test_help_shows_an_example(project, command):
    assert re.search(r"Examples?:\n.*modelcache", project.modelcache(*command, "--help").stdout, re.DOTALL)


@pytest.mark.parametrize(
    "words, expected",
    [("st", "stats"), ("stats --format op", "openmetrics"), ("run --codeq", "--codequality"), ("init rev", "review")],
)
def test_completion_in_bash(project, words, expected):
    script = f"""
        eval "$(_MODELCACHE_COMPLETE=bash_source modelcache)"
        COMP_WORDS=(modelcache {words}) COMP_CWORD={len(words.split())}
        _modelcache_completion modelcache
        echo "${{COMPREPLY[@]}}"
    """
    assert tools.run(tools.find("bash"), "-c", script, env=project.env, cwd=project.path) == f"{expected}\n"


@pytest.mark.parametrize("commands", examples("recipes.md", "sh"))
def test_each_recipes_command_calls_once_and_then_hits(checkout, model, commands):
    def run(script):
        # The project's tests fail, and explaining that must not turn it into a success.
        tools.run("sh", "-ec", script, env=checkout.env, cwd=checkout.path, exits=int("make test" in script))
        return model.calls

    assert 0 < run(commands) == run(commands.splitlines()[-1])
