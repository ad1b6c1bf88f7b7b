"""Masking a client's request and restoring its reply, in process."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelcache.masking.conversation import Conversation
from modelcache.masking.patterns import parse_pattern
from modelcache.masking.secrets import SecretScanner
from modelcache.proxy.links import has_link
from modelcache.proxy.masked_fields import UnmaskableError
from modelcache.proxy.masked_reply import Restorer
from modelcache.proxy.masked_request import mask_body
from modelcache.proxy.masker import Masker
from support.fake_secrets import noise

TOKEN, OTHER_TOKEN = ("glpat" + "-" + noise(20, seed=seed) for seed in (1, 2))
# JSON must escape this one.
AWKWARD = 'q7"Zk\\' + noise(12) + "\nü9"
ADDRESS = "dana.reyes@corp.com"
TEXT = f"{TOKEN} {AWKWARD} {ADDRESS} DB_PASSWORD=swordfish"
MASKED = "[secret:gitlab-token#1] [secret:variable#1] masked-email-1@corp.com DB_PASSWORD=[secret:password#1]"
VALUES = {
    "[secret:gitlab-token#1]": TOKEN,
    "[secret:variable#1]": AWKWARD,
    "masked-email-1@corp.com": ADDRESS,
    "[secret:password#1]": "swordfish",
}


def masked(body, *patterns):
    scanner = SecretScanner({"DEPLOY_TOKEN": AWKWARD})
    table = Conversation(scanner, [parse_pattern(pattern, "the flag") for pattern in patterns])
    return mask_body(body, table), table


def chat(*turns):
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


TABLE = masked(chat(("user", TEXT)))[1]


def call(arguments):
    return {"id": "call_1", "type": "function", "function": {"name": "run", "arguments": arguments}}


PLACES = [
    lambda text: chat(("system", text)),
    lambda text: chat(("user", [{"type": "text", "text": text}])),
    lambda text: {
        "messages": [{"role": "assistant", "tool_calls": [call(json.dumps({"id": [text]}, ensure_ascii=False))]}]
    },
    lambda text: {"tools": [{"type": "function", "function": {"name": "run", "description": text}}]},
    lambda text: {"functions": [{"parameters": {"properties": {"enum": {"description": text, "default": text}}}}]},
    lambda text: {"text": {"format": {"schema": {"properties": {text: {"const": text}}, "required": [text]}}}},
    lambda text: {"generationConfig": {"responseSchema": {"anyOf": [{"enum": [text]}]}}},
    lambda text: {"messages": [{"role": "user", "name": text}], "documents": [{"text": text}]},
    lambda text: {"prompt": {"id": "pmpt_1", "variables": {"name": text}}},
    lambda text: {"tools": [{"name": "run", "input_examples": [{"url": text}]}]},
    lambda text: {"prediction": {"type": "content", "content": text}},
    lambda text: {"system": [{"type": "text", "text": text}]},
    lambda text: chat(("assistant", [{"type": "tool_use", "name": "run", "input": {"type": "thinking", "url": text}}])),
    lambda text: chat(("user", [{"type": "tool_result", "content": [{"type": "text", "text": text}]}])),
    lambda text: chat(("user", [{"type": "document", "source": {"type": "text", "data": text}}])),
    lambda text: {"instructions": text},
    lambda text: {"input": [text]},
    lambda text: {"input": [{"type": "function_call_output", "call_id": "call_1", "output": text}]},
    lambda text: {"input": [{"type": "custom_tool_call", "name": "patch", "input": f"*** {text}"}]},
    lambda text: {"systemInstruction": {"parts": [{"text": text}]}},
    lambda text: {"contents": [{"parts": [{"functionResponse": {"name": "run", "response": {text: 1}}}]}]},
    lambda text: {"requests": [{"content": {"parts": [{"text": text}]}}]},
]


@pytest.mark.parametrize("place", PLACES)
def test_text_is_masked_wherever_a_model_reads_it(place):
    body = place(TEXT)
    assert masked(body)[0] == place(MASKED)
    assert body == place(TEXT)


@pytest.mark.parametrize(
    "body",
    [
        *(place("Hello, [secret:token#1].") for place in PLACES),
        chat(("assistant", [{"type": "thinking", "thinking": TEXT, "signature": TOKEN}])),
        {"input": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": TEXT}]}]},
        {"input": [{"type": "function_call_output", "id": TOKEN, "call_id": TOKEN}]},
        {"contents": [{"parts": [{"text": TEXT, "thought": True}, {"text": "", "thoughtSignature": TOKEN}]}]},
        {"contents": [{"parts": [{"inlineData": {"data": TOKEN}}]}]},
        chat(("user", [{"type": "image_url", "image_url": {"url": f"https://ci.test/a.png?token={TOKEN}"}}])),
        {"input": [{"type": "image_generation_call", "result": base64.b64encode(noise(300).encode()).decode()}]},
        {"tools": [{"type": "mcp", "authorization": TOKEN}, {"name": "run", "input_schema": {"pattern": TOKEN}}]},
        {"user": ADDRESS},
        {"input": [[1, 2], [3]]},
    ],
)
def test_what_the_provider_needs_as_it_is_stays(body):
    assert masked(body)[0] is body


@pytest.mark.parametrize("password", ["hunter2x", 'hu"nter\\' + noise(8)])
def test_the_name_of_an_argument_gives_its_value_away(password):
    def body(value):
        use = {"type": "tool_use", "name": "login", "input": {"env": [{"name": "DB_PASSWORD", "value": value}]}}
        return {"messages": [{"tool_calls": [call(json.dumps({"password": value}))]}, {"content": [use]}]}

    assert masked(body(password))[0] == body("[secret:password#1]")


def test_a_secret_is_masked_in_turns_that_do_not_give_it_away():
    def turns(value):
        return chat(("user", f"Try {value}."), ("user", f"DB_PASSWORD={value}"), ("user", f"Not {value}?"))

    assert masked(turns("Blue-Horse-Battery-71"))[0] == turns("[secret:password#1]")


@pytest.mark.parametrize("joined", [True, False])
def test_any_number_of_secrets_is_masked_where_they_stand_again(joined):
    values = [f"Blue-Horse-{number}-Battery" for number in range(1100)]
    texts = ["\n".join(f"DB_PASSWORD={value}" for value in values), ", ".join(values)]
    if joined:
        assert len(SecretScanner({}).find("\n".join(texts))) == 2 * len(values)
    else:
        assert "Horse" not in json.dumps(masked(chat(*(("user", text) for text in texts)))[0])


def test_a_word_that_is_also_a_password_or_a_local_part_stays_a_word():
    body = chat(("user", "DB_PASSWORD=swordfish info@corp.com"), ("assistant", "More info?"), ("user", "A swordfish."))
    assert masked(body)[0]["messages"][1:] == body["messages"][1:]


def test_a_volatile_value_keeps_its_placeholder_when_the_model_has_quoted_it():
    def turns(build, took):
        return chat(("user", f"build #{build} took {took}"), ("assistant", f"{took} for {build}"))

    body, _ = masked(turns("4107", "0.31s"), "duration", r"build=build #(\d+)")
    assert body == turns("[volatile:build#1]", "[volatile:duration#1]")


def test_a_signed_thought_goes_round_with_its_placeholders():
    thought = {"type": "thinking", "thinking": MASKED, "signature": "c2ln"}
    reply = {"content": [thought, {"type": "text", "text": MASKED}]}
    got = json.loads(Restorer(TABLE).whole(json.dumps(reply).encode()))
    assert got == {"content": [thought, {"type": "text", "text": TEXT}]}
    assert masked(chat(("user", TEXT), ("assistant", got["content"])))[0]["messages"][1]["content"] == reply["content"]


WORDS = [*VALUES, "them", "m", "[", "[secret:", "masked-email-12", "[secret:token#9]", '"', "\\", "\n", "é😀"]
said = st.lists(st.sampled_from(WORDS), max_size=8).map(lambda words: " ".join(["So", *words]))


def real(text):
    for placeholder, value in VALUES.items():
        text = text.replace(placeholder, value)
    return text


def as_json(text):
    return json.dumps({"cmd": text}, ensure_ascii=False)


@given(st.lists(st.tuples(said, said, st.sampled_from(["Go on.", TEXT, OTHER_TOKEN, "kim@corp.com"])), max_size=3))
def test_each_turn_sends_the_earlier_ones_as_the_provider_has_seen_and_written_them(turns):
    history = chat(("user", TEXT))["messages"]
    sent, table = masked({"messages": history})
    for content, command, result in turns:
        message = {"role": "assistant", "content": content, "tool_calls": [call(as_json(command))]}
        got = json.loads(Restorer(table).whole(json.dumps({"choices": [{"message": message}]}).encode()))
        history += [got["choices"][0]["message"], {"role": "tool", "content": result}]
        assert history[-2] == {**message, "content": real(content), "tool_calls": [call(as_json(real(command)))]}
        seen = [*sent["messages"], message]
        sent, table = masked({"messages": history})
        assert sent["messages"][:-1] == seen


# Each makes the event for a piece of the text with this number.
DELTAS = [
    lambda n, piece: {"choices": [{"index": n, "delta": {"content": piece}}]},
    lambda n, piece: {"choices": [{"delta": {"tool_calls": [{"index": n, "function": {"arguments": piece}}]}}]},
    lambda n, piece: {"type": "content_block_delta", "index": n, "delta": {"type": "text_delta", "text": piece}},
    lambda n, piece: {"type": "content_block_delta", "index": n, "delta": {"partial_json": piece}},
    lambda n, piece: {"type": "response.output_text.delta", "output_index": 0, "content_index": n, "delta": piece},
    lambda n, piece: {"type": "response.function_call_arguments.delta", "output_index": n, "delta": piece},
    lambda n, piece: {
        "candidates": [{**({"index": n} if n or len(piece) % 2 else {}), "content": {"parts": [{"text": piece}]}}]
    },
]


def event(value):
    return f"event: e\r\ndata: {json.dumps(value)}\r\n\r\n".encode()


def values_in(stream):
    return [json.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: ")]


def last_leaf(value):
    while not isinstance(value, str):
        value = [*(value.values() if isinstance(value, dict) else value)][-1]
    return value


@given(st.sampled_from(DELTAS), st.sampled_from([str, as_json]), st.tuples(said, said), st.data())
def test_a_stream_is_restored_however_it_is_cut_and_interleaved(delta, form, texts, data):
    left, order, restorer, stream = [*map(form, texts)], [], Restorer(TABLE), b""
    while any(left):
        n, size = data.draw(st.sampled_from([n for n in (0, 1) if left[n]])), data.draw(st.integers(1, 30))
        stream += restorer.add(event(delta(n, left[n][:size])))
        left[n] = left[n][size:]
        order.append(n)
    pieces = list(zip(order, map(last_leaf, values_in(stream + restorer.end())), strict=True))
    for n, text in enumerate(texts):
        assert "".join(piece for number, piece in pieces if number == n) == form(real(text))


def test_an_event_waits_only_while_it_may_end_inside_a_placeholder_and_keeps_its_bytes():
    restorer, (plain, doubtful, next_one) = (
        Restorer(TABLE),
        (event(DELTAS[2](0, text)) for text in ("Ask", " them", ".")),
    )
    assert restorer.add(plain + b": ping\n\n") == plain + b": ping\n\n"
    assert restorer.add(doubtful) == b""
    assert restorer.add(next_one) == doubtful + next_one
    stop = event({"type": "content_block_stop", "index": 0})
    assert restorer.add(doubtful + stop) == doubtful + stop


@pytest.mark.parametrize("size", [1, 5, 99])
def test_a_placeholder_without_its_brackets_is_restored(size):
    text, restorer = "Use secret:gitlab-token#1, not secret:gitlab-token#12, or Secret:password#1", Restorer(TABLE)
    stream = b"".join(restorer.add(event(DELTAS[0](0, text[at : at + size]))) for at in range(0, len(text), size))
    got = "".join(map(last_leaf, values_in(stream + restorer.end())))
    assert got == f"Use {TOKEN}, not secret:gitlab-token#12, or swordfish"


def spanning(text, start, end, count=len):
    return {start: count(text[: text.index("See")]), end: count(text)}


def in_bytes(text):
    return spanning(text, "startIndex", "endIndex", lambda part: len(part.encode()))


def note(text):
    return spanning(text, "start_index", "end_index")


def in_document(text):
    return {"document_index": 1, **spanning(text, "start_char_index", "end_char_index")}


def candidate(*texts, **fields):
    return {"candidates": [{"content": {"parts": [{"text": text} for text in texts]}, **fields}]}


CITING = [
    lambda text: [{"choices": [{"message": {"annotations": [{"url_citation": note(text)}], "content": text}}]}],
    lambda text: [
        DELTAS[0](0, text),
        {"choices": [{"index": 0, "delta": {"annotations": [{"url_citation": note(text)}]}}]},
    ],
    lambda text: [DELTAS[4](1, text), {"output_index": 0, "content_index": 1, "annotation": {"index": len(text)}}],
    lambda text: [{"part": {"annotations": [note(text)], "text": text}}],
    lambda text: [{"response": {"output": [{"content": [{"annotations": [note(text)], "text": text}]}]}}],
    lambda text: [candidate(text), candidate(citationMetadata={"citationSources": [in_bytes(text)]})],
    lambda text: [
        candidate(
            "Hi.", text, groundingMetadata={"groundingSupports": [{"segment": {"partIndex": 1, **in_bytes(text)}}]}
        )
    ],
    lambda text: [{"content": [{"type": "text", "text": "Hi", "citations": [in_document(text)]}]}],
    lambda text: [{"type": "content_block_delta", "index": 0, "delta": {"citation": in_document(text)}}],
]


@pytest.mark.parametrize("events", CITING)
def test_a_citation_moves_with_the_text_before_it(events):
    documents = [
        {"type": "document", "source": {"type": "text", "data": data}} for data in ("", f"é {MASKED}. See it.")
    ]
    restorer = Restorer(TABLE, chat(("user", documents)))
    stream = restorer.add(b"".join(map(event, events(f"é {MASKED}. See it.")))) + restorer.end()
    assert values_in(stream) == events(f"é {TEXT}. See it.")


JWT = "eyJ" + noise(20) + ".eyJ" + noise(30) + "." + noise(43)
JOB = {"ID_TOKEN": JWT + "a", "DEPLOY_TOKEN": noise(32), "AWS_SESSION_TOKEN": noise(90, seed=5)}
LINKS = [
    lambda url: chat(("user", [{"type": "image", "source": {"type": "url", "url": url}}])),
    lambda url: chat(("user", [{"type": "document_url", "document_url": url}])),
    lambda url: {"input": [{"role": "user", "content": [{"type": "input_file", "file_url": url}]}]},
    lambda url: {"contents": [{"parts": [{"fileData": {"fileUri": url}}]}]},
]


@pytest.mark.parametrize("place", LINKS)
def test_a_link_may_have_its_own_signature_and_no_other_secret(place):
    masker, start = Masker(SecretScanner(JOB)), "https://files.test/a.png?"
    signer = f"X-Amz-Credential=ASIA{noise(16).upper()}%2F2027&X-Amz-Security-Token={JOB['AWS_SESSION_TOKEN']}"
    for query in ("", f"token={JWT}", f"sig={noise(44, seed=7)}", f"{signer}&X-Amz-Signature={'3fa9' * 16}"):
        body = place(start + query)
        assert masker.mask(body).body is body and has_link(body, json.dumps(body).encode())
    for url in (*(f"{start}token={value}" for value in (TOKEN, *JOB.values())), "https://ci:swordfish@files.test/a"):
        with pytest.raises(UnmaskableError):
            masker.mask(place(url))


@pytest.mark.parametrize(
    ("fields", "is_fetched"),
    [
        ({"tools": [{"urlContext": {}}]}, True),
        ({"tools": [{"type": "web_fetch_20250910"}]}, True),
        (chat(("assistant", [{"type": "tool_use", "name": "get", "input": {"url": "https://a.test"}}])), False),
        (chat(("assistant", [{"text": "Hi", "annotations": [{"url": "https://a.test"}]}])), False),
    ],
)
def test_a_url_counts_only_if_the_provider_fetches_it(fields, is_fetched):
    body = {"system": "Read https://a.test", **fields}
    assert has_link(body, json.dumps(body).encode()) == is_fetched


@pytest.mark.parametrize(
    "place",
    [
        lambda url: {"prompt": {"id": "pmpt_1", "variables": {"repo_url": url}}},
        lambda url: {"input": [{"type": "local_shell_call", "action": {"env": {"DATABASE_URL": url}}}]},
        lambda url: {"documents": [{"text": "Hi", "url": url, "source_url": url}]},
    ],
)
def test_a_url_under_a_name_that_the_client_chose_is_text(place):
    body = place(f"https://ci:{TOKEN}@files.test/a")
    assert Masker(SecretScanner({})).mask(body).body == place("https://ci:[secret:gitlab-token#1]@files.test/a")
    assert not has_link(body, json.dumps(body).encode())


def test_a_link_is_checked_wherever_masking_leaves_it():
    with pytest.raises(UnmaskableError):
        Masker(SecretScanner({})).mask({"generateContentRequest": LINKS[3](f"https://files.test/a?token={TOKEN}")})


def test_a_bare_name_that_the_request_had_stands_for_no_secret():
    _, table = masked(chat(("user", f"{TOKEN} is shown as secret:gitlab-token#1")))
    assert Restorer(table).whole(b'["secret:gitlab-token#1"]') == b'["secret:gitlab-token#1"]'


def test_a_stand_in_address_at_the_very_end_is_restored():
    restorer = Restorer(TABLE)
    stream = restorer.add(event(DELTAS[0](0, "Masked-email-1")) + b"data: [DONE]\n\n") + restorer.end()
    assert stream == b'event: e\ndata: {"choices":[{"index":0,"delta":{"content":"dana.reyes"}}]}\n\ndata: [DONE]\n\n'


@pytest.mark.parametrize(
    "value",
    [
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": MASKED}},
        {"type": "response.reasoning_summary_text.delta", "delta": MASKED},
        {"choices": [{"delta": {"reasoning_details": [{"type": "reasoning.text", "text": MASKED}]}}]},
        {"candidates": [{"content": {"parts": [{"text": MASKED, "thought": True}]}}]},
    ],
)
def test_a_streamed_thought_keeps_its_placeholders(value):
    assert Restorer(TABLE).add(event(value)) == event(value)


def test_a_tools_input_is_restored_without_escapes_in_names_too():
    def reply(text):
        return {"content": [{"type": "tool_use", "name": "run", "input": {"type": "thinking", text: [f'{{"{text}']}}]}

    assert json.loads(Restorer(TABLE).whole(json.dumps(reply(MASKED)).encode())) == reply(TEXT)


@given(
    st.binary(max_size=40) | st.sampled_from([b"data: 1\n\n", b"data: [[]]\n\n", b'data: {"type":[],"delta":1}\n\n'])
)
def test_what_is_no_reply_passes_as_it_is(data):
    restorer = Restorer(TABLE)
    assert restorer.add(data) + restorer.end() == data == Restorer(TABLE).whole(data)
