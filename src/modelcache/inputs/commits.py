"""Commit messages, without anything that a rebase or a cherry-pick would alter."""

import re
from collections.abc import Mapping, Sequence

from modelcache.base.limits import MAX_REQUEST_BYTES, check_request_size
from modelcache.base.units import plural
from modelcache.inputs.escapes import printable
from modelcache.inputs.exclusion import Scope
from modelcache.inputs.git import Git
from modelcache.inputs.history import History
from modelcache.inputs.pipelines import pipeline_tag, read_pipeline
from modelcache.inputs.ranges import Range
from modelcache.inputs.releases import Releases

# Lines that tools add to say who handled a commit, or which commit it came from.
BOOKKEEPING = (
    r"(?im)^(?:[a-z]+(?:-[a-z]+)*-by: .*|cc: .*@.*|change-id: I[0-9a-f]+"
    r"|\(cherry picked from commit [0-9a-f]+\)"
    r"|This reverts commit [0-9a-f]+(?:, reversing\s+changes made to [0-9a-f]+)?\.)$\n?"
)


def read_commits(
    base: str | None, head: str | None, tag_pattern: str | None, env: Mapping[str, str], include: Sequence[str] = ()
) -> tuple[str, str]:
    """The messages as a list, oldest first and without merges, and the range for people."""
    scope, git = Scope(include), Git(env)
    history = History(git)
    tip = history.commit(read_pipeline(env).head or "HEAD" if head is None else head)
    if base is None:
        named = pipeline_tag(env) if head in (None, "HEAD", tip) else str(head).removeprefix("refs/tags/")
        name = Releases(history, tip, tag_pattern).previous(named)
        start = name and history.commit(f"refs/tags/{name}")
    else:
        name, start = base, history.commit(base)
    if start:
        history.complete(start, tip)
    walk = ("--reverse", "--topo-order", "--no-merges", f"{start}..{tip}" if start else tip, "--")
    if include:
        commits = git.output("rev-list", *walk)
        chosen, touched = _touching(git, commits, scope)
        scope.check_spelling(touched, lambda: git.files(tip))
        messages = _messages(git, ("--no-walk=unsorted", "--stdin"), b"\n".join(chosen)) if chosen else []
        remark = scope.remark(commits.count(b"\n") - len(chosen), "commit")
    else:
        messages, remark = _messages(git, walk), ""
    since = f"since {printable(name)}" if name else "and no earlier release"
    span = Range(start, tip, f"{plural(len(messages), 'commit')} {since}")
    return "".join(map(_list_item, messages)), f"{span}{remark}"


def _messages(git: Git, commits: Sequence[str], stdin: bytes = b"") -> list[str]:
    with git.stream("rev-list", "--encoding=UTF-8", "--format=%x00%B%x00", *commits, stdin=stdin) as output:
        data = output.read(MAX_REQUEST_BYTES + 1)
        check_request_size(len(data), "the start of the list of commits")
    return data.decode("utf-8", "backslashreplace").split("\0")[1::2]


def _touching(git: Git, commits: bytes, scope: Scope) -> tuple[list[bytes], set[bytes]]:
    """The commits that touch the scope, and their paths in it.

    Git's own pathspecs have other rules than our globs, and pass over branches whose merge changed nothing.
    """
    flags = ("--stdin", "--root", "-r", "-z", "--name-status", "--no-renames", "--ignore-submodules=none")
    fields = iter(git.output("diff-tree", *flags, stdin=commits).split(b"\0")[:-1])
    chosen: dict[bytes, None] = {}
    commit, touched = b"", set()
    # A commit's ID, and then a letter and a path for each of its files.
    for field in fields:
        if len(field) > 1:
            commit = field
        elif scope.has(path := next(fields)):
            chosen[commit] = None
            touched.add(path)
    return list(chosen), touched


def _list_item(message: str) -> str:
    subject, _, body = message.replace("\r\n", "\n").strip().partition("\n")
    lines = [line.rstrip() for line in re.sub(BOOKKEEPING, "", body).split("\n") if line.strip()]
    return "\n  ".join([f"- {subject}", *lines]) + "\n" if subject else ""
