"""What is particular to `exec`: the child's environment, repeats, other paths, limits on calls, and the counts."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from proxy import wire
from proxy.fronts import REAL_KEY, Exec, both_protocols, verdict
from proxy.wire import question, saying, text_of

from support.gate import HeldReply
from support.model_server import ModelServer, Response, completion

NO_KEYS = {"OPENAI_API_KEY": None, "ANTHROPIC_API_KEY": None}
BUSY = Response({"error": {"message": "busy"}}, 429, {"retry-after-ms": "1"})


def texts(front, times, **fields):
    return [text_of(front.post("openai", question(**fields))) for _ in range(times)]


def test_child_gets_a_token_of_its_own_and_never_the_real_keys(project, model):
    env = {"ANTHROPIC_AUTH_TOKEN": REAL_KEY + "2", "OPENAI_API_BASE": model.url, "NO_PROXY": "corp.test"}
    with Exec(project, env=env) as front:
        token = front.token
        assert REAL_KEY not in json.dumps(front.env)
        assert front.env["ANTHROPIC_API_KEY"] == token != front.env["ANTHROPIC_AUTH_TOKEN"]
        assert front.env["OPENAI_API_BASE"] == front.urls["openai"] != model.url
        assert front.env["no_proxy"] == front.env["NO_PROXY"] == "corp.test,127.0.0.1"
        front.post("anthropic", question(), {"Authorization": f"Bearer {front.env['ANTHROPIC_AUTH_TOKEN']}"})
        assert front.again().post("openai", question(), {"Authorization": f"Bearer {token}"}).status_code == 401
    assert [request.headers["authorization"] for request in model.requests] == [f"Bearer {REAL_KEY}2"]


def test_real_key_goes_in_the_header_that_the_child_used(running, model):
    running.post("anthropic", question(), {"X-Copy": running.token})
    running.post("anthropic", question(), {"Authorization": None, "x-api-key": running.token})
    bearer, plain = (request.headers for request in model.requests)
    assert (bearer["authorization"], plain["x-api-key"]) == (f"Bearer {REAL_KEY}", REAL_KEY)
    assert not ({"x-api-key", "x-copy"} & bearer.keys() or "authorization" in plain)


def test_proxy_variables_do_not_divert_the_child(project, model):
    script = """import os, urllib.request as web
key = {"x-api-key": os.environ["OPENAI_API_KEY"]}
print(web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/models", headers=key)).read().decode())"""
    with ModelServer() as proxy:
        proxy.default = Response(b"through the proxy")
        result = project.modelcache("exec", sys.executable, "-c", script, env={"http_proxy": proxy.origin})
    assert result.stdout == "through the proxy\n"
    assert [request.path for request in proxy.requests] == [f"{model.url}/models"]


def test_key_has_the_upstream_and_unknown_headers_but_no_tracing(project, model):
    def key(headers=None, **env):
        with Exec(project, env=env) as front:
            return front.post("openai", question(), headers).headers["x-modelcache-key"]

    usual = key()
    noise = dict.fromkeys(("traceparent", "X-Request-Id", "X-Stainless-Retry-Count", "User-Agent", "X-Team-Key"), "1")
    assert key(noise, OPENAI_API_KEY="other") == usual
    others = {key({"X-Agent-Id": "b"}), key(OPENAI_BASE_URL=f"{model.origin}/v2"), key(SCHEMA_VERSION="2")}
    others |= {key({"X-Portkey-Provider": "b"}), key({"X-Token-Budget": "1"})}
    assert len(others - {usual}) == 5
    assert model.requests[1].headers["x-agent-id"] == "b"


def test_identical_requests_each_have_an_entry_and_replay_in_order(project, model):
    with Exec(project) as front:
        assert texts(front, 3) == ["reply 1", "reply 2", "reply 3"]
    with Exec(project, env=NO_KEYS) as front:
        assert texts(front, 4, stream=True) == ["reply 1", "reply 2", "reply 3", "reply 4"]
    assert "4 requests: 3 hits, 1 miss (1 new); 1 call" in front.stderr


@both_protocols
def test_retries_of_the_sdk_leave_no_gap_for_the_rerun(running, model, protocol):
    def ask_twice():
        client = running.again().sdk(protocol)
        create = client.chat.completions.create if protocol == "openai" else client.messages.create
        return [create(**question()).model_dump() for _ in range(2)]

    model.script(BUSY, Response(b"oops", 500, {"retry-after-ms": "1"}), saying("One"), BUSY, saying("Two"))
    assert ask_twice() == ask_twice()
    assert model.calls == 5


def test_asking_again_after_an_unusable_reply_leaves_no_gap(running, model):
    model.script(wire.stream(*wire.text_events("openai", "Broken")[:-1]), saying("Good"))
    assert texts(running, 2, stream=True) == ["Broken", "Good"]
    assert texts(running.again(), 1) == ["Good"]


def test_concurrent_identical_requests_differ_and_replay(running, model):
    def vote():
        client = running.again().sdk("openai")
        with ThreadPoolExecutor(6) as pool:
            replies = pool.map(lambda _: client.chat.completions.create(**question()), range(6))
            return sorted(reply.choices[0].message.content for reply in replies)

    together = threading.Barrier(6)

    def once_all_have_come(reply):
        return lambda _request: (together.wait(60), reply)[1]

    model.script(*map(once_all_have_come, [BUSY, "a", "b", BUSY, "c", "d"]), "e", "f")
    assert vote() == vote() == list("abcdef")
    assert model.calls == 8


def test_retry_after_a_timeout_does_not_wait_and_is_the_answer_that_replays(running, model):
    release = threading.Event()
    model.script(lambda _request: release.wait(60) and "Too late", "In time")
    with pytest.raises(requests.Timeout):
        running.post("openai", question(), timeout=(60, 0.2))
    model.wait_for_calls(1)

    assert texts(running, 1) == ["In time"]
    release.set()
    assert texts(running.again(), 1) == ["In time"]


def test_late_reply_is_kept_if_the_retry_fails(running, model):
    release = threading.Event()
    model.script(lambda _request: release.wait(60) and "Late", BUSY)
    with pytest.raises(requests.Timeout):
        running.post("openai", question(), timeout=(60, 0.2))
    model.wait_for_calls(1)

    assert running.post("openai", question()).status_code == 429
    release.set()
    assert texts(running.again(), 1) == ["Late"]


def test_requests_that_were_too_large_or_outlived_the_command_are_counted(project, model):
    release = threading.Event()
    model.script("Long", lambda _request: release.wait(60) and "Late")
    with Exec(project) as front:
        assert text_of(front.post("openai", question("x" * 9_000_000))) == "Long"
        with pytest.raises(requests.Timeout):
            front.post("openai", question(temperature=1), timeout=(60, 0.1))
        model.wait_for_calls(2)
    release.set()
    assert model.requests[0].body == question("x" * 9_000_000)
    assert "2 requests: 0 hits, 1 miss (1 uncacheable), 1 other; 2 calls" in front.stderr
    assert "over 8 MB" in front.stderr and "the command ended before the reply" in front.stderr


def test_request_without_fields_is_only_passed_on(running):
    assert [text_of(running.again().post("openai", {})) for _ in range(2)] == ["reply 1", "reply 2"]
    assert running.stored() == []


def test_reply_that_is_paid_for_is_stored_after_the_command_has_ended(project, model):
    model.delay = 0.5
    with Exec(project) as front:
        with pytest.raises(requests.Timeout):
            front.post("openai", question(), timeout=(60, 0.1))
        model.wait_for_calls(1)
    assert len(front.stored()) == 1


def test_parallel_commands_make_one_call(project, model):
    model.delay = 0.3
    with Exec(project) as one, Exec(project) as other, ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda front: texts(front, 1), (one, other))) == [["reply 1"]] * 2
    assert model.calls == 1


def test_other_paths_are_forwarded_uncached_and_counted(project, model):
    events = [wire.event("response.output_text.delta", delta="Hi"), wire.event("response.completed")]
    with Exec(project, env={"OPENAI_BASE_URL": f"{model.url}?api-version=1"}) as front:
        model.script(Response({"data": []}), Response({"data": []}), wire.stream(*events), Response(b"\xff\0"), "Hi")
        for protocol, path in (("openai", "/models?limit=2"), ("anthropic", "/v1/models")):
            assert front.request("GET", front.urls[protocol] + path).json() == {"data": []}
        assert front.request("POST", front.urls["openai"] + "/responses", data=b"{}").content == b"".join(events)
        assert front.request("POST", front.urls["openai"] + "/files", data=iter([b"\xfe", b"1"])).content == b"\xff\0"
        assert "not strict JSON" in front.post("openai", b'{"n": NaN}').headers["x-modelcache-detail"]
        assert front.request("GET", front.urls["openai"] + "/%2e%2e%2fadmin").status_code == 404
    assert [request.path for request in model.requests[:2]] == ["/v1/models?api-version=1&limit=2", "/v1/models"]
    assert model.requests[3].raw == b"\xfe1"
    assert front.stored() == [] and "6 requests: 0 hits, 0 misses, 5 other, 1 refused; 5 calls" in front.stderr


def test_real_key_and_token_are_masked_in_a_prompt_and_keep_any_other_request_out(running, model):
    for fields in ({"stop_sequences": [REAL_KEY]}, {"stop_sequences": [running.token]}, {"container": "c1"}):
        assert verdict(running.post("anthropic", question(**fields))) == "uncacheable"
    assert running.stored() == []
    running.post("anthropic", question(f"{REAL_KEY} {running.token}"))
    assert model.requests[-1].body == question("[secret:variable#1] [secret:variable#2]")


def test_offline_fails_the_command_even_if_it_swallows_the_error(project, model):
    with Exec(project) as front:
        texts(front, 1)
    with Exec(project, "--offline", env=NO_KEYS) as front:
        assert texts(front, 1) == ["reply 1"]
    assert front.code == 0
    with Exec(project, "--offline") as front:
        for protocol in ("openai", "anthropic"):
            with pytest.raises(Exception, match="--offline forbids"):
                front.sdk(protocol).models.list()
        with pytest.raises(Exception, match=r"--offline forbids.*messages\[0\] \(user\) changed"):
            front.sdk("openai").chat.completions.create(**question("New"))
        assert "--record-sampled" in front.post("openai", question(temperature=1)).json()["error"]["message"]
    recordable, never = (line for line in front.stderr.splitlines() if "went unanswered" in line)
    assert front.code == 5 and "1 request went" in recordable and "run once without it" in recordable
    assert "3 requests went" in never and "can never be recorded" in never and "run once" not in never
    assert model.calls == 1


def test_max_calls_stops_calls_but_not_hits(project, model):
    with Exec(project, "--max-calls", "1") as front:
        for _ in range(2):
            statuses = [front.again().post("openai", question()).status_code]
            statuses += [front.post("openai", question()).status_code, front.post("openai", question()).status_code]
    assert (statuses, front.code, model.calls) == ([200, 200, 412], 5, 2)


def test_max_calls_does_not_promise_that_another_run_helps_what_is_never_stored(project):
    with Exec(project, "--max-calls", "0") as front:
        front.post("openai", question(temperature=1))
    assert front.code == 5 and "can never be recorded: temperature" in front.stderr


def test_record_sampled_replays_only_for_those_who_ask(project):
    with Exec(project, "--record-sampled") as front:
        assert texts(front, 2, temperature=1) == texts(front.again(), 2, temperature=1) == ["reply 1", "reply 2"]
    with Exec(project) as front:
        assert texts(front, 1, temperature=1) == ["reply 3"]


def test_max_age_refresh_and_model_version(project, model):
    def ask(*flags):
        with Exec(project, *flags) as front:
            return [verdict(front.post("openai", question(text))) for text in "ab"]

    model.default = lambda _request: completion("Hi", model=f"version-{model.calls}")
    pinned = ("--model-version", "1")
    assert ask(*pinned) == ["new", "new"]
    assert ask(*pinned) == ["hit", "hit"]
    assert ask(*pinned, "--max-age", "0") == ["expired", "expired"]
    assert ask(*pinned, "--refresh") == ["refresh", "refresh"]


def test_upstream_that_is_down_or_silent_is_an_error_in_the_protocols_form(project, model):
    def hang_up(_request):
        raise ConnectionResetError

    release = threading.Event()
    model.script(hang_up, lambda _request: release.wait(60) and "Late")
    with Exec(project, "--timeout", "1s") as front:
        down, silent = (front.post("anthropic", question()) for _ in range(2))
    release.set()
    assert (down.status_code, down.headers["x-should-retry"], down.json()["type"]) == (502, "true", "error")
    assert "in time" in silent.json()["error"]["message"]


def test_cache_that_cannot_be_written_breaks_no_job(project):
    with Exec(project, "--cache-dir", project.write("file", "") + "/cache", "--quiet") as front:
        assert texts(front, 1) == ["reply 1"]
    assert front.code == 0 and "warning" in front.stderr and "1 request" not in front.stderr


def test_counts_feed_stats(project):
    with Exec(project) as front:
        texts(front, 1)
        texts(front.again(), 1)
    project.modelcache("stats", "--min-hit-rate", "0.5")
    assert "exec python" in project.modelcache("stats", "--min-hit-rate", "0.51", exits=1).stdout


def test_hits_load_neither_the_http_client_nor_the_gate(project):
    with Exec(project) as front:
        texts(front, 1)
    with Exec(project, env={"PYTHONVERBOSE": "1"}) as front:
        texts(front, 1)
    assert "import 'modelcache.proxy.endpoint'" in front.stderr
    assert not any(f"import '{name}'" in front.stderr for name in ("requests", "jsonschema", "starlette", "filelock"))


@pytest.mark.parametrize("path", ["chat/completions", "embeddings"])
def test_a_call_that_gets_no_reply_counts_as_spent(project, model, path):
    body = {"model": "m", "input": "Hi"} if path == "embeddings" else wire.question("Hi")
    with HeldReply() as held, Exec(project, "--timeout", "1s") as front:
        model.script(held)
        assert not front.request("POST", f"{front.urls['openai']}/{path}", json=body).ok
    spent = project.modelcache("stats", "--json").json["spent"]
    assert (spent["calls"], spent["unmeasured"]) == (1, 1)
