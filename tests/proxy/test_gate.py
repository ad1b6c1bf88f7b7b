"""What the gate adds to the proxy: its route list, namespaces, quota and shared calls."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import wire
from proxy.fronts import GATE_TOKEN, REAL_KEY, Exec, both_protocols, open_gate, verdict
from proxy.wire import question, saying, text_of

from support.gate import HeldReply, wait_until
from support.model_server import Response, completion
from support.two_routes import DOWN, ROUTES, TOO_LONG, USED_UP

OTHER_TOKEN = "other-" + GATE_TOKEN[::-1]
OTHER_TEAM = f'[gate.tokens.other]\ntoken = "{OTHER_TOKEN}"\ndaily_calls = 1\n'
AS_OTHER = {"Authorization": f"Bearer {OTHER_TOKEN}"}


@pytest.fixture
def gate(project):
    with open_gate(project) as gate:
        yield gate


def test_every_name_of_a_route_leads_to_one_entry(gate, model):
    names = ("free-default", "openai/test-model", "test-model")
    responses = [gate.post("openai", question(model=name)) for name in names]

    assert list(map(verdict, responses)) == ["new", "hit", "hit"]
    assert [request.body for request in model.requests] == [question()]
    assert gate.server.get("/responses/" + responses[0].headers["x-modelcache-key"]).json()["response"]["choices"]
    assert (gate.server.metric('requests_total{reason="hit"}'), gate.server.metric("model_calls_total")) == (3, 1)


def test_hit_depends_on_headers_and_the_database(gate):
    assert [verdict(gate.post("anthropic", question())) for _ in range(3)] == ["new", "hit", "hit"]
    assert verdict(gate.post("openai", question())) == "new"
    assert verdict(gate.post("anthropic", question(), params={"beta": "true"})) == "new"
    for name in ("anthropic-beta", "x-modelcache-model-version"):
        assert verdict(gate.post("anthropic", question(), {name: "1"})) == "new"
    gate.server.query("delete from responses")
    assert verdict(gate.post("anthropic", question())) == "new"


def test_nothing_gets_round_the_route_list(gate, model):
    refused = [question(model=name) for name in ("other", "openai/other", "anthropic/test-model", None, ["test-model"])]
    refused += [question(**{name: "other"}) for name in ("Model", "models", "api_base", "extra_body", "STREAM")]
    refused += [question(tools=[{"type": "advisor", "model": "other"}]), question(stream="yes")]
    refused += [b'{"model": "other", "model": "test-model"}', b"[]", b"\xff", b"[" * 10_000]
    for body in refused:
        response = gate.post("openai", body)
        assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error"), body
    assert gate.post("anthropic", question(model="free-default")).json()["type"] == "error"
    assert model.calls == 0

    headers = {"x-portkey-provider": "other", "OpenAI-Project": "other", "Cookie": "other"}
    gate.post("openai", question(), headers, params={"model": "other"})
    assert "other" not in f"{model.requests[0].path} {model.requests[0].headers}"


def test_token_of_the_client_never_goes_upstream(gate, model):
    assert gate.post("openai", question(user=GATE_TOKEN)).status_code == 400
    assert gate.post("anthropic", question(), {"anthropic-beta": GATE_TOKEN}).status_code == 400
    gate.post("anthropic", question(), {"x-api-key": GATE_TOKEN, "api-key": GATE_TOKEN})
    (sent,) = model.requests
    assert GATE_TOKEN not in str(sent.headers) + gate.server.log and sent.headers["x-api-key"] == REAL_KEY


def test_namespaces_share_nothing_and_only_misses_cost_quota(project, model):
    with open_gate(project, OTHER_TEAM) as gate:
        gate.post("openai", question())
        theirs = [gate.post("openai", question(text), AS_OTHER) for text in ("Hello", "Hello", "More")]
    assert [verdict(response) for response in theirs] == ["new", "hit", "new"]
    assert text_of(theirs[1]) == "reply 2"
    assert (theirs[2].status_code, theirs[2].headers["x-should-retry"], model.calls) == (429, "false", 2)


def test_rate_limit_turns_away_what_would_wait_too_long(project, model):
    with open_gate(project, "", "--rpm", "0.01") as gate:
        first, second = (gate.post("openai", question(text)) for text in "ab")
    assert (first.status_code, second.status_code, model.calls) == (200, 503, 1)


def test_identical_requests_in_flight_make_one_call(gate, model):
    model.delay = 0.3
    with ThreadPoolExecutor(20) as pool:
        responses = list(pool.map(lambda n: gate.post("openai", question(stream=n % 2 == 0)), range(20)))
    assert {text_of(response) for response in responses} == {"reply 1"} and model.calls == 1


@both_protocols
@pytest.mark.parametrize("status", [400, 429, 500])
def test_identical_requests_share_one_failure_which_is_then_forgotten(gate, model, protocol, status):
    body = {"error": {"message": "not now"}}
    with ThreadPoolExecutor(10) as pool, HeldReply(Response(body, status, {"Retry-After": "7"})) as failure:
        model.script(failure)
        asked = [pool.submit(gate.post, protocol, question()) for _ in range(10)]
        wait_until(lambda: gate.server.metric("waiting_requests") == 9)
    for response in (each.result() for each in asked):
        assert (response.status_code, response.json(), response.headers["retry-after"]) == (status, body, "7")
    assert model.calls == 1
    assert text_of(gate.post(protocol, question())) == "reply 2"


def test_schema_that_never_finishes_stalls_nobody(gate, model):
    schema = {"type": "string", "pattern": "^(a+)+$"}
    slow = question(response_format={"type": "json_schema", "json_schema": {"schema": schema}})
    model.script(completion(f'"{"a" * 60}b"'))
    with ThreadPoolExecutor() as pool:
        checked = pool.submit(gate.post, "openai", slow)
        model.wait_for_calls(1)
        assert gate.post("openai", question()).ok and not checked.done()
    assert checked.result().ok and "cannot be checked" in checked.result().headers["x-modelcache-detail"]


def test_oversized_body_reaches_no_upstream(gate, model):
    response = gate.post("openai", question("x" * 8_000_000))
    assert (response.status_code, model.calls) == (413, 0) and "8 MB" in response.json()["error"]["message"]


def test_large_request_and_reply_hit_too(gate, model):
    model.script("word " * 100_000)
    assert [verdict(gate.post("openai", question("word " * 100_000))) for _ in range(2)] == ["new", "hit"]


def test_stream_whose_client_left_is_stored_before_the_gate_stops(gate, model):
    events, go_on = wire.text_events("openai", "Hi"), threading.Event()

    def pieces():
        yield events[0]
        assert go_on.wait(60)
        yield from events[1:]

    model.script(Response(pieces(), headers=wire.SSE))
    gate.post("openai", question(stream=True), stream=True).close()
    gate.server.process.terminate()
    wait_until(lambda: "stopping" in gate.server.log)
    threading.Timer(0.5, go_on.set).start()

    assert gate.server.process.wait(60) == 0 and len(gate.stored()) == 1


def votes(gate, job, count):
    url = f"{gate.server.url}/jobs/{job}/v1/chat/completions"
    return [gate.request("POST", url, json=question(), timeout=60) for _ in range(count)]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_jobs_identical_requests_each_have_an_answer_on_any_replica(project, model, kind, request):
    project.env["GATE_DB"] = request.getfixturevalue("postgres").new_database() if kind == "postgres" else "gate.db"
    model.script(saying("reply 1"), Response({}, 500))
    with open_gate(project) as gate, open_gate(project) as replica:
        first, failed, second, third = *votes(gate, 41, 2), *votes(replica, 41, 1), *votes(gate, 41, 1)
        with ThreadPoolExecutor(3) as pool:
            rerun = [each for (each,) in pool.map(lambda front: votes(front, 42, 1), (gate, replica, gate))]
        assert text_of(gate.post("openai", question())) == "reply 1"
    answers = ["reply 1", "reply 3", "reply 4"]
    assert failed.status_code == 500 and [*map(text_of, (first, second, third))] == answers
    assert sorted(map(text_of, rerun)) == answers and model.calls == 4


def test_votes_under_exec_stay_apart_at_the_gate(project, gate, model):
    env = {"OPENAI_BASE_URL": gate.urls["openai"], "OPENAI_API_KEY": GATE_TOKEN}
    for folder in ("one", "other"):
        with Exec(project, "--cache-dir", folder, env=env) as front:
            assert [text_of(front.post("openai", question())) for _ in range(2)] == ["reply 1", "reply 2"]
    assert [text_of(each) for each in votes(gate, 41, 2)] == ["reply 1", "reply 2"]
    assert "x-modelcache-repeat" not in model.requests[1].headers


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_miss_goes_down_the_list_of_routes_and_any_routes_hit_counts(project, model, is_streamed):
    def ask(text, name="free-default"):
        return gate.post("openai", question(text, model=name, stream=is_streamed))

    project.env["MODELCACHE_MODEL"] = "free,paid"
    with open_gate(project, ROUTES) as gate:
        model.script(saying("a"), DOWN, saying("b"), TOO_LONG, USED_UP, saying("d"), saying("e"), USED_UP)
        assert [text_of(ask(text)) for text in "ab"] == ["a", "b"]
        assert ask("c").status_code == 400
        assert [text_of(ask(text, "free,paid")) for text in "deabde"] == [*"deabde"]
        assert ask("f").json() == USED_UP.body
        assert gate.server.metric('requests_total{reason="new"}') == 6
    asked = [request.body["model"] for request in model.requests]
    assert asked == ["free", "free", "paid", "free", "free", "paid", "paid", "paid"]


def test_prompt_that_ollama_has_cut_or_that_is_compressed_is_not_stored(gate, model):
    usage = {"prompt_tokens": 4096, "completion_tokens": 1}
    model.script(Response(completion("Hi").body | {"system_fingerprint": "fp_ollama", "usage": usage}))
    assert "cut the prompt" in gate.post("openai", question()).headers["x-modelcache-detail"]
    packed = gate.post("openai", gzip.compress(json.dumps(question()).encode()), {"Content-Encoding": "gzip"})
    assert (packed.status_code, model.calls, gate.stored()) == (400, 1, [])


def test_exec_can_use_the_gate_as_its_upstream(project, gate, model):
    env = {"OPENAI_BASE_URL": gate.urls["openai"], "OPENAI_API_KEY": GATE_TOKEN}
    for folder in ("one", "other"):
        with Exec(project, "--cache-dir", folder, env=env) as front:
            assert text_of(front.post("openai", question(stream=True))) == "reply 1"
    assert model.calls == 1
