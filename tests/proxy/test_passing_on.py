"""What works without `exec` works with it, and the summary tells what happened."""

import ssl
import sys
import threading
import time

import pytest
import requests
import trustme
from proxy import wire
from proxy.fronts import REAL_KEY, Exec, verdict
from proxy.wire import question, saying, text_of

from support.model_server import ModelServer, Response, completion

AUDIO = {"Content-Type": "audio/mpeg"}


def test_large_bodies_pass_both_ways(running, model):
    data, url = bytes(range(256)) * 80_000, running.urls["openai"] + "/files"
    model.default = lambda request: Response(request.raw, headers={**AUDIO, "X-Own": "1"})
    for body in (data, iter([data[:5], data[5:]])):
        response = running.request("POST", url, data=body, timeout=60)
        assert response.content == data and response.headers["x-own"] == "1"
    assert [request.headers.get("content-length") for request in model.requests] == [str(len(data)), None]
    model.default = Response(b"12345")
    assert running.request("HEAD", url, timeout=60).headers["content-length"] == "5"


def test_reply_flows_as_it_comes_without_the_key_and_shows_a_break(running, model):
    heard = threading.Event()

    def pieces():
        yield b"\xff\0" + REAL_KEY[:20].encode()
        assert heard.wait(60)
        yield REAL_KEY[20:].encode() + b"\0"
        raise ConnectionResetError

    model.script(Response(pieces(), headers=AUDIO))
    with running.request("POST", running.urls["openai"] + "/audio/speech", stream=True, timeout=60) as response:
        got = response.iter_content(None)
        assert next(got) == b"\xff\0"
        heard.set()
        assert next(got) == b"[hidden]\0"
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            next(got)


def test_reply_too_large_to_store_is_delivered_and_a_long_stream_is_stored(front, model):
    model.script(completion("word " * 3_400_000))
    assert len(text_of(front.post("openai", question()))) == 17_000_000 and front.stored() == []

    padded = wire.chunk({"content": "word "}, obfuscation="x" * 20_000)
    model.script(wire.stream(*[padded] * 900, wire.chunk({}, "stop"), wire.DONE))
    assert text_of(front.post("openai", question(stream=True))) == "word " * 900
    assert verdict(front.again().post("openai", question())) == "hit"


def test_timeout_ends_a_stream_that_stalls_late(project, model):
    has_failed, gave_up = threading.Event(), []

    def pieces():
        time.sleep(1.5)
        yield wire.chunk({"content": "Hi"})
        # A timeout for each read would wait two more seconds from here.
        gave_up.append(has_failed.wait(1.9))

    model.script(Response(pieces(), headers=wire.SSE))
    with Exec(project, "--timeout", "2s") as front:
        assert "in time" in front.post("openai", question(stream=True)).text
        has_failed.set()
    assert gave_up == [True]


def test_websocket_is_told_to_fall_back_and_anthropic_needs_no_version(front, model):
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    assert front.request("GET", front.urls["openai"] + "/responses", handshake, timeout=60).status_code == 426
    front.request("POST", front.urls["anthropic"] + "/messages", json=question(), timeout=60)
    assert verdict(front.again().post("anthropic", question())) == "hit"
    assert [request.path for request in model.requests] == ["/v1/messages"]


@pytest.mark.parametrize(("key", "sent"), [(REAL_KEY, REAL_KEY), (None, "token-" + REAL_KEY)])
def test_sdk_chooses_between_key_and_token(project, model, key, sent):
    script = f"import anthropic; anthropic.Anthropic().messages.create(**{question()})"
    env = {"ANTHROPIC_API_KEY": key, "ANTHROPIC_AUTH_TOKEN": "token-" + REAL_KEY}
    project.modelcache("exec", sys.executable, "-c", script, env=env)
    assert model.requests[0].headers["authorization"] == f"Bearer {sent}"


def test_ca_is_trusted_if_any_sdk_would(project):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    ours, other = project.write("ca.pem", authority.cert_pem.bytes()), project.write("o", trustme.CA().cert_pem.bytes())
    cases = [{"REQUESTS_CA_BUNDLE": other, "SSL_CERT_FILE": ours}, {"NODE_EXTRA_CA_CERTS": ours}]
    statuses = []
    with ModelServer(tls) as server:
        for env in (*cases, {"SSL_CERT_FILE": other}):
            with Exec(project, "--refresh", env={**env, "OPENAI_BASE_URL": server.url}) as front:
                statuses.append(front.post("openai", question()).status_code)
    assert statuses == [200, 200, 502]


def test_summary_names_refused_keys_and_counts_a_retried_request_once(project, model):
    busy = Response({"error": {"message": "busy"}}, 429, {"retry-after-ms": "1"})
    model.script(busy, busy, saying("Hi"), Response({"error": {"message": "no"}}, 401))
    with Exec(project) as front:
        front.sdk("openai").chat.completions.create(**question())
        front.post("anthropic", question())
        front.post("openai", question(), {"Authorization": "Bearer from-a-file"})
    assert "3 requests: 0 hits, 2 misses (2 new), 1 refused; 4 calls" in front.stderr
    assert "check the key in ANTHROPIC_API_KEY" in front.stderr
    assert "gave the command in OPENAI_API_KEY" in front.stderr and "from-a-file" not in front.stderr


def test_blank_finish_reason_counts_only_below_any_cap(running, model):
    for cap, stored in ((7, 0), (100, 1)):
        model.script(completion("Hi", finish_reason="", function_call={"name": "", "arguments": ""}))
        running.post("openai", question(max_tokens=cap))
        assert len(running.stored()) == stored
    model.script(wire.stream(wire.chunk({"content": "Hi"}), wire.chunk(usage=wire.USAGE), wire.DONE))
    running.post("openai", question("Streamed", stream=True))
    assert len(running.stored()) == 2


def test_reply_to_a_prompt_that_ollama_has_cut_is_not_stored(running, model):
    def is_stored(words, tokens):
        usage = {"prompt_tokens": tokens, "completion_tokens": 1}
        model.default = Response(completion("Hi").body | {"system_fingerprint": "fp_ollama", "usage": usage})
        return running.has_entry(running.post("openai", question("word " * words)))

    assert is_stored(200, 210) and is_stored(201, 0) and is_stored(9000, 9010)
    assert not any((is_stored(600, 17), is_stored(4000, 4096), is_stored(9001, 0)))
