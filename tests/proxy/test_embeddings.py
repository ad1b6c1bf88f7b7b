"""Embeddings by input, under `exec` and at the gate."""

import pytest
from proxy.embedder import as_float32, embedding, in_base64, inputs_of, vector
from proxy.fronts import REAL_KEY, verdict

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
