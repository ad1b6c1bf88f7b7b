"""Real clients, unchanged, under `exec`: a second run makes no call and gives the same."""

import json
import sys
from pathlib import Path

import pytest
from proxy import wire

from support.llama import MODEL, one_server, serve
from support.project import SCRIPTS
from support.real import missing

SCRIPT = Path(__file__).with_name("sdk_script.py")
KINDS = ("plain", "streamed", "tools", "streamed-tools", "structured", "streamed-structured")
PLACE = '{"city": "Oslo"}'
CALL = {"functionCall": {"name": "weather", "args": json.loads(PLACE)}, "thoughtSignature": "c2ln"}
# One for which `llm` uses Chat Completions without being told to.
OLDER_MODEL = ("-m", "gpt-4o-mini")
OFFLINE = {"OPENAI_API_KEY": None, "ANTHROPIC_API_KEY": None}


def twice(project, command, count_calls, env=None):
    """The output of the first run, which the second repeats without a call or a key."""
    first = project.modelcache("exec", "--", *command, env=env)
    calls = count_calls()
    second = project.modelcache("exec", "--", *command, env={**(env or {}), **OFFLINE})
    assert second.stdout == first.stdout
    assert "0 misses; 0 calls" in second.stderr and count_calls() == calls
    return first


def scripted(protocol):
    if protocol in ("responses", "gemini"):
        say = wire.saying
        tool = wire.responding(wire.function_call(PLACE)) if protocol == "responses" else wire.generating(CALL)
        return [say("One"), say("T", "wo"), tool, tool, *[say(PLACE[:5], PLACE[5:])] * 2]

    def tool_stream():
        if protocol == "openai":
            call = {"index": 0, **wire.tool_call(PLACE).body["choices"][0]["message"]["tool_calls"][0]}
            chunks = [wire.chunk({"role": "assistant"}), wire.chunk({"tool_calls": [call]}, "tool_calls")]
            return wire.stream(*chunks, wire.DONE)
        events = wire.block(0, wire.tool_use({}), {"type": "input_json_delta", "partial_json": PLACE})
        return wire.stream(*wire.message_events(*events, stop_reason="tool_use"))

    use = wire.message(wire.tool_use(json.loads(PLACE)), stop_reason="tool_use")
    tool = wire.tool_call(PLACE) if protocol == "openai" else use
    return [wire.saying("One"), wire.saying("T", "wo"), tool, tool_stream(), *[wire.saying(PLACE[:5], PLACE[5:])] * 2]


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses", "gemini"])
def test_official_sdk(project, model, protocol):
    model.script(*scripted(protocol))
    lines = twice(project, [sys.executable, SCRIPT, protocol, *KINDS], lambda: model.calls).stdout.splitlines()
    assert model.calls == len(KINDS)
    assert all(word in line for word, line in zip(["One", "Two", *["Oslo"] * 4], lines, strict=True))


def llm(*arguments):
    if not any(SCRIPTS.glob("llm*")):
        missing("the llm command line is not installed; install the test extra")
    return ["llm", *arguments]


@pytest.mark.parametrize(
    "flags",
    [OLDER_MODEL, ("-o", "chat_completions", "1", "--no-stream", "--schema", "city str")],
    ids=["streamed", "structured"],
)
def test_llm_command_line(project, model, flags):
    model.default = wire.saying(PLACE[:5], PLACE[5:])
    assert twice(project, llm(*flags, "Name a city"), lambda: model.calls).stdout.strip() == PLACE
    assert model.calls == 1


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("llama") / "server.log") as server:
        yield server


@one_server
@pytest.mark.parametrize("client", ["openai", "anthropic", "llm"])
def test_against_a_real_model(project, llama, client):
    # The server enforces a schema only in OpenAI's protocol, and the model is too small to call a tool.
    kinds = ["plain", "streamed", *(["structured", "streamed-structured"] if client == "openai" else [])]
    command = (
        llm(*OLDER_MODEL, "What is the capital of France?")
        if client == "llm"
        else [sys.executable, SCRIPT, client, *kinds]
    )
    before = llama.tokens_generated()

    first = twice(project, command, llama.tokens_generated, {**llama.env("openai"), **llama.env("anthropic")})

    assert llama.tokens_generated() > before
    assert first.stdout.strip() and (client == "llm" or MODEL in first.stdout)


@one_server
def test_responses_api_of_a_real_model(project, llama):
    command = [sys.executable, SCRIPT, "responses", "plain", "events"]
    assert MODEL in twice(project, command, llama.tokens_generated, llama.env("openai")).stdout
    twice(project, llm("What is the capital of France?"), llama.tokens_generated, llama.env("openai"))


@one_server
def test_response_that_a_real_model_cuts_off_is_not_stored(project, llama):
    command = [sys.executable, SCRIPT, "responses", "plain-short", "events-short"]
    result = project.modelcache("exec", *command, env=llama.env("openai"))
    assert "2 misses: not stored: the reply was cut off" in result.stderr and project.entries() == []
