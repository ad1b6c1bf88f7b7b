"""Calls that are refused, for want of quota or for their length, must not be all that a run keeps making."""

import re
import shutil

import pytest

from modelcache import Client
from support.entries import backdate
from support.gate import GateProcess
from support.translator import answering
from support.two_routes import TOO_LONG, TwoRoutes

REVIEW = ("builtin:review", "--diff-file", "x.patch", "--each-file")


def write_patch(project, **hunks):
    def hunk(name, number):
        added = "".join(f"+{name}_{number}_{line} = compute_something({line})\n" for line in range(19))
        return f"@@ -{number * 100 + 1},1 +{number * 120 + 1},21 @@\n context_{number}\n{added}+bug({number})\n"

    files = ((name, "".join(hunk(name, number) for number in range(count))) for name, count in hunks.items())
    project.write("x.patch", "".join(f"--- a/{name}.py\n+++ b/{name}.py\n{text}" for name, text in files))


def reviewer(longest):
    def findings(text):
        labels = re.findall(r"(?m)^(@\d+) \+bug", text)
        return {"findings": [{"location": label, "severity": "major", "message": "A bug"} for label in labels]}

    return lambda request: TOO_LONG if len(request.prompt) > longest else answering(findings)(request)


def test_a_limited_run_gets_to_the_paid_model(project, model):
    provider = TwoRoutes(project, model)
    provider.free_calls, model.delay = 0, 0.05
    for number in range(8):
        project.write(f"{number}.txt", f"text {number}")
    project.run("--prompt", "{{ input }}", "--each", "*.txt", "--model", "free,paid", "--max-calls", 4, exits=5)
    assert [request.body["model"] for request in model.requests] == ["free", *["paid"] * 4]


def test_a_cold_runner_finds_the_packs_that_went_to_the_paid_model(project, model):
    texts, provider = [f"text {number}" for number in range(600)], TwoRoutes(project, model)
    provider.unlucky = set(texts[::80])
    with GateProcess(project) as gate:
        for folder, offline in (("first", False), ("second", True)):
            options = {"env": project.env | {"GATE_URL": gate.url}, "cache_dir": project.path / folder}
            with Client("free,paid", retries=0, jobs=1, offline=offline, **options) as client:
                answers = client.run_many(template="{{ input }}", inputs=texts, pack=True)
            assert {answer.error or answer.model for answer in answers} == {"free", "paid"}


def test_a_cold_runner_finds_the_rest_of_a_halved_pack_whose_first_item_failed(project, model):
    provider = TwoRoutes(project, model)
    provider.unlucky, provider.most_items = {"text 0"}, 1
    for number in range(3):
        project.write(f"{number}.txt", f"text {number}")
    command = ("--prompt", "{{ input }}", "--each", "*.txt", "--pack", "--model", "free,paid", "--retries", 0)
    with GateProcess(project) as gate:
        project.env["GATE_URL"] = gate.url
        assert project.run(*command).stdout == project.run(*command, "--offline", "--cache-dir", "cold").stdout


def test_limited_runs_finish_a_long_file(project, model):
    model.default, entries = reviewer(2000), []
    lines = "".join(f"+value_{number} = compute_something({number})\n" for number in range(640))
    project.write("x.patch", f"--- /dev/null\n+++ b/new.py\n@@ -0,0 +1,640 @@\n{lines}")
    while project.run(*REVIEW, "--max-calls", 9, exits=None).returncode:
        assert len(project.entries()) > len(entries)
        entries = project.entries()


def test_a_file_of_many_parts_is_not_refused_again_even_once_they_have_expired(project, model):
    model.default = reviewer(2000)
    write_patch(project, big=70)
    first, parts = project.run(*REVIEW), len(project.entries())
    assert (len(first.json["findings"]), parts > 40) == (70, True)
    assert project.run(*REVIEW, "--offline").stdout == first.stdout
    backdate(project.entries(), hours=24 * 365)
    calls = model.calls
    assert "expired" in project.run(*REVIEW, "--max-age", "1d").stderr
    assert model.calls - calls == parts


@pytest.mark.parametrize(("hunks", "is_one_call"), [(2, True), (30, False)])
def test_a_packed_review_through_the_gate_is_found_by_a_cold_runner(project, model, hunks, is_one_call):
    model.default = reviewer(12_000)
    write_patch(project, first=hunks, second=2, third=2, fourth=2)
    with GateProcess(project) as gate:
        project.env["GATE_URL"] = gate.url
        first = project.run(*REVIEW, "--pack")
        assert (len(first.json["findings"]), model.calls == 1) == (hunks + 6, is_one_call)
        shutil.rmtree(project.cache)
        assert project.run(*REVIEW, "--pack", "--offline").stdout == first.stdout
