"""What a CI system says about the job that is running."""

import json
from collections.abc import Mapping
from typing import Any

from modelcache.base.jsontext import text_at

_MARKERS = ("CI", "GITLAB_CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION")
# Of GitLab, GitHub, Azure Pipelines, CircleCI, Buildkite and Bitbucket.
_REFS = ("GITHUB_REF", "BUILD_SOURCEBRANCH")
_BRANCHES = ("CI_COMMIT_BRANCH", "CIRCLE_BRANCH", "BUILDKITE_BRANCH", "BITBUCKET_BRANCH")
_TAGS = ("CI_COMMIT_TAG", "CIRCLE_TAG", "BUILDKITE_TAG", "BITBUCKET_TAG")
_PROJECTS = (
    *("MODELCACHE_PROJECT", "CI_PROJECT_PATH", "GITHUB_REPOSITORY", "BUILD_REPOSITORY_NAME"),
    *("CIRCLE_PROJECT_REPONAME", "BUILDKITE_PIPELINE_SLUG", "BITBUCKET_REPO_FULL_NAME"),
)
# Of Jenkins, Azure Pipelines, Buildkite and Bitbucket. CircleCI's is set for any branch that has an open pull request.
_PULL_REQUESTS = ("CHANGE_ID", "SYSTEM_PULLREQUEST_PULLREQUESTID", "BUILDKITE_PULL_REQUEST", "BITBUCKET_PR_ID")
_USUAL_DEFAULTS = ("main", "master")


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
    """What the job runs for, in words, if that may be a ref that not everyone can push to. Otherwise empty."""
    refs = [env[name] for name in _REFS if name in env]
    jenkins = env if "JENKINS_URL" in env else {}  # Elsewhere, its names may be a job's own variables.
    if any(map(env.get, _TAGS)) or "TAG_NAME" in jenkins or any(ref.startswith("refs/tags/") for ref in refs):
        return "a tag"
    branches = {*map(env.get, _BRANCHES), *(ref.removeprefix("refs/heads/") for ref in refs)}
    branches |= {jenkins.get("BRANCH_NAME"), jenkins.get("GIT_BRANCH", "").removeprefix("origin/")}
    try:
        named = env.get("CI_DEFAULT_BRANCH") or env.get("BUILDKITE_PIPELINE_DEFAULT_BRANCH")
        default = named or text_at(github_event(env), "repository", "default_branch")
    except (OSError, ValueError):
        return "what may be the default branch"
    # GitHub runs a schedule on the default branch, and its event may not name that.
    if branches & {*([default] if default else _USUAL_DEFAULTS)} or env.get("GITHUB_EVENT_NAME") == "schedule":
        return "the default branch"
    if "true" in (env.get("CI_COMMIT_REF_PROTECTED"), env.get("GITHUB_REF_PROTECTED")):
        return "a protected ref"
    is_known = default or _any_set(env, ("GITLAB_CI", "GITHUB_ACTIONS", *_PULL_REQUESTS))
    return "what may be the default branch" if any(branches) and not is_known else ""


def _any_set(env: Mapping[str, str], names: tuple[str, ...]) -> bool:
    return any(env.get(name, "").lower() not in ("", "0", "false") for name in names)
