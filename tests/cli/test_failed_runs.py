"""No failure passes for a milder one, and nothing that an earlier run left passes for this run's result."""

import json
import signal
import threading

import pytest

from support.gate import wait_until
from support.model_server import Response
from support.reviewing import Branch

EACH = ("--prompt", "{{ input }}", "--each", "docs/*.md")
HELLO = ("--prompt", "Hello")
REPORTS = ("--codequality", "report.json", "--markdown", "note.md", "--comment")
QUOTA = Response({"error": {"type": "insufficient_quota"}}, 429)
OLD = "was left as it was"


@pytest.fixture
def pages(project):
    for name in "abc":
        project.write(f"docs/{name}.md", f"page {name}")


@pytest.fixture
def held(model):
    """Keeps each reply back until it is set."""
    release = threading.Event()
    model.default = lambda _request: release.wait(60) and "late"
    yield release
    release.set()


@pytest.fixture
def clean_review(project, model, gitlab):
    Branch(project)
    model.default = {"findings": []}
    project.run("builtin:review", "--diff", *REPORTS)
    assert "No findings" in gitlab.note


def text(project, name):
    return (project.path / name).read_text()


@pytest.mark.parametrize(("failure", "code"), [(Response({}, 400), 3), (" ", 4)])
@pytest.mark.parametrize("limit", [("--max-calls", 2), ()])
def test_running_out_of_calls_or_quota_hides_no_failure(project, model, pages, failure, code, limit):
    model.script("fine", failure, QUOTA)
    project.run(*EACH, "--jobs", 1, "--repairs", 0, *limit, exits=code)


def test_offline_misses_hide_no_bad_input(project, pages):
    project.write("docs/empty.md", "")
    project.run(*EACH, "--offline", exits=2)
    project.run(*EACH, "--explain-key", exits=2)


def test_a_used_up_quota_hides_no_interruption(project, model, pages, held):
    model.script(model.default, QUOTA)
    with project.start("run", *EACH, "--jobs", 2) as process:
        model.wait_for_calls(2)
        process.terminate()
        assert b"stopping" in process.stderr.readline()
        held.set()
        assert process.wait() == 130


def test_spent_calls_hide_no_interruption(project, model, pages, held):
    with project.start("run", *EACH, "--max-calls", 1) as process:
        model.wait_for_calls(1)
        process.terminate()
        assert b"stopping" in process.stderr.readline()
        held.set()
        assert process.wait() == 130


@pytest.mark.parametrize(
    "args",
    [
        ("builtin:review", "--diff", "--bogus", *REPORTS),
        ("--modle", "openai/x", "builtin:review", "--diff", *REPORTS),
        ("--bogus", "builtin:review", "--diff", *REPORTS),
        ("builtin:review", "--diff=yes", *REPORTS),
        ("builtin:review", "--diff", "--max-age", "soon", *REPORTS),
        ("builtin:review", "--diff", "--jobs=0", "--codequality=report.json", "--markdown=note.md", "--comment"),
        ("builtin:review", "--diff", *REPORTS, "--model"),
        ("builtin:review", "--diff", *REPORTS[:-1], "--exclude", "--comment"),
        ("--max-calls", "builtin:review", "--diff", *REPORTS),
        ("builtin:review", "extra", "--diff", *REPORTS),
    ],
)
def test_a_bad_flag_replaces_every_clean_report(project, model, gitlab, clean_review, args):
    project.run(*args, exits=2)
    assert "### Failed" in gitlab.note and "--help" in gitlab.note
    assert text(project, "note.md").splitlines()[1:] == gitlab.note.splitlines()[1:]
    (entry,) = json.loads(text(project, "report.json"))
    assert entry["description"].startswith("The review did not finish")
    assert model.calls == 1


def test_a_bad_flag_before_the_subcommand_does_too(project, gitlab, clean_review):
    project.modelcache("--quiet", "run", "builtin:review", "--diff", *REPORTS, exits=2)
    assert "### Failed" in gitlab.note


@pytest.mark.parametrize("flag", ["--help", "-h", "--explain-key"])
def test_a_bad_flag_in_a_run_that_would_write_nothing_writes_nothing(project, gitlab, clean_review, flag):
    result = project.run("builtin:review", "--diff", "--bogus", flag, *REPORTS, "--output", "a.py", exits=2)
    assert "No findings" in gitlab.note and "No findings" in text(project, "note.md")
    assert text(project, "report.json") == "[]\n"
    assert OLD not in result.stderr


@pytest.mark.parametrize(
    ("content", "args"),
    [
        ("[]", ("--input", "data.json", "--bogus")),
        ("[]", ("--inptu", "data.json")),
        ("[]", ("--inptu=data.json",)),
        ("[]", ("--var-fiel", "k=data.json")),
        ("[]", ("--each", "*.json", "--bogus")),
        ("precious", ("--bogus",)),
    ],
)
def test_a_bad_flag_writes_over_no_input_and_no_other_file(project, content, args):
    project.write("data.json", content)
    project.run("builtin:review", *args, "--codequality", "data.json", exits=2)
    assert text(project, "data.json") == content


@pytest.mark.parametrize(
    ("args", "code"),
    [(("--bogus",), 2), (("--jobs", 0), 2), (("--pack",), 2), (("--input", "none"), 2), (("--offline",), 5), ((), 3)],
)
def test_a_failed_run_says_that_its_output_is_the_old_one(project, model, args, code):
    model.default = Response({}, 401)
    assert OLD not in project.run(*HELLO, "--output", "out.md", *args, exits=code).stderr
    project.write("out.md", "old")
    result = project.run(*HELLO, "--output", "out.md", "--quiet", *args, exits=code)
    assert f"out.md {OLD}" in result.stderr.splitlines()[-1]
    assert text(project, "out.md") == "old"


def test_a_good_run_and_a_dry_run_say_nothing_of_old_output(project, pages):
    project.write("out.md", "old")
    project.write("de/a.md", "old")
    for args in ((*HELLO, "--output", "out.md"), (*EACH, "--output-dir", "de")):
        assert "left as" not in project.run(*args, "--explain-key").stderr + project.run(*args).stderr


def test_only_the_old_files_of_failed_items_are_named(project, model, pages):
    project.write("de/a.md", "old")
    project.write("de/b.md", "old")
    model.default = lambda request: "new" if request.prompt == "page a" else Response({}, 400)
    assert f"error: de/b.md {OLD}" in project.run(*EACH, "--output-dir", "de", exits=3).stderr
    assert (text(project, "de/a.md"), text(project, "de/b.md")) == ("new\n", "old")
    assert f"error: de {OLD}" in project.run(*EACH, "--output-dir", "de", "--bogus", exits=2).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_says_that_the_output_is_the_old_one(project, model, held, number):
    project.write("out.md", "old")
    with project.start("run", *HELLO, "--output", "out.md") as process:
        model.wait_for_calls(1)
        process.send_signal(number)
        assert f"out.md {OLD}" in process.stderr.read().decode()
        assert process.wait() == 130


def test_a_fan_out_that_is_ended_at_once_leaves_nothing_standing_in_silence(project, model, gitlab, pages, held):
    model.script("one", "two", "three")
    args = (*EACH, "--output-dir", "de", "--comment", "--quiet")
    project.run(*args)
    with project.start("run", *args, "--refresh") as process:
        model.wait_for_calls(6)
        process.terminate()
        wait_until(lambda: "### Failed" in gitlab.note)
        process.terminate()
        assert "de/a.md, de/b.md, de/c.md were left as they were" in process.stderr.read().decode()
