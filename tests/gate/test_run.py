"""`modelcache run` through a gate, and the upkeep commands on its database."""

import hashlib
import socket
from functools import partial

import pytest

from modelcache import Client
from modelcache.inputs.item import Item
from modelcache.run.makers import PromptChoice
from support import fake_secrets
from support.gate import HeldReply, wait_until
from support.model_server import ModelServer, Response

TOKEN = fake_secrets.noise(24)
HELLO = ("--prompt", "hello")
EACH = ("--prompt", "Say {{ input }}", "--each", "*.txt", "--json")


@pytest.fixture
def gate(start_gate, project, model):
    """From here on the project is a job that knows the gate and no model."""
    gate = start_gate(env={"GATE_TOKEN": TOKEN})
    del project.env["MODELCACHE_MODEL"]
    project.env.update(GATE_URL=gate.url, GATE_TOKEN=TOKEN)
    return gate


@pytest.fixture
def own_route():
    return {"MODELCACHE_MODEL": "openai/test-model", "OPENAI_API_KEY": fake_secrets.noise(20)}


def write_items(project, count):
    for number in range(count):
        project.write(f"{number:04}.txt", f"item {number}")


def test_cold_runners_share_answers_and_a_miss_says_what_changed(gate, project, model):
    args = ("--prompt", "{{ a }} in build {{ id }}", "--json", "--var")
    model.default = lambda request: request.prompt
    first = project.run(*args, "a=x", "--volatile", "id=1", "--cache-dir", "one").json
    second = project.run(*args, "a=x", "--volatile", "id=2", "--cache-dir", "two").json
    assert [(each["hit"], each["response"]) for each in (first, second)] == [
        (False, "x in build 1"),
        (True, "x in build 2"),
    ]
    assert project.run(*args, "a=y", "--volatile", "id=3").json["detail"] == "variable a changed"
    assert (
        "SCHEMA_VERSION" in project.run(*args, "a=y", "--volatile", "id=3", env={"SCHEMA_VERSION": "2"}).json["detail"]
    )
    assert (project.entries(), model.calls) == ([], 3)
    assert not any(TOKEN in repr(request) for request in model.requests)


def test_a_review_has_the_key_and_the_findings_of_a_direct_run(gate, project, model, own_route):
    secret = fake_secrets.tokens()[0][1]
    diff = f"diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -7 +7 @@\n-old\n+send('ann@corp.io', '{secret}')\n"
    args = ("builtin:review", "--diff-file", project.write("a.diff", diff), "--json")
    model.default = {"findings": [{"location": "@2", "severity": "major", "message": "masked-email-1@corp.io"}]}
    through, direct = project.run(*args).json, project.run(*args, env={**own_route, "GATE_URL": None}).json
    assert through == direct
    added_secret, found = through["response"]["findings"]
    assert "adds a secret" in added_secret["message"]
    assert found == {"location": "a.py:7", "severity": "major", "message": "ann@corp.io"}


def test_a_dry_run_explains_the_gates_key_and_leaves_no_trace(gate, project, model):
    explained = project.run(*HELLO, "--explain-key", "--json").json
    assert hashlib.sha256(explained["canonical"].encode()).hexdigest() == explained["key"]
    assert (model.calls, project.cache.exists()) == (0, False)
    assert project.run(*HELLO, "--json").json["key"] == explained["key"]
    assert "would not call" in project.run(*HELLO, "--explain-key").stdout
    gate.stop()
    assert gate.query("select reason, requests from counts where requests > 0") == [("new", 1)]


def test_a_fan_out_is_counted_at_the_gate_and_in_the_job(gate, project, model):
    write_items(project, 6)
    model.default = lambda request: request.prompt
    project.run(*EACH)
    project.write("0003.txt", "edited")
    lines = project.run(*EACH, env={"CI_JOB_ID": "7"}).json_lines
    assert [(line["hit"], line["response"]) for line in lines[2:4]] == [(True, "Say item 2"), (False, "Say edited")]
    assert lines[3]["detail"] == "input changed"
    gate.stop()
    for place in ((), ("--db", "gate.db")):
        stats = project.modelcache("stats", "--job", "--json", *place, env={"CI_JOB_ID": "7"}).json
        assert (stats["hits"], stats["misses"]) == (5, 1)


def test_a_large_fan_out_is_looked_up_in_a_few_requests(gate, project):
    write_items(project, 1200)
    with ModelServer() as relay:
        relay.default = lambda request: Response(gate.post(request.path, data=request.raw).content)
        lines = project.run(*EACH, "--explain-key", env={"GATE_URL": relay.origin}).json_lines
    assert len({line["key"] for line in lines}) == 1200
    assert 3 <= relay.calls < 30


def test_exit_codes_are_those_of_a_direct_run(gate, project, model):
    project.run(*HELLO, "--offline", exits=5)
    project.run(*HELLO, "--max-calls", 0, exits=5)
    project.run(*HELLO, "--model", "openai/unlisted", exits=2)
    assert model.calls == 0
    model.script(Response({}, 400), " ", Response({"error": {"code": "insufficient_quota"}}, 429))
    for code in (3, 4, 6):
        project.run(*HELLO, "--repairs", 0, exits=code)
    project.run(*HELLO)
    assert project.run(*HELLO, "--refresh").stdout == project.run(*HELLO, "--offline").stdout == "reply 5\n"


def test_max_calls_covers_the_gates_repairs(gate, project, model):
    write_items(project, 8)
    model.default = lambda request: "fine" if len(request.body["messages"]) > 1 else " "
    result = project.run(*EACH, "--max-calls", 5, exits=5)
    assert (model.calls, sum("error" not in line for line in result.json_lines)) == (5, 2)
    assert "--max-calls 5 is spent" in result.stderr


def test_what_the_client_would_not_store_the_gate_does_not(gate, project, model):
    for fields in ({"cache": False}, {"parameters": {"temperature": 1}}, {"emails": "send"}):
        prompt = project.write("p.json", {"prompt": "to ann@corp.io", **fields})
        assert project.run(prompt, "--json").json["reason"] == "uncacheable"
    assert "--no-cache" in project.run(*HELLO, "--no-cache").stderr
    assert (gate.query("select * from responses"), model.requests[2].prompt) == ([], "to ann@corp.io")
    prompt = project.write("p.json", {"prompt": "x", "cache": True, "parameters": {"temperature": 1}})
    assert [project.run(prompt, "--json").json["hit"] for _ in range(2)] == [False, True]


def test_the_restored_value_must_meet_the_contract(gate, project, model):
    prompt = project.write("p.json", {"prompt": "{{ id }}", "schema": {"type": "string", "maxLength": 20}})
    model.script("[volatile:id]", "[volatile:id]", "short")
    project.run(prompt, "--volatile", "id=1")
    assert project.run(prompt, "--volatile", "id=" + "9" * 30, "--repairs", 0, exits=4).stdout == ""
    assert project.run(prompt, "--volatile", "id=" + "9" * 30, "--repairs", 0).stdout == "short\n"


def test_a_wrong_token_or_address_is_an_error_and_no_outage(gate, project, model, own_route):
    assert "GATE_TOKEN" in project.run(*HELLO, env={**own_route, "GATE_TOKEN": "wrong"}, exits=2).stderr
    with ModelServer() as other:
        other.default = Response(b"", 307, {"Location": model.url})
        assert "check GATE_URL" in project.run(*HELLO, env={**own_route, "GATE_URL": other.origin}, exits=2).stderr
    assert model.calls == 0


def test_no_proxy_sees_the_token(gate, project):
    with ModelServer() as proxy:
        project.run(*HELLO, env={"HTTP_PROXY": proxy.origin})
    assert proxy.calls == 0


def test_an_outage_leads_to_the_jobs_own_route_or_to_exit_3(gate, project, own_route):
    gate.kill()
    assert "is down" in project.run(*HELLO, exits=3).stderr
    project.run(*HELLO, env={"MODELCACHE_MODEL": "openai/test-model"}, exits=3)
    results = [project.run(*HELLO, "--json", env=own_route) for _ in range(2)]
    assert [(each.json["hit"], "warning: the gate" in each.stderr) for each in results] == [(False, True), (True, True)]


def test_a_silent_gate_is_waited_for_once(project, own_route):
    write_items(project, 10)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        project.run(*EACH, env={**own_route, "GATE_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"})
        silent.setblocking(False)
        methods = []
        with pytest.raises(BlockingIOError):
            while True:
                with silent.accept()[0] as connection:
                    methods.append(connection.recv(4))
    assert methods.count(b"POST") == 1
    assert len(project.entries()) == 10


def test_a_gate_that_dies_during_a_fan_out_is_replaced(gate, project, model, own_route, clients):
    write_items(project, 6)
    with HeldReply() as held:
        model.script(*[held] * 4)
        running = clients.submit(project.run, *EACH, env=own_route)
        model.wait_for_calls(4)
        gate.kill()
        assert running.result().stderr.count("is down") == 1
    assert len(project.entries()) == 6


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_upkeep_commands_work_on_a_running_gates_database(kind, start_gate, project, request):
    db = request.getfixturevalue("postgres").new_database() if kind == "postgres" else "gate.db"
    gate = start_gate("--db", db, config='[gate.tokens.a]\ntoken = "a"\n[gate.tokens.b]\ntoken = "b"')
    (key,) = {gate.call(token=token)["key"] for token in "aba"}
    project.env["GATE_DB"] = db
    wait_until(lambda: project.modelcache("stats", "--json", "--namespace", "a").json["hits"] == 1)
    assert {each["namespace"] for each in project.modelcache("ls", "--json").json} == {"a", "b"}
    assert "give --namespace" in project.modelcache("rm", key, exits=2).stderr
    assert project.modelcache("show", key[:8], "--namespace", "b").json["response"] == "reply 2"
    project.modelcache("rm", key, "--namespace", "a")
    assert [gate.call(token=token)["hit"] for token in "ab"] == [False, True]
    assert [project.modelcache("gc", "--json", *flag).json["removed"] for flag in ((), ("--all",))] == [0, 2]


def test_upkeep_neither_creates_a_database_nor_guesses_at_one(project):
    assert "there is no database" in project.modelcache("ls", "--db", "gaet.db", exits=2).stderr
    assert list(project.path.iterdir()) == []
    project.run(*HELLO)
    assert "--db or --cache-dir" in project.modelcache("gc", "--all", env={"GATE_DB": "gate.db"}, exits=2).stderr
    project.modelcache("ls", "--namespace", "a", exits=2)
    assert len(project.entries()) == 1


def test_questions_that_share_an_item_s_name_each_get_their_own_follow_up(project, model, gate):
    def echo(request):
        return f"{request.prompt[:3]} " + ("short" if "rejected" in request.system else "[volatile:id]")

    model.default = echo
    prompt = {"prompt": "{{ input }} {{ id }}", "volatile": ["id"], "schema": {"type": "string", "maxLength": 20}}
    choice = PromptChoice(str(project.path / project.write("p.json", prompt)), None, (), None)

    def ask(number):
        with Client(env={**project.env, "GATE_URL": gate.url}, cache_dir=project.cache) as client:
            run = client.prepare(choice, {"id": number}, {}, None)
            run.lookup({"id": number}, [Item("same", partial(dict, input=word)) for word in ("one", "two")])
            run.answer()
            return [answer.response for answer in run.answers]

    assert ask("1") == ["one 1", "two 1"]
    assert ask("9" * 30) == ask("9" * 30) == ["one short", "two short"]
    assert model.calls == 4
