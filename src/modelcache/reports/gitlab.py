"""The notes of the merge request that a GitLab job runs for."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from modelcache.base.errors import CallError, ModelcacheError, UsageError
from modelcache.base.retries import TryAgain, with_retries
from modelcache.base.urls import checked_header_value, split_base_url
from modelcache.base.wording import option
from modelcache.inputs.pipelines import read_pipeline
from modelcache.reports.markdown import code
from modelcache.reports.note import MARKER_START, OUTDATED, folded, mark
from modelcache.upstream.transport import Response, Transport, TransportError

_TIMEOUT = 30.0
_RETRIES = 2
_PAGE_SIZE, _MAX_PAGES = 100, 100
_REMEDIES = {
    401: "set GITLAB_TOKEN to an access token that has not expired; the job token cannot write notes",
    403: "give GITLAB_TOKEN the api scope and at least the Reporter role",
    404: "check that GITLAB_TOKEN has access to the project",
}


def why_no_note(env: Mapping[str, str]) -> str:
    """Empty if the job must post one. A branch pipeline need not, so it passes without the token."""
    if "CI_API_V4_URL" not in env:
        raise UsageError(
            f"{option('comment')} needs a GitLab job, and CI_API_V4_URL is not set; "
            f"elsewhere, use {option('markdown')} FILE"
        )
    if "CI_MERGE_REQUEST_IID" in env:
        return ""
    if "CI_OPEN_MERGE_REQUESTS" not in env:
        return "this pipeline has no open merge request"
    return "" if "GITLAB_TOKEN" in env else "this branch pipeline has no GITLAB_TOKEN"


def _path_of_merge_request(env: Mapping[str, str]) -> str:
    if number := env.get("CI_MERGE_REQUEST_IID"):
        # In a fork's pipeline the merge request belongs to another project than the job.
        project = env.get("CI_MERGE_REQUEST_PROJECT_ID") or env.get("CI_PROJECT_ID")
    else:
        # A branch pipeline knows its merge requests only as a list of PROJECT!NUMBER, newest first.
        project, _, number = env["CI_OPEN_MERGE_REQUESTS"].partition(",")[0].rpartition("!")
    if not project:
        raise UsageError(f"{option('comment')} needs CI_MERGE_REQUEST_PROJECT_ID; run it in a merge request pipeline")
    return f"/projects/{quote(project, '')}/merge_requests/{quote(number, '')}"


class MergeRequest:
    """Making one checks the token. That goes to CI_API_V4_URL alone: no redirect or link in a reply is followed."""

    def __init__(self, env: Mapping[str, str]) -> None:
        if "GITLAB_TOKEN" not in env:
            raise UsageError(
                f"{option('comment')} needs GITLAB_TOKEN, since the job token cannot write notes; "
                "set it to an access token with the api scope, in a CI/CD variable that is not protected"
            )
        self._path = _path_of_merge_request(env)
        project, pipeline = (quote(env.get(name, ""), "") for name in ("CI_PROJECT_ID", "CI_PIPELINE_ID"))
        self._jobs_path = f"/projects/{project}/pipelines/{pipeline}/jobs"
        self._api = split_base_url(env["CI_API_V4_URL"], "CI_API_V4_URL")[0]
        token = checked_header_value(env["GITLAB_TOKEN"], "GITLAB_TOKEN")
        self._headers = {"private-token": token, "content-type": "application/json"}
        self._transport = Transport(env, extra_ca_file=env.get("CI_SERVER_TLS_CA_FILE"))
        self._commit = read_pipeline(env).head
        self._job, self._run = mark("job", env.get("CI_JOB_NAME", "")), mark("run", env.get("CI_JOB_ID", ""))
        self._user = with_retries(lambda _: self._read("/user", dict)[0].get("id"), _RETRIES)
        with_retries(lambda _: self._read(f"{self._path}/notes?per_page=1", list), _RETRIES)

    def keep_note(self, marker: str, body: str, *, has_started: bool) -> str:
        """Make `body` the one note of this user that starts with `marker`, and say what that took."""
        # A run that could not start may have a misspelt name, so its note holds only until the job runs again.
        holds_for = mark("commit", self._commit) if has_started else self._run
        ending = f"\n\nFor commit {code(self._commit[:8])}." if self._commit else ""
        body = marker + self._job + holds_for + body.removeprefix(marker) + ending
        # Every attempt looks again, so a post that arrived although its reply was lost is not repeated.
        return with_retries(lambda _: self._keep_note(marker, body), _RETRIES)

    def _keep_note(self, marker: str, body: str) -> str:
        path = f"{self._path}/notes"
        # Oldest first, so that a note which arrives meanwhile shifts no page.
        listed = self._listed(path, "order_by=created_at&sort=asc&")
        notes = {note["id"]: note["body"] for note in listed if self._is_ours(note)}
        first, *duplicates = sorted(number for number, text in notes.items() if text.startswith(marker)) or [None]
        is_current = first is not None and notes[first].strip() == body.strip()
        orphans = self._orphans({number: text for number, text in notes.items() if not text.startswith(marker)})
        if notes and (duplicates or orphans or not is_current) and self._has_moved_on():
            return "left the merge request's notes alone, since this job is not for the latest commit"
        if first is None:
            self._send("POST", path, body)
        elif not is_current:
            self._send("PUT", f"{path}/{first}", body)
        with suppress(UsageError):  # Another job may have removed one meanwhile.
            for number in orphans:
                self._send("PUT", f"{path}/{number}", folded(notes[number]))
            for duplicate in duplicates:  # Two jobs that ran at once have each posted one.
                self._send("DELETE", f"{path}/{duplicate}")
        if is_current:
            return "the merge request note is up to date"
        return f"{'posted' if first is None else 'updated'} the merge request note"

    def _orphans(self, notes: Mapping[int, str]) -> list[int]:
        """Those for earlier commits that no other job of this pipeline will renew, as after a prompt or job is renamed.

        One that this job goes on to renew is among them, and is out of date until then.
        """
        commit, earlier = mark("commit", self._commit), {}
        for number, text in notes.items():
            marks, _, rest = text.partition("\n\n")
            if commit not in marks and self._run not in marks and not rest.startswith(OUTDATED):
                earlier[number] = marks
        if any(self._job not in marks for marks in earlier.values()):
            with suppress(ModelcacheError, TryAgain, LookupError, TypeError):  # In doubt, other jobs' notes stay.
                others = {mark("job", str(job["name"])) for job in self._listed(self._jobs_path)} - {self._job}
                return [number for number, marks in earlier.items() if not any(job in marks for job in others)]
        return [number for number, marks in earlier.items() if self._job in marks]

    def _is_ours(self, note: Any) -> bool:
        """Anyone can copy the marker into a note of their own."""
        match note:
            case {"system": True}:
                return False
            case {"id": int(), "body": str(body), "author": {"id": author}}:
                return bool(author == self._user) and body.startswith(MARKER_START)
        return False

    def _has_moved_on(self) -> bool:
        with suppress(ModelcacheError, TryAgain):  # In doubt, the latest run wins.
            return bool(self._commit) and self._read(self._path, dict)[0].get("sha") not in (None, self._commit)
        return False

    def _listed(self, path: str, order: str = "") -> Iterator[Any]:
        for page in range(1, _MAX_PAGES + 1):
            entries, response = self._read(f"{path}?{order}per_page={_PAGE_SIZE}&page={page}", list)
            yield from entries
            # GitLab drops hidden notes after it has cut the pages, so a short page need not be the last.
            if not response.headers.get("x-next-page", len(entries) >= _PAGE_SIZE):
                return
        raise UsageError(
            f"{option('comment')}: {path} has over {_MAX_PAGES * _PAGE_SIZE:,} entries, which is the limit"
        )

    def _read(self, path: str, kind: type) -> tuple[Any, Response]:
        response = self._send("GET", path)
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(response.body), kind):
                return value, response
        raise CallError(f"{option('comment')}: {self._api} does not answer as GitLab's API does; check CI_API_V4_URL")

    def _send(self, method: str, path: str, body: str | None = None) -> Response:
        data = None if body is None else json.dumps({"body": body}).encode()
        try:
            response = self._transport.request(
                method, self._api + path, headers=self._headers, data=data, timeout=_TIMEOUT
            )
        except TransportError as error:
            failure = CallError(f"{option('comment')}: {error}")
            raise (TryAgain(failure) if error.retryable else failure) from None
        if response.status < 300:
            return response
        # The reply is not quoted: a proxy's error page can repeat the request's headers.
        problem = f"{option('comment')}: GitLab answered {response.status} to {method} {path.partition('?')[0]}"
        if response.status == 429 or response.status >= 500:
            raise TryAgain(CallError(f"{problem}; retry the job later"))
        raise UsageError(f"{problem}; {_REMEDIES.get(response.status, 'check CI_API_V4_URL')}")
