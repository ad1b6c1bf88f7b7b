"""The Python API, used as a program would use it."""

import gc
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import MappingProxyType

import pytest

from modelcache import CallError, Client, QuotaError, ReplyError, UnansweredError, UsageError
from support.docs import examples
from support.gate import GateProcess, HeldReply
from support.model_server import Response, completion
from support.project import REPOSITORY

NOTES, ECHO = "builtin:release-notes", "Say: {{ input }}"
PATCH = "--- a/app.py\n+++ b/app.py\n@@ -1 +1,2 @@\n one\n+two\n"
NO_QUOTA = Response({"error": {"code": "insufficient_quota", "message": "You exceeded your current quota"}}, 429)
SECRET = "password = 'kT9xQ2mVw7Lp4ZrB'"


@pytest.fixture
def new(project, monkeypatch):
    """Makes clients in the project, with only its environment."""
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(os, "environ", project.env)
    return Client


@pytest.fixture
def client(new):
    with new(retries=0) as client:
        yield client


def start(project, script, *args):
    command = [sys.executable, "-W", "error", "-c", script, *args]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=project.path, env=project.env, **streams)


def python(project, script):
    with start(project, script) as process:
        out, err = process.communicate(timeout=120)
    assert (process.returncode, err) == (0, "")
    return out


def counts(project):
    stats = project.modelcache("stats", "--json").json
    return stats["hits"], stats["misses"]


@pytest.mark.parametrize("example", examples("python.md", "python"), ids=lambda example: str(len(example)))
def test_an_example_prints_what_the_manual_shows(project, example):
    assert python(project, example).splitlines() == re.findall(r"(?m)^# (.*)", example) != []


def test_the_readme_example_runs(project):
    (example,) = examples("../README.md", "python")
    assert python(project, example) == "False reply 1\n"


SAME_QUESTIONS = {
    "input": ((NOTES, "--input", "in.txt"), {"prompt": NOTES, "input": "\ufeffone\r\ntwo\r\n"}),
    "variables": (("--prompt", "{{ a }}", "--var", "a=é"), {"template": "{{ a }}", "variables": {"a": "é"}}),
    "volatile": (("--prompt", "{{ a }}", "--volatile", "a=1"), {"template": "{{ a }}", "volatile": {"a": "2"}}),
    "diff": (("--prompt", "{{ diff }}", "--diff-file", "in.patch"), {"template": "{{ diff }}", "diff": PATCH}),
    "secret": (("--prompt", SECRET), {"template": SECRET}),
    "parameters": (
        ("ask.md", "--param", "seed=1"),
        {"prompt": Path("ask.md"), "parameters": MappingProxyType({"seed": 1})},
    ),
}


@pytest.mark.parametrize("api_first", [True, False])
@pytest.mark.parametrize("case", SAME_QUESTIONS)
def test_the_command_and_the_api_share_entries(project, model, client, case, api_first):
    flags, arguments = SAME_QUESTIONS[case]
    project.write("in.txt", "\ufeffone\r\ntwo\r\n"), project.write("in.patch", PATCH), project.write("ask.md", "Hello")
    if api_first:
        assert client.run(**arguments).reason == "new"
    printed, answer = project.run(*flags, "--json").json, client.run(**arguments)
    assert (printed["hit"], answer.hit, model.calls) == (api_first, True, 1)
    assert (printed["key"], printed["response"]) == (answer.key, answer.response)


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("api_first", [True, False])
def test_run_many_shares_entries_with_each(project, model, client, pack, api_first):
    inputs = {project.write(f"docs/{name}.md", name): name for name in "ab"}
    if pack:
        model.default = lambda request: dict.fromkeys(re.findall(r"=== (item\d+)", request.prompt), "packed")
    ask = {"template": "{{ path }}: {{ input }}", "inputs": inputs, "pack": pack}
    if api_first:
        client.run_many(**ask)
    lines = project.run("--prompt", ask["template"], "--each", "docs/*", "--json", *["--pack"] * pack).json_lines
    answers = client.run_many(**ask)
    assert [(each.item, each.key, each.response) for each in answers] == [
        (line["item"], line["key"], line["response"]) for line in lines
    ]
    assert model.calls == (1 if pack else 2)


def test_entries_are_shared_through_a_gate(project, model, new):
    with GateProcess(project) as gate, new(env={**project.env, "GATE_URL": gate.url}) as client:
        project.run("--prompt", ECHO, stdin="a", env={"GATE_URL": gate.url})
        assert [answer.hit for answer in client.run_many(template=ECHO, inputs=iter("ab"))] == [True, False]
        assert project.run("--prompt", ECHO, "--json", stdin="b", env={"GATE_URL": gate.url}).json["hit"]
        assert client.run_many(template=ECHO, inputs=[]) == []
    assert (model.calls, project.entries()) == (2, [])


def test_a_failed_item_leaves_the_others(model, client):
    model.default = lambda request: Response({}, 400) if "bad" in request.prompt else "fine"
    good, bad, wrong = client.run_many(template=ECHO, inputs=["good", "bad", None])
    assert (good.item, good.response, good.error) == ("0", "fine", None)
    assert (wrong.key, str(wrong.error)) == (None, "the input 2 must be text, not NoneType")
    with pytest.raises(CallError):
        _ = bad.response
    assert client.run_many(template=ECHO, inputs=[]) == []


def test_nothing_is_printed_until_logging_is_configured(project, model):
    script = f"from modelcache import Client; Client().run(template={SECRET!r}, variables={{'unused': 'x'}})"
    model.script(Response({}, 503, {"Retry-After": "0"}))
    assert python(project, script) == ""
    logged = python(project, f"import logging, sys; logging.basicConfig(stream=sys.stdout); {script}")
    assert logged.splitlines() == [
        "WARNING:modelcache:the template does not use the variable unused",
        "WARNING:modelcache:masked 1 secret (password)",
    ]


def test_a_volatile_value_that_reaches_the_key_is_reported(client, caplog):
    client.run(template="{{ build | length }}", volatile={"build": "41"})
    ((name, level, message),) = caplog.record_tuples
    assert (name, level) == ("modelcache", logging.WARNING) and message.startswith("build is volatile, but")


BAD_OPTIONS = {
    "model": [1, b"openai/x", False],
    "model_version": [2, "\ud800"],
    "structured_output": ["yes", True],
    "cache_dir": [1, b"cache", "a\0b"],
    "max_age": [True, -1, float("nan"), "soon", b"1h"],
    "timeout": [True, 0, -1, "soon", float("inf")],
    **{name: ["false", 1] for name in ("refresh", "no_cache", "offline", "trust_committed")},
    **{name: [True, -1, 1.5, "2"] for name in ("retries", "repairs", "jobs", "max_calls")},
    "rpm": [True, 0, "2"],
    "env": ["A=1", {"A": 1}, {1: "A"}],
    "warn": ["loudly"],
}


@pytest.mark.parametrize("name", BAD_OPTIONS)
def test_a_bad_option_is_refused_by_name(new, name):
    for value in BAD_OPTIONS[name]:
        with pytest.raises(UsageError, match=rf"^{name}\b"):
            new(**{name: value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give one prompt: a file, builtin:NAME or template"),
        ({"prompt": NOTES, "template": "Hi"}, "give one prompt"),
        ({"prompt": "builtin:release-note"}, "did you mean 'release-notes'"),
        ({"prompt": "Summarise this"}, "builtin:NAME, or template"),
        ({"prompt": "gone.md"}, "cannot read gone.md"),
        *(({"prompt": path}, "prompt must be a path") for path in (b"a.md", 3, "a\0.md")),
        ({"template": b"Hi"}, "template must be text, not bytes"),
        ({"template": ""}, "the template: the prompt is empty"),
        ({"template": "{{ a"}, "the template: prompt, line 1"),
        ({"template": "{% include 'a' %}"}, "the template has no folder"),
        ({"template": "{{ lang }}"}, "give variables={'lang': ...}"),
        ({"prompt": NOTES}, "has no value; give input"),
        ({"prompt": "builtin:review"}, "has no value; give diff"),
        ({"template": "Hi", "input": "a"}, "the template never uses {{ input }}, so input would be ignored"),
        ({"prompt": NOTES, "input": b"a"}, "input must be text, not bytes"),
        ({"prompt": NOTES, "input": " "}, "input is empty"),
        ({"prompt": NOTES, "input": "\udc80"}, "input is not Unicode text"),
        ({"prompt": NOTES, "input": "a" * 8_000_001}, "split it with run_many"),
        ({"prompt": NOTES, "input": "a", "variables": {"input": "b"}}, "is filled already"),
        ({"prompt": NOTES, "diff": 1}, "diff must be text"),
        ({"prompt": NOTES, "diff": "words\n"}, "diff is not a unified diff"),
        ({"prompt": NOTES, "diff": ""}, "diff has no file"),
        ({"template": "Hi", "variables": {"a": 41}}, "variables['a'] must be text, not int"),
        ({"template": "Hi", "variables": {1: "a"}}, "variables must be a mapping"),
        ({"template": "Hi", "volatile": ["a"]}, "volatile must be a mapping"),
        ({"template": "Hi", "variables": {"a": "1"}, "volatile": {"a": "1"}}, "both variables and volatile"),
        ({"template": "Hi", "parameters": [1]}, "parameters must be a mapping"),
        *(({"template": "Hi", "parameters": {"a": a}}, "must be JSON data") for a in ({1}, float("nan"), "\ud800")),
        ({"template": "Hi", "parameters": {"model": "x"}}, "the parameter 'model'"),
        *(({"prompt": NOTES, "inputs": inputs}, "inputs must be several texts") for inputs in ("ab", 1, None)),
        ({"prompt": NOTES, "inputs": ["a"], "pack": "no"}, "pack must be true or false"),
        ({"template": "{{ path }}{{ input }}", "inputs": ["a"]}, "give run_many a mapping"),
        ({"prompt": NOTES, "inputs": {"a": "b"}, "variables": {"path": "c"}}, "{{ path }} is filled already"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_argument_is_refused_in_the_words_of_the_api(model, client, arguments, message):
    with pytest.raises(UsageError) as raised:
        (client.run_many if "inputs" in arguments else client.run)(**arguments)
    assert message in str(raised.value) and not re.search(r"--(?!no-color)", str(raised.value))
    assert model.calls == 0


@pytest.mark.parametrize(
    ("options", "reply", "error", "message"),
    [
        ({"offline": True}, None, UnansweredError, "offline forbids"),
        ({"max_calls": 0}, None, UnansweredError, "max_calls 0 is spent; use a new Client"),
        ({"offline": True, "refresh": True}, None, UsageError, "offline and refresh cannot"),
        ({"model": "gpt"}, None, UsageError, "unknown model 'gpt'"),
        ({}, NO_QUOTA, QuotaError, "the quota is used up"),
        ({}, Response({}, 429), CallError, "lower rpm or jobs, or raise retries"),
        ({}, Response({}, 500), CallError, "raise retries"),
        ({}, "not JSON", ReplyError, "more repairs"),
        ({}, completion("{", finish_reason="length"), ReplyError, "cut off"),
    ],
)
def test_a_failure_is_typed_and_names_no_flag(model, new, options, reply, error, message):
    model.default = reply
    with pytest.raises(error) as raised:
        new(retries=0, **options).run(NOTES, input="a")
    assert message in str(raised.value) and "--" not in str(raised.value)


def test_no_model(project, new):
    del project.env["MODELCACHE_MODEL"]
    with pytest.raises(UsageError, match="set MODELCACHE_MODEL or give model,"):
        new().run(template="Hi")


@pytest.mark.parametrize("runs_before", [1, 3])
@pytest.mark.parametrize("file", ["ask.json", "part.txt", "schema.json"])
def test_an_edited_prompt_is_noticed_whatever_its_size_and_date(project, model, client, file, runs_before):
    project.write("ask.json", {"prompt": "old {% include 'part.txt' %}", "schema": "schema.json"})
    project.write("part.txt", "old"), project.write("schema.json", {"type": "object", "description": "old"})
    model.default = {}
    for _ in range(runs_before):
        client.run("ask.json")
    status = os.stat(file)
    project.write(file, Path(file).read_text().replace("old", "new"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert client.run("ask.json").reason == "changed"
    assert b"new" in model.requests[1].raw


def test_an_include_behind_a_changed_link_is_noticed(project, model, client):
    for version in ("v1", "v2"):
        project.write(f"{version}/ask.md", "{% include 'part.txt' %}"), project.write(f"{version}/part.txt", version)
        Path("current").unlink(missing_ok=True)
        Path("current").symlink_to(version)
        assert [client.run("current/ask.md").hit for _ in range(3)] == [False, True, True]
    assert [request.prompt for request in model.requests] == ["v1", "v2"]


def test_a_prompt_follows_the_current_folder_and_the_cache_does_not(project, model, new):
    with new(cache_dir=Path(".model-cache")) as client:
        for folder in ("a", "b", "a"):
            project.write(f"{folder}/ask.md", folder)
            os.chdir(project.path / folder)
            client.run("ask.md")
    assert ([request.prompt for request in model.requests], len(project.entries())) == (["a", "b"], 2)


def test_in_ci_an_entry_that_a_later_checkout_brings_is_refused(project, new):
    project.git("init")
    with new(env={**project.env, "CI": "true"}) as client:
        assert [client.run(template="Hi").hit for _ in range(2)] == [False, True]
        project.git("add", "-f", *project.entries())
        project.entries()[0].unlink()
        project.git("checkout", ".")
        assert client.run(template="Hi").detail == "the entry is tracked by git"


def test_threads_that_ask_the_same_make_one_call(project, model, client):
    model.default, model.delay = lambda request: request.prompt, 0.05
    texts = [str(number % 4) for number in range(200)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda text: client.run(template=ECHO, input=text), texts))
    client.close()
    assert [answer.response for answer in answers] == [f"Say: {text}" for text in texts]
    assert (model.calls, client.calls, counts(project)) == (4, 4, (196, 4))


def test_a_quota_ends_only_the_run_that_met_it(model, new):
    with new(jobs=1) as client, ThreadPoolExecutor() as pool, HeldReply() as held:
        model.script(held, NO_QUOTA)
        other = pool.submit(client.run_many, template=ECHO, inputs=["a", "b"])
        model.wait_for_calls(1)
        refused = client.run_many(template=ECHO, inputs=["c", "d", "e"])
        assert ([type(answer.error) for answer in refused], model.calls) == ([QuotaError] * 3, 2)
        held.release()
        assert [answer.error for answer in other.result()] == [None, None]
        assert client.run(template=ECHO, input="c").reason


def test_max_calls_holds_for_all_runs_and_hits_go_on(model, new):
    with new(max_calls=2) as client:
        client.run(template=ECHO, input="a")
        errors = [type(answer.error) for answer in client.run_many(template=ECHO, inputs=["b", "c"])]
        assert errors == [type(None), UnansweredError]
        assert client.run(template=ECHO, input="a").hit
    assert model.calls == client.calls == 2


FORKING = """
import multiprocessing, os, sys
from modelcache import Client
client = Client()
def ask(text):
    return client.run(template="{{ input }}", input=text)
ask("parent"), ask("parent")
if not os.fork():
    sys.exit()
os.wait()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*(answer.response for answer in pool.map(ask, "abcd")))
ask("last")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_takes_neither_connections_nor_counts_from_its_parent(project, model):
    model.default = lambda request: request.prompt
    assert python(project, f"import warnings; warnings.simplefilter('ignore')\n{FORKING}") == "a b c d\n"
    first, *children, last = (request.client_port for request in model.requests)
    assert first == last and first not in children
    assert counts(project) == (1, 6)


def test_a_pickled_answer_has_this_runs_values(model, client):
    model.default = lambda request: request.prompt
    answer = client.run(template="Build {{ build }}", volatile={"build": "41"})
    copy = pickle.loads(pickle.dumps(answer))
    assert (copy.response, copy.key, copy.reason) == ("Build 41", answer.key, "new")


INTERRUPTED = """
from modelcache import Client
with Client(jobs=2, rpm=0.01) as client:
    try:
        client.run_many(template="{{ input }}", inputs=["a", "b", "c"])
    except KeyboardInterrupt:
        answers = Client(offline=True).run_many(template="{{ input }}", inputs=["a", "b", "c"])
        print(client.calls, sum(answer.hit for answer in answers))
"""


def test_ctrl_c_keeps_the_call_in_flight_and_starts_no_other(project, model):
    with HeldReply() as held, start(project, INTERRUPTED) as process:
        try:
            model.script(held)
            model.wait_for_calls(1)
            process.send_signal(signal.SIGINT)
            held.release()
            assert process.communicate(timeout=60) == ("1 1\n", "")
        finally:
            process.kill()


def test_a_run_goes_on_after_ctrl_c(project, model):
    script = """
from modelcache import Client
with Client() as client:
    try:
        client.run(template="Hi")
    except KeyboardInterrupt:
        print(client.run(template="Hi").response)
"""
    with HeldReply() as held, start(project, script) as process:
        model.script(held)
        model.wait_for_calls(1)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("reply 2\n", "")


def test_a_closed_client_refuses_to_run(client):
    answer = client.run(template="Hi")
    client.close()
    assert answer.response == "reply 1"
    with pytest.raises(UsageError, match="is closed"):
        client.run(template="Hi")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("through_gate", [False, True])
def test_close_releases_every_connection_and_file(project, model, new, through_gate):
    model.script(Response({}, 400))
    script = """
import gc, os, time
from modelcache import Client
gc.disable()
before = len(os.listdir("/proc/self/fd"))
with Client() as client:
    answers = client.run_many(template="{{ input }}", inputs=list("abcdef"))
    assert len(os.listdir("/proc/self/fd")) > before
print(sum(bool(answer.error) for answer in answers), len(os.listdir("/proc/self/fd")) - before)
"""
    with GateProcess(project) if through_gate else nullcontext() as gate:
        project.env |= {"GATE_URL": gate.url} if gate else {}
        assert python(project, script) == "1 0\n"


def test_memory_does_not_grow_with_the_runs(client):
    def memory_after(numbers):
        for number in numbers:
            client.run(template=f"{{# {number % 100} #}}{{{{ build }}}}", volatile={"build": str(number)})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        # Both what is remembered of prompts and the uncounted hits come round to the same size.
        assert -memory_after(range(1600)) + memory_after(range(1600)) < 1_000_000
    finally:
        tracemalloc.stop()


def test_changing_a_response_changes_no_other(model, client):
    model.script({"answer": "notes", "more": [1]})
    for answer in [*client.run_many(NOTES, inputs=["a", "a"]), client.run(NOTES, input="a")] * 2:
        assert answer.response == {"answer": "notes", "more": [1]}
        answer.response["more"].append(2)


def test_stats_counts_the_hits_of_a_client_that_was_never_closed(project):
    python(project, "from modelcache import Client\nc = Client()\nfor _ in range(1500): c.run(template='Hi')")
    assert counts(project) == (1499, 1)


def test_importing_the_package_or_a_hit_loads_nothing_heavy(project):
    project.run("--prompt", "Hi")
    show = "print(*sorted({'modelcache.base', 'minijinja', 'click', 'requests', 'jsonschema'} & sys.modules.keys()))"
    script = f"import sys, modelcache\n{show}\nmodelcache.Client().run(template='Hi')\n{show}"
    assert python(project, script) == "\nminijinja modelcache.base\n"


def test_a_type_checker_sees_the_api(project):
    pytest.importorskip("mypy")
    script = "\n".join([*examples("python.md", "python"), "Client(jobs='2')", "import modelcache; modelcache.Clinet"])
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", project.write("use.py", script)]
    env = {**project.env, "MYPYPATH": str(REPOSITORY / "src")}
    report = subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True).stdout
    assert re.findall(r"(?m)\[([a-z-]+)\]$", report) == ["arg-type", "attr-defined"], report
