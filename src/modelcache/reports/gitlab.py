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
from modelcache.reports.note import MARKER_START, UNSTARTED, in_doubt, job_mark, unstarted_mark
from modelcache.upstream.transport import Response, Transport, TransportError

_TIMEOUT = 30.0
_RETRIES = 2
_PAGE_SIZE, _MAX_PAGES = 100, 100
_LEFT_ALONE = "left the merge request note alone, since this job is not for the latest commit"
_REMEDIES = {
    401: "set GITLAB_TOKEN to an access token that has not expired; the job token cannot write notes",
    403: "give GITLAB_TOKEN the api scope and at least the Reporter role",
    404: "check that GITLAB_TOKEN has access to the project",
}


def in_merge_request(env: Mapping[str, str]) -> bool:
    if "CI_API_V4_URL" not in env:
        raise UsageError(
            f"{option('comment')} needs a GitLab job, and CI_API_V4_URL is not set; "
            f"elsewhere, use {option('markdown')} FILE"
        )
    return "CI_MERGE_REQUEST_IID" in env


class MergeRequest:
    """Making one checks the token. That goes to CI_API_V4_URL alone: no redirect or link in a reply is followed."""

    def __init__(self, env: Mapping[str, str]) -> None:
        if "GITLAB_TOKEN" not in env:
            raise UsageError(
                f"{option('comment')} needs GITLAB_TOKEN, since the job token cannot write notes; "
                "set it to an access token with the api scope, in a CI/CD variable that is not protected"
            )
        # In a fork's pipeline the merge request belongs to another project than the job.
        if not (project := env.get("CI_MERGE_REQUEST_PROJECT_ID") or env.get("CI_PROJECT_ID")):
            raise UsageError(
                f"{option('comment')} needs CI_MERGE_REQUEST_PROJECT_ID; run it in a merge request pipeline"
            )
        self._path = f"/projects/{quote(project, '')}/merge_requests/{quote(env['CI_MERGE_REQUEST_IID'], '')}"
        self._api = split_base_url(env["CI_API_V4_URL"], "CI_API_V4_URL")[0]
        token = checked_header_value(env["GITLAB_TOKEN"], "GITLAB_TOKEN")
        self._headers = {"private-token": token, "content-type": "application/json"}
        self._transport = Transport(env, extra_ca_file=env.get("CI_SERVER_TLS_CA_FILE"))
        self._commit = read_pipeline(env).head
        self._job, self._unstarted = job_mark(env.get("CI_JOB_NAME", "")), unstarted_mark(env.get("CI_JOB_ID", ""))
        self._user = with_retries(lambda _: self._read("/user", dict)[0].get("id"), _RETRIES)
        with_retries(lambda _: self._read(f"{self._path}/notes?per_page=1", list), _RETRIES)

    def keep_note(self, marker: str, body: str, why_unstarted: str = "") -> str:
        """Make `body` the one note of this user that starts with `marker`, and say what that took."""
        body = marker + self._job + self._unstarted * bool(why_unstarted) + body.removeprefix(marker)
        # Every attempt looks again, so a post that arrived although its reply was lost is not repeated.
        return with_retries(lambda _: self._keep_note(marker, body, why_unstarted), _RETRIES)

    def _keep_note(self, marker: str, body: str, why_unstarted: str) -> str:
        ours = {note["id"]: note["body"] for note in self._notes() if self._is_ours(note)}
        notes = {number: text for number, text in ours.items() if text.startswith(marker)}
        marks = {number: line for number, text in ours.items() if self._job in (line := text.partition("\n")[0])}
        if not notes and why_unstarted and (answered := [number for number in marks if UNSTARTED not in marks[number]]):
            return self._cast_doubt({number: ours[number] for number in answered}, why_unstarted)
        # The note of an earlier job that could not start, perhaps under a misspelt name, gives way to this one.
        notes = notes or {
            number: ours[number] for number, line in marks.items() if UNSTARTED in line and self._unstarted not in line
        }
        if not notes:
            self._send("POST", f"{self._path}/notes", body)
            return "posted the merge request note"
        first, *duplicates = sorted(notes)
        is_current = notes[first].strip() == body.strip()
        if (duplicates or not is_current) and self._has_moved_on():
            return _LEFT_ALONE
        if not is_current:
            self._send("PUT", f"{self._path}/notes/{first}", body)
        for duplicate in duplicates:  # Two jobs that ran at once have each posted one.
            with suppress(UsageError):  # Both may remove it, too.
                self._send("DELETE", f"{self._path}/notes/{duplicate}")
        return "the merge request note is up to date" if is_current else "updated the merge request note"

    def _cast_doubt(self, notes: Mapping[int, str], why: str) -> str:
        if self._has_moved_on():
            return _LEFT_ALONE
        for number, text in notes.items():
            if (body := in_doubt(text, why)) != text:
                self._send("PUT", f"{self._path}/notes/{number}", body)
        return "put the failure above this job's earlier notes on the merge request"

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

    def _notes(self) -> Iterator[Any]:
        # Oldest first, so that a note which arrives meanwhile shifts no page.
        query = f"order_by=created_at&sort=asc&per_page={_PAGE_SIZE}"
        for page in range(1, _MAX_PAGES + 1):
            notes, response = self._read(f"{self._path}/notes?{query}&page={page}", list)
            yield from notes
            # GitLab drops hidden notes after it has cut the pages, so a short page need not be the last.
            if not response.headers.get("x-next-page", len(notes) >= _PAGE_SIZE):
                return
        raise UsageError(
            f"{option('comment')}: the merge request has over {_MAX_PAGES * _PAGE_SIZE:,} notes, which is the limit"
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
