"""SARIF, and the annotations of a GitHub job."""

import json
import re

import pytest

from modelcache.reports.annotations import as_annotations
from modelcache.reports.review import Finding, Review, by_urgency
from modelcache.reports.sarif import as_sarif
from support.model_server import Response
from support.reviewing import Branch, find_bugs

REVIEW = ("builtin:review", "--diff", "--each-file")
SARIF = (*REVIEW, "--sarif", "out.sarif")
GITHUB = {"GITHUB_ACTIONS": "true"}


@pytest.fixture
def branch(project, model):
    model.default = find_bugs
    return Branch(project)


def written(project):
    return json.loads((project.path / "out.sarif").read_text())["runs"][0]


def places(run):
    found = [(result["level"], result["locations"][0]["physicalLocation"]) for result in run["results"]]
    return [(level, place["artifactLocation"]["uri"], place["region"]["startLine"]) for level, place in found]


def test_findings_follow_their_lines_and_keep_their_fingerprints(project, branch, model):
    branch.commit({"c:d/é #1.py": "BUG\n", "uv.lock": "x\n"})
    project.run(*SARIF)
    first = written(project)
    odd = "c%3Ad/%C3%A9%20%231.py"
    assert places(first) == [("warning", "a.py", 20), ("warning", "b.py", 5), ("warning", odd, 1)]
    assert "uv.lock" in first["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    assert {result["ruleId"] for result in first["results"]} < {rule["id"] for rule in first["tool"]["driver"]["rules"]}
    branch.rebase_ten_lines_down()
    project.run(*SARIF)
    second = written(project)
    assert (places(second)[0], model.calls) == (("warning", "a.py", 30), 3)
    before, after = ([result["partialFingerprints"] for result in run["results"]] for run in (first, second))
    assert before == after


def test_a_file_without_an_answer_is_an_error(project, branch, model):
    model.default = lambda request: Response({}, 400) if "b.py" in request.prompt else {"findings": []}
    project.run(*SARIF, exits=3)
    assert places(written(project)) == [("error", "b.py", 1)]


@pytest.mark.parametrize("fault", [("--base", "nowhere"), ("--fail-on", "grave"), ("--no-such-flag",)])
def test_a_failed_run_replaces_a_clean_report(project, branch, fault):
    project.run(*SARIF, "--base", "HEAD")
    assert (written(project)["results"], written(project)["invocations"][0]["executionSuccessful"]) == ([], True)
    project.run(*SARIF, *fault, exits=2)
    assert places(written(project)) == [("error", ".", 1)]
    assert not written(project)["invocations"][0]["executionSuccessful"]


def test_a_message_has_no_link_and_no_placeholder():
    review = Review("p", [Finding("a.py", 1, "info", r"\[see](http://host.example) {0} @all", "")], answered=1)
    assert json.loads(as_sarif(review, "."))["runs"][0]["results"][0]["message"] == {
        "text": r"info: \\\[see\](http://host.example) {{0}} @all",
        "markdown": r"**info**: `\[see](http://host.example) {0} @all`",
    }


def test_githubs_limits_drop_the_mildest():
    findings = [Finding("a.py", line, "info", "x", "") for line in range(1, 5003)]
    review = Review("p", by_urgency([*findings, Finding("z.py", 1, "blocker", "x", "")]), answered=1)
    run = json.loads(as_sarif(review, "."))["runs"][0]
    assert (len(run["results"]), places(run)[0]) == (5000, ("error", "z.py", 1))
    assert "mildest 3 results" in str(run["invocations"])
    assert re.findall(r"(?m)^::(\w+)", as_annotations(review, str)) == ["error", *["notice"] * 10]


def test_in_a_github_job_a_finding_is_one_command_whatever_it_says(project, branch, model):
    message = "100%0A\r\n::stop-commands::x\n##[error]y\rz"
    model.default = {"findings": [{"location": "@2", "severity": "critical", "message": message}]}
    branch.commit({"a,b::c.py": "new\n"})
    args = (*REVIEW, "--base", "HEAD~1")
    for _ in range(2):
        result = project.run(*args, env=GITHUB)
        assert result.json["findings"][0]["message"] == message
        assert [line for line in result.stderr.splitlines() if not line.startswith("modelcache: ")] == [
            "::error file=a%2Cb%3A%3Ac.py,line=1,title=critical (builtin%3Areview)::"
            r"100%250A%0A\::stop-commands::x%0A##\[error]y\u000dz"
        ]
    assert "::error" not in project.run(*args).stderr + project.run(*args, "--quiet", env=GITHUB).stderr
