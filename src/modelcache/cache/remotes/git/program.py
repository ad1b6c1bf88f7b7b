"""Running git against a remote: for as long as it makes headway, and with failures put in one safe line."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from modelcache.base.errors import StoreError
from modelcache.cache.remotes import PATIENCE, Address
from modelcache.cache.remotes.git.environment import PARTIAL, basic_login, variables

# A download makes headway with each such step, up to a size that no cache should reach.
STEP_BYTES = 32_000
MAX_DOWNLOAD_BYTES = 4_000_000_000
# Reports of progress are headway too, as while the server packs. But a server could send them without end.
REPORTING_SECONDS = 30.0
MAX_REPORT_BYTES = 1_000_000
# The end of an upload passes in silence: buffers drain, and the server runs its hooks for each ref.
UPLOAD_BYTES_A_SECOND = 100_000
BUFFERED_BYTES = 4_000_000
SECONDS_A_REF = 0.25

_REMEDIES = {
    r"unknown option": "install git 2.29 or later",
    r"error: 30\d": "a login is not sent on after a redirect, so give the final URL, which often ends in .git",
    r"could not read (Username|Password)|Authentication failed|error: 401": (
        "give a valid login, in the URL as USER:TOKEN@ or through a git credential helper"
    ),
    r"Host key verification|Permission denied \(": "check that ssh reaches it without asking anything",
    r"not found|does not appear to be a git repo": "create the repository, or check the URL and the login's access",
    r"mismatched algorithms|hash algorithm": "use a repository in git's default format, SHA-1",
    r"error: 403|rejected|denied|not allowed|read.only": "give the login the right to {action} refs/modelcache/*",
    r"": "check the URL and that the server can be reached",
}


class GitError(StoreError):
    """Git ended by itself. `words` and `output` are as it wrote them, and not safe to show."""

    words = output = ""


class Program:
    def __init__(self, address: Address, env: Mapping[str, str], deadline: Callable[[], float]) -> None:
        self.name = f"the remote cache {address!r}"
        self._env, self._deadline = variables(address, env), deadline
        parts = [*address.login.split(":", 1), basic_login(address)] if address.login else []
        self._secrets = sorted({*parts, *map(unquote, parts)} - {""}, key=len, reverse=True)

    def cat_file(self, repository: Path, option: str, revisions: Collection[str]) -> bytes:
        if not revisions:
            return b""
        with self._started(repository, ("cat-file", "--buffer", option), revisions) as process:
            output, words = process.communicate()
        if process.returncode:
            raise self._failure("cat-file", words.decode(errors="replace"))
        return output

    def transfer(
        self,
        repository: Path,
        *args: str,
        lines: Iterable[str] = (),
        partial: bool = False,
        upload: tuple[int, int] = (0, 0),
    ) -> str:
        """`upload` is how many bytes and refs are to be sent."""
        with self._started(repository, (*PARTIAL, *args) if partial else args, lines) as process:
            streams = _wait(process, repository, self._deadline, *upload)
        if streams is None:
            raise StoreError(
                f"{self.name} made no headway for {PATIENCE:g} seconds; check the URL, the server and the network"
            )
        output, words = (stream.decode(errors="replace") for stream in streams)
        if process.returncode:
            raise self._failure(args[0], words, output)
        return output

    def _failure(self, command: str, words: str, output: str = "") -> GitError:
        words = "\n".join([words, *re.findall(r"^!\t\S+\t(.*)", output, re.MULTILINE)])  # Why a ref was rejected.
        action = "write to" if command == "push" else "read"
        remedy = next(remedy for sign, remedy in _REMEDIES.items() if re.search(sign, words))
        error = GitError(f"cannot {action} {self.name}: {self._cause(words)}; {remedy.format(action=action)}")
        error.words, error.output = words, output
        return error

    def _cause(self, words: str) -> str:
        if re.search("could not read (Username|Password)", words):
            return "the login was refused" if self._secrets else "it asks for a login"
        # The first line that is no report of progress. What the server or ssh says comes before git's own summary.
        noise = r"(remote: *)?($|warning|hint|error: failed to push|Total |Delta |\w+ (objects|deltas):)"
        lines = (line.strip() for line in words.splitlines() if not re.match(noise, line, re.IGNORECASE))
        cause = next(lines, "git gave no reason")
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        cause = re.sub(r"^(remote: |fatal: |error: |unable to access '.*?': )+|(?<=://)[^/\s]*@", "", cause[:1000])
        return "".join(mark if mark.isprintable() else " " for mark in cause[:200]).rstrip(". ")

    @contextmanager
    def _started(
        self, repository: Path, args: Iterable[str], lines: Iterable[str]
    ) -> Iterator[subprocess.Popen[bytes]]:
        with tempfile.TemporaryFile(dir=repository) as given:
            given.write("".join(f"{line}\n" for line in lines).encode())
            given.seek(0)
            try:
                # In a session of its own, git has no terminal to ask at, and can be ended with all of its children.
                process = subprocess.Popen(
                    ["git", f"--git-dir={repository}", *args],
                    env=self._env,
                    stdin=given,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except OSError as error:
                raise StoreError(f"{self.name} needs git, which cannot be run ({error.strerror}); install it") from None
        with process:
            try:
                yield process
            finally:
                if process.returncode is None:
                    _end(process)


def _wait(
    process: subprocess.Popen[bytes], repository: Path, deadline: Callable[[], float], size: int, refs: int
) -> tuple[bytes, bytes] | None:
    """What git wrote to its two streams, or None once it has stopped making headway or is out of time."""
    started = headway_at = time.monotonic()
    reports_count_until = started + REPORTING_SECONDS + size / UPLOAD_BYTES_A_SECOND
    silent_end = min(size, BUFFERED_BYTES) / UPLOAD_BYTES_A_SECOND + refs * SECONDS_A_REF
    steps = reported = 0
    while True:
        has_ended = process.poll() is not None
        try:
            return process.communicate(timeout=0.1)
        except subprocess.TimeoutExpired as so_far:
            output, words = so_far.stdout or b"", so_far.stderr or b""
        if has_ended:  # A shared ssh connection lives on, and keeps the pipes open.
            return output, words
        now, before = time.monotonic(), (steps, reported)
        steps = max(steps, min(_downloaded(repository), MAX_DOWNLOAD_BYTES) // STEP_BYTES)
        reported = len(words) if now < reports_count_until else reported
        if (steps, reported) != before:
            headway_at = now
        patience = PATIENCE + (silent_end if b"Writing objects" in words else 0)
        if now > min(headway_at + patience, deadline()) or len(words) > MAX_REPORT_BYTES:
            return None


def _downloaded(repository: Path) -> int:
    with suppress(FileNotFoundError):  # The file gets its name once it is whole.
        return sum(path.stat().st_size for path in repository.glob("objects/pack/tmp_pack_*"))
    return 0


def _end(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
        return
    # Gently at first, so that a git that writes to a folder takes its locks away.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        time.sleep(0.1)
        os.killpg(process.pid, signal.SIGKILL)
