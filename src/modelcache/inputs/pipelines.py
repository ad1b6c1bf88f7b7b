"""What a CI system says about the change that a job runs for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from modelcache.base.ci import github_event
from modelcache.base.errors import UsageError
from modelcache.base.jsontext import text_at
from modelcache.base.wording import option


class Pipeline(NamedTuple):
    """Every field may be empty."""

    head: str = ""
    # The commit that the change starts from, where the CI system has worked it out, and what that change is.
    base: str = ""
    title: str = ""
    # Otherwise, the commit or the branch that the change is to be merged into.
    target: str = ""
    target_branch: str = ""
    # GitHub's trial merge of `head` into the target.
    trial_merge: str = ""
    on_default_branch: bool = False


def read_pipeline(env: Mapping[str, str]) -> Pipeline:
    return _github(env) if env.get("GITHUB_ACTIONS") or env.get("GITHUB_EVENT_PATH") else _gitlab(env)


def pipeline_tag(env: Mapping[str, str]) -> str:
    """The tag that the job runs for, if any."""
    ref = env.get("GITHUB_REF", "")
    return ref.removeprefix("refs/tags/") if ref.startswith("refs/tags/") else env.get("CI_COMMIT_TAG", "")


def _gitlab(env: Mapping[str, str]) -> Pipeline:
    # In a merged-results pipeline the job's commit also holds what others have merged since.
    head = env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or env.get("CI_COMMIT_SHA", "")
    if base := env.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
        return Pipeline(head, base, "the merge request")
    target = env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME") or env.get("CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME")
    if target:
        return Pipeline(head, target_branch=target)
    default = env.get("CI_DEFAULT_BRANCH", "")
    if default and env.get("CI_COMMIT_BRANCH") == default:
        return _push(head, env.get("CI_COMMIT_BEFORE_SHA", ""))
    base = env.get("CI_COMMIT_DEFAULT_BRANCH_BASE_SHA", "")
    return Pipeline(head, base, "since the merge base with the default branch", target_branch=default)


def _github(env: Mapping[str, str]) -> Pipeline:
    event = _read_event(env)
    commit = env.get("GITHUB_SHA", "")
    if head := text_at(event, "pull_request", "head", "sha"):
        target = text_at(event, "pull_request", "base", "sha")
        return Pipeline(head, title="the pull request", target=target, trial_merge=commit)
    if base := text_at(event, "merge_group", "base_sha"):
        return Pipeline(commit, base, "the merge group")
    if target := env.get("GITHUB_BASE_REF", ""):
        return Pipeline(commit, target_branch=target)
    default = text_at(event, "repository", "default_branch")
    if env.get("GITHUB_REF") == f"refs/heads/{default}":
        return _push(commit, text_at(event, "before"))
    return Pipeline(commit, target_branch=default)


def _push(head: str, before: str) -> Pipeline:
    """`before` is all zeros in a first, scheduled or manual pipeline."""
    return Pipeline(head, before if before.strip("0") else "", "the push", on_default_branch=True)


def _read_event(env: Mapping[str, str]) -> Any:
    try:
        return github_event(env)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot read GITHUB_EVENT_PATH ({error}); give the range with {option('base')} and {option('head')}"
        ) from None
