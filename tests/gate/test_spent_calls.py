"""A failing model that uses up the calls is a failure, and a healthy job that runs out of them is not."""

import sys
import time

import pytest

from modelcache import CallError, Client, UnansweredError
from support.model_server import Response
from support.two_routes import TwoRoutes

EACH = ("--prompt", "Say {{ input }}", "--each", "*.txt")
DOWN = Response({}, 503, {"Retry-After": "0"})
BUSY = Response({}, 429, {"Retry-After": "0"})
QUOTA = Response({"error": {"type": "insufficient_quota"}}, 429)
BROKEN = " "
# It shrugs off every error, and tries each of its questions twice.
CARELESS = """
import os, requests
for number in range(4):
    for _ in range(2):
        body = {"model": "m", "messages": [{"role": "user", "content": str(number)}]}
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        if requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, headers=headers).ok:
            break
"""


@pytest.fixture(autouse=True)
def items(project):
    for number in range(6):
        project.write(f"{number}.txt", f"item {number}")


@pytest.fixture(params=["direct", "gate"])
def way(request, project, start_gate):
    if request.param == "gate":
        project.env["GATE_URL"] = start_gate().url
        del project.env["MODELCACHE_MODEL"]


@pytest.mark.parametrize(("reply", "code", "cause"), [(DOWN, 3, "503"), (BROKEN, 4, "broke its contract")])
def test_every_call_fails(project, model, way, reply, code, cause):
    model.default = reply
    for args in (("--prompt", "Hello", "--max-calls", 1), (*EACH, "--max-calls", 4, "--retries", 5, "--repairs", 5)):
        stderr = project.run(*args, exits=code).stderr
        assert any(cause in line and "is spent" in line for line in stderr.splitlines()), stderr
    assert model.calls == 5


@pytest.mark.parametrize(("reply", "code"), [(DOWN, 3), (BROKEN, 4), (BUSY, 6)])
def test_the_next_try_meets_the_quota(project, model, way, reply, code):
    model.script(reply, QUOTA)
    project.run(*EACH, "--jobs", 1, exits=code)


@pytest.mark.parametrize("through_gate", [False, True])
@pytest.mark.parametrize("jobs", [1, 4])
def test_the_request_that_finds_the_quota_used_up_is_not_charged(project, model, start_gate, through_gate, jobs):
    provider = TwoRoutes(project, model)
    provider.free_calls = 4
    if through_gate:
        project.env["GATE_URL"] = start_gate().url
    project.run(*EACH, "--model", "free,paid", "--jobs", jobs, "--max-calls", 6)
    assert sorted(route for route, _ in provider.take_answered()) == ["free"] * 4 + ["paid"] * 2


@pytest.mark.parametrize("replies", [(BUSY, "fine"), ("fine", BUSY), ("fine", DOWN), ("fine", BROKEN)])
def test_a_healthy_job_that_runs_out_of_calls(project, model, way, replies):
    model.script(*replies)
    project.run(*EACH, "--jobs", 1, "--max-calls", 2, exits=5)


@pytest.mark.parametrize(
    ("replies", "code"),
    [
        ([DOWN], 3),
        (["no JSON"], 4),
        ([{}], 4),
        ([BROKEN], 4),
        ([{}, QUOTA], 4),
        ([{"item1": "fine"}], 5),
        ([{"item1": "fine"}, BUSY], 5),
        ([{"item1": "fine"}, QUOTA], 6),
    ],
)
def test_a_pack(project, model, replies, code):
    model.script(*replies)
    project.run(*EACH, "--pack", "--max-calls", len(replies), exits=code)


@pytest.mark.parametrize(("replies", "code"), [((DOWN, DOWN), 3), ((BUSY, "fine"), 5), (("fine", DOWN), 5)])
def test_exec(project, model, replies, code):
    model.script(*replies)
    result = project.modelcache("exec", "--quiet", "--max-calls", 2, "--", sys.executable, "-c", CARELESS, exits=code)
    assert ("2 calls failed" in result.stderr) == (code == 3)


def test_a_refused_cap_takes_the_only_call(project, model):
    model.default = Response({"error": {"message": "max_tokens must be less than or equal to 8192"}}, 400)
    result = project.run("--prompt", "Hello", "--param", "max_tokens=16000", "--max-calls", 1, exits=3)
    assert "is spent" in result.stderr


def test_threads_that_share_a_client_keep_to_its_max_calls(project, model, way, clients, monkeypatch):
    def slowly_down(_request):
        time.sleep(0.2)  # So that the runs overlap.
        return DOWN

    monkeypatch.chdir(project.path)
    model.default = slowly_down
    with Client(env=project.env, max_calls=5, retries=2) as client:
        runs = [clients.submit(client.run, template=f"Say {number}") for number in range(4)]
        assert all(isinstance(run.exception(), CallError | UnansweredError) for run in runs)
        assert (model.calls, client.calls) == (5, 5)
