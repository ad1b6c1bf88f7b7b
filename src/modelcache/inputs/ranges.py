"""Which two versions --diff compares."""

from collections.abc import Mapping
from typing import NamedTuple

from modelcache.inputs.escapes import printable
from modelcache.inputs.git import Git
from modelcache.inputs.history import History
from modelcache.inputs.pipelines import Pipeline, read_pipeline


class Range(NamedTuple):
    # An empty `base` is the time before the first commit, and an empty `head` is the work tree.
    base: str
    head: str
    why: str

    def __str__(self) -> str:
        return f"{self.base[:8] or 'root'}..{self.head[:8] or 'work tree'} ({self.why})"


def find_range(git: Git, base: str | None, head: str | None, env: Mapping[str, str]) -> Range:
    history = History(git)
    pipeline = Pipeline() if base and head else read_pipeline(env)
    uncommitted = head is None and not pipeline.head and not history.in_ci
    if uncommitted and not git.head and base is None:
        return Range("", "", "no commit yet")
    tip = history.commit(pipeline.head or "HEAD" if head is None else head)
    if head is not None and base is None:
        # The pipeline's base was worked out for the pipeline's head, which this may not descend from.
        base = pipeline.base or None
    if base is not None:
        start, why = _since(history, base, history.commit(base), tip)
    elif pipeline.base:
        start, why = history.commit(pipeline.base), pipeline.title
    elif pipeline.target:
        start, why = history.merge_base(_pull_request_target(history, pipeline), tip), pipeline.title
    elif pipeline.on_default_branch:
        start, why = _last_commit(history, tip)
    elif pipeline.target_branch:
        start, why = _since(history, pipeline.target_branch, history.branch(pipeline.target_branch, or_local=True), tip)
    else:
        target = history.default_branch()
        # A CI system that does not describe its push has nothing uncommitted or unpushed to show either.
        pushed = history.in_ci and target == tip
        start, why = _last_commit(history, tip) if pushed else _since(history, "the default branch", target, tip)
    return Range(start, "" if uncommitted else tip, why)


def _since(history: History, name: str, target: str, tip: str) -> tuple[str, str]:
    start = history.merge_base(target, tip)
    return start, ("since " if start == target else "since the merge base with ") + printable(name)


def _last_commit(history: History, tip: str) -> tuple[str, str]:
    parents = history.git.parents(tip)
    return history.commit(parents[0]) if parents else "", "the last commit"


def _pull_request_target(history: History, pipeline: Pipeline) -> str:
    """The event's own base can be older than what the branch has merged in; the trial merge's first parent cannot."""
    merge = pipeline.trial_merge and history.git.commit(pipeline.trial_merge)
    parents = history.git.parents(merge) if merge else []
    return history.commit(parents[0] if parents[1:] == [pipeline.head] else pipeline.target)
