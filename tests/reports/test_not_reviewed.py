"""A changed file that the model did not see shows as not reviewed in every report."""

import json

import pytest

from support.model_server import Response
from support.repository import Repository
from support.reviewing import find_bugs

REVIEW = ("builtin:review", "--diff")
REPORTS = ("--codequality", "report.json", "--markdown", "note.md")
LOCK = {"path": "uv.lock", "reason": "matches *.lock"}
MODES = pytest.mark.parametrize("mode", [(), ("--each-file",)])


@pytest.fixture
def repo(project, model):
    model.default = find_bugs
    repository = Repository(project)
    repository.commit({"a.py": "one\n"}, "Start")
    repository.branch("feature")
    return repository


def note(project):
    return (project.path / "note.md").read_text()


def entries(project):
    report = json.loads((project.path / "report.json").read_text())
    return [(entry["location"]["path"], entry["severity"], entry["description"]) for entry in report]


@MODES
def test_a_change_to_a_lock_file_alone(project, repo, model, mode):
    repo.commit({"uv.lock": "x\n"})
    assert project.run(*REVIEW, *mode, "--json").json["response"] == {"findings": [], "not_reviewed": [LOCK]}
    only_findings = project.run(*REVIEW, *mode, "--json", "--field", "findings").json
    assert (only_findings["response"], only_findings["not_reviewed"]) == ([], [LOCK])
    assert "1 file not reviewed: uv.lock" in project.run(*REVIEW, *mode, "--field", "findings", "--quiet").stderr
    assert project.run(*REVIEW, *mode, *REPORTS).json == {"findings": [], "not_reviewed": [LOCK]}
    assert entries(project) == [("uv.lock", "info", "Not reviewed: matches *.lock")]
    assert "### 1 file not reviewed ·" in note(project) and "**Not reviewed:** `uv.lock`" in note(project)
    assert model.calls == 0


@MODES
def test_every_way_of_leaving_a_file_out_shows_on_a_miss_and_on_a_hit(project, repo, model, mode):
    repo.commit({"a.py": "two\n", "uv.lock": "x\n", "ui.snap": "x\n", "logo.png": "\0"})
    project.write(".env", "A=1\n")
    paths = [".env", "logo.png", "ui.snap", "uv.lock"]
    for _ in range(2):
        printed = project.run(*REVIEW, *mode, *REPORTS, "--exclude", "*.snap").json
        assert sorted(gap["path"] for gap in printed["not_reviewed"]) == paths
        assert [entry[:2] for entry in entries(project)] == [(path, "info") for path in paths]
        assert "### 4 files not reviewed, nothing found in the others" in note(project)
    assert model.calls == 1


def test_each_left_out_file_has_a_json_line_in_its_place(project, repo):
    repo.commit({"a.py": "BUG\n", "uv.lock": "x\n", "z.py": "fine\n"})
    lines = project.run(*REVIEW, "--each-file", "--json", *REPORTS).json_lines
    assert [line["item"] for line in lines] == ["a.py", "uv.lock", "z.py"]
    assert [line["response"].get("not_reviewed") for line in lines] == [None, [LOCK], None]
    assert "### 1 file not reviewed, 1 finding in the others" in note(project)


@MODES
@pytest.mark.parametrize("cache", [".model-cache", "cache"])
def test_the_runs_own_files_are_no_gap(project, repo, mode, cache):
    repo.commit({"a.py": "two\n", ".model-cache/committed.json": "{}\n"})
    for _ in range(2):
        project.run(*REVIEW, *mode, *REPORTS, "--output", "out.json", "--cache-dir", cache)
        assert json.loads((project.path / "out.json").read_text()) == {"findings": []}
        assert entries(project) == [] and "### No findings" in note(project)


def test_nor_is_a_file_that_stdout_goes_to_or_a_report_in_another_folder(project, repo):
    repo.commit({"src/b.py": "new\n"})
    for _ in range(2):
        with (project.path / "review.json").open("wb") as file:
            assert project.start("run", *REVIEW, "--markdown", "note.md", cwd="src", stdout=file).wait() == 0
        assert json.loads((project.path / "review.json").read_text()) == {"findings": []}


def test_hundreds_of_files_take_one_short_line_and_hide_no_other_reason(project, repo):
    repo.commit({"a.py": "two\n", "yarn.lock": "x\n", **{f"vendor/{n}.c": f"{n}\n" for n in range(300)}})
    project.run(*REVIEW, *REPORTS, "--exclude", "vendor/")
    (line,) = (line for line in note(project).splitlines() if line.startswith("**Not reviewed"))
    assert "and 296 more files" in line and len(line) < 200
    assert "`yarn.lock`" in line
    assert len(entries(project)) == 301


def test_a_prompt_without_findings_does_not_say_that_there_was_nothing_to_ask(project, repo):
    repo.commit({"uv.lock": "x\n"})
    project.run("--prompt", "{{ diff }}", "--diff", "--exclude", "*.lock", "--markdown", "note.md")
    assert "### 1 file left out" in note(project)


def test_a_partly_answered_review_is_not_printed_as_a_clean_one(project, repo, model):
    repo.commit({"a.py": "two\n", "b.py": "new\n"})
    model.default = lambda request: Response({}, 400) if "b.py" in request.prompt else {"findings": []}
    printed = project.run(*REVIEW, "--each-file", exits=3).json
    assert printed["findings"] == []
    assert [(gap["path"], "400" in gap["reason"]) for gap in printed["not_reviewed"]] == [("b.py", True)]
    assert project.run(*REVIEW, "--each-file", "--field", "findings", exits=3).stdout == ""
