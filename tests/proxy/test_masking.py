"""Masking under `exec` and at the gate, and what a miss says."""

import gzip
import json

import openai
import pytest
from proxy import wire
from proxy.fronts import Exec, both_protocols, key_of, open_gate, verdict
from proxy.wire import question, saying, text_of

from support.fake_secrets import noise
from support.model_server import Response, completion

MARKED = "Give [secret:gitlab-token#1] to masked-email-1@corp.com"


def order(job):
    return f"Give glpat-{noise(20, seed=job)} to dana.{job}@corp.com"


def detail(response):
    return response.headers["x-modelcache-detail"]


def respond(front, **fields):
    return front.request(
        "POST", front.urls["openai"] + "/responses", json={"model": "test-model", **fields}, timeout=60
    )


def said(response):
    return response.json()["output"][0]["content"][0]["text"]


@both_protocols
def test_provider_and_cache_see_placeholders_and_each_job_its_own_values(front, model, protocol):
    model.script(saying(*MARKED))
    first = front.post(protocol, question(order("one"), stream=True))
    assert text_of(first) == order("one")
    assert first.headers["x-modelcache-masked"] == "1 secret (gitlab-token), 1 e-mail address"
    for is_streamed in (False, True):
        hit = front.again().post(protocol, question(order("two"), stream=is_streamed))
        assert (verdict(hit), text_of(hit)) == ("hit", order("two"))
    assert [request.body["messages"][0]["content"] for request in model.requests] == [MARKED]
    (entry,) = front.stored()
    assert "glpat" not in entry and "dana" not in entry


def test_summary_tells_what_was_masked_on_a_hit_too(project):
    with Exec(project) as front:
        front.post("openai", question(order("one")))
        assert verdict(front.again().post("openai", question(order("one")))) == "hit"
    assert "masked 1 secret (gitlab-token), which the model has not seen; --send-secrets" in front.stderr
    assert "masked 1 e-mail address" in front.stderr


def test_secrets_can_be_sent_and_are_then_not_stored(project, model):
    data = json.dumps(question(order("one")), indent=1).encode()
    with Exec(project, "--send-secrets") as front, open_gate(project) as gate:
        replies = front.post("openai", data), gate.post("openai", data, {"x-modelcache-send-secrets": "true"})
        assert [*map(verdict, replies)] == ["uncacheable"] * 2 and not front.stored() + gate.stored()
    assert [request.body for request in model.requests] == [json.loads(data)] * 2


def test_address_in_a_reply_is_stored_unless_the_request_may_have_given_it(running, model):
    model.default = saying("Ask kim@corp.com")
    picture = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    asked = question("Who?"), question("Who else?", user="Kim@corp.com"), question(picture)
    assert [running.has_entry(running.post("openai", body)) for body in asked] == [True, False, False]


def test_tool_call_is_checked_as_the_client_gets_it(project, model):
    schema = {"type": "object", "properties": {"city": {"type": "string", "pattern": r"^\d{4}-"}}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": schema}}]
    model.script(wire.tool_call('{"city": "[volatile:date#1]"}'))
    with Exec(project, "--volatile-pattern", "date") as front:
        for date in ("2027-01-02", "2027-01-03"):
            reply = front.again().post("openai", question(f"Today is {date}.", tools=tools)).json()
            assert reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] == f'{{"city": "{date}"}}'
    assert model.calls == 1


def test_turn_that_names_the_last_one_goes_on_with_its_placeholders(front, model):
    model.script(saying("Noted."), saying("masked-email-2@corp.com, masked-email-1@corp.com"))
    for _ in range(2):
        first = respond(front.again(), input="From dana@corp.com").json()
        second = respond(front, input="To kim@corp.com", previous_response_id=first["id"])
        assert said(second) == "kim@corp.com, dana@corp.com"
    assert [request.body["input"] for request in model.requests] == [
        "From masked-email-1@corp.com",
        "To masked-email-2@corp.com",
    ]


def test_conversations_that_are_given_the_same_id_keep_their_own_values(front, model):
    model.default = saying(MARKED)
    ids = {job: respond(front, input=order(job)).json()["id"] for job in ("one", "two")}
    for job, name in ids.items():
        assert said(respond(front, input="Again", previous_response_id=name)) == order(job)
    assert {request.body.get("previous_response_id") for request in model.requests} == {None, "resp_1"}


@pytest.mark.parametrize("past", [{"previous_response_id": "resp_0"}, {"conversation": "conv_0"}])
def test_placeholder_of_an_unknown_turn_never_stands_for_a_new_value(running, model, past):
    model.script(saying("masked-email-1@corp.com"))
    refused = respond(running, input="To kim@corp.com", **past)
    assert refused.status_code == 502 and "whose value is not known here" in refused.text
    assert "kim" not in model.requests[0].body["input"]


def test_prompts_that_are_only_passed_on_are_masked_too(running, model):
    model.default = lambda _: Response({"text": MARKED})
    counting = running.request(
        "POST", running.urls["anthropic"] + "/v1/messages/count_tokens", json=question(order("one"))
    )
    large = running.post("openai", question(order("one"), padding="x" * 8_100_000))
    assert counting.json() == large.json() == {"text": order("one")}
    assert [request.body["messages"][0]["content"] for request in model.requests] == [MARKED] * 2


def test_body_that_is_compressed_or_broken_gives_no_secret_away(project, model):
    data = json.dumps(question(order("one"))).encode()
    with Exec(project) as front:
        assert front.has_entry(front.post("openai", gzip.compress(data), {"Content-Encoding": "gzip"}))
        refused = front.post("openai", b"\x28\xb5", {"Content-Encoding": "zstd"}), front.post("openai", data[:-1])
    assert all(each.status_code == 400 and "--send-secrets" in each.text for each in refused)
    (request,) = model.requests
    assert request.prompt == MARKED and "content-encoding" not in request.headers


def test_choice_between_addresses_is_made_and_stored_in_placeholders(front, model):
    def ask(first, second):
        schema = {"type": "object", "properties": {"city": {"enum": [first, second]}}}
        tools = [{"type": "function", "function": {"name": "weather", "parameters": schema}}]
        return front.again().post("openai", question(f"Pick {second}", tools=tools))

    model.script(*(wire.tool_call(f'{{"city": "{city}"}}') for city in ("Oslo", "masked-email-2@corp.com")))
    assert "fails the check against its schema" in detail(ask("dana@corp.com", "kim@corp.com"))
    for first, second in (("dana@corp.com", "kim@corp.com"), ("kim@corp.com", "lee@corp.com")):
        (call,) = ask(first, second).json()["choices"][0]["message"]["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == {"city": second}
    assert model.calls == 2 and b"kim" not in model.requests[0].raw


def test_reply_with_a_placeholder_that_cannot_be_restored_is_an_error(project, model):
    changed = ("[secret:gitlab-token#2]", r"\[secret:gitlab-token#1\]", "%5Bsecret%3Agitlab-token%231%5D")
    changed += ("[secret:gitlab-token]", "masked_email-1@corp.com")
    with Exec(project, "--quiet") as front:
        for text in changed:
            model.script(saying(text))
            refused = front.post("openai", question(order("one")))
            assert (refused.status_code, refused.headers["x-should-retry"]) == (502, "true")
            assert "whose value is not known here" in refused.text
        for number, text in enumerate(("Hi", "Secret:gitlab-token#1", "[secret:key#7]", "secret:key#8", "Bye")):
            model.script(saying(text))
            assert front.has_entry(
                front.post("openai", question(f"{order('one')} {number} [secret:key#7] secret:key#8"))
            )
    assert "warning: 5 requests got no good reply" in front.stderr and front.code == 0


def test_text_that_only_looks_like_a_placeholder_is_delivered_and_stored(front, model):
    text = "Log [secret:redacted] and [volatile:true] for masked-email-2@corp.com and user-1@corp.com"
    model.default = saying(text)
    replies = [front.again().post("openai", question(order("one"))) for _ in range(2)]
    assert [(verdict(each), text_of(each)) for each in replies] == [("new", text), ("hit", text)]
    model.default = saying("Write [secret:name]")
    assert said(respond(front, input="How?", previous_response_id="resp_0")) == "Write [secret:name]"


def test_reply_that_is_cut_off_inside_a_placeholder_is_delivered_as_cut_off(running, model):
    model.script(completion("Give [secret:gitl", finish_reason="length"))
    assert running.post("openai", question(order("one"))).json()["choices"][0]["finish_reason"] == "length"


def test_stream_with_a_placeholder_that_cannot_be_restored_ends_in_an_error(front, model):
    model.script(saying("[secret:gitl", "ab-token#2]"))
    with pytest.raises(openai.APIError, match="whose value is not known here"):
        list(front.sdk("openai").chat.completions.create(**question(order("one"), stream=True)))
    assert not front.stored()


def test_stored_reply_that_quotes_a_turn_of_another_command_is_not_served(running, model):
    model.script(saying("Noted."))
    model.default = saying("masked-email-1@corp.com")
    name = respond(running, input="From dana@corp.com").json()["id"]
    whole = respond(running, input="Who?", previous_response_id=name)
    assert said(whole) == "dana@corp.com" and running.has_entry(whole)
    assert respond(running.again(), input="Who?", previous_response_id=name).status_code == 502
    model.script(Response({"output": [wire.output_message("masked-email-1@corp.com")]}))
    assert running.request("GET", f"{running.urls['openai']}/responses/{name}").status_code == 502


def test_citation_counts_the_text_that_the_client_gets(front, model):
    def cited(text):
        note = {
            "type": "url_citation",
            "url": "https://a.test",
            "start_index": text.index("See"),
            "end_index": len(text),
        }
        item = wire.output_message(text)
        item["content"][0]["annotations"] = [note]
        return item

    model.script(wire.responding(cited(f"{MARKED}. See this")), saying("Bye"))
    for job in ("one", "another"):
        asked = {"role": "user", "content": order(job)}
        (item,) = respond(front.again(), input=[asked]).json()["output"]
        assert item == cited(f"{order(job)}. See this")
        respond(front, input=[asked, item])
    assert model.calls == 2 and model.requests[1].body["input"][1] == cited(f"{MARKED}. See this")


def picture(url):
    return question([{"type": "image_url", "image_url": {"url": url}}])


def test_what_is_given_by_url_is_asked_about_each_time(front, model):
    for _ in range(2):
        assert verdict(front.again().post("openai", picture("https://ci.test/shot.png"))) == "refresh"
    assert verdict(front.post("openai", question("Is https://ci.test/shot.png a good name?"))) == "new"
    assert model.calls == 3


@pytest.mark.parametrize("flag", ["--offline", "--trust-urls"])
def test_latest_answer_about_a_url_can_be_replayed(project, flag):
    asked = picture("https://ci.test/shot.png")
    with Exec(project) as front:
        for _ in range(2):
            assert "--trust-urls would reuse" in detail(front.again().post("openai", asked))
    with Exec(project, flag) as front:
        replayed = front.post("openai", asked)
    assert (verdict(replayed), text_of(replayed)) == ("hit", "reply 2")


def test_url_goes_out_with_its_signature_and_never_with_a_credential(front, model):
    refused = front.post("openai", picture(f"https://ci.test/shot.png?private_token=glpat-{noise(20)}"))
    assert (refused.status_code, model.calls) == (400, 0)
    assert "(gitlab-token)" in refused.text and "send-secrets" in refused.text and noise(20) not in refused.text
    signed = picture(f"https://ci.test/shot.png?se=2030&sig={noise(44)}")
    assert front.post("openai", signed).ok and model.requests[0].body == signed


def test_miss_names_the_turn_and_the_flag_that_would_help(project):
    def ask(front, date="2027-01-02", folder="first", task="Review"):
        turns = [("system", "Be brief."), ("user", f"Today:\n{date}\n{project.home}-{folder}/a.py {task}")]
        front._env = {"HOME": f"{project.home}-{folder}"}
        return front.again().post(
            "openai", question(messages=[{"role": role, "content": text} for role, text in turns])
        )

    changed, date, paths = "messages[1] (user) changed", "--volatile-pattern date", "--volatile-pattern paths"
    with Exec(project) as front:
        ask(front)
        assert detail(ask(front, "2027-01-03")) == f"{changed}; only a date differs, which {date} would hide"
        assert detail(ask(front, "2027-01-03", "b")) == f"{changed}; only a folder differs, which {paths} would hide"
        assert detail(ask(front, "2027-01-04", "c")).endswith(
            f"a date and a folder differ, which {date} {paths} would hide"
        )
        assert detail(ask(front, "2027-01-05", "c", "Translate")) == changed
    assert f"1 miss: {changed}\n" in front.stderr and not [entry for entry in front.stored() if "Today" in entry]
    with Exec(project, *date.split(), *paths.split()) as front:
        assert key_of(ask(front)) == key_of(ask(front, "2027-01-04", "c"))


def test_bad_pattern_stops_exec_before_the_command_starts(project):
    result = project.modelcache("exec", "--volatile-pattern", "dates", "--", "echo", "ran", exits=2)
    assert not result.stdout and "did you mean 'date'" in result.stderr
