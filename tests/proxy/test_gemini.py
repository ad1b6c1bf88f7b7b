"""Gemini's generateContent, under `exec` and at the gate."""

import sys

from proxy.fronts import REAL_KEY, Exec, key_of, open_gate, verdict
from proxy.wire import generating

from support.model_server import Response

HELLO = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
STREAM = ":streamGenerateContent?alt=sse"


def post(front, method=":generateContent", version="v1", model="test-model", key=None, headers=None, **fields):
    url = f"{front.gemini_url}/{version}/models/{model}{method}"
    headers = {"Authorization": None, "x-goog-api-key": key or front.token, **(headers or {})}
    return front.request("POST", url, headers, json={**HELLO, **fields}, timeout=60)


def test_stream_replays_event_by_event_and_serves_a_plain_request(front, model):
    signed = {"text": "", "thoughtSignature": "c2ln"}
    model.script(generating({"text": "Hm", "thought": True}, "Hel", "lo", signed))
    first = post(front, STREAM)

    assert post(front.again(), STREAM).content == first.content
    plain = post(front.again()).json()
    assert plain["candidates"][0]["content"]["parts"] == [{"text": "Hm", "thought": True}, {"text": "Hello"}, signed]
    assert plain["usageMetadata"]["candidatesTokenCount"] == 7
    assert verdict(post(front, version="v1beta")) != "hit"
    assert [request.path for request in model.requests] == [
        f"/v1/models/test-model{STREAM}",
        "/v1beta/models/test-model:generateContent",
    ]


def test_call_ids_count_only_for_which_result_is_whose(running):
    def key(first, second, order):
        calls = [{"functionCall": {"name": "f", "id": name}} for name in (first, second)]
        results = [{"functionResponse": {"id": name, "response": {"n": n}}} for n, name in enumerate(order)]
        contents = [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]
        return key_of(post(running.again(), contents=contents, headers={"x-goog-api-client": first}))

    assert key("a", "b", "ab") == key("c", "d", "cd") != key("c", "d", "dc")


def test_only_a_complete_reply_that_meets_its_schema_is_stored(front, model):
    shape = {"type": "OBJECT", "properties": {"city": {"type": "STRING", "nullable": True}}, "required": ["city"]}
    config = {"generationConfig": {"responseMimeType": "application/json", "response_schema": shape}}
    cases = [
        ({}, generating("Half", finish_reason="MAX_TOKENS"), "cut off"),
        ({}, Response({"promptFeedback": {"blockReason": "SAFETY"}}), "blocked"),
        ({}, generating({"functionCall": {"name": "news"}}), "not one of the request's tools"),
        (config, generating('{"city": 1}'), "at city"),
        ({"generationConfig": {"temperature": 1}}, generating("Hi"), "sampled"),
    ]
    for fields, reply, why in cases:
        model.script(reply)
        assert why in post(front, **fields).headers["x-modelcache-detail"]
    model.script(generating("Hal", "f", finish_reason=None), generating('{"city": null}'))
    assert post(front, STREAM).ok and front.stored() == []
    assert post(front, **config).ok and len(front.stored()) == 1


def test_keys_stay_for_other_clients_and_each_request_goes_out_with_its_own(project, model):
    keys = {"GEMINI_API_KEY": REAL_KEY, "GOOGLE_API_KEY": REAL_KEY[::-1]}
    with Exec(project, env=keys) as front:
        assert {name: front.env[name] for name in keys} == keys
        for key in (*keys.values(), "another"):
            post(front, key=key)
        post(front, f":generateContent?key={REAL_KEY}", headers={"x-goog-api-key": None})
    assert [request.headers["x-goog-api-key"] for request in model.requests] == [*keys.values(), "another", REAL_KEY]
    assert "?" not in model.requests[-1].path and len(front.stored()) == 3
    assert "1 other: its key is not the one" in front.stderr


def test_gate_keeps_to_its_list_of_models(project, model):
    with open_gate(project) as gate:
        refused = [post(gate, model="other"), post(gate, cachedContent="c"), post(gate, key="wrong")]
        refused.append(post(gate, generationConfig={"routingConfig": {"manualMode": {"modelName": "other"}}}))
        assert [response.json()["error"]["code"] for response in refused] == [400, 400, 401, 400]
        assert post(gate, model="gemini/test-model").ok
    assert [request.path for request in model.requests] == ["/v1/models/test-model:generateContent"]


def test_sdk_uploads_a_file(project, model):
    where = {"X-Goog-Upload-URL": f"{model.origin}/upload/v1beta/files?upload_id=1"}
    done = Response({"file": {"name": "files/1"}}, headers={"X-Goog-Upload-Status": "final"})
    model.script(Response({}, headers=where), done)
    script = "from google import genai; c = genai.Client(); print(c.files.upload(file='a.txt').name)"
    project.write("a.txt", "words")

    result = project.modelcache("exec", sys.executable, "-c", script, env={"GEMINI_API_KEY": REAL_KEY})

    assert result.stdout == "files/1\n"
    assert (model.requests[1].path, model.requests[1].raw) == ("/upload/v1beta/files?upload_id=1", b"words")
