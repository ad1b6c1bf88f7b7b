"""One known key of each kind. A failure here means that the release would make users pay for their answers again.

pinned_keys/ has the text whose SHA-256 is each key. Change one only for a fix that CHANGELOG.md names.
"""

import hashlib
import json
from pathlib import Path

import pytest
from proxy.fronts import Exec

from support.gate import GateProcess
from support.repository import Repository, numbered

PINNED = Path(__file__).with_name("pinned_keys")
# The endpoint is in the key, so its port must be fixed. Nothing is sent: every run here is dry or offline.
PROVIDERS = ("OPENAI", "ANTHROPIC", "GEMINI", "OLLAMA", "AZURE", "GROQ")
NOWHERE = {f"{provider}_BASE_URL": "http://127.0.0.1:9/v1" for provider in PROVIDERS}
PROMPT = {
    "system": "Be brief.",
    "prompt": "Say {{ word }} to dev@corp.io in build {{ build }}",
    "parameters": {"temperature": 0, "top_k": 5},
}
PLAIN = ("p.json", "--var", "word=hi", "--volatile", "build=1")
CODE = "def total(items):\n" + numbered(9, "    step") + "    return {}\n"
REVIEW = ("builtin:review", "--diff", "--base", "HEAD~1", "--head", "HEAD")
RUNS = {
    **{provider: (*PLAIN, "--model", f"{provider}/pinned") for provider in ("openai", "anthropic", "gemini", "ollama")},
    "text": ("--prompt", "Summarise: {{ input }}", "--input", "docs/a.md"),
    "secret": ("--prompt", "Check: {{ input }}", "--input", "settings.env"),
    "translate": ("builtin:translate", "--var", "lang=German", "--input", "docs/a.md", "--split", "none"),
    "release-notes": ("builtin:release-notes", "--commits"),
    "job-log": ("builtin:explain-failure", "--job-log", "job.log"),
    "pack": ("builtin:release-notes", "--each", "docs/*.md", "--pack"),
    "diff-of-a-new-file": (*REVIEW, "--exclude", "cart.py"),
    "diff-in-a-function": (*REVIEW, "--exclude", "new.txt"),
    "diff-packed": (*REVIEW, "--exclude", "cart.py", "--each-file", "--pack"),
    "diff-at-azure": (*REVIEW, "--exclude", "cart.py", "--model", "azure/pinned"),
    "diff-at-groq": (*REVIEW, "--exclude", "cart.py", "--model", "groq/pinned"),
}
MESSAGES = {"model": "test-model", "max_tokens": 50, "messages": [{"role": "user", "content": "Say hi"}]}


@pytest.fixture
def project(project):
    project.env |= NOWHERE
    return project


@pytest.mark.parametrize("kind", RUNS)
def test_the_key_of_a_run(project, kind):
    repository = Repository(project)
    files = {"p.json": PROMPT, "docs/a.md": "# Install\n\nRun `make`.\n", "cart.py": CODE.format("sum(items)")}
    files["settings.env"] = "DB_PASSWORD=Xk29fjq8Lm3z\n"
    files["job.log"] = "2027-01-02T10:00:00Z building\nFAIL test_total: expected 3, got 4\n1 failed in 0.31s\n"
    repository.commit(files, "Start")
    repository.git("tag", "v1.0.0")
    repository.commit({"cart.py": CODE.format("sum(items) * 2"), "new.txt": "Hello\n"}, "Double the total")

    explained = project.run(*RUNS[kind], "--explain-key", "--json").json
    pinned = (PINNED / f"{kind}.json").read_bytes().removesuffix(b"\n")
    assert json.loads(explained["canonical"]) == json.loads(pinned)
    assert explained["key"] == hashlib.sha256(pinned).hexdigest()


def test_the_keys_of_exec(project):
    with Exec(project, "--offline") as front:
        keys = {protocol: front.post(protocol, MESSAGES).headers["x-modelcache-key"] for protocol in front.urls}
    assert keys == {
        "openai": "00b8cc12df39e33ece5d641a9916cdf456601772b5b0ae082ee780d91157928d",
        "anthropic": "b12b0c56b17c62d1504b44eac6c093b53f0ccfa349f222f1323c4ac637461b4a",
    }


def test_the_key_of_a_call_to_the_gate(project):
    with GateProcess(project) as gate:
        reply = gate.call("Say hi to dev@corp.io", system="Be brief.", offline=True, status=404)
    assert reply["key"] == "571e298b3b10b4ab84ddf37d06a2c5d4ef9ee66412a0186ce28422a4c0df750f"
