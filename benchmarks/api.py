"""A hit of the Python API beside a hit of DSPy's disk cache, each inside a process that is already running.

    python benchmarks/api.py [cpu]

`cpu` measures CPU time, for a busy machine. MODELCACHE_BENCH_DSPY names the bin folder of a venv that has DSPy.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from harness import REPOSITORY, heading, installed, make_venv, new_project, row, side_by_side
from peers import DSPY, NO_DOWNLOADS, ONLY_LOOPBACK, reply_to

# Bytes in an input, and how many different inputs have that size.
SIZES = {200: 300, 2_000: 300, 20_000: 100, 200_000: 20}
# How the inputs start. One that has something to mask is scanned on every hit.
STARTS = {"": "", ", with an address": "- Thank ops@corp.com\n"}
ROUNDS = 10
# Each script defines `ask_all`, which reads the text of every reply.
RUN = """
from modelcache import Client
def ask_all(texts):
    with Client() as client:  # Opening it and writing the counts for `stats` are part of the time.
        return [client.run("builtin:release-notes", input=text).response["answer"] for text in texts]
"""
RUN_MANY = """
from modelcache import Client
def ask_all(texts):
    with Client() as client:
        return [answer.response["answer"] for answer in client.run_many("builtin:release-notes", inputs=texts)]
"""
DSPY_SETUP = """
import dspy, json, os
dspy.configure_cache(enable_disk_cache=True, enable_memory_cache=False)
model = dspy.LM("openai/test-model", api_base=os.environ["OPENAI_BASE_URL"], api_key="none")
prompt = json.load(open("prompt.json"))
head = prompt["system"] + "\\n\\n" + prompt["prompt"][0]
"""
# DSPy's quickest hit: finished text in, text out.
LM = """
def ask_all(texts):
    return [model(head + "\\n\\n" + text)[0] for text in texts]
"""
# Like `run`, this fills in a prompt and gives the reply's fields.
PREDICT = """
dspy.configure(lm=model)
predict = dspy.Predict(dspy.Signature("changes -> answer", head))
def ask_all(texts):
    return [predict(changes=text).answer for text in texts]
"""
# For each file named on stdin, it prints the seconds that one of its texts took.
LOOP = """
import json, sys, time
clock = getattr(time, sys.argv[1])
for name in sys.stdin:
    texts = json.load(open(name.strip()))
    started = clock()
    replies = ask_all(texts)
    print((clock() - started) / len(texts), flush=True)
    assert all(reply.startswith("This release") for reply in replies)
"""


def change_list(size: int, chance: random.Random) -> str:
    subjects = ("the exporter", "date parsing", "the settings page", "CSV import", "search results", "the login form")
    actions = ("Fix a crash in", "Speed up", "Add tests for", "Document", "Handle empty rows in", "Refactor")
    lines = (f"- {chance.choice(actions)} {chance.choice(subjects)} (#{chance.randrange(9999)})\n" for _ in range(size))
    return "".join(next(lines) for _ in range(size // 20))[:size]


def measure(clock: str, ours: str, theirs: str) -> None:
    with new_project() as (project, model), ExitStack() as stack:
        model.default = reply_to
        project.write("prompt.json", (REPOSITORY / "prompts/release-notes/v1.json").read_bytes())
        options = {"cwd": project.path, "env": project.env | NO_DOWNLOADS, "text": True, "bufsize": 1}
        options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        scripts = [(ours, RUN), (ours, RUN_MANY), (theirs, DSPY_SETUP + LM), (theirs, DSPY_SETUP + PREDICT)]
        workers = [
            stack.enter_context(subprocess.Popen([f"{programs}/python", "-c", script + LOOP, clock], **options))
            for programs, script in scripts
        ]

        def turn_of(worker: subprocess.Popen[str]) -> float:
            worker.stdin.write("inputs.json\n")
            return float(worker.stdout.readline())

        names = "`run`", "`run_many`, per input", "`dspy.LM`", "`dspy.Predict`"
        heading(f"A hit in process, beside {DSPY}", *names, "`LM` over `run`", "`Predict` over `run`")
        chance = random.Random(0)
        for (kind, start), (size, count) in product(STARTS.items(), SIZES.items()):
            project.write("inputs.json", json.dumps([start + change_list(size, chance) for _ in range(count)]))
            before = model.calls
            costs = side_by_side(ROUNDS, *(lambda worker=worker: turn_of(worker) for worker in workers))
            assert model.calls - before == 3 * count, "the inputs must differ, and every timed run must be a hit"
            row(
                f"{size:,} B{kind}",
                *(f"{cost * 1e6:,.0f} µs" for cost in costs),
                *(f"{cost / costs[0]:.1f}x" for cost in costs[2:]),
            )


def main() -> None:
    clock = "process_time" if sys.argv[1:] == ["cpu"] else "perf_counter"
    with installed() as ours, tempfile.TemporaryDirectory() as folder:
        theirs = os.environ.get("MODELCACHE_BENCH_DSPY") or make_venv(Path(folder), DSPY)
        subprocess.run([*ONLY_LOOPBACK, sys.executable, __file__, "measure", clock, ours, theirs], check=True)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["measure"] else main()
