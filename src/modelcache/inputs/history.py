"""Finding commits and merge bases, and fetching what a shallow clone lacks for them."""

import string
from collections.abc import Iterator, Sequence

from modelcache.base.ci import in_ci
from modelcache.base.errors import UsageError
from modelcache.base.wording import option
from modelcache.inputs.escapes import printable
from modelcache.inputs.git import Git

DEEPENING = ("--deepen=50", "--deepen=500", "--unshallow")
USUAL_DEFAULTS = (
    *(f"refs/remotes/origin/{name}" for name in ("HEAD", "main", "master")),
    "refs/heads/main",
    "refs/heads/master",
)


class History:
    def __init__(self, git: Git) -> None:
        self.git = git
        # A job fetches only its own ref, so other branches and tags may be missing, or left over from earlier jobs.
        self.in_ci = in_ci(git.env)

    def commit(self, rev: str) -> str:
        """The ID of the commit that a user or a CI variable names."""
        if rev[:1] in ("", "-", "+", "^") or ".." in rev or not rev.isprintable():
            raise UsageError(f"{rev!r} is not a revision; name one branch, tag or commit")
        name = rev.removeprefix("refs/remotes/").removeprefix("origin/")
        is_name = name != "HEAD" and not set(name) & set("~^:*?[{\\ ")
        if is_name and name != rev:
            return self.branch(name)
        if found := self.git.commit(rev) or (is_name and self._fetch(name)):
            return found
        # More history can reveal HEAD~30 or an abbreviated ID, but not a misspelt name.
        if not is_name or set(name) <= set(string.hexdigits):
            for _ in self._deepening(self.git.head):
                if found := self.git.commit(rev):
                    return found
        raise self.missing(f"the commit {printable(rev)}")

    def branch(self, name: str, or_local: bool = False) -> str:
        """The tip of a branch of origin."""
        ref = f"refs/remotes/origin/{name}"
        refs = [ref, f"refs/heads/{name}"] if or_local else [ref]
        return self._tip(refs, f"+refs/heads/{name}:{ref}", f"the branch {printable(name)}")

    def default_branch(self) -> str:
        """The tip of the default branch, where no CI variable names it."""
        return self._tip(USUAL_DEFAULTS, "HEAD", "the default branch")

    def merge_base(self, target: str, head: str) -> str:
        if target == head:
            return head
        for _ in self._attempts(target, head):
            found = self.git.words("merge-base", "--all", target, head)
            if not self.git.shallow_commits():
                if not found:
                    raise UsageError(f"{target[:8]} and {head[:8]} share no history; choose another {option('base')}")
                return found[0]
            # Where history is cut off, the common ancestor in sight need not be the nearest.
            if found == [target] or (len(found) == 1 and self._is_whole(f"{target}...{head}")):
                return found[0]
        raise self.missing(f"the merge base of {target[:8]} and {head[:8]}")

    def complete(self, base: str, head: str) -> None:
        """Make sure that `base..head` lists exactly the commits it would in a full clone."""
        for _ in self._attempts(base, head):
            if self._is_whole(f"{base}..{head}") and self._has_one_way_in(base, head):
                return
        raise self.missing(f"all commits from {base[:8]} to {head[:8]}")

    def missing(self, what: str) -> UsageError:
        why = f" (git fetch: {self.git.fetch_failure})" if self.git.fetch_failure else ""
        if not self.git.shallow_commits():
            return UsageError(
                f"cannot find {what}{why}; name a range that exists with {option('base')} and {option('head')}"
            )
        return UsageError(
            f"cannot find {what} in this shallow clone{why}; "
            "clone in full with GIT_DEPTH: 0 on GitLab or fetch-depth: 0 on GitHub, or run git fetch --unshallow"
        )

    def _tip(self, refs: Sequence[str], wanted: str, what: str) -> str:
        """The first of `refs` that exists, or what origin has for `wanted`. In CI, origin is asked first."""
        found = self._fetch(wanted) if self.in_ci else ""
        if not found and not self._is_shallow_job():
            listed = self.git.words("for-each-ref", "--format=%(refname) %(objectname)", *refs)
            tips = dict(zip(listed[::2], listed[1::2], strict=True))
            found = next((tips[ref] for ref in refs if ref in tips), "")
        if found := found or ("" if self.in_ci else self._fetch(wanted)):
            return found
        raise self.missing(what)

    def _is_shallow_job(self) -> bool:
        return self.in_ci and bool(self.git.shallow_commits())

    def _has_one_way_in(self, base: str, head: str) -> bool:
        """Whether all of the range descends from `base`. Any other commit could be an ancestor of it, out of sight."""
        if not self.git.shallow_commits():
            return True
        count = ("rev-list", "--count", f"{base}..{head}")
        return self.git.words(*count) == self.git.words(*count, "--ancestry-path")

    def _is_whole(self, commits: str) -> bool:
        cuts = self.git.shallow_commits()
        return not cuts or cuts.isdisjoint(self.git.output("rev-list", commits, "--").decode().split())

    def _fetch(self, wanted: str) -> str:
        # A depth can hide history that is already here, so it is only for a job's own shallow clone.
        fetched = self.git.fetch(["--depth=1"] if self._is_shallow_job() else [], wanted)
        return self.git.commit(wanted.partition(":")[2] or "FETCH_HEAD") if fetched else ""

    def _attempts(self, *commits: str) -> Iterator[None]:
        yield
        yield from self._deepening(*commits)

    def _deepening(self, *commits: str) -> Iterator[None]:
        """Fetch more and more of a shallow clone's history, and pause after each step."""
        for step in DEEPENING:
            # The remote refuses a commit that was never pushed, so the clone's own branches are the second try.
            if not self.git.shallow_commits() or not (self.git.fetch([step], *commits) or self.git.fetch([step])):
                return
            yield
