"""--split rows, through the command."""

import csv
import hashlib
import io
import json
import re
import signal
from contextlib import nullcontext

import pytest

from modelcache.run.rows.spool import CHUNK_ROWS
from support.gate import GateProcess
from support.model_server import completion

SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "string"}, "score": {"type": "integer"}},
    "required": ["label", "score"],
}
TABLE = "id,text\n1,tea\n2,coffee\n3,tea\n"
ANSWERED = "id,text,label,score,error\n1,tea,TEA,-3,\n2,coffee,COFFEE,-6,\n3,tea,TEA,-3,\n"


def label(text):
    text = text.strip().removeprefix("Label: ")
    return {"label": text.upper()} if text == "bad" else {"label": text.upper(), "score": -len(text)}


def labelling(request):
    parts = re.split(r"(?m)^=== (item\d+)\n", request.prompt)[1:]
    return dict(zip(parts[::2], map(label, parts[1::2]), strict=True)) if parts else label(request.prompt)


@pytest.fixture
def rows(project, model):
    model.default = labelling

    def run(table, *args, name="t.csv", prompt="Label: {{ row.text }}", **options):
        project.write("label.json", {"prompt": prompt, "schema": SCHEMA})
        return project.run("label.json", "--split", "rows", "--input", project.write(name, table), *args, **options)

    return run


def column(text, name):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def far_apart(*texts):
    """A table in which each text is in a chunk of its own."""
    return "text\n" + ("same\n" * CHUNK_ROWS).join(f"{text}\n" for text in texts)


def test_only_rows_whose_used_fields_are_new_are_paid_for(rows, model):
    first = rows(TABLE)
    assert (first.stdout, first.stderr) == (ANSWERED, "modelcache: 3 rows: 1 hit, 2 misses (2 new); 2 calls\n")
    again = rows("\ufeffnote;text\r\nx;milk\r\ny;coffee\r\nz;tea\r\n", "--json")
    assert [(line["item"], line["reason"]) for line in again.json_lines] == [
        ("t.csv:2", "new"),
        ("t.csv:3", None),
        ("t.csv:4", None),
    ]
    assert model.calls == 3
    changed = rows(TABLE, prompt="Label:  {{ row.text }}")
    assert changed.stderr.splitlines()[0] == "modelcache: t.csv:2, t.csv:3: miss: prompt changed"


def test_input_is_the_whole_record_and_stdin_may_be_json_lines(project, model):
    done = project.run("--prompt", "{{ input }}", "--split", "rows", stdin='{"b": 1.50, "a": "x"}\nnot JSON\n', exits=2)
    assert [request.prompt for request in model.requests] == ['{"a":"x","b":1.5}']
    assert done.stdout.splitlines()[0] == '{"b": 1.50, "a": "x","response":"reply 1"}'
    assert done.json_lines[1]["line"] == "not JSON"
    assert "stdin:2: the line is not one JSON object" in done.stderr


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ('{% if row.id == "3" %}{{ row["Text"] }}{% endif %}.', "t.csv has no column 'Text'; did you mean 'text'?"),
        ("{{ row.text }} {{ lang }}", "the variable 'lang' has no value"),
        ("Hello", "never uses {{ row }} or {{ input }}"),
    ],
)
def test_a_template_that_does_not_fit_the_table_gets_one_error(rows, model, prompt, message):
    done = rows(TABLE, prompt=prompt, exits=2)
    assert (done.stdout, model.calls, len(done.stderr.splitlines())) == ("", 0, 1)
    assert message in done.stderr


def test_a_record_without_a_field_fails_alone_unless_the_template_allows_for_it(rows):
    table = '{"id": 1}\n{"text": "tea"}\n'
    first, second = rows(table, name="t.jsonl", exits=2).json_lines
    assert "the row has no field 'text'" in first["error"]
    assert second == {"text": "tea", "response": {"label": "TEA", "score": -3}}
    done = rows(table, "--field", "label", name="t.jsonl", prompt='{{ row.text | default(row.other | default("x")) }}')
    assert [line["response"] for line in done.json_lines] == ["X", "TEA"]


def test_a_failed_row_is_marked_and_the_file_is_replaced_whole(rows, project):
    target = project.path / project.write("out/t.csv", "old")
    with target.open() as reader:
        rows("text\r\nbad\r\n=1+1\r\n", "--output", "out/t.csv", exits=4)
        assert reader.read() == "old"
    assert target.read_bytes().endswith(b"\r\n=1+1,'=1+1,-4,\r\n")
    assert "broke its contract" in column(target.read_text(), "error")[0]
    assert list(target.parent.iterdir()) == [target]


def test_a_run_without_any_answer_keeps_the_earlier_file(rows, project):
    project.write("out.csv", "old")
    done = rows(TABLE, "--offline", "--output", "out.csv", exits=5)
    assert (project.path / "out.csv").read_text() == "old"
    assert "out.csv was left as it was" in done.stderr
    assert "3 unanswered" in done.stderr


def relabelling(request):
    return {"label": "new", "score": 0}


def test_rows_that_get_no_answer_keep_the_one_that_the_file_has_for_them(rows, project, model):
    rows("id,text\n1,tea\n2,=coffee\n3,milk\n", "--output", "out.csv")
    model.default = relabelling
    flags = ("--output", "out.csv", "--no-cache", "--max-calls", "1")
    for _ in range(2):
        done = rows("id,text\n0,water\n3,juice\n2,=coffee\n1,tea\n", *flags, exits=5)
        table = (project.path / "out.csv").read_text()
        assert (column(table, "label"), column(table, "score")) == (
            ["new", "", "'=COFFEE", "TEA"],
            ["0", "", "-7", "-3"],
        )
        assert [error.endswith("an earlier run's") for error in column(table, "error")] == [False, False, True, True]
        assert "out.csv: an earlier run's answer stays in 2 unanswered rows" in done.stderr
    assert "4 rows: 0 hits, 4 misses (4 uncacheable), 3 unanswered" in done.stderr
    assert not list(project.path.glob("*~"))


def test_a_row_that_cannot_be_read_does_not_hide_the_answers_below_it(rows, project):
    rows(table := "id,text\n1,tea\n2,one,more\n3,milk\n", "--output", "out.csv", exits=2)
    rows(table, "--output", "out.csv", "--no-cache", "--max-calls", "1", exits=2)
    assert column((project.path / "out.csv").read_text(), "label") == ["TEA", "", "MILK"]


def test_a_record_of_json_lines_that_fails_is_marked_and_keeps_its_answer(rows, project, model):
    rows(table := '{"text": "tea", "error": 1}\n{"text": "milk"}\n', "--output", "out", name="t.jsonl")
    model.default = lambda request: {} if "tea" in request.raw.decode() else relabelling(request)
    rows(table, "--output", "out", "--refresh", name="t.jsonl", exits=4)
    tea, milk = map(json.loads, (project.path / "out").read_text().splitlines())
    assert (tea["response"], milk["response"]["label"]) == ({"label": "TEA", "score": -3}, "new")
    assert "broke its contract" in tea["error_2"]


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        ("id,text\n1,tea\n9,coffee\n", ()),
        ("text\ntea\ncoffee\n", ()),
        ("id,text,new\n1,tea,\n2,coffee,\n", ()),
        (TABLE, ("--field", "label")),
        (TABLE, ("--json",)),
    ],
)
def test_answers_that_cannot_be_carried_over_are_kept_in_a_copy(rows, project, table, flags):
    project.write("out.csv", ANSWERED)
    project.write("out.csv.~1~", "older")
    assert "kept as out.csv.~2~" in rows(table, "--output", "out.csv", "--max-calls", "1", *flags, exits=5).stderr
    new, older, kept = (path.read_text() for path in sorted(project.path.glob("out.csv*")))
    assert ("TEA" in new, "COFFEE" in new, older, kept) == (True, False, "older", ANSWERED)


def test_a_secret_is_not_sent_and_its_placeholder_not_written_to_a_file(rows, project, model):
    model.default = lambda request: {"label": request.prompt, "score": 1}
    secret = "ghp_" + "k3Xq9ZrT7w" * 3 + "Lm4Np8"
    done = rows(table := f"text\n{secret}\ntea\n", "--output", "out.csv", "--quiet", exits=4)
    assert "warning: t.csv:2: masked 1 secret" in done.stderr
    assert column((project.path / "out.csv").read_text(), "label") == ["", "Label: tea"]
    assert column(rows(table).stdout, "label")[0].startswith("Label: [secret:")
    assert not any(secret in request.prompt for request in model.requests)


def test_rows_that_differ_only_in_an_address_share_a_call_and_keep_their_own(rows, model):
    model.default = lambda request: {"label": request.prompt, "score": 1}
    done = rows("text\nann@acme.io\nbob@acme.io\n", "--field", "label")
    assert (column(done.stdout, "label"), model.calls) == (["Label: ann@acme.io", "Label: bob@acme.io"], 1)


def test_misses_far_apart_share_a_pack_and_identical_rows_a_call(rows, model):
    table = far_apart("a", "b", "c")
    assert rows(table, "--pack", "--explain-key").stdout.startswith("2,003 of 2,003 would call, in 1 call\n")
    for calls, flags in enumerate([(), ("--refresh",)], 1):
        done = rows(table, "--pack", *flags)
        assert column(done.stdout, "label") == table.upper().split()[1:]
        assert model.calls == calls


def test_identical_rows_that_fail_are_not_asked_again(rows, model):
    done = rows("text\n" + "bad\n" * (CHUNK_ROWS + 1), "--repairs", "0", exits=4)
    assert (model.calls, len(done.stderr.splitlines())) == (1, 2)
    assert "t.csv:2, t.csv:3, t.csv:4 and 998 more" in done.stderr


def test_a_limited_run_goes_on_past_a_row_that_failed(rows):
    table, flags = far_apart("bad", "last"), ("--max-calls", "1", "--repairs", "0")
    rows(table, *flags, exits=4)
    rows(table, *flags, exits=5)
    assert column(rows(table, *flags, exits=5).stdout, "label")[-2:] == ["SAME", "LAST"]


def test_hits_from_a_model_that_a_later_row_shows_to_be_replaced_are_asked_again(rows, model):
    rows("text\nfirst\n")
    model.default = lambda _: completion({"label": "newer", "score": 1}, model="test-model-2")
    done = rows(far_apart("first", "last"))
    assert (set(column(done.stdout, "label")), model.calls) == ({"newer"}, 4)


def test_each_table_of_a_glob_gets_its_own_file(rows, project, model):
    rows(TABLE)
    project.write("in/a.csv", TABLE)
    project.write("in/b.tsv", "text\tid\ntea\t9\n")
    project.run("label.json", "--split", "rows", "--each", "in/*", "--output-dir", "out", "--offline")
    assert (project.path / "out/a.csv").read_text() == ANSWERED
    assert (project.path / "out/b.tsv").read_text() == "text\tid\tlabel\tscore\terror\ntea\t9\tTEA\t-3\t\n"


def test_a_dry_run_gives_each_rows_key_and_writes_nothing(rows, project, model):
    lines = rows(TABLE, "--explain-key", "--json", "--output", "out.csv").json_lines
    assert (model.calls, project.cache.exists(), (project.path / "out.csv").exists()) == (0, False, False)
    assert [line["key"] for line in lines] == [line["key"] for line in rows(TABLE, "--json").json_lines]


def test_a_stopped_run_delivers_what_it_has(rows, project, model):
    rows("text\ntea\n")
    project.write("t.csv", "text\nmilk\n" + "".join(f"{n}\n" for n in range(CHUNK_ROWS + 1)) + "tea\nmilk\n")

    def stop_first(request):
        process.send_signal(signal.SIGTERM)
        assert b"stopping" in process.stderr.readline()
        return labelling(request)

    model.script(stop_first)
    with project.start("run", "label.json", "--split", "rows", "--input", "t.csv", "--jobs", "1") as process:
        table = process.stdout.read().decode()
        assert process.wait(60) == 130
    assert column(table, "label") == ["MILK", *[""] * (CHUNK_ROWS + 1), "TEA", "MILK"]
    assert set(column(table, "error")[1:-2]) == {"the run was stopped; run again to go on from here"}


@pytest.mark.parametrize(("flags", "calls"), [((), 2), (("--pack",), 1)])
def test_through_a_gate_a_cold_runner_pays_nothing(rows, project, model, flags, calls):
    with GateProcess(project) as gate:
        for runner in ("first", "second"):
            assert rows(TABLE, "--cache-dir", runner, *flags, env={"GATE_URL": gate.url}).stdout == ANSWERED
    assert model.calls == calls


@pytest.mark.parametrize("has_gate", [False, True])
def test_a_miss_gives_the_shared_values_that_changed_and_not_the_rows_fields(rows, project, has_gate):
    table, prompt = "a,b,c,d,e\n1,1,1,1,1\n2,2,2,2,2\n", "{{ row.a ~ row.b ~ row.c ~ row.d ~ row.e }}"
    with GateProcess(project) if has_gate else nullcontext() as gate:
        env = {"GATE_URL": gate and gate.url}
        rows(table, "--param", "seed=1", prompt=prompt, env=env)
        again = rows(table, "--param", "seed=2", "--json", prompt=prompt, env=env)
    assert [line["detail"] for line in again.json_lines] == ["parameters.seed changed, 1 -> 2"] * 2


def test_through_a_gate_one_rows_repair_is_not_asked_for_another(project, model):
    model.default = lambda request: {"label": "too long" if "rejected" in request.raw.decode() else request.prompt}
    schema = {"type": "object", "properties": {"label": {"type": "string", "maxLength": 25}}}
    project.write("p.json", {"prompt": "{{ row.text }}", "schema": schema})
    with GateProcess(project) as gate:
        command, env = ("p.json", "--split", "rows", "--jobs", "1"), {"GATE_URL": gate.url}
        project.run(*command, stdin="text\nann@acme.io\n", env=env)
        table = "text\ntea\nan-address-that-breaks-the-contract@acme.io\n"
        for line in project.run(*command, "--explain-key", "--json", stdin="text\na\nb\n", env=env).json_lines:
            assert hashlib.sha256(line["canonical"].encode()).hexdigest() == line["key"]
        assert column(project.run(*command, stdin=table, env=env).stdout, "label") == ["tea", "too long"]
