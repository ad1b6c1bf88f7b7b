"""The same commands, directly and through a gate: the same output, exit codes, counts and calls."""

import json

import pytest

from support import fake_secrets
from support.model_server import Response, completion

HELLO = ("--prompt", "hello")
EACH = ("--prompt", "Say {{ input }}", "--each", "in/*", "--jobs", 1)
TRANSLATE = ("builtin:translate", "--var", "lang=German", "--input", "a.md", "--split", "none")
PAGE = "# Install\n\nRun the installer, and then open a new terminal.\n\n```sh\nmake install\n```\n"
GERMAN = "# Installation\n\nStarte das Programm, und öffne dann ein neues Terminal.\n\n```sh\nmake install\n```\n"
WITHOUT_CODE = GERMAN.partition("\n```")[0]
SPENT = Response({"error": {"code": "insufficient_quota"}}, 429)


@pytest.fixture
def both_ways(gate, project, model):
    """Runs the commands each way with the same replies. Gives each one's exit code, stdout and number of calls."""

    def play(commands, replies, env):
        script, results, first = iter(replies), [], model.calls
        model.default = lambda _: next(script, Response({"error": "no further call was expected"}, 400))
        for command in commands:
            before, done = model.calls, project.run(*command, env=env, exits=None)
            results.append((done.returncode, done.stdout, model.calls - before))
        stats = project.modelcache("stats", "--job", "--json", env=env).json
        counts = {name: stats[name] for name in ("hits", "misses")}
        return results, counts, [request.body for request in model.requests[first:]]

    def compare(*commands, replies=(), same_requests=True, duplicates=0):
        direct = play(commands, replies, {"CI_JOB_ID": "1"})
        entries = len(project.entries())
        through = play(commands, replies, {"CI_JOB_ID": "2", "GATE_URL": gate.url, "MODELCACHE_MODEL": None})
        assert through[:2] == direct[:2]
        if same_requests:
            assert (through[2], gate.query("select count(*) from responses")) == (direct[2], [(entries,)])
        gate.stop()
        # An item that shares another item's call never reaches the gate.
        assert project.modelcache("stats", "--json", "--db", "gate.db").json["hits"] == direct[1]["hits"] - duplicates
        return direct[0]

    project.write("a.md", PAGE)
    return compare


def with_id(project, schema, value, *flags):
    return (
        project.write("p.json", {"prompt": "Name build {{ id }}", "schema": schema}),
        "--volatile",
        f"id={value}",
        *flags,
    )


@pytest.mark.parametrize(
    "rule", [{"pattern": "^[0-9]+$"}, {"maxLength": 3}, {"enum": ["17", "18"]}], ids=lambda rule: next(iter(rule))
)
def test_a_schema_that_only_the_restored_text_can_meet(both_ways, project, rule):
    schema = {"type": "object", "properties": {"id": {"type": "string", **rule}}, "required": ["id"]}
    results = both_ways(*(with_id(project, schema, n) for n in (17, 18)), replies=[{"id": "[volatile:id]"}])
    assert [(code, json.loads(out), calls) for code, out, calls in results] == [
        (0, {"id": "17"}, 1),
        (0, {"id": "18"}, 0),
    ]


def test_a_fault_beside_a_placeholder_is_repaired(both_ways, project):
    schema = {"properties": {"id": {"pattern": "^[0-9]+$"}, "n": {"type": "integer"}}, "type": "object"}
    replies = [{"id": "[volatile:id]", "n": n} for n in ("one", 1)]
    results = both_ways(*(with_id(project, schema, n) for n in (17, 18)), replies=replies)
    assert [(code, calls) for code, _, calls in results] == [(0, 2), (0, 0)]


@pytest.mark.parametrize(
    ("flags", "ends"), [((), (0, "short\n", 1)), (("--repairs", 0), (0, "short\n", 1)), (("--offline",), (5, "", 0))]
)
def test_an_entry_that_the_job_rejects_is_no_hit(both_ways, project, flags, ends):
    schema = {"type": "string", "maxLength": 20}
    commands = with_id(project, schema, 1), with_id(project, schema, 2), with_id(project, schema, "9" * 30, *flags)
    results = both_ways(*commands, replies=["[volatile:id]", "short"], same_requests=False)
    assert results == [(0, "1\n", 1), (0, "2\n", 0), ends]


@pytest.mark.parametrize(
    ("replies", "calls"), [([f"````markdown\n{GERMAN}````"], 1), ([WITHOUT_CODE, GERMAN], 2)], ids=["fenced", "cut"]
)
def test_a_translation_is_mended_before_it_is_stored(both_ways, gate, replies, calls):
    assert both_ways(TRANSLATE, TRANSLATE, replies=replies) == [(0, GERMAN, calls), (0, GERMAN, 0)]
    ((entry,),) = gate.query("select entry from responses")
    assert b"````" not in entry and b"make install" in entry


def test_a_translation_that_stays_wrong_is_never_stored(both_ways, gate):
    assert both_ways(TRANSLATE, (*TRANSLATE, "--offline"), replies=[WITHOUT_CODE] * 2) == [(4, "", 2), (5, "", 0)]
    assert gate.query("select * from responses") == []


def test_a_review_of_masked_added_lines(both_ways, project):
    def review(name, start, secret):
        added = f"+send('ann@corp.io')\n+token = '{secret}'\n+password = \"{fake_secrets.noise(14)}\"\n"
        diff = f"diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -{start} +{start},3 @@\n-old\n{added}"
        return "builtin:review", "--diff-file", project.write(name, diff)

    secret = fake_secrets.tokens()[0][1]
    replies = [{"findings": [{"location": "@2", "severity": "minor", "message": "masked-email-1@corp.io is fixed"}]}]
    results = both_ways(review("a.diff", 7, secret), review("b.diff", 20, secret), replies=replies)
    for (code, out, calls), (start, paid) in zip(results, [(7, 1), (20, 0)], strict=True):
        found = {(each["location"], each["message"][:23]) for each in json.loads(out)["findings"]}
        assert (code, calls) == (0, paid) and secret not in out
        assert {(f"a.py:{start}", "ann@corp.io is fixed"), (f"a.py:{start + 1}", "This line adds a secret")} <= found


ENDINGS = {
    "a refused request": ((), [Response({}, 400)], 3),
    "a retry": ((), [Response({}, 500, {"Retry-After": "0"}), "fine"], 0),
    "no retry": (("--retries", 0), [Response({}, 500)], 3),
    "a cut-off reply": ((), [completion("half", finish_reason="length")], 4),
    "an invented placeholder": ((), ["[secret:token#9]"] * 2, 4),
    "a repair that the budget denies": (("--max-calls", 1), [" "], 4),
    "a spent quota": ((), [SPENT], 6),
    "no cache": (("--no-cache",), ["fine"], 0),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_how_a_call_ends(both_ways, ending):
    flags, replies, code = ENDINGS[ending]
    first, _ = both_ways((*HELLO, *flags), (*HELLO, "--offline"), replies=replies)
    assert (first[0], first[2]) == (code, len(replies))


@pytest.mark.parametrize(
    ("flags", "replies", "code"),
    [((), ["a", "b", "c"], 0), (("--max-calls", 2), ["a", "b", "c"], 5), ((), ["a", SPENT, "b", "c"], 6)],
)
def test_a_fan_out_with_a_duplicate_goes_on_where_it_stopped(both_ways, project, flags, replies, code):
    for number, text in enumerate("xyxz"):
        project.write(f"in/{number}", text)
    command = (*EACH, "--output-dir", "out")
    results = both_ways((*command, *flags), command, command, replies=replies, duplicates=1)
    assert ([each[0] for each in results], sum(each[2] for each in results)) == ([code, 0, 0], len(replies))


def test_a_new_model_version_outdates_the_hits(both_ways):
    newer = [completion(text, model="test-model-2") for text in ("other", "anew")]
    results = both_ways(HELLO, ("--prompt", "other"), HELLO, HELLO, replies=["old", *newer])
    assert [out for _, out, _ in results] == ["old\n", "other\n", "anew\n", "anew\n"]
