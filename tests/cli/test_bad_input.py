"""Bad input gets one line that names the cause, nothing on stdout and nothing stored."""

import resource
from functools import partial

import pytest

from support.model_server import Response, completion

DRAFT_4 = "http://json-schema.org/draft-04/schema#"


def refusal(project, *arguments, exits=2, **options):
    result = project.run(*arguments, exits=exits, **options)
    assert (result.stdout, project.entries()) == ("", [])
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"prompt": "Hi",}', "p.json is not valid JSON"),
        ('{"prompt": "Hi", "prompt": "Ho"}', "'prompt' appears twice"),
        ('{"prompt": "\\ud800"}', "surrogate"),
        ('{"prompt": "Hi", "parameters": {"temperature": NaN}}', "NaN"),
        ("[" * 5000, "over the limit of 100"),
        ("[]", "must hold a JSON object"),
        ('{"prompt": "Hi"}'.encode("utf-16"), "p.json is not UTF-8"),
        ({"system": "Hi"}, '"prompt" is missing'),
        ({"promt": "Hi"}, "did you mean 'prompt'?"),
        ({"prompt": 3}, "a string or a list of lines"),
        ({"prompt": " "}, "the prompt is empty"),
        ({"prompt": "Hi", "max_age": 24}, "max_age: 24 is not a duration"),
        ({"prompt": "Hi", "cache": "no"}, "cache must be true or false"),
        ({"prompt": "Hi", "secrets": ["x"]}, "secrets must be"),
        ({"prompt": "Hi", "volatile": "build"}, "volatile must be a list"),
        ({"prompt": "Hi", "volatile_patterns": ["uid"]}, "did you mean 'uuid'?"),
        ({"prompt": "Hi", "volatile_patterns": [{"name": "n", "regex": "("}]}, "regex of 'n' is not valid"),
        ({"prompt": "Hi", "schema": {"type": "objekt"}}, "p.json: the schema is not valid"),
        ({"prompt": "Hi", "schema": {"type": "object", "properties": 3, "required": 4}}, "the schema is not valid"),
        ({"prompt": "Hi", "schema": {"$ref": "#/$defs/absent"}}, "'#/$defs/absent' is not a part of it"),
        ({"prompt": "Hi", "schema": "../outside.json"}, "outside the prompt's folder"),
        ({"prompt": "Hi", "schema": {"$schema": DRAFT_4, "type": "object", "$defs": 5}}, "the schema is not valid"),
        ({"prompt": "Hi", "schema": "builtin:other"}, "builtin:findings"),
        ({"prompt": "Hi {{ name }}"}, "give --var name=VALUE"),
        ({"prompt": "{{ input }}"}, "give --input FILE"),
        ({"prompt": ["Hi", "{% if %}"]}, "p.json: prompt, line 2: syntax error"),
        ({"prompt": "{% include '../outside.json' %}"}, "outside the prompt's folder"),
        ({"prompt": "{% include 'link.md' %}"}, "outside the prompt's folder"),
        ({"prompt": "{% include '.git/config' %}"}, "outside the prompt's folder"),
        ({"prompt": "{% include 'absent.md' %}"}, "absent.md"),
        ({"prompt": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"}, "limit of"),
        ({"prompt": "{{ 'x' * 9000000 }}"}, "over the limit of 8 MB"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_broken_prompt_file(project, model, content, message):
    project.write("../outside.json", {"type": "object"})
    (project.path / "link.md").symlink_to("../outside.json")
    assert message in refusal(project, project.write("p.json", content))
    assert model.calls == 0


def test_a_remote_reference_is_not_fetched(project, model):
    project.write("p.json", {"prompt": "Hi", "schema": {"properties": {"a": {"$ref": f"{model.url}/schema.json"}}}})
    assert "none is fetched" in refusal(project, "p.json")
    assert model.calls == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give one prompt"),
        ("p.md --prompt Hi", "give one prompt"),
        ("absent.json", "cannot read absent.json"),
        ("prompt.yaml", "is not a prompt file"),
        ("builtin:releasenotes", "did you mean 'release-notes'?"),
        ("p.md --input empty.txt", "empty.txt is empty"),
        ("p.md --var input=", "is empty"),
        ("p.md --input latin.txt", "latin.txt is not UTF-8 text (byte 3); save it as UTF-8, or name its encoding"),
        ("p.md --input wide.txt", "--encoding"),
        ("p.md --input in.txt --encoding hex", "'hex' is not a text encoding"),
        ("p.md --input .", "cannot read ."),
        ("p.md --input in.txt --var input=x", "both fill {{ input }}"),
        ("--prompt Hi --input in.txt", "never uses {{ input }}"),
        ("--prompt Hi --var-file input=in.txt", "never uses {{ input }}"),
        ("--prompt [{#{{input}}#}{{'input'}}] --input in.txt", "never uses {{ input }}"),
        ("--prompt Hi --var name", "--var takes NAME=VALUE"),
        ("--prompt Hi --param temperature=0,2", "--param temperature: the value is not JSON"),
        ("--prompt Hi --max-age 24", "--max-age: '24' is not a duration"),
        ("--prompt Hi --timeout 0", "--timeout must be above 0"),
        ("--prompt Hi --rpm nan", "--rpm: 'nan' is not a number"),
        ("--prompt Hi --retries -1", "--retries"),
        ("--prompt Hi --offline --refresh", "cannot be used together"),
        ("--prompt Hi --pack", "--pack needs --each or --each-file or --split"),
        ("--prompt Hi --field answer", "--field needs a JSON contract"),
        ("--prompt Hi --frsh", "--refresh"),
        ("builtin:release-notes --input in.txt --field anser", "did you mean 'answer'?"),
        ("p.md --input in.txt --output ./in.txt", "is an input of this run"),
        ("p.md --input in.txt --output p.md", "is an input of this run"),
        ("p.md --input in.txt --output .", "is a folder"),
        ("p.md --input in.txt --output in.txt/a/b", "in.txt is not a folder"),
    ],
)
def test_bad_usage(project, model, arguments, message):
    files = {"p.md": "{{ input }}", "in.txt": "x", "empty.txt": " \n", "latin.txt": b"caf\xe9", "wide.txt": b"a\0b\0"}
    for name, content in files.items():
        project.write(name, content)
    assert message in refusal(project, *arguments.split())
    assert model.calls == 0


def test_an_oversized_input_is_refused_with_the_size_and_the_limit(project):
    line = refusal(project, "--prompt", "{{ input }}", "--input", project.write("big.txt", "x" * 8_000_001))
    assert "big.txt is 8,000,001 bytes, over the limit of 8 MB" in line
    with open("/dev/zero", "rb") as endless:
        process = project.start("run", "--prompt", "{{ input }}", stdin=endless)
        assert b"over the limit of 8 MB" in process.communicate()[1]


@pytest.mark.parametrize(
    "arguments",
    [
        ("--prompt", "{{ input }}", "--input", "huge"),
        ("--prompt", "{{ input }}", "--each", "hug*"),
        ("builtin:review", "--diff-file", "huge"),
        ("builtin:review", "--diff-file", "/dev/zero"),
        ("--prompt", "{% for n in range(99999) %}{{ 'x' * 99999 }}{% endfor %}"),
    ],
)
def test_what_is_past_a_limit_is_refused_under_a_memory_cap(project, arguments):
    with (project.path / "huge").open("wb") as sparse:
        sparse.truncate(5 * 10**9)
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (300 * 10**6,) * 2)
    assert "limit" in project.run(*arguments, exits=2, preexec_fn=cap).stderr


@pytest.mark.parametrize(
    ("env", "config", "message"),
    [
        ({"MODELCACHE_MODEL": None}, "", "no model is configured; set MODELCACHE_MODEL"),
        ({"CACHE_MAX_AGE_HOURS": "soon"}, "", "CACHE_MAX_AGE_HOURS: 'soon'"),
        ({"CACHE_MAX_AGE_HOURS": "-1"}, "", "CACHE_MAX_AGE_HOURS: '-1'"),
        ({"MODELCACHE_CONFIG": "absent.toml"}, "", "cannot read absent.toml"),
        ({}, "model = ", "config.toml is not valid TOML"),
        ({}, "modle = 'x'", "did you mean 'model'?"),
        ({}, "retries = 'two'", "retries must be a whole number"),
    ],
)
def test_bad_settings(project, env, config, message):
    project.configure(config)
    assert message in refusal(project, "--prompt", "Hi", env=env)


@pytest.mark.parametrize(
    ("reply", "exits", "message"),
    [
        (Response({"error": {"message": "no such model"}}, 404), 3, "no such model"),
        (Response({"error": {"code": 400, "message": "went wrong"}}), 3, "went wrong"),
        (completion(None, refusal="I cannot"), 4, "I cannot"),
        (completion(""), 4, "it is empty"),
        (completion({"answer": "parses"}, finish_reason="length"), 4, "max_tokens"),
        (completion({"answer": ""}), 4, "at answer"),
        (completion({"other": "x"}), 4, "'answer' is a required property"),
    ],
)
def test_a_bad_reply(project, model, reply, exits, message):
    model.default = reply
    line = refusal(project, "builtin:release-notes", "--output", "notes.md", stdin="x", exits=exits)
    assert message in line
    assert "miss: the cache is empty" in line
    assert not (project.path / "notes.md").exists()
