"""Running git, so that its output does not depend on who runs it."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from modelcache.base.errors import UsageError
from modelcache.base.wording import option
from modelcache.inputs.escapes import printable
from modelcache.inputs.ownership import check_not_refused, trusting_the_job

FETCH_SECONDS = 600
_SKIPPED_AT_ONCE = 2**20
# Each of these beats a flag on the command line.
DROPPED_VARIABLES = {"GIT_DIFF_OPTS", *(f"GIT_{kind}_PATHSPECS" for kind in ("GLOB", "NOGLOB", "LITERAL", "ICASE"))}
FIXED_VARIABLES = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
FIXED_SETTINGS = ("-c", "core.bigFileThreshold=512m")


class Git:
    """The repository of the current folder."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = _variables(".", env)
        self.fetch_failure = ""
        paths = ("--show-toplevel", "--git-path", "shallow")
        found = _run(self.env, "rev-parse", *paths, "--quiet", "--verify", "HEAD")
        if found.returncode > 1:
            check_not_refused(found.stderr)
            raise UsageError(
                f"{option('diff')} and {option('commits')} need a git work tree here; "
                f"git says: {_complaint(found.stderr)}"
            )
        # `head` is empty before the first commit.
        self.root, self._shallow_file, self.head = os.fsdecode(found.stdout).split("\n")[:3]

    def output(self, *args: str, stdin: bytes = b"") -> bytes:
        done = _run(self.env, *args, stdin=stdin)
        if done.returncode:
            raise UsageError(f"git {args[0]} failed: {_complaint(done.stderr)}")
        return done.stdout

    def words(self, *args: str) -> list[str]:
        """The IDs or names that a look-up prints; none if it fails."""
        done = _run(self.env, *args)
        return [] if done.returncode else [os.fsdecode(word) for word in done.stdout.split()]

    @contextmanager
    def stream(self, *args: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Output that may be too large to hold. Read it to its end, or raise."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
            given.write(stdin)
            given.seek(0)
            command = ["git", *FIXED_SETTINGS, *args]
            with subprocess.Popen(command, env=self.env, stdin=given, stdout=subprocess.PIPE, stderr=errors) as process:
                assert process.stdout
                try:
                    yield process.stdout
                except BaseException:
                    process.kill()
                    raise
            if process.returncode:
                errors.seek(0)
                raise UsageError(f"git {args[0]} failed: {_complaint(errors.read())}")

    def blobs(self, ids: Sequence[str], most_bytes: int = sys.maxsize) -> Iterator[bytes | None]:
        """The start of the content for each ID, which may be abbreviated; None where this clone has no such blob."""
        if not ids:
            return
        # An ID from a saved patch could be any text, and git would take that for a revision.
        asked = "".join(f"{blob if re.fullmatch('[0-9a-f]{7,64}', blob) else '0' * 40}\n" for blob in ids)
        with self.stream("cat-file", "--batch", stdin=asked.encode()) as output:
            for header in output:
                _, kind, *size = header.split()
                left = int(size[0]) + 1 if size else 0  # With a newline.
                content = output.read(min(left - 1, most_bytes)) if left else b""
                for rest in range(left - len(content), 0, -_SKIPPED_AT_ONCE):
                    output.read(min(rest, _SKIPPED_AT_ONCE))
                yield content if kind == b"blob" else None

    def commit(self, rev: str) -> str:
        """The ID of the commit that `rev` names, or "" if this clone lacks it."""
        if rev in ("HEAD", self.head):
            return self.head
        found = self.words("rev-parse", "--quiet", "--verify", "--end-of-options", rev + "^{commit}")
        return found[0] if found and found[0].isalnum() else ""

    def parents(self, commit: str) -> list[str]:
        """The true parents, also where a shallow clone hides them."""
        header = self.output("cat-file", "commit", commit).partition(b"\n\n")[0]
        return [line[7:].decode() for line in header.split(b"\n") if line.startswith(b"parent ")]

    def files(self, tree: str) -> list[bytes]:
        return self.output("ls-tree", "-r", "-z", "--name-only", "--full-tree", tree).split(b"\0")[:-1]

    def empty_tree(self) -> str:
        return self.output("hash-object", "-t", "tree", "--stdin").decode().strip()

    def shallow_commits(self) -> set[str]:
        """The commits at which this clone's history is cut off."""
        try:
            with open(self._shallow_file, encoding="ascii") as file:
                return set(file.read().split())
        except FileNotFoundError:
            return set()

    def fetch(self, options: list[str], *wanted: str) -> bool:
        quietly = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--no-prune")
        try:
            done = _run(self.env, "fetch", *quietly, *options, "--", "origin", *wanted, timeout=FETCH_SECONDS)
        except subprocess.TimeoutExpired:
            self.fetch_failure = f"no answer in {FETCH_SECONDS} seconds"
            return False
        self.fetch_failure = _complaint(done.stderr) if done.returncode else ""
        return not done.returncode


def run_git(folder: str, env: Mapping[str, str], *args: str) -> subprocess.CompletedProcess[bytes]:
    """One command in the repository of any folder."""
    return _run(_variables(folder, env), "-C", folder, *args)


def _variables(folder: str, env: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name not in DROPPED_VARIABLES}
    return kept | FIXED_VARIABLES | trusting_the_job(folder, env)


def _run(
    env: Mapping[str, str], *args: str, stdin: bytes = b"", timeout: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    command = ["git", *FIXED_SETTINGS, *args]
    try:
        return subprocess.run(command, env=env, input=stdin, capture_output=True, timeout=timeout, check=False)
    except OSError as error:
        raise UsageError(f"cannot run git ({error.strerror}); install it, or use {option('diff_file')}") from None


def _complaint(stderr: bytes) -> str:
    """The line in which git says what went wrong, without any credentials of a remote."""
    lines = stderr.strip().splitlines() or [b"no reason given"]
    line = next((line for line in lines if line.startswith((b"fatal: ", b"error: "))), lines[0])
    return printable(re.sub(rb"^(fatal|error): |(?<=://)[^/\s]*@", b"", line))
