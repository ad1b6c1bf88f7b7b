"""A warm hit as a whole process beside its peers, and the cost of installing each."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ONLY_LOOPBACK, REPOSITORY, heading, make_venv, ms, new_project, row, side_by_side, timed

from support.gate import GateProcess
from support.model_server import Received, Response

DSPY = "dspy==3.5.1"
DSPY_SCRIPT = """
import os, dspy
model = dspy.LM("openai/test-model", api_base=os.environ["OPENAI_BASE_URL"], api_key="none")
print(model(open("changes.txt").read())[0])
"""
GATE_SCRIPT = """
import sys, requests
reply = requests.post(sys.argv[1] + "/call", json={"prompt": open("changes.txt").read()}, timeout=60)
print(reply.json()["response"])
"""
# Otherwise LiteLLM, which DSPy can load, downloads a price list as it starts.
NO_DOWNLOADS = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
NOTES = ("run", "builtin:release-notes", "--input", "changes.txt")
REPLY = "This release fixes a crash in the exporter, and speeds up search. " * 6


def reply_to(request: Received) -> object:
    """DSPy asks through the Responses API."""
    if not request.path.endswith("/responses"):
        return {"answer": REPLY}
    text = f"<answer>\n{REPLY}\n</answer>" if b"<answer>" in request.raw else REPLY
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    return Response({"id": "r1", "model": "test-model-1", "status": "completed", "output": [message], "usage": usage})


def megabytes(folder: Path) -> float:
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 1e6


def install(name: str, folder: Path, requirement: str | Path, empty: Path) -> Path:
    started = time.perf_counter()
    programs = make_venv(folder, "--no-cache-dir", requirement)
    row(name, f"{time.perf_counter() - started:.0f} s", f"{megabytes(folder) - megabytes(empty):.1f} MB")
    return programs


def measure(ours: Path, theirs: Path, script: Path) -> None:
    with new_project() as (project, model), GateProcess(project) as gate:
        model.default = reply_to
        project.git("init")
        project.write("changes.txt", "".join(f"- Fix problem {number} in the exporter\n" for number in range(20)))
        project.git("add", "changes.txt")
        contenders = {
            "modelcache": timed(project, ours / "modelcache", *NOTES),
            "modelcache, `CI=true`": timed(project, ours / "modelcache", *NOTES, env={"CI": "true"}),
            "modelcache with `GATE_URL`": timed(project, ours / "modelcache", *NOTES, env={"GATE_URL": gate.url}),
            "a `requests` script and a warm gate": timed(project, script / "python", "-c", GATE_SCRIPT, gate.url),
            DSPY: timed(project, theirs / "python", "-c", DSPY_SCRIPT, env=NO_DOWNLOADS),
        }
        costs = side_by_side(20, *contenders.values())
        assert model.calls == 4, "every timed run must be a hit"

    heading("Warm hit, in a git repository", "Time", "Against modelcache with `CI=true`")
    for name, cost in zip(contenders, costs, strict=True):
        row(name, ms(cost), f"{cost / costs[1]:.1f}x")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        heading("Cold `pip install`", "Time, with making the venv", "Added to an empty venv")
        empty = make_venv(Path(folder, "empty")).parent
        ours = install("modelcache", Path(folder, "ours"), REPOSITORY, empty)
        theirs = install(DSPY, Path(folder, "dspy"), DSPY, empty)
        script = install("requests", Path(folder, "script"), "requests", empty)
        subprocess.run([*ONLY_LOOPBACK, sys.executable, __file__, ours, theirs, script], check=True)


if __name__ == "__main__":
    measure(*map(Path, sys.argv[1:])) if sys.argv[1:] else main()
