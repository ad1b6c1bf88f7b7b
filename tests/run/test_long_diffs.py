"""A request that is too long for the model."""

import re

import pytest

from support.gate import GateProcess
from support.model_server import Response

REVIEW = ("builtin:review", "--diff-file", "x.patch")
TOO_LONG = Response({"error": {"message": "over the maximum context length"}}, 400)
HUNKS = 12


def write_patch(project, last="bug"):
    def hunk(number):
        added = "".join(f"+value_{number}_{line} = compute({line})\n" for line in range(19))
        word = last if number == HUNKS - 1 else "bug"
        return f"@@ -{number * 100 + 1},1 +{number * 120 + 1},21 @@\n context_{number}\n{added}+{word}({number})\n"

    project.write("x.patch", "--- a/big.py\n+++ b/big.py\n" + "".join(map(hunk, range(HUNKS))))


def review(request):
    if len(request.prompt) > 3000:
        return TOO_LONG
    bugs = re.findall(r"(?m)^(@\d+) \+bug\((\d+)", request.prompt)
    return {
        "findings": [{"location": label, "severity": "major", "message": f"Bug {n} at {label}"} for label, n in bugs]
    }


@pytest.fixture(autouse=True)
def patch(project, model):
    model.default = review
    write_patch(project)


@pytest.mark.parametrize("uses_gate", [False, True])
def test_a_file_that_is_too_long_is_reviewed_in_parts_once(project, model, uses_gate):
    with GateProcess(project) as gate:
        project.env |= {"GATE_URL": gate.url} if uses_gate else {}
        first = project.run(*REVIEW, "--each-file", "--codequality", "report.json")
        places = [f"big.py:{number * 120 + 21}" for number in range(HUNKS)]
        found = [(each["location"], each["message"]) for each in first.json["findings"]]
        assert found == [(place, f"Bug {number} at {place}") for number, place in enumerate(places)]
        assert (project.path / "report.json").read_text().count('"begin": 1341') == 1
        again = project.run(*REVIEW, "--each-file", "--offline")
        assert (again.stdout, "1 hit, 0 misses" in again.stderr) == (first.stdout, True)
        calls = model.calls
        write_patch(project, last="fixed")
        assert len(project.run(*REVIEW, "--each-file").json["findings"]) == HUNKS - 1
        assert model.calls - calls <= 2


def test_a_part_without_an_answer_leaves_its_file_not_reviewed(project, model):
    model.default = lambda request: TOO_LONG if "bug(3)" in request.prompt else review(request)
    assert "big.py: " in project.run(*REVIEW, "--each-file", "--fail-on", "blocker", exits=3).stderr


def test_the_message_names_the_way_to_ask_for_less(project, model):
    assert "--each-file" in project.run(*REVIEW, exits=3).stderr
    assert "--split" in project.run("--prompt", "{{ input }}", "--input", "x.patch", exits=3).stderr
