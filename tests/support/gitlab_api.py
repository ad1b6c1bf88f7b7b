"""A scripted GitLab API on loopback, with one merge request, its notes and a pipeline."""

from itertools import count
from urllib.parse import parse_qs, urlsplit

from support.fake_secrets import noise
from support.model_server import ModelServer, Response

TOKEN = "glpat" + "-" + noise(20)
BOT = 42
PROJECT = "/api/v4/projects/99"
MERGE_REQUEST = "/api/v4/projects/7/merge_requests/3"


class GitLab(ModelServer):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.default = self.serve
        self.notes = []
        self.head = None
        # The pipeline's jobs, newest first, each with its log as `trace`.
        self.jobs = []
        self._ids = count(1)
        self.env = {
            "CI_API_V4_URL": f"{self.origin}/api/v4",
            "CI_PROJECT_ID": "99",  # A fork's.
            "CI_PIPELINE_ID": "5",
            "CI_MERGE_REQUEST_PROJECT_ID": "7",
            "CI_MERGE_REQUEST_IID": "3",
            "GITLAB_TOKEN": TOKEN,
        }

    @property
    def writes(self):
        return [request.method for request in self.requests if request.method != "GET"]

    @property
    def note(self):
        (body,) = (note["body"] for note in self.notes if note["author"]["id"] == BOT)
        return body

    def add(self, body, author=BOT):
        self.notes.append({"id": next(self._ids), "body": body.strip(), "author": {"id": author}, "system": False})
        return self.notes[-1]

    def serve(self, request):
        if request.headers.get("private-token") != TOKEN:
            return Response({"message": "401 Unauthorized"}, 401)
        url = urlsplit(request.path)
        if url.path == "/api/v4/user":
            return Response({"id": BOT})
        if url.path == MERGE_REQUEST:
            return Response({"sha": self.head})
        if url.path == f"{MERGE_REQUEST}/notes":
            return self._page(url.query) if request.method == "GET" else Response(self.add(request.body["body"]), 201)
        if url.path == f"{PROJECT}/pipelines/5/jobs":
            wanted = parse_qs(url.query).get("scope")
            return Response([job for job in self.jobs if not wanted or job["status"] in wanted])
        for job in self.jobs:
            if url.path == f"{PROJECT}/jobs/{job.get('id')}/trace":
                return Response(job["trace"].encode())
        for note in self.notes:
            if url.path == f"{MERGE_REQUEST}/notes/{note['id']}":
                return self._change(note, request)
        return Response({"message": "404 Not found"}, 404)

    def _page(self, query):
        asked = {name: value for name, (value,) in parse_qs(query).items()}
        size, page = min(int(asked.get("per_page", 20)), 100), int(asked.get("page", 1))
        notes = self.notes if asked.get("sort") == "asc" else self.notes[::-1]
        following = str(page + 1) if len(notes) > page * size else ""
        return Response(notes[(page - 1) * size : page * size], headers={"X-Next-Page": following})

    def _change(self, note, request):
        if note["author"]["id"] != BOT:
            return Response({"message": "403 Forbidden"}, 403)
        if request.method == "DELETE":
            self.notes.remove(note)
            return Response(b"", 204)
        note["body"] = request.body["body"].strip()
        return Response(note)
