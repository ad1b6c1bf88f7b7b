"""OpenAI's Responses API, under `exec` and at the gate."""

import hashlib
import json

import pytest
from proxy import wire
from proxy.fronts import Exec, key_of, open_gate, verdict
from proxy.wire import output_message, responding

from support import fake_secrets
from support.model_server import Response

TOOLS = [{"type": "function", "name": "weather", "description": "Tells the weather", "parameters": wire.WEATHER}]


def post(front, headers=None, **fields):
    body = {"model": "test-model", "input": "Hello", **fields}
    return front.request("POST", front.urls["openai"] + "/responses", headers, json=body, timeout=60)


@pytest.mark.parametrize("extra", [[], [wire.event("response.web_search_call.searching")]], ids=["joined", "kept"])
def test_entry_has_no_prompt_or_caller_and_a_hit_shows_its_own(front, model, extra):
    model.script(responding(output_message("Hi"), extra_events=extra))
    asked = {"instructions": "Zebra", "input": "Quokka", "tools": TOOLS, "stream": True}

    def final(**caller):
        response = post(front.again(), **asked, **caller)
        assert all(event in response.content for event in extra)
        return json.loads(response.text.rpartition("data: ")[2])["response"]

    first = final(user="first-caller", metadata={"job": "first-job"})

    assert final(user="second") == {**first, "user": "second", "metadata": {}} and model.calls == 1
    assert first["tools"] == [{**TOOLS[0], "strict": True}]
    (entry,) = front.stored()
    assert not [word for word in ("Zebra", "Quokka", "Tells", "city", "first-") if word in entry]


def test_ids_and_tools_that_a_reply_repeats_do_not_keep_it_out_or_change_it(running, model):
    call = {"type": "code_interpreter_call", "id": "ci_" + hashlib.sha256(b"1").hexdigest()[:50]}
    model.script(responding(call, output_message("Hi"), tools=TOOLS, extra_events=[wire.event("response.novelty")]))
    asked = {"input": [{"type": "additional_tools", "tools": TOOLS}], "stream": True}
    post(running, **asked)
    assert json.loads(post(running.again(), **asked).text.rpartition("data: ")[2])["response"]["tools"] == TOOLS
    assert model.calls == 1 and "Tells" not in running.stored()[0]


def test_sdk_helper_takes_the_replay_of_a_plain_reply(running, model):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm"}]}
    thought["encrypted_content"] = "gAAAAAB" + fake_secrets.noise(300) + "-_" + fake_secrets.noise(300) + "=="
    model.script(responding(thought, output_message("Hi"), wire.function_call('{"city": "Oslo"}')))
    ask = {"model": "test-model", "input": "Hello", "tools": TOOLS}
    plain = running.sdk("openai").responses.create(**ask)

    with running.again().sdk("openai").responses.stream(**ask) as events:
        pieces = [event.delta for event in events if event.type.endswith(".delta")]
        final = events.get_final_response()

    assert pieces == ["Hm", "Hi", '{"city": "Oslo"}'] and model.calls == 1
    assert final.model_dump(exclude_none=True, warnings=False) == plain.model_dump(exclude_none=True, warnings=False)


def test_ids_that_a_client_makes_up_are_not_keyed_and_references_are(running):
    def key(run, *items, **fields):
        headers = dict.fromkeys(("session-id", "thread-id", "x-codex-turn-metadata"), run)
        own = {"role": "user", "content": "Hi", "id": run, "internal_chat_message_metadata_passthrough": {"turn": run}}
        return key_of(post(running, headers, input=[own, *items], client_metadata={"run": run}, **fields))

    usual = key("1")
    running.again()
    assert key("2") == usual
    kinds = ({}, {"type": "item_reference"}, {"type": "reasoning", "summary": []})
    others = [key("2", {**kind, "id": name}) for kind in kinds for name in "ab"]
    others += [key("2", previous_response_id=name) for name in "ab"] + [key("2", store=False)]
    running.again()
    assert len({usual, *others}) == 10 and key("3", {"id": "b"}) == others[1]


def test_state_writers_and_bad_replies_are_passed_on(front, model):
    hello, json_only = output_message("Hi"), {"text": {"format": {"type": "json_schema", "schema": wire.WEATHER}}}
    refusal = {**hello, "content": [{"type": "refusal", "refusal": "No"}]}
    cases = [
        ({"conversation": "conv_1"}, responding(hello), "state on the server"),
        ({"background": True}, responding(status="queued"), "in the background"),
        ({"tools": [{"type": "mcp", "server_label": "x"}]}, responding(hello), "MCP"),
        ({}, responding(hello, status="incomplete", incomplete_details={"reason": "content_filter"}), "content_filter"),
        ({"max_output_tokens": 7}, responding(hello), "cut off"),
        ({}, responding(refusal), "refused"),
        ({}, responding(), "empty"),
        (json_only, responding(output_message("{}")), "required"),
        ({"tools": TOOLS}, responding(wire.function_call("{}")), "input of weather"),
    ]
    for fields, reply, why in cases:
        model.script(reply)
        response = post(front, **fields)
        assert response.json() == reply(model.requests[-1]).body and why in response.headers["x-modelcache-detail"]
    model.script(responding(hello, status="failed"))
    assert "response.failed" in post(front, stream=True).text
    assert front.stored() == []


class Forgetful:
    """A provider that knows only the IDs in `known`."""

    def __init__(self, model):
        self.known, self.answered, model.default = set(), 0, self

    def __call__(self, request):
        body = request.body
        items = body["input"] if isinstance(body["input"], list) else []
        for name in filter(None, (body.get("previous_response_id"), *(item.get("id") for item in items))):
            if name not in self.known:
                return Response({"error": {"message": f"Item with id '{name}' not found."}}, 404)
        self.answered += 1
        ids = [f"{kind}_{self.answered}" for kind in ("resp", "rs", "msg")]
        self.known |= set(ids)
        thought = {"type": "reasoning", "id": ids[1], "summary": []}
        return responding(thought, output_message(f"answer {self.answered}", ids[2]), id=ids[0])(request)


def chat(front, *texts, previous=None):
    for text in texts:
        response = post(front, input=text, previous_response_id=previous)
        previous = response.json().get("id")
    return response


def said(request):
    return [item["content"] if item["role"] == "user" else item["content"][0]["text"] for item in request.body["input"]]


def test_live_turn_after_replayed_ones_recovers_in_the_same_job(front, model):
    provider = Forgetful(model)
    chat(front, "one", "two")
    provider.known.clear()

    assert chat(front.again(), "one", "two", "three").ok
    assert said(model.requests[-1]) == ["one", "answer 1", "two", "answer 2", "three"]
    assert verdict(chat(front.again(), "one", "two", "three")) == "hit"

    items = [{"id": "rs_1"}, {"type": "item_reference", "id": "msg_1"}, {"role": "user", "content": "more"}]
    assert "response.completed" in post(front, input=items, stream=True).text
    assert said(model.requests[-1]) == ["answer 1", "more"]


@pytest.mark.parametrize("kind", ["exec", "gate"])
def test_forgotten_id_from_another_process_recovers_on_the_retry(project, model, kind):
    def step(*texts, **options):
        with Exec(project) if kind == "exec" else open_gate(project) as front:
            return chat(front, *texts, **options)

    provider = Forgetful(model)
    old = step("one", "two").json()["id"]
    step("other")
    provider.known.clear()

    failed = step("three", previous=old)

    assert failed.status_code == 404 and "ask anew for 2 earlier turns" in failed.headers["x-modelcache-detail"]
    assert step("three", previous=step("one", "two").json()["id"]).ok
    assert verdict(step("other")) == "hit"


def test_call_need_not_name_the_default_namespace(running, model):
    model.default = responding(wire.function_call('{"city": "Oslo"}'))
    grouped = ([{"type": "namespace", "name": name, "tools": TOOLS}] for name in ("functions", "other"))
    assert [running.has_entry(post(running, tools=tools)) for tools in grouped] == [True, False]
