"""What a CI system says about the job that is running."""

import json
from collections.abc import Mapping
from typing import Any

from modelcache.base.jsontext import text_at

_MARKERS = (
    *("CI", "GITLAB_CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION"),
    *("CODEBUILD_BUILD_ID", "bamboo_agentId"),
)
_PROJECTS = (
    *("MODELCACHE_PROJECT", "CI_PROJECT_PATH", "GITHUB_REPOSITORY", "BUILD_REPOSITORY_NAME"),
    *("CIRCLE_PROJECT_REPONAME", "BUILDKITE_PIPELINE_SLUG", "BITBUCKET_REPO_FULL_NAME"),
)
# Of GitHub and Azure Pipelines. Below, the names that start with CI_ are GitLab's or Woodpecker's.
_REFS = ("GITHUB_REF", "BUILD_SOURCEBRANCH")
_BRANCHES = (
    *("CI_COMMIT_BRANCH", "CIRCLE_BRANCH", "BUILDKITE_BRANCH", "BITBUCKET_BRANCH", "TRAVIS_BRANCH", "DRONE_BRANCH"),
    *("SEMAPHORE_GIT_BRANCH", "APPVEYOR_REPO_BRANCH", "CIRRUS_BRANCH", "BITRISE_GIT_BRANCH"),
)
_TAGS = (
    *("CI_COMMIT_TAG", "CIRCLE_TAG", "BUILDKITE_TAG", "BITBUCKET_TAG", "TRAVIS_TAG", "DRONE_TAG"),
    *("SEMAPHORE_GIT_TAG_NAME", "APPVEYOR_REPO_TAG_NAME", "CIRRUS_TAG", "BITRISE_GIT_TAG"),
)
_DEFAULT_BRANCHES = (
    *("CI_DEFAULT_BRANCH", "CI_REPO_DEFAULT_BRANCH", "BUILDKITE_PIPELINE_DEFAULT_BRANCH", "DRONE_REPO_BRANCH"),
    "CIRRUS_DEFAULT_BRANCH",
)
# With one of these, the job's branch is the pull request's own. CircleCI's is set for any branch that has one open.
_PULL_REQUESTS = (
    *("CI_MERGE_REQUEST_IID", "SYSTEM_PULLREQUEST_PULLREQUESTID", "BUILDKITE_PULL_REQUEST", "BITBUCKET_PR_ID"),
    *("CIRRUS_PR", "BITRISE_PULL_REQUEST"),
)
# With one of these, it is the branch that the pull request is to be merged into.
_PULL_REQUESTS_BY_TARGET = (
    *("CI_COMMIT_PULL_REQUEST", "TRAVIS_PULL_REQUEST", "DRONE_PULL_REQUEST", "SEMAPHORE_GIT_PR_NUMBER"),
    "APPVEYOR_PULL_REQUEST_NUMBER",
)
_USUAL_DEFAULTS = ("main", "master")
MAY_BE_DEFAULT, NO_BRANCH = "what may be the default branch", "a branch that it does not name"


def in_ci(env: Mapping[str, str]) -> bool:
    return _any_set(env, _MARKERS)


def job_id(env: Mapping[str, str]) -> str:
    """What tells the current CI job from all others, after its project if that is known; empty outside CI."""
    github = ("GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_JOB", "RUNNER_NAME")
    job = "/".join(env[name] for name in (github if "GITHUB_RUN_ID" in env else ("CI_JOB_ID",)) if name in env)
    names = (*_PROJECTS, "JOB_NAME") if "JENKINS_URL" in env else _PROJECTS
    return job_in(next(filter(None, map(env.get, names)), ""), job)


def job_in(project: str, job: str) -> str:
    """One text for both, so that a gate of any release takes it."""
    return f"{project}::{job}" if project else job


def project_and_job(job: str) -> tuple[str, str]:
    project, _, own = job.rpartition("::")
    return project, own


def github_event(env: Mapping[str, str]) -> Any:
    """Raises OSError or ValueError if there is an event that cannot be read."""
    if not (path := env.get("GITHUB_EVENT_PATH")):
        return None
    with open(path, "rb") as file:
        return json.load(file)


def protected_ref(env: Mapping[str, str]) -> str:
    """What the job runs for, in words. Empty outside CI, and for a job that is known to run for an ordinary ref."""
    refs = [env[name] for name in _REFS if name in env]
    jenkins = env if "JENKINS_URL" in env else {}  # Elsewhere, its names may be a job's own variables.
    if any(map(env.get, _TAGS)) or "TAG_NAME" in jenkins or any(ref.startswith("refs/tags/") for ref in refs):
        return "a tag"
    if _any_set(env, _PULL_REQUESTS_BY_TARGET):
        return ""
    branches = {*map(env.get, _BRANCHES), *(ref.removeprefix("refs/heads/") for ref in refs)}
    # Jenkins puts the name of a git remote, or refs/heads, before this one.
    tracked = jenkins.get("GIT_BRANCH", "").split("/")
    branches |= {jenkins.get("BRANCH_NAME"), *("/".join(tracked[start:]) for start in range(len(tracked)))}
    try:
        named = next(filter(None, map(env.get, _DEFAULT_BRANCHES)), "")
        default = named or text_at(github_event(env), "repository", "default_branch")
    except (OSError, ValueError):
        return MAY_BE_DEFAULT
    # GitHub runs a schedule on the default branch, and its event may not name that.
    if branches & {*([default] if default else _USUAL_DEFAULTS)} or env.get("GITHUB_EVENT_NAME") == "schedule":
        return "the default branch"
    if "true" in (env.get("CI_COMMIT_REF_PROTECTED"), env.get("GITHUB_REF_PROTECTED")):
        return "a protected ref"
    is_ordinary = (
        (default and any(branches))
        or _any_set(env, ("GITLAB_CI", "GITHUB_ACTIONS", *_PULL_REQUESTS))
        or jenkins.get("CHANGE_ID")
        or env.get("CI_PIPELINE_SOURCE") == "merge_request_event"
    )
    if is_ordinary:
        return ""
    return MAY_BE_DEFAULT if any(branches) else NO_BRANCH if in_ci(env) else ""


def _any_set(env: Mapping[str, str], names: tuple[str, ...]) -> bool:
    return any(env.get(name, "").lower() not in ("", "0", "false") for name in names)
