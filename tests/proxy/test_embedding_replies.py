"""Taking a reply of embeddings apart and putting it together, and the keys of its inputs."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from proxy.embedder import in_base64, vector, vocabulary

from modelcache.base.errors import ContractError
from modelcache.base.policy import Policy
from modelcache.masking.secrets import SecretScanner
from modelcache.protocols.embeddings import replies
from modelcache.protocols.embeddings.openai import Embeddings
from modelcache.proxy.embeddings.batch import MAX_INPUTS, Masking, read_batch
from modelcache.proxy.keying import Incoming
from modelcache.upstream.routes import resolve_route
from support.fake_secrets import tokens

FLOAT, BASE64 = (Embeddings("", {"input": "a", "encoding_format": each}) for each in ("float", "base64"))


def apart(*written, api=FLOAT, inputs=None, **fields):
    """`written` is each vector's JSON."""
    items = ",".join(f'{{"embedding":\n{each}}}' for each in written)
    data = json.dumps({**fields, "data": None}).replace("null}", f"[{items}]}}")
    return replies.take_apart(api, inputs or ["a"] * len(written), data.encode(), 0)


def together(answers, api=FLOAT):
    return json.loads(replies.put_together(api, [each.value for each in answers], range(len(answers))))


numbers = st.one_of(
    st.floats(width=32, allow_nan=False, allow_infinity=False), st.floats(-1, 1), st.integers(-128, 127)
)


@given(st.lists(numbers, min_size=1), st.sampled_from([None, 2]))
def test_every_number_comes_back_as_it_was_written(values, indent):
    answers = apart(json.dumps(values, indent=indent).upper())
    replies.check_foreign(FLOAT, answers[0])

    assert repr(together(answers)["data"][0]["embedding"]) == repr(values)
    assert together(answers, BASE64)["data"][0]["embedding"] == in_base64(values)


@pytest.mark.parametrize(
    "written",
    [
        *("[]", "[NaN]", "[1, null]", "[1e999]", "[1e39]", f"[{10**400}]", "[true]", '["1"]', "[[1]]", "[1 2]"),
        *("[1,]", "[01]", "null", "1", '""', '"AAA="', '"not base64"', '"[true]"', '"[\\"1\\"]"', '"[[1]]"'),
        *(json.dumps(in_base64([1, each])) for each in (math.nan, math.inf)),
    ],
)
def test_bad_vector_spoils_the_reply(written):
    with pytest.raises(ContractError, match="unusable"):
        apart(written)


@pytest.mark.parametrize(
    "reply",
    [
        b"<html>",
        b"\xff",
        b"[]",
        b'{"data": [{"embedding": [1]}, {"embedding": [1]}',
        {"data": [{"embedding": [1]}, {"embedding": [1, 2]}]},
        {"data": [{"embedding": [1]}, None]},
        {"data": [{"embedding": [1]}] * 3},
        {"data": [{"embedding": [1]}] * 2, "error": "busy"},
        *({"data": [{"embedding": [1], "index": at} for at in pair]} for pair in ((0, 0), (1, 2), (0, "1"), (0, True))),
    ],
)
def test_bad_reply_for_two_inputs(reply):
    with pytest.raises(ContractError, match="unusable"):
        replies.take_apart(FLOAT, ["a", "b"], reply if isinstance(reply, bytes) else json.dumps(reply).encode(), 0)


def test_index_0_may_be_left_out():
    data = b'{"data": [{"embedding": [2], "index": 1}, {"embedding": [1]}]}'
    reply = together(replies.take_apart(FLOAT, ["a", "b"], data, 0))
    assert [item["embedding"] for item in reply["data"]] == [[1], [2]] and "usage" not in reply


@given(st.lists(st.text(max_size=30), min_size=1), st.integers(0, 300_000))
def test_shares_add_up_to_the_total(texts, total):
    answers = apart(*["[1]"] * len(texts), inputs=texts, usage={"total_tokens": total})
    assert (
        together(answers)["usage"] == {"total_tokens": total} == {"total_tokens": sum(a.input_tokens for a in answers)}
    )


def test_one_entry_serves_both_encodings_unless_digits_are_lost():
    (full,), (rounded,) = apart(json.dumps(vector("a"))), apart("[0.012345, -0.5]")
    replies.check_servable(BASE64, full)
    replies.check_servable(FLOAT, rounded)
    with pytest.raises(ContractError, match="rounded"):
        replies.check_servable(BASE64, rounded)
    # From a server that knows no base64.
    (listed,) = apart("[0.012345, -0.5]", api=BASE64)
    replies.check_servable(BASE64, listed)
    assert together([listed], BASE64)["data"][0]["embedding"] == [0.012345, -0.5]


def test_entry_keeps_no_text_that_the_server_repeats():
    item = {"embedding": [1], "text": "private", "statistics": {"truncated": True}}
    data = json.dumps({"data": [item], "texts": ["private"], "id": "e1"}).encode()
    reply = together(replies.take_apart(FLOAT, ["private"], data, 0))
    assert "private" not in json.dumps(reply)
    assert (reply["id"], reply["data"][0]["statistics"]) == ("e1", {"truncated": True})


@pytest.mark.parametrize(
    "forged",
    [
        {"vector": {"dimensions": 1, "float32": 'AAAAAA==","x":"'}},
        {"vector": {"dimensions": 2, "float32": "AAAAAA=="}},
        {"vector": {"dimensions": 1, "decimals": "/////w=="}},
        {"usage": {"prompt_tokens": "many"}},
        {"names": {"model": "another"}},
        {"beside": {"note": "text"}},
        {"beside": []},
        {"vector": None},
    ],
)
def test_forged_entry_is_refused(forged):
    (reply,) = apart("[1]")
    with pytest.raises(ContractError):
        replies.check_foreign(FLOAT, reply._replace(value=reply.value | forged))


def read(body, provider="openai", path="/embeddings", send_secrets=False, env=None):
    route = resolve_route(f"{provider}/any", {}, {f"{provider.upper()}_BASE_URL": "http://127.0.0.1:1"})
    incoming = Incoming(provider, path, "", {}, json.dumps(body).encode())
    masking = Masking(SecretScanner({}), "", env or {}, send_secrets)
    return read_batch(incoming, lambda model: route._replace(model=model), Policy(1), masking, {})


def test_what_is_in_a_key():
    def key(**fields):
        return read({"model": "m", "input": "a", **fields}).requests[0].key

    assert key() == key(input=["a", "b"], user="ann", encoding_format="base64", dimensions=None)
    others = [{"model": "n"}, {"input": "a "}, {"dimensions": 3}, {"input_type": "query"}]
    others.append({"input_type": "query", "encoding_format": "base64"})
    assert len({key(), *(key(**fields) for fields in others)}) == 6


def test_keys_are_pinned(tmp_path):
    """A key that moves makes users pay for their vectors again."""
    gemini = {"content": {"parts": [{"text": "a"}]}, "taskType": "CLUSTERING"}
    batches = [read({"model": "m", "input": each}, env=vocabulary(tmp_path)) for each in ("a", [1, 2])]
    batches.append(read(gemini, "gemini", "/v1/models/m:embedContent"))
    assert [batch.requests[0].key[:16] for batch in batches] == [
        "758aa7a999fe8bf2",
        "99d6e38e29ca237d",
        "567066304d20fbca",
    ]


def test_send_secrets_leaves_the_input_alone():
    secret = tokens()[0][1]
    assert read({"input": secret}, send_secrets=True).inputs == [secret] != read({"input": secret}).inputs


@pytest.mark.parametrize(
    "body",
    [
        {"input": ["a"] * (MAX_INPUTS + 1)},
        {"input": ["a", [1]]},
        {"input": [{"image": "https://example.com/a.png"}]},
        {"input": "a", "encoding_format": "int8"},
    ],
)
def test_request_that_is_not_split_keeps_its_body(body, tmp_path):
    whole = read(body, env=vocabulary(tmp_path)).whole
    assert whole.policy.uncacheable and whole.body == body
