"""What `stats` says was spent and saved, against what the model server really served."""

import json
import re
import time
from collections import Counter

import pytest

from modelcache.base.reply import Tariff
from modelcache.cache.ledger import Tally
from modelcache.cache.stores.journal import Journal, encode_run
from modelcache.run.via_gate.messages import public_tariff
from support.gate import GateProcess, wait_until
from support.model_server import Response, completion

KINDS = ("calls", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
PROMPT = {"prompt": "Name {{ input }}", "schema": {"type": "object", "required": ["name"]}}
PRICE = "price = { input = 2.0, cached_input = 0.5, cache_write = 2.5, output = 10.0 }"


class Till:
    """Gives each reply a usage of its own, and adds those up by the model that was asked for."""

    def __init__(self, model):
        self.served, self._model = {}, model
        model.default = self.reply(self.named)

    def reply(self, content, **options):
        def respond(request):
            response = completion(content(request) if callable(content) else content, **options)
            number = self._model.requests.index(request)
            read, cached, written, output = 1001 + 37 * number, 101 + number, 13, 53 + 7 * number
            details = {"cached_tokens": cached, "cache_write_tokens": written}
            usage = {"prompt_tokens": read, "completion_tokens": output, "prompt_tokens_details": details}
            counts = dict(zip(KINDS, (1, read, cached, written, output), strict=True))
            self.served.setdefault(request.body["model"], Counter()).update(counts)
            return Response({**response.body, "usage": usage})

        return respond

    @staticmethod
    def named(request):
        items = re.findall(r"^=== (item\d+)$", request.prompt, re.M)
        return {item: {"name": "x"} for item in items} or {"name": "x"}

    @property
    def total(self):
        return dict(sum(self.served.values(), Counter()))

    @property
    def dollars(self):
        _, read, cached, written, output = map(self.total.get, KINDS)
        return pytest.approx(((read - cached - written) * 2 + cached * 0.5 + written * 2.5 + output * 10) / 1e6)


@pytest.fixture
def till(model):
    return Till(model)


def route(name, model, price=PRICE):
    return f'[routes.{name}]\nmodel = "openai/{model}"\n{price}\n'


def stats(project, *args, **options):
    return project.modelcache("stats", "--json", *args, **options).json


def kinds(cost):
    return {kind: cost[kind] for kind in KINDS}


def files(project, folder, count):
    for number in range(count):
        project.write(f"{folder}/{number}.txt", f"{folder} {number}")
    return "--each", f"{folder}/*.txt"


@pytest.fixture(params=["directly", "through the gate"])
def ledgers(request, project):
    """The options of `stats` for each place that counts the job. Through the gate, only the gate knows the prices."""
    config = route("first", "one") + route("second", "two")
    project.env |= {"CI_JOB_ID": "7", "CI_PROJECT_PATH": "group/app", "MODELCACHE_MODEL": "first"}
    if request.param == "directly":
        project.configure(config)
        yield [("--job",)]
        return
    with GateProcess(project, config=config) as gate:
        project.env["GATE_URL"] = gate.url
        yield [("--job",), ("--job", "--db", gate.db)]


def test_the_tokens_spent_are_those_that_were_served(project, model, till, ledgers):
    prompt, busy = project.write("p.json", PROMPT), Response({}, 503, {"Retry-After": "0"})
    cut, bad = till.reply("{", finish_reason="length"), till.reply("no JSON")

    def ask(word, *replies, flags=(), exits=0):
        model.script(*replies)
        project.run(prompt, "--var", f"input={word}", *flags, exits=exits)

    ask("retried and repaired", busy, bad)
    ask("never mended", bad, bad, exits=4)
    ask("cut off", cut, exits=4)
    ask("refused", till.reply(None, refusal="no"), exits=4)
    ask("rejected, and then failed", bad, Response({}, 400), exits=3)
    ask("rejected, and then held back", bad, flags=("--max-calls", 1), exits=4)
    used_up = Response({"error": {"code": "insufficient_quota", "message": "no credit"}}, 429)
    model.script(cut, till.reply(lambda request: {**till.named(request), "item1": {}}))
    project.run(prompt, *files(project, "halved", 7), "--pack")
    ask("rejected, and then another route's", bad, used_up, flags=("--model", "first,second"))

    assert till.total["calls"] > 12 and till.served["two"]["calls"] == 1
    for where in ledgers:
        wait_until(lambda where=where: stats(project, *where)["spent"]["calls"] >= till.total["calls"], timeout=20)
        data = stats(project, *where)
        assert (kinds(data["spent"]), data["spent"]["cost"]) == (till.total, till.dollars)
        assert data["spent"]["tokens"] == till.total["input_tokens"] + till.total["output_tokens"]
        by_model = {name: kinds(each["spent"]) for name, each in data["by_model"].items()}
        assert by_model == {"first": till.served["one"], "second": till.served["two"]}
        assert data["by_project"]["group/app"]["spent"] == data["by_prompt"]["p.json"]["spent"] == data["spent"]


def test_the_items_of_a_pack_save_what_the_pack_cost(project, till, ledgers):
    ask = project.write("p.json", PROMPT), *files(project, "many", 50), "--pack"
    project.run(*ask)
    project.run(*ask)
    data = stats(project)
    assert (data["hits"], kinds(data["saved"]), data["saved"]["cost"]) == (50, till.total, till.dollars)
    assert till.total["calls"] < 5


def test_a_lone_item_of_a_pack_saves_a_part_of_a_call(project, till):
    prompt = project.write("p.json", PROMPT)
    project.run(prompt, *files(project, "many", 50), "--pack")
    project.run(prompt, "--each", "many/0.txt", "--pack")
    assert re.search(r"Saved +0.02 calls, 2\d tokens", project.modelcache("stats").stdout)


def test_pieces_that_the_output_had_have_no_known_cost(project, model):
    model.default = lambda request: dict.fromkeys(re.findall(r"=== (item\d+)", request.prompt), "Ein Satz.")
    project.write("docs/a.md", "One sentence.\n\nTwo sentences.\n")
    ask = "builtin:translate", "--var", "lang=German", "--each", "docs/*.md", "--output-dir", "de"
    project.run(*ask)
    project.run(*ask)
    saved = stats(project)["saved"]
    assert (saved["calls"], saved["tokens"], saved["cost"], saved["unmeasured"]) == (0, 0, None, 2)
    assert "2 hits whose first cost is not known" in project.modelcache("stats").stdout


def test_an_unknown_price_is_never_zero_and_can_be_given_later(project):
    project.configure(route("paid", "one") + route("other", "two", ""))
    project.run("--prompt", "Hello", "--model", "other")
    assert [stats(project)["spent"][name] for name in ("cost", "unpriced_tokens")] == [None, 18]
    assert "modelcache_spent_dollars 0" not in project.modelcache("stats", "--format", "openmetrics").stdout
    project.run("--prompt", "Hello", "--model", "paid")
    text = project.modelcache("stats").stdout
    assert "$0.000092 + unknown" in text and "0 saved and 18 spent tokens of other" in text
    project.configure(route("paid", "one", "") + route("other", "two", "price = { input = 0, output = 0 }"))
    assert [stats(project)["spent"][name] for name in ("cost", "unpriced_tokens")] == [pytest.approx(92e-6), 0]


def test_a_reply_without_usage_is_not_free(project, model):
    project.configure(route("paid", "one"))
    model.script(Response({**completion("Hi").body, "usage": None}))
    project.run("--prompt", "Hello", "--model", "paid")
    assert [stats(project)["spent"][name] for name in ("calls", "cost", "unmeasured")] == [1, None, 1]


def test_since(project):
    (folder := project.cache / "journal").mkdir(parents=True)
    for hours in (1, 5, 100):
        Journal(str(folder)).append(
            encode_run([Tally(time.time() - hours * 3600, "", "p", "hit", "", "answered", 1, 0)])
        )
    assert [stats(project, "--since", age)["hits"] for age in ("30m", "2h", "3d", "never")] == [0, 1, 2, 3]
    assert "not a duration" in project.modelcache("stats", "--since", "May", exits=2).stderr


def test_a_project_is_no_job(project):
    project.run("--prompt", "Hello", env={"MODELCACHE_PROJECT": "app"})
    project.run("--prompt", "Hello", env={"GITHUB_REPOSITORY": "org/site"})
    assert {name: each["hits"] for name, each in stats(project)["by_project"].items()} == {"app": 0, "org/site": 1}
    project.modelcache("stats", "--job", env={"MODELCACHE_PROJECT": "app"}, exits=2)


@pytest.mark.parametrize("flags", [(), ("--pack",)])
def test_a_dry_run_estimates_what_its_misses_would_send(project, model, till, ledgers, flags):
    ask = project.write("p.json", PROMPT), *files(project, "many", 12), *flags
    said = project.run(*ask, "--explain-key").stderr
    found = re.search(r"(\d+) calls? would send about ([\d,]+) tokens: about \$([\d.]+) at first, plus \$10.00", said)
    calls, tokens, dollars = (float(each.replace(",", "")) for each in found.groups())
    project.run(*ask)
    sent = sum(len(request.system + request.prompt) / 4 + 10 for request in model.requests)
    assert (calls, tokens) == (model.calls, pytest.approx(sent, rel=0.1))
    assert dollars == pytest.approx(tokens * 2e-6, rel=0.1)
    assert "would send" not in project.run(*ask, "--explain-key").stderr


def test_the_estimate_for_rows_says_that_it_has_no_price(project):
    table = project.write("rows.jsonl", "".join(json.dumps({"n": number % 3}) + "\n" for number in range(9)))
    said = project.run("--prompt", "{{ input }}", "--input", table, "--split", "rows", "--explain-key").stderr
    assert re.search(r"3 calls would send about \d+ tokens; the cost is unknown, as openai/test-model has no", said)


def test_the_gate_keeps_its_server_s_address_out_of_what_a_reply_cost(project, model):
    with GateProcess(project, config=route("first", "one")) as gate:
        miss, hit = gate.call(model="first"), gate.call(model="first")
        by_key = gate.get(f"/responses/{hit['key']}").json()
    tariffs = [each["tariff"] for each in (miss["usage"], *miss["spent"], hit["usage"], by_key["usage"])]
    assert tariffs == [["first", "one", "", "2.0 10.0 0.5 2.5"]] * 4


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://api.openai.com/v1/chat/completions?team=7", "https://api.openai.com"),
        ("https://our-account.openai.azure.com/openai/v1/chat/completions", "https://openai.azure.com"),
        ("https://models.corp.example/api.openai.com/v1", ""),
    ],
)
def test_a_job_learns_only_which_public_service_answered(url, shown):
    assert public_tariff(Tariff("paid", "one", url)) == Tariff("paid", "one", shown)
