"""Damaged replies of Responses and Gemini, and damaged streams that are kept as they came, over real HTTP."""

import itertools
import json
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from proxy import wire
from proxy.every_api import ask
from proxy.fronts import REAL_KEY, open_gate, verdict
from proxy.test_fuzz import changed
from proxy.wire import DONE, chunk

from support.model_server import ModelServer, Received, Response
from support.project import Project
from support.searching import costly, damaged

_STREAMED = Received("POST", "/models/m:streamGenerateContent", {}, b'{"stream": true}', 0)
_PLAIN = Received("POST", "/", {}, b"{}", 0)
_REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
_REPLIES = {
    "responses": wire.responding(_REASONING, wire.output_message("Grüße")),
    "gemini": wire.generating({"text": "Hm", "thought": True}, "Grü", "ße"),
}
_NOVEL = wire.responding(wire.output_message("Hi"), extra_events=[wire.event("response.novelty", text="new")])
_AUDIO = [chunk({"content": "Hi", "audio": {"data": "AAAA"}}), chunk({"audio": {"data": "BBBB"}}, "stop"), DONE]
_NOVEL_BLOCK = wire.block(
    0, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Hi"}, {"type": "novel_delta"}
)
# Each with what a complete one has near its end.
STREAMS = [
    ("responses", list(_REPLIES["responses"](_STREAMED).body), b"response.completed"),
    ("responses", list(_NOVEL(_STREAMED).body), b"response.completed"),
    ("gemini", list(_REPLIES["gemini"](_STREAMED).body), b"STOP"),
    ("openai", _AUDIO, b'"stop"'),
    ("anthropic", wire.message_events(*_NOVEL_BLOCK), b"message_stop"),
]
numbers = itertools.count()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ExitStack() as running:
        model = running.enter_context(ModelServer())
        project = Project(tmp_path_factory.mktemp("fuzz"), model.url)
        project.env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), model.origin)
        project.env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), REAL_KEY)
        yield running.enter_context(open_gate(project)), model


def ask_twice(servers, api, is_streamed, reply):
    gate, model = servers
    text, model.default = f"question {next(numbers)}", lambda _: reply()
    return ask(gate, api, text, is_streamed), ask(gate, api, text, is_streamed)


def text_in(api, sent):
    """The answer as a client would join it from the events."""
    pieces = []
    for line in sent.splitlines():
        match json.loads(line[5:]) if line.startswith(b"data: {") else None:
            case {"candidates": [{"content": {"parts": [*parts]}}, *_]} if api == "gemini":
                pieces += [part.get("text") for part in parts if isinstance(part, dict) and not part.get("thought")]
            case {"type": "response.output_text.delta", "delta": piece} | {"choices": [{"delta": {"content": piece}}]}:
                pieces.append(piece)
            case {"delta": {"type": "text_delta", "text": piece}}:
                pieces.append(piece)
    return "".join(piece for piece in pieces if isinstance(piece, str))


@st.composite
def damaged_streams(draw):
    api, events, ending = draw(st.sampled_from(STREAMS))
    events, place = list(events), draw(st.integers(0, len(events) - 1))
    name, _, text = events[place].partition(b"data: ")
    edited = name + wire.data(changed(draw, json.loads(text))) if text.startswith(b"{") else b""
    events[place] = draw(st.sampled_from([edited, edited, draw(damaged(events[place])), events[place] * 2, b""]))
    return api, b"".join(events[: draw(st.sampled_from([None, None, None, None, -1, -2]))]), ending


@pytest.mark.parametrize(("api", "events"), [stream[:2] for stream in STREAMS])
def test_a_stream_is_stored_only_with_its_last_event(servers, api, events):
    assert verdict(ask_twice(servers, api, True, lambda: wire.stream(*events[:-1]))[1]) != "hit"
    assert verdict(ask_twice(servers, api, True, lambda: wire.stream(*events))[1]) == "hit"


@costly(100)
@given(damaged_streams())
def test_a_damaged_stream_is_passed_on_and_hits_only_if_it_is_whole_and_replays(servers, stream):
    api, sent, ending = stream
    first, second = ask_twice(servers, api, True, lambda: wire.stream(*filter(None, [sent])))
    if first.content != sent:  # What follows the last event, or an error, need not be passed on.
        assert sent.startswith(first.content), first.content
        assert ending in first.content or b"error" in first.content, first.content
    if verdict(second) == "hit":
        assert ending in sent and ending in second.content
        assert text_in(api, second.content) == text_in(api, sent)


@costly(60)
@given(st.sampled_from(list(_REPLIES)), st.data())
def test_a_damaged_reply_is_passed_on_and_a_hit_has_the_same_output(servers, api, data):
    sent = changed(data.draw, _REPLIES[api](_PLAIN).body)
    first, second = ask_twice(servers, api, False, lambda: Response(sent))
    assert first.json() == sent
    if verdict(second) == "hit":
        output = "output" if api == "responses" else "candidates"
        assert sent[output] and second.json()[output] == sent[output]
