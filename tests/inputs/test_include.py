"""--include, as in a monorepo."""

import pytest

from support.repository import Repository, numbered
from support.reviewing import find_bugs

REVIEW = ("builtin:review", "--diff", "--each-file", "--markdown", "../note.md")
NOTES = ("--prompt", "{{ commits }}", "--commits")


@pytest.fixture
def repo(project):
    repository = Repository(project)
    repository.commit({"api/a.py": numbered(9, "a"), "api/out.py": numbered(9, "o"), "web/in.py": numbered(9)}, "Start")
    repository.git("tag", "api@1.0.0")
    repository.branch("feature")
    return repository


def test_files_outside_are_counted_and_not_unreviewed(project, repo, model):
    model.default = find_bugs
    repo.commit(
        {"api/a.py": "BUG\n", "web/x.lock": "x\n", "web/x.bin": "\0", **{f"web/{n}": "BUG\n" for n in range(243)}}
    )
    project.write("web/untracked", "x")
    result = project.run(*REVIEW, "--include", "api/", cwd=".")
    assert list(result.json) == ["findings"] and model.calls == 1
    assert "without 245 files outside --include" in result.stderr and "web/" not in result.stderr
    note = (project.path.parent / "note.md").read_text()
    assert "### 1 finding ·" in note and "**Only for:** `api/`" in note and "web/" not in note
    patch = repo.git("diff", "main") + "\n"
    assert (
        project.run("builtin:review", "--diff-file", "-", "--each-file", "--include", "api", stdin=patch).json
        == result.json
    )
    assert model.calls == 1


def test_all_excluded_files_take_one_line(project, repo):
    repo.commit({f"gen{n % 9}/{n}.py": "x\n" for n in range(245)})
    result = project.run(*REVIEW, *(f"--exclude=gen{n}/" for n in range(9)))
    assert result.stderr.count("left out") == 1 and "and 235 more: matches gen0/, gen1/" in result.stderr
    assert (project.path.parent / "note.md").read_text().count("Not reviewed") == 1


def test_a_rename_across_the_border_counts_on_both_sides(project, repo, model):
    model.default = find_bugs
    repo.git("mv", "api/out.py", "web/out.py")
    repo.git("mv", "web/in.py", "api/in.py")
    repo.commit({"api/docs/x.md": "x\n"}, "Move")
    project.run("builtin:review", "--diff", "--include", "api/", "--include", "!*.md")
    assert model.requests[0].prompt == "@1 renamed from web/in.py: api/in.py\n@2 renamed from api/out.py: web/out.py"


@pytest.mark.parametrize("args", [(*REVIEW, "--fail-on", "major"), NOTES])
def test_a_misspelt_glob_is_not_an_empty_change(project, repo, args):
    repo.commit({"web/in.py": "x\n"})
    assert "'apo/' matches no file" in project.run(*args, "--include", "apo/", exits=2).stderr
    assert "give that to --exclude" in project.run(*args, "--include", "!api/", exits=2).stderr


@pytest.mark.parametrize("args", [REVIEW, NOTES])
def test_a_misspelt_glob_is_noticed_beside_a_good_one(project, repo, model, args):
    repo.commit({"api/a.py": "x\n", "web/in.py": "x\n"})
    assert "'wbe/' matches no file" in project.run(*args, "--include=api/", "--include=wbe/", exits=2).stderr
    assert model.calls == 0


@pytest.mark.parametrize("args", [REVIEW, NOTES])
def test_new_and_removed_parts_and_absent_kinds_of_file_are_not_misspelt(project, repo, args):
    repo.git("rm", "-r", "web")
    repo.commit({"new/x.py": "x\n"})
    project.run(*args, "--explain-key", *(f"--include={glob}" for glob in ("web/", "new/", "api/", "*.tsx", "!gen/")))


def test_a_misspelt_glob_does_not_pass_a_saved_patch(project, repo, model):
    repo.commit({"web/in.py": "BUG\n"})
    args = ("builtin:review", "--diff-file", "-", "--fail-on", "info", "--include")
    patch = repo.git("diff", "main") + "\n"
    assert "'wbe/' matches no file of the repository" in project.run(*args, "wbe/", stdin=patch, exits=2).stderr
    assert project.run(*args, "api/", stdin=patch).json == {"findings": []}
    assert "no repository here" in project.run(*args, "wbe/", stdin=patch, cwd="../home", exits=2).stderr
    assert project.run(*args, "api/", stdin="", cwd="../home").json == {"findings": []}
    assert model.calls == 0


def test_a_part_that_did_not_change_passes(project, repo, model):
    repo.commit({"web/in.py": "x\n"})
    assert project.run(*REVIEW, "--fail-on", "info", "--include", "api/", cwd="web").json == {"findings": []}
    assert model.calls == 0


def test_a_packages_notes_have_its_commits_since_its_own_release(project, repo, model):
    repo.commit({"api/a.py": "1\n"}, "Api one")
    repo.commit({"web/in.py": "1\n"}, "Web one")
    repo.git("tag", "web@3.0.0")
    repo.branch("side")
    repo.commit({"api/b.py": "1\n"}, "Api tried")
    repo.git("rm", "api/b.py")
    repo.commit({}, "Api undone")
    repo.switch("feature")
    repo.merge("side")
    repo.commit({}, "Empty")
    repo.git("mv", "api/out.py", "web/out.py")
    repo.commit({}, "Move out")
    args = (*NOTES, "--include", "/api/", "--tag-pattern", "api@*")
    assert "4 commits since api@1.0.0), without 2 commits outside --include" in project.run(*args, cwd="web").stderr
    assert model.requests[0].prompt.strip() == "- Api one\n- Api tried\n- Api undone\n- Move out"
    repo.commit({"web/in.py": "2\n"}, "Web two")
    assert project.run(
        *args, "--json", cwd=repo.job_clone("HEAD"), env={"CI": "true", "MODELCACHE_DIR": str(project.cache)}
    ).json["hit"]
    project.run(*NOTES, "--include", "api/a.py", "--tag-pattern", "none@*")
    assert model.requests[1].prompt.strip() == "- Start\n- Api one"
