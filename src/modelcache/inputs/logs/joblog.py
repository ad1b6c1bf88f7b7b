"""Turns a CI job's raw log into a bounded text that is the same whenever the job fails in the same way."""

from collections import deque
from tempfile import SpooledTemporaryFile
from typing import BinaryIO

from modelcache.inputs.logs.cut_secrets import NamedValues
from modelcache.inputs.logs.errors import GITHUB_ERROR
from modelcache.inputs.logs.excerpt import Excerpt
from modelcache.inputs.logs.terminal import read_lines

_SPOOLED_BYTES = 1_000_000

# GitLab Runner's own sections differ with the runner and the state of its caches, and these cannot fail a job.
_CLEAN_UP = ("archive_cache", "archive_cache_on_failure", "upload_artifacts_on_failure", "cleanup_file_variables")
_SCRIPT = ("step_script", "build_script", "step_run")
_SERVICE_WARNING = b"*** WARNING: Service "
_VERDICT = b"ERROR: Job failed"

# GitHub marks no sections, so a step is known by its first line.
_GITHUB_STEP = b"##[group]Run "
_GITHUB_SET_UP = (b"Current runner version: '", b"Requested labels: ")
_GITHUB_OWN_ACTIONS = tuple(
    _GITHUB_STEP + b"actions/" + action
    for action in (b"checkout@", b"cache@", b"cache/", b"setup-", b"download-artifact@", b"upload-artifact@")
)
_GITHUB_CLEAN_UP = (
    b"Post job cleanup.",
    b"Print service container logs: ",
    b"Stop and remove container: ",
    b"Cleaning up orphan processes",
)
_GITHUB_MARKERS = (_GITHUB_STEP, GITHUB_ERROR, *_GITHUB_SET_UP, *_GITHUB_CLEAN_UP)


class _Job:
    """A log, less the runner's own work around a script that did run."""

    def __init__(self) -> None:
        self.excerpt = Excerpt()
        self.left_out_runner = False
        self._script_began = False
        self._clean_up: str | None = None
        self._warnings: deque[bytes] = deque(maxlen=10)
        self._is_github = False
        # What to go back to if the step in progress, one of GitHub's own, ends without an error.
        self._before_step: Excerpt | None = None

    def add(self, lines: list[bytes]) -> None:
        if self._clean_up:
            self.left_out_runner |= bool(lines)
            self.excerpt.add([line for line in lines if line.startswith(_VERDICT)])
            return
        if self._script_began:
            self.excerpt.add(lines)
            return
        done = 0
        wanted = (_SERVICE_WARNING, *_GITHUB_MARKERS)
        initials = {marker[:1] for marker in wanted}
        for index in [index for index, line in enumerate(lines) if line[:1] in initials and line.startswith(wanted)]:
            self.excerpt.add(lines[done:index])
            done = index
            if lines[index].startswith(_SERVICE_WARNING):
                self._warnings.append(lines[index])
            else:
                self._mark_github(lines[index])
        self.excerpt.add(lines[done:])

    def mark_gitlab(self, edge: str, section: str) -> None:
        if edge == "end":
            self._clean_up = None if section == self._clean_up else self._clean_up
        elif section in _CLEAN_UP:
            self._clean_up = section
        elif section in _SCRIPT and not self._script_began and not self._is_github:
            self._script_began = True
            self.left_out_runner |= len(self.excerpt) > len(self._warnings)
            self.excerpt, self._before_step = Excerpt(), None
            self.excerpt.add(list(self._warnings))

    def finish(self) -> None:
        # A log that holds nothing but the runner's work is kept.
        if self._before_step:
            self._end_step()

    def _mark_github(self, line: bytes) -> None:
        is_first = not self._is_github and not self.excerpt
        self._is_github |= line.startswith((_GITHUB_STEP, GITHUB_ERROR)) or (
            is_first and line.startswith(_GITHUB_SET_UP)
        )
        if line.startswith(GITHUB_ERROR):
            self._before_step = None
        elif self._is_github:  # In any other log, these words are a program's own.
            self._end_step()
            if line.startswith((*_GITHUB_SET_UP, *_GITHUB_OWN_ACTIONS, *_GITHUB_CLEAN_UP)):
                self._before_step = self.excerpt.copy()

    def _end_step(self) -> None:
        if self._before_step is not None:
            self.excerpt, self._before_step = self._before_step, None
            self.left_out_runner = True


def clean_job_log(stream: BinaryIO, name: str = "the log", encoding: str = "utf-8") -> tuple[str, str]:
    """The log's errors and its end as plain text, and a sentence on what was cut ("" if nothing)."""
    with SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
        job, named = _Job(), NamedValues(spool)
        for lines, marker in read_lines(stream, name, encoding):
            job.add(lines)
            named.add(lines)
            if marker:
                job.mark_gitlab(*marker)
        job.finish()
        text, cuts = job.excerpt.finish()
        if said := " and ".join(["the runner's set-up and clean-up"] * job.left_out_runner + cuts):
            text = named.hide_in(text)
    return text and f"{text}\n", said and f"cut {said}"
