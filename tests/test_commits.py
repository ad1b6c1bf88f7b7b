"""The messages that --commits gives."""

import pytest

from modelcache.errors import UsageError
from support.repository import Repository


@pytest.fixture
def repo(project):
    repo = Repository(project)
    repo.commit(message="Start")
    return repo


@pytest.fixture
def released(repo):
    repo.git("tag", "v1")
    repo.commit(message="Add search")
    repo.git("tag", "--annotate", "--message=v2", "v2")
    repo.commit(message="Fix login")
    repo.commit(message="Speed up export")
    return repo


def test_a_first_release_starts_at_the_root(repo):
    repo.commit(message="Add search\n\nBy title,\n\nand by tag.")
    repo.git("tag", "v1")
    messages, span = repo.commits()
    assert messages == "- Start\n- Add search\n  By title,\n  and by tag.\n"
    assert "2 commits" in span


def test_tags_on_the_release_itself_are_not_the_previous_tag(released):
    before = released.commits()
    released.git("tag", "v3")
    released.git("tag", "--annotate", "--message=v3", "latest")
    assert released.commits() == before
    assert before[0] == "- Fix login\n- Speed up export\n"
    assert "since v2" in before[1]


def test_an_explicit_range(released):
    assert released.commits("v1", "HEAD~1")[0] == "- Add search\n- Fix login\n"
    assert released.commits("HEAD")[0] == ""


def test_no_ids_authors_or_merges(released):
    fix = released.commit({"a": "1\n"}, "Add a\n\nWhy.\n\nSigned-off-by: test <test@example.com>\nCo-authored-by: x")
    released.branch("side")
    released.git("revert", "--no-edit", fix)
    released.git("cherry-pick", "-x", fix)
    released.switch("main")
    released.merge("side")
    assert released.commits(f"{fix}~1")[0] == '- Add a\n  Why.\n- Revert "Add a"\n- Add a\n  Why.\n'


def test_git_settings_change_nothing(released):
    released.commit(message="Café")
    plain = released.commits()
    released.git("notes", "add", "--message=A note")
    for setting in ("i18n.logOutputEncoding=latin1", "log.showSignature=true", "format.pretty=fuller"):
        released.git("config", *setting.split("="))
    assert released.commits() == plain


@pytest.mark.parametrize(("base", "depth"), [(None, 1), ("v1", 1), (None, 20)])
def test_a_jobs_clone_without_tags_gives_the_same_list(released, base, depth):
    assert released.commits(base, env={"CI": "true"}, cwd=released.job_clone("main", depth)) == released.commits(base)


def test_a_branch_from_before_the_base_brings_no_released_commits_into_a_shallow_clone(repo):
    repo.branch("side")
    repo.commit(message="Side")
    repo.switch("main")
    for _ in range(4):
        base = repo.commit(message="Released")
    repo.merge("side")
    assert repo.commits(base, cwd=repo.job_clone("main", depth=4))[0] == "- Side\n"


def test_a_shallow_clone_that_cannot_fetch_is_an_error(released):
    job = released.job_clone("main")
    released.git("remote", "remove", "origin", cwd=job)
    with pytest.raises(UsageError, match="GIT_DEPTH"):
        released.commits(cwd=job)
