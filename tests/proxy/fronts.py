"""The two servers of the proxy, behind one interface."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from support.fake_secrets import noise
from support.gate import GateProcess

REAL_KEY = "real-" + noise(40)
GATE_TOKEN = "gate-" + noise(24)
PATHS = {"openai": "/chat/completions", "anthropic": "/v1/messages"}
both_protocols = pytest.mark.parametrize("protocol", list(PATHS))

# The test plays the child's part, with the child's environment, until it closes the child's stdin.
_HOLD = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


class Front:
    def post(self, protocol, body, headers=None, timeout=60, **options):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.request(
            "POST", self.urls[protocol] + PATHS[protocol], headers, data=data, timeout=timeout, **options
        )

    def request(self, method, url, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json", **(headers or {})}
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, url, headers=headers, allow_redirects=False, **options)

    def sdk(self, protocol, **options):
        import anthropic
        import httpx2
        import openai

        client = {"openai": openai.OpenAI, "anthropic": anthropic.Anthropic}[protocol]
        http = httpx2.Client(trust_env=False)
        return client(base_url=self.urls[protocol], api_key=self.token, http_client=http, **options)


class Exec(Front):
    """A running `modelcache exec`. Once it has ended, it has `stderr` and `code`."""

    def __init__(self, project, *flags, env=None):
        self.project, self._flags, self._env = project, flags, env
        self._start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=60)
        finally:
            self.process.kill()
        self.code, self.stderr = self.process.returncode, self._log.read_text(encoding="utf-8")
        assert "Traceback" not in self.stderr, self.stderr

    def again(self):
        """Be a second job that asks the same."""
        self.__exit__()
        self._start()
        return self

    def stored(self):
        return [path.read_text(encoding="utf-8") for path in self.project.entries()]

    def has_entry(self, response):
        return (self.project.cache / f"{key_of(response)}.json").exists()

    def _start(self):
        command = ("exec", *self._flags, "--", sys.executable, "-IS", "-c", _HOLD)
        with tempfile.NamedTemporaryFile(dir=self.project.home, delete=False) as log:
            self._log = Path(log.name)
            self.process = self.project.start(*command, env=self._env, stdin=subprocess.PIPE, stderr=log)
        self.env = json.loads(self.process.stdout.readline() or pytest.fail(self._log.read_text()))
        self.token = self.env["OPENAI_API_KEY"]
        self.urls = {protocol: self.env[f"{protocol.upper()}_BASE_URL"] for protocol in PATHS}
        self.gemini_url = self.env["GOOGLE_GEMINI_BASE_URL"]


class Gate(Front):
    def __init__(self, server):
        self.server, self.token = server, server.token
        self.urls = {"openai": f"{server.url}/v1", "anthropic": server.url}
        self.gemini_url = server.url

    def again(self):
        return self

    def stored(self):
        return [entry.decode() for (entry,) in self.server.query("select entry from responses")]


@contextmanager
def open_gate(project, config="", *flags):
    config = f'[gate]\nmodels = ["anthropic/test-model", "gemini/test-model"]\n{config}'
    with GateProcess(project, *flags, env={"GATE_TOKEN": GATE_TOKEN}, config=config) as server:
        yield Gate(server)


def key_of(response):
    return response.headers["x-modelcache-key"]


def verdict(response):
    return response.headers.get("x-modelcache-reason") or response.headers["x-modelcache"]
