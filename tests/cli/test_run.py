"""The main job: prompts, inputs, output and the cache switches."""

import codecs
import os
import subprocess
import sys

import pytest

from support.entries import backdate

NOTES = ("builtin:release-notes", "--input", "changes.txt")


@pytest.fixture(autouse=True)
def changes(project):
    project.write("changes.txt", "Fix the café's login\nAdd export\n")


def test_the_same_question_is_paid_for_once(project, model):
    first, second = project.run(*NOTES), project.run(*NOTES)
    assert first.json == second.json == {"answer": "reply 1"}
    assert "miss: the cache is empty" in first.stderr
    assert "hit" in second.stderr
    assert model.calls == 1
    assert "Fix the café's login\nAdd export\n" in model.requests[0].prompt


def test_json_output_names_the_entry(project):
    first, second = project.run(*NOTES, "--json").json, project.run(*NOTES, "--json").json
    assert list(first) == ["hit", "key", "reason", "detail", "response"]
    assert (first["hit"], first["reason"], second["hit"], second["reason"]) == (False, "new", True, None)
    assert [path.stem for path in project.entries()] == [first["key"]] == [second["key"]]


def preloaded(project):
    """What Python imports before the command starts, as for an editable install."""
    code = "import sys, click; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], env=project.env, text=True).split())


def test_a_template_can_escape_and_mark_text(project, model):
    project.run("--prompt", "{{ input | escape }} {{ input | safe | upper }}", stdin="<a>")
    assert model.requests[0].prompt == "&lt;a&gt; <A>"


def test_a_hit_imports_nothing_heavy(project):
    project.git("init")
    project.write("p.json", {"prompt": "{{ build }} {{ input }}", "volatile": ["build"]})
    arguments = ("p.json", "--input", "changes.txt", "--var", "build=7")
    project.run(*arguments)
    hit = project.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1", "CI": "true"})
    imported = {line.rpartition("|")[2].strip() for line in hit.stderr.splitlines()}
    assert "modelcache: hit" in hit.stderr
    assert "minijinja._lowlevel" in imported
    assert not imported & {"pathlib", "html"} - preloaded(project)
    assert not imported & {"urllib3", "inspect", "jsonschema", "filelock", "subprocess", "socket", "dataclasses"}


@pytest.mark.parametrize("name", ["p.md", "p.txt", "p.j2"])
def test_a_text_prompt_prints_plain_text(project, model, name):
    result = project.run(project.write(name, "Summarise <{{ input }}>\n"), stdin='a & "b"')
    assert (result.stdout, model.requests[0].prompt) == ("reply 1\n", 'Summarise <a & "b">')


def test_values_are_never_rendered_again(project, model):
    project.write("style.txt", "{% include 'x' %}")
    project.run(
        "--prompt", "{{ a }} {{ b }} {{ c | default('-') }}", "--var", "a={{ 7*7 }}", "--var-file", "b=style.txt"
    )
    assert model.requests[0].prompt == "{{ 7*7 }} {% include 'x' %} -"


@pytest.mark.parametrize(
    ("template", "sent"),
    [
        ("{{ input[:2] }}", "ab"),
        ("{{ (input | upper)[1:] }}", "BC"),
        ("{% filter replace('x', input) %}x!{% endfilter %}", "abc!"),
    ],
)
def test_any_use_of_the_input_counts(project, model, template, sent):
    project.run("--prompt", template, stdin="abc")
    assert model.requests[0].prompt == sent


def test_a_template_may_loop_over_a_large_input(project, model):
    project.run(
        "--prompt",
        "{% for line in input.splitlines() %}{{ line | trim }}{% endfor %}",
        stdin=" a line of some length\n" * 300_000,
    )
    assert model.requests[0].prompt == "a line of some length" * 300_000


def test_includes_are_part_of_the_question(project, model):
    project.write("prompts/p.json", {"system": "{% include 'rules.json' %}", "prompt": ["{% include 'ask.md' %}"]})
    project.write("prompts/ask.md", "About {{ input }}")
    project.write("prompts/rules.json", "Be <brief>, {{ who }}")
    arguments = ("prompts/p.json", "--var", "who=<you>")
    assert "warning" not in project.run(*arguments, stdin="x").stderr
    assert (model.requests[0].system.splitlines()[0], model.requests[0].prompt) == ("Be <brief>, <you>", "About x")
    project.write("prompts/rules.json", "Be long, {{ who }}")
    assert "miss: system changed" in project.run(*arguments, stdin="x").stderr


def test_an_include_may_compute_its_name(project, model):
    project.write("de.md", "Übersetze {{ input }}")
    project.run(project.write("p.md", "{% include lang ~ '.md' %}"), "--var", "lang=de", "--input", "-", stdin="x")
    assert model.requests[0].prompt == "Übersetze x"


def test_the_schema_may_be_a_file_beside_the_prompt(project, model):
    project.write("prompts/count.json", {"type": "object", "properties": {"n": {"type": "integer"}}})
    project.write("prompts/p.json", {"prompt": "Count", "schema": "count.json"})
    model.script({"n": "three"}, {"n": 3})
    assert project.run("prompts/p.json", "--field", "n").stdout == "3\n"


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        (codecs.BOM_UTF8 + "Fix the café's login\r\nAdd export\r\n".encode(), ()),
        ("Fix the café's login\r\nAdd export\r\n".encode("utf-16"), ("--encoding", "utf-16")),
        ("Fix the café's login\nAdd export\n".encode("cp1252"), ("--encoding", "cp1252")),
    ],
)
def test_the_way_an_input_was_saved_makes_no_difference(project, model, data, flags):
    project.run(*NOTES)
    project.run("builtin:release-notes", "--input", project.write("my änderungen.txt", data), *flags)
    project.run("builtin:release-notes", *flags, stdin=data, env={"LC_ALL": "C"})
    assert model.calls == 1


def test_output_goes_to_a_file_and_not_to_stdout(project):
    assert project.run(*NOTES, "--field", "answer", "--output", "out/notes.md").stdout == ""
    assert (project.path / "out/notes.md").read_text() == "reply 1\n"
    assert os.listdir(project.path / "out") == ["notes.md"]


def test_output_to_a_pipe_does_not_replace_it(project):
    os.mkfifo(project.path / "pipe")
    with subprocess.Popen(["cat", project.path / "pipe"], stdout=subprocess.PIPE) as reader:
        project.run(*NOTES, "--field", "answer", "--output", "pipe")
        assert reader.stdout.read() == b"reply 1\n"


def test_quiet_keeps_only_warnings(project):
    assert project.run(*NOTES, "--quiet").stderr == ""
    assert "does not use --var typo" in project.run(*NOTES, "--quiet", "--var", "typo=1").stderr


def test_refresh_replaces_the_entry(project):
    project.run(*NOTES)
    assert project.run(*NOTES, "--refresh", "--json").json["reason"] == "refresh"
    assert project.run(*NOTES).json == {"answer": "reply 2"}


def test_no_cache_neither_reads_nor_writes(project):
    project.run(*NOTES)
    assert project.run(*NOTES, "--no-cache").json == {"answer": "reply 2"}
    assert project.run(*NOTES).json == {"answer": "reply 1"}


def test_offline_serves_fresh_hits_only(project, model):
    assert project.run(*NOTES, "--offline", exits=5).stdout == ""
    project.run(*NOTES)
    assert project.run(*NOTES, "--offline").json == {"answer": "reply 1"}
    backdate(project.entries(), hours=25)
    assert project.run(*NOTES, "--offline", exits=5).stdout == ""
    assert model.calls == 1


@pytest.mark.parametrize(
    ("fields", "calls"),
    [
        ({"parameters": {"temperature": 0.3}}, 1),
        ({"parameters": {"temperature": 0.31}}, 2),
        ({"parameters": {"temperature": "0.9"}}, 2),
        ({"parameters": {"n": 2}}, 2),
        ({"parameters": {"temperature": 1}, "cache": True}, 1),
        ({"cache": False}, 2),
    ],
)
def test_sampled_calls_are_not_stored(project, model, fields, calls):
    project.write("p.json", {"prompt": "Write a poem", **fields})
    project.run("p.json")
    assert project.run("p.json", "--json").json["reason"] == ("uncacheable" if calls == 2 else None)
    assert (model.calls, len(project.entries())) == (calls, 2 - calls)


def test_parameters_are_sent_as_written_and_flags_win(project, model):
    project.write("p.json", {"prompt": "Hi", "parameters": {"top_k": 1, "seed": 1}})
    project.run("p.json", "--param", "seed=2", "--param", "reasoning_effort=low", "--param", 'extra={"a":[1]}')
    body = model.requests[0].body
    assert (body["top_k"], body["seed"], body["reasoning_effort"], body["extra"]) == (1, 2, "low", {"a": [1]})
    assert "temperature" not in body


@pytest.mark.parametrize(
    ("flag", "of_prompt", "variable", "of_config", "hits"),
    [
        (None, None, None, None, True),
        (None, None, "2", None, False),
        (None, None, "", None, True),
        (None, "2h", "48", None, False),
        (None, "never", "2.5", None, False),
        ("4h", "2h", "2", None, True),
        ("0", "never", None, None, False),
        (None, None, None, "2h", False),
        (None, None, "4", "2h", True),
    ],
)
def test_max_age_of_a_three_hour_old_entry(project, flag, of_prompt, variable, of_config, hits):
    project.run(project.write("p.json", {"prompt": "Hi"}))
    backdate(project.entries(), hours=3)
    project.write("p.json", {"prompt": "Hi", **({"max_age": of_prompt} if of_prompt else {})})
    project.configure(f'max_age = "{of_config}"' if of_config else "")
    flags = ("--max-age", flag) if flag else ()
    result = project.run("p.json", "--json", *flags, env={"CACHE_MAX_AGE_HOURS": variable})
    assert result.json["reason"] == (None if hits else "expired")


def test_the_model_comes_from_flag_then_prompt_then_environment_then_config(project, model):
    project.configure('model = "openai/config"')
    project.write("p.json", {"prompt": "Hi", "model": "openai/prompt"})
    project.run("p.json", "--model", "openai/flag")
    project.run("p.json")
    project.run("--prompt", "Hi")
    project.run("--prompt", "Hi", env={"MODELCACHE_MODEL": ""})
    assert [request.body["model"] for request in model.requests] == ["flag", "prompt", "test-model", "config"]


@pytest.mark.parametrize("xdg", [False, True])
def test_the_config_file_is_where_platformdirs_says(project, model, xdg):
    if xdg:
        project.env["XDG_CONFIG_HOME"] = str(project.home / "elsewhere")
    where = [sys.executable, "-c", "import platformdirs; print(platformdirs.user_config_dir('modelcache', False))"]
    folder = subprocess.check_output(where, env=project.env, text=True).strip()
    project.write(f"{folder}/config.toml", 'model = "openai/config"')
    project.run("--prompt", "Hi", env={"MODELCACHE_MODEL": None})
    assert model.requests[0].body["model"] == "config"


def test_the_cache_is_at_the_git_root_and_ignores_itself(project, model):
    project.git("init")
    project.write("deep/er/.keep", "")
    project.run("--prompt", "Hi", cwd="deep/er")
    project.run("--prompt", "Hi")
    assert (model.calls, len(project.entries())) == (1, 1)
    assert ".model-cache" not in project.git("status", "--porcelain")


def test_the_cache_can_be_moved(project):
    project.run("--prompt", "Hi", env={"MODELCACHE_DIR": "elsewhere"})
    assert project.run("--prompt", "Hi", "--cache-dir", "elsewhere", "--json").json["hit"]
    assert not project.cache.exists()


def test_piped_text_that_the_prompt_ignores_is_pointed_out(project):
    assert "stdin is ignored" in project.run("--prompt", "Summarise this", stdin="text").stderr
    assert "warning" not in project.run("--prompt", "Summarise this", stdin="").stderr


def test_a_volatile_pattern_on_the_command_line_keeps_its_text_out_of_the_key(project, model):
    model.default = lambda request: request.prompt
    patterns = ("--volatile-pattern", "date", "--volatile-pattern", r"build=#(\d+)")
    for text in ("On 2027-01-02, #41", "On 2027-01-03, #42"):
        assert project.run("--prompt", "{{ input }}", *patterns, stdin=text).stdout == f"{text}\n"
    assert model.calls == 1
    assert "did you mean 'date'" in project.run("--prompt", "x", "--volatile-pattern", "dat", exits=2).stderr
