"""What is keyed, passed on and stored. The same holds under `exec` and at the gate."""

import datetime
import json
import threading

import pydantic
import pytest
from proxy import wire
from proxy.fronts import PATHS, REAL_KEY, both_protocols, verdict
from proxy.wire import question, saying, text_of

from support import fake_secrets
from support.gate import wait_until
from support.model_server import Response, completion

SECRET = fake_secrets.tokens()[0][1]
ADDRESS = "someone" + "@" + "mail-host.org"
SHAPES = {
    "openai": {"response_format": {"type": "json_schema", "json_schema": {"name": "w", "schema": wire.WEATHER}}},
    "anthropic": {"output_config": {"format": {"type": "json_schema", "schema": wire.WEATHER}}},
}


@both_protocols
def test_request_arrives_unchanged_and_both_framings_share_its_entry(front, model, protocol):
    data = b'{"messages": [{"role":"user", "content":"Gr\xc3\xbc\\u00df"}],\n "odd": 1.0, "model":"test-model"}'
    miss = front.post(protocol, data)
    hit = front.again().post(protocol, data, {"Authorization": None, "x-api-key": front.token})
    streamed = front.again().post(protocol, {**json.loads(data), "stream": True, "metadata": {"user_id": "1"}})

    (sent,) = model.requests
    assert (sent.raw, sent.path) == (data, "/v1/chat/completions" if protocol == "openai" else "/v1/messages")
    assert REAL_KEY in str(sent.headers) and front.token not in str(sent.headers)
    assert [verdict(response) for response in (miss, hit, streamed)] == ["new", "hit", "hit"]
    assert hit.json() == miss.json() and text_of(streamed) == "reply 1"
    assert len({response.headers["x-modelcache-key"] for response in (miss, hit, streamed)}) == 1
    assert "Grü" not in front.stored()[0]


def test_all_that_is_part_of_the_question_is_keyed(front, model):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    turns = [*question()["messages"], {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "More"}]
    bodies = [question(), question("Bye"), question([image]), question(messages=turns), question(unknown=1)]
    bodies += [question(unknown=2), question(tools=wire.ANTHROPIC_TOOLS), question(system="Be brief")]
    asked = [("openai", question(), {}), *(("anthropic", body, {}) for body in bodies)]
    asked += [("anthropic", question(), {name: "1"}) for name in ("anthropic-version", "anthropic-beta")]

    first = [front.post(*request) for request in asked]
    front.again()
    second = [front.post(*request) for request in reversed(asked)][::-1]

    assert model.calls == len(asked) == len({response.headers["x-modelcache-key"] for response in first})
    assert [text_of(response) for response in second] == [text_of(response) for response in first]
    assert model.requests[-1].headers["anthropic-beta"] == model.requests[-2].headers["anthropic-version"] == "1"


def test_cache_control_is_no_part_of_the_question_unless_it_is_data(front, model):
    def ask(mark, tool_input):
        text = {"type": "text", "text": "Hi", **mark}
        result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": [text], **mark}
        turns = [{"role": "assistant", "content": [wire.tool_use(tool_input)]}, {"role": "user", "content": [result]}]
        body = question(system=[text], tools=[{**wire.ANTHROPIC_TOOLS[0], **mark}], messages=turns, **mark)
        return verdict(front.again().post("anthropic", body))

    mark = {"cache_control": {"type": "ephemeral"}}
    assert (ask(mark, {}), ask({}, {})) == ("new", "hit")
    assert ask({}, mark) != "hit"
    assert model.requests[0].raw.count(b"cache_control") == 5


def test_upstream_errors_pass_through_with_their_retry_headers(front, model):
    headers = {"Retry-After": "7", "retry-after-ms": "7000", "x-should-retry": "true", "x-request-id": "r1"}
    for protocol, status in (("openai", 429), ("anthropic", 529), ("openai", 307)):
        model.script(Response({"error": {"message": "slow"}}, status, {**headers, "Location": model.url}))
        response = front.post(protocol, question(stream=True))
        assert (response.status_code, response.json()) == (status, {"error": {"message": "slow"}})
        assert all(response.headers[name] == value for name, value in headers.items())
        assert "location" not in response.headers
    assert front.stored() == []


def test_only_a_complete_reply_that_meets_its_schema_is_stored(front, model):
    openai_tools, anthropic_tools = {"tools": wire.OPENAI_TOOLS}, {"tools": wire.ANTHROPIC_TOOLS}
    bad_schema = {"output_config": {"format": {"schema": {"$ref": model.url}}}}
    custom = {"type": "custom", "custom": {"name": "shell"}}
    cases = [
        ("openai", {}, completion("Half", finish_reason="length"), "cut off"),
        ("openai", {}, completion("Half", finish_reason=None), "no finish reason"),
        ("openai", {}, completion(None, refusal="Nein\r\nx-evil: ü €"), "refused"),
        ("openai", {}, completion(" "), "empty"),
        ("openai", {}, Response({"error": {"code": 502}}), "error inside"),
        ("openai", {}, Response(b"<html>"), "cannot be replayed"),
        ("openai", {}, Response({"choices": [1]}), "not a Chat Completions"),
        ("openai", SHAPES["openai"], completion({"city": 1}), "at city"),
        ("openai", SHAPES["openai"], completion('```json\n{"city": "Oslo"}\n```'), "not JSON"),
        ("openai", {"response_format": {"type": "json_object"}}, completion("Oslo"), "not JSON"),
        ("openai", openai_tools, wire.tool_call('{"city": "Os'), "not JSON"),
        ("openai", openai_tools, wire.tool_call('{"town": "Oslo"}'), "input of weather"),
        ("openai", openai_tools, wire.tool_call("{}", "news"), "not one of the request's tools"),
        ("openai", {}, wire.tool_call("{}"), "not one of the request's tools"),
        ("openai", openai_tools, completion(None, tool_calls=[{"id": "1"}]), "without a name"),
        ("openai", openai_tools, completion(None, tool_calls="x"), "empty"),
        ("openai", {"tools": [custom]}, wire.tool_call("{}"), "not one of the request's tools"),
        ("openai", openai_tools, completion(None, tool_calls=[custom]), "not one of the request's tools"),
        ("anthropic", {}, wire.message(wire.tool_use({}), stop_reason="tool_use"), "not one of the request's tools"),
        ("anthropic", {}, wire.message("Half", stop_reason="max_tokens"), "cut off"),
        ("anthropic", {}, wire.message("Wait", stop_reason="pause_turn"), "did not finish"),
        ("anthropic", {}, wire.message("No", stop_reason="refusal"), "refused"),
        ("anthropic", {}, wire.message(), "empty"),
        ("anthropic", SHAPES["anthropic"], wire.message("{}"), "required"),
        ("anthropic", anthropic_tools, wire.message(wire.tool_use({}), stop_reason="tool_use"), "required"),
        ("anthropic", bad_schema, wire.message("{}"), "none is fetched"),
    ]
    for protocol, fields, reply, why in cases:
        model.script(reply)
        response = front.post(protocol, question(**fields))
        assert response.content == (reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode())
        assert why in response.headers["x-modelcache-detail"]
        assert response.headers["x-modelcache-detail"].isascii() and "x-evil" not in response.headers
    assert front.stored() == [] and model.calls == len(cases)

    model.script(wire.tool_call('{"city": "Oslo"}'), wire.message('{"city": "Oslo"}'))
    front.post("openai", question(**openai_tools))
    front.post("anthropic", question(**SHAPES["anthropic"]))
    model.script(completion(None, tool_calls=[{"type": "custom", "custom": {"name": "shell", "input": "ls"}}]))
    front.post("openai", question(tools=[custom]))
    assert len(front.stored()) == 3


def test_sampled_and_private_exchanges_pass_through_with_the_reason(front, model):
    hidden_address = json.dumps({"city": ADDRESS}).replace("@", "\\u0040")
    login = wire.tool_use({"password": fake_secrets.noise(14)})
    cases = [
        ("openai", question(temperature=0.9), completion("Hi"), "temperature 0.9"),
        ("openai", question(n=2), completion("Hi"), "n 2"),
        ("openai", question(stop=[f"Line\n{SECRET}"]), completion("Hi"), "request has a secret in it (gitlab-token)"),
        ("openai", question(), completion(f"Use\n{SECRET}"), "reply has a secret"),
        ("openai", question(user=ADDRESS), completion(f"Ask {ADDRESS}"), "e-mail address"),
        ("openai", question(user=ADDRESS), wire.tool_call(hidden_address), "e-mail address"),
        ("openai", question(), completion(f"It is {front.token}"), "reply has a secret"),
        ("anthropic", question(), wire.message(SECRET[:9], SECRET[9:]), "reply has a secret"),
        ("anthropic", question(), wire.message(login, stop_reason="tool_use"), "reply has a secret"),
    ]
    for protocol, body, reply, why in cases:
        model.script(reply)
        response = front.post(protocol, body)
        assert (model.requests[-1].body, response.json()) == (body, reply.body)
        assert verdict(response) == "uncacheable" and why in response.headers["x-modelcache-detail"]
    for protocol in PATHS:
        model.script(saying(ADDRESS[:8], ADDRESS[8:]))
        assert text_of(front.post(protocol, question(stream=True, stop=[ADDRESS]))) == ADDRESS
    assert front.stored() == []


def test_an_address_in_the_request_and_an_image_do_not_keep_it_out(front):
    pixels = "A" * 400 + "/" + fake_secrets.tokens()[6][1] + "/" + "B" * 400
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{pixels}"}}
    front.post("openai", question([{"type": "text", "text": f"From {ADDRESS}"}, image]))
    (entry,) = front.stored()
    assert ADDRESS not in entry


def test_the_real_key_never_comes_back(front, project, model):
    escaped = json.dumps(completion(REAL_KEY).body).replace("real-", "\\u0072eal-").encode()
    replies = [Response({"error": {"message": f"Bad key {REAL_KEY}"}}, 401, {"x-request-id": REAL_KEY})]
    replies += [completion(f"It is {REAL_KEY}"), completion("Hi", model=REAL_KEY), Response(escaped)]
    model.script(*replies)
    plain = [front.post("openai", question()) for _ in replies]
    assert [response.status_code for response in plain] == [401, 200, 200, 502]
    assert text_of(plain[1]) == "It is [hidden]" and verdict(plain[1]) == "uncacheable"
    assert not any(REAL_KEY[5:] in f"{response.headers} {response.text}" for response in plain)

    for protocol in PATHS:
        model.script(saying("It is ", REAL_KEY), saying("It is ", *REAL_KEY, " so"))
        whole, spelled = (front.post(protocol, question(stream=True)) for _ in range(2))
        assert text_of(whole) == "It is [hidden]"
        assert REAL_KEY[:12] not in text_of(spelled) and "withheld" in spelled.text
    assert front.again().stored() == []
    assert not any(REAL_KEY.encode() in path.read_bytes() for path in project.path.rglob("*") if path.is_file())


@both_protocols
def test_miss_streams_as_it_arrives_and_is_stored_though_the_client_leaves(front, model, protocol):
    events, go_on = wire.text_events(protocol, "First", " second"), threading.Event()
    cut = next(n for n, event in enumerate(events) if b"First" in event) + 1

    def pieces():
        yield from events[:cut]
        assert go_on.wait(60)
        yield from events[cut:]

    model.script(Response(pieces(), headers=wire.SSE))
    with front.post(protocol, question(stream=True), stream=True) as response:
        assert any(b"First" in piece for piece in response.iter_content(None))
    go_on.set()
    wait_until(front.stored)

    assert text_of(front.again().post(protocol, question())) == "First second"
    assert model.calls == 1


def test_reader_that_stalls_holds_up_nobody(front, model):
    model.script(saying(*["word " * 20_000] * 80))
    with front.post("openai", question(stream=True), stream=True):
        wait_until(front.stored)


def test_wrong_token_reaches_no_upstream(front, model):
    for protocol in PATHS:
        for headers in (
            {"Authorization": None},
            {"Authorization": f"Bearer {REAL_KEY}"},
            {"Authorization": "Bearer ü"},
        ):
            response = front.post(protocol, question(), headers)
            assert (response.status_code, response.json()["error"]["type"]) == (401, "authentication_error")
    assert model.calls == 0


def test_new_model_version_makes_older_entries_miss(front, model):
    model.script(completion("Old"), completion("Other", model="test-model-2"))
    front.post("openai", question())
    front.post("openai", question("Other"))

    response = front.again().post("openai", question())

    assert verdict(response) == "model-changed" and "model-version" in response.headers["x-modelcache-detail"]


@pytest.mark.parametrize("front", ["exec"], indirect=True)
def test_entries_never_mix_with_those_of_run(front, project, model):
    project.run("--prompt", "Hello")
    assert verdict(front.post("openai", model.requests[0].raw)) == "new"
    assert project.run("--prompt", "Hello").stdout.strip() == "reply 1"


def test_time_without_a_zone_meets_a_clients_schema(front, model):
    class Meeting(pydantic.BaseModel):
        start: datetime.datetime | None

    def ask():
        return front.again().sdk("openai").chat.completions.parse(**question(), response_format=Meeting)

    model.script(completion('{"start": "tomorrow"}'), completion('{"start": "2030-01-31T09:30:00"}'))
    with pytest.raises(pydantic.ValidationError):
        ask()
    assert [ask().choices[0].message.parsed.start.hour for _ in range(2)] == [9, 9]
    assert model.calls == 2
