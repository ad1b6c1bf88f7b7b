"""Streams become plain replies and back, as judged by the official SDKs."""

import json
import threading
from itertools import pairwise

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from proxy import wire
from proxy.fronts import Exec, both_protocols, key_of, verdict
from proxy.wire import DONE, block, chunk, event, question, stream, text_events, text_of

from modelcache.protocols.apis import streams
from modelcache.protocols.apis.recording import STREAM
from support import fake_secrets
from support.model_server import Response, completion

ROLE = chunk({"role": "assistant", "content": None, "refusal": None})
CITATION = {"type": "char_location", "cited_text": "Sky", "document_index": 0, "document_title": None}
CITATION |= {"start_char_index": 0, "end_char_index": 3}


def call_piece(index, arguments, **start):
    function = {"arguments": arguments, **({"name": "weather"} if start else {})}
    return chunk({"tool_calls": [{"index": index, "function": function, **start}]})


def scored(text, index=0):
    logprobs = {"content": [{"token": text, "logprob": -0.5, "bytes": [1], "top_logprobs": []}], "refusal": None}
    return chunk({"content": text}, index=index, choice={"logprobs": logprobs}, obfuscation=text)


OPENAI_STREAMS = {
    "logprobs": [ROLE, scored("Grü"), scored("ße\u2028"), chunk({}, "stop")],
    "reasoning": [ROLE, *(chunk({name: "ab"}) for name in ("reasoning", "reasoning", "content")), chunk({}, "stop")],
    "choices": [
        *(chunk({"role": "assistant"}, index=index) for index in (0, 1)),
        *(scored("b", 1), scored("a"), scored("c", 1), chunk({}, "stop", index=1), chunk({}, "stop")),
    ],
    "tools": [
        ROLE,
        *(call_piece(0, "", id="call_0", type="function"), call_piece(0, '{"city":'), call_piece(0, ' "Oslo"}')),
        call_piece(1, '{"city": "Rome"}', id="call_1", type="function"),
        chunk({}, "tool_calls"),
    ],
}
ANTHROPIC_BLOCKS = [
    *block(
        0,
        {"type": "thinking", "thinking": "", "signature": ""},
        *({"type": "thinking_delta", "thinking": piece} for piece in ("Let me", " see")),
        {"type": "signature_delta", "signature": "c2ln"},
    ),
    *block(1, {"type": "redacted_thinking", "data": "c2VhbGVk"}),
    *block(
        2,
        {"type": "text", "text": ""},
        *[{"type": "citations_delta", "citation": CITATION}, {"type": "text_delta", "text": "Blå"}] * 2,
    ),
    *block(3, wire.tool_use({}), *({"type": "input_json_delta", "partial_json": p} for p in ("", '{"ci', 'ty": "Å"}'))),
]


@pytest.mark.parametrize("name", OPENAI_STREAMS)
def test_openai_helper_accumulates_a_replay_as_it_did_the_original(project, model, name):
    model.script(stream(*OPENAI_STREAMS[name], chunk(usage=wire.USAGE), DONE))
    body = question(tools=wire.OPENAI_TOOLS)

    def final(front):
        with front.sdk("openai").chat.completions.stream(**body, stream_options={"include_usage": True}) as events:
            return events.get_final_completion().model_dump()

    with Exec(project) as front:
        original, replayed = final(front), final(front.again())
        plain = front.again().sdk("openai").chat.completions.create(**body).model_dump(exclude_none=True)

    assert model.calls == 1 and replayed == original
    for ours, theirs in zip(plain["choices"], original["choices"], strict=True):
        assert ours["message"].get("content") == theirs["message"]["content"]
        calls = [
            [(call["id"], call["function"]["arguments"]) for call in choice["message"].get("tool_calls") or ()]
            for choice in (ours, theirs)
        ]
        assert calls[0] == calls[1]
    assert plain["usage"] == wire.USAGE


def test_anthropic_helper_accumulates_a_replay_as_it_did_the_original(front, model):
    model.script(stream(*wire.message_events(*ANTHROPIC_BLOCKS, stop_reason="tool_use")))
    body = question(tools=wire.ANTHROPIC_TOOLS)

    def final():
        with front.again().sdk("anthropic").messages.stream(**body) as events:
            return events.get_final_message().model_dump(exclude_none=True)

    original, replayed = final(), final()
    plain = front.again().sdk("anthropic").messages.create(**body).model_dump(exclude_none=True)

    assert model.calls == 1 and original == replayed == plain
    thinking, _, text, call = plain["content"]
    assert (thinking["signature"], len(text["citations"]), call["input"]) == ("c2ln", 2, {"city": "Å"})
    assert plain["usage"] == {"input_tokens": 11, "output_tokens": 7}


@both_protocols
def test_crlf_comments_and_split_characters_pass_unchanged_and_are_stored(running, model, protocol):
    sent = b": keep-alive\n\n".join(text_events(protocol, "Grüße ", "🙂")).replace(b"\n", b"\r\n")
    model.script(stream(*(sent[n : n + 1] for n in range(len(sent)))))

    assert running.post(protocol, question(stream=True)).content == sent
    assert text_of(running.again().post(protocol, question())) == "Grüße 🙂"


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(0, 60)))
def test_events_do_not_depend_on_where_reads_end(ending, cuts):
    sent = "\ufeffevent: a\ndata: é\ndata:x\n\n: note\n\ndata: 2\n\n".encode().replace(b"\n", ending)
    edges = [0, *sorted(cuts), 100]
    raw = list(streams.split(sent[start:end] for start, end in pairwise(edges)))
    assert b"".join(raw) == sent
    assert list(filter(None, map(streams.parse, raw))) == [("a", "é\nx"), ("", "2")]


def test_streams_that_are_broken_pass_on_and_are_not_stored(front, model):
    chunks, events = text_events("openai", "Hi"), text_events("anthropic", "Hi")
    cases = {
        "openai": [
            chunks[:-1],
            [*chunks[:-2], DONE],
            [*chunks[:-2], chunk({}, "length"), DONE],
            [*chunks[:-1], wire.data({"error": {"message": "overloaded"}})],
            [ROLE, chunk({"refusal": "No"}), chunk({}, "stop"), DONE],
            [chunk({"content": "Hi", "channel": "final"}, "length"), DONE],
            [*chunks[:-1], chunk({}, "length"), DONE],
            [chunk({"content": "Hi"}, "stop", index=1), DONE],
            [chunk({"content": ["Hi"]}), *chunks],
            [b"data: {not json\n\n", *chunks],
            [b"data: \xff\n\n", *chunks],
            [DONE],
            [*chunks[:-1], b"event: error\ndata: {}\n\n"],
        ],
        "anthropic": [
            events[:-1],
            [*events[:-2], event("error", error={"type": "overloaded_error"})],
            [*events[:-3], *events[-2:]],
            [*events[:-2], event("novelty"), events[-2]],
            wire.message_events(*block(0, wire.tool_use({}), {"type": "input_json_delta", "partial_json": '{"a'})),
            events[-1:],
            [*events[:-1], b"event: error\ndata: {}\n\n"],
        ],
    }
    for protocol, broken in cases.items():
        for pieces in broken:
            model.script(stream(*pieces))
            assert front.post(protocol, question(stream=True)).content == b"".join(pieces)
            assert front.stored() == [], pieces


def unjoinable_streams():
    chunks, events = text_events("openai", "Hi"), text_events("anthropic", "Hi")
    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    yield "openai", [chunk({"audio": {"data": "AAAA"}}), chunk({"audio": {"data": "BBBB"}}, "stop"), DONE]
    yield "openai", [chunk({}, sources=[1]), b": note\r\n\r\n", chunk({}, sources=[2]), *chunks]
    yield "openai", [chunk({"content": thought}), chunk({"content": [{"type": "text", "text": "Hi"}]}, "stop"), DONE]
    yield "openai", [chunk({"tool_calls": [call, {**call, "id": "c2"}]}, "tool_calls"), DONE]
    yield "anthropic", [*events[:-2], event("novelty"), *events[-2:]]
    yield "anthropic", wire.message_events(*block(0, {"type": "text", "text": "Hi"}, {"type": "novel_delta"}))


def test_stream_that_cannot_be_joined_replays_as_it_came_and_only_as_a_stream(front, model):
    cases = [
        (protocol, question(str(number), tools=wire.OPENAI_TOOLS, stream=True), b"".join(pieces))
        for number, (protocol, pieces) in enumerate(unjoinable_streams())
    ]
    for protocol, body, sent in cases:
        model.script(stream(sent))
        assert front.post(protocol, body).content == sent
    front.again()
    assert [front.post(protocol, body).content for protocol, body, _ in cases] == [sent for *_, sent in cases]
    assert model.calls == len(cases)

    front.again()
    others = [{"stream": False}, {"stream_options": {"include_usage": True}}]
    for (protocol, body, _), other in zip(cases, others, strict=False):
        response = front.post(protocol, {**body, **other})
        assert "only as it came" in response.headers["x-modelcache-detail"] and "reply" in text_of(response)


def test_stream_that_cannot_be_joined_is_checked_like_any_other(project, model):
    secret = fake_secrets.tokens()[0][1]
    spelled = [chunk({"notes": [{"text": piece}]}) for piece in (secret[:5], secret[5:12], secret[12:])]
    wrong = [ROLE, call_piece(0, '{"town": 1}', id="c", type="function"), chunk({"channel": "x"}, "tool_calls"), DONE]
    with Exec(project) as front:
        for pieces in ([*spelled, *text_events("openai", "Hi")], wrong):
            model.script(stream(*pieces))
            front.post("openai", question(tools=wire.OPENAI_TOOLS, stream=True))
    assert front.stored() == [] and "has a secret" in front.stderr and "input of weather" in front.stderr


@pytest.mark.parametrize(
    "told", [{"x_groq": {"usage": wire.USAGE}}, {"timings": {"prompt_n": 8, "cache_n": 3, "predicted_n": 7}}]
)
def test_usage_that_a_server_tells_in_its_own_way_is_replayed(running, model, told):
    model.script(stream(ROLE, chunk({"content": "Hi"}, "stop", **told), DONE))
    running.post("openai", question(stream=True))
    assert usages(running, stream_options={"include_usage": True}) == [(0, 18)]


@both_protocols
def test_connection_that_breaks_raises_in_the_sdk(front, model, protocol):
    def pieces():
        yield from text_events(protocol, "Hi")[:-1]
        yield b'data: {"half'
        raise ConnectionResetError

    model.script(Response(pieces(), headers=wire.SSE))
    client = front.sdk(protocol)
    create = client.chat.completions.create if protocol == "openai" else client.messages.create
    with pytest.raises(Exception, match="modelcache: the connection"):
        list(create(**question(), stream=True))
    assert front.stored() == []


@both_protocols
def test_error_field_that_is_null_ends_no_stream(running, model, protocol):
    pieces = [raw.replace(b"data: {", b'data: {"error": null, ') for raw in text_events(protocol, "H", "i")]
    model.script(stream(*pieces))
    assert running.post(protocol, question(stream=True)).content == b"".join(pieces)
    assert text_of(running.again().post(protocol, question())) == "Hi"


def test_delta_in_a_plain_reply_is_not_replayed_as_more_text(running, model):
    reply = completion("Hi")
    reply.body["choices"][0]["delta"] = {"content": "Hi"}
    model.script(reply)
    running.post("openai", question())
    assert text_of(running.again().post("openai", question(stream=True))) == "Hi"


def usages(front, **fields):
    chunks = front.again().sdk("openai").chat.completions.create(**question(**fields), stream=True)
    return [(len(chunk.choices), chunk.usage.total_tokens) for chunk in chunks if chunk.usage or not chunk.choices]


def test_usage_is_streamed_only_when_asked_for(running, model):
    model.script(completion("Hi"))
    running.post("openai", question())
    assert usages(running) == []
    assert usages(running, stream_options={"include_usage": True}) == [(0, 18)]


def test_usage_that_was_never_reported_reads_zero(running, model):
    assert usages(running) == usages(running) == []
    assert usages(running, stream_options={"include_usage": True}) == [(0, 0)]
    assert running.again().post("openai", question()).json()["usage"]["total_tokens"] == 0
    assert model.calls == 1


def test_usage_that_came_unasked_is_replayed_unasked(running, model):
    model.script(stream(ROLE, chunk({"content": "Hi"}, "stop", usage=wire.USAGE), DONE))
    assert usages(running) == usages(running) == [(1, 18)]
    hit = running.again().post("openai", question())
    assert verdict(hit) == "hit" and hit.json().keys() == completion("Hi").body.keys()
    openai.types.chat.ChatCompletion.model_validate(hit.json())


def test_long_word_at_the_end_of_one_text_does_not_hold_back_the_next(running, model):
    seen = threading.Event()

    def pieces():
        yield from (ROLE, chunk({"reasoning": "responsibilities."}), chunk({"content": "First"}))
        assert seen.wait(20)
        yield from (chunk({}, "stop"), DONE)

    model.script(Response(pieces(), headers=wire.SSE))
    with running.post("openai", question(stream=True), stream=True) as response:
        assert any(b"First" in piece for piece in response.iter_content(None))
    seen.set()


def damaged(value):
    """Copies of a value, each with one part replaced by one of another type."""
    yield from (junk for junk in (None, "x", [1], {"x": 1}) if type(junk) is not type(value))
    if isinstance(value, dict):
        yield from ({**value, name: part} for name in value for part in damaged(value[name]))
    elif isinstance(value, list):
        yield from ([*value[:n], part, *value[n + 1 :]] for n in range(len(value)) for part in damaged(value[n]))


def damaged_replies(protocol):
    use = wire.message("Hi", wire.tool_use({"city": "Oslo"}), stop_reason="tool_use")
    for body in damaged((wire.tool_call('{"city": "Oslo"}') if protocol == "openai" else use).body):
        yield json.dumps(body).encode(), {}
    if protocol == "openai":
        events = [scored("Hi"), call_piece(0, '{"city": "Oslo"}', id="c", type="function"), chunk({}, "stop"), DONE]
    else:
        events = text_events(protocol, "Hi")
    for place, (name, _, text) in enumerate(raw.partition(b"data: ") for raw in events):
        for value in () if events[place] == DONE else damaged(json.loads(text)):
            yield b"".join([*events[:place], name + wire.data(value), *events[place + 1 :]]), wire.SSE


@both_protocols
def test_reply_of_any_shape_passes_unchanged_and_replays_if_it_was_stored(running, model, protocol):
    tools = wire.OPENAI_TOOLS if protocol == "openai" else wire.ANTHROPIC_TOOLS
    stored = []
    for number, (sent, headers) in enumerate(damaged_replies(protocol)):
        model.script(Response(sent, headers=headers))
        body = question(str(number), model=str(number), tools=tools, stream=bool(headers))
        response = running.post(protocol, body)
        assert response.content == sent
        if running.has_entry(response):
            is_kept_as_it_came = STREAM in (running.project.cache / f"{key_of(response)}.json").read_text()
            stored.append({**body, "stream": is_kept_as_it_came or not headers})
    assert 0 < len(stored) < model.calls
    running.again()
    assert {verdict(running.post(protocol, body)) for body in stored} == {"hit"}
