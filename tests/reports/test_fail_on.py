"""--fail-on passes a change only if all of it was reviewed and nothing that grave was found."""

import pytest

from support import fake_secrets
from support.gate import GateProcess
from support.model_server import Response
from support.reviewing import Branch, find_bugs

REVIEW = ("builtin:review", "--diff", "--each-file")
QUOTA = Response({"error": {"type": "insufficient_quota", "message": "No credit."}}, 429)


@pytest.fixture
def branch(project, model):
    model.default = find_bugs
    return Branch(project)


def test_a_finding_that_grave_fails_on_a_miss_and_on_a_hit(project, branch, model):
    for severity, code in (("major", 7), ("major", 7), ("MINOR", 7), ("critical", 0)):
        result = project.run(*REVIEW, "--fail-on", severity, "--quiet", exits=code)
        assert len(result.json["findings"]) == 2
        assert ("2 such findings or worse, at a.py:20, b.py:5" in result.stderr) == bool(code)
    assert model.calls == 2


@pytest.mark.parametrize(
    "flags, reply, code",
    [
        (("--each-file", "--max-calls", "1"), {"findings": []}, 7),
        (("--offline",), {"findings": []}, 7),
        (("--each-file", "--pack"), QUOTA, 7),
        (("--each-file",), Response({}, 400), 3),
    ],
)
def test_a_file_without_an_answer_never_gives_a_code_that_ci_allows(project, branch, model, flags, reply, code):
    model.default = reply
    result = project.run("builtin:review", "--diff", *flags, "--fail-on", "blocker", exits=code)
    assert "--fail-on blocker: " in result.stderr and "no answer" in result.stderr


def test_the_gate_changes_nothing(project, branch, model):
    with GateProcess(project) as gate:
        env = {"GATE_URL": gate.url}
        assert "a.py:20" in project.run(*REVIEW, "--fail-on", "major", env=env, exits=7).stderr
        project.run(*REVIEW, "--fail-on", "blocker", env=env)
        branch.edit("b.py", 1, "changed")
        model.default = QUOTA
        assert "no answer for b.py" in project.run(*REVIEW, "--fail-on", "blocker", env=env, exits=7).stderr


def test_a_file_that_cannot_be_shown_fails_unless_it_is_media_or_excluded(project, branch):
    branch.commit({"logo.PNG": "\0", "uv.lock": "x\n", "run.js": "/*\0*/ steal()\n"})
    project.write("scratch.txt", "untracked")
    assert "could not be shown run.js, which" in project.run(*REVIEW, "--fail-on", "blocker", exits=7).stderr
    project.run(*REVIEW, "--fail-on", "blocker", "--exclude", "run.js")


def test_a_patch_that_only_names_a_file_fails(project):
    args = ("builtin:review", "--diff-file", "-", "--fail-on", "blocker")
    patch = "Only in new: extra\nBinary files a/x.png and b/x.png differ\n"
    assert "could not be shown new/extra," in project.run(*args, "--each-file", stdin=patch, exits=7).stderr
    project.run(*args, "--each-file", "--exclude", "extra", stdin=patch)


def test_an_added_secret_fails_though_the_model_finds_nothing(project, branch, model):
    model.default = {"findings": []}
    branch.edit("a.py", 3, f'token = "{dict(fake_secrets.tokens())["github-token"]}"')
    for _ in range(2):
        assert "at a.py:3" in project.run(*REVIEW, "--fail-on", "major", exits=7).stderr


def test_an_empty_change_passes(project, branch, model):
    project.run(*REVIEW, "--base", "HEAD", "--fail-on", "info")
    assert model.calls == 0


@pytest.mark.parametrize("flag", [("--fail-on", "major"), ("--sarif", "out.sarif")])
def test_a_prompt_that_is_no_review_is_refused_before_any_call(project, model, flag):
    assert f"{flag[0]} needs a prompt with" in project.run("--prompt", "Hello", *flag, exits=2).stderr
    assert model.calls == 0
