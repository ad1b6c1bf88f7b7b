"""A real model behind llama.cpp's server, on loopback."""

import os
import re
import secrets
import subprocess
import time
from contextlib import contextmanager

import pytest
import requests

from support import tools
from support.real import missing

MODEL = "smol"

# Put this mark on every test that uses `llama`. They then run in one worker, which starts the only server.
one_server = pytest.mark.xdist_group("llama")


def model_file():
    return os.environ.get("MODELCACHE_TEST_GGUF") or missing("no real model; run the tests under scripts/with-tools")


class LlamaServer:
    def __init__(self, origin, key):
        self.origin = origin
        self.url = f"{origin}/v1"
        self.key = key

    def env(self, provider):
        """The variables that lead modelcache, or the provider's SDK, here. `provider` is openai or anthropic."""
        return {
            "MODELCACHE_MODEL": f"{provider}/{MODEL}",
            f"{provider.upper()}_BASE_URL": {"openai": self.url, "anthropic": self.origin}[provider],
            f"{provider.upper()}_API_KEY": self.key,
        }

    def tokens_generated(self):
        """The server's own count, since it started."""
        metrics = self._get("/metrics").text
        return float(re.search(r"^llamacpp:tokens_predicted_total (\S+)", metrics, re.MULTILINE)[1])

    def is_ready(self):
        return self._get("/health").ok

    def _get(self, path):
        with requests.Session() as session:
            session.trust_env = False
            return session.get(self.origin + path, headers={"Authorization": f"Bearer {self.key}"}, timeout=60)


@contextmanager
def serve(log_path):
    key = secrets.token_hex()
    command = [tools.find("llama-server"), "--model", model_file(), "--alias", MODEL, "--api-key", key]
    command += ["--host", "127.0.0.1", "--port", "0", "--offline", "--no-ui", "--metrics"]
    # Greedy decoding keeps replies steady; a second thread would only wait for a core that other tests are using.
    command += ["--temp", "0", "--threads", "1", "--parallel", "1", "--ctx-size", "2048"]
    with log_path.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log, env={}) as process:
        try:
            yield _wait_until_ready(process, log_path, key)
        finally:
            process.kill()


def _wait_until_ready(process, log_path, key):
    deadline = time.monotonic() + 120
    while True:
        log = log_path.read_text(errors="replace")
        address = re.search(r"listening on (http://127\.0\.0\.1:\d+)\s", log)
        if address and (server := LlamaServer(address[1], key)).is_ready():
            return server
        assert process.poll() is None and time.monotonic() < deadline, f"llama-server did not start:\n{log}"
        time.sleep(0.05)
