"""What a client's own requests spend and save, under `exec` and at the gate."""

import pytest
from proxy.embedder import embedding
from proxy.fronts import Exec
from proxy.wire import message, question, stream, text_events, tool_call

from support.fake_secrets import tokens
from support.model_server import Response, completion


def stats(project, front):
    """Once the front has ended, and so has written its counts."""
    if isinstance(front, Exec):
        front.again()
        return project.modelcache("stats", "--json").json
    front.server.stop()
    return project.modelcache("stats", "--json", "--db", front.server.db).json


def sums(cost):
    return [cost[name] for name in ("calls", "input_tokens", "output_tokens", "unmeasured")]


def test_every_reply_is_paid_for_whatever_becomes_of_it(project, model, front):
    openai = [
        completion("half", finish_reason="length"),
        Response({}, 503),
        tool_call("{}", name="not_asked_for"),
        completion(None, refusal="no"),
        completion(f"Use {tokens()[0][1]}"),
        stream(*text_events("openai", "no usage")),
    ]
    broken = stream(*text_events("anthropic", "bro", "ken")[:-2])
    for protocol, replies in {
        "openai": openai,
        "anthropic": [message("half", stop_reason="max_tokens"), broken],
    }.items():
        for number, reply in enumerate(replies):
            model.script(reply)
            body = question(f"number {number}", stream="event-stream" in str(reply.headers))
            front.post(protocol, body, {"x-stainless-retry-count": "1"})
    incomplete = {"status": "incomplete", "output": [], "usage": {"input_tokens": 100, "output_tokens": 50}}
    model.script(Response(incomplete))
    front.request("POST", front.urls["openai"] + "/responses", json={"model": "test-model", "input": "Hi"})
    for _ in range(3):
        front.post("openai", question("again"))
        front.again()

    data = stats(project, front)
    spent = {name: sums(each["spent"]) for name, each in data["by_model"].items()}
    assert spent == {"openai/test-model": [7, 5 * 11 + 100, 5 * 7 + 50, 1], "anthropic/test-model": [2, 22, 8, 0]}
    assert sums(data["by_model"]["openai/test-model"]["saved"]) == [2, 22, 14, 0]


def test_embeddings_save_a_call_only_when_all_are_found(project, model, front):
    model.default = embedding()
    project.configure('[routes."openai/test-model"]\nmodel = "openai/test-model"\nprice = { input = 1, output = 0 }')
    for inputs in (["a b", "c"], ["a b", "c"], ["a b", "d e f"]):
        front.request("POST", front.urls["openai"] + "/embeddings", json={"model": "test-model", "input": inputs})
    model.script(embedding(change=lambda reply: reply["data"].clear()))
    front.request("POST", front.urls["openai"] + "/embeddings", json={"model": "test-model", "input": "g"})
    data = stats(project, front)
    assert (sums(data["spent"]), sums(data["saved"])) == ([3, 7, 0, 0], [1, 5, 0, 0])
    assert (data["hits"], data["misses"]) == (3, 4)
    assert (data["spent"]["cost"], data["saved"]["cost"]) == pytest.approx((7e-6, 5e-6))


def test_a_request_that_is_passed_on_counts_if_it_was_paid_for(project, model, running):
    model.default = completion("text")
    for method in ("POST", "GET"):
        running.request(method, running.urls["openai"] + "/completions", json={"model": "m", "prompt": "Hi"})
    assert sums(stats(project, running)["by_model"]["openai/test-model-1"]["spent"]) == [1, 11, 7, 0]
