"""A branch can never choose the answer of a protected job."""

import time

import pytest

from modelcache.base.ci import NO_BRANCH, protected_ref
from modelcache.cache.entry import decode_fields, encode_fields, timestamp
from support.model_server import completion
from support.remotes import ASK, BRANCH, KEY, MAIN, Runners, bare_repository

OTHER = ("builtin:release-notes", "--var", "input=- Drop export")
GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_REF": "refs/heads/feature"}
DEFAULT, UNKNOWN = "the default branch", "what may be the default branch"


@pytest.fixture
def runners(project, tmp_path):
    return Runners(project, bare_repository(tmp_path / "cache.git"))


def test_a_signed_job_takes_no_unsigned_answer_and_neither_replaces_the_other(runners, model):
    answers = [runners.run(env=env).json["answer"] for env in (BRANCH, MAIN | KEY, MAIN | KEY)]
    runners.run(*ASK, "--refresh", env=BRANCH)
    answers += [runners.run(env=env).json["answer"] for env in (MAIN | KEY, BRANCH)]
    assert answers == ["reply 1", "reply 2", "reply 2", "reply 2", "reply 3"]
    assert sorted(name.rpartition(".")[2] for name in runners.entries()) == ["json", "signed"]


def test_a_branch_reads_signed_answers(runners, model):
    assert runners.run(env=MAIN | KEY).json == runners.run(env=BRANCH).json
    assert model.calls == 1


@pytest.mark.parametrize("forgery", ["answer", "date", "other request", "unsigned", "other key"])
def test_a_forged_entry_is_a_miss(runners, forgery):
    runners.run(env=MAIN | KEY)
    ((name, data),) = runners.entries().items()
    fields = decode_fields(data)
    if forgery == "other request":
        runners.run(*OTHER, env=MAIN | KEY)
        other = next(data for each, data in runners.entries().items() if each != name)
        fields = {**decode_fields(other), "key": fields["key"]}
    elif forgery == "other key":
        runners.run(*ASK, "--refresh", env={"MODELCACHE_SIGNING_KEY": "x" * 32})
        fields = decode_fields(runners.entries()[name])
    elif forgery == "unsigned":
        del fields["signature"]
    else:
        fields |= {"response": {"answer": "forged"}} if forgery == "answer" else {"created_at": timestamp(time.time())}
    runners.write({name: encode_fields(fields)})
    assert "miss: in the remote, the entry is not signed" in runners.run(env=MAIN | KEY).stderr
    assert "hit" in runners.run(env=MAIN | KEY).stderr


def test_the_folder_is_signed_too(project, model):
    project.run(*ASK)
    assert "miss: the entry is not signed with this job's MODELCACHE_SIGNING_KEY" in project.run(*ASK, env=KEY).stderr
    assert project.run(*ASK, env=KEY).json == project.run(*ASK).json == {"answer": "reply 2"}
    assert not any(b"k" * 32 in path.read_bytes() for path in project.cache.rglob("*") if path.is_file())


def test_the_signing_key_never_reaches_the_model(project, model):
    key = "correct horse battery staple"
    project.run("--prompt", "{{ input }}", stdin=f"It printed {key}.", env={"MODELCACHE_SIGNING_KEY": key})
    assert key not in model.requests[0].prompt


def test_a_signed_job_never_signs_what_a_branch_left_unsent(runners, project, tmp_path):
    (tmp_path / "cache.git").rename(tmp_path / "away")
    project.run(*ASK, env=BRANCH)
    (tmp_path / "away").rename(tmp_path / "cache.git")
    project.run(*OTHER, env=MAIN | KEY)
    assert len(runners.entries()) == 1


def test_only_signed_version_notes_count_for_a_signed_job(runners, model):
    runners.run(env=MAIN | KEY)
    model.default = completion({"answer": "newer"}, model="test-model-2")
    runners.run(*OTHER, env=BRANCH)
    assert "hit" in runners.run(env=MAIN | KEY).stderr
    runners.run(*OTHER, env=MAIN | KEY)
    assert "has since answered as test-model-2" in runners.run(env=MAIN | KEY).stderr


def test_a_protected_job_without_a_key_neither_reads_nor_writes_the_remote(runners):
    runners.run(env=BRANCH)
    before = runners.files()
    result = runners.run(env=MAIN)
    assert "not using the remote: this job runs for the default branch and has no MODELCACHE_SIGNING" in result.stderr
    assert (result.json, runners.files()) == ({"answer": "reply 2"}, before)


def test_a_job_that_names_no_branch_is_told_how_to_use_the_remote(over_http):
    over_http.run()
    result = over_http.run(env={"CI": "true"})
    assert result.json == {"answer": "reply 2"} and "in CI_COMMIT_BRANCH and CI_DEFAULT_BRANCH" in result.stderr
    named = {"CI": "true", "CI_COMMIT_BRANCH": "feature", "CI_DEFAULT_BRANCH": "main"}
    assert over_http.run(env=named).json == {"answer": "reply 1"}


@pytest.mark.parametrize("env", [MAIN, MAIN | KEY, MAIN | {"MODELCACHE_REMOTE": None}])
def test_a_remote_answer_does_not_reach_a_protected_job_through_a_shared_folder(runners, project, env):
    runners.run(env=BRANCH)
    assert project.run(*ASK, env=BRANCH).json == {"answer": "reply 1"}
    assert project.run(*ASK, env=env).json == {"answer": "reply 2"}


def test_a_remote_note_does_not_reach_a_protected_job_through_a_shared_folder(runners, project, model):
    project.run(*ASK, env=MAIN)
    model.default = completion({"answer": "newer"}, model="test-model-2")
    runners.run(*OTHER, env=BRANCH)
    project.run(*OTHER, env=BRANCH)
    verdicts = [project.run(*ASK, "--explain-key", "--json", env=env).json["reason"] for env in (BRANCH, MAIN)]
    assert verdicts == ["model-changed", None]


@pytest.mark.parametrize("key", ["$(MODELCACHE_SIGNING_KEY)", "${{ secrets.MODELCACHE_SIGNING_KEY }}", "k" * 23])
def test_a_short_key_or_an_unexpanded_variable_is_refused(project, key):
    assert "anyone could guess" in project.run(*ASK, env={"MODELCACHE_SIGNING_KEY": key}, exits=2).stderr


def test_upkeep_knows_both_kinds(runners, project):
    for env in (BRANCH, MAIN | KEY):
        key = runners.run(*ASK, "--json", env=env).json["key"]
    listed = project.modelcache("ls", "--json", "--remote").json
    assert [(entry["key"], "signed" in entry) for entry in listed] == [(key, True), (key, False)]
    assert project.modelcache("show", key, "--remote", env=KEY).json["signature"]
    project.modelcache("rm", key[:6], "--remote")
    assert runners.entries() == {}


@pytest.mark.parametrize(
    ("env", "event", "expected"),
    [
        ({}, None, ""),
        (BRANCH, None, ""),
        ({**BRANCH, "CI_COMMIT_BRANCH": "main", "CI_DEFAULT_BRANCH": "trunk"}, None, ""),
        ({"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_DEFAULT_BRANCH": "main"}, None, ""),
        (MAIN, None, DEFAULT),
        ({**BRANCH, "CI_COMMIT_REF_PROTECTED": "true"}, None, "a protected ref"),
        ({"CI_COMMIT_TAG": "v1"}, None, "a tag"),
        (GITHUB, '{"repository": {"default_branch": "main"}}', ""),
        (GITHUB, '{"repository": {"default_branch": "feature"}}', DEFAULT),
        (GITHUB, "{", UNKNOWN),
        ({**GITHUB, "GITHUB_REF": "refs/pull/1/merge"}, "{}", ""),
        ({**GITHUB, "GITHUB_EVENT_NAME": "schedule"}, "{}", DEFAULT),
        ({**GITHUB, "GITHUB_REF_PROTECTED": "true"}, "{}", "a protected ref"),
        ({**GITHUB, "GITHUB_REF": "refs/tags/v1"}, "{}", "a tag"),
        ({"JENKINS_URL": "j", "BRANCH_NAME": "master"}, None, DEFAULT),
        ({"JENKINS_URL": "j", "GIT_BRANCH": "origin/main"}, None, DEFAULT),
        ({"JENKINS_URL": "j", "BRANCH_NAME": "develop"}, None, UNKNOWN),
        ({"JENKINS_URL": "j", "BRANCH_NAME": "PR-3", "CHANGE_ID": "3"}, None, ""),
        ({"JENKINS_URL": "j", "GIT_BRANCH": "upstream/v2/dev", "CI_DEFAULT_BRANCH": "v2/dev"}, None, DEFAULT),
        ({"CI": "false"}, None, ""),
        ({"CI": "true"}, None, NO_BRANCH),
        ({"CI": "true", "CHANGE_ID": "I0a1b"}, None, NO_BRANCH),
        ({"CI": "true", "CI_DEFAULT_BRANCH": "trunk"}, None, NO_BRANCH),
        ({"TEAMCITY_VERSION": "2026.1"}, None, NO_BRANCH),
        ({"CODEBUILD_BUILD_ID": "docs:1"}, None, NO_BRANCH),
        ({"TRAVIS_BRANCH": "main", "TRAVIS_PULL_REQUEST": "false"}, None, DEFAULT),
        ({"TRAVIS_BRANCH": "main", "TRAVIS_PULL_REQUEST": "7"}, None, ""),
        ({"TRAVIS_BRANCH": "v1", "TRAVIS_TAG": "v1", "CI_DEFAULT_BRANCH": "main"}, None, "a tag"),
        ({"DRONE_BRANCH": "trunk", "DRONE_REPO_BRANCH": "trunk"}, None, DEFAULT),
        ({"DRONE_BRANCH": "feature", "DRONE_REPO_BRANCH": "trunk"}, None, ""),
        ({"CI_COMMIT_BRANCH": "trunk", "CI_REPO_DEFAULT_BRANCH": "trunk", "CI_COMMIT_PULL_REQUEST": ""}, None, DEFAULT),
        ({"CI_COMMIT_BRANCH": "trunk", "CI_REPO_DEFAULT_BRANCH": "trunk", "CI_COMMIT_PULL_REQUEST": "7"}, None, ""),
        ({"CIRRUS_BRANCH": "pull/7", "CIRRUS_PR": "7"}, None, ""),
        ({"BUILDKITE_BRANCH": "main", "BUILDKITE_PULL_REQUEST": "7"}, None, DEFAULT),
        ({"CI": "true", "CI_DEFAULT_BRANCH": "trunk", "CI_PIPELINE_SOURCE": "merge_request_event"}, None, ""),
        ({"CI": "true", "CI_DEFAULT_BRANCH": "trunk", "CIRCLE_BRANCH": "feature"}, None, ""),
        ({"BUILDKITE_BRANCH": "trunk", "BUILDKITE_PULL_REQUEST": "false"}, None, UNKNOWN),
        ({"BUILDKITE_BRANCH": "trunk", "BUILDKITE_PIPELINE_DEFAULT_BRANCH": "trunk"}, None, DEFAULT),
        ({**BRANCH, "TAG_NAME": "latest"}, None, ""),
        ({"BUILD_SOURCEBRANCH": "refs/heads/main"}, None, DEFAULT),
    ],
)
def test_which_jobs_are_protected(tmp_path, env, event, expected):
    if event:
        (tmp_path / "event.json").write_text(event)
        env = {**env, "GITHUB_EVENT_PATH": str(tmp_path / "event.json")}
    assert protected_ref(env) == expected


def test_a_script_that_names_no_branch_uses_a_remote_on_its_own_disk(runners, project, model):
    runners.run(env={"CI": "true"})
    assert "from the remote" in project.run(*ASK, env={"CI": "true"}).stderr
    assert "from the remote" not in project.run(*ASK, env={"CI": "true"}).stderr
    assert model.calls == 1
    assert "not using the remote" in runners.run(env={"CI": "true", "CIRCLE_BRANCH": "trunk"}).stderr
