"""Damaged streams, cut anywhere, through the relay and the judge."""

import json
from itertools import pairwise
from unittest.mock import Mock

from hypothesis import given
from hypothesis import strategies as st
from proxy import wire
from proxy.fronts import REAL_KEY
from proxy.test_streams import ANTHROPIC_BLOCKS, OPENAI_STREAMS
from proxy.wire import DONE, chunk, question

from modelcache.base.errors import ModelcacheError
from modelcache.base.jsontext import dig, text_at
from modelcache.cache.outcome import Outcome
from modelcache.protocols.apis import APIS, streams
from modelcache.protocols.apis.recording import replay
from modelcache.protocols.request import Request
from modelcache.proxy.http_reply import EVENT_STREAM
from modelcache.proxy.judging import judge
from modelcache.proxy.key_guard import KeyGuard
from modelcache.proxy.relay import Relay
from modelcache.upstream.credentials import Credentials
from modelcache.upstream.routes import resolve_route
from modelcache.upstream.transport import Stream

STREAMS = [
    *(("openai", [*chunks, chunk(usage=wire.USAGE), DONE]) for chunks in OPENAI_STREAMS.values()),
    ("anthropic", wire.message_events(*ANTHROPIC_BLOCKS, stop_reason="tool_use")),
    ("anthropic", wire.text_events("anthropic", "Grü", "ße")),
]
NAMES = st.sampled_from(["error", "message", "content", "index", "type", "text", "usage", "delta", "tool_calls"])
JUNK = st.recursive(
    st.sampled_from([None, True, False, -1, 0, 1, 1.0, "", "x", "text", "stop"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=3,
)


def changed(draw, value):
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 7)) == 7:
        return draw(JUNK)
    if isinstance(value, list):
        return [changed(draw, value[0]), *value[1:]]
    name = draw(st.sampled_from(list(value)) | NAMES)
    rest = {other: item for other, item in value.items() if other != name}
    return rest if draw(st.integers(0, 5)) == 5 else {**rest, name: changed(draw, value.get(name))}


@st.composite
def damaged_streams(draw):
    protocol, events = draw(st.sampled_from(STREAMS))
    events = list(events)
    for place in sorted(draw(st.sets(st.integers(0, len(events) - 2), max_size=3)), reverse=True):
        raw, cut = events[place], draw(st.integers(0, len(events[place])))
        name, _, text = raw.partition(b"data: ")
        edited = name + wire.data(changed(draw, json.loads(text)))
        broken = raw[:cut] + draw(st.binary(max_size=2)) + raw[cut + 1 :]
        events[place] = draw(st.sampled_from([edited, edited, edited, broken, raw * 2, b""]))
    sent = b"".join(events).replace(b"\n", draw(st.sampled_from([b"\n", b"\r\n", b"\r"])))
    return protocol, sent[: draw(st.sampled_from([None, None, None, -15, -200]))]


def relayed(protocol, chunks):
    """What the client gets, and the reply to store, if any."""
    env = {f"{protocol.upper()}_API_KEY": REAL_KEY}
    route, client = resolve_route(f"{protocol}/any", {}, env), Mock(token="", is_gone=bool, backlog=int)
    client.find_secrets.return_value = []
    call = Request(route, "", {}, request(protocol), api=protocol)
    looked, guard = Outcome("", "", "", None), KeyGuard(Credentials(route, env))
    relay = Relay(call, looked, client)
    relay.read(Stream(200, {"content-type": EVENT_STREAM}, iter(chunks)), guard, 0)
    try:
        stored = judge(relay, guard).value
    except ModelcacheError:
        stored = None
    relay.finish(looked)
    return b"".join(sent.args[0] for sent in client.send.call_args_list[1:-1]), stored


def request(protocol):
    tools = wire.OPENAI_TOOLS if protocol == "openai" else wire.ANTHROPIC_TOOLS
    return question(tools=tools, stream=True, stream_options={"include_usage": True})


def texts(protocol, sent):
    """Each text of a stream, joined as a client would."""
    joined = {}
    for value in (json.loads(event.data) for event in events_of(sent) if event.data.strip() != "[DONE]"):
        for part in (value.get("choices") or ()) if protocol == "openai" else [value]:
            if protocol == "openai":
                piece = text_at(part, "delta", "content")
            elif part["type"] == "content_block_start":
                piece = text_at(part, "content_block", "text")
            else:
                piece = text_at(part, "delta", "text") if dig(part, "delta", "type") == "text_delta" else ""
            if piece:
                index = part.get("index", 0) if protocol == "openai" else part["index"]
                joined[index] = joined.get(index, "") + piece
    return joined


def events_of(sent):
    return list(filter(None, map(streams.parse, streams.split([sent]))))


@given(damaged_streams(), st.sets(st.integers(0, 3000), max_size=8))
def test_damaged_stream_passes_unchanged_and_is_stored_only_if_it_replays(damaged, cuts):
    protocol, sent = damaged
    passed, stored = relayed(protocol, [sent[start:end] for start, end in pairwise([0, *sorted(cuts), None])])

    assert stored == relayed(protocol, [sent])[1]
    if passed != sent:  # Only an error may end it early.
        last = json.loads(passed.rpartition(b"data:")[2])
        assert sent.startswith(passed) and last["error"] and stored is None
    if stored is not None:
        replayed = replay(APIS[protocol], request(protocol), True, stored)
        assert texts(protocol, replayed) == texts(protocol, sent)
