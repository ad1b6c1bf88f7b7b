"""Embeddings by input, under `exec` and at the gate."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy.embedder import as_float32, embedding, in_base64, inputs_of, vector
from proxy.fronts import GATE_TOKEN, REAL_KEY, Exec, key_of, open_gate, verdict

from modelcache.cache.entry import decode_fields, encode_fields
from support import llama, tools
from support.fake_secrets import tokens
from support.model_server import Response
from support.remotes import Runners, bare_repository

TEXTS = [f"text number {number}" + " more" * (number % 7) for number in range(100)]


@pytest.fixture(autouse=True)
def embedder(project, model):
    model.default = embedding()


def post(front, given, headers=None, **fields):
    body = {"model": "test-model", "input": given, **fields}
    return front.request("POST", front.urls["openai"] + "/embeddings", headers, json=body, timeout=60)


def post_gemini(front, body, method="batchEmbedContents", model="test-model"):
    url = f"{front.gemini_url}/v1beta/models/{model}:{method}"
    return front.request("POST", url, {"Authorization": None, "x-goog-api-key": front.token}, json=body, timeout=60)


def content(*texts, **fields):
    return {"model": "models/test-model", "content": {"parts": [{"text": text} for text in texts]}, **fields}


def vectors(response):
    data = response.json()["data"]
    assert [item["index"] for item in data] == list(range(len(data)))
    return [item["embedding"] for item in data]


def sent(model):
    return [inputs_of(request) for request in model.requests]


def test_only_the_changed_input_is_sent_and_a_hit_repeats_the_miss(front, model):
    first = post(front, TEXTS, user="ann")
    assert vectors(first) == [vector(text) for text in TEXTS]
    assert first.json()["usage"] == dict.fromkeys(("prompt_tokens", "total_tokens"), len(" ".join(TEXTS).split()))
    assert (verdict(first), first.headers["x-request-id"]) == ("new", "req-1")
    again = post(front.again(), TEXTS, user="bob")
    assert (verdict(again), again.content) == ("hit", first.content)

    changed = [*TEXTS[:50], "new", *TEXTS[:50:-1], "new"]
    third = post(front, changed)
    assert vectors(third) == [vector(text) for text in changed]
    assert third.headers["x-modelcache-inputs-sent"] == "1"
    assert vectors(post(front, TEXTS[3])) == [vector(TEXTS[3])]
    assert sent(model) == [TEXTS, ["new"]]
    assert model.requests[0].body["user"] == "ann"
    assert model.requests[0].headers["authorization"] == f"Bearer {REAL_KEY}"
    assert len(front.stored()) == 101 and not any("number" in entry for entry in front.stored())


def test_tokens_dimensions_and_encodings(front, model):
    assert post(front, [[1, 2, 3], [4], [1, 2, 3]]).json()["usage"]["prompt_tokens"] == 7
    flat = post(front, [1, 2, 3], encoding_format="base64")
    assert (vectors(flat), flat.json()["usage"]["total_tokens"]) == ([in_base64(vector([1, 2, 3]))], 3)
    assert vectors(post(front, [4], dimensions=3, encoding_format="base64")) == [in_base64(vector([4], 3))]
    assert vectors(post(front, [[4]], dimensions=3)) == [as_float32(vector([4], 3))]
    assert vectors(post(front, "[4]")) == [vector("[4]")]
    assert [request.body["input"] for request in model.requests] == [[[1, 2, 3], [4]], [4], "[4]"]


def test_gemini_is_split_by_request(front, model):
    two_parts, plain = content("a", "b"), content("a")
    others = [content("a", taskType="CLUSTERING"), content("a", title="T"), content("a", outputDimensionality=3)]
    first = post_gemini(front, {"requests": [two_parts, plain, plain]})
    assert first.json() == {
        "embeddings": [{"values": vector(each["content"])} for each in (two_parts, plain, plain)],
        "usageMetadata": {"promptTokenCount": 9 + 5 + 5},
    }
    single = post_gemini(front.again(), {"content": plain["content"]}, "embedContent")
    assert (verdict(single), single.json()["embedding"]) == ("hit", {"values": vector(plain["content"])})
    mixed = post_gemini(front, {"requests": [plain, *others]})
    assert [len(item["values"]) for item in mixed.json()["embeddings"]] == [8, 8, 8, 3]
    assert post_gemini(front, content("c"), "embedContent").ok
    assert sent(model) == [[two_parts, plain], others, [content("c")]]
    assert [request.path.rpartition("/")[2] for request in model.requests[1:]] == [
        "test-model:batchEmbedContents",
        "test-model:embedContent",
    ]


def test_reply_over_16_mb(front, model):
    numbers, batch = json.dumps(vector("any", 1536)), [[number, *range(200)] for number in range(1000)]
    items = ",".join(f'{{"index":{at},"embedding":[{at}.5,{numbers[1:]}}}' for at in range(1000))
    model.script(Response(f'{{"data":[{items}]}}'.encode()))
    first = post(front, batch)

    assert len(first.content) > 16_000_000 and first.content == post(front.again(), batch).content
    assert [each[0] for each in vectors(first)] == [at + 0.5 for at in range(1000)]
    assert model.calls == 1 and max(map(len, front.stored())) < 1537 * 7 + 1000


def test_unusable_reply_stores_nothing(front, model):
    short = embedding(change=lambda reply: reply["data"].pop(0))
    model.script(short, short)
    whole = post(front, ["a", "b"])
    assert (whole.status_code, len(whole.json()["data"])) == (200, 1)
    assert "1 vector for 2 inputs" in whole.headers["x-modelcache-detail"] and front.stored() == []
    # It may be this server's way, so the client gets what its own request would have got.
    assert len(vectors(post(front, ["a", "a"]))) == 2

    model.script(short)
    partial = post(front, ["b", "a", "c"])
    assert (partial.status_code, partial.headers["x-should-retry"], len(front.stored())) == (502, "true", 1)
    assert sent(model) == [["a", "b"], ["a"], ["a", "a"], ["b", "c"]]


def refusing_long_inputs(request):
    if "too long" not in (inputs := inputs_of(request)):
        return embedding()(request)
    return Response({"error": {"message": f"'$.input[{inputs.index('too long')}]' is invalid"}}, 400)


def test_errors_arrive_as_they_came_and_count_inputs_as_the_client_does(front, model):
    model.default = refusing_long_inputs
    post(front, ["a", "b"])
    error = post(front, ["a", "b", "too long"])
    assert (error.status_code, error.json()) == (400, {"error": {"message": "'$.input[2]' is invalid"}})
    assert post(front, ["too long", "a"]).json() == {"error": {"message": "'$.input[0]' is invalid"}}

    model.script(Response(b"wait 1 s", 429, {"retry-after": "1"}), Response(f"bad {REAL_KEY}".encode(), 401))
    busy = post(front, ["a", "c"])
    assert (busy.status_code, busy.text, busy.headers["retry-after"]) == (429, "wait 1 s", "1")
    assert post(front, ["a", "c"]).text == "bad [hidden]"
    assert sent(model)[1:] == [["too long"], ["a", "b", "too long"], ["too long"], ["c"], ["c"]]


@pytest.mark.parametrize("newer", [{"version": "v2"}, {"dimensions": 4}], ids=["named", "only shorter"])
def test_versions_are_never_mixed(front, model, newer):
    post(front, ["a", "b"])
    post(front, "d")
    model.default = embedding(**newer)

    assert vectors(post(front, ["a", "b", "c"])) == [vector(text, **newer) for text in "abc"]
    assert vectors(post(front.again(), ["d", "a"])) == [vector(text, **newer) for text in "da"]
    assert sent(model)[2:] == [["c"], ["a", "b"], ["d"]]


def test_versions_that_take_turns_end_in_one_call_for_all(project, model):
    with Exec(project, "--model-version", "pinned") as front:
        post(front, ["a", "b"])
        model.script(embedding("v2"), embedding("v3"), embedding("v2"))
        assert vectors(post(front, ["a", "b", "c"])) == [vector(text, version="v2") for text in "abc"]
        assert sent(model)[1:] == [["c"], ["a", "b"], ["a", "b", "c"]]
        post(front, "d")
    with Exec(project, "--model-version", "pinned", "--offline") as front:
        assert [post(front, list(texts)).status_code for texts in ("abc", "d", "ad")] == [200, 200, 412]


def test_identical_requests_at_once_pay_once(front, model):
    post(front, TEXTS[:10])
    model.delay = 0.3
    with ThreadPoolExecutor(6) as threads:
        encodings = ["float", "base64"] * 3
        responses = list(threads.map(lambda each: post(front, TEXTS, encoding_format=each), encodings))

    assert sent(model) == [TEXTS[:10], TEXTS[10:]]
    assert sorted(map(verdict, responses)) == [*["hit"] * 5, "new"]
    for encoding, response in zip(encodings, responses, strict=True):
        written = [each if encoding == "base64" else in_base64(each) for each in vectors(response)]
        assert written == [in_base64(vector(text)) for text in TEXTS]


def test_secrets_are_masked_for_each_input_and_addresses_are_not(front, model):
    (kind, one), (_, other) = tokens(1)[0], tokens(2)[0]
    post(front, [f"use {one}", f"use {other}", "ann@corp.example.de", f"{other} or {one}", f"I am {front.token}"])
    titled = post_gemini(front, content(f"use {one}", title=other), "embedContent")
    assert titled.headers["x-modelcache-masked"] == f"2 secrets ({kind})"

    first, second = f"[secret:{kind}#1]", f"[secret:{kind}#2]"
    assert sent(model) == [
        [f"use {first}", "ann@corp.example.de", f"{first} or {second}", "I am [secret:modelcache-token#1]"],
        [content(f"use {first}", title=second)],
    ]
    assert not any(text in entry for entry in front.stored() for text in (one, other, "ann@", "secret:"))


def test_secret_in_a_list_of_tokens_is_masked(front, model):
    (kind, one), (_, other) = tokens(1)[0], tokens(2)[0]
    plain = list(b"use none")
    first = post(front, [[257, *f" {one} \u00e9".encode()], plain])
    assert first.headers["x-modelcache-masked"] == f"1 secret ({kind})"
    assert verdict(post(front.again(), [257, *f" {other} \u00e9".encode()])) == "hit"
    assert sent(model) == [[[257, *f" [secret:{kind}#1] \u00e9".encode()], plain]]


def test_tokens_that_cannot_be_read_are_cached_and_said_to_be_unmasked(project, model):
    project.env["TIKTOKEN_CACHE_DIR"] = str(project.path)
    with Exec(project) as front, open_gate(project) as gate:
        responses = [post(each, [1, 2]) for each in (front, front, gate, gate)]
    assert [(verdict(each), each.headers["x-modelcache-unmasked"]) for each in responses] == [
        ("new", "tokens"),
        ("hit", "tokens"),
    ] * 2
    assert "warning: lists of tokens were not searched for secrets" in front.stderr
    with Exec(project, "--send-secrets") as front:
        assert "x-modelcache-unmasked" not in post(front, [1, 2]).headers


def test_batch_that_cannot_be_split_goes_whole_and_masked(front, model):
    kind, secret = tokens()[0]
    responses = [post(front, ["a", "a", secret], late_chunking=True) for _ in range(2)]

    assert [item["index"] for item in responses[1].json()["data"]] == [2, 1, 0]
    assert "late_chunking" in responses[1].headers["x-modelcache-detail"] and front.stored() == []
    assert sent(model) == [["a", "a", f"[secret:{kind}#1]"]] * 2


def test_request_that_is_large_or_has_no_key_is_masked_too(running, model):
    kind, secret = tokens()[0]
    large = [secret, *(f"{number} " + "word " * 200_000 for number in range(9))]
    assert [verdict(post(running, large)) for _ in range(2)] == ["new", "hit"]
    model.script(Response({}))
    post(running, [secret, "ann@corp.com, cut at \ud83d"])
    assert [each[0] for each in sent(model)] == [f"[secret:{kind}#1]"] * 2
    assert sent(model)[1][1] == "ann@corp.com, cut at \ud83d"


def test_summary_and_the_flags_of_exec(project, model):
    model.default = refusing_long_inputs
    with Exec(project) as front:
        post(front, TEXTS)
        post(front, [*TEXTS[1:], tokens()[0][1]])
        post(front, TEXTS[:5])
    assert [line.removeprefix("modelcache: ") for line in front.stderr.splitlines()] == [
        "warning: masked 1 secret (gitlab-token), which the model has not seen; --send-secrets turns masking off",
        "2 misses: for an input to embed: no entry",
        "embeddings: 205 inputs answered, 101 sent",
        "3 requests: 1 hit, 2 misses (2 new); 2 calls",
    ]
    with Exec(project, "--offline") as front:
        assert [post(front, given).status_code for given in (TEXTS, [*TEXTS, "new"])] == [200, 412]
    assert (front.code, model.calls) == (5, 2)
    with Exec(project, "--refresh", "--max-calls", "1") as front:
        assert [post(front, TEXTS[:2]).status_code for _ in range(2)] == [200, 412]
    assert sent(model)[2:] == [TEXTS[:2]]
    with Exec(project, "--max-calls", "1") as front:
        error = post(front, [TEXTS[0], "too long"])
    assert error.status_code == 400 and "counts only the 1 input that the cache lacked" in error.text


def test_request_without_inputs_is_left_to_the_provider(running, model):
    model.script(Response({"error": {"message": "no input"}}, 400))
    assert post(running, []).json() == {"error": {"message": "no input"}}


def test_remote_shares_vectors_and_a_forged_one_is_a_miss(project, model, tmp_path):
    runners = Runners(project, bare_repository(tmp_path / "remote.git"))
    with Exec(project, env=runners.cold()) as front:
        post(front, ["a", "b", "c"])
    name, data = next(iter(runners.entries().items()))
    entry = decode_fields(data)
    entry["response"]["vector"] = {"dimensions": 1, "float32": in_base64([float("nan")])}
    runners.write({name: encode_fields(entry)})

    with Exec(project, env=runners.cold()) as front:
        assert vectors(post(front, ["a", "b", "c"])) == [vector(text) for text in "abc"]
    with Exec(project, "--offline", env=runners.cold()) as front:
        assert verdict(post(front, ["c", "b", "a"])) == "hit"
    assert list(map(len, sent(model))) == [3, 1] and "1 from the remote" in front.stderr


def test_gate_keeps_its_namespaces_quota_and_list(project, model):
    token = "other-" + GATE_TOKEN[::-1]
    other = {"Authorization": f"Bearer {token}"}
    with open_gate(project, f'[gate.tokens.other]\ntoken = "{token}"\ndaily_calls = 1\n') as gate:
        key = key_of(post(gate, "a", model="free-default"))
        assert [verdict(post(gate, "a", headers)) for headers in (None, other, other)] == ["hit", "new", "hit"]
        assert post(gate, ["a", "b"], other).status_code == 429
        assert post(gate, "a", {"Authorization": "Bearer wrong"}).status_code == 401
        refused = [
            post(gate, "a", model="dear-model"),
            post(gate, "a", fallbacks=["dear-model"]),
            post(gate, "a", user=GATE_TOKEN),
            post(gate, []),
            post_gemini(gate, {"requests": [content("a")]}, model="dear-model"),
            post_gemini(gate, {"requests": [{**content("a"), "model": "models/dear-model"}]}),
        ]
        assert [response.status_code for response in refused] == [400] * 6
        assert [request.body for request in model.requests] == [{"model": "test-model", "input": "a"}] * 2
        assert gate.server.get(f"/responses/{key}").json()["response"]["vector"]["dimensions"] == 8


OPENAI_SDK = """
import openai, sys
for options in ({}, {"encoding_format": "float"}):
    reply = openai.OpenAI().embeddings.create(model=sys.argv[1], input=sys.argv[2:], **options)
    print([item.embedding for item in reply.data], flush=True)
"""
GOOGLE_SDK = """
from google import genai
client, config = genai.Client(), {"task_type": "RETRIEVAL_DOCUMENT", "title": "T", "output_dimensionality": 3}
reply = client.models.embed_content(model=sys.argv[1], contents=sys.argv[2:], config=config)
print([each.values for each in reply.embeddings])
"""


def test_official_sdks(project, model):
    script = ("exec", sys.executable, "-c", OPENAI_SDK + GOOGLE_SDK, "test-model")
    first, second = (project.modelcache(*script, *texts, env={"GEMINI_API_KEY": REAL_KEY}) for texts in ("ab", "abc"))

    default, floats, google = map(json.loads, second.stdout.splitlines())
    assert default == floats == [as_float32(vector(text)) for text in "abc"]
    assert google == [vector(each["content"], 3) for each in sent(model)[1] + sent(model)[3]]
    assert list(map(json.loads, first.stdout.splitlines())) == [default[:2], floats[:2], google[:2]]
    assert list(map(len, sent(model))) == [2, 2, 1, 1]


@pytest.fixture
def real_embedder(tmp_path):
    command = [tools.find("llama-server"), "--model", llama.model_file(), "--alias", llama.MODEL, "--api-key", REAL_KEY]
    command += ["--host", "127.0.0.1", "--port", "0", "--offline", "--no-ui", "--threads", "1", "--parallel", "1"]
    command += ["--ctx-size", "512", "--embeddings", "--pooling", "mean"]
    log_path = tmp_path / "llama.log"
    with log_path.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log, env={}) as process:
        try:
            yield llama._wait_until_ready(process, log_path, REAL_KEY)
        finally:
            process.kill()


@llama.one_server
def test_vectors_of_a_real_model_are_those_that_it_gives_directly(project, real_embedder):
    env, script = real_embedder.env("openai"), (sys.executable, "-c", OPENAI_SDK, llama.MODEL)
    project.modelcache("exec", *script, "A shop.", env=env)
    cached = project.modelcache("exec", *script, "An exporter.", "A shop.", env=env)
    direct = subprocess.run([*script, "An exporter.", "A shop."], env=project.env | env, capture_output=True, text=True)

    assert cached.stdout == direct.stdout and len(json.loads(direct.stdout.splitlines()[0])[1]) > 100
    assert "4 inputs answered, 1 sent" in cached.stderr
