"""Packs and pieces through the gate."""

import shutil
import time

import pytest

from modelcache.cache.entry import decode_entry
from support.model_server import Response
from support.pages import shout
from support.translator import answering, texts_of

SITE = ("builtin:translate", "--var", "lang=German", "--each", "docs/*", "--output-dir", "de")
PARAGRAPHS = [f"Paragraph {number} is here." for number in range(600)]


@pytest.fixture(autouse=True)
def site(project, model):
    model.default = answering(shout)
    write(project, PARAGRAPHS)


@pytest.fixture
def gate(gate, project):
    project.env["GATE_URL"] = gate.url
    return gate


def write(project, paragraphs):
    project.write("docs/a.md", "\n\n".join(paragraphs) + "\n")


def on_cold_runner(project, *flags, **options):
    for folder in (project.cache, project.path / "de"):
        shutil.rmtree(folder, ignore_errors=True)
    result = project.run(*SITE, *flags, **options)
    assert (project.path / "de/a.md").read_text() == shout((project.path / "docs/a.md").read_text())
    return result


def test_the_gate_keeps_packs_and_the_job_keeps_pieces(gate, project, model):
    on_cold_runner(project)
    packs = model.calls
    assert (len(gate.query("select * from responses")), len(project.entries())) == (packs, 600)
    assert "600 hits" in on_cold_runner(project, "--offline").stderr
    write(project, [*PARAGRAPHS, "One more."])
    shutil.rmtree(project.path / "de")
    project.run(*SITE)
    assert [texts_of(request) for request in model.requests[packs:]] == [["One more."]]


def test_a_cold_runner_hits_most_packs_after_an_edit(gate, project, model):
    on_cold_runner(project)
    packs = model.calls
    write(project, ["A new start.", *PARAGRAPHS[:300], "A new middle.", *PARAGRAPHS[302:]])
    on_cold_runner(project)
    assert model.calls - packs <= 4 < packs / 3


def test_output_that_was_made_directly_holds_through_the_gate(start_gate, project, model):
    project.run(*SITE)
    calls = model.calls
    project.env["GATE_URL"] = start_gate().url
    shutil.rmtree(project.cache)
    assert "600 hits (600 from the output)" in project.run(*SITE).stderr
    assert model.calls == calls


def test_a_bad_answer_in_a_stored_pack_is_never_delivered_and_soon_costs_nothing(gate, project, model):
    model.default = answering(lambda text: "# A heading" if " 7 " in text else shout(text))
    project.run(*SITE, exits=4)
    model.default = answering(shout)
    on_cold_runner(project)
    on_cold_runner(project, "--offline")


def test_a_pack_that_the_gates_model_refuses_is_halved(gate, project, model):
    too_long = Response({"error": {"message": "over the maximum context length"}}, 400)
    model.default = lambda request: too_long if len(request.prompt) > 1000 else answering(shout)(request)
    on_cold_runner(project, "--jobs", 1)
    assert sum(len(request.prompt) > 1000 for request in model.requests) <= 3


def test_a_copy_of_the_gates_answer_expires_with_it(gate, project, model):
    on_cold_runner(project)
    between = time.time()
    on_cold_runner(project)
    assert max(decode_entry(path.read_bytes(), path.stem).created_at for path in project.entries()) < between


def test_files_are_packed_through_the_gate_too(gate, project, model):
    for name in "abc":
        project.write(f"{name}.txt", name)
    command = ("--prompt", "{{ input }}", "--each", "*.txt", "--pack", "--json")
    assert [line["response"] for line in project.run(*command).json_lines] == ["A", "B", "C"]
    shutil.rmtree(project.cache)
    assert all(line["hit"] for line in project.run(*command).json_lines)
    assert model.calls == 1


def test_a_model_that_cannot_answer_packs_costs_no_more_than_directly(gate, project, model):
    model.default = "Not JSON."
    write(project, PARAGRAPHS[:20])
    project.run(*SITE, exits=4)
    assert model.calls == 2
