"""--model free,paid: the free quota first, and a hit from either."""

import shutil
from collections import Counter

import pytest

from modelcache import Client
from support.gate import GateProcess
from support.model_server import Response
from support.pages import shout
from support.translator import answering

EACH = ("--prompt", "{{ input }}", "--each", "*.txt", "--json", "--jobs", 1, "--retries", 0)
BOTH = ("--model", "free,paid")
USED_UP = Response({"error": {"code": "insufficient_quota"}}, 429)
DOWN = Response({}, 503)


class Provider:
    """Two models on one server. Once a model has given its `quota` of answers, it gives its `refusal`."""

    def __init__(self):
        self.quota, self.refusal = {"small": 4, "large": 1000}, dict.fromkeys(("small", "large"), USED_UP)
        self.answers, self.refusals = Counter(), Counter()

    def __call__(self, request):
        name = request.body["model"]
        is_refused = self.answers[name] >= self.quota[name]
        (self.refusals if is_refused else self.answers)[name] += 1
        return self.refusal[name] if is_refused else answering(shout)(request)


@pytest.fixture
def provider(project, model):
    project.configure('[routes]\nfree = { model = "openai/small" }\npaid = { model = "openai/large" }\n')
    for name in "abcdef":
        project.write(f"{name}.txt", name)
    model.default = Provider()
    return model.default


@pytest.fixture(params=["directly", "through the gate", "as the gate's default"])
def both(request, project, provider):
    """The flags that name both routes."""
    if request.param == "directly":
        yield BOTH
        return
    with GateProcess(project, env={"MODELCACHE_MODEL": "free,paid"}) as gate:
        project.env["GATE_URL"] = gate.url
        yield BOTH if request.param == "through the gate" else ("--model", "free-default")


def models(result):
    return [line.get("model") for line in result.json_lines]


def test_the_paid_model_answers_what_the_quota_leaves_and_only_once(project, provider, both):
    first = project.run(*EACH, *both)
    assert (provider.answers, provider.refusals) == ({"small": 4, "large": 2}, {"small": 1})
    assert "4 from free, 2 from paid" in first.stderr
    provider.quota["small"] = 1000
    again = project.run(*EACH, *both)
    assert provider.answers == {"small": 4, "large": 2}
    assert models(first) == models(again) == ["free"] * 4 + ["paid"] * 2
    assert [line["key"] for line in first.json_lines] == [line["key"] for line in again.json_lines]
    alone = project.run(*EACH, "--model", "paid", "--offline", exits=5)
    assert [line["hit"] for line in alone.json_lines] == [False] * 4 + [True] * 2


def test_the_earliest_routes_hit_counts_and_a_miss_says_what_changed(project, provider, both):
    project.run(*EACH, "--model", "paid")
    project.run(*EACH, "--model", "free", exits=6)
    assert models(project.run(*EACH, *both)) == ["free"] * 4 + ["paid"] * 2
    project.write("f.txt", "edited")
    assert project.run(*EACH, *both).json_lines[-1]["detail"] == "input changed"


@pytest.mark.parametrize(("refusal", "code"), [(USED_UP, 6), (DOWN, 3)])
def test_it_is_a_matter_of_quota_only_if_it_is_for_both(project, provider, both, refusal, code):
    provider.quota["large"], provider.refusal["small"] = 1, refusal
    error = project.run(*EACH, *both, exits=code).json_lines[-1]["error"]
    assert "free: " in error
    assert "paid: " in error


def test_a_route_that_is_down_is_soon_left_alone(project, provider):
    provider.quota["small"], provider.refusal["small"] = 0, DOWN
    assert "going on without free" in project.run(*EACH, *BOTH).stderr
    assert (provider.answers, provider.refusals) == ({"large": 6}, {"small": 3})


def test_one_failure_sends_only_its_item_to_the_paid_model(project, provider, model):
    provider.quota["small"] = 1000
    model.script(DOWN)
    assert models(project.run(*EACH, *BOTH)) == ["paid"] + ["free"] * 5


def test_a_bad_request_or_reply_is_not_paid_for_again(project, provider, model):
    model.script(Response({}, 400), " ")
    project.run(*EACH, *BOTH, "--repairs", 0, exits=4)
    assert provider.answers == {"small": 4}


def test_committed_pieces_of_either_route_stand(project, provider):
    project.write("docs/a.md", "".join(f"Paragraph {number}.\n\n" for number in range(300)))
    site = ("builtin:translate", "--var", "lang=de", "--each", "docs/*", "--output-dir", "de", "--jobs", 1)
    assert "200 from free, 100 from paid" in project.run(*site, *BOTH).stderr
    shutil.rmtree(project.cache)
    project.run(*site, *BOTH, "--offline")
    assert "100 hits (100 from the output), 200 misses" in project.run(*site, "--model", "paid").stderr


def test_a_prompt_file_and_the_python_api_take_a_list(project, provider):
    prompt = project.path / project.write(
        "p.json", {"prompt": "{{ input }}", "schema": {"type": "string"}, "model": "free, paid"}
    )
    with Client(env=project.env, cache_dir=project.cache, jobs=1) as client:
        assert [answer.model for answer in client.run_many(prompt, inputs=[*"abcdef"])] == ["free"] * 4 + ["paid"] * 2
    assert "hit: answered" in (said := project.run("p.json", "--input", "f.txt").stderr)
    assert "from paid" in said


@pytest.mark.parametrize("listed", ["free,", "free,unknown"])
def test_a_bad_list_is_refused_before_any_call(project, provider, both, listed):
    project.run(*EACH, "--model", listed, exits=2)
    assert not provider.answers


def test_after_a_gates_outage_its_default_stands_for_all_of_the_jobs_own_routes(project, provider):
    with GateProcess(project) as gate:
        project.env |= {"GATE_URL": gate.url, "MODELCACHE_MODEL": "free,paid", "OPENAI_API_KEY": "none"}
    result = project.run(*EACH, "--model", "free-default")
    assert "using free,paid directly" in result.stderr
    assert models(result) == ["free"] * 4 + ["paid"] * 2
    assert models(project.run(*EACH, "--model", "free-default")) == models(result)
    assert provider.answers == {"small": 4, "large": 2}
